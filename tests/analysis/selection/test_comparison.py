import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import qiskit_qrc as qrc
from qiskit_qrc import datasets
from qiskit_qrc.analysis import compare
from qiskit_qrc.analysis.selection.baselines import Baselines
from qiskit_qrc.analysis.selection.task import Task

RESERVOIR = qrc.SYKReservoir(3)
REGRESSOR = qrc.ReservoirRegressor(RESERVOIR, "direct")
FORECASTER = qrc.ReservoirForecaster(RESERVOIR, "direct")
HENON = datasets.henon(81)


def test_each_model_scores_what_it_should_on_the_henon_map():
    x = datasets.henon(161)
    X, y = x[:-1, None], x[1:]
    table = compare(REGRESSOR, X, y, test=40, trials=4)
    own = qrc.ReservoirRegressor(RESERVOIR, "direct").fit(X[:120], y[:120])
    nmse = table["nmse"]
    assert nmse["ReservoirRegressor"] == pytest.approx(1 - own.score(X[120:], y[120:]))
    assert nmse["persistence"] == pytest.approx(np.mean(np.diff(x)[120:] ** 2) / y[120:].var())
    assert nmse["polynomial ridge"] < 1e-12
    assert nmse["echo state network"] < nmse["ridge on lags"] / 2 < nmse["persistence"] / 2
    assert nmse.is_monotonic_increasing
    assert table.loc["echo state network", "features"] == 15
    assert table.index[~table["baseline"]].tolist() == ["ReservoirRegressor"]
    np.testing.assert_allclose(table["rmse"] ** 2 / y[120:].var(), nmse)


def test_a_ridge_on_lags_solves_a_delay_and_persistence_admits_what_it_sees():
    X, y = datasets.delayed_memory(120, 5)
    table = compare(LinearRegression(), X, y, units=0)
    assert table.loc["ridge on lags", "nmse"] < 1e-12
    assert table.loc["LinearRegression", "nmse"] > 0.8
    assert "no other model sees" in table.loc["persistence", "settings"]


def test_persistence_never_sees_a_target_that_lies_in_the_future():
    X, y = np.column_stack([np.cos(np.arange(76)), HENON[:-5]]), HENON[5:]
    table = compare(Ridge(), X, y, test=20, units=0)
    assert table.loc["persistence", "rmse"] ** 2 == pytest.approx(np.mean((X[:, 1] - y)[-20:] ** 2))


@pytest.mark.parametrize("horizon", [1, 3])
def test_no_baseline_learns_from_a_test_row(horizon):
    def first_forecasts(series):
        task = Task.read(FORECASTER, series, None, None, horizon)
        baselines = Baselines.of(task, *task.split("test", 20), 0.3, 3)
        outcomes = [baselines.lag_ridge((1, 2), None), baselines.network(8, 3, 0, None)]
        return [each.predictions[0] for each in outcomes]

    altered = np.r_[HENON[:-20], 50 * HENON[-20:]]
    np.testing.assert_allclose(first_forecasts(altered), first_forecasts(HENON), rtol=1e-7)


def test_a_forecaster_is_scored_on_whole_forecasts_of_each_channel():
    series = datasets.load_macro()[["unemp", "realgdp"]].iloc[:90]
    table = compare(FORECASTER, series, test=20, horizon=3, units=0)
    model = qrc.ReservoirForecaster(RESERVOIR, "direct").fit(series[:70])
    origins = range(70, 88)
    observed = np.array([series[k : k + 3] for k in origins])
    forecasts = np.array([model.forecast(3, history=series[:k]) for k in origins])
    last = np.array([series[k - 1 : k] for k in origins])
    for name, values in (("ReservoirForecaster", forecasts), ("persistence", last)):
        expected = np.mean((values - observed) ** 2 / observed.var(axis=0))
        assert table.loc[name, "nmse"] == pytest.approx(expected)


def test_baselines_follow_a_trend():
    series = np.arange(160) + 5 * np.sin(np.arange(160))
    table = compare(FORECASTER, series, trials=6)
    assert (table["nmse"].drop("persistence") < table.loc["persistence", "nmse"] / 10).all()


def test_baselines_see_exogenous_channels_too():
    exog = np.random.default_rng(0).normal(size=80)
    table = compare(FORECASTER, 3 * exog, exog=exog, units=0)
    assert table.loc[["ridge on lags", "ReservoirForecaster"], "nmse"].max() < 1e-6


def test_lists_arrays_and_dated_tables_agree():
    dated = pd.DataFrame({"x": HENON}, pd.date_range("2001", periods=81, freq="MS"))
    forms = [HENON, HENON.tolist(), dated, dated["x"]]
    tables = [compare(FORECASTER, form, units=0) for form in forms]
    for table in tables[1:]:
        pd.testing.assert_frame_equal(table, tables[0])
    tables = [compare(REGRESSOR, form, HENON**2, units=0) for form in forms]
    for table in tables[1:]:
        pd.testing.assert_frame_equal(table, tables[0])


def test_several_models_and_no_reservoirpy(monkeypatch):
    monkeypatch.setitem(sys.modules, "reservoirpy", None)
    pipeline = make_pipeline(qrc.ReservoirTransformer(qrc.SYKReservoir(4), "direct"), Ridge(1e-4))
    table = compare({"three": REGRESSOR, "four": pipeline}, HENON[:-1], HENON[1:])
    assert table.loc[["three", "four"], "features"].tolist() == [15, 28]
    assert len(table) == 5
    with pytest.raises(ImportError, match="reservoirpy"):
        compare(REGRESSOR, HENON[:-1], HENON[1:], units=10)


def test_the_features_of_a_wrapped_model_are_counted():
    search = GridSearchCV(make_pipeline(REGRESSOR), {}, cv=TimeSeriesSplit(2))
    models = {"search": search, "target": TransformedTargetRegressor(REGRESSOR)}
    table = compare(models, HENON[:-1], HENON[1:], units=0)
    assert table.loc[list(models), "features"].tolist() == [15, 15]


@pytest.mark.filterwarnings("ignore:.* a code for a missing value")
@pytest.mark.parametrize("dtype", [object, "string", "category"])
@pytest.mark.parametrize("code", [False, True])
def test_a_pipeline_gets_text_and_the_baselines_get_it_encoded(dtype, code):
    rng = np.random.default_rng(0)
    sky = pd.Series(rng.choice(["sun", "rain", "snow"], 300), dtype=dtype)
    X = pd.DataFrame({"sky": sky, "price": rng.normal(size=300)})
    y = X["price"] + 3.0 * (sky == "snow").astype(float)
    encoder = make_column_transformer((OneHotEncoder(), ["sky"]), remainder="passthrough")
    if code:
        X.loc[230, "price"] = -999
    nmse = compare(make_pipeline(encoder, LinearRegression()), X, y, units=0)["nmse"]
    assert nmse[["Pipeline", "ridge on lags"]].max() < 1e-10


def test_text_that_cannot_be_encoded_is_named():
    for model, text in (REGRESSOR, ["a", "b"] * 40), (Ridge(), [f"id{k}" for k in range(80)]):
        with pytest.raises(ValueError, match="not numeric: 'text'"):
            compare(model, pd.DataFrame({"x": HENON[:-1], "text": text}), HENON[1:])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model": LogisticRegression()}, "model must be"),
        ({"model": {"a": REGRESSOR, "b": FORECASTER}}, "one of these kinds"),
        ({"model": {"persistence": FORECASTER}}, "name of a baseline"),
        ({"model": REGRESSOR}, "needs targets"),
        ({"X": [HENON[:, None]] * 2}, r"several series.* for each series\. To score .* backtest"),
        ({"X": {"a": HENON, "b": HENON}}, "Call it for each series"),
        ({"X": list(np.c_[HENON, HENON])}, r"rows of one series, pass np.array\(X\)"),
        ({"X": np.r_[HENON, np.ones(40)]}, "constant on the 30 test rows"),
        ({"X": HENON[:8]}, "longer series"),
        ({"test": 5, "horizon": 5}, "shorten the horizon"),
        ({"horizon": 100}, "horizon=100"),
        ({"exog": HENON[1:]}, "exog needs a row"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises(ValueError, match=message):
        compare(**{"model": FORECASTER, "X": HENON, **change})
