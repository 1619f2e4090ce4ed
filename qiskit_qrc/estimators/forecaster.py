"""Forecasts of a series from its own past."""

from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from sklearn.metrics import r2_score
from sklearn.utils.validation import check_is_fitted

from .._checks import check_integer
from .._resources import require_memory
from .._typing import RealArray
from .base import ReservoirEstimator, check_flag
from .dates import Calendar
from .intervals import Interval, check_level
from .lags import drifts
from .loop import Loop, Origin, ahead, training_inputs
from .loop_fit import fit_loop
from .readout import check_ridge, check_washout, is_auto
from .rows import Rows
from .scaling import Span
from .targets import check_size
from .timeline import Clock, Layout
from .warning import warn


class ReservoirForecaster(ReservoirEstimator):
    """Forecasts a series of shape ``(steps,)`` or ``(steps, channels)``.

    The readout is a linear term in the last ``lags`` rows, plus a ridge on the reservoir's features
    for what that leaves. Forecasts have the form that the series had, with its index continued.

    Args:
        reservoir: As in :class:`ReservoirTransformer`.
        backend: As in :class:`ReservoirTransformer`.
        input_range: As in :class:`ReservoirTransformer`.
        ridge: As in :class:`ReservoirRegressor`.
        washout: As in :class:`ReservoirRegressor`.
        lags: The rows in the linear term. ``"auto"`` takes the order that the Hannan-Quinn
            criterion picks, or 1 if the reservoir then does clearly better on held-out rows. 0 is
            the pure readout, for claims about the reservoir's own ability.
        difference: Whether to model the changes from row to row, which keeps a trend from
            saturating the reservoir. ``"auto"`` does so for each channel that drifts, and without
            ``exog`` keeps the closed loop of the others within a quarter of their range of it.
        strategy: ``"closed_loop"`` feeds each forecast back, for any number of steps.
            ``"direct"`` fits a readout for each step up to ``horizon``.
        horizon: The most steps of a direct forecast.

    Attributes:
        lags_: The number of lags.
        differenced_: For each channel, whether its changes are modelled.
        washout_: The number of rows left out.
        ridge_: The penalty for each step of the horizon and each channel.
        bank_: As in :class:`ReservoirTransformer`.
    """

    def __init__(
        self,
        reservoir: Any = None,
        backend: Any = "aer",
        input_range: tuple[float, float] | None = (0.25, 0.75),
        ridge: float | Literal["auto"] = "auto",
        washout: int | Literal["auto"] = "auto",
        lags: int | Literal["auto"] = "auto",
        difference: bool | Literal["auto"] = "auto",
        strategy: Literal["closed_loop", "direct"] = "closed_loop",
        horizon: int | None = None,
    ) -> None:
        super().__init__(reservoir, backend, input_range)
        self.ridge = ridge
        self.washout = washout
        self.lags = lags
        self.difference = difference
        self.strategy = strategy
        self.horizon = horizon

    def fit(self, series: Any, exog: Any = None) -> Self:
        """Fit on a series. Row k of ``exog`` holds what is known in advance about its row k."""
        with self._all_or_nothing():
            self._layout = Layout.of(series, exog)
            rows = self._layout.read("series", series, exog)
            self._calendar = None if rows.dates is None else Calendar.of("series", rows.dates)
            table, ridge = rows.values, check_ridge(self.ridge)
            lags, horizon, washout = self._check_sizes(len(table))
            self.n_features_in_ = channels = self._layout.series.width
            check_size("series", table[:, :channels])
            if is_auto(self.difference):
                self.differenced_ = drifts(table[:, :channels])
            else:
                flag = check_flag("difference, unless it is 'auto',", self.difference)
                self.differenced_ = np.full(channels, flag)

            bank = self._prepare(Rows(training_inputs(table, self.differenced_)))
            self.washout_ = bank.washout() if washout is None else washout
            self.bank_, features = bank.train()

            # Exogenous inputs can take a series anywhere.
            bounded = ~self.differenced_ & (is_auto(self.difference) and exog is None)
            loop = Loop.of(self.bank_, table, self.differenced_, bounded, horizon)
            self._fit = fit_loop(loop, table, features, self.washout_, ridge, lags)
            loop, self._direct = self._fit.loop, self.strategy == "direct"
            self.lags_, self.ridge_ = loop.lags, self._fit.readout.ridge.reshape(horizon, channels)
            end = loop.advance(loop.opening(table[0]), table[1:], self.bank_.end)
            self._trained = self._now = end, Clock.of("series", series, rows)
        return self

    def forecast(
        self, steps: int = 1, exog: Any = None, *, history: Any = None, history_exog: Any = None
    ) -> Any:
        """Return the next ``steps`` rows. The forecaster does not change.

        Args:
            steps: How many rows.
            exog: The exogenous channels of those rows.
            history: A series to continue in place of the one that was fitted.
            history_exog: The exogenous channels of ``history``.
        """
        origin, table, index = self._read_future(steps, exog, history, history_exog)
        return self._layout.series.label(
            self._run(origin, table, np.zeros(1, int), steps)[0], index
        )

    def forecast_interval(
        self,
        steps: int = 1,
        exog: Any = None,
        *,
        level: float = 0.9,
        history: Any = None,
        history_exog: Any = None,
    ) -> Interval:
        """Return :meth:`forecast` with the interval that holds each value with chance ``level``.

        It comes from forecasts of later training rows by readouts fitted on earlier ones, and
        widens with the size of the series' recent changes. Beyond one step, a closed loop is run
        for this from up to 192 of those rows.
        """
        origin, table, index = self._read_future(steps, exog, history, history_exog)
        task = origin, table, np.zeros(1, int), steps
        widths, values = self._fit.half_widths(*task, check_level(level)), self._run(*task)
        parts = values, values - widths, values + widths
        return Interval(*(self._layout.series.label(part[0], index) for part in parts))

    def update(self, series: Any, exog: Any = None) -> Self:
        """Take the rows that have since been observed, and forecast from their end. No refit."""
        (origin, clock), table = self._read_further(series, exog)
        self._now = self._fit.loop.advance(origin, table), clock.after(len(table))
        return self

    def backtest(
        self,
        series: Any,
        steps: int = 1,
        exog: Any = None,
        *,
        stride: int = 1,
        level: float | None = None,
    ) -> pd.DataFrame:
        """Forecast later rows from a rolling origin, each time from the rows before it only.

        The forecaster does not change, and is not refitted.

        Args:
            series: The rows that follow the training series, or the whole series.
            steps: The length of each forecast. Those near the end are cut short.
            exog: The exogenous channels of ``series``.
            stride: The rows from one origin to the next.
            level: Add the columns ``lower`` and ``upper``, as in :meth:`forecast_interval`.

        Returns:
            A row for each forecast value, with the columns ``origin`` (the last row that was
            known), ``step``, ``time``, ``channel``, ``observed`` and ``forecast``.
        """
        (origin, clock), table = self._read_further(series, exog)
        if not len(table):
            raise ValueError("series has no rows after the training series. Fit on fewer of them.")
        level = None if level is None else check_level(level)
        starts = np.arange(0, len(table), check_integer("stride", stride))
        steps = min(self._check_steps(steps, len(starts)), len(table))
        values = self._run(origin, table, starts, steps)
        columns = {
            "observed": ahead(table[:, : self.n_features_in_], steps, starts),
            "forecast": values,
        }
        if level is not None:
            widths = self._fit.half_widths(origin, table, starts, steps, level)
            columns |= {"lower": values - widths, "upper": values + widths}
        place, step, channel = np.indices(values.shape).reshape(3, -1)
        inside = starts[place] + step < len(table)
        start, step, channel = starts[place[inside]], step[inside] + 1, channel[inside]
        labels, names = clock.labels(len(table)), self._layout.series.labels
        return pd.DataFrame(
            {"origin": labels[start], "step": step, "time": labels[start + step]}
            | {"channel": channel if names is None else names[channel]}
            | {name: part.ravel()[inside] for name, part in columns.items()}
        )

    def score(self, series: Any, exog: Any = None) -> float:
        """Return R² of the one-step forecasts of the rows that follow the training series."""
        table = self.backtest(series, 1, exog)
        shape = (-1, self.n_features_in_)
        pair = (table[name].to_numpy().reshape(shape) for name in ("observed", "forecast"))
        return float(r2_score(*pair))

    def _read_future(
        self, steps: int, exog: Any, history: Any, history_exog: Any
    ) -> tuple[Origin, RealArray, "pd.Index[Any]"]:
        """Return a forecast's origin, its table with a stand-in for the series, and its index."""
        check_is_fitted(self)
        steps = self._check_steps(steps, 1)
        future = self._layout.read_exog(exog, steps, "each step of the forecast")
        if history is None and history_exog is not None:
            raise ValueError("history_exog belongs to history, which was not passed.")
        origin, clock = self._now if history is None else self._after(history, history_exog)
        clock.check_follows("exog", future)
        table = np.hstack([np.tile(origin.level, (steps, 1)), future.values])
        return origin, table, clock.labels(steps)[1:]

    def _run(self, origin: Origin, table: RealArray, starts: np.ndarray, steps: int) -> RealArray:
        fit = self._fit
        values, excess = fit.loop.forecasts(fit.readout, fit.ladder, origin, table, starts, steps)
        if (outside := np.flatnonzero(excess.max(axis=0) > 0.02)).size:
            warn(
                f"The closed loop left the training range at step {outside[0] + 1}, by up to "
                f"{excess.max():.0%} of it. The reservoir's input saturates there, so trust later "
                "steps less. For a trend, set difference=True."
            )
        return values

    def _after(self, history: Any, exog: Any) -> tuple[Origin, Clock]:
        """Return the origin and the clock at the end of ``history``."""
        rows, loop = self._layout.read("history", history, exog), self._fit.loop
        table, known, step = rows.values, self._fit.table, None
        if rows.dates is not None and self._calendar is not None:
            position, step = self._calendar.position("history", rows.dates), self._calendar.step
            table = np.vstack([known[: position or 0], table])
        clock = Clock.of("history", history, rows, step)
        if Span.of(known).same(table[: len(known)], known):
            return loop.advance(self._trained[0], table[len(known) :]), clock
        return loop.advance(loop.opening(table[0]), table[1:]), clock

    def _read_further(self, series: Any, exog: Any) -> tuple[tuple[Origin, Clock], RealArray]:
        """Return where rows begin, and the rows less the training series if they open with it."""
        check_is_fitted(self)
        rows, known = self._layout.read("series", series, exog), self._fit.table
        whole = len(rows) >= len(known) and Span.of(known).same(rows.values[: len(known)], known)
        if rows.dates is not None and self._calendar is not None:
            whole = whole and self._calendar.position("series", rows.dates) == 0
        if whole:
            return self._trained, rows.values[len(known) :]
        self._now[1].check_follows("series", rows)
        return self._now, rows.values

    def _check_steps(self, steps: int, origins: int) -> int:
        steps, loop = check_integer("steps", steps), self._fit.loop
        if self._direct and steps > loop.horizon:
            raise ValueError(
                f"steps={steps} is beyond horizon={loop.horizon}. Refit with a longer horizon, or "
                "with strategy='closed_loop'."
            )
        job = f"{origins} forecasts of {steps} steps"
        require_memory(128 * origins * steps * len(loop.mean), job, "Ask for fewer.")
        return steps

    def _check_sizes(self, steps: int) -> tuple[int | None, int, int | None]:
        """Return the lags, the horizon and the washout, with ``None`` for ``"auto"``."""
        if self.strategy not in ("closed_loop", "direct"):
            raise ValueError(f"strategy must be 'closed_loop' or 'direct', got {self.strategy!r}.")
        horizon = 1
        if self.strategy == "direct":
            horizon = check_integer("horizon, with strategy='direct',", self.horizon)
        elif self.horizon is not None:
            check_integer("horizon", self.horizon)
        lags = (
            None
            if is_auto(self.lags)
            else check_integer("lags, unless it is 'auto',", self.lags, 0)
        )
        if steps < (needed := horizon + (lags or 1) + 1):
            raise ValueError(
                f"series has {steps} rows, and these lags and this horizon need at least {needed}. "
                "Pass a longer series, of shape (steps,) or (steps, channels)."
            )
        return lags, horizon, check_washout(self.washout, steps - horizon)
