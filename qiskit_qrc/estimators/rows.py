"""Users' tables as checked numbers, with their dates."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_array, validate_data

from .._checks import as_floats, check_finite
from .._typing import RealArray
from .dates import dates_of


@dataclass(frozen=True, eq=False)
class Rows:
    """Consecutive time steps: finite values ``(steps, channels)``, and rising dates or ``None``."""

    values: RealArray
    dates: pd.DatetimeIndex | None = None

    def __len__(self) -> int:
        return len(self.values)


def read_rows(estimator: Any, data: Any, *, name: str = "X", reset: bool = False) -> Rows:
    """Return checked rows. With ``reset`` the estimator records their channels, else must match."""
    values = validate_data(
        estimator, _numeric(name, data), reset=reset, dtype=np.float64, ensure_all_finite=False
    )
    check_finite(name, values)
    return Rows(values, dates_of(name, data))


def read_history(estimator: Any, history: Any) -> Rows | None:
    """Return the rows of ``history=``, which may be empty."""
    if history is None:
        return None
    if np.ndim(history) and not len(history):
        return Rows(np.empty((0, estimator.n_features_in_)))
    try:
        return read_rows(estimator, history, name="history")
    except ValueError as error:
        raise ValueError(
            f"history must be earlier rows of the same channels as X. {error}"
        ) from None


def read_targets(estimator: Any, targets: Any, steps: int) -> RealArray:
    """Return finite targets of shape ``(steps,)`` or ``(steps, targets)``."""
    if targets is None:
        raise ValueError(
            f"{type(estimator).__name__} requires y to be passed, but the target y is None."
        )
    values: RealArray = check_array(
        _numeric("y", targets),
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
    return values


def _numeric(name: str, data: Any) -> Any:
    """Name a column that holds no numbers, and keep a mask from being dropped."""
    if isinstance(data, np.ma.MaskedArray):
        return as_floats(name, data)
    if isinstance(data, pd.DataFrame | pd.Series):
        table = pd.DataFrame(data)
        for place, dtype in enumerate(table.dtypes):
            if pd.api.types.is_numeric_dtype(dtype):
                continue
            column = table.iloc[:, place].dropna().astype(object)
            text = column[pd.to_numeric(column, errors="coerce").isna()]
            if len(text) or dtype.kind in "mM":
                example = (text if len(text) else column).head(1).tolist()
                raise ValueError(
                    f"{name} has a column that is not numeric: {table.columns[place]!r} holds "
                    f"{example}. Drop or encode it; move dates into the index with set_index."
                )
        if any(dtype == object for dtype in table.dtypes):  # noqa: E721
            return data.astype(object).fillna(np.nan)
    return data
