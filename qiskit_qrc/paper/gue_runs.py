"""Paired runs of GUE reservoirs, for Fig. 1(a), Fig. S1 and Table S1 (Section S5.1)."""

from typing import Any

import pandas as pd
from matplotlib.axes import Axes

import qiskit_qrc as qrc
from qiskit_qrc import analysis

from .common import Settings, band

#: The evolution time for each number of qubits, from Table S1.
TIMES = {5: 10.6066, 6: 19.8, 7: 25.0316, 8: 52.8, 9: 69.5793}
FULL: dict[str, Any] = {"times": TIMES, "draws": 64, "histories": 16, "washout": 500}
QUICK = {"times": {n: TIMES[n] for n in (5, 6, 7)}, "draws": 16, "histories": 8, "washout": 60}
#: The discrepancy is the largest over this many updates.
UPDATES = 7


def paired_runs(
    settings: Settings, times: dict[int, float], draws: int, **options: int
) -> pd.DataFrame:
    """Return each draw's influence and retention by lag, and the retention of its spectrum."""
    grid = [{"qubits": [qubits], "time": [time]} for qubits, time in times.items()]
    return settings.sweep(
        _one_draw, grid, draws, device=settings.device, precision=settings.precision, **options
    )


def finite_size_runs(settings: Settings) -> pd.DataFrame:
    """Return the runs of Fig. 1(a) and Table S1."""
    sizes: dict[str, Any] = QUICK if settings.quick else FULL
    return paired_runs(settings, max_lag=12, **sizes)


def ratios(runs: pd.DataFrame, resamples: int) -> pd.DataFrame:
    """Return ``R_j`` and the mean retention for each size."""
    return pd.concat(
        analysis.retention_ratios(rows, resamples=resamples).assign(
            qubits=qubits, mean_retention=rows["gue_retention"].mean()
        )
        for qubits, rows in runs.groupby("qubits")
    )[["qubits", "lag", "ratio", "low", "high", "mean_retention"]]


def discrepancies(runs: pd.DataFrame) -> pd.DataFrame:
    """Return the rows of Table S1, with the interval of each discrepancy."""
    table = [
        (*size, rows["gue_retention"].mean(), *analysis.decorrelation_error(rows))
        for size, rows in runs[runs["lag"] <= UPDATES].groupby(["qubits", "time"])
    ]
    columns = ["qubits", "time", "mean_retention", "discrepancy", "low", "high"]
    frame = pd.DataFrame(table, columns=columns)
    return frame.assign(alpha=frame["mean_retention"] + frame["discrepancy"])


def draw_ratios(ax: Axes, table: pd.DataFrame, marker: str) -> None:
    """Draw ``R_j``, each size's mean retention, and the limit 1/2."""
    for qubits, rows in table.groupby("qubits"):
        color = band(ax, rows["lag"], rows, "ratio", label=f"N = {qubits}", marker=marker)
        ax.axhline(rows["mean_retention"].iloc[0], color=color, linestyle="--", linewidth=1)
    ax.axhline(0.5, color="black", linestyle="-.", linewidth=1, label="1/2")
    ax.set(xlabel="update $j$", ylabel=r"retention ratio $R_j$ (dashed: $\bar q_t$)")
    ax.legend(frameon=False, ncols=4, loc="upper left", fontsize="small")


def _one_draw(qubits: int, time: float, seed: int, **options: Any) -> pd.DataFrame:
    reservoir = qrc.GUEReservoir(qubits, time, seed=seed)
    expected = analysis.gue_retention(reservoir.evolution_gate().spectrum()[0], time)
    return analysis.paired_runs(reservoir, seed=seed, **options).assign(gue_retention=expected)
