"""Fig. S1: the retention ratios of GUE reservoirs over 100 updates."""

from typing import Any

from . import gue_runs
from .common import Reproduction, Settings, panels

TIMES = {5: 10.6066, 6: 20.1, 7: 29.2742, 8: 52.8}
FULL: dict[str, Any] = {"times": TIMES, "draws": 256, "histories": 16, "washout": 500}
QUICK = {"times": {n: TIMES[n] for n in (5, 6, 7)}, "draws": 12, "histories": 4, "washout": 60}

_PAPER = {5: "deviates late", 6: "small", 7: "small", 8: "2.52e-04"}


def reproduce(settings: Settings) -> Reproduction:
    """Draw ``R_j`` from 6 qubits on. As in the paper, 5 qubits are reported but not drawn."""
    sizes: dict[str, Any] = QUICK if settings.quick else FULL
    table = gue_runs.ratios(gue_runs.paired_runs(settings, max_lag=100, **sizes), resamples=2000)
    figure, (ax,) = panels()
    gue_runs.draw_ratios(ax, table[table["qubits"] > 5], marker="")
    gaps = (table["ratio"] - table["mean_retention"]).abs().groupby(table["qubits"]).max()
    claims = [
        (f"Largest discrepancy in 100 updates, N = {qubits}", _PAPER[qubits], f"{gaps[qubits]:.2e}")
        for qubits in gaps.index
    ]
    return Reproduction(table, figure, claims)
