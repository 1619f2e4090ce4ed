"""Forecasts beside what happened."""

from collections.abc import Mapping
from typing import Any

import pandas as pd
from matplotlib import pyplot
from matplotlib.axes import Axes


def plot_forecast(observed: Any, forecasts: Mapping[str, Any], *, ax: Axes | None = None) -> Axes:
    """Draw a series and named forecasts of it, against their pandas index where they have one."""
    ax = pyplot.subplots()[1] if ax is None else ax
    ax.plot(pd.Series(observed), color="0.2", marker=".", linewidth=1, label="observed")
    for name, values in forecasts.items():
        ax.plot(pd.Series(values), label=name)
    ax.legend(frameon=False)
    return ax
