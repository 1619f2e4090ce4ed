"""Tables as users hold them: misaligned, shuffled, wide, or with an outlier."""

import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression, Ridge, RidgeCV
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline

import qiskit_qrc as qrc
from qiskit_qrc import analysis
from qiskit_qrc.estimators.readout import _LINEAR_PENALTIES, fit_linear
from qiskit_qrc.estimators.sums import Sums
from tests.estimators.helpers import (
    assert_close,
    dated,
    forecaster,
    regressor,
    small,
    task,
    transformer,
)

X, y = task(60)
TABLE = dated(X)
TARGET = pd.Series(y, TABLE.index)


@pytest.mark.parametrize(
    ("targets", "message"),
    [
        (TARGET[::-1], "y has dates out of order"),
        (TARGET.shift(-2, freq="D"), "predicted from later inputs"),
        (dated(y, "2D")[0], "not spaced as X is"),
        (TARGET.tz_localize("UTC"), "time zone"),
    ],
)
def test_targets_that_do_not_belong_to_the_rows_are_refused(targets, message):
    model = regressor().fit(TABLE, TARGET)
    for call in (
        lambda: model.fit(TABLE, targets),
        lambda: model.fit([TABLE], [targets]),
        lambda: model.score(TABLE, targets),
        lambda: analysis.tune(model, TABLE, targets),
        lambda: analysis.compare(model, TABLE, targets),
    ):
        with pytest.raises(ValueError, match=message):
            call()


def test_targets_may_be_later_rows_of_the_same_series():
    expected = regressor().fit(X[:-1], y[1:]).coef_
    assert_close(regressor().fit(TABLE[:-1], TARGET[1:]).coef_, expected)
    assert_close(regressor().fit(pd.DataFrame(X)[:-1], pd.Series(y)[1:]).coef_, expected)


@pytest.mark.parametrize("kind", [qrc.QuantumExtremeLearningMachine, qrc.ReservoirClassifier])
def test_unordered_rows_may_be_shuffled_but_only_together(kind):
    table = TABLE.sample(frac=1, random_state=0)
    labels = (table[0] > 1).astype(int)
    assert kind(small(), "direct").fit(table, labels).score(table, labels) > 0.7
    with pytest.raises(ValueError, match="in another order"):
        kind(small(), "direct").fit(table, labels.sort_index())


def test_numbered_rows_must_rise_and_gaps_are_named():
    shuffled, _, targets, _ = train_test_split(pd.DataFrame(X), y, random_state=0)
    with pytest.raises(ValueError, match="shuffle=False"):
        regressor().fit(shuffled, targets)
    years = pd.Series(y, range(1900, 1960))
    with pytest.raises(ValueError, match="out of order"):
        forecaster().fit(years[::-1])
    with pytest.warns(UserWarning, match="skips numbers before row 10 "):
        forecaster().fit(years.drop(1910))
    joined = pd.concat([pd.DataFrame(X[:30]), pd.DataFrame(X[30:])])
    assert_close(regressor().fit(joined, y).coef_, regressor().fit(X, y).coef_)


def test_dates_in_text_or_in_a_multiindex_are_not_overlooked():
    with pytest.raises(ValueError, match="to_datetime"):
        forecaster().fit(TARGET.set_axis(TARGET.index.strftime("%d/%m/%Y")))
    panel = pd.concat({"a": TARGET, "b": TARGET})
    with pytest.raises(ValueError, match="unstack"):
        forecaster().fit(panel)
    pd.testing.assert_series_equal(
        forecaster().fit(panel[["a"]]).forecast(2), forecaster().fit(TARGET).forecast(2)
    )


def test_one_outlier_does_not_blind_the_reservoir():
    inputs, targets = qrc.datasets.narma(300, order=2)
    clean = regressor().fit(inputs[:200], targets[:200]).score(inputs[200:], targets[200:])
    inputs[50] = 999.1
    with pytest.warns(UserWarning, match="outliers .* row 50"):
        model = regressor().fit(inputs[:200], targets[:200])
    assert model.score(inputs[200:], targets[200:]) > clean - 0.1
    assert_close(model.predict(inputs.astype(np.float32)), model.predict(inputs), atol=1e-4)


@pytest.mark.parametrize("kind", [qrc.ReservoirRegressor, qrc.QuantumExtremeLearningMachine])
def test_the_linear_term_does_not_overfit_a_wide_table(kind):
    rng = np.random.default_rng(0)
    table = rng.normal(size=(400, 50))
    targets = table[:, :5].sum(axis=1) + rng.normal(size=400) * 2
    own, ridge, plain = (
        model.fit(table[:55], targets[:55]).score(table[55:], targets[55:])
        for model in (kind(small(), "direct"), RidgeCV(np.logspace(-3, 4, 30)), LinearRegression())
    )
    assert own > ridge - 0.15 > plain + 3


def test_the_linear_penalty_minimises_the_generalised_cross_validation_error():
    rng = np.random.default_rng(1)
    table = rng.uniform(-1, 1, (30, 12))
    targets = table[:, :1] + rng.normal(size=(30, 1)) / 2
    centred = table - table.mean(axis=0)

    def error(model):
        hat = centred @ np.linalg.solve(centred.T @ centred + model.alpha * np.eye(12), centred.T)
        return (1 - model.score(table, targets)) / (28 - np.trace(hat)) ** 2

    best = min((Ridge(30 * each).fit(table, targets) for each in _LINEAR_PENALTIES), key=error)
    assert best.alpha > 0
    assert_close(
        fit_linear(Sums.of(table, targets), 12, 1, shrink=True).ravel(), best.coef_.ravel()
    )


def test_a_bad_horizon_is_refused_under_either_strategy():
    with pytest.raises(ValueError, match="horizon must be an integer"):
        forecaster(horizon="12").fit(y)


@pytest.mark.parametrize("code", [-9999, 1e36, 1e300])
@pytest.mark.parametrize("kind", [qrc.ReservoirRegressor, qrc.QuantumExtremeLearningMachine])
def test_a_code_for_a_missing_input_does_not_steer_the_linear_term(kind, code):
    inputs = task(150, 2)[0]
    targets = inputs @ [2, -1]
    inputs[70, 0] = code
    with pytest.warns(UserWarning, match="outliers .* row 70"):
        model = kind(small(), "direct").fit(inputs, targets)
    assert_close(model.predict([[1, 1], [50, 0]]), [1, 100], 1e-6)


def test_partial_fit_leaves_out_later_outliers_and_refuses_what_overflows():
    inputs = task(150, 2)[0]
    targets = inputs @ [2, -1]
    inputs[100, 0] = 1e300
    model = regressor().fit(inputs[:60], targets[:60])
    with pytest.raises(ValueError, match="too large"), warnings.catch_warnings(action="ignore"):
        model.partial_fit(inputs[100:102], targets[100:102])
    with pytest.warns(UserWarning, match="outliers .* row 40"):
        model.partial_fit(inputs[60:], targets[60:])
    assert_close(model.predict([[50, 0]]), [100], 1e-6)


@pytest.mark.parametrize("slope", [0, 0.1])
@pytest.mark.parametrize("options", [{}, {"strategy": "direct", "horizon": 3}])
def test_a_code_for_a_missing_value_does_not_reach_the_forecast(slope, options):
    series = np.sin(np.arange(203) / 2) + slope * np.arange(203)
    coded = np.where(np.arange(200) == 100, -9999, series[:200])
    with pytest.warns(UserWarning, match="outliers"):
        model = forecaster(lags=3, **options).fit(coded)
    assert_close(model.forecast(3), series[200:], 1e-4)


def test_a_code_for_a_missing_input_does_not_blind_the_classifier():
    labels = np.arange(20) % 2
    sequences = np.random.default_rng(0).normal(2 * labels[:, None, None], 1, (20, 10, 1))
    coded = sequences.copy()
    coded[3, 4] = 1e300
    with pytest.warns(UserWarning, match="outliers"):
        model = qrc.ReservoirClassifier(small(), "direct").fit(coded, labels)
    assert model.score(sequences, labels) == 1


@pytest.mark.parametrize(
    "fit",
    [
        lambda unit: regressor().fit(X * unit, y * unit).predict(X * unit),
        lambda unit: regressor().partial_fit(X * unit, y * unit).predict(X * unit),
        lambda unit: (
            qrc.QuantumExtremeLearningMachine(small(), "direct").fit(X, y * unit).predict(X)
        ),
        lambda unit: forecaster().fit(y * unit).forecast_interval(2, level=0.5).upper,
    ],
)
def test_extreme_units_give_the_same_result_or_an_error(fit):
    expected = fit(1)
    for unit in 1e-95, 1e95:
        assert_close(fit(unit) / unit, expected, 1e-5)
    for unit in 1e-170, 1e160:
        with pytest.raises(ValueError, match="Change its unit"):
            fit(unit)


SPIKED = np.where(np.arange(60)[:, None] == 30, 1e4, X)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: regressor().fit(SPIKED, y), "Channel 0 has outliers"),
        (lambda: regressor().fit(X, SPIKED), "Target 0 has outliers"),
        (lambda: make_pipeline(transformer(), Ridge()).fit(SPIKED, y), "outliers"),
        (lambda: transformer().fit(TABLE[:30]).transform(TABLE[40:]), "afresh"),
        (lambda: regressor().fit(pd.DataFrame(X).drop(9), y[1:]), "skips numbers"),
        (lambda: regressor().fit(X, y).partial_fit(3 * X, y), "scale_from"),
        (lambda: forecaster(difference=False).fit(np.arange(30)).forecast(9), "closed loop"),
    ],
)
def test_warnings_point_at_the_users_line(call, message):
    with pytest.warns(UserWarning, match=message) as caught:
        call()
    assert {(each.filename, each.lineno) for each in caught} == {
        (__file__, call.__code__.co_firstlineno)
    }


def test_groups_and_generators_are_refused_with_the_remedy():
    for sequences in TABLE.groupby(np.arange(60) // 30), iter([X, X]):
        with pytest.raises(ValueError, match="in a list first"):
            qrc.ReservoirClassifier(small(), "direct").fit(sequences, [0, 1])


def test_dates_that_go_missing_are_refused():
    values = np.random.default_rng(0).random(40)
    X = pd.DataFrame({"u": values}, pd.date_range("2020-01-01", periods=40))
    model = regressor().partial_fit(X[:30], values[:30])
    with pytest.raises(ValueError, match="had dates"):
        model.partial_fit(X[30:].reset_index(drop=True), values[30:])
    with pytest.raises(ValueError, match="no date in row 5"):
        regressor().fit(X.set_axis(X.index.where(np.arange(40) != 5)), values)


def test_a_plain_pair_gives_the_scale_of_a_named_column():
    values = np.random.default_rng(0).random(40)
    X = pd.DataFrame({"u": values})
    plain, named = (
        regressor().partial_fit(X, values, scale_from=sample)
        for sample in ([-1, 2], pd.DataFrame({"u": [-1, 2]}))
    )
    assert_close(plain.predict(X), named.predict(X))
