"""The classical baseline: seasonal indices, and exponential smoothing with a drift (Theta)."""

import warnings
from dataclasses import dataclass
from itertools import repeat
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import signal, stats

from ..._checks import check_real
from ..._typing import RealArray
from ...series.labels import Labels, is_dated

#: The scale of a constant series among many. It is so small that its forecast stays constant.
FLAT = 1e-30
#: A multiplicative season with a factor below this is fitted as an additive one instead.
_LEAST_GAIN = 0.05


def check_periods(name: str, season: Any) -> list[float]:
    """Return the periods in a number, a list or ``None``."""
    return [
        check_real(name, each, 1) for each in np.ravel([] if season is None else season).tolist()
    ]


def periods_of(labels: Labels) -> list[float]:
    """Return the rows in a day, a week and a year, if the labels are dates."""
    if not is_dated(labels) or len(labels) < 2:
        return []
    days, rows = np.asarray((labels - labels[0]) / pd.Timedelta(days=1)), np.arange(len(labels))
    # Counted, since nights and weekends may have no rows.
    day, week = (np.median(days.searchsorted(days + span - 1e-9) - rows) for span in (1, 7))
    year = 365.25 * rows[-1] / days[-1]  # whole in months or quarters, but not in days or weeks
    return [round(day), round(week), year if year > 50 else round(year)]


@dataclass(frozen=True, eq=False)
class Baseline:
    """The baseline of one series, for all its channels at once.

    All forecasts are made for the *adjusted* series, ``(series - offset) / gain``, from which the
    seasons and the scale have been removed. Its level follows simple exponential smoothing:
    ``level += alpha * error``, where ``error`` is a row minus the level before it.

    The smoother's *state* is an array of four rows: the level, the sum of the errors, the sum of
    their squares, and a moving average of their absolute size.

    Attributes:
        alpha: Each channel's smoothing parameter.
        first: Each channel's initial level.
        seasons: For each season, its period and the offset and gain of each phase.
        centre: What is subtracted after the seasons, where many series share one model.
        scale: What the result is then divided by.
    """

    alpha: RealArray
    first: RealArray
    seasons: tuple[tuple[float, RealArray, RealArray], ...] = ()
    centre: Any = 0.0
    scale: Any = 1.0

    @classmethod
    def fit(cls, series: RealArray, periods: list[float], rescale: bool, smooth: bool) -> Self:
        """Fit the significant ``periods``. Unless ``smooth``, the level is the last row."""
        seasons = []
        for period in sorted(p for p in set(periods) if 2 <= p <= (len(series) - 2) / 2):
            offsets, gains = np.stack([_season(column, period) for column in series.T], axis=2)
            if offsets.any() or (gains != 1).any():
                seasons.append((period, offsets, gains))
                phases = _phases(np.arange(len(series)), period)
                series = (series - offsets[phases]) / gains[phases]
        centre, scale = np.zeros(1), np.ones(1)
        if rescale:
            size = np.sqrt(np.mean(np.diff(series, axis=0, prepend=series[:1]) ** 2, axis=0))
            centre, scale = (
                np.where(size, series.mean(axis=0), series[0]),
                np.where(size, size, FLAT),
            )
        fitted = [
            _smoothing(each) if smooth else (1, each[0]) for each in ((series - centre) / scale).T
        ]
        alpha, first = np.array(fitted, dtype=float).T
        return cls(alpha, first, tuple(seasons), centre, scale)

    def terms(self, rows: np.ndarray) -> tuple[RealArray, RealArray]:
        """Return the offsets and gains of the numbered rows."""
        ones = np.ones((*rows.shape, len(self.alpha)))
        offset, gain = self.centre * ones, self.scale * ones
        for period, offsets, gains in reversed(self.seasons):
            phases = _phases(rows, period)
            offset, gain = offset * gains[phases] + offsets[phases], gain * gains[phases]
        return offset, gain

    def adjusted(self, table: RealArray, row: int = 0) -> RealArray:
        """Return the adjusted series of a table that begins at ``row``."""
        offset, gain = self.terms(row + np.arange(len(table)))
        return (table[:, : len(self.alpha)] - offset) / gain

    def errors(self, series: RealArray) -> RealArray:
        """Return the smoother's one-step errors on a whole adjusted series."""
        return np.asarray(series - self.states(self.first * np.eye(4, 1), series)[:-1, 0])

    def states(self, state: RealArray, series: RealArray) -> RealArray:
        """Return ``state``, and the state after each of some adjusted rows."""
        level = np.transpose([*map(_smoothed, series.T, self.alpha, state[0])])
        errors = np.vstack([0 * state[0], series - level[:-1]])
        # The moving average has a half-life of five rows.
        sizes = np.transpose(
            [*map(_smoothed, np.abs(errors[1:].T), repeat(1 - 0.5**0.2), state[3])]
        )
        sums = state[1] + errors.cumsum(axis=0), state[2] + (errors**2).cumsum(axis=0)
        return np.stack([level, *sums, sizes], axis=1)


def significant_mean(total: RealArray, squares: RealArray, count: Any) -> RealArray:
    """Return the mean of ``count`` errors, given their sum and the sum of their squares.

    It is shrunk towards 0, and is 0 within √2 standard errors of that. So a single shift of the
    level, which is one large error, is not taken for a drift.
    """
    noise = 2 * np.maximum(squares - total**2 / count, 0) + np.finfo(float).tiny
    return np.asarray(total / count * (1 - noise / np.maximum(total**2, noise)))


def drift_errors(states: RealArray, rows: np.ndarray, steps: int) -> RealArray:
    """Return the drift ``(states, steps, channels)`` after so many rows, damped by 2% a step."""
    drift = significant_mean(states[:, None, 1], states[:, None, 2], rows[:, None, None])
    return np.asarray(drift * 0.98 ** np.arange(steps)[:, None])


def _smoothed(column: RealArray, alpha: float, before: float) -> Any:
    later = signal.lfilter([alpha], [1, alpha - 1], column, zi=[(1 - alpha) * before])[0]
    return np.append(before, later)


def _phases(rows: np.ndarray, period: float) -> np.ndarray:
    return np.asarray(np.rint(rows * (round(period) / period)).astype(int) % round(period))


def _season(column: RealArray, period: float, additive: bool = False) -> RealArray:
    """Return the offset and gain of each phase, by classical decomposition and an F test."""
    from statsmodels.tsa.seasonal import seasonal_decompose

    count, relative = round(period), column.min() > 0 and not additive
    trend = seasonal_decompose(column, period=count).trend
    means, ratio, spare = _phase_means((column - trend) / (trend if relative else 1), period)
    # Below F = 2, seasonal indices predict a new cycle worse than no season does.
    real = ratio > max(2, stats.f.isf(0.05, count - 1, spare))
    if real and len(column) < 3 * count:
        # The moving average has no value for half a cycle at each end. Some phases are then seen
        # only once, and one shift of the level looks like a season. So check with all rows too.
        trend = seasonal_decompose(column, period=count, extrapolate_trend=count - 1).trend
        real = _phase_means(column - trend, period)[1] > 2
    means *= 1 - 1 / ratio if real else 0
    gains = (1 + means) / np.mean(1 + means) if relative else np.ones(count)
    if gains.min() < _LEAST_GAIN:  # dividing by it would magnify the noise of that phase
        return _season(column, period, additive=True)
    return np.array([0 * means if relative else means - means.mean(), gains])


def _phase_means(rest: RealArray, period: float) -> tuple[RealArray, float, int]:
    """Return the mean of each phase's finite rows, their F ratio, and the residual dof."""
    count, rows = round(period), np.flatnonzero(np.isfinite(rest))
    rest, phases = rest[rows], _phases(rows, period)
    means = np.bincount(phases, rest, count) / np.maximum(np.bincount(phases, None, count), 1)
    noise = np.sum((rest - means[phases]) ** 2) / (spare := max(1, len(rows) - count))
    explained = np.var(means[phases]) * len(rows) / (count - 1)
    return means, float(explained) / (float(noise) + 1e-300), spare


def _smoothing(column: RealArray) -> tuple[float, float]:
    """Return the least-squares ``alpha`` and first level of simple exponential smoothing."""
    from statsmodels.tsa.holtwinters import SimpleExpSmoothing

    last, size = column[-5000:], float(np.std(column[-5000:]))
    if len(column) < 4 or not size:
        return 1.0, column[0]
    with warnings.catch_warnings(action="ignore"):  # an optimum at alpha = 1 is no failure
        model = SimpleExpSmoothing((last - last[0]) / size, initialization_method="estimated")
        found = model.fit().params
    level = column[0] + size * found["initial_level"] * (len(last) == len(column))
    # With alpha near 0, the level could not follow a shift that comes after training.
    return max(found["smoothing_level"], 0.15), level
