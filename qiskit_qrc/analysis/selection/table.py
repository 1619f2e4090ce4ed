"""Comparison of models with classical baselines."""

from __future__ import annotations  # so that help() shows the names of the type aliases

from collections.abc import Mapping
from importlib.util import find_spec
from typing import Any

import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, is_regressor
from sklearn.pipeline import Pipeline

from ..._checks import check_integer
from ...estimators import ReservoirForecaster
from .baselines import Baselines, Outcome
from .splits import variances
from .task import Task

_BASELINES = ("persistence", "ridge on lags", "polynomial ridge", "echo state network")


def compare(
    model: BaseEstimator | Mapping[str, BaseEstimator],
    X: ArrayLike,
    y: ArrayLike | None = None,
    *,
    test: float = 0.25,
    validation: float = 0.3,
    splits: int = 3,
    horizon: int = 1,
    exog: ArrayLike | None = None,
    units: int | None = None,
    trials: int = 40,
    seed: int = 0,
    n_jobs: int | None = None,
) -> pd.DataFrame:
    """Score a model against persistence, linear and polynomial ridge, and an echo state network.

    A copy of the model is fitted on the rows before the test rows. The baselines are tuned and
    fitted on those same rows. The echo state network needs the extra ``compare``, and is left out
    without it.

    Args:
        model: A ``ReservoirForecaster``, any scikit-learn regressor, or a dict of either by name.
        X: A regressor's inputs, or a forecaster's series; one series in either case. Text columns
            reach a pipeline unchanged, and the baselines one-hot encoded.
        y: A regressor's targets.
        test: The number or fraction of last rows on which all models are scored.
        validation: The number or fraction of the remaining rows used to tune the baselines.
        splits: The number of validation blocks, as in :func:`tune`.
        horizon: A forecaster is scored on forecasts of 1 to this many steps, from every origin.
        exog: A forecaster's exogenous channels.
        units: The size of the echo state network; 0 leaves it out. ``None`` is the largest number
            of features among the models.
        trials: How many settings of the network to try, with :func:`tune`'s search.
        seed: The seed of the network's random weights.
        n_jobs: The number of workers that tune the baselines.

    Returns:
        A row for each model, the best first, with the test ``nmse`` (averaged over the targets)
        and ``rmse``, its number of ``features``, whether it is a ``baseline``, and ``settings``.

    Examples:
        >>> import qiskit_qrc as qrc
        >>> X, y = qrc.datasets.narma(100, order=2)
        >>> model = qrc.ReservoirRegressor(qrc.SYKReservoir(2), backend="direct")
        >>> sorted(qrc.analysis.compare(model, X, y, units=0).index)
        ['ReservoirRegressor', 'persistence', 'polynomial ridge', 'ridge on lags']
    """
    models = _named(model)
    task = Task.read(next(iter(models.values())), X, y, exog, horizon)
    fitted, first = task.split("test", test)
    variances("test", task.targets[first:])
    baselines = Baselines.of(task, fitted, first, validation, splits)
    trials, seed = check_integer("trials", trials), check_integer("seed", seed, 0)
    has_networks = find_spec("reservoirpy") is not None
    if units is not None and check_integer("units", units, 0) and not has_networks:
        raise ImportError(
            "units= needs the echo state networks of reservoirpy. In a clone of qiskit-qrc, run "
            'pip install ".[compare]".'
        )

    outcomes = {}
    for name, each in models.items():
        copy, predictions = task.fit_predict(each, fitted)
        outcomes[name] = Outcome(predictions, _feature_count(copy), " ".join(repr(each).split()))
    if units is None:
        units = max(outcome.features or 0 for outcome in outcomes.values())
    rivals = [
        baselines.persistence(),
        baselines.lag_ridge((1,), n_jobs),
        baselines.lag_ridge((2, 3), n_jobs),
    ]
    if has_networks and units:
        rivals.append(baselines.network(max(units, 3), trials, seed, n_jobs))
    rows = [
        {
            "model": name,
            **task.errors(outcome.predictions),
            "features": outcome.features,
            "baseline": name not in models,
            "settings": outcome.settings,
        }
        for name, outcome in (outcomes | dict(zip(_BASELINES, rivals, strict=False))).items()
    ]
    table = pd.DataFrame(rows).astype({"features": "Int64"})
    return table.set_index("model").sort_values("nmse", kind="stable")


def _named(model: Any) -> dict[Any, Any]:
    models = dict(model) if isinstance(model, Mapping) else {type(model).__name__: model}
    forecasters = [isinstance(each, ReservoirForecaster) for each in models.values()]
    regressors = [isinstance(e, BaseEstimator) and is_regressor(e) for e in models.values()]
    if not models or not (all(forecasters) or (all(regressors) and not any(forecasters))):
        raise ValueError(
            "model must be a ReservoirForecaster, a scikit-learn regressor, or a dict of models "
            f"of one of these kinds, got {model!r:.80}."
        )
    if taken := [name for name in models if name in _BASELINES]:
        raise ValueError(f"{taken} is the name of a baseline. Give the model another.")
    return models


def _feature_count(model: Any) -> int | None:
    """Return how many features the model's readout sees."""
    if isinstance(model, Pipeline):
        return _feature_count(model[-1])
    for inner in ("best_estimator_", "regressor_"):  # of a search, and of a transformed target
        if hasattr(model, inner):
            return _feature_count(getattr(model, inner))
    if hasattr(model, "feature_map_"):
        return len(model.feature_map_.feature_names)
    return getattr(model, "n_features_in_", None)
