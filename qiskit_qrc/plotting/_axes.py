"""Helpers for axes, legends and input tables."""

from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import pandas as pd
from matplotlib import pyplot
from matplotlib.axes import Axes


def axes_or_new(ax: Axes | None) -> Axes:
    """Return ``ax``, or those of a new figure."""
    if not isinstance(ax, Axes | None):
        raise ValueError(f"ax must be one matplotlib Axes or None, got {ax!r:.80}.")
    return pyplot.subplots(layout="constrained")[1] if ax is None else ax


def plain(value: Any) -> str:
    """Return a user's label as text that matplotlib will not read as a formula."""
    return (f"{value:g}" if isinstance(value, float) else str(value)).replace("$", r"\$")


def legend(ax: Axes, handles: Sequence[Any], labels: Iterable[Any], title: Any = None) -> None:
    """Add a legend with these labels as they are, also those that begin with an underscore."""
    shown = ax.legend(handles, ["entry"] * len(handles), frameon=False)
    for text, label in zip(shown.get_texts(), labels, strict=True):
        text.set_text(plain(label))
    if title is not None:
        shown.set_title(plain(title))


def check_table(table: Any, columns: Iterable[Any], source: str) -> pd.DataFrame:
    """Return ``table`` if it has rows and these columns."""
    if not isinstance(table, pd.DataFrame) or table.empty:
        raise ValueError(f"Pass a table with rows, such as {source} returns, got {table!r:.80}.")
    if missing := [name for name in columns if not isinstance(name, Hashable) or name not in table]:
        raise ValueError(
            f"The table has no column {missing[0]!r}; it has {list(table.columns)}. This plot "
            f"takes what {source} returns."
        )
    return table
