"""Scores across settings and across models."""

from typing import Any, Literal

import numpy as np
import pandas as pd
from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from ..analysis.sweeps.ensembles import expand_failures
from ._axes import axes_or_new, check_table, legend, plain

#: Values that span more than this factor get a logarithmic axis.
_WIDE = 30
#: A heat map labels at most this many values on an axis, and writes counts in cells up to there.
_MOST_TICKS = 12


def plot_sweep(
    table: pd.DataFrame,
    x: str,
    y: str = "value",
    *,
    by: str | None = None,
    color: str | None = None,
    statistic: Literal["mean", "median", "min", "max"] = "mean",
    ax: Axes | None = None,
) -> Axes:
    """Draw one column of a sweep against another, or as a heat map over two.

    Draws that are NaN are marked with their count, as in "1/4", and so is a point with no value.

    Args:
        table: From ``analysis.sweep``, or the ``table`` of ``tune`` or ``find_edge_of_chaos``.
        x: The swept column. Values that are not all finite numbers are spaced evenly.
        y: The result's column; with ``color``, the second swept column.
        by: A column with a curve for each value.
        color: The result's column, for a heat map with an equal cell for each ``x`` and ``y``.
        statistic: How rows at the same point combine. On a curve, a mean has a bar of one standard
            error; ``"min"`` suits the trials of ``tune``.
        ax: Where to draw; ``None`` makes a figure.

    Examples:
        >>> import matplotlib.pyplot as plt
        >>> import qiskit_qrc as qrc
        >>> table = qrc.analysis.sweep(lambda x, seed: x**2 + seed, {"x": [1, 2, 3]}, draws=2)
        >>> ax = qrc.plotting.plot_sweep(table, "x")
        >>> plt.close(ax.figure)
    """
    if by is not None and color is not None:
        raise ValueError("by= draws curves, and color= a heat map. Give one of them.")
    keys, result = ([x] if by is None else [x, by], y) if color is None else ([x, y], color)
    check_table(table, [*keys, result], "analysis.sweep")
    if statistic not in ("mean", "median", "min", "max"):
        raise ValueError(f"statistic must be 'mean', 'median', 'min' or 'max', got {statistic!r}.")
    if not pd.api.types.is_numeric_dtype(table[result].dropna().infer_objects()):
        raise ValueError(
            f"{'y' if color is None else 'color'} must name a column of numbers, and {result!r} "
            f"holds {table[result].dtype}."
        )
    ax, table = axes_or_new(ax), expand_failures(table, keys, result)
    values = pd.Series(table[result].to_numpy(float, na_value=np.nan), name=result)
    if color is None:
        _draw_curves(ax, table[x], values, None if by is None else table[by], statistic)
    else:
        _draw_heat_map(ax, table[x], table[y], values, statistic)
    ax.set(xlabel=plain(x), ylabel=plain(y))
    return ax


def _draw_curves(
    ax: Axes,
    x: "pd.Series[Any]",
    y: "pd.Series[float]",
    by: "pd.Series[Any] | None",
    statistic: str,
) -> None:
    if pd.api.types.is_any_real_numeric_dtype(x) and np.isfinite(x).all():
        places = x.to_numpy(float)
        positive = places[places > 0]
        if places.min() >= 0 and len(positive) and positive.max() > _WIDE * positive.min():
            if places.min() > 0:
                ax.set_xscale("log")
            else:
                ax.set_xscale("symlog", linthresh=10 ** np.floor(np.log10(positive.min())))
    else:
        places, labels = _levels(x)
        _label_columns(ax, range(len(labels)), [plain(label) for label in labels])
    curves, names = (np.zeros(len(y)), [None]) if by is None else _levels(by)
    handles: list[Any] = []
    marks: dict[str, Any] = {}
    for curve in range(len(names)):
        points = _summary(y[curves == curve], places[curves == curve], statistic)
        errors = points["error"] if statistic == "mean" else None
        handles.append(ax.errorbar(points.index, points["value"], errors, marker="o", capsize=2))
        shade = handles[-1].lines[0].get_color()
        if len(partial := points[points["value"].notna() & (points["missing"] > 0)]):
            ax.plot(partial["value"], "o", color=shade, mfc="white", zorder=3)
            marks["missing / all draws"] = Line2D([], [], color="k", ls="", marker="o", mfc="white")
        for place, value, share in partial[["value", "share"]].itertuples():
            ax.annotate(
                share,
                (place, value),
                (5, -11),
                textcoords="offset points",
                color=shade,
                size="small",
            )
        if len(empty := points.index[points["value"].isna()]):
            heights = np.full(len(empty), 0.02 * curve)
            ax.plot(
                empty, heights, "x", color=shade, transform=ax.get_xaxis_transform(), clip_on=False
            )
            marks["no finite value"] = Line2D([], [], color="k", ls="", marker="x")
    if by is not None:
        legend(ax, [*handles, *marks.values()], [*names, *marks], by.name)
    elif marks:
        legend(ax, list(marks.values()), marks)


def _draw_heat_map(
    ax: Axes, x: "pd.Series[Any]", y: "pd.Series[Any]", result: "pd.Series[float]", statistic: str
) -> None:
    (columns, x_values), (rows, y_values) = _levels(x), _levels(y)
    cells = _summary(result, rows * len(x_values) + columns, statistic)
    cells["row"], cells["column"] = np.divmod(cells.index.to_numpy(), len(x_values))
    image = np.full((len(y_values), len(x_values)), np.nan)
    image[cells["row"], cells["column"]] = cells["value"]
    mesh = ax.pcolormesh(
        np.arange(len(x_values) + 1) - 0.5, np.arange(len(y_values) + 1) - 0.5, image
    )
    ax.figure.colorbar(mesh, ax=ax, label=plain(result.name))
    _label_columns(ax, *_ticks(x_values))
    ax.set_yticks(*_ticks(y_values))

    marks: dict[str, Any] = {}
    if len(empty := cells[cells["value"].isna()]):
        style: dict[str, Any] = {"facecolor": "0.85", "edgecolor": "0.5", "hatch": "///", "lw": 0}
        ax.bar(empty["column"], 1, 1, empty["row"] - 0.5, **style)
        marks["no finite value"] = Patch(**style)
    if len(partial := cells[cells["value"].notna() & (cells["missing"] > 0)]):
        roomy = max(image.shape) <= _MOST_TICKS
        label = "missing / all draws" if roomy else "some draws missing"
        size = 20 if roomy else min(5, 150 / max(image.shape))
        ax.plot(partial["column"], partial["row"], "o", color="k", mfc="white", mew=0.5, ms=size)
        marks[label] = Line2D([], [], color="k", ls="", marker="o", mfc="white", mew=0.5)
        if roomy:
            for column, row, share in partial[["column", "row", "share"]].to_numpy():
                ax.text(column, row, share, ha="center", va="center_baseline", size="x-small")
    if marks:  # in a strip above the map, where it hides neither a cell nor a title
        ax.set_ylim(-0.5, 1.1 * len(y_values) - 0.5)
        ax.spines[:].set_visible(False)
        ax.legend(marks.values(), marks, loc="upper right", ncols=2, frameon=False, borderaxespad=0)


def _summary(values: "pd.Series[float]", places: Any, statistic: str) -> pd.DataFrame:
    """Return each place's finite ``value``, its standard ``error``, and what is missing."""
    groups = values.groupby(places)
    value, missing = groups.agg(statistic), groups.size() - groups.count()
    share = missing.astype(str) + "/" + groups.size().astype(str)
    columns = {"error": groups.sem(), "missing": missing, "share": share}
    return pd.DataFrame({"value": value.where(np.isfinite(value)), **columns})


def _ticks(values: list[Any]) -> tuple[range, list[str]]:
    """Return the places and labels of a heat map's values. Of many numbers, the last is kept."""
    numbers = all(isinstance(value, int | float) for value in values)
    stride = -(-len(values) // _MOST_TICKS) if numbers else 1
    places = range((len(values) - 1) % stride, len(values), stride)
    short = [float(f"{value:.3g}") if isinstance(value, float) else value for value in values]
    shown = short if len(set(short)) == len(values) else values
    return places, [plain(shown[place]) for place in places]


def _label_columns(ax: Axes, places: range, labels: list[str]) -> None:
    ax.set_xticks(places, labels)
    if sum(map(len, labels)) > 30:
        pyplot.setp(ax.get_xticklabels(), rotation=30, ha="right")


def plot_comparison(table: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Draw each model's test NMSE, with the baselines in grey.

    Args:
        table: From ``analysis.compare``.
        ax: Where to draw; ``None`` makes a figure.

    Examples:
        >>> import matplotlib.pyplot as plt
        >>> import pandas as pd
        >>> from qiskit_qrc import plotting
        >>> table = pd.DataFrame({"nmse": [0.1, 0.3], "baseline": [False, True]}, ["mine", "ridge"])
        >>> ax = plotting.plot_comparison(table)
        >>> plt.close(ax.figure)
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
