"""A reservoir that has seen a training series, and the past that it gives to other rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np
import pandas as pd
from sklearn.base import clone

from .._typing import RealArray
from ..backends import Backend, ReservoirState
from ..backends.base import check_reservoir
from ..backends.simulator import SimulatorBackend
from ..reservoirs import Reservoir
from .dates import Calendar
from .rows import Rows, stacked
from .scaling import InputMap
from .warning import warn

#: The automatic washout is judged on this many first rows.
_WASHOUT_ROWS = 100_000
#: Of a series that arrives in parts, about this many first rows are kept to recognise it by.
_OPENING_ROWS = 1024


def fork(state: ReservoirState, branch: int) -> ReservoirState:
    """Return the same state with shot noise of its own. Branch 0 keeps the noise that it has."""
    if state.generator is None or not branch:
        return state
    bits = np.random.PCG64(0)
    bits.state = cast(Any, state.generator)
    # Whatever else a backend notes there, such as the windows that it has measured, stays.
    position = {**state.generator, **np.random.PCG64([branch, bits.random_raw()]).state}
    return replace(state, generator=position)


@dataclass(frozen=True, eq=False)
class Drive:
    """Everything between an estimator's rows and their features. It never changes.

    Attributes:
        reservoir: A private copy of the reservoir.
        backend: A private copy of the backend.
        input_map: From channels to the backend's inputs.
        training: The training values, by which a repeat of them is recognised.
        calendar: The training dates, if the rows had any.
        start: The state that the mean training input leads to.
        end: The state after the training series.
        lengths: If ``training`` is several series one after another, their lengths.
        later: The number of rows that :meth:`extend` ran after ``training``, and did not keep.
        latest: The date of the last of those rows.
        kept: The training features, where they were measured and not simulated. Those rows are
            never paid for again.
    """

    reservoir: Reservoir
    backend: Backend
    input_map: InputMap
    training: RealArray
    calendar: Calendar | None
    start: ReservoirState
    end: ReservoirState
    lengths: tuple[int, ...] | None = None
    later: int = 0
    latest: Calendar | None = None
    kept: RealArray | None = None

    @classmethod
    def prepare(
        cls,
        data: Rows | list[Rows],
        reservoir: Any,
        backend: Backend,
        input_range: Any,
        sample: RealArray | None = None,
    ) -> "Drive":
        """Fit the scaling and the fresh start to the series, or to ``sample``. No row is run."""
        check_reservoir(reservoir)
        reservoir, calendar, lengths = clone(reservoir), None, None
        if not isinstance(data, Rows):
            lengths = tuple(map(len, data))
        elif data.dates is not None:
            calendar = Calendar.of("X", data.dates)
        training = stacked(data)
        sample = training if sample is None else sample
        input_map = InputMap.fit(sample, reservoir, input_range)
        inputs = reservoir.check_inputs(input_map(sample))
        start = backend.settled_state(reservoir, inputs.mean(axis=0))
        # Unseeded shots are fixed here, so that a fitted estimator always answers alike.
        start = replace(start, generator=backend.first_generator())
        return cls(reservoir, backend, input_map, training, calendar, start, start, lengths)

    @property
    def steps(self) -> int:
        """The number of training rows."""
        return len(self.training) + self.later

    def train(self) -> tuple["Drive", RealArray]:
        """Run the training series. Return the drive that continues it, and its features."""
        if self.lengths is None:
            features, end = self.run(self.training, self.start)
        else:
            inputs = self.split(self.input_map(self.training))
            results = self.backend.run_batch(self.reservoir, inputs, state=self.start)
            features = np.concatenate([result.features for result in results])
            end = replace(self.start, generator=results[-1].state.generator)
        kept = None if isinstance(self.backend, SimulatorBackend) else features.copy()
        return replace(self, end=end, kept=kept), features

    def extend(self, rows: Rows) -> tuple["Drive", RealArray]:
        """Run further training rows. Return the drive that continues them, and their features."""
        latest = self.latest or self.calendar
        if rows.dates is None or latest is None:
            if latest is not None:
                raise ValueError("The earlier training rows had dates, so X must have them too.")
            self._position(rows)
        else:
            if latest.step is None and latest.dates[-1] < rows.dates[0]:
                latest = replace(latest, step=Calendar.of("X", latest.dates.union(rows.dates)).step)
            if latest.position("X", rows.dates) != len(latest.dates):
                raise ValueError(
                    f"X begins on {rows.dates[0]}, and the rows fitted so far end on "
                    f"{latest.dates[-1]}. Pass the rows that directly follow them, or pass [X] as "
                    "a series of its own."
                )
            latest = replace(latest, dates=rows.dates[-1:].copy(deep=True))
        features, end = self.run(rows.values, self.end)
        room = 0 if self.later or self.kept is not None else _OPENING_ROWS - len(self.training)
        drive = replace(self, end=end, later=self.later + len(rows), latest=latest)
        if room > 0 and self.lengths is None:
            training = np.concatenate([self.training, rows.values[:room]])
            drive = replace(drive, training=training, later=drive.steps - len(training))
        return drive, features

    def washout(self) -> int:
        """Return how many training rows still depend on the start, in each series."""
        longest = max(self.split(self.training), key=len)
        return self.backend.washout(self.reservoir, self.input_map(longest[:_WASHOUT_ROWS]))

    def run(self, values: RealArray, state: ReservoirState) -> tuple[RealArray, ReservoirState]:
        """Return the features of rows that meet the reservoir in ``state``, and the next state."""
        result = self.backend.run(self.reservoir, self.input_map(values), state=state)
        return result.features, result.state

    def advance(self, state: ReservoirState, values: RealArray) -> ReservoirState:
        """Return the state after some rows. Under rewinding this runs nothing."""
        if not len(values):
            return state
        state = self.backend.state_after(self.reservoir, self.input_map(values), state=state)
        # Nothing was drawn under rewinding, and the next rows must not repeat earlier noise.
        return state if self.backend.window is None else fork(state, len(values))

    def features(self, rows: Rows, history: Rows | None = None) -> RealArray:
        """Return a row of features for each row."""
        position, past = self._locate(rows, history)
        if self.kept is not None and position is not None and not len(past):
            known = self.kept[position : position + len(rows)]
            if len(known) and self._repeats(position, rows.values):
                rest = rows.values[len(known) :]
                state = self._state_at(position + len(known))
                return np.concatenate([known, self.run(rest, state)[0] if len(rest) else known[:0]])
        return self.run(rows.values, self.advance(self._state_at(position), past))[0]

    def batch_features(self, series: Sequence[RealArray]) -> list[RealArray]:
        """Return the features of several series, each from a fresh start, run as one batch."""
        known: dict[bytes, RealArray] = {}
        if self.kept is not None:
            keys = (values.tobytes() for values in self.split(self.training))
            known = dict(zip(keys, self.split(self.kept), strict=True))
        found = [known.get(values.tobytes()) if known else None for values in series]
        new = [self.input_map(v) for v, rows in zip(series, found, strict=True) if rows is None]
        repeat = tuple(map(len, series)) == self.lengths and self._repeats(0, np.vstack(series))
        state = self._state_at(0 if repeat else None)
        results = iter(self.backend.run_batch(self.reservoir, new, state=state))
        return [next(results).features if rows is None else rows.copy() for rows in found]

    def state_before(self, rows: Rows, history: Rows | None = None) -> ReservoirState:
        """Return the state in which the reservoir meets ``rows``."""
        position, past = self._locate(rows, history)
        return self.advance(self._state_at(position), past)

    def split(self, values: RealArray) -> list[RealArray]:
        """Cut an array with a row for each training row into those of each training series."""
        return np.split(values, np.cumsum(self.lengths or (0,))[:-1])

    def _locate(self, rows: Rows, history: Rows | None) -> tuple[int | None, RealArray]:
        """Return a training row, or ``None`` for a fresh start, and the rows from it to these."""
        if history is None:
            return self._position(rows), rows.values[:0]
        self._check_adjacent(history, rows)
        past = history.values
        if self.lengths is not None:
            return None, past
        if history.dates is not None and self.calendar is not None:
            position = self._dated_position("history", history.dates)
        else:
            position = 0 if self._repeats(0, past if len(past) else rows.values) else None
        if position is not None and self._repeats(position, past):
            known = len(self.training[position : position + len(past)])
            return position + known, past[known:]
        return position, past

    def _position(self, rows: Rows) -> int | None:
        """Return the training row at which ``rows`` begin, or ``None`` if their past is unknown."""
        if rows.dates is None or self.calendar is None:
            if rows.dates is not None:
                Calendar.of("X", rows.dates)
            if self.lengths is not None:
                return None
            return 0 if len(rows) >= self.steps and self._repeats(0, rows.values) else self.steps
        position = self._dated_position("X", rows.dates)
        if position is None:
            warn(
                f"X begins on {rows.dates[0]}, which does not follow the training rows (they end "
                f"on {(self.latest or self.calendar).dates[-1]}), so the reservoir starts afresh. "
                "Pass the rows before X as history=, or history=[] to ask for a fresh start."
            )
        return position

    def _dated_position(self, name: str, dates: pd.DatetimeIndex) -> int | None:
        if self.latest is not None and self.latest.position(name, dates) == 1:
            return self.steps
        return None if self.calendar is None else self.calendar.position(name, dates)

    def _state_at(self, position: int | None) -> ReservoirState:
        if position is None:  # other rows must not repeat the training rows' shot noise
            return replace(self.start, generator=self.end.generator)
        if position == self.steps:
            return self.end
        return self.advance(self.start, self.training[:position])

    def _repeats(self, position: int, values: RealArray) -> bool:
        """Whether ``values`` are the training rows from ``position`` on, as far as both go."""
        known = self.training[position : position + len(values)]
        return self.input_map.span.same(values[: len(known)], known)

    def _check_adjacent(self, history: Rows, rows: Rows) -> None:
        if history.dates is None or rows.dates is None:
            for name, dates in (("history", history.dates), ("X", rows.dates)):
                if dates is not None:
                    Calendar.of(name, dates)
            return
        earlier = Calendar.of("history", history.dates)
        if self.calendar is not None:
            earlier = replace(earlier, step=self.calendar.step)
        if earlier.step is not None and earlier.position("X", rows.dates) != len(history):
            raise ValueError(
                f"history must end just before X, but it ends on {history.dates[-1]} and X begins "
                f"on {rows.dates[0]}. Pass the rows that directly precede X."
            )
