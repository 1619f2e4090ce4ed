"""The weights of the three forecasts and the prediction intervals, from held-out errors."""

import math
from itertools import product
from typing import Any

import numpy as np
from scipy import special, stats

from ..._sklearn import warn
from ..._typing import RealArray
from .loop import Loop, Request, ahead

#: The weights of the baseline, the linear term and the reservoir that are tried.
_MIXES = np.array([(20 - a - b, a, b) for a, b in product(range(21), repeat=2) if a + b <= 20]) / 20
#: The prior log-odds of the baseline alone against a mix without it.
_PRIOR_ODDS = 10


def weigh(loop: Loop, held_out: list[Request], steps: int) -> list[tuple[RealArray, float]]:
    """Return each channel's weights, and the share of the error that the reservoir takes off."""
    alone = np.eye(3)[0], 0.0
    if not held_out:
        return [alone] * len(loop.change)
    steps = min(steps, max(len(each.table) - each.starts[0] for each in held_out))
    requests, observed = _sample(loop, held_out, steps, max(64, 4 * len(held_out)))
    values, unit, _ = loop.forecasts(requests, steps)
    # The effective sample size. Neighbouring errors overlap, and the cap allows for the penalties
    # having been chosen on these same rows.
    evidence = min(64, sum(len(each.starts) for each in held_out) / steps**0.5)
    by_channel = zip(np.moveaxis((observed - values) / unit, 3, 0), loop.change, strict=True)
    # For a constant channel, only the baseline could follow a later change.
    return [_mix(errors, evidence) if change else alone for errors, change in by_channel]


def mixed_forecasts(
    loop: Loop,
    weights: RealArray,
    held_out: list[Request],
    new: list[Request],
    steps: int,
    level: Any,
) -> RealArray:
    """Return the ``new`` forecasts and, with a ``level``, the lower and upper ends after them."""
    held_out, observed = _sample(loop, held_out if level else [], steps, 192)
    count, old = np.isfinite(observed[:, -1, 0]).sum(), len(observed)
    if level and count < (needed := math.ceil(level / (1 - level) - 1e-9)):
        raise ValueError(
            f"The training rows leave {count} held-out forecasts of step {steps}, and level="
            f"{level:g} needs {needed}. Fit more rows, or ask for fewer steps or a lower level."
        )
    values, unit, flags = loop.forecasts(held_out + new, steps, bool(weights[:, 1].any()))
    weights = weights.T[:, None, None]
    values = (weights * np.where(weights, values, 0)).sum(axis=0)
    if (flags := np.where(weights, flags, 0)[:, old:].max(axis=(0, 1, 3))).any():
        held = flags.max() > 1
        warn(
            f"The {'direct forecast' if loop.horizon > 1 else 'closed loop'} left the training "
            f"range at step {np.argmax(flags > held) + 1}. "
            + ("The guard held it near that range." if held else "Trust later steps less.")
        )
    if not level:
        return np.asarray(values[None])
    bounds = _error_bounds(observed - values[:old], unit[:old], held_out, level)
    # A constant had no errors to learn from. Once it moves, it is taken for a normal random walk.
    walk = stats.norm.ppf((1 + level) / 2) * np.sqrt(np.pi / 2 * np.arange(1, steps + 1))
    widths = unit[old:] * np.where(loop.change, bounds, walk[:, None])
    return np.asarray(values[old:] + np.multiply.outer([0, -1, 1], widths))


def _sample(loop: Loop, requests: list[Request], steps: int, most: int) -> tuple[Any, RealArray]:
    """Return the starts and the rows after them, NaN if unknown.

    If loops must be run, only about ``most`` are taken, in adjacent pairs.
    """
    sizes = np.cumsum([0, *(len(each.starts) for each in requests)])
    stride = max(1, math.ceil(sizes[-1] / most) * (steps > loop.horizon))
    masks = np.split(np.arange(sizes[-1]) // 2 % stride == 0, sizes[1:])
    chosen, observed = [], [np.empty((0, steps, len(loop.change)))]
    for (origin, table, *parts), own in zip(requests, masks, strict=False):
        if own.any():
            chosen.append(Request(origin, table, *(np.asarray(part)[own] for part in parts)))
            series = np.vstack([table, np.nan * table[0]])[:, : len(loop.change)]
            observed.append(ahead(series, steps, chosen[-1].starts))
    return chosen, np.concatenate(observed)


def _mix(errors: RealArray, evidence: float) -> tuple[RealArray, float]:
    """Average all mixes under the Laplace likelihood of their errors ``(3, starts, steps)``."""
    counts = np.isfinite(errors[0]).sum(axis=0)
    errors, counts = np.nan_to_num(errors[:, :, counts > 0]), counts[counts > 0]
    sizes = np.array([np.abs(np.tensordot(mix, errors, 1)).sum(axis=0) for mix in _MIXES]) / counts
    # Weights of 1 / step, so that steps 2 to 4 count as much as steps 4 to 8.
    loss = np.average(np.log(sizes + 1e-9), axis=1, weights=1 / np.arange(1, len(counts) + 1))
    odds = _PRIOR_ODDS * _MIXES[:, 0] - evidence * loss
    means = special.softmax([odds, np.where(_MIXES[:, 2], -np.inf, odds)], axis=1) @ _MIXES
    best, classical = np.abs(_MIXES - means[:, None]).sum(axis=2).argmin(axis=1)
    return _MIXES[best], 1 - np.exp(loss[best] - loss[classical]) if _MIXES[best, 2] else 0.0


def _error_bounds(errors: RealArray, unit: RealArray, requests: list[Request], level: float) -> Any:
    """Return the bound ``(steps, channels)`` on errors in their ``unit``, from held-out ones.

    It starts from the split-conformal quantile of each step. Errors h steps ahead overlap, so that
    quantile is uncertain. Within its uncertainty (Student's t over the normal quantile), it is
    raised to the first step's bound, widened by the accumulated variance of the forecast revisions
    between adjacent origins, which do not overlap.
    """
    steps, counts = np.arange(errors.shape[1]), np.isfinite(errors[:, :, 0]).sum(axis=0)
    ranks = np.ceil(level * (counts + 1) - 1e-9).astype(int)
    bounds = np.sort(np.abs(errors / unit), axis=0)[ranks - 1, steps]
    pairs = np.flatnonzero(np.concatenate([np.diff(r.starts, append=0) == 1 for r in requests]))
    revisions = np.concatenate([errors[pairs, :1], errors[pairs, 1:] - errors[pairs + 1, :-1]], 1)
    squares = np.ma.masked_invalid((revisions / unit[pairs]) ** 2).mean(axis=0).filled(0)
    grown = bounds[0] * np.sqrt(squares.cumsum(axis=0) / (squares[0] + 1e-100))
    rows = sum(np.ptp(each.starts) + 1 for each in requests) * counts / counts[0]
    room = stats.t.ppf((1 + level) / 2, np.maximum(1, rows / (steps + 1)))
    return grown.clip(bounds, bounds * room[:, None] / stats.norm.ppf((1 + level) / 2))
