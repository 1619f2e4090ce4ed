"""The rules about time."""

import joblib
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import qiskit_qrc as qrc
from tests.estimators.helpers import (
    BACKENDS,
    INDEXES,
    Metered,
    assert_close,
    dated,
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
    changed[100:] = 40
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
        transformer().fit(table.drop(table.index[20]))


def test_dates_outrank_values_that_repeat_the_training_series():
    twice = dated(np.vstack([X[:30], X[:30]]))
    model = transformer().fit(twice[:30])
    assert_close(model.transform(twice[30:]), model.transform(twice)[30:])


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([30, 32, 31], "out of order in row 2"),
        ([30, 31, 31], "doubled in row 2"),
        ([30, 31, 33], "not D apart.*row 2"),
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
