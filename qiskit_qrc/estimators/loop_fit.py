"""Fitting the forecaster's readout, and keeping what it gets wrong on rows it has not seen."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise

import numpy as np

from .._typing import RealArray
from .intervals import error_quantiles
from .lags import choose_lags
from .loop import Loop, Origin, ahead, model_rows
from .readout import (
    PENALTIES,
    Readout,
    block_ends,
    chronological_sums,
    fit_readout,
    solve_readout,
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
    starts: np.ndarray
    first: RealArray


@dataclass(frozen=True, eq=False)
class FittedLoop:
    """A loop with its readout, its training table, and its forecasts of held-out training rows."""

    loop: Loop
    readout: Readout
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
            values = loop.forecasts(part.readout, opening, rows, starts, steps, first)[0]
            scale = loop.error_scale(opening, rows, starts)
            errors.append((ahead(observed, steps, starts) - values) / scale)
        return np.concatenate(errors)


def fit_loop(
    loop: Loop,
    table: RealArray,
    features: RealArray,
    washout: int,
    ridge: float | None,
    *,
    choose: bool,
) -> FittedLoop:
    """Fit the readout on the features of ``table[1:]``. With ``choose``, pick the lags too."""
    channels, rows = len(loop.differenced), table[1:]
    opening = loop.opening(table[0])
    inputs, values = model_rows(opening.level, opening.value, rows, loop.differenced)
    fitted = np.arange(len(rows) - loop.horizon + 1)
    targets = values
    if loop.horizon > 1:
        before = loop.differenced * table[fitted, None, :channels]
        targets = (ahead(rows[:, :channels], loop.horizon, fitted) - before).reshape(
            len(fitted), -1
        )
    if choose:
        centred = loop.bank.span.centred(inputs)
        loop = replace(loop, lags=choose_lags(centred[: len(fitted)], values[: len(fitted)]))
    skip = min(max(washout, loop.lags - 1), len(fitted) - 1)
    linear = loop.linear_columns(loop.opening(table[0]), inputs)
    blocks = chronological_sums(*(part[skip : len(fitted)] for part in (linear, features, targets)))

    width = inputs.shape[1]
    if choose and loop.lags > 1 and len(blocks) > 1:
        # The reservoir has a memory of its own, and may do better without the further lags.
        columns = np.r_[:width, loop.lags * width : len(blocks[0].mean)]
        fewer = [block.select(columns) for block in blocks]
        dropped = (loop.lags - 1) * width
        losses = [
            _loss(sums, linear.shape[1] - less, targets.shape[1], ridge)
            for sums, less in ((fewer, dropped), (blocks, 0))
        ]
        if losses[0] < losses[1] + np.log(_CLEARLY):
            loop, blocks = replace(loop, lags=1), fewer
            linear = linear[:, columns[: linear.shape[1] - dropped]]

    *earlier, readout = _readouts(loop, blocks, linear.shape[1], ridge)
    held_out = []
    for each, (begin, end) in zip(
        earlier, pairwise(block_ends(len(fitted) - skip)[1:]), strict=True
    ):
        starts = skip + np.arange(max(begin, end - _KEPT_ROWS), end)
        held_out.append(HeldOut(each, starts, each.predict(linear[starts], features[starts])))
    return FittedLoop(loop, readout, table, tuple(held_out))


def _loss(blocks: Sequence[Sums], linear: int, targets: int, ridge: float | None) -> float:
    """Return the mean logarithm of the targets' validation errors, at their best penalties."""
    penalties = PENALTIES if ridge is None else np.array([ridge])
    errors = validation_errors(blocks, linear, targets, penalties).min(axis=0)
    floor = 1e-12 * blocks[0].scatter.diagonal()[-targets:] + np.finfo(float).tiny
    return float(np.log(np.maximum(errors, floor)).mean())


def _readouts(
    loop: Loop, blocks: Sequence[Sums], linear: int, ridge: float | None
) -> list[Readout]:
    """Return the readout fitted on the first block, on the first two, and so on."""
    channels = len(loop.differenced)
    lagged, exog = loop.lags * len(loop.mean), len(loop.mean) - channels
    first_target = len(blocks[0].mean) - channels * loop.horizon
    # Each step of the horizon sees the exogenous channels up to its own row, and no later ones.
    groups = loop.horizon if exog else 1
    by_group = []
    for group, own in enumerate(np.split(np.arange(first_target, len(blocks[0].mean)), groups)):
        seen = lagged + group * exog
        sums = [block.select(np.r_[:seen, linear:first_target, own]) for block in blocks]
        penalties = fit_readout(sums, seen, len(own), ridge).ridge
        by_group.append([solve_readout(total, seen, penalties) for total in accumulate(sums)])
    return [_side_by_side(parts, linear) for parts in zip(*by_group, strict=True)]


def _side_by_side(parts: Sequence[Readout], linear: int) -> Readout:
    slopes = [part.linear_weights for part in parts]
    return Readout(
        np.hstack([np.pad(each, ((0, linear - len(each)), (0, 0))) for each in slopes]),
        np.hstack([part.weights for part in parts]),
        np.hstack([part.intercept for part in parts]),
        np.hstack([part.ridge for part in parts]),
    )
