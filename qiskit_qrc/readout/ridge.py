"""The ridge readout, fitted from sums over rows, with its penalty chosen by forward validation.

A row holds *linear* columns (the inputs), features and targets. The linear columns are fitted
first, by least squares. The features' weights are then ``w = (C + ridge I)⁻¹ c``, where ``C`` is
their covariance and ``c`` their covariance with the residuals.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from itertools import pairwise
from operator import add
from typing import Any, cast

import numpy as np
from sklearn.linear_model import RidgeCV

from .._resources import FEWER_FEATURES, require_memory
from .._typing import Mask, RealArray

#: The penalties that ``ridge="auto"`` tries.
PENALTIES = np.logspace(-13, 1, 29)
#: The penalties that are tried for the linear term, whose columns are scaled to [-1, 1].
LINEAR_PENALTIES = np.r_[0, np.logspace(-8, 3, 34)]
#: The smallest numerically safe penalty for a Gram matrix of features with a total variance near 1.
_LEAST_ON_GRAM = 1e-8
#: The penalty for a series too short to hold out validation rows.
_UNVALIDATED = 1e-4
#: The default ends of the validation blocks, as fractions of the rows.
_SHARES = np.array([0.55, 0.7, 0.85, 1])
#: The number of array entries processed at once: few enough to stay in the CPU cache.
_CHUNK = 2**17
#: The most blocks an accumulator keeps: enough to place validation cuts to within a few percent.
_MOST_BLOCKS = 32


@dataclass(frozen=True, eq=False)
class Readout:
    """The fitted model ``linear @ linear_weights + features @ weights + intercept``.

    ``ridge`` holds the penalty of each target.
    """

    linear_weights: RealArray
    weights: RealArray
    intercept: RealArray
    ridge: RealArray

    def predict(self, linear: RealArray, features: RealArray) -> RealArray:
        """Return predictions of shape ``(steps, targets)``."""
        return linear @ self.linear_weights + features @ self.weights + self.intercept


@dataclass(frozen=True, eq=False)
class Sums:
    """The sufficient statistics of some rows for a readout. ``+`` combines disjoint sets of rows.

    Attributes:
        count: The number of rows.
        linear: The number of linear columns.
        mean: The mean of each column: linear, features, then targets.
        scatter: ``Σ (x - mean)(x - mean)ᵀ`` without the targets' rows, so that its size is linear
            in the number of targets.
        squares: ``Σ (y - mean)²`` of each target.
    """

    count: int
    linear: int
    mean: RealArray
    scatter: RealArray
    squares: RealArray

    @classmethod
    def of(cls, linear: RealArray, features: RealArray, targets: RealArray, rows: Any) -> "Sums":
        """Return the sums over the row indices ``rows``, in chunks to avoid a full copy."""
        inner, total = linear.shape[1] + features.shape[1], None
        length = max(2 * inner, _CHUNK // (inner + targets.shape[1]), 1)
        for own in np.split(rows, range(length, len(rows), length)):
            some = slice(own[0], own[-1] + 1) if own[-1] - own[0] < len(own) else own
            block = np.hstack([linear[some], features[some], targets[some]])
            block -= (mean := np.ones(len(block)) @ block / len(block))
            # A symmetric product is twice as fast, but quadratic in the targets.
            scatter = (block if targets.shape[1] < inner else block[:, :inner]).T @ block
            squares = np.vecdot(block.T[inner:], block.T[inner:])
            sums = cls(len(block), linear.shape[1], mean, scatter[:inner], squares)
            total = total + sums if total else sums
        return cast(Sums, total)

    def select(self, linear: Any, targets: Any = slice(None)) -> "Sums":
        """Return the sums of some linear columns, all features, and some targets."""
        inner, columns = len(self.scatter), np.arange(len(self.mean))
        kept = columns[: self.linear][linear]
        rows = np.r_[kept, self.linear : inner]
        both = np.r_[rows, columns[inner:][targets]]
        scatter = self.scatter[np.ix_(rows, both)]
        return Sums(self.count, len(kept), self.mean[both], scatter, self.squares[targets])

    def __add__(self, other: "Sums") -> "Sums":
        count, shift, inner = self.count + other.count, other.mean - self.mean, len(self.scatter)
        weighted = shift * (self.count * other.count / count)
        scatter = self.scatter + other.scatter + np.outer(shift[:inner], weighted)
        squares = self.squares + other.squares + (shift * weighted)[inner:]
        return Sums(count, self.linear, self.mean + shift * (other.count / count), scatter, squares)


def require_readout_memory(rows: int, features: int, targets: int) -> None:
    """Raise if a readout would not fit in memory. Call it before any reservoir runs."""
    require_memory(
        8 * features * (rows + 12 * (features + targets)),
        f"A readout of {features} features and {targets} targets on {rows} rows",
        f"{FEWER_FEATURES} For many rows, use partial_fit.",
    )


def block_ends(steps: int, first: int | None = None, splits: int = 3) -> list[int]:
    """Return the boundaries of the validation blocks, from 0 to ``steps``.

    By default they are at 55, 70 and 85% of the rows. If ``first`` is given, the first block has
    that many rows, and the rest is cut into ``splits`` equal blocks.
    """
    ends = steps * _SHARES if first is None else np.linspace(first, steps, splits + 1)
    return sorted({0, *ends.round().astype(int).tolist()})


def block_sums(columns: Sequence[RealArray], used: Mask, ends: Any = None) -> list[Sums]:
    """Return each block's sums over the ``used`` rows of ``(linear, features, targets)``."""
    (linear, features, targets), rows = columns, np.flatnonzero(used)
    cuts = block_ends(len(rows)) if ends is None else np.searchsorted(rows, ends)
    return [Sums.of(linear, features, targets, rows[a:b]) for a, b in pairwise(cuts) if a < b]


def fit_readout(blocks: Sequence[Sums], ridge: float | None, shrink: bool = False) -> Readout:
    """Return the readout fitted on all blocks, with ``shrink`` as in :func:`fit_linear`.

    With ``ridge=None``, each target gets the penalty that best predicts each block from the blocks
    before it.
    """
    penalties = choose_penalties(blocks, ridge, shrink=shrink)
    return RidgePath(reduce(add, blocks), shrink=shrink).readout(penalties)


def choose_penalties(
    blocks: Sequence[Sums], ridge: float | None, shrink: bool = False
) -> RealArray:
    """Return the penalty that :func:`fit_readout` gives each target."""
    if ridge is not None or len(blocks) < 2:
        return np.full(len(blocks[0].squares), _UNVALIDATED if ridge is None else ridge)
    errors = validation_errors(blocks, PENALTIES, shrink=shrink)
    # Among penalties that tie up to rounding, take the largest.
    best = errors <= errors.min(axis=0) + 1e-12 * errors.max(axis=0)
    return np.asarray(PENALTIES[::-1][np.argmax(best[::-1], axis=0)])


def validation_errors(
    blocks: Sequence[Sums], penalties: RealArray, shrink: bool = False
) -> RealArray:
    """Return squared errors ``(penalties, targets)`` of predicting each block from earlier ones."""
    past, inner = blocks[0], len(blocks[0].scatter)
    errors = np.zeros((len(penalties), len(past.squares)))
    together = max(1, _CHUNK // max(1, inner * len(past.squares)))
    for block in blocks[1:]:
        path, shift = RidgePath(past, shrink=shrink), block.mean - past.mean
        moments = block.scatter + block.count * np.outer(shift[:inner], shift)
        errors += block.squares + block.count * shift[inner:] ** 2
        for first in range(0, len(penalties), together):
            some = slice(first, first + together)
            weights = path.weights(penalties[some, None, None])
            images = np.tensordot(weights, moments[:, :inner], axes=(1, 0)).mT
            errors[some] += np.sum(weights * (images - 2 * moments[:, inner:]), axis=1)
        past += block
    return errors


def fit_unordered(
    features: RealArray, targets: RealArray, ridge: float | None, *, standardized: bool = False
) -> tuple[Readout, RealArray]:
    """Return the readout for unordered rows and 2-D targets, and its leave-one-out predictions.

    ``standardized`` features never need a tiny penalty, which allows a faster method on the Gram
    matrix.
    """
    count, width = targets.shape
    least, mode = (_LEAST_ON_GRAM, "eigen") if standardized else (PENALTIES[0], "svd")
    penalties = np.unique(np.maximum(PENALTIES if ridge is None else ridge, least))
    # With a scorer, scikit-learn stores the left-out predictions and not their squared errors.
    options = {"scoring": "neg_mean_squared_error", "store_cv_results": True}
    model = RidgeCV(alphas := penalties * count, gcv_mode=mode, **options).fit(features, targets)
    weights, intercept = model.coef_.reshape(width, -1).T, np.ravel(model.intercept_)
    readout = Readout(weights[:0], weights, intercept, np.full(width, model.alpha_ / count))
    return readout, model.cv_results_[..., np.argmax(alphas == model.alpha_)].reshape(count, width)


def fit_linear(sums: Sums, *, shrink: bool) -> RealArray:
    """Return the weights of the linear columns.

    They are those of least squares. With ``shrink``, three or more columns get the ridge penalty
    with the least generalised cross-validation error; below three, shrinking gains nothing (Stein).
    """
    covariance = sums.scatter[: sums.linear] / sums.count
    variances, directions = np.linalg.eigh(covariance[:, : sums.linear])
    real = variances > 1e-12 * variances.max(initial=0)
    variances, directions = variances[real, None], directions[:, real]
    overlaps = directions.T @ covariance[:, len(sums.scatter) :]
    penalties = np.zeros(len(sums.squares))
    if shrink and len(variances) > 2:
        kept = variances.T / (variances.T + LINEAR_PENALTIES[:, None])
        explained = kept * (2 - kept) @ (overlaps**2 / variances)
        errors = np.maximum(sums.squares / sums.count - explained, 0)
        # Reserve a degree of freedom each for intercept and variance, so that no fit interpolates.
        spare = sums.count - 2 - kept.sum(axis=1)
        allowed = spare > 0
        best = np.argmin(errors[allowed] / spare[allowed, None] ** 2, axis=0)
        penalties = LINEAR_PENALTIES[allowed][best]
    return np.asarray(directions @ (overlaps / (variances + penalties)))


class RidgePath:
    """The weights for any penalty, from one eigendecomposition."""

    def __init__(self, sums: Sums, *, shrink: bool = False) -> None:
        linear, inner = sums.linear, len(sums.scatter)
        self._mean, self._linear = sums.mean, fit_linear(sums, shrink=shrink)
        covariance = sums.scatter[linear:] / sums.count
        variances, directions = np.linalg.eigh(covariance[:, linear:inner])
        # Features are of order 1, so a standard deviation below 1e-12 is rounding error.
        real = variances > max(1e-15 * variances[-1], 1e-24)
        self._variances, self._directions = variances[real, None], directions[:, real]
        left_over = covariance[:, inner:] - covariance[:, :linear] @ self._linear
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


@dataclass(frozen=True, eq=False)
class RidgeAccumulator:
    """The sums of a series that arrives in chunks, in constant memory."""

    blocks: tuple[Sums, ...]
    ridge: float | None

    def add(self, later: Sequence[Sums]) -> "RidgeAccumulator":
        """Return the accumulator with the sums of further rows."""
        blocks = [*self.blocks, *later]
        while len(blocks) > _MOST_BLOCKS:
            place = int(np.argmin([left.count + right.count for left, right in pairwise(blocks)]))
            blocks[place : place + 2] = [blocks[place] + blocks[place + 1]]
        return replace(self, blocks=tuple(blocks))

    @cached_property
    def readout(self) -> Readout:
        """The readout, computed on first use."""
        ends = np.cumsum([0, *(block.count for block in self.blocks)])
        cuts = {int(np.abs(ends - end).argmin()) for end in block_ends(int(ends[-1]))}
        groups = [reduce(add, self.blocks[a:b]) for a, b in pairwise(sorted(cuts))]
        return fit_readout(groups, self.ridge, shrink=True)
