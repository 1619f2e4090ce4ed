"""The layout of a forecaster's data: later data must match it, and forecasts are given in it."""

from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..._typing import RealArray
from ...series.labels import Labels, is_dated
from ...series.tables import Rows, as_pandas, is_several, read_rows


class Columns(NamedTuple):
    """The ``shape`` of a row, and for pandas the column ``names`` and an empty ``time`` index."""

    shape: tuple[int, ...]
    names: Any = None
    time: Any = None

    @classmethod
    def of(cls, name: str, data: Any) -> "Columns":
        """Return the columns of ``data``, which later data must match."""
        width, data = read_rows(name, data).values.shape[1], as_pandas(data)
        if not isinstance(data, pd.DataFrame | pd.Series):
            return cls((width,) if np.ndim(data) == 2 else ())
        names = data.columns if data.ndim == 2 else pd.Index([data.name], dtype=object)
        return cls(data.shape[1:], names, data.index[:0].copy(deep=True))

    def read(self, name: str, data: Any) -> Rows:
        """Return checked rows of these columns."""
        rows, data, (width,) = read_rows(name, data), as_pandas(data), self.shape or (1,)
        named = isinstance(data, pd.DataFrame) and self.shape and self.names is not None
        if named and not data.columns.equals(self.names):
            raise ValueError(f"{name} must have the columns {list(self.names)}, in that order.")
        if rows.values.shape[1] != width:
            raise ValueError(f"{name} has {rows.values.shape[1]} channels, and needs {width}.")
        return rows

    def as_index(self, labels: Labels) -> Any:
        """Return labels as an index of the kind that the series had."""
        if is_dated(labels) and isinstance(self.time, pd.PeriodIndex):
            return pd.PeriodIndex(labels, freq=self.time.freq, name=labels.name)
        durations = is_dated(labels) and isinstance(self.time, pd.TimedeltaIndex)
        return labels - pd.Timestamp(0) if durations else labels

    def restore(self, values: RealArray, labels: Labels) -> Any:
        """Return rows ``(steps, channels)`` in the form that the series had."""
        if self.names is None:
            return values.reshape(-1, *self.shape)
        table = pd.DataFrame(values, self.as_index(labels), self.names)
        return table if self.shape else table.iloc[:, 0]


class Grouping(NamedTuple):
    """How series are held: alone, in a list or a dict, or in a table with ids ``by`` and ``time``.

    ``columns`` lists those of the two that were columns of the table, and not levels of its index.
    """

    kind: str = "one"
    by: Any = None
    time: Any = None
    columns: tuple[Any, ...] = ()

    @classmethod
    def of(cls, data: Any, by: Any, time: Any) -> "Grouping":
        """Return the grouping of ``data``."""
        if not (isinstance(by, Hashable) and isinstance(time, Hashable)):
            raise ValueError("by and time must each name one column. Join several ids into one.")
        if by is not None:
            if by == time:
                raise ValueError(f"by and time are both {by!r}. Name the ids and the dates.")
            names = getattr(as_pandas(data), "columns", ())
            return cls("table", by, time, tuple(each for each in (by, time) if each in names))
        if time is not None:
            raise ValueError("time= belongs to a table with by=. For one series, use set_index.")
        return cls("dict" if isinstance(data, Mapping) else "list" if is_several(data) else "one")

    def split(self, name: str, data: Any, count: int | None = None) -> dict[Any, Any]:
        """Return each series under its id. A list must hold ``count``, if that is given."""
        if self.kind == "one":
            return {0: data}
        if self.kind == "table":
            return self._split_table(name, as_pandas(data))
        if self.kind == "list" and is_several(data) and count in (None, len(data)):
            return dict(enumerate(data))
        if not isinstance(data, Mapping) or not data:
            raise ValueError(f"{name} must hold each series as in fit, or some in a dict by id.")
        return dict(data)

    def join(self, parts: dict[Any, Any]) -> Any:
        """Undo :meth:`split`."""
        if self.kind == "table":
            table = pd.concat(parts.values(), keys=pd.Index(parts, tupleize_cols=False))
            table.index.names = [self.by, table.index.names[1] if self.time is None else self.time]
            return table.reset_index(list(self.columns)) if self.columns else table
        several = parts if self.kind == "dict" else [*parts.values()]
        return parts[0] if self.kind == "one" else several

    def _split_table(self, name: str, table: Any) -> dict[Any, Any]:
        keys = [each for each in (self.by, self.time) if each is not None]
        levels = table.index.names if isinstance(table, pd.DataFrame | pd.Series) else ()
        if not all(key in levels or key in getattr(table, "columns", ()) for key in keys):
            raise ValueError(f"{name} must be a table with {keys} as columns or index levels.")
        if moved := [key for key in keys if key not in levels]:
            numbered = levels == [None] and table.index.dtype.kind in "iu"  # row numbers, not times
            table = table.set_index(moved, append=not numbered)
        if self.time is not None:
            table = table.droplevel([i for i, n in enumerate(table.index.names) if n not in keys])
        if not len(table) or table.index.get_level_values(self.by).hasnans:
            raise ValueError(f"{name} needs rows, each with an id in {self.by!r}.")
        parts = dict(iter(table.groupby(level=self.by, sort=False)))
        if table.index.nlevels == 1:
            return {key: part.reset_index(drop=True) for key, part in parts.items()}
        return {key: part.droplevel(self.by) for key, part in parts.items()}
