"""The demo: a real forecast from Aer features, and the no-go theorem. It uses only public names."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn.linear_model import RidgeCV
from sklearn.metrics import r2_score
from sklearn.model_selection import TimeSeriesSplit

import qiskit_qrc as qrc

#: The years that are fitted; the 88 after them are the test.
_TRAINING_YEARS = 220
_LAGS = 12


def forecast_sunspots() -> tuple["pd.Series[float]", dict[str, "pd.Series[float]"]]:
    """Return the test years' sunspot numbers, and each model's forecast from the year before."""
    sunspots = qrc.datasets.load_sunspots()
    X, y = sunspots.shift().iloc[1:].to_frame(), sunspots.iloc[1:]
    train, test = slice(_TRAINING_YEARS), slice(_TRAINING_YEARS, None)
    reservoir = qrc.ReservoirRegressor().fit(X.iloc[train], y.iloc[train])

    lags = sunspots.shift(list(range(1, _LAGS + 1))).iloc[1:]
    known = slice(_LAGS, _TRAINING_YEARS)
    linear = RidgeCV(np.logspace(-2, 6, 17), cv=TimeSeriesSplit(3))
    linear.fit(lags.iloc[known], y.iloc[known])
    forecasts = {
        "quantum reservoir": reservoir.predict(X.iloc[test]),
        f"linear model on {_LAGS} lags": linear.predict(lags.iloc[test]),
        "persistence": X.iloc[test, 0].to_numpy(),
    }
    years = y.index[test]
    return y.iloc[test], {name: pd.Series(values, years) for name, values in forecasts.items()}


def forecast_errors(
    observed: "pd.Series[float]", forecasts: dict[str, "pd.Series[float]"]
) -> dict[str, float]:
    """Return each forecast's NMSE."""
    return {name: 1 - r2_score(observed, values) for name, values in forecasts.items()}


def check_no_go(steps: int = 20_000) -> pd.DataFrame:
    """Return the exact and the sampled performance on ``z_k z_(k-1)``, free and at ``g=0.2``."""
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


def draw(
    observed: "pd.Series[float]", forecasts: dict[str, "pd.Series[float]"], scores: pd.DataFrame
) -> Figure:
    """Return the demo's figure."""
    figure = Figure(figsize=(10, 3.6), layout="constrained")
    left, right = figure.subplots(1, 2, width_ratios=[2.5, 1])
    errors = forecast_errors(observed, forecasts)
    shown = {f"{name} (NMSE {errors[name]:.3f})": forecasts[name] for name in list(forecasts)[:2]}
    qrc.plotting.plot_forecast(observed, shown, ax=left)
    left.set(
        title="Sunspots, one year ahead (test years)", ylabel="sunspot number", ylim=(-15, 250)
    )
    left.legend(frameon=False, loc="upper left", fontsize="small")

    places = np.arange(len(scores))
    for shift, column, color in ((-0.2, "exact", "C0"), (0.2, "sampled", "0.6")):
        bars = right.bar(places + shift, scores[column], 0.38, color=color, label=column)
        right.bar_label(bars, fmt="{:z.3f}", fontsize="small")
    right.set_xticks(places, [f"g = {g:g}" + ("" if g else " (free)") for g in scores["g"]])
    right.set(title="Learning $z_k z_{k-1}$", ylabel="performance, 1 − NMSE", ylim=(-0.08, 1.1))
    right.legend(frameon=False, loc="upper left", fontsize="small")
    return figure
