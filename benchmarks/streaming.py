"""What the estimators add to their backend's time, and the memory of ``partial_fit``."""

import argparse
import resource
import sys
import timeit

import numpy as np
import pandas as pd

import qiskit_qrc as qrc

PART = 100_000


def seconds(job) -> float:
    return min(timeit.repeat(job, number=1, repeat=3))


def overheads(qubits: int, steps: int) -> dict[str, float]:
    """Return each call's time over that of the backend on the same inputs."""
    reservoir, backend = qrc.SYKReservoir(qubits, g=0.4), qrc.DirectBackend()
    X, other = np.random.default_rng(0).uniform(0.25, 0.75, (2, steps, 1))
    y = np.roll(X[:, 0], 1)
    transformer = qrc.ReservoirTransformer(reservoir, backend)
    regressor = qrc.ReservoirRegressor(reservoir, backend)
    forecaster = qrc.ReservoirForecaster(reservoir, backend)
    run = seconds(lambda: backend.run(reservoir, X))
    ratios = {
        "fit_transform": seconds(lambda: transformer.fit_transform(X)) / run,
        "fit": seconds(lambda: regressor.fit(X, y)) / run,
        "predict": seconds(lambda: regressor.predict(other)) / run,
        "forecaster's fit": seconds(lambda: forecaster.fit(X)) / run,
    }
    bare, stream, rows = backend.stream(reservoir), regressor.stream(), other[:2000]
    step = seconds(lambda: [bare.step(row) for row in rows])
    return ratios | {"streamed step": seconds(lambda: [stream.step(row) for row in rows]) / step}


def partial_fit_memory(steps: int) -> str:
    """Return the whole process's peak memory, after learning ``u_k u_(k-1)`` at 4 qubits."""
    rng = np.random.default_rng(0)
    model = qrc.ReservoirRegressor(qrc.SYKReservoir(4, g=0.4), "direct")

    def part(last: float) -> tuple[np.ndarray, np.ndarray]:
        inputs = np.r_[last, rng.random(PART)]
        return inputs[1:, None], inputs[1:] * inputs[:-1]

    last = 0.5
    for _ in range(steps // PART):
        X, y = part(last)
        model.partial_fit(X, y, scale_from=[[0], [1]])
        last = X[-1, 0]
    score = model.score(*part(last))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    megabytes = peak / 1e6 * (1 if sys.platform == "darwin" else 1024)
    return f"{steps} steps: peak {megabytes:.0f} MB, test R² {score:.3f}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--memory", action="store_true", help="measure memory instead of time")
    parser.add_argument(
        "--steps", type=int, help="by default 10,000,000 for memory, else 1,000,000"
    )
    arguments = parser.parse_args()
    if arguments.memory:
        print(partial_fit_memory(arguments.steps or 10_000_000))
    else:
        steps = arguments.steps or 1_000_000
        table = {"4 qubits": overheads(4, steps), "6 qubits": overheads(6, steps // 10)}
        print(pd.DataFrame(table).to_string(float_format="%.2f"))
