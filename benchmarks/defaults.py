"""How the default reservoir is chosen, and its test errors.

Settings are ranked on the validation rows of eleven tasks, over three draws. No test row is used.
"""

import argparse
from itertools import product

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

import qiskit_qrc as qrc
from qiskit_qrc.estimators import default_reservoir

from .tasks import Task, further_tasks, headline_tasks


def error(task: Task, split: int, end: int | None, backend: str = "direct", **settings) -> float:
    """Return the NMSE on rows ``split:end`` after a fit on the rows before them."""
    model = qrc.ReservoirRegressor(default_reservoir().set_params(**settings), backend)
    model.fit(task.X[:split], task.y[:split])
    return 1 - model.score(task.X[split:end], task.y[split:end])


def rank_settings() -> pd.DataFrame:
    """Return geometric means of the validation NMSE, the best setting first."""
    tasks = headline_tasks() | further_tasks()
    grid = list(product([0.1, 0.2, 0.4, 0.8], [0.7, 1.0, 1.4, 2.0, 4.0], range(3), tasks))
    errors = Parallel(-1)(
        delayed(error)(tasks[name], tasks[name].validation, tasks[name].test, g=g, time=t, seed=s)
        for g, t, s, name in grid
    )
    table = pd.DataFrame(grid, columns=["g", "time", "seed", "task"]).assign(log=np.log(errors))
    logs = table.pivot_table("log", ["g", "time"], "task")
    logs["over the best"] = (logs - logs.min()).mean(axis=1)
    return np.exp(logs).sort_values("over the best")


def test_errors() -> pd.DataFrame:
    """Return the test NMSE with default settings, and its range over five other draws."""
    rows = {}
    for name, task in headline_tasks().items():
        others = [error(task, task.test, None, seed=seed) for seed in range(1, 6)]
        rows[name] = {
            "default (Aer)": error(task, task.test, None, "aer"),
            "other draws: least": min(others),
            "mean": np.mean(others),
            "most": max(others),
        }
    return pd.DataFrame(rows).T


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rank", action="store_true", help="rank the settings (two minutes)")
    table = rank_settings() if parser.parse_args().rank else test_errors()
    print(table.to_string(float_format="%.3g"))
