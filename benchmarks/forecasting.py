"""The forecaster's accuracy: a chaotic closed loop, a trend, intervals, and untuned real series."""

import argparse
import warnings
from itertools import product

import numpy as np
import pandas as pd
from reservoirpy.datasets import santafe_laser
from scipy.stats import norm
from sklearn.linear_model import RidgeCV
from sklearn.metrics import r2_score
from sklearn.model_selection import TimeSeriesSplit

import qiskit_qrc as qrc
from qiskit_qrc.datasets.generated import LORENZ_LYAPUNOV
from qiskit_qrc.estimators import default_reservoir

LORENZ_DT = 0.02


def forecaster(**settings) -> qrc.ReservoirForecaster:
    return qrc.ReservoirForecaster(backend="direct", **settings)


def lag_ridge(values: np.ndarray, split: int, lags: int, steps: int = 1) -> np.ndarray:
    """Return closed-loop forecasts ``(origins, steps)`` of the rows from ``split`` on."""
    centre, scale = values[:split].mean(), values[:split].std()
    windows = np.lib.stride_tricks.sliding_window_view((values - centre) / scale, lags + 1)
    model = RidgeCV(np.logspace(-6, 3, 19), cv=TimeSeriesSplit(3))
    model.fit(windows[: split - lags, :-1], windows[: split - lags, -1])
    rows = windows[split - lags :, :-1]
    for _ in range(steps):
        rows = np.column_stack([rows, model.predict(rows[:, -lags:])])
    return centre + scale * rows[:, lags:]


def valid_times(model: qrc.ReservoirForecaster, later: np.ndarray, starts: int = 20) -> np.ndarray:
    """Return the Lyapunov times until the error, over the attractor's RMS size, passes 0.4."""
    steps = 800
    table = model.backtest(later[: starts * steps], steps, stride=steps)
    errors = (table["forecast"] - table["observed"]).to_numpy().reshape(starts, steps, -1)
    lost = ~(np.linalg.norm(errors, axis=2) < 0.4 * np.linalg.norm(later.std(axis=0)))
    return np.where(lost.any(axis=1), lost.argmax(axis=1), steps) * LORENZ_DT * LORENZ_LYAPUNOV


def lorenz() -> pd.DataFrame:
    """Fit 5000 steps, and close the loop from 20 later starts."""
    series = qrc.datasets.lorenz(21_000, LORENZ_DT)
    rows = {}
    for pure, seed in product([False, True], range(5)):
        model = forecaster(reservoir=default_reservoir(3).set_params(seed=seed), pure=pure)
        times = valid_times(model.fit(series[:5000]), series[5000:])
        rows[pure, seed] = {"median": np.median(times), "least": times.min()}
    return pd.DataFrame(rows).T.rename_axis(["pure", "draw"])


def laser() -> pd.DataFrame:
    """Return the one-step NMSE of 1000 test rows, for five draws."""
    series, rows = santafe_laser().ravel()[:5101], {}
    for seed in range(5):
        model = forecaster(reservoir=default_reservoir().set_params(seed=seed)).fit(series[:4101])
        rows[seed] = {"NMSE": 1 - model.score(series), "gain": model.reservoir_gain_[0]}
    return pd.DataFrame(rows).T


def long_loops() -> pd.DataFrame:
    """Close the loop for 1000 steps, for five seeds of the series and of the reservoir.

    No default was chosen on these seeds.

    ``overshoot`` is the most by which a forecast leaves the training range, as a share of it.
    ``spread`` is the standard deviation of the last 500 steps over that of the training rows.
    """
    steps, pulses = np.arange(300), santafe_laser().ravel().astype(float)

    def noise(seed: int) -> np.ndarray:
        return np.random.default_rng(seed).normal(0, 0.1, len(steps))

    series = {
        "Mackey-Glass, 400 rows": lambda seed: qrc.datasets.mackey_glass(400, seed=seed + 30),
        "Mackey-Glass, 1000 rows": lambda seed: qrc.datasets.mackey_glass(1000, seed=seed + 30),
        "Lorenz, 1500 rows": lambda seed: qrc.datasets.lorenz(1500, seed=seed + 30),
        "Lorenz's y alone, 1500 rows": lambda seed: qrc.datasets.lorenz(1500, seed=seed + 30)[:, 1],
        "Henon, 500 rows": lambda seed: qrc.datasets.henon(500, seed=seed + 30),
        "laser, 2000 rows": lambda seed: pulses[2000 * seed :][:2000],
        "sunspots": lambda seed: qrc.datasets.load_sunspots().to_numpy(),
        "sine, 300 rows": lambda seed: np.sin(steps / (seed + 2.5)),
        "noisy sine, 300 rows": lambda seed: np.sin(steps / (seed + 2.5)) + noise(seed),
    }
    rows = []
    for (name, make), seed in product(series.items(), range(5)):
        values = np.column_stack([make(seed)])
        reservoir = default_reservoir(values.shape[1]).set_params(seed=seed + 5)
        forecast = forecaster(reservoir=reservoir).fit(values).forecast(1000)
        beyond = np.maximum(forecast - values.max(axis=0), values.min(axis=0) - forecast)
        overshoot = np.max(beyond / np.ptp(values, axis=0), initial=0)
        rows.append((name, overshoot, np.mean(forecast[500:].std(axis=0) / values.std(axis=0))))
    table = pd.DataFrame(rows, columns=["series", "overshoot", "spread"])
    summary = {"overshoot": ["median", "max"], "spread": ["min", "median", "max"]}
    return table.groupby("series", sort=False).agg(summary)


def co2() -> pd.DataFrame:
    """Forecast 12 months from each month of the last ten years."""
    series = qrc.datasets.load_co2()
    values, split = series.to_numpy(), len(series) - 120
    origins = np.arange(split, len(values) - 11)
    ahead = origins[:, None] + np.arange(12)
    known = origins[:, None] - 1
    forecasts = {
        "last year + mean drift": values[ahead - 12] + 12 * (values[known] - values[0]) / known,
        "last year + last year's drift": values[ahead - 12] + values[known] - values[known - 12],
        "ridge on 24 lags": lag_ridge(values, split, 24, 12)[: len(origins)],
    }
    for name, (settings, weights) in {
        "default": ({}, None),
        "direct": ({"strategy": "direct", "horizon": 12}, None),
        "baseline alone": ({}, [1, 0, 0]),
        "linear term alone": ({}, [0, 1, 0]),
        "reservoir and lags alone": ({}, [0, 0, 1]),
    }.items():
        model = forecaster(**settings).fit(series[:split])
        model.weights_[:] = weights or model.weights_
        table = model.backtest(series, 12)
        forecasts[name] = table["forecast"].to_numpy()[: ahead.size].reshape(ahead.shape)
    errors = {name: np.sqrt(np.mean((f - values[ahead]) ** 2)) for name, f in forecasts.items()}
    return pd.DataFrame({"RMSE (ppm)": errors})


def coverage() -> pd.DataFrame:
    """Return the share of test values inside the 90% intervals."""
    rows = {}
    for name, series, split, steps in (
        ("sunspots", qrc.datasets.load_sunspots(), 221, 1),
        ("laser", santafe_laser().ravel()[:5101], 4101, 1),
        ("CO2, 1 to 12 months", qrc.datasets.load_co2(), -120, 12),
    ):
        table = forecaster().fit(series[:split]).backtest(series, steps, level=0.9)
        rows[name] = {
            "coverage": table["observed"].between(table["lower"], table["upper"]).mean(),
            "NMSE": 1 - r2_score(table["observed"], table["forecast"]),
        }
    walks = np.random.default_rng(1).normal(size=(200, 100)).cumsum(axis=1)
    model = forecaster(reservoir=qrc.SYKReservoir(3))
    ends = [np.array(model.fit(walk).forecast_interval(24))[1:, -1] - walk[-1] for walk in walks]
    rows["random walks, step 24"] = {"coverage": np.diff(norm.cdf(ends, scale=24**0.5)).mean()}
    return pd.DataFrame(rows).T


def real_series() -> pd.DataFrame:
    """Return the one-step NMSE on the last quarter of each series.

    No default was chosen on those without a star. The others had a say in the rule for the lags.
    """
    from statsmodels.datasets import elec_equip, elnino, interest_inflation, nile

    macro, germany = qrc.datasets.load_macro(), interest_inflation.load_pandas().data
    series = {
        "German long-term interest rate": germany["R"],
        "German inflation": germany["Dp"],
        "US consumption": macro["realcons"],
        "US government spending": macro["realgovt"],
        "US real interest rate": macro["realint"],
        "US real GDP": macro["realgdp"],
        "US investment": macro["realinv"],
        "US money supply": macro["m1"],
        "US Treasury bill rate *": macro["tbilrate"],
        "Nile flow *": nile.load_pandas().data["volume"],
        "El Nino sea temperature *": elnino.load_pandas().data.iloc[:, 1:].stack(),
        "electrical equipment orders *": elec_equip.load().data.iloc[:, 0],
    }
    rows = {}
    for name, column in series.items():
        values, split = column.to_numpy(float), 3 * len(column) // 4
        model = forecaster().fit(values[:split])
        rows[name] = {
            "rows": len(values),
            "default": 1 - model.score(values),
            "reservoir's gain": model.reservoir_gain_[0],
            "ridge on 12 lags": 1 - r2_score(values[split:], lag_ridge(values, split, 12)),
            "ridge on 24 lags": 1 - r2_score(values[split:], lag_ridge(values, split, 24)),
            "persistence": 1 - r2_score(values[split:], values[split - 1 : -1]),
        }
    return pd.DataFrame(rows).T


if __name__ == "__main__":
    parts = {f.__name__: f for f in (lorenz, laser, long_loops, co2, coverage, real_series)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts)
    only = parser.parse_args().only
    warnings.filterwarnings("ignore", ".* left the training range|The forecast fell below zero")
    for title, part in parts.items():
        if only in (None, title):
            print(title, part().to_string(float_format="%.3g"), "", sep="\n")
