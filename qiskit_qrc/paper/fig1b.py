"""Fig. 1(b): performance on the delayed input decays exponentially in GUE reservoirs."""

from typing import Any

import numpy as np
import pandas as pd

import qiskit_qrc as qrc
from qiskit_qrc import analysis

from .common import Reproduction, Settings, decay_factor, error_bars, listed, panels
from .figs1 import TIMES
from .sampling import bootstrap_by, delay_scores

#: The draws for each number of qubits, and the rows of a series.
FULL: dict[str, Any] = {"draws": {5: 24, 6: 24, 7: 16}, "length": 4000}
QUICK: dict[str, Any] = {"draws": {5: 8, 6: 6}, "length": 4000}


def reproduce(settings: Settings) -> Reproduction:
    """Fit the decay factor of the mean test performance over lags 1 to 7."""
    sizes = QUICK if settings.quick else FULL
    grid = [{"qubits": [qubits], "seed": range(count)} for qubits, count in sizes["draws"].items()]
    draws = settings.sweep(_one_draw, grid, length=sizes["length"])

    figure, (ax,) = panels()
    tables, fits = [], []
    for index, (qubits, rows) in enumerate(draws.groupby("qubits")):
        means = bootstrap_by(rows, "lag", "performance")
        wide = rows.pivot(index="seed", columns="lag", values="performance")
        factor, *ends = analysis.bootstrap_interval(wide, decay_factor)
        fits.append((qubits, factor, *ends))
        tables.append(means.assign(qubits=qubits, factor=factor))
        lags, color = means["lag"], f"C{index}"
        error_bars(
            ax, lags, means, linestyle="", color=color, label=f"N = {qubits}, β = {factor:.3f}"
        )
        if factor > 0:
            middle = np.exp(np.log(means["mean"]).mean())
            ax.plot(lags, middle * factor ** (lags - lags.mean()), "--", color=color, linewidth=1)
    ax.set(xlabel=r"delay $\tau$", ylabel=r"performance on $u_{k-\tau}$", yscale="log")
    ax.legend(frameon=False)

    names, factors, _, highs = zip(*fits, strict=True)
    claims = [
        (f"Decay factor, N = {listed(names)}", "at most 0.447", listed(factors, ".3f")),
        ("Upper ends of their 95% intervals", "below 1/2", listed(highs, ".3f")),
    ]
    return Reproduction(pd.concat(tables, ignore_index=True), figure, claims)


def _one_draw(qubits: int, seed: int, length: int) -> pd.DataFrame:
    reservoir = qrc.GUEReservoir(qubits, TIMES[qubits], seed=seed, observables="memory_z")
    return delay_scores(reservoir, 7, length, 1e-4, seed)
