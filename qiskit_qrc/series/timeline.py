"""Decide where new rows belong in time, relative to a known series. All estimators use these rules.

1. If both have labels, the labels give the position.
2. Unlabelled rows that repeat a segment of the series are at that segment.
3. Other unlabelled rows continue the series.
4. Two different unlabelled blocks cannot both continue it, unless one begins with the other.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from .._sklearn import refuse, warn
from .._typing import Mask, RealArray
from .labels import Calendar, is_bare, joined
from .ranges import REMEDY, Span, rows_since
from .tables import Rows

#: The number of first and of last rows that are kept of a series that arrives in chunks.
_KEPT = 2048
#: A match counts as a repeat only if at most this fraction of the series' own segments recur.
_CHANCE = 0.005
_HISTORY = "Pass the rows before it as history=, or feed rows as they arrive to stream()"


class _Guess:
    """The unlabelled rows last assumed to continue the series (rule 4). Copies drop them."""

    opening: RealArray | None = None
    warned = False

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), ()


@dataclass(frozen=True, eq=False)
class Timeline:
    """What is kept of a series of ``steps`` rows, to place other rows relative to it.

    ``first`` and ``last`` are both the whole series at first. After :meth:`extended`, they are
    only its beginning and its end.
    """

    first: Rows
    last: Rows
    steps: int
    calendar: Calendar
    span: Span
    _guess: _Guess = field(default_factory=_Guess, init=False, repr=False)

    @classmethod
    def of(cls, name: str, rows: Rows, like: Calendar | None = None) -> Self:
        """Return the timeline of consecutive rows, which it does not copy."""
        calendar = Calendar.of(name, rows.labels, like)
        return cls(rows, rows, len(rows), calendar, Span.of(rows.values))

    def extended(self, name: str, rows: Rows) -> "Timeline":
        """Return the timeline with the next rows appended, in constant memory."""
        labels, calendar = self.calendar.continued(name, len(rows), rows.labels)
        rows = replace(rows, labels=labels)
        last, span = (self.last[-_KEPT:] + rows[-_KEPT:])[-_KEPT:], self.span.including(rows.values)
        first = last if len(last) == self.steps + len(rows) else self.first
        return Timeline(first, last, self.steps + len(rows), calendar, span)

    def locate(self, name: str, rows: Rows) -> int | None:
        """Return the position of ``rows`` by labels or a repeat (rules 1 and 2), or ``None``."""
        self.calendar.check(name, rows.labels)
        if not self.calendar.reads(rows.labels):
            return self._find(rows.values)
        if self.calendar.is_followed_by(rows.labels):
            return self.steps
        for offset, known in self._searched():
            labels = joined(known.labels, rows.labels[:1])
            if labels is not None and (row := int(np.argmax(labels == labels[-1]))) < len(known):
                # Every table has the row numbers 0, 1, 2, …, so the values must agree too.
                other = is_bare(self.first.labels) and not self.repeats(offset + row, rows.values)
                return None if other else offset + row
        return None

    def place(self, name: str, rows: Rows, memory: Callable[[], int]) -> int | None:
        """Return the position at which ``rows`` begin by all rules, or ``None`` for a fresh start.

        An uncertain past raises an error if there are so few rows that it affects them all, and
        otherwise warns. ``memory`` returns the number of earlier rows that affect an output.
        """
        if (row := self.locate(name, rows)) is not None:
            return row
        if self.calendar.reads(rows.labels):
            if remembered := memory():
                (refuse if len(rows) <= min(remembered, self.steps // 10) else warn)(
                    f"{name} begins at {rows.labels[0]}, which does not follow the training rows "
                    f"(they end at {self.calendar.last[0]}), so the rows before it are unknown "
                    f"and the reservoir would have to start afresh. {_HISTORY}. To start without "
                    "a past, pass history=[]."
                )
            return None
        known, opening = self._guess.opening, rows.values[:_KEPT]
        if known is None or not self.span.differ(opening[: len(known)], known[: len(rows)]).any():
            if known is None or len(opening) > len(known):
                self._guess.opening = opening.copy()
        elif (remembered := memory()) and (len(rows) <= remembered or not self._guess.warned):
            (refuse if len(rows) <= remembered else warn)(
                f"{name} has no time index, so it is assumed to follow the training rows. An "
                "earlier call assumed that of different rows, and they cannot both follow them, "
                f"so the first {remembered} results may be wrong. {_HISTORY} (for a forecaster, "
                "update())."
            )
            self._guess.warned = True
        return self.steps

    def before(self, row: int) -> Rows:
        """Return the kept rows that precede position ``row``."""
        return next(known[: row - at] for at, known in self._kept() if row <= at + len(known))

    def repeats(self, row: int, values: RealArray) -> int:
        """Return how many kept rows from ``row`` on ``values`` repeat, or 0 if any differs."""
        for offset, known in self._kept():
            if offset <= row < offset + len(known):
                same = known.values[row - offset : row - offset + len(values)]
                wrong = (self.span.differ(values[:n], same[:n]).any() for n in (1, len(same)))
                return 0 if any(wrong) else len(same)
        return 0

    def _kept(self) -> list[tuple[int, Rows]]:
        """Return the kept segments, each with the position of its first row."""
        ends = [(0, self.first), (self.steps - len(self.last), self.last)]
        return ends[1:] if len(self.last) == self.steps else ends

    def _searched(self) -> list[tuple[int, Rows]]:
        """Return the segments to search. The first half of a separate end serves only as a past."""
        return [(at + (n := len(rows) // 2 if at else 0), rows[n:]) for at, rows in self._kept()]

    def _find(self, values: RealArray) -> int | None:
        if len(values) >= self.steps and self.repeats(0, values):
            return 0
        for offset, known in self._searched():
            if (row := _find_stretch(values, known.values, self.span)) is not None:
                # In a periodic series the end is an equivalent past, with a smaller transient.
                past = known.values[:row][-len(self.last) :]
                periodic = row and not self.span.differ(past, self.last.values[-row:]).any()
                return self.steps if periodic else offset + row
        return None


def find_past(
    timeline: Timeline | None, rows: Rows, history: Rows | None, memory: Callable[[], int]
) -> tuple[int | None, RealArray]:
    """Return the past of ``rows``: a position in the training series, and values to run from it.

    The position is ``None`` for a fresh start. ``timeline`` is ``None`` after a fit on several
    series, and ``rows`` is empty for a new stream.
    """
    if timeline is not None and history is None:
        row = timeline.place("X", rows, memory) if len(rows) else timeline.steps
        if row is not None:
            _check_codes("The training series", timeline.before(row).coded, len(rows), memory)
        return row, rows.values[:0]
    if history is None and not is_bare(rows.labels) and (remembered := memory()):
        (refuse if len(rows) <= remembered else warn)(
            f"X begins at {rows.labels[0]}, and after a fit on several series its past is unknown. "
            f"{_HISTORY}. To start without a past, pass history=[], or pass [X] in place of X."
        )
    history = history or Rows.of(rows.values[:0])
    calendar = (timeline.calendar if timeline else Calendar()).check("history", history.labels)
    calendar.check("X", rows.labels)
    if calendar.reads(rows.labels) and not calendar.is_followed_by(rows.labels):
        refuse(
            f"history must end just before X, but it ends at {calendar.last[0]} and X begins at "
            f"{rows.labels[0]}. Pass the rows that directly precede X."
        )
    _check_codes("history", history.coded, 0, memory)
    if not history:  # a fresh start has new shot noise, unless the rows are the training rows
        return (0 if timeline and timeline.repeats(0, rows.values) else None), history.values
    if timeline and (row := timeline.locate("history", history)) is not None:
        repeated = timeline.repeats(row, history.values)
        return row + repeated, history.values[repeated:]
    if timeline and len(history) < 100 and 2 * len(history) < (remembered := memory()):
        warn(
            f"history has {len(history)} of the {remembered} rows that affect the result, and the "
            "reservoir starts afresh before it. Pass a longer history. If it follows the training "
            "rows, include the last of those."
        )
    return None, history.values


def _check_codes(name: str, coded: Mask, steps: int, memory: Callable[[], int]) -> None:
    """Raise if a recent code affects all the next ``steps`` rows, and warn if it affects some."""
    if coded.any() and (left := memory() - (since := int(rows_since(coded)[-1]))) > 0:
        (refuse if steps <= left else warn)(
            f"{name} has a code for a missing value {since + 1} row(s) back, which affects the "
            f"next {left} results. {REMEDY}"
        )


def _find_stretch(values: RealArray, known: RealArray, span: Span) -> int | None:
    """Return the position in ``known`` that ``values`` repeat, or ``None`` if it may be chance."""
    rows = np.flatnonzero(~span.differ(values[0], known))
    changes = np.flatnonzero(span.differ(values[1:_KEPT], values[:_KEPT][:-1]))[:64]
    for probe in np.c_[changes, changes + 1].ravel() if len(rows) > 1 else ():
        later = known.take(rows + probe, axis=0, mode="clip")
        rows = rows[(rows + probe >= len(known)) | ~span.differ(values[probe], later)]
    same = known[rows[0] : rows[0] + len(values)] if len(rows) else known[:0]
    # A single row too often matches by chance within rounding, so it must match exactly.
    if not len(same) or (len(same) == 1 and (same[0] != values[0]).any()):
        return None
    repeat = not span.differ(values[: len(same)], same).any()
    return int(rows[0]) if repeat and _is_distinctive(known, rows[0], len(same)) else None


def _is_distinctive(known: RealArray, row: int, length: int) -> bool:
    """Whether a match with ``known[row : row + length]`` is unlikely to be chance.

    The segment must occur only once. Segments of its length and kind (constant or varying) must
    also hardly ever recur, which rules out periodic, piecewise constant and discrete series. A
    varying segment at the end of the series is exempt from the second condition.
    """
    rounded = pd.DataFrame(Span.of(known).centred(known).round(10) + 0.0)
    names = pd.util.hash_pandas_object(rounded, index=False).to_numpy()
    base = 0x9E3779B97F4A7C15  # of a polynomial hash of every stretch, modulo 2^64
    up, down = (np.full(len(known), b, np.uint64).cumprod() for b in (base, pow(base, -1, 2**64)))
    sums, runs = np.r_[np.uint64(0), (names * up).cumsum()], (names != np.roll(names, 1)).cumsum()
    hashes = (sums[length:] - sums[:-length]) * down[: len(sums) - length]
    recurs = pd.Series(hashes).duplicated(keep=False)
    constant = runs[length - 1 :] == runs[: len(hashes)]
    ends = row + length == len(known) and not constant[row]
    return not recurs[row] and bool(ends or recurs[constant == constant[row]].mean() <= _CHANCE)
