import pickle
from copy import copy

import joblib
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Ridge

from tests.estimators.helpers import (
    BACKENDS,
    Metered,
    assert_close,
    dated,
    regressor,
    small,
    task,
    transformer,
)

X, y = task(200, 2)


def in_parts(model, inputs, targets, cuts, **options):
    for begin, end in zip([0, *cuts], [*cuts, len(inputs)], strict=True):
        model.partial_fit(inputs[begin:end], targets[begin:end], **options)
    return model


@pytest.mark.parametrize("backend", [*BACKENDS.values(), "aer"], ids=[*BACKENDS, "aer"])
def test_a_stream_gives_the_rows_of_one_call(backend):
    model = regressor(backend, reservoir=[small(), small(seed=1)], ridge=1e-3).fit(X[:60], y[:60])
    expected, stream = model.predict(X[60:72]), model.stream()
    model.fit(X[100:130], y[100:130])
    outputs = [stream.step(X[60]), stream.step(X[61].tolist()), *stream.run(X[62:70])]
    stream = pickle.loads(pickle.dumps(stream))
    assert_close([*outputs, stream.step(X[70]), stream.step(X[71])], expected)


def test_a_stream_starts_after_any_history_and_survives_bad_rows():
    model = transformer().fit(X[:60, :1])
    for history in [], X[100:150, :1]:
        stream = model.stream(history)
        for row, message in (np.nan, "NaN"), (None, "NaN"), ([1, 2], "1 channels"), ("a", "real"):
            with pytest.raises(ValueError, match=message):
                stream.step(row)
        assert_close(stream.step(2), model.transform([[2]], history)[0])


def test_a_stream_checks_the_names_of_a_pandas_row():
    table = pd.DataFrame(X, columns=["a", "b"])
    model = transformer().fit(table[:60])
    assert_close(model.stream().step(table.iloc[60]), model.transform(table[60:61])[0])
    with pytest.raises(ValueError, match="same order"):
        model.stream().step(table.iloc[60][["b", "a"]])


@pytest.mark.parametrize("backend", BACKENDS.values(), ids=BACKENDS)
@given(cuts=st.sets(st.integers(1, 149), min_size=1, max_size=4))
def test_partial_fit_gives_the_readout_of_one_fit(backend, cuts):
    settings = {"ridge": 1e-5, "washout": 20}
    whole = regressor(backend, **settings).fit(X[:150], y[:150])
    model = regressor(backend, **settings)
    in_parts(model, X[:150], y[:150], sorted(cuts), scale_from=X[:150])
    for rows in X[150:], X:
        assert_close(model.predict(rows), whole.predict(rows), 1e-6)


def test_partial_fit_chooses_the_same_penalty_in_fixed_memory():
    inputs, targets = task(6000)
    targets += np.random.default_rng(1).normal(0, 30, len(targets))
    whole = regressor(BACKENDS["shots"], washout=50).fit(inputs, targets)
    model = regressor(BACKENDS["shots"], washout=50)
    in_parts(model, inputs[:3000], targets[:3000], range(100, 3000, 100), scale_from=inputs)
    size = len(pickle.dumps(model))
    in_parts(model, inputs[3000:], targets[3000:], range(100, 3000, 100))
    assert len(pickle.dumps(model)) < size + 100
    assert model.ridge_ == whole.ridge_ > 1e-6
    assert_close(model.predict(inputs), whole.predict(inputs), 1e-6)


def test_partial_fit_follows_dates_from_one_row_on():
    table, settings = dated(X, "MS"), {"ridge": 1e-5, "washout": 3}
    model = regressor(**settings).partial_fit(table[:1], y[:1], scale_from=X[:150])
    with pytest.raises(NotFittedError, match="washout"):
        model.predict(table[1:])
    in_parts(model, table[1:150], y[1:150], [1, 2, 50])
    whole = regressor(**settings).fit(table[:150], y[:150])
    assert_close(model.predict(table[150:]), whole.predict(table[150:]), 1e-6)
    before = joblib.hash(model)
    for rows in slice(140, 160), slice(151, 160):
        with pytest.raises(ValueError, match="directly follow"):
            model.partial_fit(table[rows], y[rows])
    assert joblib.hash(model) == before


def test_partial_fit_takes_further_series_of_their_own():
    parts, targets = np.split(X, 4), np.split(y, 4)
    model = regressor(ridge=1e-5).partial_fit(parts[:2], targets[:2], scale_from=X)
    model.partial_fit(parts[2:3], targets[2:3]).partial_fit(parts[3], targets[3])
    assert_close(model.predict(parts), regressor(ridge=1e-5).fit(parts, targets).predict(parts))


def test_partial_fit_says_when_the_first_rows_gave_the_wrong_scale():
    with pytest.raises(ValueError, match="scale_from"):
        regressor().fit(X[:50], y[:50]).partial_fit(3 * X[50:], y[50:])
    with pytest.raises(ValueError, match="Channel 0 of X varies"):
        regressor().fit(X[:1], y[:1]).partial_fit(X[1:], y[1:])
    with pytest.raises(ValueError, match="2 columns, and had 1"):
        regressor().fit(X, y).partial_fit(X, X)


@pytest.mark.parametrize("cuts", [[1, 2, 3, 10, 60], range(5, 150, 5)])
def test_partial_fit_needs_no_hint_when_the_first_parts_are_short_or_narrow(cuts):
    table = dated(X[:150] * np.linspace(0.1, 1, 150)[:, None])
    table.iloc[:12, 1] = 0
    table.iloc[-1] = 9
    model = in_parts(regressor(), table, y[:150], list(cuts))
    assert_close(model.predict(X[150:]), regressor().fit(table, y[:150]).predict(X[150:]), 1e-6)


def test_partial_fit_stops_keeping_rows_and_never_pays_a_device_twice():
    inputs, targets = task(9000)
    model = in_parts(regressor(), inputs[:5000], targets[:5000], range(500, 5000, 500))
    size = len(pickle.dumps(model.feature_map_))
    model.partial_fit(inputs[5000:], targets[5000:])
    assert model._warmup is None
    assert len(pickle.dumps(model.feature_map_)) < size + 100
    Metered.rows = 0
    in_parts(regressor(Metered()), X[:90], y[:90], [10, 30])
    assert Metered.rows == 90


def test_streams_and_parts_run_each_measured_row_once():
    Metered.rows = 0
    model = in_parts(regressor(Metered()), X[:90], y[:90], [30, 60], scale_from=X)
    stream = model.stream(X[:150])
    stream.step(X[150])
    stream.run(X[151:160])
    assert Metered.rows == 100


def test_rows_beyond_a_chosen_scaling_still_get_their_least_squares_readout():
    inputs = np.vstack([X[:100], 3 * X[100:]])
    model = regressor(ridge=1e-4, washout=10, linear=False)
    model.partial_fit(inputs[:100], y[:100], scale_from=inputs[:100])
    with pytest.warns(UserWarning, match="is clipped"):
        model.partial_fit(inputs[100:], y[100:])
    features = transformer().fit(inputs[:100]).transform(inputs)
    assert_close(model.coef_, Ridge(1e-4 * 190).fit(features[10:], y[10:]).coef_, 1e-6)


@pytest.mark.parametrize("factor", [1, 1.1, 1.2, 3])
@pytest.mark.parametrize("part", [20, 1000])
def test_a_range_that_grows_is_fitted_nearly_as_well_or_refused(factor, part):
    inputs = np.random.default_rng(0).uniform(-1, 1, (13_000, 1))
    inputs[6000:] *= factor
    targets = (inputs * np.roll(inputs, 1)).ravel()
    train, test = ((inputs[rows], targets[rows]) for rows in np.s_[:12_000, 12_000:])
    model = regressor(reservoir=small(num_qubits=4, g=0.4, virtual_nodes=2))
    whole, cuts = clone(model).fit(*train), range(5000, 12_000, part)
    if factor > 1.1:
        with pytest.raises(ValueError, match="scale_from"):
            in_parts(model, *train, cuts)
        model = in_parts(clone(model), *train, [6000], scale_from=[-factor, factor])
    else:
        in_parts(model, *train, cuts)
    assert 1 - model.score(*test) < 2 * (1 - whole.score(*test))


def test_rare_large_values_do_not_stop_partial_fit():
    inputs = np.random.default_rng(0).lognormal(size=(7000, 1))
    model = in_parts(regressor(), inputs, np.log(inputs[:, 0]), range(4100, 7000, 10))
    assert model.feature_map_.timeline.steps == 7000


@pytest.mark.parametrize("index", [pd.RangeIndex(200), dated(X).index], ids=["numbers", "dates"])
def test_a_stream_and_partial_fit_refuse_labels_that_do_not_follow(index):
    table = pd.DataFrame(X, index, ["a", "b"])
    model = regressor().fit(table[:60], y[:60])
    expected, stream = model.predict(table[60:70]), model.stream()
    outputs = [stream.step(table.iloc[60]), stream.step(X[61]), *stream.run(table[62:69])]
    stream = pickle.loads(pickle.dumps(stream))
    for call in (
        lambda: stream.step(table.iloc[68]),
        lambda: stream.run(table[70:80]),
        lambda: model.partial_fit(table[61:70], y[61:70]),
        lambda: model.stream(table[100:110]).run(table[60:70]),
    ):
        with pytest.raises(ValueError, match="directly follow"):
            call()
    assert_close([*outputs, stream.step(table[69:70])], expected)


def test_tables_that_are_numbered_afresh_continue_in_parts():
    first, second = (
        pd.DataFrame(X[:100], columns=["a", "b"]),
        pd.DataFrame(X[100:], columns=["a", "b"]),
    )
    model = regressor(ridge=1e-4).fit(first, y[:100])
    stream = model.stream()
    assert_close([stream.step(row) for _, row in second[:5].iterrows()], model.predict(second[:5]))
    whole = copy(model).partial_fit(second, y[100:])
    assert_close(in_parts(model, second, y[100:], [30, 60]).coef_, whole.coef_, 1e-6)


def test_the_ends_of_a_series_fitted_in_parts_are_still_recognised():
    inputs, targets = task(9000)
    model = in_parts(regressor(), inputs, targets, range(3000, 9000, 1500))
    whole = model.predict(inputs)
    assert_close(model.predict(inputs[-20:]), whole[-20:], 1e-6)
    assert_close(model.predict(inputs[100:120]), whole[100:120], 1e-6)
    table = dated(inputs)
    model = in_parts(regressor(), table, targets, range(3000, 9000, 1500))
    with pytest.raises(ValueError, match="does not follow"):  # too few rows before these are kept
        model.predict(table[-2047:-2040])
