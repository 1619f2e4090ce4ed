"""Exact performance from SYK2 to SYK4, for Fig. 2 and the checks of Section S5.3."""

import math
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

import qiskit_qrc as qrc
from qiskit_qrc import analysis, targets

from .common import Settings, band

#: Eq. (S103).
COUPLINGS = [0.0, 0.02, 0.05, 0.1, 0.2, 0.5, 1.0, 2.0, 5.0, 10.0, math.inf]
LAGS = [4, 5, 6, 7, 8]
RIDGE = 1e-4
PENALTIES = [1e-5, RIDGE, 1e-3, 1e-2]

FULL: dict[str, Any] = {"qubits": 6, "draws": 30}
QUICK: dict[str, Any] = {"qubits": 5, "draws": 10}

#: The solver's own error is then far below the spread of the draws.
_TOLERANCE = 2e-5


def scores(settings: Settings, couplings: list[float] = COUPLINGS) -> pd.DataFrame:
    """Return ``performance`` by draw, ``g``, ``ridge`` and ``lag``; at ``RIDGE``, ``bound`` too."""
    sizes = QUICK if settings.quick else FULL
    return settings.sweep(_one_draw, {"g": couplings}, device=settings.device, **sizes)


def peaks(means: pd.DataFrame) -> pd.DataFrame:
    """Return, for each lag, the row with the largest mean."""
    return means.loc[means.groupby("lag")["mean"].idxmax()]


def draw_crossover(ax: Axes, means: pd.DataFrame, ticks: list[float]) -> None:
    """Draw each lag against ``arctan g``, with a dashed last segment to ``g = ∞``."""
    for lag, rows in means.groupby("lag"):
        angles = np.arctan(rows["g"].to_numpy())
        color = band(ax, angles[:-1], rows.iloc[:-1], label=rf"$\tau$ = {lag}")
        band(ax, angles[-2:], rows.iloc[-2:], color=color, linestyle="--")
    ax.set_xticks(np.arctan(ticks), [f"{g:g}".replace("inf", "∞") for g in ticks])
    ax.set(xlabel="g, on the scale of arctan g")


def _one_draw(g: float, seed: int, qubits: int, device: str) -> list[dict[str, float]]:
    reservoir = qrc.SYKReservoir(qubits, g, time=2.0, seed=seed)
    moments = qrc.ExactMoments(reservoir, tolerance=_TOLERANCE, device=device)
    rows = []
    for lag in LAGS:
        target = targets.centered_product(lag)
        bound = analysis.performance_bound(moments, target, RIDGE)
        for ridge in PENALTIES:
            row = {"ridge": ridge, "lag": lag, "performance": moments.performance(target, ridge)}
            rows.append({**row, "bound": bound} if ridge == RIDGE else row)
    return rows
