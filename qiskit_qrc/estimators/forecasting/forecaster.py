"""The forecaster: the next rows of one series or of many, their intervals, and backtests."""

from __future__ import annotations  # so that help() shows the names of the type aliases

from collections.abc import Hashable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal, NamedTuple, Self, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.metrics import r2_score
from sklearn.utils.validation import check_is_fitted

from ..._checks import check_auto, check_flag, check_integer, check_level, check_real, naming_series
from ..._resources import require_memory
from ..._sklearn import all_or_nothing, refuse, warn
from ..._typing import Mask, OneOrMoreSeries, RealArray
from ...series.labels import Calendar, Labels, is_bare, joined
from ...series.ranges import LEFT_OUT, REMEDY, SeenValues, listed_codes, rows_since
from ...series.tables import Rows, check_axes, paired
from ...series.timeline import Timeline, find_past
from ..base import ReservoirEstimator
from ..regressor import check_washout
from .baseline import FLAT, Baseline, check_periods, periods_of
from .columns import Columns, Grouping
from .fitting import Settings, fit_loop, wanders
from .loop import Origin, Request, ahead
from .mixing import mixed_forecasts, weigh

#: The three forecasts that are mixed.
FORECASTS = ["baseline", "linear", "reservoir"]
#: One series, a long table, or several series in a list or a dict.
SeriesLike: TypeAlias = OneOrMoreSeries | Mapping[Any, ArrayLike]


class Interval(NamedTuple):
    """A forecast and the ends of its prediction interval, each in the form that the series had."""

    forecast: Any
    lower: Any
    upper: Any


class Present(NamedTuple):
    """The present end of one series: its forecast origin, dates, seen values and columns."""

    origin: Origin
    timeline: Timeline
    seen: SeenValues
    columns: Columns


@dataclass(eq=False, repr=False)
class ReservoirForecaster(ReservoirEstimator):
    """Forecasts a series of shape ``(steps,)`` or ``(steps, channels)``, or many with one model.

    The forecast is a weighted mean of three, with weights chosen on held-out training rows:

    - the *baseline*: seasonal indices and exponential smoothing with a damped drift;
    - the *linear* term: an autoregression on the last ``lags`` rows;
    - the *reservoir*: that term plus a ridge regression on the reservoir's features.

    Args:
        lags: The order of the autoregression. ``"auto"`` chooses it by the Hannan-Quinn criterion.
        difference: Whether the linear term and the reservoir model the changes from row to row.
            ``"auto"`` does so for each channel that has a trend or behaves like a random walk.
        strategy: ``"closed_loop"`` feeds each forecast back as the next input, for any number of
            steps. ``"direct"`` fits a separate readout for each step up to ``horizon``.
        horizon: How many steps ahead the three forecasts are compared, to choose their weights.
            By default 12, or 1 on a backend that costs money. ``"direct"`` requires it.
        season: The length of a seasonal cycle in rows, a list of lengths, or ``None``. Each is
            used only if it is significant. Without ``exog``, ``"auto"`` tries a day, a week and a
            year on a series with dates.
        pure: Give the reservoir's own closed loop: no baseline, no guard against extrapolation and
            no floor at zero. ``"auto"`` then means no lags, differences or season.
        allow_negative: Let a channel that was never negative be forecast below zero.

    The other arguments, and ``feature_map_``, are as in :class:`ReservoirRegressor`.

    Attributes:
        weights_: A table of the three forecasts' weights for each channel. It may be edited.
        reservoir_gain_: For each channel, the fraction by which the reservoir lowers the held-out
            error of the two classical forecasts. 0 means that it adds nothing.
        seasons_: The periods that were found.
        lags_: The number of lags that are used together with the reservoir.
        differenced_: For each channel, whether its changes are modelled.
        washout_: The number of first rows that were left out of the fit.
        ridge_: The penalty for each step of a direct forecast and each channel.

    Examples:
        >>> import qiskit_qrc as qrc
        >>> series = qrc.datasets.load_sunspots()
        >>> model = qrc.ReservoirForecaster(qrc.SYKReservoir(4), backend="direct").fit(series)
        >>> forecast, lower, upper = model.forecast_interval(3, level=0.9)
        >>> len(forecast), bool((lower < upper).all())
        (3, True)
    """

    ridge: float | Literal["auto"] = "auto"
    washout: int | Literal["auto"] = "auto"
    lags: int | Literal["auto"] = "auto"
    difference: bool | Literal["auto"] = "auto"
    strategy: Literal["closed_loop", "direct"] = "closed_loop"
    horizon: int | None = None
    _: KW_ONLY
    season: float | Sequence[float] | Literal["auto"] | None = "auto"
    pure: bool = False
    allow_negative: bool = False

    @all_or_nothing
    def fit(
        self,
        series: SeriesLike,
        exog: SeriesLike | None = None,
        *,
        by: Hashable = None,
        time: Hashable = None,
    ) -> Self:
        """Fit on one series, a list or dict of series, or a long table.

        Data for the other methods must come in the same form.

        Args:
            series: The observed rows, oldest first. Every column is forecast.
            exog: Exogenous inputs (not ``y``): row k is what is known in advance about row k.
            by: The column or index level of a long table that holds the id of each series.
            time: Its column of dates or step numbers, unless they are the index.
        """
        settings, self._grouping = self._check_settings(exog), Grouping.of(series, by, time)
        horizon, timelines, forms = settings.horizon, {}, {}
        tables: list[Rows] = []
        for key, part, extra in self._each("series", series, exog):
            with self._naming(key):
                if not tables:
                    self._series = Columns.of("series", part)
                    self._exog = None if exog is None else Columns.of("exog", extra)
                    self.n_features_in_ = channels = (self._series.shape or (1,))[0]
                rows = self._read("series", part, extra, None)
                timelines[key], forms[key] = Timeline.of("series", rows), Columns.of("series", part)
                check_axes("series", part, len(rows), channels)
                if len(rows) < (needed := horizon + (settings.lags or 1) + 1):
                    raise ValueError(
                        f"series has {len(rows)} rows, and these lags and this horizon need at "
                        f"least {needed}. Pass a longer one, as (steps,) or (steps, channels)."
                    )
                check_washout(settings.washout, len(rows) - horizon)
                tables.append(rows)
        # Exogenous inputs explain changes from the last row, which a smoothed level would blur.
        changes = exog is not None and wanders([t.values[:, :channels] for t in tables]).any()
        self._smoothed = not (settings.pure or settings.difference or changes)
        parts = [(self._baseline(rows), rows) for rows in tables]
        loop, self._held_out, self.washout_, self.lags_ = fit_loop(parts, self._prepare, settings)
        self._loop, self.feature_map_, self.differenced_ = loop, loop.feature_map, loop.differenced
        self.ridge_ = loop.readouts[-1].full.ridge.reshape(horizon, channels)
        self.seasons_ = sorted({period for each, _ in parts for period, *_ in each.seasons})

        steps = self.horizon or (1 if loop.feature_map.costs_money else 12)
        mixes = (
            [(np.eye(3)[2], np.nan)] * channels if self.pure else weigh(loop, self._held_out, steps)
        )
        weights, self.reservoir_gain_ = map(np.array, zip(*mixes, strict=True))
        self.weights_ = pd.DataFrame(weights, self._series.names, FORECASTS)
        self._now: dict[Any, Present] = {}
        self._trained = self._now
        known = loop.feature_map.end if len(parts) == 1 else None
        for index, (key, (baseline, rows)) in enumerate(zip(timelines, parts, strict=True), 1):
            end = loop.advance(loop.opening(baseline, rows.values), rows.values[1:], known)
            end = end._replace(states=known or loop.feature_map.fork(end.states, index))
            seen = SeenValues.none(len(loop.mean)).including(rows)
            self._now[key] = Present(end, timelines[key], seen, forms[key])
        return self

    def forecast(
        self,
        steps: int = 1,
        exog: SeriesLike | None = None,
        *,
        history: SeriesLike | None = None,
        history_exog: SeriesLike | None = None,
    ) -> Any:
        """Return the next ``steps`` rows, in the form of the series. The model is not changed.

        Args:
            steps: How many rows.
            exog: The exogenous channels of those rows.
            history: Series to continue in place of those that were fitted.
            history_exog: The exogenous channels of ``history``.
        """
        return self._forecast(steps, exog, history, history_exog, None)[0]

    def forecast_interval(
        self,
        steps: int = 1,
        exog: SeriesLike | None = None,
        *,
        level: float = 0.9,
        history: SeriesLike | None = None,
        history_exog: SeriesLike | None = None,
    ) -> Interval:
        """Return :meth:`forecast` with a prediction interval whose coverage is ``level``.

        The interval comes from the errors on held-out training rows, and is wider after large
        recent changes. For more than one step, this runs closed loops from up to 192 such rows.
        """
        return Interval(*self._forecast(steps, exog, history, history_exog, check_level(level)))

    def update(self, series: SeriesLike, exog: SeriesLike | None = None) -> Self:
        """Append newly observed rows, so that forecasts start after them. Nothing is refitted."""
        check_is_fitted(self)
        ends = dict(self._now)
        for key, part, extra in self._each("series", series, exog, len(ends)):
            with self._naming(key):
                now, rows = self._read_further(key, part, extra, new=True)
                if len(rows):
                    timeline = now.timeline.extended("series", rows)
                    origin = self._loop.advance(now.origin, rows.values)
                    now = Present(origin, timeline, now.seen.including(rows), now.columns)
                    self._check_origin(now, new=len(rows))
                ends[key] = now
        self._now = ends
        return self

    def backtest(
        self,
        series: SeriesLike,
        steps: int = 1,
        exog: SeriesLike | None = None,
        *,
        stride: int = 1,
        level: float | None = None,
    ) -> pd.DataFrame:
        """Forecast later rows from a rolling origin, each time from the rows before it only.

        Args:
            series: The rows that follow the training series, or the whole series.
            steps: The length of each forecast. Those near the end are cut short.
            exog: The exogenous channels of ``series``.
            stride: The rows from one origin to the next.
            level: Add the columns ``lower`` and ``upper``, as in :meth:`forecast_interval`.

        Returns:
            A row for each forecast value, with the columns ``series`` (if there are several),
            ``origin`` (the last known row), ``step``, ``time``, ``channel``, ``observed`` and
            ``forecast``. Forecasts that would depend on a missing value are left out.
        """
        check_is_fitted(self)
        tasks, known, tables = [], [], []
        for key, part, extra in self._each("series", series, exog, len(self._now)):
            with self._naming(key):
                now, rows = self._read_further(key, part, extra, new=False)
                if not len(rows):
                    raise ValueError("series has no rows after the training series. Fit on fewer.")
                labels = now.columns.as_index(joined(*_labels_after(now.timeline, "series", rows)))
                starts = np.arange(0, len(rows), check_integer("stride", stride))
                old = now.timeline.last.coded
                starts = starts[~self._rests_on_code(np.r_[old, rows.coded])[len(old) - 1 + starts]]
                if not len(starts):
                    refuse(f"Every forecast would depend on a code for a missing value. {REMEDY}")
            tasks.append((now, rows.values, starts))
            known.append((key, rows, starts, labels))
        steps = self._check_steps(steps, sum(len(starts) for *_, starts in tasks))
        steps, names = min(steps, max(len(table) for _, table, _ in tasks)), self._series.names
        results = self._run(tasks, steps, None if level is None else check_level(level))
        for (key, rows, starts, labels), values in zip(known, results, strict=True):
            place, step, channel = np.indices(values.shape[1:]).reshape(3, -1)
            row = starts[place] + step
            inside = (row < len(rows)) & ~ahead(rows.coded, steps, starts)[place, step]
            row, step, channel = row[inside], step[inside], channel[inside]
            columns = {} if self._grouping.kind == "one" else {"series": [key] * len(row)}
            columns |= {"origin": labels[row - step], "step": step + 1, "time": labels[row + 1]}
            columns |= {"channel": channel if names is None else names[channel]}
            columns |= {"observed": rows.values[row, channel]}
            columns |= zip(
                Interval._fields, values.reshape(len(values), -1)[:, inside], strict=False
            )
            tables.append(pd.DataFrame(columns))
        return pd.concat(tables, ignore_index=True)

    def score(self, series: SeriesLike, exog: SeriesLike | None = None) -> float:
        """Return R² of a one-step :meth:`backtest`, averaged over the series."""
        table, shape = self.backtest(series, 1, exog), (2, -1, self.n_features_in_)
        groups = table.groupby(table.get("series", 0 * table["step"]), sort=False)
        pairs = (part[["observed", "forecast"]].to_numpy().T.reshape(shape) for _, part in groups)
        return float(np.mean([r2_score(*pair) for pair in pairs]))

    def _check_settings(self, exog: Any) -> Settings:
        if self.strategy not in ("closed_loop", "direct"):
            raise ValueError(f"strategy must be 'closed_loop' or 'direct', got {self.strategy!r}.")
        self._direct, horizon, pure = self.strategy == "direct", 1, check_flag("pure", self.pure)
        if self._direct:
            horizon = check_integer("horizon, with strategy='direct',", self.horizon)
        elif self.horizon is not None:
            check_integer("horizon", self.horizon)
        ridge = check_auto("ridge", self.ridge, check_real, 0)
        washout = check_auto("washout", self.washout, check_integer, 0)
        lags = check_auto("lags", self.lags, check_integer, 0)
        difference = check_auto("difference", self.difference, check_flag)
        lags, difference = (lags or 0, bool(difference)) if pure else (lags, difference)
        self._periods = check_auto("season", self.season, check_periods)
        if pure or exog is not None:
            self._periods = self._periods or []
        self._floored = not (check_flag("allow_negative", self.allow_negative) or pure)
        return Settings(ridge, washout, lags, difference, horizon, pure, self.missing_values)

    def _baseline(self, rows: Rows) -> Baseline:
        periods = periods_of(rows.labels) if self._periods is None else self._periods
        levels = rows.values[:, : self.n_features_in_]
        return Baseline.fit(levels, periods, self._grouping.kind != "one", self._smoothed)

    def _forecast(
        self, steps: int, exog: Any, history: Any, past_exog: Any, level: Any
    ) -> list[Any]:
        """Return the forecast and, with a ``level``, the ends of its interval."""
        check_is_fitted(self)
        if history is None and past_exog is not None:
            raise ValueError("history_exog belongs to history, which was not passed.")
        steps, tasks, labels = self._check_steps(steps, len(self._now)), [], {}
        ends = dict(self._now) if history is None else {}
        for key, part, extra in [] if ends else self._each("history", history, past_exog):
            with self._naming(key):
                ends[key] = self._after(self._trained.get(key), part, extra)
        futures = {} if exog is None else self._grouping.split("exog", exog, len(ends))
        for key, now in ends.items():
            with self._naming(key):
                future = self._read_exog(futures.get(key), steps, "each step of the forecast")
                self._check_origin(now)
                last = now.timeline.last.values[-1, : self.n_features_in_]  # a placeholder
                table = np.hstack([np.tile(last, (steps, 1)), future.values])
                if exog is not None:
                    now.seen.screen("exog", [Rows.of(table)], self.missing_values, None)
                labels[key] = _labels_after(now.timeline, "exog", future)[1]
            tasks.append((now, table, np.zeros(1, int)))
        parts = np.concatenate(self._run(tasks, steps, level), axis=1)
        forms = [now.columns for now in ends.values()]
        restored = (map(Columns.restore, forms, part, labels.values()) for part in parts)
        return [self._grouping.join(dict(zip(labels, each, strict=True))) for each in restored]

    def _run(self, tasks: list[Any], steps: int, level: float | None) -> list[RealArray]:
        """Return ``(1 or 3, starts, steps, channels)`` for each ``(present, table, starts)``."""
        final, weights = len(self._loop.readouts) - 1, self.weights_[FORECASTS].to_numpy(float)
        if not np.allclose(sums := weights.sum(axis=1), 1):
            raise ValueError(f"Each row of weights_ must sum to 1, got {sums}. Divide by the sum.")
        new = [Request(now.origin, table, at, np.full(len(at), final)) for now, table, at in tasks]
        parts = mixed_forecasts(self._loop, weights, self._held_out, new, steps, level)
        seen = ((np.vstack([now.timeline.span.low, table]), at) for now, table, at in tasks)
        lowest = np.vstack([np.minimum.accumulate(rows)[at] for rows, at in seen])
        floored = self._floored & (lowest[:, None, : self.n_features_in_] >= 0)
        if (below := (floored & (parts[0] < -1e-9 * self._loop.change)).any(axis=(0, 2))).any():
            warn(
                f"The forecast fell below zero at step {below.argmax() + 1}, as the series never "
                "did, and was held at zero. Set allow_negative=True to let it."
            )
        parts = np.where(floored, np.maximum(parts, 0), parts)
        return np.split(parts, np.cumsum([len(each.starts) for each in new])[:-1], axis=1)

    def _each(self, name: str, series: Any, exog: Any, count: int | None = None) -> list[Any]:
        """Return the id, the rows and the exog of each series."""
        parts = self._grouping.split(name, series, count)
        extras = {} if exog is None else self._grouping.split("exog", exog, len(parts))
        return [(key, part, extras.get(key)) for key, part in parts.items()]

    def _naming(self, key: Any) -> Any:
        return nullcontext() if self._grouping.kind == "one" else naming_series(key)

    def _read(self, name: str, series: Any, exog: Any, after: Present | None) -> Rows:
        """Return a series and its exog in one table, screened for missing-value codes."""
        rows = self._series.read(name, series)
        extra = self._read_exog(exog, len(rows), f"each row of {name}")
        labels = paired(rows, "exog", extra.labels, may_lead=False).labels
        table = Rows.of(np.hstack([rows.values, extra.values]), labels)
        seen = after.seen if after else SeenValues.none(table.values.shape[1])
        name += "" if exog is None else " or exog"
        before = after.timeline.last.values[-100:] if after else ()
        return seen.screen(name, [table], self.missing_values, LEFT_OUT, before)[0]

    def _read_exog(self, exog: Any, steps: int, rows_for: str) -> Rows:
        if self._exog is None:
            if exog is not None:
                raise ValueError("The forecaster was fitted without exog. Refit it with exog.")
            return Rows.of(np.empty((steps, 0)))
        if exog is None:
            raise ValueError(f"exog needs a row for {rows_for}, but none was passed.")
        if len(rows := self._exog.read("exog", exog)) != steps:
            raise ValueError(f"exog needs a row for {rows_for}, which is {steps}, got {len(rows)}.")
        return rows

    def _after(self, trained: Present | None, history: Any, exog: Any) -> Present:
        """Return the end of ``history``, joined to the training rows before it where it has any."""
        rows, loop = self._read("history", history, exog, trained), self._loop
        known = trained.timeline if trained else None
        row, table = find_past(known, Rows.of(rows.values[:0]), rows, self._reach)
        if trained and row == trained.timeline.steps:
            origin = trained.origin
        else:
            if trained and row is not None:
                baseline = trained.origin.baseline
                table = np.vstack([trained.timeline.before(row).values, table])
            else:  # rows that are not part of the training series get a baseline of their own
                baseline = self._baseline(rows)
                if len(rows) < (needed := 2 * max(self.seasons_, default=0) + 2) and self.seasons_:
                    warn(f"history is too short to show its season, which takes {needed:.0f} rows.")
            origin, table = loop.opening(baseline, table), table[1:]
        seen = trained.seen if trained else SeenValues.none(table.shape[1])
        # A single row does not show its spacing, so that of the first series stands in.
        like = trained or (next(iter(self._trained.values())) if len(rows) == 1 else None)
        timeline = Timeline.of("history", rows, like.timeline.calendar if like else None)
        columns = trained.columns if trained else Columns.of("history", history)
        return Present(loop.advance(origin, table), timeline, seen.including(rows), columns)

    def _read_further(self, key: Any, series: Any, exog: Any, new: bool) -> tuple[Present, Rows]:
        """Return the state before the rows, and the rows without any repeated training series."""
        if key not in self._now:
            raise ValueError("This series was not in fit. Refit, or forecast it with history=.")
        rows = self._read("series", series, exog, self._now[key])
        known, now = self._trained[key].timeline, self._now[key].timeline
        if known.repeats(0, rows.values) == known.steps and known.locate("series", rows) == 0:
            later = Rows(rows.values, None, rows.coded) if is_bare(rows.labels) else rows
            return self._trained[key], later[known.steps :]
        if not now.calendar.reads(rows.labels):
            row = now.locate("series", rows) if new else now.place("series", rows, self._memory)
            if row not in (None, now.steps) and (len(rows) > 1 or not new):
                raise ValueError(
                    f"series repeats the series so far, of {now.steps} rows, from row {row} on. "
                    "Pass the rows that directly follow it."
                )
        return self._now[key], rows

    def _memory(self) -> int:
        return max(self._loop.lags, self.feature_map_.memory())

    def _reach(self) -> int:
        """Return how many last rows a forecast depends on, through its lags or the reservoir."""
        return max(
            max(1, self._loop.lags) + int(self.differenced_.any()), self.feature_map_.reach()
        )

    def _rests_on_code(self, coded: Mask) -> Mask:
        return rows_since(coded) < self._reach() if coded.any() else coded

    def _check_origin(self, now: Present, new: int = 0) -> None:
        """Refuse to forecast just after a missing-value code, or a jump of ten training ranges."""
        span, own, known = self.feature_map_.span, slice(self.n_features_in_), now.timeline.span
        record = (now.timeline.last.values[-1] == [known.low, known.high]).any(axis=0)[own]
        far = np.abs(now.origin.value - span.middle[own]) > 20 * span.radius[own]
        far &= record & self.differenced_ & (now.origin.baseline.scale != FLAT)
        jumped = listed_codes(self.missing_values) is None and far.any()
        if jumped or self._rests_on_code(now.timeline.last.coded[-new:])[-1]:
            rows = f"the last {1 if jumped else self._reach()} row(s)"
            refuse(f"The forecast would depend on a code for a missing value in {rows}. {REMEDY}")

    def _check_steps(self, steps: int, origins: int) -> int:
        steps, loop = check_integer("steps", steps), self._loop
        if self._direct and steps > loop.horizon:
            raise ValueError(f"steps={steps} is beyond horizon={loop.horizon}. Raise it and refit.")
        job = f"{origins} forecasts of {steps} steps"
        require_memory(320 * origins * steps * len(loop.mean), job, "Ask for fewer.")
        return steps


def _labels_after(timeline: Timeline, name: str, rows: Rows) -> tuple[Labels, Labels]:
    """Return the last label of a series, and those of rows that must follow it."""
    labels, calendar = timeline.calendar.continued(name, len(rows), rows.labels)
    if is_bare(labels) or not calendar.step:
        labels, calendar = pd.RangeIndex(len(rows)) + timeline.steps, Calendar(step=1)
    comparable = joined(timeline.calendar.last, labels) is not None
    return timeline.calendar.last if comparable else labels[:1] - calendar.step, labels
