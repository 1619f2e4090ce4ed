"""Chronological validation splits, which score all ridge penalties from one run."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np

from ..._checks import check_integer
from ..._typing import Mask, RealArray
from ...readout.ridge import PENALTIES, Sums, block_ends, block_sums, validation_errors

#: Fewer rows than this cannot be fitted on.
_FEWEST_ROWS = 10


def held_out(name: str, size: Any, steps: int) -> int:
    """Return the index of the first held-out row. ``size`` is a count or a fraction."""
    if isinstance(size, Integral):
        count = check_integer(name, size, 2)
    elif isinstance(size, Real) and 0 < float(size) < 1:
        count = max(2, round(float(size) * steps))
    else:
        raise ValueError(f"{name} must be a number of rows or a share in (0, 1), got {size!r}.")
    if steps - count < _FEWEST_ROWS:
        raise ValueError(
            f"{name}={size} leaves {max(0, steps - count)} of {steps} rows to fit on, and at least "
            f"{_FEWEST_ROWS} are needed. Hold out fewer, or pass a longer series."
        )
    return steps - count


def variances(name: str, targets: RealArray) -> RealArray:
    """Return each column's variance, by which its NMSE divides."""
    constant = np.ptp(targets, axis=0) <= 1e-14 * np.abs(targets).max(axis=0)
    if constant.any():
        raise ValueError(
            f"Target {np.argmax(constant)} is constant on the {len(targets)} {name} rows, so it "
            "has no NMSE. Hold out more rows, or drop it."
        )
    return np.asarray(targets.var(axis=0))


@dataclass(frozen=True, eq=False)
class Splits:
    """Consecutive blocks of rows. Each after the first is predicted from all that precede it.

    Attributes:
        ends: The rows at which the blocks begin and end, from 0.
        variances: The variance of each target on the validation rows.
    """

    ends: tuple[int, ...]
    variances: RealArray

    @classmethod
    def of(cls, targets: RealArray, used: Mask, validation: Any, splits: int) -> "Splits":
        """Cut the last ``validation`` rows of ``(steps, targets)`` into ``splits`` blocks."""
        first = held_out("validation", validation, len(targets))
        ends = block_ends(len(targets), first, check_integer("splits", splits))
        return cls(tuple(ends), variances("validation", targets[first:][used[first:]]))

    def check_washout(self, washout: int) -> None:
        """Refuse a washout that leaves nothing of the first block."""
        if washout >= self.ends[1]:
            raise ValueError(
                f"washout={washout} leaves none of the {self.ends[1]} rows before the validation "
                "rows to fit on. Use a smaller washout or validation, or a longer series."
            )

    def blocks(self, features: RealArray, targets: RealArray, used: Mask) -> list[Sums]:
        """Return the sums of each block's ``used`` rows."""
        return block_sums((features[:, :0], features, targets), used, self.ends)

    def best_penalty(
        self, blocks: Sequence[Sums], penalties: RealArray = PENALTIES
    ) -> dict[str, float]:
        """Return the ``ridge`` with the least ``nmse``, averaged over the targets."""
        penalties = np.sort(penalties)[::-1]  # of equals, the largest
        errors = validation_errors(blocks, penalties, shrink=True)
        rows = sum(block.count for block in blocks[1:])
        scores = np.mean(np.abs(errors) / self.variances, axis=1) / rows
        best = np.argmin(scores)
        return {"ridge": float(penalties[best]), "nmse": float(scores[best])}
