"""Scores across settings and across models."""

from typing import Any, Literal

import numpy as np
import pandas as pd
from matplotlib import pyplot
from matplotlib.axes import Axes

from ._axes import axes_or_new, check_table, legend, plain

#: Values that span more than this factor get a logarithmic axis.
_WIDE = 30


def plot_sweep(
    table: pd.DataFrame,
    x: str,
    y: str = "value",
    *,
    by: str | None = None,
    statistic: Literal["mean", "median", "min", "max"] = "mean",
    ax: Axes | None = None,
) -> Axes:
    """Draw one column of a sweep against another.

    Args:
        table: From ``analysis.sweep``, or the ``table`` of ``tune`` or ``find_edge_of_chaos``.
        x: The swept column. Values that are not all finite numbers are spaced evenly.
        y: The result's column.
        by: A column with a curve for each value.
        statistic: How rows with the same ``x`` and ``by`` combine. A mean has a bar of one standard
            error; ``"min"`` suits the trials of ``tune``.
        ax: Where to draw; ``None`` makes a figure.
    """
    check_table(table, [x, y] if by is None else [x, y, by], "analysis.sweep")
    if statistic not in ("mean", "median", "min", "max"):
        raise ValueError(f"statistic must be 'mean', 'median', 'min' or 'max', got {statistic!r}.")
    if not pd.api.types.is_numeric_dtype(table[y]):
        raise ValueError(f"y must name a column of numbers, and {y!r} holds {table[y].dtype}.")
    ax = axes_or_new(ax)
    if pd.api.types.is_any_real_numeric_dtype(table[x]) and np.isfinite(table[x]).all():
        places = table[x].to_numpy(float)
        positive = places[places > 0]
        if places.min() >= 0 and len(positive) and positive.max() > _WIDE * positive.min():
            if places.min() > 0:
                ax.set_xscale("log")
            else:
                ax.set_xscale("symlog", linthresh=10 ** np.floor(np.log10(positive.min())))
    else:
        places, labels = _levels(table[x])
        ax.set_xticks(range(len(labels)), map(plain, labels))
        if sum(len(plain(label)) for label in labels) > 30:
            pyplot.setp(ax.get_xticklabels(), rotation=30, ha="right")
    curves, names = (np.zeros(len(table)), [None]) if by is None else _levels(table[by])
    handles = []
    for curve in range(len(names)):
        groups = table[y][curves == curve].groupby(places[curves == curve])
        values, errors = groups.agg(statistic), groups.sem() if statistic == "mean" else None
        handles.append(ax.errorbar(values.index, values, errors, marker="o", capsize=2))
    if by is not None:
        legend(ax, handles, names, by)
    ax.set(xlabel=plain(x), ylabel=plain(y))
    return ax


def plot_comparison(table: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Draw each model's test NMSE, with the baselines in grey.

    Args:
        table: From ``analysis.compare``.
        ax: Where to draw; ``None`` makes a figure.
    """
    check_table(table, ["nmse", "baseline"], "analysis.compare")
    ax, errors, places = axes_or_new(ax), table["nmse"].to_numpy(float), np.arange(len(table))
    # Points, since a bar has no natural start on a logarithmic axis.
    ax.scatter(errors, places, 60, np.where(table["baseline"], "0.55", "C0").tolist(), zorder=2)
    for error, place in zip(errors, places, strict=True):
        ax.annotate(f"{error:.3g}", (error, place), (0, 7), textcoords="offset points", ha="center")
    ax.margins(x=0.1)
    if 0 < _WIDE * errors.min() < errors.max():
        ax.set_xscale("log")
    else:
        ax.set_xlim(left=0)
    ax.set_yticks(places, map(plain, table.index))
    ax.set(xlabel="test NMSE (lower is better)", ylim=(len(table) - 0.5, -0.7))
    ax.grid(axis="y", color="0.9")
    return ax


def _levels(column: "pd.Series[Any]") -> tuple[Any, list[Any]]:
    """Return the number of each row's value, and the distinct values: numbers are sorted."""
    numeric = pd.api.types.is_numeric_dtype(column)
    keys = column if numeric else column.map(str)
    numbers, values = pd.factorize(keys, sort=numeric, use_na_sentinel=False)
    return numbers, list(values)
