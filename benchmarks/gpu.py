"""The direct backend and the exact moments on a GPU: time, and the difference from the CPU."""

import time

import cupy
import numpy as np
from qiskit_aer.noise import amplitude_damping_error

import qiskit_qrc as qrc


def steps_table() -> None:
    """Print the time of a step with all bilinears on one long series, building included."""
    print("qubits     steps   µs a step   difference from the CPU")
    for qubits, steps, checked in (
        (6, 10**6, 5000),
        (8, 400_000, 2000),
        (10, 40_000, 40),
        (12, 3000, 2),
    ):
        reservoir, inputs = qrc.SYKReservoir(qubits), np.random.default_rng(0).random(steps)
        if qubits < 10:  # CuPy compiles its kernels on first use
            qrc.DirectBackend(device="cuda").run(qrc.SYKReservoir(qubits, seed=1), inputs[:2000])
        begin = time.perf_counter()
        features = qrc.DirectBackend(device="cuda").run(reservoir, inputs).features
        micros = 1e6 * (time.perf_counter() - begin) / steps
        expected = qrc.DirectBackend().run(reservoir, inputs[:checked]).features
        gap = np.abs(features[:checked] - expected).max()
        print(f"{qubits:6} {steps:9} {micros:11.2f}   {gap:.0e}", flush=True)
        cupy.get_default_memory_pool().free_all_blocks()


def agreement_table() -> None:
    """Print the difference from the CPU on the paths that the timed runs do not take."""
    inputs, syk = np.random.default_rng(0).random(2000), qrc.SYKReservoir(6)
    cases = {
        "single precision": (syk, 2000, {"precision": "single"}),
        "local noise": (syk, 2000, {"noise": amplitude_damping_error(0.05)}),
        "a window": (syk, 200, {"window": 6}),
        "a short series": (syk, 2, {}),
        "gate kernel": (qrc.BrickworkReservoir(11, observables="z"), 2, {}),
    }
    print("path               difference from the CPU")
    for name, (reservoir, steps, options) in cases.items():
        gpu, cpu = (
            qrc.DirectBackend(device=device, **options).run(reservoir, inputs[:steps]).features
            for device in ("cuda", "cpu")
        )
        print(f"{name:<19}{np.abs(gpu - cpu).max():.0e}", flush=True)
    gpu, cpu = (qrc.analysis.paired_runs(syk, device=device) for device in ("cuda", "cpu"))
    print(f"{'paired runs':<19}{np.abs(gpu['retention'] - cpu['retention']).max():.0e}", flush=True)


def moments_table() -> None:
    """Print the time of one solve."""
    target = qrc.targets.centered_product(4)
    qrc.ExactMoments(qrc.SYKReservoir(4), device="cuda")
    print("qubits   seconds   residual   difference from the CPU")
    for qubits in (6, 7, 8):
        begin = time.perf_counter()
        moments = qrc.ExactMoments(qrc.SYKReservoir(qubits), device="cuda")
        seconds, gap = time.perf_counter() - begin, "not run"
        if qubits == 6:
            expected = qrc.ExactMoments(qrc.SYKReservoir(qubits))
            covariance = np.abs(moments.covariance - expected.covariance).max()
            score = abs(moments.performance(target) - expected.performance(target))
            gap = f"{covariance:.0e} in the covariance, {score:.0e} in a performance"
        print(f"{qubits:6} {seconds:9.2f} {moments.residual:10.0e}   {gap}", flush=True)
        del moments
        cupy.get_default_memory_pool().free_all_blocks()


if __name__ == "__main__":
    print(cupy.cuda.runtime.getDeviceProperties(0)["name"].decode())
    steps_table()
    moments_table()
    agreement_table()
