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
    # Room for the legend above the peak, and for the inset above the chaotic side.
    top = max(1.15 * table["high"].max(), 2.1 * table[table["g"] >= 1]["high"].max())
    ax.set(ylabel=r"performance on $z_k z_{k-\tau}$", ylim=(-0.03 * top, top))
    ax.legend(frameon=False, loc="upper left", ncols=5, fontsize="small", columnspacing=1)
    inset, chaotic = ax.inset_axes((0.7, 0.6, 0.27, 0.27)), table[table["g"] == math.inf]
    error_bars(inset, chaotic["lag"], chaotic, color="black")
    inset.set(xlabel=r"$\tau$", yscale="log", xticks=crossover.LAGS)
    inset.set_title("g = ∞", fontsize="small", pad=2)
    inset.tick_params(labelsize="small")
    inset.tick_params(which="minor", labelleft=False)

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
