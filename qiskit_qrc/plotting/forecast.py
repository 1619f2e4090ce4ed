"""Forecasts beside what happened."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import pyplot
from matplotlib.axes import Axes


def plot_forecast(observed: Any, forecasts: Mapping[str, Any], *, ax: Axes | None = None) -> Axes:
    """Draw one channel of a series and named forecasts of it.

    Args:
        observed: The series, drawn against its pandas index or its row numbers.
        forecasts: Under each name, values, or the result of ``forecast_interval``, or a table with
            the columns ``forecast``, ``lower`` and ``upper``, or a backtest with one forecast for
            each time. Values without an index of their own are set against the last rows of
            ``observed``.
        ax: Where to draw; by default a new figure.
    """
    observed = _series("observed", observed, None)
    curves = {name: _curves(name, values, observed.index) for name, values in forecasts.items()}
    ax = pyplot.subplots()[1] if ax is None else ax
    lines = ax.plot(observed, color="0.2", marker=".", linewidth=1, label="observed")
    for name, (values, *ends) in curves.items():
        lines += ax.plot(values, label=str(name), marker="o" if len(values) == 1 else None)
        if ends:
            color = lines[-1].get_color()
            ax.fill_between(values.index, ends[0], ends[1], color=color, alpha=0.2, linewidth=0)
    for text in ax.legend(handles=lines, frameon=False).get_texts():
        text.set_parse_math(False)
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
    return [_series(name, part, index) for part in parts]


def _series(name: str, values: Any, index: "pd.Index[Any] | None") -> "pd.Series[float]":
    if np.ndim(values) not in (1, 2) or np.size(values) != len(values):
        raise ValueError(f"{name} must be one channel, got shape {np.shape(values)}. Select one.")
    if isinstance(values, pd.Series | pd.DataFrame):
        index = values.index
    elif index is not None:
        if len(values) > len(index):
            raise ValueError(f"{name} is longer than observed. Give it an index, as a Series.")
        index = index[len(index) - len(values) :]
    if isinstance(index, pd.PeriodIndex):
        index = index.to_timestamp()
    return pd.Series(np.ravel(values), index, dtype=float)
