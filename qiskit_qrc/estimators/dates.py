"""Dates on rows: whether they are consecutive, and where they lie against the training series."""

import re
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from .._checks import name_rows

_REMEDY = "or drop the dates with reset_index(drop=True) if the rows are consecutive as they stand"


def dates_of(name: str, data: Any) -> pd.DatetimeIndex | None:
    """Return the rising dates in the index of a pandas object, or ``None`` if it has none."""
    index = data.index if isinstance(data, pd.DataFrame | pd.Series) else None
    if isinstance(index, pd.PeriodIndex):
        index = index.to_timestamp()
    elif isinstance(index, pd.TimedeltaIndex):
        index = pd.Timestamp(0) + index
    elif index is not None and index.inferred_type in ("date", "datetime"):
        index = pd.to_datetime(index, utc=getattr(index[0], "tzinfo", None) is not None)
    elif index is not None and _holds_iso_dates(index):  # as read_csv leaves them
        zoned = pd.Timestamp(index[0]).tz is not None
        index = pd.to_datetime(index, format="ISO8601", errors="coerce", utc=zoned)
    if not isinstance(index, pd.DatetimeIndex):
        return None
    if index.hasnans:
        raise ValueError(f"{name} has no date in {name_rows(np.flatnonzero(index.isna()))}.")
    for wrong, fault, remedy in (
        (index[1:] < index[:-1], "out of order", "Sort the rows with sort_index()"),
        (
            index[1:] == index[:-1],
            "doubled",
            "Keep one row a date, as groupby(level=0).mean() does",
        ),
    ):
        if wrong.any():
            raise ValueError(f"{name} has dates {fault} in {_rows(index, wrong)}. {remedy}.")
    return index


@dataclass(frozen=True, eq=False)
class Calendar:
    """Evenly spaced dates. Months, quarters, years and business days count as even.

    Attributes:
        dates: The dates.
        step: The offset from each to the next; unknown for a single row.
    """

    dates: pd.DatetimeIndex
    step: pd.offsets.BaseOffset | None

    @classmethod
    def of(cls, name: str, dates: pd.DatetimeIndex) -> "Calendar":
        """Return the calendar of rising dates, or name the rows at which their spacing changes."""
        # A prefix supplies the candidates, so that an error can point at the first uneven row.
        candidates = [dates.freq, *(_infer_step(dates[:count]) for count in (None, 64, 8, 3, 2))]
        if len(dates) > 2:  # pandas infers no half months
            candidates += [pd.offsets.SemiMonthBegin(), pd.offsets.SemiMonthEnd()]
        misses = []
        for step in filter(None, candidates):
            misses.append((_off_step(dates, step), step))
            if not misses[-1][0].any():
                return cls(dates, step)
        if not misses:
            return cls(dates, None)
        wrong, step = min(misses, key=lambda miss: int(miss[0].sum()))
        raise ValueError(
            f"{name} has unevenly spaced dates: the step is {step.freqstr}, except before "
            f"{_rows(dates, wrong)}. Fill the gaps, as asfreq(...).interpolate() does, {_REMEDY}."
        )

    def position(self, name: str, dates: pd.DatetimeIndex) -> int | None:
        """Return the row of this calendar at which ``dates`` begin, or ``None`` if there is none.

        Dates that directly follow the calendar begin at ``len(self.dates)``.
        """
        if (dates.tz is None) != (self.dates.tz is None):
            raise ValueError(
                f"{name} and the training rows must both have a time zone, or neither. Use "
                "tz_localize."
            )
        dates = dates if dates.tz is None else dates.tz_convert(self.dates.tz)
        if self.step is not None and (wrong := _off_step(dates, self.step)).any():
            raise ValueError(
                f"{name} has dates that are not {self.step.freqstr} apart, as the training rows "
                f"were, before {_rows(dates, wrong)}. Resample them, {_REMEDY}."
            )
        row = int(self.dates.searchsorted(dates[0]))
        if row < len(self.dates):
            return row if self.dates[row] == dates[0] else None
        return row if self.step is not None and self.dates[-1] + self.step == dates[0] else None


def _holds_iso_dates(index: "pd.Index[Any]") -> bool:
    if index.inferred_type != "string" or not len(index):
        return False
    return re.fullmatch(r"\d{4}-(0\d|1[012])(-\d\d([ T]\d.*)?)?", str(index[0])) is not None


def _infer_step(dates: pd.DatetimeIndex) -> pd.offsets.BaseOffset | None:
    if len(dates) < 2:
        return None
    months = 12 * (dates[1].year - dates[0].year) + dates[1].month - dates[0].month
    alias = pd.infer_freq(dates) if len(dates) > 2 else None
    if months and (dates.day == dates[0].day).all() and (alias is None or alias.endswith("D")):
        return pd.DateOffset(months=months)  # such as each 15th, for which pandas has no alias
    if len(dates) == 2:
        return (
            pd.offsets.MonthEnd(months)
            if months and dates.is_month_end.all()
            else pd.tseries.frequencies.to_offset(dates[1] - dates[0])
        )
    return None if alias is None else pd.tseries.frequencies.to_offset(alias)


def _off_step(dates: pd.DatetimeIndex, step: pd.offsets.BaseOffset) -> np.ndarray:
    """Return, for each date after the first, whether it misses its predecessor plus ``step``."""
    if dates.freq == step:
        return np.zeros(len(dates) - 1, dtype=bool)
    with warnings.catch_warnings(action="ignore", category=pd.errors.PerformanceWarning):
        return np.asarray(dates[1:] != dates[:-1] + step)


def _rows(dates: pd.DatetimeIndex, wrong: np.ndarray) -> str:
    rows = np.flatnonzero(wrong) + 1
    return f"{name_rows(rows)} (counted from 0; the first is dated {dates[rows[0]]})"
