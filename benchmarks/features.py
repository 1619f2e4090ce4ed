"""Every feature through the interface that users call: time, memory, and how both grow."""

import tracemalloc
from collections.abc import Callable
from functools import partial
from itertools import count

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
        inputs = series(steps, reservoir.num_inputs)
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


def _long_sequences(steps: int) -> Job:
    sequences = series(steps, 3).reshape(20, -1, 3)
    model = qrc.ReservoirClassifier(backend="direct", scales=[1, 2, 4])
    return lambda: model.fit(sequences, np.arange(20) % 2)


def _forecaster(steps: int) -> Job:
    values = qrc.datasets.mackey_glass(steps)
    return lambda: qrc.ReservoirForecaster(backend="direct").fit(values)


def _backtest(steps: int) -> Job:
    values = qrc.datasets.mackey_glass(1000 + steps)
    model = qrc.ReservoirForecaster(backend="direct").fit(values[:1000])
    return lambda: model.backtest(values[1000:], 3)


def _capacity(steps: int) -> Job:
    inputs = series(steps)
    features = qrc.DirectBackend().run(qrc.SYKReservoir(5), inputs).features
    return lambda: analysis.estimate_capacity(features, inputs, max_degree=2, max_lag=[20, 10])


def _spread(seed: int, steps: int = 100) -> float:
    return qrc.DirectBackend().run(qrc.SYKReservoir(4, seed=seed), series(steps)).features.std()


def _plan(steps: int) -> Job:
    hardware, inputs = qrc.HardwareBackend(FakeFez(), window=6, shots=4096), series(steps)
    return lambda: hardware.plan(qrc.BrickworkReservoir(), inputs)


def growth() -> pd.DataFrame:
    """Each interface at one length and at ten times it. Reservoirs have 6 qubits unless named."""
    syk, direct = qrc.SYKReservoir(), qrc.DirectBackend
    shots, circuit = direct(shots=4096, seed=0), syk.step()
    step = qrc.StepReservoir(circuit, list(circuit.parameters), "bilinears")
    lindblad = qrc.LindbladReservoir(qrc.hamiltonians.ising(4), "IIIX", [0.3 * np.eye(16, k=1)])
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
        "direct, 4 qubits": (_run(direct(), qrc.SYKReservoir(4)), 100_000),
        "direct, the same step as a StepReservoir": (_run(direct(), step), 2000),
        "direct, Lindblad, 4 qubits": (_run(direct(), lindblad), 2000),
        "direct, measured with shots, 4 qubits": (_run(shots, qrc.StreamingReservoir()), 2000),
        "the same, 4 memory qubits of 6": (_run(shots, qrc.StreamingReservoir(6)), 40),
        "Aer": (_run(qrc.AerDensityBackend(), syk), 400),
        "Aer, FakeFez, 4-qubit brickwork": (_run(rehearsal, qrc.BrickworkReservoir()), 500),
        "default regressor: fit": (_fit, 10_000),
        "default regressor: predict": (_predict, 10_000),
        "default regressor: streamed": (_stream, 1000),
        "default forecaster: fit": (_forecaster, 10_000),
        "default forecaster: closed loop": (_closed_loop, 1000),
        "default forecaster: backtest of 3 steps": (_backtest, 200),
        "classifier: 20 long sequences, 3 scales": (_long_sequences, 10_000),
        "default classifier: many sequences of 20": (_sequences, 4000),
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


def loops() -> pd.DataFrame:
    """Jobs that cannot run as one long series, beside one that can."""
    values = qrc.datasets.mackey_glass(3000)
    on_aer = qrc.ReservoirForecaster().fit(values[:1000])
    sweep = partial(analysis.sweep, _spread, {}, draws=100, fixed={"steps": 1000})
    whole = _run(qrc.DirectBackend(), qrc.SYKReservoir(4))(100_000)
    sweep(n_jobs=2)  # starts the workers
    cases = {
        "closed loop of 10,000 steps; the forecaster's fit": (_closed_loop, _forecaster),
        "the same; the regressor's fit": (_closed_loop, _fit),
    }
    jobs = {name: tuple(each(10_000) for each in pair) for name, pair in cases.items()} | {
        "forecast_interval(12) on Aer, 1000 rows; a fit of 3000": (
            lambda: on_aer.forecast_interval(12),
            lambda: qrc.ReservoirForecaster().fit(values),
        ),
        "sweep of 100 draws of 1000 steps, 4 qubits; one series": (sweep, whole),
        # New seeds each time, since the workers' caches cannot be cleared from here.
        "the same on two running workers": (
            lambda: analysis.sweep(_spread, {"seed": next(seeds)}, fixed={"steps": 1000}, n_jobs=2),
            whole,
        ),
    }
    seeds = (range(first, first + 100) for first in count(100, 100))
    rows = [(name, *map(seconds, pair)) for name, pair in jobs.items()]
    table = pd.DataFrame(rows, columns=["job; baseline", "seconds", "baseline"])
    return table.assign(ratio=table["seconds"] / table["baseline"])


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
