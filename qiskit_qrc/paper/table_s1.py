"""Table S1: the GUE's mean retention, and how far the retention ratios stray from it."""

import pandas as pd

from . import gue_runs
from .common import Reproduction, Settings, error_bars, panels

PAPER = pd.DataFrame(
    {
        "qubits": [5, 6, 7, 8, 9],
        "paper_mean_retention": [0.498574, 0.499640, 0.499909, 0.499977, 0.499994],
        "paper_discrepancy": [4.441e-3, 1.764e-3, 0.879e-3, 0.392e-3, 0.308e-3],
        "paper_alpha": [0.503014, 0.501404, 0.500788, 0.500370, 0.500302],
    }
)


def reproduce(settings: Settings) -> Reproduction:
    """Set each entry beside the paper's."""
    table = gue_runs.discrepancies(gue_runs.finite_size_runs(settings)).merge(PAPER)
    qubits = table["qubits"]

    figure, (left, right) = panels(2, width=8.5)
    left.plot(qubits, 0.5 - table["mean_retention"], "o-", label="ours")
    left.plot(qubits, 0.5 - table["paper_mean_retention"], "kx", label="paper")
    left.set(xlabel="qubits N", ylabel=r"$1/2 - \bar q_t$", yscale="log", xticks=qubits)
    error_bars(right, qubits, table, "discrepancy")
    right.plot(qubits, table["paper_discrepancy"], "kx")
    right.set(xlabel="qubits N", ylabel=r"discrepancy $\varepsilon^{(7)}$", xticks=qubits)
    left.legend(frameon=False)

    names = {"mean_retention": "Mean retention", "discrepancy": "Discrepancy", "alpha": "α"}
    claims = [
        (f"{name}, N = {row['qubits']}", f"{row['paper_' + column]:.6f}", f"{row[column]:.6f}")
        for column, name in names.items()
        for row in table.to_dict("records")
    ]
    return Reproduction(table, figure, claims)
