"""Section S5.3: the peak of Fig. 2 under other ridge penalties."""

import math

from qiskit_qrc import analysis

from . import crossover
from .common import Reproduction, Settings, listed, panels


def reproduce(settings: Settings) -> Reproduction:
    """Draw the crossover for each penalty, and find each lag's best coupling."""
    table = analysis.mean_interval(crossover.scores(settings), ["ridge", "g", "lag"], "performance")
    figure, axes = panels(len(crossover.PENALTIES), width=12)
    claims = []
    for ax, (ridge, means) in zip(axes, table.groupby("ridge"), strict=True):
        crossover.draw_crossover(ax, means, [0, 0.2, 0.5, 1, 2, math.inf])
        ax.set_title(f"ridge = {ridge:.0e}", fontsize="medium")
        best = listed(crossover.peaks(means)["g"])
        claims.append((f"Best g at τ = 4 to 8, ridge {ridge:.0e}", "finite and above 0", best))
    axes[0].set(ylabel=r"performance on $z_k z_{k-\tau}$")
    axes[-1].legend(frameon=False, fontsize="small")
    return Reproduction(table, figure, claims)
