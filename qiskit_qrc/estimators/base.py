"""The base class of the estimators: shared parameters, the feature map, and pickle versions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.pipeline import FeatureUnion

from .._checks import check_integer, one_for_each
from .._resources import require_memory
from .._sklearn import is_behind_transformers
from .._typing import MissingValues, RealArray
from ..backends import Backend, resolve_backend
from ..backends.base import check_reservoir
from ..readout.ridge import require_readout_memory
from ..reservoirs import ParallelReservoir, Reservoir, SYKReservoir
from ..reservoirs.defaults import DefaultReservoirs, or_default, series_reservoirs
from ..series.ranges import LEFT_OUT, SeenValues
from ..series.tables import Rows, read_stretch
from .feature_map import FeatureMap, FittedReservoir

if TYPE_CHECKING:
    from qiskit_aer import AerSimulator

#: The version of the pickle format of estimators. ``qiskit_qrc.load`` opens every earlier one.
FORMAT_VERSION = 1


@dataclass(eq=False, repr=False)
class ReservoirEstimator(BaseEstimator):  # type: ignore[misc]
    """Base class of all estimators. :class:`ReservoirTransformer` documents its parameters."""

    #: The reservoirs for ``reservoir=None``, and a window that overrides the backend's, if any.
    _default: ClassVar[Callable[[int], list[SYKReservoir]]] = series_reservoirs
    _window: ClassVar[int | None] = None

    reservoir: Reservoir | Sequence[Reservoir] | FeatureUnion | None = None
    backend: "Literal['aer', 'direct'] | Backend | AerSimulator" = "aer"
    input_range: tuple[float, float] | None = (0.25, 0.75)
    missing_values: MissingValues = field(default="auto", kw_only=True)
    delays: int = field(default=1, kw_only=True)
    feature_map_: FeatureMap = field(init=False)

    @property
    def reservoir_(self) -> Reservoir:
        """The fitted copy of the reservoir. A list of them becomes a ``ParallelReservoir``."""
        return self._only().reservoir

    @property
    def backend_(self) -> Backend:
        """The fitted copy of the backend."""
        return self._only().backend

    def set_params(self, **params: Any) -> Self:
        """Set parameters, including nested ones such as ``reservoir__g`` and ``backend__shots``.

        With ``reservoir=None``, a nested parameter changes the default reservoir that ``fit``
        builds. With a list of reservoirs, it is set on each. Changes apply from the next ``fit``,
        except that ``backend__max_qpu_seconds`` also limits a fitted model at once.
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
        if "backend__max_qpu_seconds" in params and hasattr(self, "feature_map_"):
            for each in self.feature_map_.reservoirs:
                if "max_qpu_seconds" in each.backend.adjustable:
                    each.backend.set_params(max_qpu_seconds=params["backend__max_qpu_seconds"])
        return self

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_format_version": FORMAT_VERSION}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if (version := state.pop("_format_version", 0)) != FORMAT_VERSION:
            raise ValueError(
                f"This estimator was pickled in format {version}, and this release uses format "
                f"{FORMAT_VERSION}. Open the file with qiskit_qrc.load(path). If a newer release "
                "wrote it, upgrade qiskit-qrc first."
            )
        super().__setstate__(state)

    def _only(self) -> FittedReservoir:
        if len(fitted := self.feature_map_.reservoirs) > 1:
            raise AttributeError(
                "This estimator has several reservoirs, each with its own backend. They are in "
                "feature_map_.reservoirs."
            )
        return fitted[0]

    def _screen(self, series: list[Rows], outcome: str | None, first: bool = False) -> list[Rows]:
        """Apply ``SeenValues.screen`` to ``X``. With ``first``, ignore any earlier fit's values."""
        seen = SeenValues.none(series[0].values.shape[1]) if first else self.feature_map_.seen
        return seen.screen("X", series, self.missing_values, outcome)

    def _prepare(
        self, series: list[Rows], continued: bool, targets: int = 0, sample: RealArray | None = None
    ) -> FeatureMap:
        """Return the untrained feature map, after checking that the fit has enough memory."""
        members = self._members(series[0].values.shape[1])
        rows, most = sum(map(len, series)), max(delays for *_, delays in members)
        features = sum(reservoir.count_features() * delays for _, reservoir, *_, delays in members)
        if most > 1:
            needed = 8 * features * (2 * rows + (12 * features if targets else 0))
            require_memory(needed, f"{rows} rows of {features} features", "Use fewer delays.")
        if targets:
            require_readout_memory(rows, features, targets)
        return FeatureMap.prepare(members, series, continued, sample)

    def _members(self, channels: int) -> list[tuple[Any, ...]]:
        """Return ``(name prefix, reservoir, backend, input_range, delays)`` for each reservoir."""
        delays = check_integer("delays", self.delays)
        given = or_default(self.reservoir, type(self)._default, channels)
        reservoirs = given if isinstance(given, list | tuple) and given else [given]
        if len(reservoirs) == 1 and isinstance(reservoirs[0], FeatureUnion):
            return [
                (f"{name}__{prefix}", *rest, own + delays - 1)
                for name, transformer in self._transformers(reservoirs[0]).items()
                for prefix, *rest, own in transformer._members(channels)
            ]
        reservoir = reservoirs[0] if len(reservoirs) == 1 else ParallelReservoir(reservoirs)
        check_reservoir(reservoir)
        window = {"window": self._window} if self._window else {}
        backend = resolve_backend(self.backend).set_params(**window).for_reservoir(reservoir)
        return [("", clone(reservoir), backend, self.input_range, delays)]

    def _transformers(self, union: FeatureUnion) -> dict[str, "ReservoirEstimator"]:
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
        if self.backend != "aer" or not np.array_equal(np.array(self.input_range), (0.25, 0.75)):
            raise ValueError(
                "The transformers of a FeatureUnion have their own backend and input_range. Set "
                "them there, or pass a list of reservoirs, which share the estimator's."
            )
        return members

    def _features(self, series: list[Rows], several: bool, history: Any) -> list[RealArray]:
        """Return each series' features, given its history. Raise on missing-value codes."""
        fitted, seen = self.feature_map_, self.feature_map_.seen
        batch = several and (history is None or (isinstance(history, list) and not history))
        each = several and not batch
        listed = one_for_each("history", history, len(series)) if each else [history]
        pasts = [*map(self._read_history, listed)]
        for earlier in filter(None, pasts):
            seen = seen.including(earlier)
        seen.screen("X", series, self.missing_values, None)
        if batch:
            return fitted.batch_features(series)
        if not several:
            return [fitted.features(series[0], pasts[0])]
        features = []
        for index, (rows, past) in enumerate(zip(series, pasts, strict=True)):
            states = fitted.states_before(rows, past or Rows.of(rows.values[:0]))
            features.append(fitted.run(rows.values, fitted.fork(states, index))[0])
        return features

    def _read_out(self, values: RealArray, features: RealArray) -> RealArray:
        """Return the estimator's output for rows and their features."""
        return features

    def _read_history(self, history: Any) -> Rows | None:
        """Return the rows of ``history=``, which may be empty."""
        if history is None:
            return None
        if np.ndim(history) and not len(history):
            return Rows.of(np.empty((0, self.n_features_in_)))
        try:
            rows = read_stretch(self, "history", history)
        except ValueError as error:
            raise ValueError(
                f"history must be earlier rows with the columns of X. {error}"
            ) from None
        known, bare = self.feature_map_.timeline, Rows.of(rows.values)
        # Rows that repeat the training series have been transformed already.
        if is_behind_transformers(self) and (not known or known.locate("", bare) is None):
            raise ValueError(
                "A Pipeline transforms X but not history=. Transform both yourself, "
                "as in pipeline[-1].predict(pipeline[:-1].transform(X), "
                "history=pipeline[:-1].transform(earlier))."
            )
        return self.feature_map_.seen.screen("history", [rows], self.missing_values, LEFT_OUT)[0]
