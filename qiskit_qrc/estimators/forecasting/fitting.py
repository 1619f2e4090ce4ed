"""Fit the forecaster's readouts on an expanding window, and keep their held-out predictions."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
from scipy import stats
from scipy.linalg import solve_triangular

from ..._typing import Mask, RealArray
from ...readout.ridge import PENALTIES, Readout, RidgePath, Sums, block_ends, fit_linear
from ...series.ranges import REMEDY, SeenValues, Span, bridged, shadow_of
from ...series.tables import Rows
from ..feature_map import FeatureMap
from .baseline import FLAT, Baseline, significant_mean
from .loop import MARGIN, Guard, Loop, Origin, Readouts, Request, ahead, lagged

#: On a long chaotic series with exact features, the best penalty is below the regressor's grid.
_PENALTIES = np.r_[np.logspace(-17, -14, 4), PENALTIES]
#: An autoregression that needs this many steps to double a perturbation counts as stable.
_LONG = 1000


class Settings(NamedTuple):
    """A forecaster's checked settings, with ``None`` for ``"auto"``."""

    ridge: float | None
    washout: int | None
    lags: int | None
    difference: bool | None
    horizon: int
    pure: bool
    codes: Any


def wanders(series: Sequence[RealArray]) -> Mask:
    """Return which channels need differencing: a row predicts later ones better than the mean."""
    votes = []
    for levels in series:
        levels, counts = levels - levels[0], np.arange(1, len(levels))[:, None]
        totals = levels.cumsum(axis=0)[:-1]
        rest = (levels.sum(axis=0) - totals) / counts[::-1]
        gain = counts[::-1] * ((totals / counts - rest) ** 2 - (levels[:-1] - rest) ** 2)
        votes.append(gain[len(gain) // 4 :].sum(axis=0) > 0)
    return np.asarray(np.mean(votes, axis=0) > 0.5)


def choose_lags(series: Sequence[RealArray], channels: int) -> int:
    """Return the order with the best Hannan-Quinn criterion, given each series' scaled inputs."""
    width, length = series[0].shape[1], int(np.median([*map(len, series)])) - 1
    # 56 lags cover a year of weeks. Least squares needs about five rows for each weight.
    most = min(56, 128 // width, length // 3, length * len(series) // (5 * width))
    if most < 2:
        return int(length * len(series) >= 5 * width)
    usable = (each[-5000:] for each in series if len(each) > most)
    columns = np.vstack([np.c_[lagged(x[:-1], most), x[most:, :channels]] for x in usable])
    # In a QR factorisation, the rows from j on hold what the first j columns leave unexplained.
    squares = np.asarray(np.linalg.qr(columns - columns.mean(axis=0), "r"))[:, most * width :] ** 2
    left_over = np.cumsum(squares[::-1], axis=0)[::-1]
    sizes, count = width * np.arange(1, most + 1), len(columns)
    floor = 1e-12 * left_over[0] + np.finfo(float).tiny
    fit = count * np.log(left_over[sizes] + floor).mean(axis=1)
    cost = 2 * max(1, np.log(np.log(count))) * (sizes + 2)
    return int(np.argmin(fit + cost * count / (count - sizes - 3))) + 1  # corrected for few rows


def fit_loop(
    series: list[tuple[Baseline, Rows]], prepare: Callable[..., FeatureMap], settings: Settings
) -> tuple[Loop, list[Request], int, int]:
    """Run the training rows once, through the feature map that ``prepare`` returns.

    Returns:
        The loop, the held-out rows, the washout, and the number of lags beside the reservoir.
    """
    levels = [baseline.adjusted(rows.values) for baseline, rows in series]
    errors = [pair[0].errors(each)[1:] for pair, each in zip(series, levels, strict=True)]
    channels, drift = levels[0].shape[1], np.vstack(errors).mean(axis=0)
    differenced = np.full(channels, settings.difference or False)
    differenced |= settings.difference is None and wanders(levels)
    inputs, usual, spoilt = [], [], []
    for level, error, (_, rows) in zip(levels, errors, series, strict=True):
        # The exog are shifted by one row. The last is repeated, to keep the length.
        exog = np.vstack([rows.values[1:], rows.values[-1]])[:, channels:]
        own = np.hstack([np.where(differenced, np.vstack([drift, error]), level), exog])
        # One jump in level would set the range of the changes, so it is treated as missing.
        jumps = SeenValues.none(own.shape[1]).find_codes(own, settings.codes)
        jumps &= np.pad(differenced, (0, exog.shape[1]))
        inputs.append(Rows.of(own[:-1]))
        usual.append(bridged(own, jumps))
        spoilt.append(rows.coded | jumps.any(axis=1))
    sample = np.vstack([each[:-1] for each in usual])
    fitted = prepare(inputs, len(inputs) == 1, channels * settings.horizon, sample)
    washout = fitted.washout() if settings.washout is None else settings.washout

    mean, change = sample.mean(axis=0), np.abs(np.vstack(errors)).mean(axis=0)
    mean[:channels] = np.where(differenced, drift, mean[:channels])
    room = np.full((1, channels), np.inf if settings.pure else MARGIN)
    if (lags := settings.lags) is None:
        lags = choose_lags([*map(fitted.span.centred, usual)], channels)
    loop = Loop(fitted, differenced, room, mean, change, lags, settings.horizon)
    reach = fitted.reach() if any(map(np.any, spoilt)) else 0
    begin = max(washout, (settings.lags or 0) - 1)
    origins = [loop.opening(baseline, rows.values) for baseline, rows in series]
    parts = [
        _training_rows(loop, origin, rows.values[1:], bad, begin, reach)
        for origin, (_, rows), bad in zip(origins, series, spoilt, strict=True)
    ]
    columns, targets, block = map(np.concatenate, zip(*parts, strict=True))
    if not (blocks := [np.flatnonzero(block == each) for each in np.unique(block[block >= 0])]):
        raise ValueError(f"Codes for missing values leave no row to fit on. {REMEDY}")
    tested = [each[-2000 * len(series) :] for each in blocks[1:]]
    tables, skipped = [rows.values[1:] for _, rows in series], 0
    if len(series) == 1 and tested and not fitted.costs_money:
        # Held-out forecasts resume from here, so that the rows before never run again.
        fitted, features, states = fitted.train_with_pause(skipped := int(tested[0][0]))
        origins = [loop.advance(origins[0], tables[0][:skipped], states)]
    else:
        fitted, features = fitted.train()
    loop = replace(loop, feature_map=fitted)
    readouts, lags = _readouts(loop, (columns, features, targets), blocks, settings)
    if len(mean) > channels and not settings.pure:
        # Exogenous inputs can take a series anywhere, but unstable lags must not.
        free = min(_stable_steps(loop, each) for each in (readouts[-1].linear, readouts[-1].full))
        room = (
            np.vstack([np.full((free, channels), np.inf), room]) if free < _LONG else room * np.inf
        )

    folds, first, held_out = np.full(len(block), -1), np.zeros_like(targets), []
    for fold, some in enumerate(tested):
        folds[some], first[some] = fold, readouts[fold].full.predict(columns[some], features[some])
    by_series = zip(origins, tables, *map(fitted.split, (folds, first)), strict=True)
    for origin, table, own, outputs in by_series:
        # A constant's errors are all zero, and would narrow the intervals of the other series.
        idle = change.any() and (origin.baseline.scale == FLAT).all()
        if len(starts := np.flatnonzero(own >= 0)) and not idle:
            known = own[starts], outputs[starts]
            held_out.append(Request(origin, table[skipped:], starts - skipped, *known))
    return replace(loop, readouts=readouts, room=room), held_out, washout, lags


def _training_rows(
    loop: Loop, origin: Origin, table: RealArray, spoilt: Mask, begin: int, reach: int
) -> tuple[RealArray, RealArray, np.ndarray]:
    """Return each row's linear columns, targets and validation block, or -1 if it is left out.

    ``spoilt`` marks missing rows. None is a target, and rows that depend on one are left out.
    """
    (_, inputs, values), rows = loop.read(origin, table), np.arange(len(table))
    # The blocks depend on lengths and settings alone, so a plan can tell which rows will run.
    end = len(table) + 1 - loop.horizon
    begin = min(begin, end - 1 if len(loop.feature_map.training) == 1 else end // 3)
    block = np.searchsorted(block_ends(end - begin), rows - begin, side="right") - 1
    block[: min(max(0, loop.lags - 1), begin + np.sum(block == 0) // 2)] = block[end:] = -1
    block[ahead(spoilt[1:], loop.horizon, rows).any(axis=1)] = -1
    block[shadow_of(spoilt, max(loop.lags, reach))[:-1]] = -1
    targets = ahead(values, loop.horizon, rows).reshape(len(rows), -1)
    return loop.linear_columns(origin.recent, inputs), targets, block


def _readouts(
    loop: Loop, arrays: tuple[RealArray, ...], blocks: list[Any], settings: Settings
) -> tuple[tuple[Readouts, ...], int]:
    """Return the readouts of the first block, the first two, and so on, and their lags."""
    columns, features, targets = arrays
    totals = list(accumulate(Sums.of(columns, features, targets, rows) for rows in blocks))
    checks = [[each[rows[:: 1 + len(rows) // 5000]] for each in arrays] for rows in blocks[1:]]
    full, loss = _fit_readouts(loop, totals, checks, lags := loop.lags, settings.ridge)
    linear = [*map(_linear_alone, full, totals)]
    if settings.lags is None and lags > 1 and checks:
        # The reservoir has a memory of its own, and may do clearly better without further lags.
        fewer, other = _fit_readouts(loop, totals, checks, 1, settings.ridge)
        full, lags = (fewer, 1) if other < 0.8 * loss else (full, lags)
    if settings.difference is None:
        linear, full = (
            [*map(partial(_shrink_drift, loop), each, totals)] for each in (linear, full)
        )
    guards: list[Guard | None] = [None] * len(full)
    for fold in range(0 if settings.pure or loop.horizon > 1 else len(full)):
        rows = np.concatenate(blocks[: fold + 1])
        guards[fold] = _guard(full[fold], features[rows[:: 1 + len(rows) // 50_000]], targets[rows])
    return tuple(map(Readouts, linear, full, guards)), lags


def _fit_readouts(
    loop: Loop, totals: list[Sums], checks: list[Any], lags: int, ridge: float | None
) -> tuple[list[Readout], float]:
    """Return the readout of each total, and their mean error on the rows that follow them."""
    fits = []
    for sums in totals:
        slopes, linear, inner = _slopes(loop, sums, lags), sums.linear, len(sums.scatter)
        mean, scatter = sums.mean[linear:].copy(), sums.scatter[linear:, linear:].copy()
        mean[inner - linear :] -= sums.mean[:linear] @ slopes
        scatter[:, inner - linear :] -= sums.scatter[linear:, :linear] @ slopes
        fits.append((slopes, RidgePath(Sums(sums.count, 0, mean, scatter, sums.squares))))
    tried = _PENALTIES if checks else np.array([1e-4])  # for too few rows to hold any back
    penalties = tried if ridge is None else np.array([ridge])
    # From the rows and not from their sums, whose rounding would hide such small errors.
    errors = np.zeros((len(penalties), len(totals[0].squares)))
    for (slopes, path), (columns, features, targets) in zip(fits, checks, strict=False):
        rest = targets - columns @ slopes
        for error, readout in zip(errors, map(path.readout, penalties), strict=True):
            error += np.sum((rest - readout.predict(columns[:, :0], features)) ** 2, axis=0)
    errors = np.maximum(errors, 1e-20 * totals[-1].squares + np.finfo(float).tiny)
    best = penalties[::-1][np.argmax(errors[::-1] <= errors.min(axis=0) * (1 + 1e-9), axis=0)]
    readouts = [replace(path.readout(best), linear_weights=slopes) for slopes, path in fits]
    return readouts, float(stats.gmean(errors.min(axis=0)))


def _slopes(loop: Loop, sums: Sums, lags: int) -> RealArray:
    """Return the least-squares weights of the linear columns, with zeros beyond ``lags``."""
    width, channels = len(loop.mean), len(loop.differenced)
    kept = np.r_[: lags * width, loop.lags * width : sums.linear]
    slopes = np.zeros((sums.linear, len(sums.squares)))
    if len(kept) == lags * width:
        slopes[kept] = fit_linear(sums.select(kept), shrink=False)
        return slopes
    # Each step sees the exog up to its own row. One Cholesky factor solves all these nested fits.
    jitter = 1e-11 * sums.count * np.eye(len(kept))
    factor = np.linalg.cholesky(sums.scatter[np.ix_(kept, kept)] + jitter)
    overlaps = solve_triangular(factor, sums.scatter[kept, len(sums.scatter) :], lower=True)
    seen = lags * width + (width - channels) * (np.arange(slopes.shape[1]) // channels)
    slopes[kept] = solve_triangular(factor.T, overlaps * (np.arange(len(kept))[:, None] < seen))
    return slopes


def _stable_steps(loop: Loop, readout: Readout) -> int:
    """Return the steps in which the autoregression doubles a perturbation, at most ``_LONG``."""
    width, channels = len(loop.mean), len(loop.change)
    slopes = readout.linear_weights[: loop.lags * width, :channels].reshape(-1, width, channels)
    own = slopes[:, :channels] / loop.feature_map.span.radius[:channels, None]
    companion = np.eye(max(1, loop.lags) * channels, k=channels)
    companion[: own.size // channels, :channels] = own.reshape(-1, channels)
    growth = np.abs(np.linalg.eigvals(companion)).max()
    return int(1 / np.log2(growth)) if growth > 2 ** (1 / _LONG) else _LONG


def _linear_alone(full: Readout, sums: Sums) -> Readout:
    intercept = sums.mean[len(sums.scatter) :] - sums.mean[: sums.linear] @ full.linear_weights
    return replace(full, weights=full.weights[:0], intercept=intercept)


def _shrink_drift(loop: Loop, readout: Readout, sums: Sums) -> Readout:
    """Shrink the constant in a model of changes, by the rule for the baseline's drift."""
    count, inner, slopes = sums.count, len(sums.scatter), readout.linear_weights
    # The linear columns of a series that stands still, with any exog at its mean.
    still, span = sums.mean[: sums.linear].copy(), loop.feature_map.span
    changes = np.tile(np.pad(loop.differenced, (0, len(loop.mean) - len(loop.change))), loop.lags)
    still[: len(changes)][changes] = np.tile(span.centred(0 * loop.mean), loop.lags)[changes]
    drift = sums.mean[inner:] + (still - sums.mean[: sums.linear]) @ slopes
    residual = sums.squares - np.sum(slopes * sums.scatter[: sums.linear, inner:], axis=0)
    excess = drift - significant_mean(count * drift, residual + count * drift**2, count)
    excess *= np.tile(loop.differenced, loop.horizon)
    return replace(readout, intercept=readout.intercept - excess)


def _guard(readout: Readout, features: RealArray, targets: RealArray) -> Guard:
    rest = features - (mean := features.mean(axis=0))
    variances, directions = np.linalg.eigh(rest.T @ rest / len(rest))
    directions = directions[:, variances > max(1e-15 * variances[-1], 1e-24)][:, ::-1].copy()
    limit = 2.5 * np.abs(rest @ directions).max(axis=0)
    gains = directions.T @ readout.weights
    return Guard(directions, mean @ directions, limit, gains, Span.of(targets))
