"""Section S5.3: Lemma S1's bound against the performance of SYK4 reservoirs."""

import math

from . import crossover
from .common import Reproduction, Settings, panels

PAPER = {4: 1.33, 5: 1.40, 6: 1.45}


def reproduce(settings: Settings) -> Reproduction:
    """Divide the mean bound by the mean performance, at ``g = ∞``."""
    draws = crossover.scores(settings, [math.inf]).dropna(subset="bound")
    table = draws.groupby("lag")[["performance", "bound"]].mean()
    table["ratio"] = table["bound"] / table["performance"]

    figure, (left, right) = panels(2, width=8.5)
    left.plot(table["bound"], "s--", label="bound")
    left.plot(table["performance"], "o-", label="performance")
    left.set(ylabel="mean at g = ∞", yscale="log")
    right.plot(table["ratio"], "o-", label="ours")
    right.plot(list(PAPER), list(PAPER.values()), "kx", label="paper")
    right.set(ylabel="bound / performance", ylim=(1, None))
    for ax in (left, right):
        ax.set(xlabel=r"delay $\tau$", xticks=crossover.LAGS)
        ax.legend(frameon=False)
    claims = [
        (f"Bound over performance, τ = {lag}", f"{ratio:.2f}", f"{table['ratio'][lag]:.2f}")
        for lag, ratio in PAPER.items()
    ]
    return Reproduction(table.reset_index(), figure, claims)
