"""The rules about time."""

from copy import deepcopy

import joblib
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit, cross_val_score
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

import qiskit_qrc as qrc
from tests.estimators.helpers import (
    BACKENDS,
    INDEXES,
    Metered,
    assert_close,
    dated,
    forecaster,
    regressor,
    small,
    task,
    transformer,
)
from tests.reference import circuit_features

X, y = task()
every_backend = pytest.mark.parametrize("backend", BACKENDS.values(), ids=BACKENDS)


def test_features_are_the_circuits_after_a_long_run_of_the_mean_input():
    inputs = 0.25 + (X[:10, 0] + 3) / 16
    expected = circuit_features(small(), np.r_[np.full(300, inputs.mean()), inputs])[300:]
    assert_close(transformer().fit_transform(X[:10]), expected, 1e-8)


@every_backend
@given(split=st.integers(20, 119))
def test_new_rows_continue_the_training_series(backend, split):
    model = transformer(backend).fit(X[:split])
    assert_close(model.transform(X[split:]), model.transform(X)[split:])


@every_backend
def test_the_training_series_starts_from_its_beginning_rounding_aside(backend):
    model = transformer(backend)
    features = model.fit_transform(X)
    assert_close(model.transform(X), features)
    if backend.shots is None:
        assert_close(model.transform(X.astype(np.float32)), features, 1e-5)


def test_a_small_signal_on_a_large_offset_is_not_taken_for_the_training_series():
    model = transformer().fit(1e9 + X[:60])
    assert_close(model.transform(1e9 + X[60:]), model.transform(1e9 + X)[60:])


@pytest.mark.parametrize("name", ["exact", "shots", "window"])
@pytest.mark.parametrize("begin", [0, 30, 90, 100])
def test_history_serves_any_stretch(name, begin):
    model = transformer(BACKENDS[name]).fit(X[:90])
    rows = slice(begin, begin + 15)
    assert_close(model.transform(X[rows], history=X[:begin]), model.transform(X)[rows])


@pytest.mark.parametrize("name", ["exact", "window"])
def test_an_empty_history_is_a_start_from_the_mean_input(name):
    model = transformer(BACKENDS[name]).fit(X[:90])
    held = np.full((400, 1), X[:90].mean())
    assert_close(model.transform(X[90:], history=[]), model.transform(X[90:], history=held), 1e-8)


@pytest.mark.parametrize("name", ["shots", "window and shots"])
def test_other_rows_do_not_repeat_the_training_rows_shot_noise(name):
    backend = BACKENDS[name]
    noisy, exact = transformer(backend), transformer(qrc.DirectBackend(window=backend.window))
    first = noisy.fit_transform(X[:60]) - exact.fit_transform(X[:60])
    second = noisy.transform(X[60:], history=[]) - exact.transform(X[60:], history=[])
    assert abs(np.corrcoef(first.ravel(), second.ravel())[0, 1]) < 0.15


@pytest.mark.parametrize("backend", [*BACKENDS.values(), qrc.DirectBackend(shots=10)])
def test_predict_changes_nothing_and_returns_every_row(backend):
    model = regressor(backend, washout=20).fit(X[:90], y[:90])
    before, first = joblib.hash(model), model.predict(X[90:])
    assert model.predict(X).shape == (120,)
    assert joblib.hash(model) == before
    assert_close(model.predict(X[90:]), first, 0)


@every_backend
def test_no_feature_depends_on_a_later_input(backend):
    model, changed = transformer(backend).fit(X[:60]), X.copy()
    changed[100:] = 20
    assert_close(model.transform(changed[60:])[:40], model.transform(X[60:])[:40])


@every_backend
def test_washout_rows_are_left_out_of_the_fit(backend):
    spoiled = np.r_[np.full(10, 1e6), y[10:]]
    fits = [regressor(backend, washout=10).fit(X, targets) for targets in (y, spoiled)]
    assert_close(fits[0].predict(X), fits[1].predict(X))


def test_the_automatic_washout_follows_the_forgetting():
    long = task(3000)
    slow, quick = (regressor(reservoir=small(time=t)).fit(*long).washout_ for t in (0.4, 2.0))
    assert 0 < 2 * quick < slow <= 300
    assert regressor(BACKENDS["window"]).fit(X, y).washout_ == 3
    assert regressor().fit(X[:10], y[:10]).washout_ <= 1


@pytest.mark.parametrize("name", INDEXES)
@pytest.mark.parametrize("as_read", [False, True])
def test_dates_decide(name, as_read):
    table = pd.DataFrame(X[:40], pd.Index(list(INDEXES[name])) if as_read else INDEXES[name])
    model = transformer().fit(table.iloc[:30])
    whole = model.transform(table)
    for rows in slice(30, 40), slice(30, 31), slice(12, 35):
        assert_close(model.transform(table.iloc[rows]), whole[rows])
    with pytest.warns(UserWarning, match="does not follow"):
        fresh = model.transform(table.iloc[33:])
    assert_close(fresh, model.transform(X[33:40], history=[]))
    assert_close(model.transform(table.iloc[33:], history=table.iloc[30:33]), whole[33:])
    with pytest.raises(ValueError, match="uneven"):
        transformer().fit(table.drop(table.index[20:27] if name == "B" else table.index[20]))


def test_dates_outrank_values_that_repeat_the_training_series():
    twice = dated(np.vstack([X[:30], X[:30]]))
    model = transformer().fit(twice[:30])
    assert_close(model.transform(twice[30:]), model.transform(twice)[30:])


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([30, 32, 31], "out of order in row 2"),
        ([30, 31, 31], "duplicate .* in row 2"),
        ([30, 31, 33], "step is D.*row 2"),
    ],
)
def test_bad_dates_are_named(rows, message):
    with pytest.raises(ValueError, match=message):
        transformer().fit(dated(X)[:30]).transform(dated(X).iloc[rows])


def test_history_must_end_just_before_the_rows():
    table = dated(X)
    with pytest.raises(ValueError, match="must end just before"):
        transformer().fit(table[:30]).transform(table[50:], history=table[30:45])


def test_measured_rows_are_never_run_twice():
    table, Metered.rows = dated(X), 0
    model = transformer(Metered())
    features = model.fit_transform(table[:90])
    assert_close(model.transform(table[:90]), features, 0)
    assert_close(model.transform(table[20:50]), features[20:50], 0)
    assert_close(model.transform(X[20:50], history=X[:20]), features[20:50], 0)
    assert Metered.rows == 90
    expected = transformer(qrc.DirectBackend(window=3)).fit(X[:90]).transform(X)
    assert_close(model.transform(X[:100]), expected[:100], 1e-4)
    assert_close(model.transform(X[110:], history=X[:110]), expected[110:], 1e-4)
    assert Metered.rows == 110


NARMA = qrc.datasets.narma(900)
FRAME, TARGET = pd.DataFrame(NARMA[0], columns=["u"]), pd.Series(NARMA[1])


@pytest.mark.parametrize("first", [0, 1700])
@pytest.mark.parametrize("size", [1, 8, 100])
def test_numbered_rows_never_get_a_wrong_past(first, size):
    frame = FRAME.set_axis(FRAME.index + first)
    model = regressor().fit(frame[:600], NARMA[1][:600])
    whole, later = model.predict(frame), slice(600 + size, 600 + 2 * size)
    assert_close(model.predict(frame[600 : 600 + size]), whole[600 : 600 + size])
    assert_close(model.predict(frame[300 : 300 + size]), whole[300 : 300 + size])
    assert_close(model.predict(frame[later], history=frame[600 : 600 + size]), whole[later])
    if size <= model.washout_:
        with pytest.raises(ValueError, match=r"does not follow.*history=.*stream"):
            model.predict(frame[later])
    else:
        with pytest.warns(UserWarning, match="does not follow"):
            assert_close(model.predict(frame[later]), model.predict(frame[later], history=[]))


def test_row_numbers_of_another_table_do_not_borrow_the_training_past():
    model = transformer().fit(FRAME[:600])
    other = FRAME[600:].reset_index(drop=True)
    assert_close(model.transform(other), model.transform(FRAME)[600:])
    with pytest.warns(UserWarning, match="does not follow"):
        assert_close(model.transform(other[100:]), model.transform(other[100:], history=[]))


def test_a_second_bare_stretch_is_an_error_if_short_and_else_one_warning():
    model = regressor().fit(NARMA[0][:600], NARMA[1][:600])
    whole, memory = model.predict(NARMA[0]), model.feature_map_.memory()
    for end in 610, 700, 605:  # these open with each other
        assert_close(model.predict(NARMA[0][600:end]), whole[600:end])
    for size in 1, memory:
        with pytest.raises(ValueError, match=r"history=.*stream\(\)"):
            model.predict(NARMA[0][610 : 610 + size])
    with pytest.warns(UserWarning, match=r"history=.*stream\(\)") as caught:
        second, _ = (model.predict(NARMA[0][begin:]) for begin in (700, 750))
    assert len(caught) == 1
    assert_close(second, deepcopy(model).predict(NARMA[0][700:]), 0)


def test_a_reservoir_without_memory_takes_any_rows():
    model = transformer(qrc.DirectBackend(window=1)).fit(FRAME[:600])
    rows = [model.transform(FRAME[k : k + 1]) for k in range(600, 605)]
    assert_close(np.vstack(rows), model.transform(FRAME[600:605]))


@pytest.mark.parametrize("name", ["exact", "window"])
@given(begin=st.integers(0, 89), size=st.integers(2, 30), single=st.booleans())
def test_bare_rows_that_repeat_a_training_stretch_lie_there(name, begin, size, single):
    model, rows = transformer(BACKENDS[name]).fit(X[:90]), slice(begin, begin + size)
    values = X[rows].astype(np.float32) if single and begin < 89 else X[rows]
    assert_close(model.transform(values), model.transform(X)[rows], 1e-5)


@pytest.mark.parametrize("levels", [2, 10, 300])
@given(split=st.integers(400, 800), size=st.integers(1, 12))
def test_a_repeat_by_chance_is_not_believed(levels, split, size):
    values = np.random.default_rng(levels).integers(levels, size=(820, 1))
    model = transformer().fit(values[:split])
    later = model.transform(values[split : split + size])
    assert_close(later, model.transform(values)[split : split + size])
    assert_close(model.transform(values[100:140]), model.transform(values)[100:140])


@pytest.mark.parametrize("rows", [np.s_[200:230], np.s_[200:]])
def test_a_periodic_series_keeps_its_phase(rows):
    wave = np.sin(2 * np.pi * np.arange(500) / 24)[:, None]
    model = transformer().fit(wave[:200])
    assert_close(model.transform(wave[rows]), model.transform(wave)[rows], 1e-8)


RNG = np.random.default_rng(0)
SCHEDULE = np.where(np.arange(1200) % 24 < 8, 1.0, 0.0)
SCHEDULE[948:960] = 1


@pytest.mark.parametrize(
    ("values", "split"),
    [
        (np.repeat(RNG.random(100), 20), 1505),
        (np.r_[np.zeros(100), RNG.random(900), np.zeros(20)], 1000),
        (SCHEDULE, 960),
    ],
    ids=["held", "at rest", "schedule"],
)
def test_new_rows_that_look_like_old_ones_still_continue(values, split):
    model = transformer().fit(values[:split, None])
    assert_close(model.transform(values[split:, None]), model.transform(values[:, None])[split:])
    assert forecaster().fit(values[:split]).backtest(values[split:])["time"][0] == split
    rows = slice(split - 70, split - 10) if split > 960 else slice(940, 960)
    assert_close(model.transform(values[rows, None]), model.transform(values[:, None])[rows])


def test_labelled_rows_are_not_quietly_started_afresh_after_several_series():
    model = transformer().fit([FRAME[:300], FRAME[400:700]])
    with pytest.raises(ValueError, match="past is unknown"):
        model.transform(FRAME[700:702])
    with pytest.warns(UserWarning, match="past is unknown"):
        assert_close(model.transform(FRAME[700:]), model.transform([FRAME[700:]])[0])


def test_a_short_history_that_lies_nowhere_is_named():
    with pytest.warns(UserWarning, match="history has 2 of the"):
        transformer().fit(X[:60]).transform(X[90:91], history=X[88:90])
    with pytest.warns(UserWarning, match="history has 2 of the"):
        forecaster(lags=8).fit(y[:60]).forecast(history=y[88:90])


def test_a_search_sees_the_gap_between_folds():
    model = regressor(washout=30)
    with pytest.warns(UserWarning, match="does not follow"):
        scores = cross_val_score(model, FRAME, TARGET, cv=TimeSeriesSplit(2, gap=24))
    for score, (train, test) in zip(scores, TimeSeriesSplit(2, gap=24).split(FRAME), strict=True):
        fit = clone(model).fit(FRAME.iloc[train], TARGET[train])
        assert score == pytest.approx(fit.score(FRAME.iloc[test], TARGET[test], history=[]))


@pytest.mark.filterwarnings("ignore:X begins")
@pytest.mark.parametrize("index", [FRAME.index, dated(NARMA[0]).index], ids=["numbers", "dates"])
@pytest.mark.parametrize("scaled", [False, True])
def test_default_folds_stop_a_search_and_name_the_right_ones(index, scaled):
    data = FRAME.set_axis(index), TARGET.set_axis(index)
    model = Pipeline([("scale", StandardScaler() if scaled else None), ("fit", regressor())])
    with pytest.raises(qrc.backends.SearchStoppedError, match="TimeSeriesSplit"):
        GridSearchCV(model, {"fit__ridge": [1e-3, 1]}).fit(*data)
    with pytest.raises(ValueError, match="TimeSeriesSplit"):
        GridSearchCV(model, {"fit__ridge": [1e-3, 1]}, error_score="raise").fit(*data)


@pytest.mark.parametrize("steps", [[regressor()], [transformer(), Ridge()]])
def test_the_labels_of_y_serve_behind_a_scaler(steps):
    model = make_pipeline(StandardScaler(), *steps)
    for order in FRAME.index[::-1], np.random.default_rng(0).permutation(900):
        with pytest.raises(ValueError, match=r"y has labels out of order.*shuffle=False"):
            model.fit(FRAME.loc[order], TARGET[order])
    with pytest.raises(ValueError, match="y has unevenly spaced labels"):
        model.fit(FRAME.drop(70), TARGET.drop(70))


def test_the_labels_of_y_locate_the_rows_of_a_score():
    model = regressor().fit(NARMA[0][:600], TARGET[:600])
    with pytest.warns(UserWarning, match="does not follow"):
        score = model.score(NARMA[0][700:], TARGET[700:])
    assert score == model.score(NARMA[0][700:], NARMA[1][700:], history=[])


def test_history_through_a_pipeline_is_right_or_shows_the_way():
    pipeline = make_pipeline(StandardScaler(), regressor()).fit(X[:60], y[:60])
    expected, scale = pipeline.predict(X)[90:], pipeline[:-1].transform
    for history in X[:90], X[70:90]:
        with pytest.raises(ValueError, match=r"pipeline\[:-1\].transform"):
            pipeline.predict(X[90:], history=history)
    assert_close(pipeline[-1].predict(scale(X[90:]), history=scale(X[:90])), expected)
    assert_close(pipeline.predict(X[90:], history=scale(X[:90])), expected)
    assert pipeline.predict(X[90:], history=[]).shape == (30,)
    alone = make_pipeline("passthrough", regressor()).fit(X[:60], y[:60])
    assert_close(alone.predict(X[90:], history=X[70:90]), alone[-1].predict(X[90:], X[70:90]))


YEARS = qrc.datasets.load_sunspots()


@pytest.mark.parametrize(
    "series", [YEARS, YEARS.set_axis(YEARS.index.year)], ids=["dates", "years"]
)
def test_a_forecaster_relabels_no_rows(series):
    model, driven = (
        forecaster().fit(series[:251]),
        forecaster().fit(series[:251], series[:251] + 1),
    )
    assert model.backtest(series[251:254])["time"].tolist() == series.index[251:254].tolist()
    assert driven.forecast(2, series[251:253]).index.tolist() == series.index[251:253].tolist()
    model.update(series[251:253])
    for call in (
        lambda: model.backtest(series[280:283]),
        lambda: model.update(series[251:253]),
        lambda: driven.forecast(2, series[280:282]),
        lambda: driven.update(series[251:253], series[252:254]),
        lambda: driven.fit(series[:250], series[1:251]),
    ):
        with pytest.raises(ValueError, match="begins at"):
            call()
    assert model.update(pd.Series([50.0])).forecast(1).index[0] == series.index[254]


def test_a_forecaster_locates_bare_rows_by_the_same_rules():
    model = forecaster().fit(y[:90])
    assert_close(model.forecast(3, history=y[85:95]), model.forecast(3, history=y[:95]))
    for call in lambda: model.backtest(y[50:70]), lambda: model.update(y[70:95]):
        with pytest.raises(ValueError, match="repeats the series so far"):
            call()
    model.backtest(y[90:95])
    with pytest.raises(ValueError, match="cannot both follow"):
        model.backtest(y[95:100])
    with pytest.raises(ValueError, match="repeats the series so far"):
        model.update(y[90:95]).update(y[90:95])
    later = dated(y)[0][95:100]
    assert model.backtest(later)["time"].tolist() == later.index.tolist()
