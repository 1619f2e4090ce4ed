"""The demo's four experiments. The draws of a reservoir are always the seeds 0, 1, 2, ..."""

import warnings
from dataclasses import dataclass
from importlib.util import find_spec

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.linear_model import RidgeCV
from sklearn.metrics import r2_score
from sklearn.model_selection import TimeSeriesSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

import qiskit_qrc as qrc

RESERVOIR = "quantum reservoir"
#: The 88 years after the training years are the test.
TRAINING_YEARS, SUNSPOT_LAGS = 220, 12
LORENZ_DT, LORENZ_ROWS, LORENZ_STARTS, LORENZ_HORIZON = 0.02, 3000, 9, 800
#: A forecast is valid until its error passes this share of the attractor's RMS size.
VALID_ERROR = 0.4
PLAN_ROWS, PLAN_SHOTS, PLAN_LINES = 1000, 4096, 12


@dataclass(frozen=True)
class Forecasts:
    """The result of a forecasting experiment.

    Attributes:
        observed: The stretch of the series that the figure shows.
        forecasts: Each model's forecast of that stretch. The reservoir's is that of seed 0.
        scores: Each model's scores: one for each draw of the reservoir, and one for a baseline.
    """

    observed: "pd.Series[float]"
    forecasts: dict[str, NDArray[np.float64]]
    scores: dict[str, list[float]]


def forecast_sunspots(draws: int = 5) -> Forecasts:
    """Forecast the yearly sunspot numbers one year ahead on Aer. The scores are the test NMSE."""
    sunspots = qrc.datasets.load_sunspots()
    X, y = sunspots.shift().iloc[1:].to_frame(), sunspots.iloc[1:]
    train, test = slice(TRAINING_YEARS), slice(TRAINING_YEARS, None)
    models = [qrc.ReservoirRegressor(_default_draw(1, seed)) for seed in range(draws)]

    lags = sunspots.shift(list(range(1, SUNSPOT_LAGS + 1))).iloc[1:]
    known = slice(SUNSPOT_LAGS, TRAINING_YEARS)
    linear = RidgeCV(np.logspace(-2, 6, 17), cv=TimeSeriesSplit(3))
    linear.fit(lags.iloc[known], y.iloc[known])
    runs = {
        RESERVOIR: [
            model.fit(X.iloc[train], y.iloc[train]).predict(X.iloc[test]) for model in models
        ],
        f"linear model on {SUNSPOT_LAGS} lags": [linear.predict(lags.iloc[test])],
        "persistence": [X.iloc[test, 0].to_numpy()],
    }
    observed = y.iloc[test]
    return Forecasts(
        observed,
        {name: each[0] for name, each in runs.items()},
        {name: [1 - r2_score(observed, run) for run in each] for name, each in runs.items()},
    )


def forecast_lorenz(draws: int = 5) -> Forecasts:
    """Forecast the Lorenz system in a closed loop, in which each forecast is the next input.

    A score is the median over the starts of the time for which the forecast is valid, in Lyapunov
    times. The figure shows the first channel, from the start at which seed 0 has its median.
    """
    series = qrc.datasets.lorenz(LORENZ_ROWS + LORENZ_STARTS * LORENZ_HORIZON, LORENZ_DT)
    observed = series[LORENZ_ROWS:].reshape(LORENZ_STARTS, LORENZ_HORIZON, -1)
    runs = {
        RESERVOIR: [_reservoir_loop(series, seed).reshape(observed.shape) for seed in range(draws)],
        "linear model on 2 lags": [_polynomial_loop(series, degree=1)],
        "cubic model on 2 lags": [_polynomial_loop(series, degree=3)],
    }
    step = LORENZ_DT * qrc.datasets.LORENZ_LYAPUNOV
    times = {name: [step * _valid_steps(run, observed) for run in runs[name]] for name in runs}
    shown = np.argsort(times[RESERVOIR][0])[LORENZ_STARTS // 2]
    return Forecasts(
        pd.Series(observed[shown, :, 0], step * np.arange(1, LORENZ_HORIZON + 1)),
        {name: each[0][shown, :, 0] for name, each in runs.items()},
        {name: np.median(each, axis=1).tolist() for name, each in times.items()},
    )


def check_no_go(steps: int = 20_000) -> pd.DataFrame:
    """Return the exact and the sampled performance on ``z_k z_(k-1)`` at ``g=0`` and ``g=0.2``."""
    target = qrc.targets.centered_product(1)
    X = np.random.default_rng(0).random((steps, 1))
    y, half = target(X), steps // 2
    rows = []
    for g in (0.0, 0.2):
        reservoir = qrc.SYKReservoir(num_qubits=5, g=g)
        model = qrc.ReservoirRegressor(reservoir, "direct", None, ridge=1e-4, linear=False)
        sampled = model.fit(X[:half], y[:half]).score(X[half:], y[half:])
        rows.append((g, qrc.ExactMoments(reservoir).performance(target, ridge=1e-4), sampled))
    return pd.DataFrame(rows, columns=["g", "exact", "sampled"])


def plan_a_run() -> "dict[str, qrc.backends.HardwarePlan] | None":
    """Plan a run on FakeFez, streamed and with a circuit for each row. Nothing is submitted.

    Returns:
        The two plans by name, or ``None`` if qiskit-ibm-runtime is not installed.
    """
    if find_spec("qiskit_ibm_runtime") is None:
        return None
    from qiskit_ibm_runtime.fake_provider import FakeFez

    device, inputs = FakeFez(), np.random.default_rng(0).random(PLAN_ROWS)
    parts = qrc.ParallelReservoir([qrc.StreamingReservoir(seed=seed) for seed in range(PLAN_LINES)])
    return {
        name: qrc.HardwareBackend(device, window=window, shots=PLAN_SHOTS).plan(parts, inputs)
        for name, window in (("streamed", None), ("a circuit for each row", 6))
    }


def _default_draw(channels: int, seed: int) -> qrc.Reservoir:
    reservoir = qrc.estimators.default_reservoir(channels)
    reservoir.set_params(seed=seed)
    return reservoir


def _reservoir_loop(series: NDArray[np.float64], seed: int) -> NDArray[np.float64]:
    """Return the default forecaster's values, ordered by start, step and channel."""
    model = qrc.ReservoirForecaster(_default_draw(3, seed), "direct").fit(series[:LORENZ_ROWS])
    with warnings.catch_warnings():
        # The forecaster warns when a loop leaves the training range. The score includes the effect.
        warnings.simplefilter("ignore", UserWarning)
        table = model.backtest(series[LORENZ_ROWS:], LORENZ_HORIZON, stride=LORENZ_HORIZON)
    return np.asarray(table["forecast"], dtype=float)


def _polynomial_loop(series: NDArray[np.float64], degree: int) -> NDArray[np.float64]:
    """Return the closed loop of a ridge on all monomials of the last two rows, from each start."""
    past, channels = series[:LORENZ_ROWS], series.shape[1]
    model = make_pipeline(
        StandardScaler(), PolynomialFeatures(degree), RidgeCV(np.logspace(-10, 0, 11))
    ).fit(np.hstack([past[:-2], past[1:-1]]), past[2:])
    starts = LORENZ_ROWS + LORENZ_HORIZON * np.arange(LORENZ_STARTS)
    lags, steps = np.hstack([series[starts - 2], series[starts - 1]]), []
    bound = 2 * np.abs(past).max()  # a loop that diverges would overflow
    for _ in range(LORENZ_HORIZON):
        steps.append(model.predict(lags).clip(-bound, bound))
        lags = np.hstack([lags[:, channels:], steps[-1]])
    return np.stack(steps, axis=1)


def _valid_steps(forecast: NDArray[np.float64], observed: NDArray[np.float64]) -> NDArray[np.intp]:
    """Return, for each start, the number of steps before the error first passes the limit."""
    limit = VALID_ERROR * np.linalg.norm(observed.std(axis=(0, 1)))
    valid = np.linalg.norm(forecast - observed, axis=2) < limit
    return np.asarray(np.cumprod(valid, axis=1).sum(axis=1))
