"""Fig. 2: performance on ``z_k z_(k-τ)`` peaks between the free and the chaotic end."""

import math

from qiskit_qrc import analysis

from . import crossover
from .common import Reproduction, Settings, decay_factor, error_bars, listed, panels


def reproduce(settings: Settings) -> Reproduction:
    """Draw the mean over draws with Student-t intervals, and ``g = ∞`` in an inset."""
    draws = crossover.scores(settings)
    draws = draws[draws["ridge"] == crossover.RIDGE]
    table = analysis.mean_interval(draws, ["g", "lag"], "performance")

    figure, (ax,) = panels(width=6.8)
    crossover.draw_crossover(ax, table, [0, 0.1, 0.2, 0.5, 1, 2, 5, 10, math.inf])
    ax.set(ylabel=r"performance on $z_k z_{k-\tau}$")
    ax.legend(frameon=False, loc="upper center", bbox_to_anchor=(0.44, 1), fontsize="small")
    inset, chaotic = ax.inset_axes((0.68, 0.6, 0.29, 0.33)), table[table["g"] == math.inf]
    error_bars(inset, chaotic["lag"], chaotic, color="black")
    inset.set(xlabel=r"$\tau$", yscale="log", xticks=crossover.LAGS)
    inset.set_title("g = ∞", fontsize="small", pad=2)
    inset.tick_params(labelsize="small")

    peaks = crossover.peaks(table)
    factors = table[table["g"] >= 1].groupby("g")["mean"].agg(decay_factor)
    claims = [
        ("Largest performance at g = 0", "0", f"{draws[draws['g'] == 0]['performance'].max():.0e}"),
        ("Best g at τ = 4 to 8", "0.2 at each", listed(peaks["g"])),
        ("Performance there", "above both ends", listed(peaks["mean"], ".3f")),
        ("Performance at g = ∞", "falls exponentially", listed(chaotic["mean"], ".2g")),
        ("Decay factor per lag, g = 1, 2, 5, 10, ∞", "not stated", listed(factors, ".2f")),
    ]
    return Reproduction(table, figure, claims)
