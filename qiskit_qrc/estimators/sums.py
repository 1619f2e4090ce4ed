"""Means and scatter of rows, which is all that a linear readout needs of them."""

from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import Any

import numpy as np

from .._typing import RealArray

#: Entries that are centred at once: few enough to stay in the cache.
_BLOCK = 2**17


@dataclass(frozen=True, eq=False)
class Sums:
    """The count, mean and centred scatter ``Σ (x - mean)(x - mean)ᵀ`` of rows. They add."""

    count: int
    mean: RealArray
    scatter: RealArray

    @classmethod
    def of(cls, *columns: RealArray) -> "Sums":
        """Return the sums of 2-D arrays that stand side by side, without joining them whole."""
        width = sum(part.shape[1] for part in columns)
        length = max(2 * width, _BLOCK // width)
        starts = range(0, len(columns[0]), length)
        blocks = (np.hstack([part[first : first + length] for part in columns]) for first in starts)
        return reduce(add, map(cls._of_block, blocks))

    @classmethod
    def _of_block(cls, block: RealArray) -> "Sums":
        mean = np.ones(len(block)) @ block / len(block)
        block -= mean
        return cls(len(block), mean, block.T @ block)

    def select(self, columns: Any) -> "Sums":
        """Return the sums of some columns only."""
        return Sums(self.count, self.mean[columns], self.scatter[np.ix_(columns, columns)])

    def __add__(self, other: "Sums") -> "Sums":
        count, shift = self.count + other.count, other.mean - self.mean
        between = np.outer(shift, shift * (self.count * other.count / count))
        return Sums(
            count, self.mean + shift * (other.count / count), self.scatter + other.scatter + between
        )
