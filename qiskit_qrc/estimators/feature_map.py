"""The feature map of an estimator: input scaling, reservoirs, backends, and their states.

A *fresh start* is the steady state for the mean training input. With ``delays=d``, each output row
concatenates the last d feature rows. To *fork* a state is to copy it with independent shot noise.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from .._typing import RealArray
from ..backends import Backend, ReservoirState
from ..reservoirs import Reservoir
from ..series.ranges import InputMap, SeenValues, Span
from ..series.tables import Rows, stacked
from ..series.timeline import Timeline, find_past

#: The numbers of rows from which the automatic washout and the memory are estimated.
_WASHOUT_ROWS, _MEMORY_ROWS = 100_000, 10_000


@dataclass(frozen=True, eq=False)
class DelayedState:
    """A backend's state, with the earlier feature rows that ``delays`` needs.

    Attributes:
        inner: The backend's state.
        earlier: Up to the last ``delays - 1`` feature rows, oldest first.
        row: The position in the training series, or ``None`` once other rows have been run.
    """

    inner: ReservoirState
    earlier: RealArray
    row: int | None = None


#: The state of one reservoir. With ``delays=1`` it is the backend's alone.
State: TypeAlias = ReservoirState | DelayedState
#: A state for each reservoir of a feature map.
States: TypeAlias = tuple[State, ...]


@dataclass(frozen=True, eq=False)
class FittedReservoir:
    """One reservoir of a feature map, with its own copies of the reservoir and the backend.

    Attributes:
        prefix: The prefix of its feature names.
        input_map: The fitted input scaling.
        start: The initial state: the fixed point for the mean training input.
        end: The state after the training series.
        settings: The parameters of the reservoir and of the backend at the time of the fit.
        measured: The training features, without delays. They are kept only for a paid backend, so
            that those rows are never run again.
        delays: The number of consecutive feature rows in each output row.
    """

    prefix: str
    reservoir: Reservoir
    backend: Backend
    input_map: InputMap
    start: State
    end: State
    settings: tuple[dict[str, Any], dict[str, Any]]
    measured: RealArray | None = None
    delays: int = 1

    def run(self, values: RealArray, state: State) -> tuple[RealArray, State]:
        """Run rows from ``state``, and return their features and the final state."""
        result = self.backend.run(self.reservoir, self.inputs(values), state=_backend_state(state))
        if not isinstance(state, DelayedState):
            return result.features, result.state
        earlier = _last_rows(self.delays - 1, state.earlier, result.features)
        features = _with_delays(result.features, self.delays, state.earlier)
        return features, DelayedState(result.state, earlier)

    def advance(self, state: State, values: RealArray, measured: RealArray) -> State:
        """Return the state after ``values``. ``measured`` has known features of the first rows.

        With a window, this runs only those of the last ``delays - 1`` rows that are not known.
        """
        if not isinstance(state, DelayedState):
            return self._skip(state, values)
        first = max(len(measured), len(values) - (self.delays - 1))
        earlier = _last_rows(self.delays - 1, state.earlier, measured)
        row = None if state.row is None else state.row + first
        state = DelayedState(self._skip(state.inner, values[:first]), earlier, row)
        return self.run(values[first:], state)[1] if first < len(values) else state

    def fork(self, state: State, branch: int) -> State:
        """Return a copy of ``state`` with independent shot noise for each ``branch``."""
        return _with_backend_state(state, self.backend.fork(_backend_state(state), branch))

    def start_after(self, other: State) -> State:
        """Return the initial state, with a shot-noise generator that continues from ``other``."""
        inner = self.backend.with_noise_after(_backend_state(self.start), _backend_state(other))
        return _with_backend_state(self.start, inner)

    def _skip(self, state: ReservoirState, values: RealArray) -> ReservoirState:
        if not len(values):
            return state
        state = self.backend.state_after(self.reservoir, self.inputs(values), state=state)
        # With a window no shots were drawn, so fork to keep the next rows from repeating noise.
        return state if self.backend.window is None else self.backend.fork(state, len(values))

    def inputs(self, values: RealArray) -> RealArray:
        """Return the scaled inputs. Raise ``ValueError`` if a setting changed since the fit."""
        owners: tuple[Any, Any] = self.reservoir, self.backend
        for owner, settings in zip(owners, self.settings, strict=True):
            for name, value in settings.items():
                now = (vars(owner) if name in vars(owner) else owner.get_params(False))[name]
                if now is not value and not np.array_equal(now, value):
                    raise ValueError(
                        f"The model was fitted with {name}={value!r:.60}, which is now "
                        f"{now!r:.60}. Set it back, or set it on the estimator and refit."
                    )
        return self.input_map(values)


@dataclass(frozen=True, eq=False)
class FeatureMap:
    """An immutable map from input rows to the concatenated features of one or more reservoirs.

    Attributes:
        reservoirs: The fitted reservoirs.
        training: The values of each training series.
        timeline: The position of the training rows in time, or ``None`` for several series.
        seen: A summary of the training values, for detecting missing-value codes.
    """

    reservoirs: tuple[FittedReservoir, ...]
    training: tuple[RealArray, ...]
    timeline: Timeline | None
    seen: SeenValues

    @classmethod
    def prepare(
        cls, members: Sequence[Any], series: list[Rows], continued: bool, sample: RealArray | None
    ) -> "FeatureMap":
        """Fit the scaling and the initial states to the series, or to ``sample``. No row is run.

        ``continued`` says that there is one series, which later rows may continue.
        """
        series = [replace(rows, values=rows.values.copy()) for rows in series]
        timeline = Timeline.of("X", series[0]) if continued else None
        seen = series if sample is None else [Rows.of(sample), *series]
        sample, fitted = stacked(series) if sample is None else sample, []
        for index, (prefix, reservoir, backend, input_range, delays) in enumerate(members):
            scaling = InputMap.fit(sample, reservoir, input_range)
            mean = reservoir.check_inputs(scaling(sample)).mean(axis=0)
            start = backend.fork(backend.fresh_state(reservoir, mean), index)
            if delays > 1:
                start = DelayedState(start, np.empty((0, reservoir.count_features())), 0)
            settings = reservoir.get_params(deep=False), backend.fixed_settings()
            parts = prefix, reservoir, backend, scaling, start, start, settings
            fitted.append(FittedReservoir(*parts, delays=delays))
        known = SeenValues.none(sample.shape[1]).including(*seen)
        return cls(tuple(fitted), tuple(rows.values for rows in series), timeline, known)

    def train(self) -> tuple["FeatureMap", RealArray]:
        """Run the training rows. Return the map with its final states, and their features."""
        fitted, parts = [], []
        for each in self.reservoirs:
            if self.timeline is None:
                inputs, start = [*map(each.inputs, self.training)], _backend_state(each.start)
                results = each.backend.run_batch(each.reservoir, inputs, state=start)
                features = np.concatenate([_with_delays(r.features, each.delays) for r in results])
                end = each.start_after(results[-1].state)
            else:
                features, end = each.run(self.training[0], each.start)
            present = features[:, : features.shape[1] // each.delays]
            measured = present.copy() if each.backend.costs_money else None
            fitted.append(replace(each, end=end, measured=measured))
            parts.append(features)
        return replace(self, reservoirs=tuple(fitted)), _side_by_side(parts)

    def train_with_pause(self, row: int) -> tuple["FeatureMap", RealArray, States]:
        """Do :meth:`train` for one series on free backends. Also return the states at ``row``."""
        before, states = self.run(self.training[0][:row], self.start)
        after, ends = self.run(self.training[0][row:], states)
        fitted = tuple(replace(r, end=end) for r, end in zip(self.reservoirs, ends, strict=True))
        return replace(self, reservoirs=fitted), np.vstack([before, after]), states

    def extended(self, series: list[Rows], continued: bool) -> tuple["FeatureMap", RealArray]:
        """Run more training rows: the next rows if ``continued``, and otherwise separate series."""
        if (timeline := self.timeline) and continued:
            timeline = timeline.extended("X", series[0])
            features, ends = self.run(series[0].values, self.end)
        else:
            features, ends = np.vstack(self.batch_features(series)), self.fork(self.end, 1)
        fitted = tuple(replace(r, end=end) for r, end in zip(self.reservoirs, ends, strict=True))
        seen = self.seen.including(*series)
        return FeatureMap(fitted, self.training, timeline, seen), features

    @property
    def span(self) -> Span:
        """The training range of each channel."""
        return self.reservoirs[0].input_map.span

    @property
    def start(self) -> States:
        """The states in which the training series began."""
        return tuple(each.start for each in self.reservoirs)

    @property
    def end(self) -> States:
        """The states after the training series."""
        return tuple(each.end for each in self.reservoirs)

    @property
    def feature_names(self) -> list[str]:
        """The name of each feature."""
        return [
            r.prefix + name
            for r in self.reservoirs
            for name in _delayed_names(r.reservoir.feature_names, r.delays)
        ]

    @property
    def delays(self) -> int:
        """The largest ``delays`` of any reservoir."""
        return max(each.delays for each in self.reservoirs)

    @property
    def costs_money(self) -> bool:
        """Whether any of the backends costs money to run."""
        return any(each.backend.costs_money for each in self.reservoirs)

    def washout(self) -> int:
        """Return the automatic washout: :meth:`memory`, capped for a short training series."""
        rows = max(self.training, key=len)[:_WASHOUT_ROWS]
        own = self._forgetting(rows)
        return max(own, min(own + self.delays - 1, len(rows) // 3))

    def memory(self) -> int:
        """Return the steps in which the effect of the initial state falls 1000-fold, up to 1000.

        The slowest reservoir counts. ``delays - 1`` is added, here and in :meth:`reach`.
        """
        rows = max(self.training, key=len)[:_MEMORY_ROWS]
        return self._forgetting(np.resize(rows, (_MEMORY_ROWS, rows.shape[1]))) + self.delays - 1

    def reach(self) -> int:
        """Return the steps in which an input's effect falls tenfold: a third of :meth:`memory`."""
        return -(-(self.memory() - self.delays + 1) // 3) + self.delays - 1

    def excess(self, values: RealArray) -> RealArray:
        """Return how far each row is outside the training range, as a fraction of its width."""
        return np.asarray(np.max([r.input_map.excess(values) for r in self.reservoirs], axis=0))

    def split(self, features: RealArray) -> list[RealArray]:
        """Cut the training features into those of each training series."""
        return np.split(features, np.cumsum(list(map(len, self.training)))[:-1])

    def features(self, rows: Rows, history: Rows | None = None) -> RealArray:
        """Return the features of ``rows``, after the past that :func:`find_past` gives them."""
        row, past = find_past(self.timeline, rows, history, self.memory)
        known, parts = None if len(past) else self.timeline, []
        repeated = known.repeats(row, rows.values) if known and row is not None else 0
        for each in self.reservoirs:
            paid: Any = () if each.measured is None else each.measured[row or 0 :][:repeated]
            pieces = []
            if each.measured is not None and len(paid):
                pieces.append(_with_delays(paid, each.delays, each.measured[:row]))
            if len(paid) < len(rows):
                state = self._state_at(each, row if row is None else row + len(paid))
                state = self._advance(each, state, past)
                pieces.append(each.run(rows.values[len(paid) :], state)[0])
            parts.append(np.concatenate(pieces) if len(paid) else pieces[0])
        return _side_by_side(parts)

    def batch_features(self, series: Sequence[Rows], branch: int = 0) -> list[RealArray]:
        """Return the features of several series, each from a fresh start, run as one batch.

        Each ``branch`` has independent shot noise.
        """
        values, by_reservoir = [rows.values for rows in series], []
        again = [*map(len, values)] == [*map(len, self.training)] and self.timeline is None
        again = again and not self.span.differ(stacked(series), np.vstack(self.training)).any()
        for each in self.reservoirs:
            known: dict[bytes, RealArray] = {}
            if each.measured is not None:
                keys = (part.tobytes() for part in self.training)
                known = dict(zip(keys, self.split(each.measured), strict=True))
            found = [known.get(part.tobytes()) if known else None for part in values]
            new = [each.inputs(v) for v, paid in zip(values, found, strict=True) if paid is None]
            state = each.fork(each.start if again else self._state_at(each, None), branch)
            run = iter(each.backend.run_batch(each.reservoir, new, state=_backend_state(state)))
            present = (next(run).features if f is None else f.copy() for f in found)
            by_reservoir.append([_with_delays(part, each.delays) for part in present])
        return [_side_by_side(parts) for parts in zip(*by_reservoir, strict=True)]

    def states_before(self, rows: Rows, history: Rows | None = None) -> States:
        """Return the reservoirs' states just before ``rows``, which may be empty."""
        row, past = find_past(self.timeline, rows, history, self.memory)
        return self.advance(tuple(self._state_at(each, row) for each in self.reservoirs), past)

    def run(self, values: RealArray, states: States) -> tuple[RealArray, States]:
        """Run rows from ``states``, and return their features and the final states."""
        pairs = zip(self.reservoirs, states, strict=True)
        features, ends = zip(*(each.run(values, state) for each, state in pairs), strict=True)
        return _side_by_side(features), ends

    def advance(self, states: States, values: RealArray) -> States:
        """Return the states after ``values``. With a window, only rows for ``delays`` are run."""
        pairs = zip(self.reservoirs, states, strict=True)
        return tuple(self._advance(each, state, values) for each, state in pairs)

    def fork(self, states: States, branch: int) -> States:
        """Return copies of ``states`` with independent shot noise for each ``branch``."""
        pairs = zip(self.reservoirs, states, strict=True)
        return tuple(each.fork(state, branch) for each, state in pairs)

    def _forgetting(self, values: RealArray) -> int:
        return max(r.backend.washout(r.reservoir, r.input_map(values)) for r in self.reservoirs)

    def _state_at(self, each: FittedReservoir, row: int | None) -> State:
        if row is None or self.timeline is None:  # a fresh start, with new shot noise
            return each.start_after(each.end)
        if row == self.timeline.steps:
            return each.end
        return self._advance(each, each.start, self.timeline.before(row).values)

    def _advance(self, each: FittedReservoir, state: State, values: RealArray) -> State:
        """Advance one reservoir, reusing the stored features of paid training rows."""
        if not len(values):
            return state
        if not isinstance(state, DelayedState):
            return each.advance(state, values, values[:0])
        paid, row = state.earlier[:0], state.row
        # With several training series, a repeat can be identified only from its first row on.
        if each.measured is not None and row is not None and (self.timeline or not row):
            for series, measured in zip(self.training, self.split(each.measured), strict=True):
                same = series[row : row + len(values)]
                if len(same) > len(paid) and not self.span.differ(values[: len(same)], same).any():
                    paid = measured[row : row + len(same)]
        return each.advance(state, values, paid)


class Stepper:
    """Advances several series through a feature map together, one time step per call."""

    def __init__(self, feature_map: FeatureMap, states: Sequence[States]) -> None:
        self._streams, self._steps = [], []
        for each, starts in zip(feature_map.reservoirs, zip(*states, strict=True), strict=True):
            each.inputs(feature_map.training[0][:0])
            stream = each.backend.stream(each.reservoir, [*map(_backend_state, starts)])
            # Clipped inputs are always valid, so skip the check, which costs a tenth of a step.
            step = stream.step if each.input_map.input_range is None else stream.advance
            line = _DelayLine([s.earlier for s in starts], each.delays) if each.delays > 1 else None
            self._streams.append((stream, line))
            self._steps.append((step, each.input_map, line))

    @property
    def states(self) -> list[States]:
        """The states of each series."""
        by_reservoir = (
            [DelayedState(s, line.earlier(i)) if line else s for i, s in enumerate(stream.states)]
            for stream, line in self._streams
        )
        return list(zip(*by_reservoir, strict=True))

    def __call__(self, values: RealArray) -> RealArray:
        """Return features ``(series, features)`` for finite rows ``(series, channels)``."""
        parts = [(step(input_map(values)), line) for step, input_map, line in self._steps]
        return _side_by_side([line(features) if line else features for features, line in parts])


class _DelayLine:
    """Keeps the last feature rows of several series that take one step at a time."""

    def __init__(self, earlier: Sequence[RealArray], delays: int) -> None:
        self._rows = np.zeros((len(earlier), delays - 1, earlier[0].shape[1]))  # newest first
        self._fresh = [index for index, rows in enumerate(earlier) if not len(rows)]
        for own, rows in zip(self._rows, earlier, strict=True):
            if len(rows):
                own[:] = rows[::-1].take(range(delays - 1), axis=0, mode="clip")

    def earlier(self, series: int) -> RealArray:
        """Return the rows of one series, as :class:`DelayedState` holds them."""
        return np.array(self._rows[series, ::-1][: 0 if series in self._fresh else None])

    def __call__(self, features: RealArray) -> RealArray:
        """Take a row ``(series, features)`` of each series, and return it with the earlier ones."""
        if self._fresh:
            self._rows[self._fresh], self._fresh = features[self._fresh, None], []
        rows = np.concatenate([features[:, None], self._rows], axis=1)
        self._rows[:] = rows[:, :-1]
        return rows.reshape(len(rows), -1)


def _backend_state(state: State) -> ReservoirState:
    """Return the backend's part of a state."""
    return state.inner if isinstance(state, DelayedState) else state


def _with_backend_state(state: State, inner: ReservoirState) -> State:
    """Return ``state`` with its backend state replaced by ``inner``."""
    return (
        DelayedState(inner, state.earlier, state.row) if isinstance(state, DelayedState) else inner
    )


def _with_delays(features: RealArray, delays: int, earlier: RealArray | None = None) -> RealArray:
    """Return ``[row k, row k-1, …]`` for each row k. ``earlier`` has the rows before the first.

    At the start of a series the first row is repeated, so that no extra rows need to be run.
    """
    if delays == 1:
        return features
    rows = features if earlier is None else np.vstack([_last_rows(delays - 1, earlier), features])
    places = np.arange(len(rows) - len(features), len(rows))[:, None] - np.arange(delays)
    return rows.take(places, axis=0, mode="clip").reshape(len(features), delays * rows.shape[1])


def _last_rows(count: int, *parts: RealArray) -> RealArray:
    """Return a copy of the last ``count`` rows of the stacked parts. ``count`` is at least 1."""
    return np.vstack([part[-count:] for part in parts])[-count:]


def _delayed_names(names: Sequence[str], delays: int) -> list[str]:
    """Return the name of each column of :func:`_with_delays`."""
    return [*names, *(f"{name}_lag{lag}" for lag in range(1, delays) for name in names)]


def _side_by_side(features: Sequence[RealArray]) -> RealArray:
    return features[0] if len(features) == 1 else np.concatenate(features, axis=1)
