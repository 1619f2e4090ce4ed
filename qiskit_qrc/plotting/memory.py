"""Plots of capacity and influence against lag."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from ._axes import axes_or_new, check_table, legend


def plot_capacity(table: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Draw the capacity at each lag, stacked by degree. A target counts at its oldest input.

    Args:
        table: From ``analysis.capacity`` or ``estimate_capacity``, or a diagnosis's ``capacity``.
        ax: Where to draw; ``None`` makes a figure.

    Examples:
        >>> import matplotlib.pyplot as plt
        >>> import qiskit_qrc as qrc
        >>> table = qrc.analysis.memory_capacity(qrc.SYKReservoir(3), max_lag=5)
        >>> ax = qrc.plotting.plot_capacity(table)
        >>> plt.close(ax.figure)
    """
    check_table(table, ["degree", "lag", "capacity"], "analysis.capacity")
    sums = table.pivot_table("capacity", "lag", "degree", aggfunc="sum", fill_value=0.0)
    ax, below, bars = axes_or_new(ax), np.zeros(len(sums)), []
    for degree in sums:
        bars.append(ax.bar(sums.index, sums[degree], 0.85, bottom=below))
        below = below + sums[degree].to_numpy()
    legend(ax, bars, (f"degree {degree}: total {sums[degree].sum():.1f}" for degree in sums))
    last = max(sums.index[below > 1e-3], default=sums.index.max())
    ax.set(xlabel="lag of the oldest input", ylabel="capacity", xlim=(-0.7, last + 1.5))
    ax.set_ylim(0, 1.05 * max(1, below.max()))
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    return ax


def plot_forgetting(
    tables: pd.DataFrame | Mapping[Any, pd.DataFrame], *, ax: Axes | None = None
) -> Axes:
    """Draw the influence of an input against its lag, on a logarithmic axis.

    A sampled influence has bars of one standard error.

    Args:
        tables: From ``analysis.lag_influence`` or ``paired_runs``, or a dict of such by name.
        ax: Where to draw; ``None`` makes a figure.

    Examples:
        >>> import matplotlib.pyplot as plt
        >>> import qiskit_qrc as qrc
        >>> ax = qrc.plotting.plot_forgetting(qrc.analysis.lag_influence(qrc.SYKReservoir(3)))
        >>> plt.close(ax.figure)
    """
    named = tables if isinstance(tables, Mapping) and tables else {None: tables}
    checked = [
        check_table(t, ["lag", "influence"], "analysis.lag_influence") for t in named.values()
    ]
    ax = axes_or_new(ax)
    lines = [
        ax.errorbar(table["lag"], table["influence"], table.get("standard_error"), marker=".")
        for table in checked
    ]
    if any((table["influence"] > 0).any() for table in checked):
        ax.set_yscale("log", nonpositive="mask")
    if isinstance(tables, Mapping):
        legend(ax, lines, named)
    ax.set(xlabel="lag", ylabel="influence")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    return ax
