"""The best coupling for a target, from the exact moments alone."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.base import clone

from ..._checks import as_floats, check_integer, check_real
from ...backends import ExactMoments, InputLaw
from ...backends.base import check_reservoir
from ...reservoirs import Reservoir, SYKReservoir
from ...targets import Target
from ..sweeps import sweep

_COUPLINGS = (0.0, 0.025, 0.05, 0.1, 0.2, 0.4, 0.8, 1.6, 3.2, 10.0)


@dataclass(frozen=True, eq=False, repr=False)
class EdgeOfChaos:
    """The result of :func:`find_edge_of_chaos`.

    Attributes:
        g: The coupling with the best mean performance over the draws.
        performance: That mean.
        reservoir: The best draw at that coupling.
        table: ``g``, ``seed`` and ``performance`` for each reservoir tried.
    """

    g: float
    performance: float
    reservoir: Reservoir
    table: pd.DataFrame

    def __repr__(self) -> str:
        tried = self.table["g"]
        text = f"Performance peaks at g = {self.g:.3g}, with {self.performance:.3f}."
        if self.g in (tried.min(), tried.max()):
            text += " That is an end of the couplings tried."
        return text


def find_edge_of_chaos(
    target: Target,
    reservoir: Reservoir | None = None,
    *,
    couplings: Sequence[float] = _COUPLINGS,
    draws: int = 3,
    ridge: float = 1e-4,
    input_range: tuple[float, float] | None = (0.25, 0.75),
    shots: int | None = None,
    window: int | None = None,
    n_jobs: int | None = None,
    folder: str | os.PathLike[str] | None = None,
) -> EdgeOfChaos:
    """Return the ``g`` at which a family learns ``target`` best, with no data and no training.

    The couplings are swept, and then the two geometric midpoints beside the best of them.

    Args:
        target: The function to learn, of the inputs after scaling to ``input_range``.
        reservoir: A member of a family with ``g`` and ``seed``. Its other settings are kept.
            ``None`` is ``SYKReservoir(5)``.
        couplings: The values of ``g`` to begin with.
        draws: Performance is averaged over this many seeds, counted from the reservoir's own.
        ridge: The penalty added to the features' covariance.
        input_range: Inputs are i.i.d. and uniform on this. The default is the estimators';
            ``None`` is the paper's [0, 1].
        shots: Measurements of each Pauli string for each row; ``None`` is exact values.
        window: Compute each row from only this many last inputs (the rewinding protocol).
        n_jobs: The number of workers.
        folder: Where results are saved, so that an interrupted search resumes.

    Examples:
        >>> import qiskit_qrc as qrc
        >>> target, family = qrc.targets.centered_product(1), qrc.SYKReservoir(3)
        >>> qrc.analysis.find_edge_of_chaos(target, family, couplings=[0, 0.5], draws=1).g
        0.5
    """
    reservoir = SYKReservoir(5) if reservoir is None else reservoir
    if not isinstance(target, Target):
        raise ValueError(
            "target must come from qiskit_qrc.targets, such as targets.centered_product(4), got "
            f"{target!r:.80}. To choose g on data, use tune."
        )
    check_reservoir(reservoir)
    if not {"g", "seed"} <= reservoir.get_params().keys():
        raise ValueError(
            f"{type(reservoir).__name__} has no coupling g to vary. Pass an SYKReservoir or a "
            "BrickworkReservoir, or sweep another parameter with analysis.sweep."
        )
    if not np.ndim(couplings) or not len(couplings):
        raise ValueError(f"couplings must be a list of values of g, got {couplings!r}.")
    values = np.unique([check_real("g", g, 0, allow_infinity=True) for g in couplings])
    seeds = [reservoir.seed + draw for draw in range(check_integer("draws", draws))]
    fixed = {
        "reservoir": reservoir,
        "target": target,
        "ridge": check_real("ridge", ridge, 0),
        "options": {"distribution": uniform_law(input_range), "shots": shots, "window": window},
    }

    def solve(some: list[float]) -> pd.DataFrame:
        grid = {"g": some, "seed": seeds}
        return sweep(_performance, grid, fixed=fixed, n_jobs=n_jobs, folder=folder)

    table = solve(values.tolist())
    place = int(_means(table).argmax())
    near = values[max(0, place - 1) : place + 2]
    near = near[(near > 0) & np.isfinite(near)]
    if between := np.sqrt(near[1:] * near[:-1]).tolist():
        table = pd.concat([table, solve(between)]).sort_values(["g", "seed"], ignore_index=True)
    means = _means(table)
    g = float(means.index[int(means.argmax())])
    seed = seeds[table["performance"][table["g"] == g].argmax()]
    return EdgeOfChaos(g, float(means.max()), clone(reservoir).set_params(g=g, seed=seed), table)


def uniform_law(input_range: Any) -> InputLaw:
    """Return the uniform distribution on ``(low, high)``; ``None`` is [0, 1]."""
    if input_range is None:
        return InputLaw.of()
    if as_floats("input_range", input_range).shape == (2,):
        low, high = (check_real("input_range", end) for end in input_range)
        if low < high:
            return InputLaw.of(stats.uniform(low, high - low))
    raise ValueError(f"input_range must be None or (low, high), low < high, got {input_range!r}.")


def _means(table: pd.DataFrame) -> "pd.Series[float]":
    return table.groupby("g")["performance"].mean()


def _performance(
    g: float, seed: int, reservoir: Reservoir, target: Target, ridge: float, options: dict[str, Any]
) -> dict[str, float]:
    moments = ExactMoments(reservoir.set_params(g=g, seed=seed), **options)
    return {"performance": moments.performance(target, ridge)}
