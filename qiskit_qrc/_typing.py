"""Type aliases shared by all packages."""

from collections.abc import Sequence
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

RealArray: TypeAlias = NDArray[np.float64]
ComplexArray: TypeAlias = NDArray[np.complex128]
Mask: TypeAlias = NDArray[np.bool_]
#: An array of any Array API namespace, on any device.
DeviceArray: TypeAlias = Any

#: One series (an array, nested lists, or a pandas or polars object), or a list of such series.
OneOrMoreSeries: TypeAlias = ArrayLike | Sequence[ArrayLike]
#: Whole sequences: a list of series, a 3-D array, or a table with a sequence in each row.
Sequences: TypeAlias = Sequence[ArrayLike] | ArrayLike
#: The numbers that stand for a missing value: detected automatically, listed, or none.
MissingValues: TypeAlias = Literal["auto"] | float | Sequence[float] | None
