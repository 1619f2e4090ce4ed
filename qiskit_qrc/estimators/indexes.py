"""What pandas labels say of the order of rows, and of which rows belong together."""

from typing import Any

import numpy as np
import pandas as pd

from .._checks import name_rows
from .warning import warn


def index_of(data: Any) -> "pd.Index[Any] | None":
    """Return the index of a pandas object, or ``None`` for any other data."""
    return data.index if isinstance(data, pd.DataFrame | pd.Series) else None


def check_numbering(name: str, index: "pd.Index[Any]") -> None:
    """Refuse numbered rows that were shuffled, and warn of gaps between whole numbers.

    Numbers that repeat, as after ``pd.concat``, say nothing of the order.
    """
    if not (pd.api.types.is_any_real_numeric_dtype(index) and index.is_unique) or index.hasnans:
        return
    numbers = index.to_numpy()
    remedy = "If the rows are consecutive as they stand, use reset_index(drop=True)."
    if (falls := np.flatnonzero(numbers[1:] < numbers[:-1])).size:
        raise ValueError(
            f"{name} has an index that is out of order in {name_rows(falls + 1)} (counted from 0), "
            f"and rows must be in the order of time. Sort them, and split with shuffle=False or "
            f"TimeSeriesSplit. {remedy}"
        )
    gaps = np.diff(numbers)
    if gaps.dtype.kind in "iu" and len(gaps) and (skips := np.flatnonzero(gaps > gaps.min())).size:
        warn(
            f"The index of {name} skips numbers before {name_rows(skips + 1)} (counted from 0), "
            f"but rows are taken as consecutive steps. Fill any that were dropped. {remedy}"
        )


def check_same_order(name: str, data: Any, beside: Any) -> None:
    """Refuse ``data`` whose rows are those of ``beside`` in another order."""
    own, other = index_of(data), index_of(beside)
    if own is None or other is None or own.equals(other) or not other.is_unique:
        return
    if own.is_unique and (other.get_indexer(own) >= 0).all():
        raise ValueError(
            f"{name} has the same index as the rows that it belongs to, in another order. Align "
            f"it with reindex, or pass {name}.to_numpy() to pair the rows by position."
        )
