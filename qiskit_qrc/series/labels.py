"""Time labels: reading a pandas index as dates or numbers, and inferring its spacing.

Rows are *unlabelled* (:func:`is_bare`) if they have no index, or the default index 0, 1, 2, ….
"""

import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import timezone
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd
from pandas import offsets

from .._checks import name_rows
from .._sklearn import refuse
from .._typing import Mask

#: An increasing index of timestamps or of numbers, or ``None`` for rows that have no labels.
Labels: TypeAlias = Any

_DROP = "To ignore the index and treat the rows as consecutive, use reset_index(drop=True)."
_SPLIT = f"If a train/test split caused this, use TimeSeriesSplit or shuffle=False. {_DROP}"
#: Text such as 03/04/2020 or Jan-01, in which day, month and year cannot be told apart.
_MONTH = "(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
_AMBIGUOUS = rf"(\d\d?[-/.]\d\d?[-/.]\d\d(\d\d)?|(\d\d?[- ])?{_MONTH}[- ]\d\d)( .*:.*)?"
_YEAR = r"(1[6-9]|2[01])\d\d"
#: The most consecutive business days that may be holidays. In total, a tenth of a series may be.
_LONGEST_CLOSURE = 6


def labels_of(name: str, data: Any) -> Labels:
    """Return the time labels of a pandas object, or ``None``. Raise unless they increase."""
    if not isinstance(data, pd.DataFrame | pd.Series) or not len(index := data.index):
        return None
    if (labels := _as_time(name, index)) is None:
        if index.is_monotonic_decreasing and not index.is_monotonic_increasing:
            refuse(f"{name} has an index that is out of order: it decreases. Sort it. {_DROP}")
        return None
    kind = "date" if is_dated(labels) else "label"
    if labels.hasnans:
        refuse(f"{name} has no {kind} in {name_rows(np.flatnonzero(labels.isna()))}. {_DROP}")
    if labels.is_monotonic_increasing and labels.is_unique:
        return labels
    falls = labels[1:] < labels[:-1]
    if not labels.is_unique and falls.any() and labels[1:][falls].isin([0, 1]).all():
        return None  # numbers that restart, as after pd.concat, are not a time index
    if falls.any():
        refuse(
            f"{name} has {kind}s out of order in {_rows(labels, falls)}. Sort the rows by time, "
            f"as with sort_index(). {_SPLIT}"
        )
    doubled = _rows(labels, labels[1:] == labels[:-1])
    refuse(
        f"{name} has duplicate {kind}s in {doubled}. Keep one row for each, as with "
        f"groupby(level=0).mean(). {_DROP}"
    )


def is_dated(labels: Labels) -> bool:
    """Whether the labels are timestamps."""
    return isinstance(labels, pd.DatetimeIndex)


def is_bare(labels: Labels) -> bool:
    """Whether rows are unlabelled: they have no labels, or are just numbered from 0."""
    return labels is None or (_are_integers(labels) and labels.equals(pd.RangeIndex(len(labels))))


def joined(earlier: Labels, later: Labels) -> Labels:
    """Concatenate two indexes. Return ``None`` unless both are dates or both are numbers."""
    if earlier is None or later is None or is_dated(earlier) != is_dated(later):
        return None
    if is_dated(earlier) and (earlier.tz or later.tz):
        if earlier.tz is None or later.tz is None:
            refuse("Dates must all have a time zone, or none of them. Use tz_localize.")
        # A fixed UTC offset changes with daylight saving time, so use the later rows' zone.
        zone = later.tz if isinstance(earlier.tz, timezone) else earlier.tz
        earlier, later = earlier.tz_convert(zone), later.tz_convert(zone)
    return earlier.append(later if later.name == earlier.name else later.rename(earlier.name))


@dataclass(frozen=True, eq=False)
class Calendar:
    """The spacing of a series' labels, and its last label.

    Attributes:
        last: An index that holds the last label, or ``None`` if the series has no labels.
        step: The spacing, as a date offset or a number. It is ``None`` after a single row.
        holidays: For business days, the longest run of holidays, and at least 1. Otherwise 0.
        counts: Whether the labels are just row numbers from 0.
        renumbered: If the latest rows restarted their numbering at 0, the next such number.
    """

    last: Labels = None
    step: Any = None
    holidays: int = 0
    counts: bool = False
    renumbered: int = 0

    @classmethod
    def of(cls, name: str, labels: Labels, like: Self | None = None) -> Self:
        """Return the calendar of evenly spaced labels, and raise if they are uneven.

        If they are comparable with those of ``like``, they must have its spacing.
        """
        if is_bare(labels):
            return cls() if labels is None else cls(labels[-1:], 1, counts=True)
        if like and like.step and like.reads(labels):
            candidates: Any = [(like.step, like.holidays)]
            labels = joined(like.last, labels)[1:] if getattr(labels, "tz", None) else labels
        elif len(labels) == 1:
            return cls(labels)
        else:
            candidates = _candidates(labels)
        misses = []
        for step, holidays in candidates:
            if not (breaks := _breaks(labels, step, _LONGEST_CLOSURE * (holidays > 0))).any():
                return cls(labels[-1:], step, holidays)
            misses.append((breaks, getattr(step, "freqstr", step)))
        breaks, step = min(misses, key=lambda miss: int(miss[0].sum()))
        refuse(
            f"{name} has unevenly spaced labels: the usual step is {step}, but it differs at "
            f"{_rows(labels, breaks)}. Insert the missing rows and fill them, as with "
            f"asfreq(...).interpolate(), or pass the parts as a list of series. {_SPLIT}"
        )

    def check(self, name: str, labels: Labels) -> Self:
        """Return the calendar of other rows. Raise if their labels differ in kind or spacing."""
        if self.step and not (self.counts or self._are_afresh(labels) or self.reads(labels)):
            refuse(
                f"{name} is labelled {labels[0]!r}, but the earlier rows have labels such as "
                f"{self.last[0]!r}. Use dates for both, or numbers for both. {_DROP}"
            )
        return self.of(name, labels, self)

    def reads(self, labels: Labels) -> bool:
        """Whether ``labels`` are comparable with this calendar's, and so give a position on it."""
        comparable = self.last is not None and is_dated(labels) == is_dated(self.last)
        return comparable and not self._are_afresh(labels)

    def is_followed_by(self, labels: Labels) -> bool:
        """Whether comparable ``labels`` begin one step after the last label."""
        pair = joined(self.last, labels[:1])
        return bool(not _breaks(pair, self.step, self.holidays) if self.step else pair[0] < pair[1])

    def continued(self, name: str, count: int, labels: Labels = None) -> tuple[Labels, Self]:
        """Return the labels of the next ``count`` rows, and the calendar after them.

        If the rows have comparable ``labels`` of their own, these must directly follow.
        """
        own = self.check(name, labels)
        if self.reads(labels):
            if not self.is_followed_by(labels):
                refuse(
                    f"{name} begins at {labels[0]}, but the series so far ends at {self.last[0]}. "
                    "Pass the rows that directly follow it. If these rows do and only their index "
                    "is wrong, pass to_numpy() of them."
                )
            own = replace(own, counts=self.counts)
            return labels, own if self.step else self.of(name, joined(self.last, labels))
        if not self.step or (self.counts and is_dated(labels)):
            return labels, own
        if is_dated(self.last):
            later = pd.date_range(self.last[0] + self.step, periods=count, freq=self.step)
        else:
            later = pd.Index(self.last[0] + self.step * np.arange(1, count + 1))
        later, number = later.rename(self.last.name), labels[-1] + 1 if _are_integers(labels) else 0
        return later, replace(self, last=later[-1:], renumbered=number)

    def _are_afresh(self, labels: Labels) -> bool:
        return is_bare(labels) or bool(self.renumbered and labels[0] == self.renumbered)


def _as_time(name: str, index: Any) -> Labels:
    """Return any index as timestamps or numbers, or ``None`` if it holds neither."""
    if isinstance(index, pd.MultiIndex):
        return _time_level(name, index)
    if isinstance(index, pd.CategoricalIndex) or index.dtype == object:
        index = pd.Index(list(index), name=index.name, tupleize_cols=False)
    if isinstance(index, pd.PeriodIndex):
        return index.to_timestamp()
    if isinstance(index, pd.TimedeltaIndex):
        return pd.Timestamp(0) + index
    if isinstance(index, pd.DatetimeIndex | pd.RangeIndex):
        return index
    if digits := re.fullmatch(_YEAR + r"[01]\d([0-3]\d)?", first := str(index[0])):
        dates = pd.to_datetime(index, format="%Y%m%d" if digits[2] else "%Y%m", errors="coerce")
        if not dates.hasnans:
            return dates
    if re.fullmatch(r"\d+(\.\d+)?", first) or pd.api.types.is_any_real_numeric_dtype(index):
        return pd.Index(pd.to_numeric(index.to_numpy(), errors="coerce"), name=index.name)
    ambiguous = re.fullmatch(_AMBIGUOUS, first)
    if not (ambiguous or re.search(rf"(?<!\d){_YEAR}(?!\d)", first)):
        return None
    if ambiguous or (dates := _read_dates(index)).hasnans:
        refuse(
            f"{name} has ambiguous or unreadable dates in its index, which begins with {first!r}. "
            f"Convert them with pd.to_datetime(..., format=...). {_DROP}"
        )
    return dates.tz_convert(pd.Timestamp(index[dates.argmax()]).tz)


def _read_dates(text: Any) -> Labels:
    return pd.to_datetime(text, format="mixed", errors="coerce", utc=True)


def _time_level(name: str, index: pd.MultiIndex) -> Labels:
    """Return the time labels of a ``MultiIndex``: (year, month, …), a date level, or the last."""
    first, *others = levels = [index.get_level_values(level) for level in range(index.nlevels)]
    if others and all(re.fullmatch(_YEAR, str(year)) for year in first.unique()):
        parts = [level.astype(str) for level in others]
        if str(index.names[1]).lower() == "quarter" or set(parts[0]) == set("1234"):
            parts[0] = "Q" + parts[0].str.lstrip("Q")
        dates = _read_dates([*map("-".join, zip(first.astype(str), *parts, strict=True))])
        if not dates.hasnans:
            return dates.tz_localize(None)
        if _are_integers(others[0]):  # such as (year, week)
            return None
    times = [_as_time(name, level) for level in levels]
    time = next(filter(is_dated, times), times[-1])
    if time is not None and not time.is_unique:
        refuse(
            f"{name} has several rows for one time in its MultiIndex. Select one series with "
            "loc, or use unstack() to make them columns of one series. To fit on all of them, pass "
            "the estimator a list of series, or name the level of ids in a forecaster's by=."
        )
    return time


def _candidates(labels: Labels) -> Iterator[tuple[Any, int]]:
    """Yield possible ``(step, holidays)`` pairs for the labels, the most likely first."""
    if not is_dated(labels):
        gaps = np.diff(labels.to_numpy())
        yield (int(gaps.min()) if _are_integers(labels) else float(np.median(gaps))), 0
        return
    if labels.freq:
        yield labels.freq, 0
    usual, days = (labels[1:] - labels[:-1]).value_counts().index[0], _days(labels)
    daily = usual >= pd.Timedelta(hours=23) and not days.hasnans
    step = pd.DatetimeIndex(days if daily else labels, freq="infer").freq if len(days) > 2 else None
    if step and type(step) not in (offsets.Day, offsets.BusinessDay):
        yield step, 0
    if (apart := round(usual / pd.Timedelta(days=1))) > 12:  # pandas infers none of these
        months = max(1, round(apart / 30.44))
        yield from ((each, 0) for each in (offsets.MonthEnd(months), pd.DateOffset(months=months)))
    yield offsets.Day(apart) if daily else pd.tseries.frequencies.to_offset(usual), 0
    if apart > 12:
        yield from ((offsets.SemiMonthBegin(), 0), (offsets.SemiMonthEnd(), 0))
    elif daily:
        # Two weeks show which weekdays are closed. With fewer days, only weekends may be closed.
        week = [day in days.weekday or (len(days) < 12 and day < 5) for day in range(7)]
        step = offsets.CustomBusinessDay(weekmask="".join(str(int(day)) for day in week))
        skipped = _open_days_skipped(days, step)
        few = 3 < sum(week) < 7 and skipped.sum() <= max(_LONGEST_CLOSURE, len(days) / 10)
        yield step, max(1, int(skipped.max())) if few else 0


def _breaks(labels: Labels, step: Any, closure: int) -> Mask:
    """Return, for each label after the first, whether it is not one step after the one before."""
    if not is_dated(labels):  # decimal years are not quite even
        slack = 0.5 * isinstance(step, float)
        return np.asarray(np.abs(np.diff(labels.to_numpy()) / step - 1) > slack)
    if len(labels) == 1 or labels.freq == step:
        return np.zeros(len(labels) - 1, dtype=bool)
    labels = labels if isinstance(step, offsets.Tick | offsets.BusinessHour) else _days(labels)
    if closure and not labels.hasnans:
        return ~np.isin(_open_days_skipped(labels, step), range(closure + 1))
    with warnings.catch_warnings(action="ignore", category=pd.errors.PerformanceWarning):
        return np.asarray(labels[1:] != labels[:-1] + step)


def _open_days_skipped(days: Labels, step: Any) -> np.ndarray:
    """Return the number of business days skipped before each day; negative if it is not valid."""
    dates, week = days.to_numpy("datetime64[D]"), step.weekmask
    between = np.busday_count(dates[:-1], dates[1:], week) - 1
    return np.where(np.is_busday(dates[1:], week), between, -1)


def _days(dates: Labels) -> Labels:
    """Return the calendar days. NaT marks a time of day that differs by more than one hour."""
    wall = dates.tz_localize(None)
    days = (wall := wall - (wall[-1] - wall[-1].normalize())).round("D")
    return days.where(abs(wall - days) <= pd.Timedelta(hours=1))


def _are_integers(labels: Labels) -> bool:
    return labels is not None and labels.dtype.kind in "iu"


def _rows(labels: Labels, wrong: Mask) -> str:
    rows = np.flatnonzero(wrong) + 1
    return f"{name_rows(rows)} (counted from 0; the first is labelled {labels[rows[0]]})"
