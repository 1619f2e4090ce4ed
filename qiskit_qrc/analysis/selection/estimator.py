"""Hyperparameter search for a regressor or a forecaster."""

from __future__ import annotations  # so that help() shows the names of the type aliases

import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from qiskit.providers import BackendV2
from sklearn.base import clone

from ..._checks import check_integer, check_real
from ..._typing import RealArray
from ...backends.moments.settings import direct_equivalent
from ...backends.resolve import resolve_backend
from ...estimators import ReservoirForecaster, ReservoirRegressor
from ...readout.ridge import PENALTIES, Sums
from ...reservoirs import ParallelReservoir, Reservoir
from ...reservoirs.defaults import DefaultReservoirs, or_default, series_reservoirs
from .budget import QPUBudget
from .ranking import shared_parameters
from .search import check_space, evaluate, search
from .shallow import DELAYS, device_space, shallow_reservoirs, shallow_space, side_by_side
from .splits import Splits, variances
from .task import Task

#: Couplings from nearly free to nearly pure SYK4.
COUPLINGS = (0.02, 0.05, 0.1, 0.2, 0.4, 0.8, 2.0)
_TIME_FACTORS = (0.35, 0.5, 0.7, 1.0, 1.4, 2.0, 2.8, 4.0)
_INPUT_RANGES = ((0.45, 0.55), (0.375, 0.625), (0.25, 0.75), (0.1, 0.9), (0.0, 1.0), (0.05, 0.5))
#: Values of ``delays`` that give the readout more features than this are skipped.
_MOST_DELAYED_FEATURES = 800
#: What a trial on a device reports beside its score.
_PRICE_COLUMNS = ["parts", "shots", "qpu_seconds", "signal", "left_out"]


@dataclass(frozen=True, eq=False, repr=False)
class Tuning:
    """The result of :func:`tune`.

    Attributes:
        best_estimator: A copy of the estimator with the best settings, fitted on all the rows.
            For a device it is not fitted, since that would use QPU time.
        best_params: Those settings, for ``set_params``.
        best_score: Their validation NMSE. As the minimum of many, it is optimistic.
        start_score: The validation NMSE of the original estimator at its best penalty, or NaN if
            it cannot run within the budget.
        table: The settings, ``ridge`` and ``nmse`` of each trial, best first. For a device, also
            ``parts`` (parallel reservoirs), ``shots``, ``qpu_seconds``, ``signal``, and
            ``left_out`` (why a trial was skipped).
    """

    best_estimator: Any
    best_params: dict[str, Any]
    best_score: float
    start_score: float
    table: pd.DataFrame

    def __repr__(self) -> str:
        settings = "".join(f"\n  {name} = {value!r}" for name, value in self.best_params.items())
        left_out = self.table["nmse"].isna().sum() if "left_out" in self.table else 0
        trials = f"{len(self.table)} trials" + (f" ({left_out} left out)" if left_out else "")
        start = "" if np.isnan(self.start_score) else f", from {self.start_score:.3g}"
        return f"Validation NMSE {self.best_score:.3g} after {trials}{start}:{settings}"


def tune(
    estimator: ReservoirRegressor | ReservoirForecaster,
    X: ArrayLike,
    y: ArrayLike | None = None,
    *,
    space: Mapping[str, Sequence[Any]] | None = None,
    trials: int = 40,
    draws: int = 4,
    validation: float = 0.3,
    splits: int = 3,
    horizon: int = 1,
    exog: ArrayLike | None = None,
    device: BackendV2 | None = None,
    qpu_seconds: float | None = None,
    test_rows: float = 0.25,
    n_jobs: int | None = None,
    folder: str | os.PathLike[str] | None = None,
) -> Tuning:
    """Choose ``g``, ``time``, input range, input qubits, seed and ridge penalty by validation.

    Trials are scored on the last rows of ``X``, so leave test rows out of it. The estimator's own
    settings are the first trial, and the estimator is not modified.

    With a device, each trial is simulated with the device's noise and as many shots as the budget
    allows; no job is submitted. The default space then includes streaming or a window, ``delays``
    and the number of parallel reservoirs. If the reservoir is ``None`` or cannot run on the
    device, shallow circuits are tried instead.

    Args:
        estimator: The model, on a simulator or a ``HardwareBackend``. A simulator's shots, noise
            and window are kept. Trials for Aer run on the equivalent direct backend.
        X: The regressor's inputs, or the forecaster's series.
        y: The regressor's targets.
        space: ``{parameter: values}`` to search instead of the default space, with the names of
            ``set_params``. A ``"ridge"`` entry replaces the default penalties.
        trials: The maximum number of points to run. A larger space uses Bayesian optimisation.
        draws: How many reservoir seeds to try at the best point; 1 keeps the seed.
        validation: The number or fraction of last rows on which trials are scored.
        splits: The number of validation blocks. Each is predicted by a readout fitted on all
            earlier rows. A forecaster is instead fitted once, with its own penalty, and backtested.
        horizon: A forecaster is scored on forecasts of 1 to this many steps.
        exog: A forecaster's exogenous channels.
        device: A fake device to tune for, instead of the estimator's backend. For a real one, give
            the estimator a ``HardwareBackend`` with a store.
        qpu_seconds: The QPU budget; by default the backend's ``max_qpu_seconds``.
        test_rows: Further rows that the budget must cover, as a count or a fraction of ``X``.
        n_jobs: The number of workers. The result does not depend on it.
        folder: Where trials are saved, so that an interrupted search resumes.

    Examples:
        >>> import qiskit_qrc as qrc
        >>> X, y = qrc.datasets.narma(300, order=2)
        >>> model = qrc.ReservoirRegressor(qrc.SYKReservoir(3), backend="direct")
        >>> tuning = qrc.analysis.tune(model, X, y, space={"reservoir__g": [0.1, 1]}, draws=1)
        >>> len(tuning.table), tuning.best_score <= tuning.start_score
        (3, True)
    """
    if not isinstance(estimator, ReservoirRegressor | ReservoirForecaster):
        raise ValueError(
            "tune takes a ReservoirRegressor or a ReservoirForecaster, got "
            f"{type(estimator).__name__}. Use scikit-learn's GridSearchCV for other estimators."
        )
    task = Task.read(estimator, X, y, exog, horizon)
    trials, draws = check_integer("trials", trials), check_integer("draws", draws)
    budget = QPUBudget.of(estimator.backend, device, qpu_seconds, task, test_rows)
    model = clone(estimator)
    if budget is not None:
        model.backend = budget.hardware
    grid: dict[Any, list[Any]] = {} if space is None else check_space(space)
    fixed: dict[str, Any] = {"task": task}
    score: Callable[..., dict[str, Any]]
    if task.horizon:
        score, (fixed["fitted"], first) = _score_forecaster, task.split("validation", validation)
        variances("validation", task.targets[first:])
    else:
        score, fixed["splits"] = (
            _score_regressor,
            Splits.of(task.targets, task.used, validation, splits),
        )
        penalties = grid.pop("ridge", PENALTIES)
        fixed["penalties"] = np.array([check_real("ridge", each, 0) for each in penalties])

    shallow, replaced = [], {}
    if budget is not None and isinstance(model.reservoir, DefaultReservoirs | None):
        shallow = shallow_reservoirs(model.reservoir)
        model.reservoir = replaced["reservoir"] = shallow[0]
    model.reservoir = or_default(model.reservoir, series_reservoirs, task.inputs.shape[1])
    single = len(_members(model.reservoir)) == 1
    # A wrong name or value fails now, not late in the search.
    for settings in ({}, *({name: value} for name in grid for value in grid[name])):
        (_simulated if budget is None else _check_for_device)(model, settings)

    run: Callable[..., pd.DataFrame] = evaluate if budget is None else partial(_rehearse, budget)
    fixed["model"] = model
    options: dict[str, Any] = {"fixed": fixed, "n_jobs": n_jobs, "folder": folder}
    table = run(score, [{}], **options)
    if space is None and budget is None:
        grid = _default_space(model)
    elif space is None:
        if not (shallow or table["runs"][0]):
            shallow = shallow_reservoirs()
        parts = _members(shallow[0] if shallow else model.reservoir)
        grid = shallow_space(shallow) if shallow else _default_space(model)
        grid |= device_space(parts, scaled=model.input_range is not None)
        # A regressor's trial scores all the delays from its one run.
        (grid if task.horizon else fixed)["delays"] = sorted({*DELAYS, model.delays})
    if grid:
        table = _joined(table, search(score, grid, trials, evaluate=run, **options))
    if budget is not None and table["nmse"].isna().all():
        reasons = "".join(f"\n  {each}" for each in table["left_out"].unique()[:3])
        raise ValueError(
            f"All {len(table)} trials were left out on {budget.hardware.device.name}. Use a larger "
            f"budget, fewer rows, or a shallower reservoir, as reservoir=None gives.{reasons}"
        )

    def at_best(table: pd.DataFrame, changes: Callable[[Any], list[Any]]) -> pd.DataFrame:
        best = table["settings"].iloc[table["nmse"].argmin()]
        points = [best | change for change in changes(_with(model, best).reservoir)]
        return _joined(table, run(score, points, **options)) if points else table

    if budget is not None and space is None and (shallow or single):
        table = at_best(table, lambda reservoir: side_by_side(_members(reservoir)))
    table = at_best(table, lambda reservoir: _other_draws(reservoir, grid, draws))
    return _result(model, task, table, replaced)


def _joined(*tables: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame([row for table in tables for row in table.to_dict("records")])


def _result(model: Any, task: Task, table: pd.DataFrame, replaced: dict[str, Any]) -> Tuning:
    """Return the best trial. The first is ``model``: the estimator with ``replaced`` settings."""
    start_score, on_device = float(table["nmse"][0]), "shots" in table
    table = table.sort_values("nmse", kind="stable", ignore_index=True)
    params = replaced | table["settings"][0] | {"ridge": table["ridge"].tolist()[0]}
    names = dict.fromkeys(name for each in table["settings"] for name in each if name != "ridge")
    shown = pd.DataFrame([_values(model, each, names) for each in table["settings"]])
    best = _with(model, params)
    if on_device:
        backend = best.backend.set_params(shots=int(table["shots"][0]))
        params = _without_backend(params) | {"backend": clone(backend)}
    else:
        best.fit(*task.arguments)
    table = shown.join(table[["ridge", "nmse", *(_PRICE_COLUMNS if on_device else [])]])
    return Tuning(best, params, float(table["nmse"][0]), start_score, table)


def _rehearse(
    budget: QPUBudget,
    score: Callable[..., Any],
    points: Sequence[Mapping[str, Any]],
    *,
    fixed: Mapping[str, Any],
    **options: Any,
) -> pd.DataFrame:
    """Do :func:`evaluate` on the device's rehearsal, at the shots that each point can afford.

    Costs are computed in this process, so the device is never sent to a worker or hashed.
    """
    rows: list[dict[str, Any]] = []
    rehearsed = []
    for settings in points:
        model = _with(fixed["model"], settings)
        price = budget.price(model)
        row: dict[str, Any] = {"settings": dict(settings), "parts": len(_members(model.reservoir))}
        rows.append(row | {"ridge": np.nan, "nmse": np.nan} | price._asdict())
        if price.shots:
            rehearsal = model.backend.set_params(shots=price.shots).rehearsal()
            rehearsed.append(_without_backend(settings) | {"backend": rehearsal})
    if rehearsed:
        fixed = {**fixed, "model": _with(fixed["model"], {"backend": "direct"})}
        scores = evaluate(score, rehearsed, fixed=fixed, **options).to_dict("records")
        for row, found in zip((row for row in rows if row["shots"]), scores, strict=True):
            row |= {"ridge": found["ridge"], "nmse": found["nmse"]}
            if "delays" in found:
                row["settings"]["delays"] = found["delays"]
    return pd.DataFrame(rows)


def _without_backend(settings: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if not name.startswith("backend__")}


def _check_for_device(model: Any, settings: Mapping[str, Any]) -> None:
    """Raise ``ValueError`` for settings that are invalid on any device."""
    if taken := {"backend", "backend__shots", "backend__max_qpu_seconds"} & set(settings):
        raise ValueError(
            f"space cannot vary {taken.pop()} on a device: each trial gets the shots that the one "
            "budget buys. To choose the shots yourself, tune on a HardwareBackend's rehearsal()."
        )
    model = _with(model, settings)
    check_integer("delays", model.delays)
    for each in (*_members(model.reservoir), model.backend):
        each.validate()


def _values(model: Any, settings: Mapping[str, Any], names: Iterable[str]) -> dict[str, Any]:
    """Return a trial's value of each parameter, also of those that it left as they were."""
    model = _with(model, settings)
    nested = _members(model.reservoir)[0].get_params()
    own = {f"reservoir__{name}": value for name, value in nested.items()} | model.get_params()
    return {name: settings.get(name, own.get(name)) for name in names}


def _members(reservoir: Any) -> list[Reservoir]:
    members = list(reservoir) if isinstance(reservoir, list | tuple) else [reservoir]
    if not members or not all(isinstance(each, Reservoir) for each in members):
        raise ValueError(
            f"tune needs a Reservoir or a list of them as reservoir, got {reservoir!r:.80}. Use "
            "scikit-learn's GridSearchCV for a FeatureUnion."
        )
    return [part for each in members for part in each.parts]


def _default_space(model: Any) -> dict[str, list[Any]]:
    members = _members(model.reservoir)
    shared = shared_parameters(members)
    space: dict[str, list[Any]] = {}
    if "g" in shared:
        space["reservoir__g"] = list(COUPLINGS)
    if "time" in shared:
        space["reservoir__time"] = [float(f"{members[0].time * f:.2g}") for f in _TIME_FACTORS]
    if model.input_range is not None:
        space["input_range"] = list(_INPUT_RANGES)
    # In a circuit or a Hamiltonian of the user's own, the input qubits are part of the design.
    drawn = {"seed", "encoding", "input_qubits"} <= shared
    if drawn and all(each.memory_qubits > 2 for each in members):
        space["reservoir__input_qubits"] = [members[0].input_qubits + more for more in (0, 1)]
    return space


def _other_draws(reservoir: Any, space: Mapping[str, Any], draws: int) -> list[dict[str, Any]]:
    members = _members(reservoir)
    if "reservoir__seed" in space or "seed" not in shared_parameters(members):
        return []
    parallel = isinstance(reservoir, ParallelReservoir)
    if isinstance(reservoir, Reservoir) and not parallel:
        return [{"reservoir__seed": reservoir.seed + draw} for draw in range(1, draws)]
    stride = 1 + max(each.seed for each in members)
    redrawn = (
        [clone(each).set_params(seed=each.seed + draw * stride) for each in members]
        for draw in range(1, draws)
    )
    return [{"reservoir": ParallelReservoir(parts) if parallel else parts} for parts in redrawn]


def _with(model: Any, settings: Mapping[str, Any]) -> Any:
    return clone(model).set_params(**clone(dict(settings), safe=False))


def _simulated(model: Any, settings: Mapping[str, Any]) -> Any:
    """Return the model with these settings, on a fast, seeded simulator."""
    model = _with(model, settings)
    for each in _members(model.reservoir):
        each.validate()
    backend = resolve_backend(direct_equivalent(model.backend) or model.backend)
    if backend.costs_money:
        raise ValueError(
            f"tune would run every trial on {type(backend).__name__}, which has costs_money=True. "
            "Tune on a simulator with the same window and shots, then set backend."
        )
    backend = direct_equivalent(backend) or backend  # an AerSimulator is resolved only by now
    if backend.get_params().get("seed", 0) is None:
        backend.set_params(seed=0)
    return model.set_params(backend=backend)


def _score_regressor(
    settings: Mapping[str, Any],
    model: Any,
    task: Task,
    splits: Splits,
    penalties: RealArray,
    delays: Sequence[int] = (),
) -> dict[str, float]:
    """Return the best penalty, and the best of any ``delays``, from one run of the reservoir."""
    model = _simulated(model, settings)
    if delays:
        width = sum(part.count_features() for part in _members(model.reservoir))
        delays = [each for each in delays if each * width <= _MOST_DELAYED_FEATURES] or [1]
        model.set_params(delays=max(delays))
    with without_repeated_warnings():
        pairs = model._read(*task.arguments, first=True)
        blocks = model._train(pairs, continued=True, whole=True, ends=splits.ends)
    splits.check_washout(model.washout_)
    if not delays:
        return splits.best_penalty(blocks, penalties)
    scores = (
        splits.best_penalty([_first_features(block, each * width) for block in blocks], penalties)
        | {"delays": each}
        for each in delays
    )
    return min(scores, key=lambda score: score["nmse"])


def _first_features(sums: Sums, count: int) -> Sums:
    rows = np.arange(sums.linear + count)
    columns = np.r_[rows, len(sums.scatter) : len(sums.mean)]
    return replace(sums, mean=sums.mean[columns], scatter=sums.scatter[np.ix_(rows, columns)])


def _score_forecaster(
    settings: Mapping[str, Any], model: Any, task: Task, fitted: int
) -> dict[str, Any]:
    model = _simulated(model, {"ridge": "auto", **settings})
    with without_repeated_warnings():
        errors = task.errors(task.fit_predict(model, fitted)[1])
    return {"ridge": model.ridge, "nmse": errors["nmse"]}


@contextmanager
def without_repeated_warnings() -> Iterator[None]:
    """Silence warnings that each trial would repeat, or whose effect its score already shows."""
    with warnings.catch_warnings():
        harms = ".* left the training range|The forecast fell below zero"
        warnings.filterwarnings("ignore", f"{harms}|.* a code for a missing value")
        yield
