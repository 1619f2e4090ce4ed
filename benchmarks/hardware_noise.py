"""What is left under FakeFez's noise: a chosen draw's score, and two ways to read the bilinears."""

from unittest import mock

import numpy as np
import pandas as pd
from qiskit_ibm_runtime.fake_provider import FakeFez

import qiskit_qrc as qrc
from qiskit_qrc.analysis import rank_reservoirs
from qiskit_qrc.backends.device import compilation, settings

WINDOW, SHOTS = 6, 4096
TARGET = qrc.targets.centered_product(1)


def score(reservoir, backend, train: int, test: int) -> float:
    """Return the pure readout's test performance on z_k z_(k-1), for unscaled uniform inputs."""
    u = np.random.default_rng(0).random(train + test + 1)
    X, y = u[1:, None], (2 * u[1:] - 1) * (2 * u[:-1] - 1)
    model = qrc.ReservoirRegressor(reservoir, backend, input_range=None, linear=False)
    return model.fit(X[:train], y[:train]).score(X[train:], y[train:])


def ranked(num_qubits: int, g: float) -> pd.DataFrame:
    """Return twenty draws, the best first."""
    reservoir = qrc.BrickworkReservoir(num_qubits, g)
    return rank_reservoirs(
        reservoir, TARGET, draws=20, window=WINDOW, shots=SHOTS, input_range=None
    )


def chosen_draws(device) -> pd.DataFrame:
    """Score the best and the worst of twenty draws, and the best with its interaction off."""
    table, rows = ranked(4, 0.5), {}
    best, worst = table.reservoir.iloc[[0, -1]]
    free = qrc.BrickworkReservoir(4, 0.0, seed=best.seed)
    for name, reservoir in {"best": best, "worst": worst, "best at g=0": free}.items():
        hardware = qrc.HardwareBackend(device, WINDOW, SHOTS, seed=0)
        moments = qrc.ExactMoments(reservoir, window=WINDOW, shots=SHOTS)
        rows[name] = {
            "seed": reservoir.seed,
            "exact, no noise": moments.performance(TARGET, 1e-6),
            "rehearsal": score(reservoir, hardware.rehearsal(), 1000, 1000),
            "HardwareBackend": score(reservoir, hardware, 1000, 1000),
        }
    return pd.DataFrame(rows).T


def groupings(device) -> pd.DataFrame:
    """Compare N² one-qubit settings with 2N − 1 matchings, at 4096 (2N − 1) shots a row.

    The readout rescales features, so the error is what remains of the noiseless features' variance
    after each is fitted from its measured twin.
    """
    rows, u = {}, np.random.default_rng(1).random(300)
    ways = {"one-qubit": settings.one_qubit_settings, "matchings": settings.measurement_settings}
    for width in (3, 4, 5):
        reservoirs = [qrc.BrickworkReservoir(width, seed=seed) for seed in range(3)]
        for name, way in ways.items():
            count = len(way(reservoirs[0].readout().paulis))
            shots, errors, scores = SHOTS * (2 * width - 1) // count, [], []
            with mock.patch.object(compilation, "measurement_settings", way):
                backend = qrc.AerDensityBackend.from_device(device, shots=shots, seed=0)
                for reservoir in reservoirs:
                    measured = backend.run(reservoir, u).features
                    exact = qrc.DirectBackend().run(reservoir, u).features
                    pairs = zip(measured.T, exact.T, strict=True)
                    lost = [np.var(b - np.polyval(np.polyfit(a, b, 1), a)) for a, b in pairs]
                    errors.append(sum(lost) / exact.var(axis=0).sum())
                    scores.append(score(reservoir, backend, 1000, 1000))
            rows[width, name] = {
                "settings": count,
                "shots": shots,
                "feature NMSE": np.mean(errors),
                **{f"score, seed {seed}": value for seed, value in enumerate(scores)},
            }
    return pd.DataFrame(rows).T


if __name__ == "__main__":
    fez = FakeFez()
    for measure in (groupings, chosen_draws):
        print(measure(fez).to_string(float_format="%.4g"), end="\n\n", flush=True)
