"""Bayesian search of a grid, as a series of small sweeps."""

import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.stats import rankdata
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern, WhiteKernel

from ..._checks import check_integer
from ..._resources import progress_bar
from ..._typing import RealArray
from ...backends.threads import one_thread
from ..sweeps import sweep

#: Points that are proposed together. It is fixed, so that the workers do not change the result.
_BATCH = 4
#: Of a larger grid, a random subset of this size is searched.
_MOST_POINTS = 20_000


def check_space(space: Any) -> dict[str, list[Any]]:
    """Return ``{name: values}``, each with at least one value."""
    if isinstance(space, Mapping) and all(
        isinstance(values, Sequence | np.ndarray) and not isinstance(values, str) and len(values)
        for values in space.values()
    ):
        return {name: list(values) for name, values in space.items()}
    raise ValueError(
        "space must be a dict of lists that are not empty, such as {'reservoir__g': [0.1, 0.4]}, "
        f"got {space!r:.120}."
    )


def evaluate(
    score: Callable[..., Any], points: Sequence[Mapping[str, Any]], **options: Any
) -> pd.DataFrame:
    """Return the columns ``settings`` and those of ``score(settings)``, for each point."""
    return sweep(score, {"settings": list(points)}, **options)


def search(
    score: Callable[..., Any],
    space: Mapping[Any, Sequence[Any]],
    trials: int,
    *,
    evaluate: Callable[..., pd.DataFrame] = evaluate,
    **options: Any,
) -> pd.DataFrame:
    """Look for the settings with the least ``score(settings)["nmse"]``; return every trial.

    A grid of at most ``trials`` points is run whole. Otherwise a third of the trials are random,
    and a Gaussian process of the logarithm of the error proposes the rest. A tuple of names in
    ``space`` has tuples of values, which vary together. ``options`` go to ``evaluate``, and are by
    default those of :func:`~qiskit_qrc.analysis.sweep`.
    """
    trials = check_integer("trials", trials)
    places = _places([len(values) for values in space.values()])

    def point(row: int) -> dict[str, Any]:
        settings: dict[str, Any] = {}
        for (name, values), place in zip(space.items(), places[row], strict=True):
            value = values[place]
            settings.update(zip(name, value, strict=True) if type(name) is tuple else {name: value})
        return settings

    def run(rows: Any) -> pd.DataFrame:
        return evaluate(score, [point(row) for row in rows], **options)

    if len(places) <= trials:
        return run(range(len(places)))
    coordinates = np.hstack(
        [_coordinates(values)[places[:, axis]] for axis, values in enumerate(space.values())]
    )
    rng = np.random.default_rng(0)
    tried = rng.choice(len(places), math.ceil(trials / 3), replace=False).tolist()
    table = run(tried)
    with progress_bar(trials - len(tried), "search", "trial") as bar:
        while len(tried) < trials:
            count = min(_BATCH, trials - len(tried))
            proposed = _propose(coordinates, tried, table["nmse"].to_numpy(), count)
            table = pd.concat([table, run(proposed)], ignore_index=True)
            tried += proposed
            bar.update(count)
    return table


def _places(sizes: list[int]) -> NDArray[np.int_]:
    """Return the grid's points, as an index into each list of values."""
    count = math.prod(sizes)
    if count <= _MOST_POINTS:
        return np.indices(sizes).reshape(len(sizes), count).T
    return np.unique(
        np.random.default_rng(0).integers(sizes, size=(_MOST_POINTS, len(sizes))), axis=0
    )


def _coordinates(values: Sequence[Any]) -> RealArray:
    """Embed values in a unit cube: numbers by rank, ranges by centre and width, others one-hot."""
    if all(isinstance(value, Real) for value in values):
        ranks = rankdata(np.array(values, dtype=float))[:, None]
    elif all(
        isinstance(value, tuple) and len(value) == 2 and all(isinstance(v, Real) for v in value)
        for value in values
    ):
        low, high = np.array(values, dtype=float).T
        ranks = rankdata(np.round([low + high, high - low], 9).T, "dense", axis=0)
    else:
        return np.eye(len(values))[:, : len(values) if len(values) > 2 else 1]
    return np.asarray((ranks - ranks.min(axis=0)) / np.maximum(np.ptp(ranks, axis=0), 1))


def _propose(coordinates: RealArray, tried: list[int], errors: RealArray, count: int) -> list[int]:
    """Return ``count`` untried points with the lowest confidence bounds on the log error."""
    worst = errors[np.isfinite(errors)].max(initial=1)  # for the trials that have no score
    logs = np.log(np.clip(np.nan_to_num(errors, nan=worst), 1e-16, 1e16))
    # Clip the worst errors, which would otherwise dominate the fit.
    logs = np.minimum(logs, np.quantile(logs, 0.75))
    logs = (logs - logs.mean()) / (logs.std() or 1)
    kernel = ConstantKernel(1, (0.2, 5)) * Matern(np.ones(coordinates.shape[1]), (0.3, 4), nu=2.5)
    kernel += WhiteKernel(0.02, (1e-3, 0.3))
    rows = list(tried)
    with one_thread(), warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        kernel = GaussianProcessRegressor(kernel).fit(coordinates[rows], logs).kernel_
        for _ in range(count):
            model = GaussianProcessRegressor(kernel, optimizer=None).fit(coordinates[rows], logs)
            mean, spread = model.predict(coordinates, return_std=True)
            lower_bound = mean - 1.5 * spread
            lower_bound[rows] = np.inf
            rows.append(int(np.argmin(lower_bound.round(8))))
            logs = np.append(logs, mean[rows[-1]])
    return rows[len(tried) :]
