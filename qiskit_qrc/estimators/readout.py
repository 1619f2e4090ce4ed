"""The ridge readout, with its penalty chosen on later rows than it was fitted on."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import pairwise
from operator import add
from typing import Any

import numpy as np

from .._checks import check_integer, check_real
from .._typing import RealArray
from .sums import Sums

#: The penalties that ``ridge="auto"`` tries.
PENALTIES = np.logspace(-13, 1, 29)
#: The penalty for a series too short to hold any rows back.
_UNVALIDATED = 1e-4
#: The penalties that a shrunk linear term tries, on channels whose range is [-1, 1].
_LINEAR_PENALTIES = np.r_[0, np.logspace(-8, 3, 34)]
#: Where the blocks of rows end. Each after the first is predicted from all that precede it.
_BLOCK_ENDS = (0.55, 0.7, 0.85, 1.0)


@dataclass(frozen=True, eq=False)
class Readout:
    """``y = linear @ linear_weights + features @ weights + intercept``, a column for each target.

    Attributes:
        ridge: The penalty of each target.
    """

    linear_weights: RealArray
    weights: RealArray
    intercept: RealArray
    ridge: RealArray

    def predict(self, linear: RealArray, features: RealArray) -> RealArray:
        """Return predictions of shape ``(steps, targets)``."""
        return linear @ self.linear_weights + features @ self.weights + self.intercept


def is_auto(setting: Any) -> bool:
    """Whether a setting, which may be anything, is ``"auto"``."""
    return isinstance(setting, str) and setting == "auto"


def check_ridge(ridge: Any) -> float | None:
    """Return a fixed penalty, or ``None`` for ``"auto"``."""
    return None if is_auto(ridge) else check_real("ridge, unless it is 'auto',", ridge, 0)


def check_washout(washout: Any, steps: float = math.inf) -> int | None:
    """Return a fixed washout that leaves some of ``steps`` rows, or ``None`` for ``"auto"``."""
    if is_auto(washout):
        return None
    count = check_integer("washout, unless it is 'auto',", washout, 0)
    if count >= steps:
        raise ValueError(
            f"washout={count} leaves none of the {steps} rows to fit on. Pass a longer series, a "
            "smaller washout, or washout='auto'."
        )
    return count


def block_ends(steps: int) -> list[int]:
    """Return the rows at which the validation blocks begin and end, from 0 to ``steps``."""
    return sorted({0, *(round(share * steps) for share in _BLOCK_ENDS)})


def chronological_sums(*columns: RealArray) -> list[Sums]:
    """Return the sums of the consecutive blocks of rows that :func:`fit_readout` validates on."""
    ends = block_ends(len(columns[0]))
    return [Sums.of(*(part[first:last] for part in columns)) for first, last in pairwise(ends)]


def fit_readout(
    blocks: Sequence[Sums], linear: int, targets: int, ridge: float | None, *, shrink: bool = False
) -> Readout:
    """Fit the linear columns by least squares, then the features to what is left, by ridge.

    Args:
        blocks: Sums over consecutive blocks of rows ``[linear, features, targets]``.
        linear: The number of linear columns, which may be 0.
        targets: The number of targets.
        ridge: The penalty that is added to the features' covariance. ``None`` takes, for each
            target, the one that best predicts each block from those before it.
        shrink: As in :func:`fit_linear`.
    """
    penalties = choose_penalties(blocks, linear, targets, ridge, shrink=shrink)
    return RidgePath(reduce(add, blocks), linear, targets, shrink=shrink).readout(penalties)


def choose_penalties(
    blocks: Sequence[Sums], linear: int, targets: int, ridge: float | None, *, shrink: bool = False
) -> RealArray:
    """Return the penalty that :func:`fit_readout` gives each target."""
    if ridge is not None or len(blocks) < 2:
        return np.full(targets, _UNVALIDATED if ridge is None else ridge)
    errors = validation_errors(blocks, linear, targets, PENALTIES, shrink=shrink)
    # Of penalties that tie, rounding aside, the largest.
    best = errors <= errors.min(axis=0) + 1e-12 * errors.max(axis=0)
    return np.asarray(PENALTIES[::-1][np.argmax(best[::-1], axis=0)])


def validation_errors(
    blocks: Sequence[Sums], linear: int, targets: int, penalties: RealArray, *, shrink: bool = False
) -> RealArray:
    """Return the squared errors ``(penalties, targets)`` on each block, given those before it."""
    errors, past = np.zeros((len(penalties), targets)), blocks[0]
    for block in blocks[1:]:
        weights = RidgePath(past, linear, targets, shrink=shrink).weights(penalties[:, None, None])
        shift = block.mean - past.mean
        moments = block.scatter + block.count * np.outer(shift, shift)
        inner, cross = moments[:-targets, :-targets], moments[:-targets, -targets:]
        images = np.tensordot(weights, inner, axes=(1, 0)).mT
        errors += np.sum(weights * (images - 2 * cross), axis=1) + moments.diagonal()[-targets:]
        past += block
    return errors


def fit_linear(sums: Sums, linear: int, targets: int, *, shrink: bool) -> RealArray:
    """Return the weights of the first ``linear`` columns for the last ``targets``.

    They are those of least squares. With ``shrink``, three or more columns get the ridge penalty
    with the least generalised cross-validation error; below three, shrinking gains nothing (Stein).
    """
    covariance = sums.scatter[:linear] / sums.count
    variances, directions = np.linalg.eigh(covariance[:, :linear])
    real = variances > 1e-12 * variances.max(initial=0)
    variances, directions = variances[real, None], directions[:, real]
    overlaps, penalties = directions.T @ covariance[:, -targets:], np.zeros(targets)
    if shrink and len(variances) > 2:
        kept = variances.T / (variances.T + _LINEAR_PENALTIES[:, None])
        explained = kept * (2 - kept) @ (overlaps**2 / variances)
        errors = np.maximum(sums.scatter.diagonal()[-targets:] / sums.count - explained, 0)
        # One row pays for the intercept and one for the variance, so no fit may interpolate.
        spare = sums.count - 2 - kept.sum(axis=1)
        allowed = spare > 0
        best = np.argmin(errors[allowed] / spare[allowed, None] ** 2, axis=0)
        penalties = _LINEAR_PENALTIES[allowed][best]
    return np.asarray(directions @ (overlaps / (variances + penalties)))


class RidgePath:
    """The weights for any penalty, from one eigendecomposition."""

    def __init__(self, sums: Sums, linear: int, targets: int, *, shrink: bool = False) -> None:
        self._mean, covariance = sums.mean, sums.scatter / sums.count
        first, second, last = slice(linear), slice(linear, -targets), slice(-targets, None)
        self._linear = fit_linear(sums, linear, targets, shrink=shrink)
        variances, directions = np.linalg.eigh(covariance[second, second])
        # Features are of order 1, so what varies by less than 1e-12 is rounding.
        real = variances > max(1e-15 * variances[-1], 1e-24)
        self._variances, self._directions = variances[real, None], directions[:, real]
        left_over = covariance[second, last] - covariance[second, first] @ self._linear
        self._overlaps = self._directions.T @ left_over

    def weights(self, penalties: RealArray) -> RealArray:
        """Return ``(..., linear + features, targets)`` for penalties that broadcast to targets."""
        features = self._directions @ (self._overlaps / (self._variances + penalties))
        linear = np.broadcast_to(self._linear, (*features.shape[:-2], *self._linear.shape))
        return np.concatenate([linear, features], axis=-2)

    def readout(self, penalties: RealArray) -> Readout:
        """Return the readout with a penalty for each target."""
        weights, (linear, targets) = self.weights(penalties), self._linear.shape
        intercept = self._mean[-targets:] - self._mean[:-targets] @ weights
        return Readout(weights[:linear], weights[linear:], intercept, penalties)
