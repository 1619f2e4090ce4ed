"""Split a run over the parts and copies of a reservoir, and join the results."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._typing import RealArray
from ..reservoirs import Reservoir
from .state import ReservoirResult, ReservoirState


@dataclass(frozen=True, eq=False)
class Division:
    """Splits inputs among the parts, concatenates their features, and averages over copies."""

    reservoir: Reservoir
    copies: int = 1

    @property
    def parts(self) -> list[Reservoir]:
        """All the parts of the first copy, then those of the next."""
        return self.reservoir.parts * self.copies

    def split(self, inputs: NDArray[Any]) -> list[NDArray[Any]]:
        """Return the input channels of each part."""
        return self.reservoir.split(inputs) * self.copies

    def join(self, features: Sequence[RealArray]) -> RealArray:
        """Return the reservoir's features from those of the parts."""
        joined = np.concatenate(features, axis=1)
        return joined if self.copies == 1 else joined.reshape(len(joined), self.copies, -1).mean(1)

    def result(self, results: Sequence[ReservoirResult], names: tuple[str, ...]) -> ReservoirResult:
        """Return the reservoir's result from those of the parts."""
        state = ReservoirState(parts=tuple(each.state for each in results))
        return ReservoirResult(self.join([each.features for each in results]), names, state)
