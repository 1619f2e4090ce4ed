"""Users' targets as checked numbers, paired with the rows of ``X``."""

from typing import Any

import numpy as np
from sklearn.utils.validation import check_array

from .._checks import check_finite
from .._typing import RealArray
from .dates import check_targets_follow
from .outliers import saturate_outliers, warn_of_outliers
from .rows import Rows, naming_series, numeric, one_for_each

#: Within this factor of 1, squares and their sums neither overflow nor vanish.
EXTREME = 1e100


def read_targets(estimator: Any, targets: Any, steps: int) -> RealArray:
    """Return finite targets of shape ``(steps,)`` or ``(steps, targets)``."""
    if targets is None:
        raise ValueError(
            f"{type(estimator).__name__} requires y to be passed, but the target y is None."
        )
    values: RealArray = check_array(
        numeric("y", targets),
        dtype=np.float64,
        ensure_2d=False,
        ensure_all_finite=False,
        input_name="y",
    )
    if len(values) != steps:
        raise ValueError(
            f"X has {steps} rows and y has {len(values)}: inconsistent numbers of samples. Row k "
            "of y is the target once row k of X has been seen."
        )
    check_finite("y", values)
    check_size("y", values, whole=False)
    return values


def read_series_targets(estimator: Any, X: Any, data: Rows | list[Rows], y: Any) -> list[RealArray]:
    """Return the targets of each series of ``X``, which was read as ``data``."""
    if isinstance(data, Rows):
        check_targets_follow(y, X)
        return [read_targets(estimator, y, len(data))]
    targets: list[RealArray] = []
    for index, part in enumerate(one_for_each("y", y, len(data))):
        with naming_series(index):
            if not np.ndim(part):
                raise ValueError(
                    "y must have a row for each step. For one label a series, use "
                    "ReservoirClassifier."
                )
            targets += read_series_targets(estimator, X[index], data[index], part)
            if targets[-1].shape[1:] != targets[0].shape[1:]:
                raise ValueError("y must have the same columns as in series 0.")
    return targets


def as_columns(targets: RealArray) -> RealArray:
    """Return targets of shape ``(steps, targets)``."""
    return targets.reshape(len(targets), -1)


def check_size(name: str, values: RealArray, *, whole: bool = True) -> None:
    """Refuse columns whose squares overflow or, if these are all their rows, vanish."""
    for size in np.abs(as_columns(values)).max(axis=0):
        if size > EXTREME or (whole and 0 < size < 1 / EXTREME):
            raise ValueError(
                f"{name} has a column whose largest value is of size {size:.3g}, and squared "
                f"errors need one from {1 / EXTREME:g} to {EXTREME:g}. Change its unit, or fill "
                "in any codes for missing values."
            )


def check_fittable(targets: RealArray, *, whole: bool = True) -> None:
    """Check the size of training targets ``(steps, targets)``, and name their outliers."""
    check_size("y", targets, whole=whole)
    warn_of_outliers("Target", saturate_outliers(targets)[1], "They will dominate the fit.")
