"""Forecasts plotted over the observed series."""

from collections.abc import Mapping
from typing import Any

import pandas as pd
from matplotlib import rc_context
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from .._checks import as_floats
from ..series.labels import is_dated, labels_of
from ._axes import axes_or_new, legend


def plot_forecast(observed: ArrayLike, forecasts: Any, *, ax: Axes | None = None) -> Axes:
    """Draw one channel of a series and named forecasts of it.

    Args:
        observed: The series, drawn against its pandas index or its row numbers.
        forecasts: One forecast, or a dict of them by name. Each is an array or ``Series``, the
            result of ``forecast_interval``, a table with the columns ``forecast``, ``lower`` and
            ``upper``, or a backtest with one forecast for each time. Values without an index are
            aligned with the last rows of ``observed``.
        ax: Where to draw; by default a new figure.

    Examples:
        >>> import matplotlib.pyplot as plt
        >>> from qiskit_qrc import plotting
        >>> ax = plotting.plot_forecast([1, 2, 3, 4], {"model": [2.9, 4.2]})
        >>> plt.close(ax.figure)
    """
    observed = _series("observed", observed, None)
    if not isinstance(forecasts, Mapping):
        forecasts = {"forecast": forecasts}
    curves = {name: _curves(name, values, observed.index) for name, values in forecasts.items()}
    ax = axes_or_new(ax)
    with rc_context({"date.converter": "concise"}):  # full dates overlap on a narrow plot
        lines = ax.plot(observed, color="0.2", marker=".", linewidth=1, label="observed")
    for name, (values, *ends) in curves.items():
        lines += ax.plot(values, label=str(name), marker="o" if len(values) == 1 else None)
        if ends:
            color = lines[-1].get_color()
            ax.fill_between(values.index, ends[0], ends[1], color=color, alpha=0.2, linewidth=0)
    legend(ax, lines, ["observed", *curves])
    return ax


def _curves(name: str, values: Any, index: "pd.Index[Any]") -> "list[pd.Series[float]]":
    """Return the forecast, and the ends of its interval if it has one."""
    if isinstance(values, pd.DataFrame) and "time" in values and "forecast" in values:
        values = values.set_index("time")
        if not values.index.is_unique:
            raise ValueError(
                f"{name} has several forecasts for one time. Select one step and one channel, as "
                "table[table.step == 1] does."
            )
    parts = [getattr(values, part, None) for part in ("forecast", "lower", "upper")]
    parts = [part for part in parts if part is not None and not callable(part)] or [values]
    curves = [_series(name, part, index) for part in parts]
    if isinstance(curves[0].index, pd.DatetimeIndex) != isinstance(index, pd.DatetimeIndex):
        raise ValueError(f"Only one of observed and {name} has dates. Give both dates, or neither.")
    return curves


def _series(name: str, values: Any, index: "pd.Index[Any] | None") -> "pd.Series[float]":
    numbers = as_floats(name, values)
    if numbers.ndim not in (1, 2) or numbers.size != len(numbers):
        raise ValueError(f"{name} must be one channel, got shape {numbers.shape}. Select one.")
    if isinstance(values, pd.Series | pd.DataFrame):
        index = values.index
    elif index is not None:
        if len(values) > len(index):
            raise ValueError(f"{name} is longer than observed. Give it an index, as a Series.")
        index = index[len(index) - len(values) :]
    series = pd.Series(numbers.ravel(), index)
    if series.index.inferred_type in ("period", "string", "date", "datetime"):
        dates = labels_of(name, series)
        return series.set_axis(dates) if is_dated(dates) else series
    return series
