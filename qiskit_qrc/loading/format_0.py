"""Convert pickles of format 0, which have no version number, to format 1.

A class that kept its attributes is looked up in its present module. Any other is read as a
:class:`Record`, and the estimator that holds it is rebuilt from the records' attributes. Names
such as ``bank``, ``drive``, ``tally`` and ``opening`` are those of format 0's classes.
"""

from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import numpy as np

from .._sklearn import SearchStoppedError
from .._typing import Mask, RealArray
from ..estimators import (
    QuantumExtremeLearningMachine,
    ReservoirClassifier,
    ReservoirRegressor,
    RowStream,
)
from ..estimators.base import ReservoirEstimator
from ..estimators.feature_map import FeatureMap, FittedReservoir, States
from ..estimators.pooling import TimeScales
from ..estimators.streams import WarmupBuffer
from ..readout.ridge import RidgeAccumulator, Sums
from ..series.labels import Calendar
from ..series.ranges import SeenValues, Span, bridged
from ..series.tables import Rows
from ..series.timeline import Timeline


class Record(SimpleNamespace):
    """The attributes of an object whose class no longer exists."""


def converted(estimator: ReservoirEstimator, old: dict[str, Any]) -> dict[str, Any]:
    """Return the state of an estimator in format 1, given its state in format 0."""
    state = {"missing_values": "auto", **old, "_format_version": 1}
    if "delays" in estimator._get_param_names():
        state["delays"] = 1
    if isinstance(estimator, ReservoirClassifier):
        state |= {"scales": [1], "changes": "auto", "standardize": False}
    if (bank := state.pop("bank_", None)) is None:
        return state
    opening = state.pop("_opening", None)
    fitted = state["feature_map_"] = _feature_map(bank, opening)
    if isinstance(estimator, ReservoirRegressor):
        state |= _regressor(state.pop("_tally"), opening, fitted)
    elif isinstance(estimator, ReservoirClassifier):
        state["_time_scales"] = TimeScales((1,), {}, fitted.span)
        state |= {"_standardizer": None, "_ridge": state["ridge_"]}
    elif isinstance(estimator, QuantumExtremeLearningMachine):
        # Without a linear term, format 0 holds weights of zero for it.
        state |= {"_linear": True, "_ridge": state["ridge_"], "_target_names": None}
        state["_seen_targets"] = SeenValues.none(len(state["readout_"].intercept))
    return state


def _stream(estimator: ReservoirEstimator, states: States, read_out: Any) -> RowStream:
    """Return a stream. Format 0 kept no labels, so the next labelled rows set its calendar."""
    return RowStream(estimator, states, Calendar(), estimator.feature_map_.seen)


def _feature_map(bank: Record, opening: Record | None) -> FeatureMap:
    reservoirs = []
    for prefix, drive in zip(bank.names, bank.drives, strict=True):
        settings = drive.reservoir.get_params(deep=False), drive.backend.fixed_settings()
        parts = drive.reservoir, drive.backend, drive.input_map, drive.start, drive.end
        reservoirs.append(FittedReservoir(prefix, *parts, settings, drive.kept))
    drive = bank.drives[0]
    values = drive.training if opening is None else opening.rows.values
    span, steps = drive.input_map.span, len(drive.training) + drive.later
    outliers = find_outliers(values) & ((values < span.low) | (values > span.high))
    seen, coded = without_outliers(values, outliers & (drive.input_map.input_range is not None))
    # The range from scale_from= may be wider than that of the rows.
    seen = seen.including(Rows.of(np.array([span.low, span.high])))
    cuts = np.cumsum(drive.lengths or (0,))[:-1]
    training = tuple(map(bridged, np.split(values, cuts), np.split(coded, cuts)))
    if drive.lengths is not None:
        return FeatureMap(tuple(reservoirs), training, None, seen)

    calendar, dates = Calendar(), None
    if drive.calendar is not None:
        latest = drive.latest or drive.calendar
        calendar, dates = Calendar(latest.dates[-1:], latest.step), drive.calendar.dates
        if more := len(values) - len(dates):  # partial_fit kept these rows without their dates
            dates = dates.append(Calendar(dates[-1:], latest.step).continued("X", more)[0])
    rows = Rows.of(training[0], dates)
    timeline = Timeline(rows, rows, len(rows), calendar, Span.of(seen.sample))
    if steps > len(rows):
        # Use the mean input for the unknown last row: it does not change the initial state.
        timeline = ending_later(timeline, steps, calendar, rows.values.mean(axis=0))
    return FeatureMap(tuple(reservoirs), training, timeline, seen)


def ending_later(known: Timeline, steps: int, calendar: Calendar, row: RealArray) -> Timeline:
    """Return a timeline extended to ``steps`` by discarded rows, with ``row`` as the last one."""
    # Change the last bit, so that a later row of the same value is not mistaken for a repeat.
    last = Rows.of(np.nextafter(row, np.inf)[None], calendar.last)
    return Timeline(known.first, last, steps, calendar, known.span.including(last.values))


def find_outliers(values: RealArray) -> Mask:
    """Return the entries that format 0 treated as outliers.

    With 50 rows or more, those are any of the three values at each end of a channel that are over
    ten times the width of the rest beyond it.
    """
    if len(values) < 50:
        return np.zeros(values.shape, dtype=bool)
    low, high = np.partition(values, [3, -4], axis=0)[[3, -4]]
    with np.errstate(over="ignore"):
        reach = np.where(high - low > 2e-14 * np.abs(high), 10 * (high - low), np.inf)
        return np.asarray((values < low - reach) | (values > high + reach))


def without_outliers(values: RealArray, outliers: Mask) -> tuple[SeenValues, Mask]:
    """Return the summary of all values but the outliers, and which outliers now count as codes.

    Codes are interpolated whenever rows are passed again. The stored training rows must be
    interpolated too, or a repeat of them would not be recognised.
    """
    seen = SeenValues.none(values.shape[1]).including(Rows.of(bridged(values, outliers)))
    return seen, outliers & seen.find_codes(values) if outliers.any() else outliers


def _regressor(tally: Record, opening: Record | None, fitted: FeatureMap) -> dict[str, Any]:
    blocks, inner = [], slice(-tally.targets)
    for old in tally.blocks:
        squares = old.scatter.diagonal()[-tally.targets :].copy()
        blocks.append(Sums(old.count, tally.linear, old.mean, old.scatter[inner], squares))
    seen, warmup = SeenValues.none(tally.targets), None
    if opening is not None and fitted.timeline is not None:
        rows = fitted.timeline.first
        rows = replace(rows, coded=(rows.values != opening.rows.values).any(axis=1))
        seen, coded = without_outliers(opening.targets, find_outliers(opening.targets))
        targets = Rows(bridged(opening.targets, coded), None, np.any(coded, axis=1))
        warmup = WarmupBuffer(rows, targets, opening.scaled)
    if tally.linear and blocks and np.isfinite(fitted.span.radius).all():
        # The rows were not kept, so use the block means to record how far a trend has moved.
        centred = np.array([block.mean[: tally.linear] for block in blocks])
        means = fitted.span.middle + fitted.span.radius * centred
        fitted = replace(fitted, seen=fitted.seen.including(Rows.of(means)))
    return {
        "feature_map_": fitted,
        "_sums": RidgeAccumulator(tuple(blocks), tally.ridge),
        "_readout": getattr(tally, "readout", None),  # present only if it was computed
        "_ridge": tally.ridge,
        "_linear": bool(tally.linear),
        "_seen_targets": seen,
        "_warmup": warmup,
        # Format 0 does not record whether scale_from was given. Assume so: it only warns.
        "_scale_chosen": True,
        "_outside": 0.0,
    }


#: The replacement for each removed class, keyed by its module and name in format 0.
REPLACED: dict[tuple[str, str], Any] = {
    ("backends.hardware.errors", "SearchStoppedError"): SearchStoppedError,
    ("estimators.bank", "Bank"): Record,
    ("estimators.dates", "Calendar"): Record,
    ("estimators.drive", "Drive"): Record,
    ("estimators.ladder", "Ladder"): Record,
    ("estimators.loop", "Loop"): Record,
    ("estimators.loop", "Origin"): Record,
    ("estimators.loop_fit", "FittedLoop"): Record,
    ("estimators.loop_fit", "HeldOut"): Record,
    ("estimators.opening", "Opening"): Record,
    ("estimators.rows", "Rows"): Record,
    ("estimators.stream", "RowStream"): _stream,
    ("estimators.sums", "Sums"): Record,
    ("estimators.tally", "Tally"): Record,
    ("estimators.timeline", "Clock"): Record,
    ("estimators.timeline", "Columns"): Record,
    ("estimators.timeline", "Layout"): Record,
}
#: The present module of everything else, keyed by its module in format 0.
MOVED = {
    "analysis.activation": "analysis.theory.activation",
    "analysis.bounds": "analysis.theory.bounds",
    "analysis.capacities": "analysis.theory.capacities",
    "analysis.chaos": "analysis.theory.chaos",
    "analysis.comparison.baselines": "analysis.selection.baselines",
    "analysis.comparison.table": "analysis.selection.table",
    "analysis.differences": "analysis.theory.forgetting",
    "analysis.ensembles": "analysis.sweeps.ensembles",
    "analysis.forgetting": "analysis.theory.forgetting",
    "analysis.free": "analysis.theory.free",
    "analysis.random_matrices": "analysis.theory.random_matrices",
    "analysis.ranking": "analysis.selection.ranking",
    "analysis.span": "analysis.theory.capacities",
    "analysis.symmetries": "analysis.theory.chaos",
    "analysis.tuning.edge": "analysis.selection.edge",
    "analysis.tuning.estimator": "analysis.selection.estimator",
    "backends.aer_program": "backends.aer.program",
    "backends.batched": "backends.direct.programs",
    "backends.dense": "backends.direct.dense",
    "backends.dense_readout": "backends.direct.readout",
    "backends.folded_program": "backends.direct.programs",
    "backends.gates": "backends.direct.gates",
    "backends.local_noise": "backends.direct.noise",
    "backends.state_program": "backends.direct.programs",
    "estimators.defaults": "reservoirs.defaults",
    "estimators.forecaster": "estimators.forecasting.forecaster",
    "estimators.intervals": "estimators.forecasting.forecaster",
    "estimators.readout": "readout.ridge",
    "estimators.scaling": "series.ranges",
}
