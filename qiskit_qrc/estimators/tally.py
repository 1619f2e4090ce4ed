"""The sums of a series that arrives in parts, in a fixed amount of memory."""

from dataclasses import dataclass, replace
from functools import cached_property, reduce
from itertools import pairwise
from operator import add

import numpy as np
from sklearn.exceptions import NotFittedError

from .._typing import RealArray
from .readout import Readout, block_ends, chronological_sums, fit_readout
from .sums import Sums
from .targets import check_size

#: So many blocks place each end of a validation block within a few percent of the series.
_MOST_BLOCKS = 32


@dataclass(frozen=True, eq=False)
class Tally:
    """Sums over consecutive blocks of rows, with the arguments of ``fit_readout``."""

    linear: int
    targets: int
    ridge: float | None
    blocks: tuple[Sums, ...] = ()

    def add(self, *columns: RealArray) -> "Tally":
        """Return the tally with further rows of linear columns, features and targets."""
        blocks = [*self.blocks, *chronological_sums(*columns)]
        while len(blocks) > _MOST_BLOCKS:
            place = int(np.argmin([left.count + right.count for left, right in pairwise(blocks)]))
            blocks[place : place + 2] = [blocks[place] + blocks[place + 1]]
        return replace(self, blocks=tuple(blocks))

    @cached_property
    def readout(self) -> Readout:
        """The readout, which is solved for when it is first needed."""
        if not self.blocks:
            raise NotFittedError("All rows so far fell in the washout. Pass more to partial_fit.")
        last = slice(-self.targets, None)
        sizes = [
            abs(b.mean[last]) + np.sqrt(b.scatter.diagonal()[last] / b.count) for b in self.blocks
        ]
        check_size("y", np.array(sizes))
        ends = np.cumsum([0, *(block.count for block in self.blocks)])
        cuts = {int(np.abs(ends - end).argmin()) for end in block_ends(int(ends[-1]))}
        groups = [reduce(add, self.blocks[a:b]) for a, b in pairwise(sorted(cuts))]
        return fit_readout(groups, self.linear, self.targets, self.ridge, shrink=True)
