"""What the estimators share."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

from sklearn.base import BaseEstimator

from ..backends import Backend, resolve_backend
from ..reservoirs import Reservoir
from .defaults import default_reservoir
from .drive import Drive

#: scikit-learn's common checks that a model of time series fails by its nature.
EXPECTED_FAILED_CHECKS = {
    "check_methods_sample_order_invariance": "Rows are consecutive time steps.",
    "check_methods_subset_invariance": "A row's features depend on the rows before it.",
}


class ReservoirEstimator(BaseEstimator):  # type: ignore[misc]
    """An estimator with ``reservoir``, ``backend`` and ``input_range`` among its parameters."""

    reservoir: Reservoir | None
    backend: Any
    input_range: tuple[float, float] | None
    drive_: Drive

    @property
    def reservoir_(self) -> Reservoir:
        """The fitted estimator's own copy of the reservoir."""
        return self.drive_.reservoir

    @property
    def backend_(self) -> Backend:
        """The fitted estimator's own copy of the backend."""
        return self.drive_.backend

    def set_params(self, **params: Any) -> Self:
        """Set parameters. ``reservoir__g`` and ``backend__shots`` also work on the defaults.

        With ``reservoir=None``, a nested parameter edits ``default_reservoir(channels=1)``.
        """
        nested = {name.partition("__")[0] for name in params if "__" in name}
        if "reservoir" in nested and params.get("reservoir", self.reservoir) is None:
            params["reservoir"] = default_reservoir()
        backend = params.get("backend", self.backend)
        if "backend" in nested and not isinstance(backend, Backend):
            params["backend"] = resolve_backend(backend)
        super().set_params(**params)
        return self

    @contextmanager
    def _all_or_nothing(self) -> Iterator[None]:
        """Leave the estimator as it was if the block fails or is interrupted."""
        before = dict(self.__dict__)
        try:
            yield
        except BaseException:
            self.__dict__ = before
            raise
