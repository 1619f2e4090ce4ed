"""Closed loops that run far beyond what can be predicted, with the guard and without."""

import warnings

import numpy as np
import pytest
from reservoirpy.datasets import santafe_laser
from scipy.signal import lfilter

import qiskit_qrc as qrc
from qiskit_qrc.estimators.forecasting.loop import Guard
from qiskit_qrc.series.ranges import Span
from tests.estimators.helpers import BACKENDS, assert_close, forecaster

pytestmark = pytest.mark.filterwarnings("ignore:The closed loop left|The forecast fell below")


def overshoot(forecast, series):
    return max(forecast.max() - series.max(), series.min() - forecast.min()) / np.ptp(series)


@pytest.mark.parametrize("rows", [500, 1000])
def test_the_default_loop_stays_on_the_mackey_glass_attractor(rows):
    series = qrc.datasets.mackey_glass(rows)
    model = qrc.ReservoirForecaster(backend="direct").fit(series)
    forecast = model.forecast(700)
    assert overshoot(forecast, series) < 0.1
    assert forecast[350:].std() == pytest.approx(series.std(), rel=0.15)
    assert_close(model.forecast(60), forecast[:60])


def test_the_default_loop_stays_near_the_range_of_the_laser():
    series = santafe_laser().ravel()[3000:4500].astype(float)
    forecast = qrc.ReservoirForecaster(backend="direct").fit(series).forecast(400)
    assert overshoot(forecast, series) <= 0.101


def test_an_explosive_linear_term_is_held_and_reported_unless_the_loop_is_pure():
    series = np.sin(np.arange(80)) * 1.002 ** np.arange(80)
    with pytest.warns(UserWarning, match="at step .* Trust later steps less"):
        assert overshoot(forecaster(pure=True, lags=2).fit(series).forecast(500), series) > 0.6
    model = forecaster().fit(series)
    with pytest.warns(UserWarning, match="at step .* The guard held it near that range"):
        assert overshoot(model.forecast(500), series) == pytest.approx(0.1, abs=0.02)
    with warnings.catch_warnings(action="error"):
        model.forecast(3)


@pytest.mark.parametrize("name", ["exact", "window"])
@pytest.mark.parametrize("options", [{}, {"lags": 3, "difference": True, "season": 5}])
def test_the_pure_loop_is_repeated_single_steps(name, options):
    series = qrc.datasets.mackey_glass(150) + np.arange(150) % 5 * bool(options)
    model = forecaster(BACKENDS[name], pure=True, ridge=1e-9, missing_values=None, **options)
    forecast = model.fit(series).forecast(30)
    assert model.lags_ == options.get("lags", 0)
    assert model.weights_.to_numpy().tolist() == [[0, 0, 1]]
    for value in forecast:
        assert_close(model.forecast(1), [value], 1e-6)
        model.update([value])


def test_only_a_pure_loop_can_fail():
    rising = np.linspace(0.2, 0.9, 71)
    model = forecaster(difference=False, input_range=None, lags=1)
    assert model.fit(rising).forecast(20).max() < 1
    with pytest.raises(ValueError, match="left the encodable range at step 11"):
        model.set_params(pure=True).fit(rising).forecast(20)
    model = forecaster(difference=False, lags=1)
    assert model.fit(10.0 ** np.arange(20)).forecast(400).max() < 1e21
    with pytest.raises(ValueError, match="diverged"):
        model.set_params(pure=True).fit(10.0 ** np.arange(20)).forecast(400)


@pytest.mark.parametrize("pure", [False, True])
def test_no_warning_advises_what_is_set_already(pure):
    model = forecaster(difference=True, lags=1, pure=pure).fit(1.1 ** np.arange(40))
    with pytest.warns(UserWarning, match="closed loop left") as caught:
        model.forecast(30)
    assert not any("difference" in str(each.message) for each in caught)
    assert not (pure and any("pure" in str(each.message) for each in caught))


def test_exogenous_inputs_and_observed_shifts_may_take_a_series_out_of_its_range():
    exog = np.r_[np.random.default_rng(0).normal(size=200), np.full(10, 50)]
    series = lfilter([1], [1, -0.9], exog)
    model = forecaster(missing_values=None).fit(series[:200], exog[:200])
    assert_close(model.forecast(10, exog[200:]), series[200:], 1e-6)
    model = forecaster(lags=1, ridge=1e9).fit(series[:200]).update(100)
    assert not model.differenced_.any()
    assert 50 < model.forecast(3)[-1] < 100


def test_a_loop_drops_the_components_from_the_first_wild_one_on_for_good():
    span = Span(np.array([-10.0]), np.array([10.0]))
    guard = Guard(np.eye(4), np.zeros(4), np.full(4, 2.0), np.ones((4, 1)), span)
    features = np.ones((5, 4))
    features[1, 2] = 2.5
    linear = np.array([[0], [0], [0], [9.5], [20]])
    outputs = linear + features.sum(axis=1, keepdims=True)
    held, kept = guard.hold(outputs, features, np.array([4, 4, 1, 4, 4]))
    assert list(kept) == [4, 2, 1, 4, 4]
    assert_close(held, [[4], [2], [1], [12], [24]])
