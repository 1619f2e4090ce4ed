"""Fig. S2: free reservoirs do remember past inputs. The paper states no grid, so this is ours."""

from typing import Any

import pandas as pd

import qiskit_qrc as qrc

from .common import Reproduction, Settings, band, listed, panels
from .sampling import bootstrap_by, delay_scores

FULL: dict[str, Any] = {"times": [0.5, 1.0, 2.0, 3.0, 4.0, 6.0, 8.0], "length": 10_000, "draws": 15}
QUICK: dict[str, Any] = {"times": [1.0, 2.0, 4.0], "length": 1000, "draws": 5}


def reproduce(settings: Settings) -> Reproduction:
    """Draw the test error on ``u_(k-τ)`` against the delay at ``t=2``, and the time at ``τ=1``."""
    sizes = QUICK if settings.quick else FULL
    grid = {"qubits": [4, 5], "time": sizes["times"]}
    draws = settings.sweep(_one_draw, grid, sizes["draws"], length=sizes["length"])
    draws["nmse"] = 1 - draws["performance"]

    figure, axes = panels(2, width=8.5)
    cuts = [
        ("lag", "time", 2.0, r"delay $\tau$, at t = 2"),
        ("time", "lag", 1, r"time t, at $\tau$ = 1"),
    ]
    tables = []
    for ax, (varied, held, value, label) in zip(axes, cuts, strict=True):
        for qubits, rows in draws[draws[held] == value].groupby("qubits"):
            means = bootstrap_by(rows, varied, "nmse")
            band(ax, means[varied], means, label=f"N = {qubits}")
            tables.append(means.assign(qubits=qubits, varied=varied, **{held: value}))
        ax.set(xlabel=label, ylabel="test NMSE", yscale="log")
        ax.legend(frameon=False)
    table = pd.concat(tables, ignore_index=True)[
        ["varied", "qubits", "time", "lag", "mean", "low", "high"]
    ]
    errors = table[table["varied"] == "lag"].groupby("lag")["mean"]
    claims = [
        (f"Test NMSE at t = 2 and τ = {lag}, N = 4, 5", paper, listed(errors.get_group(lag), ".2g"))
        for lag, paper in ((1, "small"), (4, "small"), (8, "not stated"))
    ]
    return Reproduction(table, figure, claims)


def _one_draw(qubits: int, time: float, seed: int, length: int) -> pd.DataFrame:
    return delay_scores(qrc.SYKReservoir(qubits, 0, time, seed=seed), 8, length, 1e-6, seed)
