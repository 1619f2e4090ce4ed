"""Three forecasts from any origins: the baseline's, the linear term's and the reservoir's.

A table has a row for each time step: the series' channels, then the exogenous ones. A channel's
*value* is its adjusted row, less the baseline's level before it if the channel is differenced. The
input from which row j is forecast holds the values of row j-1 and the exogenous channels of row j.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice, pairwise
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ..._resources import progress_bar
from ..._typing import Mask, RealArray
from ...circuits.encoding import DomainError
from ...readout.ridge import Readout
from ...series.ranges import Span
from ..feature_map import FeatureMap, States, Stepper
from .baseline import Baseline, drift_errors

#: The share of the training range by which a forecast may leave it.
MARGIN = 0.1
#: The reservoirs' states, the inputs that follow, and some rising row numbers among those.
Stretch: TypeAlias = tuple[States, RealArray, np.ndarray]


class Guard(NamedTuple):
    """Stops a recursive forecast from extrapolating, which a tiny ridge penalty amplifies.

    ``features @ directions - centre`` are the principal components of the training features,
    largest first, and ``gains`` are the readout's weights on them. Once a component exceeds its
    ``limit``, it and all smaller ones are dropped for the rest of that forecast. The others may
    not move the forecast out of ``span``, the range of the training targets.
    """

    directions: RealArray
    centre: RealArray
    limit: RealArray
    gains: RealArray
    span: Span

    def hold(self, outputs: RealArray, features: RealArray, kept: np.ndarray) -> tuple[Any, Any]:
        """Return each loop's output and how many components it keeps, given those so far."""
        parts = features @ self.directions - self.centre
        known = np.logical_and.accumulate(np.abs(parts) <= self.limit, axis=1)
        kept = np.minimum(kept, known.sum(axis=1))
        bare, room = outputs - parts @ self.gains, MARGIN * (self.span.high - self.span.low)
        held = outputs - (parts * (np.arange(len(self.limit)) >= kept[:, None])) @ self.gains
        low, high = self.span.low - room, self.span.high + room
        inside = np.minimum(np.maximum(held, low), high)  # np.clip's checks cost more at each step
        return np.where((low <= bare) & (bare <= high), inside, held), kept


class Readouts(NamedTuple):
    """The linear term alone and with the reservoir, fitted on the same rows."""

    linear: Readout
    full: Readout
    guard: Guard | None


class Origin(NamedTuple):
    """A forecast origin: everything that a forecast needs to know about the rows before it.

    Attributes:
        baseline: The series' baseline.
        state: The baseline's state after those rows.
        rows: Their number.
        value: The value of the last row, which has not been fed to the reservoirs yet.
        recent: The inputs before that, for the lags.
        states: The reservoirs' states.
    """

    baseline: Baseline
    state: RealArray
    rows: int
    value: RealArray
    recent: RealArray
    states: States


class Request(NamedTuple):
    """Forecasts to be made from several rows of one series, each using earlier rows only.

    Attributes:
        origin: The origin just before ``table``.
        table: The rows that follow it.
        starts: The first row of each forecast, in ascending order.
        folds: For each forecast, the index of the readouts that make it.
        first: The readouts' first-step outputs, if they are known from training.
    """

    origin: Origin
    table: RealArray
    starts: np.ndarray
    folds: np.ndarray
    first: RealArray | None = None


def lagged(rows: RealArray, lags: int) -> RealArray:
    """Return ``[row k, row k-1, …, row k-lags+1]`` for each row k that has so many before it."""
    if not lags:
        return rows[:, :0]
    windows = np.lib.stride_tricks.sliding_window_view(rows, lags, axis=0)
    return windows[:, :, ::-1].swapaxes(1, 2).reshape(len(windows), -1)


def ahead(rows: np.ndarray, steps: int, starts: np.ndarray) -> np.ndarray:
    """Return ``(starts, steps, columns)``: the rows from each start on, padded with the last."""
    return np.asarray(rows.take(starts[:, None] + np.arange(steps), axis=0, mode="clip"))


@dataclass(frozen=True, eq=False)
class Loop:
    """Forecasts with ``readouts`` that see ``lags`` inputs and give ``horizon`` steps at once.

    Attributes:
        room: The share of its training range by which each channel's value may leave it, in each
            step. The last row holds for all later steps.
        mean: The mean training input, which stands in for those before a series begins.
        change: The mean size of the baseline's errors in training.
        readouts: One for each fold of the expanding window. The last is fitted on all rows.
    """

    feature_map: FeatureMap
    differenced: Mask
    room: RealArray
    mean: RealArray
    change: RealArray
    lags: int
    horizon: int
    readouts: tuple[Readouts, ...] = ()

    def opening(self, baseline: Baseline, table: RealArray) -> Origin:
        """Return the origin after the first row of a table."""
        row = baseline.adjusted(table[:1])
        state = np.vstack([baseline.states(baseline.first * np.eye(4, 1), row)[1, :3], self.change])
        value = np.where(self.differenced, self.mean[: len(self.change)], row[0])
        recent = np.tile(self.mean, (max(0, self.lags - 1), 1))
        return Origin(baseline, state, 1, value, recent, self.feature_map.start)

    def read(self, origin: Origin, table: RealArray) -> tuple[RealArray, RealArray, RealArray]:
        """Return the baseline's states from ``origin`` on, and each row's input and values."""
        series = origin.baseline.adjusted(table, origin.rows)
        states = origin.baseline.states(origin.state, series)
        values = series - self.differenced * states[:-1, 0]
        return (
            states,
            np.c_[np.vstack([origin.value, values[:-1]]), table[:, len(self.change) :]],
            values,
        )

    def advance(self, origin: Origin, table: RealArray, states: States | None = None) -> Origin:
        """Return the origin after further rows, for which ``states`` may be known already."""
        if not len(table):
            return origin
        smoothed, inputs, values = self.read(origin, table)
        recent = np.vstack([origin.recent, inputs])[len(inputs) :]
        state, value, recent = map(np.copy, (smoothed[-1], values[-1], recent))
        states = states or self.feature_map.advance(origin.states, inputs)
        return Origin(origin.baseline, state, origin.rows + len(table), value, recent, states)

    def linear_columns(self, recent: RealArray, inputs: RealArray) -> RealArray:
        """Return each row's lagged inputs, then the exogenous ones up to the horizon."""
        rows = self.feature_map.span.centred(np.vstack([recent, inputs]))
        channels = len(self.change)
        later = ahead(rows[:, channels:], self.horizon - 1, np.arange(len(recent), len(rows)) + 1)
        return np.hstack([lagged(rows, self.lags), later.reshape(len(inputs), -1)])

    def forecasts(self, requests: Sequence[Request], steps: int, linear: bool = True) -> Any:
        """Return the forecasts ``(3, starts, steps, channels)``, and the unit of their errors.

        The third result flags each value: 1 if it left the training range, 2 if the guard changed
        it. With ``linear=False``, only the first step of the linear term's forecast is computed.
        """
        parts, series = [], []
        for origin, table, starts, folds, _ in requests:
            states, inputs, _ = self.read(origin, table)
            series.append((origin.states, inputs, starts))
            # The inputs up to each start, and those after it, whose values are yet to be forecast.
            path = ahead(np.vstack([origin.recent, inputs]), len(origin.recent) + steps + 1, starts)
            columns, rows = self.linear_columns(origin.recent, inputs)[starts], origin.rows + starts
            offset, gain = origin.baseline.terms(rows[:, None] + np.arange(steps))
            alpha = np.tile(origin.baseline.alpha, (len(rows), 1, 1))
            parts.append((states[starts], rows, alpha, offset, gain, path, columns, folds))
        joined = map(np.concatenate, zip(*parts, strict=True))
        states, rows, alpha, offset, gain, path, columns, folds = joined

        # Held-out requests come first, and their first outputs are known from training.
        outputs = [each.first for each in requests if each.first is not None]
        if new := series[len(outputs) :]:
            rest = columns[sum(map(len, outputs)) :]
            outputs.append(self.readouts[-1].full.predict(rest, self._features(new)))
        alone = np.array([each.linear.predict(columns, columns[:, :0]) for each in self.readouts])
        first = np.array([alone[folds, np.arange(len(folds))], np.vstack(outputs)])
        values, flags = self._values(first, path, folds, series, linear)
        values = np.concatenate([drift_errors(states, rows, steps)[None], values])
        levels = states[:, None, 0] + alpha * (values.cumsum(axis=2) - values)
        values += levels * (self.differenced | (np.arange(3) == 0)[:, None, None, None])
        # The floor keeps an interval open after a flat stretch.
        unit, values = (states[:, None, 3] + self.change / 10) * gain, values * gain + offset
        unit += 1e-14 * np.abs(values[0]) + 1e-300
        return values, unit, np.concatenate([0 * flags[:1], flags])

    def _values(
        self,
        first: RealArray,
        path: RealArray,
        folds: np.ndarray,
        series: list[Stretch],
        linear: bool,
    ) -> Any:
        """Return the values and flags of both readouts, given their ``first`` outputs."""
        channels, now, span = len(self.change), max(1, self.lags), self.feature_map.span
        values = first.reshape(2, len(folds), self.horizon, channels)[:, :, : path.shape[1] - now]
        flags = np.zeros((2, len(folds), path.shape[1] - now, channels), dtype=int)
        if flags.shape != values.shape:
            paths = np.array([path, path])
            paths[:, :, now, :channels], values = values[:, :, 0], paths[:, :, now:, :channels]
            if linear:
                self._close(paths[0], folds, None)
            states = chain(*(self._walk(*each, 1) for each in series))
            for some in self._groups(len(folds)):
                stepper = Stepper(self.feature_map, [*islice(states, len(folds[some]))])
                flags[1, some] = 2 * self._close(paths[1, some], folds[some], stepper)
        # Clip only after the loop: feeding a clipped value back would make the lags oscillate.
        last = np.where(self.differenced, span.middle[:channels], path[:, None, now - 1, :channels])
        low, high = np.minimum(span.low[:channels], last), np.maximum(span.high[:channels], last)
        width = high - low + 1e-9 * np.abs(high) + 1e-300
        beyond = np.maximum(low - values, values - high)
        room = width * ahead(self.room, values.shape[2], np.zeros(1, int))
        flags |= (beyond > MARGIN * width) + 2 * (beyond > room)
        return values.clip(low - room, high + room), flags

    def _groups(self, count: int) -> list[slice]:
        """Return the batches of loops that are stepped together. A paid backend gets one."""
        size = count if self.feature_map.costs_money else 256
        return [slice(first, first + size) for first in range(0, count, size)]

    def _walk(self, states: States, inputs: RealArray, rows: Any, through: int) -> Iterator[States]:
        """Yield the states before some rising rows or, with ``through=1``, after them."""
        for begin, end in pairwise([0, *(rows + through)]):
            states = self.feature_map.advance(states, inputs[begin:end])
            yield self.feature_map.fork(states, through * int(end - 1))

    def _features(self, series: list[Stretch]) -> RealArray:
        """Return the features of some rising rows of each. Under rewinding no others are run."""
        fitted, (states, inputs, rows) = self.feature_map, series[0]
        unbroken = any(each.backend.window is None for each in fitted.reservoirs)
        if len(series) == 1 and (unbroken or len(rows) * fitted.delays > rows[-1]):
            return np.asarray(fitted.run(inputs[: rows[-1] + 1], states)[0][rows])
        walk = chain(*(self._walk(*each, 0) for each in series))
        inputs = np.vstack([inputs[rows] for _, inputs, rows in series])
        groups = (inputs[some] for some in self._groups(len(inputs)))
        return np.vstack([Stepper(fitted, [*islice(walk, len(each))])(each) for each in groups])

    def _close(self, path: RealArray, folds: np.ndarray, stepper: Stepper | None) -> Mask:
        """Fill in the values of ``path``, feeding each back. Return where the guard acted."""
        channels, start, fitted = len(self.differenced), max(1, self.lags), self.feature_map
        acted = np.zeros((len(path), path.shape[1] - start, channels), dtype=bool)
        mixed = np.ptp(folds) > 0  # a mask would cost a single loop time at each step
        groups = [(self.readouts[k], folds == k if mixed else slice(None)) for k in set(folds)]
        kept, guarded = np.full(len(path), np.iinfo(int).max), self.readouts[-1].guard is not None
        unscaled = (r.reservoir for r in fitted.reservoirs if r.input_map.input_range is None)
        domain = next((each.input_domain for each in unscaled if guarded), None)
        with progress_bar(acted.shape[1] - 1, "Closed loop") as bar, np.errstate(all="ignore"):
            for step, now in enumerate(range(start, path.shape[1] - 1), 1):
                rows = path[:, now].clip(*domain) if domain else path[:, now]
                try:
                    features = stepper(rows) if stepper else rows[:, :0]
                except DomainError as error:
                    raise ValueError(
                        f"The closed loop left the encodable range at step {step}. Forecast fewer "
                        f"steps, or set input_range so that it saturates. {error}"
                    ) from None
                window = path[:, now + 1 - self.lags : now + 1][:, ::-1]
                columns = fitted.span.centred(window).reshape(len(path), -1)
                for (linear, full, guard), own in groups:
                    held = free = (full if stepper else linear).predict(columns[own], features[own])
                    if stepper and guard:
                        held, kept[own] = guard.hold(free, features[own], kept[own])
                        acted[own, step] = np.abs(held - free) > 1e-3 * self.change
                    # A diverging forecast may have weight 0, and must not raise an error then.
                    path[own, now + 1, :channels] = held.clip(-1e150, 1e150) if guarded else held
                if stepper and not np.isfinite(path[:, now + 1]).all():
                    raise ValueError(f"The closed loop diverged at step {step + 1}. Ask for fewer.")
                bar.update()
        return acted
