"""Tables as users hold them: misaligned, shuffled, wide, or from another library."""

import pydoc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import qiskit_qrc as qrc
from qiskit_qrc import analysis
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
        (TARGET.shift(-2, freq="D"), "y begins at 2000-12-30"),
        (dated(y, "2D")[0], "step is D"),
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


def test_a_bad_horizon_is_refused_under_either_strategy():
    with pytest.raises(ValueError, match="horizon must be an integer"):
        forecaster(horizon="12").fit(y)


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
def test_extreme_units_give_the_same_result(fit):
    expected = fit(1)
    for unit in 1e-95, 1e95:
        assert_close(fit(unit) / unit, expected, 1e-5)


SPIKED = np.where(np.arange(60)[:, None] == 30, 1e4, X)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: regressor().fit(SPIKED, y), "X has what looks like a code"),
        (lambda: regressor().fit(X, SPIKED), "y has what looks like a code"),
        (lambda: make_pipeline(StandardScaler(), regressor()).fit(SPIKED, y), "a code"),
        (lambda: transformer().fit(TABLE[:30]).transform(TABLE[40:]), "afresh"),
        (lambda: regressor().partial_fit(9 * X, y, scale_from=X), "scale_from"),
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


def test_a_missing_date_is_refused():
    values = np.random.default_rng(0).random(40)
    X = pd.DataFrame({"u": values}, pd.date_range("2020-01-01", periods=40))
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


THREE = [pd.Series(task(30, seed=seed)[1]) for seed in range(3)]


@pytest.mark.parametrize("series", [THREE, [each.to_numpy() for each in THREE]])
def test_a_list_of_flat_series_is_never_read_as_rows(series):
    columns = [np.c_[each] for each in series]
    assert_close(transformer().fit_transform(series), transformer().fit_transform(columns))
    expected = regressor().fit(columns, series).predict(columns)
    assert_close(regressor().fit(series, series).predict(series), expected)
    assert len(forecaster().fit(series).forecast(2)) == len(series)
    with pytest.raises(ValueError, match="holds several series"):
        analysis.tune(forecaster(), series)


def test_a_list_of_rows_is_not_read_as_series():
    wide = task(60, 2)[0]
    for call in (
        lambda: regressor().fit(list(wide), y),
        lambda: regressor().fit(wide, y).predict([wide[0]]),
        lambda: transformer().fit(list(X)),
    ):
        with pytest.raises(ValueError, match=r"np.array\(X\)"):
            call()


@pytest.mark.parametrize("channels", [1, 6])
def test_channels_first_is_an_error_that_names_the_axes(channels):
    aeon = np.random.default_rng(0).normal(size=(4, channels, 50))
    classifier = qrc.ReservoirClassifier(small(), "direct")
    for call in (
        lambda: classifier.fit(aeon, [0, 1, 0, 1]),
        lambda: classifier.fit(list(aeon), [0, 1, 0, 1]),
        lambda: classifier.fit(aeon.swapaxes(1, 2), [0, 1, 0, 1]).predict(aeon),
        lambda: transformer().fit(aeon),
        lambda: forecaster().fit(aeon[0]),
    ):
        with pytest.raises(ValueError, match=r"axes .*\(steps, channels\)"):
            call()
    assert classifier.fit([*map(pd.DataFrame, aeon)], [0, 1, 0, 1]).n_features_in_ == 50


def test_padding_at_the_end_gives_the_ragged_lists_result():
    ragged, labels = [task(20 + 3 * k, seed=k)[0] for k in range(6)], [0, 1] * 3
    padded = np.array(
        [np.pad(r, ((0, 35 - len(r)), (0, 0)), constant_values=np.nan) for r in ragged]
    )
    classifier = qrc.ReservoirClassifier(small(), "direct")
    expected = classifier.fit(ragged, labels).predict_proba(ragged)
    for form in padded, padded[..., 0], pd.DataFrame(padded[..., 0]), np.ma.masked_invalid(padded):
        assert_close(classifier.fit(form, labels).predict_proba(form), expected)
    assert_close(regressor().fit(padded, padded).coef_, regressor().fit(ragged, ragged).coef_)
    padded[2, 5] = np.nan
    with pytest.raises(ValueError, match=r"Series 2: X has NaN .* row 5"):
        classifier.fit(padded, labels)


def test_polars_gives_what_pandas_gives():
    columns = {"day": TABLE.index.to_numpy(), "load": y, "price": X[:, 0]}
    foreign, own = pl.DataFrame(columns), pd.DataFrame(columns)
    for table in foreign, foreign.with_columns(pl.col("day").cast(pl.Date)), own:
        for call in forecaster().fit, transformer().fit, lambda data: regressor().fit(data, y):
            with pytest.raises(ValueError, match="not numeric: 'day'"):
                call(table)
    foreign, own = foreign.drop("day"), own.drop(columns="day")
    pd.testing.assert_frame_equal(*(forecaster().fit(t).forecast(3) for t in (foreign, own)))
    assert_close(*(regressor().fit(t, t["load"]).predict(t) for t in (foreign, own)))
    with pytest.raises(ValueError, match="in that order"):
        forecaster().fit(foreign).update(foreign.select("price", "load"))


@pytest.mark.parametrize("flat", [y, list(y), TARGET, pl.Series(y)])
def test_a_flat_input_is_an_error_that_gives_the_shape_and_no_values(flat):
    for call in lambda: regressor().fit(flat, y), lambda: transformer().fit(X).transform(flat):
        with pytest.raises(ValueError, match=r"^X must be 2-D, .* \(60,\)\. Reshape [^\n]*$"):
            call()


GAPPY = pd.DataFrame({"price": X[:, 0], "load": TARGET.mask(np.arange(60) == 40)})


def test_the_error_for_nan_names_the_date_the_column_and_remedies_that_work():
    place = f"row 40 .*labelled {GAPPY.index[40]}, in column 'load'"
    for fit in forecaster().fit, transformer().fit, lambda table: regressor().fit(X, table):
        with pytest.raises(ValueError, match=rf"{place}.*ffill\(\).*fillna\(-999\)"):
            fit(GAPPY)
        fit(GAPPY.ffill())
    with pytest.warns(UserWarning, match="left out"):
        forecaster(missing_values=-999).fit(GAPPY.fillna(-999))


def test_unsorted_rows_are_reported_before_nan_is_filled():
    for model in forecaster(), transformer():
        with pytest.raises(ValueError, match="out of order"):
            model.fit(GAPPY.sample(frac=1, random_state=0))


def test_rows_without_time_may_be_dropped_for_nan():
    machine = qrc.QuantumExtremeLearningMachine(small(), "direct")
    for inputs, targets in (GAPPY[::-1], y), (X, GAPPY["load"]):
        with pytest.raises(ValueError, match=r"NaN .* Drop those rows"):
            machine.fit(inputs, targets)


def test_a_surplus_column_is_an_error_that_lists_the_columns():
    model = forecaster().fit(GAPPY[["price"]][:30])
    with pytest.raises(ValueError, match=r"must have the columns \['price'\]"):
        model.update(GAPPY[30:35])


def test_help_shows_the_names_of_type_aliases():
    for method in qrc.ReservoirForecaster.forecast, qrc.ReservoirRegressor.fit, analysis.compare:
        assert "numpy._typing" not in pydoc.render_doc(method)
