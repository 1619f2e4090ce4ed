"""What the estimators share."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.utils.validation import _check_feature_names_in, check_is_fitted

from .._typing import RealArray
from ..backends import Backend, resolve_backend
from ..reservoirs import Reservoir
from .bank import Bank, States
from .defaults import DefaultReservoirs
from .drive import Drive
from .rows import Rows, is_several, one_for_each, read_history, read_rows, read_series

#: scikit-learn's common checks that a model of time series fails by its nature.
EXPECTED_FAILED_CHECKS = {
    "check_methods_sample_order_invariance": "Rows are consecutive time steps.",
    "check_methods_subset_invariance": "A row's features depend on the rows before it.",
}


def check_flag(name: str, value: Any) -> bool:
    """Return ``value`` as a ``bool``."""
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be True or False, got {value!r}.")
    return bool(value)


class ReservoirEstimator(BaseEstimator):  # type: ignore[misc]
    """An estimator with ``reservoir``, ``backend`` and ``input_range`` among its parameters."""

    reservoir: Any
    backend: Any
    input_range: tuple[float, float] | None
    bank_: Bank

    @property
    def drive_(self) -> Drive:
        """The fitted scaling, the training series, and the states at its start and end."""
        if len(self.bank_.drives) > 1:
            raise AttributeError(
                f"This estimator reads {len(self.bank_.drives)} reservoirs. Each one's drive, "
                "with its reservoir and backend, is in bank_.drives."
            )
        return self.bank_.drives[0]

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

        With ``reservoir=None``, a nested parameter edits the default for the channels that
        ``fit`` meets. With a list it is set on each reservoir.
        """
        nested = {name.partition("__")[0] for name in params if "__" in name}
        reservoir = params.get("reservoir", self.reservoir)
        if "reservoir" in nested and reservoir is None:
            params["reservoir"] = DefaultReservoirs()
        elif "reservoir" in nested and isinstance(reservoir, list | tuple):
            names = [name for name in params if name.startswith("reservoir__")]
            shared = {name.removeprefix("reservoir__"): params.pop(name) for name in names}
            params["reservoir"] = [clone(each).set_params(**shared) for each in reservoir]
        backend = params.get("backend", self.backend)
        if "backend" in nested and not isinstance(backend, Backend):
            params["backend"] = resolve_backend(backend)
        super().set_params(**params)
        return self

    def _read(self, X: Any, *, reset: bool = False) -> Rows | list[Rows]:
        """Return the checked rows of one series, or of each of several."""
        return (read_series if is_several(X) else read_rows)(self, X, reset=reset)

    def _features(self, data: Rows | list[Rows], history: Any) -> list[RealArray]:
        """Return the features of each series, or of the only one."""
        if isinstance(data, Rows):
            return [self.bank_.features(data, read_history(self, history))]
        if history is None or (isinstance(history, list) and not history):
            return self.bank_.batch_features(data)
        pasts = [read_history(self, past) for past in one_for_each("history", history, len(data))]
        return self.bank_.batch_features(data, pasts)

    def _feature_names(self, input_features: Any) -> np.ndarray:
        check_is_fitted(self)
        _check_feature_names_in(self, input_features)
        return np.array(self.bank_.feature_names, dtype=object)

    def _stream_start(self, history: Any) -> States:
        check_is_fitted(self)
        past = read_history(self, history)
        return self.bank_.end if past is None else self.bank_.states_after(past)

    @contextmanager
    def _all_or_nothing(self) -> Iterator[None]:
        """Leave the estimator as it was if the block fails or is interrupted."""
        before = dict(self.__dict__)
        try:
            yield
        except BaseException:
            self.__dict__ = before
            raise
