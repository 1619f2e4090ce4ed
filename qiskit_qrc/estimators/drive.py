"""A reservoir that has seen a training series, and the past that it gives to other rows."""

import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import clone

from .._typing import RealArray
from ..backends import Backend, ReservoirState, resolve_backend
from ..backends.base import check_reservoir
from ..reservoirs import Reservoir
from .dates import Calendar
from .defaults import default_reservoir
from .rows import Rows
from .scaling import InputMap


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
    """

    reservoir: Reservoir
    backend: Backend
    input_map: InputMap
    training: RealArray
    calendar: Calendar | None
    start: ReservoirState
    end: ReservoirState

    @classmethod
    def prepare(cls, rows: Rows, reservoir: Any, backend: Any, input_range: Any) -> "Drive":
        """Fit the scaling and find the fresh start. No training row is run yet."""
        if reservoir is None:
            reservoir = default_reservoir(rows.values.shape[1])
        check_reservoir(reservoir)
        reservoir, backend = clone(reservoir), resolve_backend(backend)
        calendar = None if rows.dates is None else Calendar.of("X", rows.dates)
        input_map = InputMap.fit(rows.values, reservoir, input_range)
        inputs = reservoir.check_inputs(input_map(rows.values))
        start = backend.settled_state(reservoir, inputs.mean(axis=0))
        # Unseeded shots are fixed here, so that a fitted estimator always answers alike.
        start = replace(start, generator=backend.first_generator())
        return cls(reservoir, backend, input_map, rows.values.copy(), calendar, start, start)

    def train(self) -> tuple["Drive", RealArray]:
        """Run the training series. Return the drive that continues it, and its features."""
        result = self.backend.run(self.reservoir, self.input_map(self.training), state=self.start)
        return replace(self, end=result.state), result.features

    def washout(self) -> int:
        """Return how many training rows still depend on the start."""
        return self.backend.washout(self.reservoir, self.input_map(self.training))

    def features(self, rows: Rows, history: Rows | None = None) -> RealArray:
        """Return a row of features for each row."""
        state = self.state_before(rows, history)
        return self.backend.run(self.reservoir, self.input_map(rows.values), state=state).features

    def state_before(self, rows: Rows, history: Rows | None = None) -> ReservoirState:
        """Return the state in which the reservoir meets ``rows``."""
        if history is None:
            return self._state_at(self._position(rows))
        self._check_adjacent(history, rows)
        position = 0 if self._opens_with_training(history.values, rows.values) else None
        if history.dates is not None and self.calendar is not None:
            position = self.calendar.position("history", history.dates)
        past = history.values
        if position == 0 and self._opens_with_training(past):
            position, past = len(self.training), past[len(self.training) :]
        return self._advance(self._state_at(position), past)

    def _position(self, rows: Rows) -> int | None:
        """Return the training row at which ``rows`` begin, or ``None`` if their past is unknown."""
        if rows.dates is None or self.calendar is None:
            if rows.dates is not None:
                Calendar.of("X", rows.dates)
            return 0 if self._opens_with_training(rows.values) else len(self.training)
        position = self.calendar.position("X", rows.dates)
        if position is None:
            warnings.warn(
                f"X begins on {rows.dates[0]}, which does not follow the training rows (they end "
                f"on {self.calendar.dates[-1]}), so the reservoir starts afresh. Pass the rows "
                "before X as history=, or history=[] to ask for a fresh start.",
                stacklevel=2,
            )
        return position

    def _state_at(self, position: int | None) -> ReservoirState:
        if position is None:  # other rows must not repeat the training rows' shot noise
            return replace(self.start, generator=self.end.generator)
        if position == len(self.training):
            return self.end
        return self._advance(self.start, self.training[:position])

    def _advance(self, state: ReservoirState, values: RealArray) -> ReservoirState:
        if not len(values):
            return state
        return self.backend.state_after(self.reservoir, self.input_map(values), state=state)

    def _opens_with_training(self, *parts: RealArray) -> bool:
        """Whether the parts, joined, begin with all the training values, up to rounding."""
        known = self.training
        if sum(map(len, parts)) < len(known):
            return False
        span = self.input_map.span
        # Float32's rounding passes, but never so much that it hides the signal on a large offset.
        size, width = np.maximum(np.abs(span.low), np.abs(span.high)), span.high - span.low
        slack = np.minimum(2e-7 * size + 1e-6 * width, 1e-3 * width + 1e-12 * size)
        slack = np.where(width > 0, slack, 2e-7 * size)
        values = parts[0] if len(parts) == 1 else np.concatenate(parts)
        return all(
            bool((np.abs(values[:count] - known[:count]) <= slack).all())
            for count in (min(16, len(known)), len(known))
        )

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
