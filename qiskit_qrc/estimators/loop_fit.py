"""Fitting the forecaster's readout, and keeping what it gets wrong on rows it has not seen."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise

import numpy as np

from .._typing import RealArray
from .intervals import error_quantiles
from .ladder import RUNGS, Ladder
from .lags import choose_lags
from .loop import Loop, Origin, ahead
from .outliers import without
from .readout import (
    PENALTIES,
    Readout,
    RidgePath,
    block_ends,
    choose_penalties,
    chronological_sums,
    validation_errors,
)
from .sums import Sums

#: The most held-out rows of each block that are kept, and that closed loops are started from.
_KEPT_ROWS = 2000
_LOOP_STARTS = 64
#: The share of the validation error below which a difference is not taken for chance.
_CLEARLY = 0.8


@dataclass(frozen=True, eq=False)
class HeldOut:
    """A readout fitted on the training rows before ``starts``, and its output at those."""

    readout: Readout
    ladder: Ladder | None
    starts: np.ndarray
    first: RealArray


@dataclass(frozen=True, eq=False)
class FittedLoop:
    """A loop with its readout, its training table, and its forecasts of held-out training rows."""

    loop: Loop
    readout: Readout
    ladder: Ladder | None
    table: RealArray
    held_out: tuple[HeldOut, ...]

    def half_widths(
        self, origin: Origin, table: RealArray, starts: np.ndarray, steps: int, level: float
    ) -> RealArray:
        """Return the intervals' half-widths, for the arguments of ``Loop.forecasts``."""
        bounds = error_quantiles(self._errors(steps), level)
        return bounds * self.loop.error_scale(origin, table, starts)

    def _errors(self, steps: int) -> RealArray:
        """Return scaled held-out errors ``(origins, steps, channels)``, NaN past the table."""
        loop, rows = self.loop, self.table[1:]
        channels, opening = len(loop.differenced), loop.opening(self.table[0])
        observed = np.vstack([rows[:, :channels], np.full(channels, np.nan)])
        errors = [np.empty((0, steps, channels))]
        for part in self.held_out:
            stride = -(-len(part.starts) // _LOOP_STARTS) if steps > loop.horizon else 1
            starts, first = part.starts[::stride], part.first[::stride]
            values, _ = loop.forecasts(
                part.readout, part.ladder, opening, rows, starts, steps, first
            )
            scale = loop.error_scale(opening, rows, starts)
            errors.append((ahead(observed, steps, starts) - values) / scale)
        return np.concatenate(errors)


def fit_loop(
    loop: Loop,
    table: RealArray,
    features: RealArray,
    washout: int,
    ridge: float | None,
    lags: int | None,
) -> FittedLoop:
    """Fit the readout on the features of ``table[1:]``. Without ``lags``, choose them too."""
    channels, inputs = len(loop.differenced), loop.bank.drives[0].training
    fitted = np.arange(len(table) - loop.horizon)
    before = loop.differenced * table[fitted, None, :channels]
    targets = (ahead(table[1:, :channels], loop.horizon, fitted) - before).reshape(len(fitted), -1)

    # A row's values are the next row's input, so the last ones are appended as one.
    last = table[-1, :channels] - loop.differenced * table[-2, :channels]
    seen = np.vstack([inputs, np.r_[last, inputs[-1, channels:]]])
    far = loop.bank.outliers(seen)
    if lags is None:
        centred = loop.bank.span.centred(seen)
        centred[far] = np.clip(centred[far], -1, 1)
        loop = replace(loop, lags=choose_lags(centred[fitted], centred[fitted + 1, :channels]))
    else:
        loop = replace(loop, lags=lags)

    # Rows are left out in the washout, and if an outlier is among their lags or their targets.
    rows = slice(min(max(washout, loop.lags - 1), len(fitted) - 1), len(fitted))
    spoilt = np.convolve(far, np.ones(max(1, loop.lags) + loop.horizon))[loop.horizon :][rows] > 0
    columns = fitted, loop.linear_columns(loop.opening(table[0]), inputs), features, targets
    fitted, linear, features, targets = without(spoilt & ~spoilt.all(), *(c[rows] for c in columns))
    blocks = chronological_sums(linear, features, targets)

    if lags is None and loop.lags > 1 and len(blocks) > 1:
        # The reservoir has a memory of its own, and may do better without the further lags.
        further = np.arange(inputs.shape[1], loop.lags * inputs.shape[1])
        kept = np.delete(np.arange(len(blocks[0].mean)), further)
        fewer = [block.select(kept) for block in blocks]
        loss = _loss(fewer, linear.shape[1] - len(further), targets.shape[1], ridge)
        if loss < _loss(blocks, linear.shape[1], targets.shape[1], ridge) + np.log(_CLEARLY):
            loop, blocks, linear = replace(loop, lags=1), fewer, np.delete(linear, further, axis=1)

    *earlier, final = _readouts(loop, blocks, linear.shape[1], ridge, features, targets)
    held_out, ends = [], block_ends(len(fitted))[1:]
    for (readout, ladder), (begin, end) in zip(earlier, pairwise(ends), strict=True):
        rows = slice(max(begin, end - _KEPT_ROWS), end)
        first = readout.predict(linear[rows], features[rows])
        held_out.append(HeldOut(readout, ladder, fitted[rows].copy(), first))
    return FittedLoop(loop, *final, table, tuple(held_out))


def _loss(blocks: Sequence[Sums], linear: int, targets: int, ridge: float | None) -> float:
    """Return the mean logarithm of the targets' validation errors, at their best penalties."""
    penalties = PENALTIES if ridge is None else np.array([ridge])
    errors = validation_errors(blocks, linear, targets, penalties).min(axis=0)
    floor = 1e-12 * blocks[0].scatter.diagonal()[-targets:] + np.finfo(float).tiny
    return float(np.log(np.maximum(errors, floor)).mean())


def _readouts(
    loop: Loop,
    blocks: Sequence[Sums],
    linear: int,
    ridge: float | None,
    features: RealArray,
    targets: RealArray,
) -> list[tuple[Readout, Ladder | None]]:
    """Return the readout and its ladder fitted on the first block, on the first two, and so on."""
    channels = len(loop.differenced)
    if loop.horizon > 1:
        return [(readout, None) for readout in _direct_readouts(loop, blocks, linear, ridge)]
    penalties = choose_penalties(blocks, linear, channels, ridge)
    fits: list[tuple[Readout, Ladder | None]] = []
    for total in accumulate(blocks):
        path = RidgePath(total, linear, channels)
        weights = path.weights(np.maximum(RUNGS[:, None, None], penalties))[:, linear:]
        ladder = Ladder.of(weights, features[: total.count], targets[: total.count])
        fits.append((path.readout(penalties), ladder))
    return fits


def _direct_readouts(
    loop: Loop, blocks: Sequence[Sums], linear: int, ridge: float | None
) -> list[Readout]:
    channels = len(loop.differenced)
    lagged, exog = loop.lags * len(loop.mean), len(loop.mean) - channels
    first_target = len(blocks[0].mean) - channels * loop.horizon
    # Each step of the horizon sees the exogenous channels up to its own row, and no later ones.
    groups = loop.horizon if exog else 1
    by_group = []
    for group, own in enumerate(np.split(np.arange(first_target, len(blocks[0].mean)), groups)):
        seen = lagged + group * exog
        sums = [block.select(np.r_[:seen, linear:first_target, own]) for block in blocks]
        penalties = choose_penalties(sums, seen, len(own), ridge)
        paths = (RidgePath(total, seen, len(own)) for total in accumulate(sums))
        by_group.append([path.readout(penalties) for path in paths])
    return [_side_by_side(parts, linear) for parts in zip(*by_group, strict=True)]


def _side_by_side(parts: Sequence[Readout], linear: int) -> Readout:
    slopes = [part.linear_weights for part in parts]
    return Readout(
        np.hstack([np.pad(each, ((0, linear - len(each)), (0, 0))) for each in slopes]),
        np.hstack([part.weights for part in parts]),
        np.hstack([part.intercept for part in parts]),
        np.hstack([part.ridge for part in parts]),
    )
