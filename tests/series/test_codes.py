"""A code for a missing value never decides a result, and real extremes are kept."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.linear_model import Ridge

import qiskit_qrc as qrc
from qiskit_qrc import analysis
from qiskit_qrc.series.ranges import SeenValues
from qiskit_qrc.series.tables import Rows
from tests.estimators.helpers import assert_close, forecaster, regressor, small, task, transformer

pytestmark = pytest.mark.filterwarnings("ignore:.*a code for a missing value")

X, y = qrc.datasets.narma(900, order=2)
CO2 = qrc.datasets.load_co2()
ACCEPT = "missing_values=None"


def coded(values, rows, code=-999):
    values = values.copy()
    getattr(values, "iloc", values)[rows] = code
    return values


def found(values, before=()):
    seen = (
        SeenValues.none(1).including(Rows.of(np.c_[before])) if len(before) else SeenValues.none(1)
    )
    return np.flatnonzero(seen.find_codes(np.c_[values])).tolist()


def rainfall(rng, steps):
    return np.round(rng.gamma(0.6, 12, steps) * (rng.random(steps) < 0.3), 1)


REAL = {
    "rainfall": rainfall,
    "lognormal": lambda rng, steps: rng.lognormal(0, 2, steps),
    "Pareto": lambda rng, steps: rng.pareto(1.5, steps),
    "returns": lambda rng, steps: rng.standard_t(3, steps),
    "counts": lambda rng, steps: rng.negative_binomial(0.3, 0.02, steps),
    "rare events": lambda rng, steps: 1000.0 * (rng.random(steps) < 0.01),
    "on and off": lambda rng, steps: rng.normal(230, 2, steps) * (rng.random(steps) < 0.7),
    "prices": lambda rng, steps: rng.choice([79.99, 89.99, 99.99], steps, p=[0.1, 0.2, 0.7]),
    "pulses": lambda rng, steps: np.where(rng.random(steps) < 0.03, 1, rng.normal(0, 0.005, steps)),
    "through 999": lambda rng, steps: 990 + rng.integers(-2, 3, steps).cumsum(),
    "growth": lambda rng, steps: 1.01 ** np.arange(steps) * rng.uniform(0.9, 1.1, steps),
    "quarter waves": lambda rng, steps: np.sin(np.pi * np.arange(steps) / 2),
    "a shift": lambda rng, steps: rng.normal(size=steps) + 500 * (np.arange(steps) > 1400),
}


@pytest.mark.parametrize("draw", REAL.values(), ids=REAL)
@given(seed=st.integers(0, 999))
def test_real_series_keep_their_peaks(draw, seed):
    values = draw(np.random.default_rng(seed), 1500).astype(float)
    assert found(values) == found(values[1000:], values[:1000]) == []


CARRIERS = {
    "CO2": CO2.to_numpy(),
    "sunspots": qrc.datasets.load_sunspots().to_numpy(),
    "rainfall": rainfall(np.random.default_rng(0), 1000),
    "solar": np.maximum(0, 5000 * np.sin(np.arange(999) / 4) * np.linspace(0.5, 1, 999)),
    "flags": np.arange(300) % 2.0,
    "noise": np.random.default_rng(0).normal(size=1000),
    "GDP": qrc.datasets.load_macro()["realgdp"].to_numpy(),
}


@pytest.mark.parametrize("values", CARRIERS.values(), ids=CARRIERS)
@pytest.mark.parametrize("code", [-99.99, -999, 9999, -9999.9, 9.96921e36, -3.4e38])
@given(share=st.floats(0, 0.6), single=st.booleans())
def test_codes_are_found_however_often_they_occur(values, code, share, single):
    rows = np.flatnonzero(np.random.default_rng(0).random(len(values)) <= share).tolist() or [7]
    assert found(coded(values, rows, code).astype("f4" if single else "f8").astype(float)) == rows


@pytest.mark.parametrize("code", [-888, -1000, 255, -32768])
@given(count=st.integers(1, 700))
def test_any_far_value_is_a_code_however_often_it_occurs(code, count):
    assert found(coded(y, np.s_[100 : 100 + count], code)) == list(range(100, 100 + count))


def test_a_code_is_remembered_for_its_own_channel():
    later = forecaster().fit(coded(CO2.to_numpy(), [50, 150, 250, 350], 0))
    gdp = CARRIERS["GDP"][:, None]
    model = regressor().fit(coded(gdp, [20, 60], 9999), gdp[:, 0])
    for call in (
        lambda: later.update([0]),
        lambda: model.stream().step(9999.0),
        lambda: model.predict([[9999]]),
    ):
        with pytest.raises(ValueError, match=ACCEPT):
            call()
    humidity = np.random.default_rng(0).integers(60, 101, 900)
    model = forecaster().fit(coded(humidity, -1, 99), coded(X, [100, 200], 99))
    assert np.flatnonzero(model._now[0].timeline.last.coded).tolist() == [100, 200]


@pytest.mark.parametrize("code", [9999, -32768])
@pytest.mark.parametrize("where", ["X", "y"])
def test_first_parts_that_hold_only_a_code_are_found_out_later(code, where):
    first = np.s_[:200]
    inputs, targets = (coded(X, first, code), y) if where == "X" else (X, coded(y, first, code))
    model = regressor()
    for rows in np.s_[:200, 200:390]:
        model.partial_fit(inputs[rows], targets[rows])
    expected = regressor().fit(inputs[:390], targets[:390]).predict(X[390:])
    assert_close(model.predict(X[390:]), expected, 1e-6)


def test_several_codes_and_codes_behind_a_scaler_are_found():
    values = coded(coded(coded(y, [5, 9]), [20], -888), [30, 31], 9999)
    assert found(values) == found((values - values.mean()) / values.std()) == [5, 9, 20, 30, 31]


@pytest.mark.parametrize("rows", [[50, 150, 250, 350], np.s_[100:130], np.s_[3:400:9]])
def test_codes_in_co2_leave_the_forecast_near_the_clean_one(rows):
    model = qrc.ReservoirForecaster(small(num_qubits=4), "direct")
    with pytest.warns(UserWarning, match=r"-99.99, in rows \d+, "):
        spoilt = clone(model).fit(coded(CO2[:-12], rows, -99.99))
    errors = [
        (m.forecast(12) - CO2[-12:]).pow(2).mean() ** 0.5 for m in (spoilt, model.fit(CO2[:-12]))
    ]
    assert errors[0] < errors[1] + 0.25


def test_rows_with_a_code_are_left_out_exactly():
    features = transformer().fit_transform(X)
    model = regressor(ridge=1e-4, washout=0, linear=False)
    used = ~np.isin(np.arange(900), [3, 200, 201, 899])
    expected = Ridge(1e-4 * 896).fit(features[used], y[used])
    with pytest.warns(UserWarning, match="y has .* -999, in rows 3, 200, 201, 899 "):
        assert_close(model.fit(X, coded(y, ~used)).coef_, expected.coef_, 1e-7)
    assert model.score(X, coded(y, ~used)) == pytest.approx(expected.score(features[used], y[used]))


@pytest.mark.parametrize("rows", [[50, 150, 250, 350], np.s_[7:500:10], np.s_[100:400]])
@pytest.mark.parametrize("where", ["X", "y"])
@pytest.mark.parametrize("part", [600, 100, 7])
def test_a_regression_is_near_the_clean_one(rows, where, part):
    inputs, targets = (coded(X, rows), y) if where == "X" else (X, coded(y, rows))
    model = regressor()
    for first in range(0, 600, part):
        some = slice(first, min(600, first + part))
        (model.fit if part == 600 else model.partial_fit)(inputs[some], targets[some])
    clean = regressor().fit(X[:600], y[:600]).score(X[600:], y[600:])
    assert model.score(X[600:], y[600:]) > clean - 0.04  # up to half of the rows are gone


@pytest.mark.parametrize("code", [-9999, 1e36, 1e300])
@pytest.mark.parametrize("kind", [qrc.ReservoirRegressor, qrc.QuantumExtremeLearningMachine])
def test_a_code_does_not_steer_the_linear_term(kind, code):
    inputs = task(150, 2)[0]
    model = kind(small(), "direct").fit(
        coded(inputs, (70, 0), code), coded(inputs @ [2, -1], 9, code)
    )
    assert_close(model.predict([[1, 1], [20, 0]]), [1, 40], 1e-6)


@pytest.mark.parametrize("slope", [0, 0.1])
@pytest.mark.parametrize("options", [{}, {"strategy": "direct", "horizon": 3}])
def test_a_code_does_not_reach_the_forecast(slope, options):
    series = np.sin(np.arange(203) / 2) + slope * np.arange(203)
    model = forecaster(lags=3, **options).fit(coded(series[:200], 100))
    assert_close(model.forecast(3), series[200:], 1e-4)


def test_a_code_in_exog_is_left_out_or_refused():
    series = np.convolve(X[:, 0], [2, 1])[:900]
    model = forecaster(lags=2).fit(series[:800], coded(X[:800], [100, 300]))
    assert_close(model.forecast(3, X[800:803]), series[800:803], 1e-6)
    with pytest.raises(ValueError, match=f"exog has .* row 1 .*{ACCEPT}"):
        model.forecast(3, coded(X[800:803], 1))


def test_an_answer_that_would_rest_on_a_code_is_refused():
    model, later = regressor().fit(X[:600], y[:600]), forecaster().fit(y[:600])
    table = qrc.QuantumExtremeLearningMachine(small(), "direct").fit(X[:50], y[:50])
    stream, before = model.stream(), later.forecast(2)
    for call in (
        lambda: model.predict(coded(X[600:], 5)),
        lambda: model.predict([X[600:], coded(X[600:], 5)]),
        lambda: model.predict(X[700:], history=coded(X[:700], 698)),
        lambda: regressor().fit(coded(X[:600], 599), y[:600]).predict(X[600:603]),
        lambda: stream.step(-999.0),
        lambda: stream.run(coded(X[600:], 5)),
        lambda: transformer().fit_transform(coded(X, 5)),
        lambda: table.predict([[-999]]),
        lambda: forecaster().fit(coded(y, -1)).forecast(),
        lambda: later.update(-999),
        lambda: forecaster().fit(CO2).update(0),
        lambda: later.update(coded(y[600:650], -1)),
        lambda: later.forecast(history=coded(y, -2)),
        lambda: forecaster().fit(CARRIERS["GDP"][:100]).update(9999),
    ):
        with pytest.raises(ValueError, match=ACCEPT):
            call()
    assert_close(stream.step(X[600]), model.predict(X[600:])[0])
    assert_close(later.forecast(2), before, 0)


def test_a_code_that_has_been_forgotten_changes_nothing():
    model, later = regressor().fit(X[:600], y[:600]), forecaster().fit(y[:600])
    assert_close(model.predict(X[800:], history=coded(X[:800], 650)), model.predict(X)[800:], 1e-8)
    expected = later.forecast(2, history=y[:800])
    assert_close(later.update(coded(y[600:800], 50)).forecast(2), expected, 1e-8)


def test_a_backtest_leaves_out_what_rests_on_a_code():
    model = forecaster().fit(y[:600])
    clean, table = (
        model.backtest(each, 2).set_index(["origin", "step"]) for each in (y, coded(y, 700))
    )
    assert 700 not in {*table["time"], *table.index.get_level_values("origin")}
    assert len(table) > 0.9 * len(clean)
    assert_close(table["forecast"], clean["forecast"][table.index], 0.01 * y.std())


def test_true_extremes_are_accepted_and_true_codes_are_named():
    model = regressor().fit(X, 2 * X[:, 0])
    (stream := model.stream()).set_missing_values(None)
    assert_close(stream.step(-999.0), -1998, 1e-6)
    assert_close(model.set_params(missing_values=None).predict([[-999]]), [-1998], 1e-6)
    expected = regressor().fit(X, coded(y, [5, 500])).coef_
    for codes in 0.3, [0.3, 7]:
        assert_close(
            regressor(missing_values=codes).fit(X, coded(y, [5, 500], 0.3)).coef_, expected
        )
    with pytest.raises(ValueError, match=ACCEPT):
        regressor(missing_values=0.3).fit(X, y).stream().step(0.3)
    with pytest.raises(ValueError, match="missing_values, unless it is 'auto'"):
        regressor(missing_values="none").fit(X, y)


def test_a_trend_that_history_shows_is_no_code():
    trend = np.arange(3000.0)[:, None]
    model = regressor().fit(trend[:100], 2 * trend[:100, 0])
    assert_close(model.predict(trend[-1:], history=trend[:-1]), [5998], 1e-4)


def test_a_classifier_does_not_pool_codes():
    labels = np.arange(20) % 2
    sequences = np.random.default_rng(0).normal(2 * labels[:, None, None], 1, (20, 14, 1))
    model = qrc.ReservoirClassifier(small(), "direct")
    expected = model.fit(sequences[:, :10], labels).predict_proba(sequences[:, :10])
    padded = coded(sequences, np.s_[:, 10:])
    assert_close(model.predict_proba(padded), expected)
    assert model.fit(coded(sequences, (3, 4), 1e300), labels).score(sequences, labels) == 1
    with pytest.raises(ValueError, match="Sequence 2 has a code for a missing value in every row"):
        model.predict(coded(sequences, 2))


@pytest.mark.parametrize("forecast", [False, True])
def test_tune_and_compare_do_not_score_codes(forecast):
    def scores(inputs, targets):
        model, data = (forecaster(), (targets,)) if forecast else (regressor(), (inputs, targets))
        table = analysis.compare(model, *data, units=0)["nmse"].drop("persistence").sort_index()
        return [analysis.tune(model, *data, space={}, draws=1).best_score, *table]

    spoilt = scores(coded(pd.DataFrame(X), [100, 700]), coded(pd.Series(y), [300, 650, 800]))
    np.testing.assert_allclose(spoilt, scores(X, y), rtol=0.5, atol=1e-3)
