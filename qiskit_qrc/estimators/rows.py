"""Users' tables as checked numbers, with their dates."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.typing import DataFrameGroupBy, SeriesGroupBy
from sklearn.utils.validation import validate_data

from .._checks import as_floats, check_finite
from .._typing import RealArray
from .dates import Calendar, dates_of


@dataclass(frozen=True, eq=False)
class Rows:
    """Consecutive time steps: finite values ``(steps, channels)``, and rising dates or ``None``."""

    values: RealArray
    dates: pd.DatetimeIndex | None = None

    def __len__(self) -> int:
        return len(self.values)


def read_rows(estimator: Any, data: Any, *, name: str = "X", reset: bool = False) -> Rows:
    """Return checked rows. With ``reset`` the estimator records their channels, else must match."""
    return Rows(read_values(estimator, data, name=name, reset=reset), dates_of(name, data))


def read_values(estimator: Any, data: Any, *, name: str = "X", reset: bool = False) -> RealArray:
    """Return the values of :func:`read_rows`, whatever the index holds."""
    values: RealArray = validate_data(
        estimator, numeric(name, data), reset=reset, dtype=np.float64, ensure_all_finite=False
    )
    check_finite(name, values)
    return values


def listed(data: Rows | list[Rows]) -> list[Rows]:
    """Return one series or several as a list."""
    return [data] if isinstance(data, Rows) else data


def stacked(data: Rows | list[Rows]) -> RealArray:
    """Return a copy of the values of all series, one after another."""
    return np.vstack([rows.values for rows in listed(data)])


def is_several(data: Any) -> bool:
    """Whether ``data`` is several series: a list of 2-D arrays, or a 3-D array."""
    if isinstance(data, np.ndarray) and data.dtype != object:
        return data.ndim == 3
    if not isinstance(data, list | tuple | np.ndarray) or getattr(data, "ndim", 1) == 0:
        return False
    return len(data) > 0 and np.asarray(data[0], dtype=object).ndim == 2


def read_series(estimator: Any, data: Any, *, reset: bool = False) -> list[Rows]:
    """Return the checked rows of each of several series, whose channels must agree."""
    series = []
    for index, part in enumerate(data):
        with naming_series(index):
            first = reset and not index
            if not first and np.ndim(part) == 2 and np.shape(part)[1] != estimator.n_features_in_:
                raise ValueError(
                    f"it has {np.shape(part)[1]} channels, and {estimator.n_features_in_} are "
                    "expected. Each series must have shape (steps, channels); transpose one that "
                    "has its channels first."
                )
            rows = read_rows(estimator, part, reset=first)
            if rows.dates is not None:
                Calendar.of("X", rows.dates)
        series.append(rows)
    return series


@contextmanager
def naming_series(index: int) -> Iterator[None]:
    """Say which series an error is about."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"Series {index}: {error}") from None


def one_for_each(name: str, parts: Any, count: int) -> list[Any]:
    """Return ``parts`` as a list, which must have an entry for each of ``count`` series."""
    if not isinstance(parts, list | tuple | np.ndarray) or len(parts) != count:
        raise ValueError(f"X holds {count} series, so {name} must be a list with one for each.")
    return list(parts)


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


def numeric(name: str, data: Any) -> Any:
    """Name a column that holds no numbers, and keep a mask from being dropped."""
    if isinstance(data, Iterator | DataFrameGroupBy | SeriesGroupBy):
        raise ValueError(
            f"{name} must be an array, a list or a pandas table, got {type(data).__name__}. "
            "Collect it in a list first, as [rows for _, rows in groups] does for a groupby."
        )
    if isinstance(data, np.ma.MaskedArray | list | tuple):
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
