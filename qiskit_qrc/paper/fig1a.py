"""Fig. 1(a): the retention ratios of GUE reservoirs, and their discrepancy by size."""

import pandas as pd

from . import gue_runs
from .common import Reproduction, Settings, decay_factor, error_bars, listed, panels


def reproduce(settings: Settings) -> Reproduction:
    """Compare ``R_j`` with the mean retention that the spectral form factors give."""
    runs = gue_runs.finite_size_runs(settings)
    ratios = gue_runs.ratios(runs[runs["lag"] <= gue_runs.UPDATES], resamples=10_000)
    gaps = gue_runs.discrepancies(runs)

    figure, (ax,) = panels()
    gue_runs.draw_ratios(ax, ratios[ratios["qubits"] <= 7], marker="o")
    low, high = ax.get_ylim()
    ax.set_ylim(low, high + 0.9 * (high - low))
    inset = ax.inset_axes((0.62, 0.62, 0.35, 0.27))
    error_bars(inset, gaps["qubits"], 1e3 * gaps, "discrepancy", color="black")
    inset.set(
        xlabel="N", ylabel=r"$10^3\,\varepsilon^{(7)}$", xticks=gaps["qubits"], ylim=(0, None)
    )
    inset.tick_params(labelsize="small")

    influence = runs.pivot_table("influence", "qubits", "lag").to_numpy()
    sizes, errors = listed(gaps["qubits"]), gaps["discrepancy"]
    claims = [
        (
            "The discrepancy falls with size",
            "yes",
            "yes" if errors.is_monotonic_decreasing else "no",
        ),
        (
            "Its fall from the smallest size to the largest",
            "14",
            f"{errors.iloc[0] / errors.iloc[-1]:.3g}",
        ),
        ("Largest α", "below 0.504", f"{gaps['alpha'].max():.4f}"),
        (
            f"Decay factor of the influence, N = {sizes}",
            "near 1/2",
            listed(map(decay_factor, influence), ".4f"),
        ),
    ]
    table = pd.concat([ratios.assign(panel="main"), gaps.assign(panel="inset")], ignore_index=True)
    return Reproduction(table, figure, claims)
