"""Eq. (13): ``P = κ θ² + O(θ³)`` under rewinding. The paper states no sizes, so these are ours."""

import math
from typing import Any

import numpy as np

import qiskit_qrc as qrc
from qiskit_qrc import analysis, targets

from .common import Reproduction, Settings, listed, panels

FULL: dict[str, Any] = {"qubits": 5, "window": 6}
QUICK: dict[str, Any] = {"qubits": 4, "window": 4}
ANGLES = np.logspace(-4, 0, 17).tolist()


def reproduce(settings: Settings) -> Reproduction:
    """Compare the exact performance of one SYK draw with ``κ`` from perturbation theory."""
    sizes = QUICK if settings.quick else FULL
    table = settings.sweep(_scores, {"theta": ANGLES}, **sizes)
    kappas = settings.sweep(_kappa, {"lag": range(1, sizes["qubits"])}, **sizes)
    table = table.merge(kappas)
    table["ratio"] = table["performance"] / table["theta"] ** 2 / table["kappa"]

    figure, (left, right) = panels(2, width=8.5)
    for lag, rows in table.groupby("lag"):
        theta = rows["theta"]
        (line,) = left.loglog(
            theta, rows["performance"], "o", markersize=3, label=rf"$\tau$ = {lag}"
        )
        left.plot(theta, rows["kappa"] * theta**2, color=line.get_color(), linewidth=1)
        right.semilogx(theta, rows["ratio"], "o-", markersize=3)
    left.set(xlabel=r"$\theta$", ylabel=r"performance (lines: $\kappa\theta^2$)", ylim=(None, 3))
    right.axhline(1, color="black", linestyle="--", linewidth=1)
    right.set(xlabel=r"$\theta$", ylabel=r"$P\,/\,\kappa\theta^2$")
    left.legend(frameon=False)

    smallest = table[table["theta"] == ANGLES[0]]
    claims = [
        (f"κ at τ = {listed(kappas['lag'])}", "above 0", listed(kappas["kappa"], ".4g")),
        (f"P / κθ² at θ = {ANGLES[0]:g}", "tends to 1", listed(smallest["ratio"], ".4f")),
    ]
    return Reproduction(table, figure, claims)


def _scores(theta: float, qubits: int, window: int) -> list[dict[str, float]]:
    moments = qrc.ExactMoments(qrc.SYKReservoir(qubits, math.tan(theta)), window=window)
    return [
        {"lag": lag, "performance": moments.performance(targets.centered_product(lag))}
        for lag in range(1, qubits)
    ]


def _kappa(lag: int, qubits: int, window: int) -> dict[str, float]:
    free = qrc.SYKReservoir(qubits, g=0)
    return {"kappa": analysis.activation_coefficient(free, lag, window=window)}
