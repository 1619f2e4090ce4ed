"""The baseline, its weight beside the reservoir, and the series that once led forecasts astray."""

import warnings

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter
from statsmodels.tsa.holtwinters import Holt, SimpleExpSmoothing

import qiskit_qrc as qrc
from tests.estimators.helpers import assert_close, forecaster, small

pytestmark = pytest.mark.filterwarnings("ignore:.* left the training range|The forecast fell below")


def noise(steps, seed=0):
    return np.random.default_rng(seed).normal(size=steps)


def with_weights(model, weights):
    model.weights_[:] = weights
    return model


def test_without_a_drift_the_baseline_is_exponential_smoothing():
    series = noise(120).cumsum() + 2 * noise(120, 1)
    expected = SimpleExpSmoothing(series, initialization_method="estimated").fit().forecast(5)
    assert_close(with_weights(forecaster().fit(series), [1, 0, 0]).forecast(5), expected, 0.01)


def test_a_forecast_is_the_weighted_sum_of_the_three():
    model = forecaster().fit(lfilter([1], [1, -0.7], noise(150)))
    weights, forecast = model.weights_.to_numpy()[0].copy(), model.forecast(6)
    assert weights.sum() == pytest.approx(1)
    assert 0 < weights[0] < 1
    assert_close(weights @ [with_weights(model, each).forecast(6) for each in np.eye(3)], forecast)


def test_the_reservoir_is_credited_only_with_what_the_classical_forecasts_cannot_do():
    steps = np.arange(300)
    classical = [noise(300).cumsum(), lfilter([1], [1, -1.2, 0.6], noise(300)), np.sin(steps / 3)]
    for series in classical:
        assert forecaster().fit(series + 0.01 * noise(300, 1)).reservoir_gain_[0] < 0.05
    model = forecaster(reservoir=small(num_qubits=4)).fit(qrc.datasets.henon(400))
    assert model.reservoir_gain_[0] > 0.3
    assert model.weights_.loc[0, "reservoir"] > 0.5


@pytest.mark.parametrize("scatter", [0, 0.01, 0.05])
@pytest.mark.parametrize("jump", [1.4, 1.75, 2.5])
def test_growth_that_ends_in_a_jump_goes_on_as_a_damped_trend_does(scatter, jump):
    series = 550 * (7 / 6) ** np.arange(13) * (1 + scatter * noise(13))
    series = np.r_[series, jump * series[-1]]
    with warnings.catch_warnings(action="ignore"):
        damped = Holt(series, damped_trend=True, initialization_method="estimated").fit()
    assert series[-1] <= forecaster().fit(series).forecast(6)[-1] < 1.5 * damped.forecast(6)[-1]


@pytest.mark.parametrize("scatter", [0, 1, 30, 200])
@pytest.mark.parametrize("last", [2500, 4100])
def test_a_rise_that_ends_in_a_drop_stays_near_the_data(scatter, last):
    series = np.r_[np.linspace(2000, 6000, 18) + scatter * noise(18), last]
    forecast = forecaster(allow_negative=True).fit(series).forecast(8)
    assert ((forecast > 1500) & (forecast < 7000)).all()


STEPS = np.arange(60)
FALLING = {
    "epidemic": np.random.default_rng(0).poisson(1000 * np.exp(-(((STEPS - 30) / 11) ** 2))),
    "wave half over": np.random.default_rng(1).poisson(900 * np.exp(-(((STEPS - 42) / 14) ** 2))),
    "decay": 500 * np.exp(-STEPS / 25) * (1 + 0.02 * noise(60)),
    "line": 60.5 - STEPS,
}


@pytest.mark.parametrize("options", [{}, {"strategy": "direct", "horizon": 12}])
@pytest.mark.parametrize("name", FALLING)
def test_a_series_that_was_never_negative_is_not_forecast_negative(name, options):
    model = forecaster(**options).fit(FALLING[name])
    assert np.min(model.forecast_interval(12, level=0.8)) >= 0
    assert model.forecast(options.get("horizon", 200)).min() >= 0


def test_the_floor_is_reported_and_lifted_on_request_or_by_a_negative_row():
    model = forecaster().fit(FALLING["line"])
    with pytest.warns(UserWarning, match="below zero at step 2.*allow_negative=True"):
        assert_close(model.forecast(3), [0.5, 0, 0])
    table = model.backtest([0.5, -0.5, -1.5])
    assert_close(table["forecast"], [0.5, 0, -1.5])
    assert_close(model.update([0.5, -0.5]).forecast(1), [-1.5])
    model.set_params(allow_negative=True).fit(FALLING["line"])
    assert_close(model.forecast(3), [0.5, -0.5, -1.5])


@pytest.mark.parametrize("scatter", [0, 1, 3])
@pytest.mark.parametrize(("steps", "at"), [(14, 7), (20, 10), (30, 20), (60, 15), (200, 170)])
def test_one_shift_of_the_level_is_no_trend(steps, at, scatter):
    series = 100 + 50 * (np.arange(steps) >= at) + scatter * noise(steps)
    assert_close(forecaster().fit(series).forecast(100), np.full(100, 150), 7)


@pytest.mark.parametrize("steps", [30, 100, 300])
def test_noise_with_exog_is_forecast_near_its_mean_whatever_the_last_row(steps):
    series, exog = np.r_[noise(steps), 2.5], noise(steps + 11, 1)
    assert_close(forecaster().fit(series, exog[:-10]).forecast(10, exog[-10:]), np.zeros(10), 1)


@pytest.mark.parametrize(
    ("freq", "periods", "steps", "mean"),
    [
        ("D", [365.25], 3653, 5),
        ("D", [7, 365.25], 1500, 280),
        ("h", [24, 168], 1000, 0),
        ("B", [5], 100, 50),
        ("W", [365.25 / 7], 400, 0),
        ("MS", [12], 72, 50),
        ("QE", [4], 30, 0),
    ],
)
def test_the_seasons_come_from_the_dates_and_are_followed(freq, periods, steps, mean):
    rows = np.arange(steps + round(periods[-1]))
    cycle = mean + sum(10 * np.cos(2 * np.pi * rows / period) for period in periods)
    weather = lfilter([1], [1, -0.5], noise(steps))
    series = pd.Series(cycle[:steps] + weather, pd.date_range("2000", periods=steps, freq=freq))
    model = forecaster().fit(series)
    assert model.seasons_[-len(periods) :] == pytest.approx(periods)
    forecast = model.forecast(len(rows) - steps)
    assert np.sqrt(np.mean((forecast - cycle[steps:]) ** 2)) < 2  # a flat one is 7 off
    given = forecaster(season=model.seasons_, horizon=1).fit(series.to_numpy())
    assert_close(*(with_weights(each, [1, 0, 0]).forecast(4) for each in (given, model)))


def test_a_season_keeps_its_phase_from_any_origin():
    series = (50 + np.arange(120) / 2 + noise(120)) * np.resize([1, 1.5, 0.7, 0.8], 120)
    model = forecaster(season=4).fit(series[:80])
    table = model.backtest(series, 3)
    assert_close(table["forecast"], table["observed"], 7)
    expected = table.loc[table["origin"] == 90, "forecast"]
    assert_close(model.forecast(3, history=series[70:91]), expected)
    assert_close(model.forecast(3, history=series[85:115] + 1), series[115:118] + 1, 7)
    with (
        pytest.warns(UserWarning, match="starts afresh"),
        pytest.warns(UserWarning, match="too short to show its season, which takes 10 rows"),
    ):
        model.forecast(history=series[100:109])
    assert_close(model.update(series[80:91]).forecast(3), expected)


def test_a_season_that_the_series_does_not_show_is_not_used():
    for series in noise(200), noise(200).cumsum(), np.ones(200), np.resize([1, 5, 2], 23):
        assert forecaster(season=12, horizon=1).fit(series).seasons_ == []


@pytest.mark.parametrize("options", [{}, {"strategy": "direct", "horizon": 6}])
@pytest.mark.parametrize("seed", range(3))
def test_exog_does_not_let_a_last_jump_or_drop_explode(seed, options):
    growth = np.r_[550 * (7 / 6) ** np.arange(13) * (1 + 0.01 * noise(13, seed)), 5900]
    drop = np.r_[np.linspace(2000, 6000, 18) + 30 * noise(18, seed), 4100]
    model, exog = forecaster(allow_negative=True, **options), noise(25, 9)
    for series, low, high in (growth, 5900, 25_000), (drop, -2000, 9000):
        forecast = model.fit(series, exog[: len(series)]).forecast(6, exog[-6:])
        assert low < forecast[-1] < high


@pytest.mark.parametrize("start", ["2021-03-01 09:00", "2021-03-05 14:00"])
def test_a_day_and_a_week_of_business_hours_leave_out_the_closed_ones(start):
    hours = pd.date_range(start, periods=200, freq="bh")
    series = pd.Series(hours.hour + 3 * (hours.dayofweek == 2) + 0.1 * noise(200), hours)
    assert forecaster(horizon=1).fit(series).seasons_ == [8, 40]


@pytest.mark.parametrize("steps", [26, 28, 30])
def test_one_shift_in_under_three_cycles_is_no_season_but_a_wave_is(steps):
    rows, model = np.arange(steps), forecaster(season=12, horizon=1)
    for at in range(11, 18):
        assert model.fit(100 + 50 * (rows >= at) + noise(steps)).seasons_ == []
    assert model.fit(50 + 2 * rows + 20 * np.cos(rows * np.pi / 6 + 1) + noise(steps)).seasons_ == [
        12
    ]


@pytest.mark.parametrize("closed", [0, 1e-6, 0.1])
def test_a_few_sales_on_a_closed_day_do_not_multiply_the_next_week(closed):
    week = np.array([9, 8, 9, 10, 12, 5, closed])
    model = forecaster(season=7).fit(np.resize(week, 70) * (1 + 0.05 * noise(70)))
    assert_close(model.update(np.r_[week[:6], 3]).forecast(7), week, 1.5)


@pytest.mark.parametrize("weights", [[0.8, 0.1, 0], [1, 1, 1], [np.nan, 0, 1]])
def test_edited_weights_that_would_rescale_the_series_are_refused(weights):
    with pytest.raises(ValueError, match="weights_ must sum to 1"):
        with_weights(forecaster(horizon=1).fit(100 + noise(30)), weights).forecast()
