"""Argument checks. Each error names the argument, the expected value and the value received."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from numbers import Integral, Real
from typing import Any, TypeVar

import numpy as np

from ._typing import RealArray

T = TypeVar("T")

_FILL = "Rows are consecutive time steps, so fill the gaps, for example by interpolation."


def check_integer(name: str, value: object, minimum: int = 1) -> int:
    """Return ``value`` as an ``int`` of at least ``minimum``."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < minimum:
        raise ValueError(f"{name} must be an integer of at least {minimum}, got {value!r}.")
    return int(value)


def check_real(
    name: str, value: object, minimum: float = -math.inf, *, allow_infinity: bool = False
) -> float:
    """Return ``value`` as a ``float`` of at least ``minimum``."""
    number = float(value) if isinstance(value, Real) and not isinstance(value, bool) else math.nan
    if not number >= minimum or (math.isinf(number) and not allow_infinity):
        kind = "a real number" if allow_infinity else "a finite real number"
        bound = f" of at least {minimum:g}" if minimum > -math.inf else ""
        raise ValueError(f"{name} must be {kind}{bound}, got {value!r}.")
    return number


def check_level(level: Any) -> float:
    """Return a probability strictly between 0 and 1."""
    if not 0 < check_real("level", level) < 1:
        raise ValueError(f"level must lie between 0 and 1, such as 0.9, got {level!r}.")
    return float(level)


def check_flag(name: str, value: object) -> bool:
    """Return ``value`` as a ``bool``."""
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be True or False, got {value!r}.")
    return bool(value)


def check_auto(name: str, value: object, check: Callable[..., T], *limits: Any) -> T | None:
    """Return ``None`` for ``"auto"``, and otherwise the value as validated by ``check``."""
    if isinstance(value, str) and value == "auto":
        return None
    return check(f"{name}, unless it is 'auto',", value, *limits)


def seeded_generator(seed: object) -> np.random.Generator:
    """Return the generator for a seed, which must be an integer of at least 0."""
    return np.random.default_rng(check_integer("seed", seed, 0))


def name_rows(rows: Iterable[object], most: int = 5) -> str:
    """Return 'row 3' or 'rows 3, 7, 8 and 12 more'."""
    labels = list(rows)
    shown = ", ".join(map(str, labels[:most]))
    rest = f" and {len(labels) - most} more" if len(labels) > most else ""
    return f"row{'s' if len(labels) > 1 else ''} {shown}{rest}"


@contextmanager
def naming_series(index: int) -> Iterator[None]:
    """Prefix the message of any ``ValueError`` with the index of the series."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"Series {index}: {error}") from None


def one_for_each(name: str, parts: Any, count: int) -> list[Any]:
    """Return ``parts`` as a list, which must have an entry for each of ``count`` series."""
    if not isinstance(parts, list | tuple | np.ndarray) or len(parts) != count:
        raise ValueError(f"X holds {count} series, so {name} must be a list with one for each.")
    return list(parts)


def check_finite(name: str, values: RealArray, remedy: str = _FILL, table: Any = None) -> None:
    """Raise ``ValueError`` for NaN or infinity, naming the rows (counted from 0).

    If the values came from a pandas ``table``, the error also names the first label and column.
    """
    finite = np.isfinite(values)
    if not finite.all():
        rows, columns = np.nonzero(~finite.reshape(len(values), -1))
        first = f"; the first is labelled {table.index[rows[0]]}" if hasattr(table, "iloc") else ""
        if first and table.ndim == 2:
            first += f", in column {table.columns.tolist()[columns[0]]!r}"
        raise ValueError(
            f"{name} has NaN or infinity in {name_rows(np.unique(rows))} (counted from 0{first}). "
            f"{remedy}"
        )


def as_floats(name: str, values: Any) -> RealArray:
    """Return an array of doubles in which every kind of missing value is NaN."""
    if type(values) is np.ndarray and values.dtype == np.float64:  # fast path for streams
        return values
    try:
        array = np.asanyarray(values)
        if array.dtype.kind not in "biufO":
            raise TypeError(f"its type is {array.dtype}")
        if array.dtype.kind == "O":
            import pandas as pd

            array = np.where(pd.isna(array), np.nan, array)
        return np.asarray(np.ma.filled(array.astype(np.float64, copy=False), np.nan))
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be a rectangular array of real numbers: {error}") from None


def check_series(name: str, values: Any, remedy: str = _FILL) -> RealArray:
    """Return a finite, non-empty series as doubles of shape ``(steps, channels)``."""
    series = as_floats(name, values)
    if series.ndim not in (1, 2):
        raise ValueError(
            f"{name} must have shape (steps,) or (steps, channels), got {series.shape}."
        )
    if series.size == 0:
        raise ValueError(f"{name} is empty (shape {series.shape}); pass at least one step.")
    check_finite(name, series, remedy, values)
    return series.reshape(len(series), -1)
