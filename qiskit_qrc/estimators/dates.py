"""Dates on rows: whether they are consecutive, and where they lie against the training series."""

import re
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from .._checks import name_rows
from .indexes import check_numbering, check_same_order, index_of

_REMEDY = "or drop the dates with reset_index(drop=True) if the rows are consecutive as they stand"
_ISO_DATE = r"\d{4}-(0\d|1[012])(-\d\d([ T]\d.*)?)?"
_LOCAL_DATE = r"(\d\d?[-/.](\d\d?|[A-Za-z]{3})[-/.]\d\d(\d\d)?|\d{4}[/.]\d\d?[/.]\d\d?)( .*)?"


def dates_of(name: str, data: Any) -> pd.DatetimeIndex | None:
    """Return the rising dates in the index of a pandas object, or ``None`` if it has none.

    An index that shows the rows not to be in the order of time is refused, dates or not.
    """
    index = index_of(data)
    if isinstance(index, pd.MultiIndex):
        dated = [isinstance(level, pd.DatetimeIndex | pd.PeriodIndex) for level in index.levels]
        index = index.get_level_values(dated.index(True)) if sum(dated) == 1 else None
        if index is not None and not index.is_unique:
            raise ValueError(
                f"{name} has several rows for one date in its MultiIndex. Use unstack for channels "
                "of one series, or pass a list of series."
            )
    if index is None:
        return None
    check_numbering(name, index)
    if _opens_with(index, _LOCAL_DATE):
        raise ValueError(
            f"{name} has dates as text, such as {index[0]!r}, whose order cannot be checked. "
            "Convert the index with pd.to_datetime(index, format=...)."
        )
    if isinstance(index, pd.PeriodIndex):
        index = index.to_timestamp()
    elif isinstance(index, pd.TimedeltaIndex):
        index = pd.Timestamp(0) + index
    elif index.inferred_type in ("date", "datetime"):
        index = pd.to_datetime(index, utc=getattr(index[0], "tzinfo", None) is not None)
    elif _opens_with(index, _ISO_DATE):  # as read_csv leaves them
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


def check_targets_follow(targets: Any, inputs: Any) -> None:
    """Refuse targets whose index does not pair them with the inputs, row by row.

    They may be dated a fixed number of steps later, as ``series[1:]`` is beside ``series[:-1]``.
    """
    own, other = index_of(targets), index_of(inputs)
    if own is None or other is None or len(own) != len(other) or own.equals(other):
        return
    dates, known = dates_of("y", targets), dates_of("X", inputs)
    if dates is None or known is None:
        check_same_order("y", targets, inputs)
        return
    remedy = "Align them with reindex, or pass y.to_numpy() to pair the rows by position."
    if (dates.tz is None) != (known.tz is None):
        raise ValueError("X and y must both have a time zone, or neither. Use tz_localize.")
    dates = dates if dates.tz is None else dates.tz_convert(known.tz)
    step = Calendar.of("X", known).step
    if step is not None and (wrong := _off_step(dates, step)).any():
        raise ValueError(f"y is not spaced as X is, before {_rows(dates, wrong)}. {remedy}")
    if dates[0] < known[0]:
        raise ValueError(
            f"y begins on {dates[0]}, before X on {known[0]}, so each target would be predicted "
            f"from later inputs. {remedy}"
        )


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


def _opens_with(index: "pd.Index[Any]", pattern: str) -> bool:
    if index.inferred_type != "string" or not len(index):
        return False
    return re.fullmatch(pattern, str(index[0])) is not None


def _infer_step(dates: pd.DatetimeIndex) -> pd.offsets.BaseOffset | None:
    if len(dates) < 2:
        return None
    months = 12 * (dates[1].year - dates[0].year) + dates[1].month - dates[0].month
    step = pd.DatetimeIndex(dates, freq="infer").freq if len(dates) > 2 else None
    if months and (dates.day == dates[0].day).all() and isinstance(step, pd.offsets.Day | None):
        return pd.DateOffset(months=months)  # such as each 15th, for which pandas has no alias
    if len(dates) == 2:
        return (
            pd.offsets.MonthEnd(months)
            if months and dates.is_month_end.all()
            else pd.tseries.frequencies.to_offset(dates[1] - dates[0])
        )
    return step


def _off_step(dates: pd.DatetimeIndex, step: pd.offsets.BaseOffset) -> np.ndarray:
    """Return, for each date after the first, whether it misses its predecessor plus ``step``."""
    if dates.freq == step:
        return np.zeros(len(dates) - 1, dtype=bool)
    with warnings.catch_warnings(action="ignore", category=pd.errors.PerformanceWarning):
        return np.asarray(dates[1:] != dates[:-1] + step)


def _rows(dates: pd.DatetimeIndex, wrong: np.ndarray) -> str:
    rows = np.flatnonzero(wrong) + 1
    return f"{name_rows(rows)} (counted from 0; the first is dated {dates[rows[0]]})"
