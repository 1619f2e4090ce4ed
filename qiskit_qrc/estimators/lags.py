"""What the forecaster decides before any reservoir runs: differences, and the number of lags."""

import numpy as np
from numpy.typing import NDArray
from sklearn.feature_selection import r_regression

from .._typing import RealArray
from .outliers import saturate_outliers

#: A year of weeks and a little more.
_MOST_LAGS = 56
_MOST_COLUMNS = 128
#: The order is judged on this many last rows.
_ORDER_ROWS = 5000


def drifts(values: RealArray) -> NDArray[np.bool_]:
    """Return, for each channel, whether it trends, so that its future will leave its past range.

    That is when a straight line explains a third of its variance, or when a fifth of its last rows
    lie outside the range of the first 70%.
    """
    values = saturate_outliers(values)[0][:: 1 + len(values) // 100_000]
    cut = max(1, round(0.7 * len(values)))
    early, late = values[:cut], values[cut:]
    outside = (late < early.min(axis=0)) | (late > early.max(axis=0))
    line = r_regression(values - values[0], np.arange(len(values), dtype=float)) ** 2
    return np.asarray((line > 1 / 3) | (outside.sum(axis=0) > max(2, len(late) / 5)))


def lagged(rows: RealArray, lags: int) -> RealArray:
    """Return ``[row k, row k-1, …, row k-lags+1]`` for each row k that has so many before it."""
    if not lags:
        return rows[:, :0]
    windows = np.lib.stride_tricks.sliding_window_view(rows, lags, axis=0)
    return windows[:, :, ::-1].swapaxes(1, 2).reshape(len(windows), -1)


def choose_lags(inputs: RealArray, targets: RealArray) -> int:
    """Return the order of the linear model with the best Hannan-Quinn criterion."""
    inputs, targets = inputs[-_ORDER_ROWS:], targets[-_ORDER_ROWS:]
    width = inputs.shape[1]
    most = min(_MOST_LAGS, _MOST_COLUMNS // width, len(inputs) // (5 * width))
    if most < 2:  # with fewer than five rows for each weight, least squares is wild
        return int(len(inputs) >= 5 * width)
    columns = np.hstack([lagged(inputs, most), targets[most - 1 :]])
    columns -= columns.mean(axis=0)
    # In a QR factorisation, the rows from j on hold what the first j columns leave unexplained.
    squares = np.asarray(np.linalg.qr(columns, mode="r"))[:, most * width :] ** 2
    left_over = np.cumsum(squares[::-1], axis=0)[::-1]
    sizes, count = width * np.arange(1, most + 1), len(columns)
    floor = 1e-12 * left_over[0] + np.finfo(float).tiny
    fit = count * np.log(left_over[sizes] + floor).mean(axis=1)
    cost = 2 * max(1, np.log(np.log(count))) * (sizes + 2)
    return int(np.argmin(fit + cost * count / (count - sizes - 3))) + 1  # corrected for few rows
