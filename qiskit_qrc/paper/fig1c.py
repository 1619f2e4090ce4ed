"""Fig. 1(c): a free reservoir's test performance on ``z_k z_(k-1)`` tends to zero."""

from typing import Any

import qiskit_qrc as qrc
from qiskit_qrc import targets

from .common import Reproduction, Settings, listed, panels
from .sampling import sampled_performance

FULL: dict[str, Any] = {"qubits": 5, "lengths": [500, 1000, 2000, 5000, 10_000], "draws": 15}
QUICK: dict[str, Any] = {"qubits": 4, "lengths": [500, 1000, 2000, 5000], "draws": 6}

_RIDGE = 1e-6


def reproduce(settings: Settings) -> Reproduction:
    """Draw the mean and standard deviation over Hamiltonians, and check the exact values."""
    sizes = QUICK if settings.quick else FULL
    count, qubits = sizes["draws"], sizes["qubits"]
    draws = settings.sweep(_sampled, {"length": sizes["lengths"]}, count, qubits=qubits)
    table = draws.groupby("length")["value"].agg(["mean", "std"]).reset_index()
    exact = settings.sweep(_exact, {}, count, qubits=qubits)

    figure, (ax,) = panels()
    ax.errorbar(table["length"], table["mean"], table["std"], marker="o", capsize=3, label="test")
    ax.axhline(0, color="black", linestyle="--", linewidth=1, label="Theorem 2")
    ax.set(xlabel="training and test length T", ylabel="performance on $z_k z_{k-1}$", xscale="log")
    ax.set_xticks(table["length"], map(str, table["length"]))
    ax.minorticks_off()
    ax.legend(frameon=False, loc="lower right")

    claims = [
        (
            f"Test performance at T = {listed(table['length'], 'd')}",
            "rises to 0 from below",
            listed(table["mean"], ".4f").replace("-", "−"),
        ),
        ("Largest exact performance (Theorem 2)", "0", f"{exact['centered'].max():.0e}"),
        (
            "The same on u_k u_(k-1) (Corollary S6)",
            "at most 6/7 = 0.8571",
            f"{exact['raw'].max():.4f}",
        ),
    ]
    return Reproduction(table, figure, claims)


def _sampled(length: int, seed: int, qubits: int) -> Any:
    reservoir = qrc.SYKReservoir(qubits, g=0, seed=seed)
    return sampled_performance(reservoir, [targets.centered_product(1)], length, _RIDGE, seed)[0]


def _exact(seed: int, qubits: int) -> dict[str, float]:
    moments = qrc.ExactMoments(qrc.SYKReservoir(qubits, g=0, seed=seed))
    return {
        "centered": moments.performance(targets.centered_product(1), _RIDGE),
        "raw": moments.performance(targets.raw_product(1), _RIDGE),
    }
