"""Convert a forecaster of format 0 to format 1.

Format 0 had no baseline forecast, so the reservoir gets all the weight. Its fallback readouts with
larger penalties become the guard's components. It took differences from the last row, so that is
the converted baseline's level.
"""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from .._typing import Mask, RealArray
from ..estimators.feature_map import FeatureMap
from ..estimators.forecasting.baseline import Baseline
from ..estimators.forecasting.columns import Columns, Grouping
from ..estimators.forecasting.forecaster import FORECASTS, Present
from ..estimators.forecasting.loop import Guard, Loop, Origin, Readouts, Request
from ..series.labels import Calendar, Labels
from ..series.ranges import SeenValues, Span, bridged
from ..series.tables import Rows
from ..series.timeline import Timeline
from .format_0 import Record, ending_later, find_outliers, without_outliers


def converted(state: dict[str, Any], old: dict[str, Any]) -> dict[str, Any]:
    """Return the state in format 1, given the ``old`` one and ``format_0.converted`` of it."""
    state = {"season": "auto", "pure": False, "allow_negative": False, **state}
    if (fit := state.pop("_fit", None)) is None:
        return state
    layout, dates = state.pop("_layout"), state.pop("_calendar")
    loop, (origin, clock) = _loop(fit, state["feature_map_"]), old["_trained"]
    channels, table = len(loop.change), fit.table
    baseline = Baseline(np.ones(channels), table[0, :channels])
    known = _training(clock, dates, table, loop, old["bank_"].drives[0].training, layout)
    series = _columns(layout.series, clock.last[:0])
    trained = now = Present(_origin(baseline, origin, len(table)), *known, series)
    if old["_now"][0] is not origin:
        now = _updated(trained, loop, *old["_now"])
    held_out = []
    if parts := fit.held_out:
        starts = np.concatenate([each.starts for each in parts])
        folds = np.repeat(np.arange(len(parts)), [len(each.starts) for each in parts])
        first = _by_step(np.vstack([each.first for each in parts]), loop.differenced)
        held_out.append(Request(loop.opening(baseline, table), table[1:], starts, folds, first))
    return state | {
        "weights_": pd.DataFrame([[0.0, 0.0, 1.0]] * channels, series.names, FORECASTS),
        "reservoir_gain_": np.full(channels, np.nan),
        "seasons_": [],
        "_periods": [],
        "_smoothed": False,
        "_floored": False,
        "_grouping": Grouping(),
        "_series": series,
        "_exog": layout.exog and _columns(layout.exog, series.time),
        "_loop": loop,
        "_held_out": held_out,
        "_trained": {0: trained},
        "_now": {0: now},
    }


def _loop(fit: Record, fitted: FeatureMap) -> Loop:
    old = fit.loop
    # Only later steps of a closed loop were kept within a quarter of the range.
    room = np.where([[False], [old.horizon == 1]] & old.bounded, 0.25, np.inf)
    readouts = tuple(_readouts(each, old) for each in (*fit.held_out, fit))
    return Loop(
        fitted, old.differenced, room, old.mean, old.change, old.lags, old.horizon, readouts
    )


def _readouts(old: Record, loop: Record) -> Readouts:
    names, channels = ("linear_weights", "weights", "intercept"), len(loop.differenced)
    parts = {name: _by_step(getattr(old.readout, name), loop.differenced) for name in names}
    full, guard = replace(old.readout, **parts), None
    if (ladder := old.ladder) is not None:
        gains = np.tile(np.eye(channels), (len(ladder.limit) // channels, 1))
        guard = Guard(ladder.weights, ladder.centre, ladder.limit, gains, ladder.span)
    # Format 0 has no separate linear forecast. Use the mean as a placeholder, with weight 0.
    slopes, mean = 0 * full.linear_weights, np.tile(loop.mean[:channels], loop.horizon)
    linear = replace(full, linear_weights=slopes, weights=full.weights[:0], intercept=mean)
    return Readouts(linear, full, guard)


def _by_step(outputs: RealArray, differenced: Mask) -> RealArray:
    """Turn a direct readout's changes since the origin into those from step to step."""
    earlier = np.zeros_like(outputs)
    earlier[..., len(differenced) :] = outputs[..., : -len(differenced)]
    return np.asarray(outputs - np.resize(differenced, outputs.shape[-1]) * earlier)


def _origin(baseline: Baseline, old: Record, rows: int) -> Origin:
    state = np.array([old.level, 0 * old.level, 0 * old.level, old.volatility])
    return Origin(baseline, state, rows, old.value, old.recent, old.states)


def _columns(old: Record, time: Labels) -> Columns:
    shape = () if old.flat else (old.width,)
    return Columns(shape) if old.labels is None else Columns(shape, old.labels, time)


def _training(
    clock: Record, dates: Any, table: RealArray, loop: Loop, inputs: RealArray, layout: Record
) -> tuple[Timeline, SeenValues]:
    """Return the timeline of the training rows, and the summary of their values."""
    scaling = loop.feature_map.reservoirs[0].input_map
    # With a trend, a value can be an outlier among the changes but not among the levels.
    saturated = ((inputs < scaling.span.low) | (inputs > scaling.span.high)).any(axis=0)
    outliers = find_outliers(table) | (
        SeenValues.none(table.shape[1]).find_codes(table) & saturated
    )
    seen, coded = without_outliers(table, outliers & (scaling.input_range is not None))
    calendar, labels = Calendar(), None
    if dates is not None:
        calendar, labels = _calendar(clock), dates.dates
    elif layout.series.labels is not None:
        calendar, back = _calendar(clock), np.arange(len(table))[::-1]
        labels = pd.Index(clock.last[0] - calendar.step * back, name=clock.last.name)
    rows = Rows.of(bridged(table, coded), labels)
    return Timeline(rows, rows, len(rows), calendar, Span.of(seen.sample)), seen


def _updated(trained: Present, loop: Loop, origin: Any, clock: Record) -> Present:
    """Return the end of a series after ``update`` calls, of which format 0 kept the last row."""
    known, calendar = trained.timeline, _calendar(clock)
    if clock.calendar is not None:
        later = len(pd.date_range(known.calendar.last[0], clock.calendar.dates[0], freq=clock.step))
        steps = known.steps + later - 1
    elif known.calendar.last is not None:
        steps = known.steps + round((clock.last[0] - known.calendar.last[0]) / clock.step)
    else:
        steps, calendar = int(clock.last[0]) + 1, Calendar()
    row, channels = known.last.values[-1].copy(), len(origin.level)
    row[:channels] = origin.level
    if len(origin.recent):
        row[channels:] = origin.recent[-1, channels:]
    # A trend may have moved so far since the fit that new rows would look like codes, so record
    # the values in between as seen. Skip a last row that jumped, since it may be a code itself.
    way = np.linspace(known.last.values[-1], row, min(steps - known.steps + 1, 128))
    jumped = np.abs(origin.value) > 100 * loop.change
    drifted = np.pad(loop.differenced & ~jumped, (0, len(row) - channels))
    codes = trained.seen.find_codes(row[None]) & ~drifted
    seen = trained.seen.including(Rows.of(np.where(codes, way[0], way)))
    origin = _origin(trained.origin.baseline, origin, steps)
    return Present(origin, ending_later(known, steps, calendar, row), seen, trained.columns)


def _calendar(clock: Record) -> Calendar:
    if clock.calendar is not None:
        return Calendar(clock.calendar.dates, clock.step)
    # Format 0 does not say whether these merely count the rows, so dates may still follow them.
    return Calendar(clock.last, np.asarray(clock.step).item(), counts=True)
