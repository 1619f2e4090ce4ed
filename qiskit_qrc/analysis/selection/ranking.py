"""Ranking of candidate reservoirs by their exact performance."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from ..._typing import RealArray
from ...backends import Backend, ExactMoments, InputLaw
from ...backends.base import check_reservoir
from ...backends.moments.general import check_no_feedback
from ...backends.moments.settings import simulator_for
from ...reservoirs import Reservoir
from ...series.ranges import InputMap
from ...targets import Target
from ..sweeps import sweep


def rank_reservoirs(
    candidates: Reservoir | Sequence[Reservoir],
    target: Target | Sequence[Target],
    *,
    draws: int | None = None,
    grid: Mapping[str, Any] | None = None,
    window: int | None = None,
    shots: int | None = None,
    input_range: tuple[float, float] | None = (0.25, 0.75),
    distribution: Any = None,
    ridge: float = 1e-6,
    noise: Any = None,
    backend: Backend | str | None = None,
    n_jobs: int | None = None,
    folder: str | os.PathLike[str] | None = None,
) -> pd.DataFrame:
    """Rank reservoirs by their exact performance, for i.i.d. inputs and unlimited training rows.

    Args:
        candidates: One reservoir or several, of any step without feedback.
        target: What will be learned, as a function of the values that the reservoir receives.
            Several targets are averaged.
        draws: Try each candidate with the seeds ``range(draws)``.
        grid: Further parameters to try, such as ``{"g": [0.3, 0.5]}``.
        window: The window of the planned run.
        shots: The shots of the planned run. They affect the ranking.
        input_range: The range that inputs are scaled to, as in an estimator; ``None`` is unscaled.
        distribution: The input distribution before scaling; uniform on [0, 1] by default. It may be
            the training series itself, whose values then count as equally likely.
        ridge: The readout's penalty. Shot noise already acts as one.
        noise: A one-qubit channel on every qubit after each step, as in ``ExactMoments``.
        backend: A simulator, such as ``hardware.rehearsal()``, whose noise is applied. It also
            supplies ``window`` and ``shots``, where those are ``None``.
        n_jobs: As in :func:`sweep`.
        folder: As in :func:`sweep`.

    Returns:
        A row for each reservoir, the best first: ``candidate`` (its index), the parameters that
        were varied, ``performance``, and the ``reservoir`` itself.

    Examples:
        >>> import qiskit_qrc as qrc
        >>> candidates = [qrc.SYKReservoir(3, g=0), qrc.SYKReservoir(3, g=0.5)]
        >>> table = qrc.analysis.rank_reservoirs(candidates, qrc.targets.centered_product(1))
        >>> table["candidate"].tolist()
        [1, 0]
    """
    reservoirs = list(candidates) if isinstance(candidates, Sequence) else [candidates]
    targets = list(target) if isinstance(target, Sequence) else [target]
    if not reservoirs or not targets:
        raise ValueError("Pass at least one candidate and one target.")
    if not isinstance(grid, Mapping | None):
        raise ValueError(f"grid must be a dict such as {{'g': [0.3, 0.5]}}, got {grid!r}.")
    varied = [*(grid or {}), *(["seed"] if draws is not None else [])]
    for reservoir in reservoirs:
        check_reservoir(reservoir)
        check_no_feedback(reservoir, "An exact ranking needs")
        # One seed for all parallel parts would make them copies of each other.
        known = {*reservoir.get_params(), *(shared_parameters(reservoir.parts) - {"seed"})}
        if unknown := [name for name in varied if name not in known]:
            raise ValueError(
                f"{type(reservoir).__name__} has no parameter {unknown}, so grid= and draws= "
                "cannot vary it. Pass a list of candidates instead."
            )
    direct = simulator_for(backend, window=window, shots=shots, noise=noise)
    if np.asarray(distribution, dtype=object).shape[1:] == (1,):  # an estimator's X
        distribution = np.ravel(distribution)
    law = InputLaw.of(distribution)
    ends = getattr(distribution, "support", lambda: (0, 0))()
    if input_range is not None and not np.isfinite(ends).all():
        raise ValueError(
            "distribution is unbounded, so its range depends on the sample. Pass the training "
            "series as distribution=."
        )
    fixed = {
        "reservoirs": reservoirs,
        "targets": targets,
        "law": (law.values, law.weights),
        "input_range": input_range,
        "ridge": ridge,
        "backend": direct,
    }
    points = {"candidate": list(range(len(reservoirs))), **(grid or {})}
    table = sweep(_performance, points, fixed=fixed, draws=draws, n_jobs=n_jobs, folder=folder)
    table["reservoir"] = [
        clone(reservoirs[row["candidate"]]).set_params(**{name: row[name] for name in varied})
        for row in table.to_dict("records")
    ]
    return table.sort_values("performance", ascending=False, kind="stable", ignore_index=True)


def shared_parameters(parts: Sequence[Reservoir]) -> set[str]:
    """Return the names that ``set_params`` takes on every one of ``parts``."""
    return set.intersection(*(set(each.get_params()) for each in parts))


def _performance(
    candidate: int,
    reservoirs: list[Reservoir],
    targets: list[Target],
    law: tuple[RealArray, RealArray],
    input_range: tuple[float, float] | None,
    ridge: float,
    backend: Backend,
    **parameters: Any,
) -> dict[str, float]:
    reservoir = clone(reservoirs[candidate]).set_params(**parameters)
    values = law[0][:, None]
    received = InputMap.fit(values, reservoir, input_range)(values)[:, 0]
    moments = ExactMoments(reservoir, distribution=InputLaw(received, law[1]), backend=backend)
    return {"performance": float(np.mean([moments.performance(t, ridge) for t in targets]))}
