"""A forecaster's series: its numbers, its labels, and the index that continues it."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from .._checks import check_series
from .._typing import RealArray
from .dates import Calendar, dates_of
from .indexes import index_of
from .rows import Rows, is_several, numeric
from .targets import check_size


@dataclass(frozen=True, eq=False)
class Columns:
    """The channels of a series as the user gave them, which later ones must match.

    Attributes:
        width: The number of channels.
        flat: Whether the series was 1-D.
        labels: Its pandas column names, or ``None`` if it was no pandas object.
    """

    width: int
    flat: bool
    labels: "pd.Index[Any] | None"

    @classmethod
    def of(cls, name: str, data: Any) -> "Columns":
        """Return the channels of ``data``."""
        width, labels = _values(name, data).shape[1], None
        if isinstance(data, pd.Series | pd.DataFrame):
            labels = data.columns if data.ndim == 2 else pd.Index([data.name], dtype=object)
        return cls(width, np.ndim(data) == 1, labels)

    def read(self, name: str, data: Any) -> Rows:
        """Return checked rows of these channels."""
        values = _values(name, data)
        if values.shape[1] != self.width:
            raise ValueError(
                f"{name} has {values.shape[1]} channels, and the forecaster was fitted on "
                f"{self.width}. Pass shape (steps, {self.width})."
            )
        named = isinstance(data, pd.DataFrame) and not self.flat
        if named and self.labels is not None and not data.columns.equals(self.labels):
            raise ValueError(
                f"{name} has the columns {list(data.columns)}, and the forecaster was fitted on "
                f"{list(self.labels)}. Select those, in that order."
            )
        return Rows(values, dates_of(name, data))

    def label(self, values: RealArray, index: "pd.Index[Any]") -> Any:
        """Return rows ``(steps, channels)`` in the form that the series had."""
        if self.labels is None:
            return values[:, 0] if self.flat else values
        if self.flat:
            return pd.Series(values[:, 0], index, name=self.labels[0])
        return pd.DataFrame(values, index, self.labels)


@dataclass(frozen=True, eq=False)
class Layout:
    """The channels of a series and of its exogenous inputs, which stand side by side in a table."""

    series: Columns
    exog: Columns | None

    @classmethod
    def of(cls, series: Any, exog: Any) -> "Layout":
        """Return the layout of the training data."""
        return cls(Columns.of("series", series), None if exog is None else Columns.of("exog", exog))

    def read(self, name: str, series: Any, exog: Any) -> Rows:
        """Return the checked table."""
        rows = self.series.read(name, series)
        check_size(name, rows.values, whole=False)
        extra = self.read_exog(exog, len(rows), f"each row of {name}")
        if not (rows.dates is None or extra.dates is None or (rows.dates == extra.dates).all()):
            raise ValueError(f"exog must have the dates of {name}. Align them with reindex.")
        return replace(rows, values=np.hstack([rows.values, extra.values]))

    def read_exog(self, exog: Any, steps: int, rows_for: str) -> Rows:
        """Return ``steps`` checked rows of the exogenous channels, of which there may be none."""
        if self.exog is None:
            if exog is not None:
                raise ValueError("The forecaster was fitted without exog. Refit it with them.")
            return Rows(np.empty((steps, 0)))
        rows = Rows(np.empty((0, 0))) if exog is None else self.exog.read("exog", exog)
        if len(rows) != steps:
            raise ValueError(f"exog needs a row for {rows_for}, which is {steps}, got {len(rows)}.")
        return rows


@dataclass(frozen=True, eq=False)
class Clock:
    """The last label of an index, and the step to the next.

    Attributes:
        last: An index of that one label.
        step: An offset for dates, or a number.
        calendar: The last date as a calendar, if the labels are dates.
    """

    last: "pd.Index[Any]"
    step: Any
    calendar: Calendar | None

    @classmethod
    def of(cls, name: str, data: Any, rows: Rows, step: Any = None) -> "Clock":
        """Return the clock at the end of a series. Rows that have no labels are counted from 0."""
        index = index_of(data)
        if rows.dates is not None:
            step = step or Calendar.of(name, rows.dates).step
            if step is None:
                raise ValueError(f"{name} has one date, which gives no step. Pass more rows.")
            if not isinstance(index, pd.PeriodIndex | pd.TimedeltaIndex):
                index = rows.dates
            return cls(index[-1:], step, Calendar(rows.dates[-1:], step))
        if index is not None and pd.api.types.is_any_real_numeric_dtype(index):
            gaps = np.diff(index.to_numpy()) if len(index) > 1 else np.ones(1, dtype=int)
            if gaps[0] > 0 and np.allclose(gaps, gaps[0], rtol=1e-6, atol=0):
                return cls(index[-1:], gaps[0], None)
        return cls(pd.Index([len(rows) - 1]), 1, None)

    def labels(self, steps: int) -> "pd.Index[Any]":
        """Return the last label and the ``steps`` after it."""
        last = self.last
        if self.calendar is None:
            numbers: RealArray = last[0] + self.step * np.arange(steps + 1)
            return pd.Index(numbers, name=last.name)
        dates = pd.date_range(self.calendar.dates[0], periods=steps + 1, freq=self.step)
        if isinstance(last, pd.PeriodIndex):
            return pd.PeriodIndex(dates, freq=last.freq, name=last.name)
        if isinstance(last, pd.TimedeltaIndex):
            return (dates - pd.Timestamp(0)).rename(last.name)
        return dates.rename(last.name)

    def after(self, steps: int) -> "Clock":
        """Return the clock so many rows later."""
        last = self.labels(steps)[-1:]
        dates = dates_of("the index", pd.Series(0, last))
        return Clock(last, self.step, None if dates is None else Calendar(dates, self.step))

    def check_follows(self, name: str, rows: Rows) -> None:
        """Refuse dated rows that do not begin directly after the last label."""
        if rows.dates is None:
            return
        if self.calendar is None:
            Calendar.of(name, rows.dates)
        elif self.calendar.position(name, rows.dates) != 1:
            raise ValueError(
                f"{name} begins on {rows.dates[0]}, but the series so far ends on "
                f"{self.calendar.dates[0]}. Pass the rows that directly follow it."
            )


def _values(name: str, data: Any) -> RealArray:
    if is_several(data):
        raise ValueError(
            f"{name} must be one series of shape (steps,) or (steps, channels). To learn from "
            "several, give ReservoirRegressor a list."
        )
    return check_series(name, [data] if np.isscalar(data) else numeric(name, data))
