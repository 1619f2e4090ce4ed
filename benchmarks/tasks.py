"""One-step tasks with their chronological splits."""

from dataclasses import dataclass

import numpy as np
from reservoirpy.datasets import santafe_laser

from qiskit_qrc import datasets


@dataclass(frozen=True)
class Task:
    """Rows before ``validation`` are for fitting, and those from ``test`` on are for testing."""

    X: np.ndarray
    y: np.ndarray
    validation: int
    test: int


def one_step(series, validation: int, test: int, end: int, ahead: int = 1) -> Task:
    """Return the task of predicting a series ``ahead`` steps on."""
    values = np.asarray(series, dtype=float).ravel()[: end + ahead]
    return Task(values[:-ahead, None], values[ahead:], validation, test)


def headline_tasks() -> dict[str, Task]:
    """Return the three tasks whose test errors the docs quote."""
    return {
        "NARMA10": Task(*datasets.narma(5100), 3100, 4100),
        "laser": one_step(santafe_laser(), 3100, 4100, 5100),
        "sunspots": one_step(datasets.load_sunspots(), 170, 220, 308),
    }


def further_tasks() -> dict[str, Task]:
    """Return other kinds of task: long memory, chaos, noise, a season and a trend."""
    noise = np.random.default_rng(0).standard_normal(2001)
    macro = datasets.load_macro()
    return {
        "delay 10": Task(*datasets.delayed_memory(2000, 10), 1200, 1600),
        "NARMA20": Task(*datasets.narma(2000, 20), 1200, 1600),
        "Mackey-Glass +17": one_step(datasets.mackey_glass(2017), 1200, 1600, 2000, ahead=17),
        "noisy Henon": one_step(datasets.henon(2001) + 0.05 * noise, 1200, 1600, 2000),
        "noisy Lorenz": one_step(datasets.lorenz(2001, 0.1)[:, 0] + noise / 2, 1200, 1600, 2000),
        "CO2 change": one_step(datasets.load_co2().diff().dropna(), 300, 420, 524),
        "unemployment": one_step(macro["unemp"], 110, 160, 202),
        "inflation": one_step(macro["infl"], 110, 160, 202),
    }
