"""What the estimators share."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.pipeline import FeatureUnion
from sklearn.utils.validation import _check_feature_names_in, check_is_fitted

from .._typing import RealArray
from ..backends import Backend, resolve_backend
from ..reservoirs import Reservoir, SYKReservoir
from .bank import Bank, States
from .defaults import DefaultReservoirs, or_default, series_reservoirs
from .drive import Drive
from .rows import Rows, is_several, listed, one_for_each, read_history, read_rows, read_series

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

    #: What ``reservoir=None`` stands for, given the number of channels.
    _default: ClassVar[Callable[[int], list[SYKReservoir]]] = series_reservoirs
    #: The window that replaces that of every backend.
    _window: ClassVar[int | None] = None

    bank_: Bank

    def __init__(
        self,
        reservoir: Any = None,
        backend: Any = "aer",
        input_range: tuple[float, float] | None = (0.25, 0.75),
    ) -> None:
        self.reservoir = reservoir
        self.backend = backend
        self.input_range = input_range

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

    def _prepare(self, data: Rows | list[Rows], sample: RealArray | None = None) -> Bank:
        """Return the bank for these training rows, scaled to them or to ``sample``. None is run."""
        drives = {}
        for prefix, reservoir, owner in self._branches(listed(data)[0].values.shape[1]):
            backend = resolve_backend(owner.backend)
            if self._window is not None:
                backend.set_params(window=self._window)
            drives[prefix] = Drive.prepare(data, reservoir, backend, owner.input_range, sample)
        return Bank.of(drives)

    def _branches(self, channels: int) -> list[tuple[str, Any, "ReservoirEstimator"]]:
        """Return each reservoir's prefix, itself, and whose backend and input range it takes."""
        given = or_default(self.reservoir, type(self)._default, channels)
        reservoirs = given if isinstance(given, list | tuple) and given else [given]
        if len(reservoirs) > 1:
            return [(f"r{index}__", each, self) for index, each in enumerate(reservoirs)]
        if not isinstance(reservoirs[0], FeatureUnion):
            return [("", reservoirs[0], self)]
        return [
            (f"{name}__{prefix}", reservoir, owner)
            for name, member in self._members(reservoirs[0]).items()
            for prefix, reservoir, owner in member._branches(channels)
        ]

    def _members(self, union: FeatureUnion) -> dict[str, "ReservoirEstimator"]:
        members = {name: each for name, each in union.transformer_list if each != "drop"}
        plain = all(
            isinstance(each, ReservoirEstimator) and hasattr(each, "transform") and not each._window
            for each in members.values()
        )
        if not (members and plain) or union.transformer_weights:
            raise ValueError(
                "A FeatureUnion given as reservoir must hold only ReservoirTransformers, without "
                "weights. Put any other union in a Pipeline before a linear model."
            )
        unset = ReservoirEstimator()
        ranges = np.array(self.input_range), np.array(unset.input_range)
        if self.backend != unset.backend or not np.array_equal(*ranges):
            raise ValueError(
                "The transformers of a FeatureUnion have their own backend and input_range. Set "
                "them there, or pass a list of reservoirs, which share the estimator's."
            )
        return members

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
