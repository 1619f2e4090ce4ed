"""Small reservoirs and series, and a backend that counts what it is asked to run."""

import numpy as np
import pandas as pd

import qiskit_qrc as qrc

BACKENDS = {
    "exact": qrc.DirectBackend(),
    "shots": qrc.DirectBackend(shots=1000, seed=1),
    "window": qrc.DirectBackend(window=4),
    "window and shots": qrc.DirectBackend(window=4, shots=1000, seed=1),
}

INDEXES = {
    **{
        freq: pd.date_range("2000-12-20", periods=40, freq=freq)
        for freq in [
            "ms",
            "s",
            "15min",
            "h",
            "bh",
            "D",
            "2D",
            "B",
            "W",
            "SMS",
            "MS",
            "ME",
            "BME",
            "BMS",
            "QS",
            "QE-NOV",
            "YS",
            "YE",
        ]
    },
    "clock change, hours": pd.date_range("2021-03-27", periods=40, freq="h", tz="Europe/Paris"),
    "clock change, days": pd.date_range("2021-02-26", periods=40, freq="D", tz="Europe/Paris"),
    "each 15th": pd.date_range("2001-01-15", periods=40, freq=pd.DateOffset(months=1)),
    "periods": pd.period_range("2001Q1", periods=40, freq="Q"),
    "durations": pd.timedelta_range("0s", periods=40, freq="10s"),
    "date objects": pd.Index(pd.date_range("2001-01-01", periods=40).date),
    "text": pd.date_range("2001-01-01", periods=40, freq="MS").strftime("%Y-%m-%d"),
}


def small(**settings):
    return qrc.SYKReservoir(**{"num_qubits": 3, "g": 0.5} | settings)


def transformer(backend="direct", **settings):
    return qrc.ReservoirTransformer(**{"reservoir": small(), "backend": backend} | settings)


def regressor(backend="direct", **settings):
    return qrc.ReservoirRegressor(**{"reservoir": small(), "backend": backend} | settings)


def forecaster(backend="direct", **settings):
    return qrc.ReservoirForecaster(**{"reservoir": small(), "backend": backend} | settings)


def task(steps=120, channels=1, seed=0):
    """Return inputs, whose first two rows span their range, and a target that needs memory."""
    X = np.random.default_rng(seed).uniform(-3, 5, (steps, channels))
    X[:2] = [[-3], [5]]
    return X, X[:, 0] * np.roll(X[:, -1], 1)


def dated(X, freq="D", start="2001-01-01", **options):
    return pd.DataFrame(X, pd.date_range(start, periods=len(X), freq=freq, **options))


def assert_close(actual, expected, atol=1e-9):
    assert np.shape(actual) == np.shape(expected)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=atol)


class Metered(qrc.Backend):
    """Like a device: it has a window, its shots cannot be repeated, and every row is billed."""

    rows = 0

    def __init__(self, window=3):
        self.window = window

    def _run(self, reservoir, inputs, state):
        Metered.rows += len(inputs)
        backend = qrc.DirectBackend(window=self.window, shots=10**12)
        return backend.run(reservoir, inputs, state=qrc.ReservoirState(None, state.recent_inputs))
