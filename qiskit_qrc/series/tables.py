"""Convert users' arrays, lists and tables to validated rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from pandas.api.typing import DataFrameGroupBy, SeriesGroupBy
from sklearn.utils.validation import check_array, validate_data

from .._checks import as_floats, check_finite, check_series, naming_series, one_for_each
from .._typing import Mask, RealArray
from .labels import Calendar, Labels, is_bare, is_dated, joined, labels_of

_BY_POSITION = "Align it with reindex(), or pass to_numpy() of it to pair the rows by position."
_FILL = (
    "Rows are consecutive time steps, so do not drop them. Fill them, as with ffill() or "
    "interpolate(). To leave them out of a fit instead, use fillna(-999) and missing_values=-999."
)
_DROP = "Drop those rows, or fill them, as with scikit-learn's SimpleImputer."


@dataclass(frozen=True, eq=False)
class Rows:
    """Consecutive time steps of one series.

    Attributes:
        values: Finite values of shape ``(steps, channels)``.
        labels: Their dates or numbers, or ``None``.
        coded: Which rows held a code for a missing value. Their values are interpolated.
        codes: The codes that were found, as ``(channel, value)``.
    """

    values: RealArray
    labels: Labels
    coded: Mask
    codes: frozenset[tuple[int, float]] = frozenset()

    @classmethod
    def of(cls, values: RealArray, labels: Labels = None) -> "Rows":
        """Return rows in which no code has been found."""
        return cls(values, labels, np.zeros(len(values), dtype=bool))

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: slice) -> "Rows":
        labels = None if self.labels is None else self.labels[rows]
        return Rows(self.values[rows], labels, self.coded[rows])

    def __add__(self, later: "Rows") -> "Rows":
        labels = joined(self.labels, later.labels)
        values, coded = np.vstack([self.values, later.values]), np.r_[self.coded, later.coded]
        return Rows(values, labels, coded, self.codes | later.codes)


def stacked(series: Sequence[Rows]) -> RealArray:
    """Return the values of all series, one after another."""
    return series[0].values if len(series) == 1 else np.vstack([rows.values for rows in series])


def is_several(data: Any) -> bool:
    """Whether ``data`` is several series: a list of arrays or tables, or a 3-D array."""
    if isinstance(data, np.ndarray) and (data.dtype != object or data.ndim != 1):
        return data.ndim == 3
    if not isinstance(data, list | tuple | np.ndarray) or not len(data):
        return False
    if isinstance(data[0], list | tuple):
        return np.asarray(data[0], dtype=object).ndim == 2
    return len(getattr(data[0], "shape", ())) > 0


def read_table(
    estimator: Any, name: str, data: Any, *, reset: bool = False, ordered: bool = False
) -> RealArray:
    """Return finite values. Their columns are recorded with ``reset``, and else must match.

    ``ordered`` says that the rows are consecutive time steps, which changes the advice on NaN.
    """
    plain = type(data) is np.ndarray and data.dtype == float and data.size and not reset
    plain = plain and data.shape[1:] == (estimator.n_features_in_,)
    values = data
    if not plain or hasattr(estimator, "feature_names_in_"):
        if len(shape := getattr(data := numeric(name, data), "shape", ())) == 1:
            raise ValueError(
                f"{name} must be 2-D, even for one column, got shape {shape}. Reshape your data: "
                f"{name}.to_frame() or np.reshape({name}, (-1, 1)) is one column, and "
                f"np.reshape({name}, (1, -1)) is one row."
            )
        values = validate_data(estimator, data, reset=reset, dtype=float, ensure_all_finite=False)
    if not np.isfinite(values).all():
        if ordered:
            labels_of(name, data)  # report unsorted rows first: filling those gives wrong values
        check_finite(name, values, _FILL if ordered else _DROP, data)
    return np.asarray(values)


def read_stretch(estimator: Any, name: str, data: Any, *, reset: bool = False) -> Rows:
    """Return one series with its labels, validated by :func:`read_table`."""
    values = read_table(estimator, name, data, reset=reset, ordered=True)
    return Rows.of(values, labels_of(name, data))


def read_rows(name: str, data: Any) -> Rows:
    """Return one series of shape ``(steps,)`` or ``(steps, channels)``, or a single number."""
    if is_several(data):
        raise ValueError(
            f"{name} holds several series, and must be one series of shape (steps,) or (steps, "
            f"channels). For a list of rows pass np.array({name})."
        )
    table = [data] if np.isscalar(data) else numeric(name, data)
    labels = labels_of(name, data)  # report unsorted rows before NaN, as in read_table
    return Rows.of(check_series(name, table, _FILL), labels)


def read_series(estimator: Any, X: Any, *, reset: bool = False) -> list[Rows]:
    """Return the one or more series in ``X``, each validated by :func:`read_table`."""
    if not is_several(X):
        return [read_stretch(estimator, "X", X, reset=reset)]
    if all(np.shape(part) == (1 if reset else estimator.n_features_in_,) for part in X):
        raise ValueError(
            "X is a list of arrays, which is read as several series, but each looks like one row. "
            "For the rows of one series, pass np.array(X)."
        )
    return read_sequences(estimator, X, reset=reset)


def read_sequences(estimator: Any, X: Any, *, reset: bool = False) -> list[Rows]:
    """Return several series with the same channels, each without its trailing NaN padding."""
    series: list[Rows] = []
    for index, part in enumerate(X):
        with naming_series(index):
            if np.ndim(part := numeric("X", part)) == 1:  # a Series' name is not a channel name
                part = part.to_frame(0) if isinstance(part, pd.Series) else part[:, None]
            if np.ndim(part) == 2:
                if (index or not reset) and part.shape[1] != estimator.n_features_in_:
                    raise ValueError(
                        f"it has {part.shape[1]} channels, and {estimator.n_features_in_} are "
                        "expected. The axes of each series must be (steps, channels)."
                    )
                filled = np.flatnonzero(~np.asarray(pd.isna(part)).all(axis=1))
                part = _head(part, filled[-1] + 1) if len(filled) else part
            series.append(read_stretch(estimator, "X", part, reset=reset and not index))
            Calendar().check("X", series[-1].labels)
    if reset:
        check_axes("X", X[0], max(map(len, series)), estimator.n_features_in_)
    return series


def check_axes(name: str, series: Any, steps: int, channels: int) -> None:
    """Raise for an array with more channels than steps. A table with named columns is exempt."""
    if channels > steps and not hasattr(series, "columns"):
        raise ValueError(
            f"{name} has {steps} steps of {channels} channels, and is probably transposed: its "
            "last axes must be (steps, channels). If channels come first, as in aeon, pass "
            f"np.swapaxes({name}, -1, -2). If the shape is right, pass each series as a DataFrame."
        )


def read_targets(y: Any, steps: int, *, ordered: bool = False) -> Rows:
    """Return finite targets of shape ``(steps, targets)``, without their labels."""
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    options = {"ensure_2d": False, "ensure_all_finite": False, "input_name": "y"}
    if len(values := check_array(numeric("y", y), dtype=np.float64, **options)) != steps:
        raise ValueError(
            f"X has {steps} rows and y has {len(values)}: inconsistent numbers of samples. Row k "
            "of y is the target once row k of X has been seen."
        )
    check_finite("y", values, _FILL if ordered else _DROP, y)
    return Rows.of(values.reshape(steps, -1))


def read_pairs(estimator: Any, X: Any, y: Any, *, reset: bool) -> tuple[list[Rows], list[Rows]]:
    """Return the series of ``X`` and their targets. A single unlabelled ``X`` takes y's labels."""
    series, targets = read_series(estimator, X, reset=reset), []
    if not is_several(X):
        targets.append(read_targets(y, len(series[0]), ordered=True))
        return [paired(series[0], "y", labels_of("y", y))], targets
    for index, (rows, part) in enumerate(zip(series, one_for_each("y", y, len(X)), strict=True)):
        with naming_series(index):
            if not np.ndim(part):
                raise ValueError(
                    "y must have a row for each step. For one label per series, use "
                    "ReservoirClassifier. If X is a list of rows, pass np.array(X)."
                )
            part = _head(part, len(rows)) if len(part) == len(X[index]) else part
            targets.append(read_targets(part, len(rows), ordered=True))
            paired(rows, "y", labels_of("y", part))
            if targets[-1].values.shape[1] != targets[0].values.shape[1]:
                raise ValueError("y must have the same columns as in series 0.")
    return series, targets


def paired(rows: Rows, name: str, labels: Labels, *, may_lead: bool = True) -> Rows:
    """Check the labels of data that are paired with ``rows`` by position, and return ``rows``.

    Unlabelled rows take those labels. With ``may_lead`` the labels may be later than those of
    ``rows``, as for ``X = series[:-1]`` and ``y = series[1:]``.
    """
    if labels is None or (rows.labels is not None and labels.equals(rows.labels)):
        return rows
    Calendar.of(name, labels, calendar := Calendar.of("X", rows.labels))  # checks the spacing
    if is_bare(rows.labels):  # overlapping row numbers come from the same table, so ignore them
        overlap = rows.labels is not None and not is_dated(labels) and labels[0] < len(rows)
        return rows if overlap else replace(rows, labels=labels)
    own, other = joined(rows.labels[:1], labels[:1]) if calendar.reads(labels) else (0, 0)
    if other < own or (other > own and not may_lead):
        raise ValueError(
            f"{name} begins at {other}, but the rows that it is paired with begin at {own}. "
            f"{_BY_POSITION}"
        )
    return rows


def check_same_order(y: Any, X: Any) -> None:
    """Raise if ``y`` has the index of ``X`` in another order, since rows are paired by position."""
    if isinstance(y, pd.DataFrame | pd.Series) and isinstance(X, pd.DataFrame | pd.Series):
        comparable = y.index.is_unique and X.index.is_unique and not y.index.equals(X.index)
        if comparable and y.index.isin(X.index).all():
            raise ValueError(f"y has the index of X, in another order. {_BY_POSITION}")


def as_pandas(data: Any) -> Any:
    """Convert a table or column of another library, such as polars, to pandas."""
    if isinstance(data, np.ndarray | pd.DataFrame | pd.Series):
        return data
    foreign = nw.from_native(data, eager_only=True, allow_series=True, pass_through=True)
    if isinstance(foreign, nw.DataFrame):
        return pd.DataFrame({each.name: each.to_numpy() for each in foreign.iter_columns()})
    return pd.Series(foreign.to_numpy()) if isinstance(foreign, nw.Series) else data


def numeric(name: str, data: Any) -> Any:
    """Return numeric data with masked entries as NaN. The error names any non-numeric column."""
    if isinstance(data, Iterator | DataFrameGroupBy | SeriesGroupBy):
        raise ValueError(f"{name} is a {type(data).__name__}. Collect its tables in a list first.")
    if isinstance(data, np.ma.MaskedArray | list | tuple):
        return as_floats(name, data)
    if not isinstance(data := as_pandas(data), pd.DataFrame | pd.Series):
        return data
    if all(map(pd.api.types.is_numeric_dtype, (table := pd.DataFrame(data)).dtypes)):
        return data
    for label, column in table.items():
        entries = column.dropna().astype(object)
        text = entries[pd.to_numeric(entries, errors="coerce").isna() | (column.dtype.kind in "mM")]
        if len(text):
            raise ValueError(
                f"{name} has a column that is not numeric: {label!r} holds {text.iloc[0]!r}. Drop "
                "or encode it; move dates into a pandas index with set_index."
            )
    return data.astype(object).fillna(np.nan)


def _head(data: Any, steps: int) -> Any:
    return getattr(data, "iloc", data)[:steps]
