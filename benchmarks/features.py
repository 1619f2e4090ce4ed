"""Every feature through the interface that users call: time, memory, and how both grow."""

import tracemalloc
from collections.abc import Callable

import numpy as np
import pandas as pd
from qiskit_aer.noise import depolarizing_error
from qiskit_ibm_runtime.fake_provider import FakeFez

import qiskit_qrc as qrc
from qiskit_qrc import analysis

from . import textbook
from .measure import in_new_process, matmul_rate, seconds, series, step_flops

Job = Callable[[], object]


def _run(backend: qrc.Backend, reservoir: qrc.Reservoir) -> Callable[[int], Job]:
    def prepare(steps: int) -> Job:
        inputs = series(steps, reservoir.input_qubits)
        return lambda: backend.run(reservoir, inputs)

    return prepare


def _fit(steps: int) -> Job:
    X = series(steps, 1)
    return lambda: qrc.ReservoirRegressor(backend="direct").fit(X, np.roll(X[:, 0], 1))


def _predict(steps: int) -> Job:
    model, X = _fit(1000)(), series(steps + 1, 1)
    return lambda: model.predict(X)


def _stream(steps: int) -> Job:
    stream, X = _fit(1000)().stream(), series(steps, 1)
    return lambda: [stream.step(row) for row in X]


def _closed_loop(steps: int) -> Job:
    model = qrc.ReservoirForecaster(backend="direct").fit(qrc.datasets.mackey_glass(1000))
    return lambda: model.forecast(steps)


def _sequences(steps: int) -> Job:
    sequences = series(steps, 3).reshape(-1, 20, 3)
    labels = sequences[:, :, 0].mean(axis=1) > 0.5
    return lambda: qrc.ReservoirClassifier(backend="direct").fit(sequences, labels)


def _capacity(steps: int) -> Job:
    inputs = series(steps)
    features = qrc.DirectBackend().run(qrc.SYKReservoir(5), inputs).features
    return lambda: analysis.estimate_capacity(features, inputs, max_degree=2, max_lag=[20, 10])


def _spread(seed: int) -> float:
    return qrc.DirectBackend().run(qrc.SYKReservoir(4, seed=seed), series(100)).features.std()


def _plan(steps: int) -> Job:
    hardware, inputs = qrc.HardwareBackend(FakeFez(), window=6, shots=4096), series(steps)
    return lambda: hardware.plan(qrc.BrickworkReservoir(), inputs)


def growth() -> pd.DataFrame:
    """Each interface at one length and at ten times it. Reservoirs have 6 qubits unless named."""
    syk, direct = qrc.SYKReservoir(), qrc.DirectBackend
    rehearsal = qrc.AerDensityBackend.from_device(FakeFez(), shots=4096)
    cases: dict[str, tuple[Callable[[int], Job], int]] = {
        "direct": (_run(direct(), syk), 100_000),
        "direct, single precision": (_run(direct(precision="single"), syk), 20_000),
        "direct, shots": (_run(direct(shots=1000), syk), 20_000),
        "direct, local noise": (_run(direct(noise=depolarizing_error(0.01, 1)), syk), 20_000),
        "direct, window of 6": (_run(direct(window=6), syk), 3000),
        "direct, 4 virtual nodes": (_run(direct(), qrc.SYKReservoir(virtual_nodes=4)), 10_000),
        "direct, 2 inputs": (_run(direct(), qrc.SYKReservoir(input_qubits=2)), 20_000),
        "direct, never forgets": (_run(direct(), qrc.SYKReservoir(time=0)), 5000),
        "Aer": (_run(qrc.AerDensityBackend(), syk), 400),
        "Aer, FakeFez, 4-qubit brickwork": (_run(rehearsal, qrc.BrickworkReservoir()), 500),
        "default regressor: fit": (_fit, 10_000),
        "default regressor: predict": (_predict, 10_000),
        "default regressor: streamed": (_stream, 1000),
        "default forecaster: closed loop": (_closed_loop, 1000),
        "default classifier: sequences of 20": (_sequences, 4000),
        "estimated capacity, 5 qubits": (_capacity, 20_000),
        "sweep of 100-step runs, 4 qubits": (
            lambda steps: lambda: analysis.sweep(_spread, {}, draws=steps // 100),
            3000,
        ),
        "hardware plan, 4-qubit brickwork": (_plan, 1000),
    }
    rows = []
    for name, (prepare, steps) in cases.items():
        jobs = prepare(steps), prepare(10 * steps)
        times, peaks = [seconds(job, patience=5) for job in jobs], [_traced(job) for job in jobs]
        rows.append((name, 10 * steps, 1e5 * times[1] / steps, times[1] / times[0], *peaks))
    columns = ["interface", "steps", "µs a step", "time over a tenth", "MB at a tenth", "MB"]
    return pd.DataFrame(rows, columns=columns)


def _traced(job: Job) -> float:
    """Return the peak megabytes that Python and NumPy allocate, the results included."""
    tracemalloc.start()
    job()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def sizes() -> pd.DataFrame:
    """Microseconds a step against qubits, all bilinears, building counted."""
    rows, rate = [], matmul_rate()
    lengths = [10**6, 10**6, 300_000, 10**5, 50_000, 20_000, 5000, 1000, 300, 40, 10]
    for qubits, steps in zip(range(2, 13), lengths, strict=True):
        syk, brickwork = qrc.SYKReservoir(qubits), qrc.BrickworkReservoir(qubits)
        few, unitary = max(2, steps // 100), syk.unitary()
        inputs, bilinears = series(few), textbook.bilinears(qubits)
        jobs = {
            "direct, SYK": (_run(qrc.DirectBackend(), syk)(steps), steps),
            "direct, brickwork": (_run(qrc.DirectBackend(), brickwork)(steps), steps),
            "textbook loop": (lambda a=(unitary, bilinears, inputs): textbook.features(*a), few),
        }
        if qubits <= 9:
            jobs["Aer backend"] = _run(qrc.AerDensityBackend(), syk)(few), few
        times = {name: 1e6 * seconds(job, patience=1) / n for name, (job, n) in jobs.items()}
        rows.append({"qubits": qubits, **times, "matmul floor": 1e6 * step_flops(qubits) / rate})
    return pd.DataFrame(rows)


def overhead() -> pd.DataFrame:
    """An estimator's time over its backend's, and a streamed step over a textbook step."""
    rows = []
    for qubits, steps in ((4, 10**6), (6, 100_000), (8, 5000)):
        rows.append({"qubits": qubits, "steps": steps, **_overhead(qubits, steps)})
    return pd.DataFrame(rows)


def _overhead(qubits: int, steps: int) -> dict[str, float]:
    reservoir, backend = qrc.SYKReservoir(qubits), qrc.DirectBackend()
    X, other = 0.25 + series(steps, 1) / 2, series(steps + 1, 1)[1:]
    regressor = qrc.ReservoirRegressor(reservoir, backend)
    jobs = {
        "fit_transform": lambda: qrc.ReservoirTransformer(reservoir, backend).fit_transform(X),
        "fit": lambda: regressor.fit(X, np.roll(X[:, 0], 1)),
        "predict": lambda: regressor.predict(other),
    }
    run = seconds(lambda: backend.run(reservoir, X), patience=6)
    ratios = {name: seconds(job, patience=6) / run for name, job in jobs.items()}
    stream, rows = regressor.stream(), other[: 2000 if qubits < 8 else 200]
    unitary, bilinears = reservoir.unitary(), textbook.bilinears(qubits)
    step = seconds(lambda: [stream.step(row) for row in rows])
    loop = seconds(lambda: textbook.features(unitary, bilinears, rows[:, 0]))
    return ratios | {"streamed step": step / loop}


def processes() -> pd.DataFrame:
    """Start-up and the largest jobs, each in a new process, with its peak resident memory."""
    ready = "import numpy as np, qiskit_qrc as q; q.DirectBackend().run(q.SYKReservoir(2), [0])"
    run = "q.DirectBackend().run(q.{}, np.random.rand({}))".format
    cases = {
        "import qiskit_qrc, after qiskit": ("import qiskit_qrc", "import qiskit"),
        "first SYK features, imports included": (ready, ""),
        "a million steps, 6 qubits (528 MB of features)": (run("SYKReservoir(6)", 10**6), ready),
        "Aer, 20,000 steps, 6 qubits (11 MB of features)": (
            run("SYKReservoir(6)", 20_000).replace("Direct", "AerDensity"),
            ready,
        ),
        "13-qubit brickwork, 10 steps": (run("BrickworkReservoir(13)", 10), ready),
        "exact moments, 7 qubits": ("q.ExactMoments(q.SYKReservoir(7))", ready),
        "exact capacity, 6 qubits, 297 targets": (
            "q.analysis.capacity(m, max_degree=2, max_lag=[20, 22])",
            f"{ready}; m = q.ExactMoments(q.SYKReservoir(6))",
        ),
    }
    rows = [(name, *in_new_process(*case)) for name, case in cases.items()]
    return pd.DataFrame(rows, columns=["job", "seconds", "peak MB before", "peak MB"])
