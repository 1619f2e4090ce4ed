"""The few extreme values that would decide a range, or a fit by least squares, on their own."""

import numpy as np
from numpy.typing import NDArray

from .._checks import name_rows
from .._typing import RealArray
from .warning import warn

#: So few rows at either end of a channel, of so many or more, are outliers if they lie this many
#: times the width of the rest beyond it. More of them are events that a readout can learn from.
_MOST_OUTLIERS, _FEWEST_ROWS, _FAR = 3, 50, 10


def saturate_outliers(values: RealArray) -> tuple[RealArray, NDArray[np.bool_]]:
    """Return ``(steps, channels)`` with its outliers moved to the edge of the rest, and a mask."""
    if len(values) < _FEWEST_ROWS:
        return values, np.zeros(values.shape, dtype=bool)
    ranks = [_MOST_OUTLIERS, -1 - _MOST_OUTLIERS]
    low, high = np.partition(values, ranks, axis=0)[ranks]
    with np.errstate(over="ignore"):
        # Beside a channel that is otherwise constant, any value would be far.
        reach = np.where(high - low > 2e-14 * np.abs(high), _FAR * (high - low), np.inf)
        far = (values < low - reach) | (values > high + reach)
    return (np.where(far, np.clip(values, low, high), values) if far.any() else values), far


def warn_of_outliers(name: str, far: NDArray[np.bool_], outcome: str) -> None:
    """Name the rows of a mask ``(steps, channels)``, if there are any."""
    if far.any():
        warn(
            f"{name} {np.argmax(far.any(axis=0))} has outliers far beyond all its other values, at "
            f"about {name_rows(np.flatnonzero(far.any(axis=1)))}. {outcome} If they are codes for "
            "missing values, fill them in."
        )


def without(rows: NDArray[np.bool_], *columns: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return the arrays less the marked rows, without a copy if there are none."""
    return tuple(part[~rows] for part in columns) if rows.any() else columns
