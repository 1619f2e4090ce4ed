"""What every figure shares: its settings, its result, and a curve with a band."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from qiskit_qrc import analysis


@dataclass(frozen=True)
class Settings:
    """The options of :func:`~qiskit_qrc.paper.reproduce`."""

    quick: bool
    n_jobs: int | None
    device: str
    folder: Path
    precision: str = "single"

    def sweep(
        self, function: Callable[..., Any], grid: Any, draws: int | None = None, **fixed: Any
    ) -> pd.DataFrame:
        """Run a sweep with these workers, in this folder."""
        return analysis.sweep(
            function, grid, fixed=fixed, draws=draws, n_jobs=self.n_jobs, folder=self.folder
        )


@dataclass(frozen=True, eq=False)
class Reproduction:
    """One figure or table of the paper.

    Attributes:
        table: The numbers that are drawn.
        figure: The figure.
        comparisons: For each claim, what it is, the paper's value and ours.
    """

    table: pd.DataFrame
    figure: Figure
    comparisons: list[tuple[str, str, str]]

    @property
    def claims(self) -> pd.DataFrame:
        """The comparisons, with the columns ``claim``, ``paper`` and ``ours``."""
        return pd.DataFrame(self.comparisons, columns=["claim", "paper", "ours"])


def panels(count: int = 1, width: float = 6.0) -> tuple[Figure, list[Axes]]:
    """Return a figure with a row of axes."""
    figure = Figure(figsize=(width, 4.0), layout="constrained")
    return figure, list(figure.subplots(1, count, squeeze=False)[0])


def band(ax: Axes, x: Any, rows: pd.DataFrame, y: str = "mean", **style: Any) -> Any:
    """Draw a column with its interval from ``low`` to ``high``, and return the colour."""
    (line,) = ax.plot(x, rows[y], **{"marker": "o", "markersize": 3.5, **style})
    ax.fill_between(x, rows["low"], rows["high"], color=line.get_color(), alpha=0.2, linewidth=0)
    return line.get_color()


def error_bars(ax: Axes, x: Any, rows: pd.DataFrame, y: str = "mean", **style: Any) -> None:
    """Draw a column with bars from ``low`` to ``high``."""
    reach = [rows[y] - rows["low"], rows["high"] - rows[y]]
    ax.errorbar(x, rows[y], reach, marker="o", markersize=3.5, capsize=2, **style)


def decay_factor(values: Any) -> float:
    """Return ``β`` of the straight-line fit of ``log(A β^lag)``, or NaN unless all are positive."""
    if not np.min(values) > 0:
        return float("nan")
    return float(np.exp(np.polyfit(np.arange(len(values)), np.log(values), 1)[0]))


def listed(values: Iterable[Any], style: str = ".3g") -> str:
    """Return numbers joined by commas."""
    return ", ".join(format(value, style) for value in values)
