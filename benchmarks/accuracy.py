"""Test errors of tuned reservoirs beside classical baselines.

For each of five draws, ``tune`` chooses the settings on the validation rows, once for exact
features and once for 10,000 shots. ``compare`` then refits on the fit and validation rows and
scores the test rows. It takes several minutes.
"""

import argparse

import pandas as pd

import qiskit_qrc as qrc

from .tasks import Task, headline_tasks

SHOTS = 10_000
MOST_FEATURES = 300


def filled(num_qubits: int, observables: str, seed: int) -> qrc.SYKReservoir:
    """Return a reservoir with as many virtual nodes as the limit on features allows."""
    reservoir = qrc.SYKReservoir(num_qubits, observables=observables, seed=seed)
    return reservoir.set_params(virtual_nodes=MOST_FEATURES // len(reservoir.feature_names))


def plan(name: str, shots: int | None, seed: int) -> tuple[qrc.SYKReservoir, dict | None, int]:
    """Return the reservoir to start from, the space to search, and the number of trials."""
    if name == "sunspots":
        return qrc.estimators.default_reservoir().set_params(seed=seed), None, 40
    if name == "NARMA10" and shots is None:
        space = {
            "reservoir__g": [0.01, 0.03, 0.06],
            "reservoir__time": [10, 14, 20, 24, 30, 40, 56],
            "input_range": [(0.48, 0.52), (0.28, 0.32)],
        }
        return filled(7, "z_zz", seed), space, 15
    if name == "NARMA10":
        space = {
            "reservoir__g": [0, 0.03, 0.1, 0.2],
            "reservoir__time": [1, 1.5, 2, 3, 5],
            "reservoir__encoding": ["amplitude", "angle"],
            "input_range": [(0.25, 0.75), (0.15, 0.85), (0.0, 1.0)],
        }
        return filled(6, "bilinears", seed), space, 15
    if shots is None:
        space = {
            "reservoir__g": [0.2, 0.5, 1, 3],
            "reservoir__time": [0.35, 0.5, 0.7, 1.0, 1.4],
            "input_range": [(0.0, 0.5), (0.0, 0.8), (0.1, 0.9), (0.25, 0.75)],
        }
        return filled(5, "paulis_2", seed).set_params(input_qubits=2), space, 24
    space = {
        "reservoir__g": [0.05, 0.2, 0.5, 1],
        "reservoir__time": [0.7, 1.0, 1.5, 2, 3],
        "reservoir__input_qubits": [2, 3],
        "input_range": [(0.0, 0.8), (0.0, 1.0)],
    }
    return filled(5, "paulis_2", seed), space, 24


def tuned(name: str, task: Task, shots: int | None, seed: int, n_jobs: int | None):
    """Return the outcome of a search that never sees the test rows."""
    reservoir, space, trials = plan(name, shots, seed)
    backend = qrc.DirectBackend(shots=shots, seed=seed)
    return qrc.analysis.tune(
        qrc.ReservoirRegressor(reservoir, backend, washout=20 if name == "sunspots" else 100),
        task.X[: task.test],
        task.y[: task.test],
        space=space,
        trials=trials,
        draws=1,
        validation=task.test - task.validation,
        splits=1,
        n_jobs=n_jobs,
    )


def scores(name: str, task: Task, seed: int, n_jobs: int | None) -> pd.DataFrame:
    """Return the comparison for one draw of the reservoir and of the echo state network."""
    models = {"default": qrc.ReservoirRegressor(backend="direct").set_params(reservoir__seed=seed)}
    for label, shots in (("tuned", None), (f"tuned, {SHOTS} shots", SHOTS)):
        tuning = tuned(name, task, shots, seed, n_jobs)
        print(f"{name}, seed {seed}, {label}. {' '.join(str(tuning).split())}", flush=True)
        models[label] = tuning.best_estimator
    return qrc.analysis.compare(
        models,
        task.X,
        task.y,
        test=len(task.y) - task.test,
        validation=task.test - task.validation,
        splits=1,
        units=MOST_FEATURES,
        seed=seed,
        n_jobs=n_jobs,
    )


def main() -> None:
    """Print, for each task, the mean and the range of the test NMSE over the draws."""
    tasks = headline_tasks()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", nargs="+", choices=tasks, default=list(tasks))
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--jobs", type=int)
    options = parser.parse_args()
    for name in options.tasks:
        runs = pd.concat(scores(name, tasks[name], s, options.jobs) for s in range(options.seeds))
        groups = runs.groupby("model")
        table = groups["nmse"].agg(["mean", "min", "max"]).join(groups["features"].max())
        print(f"\n{name}\n{table.sort_values('mean').to_string(float_format='%.3g')}\n", flush=True)


if __name__ == "__main__":
    main()
