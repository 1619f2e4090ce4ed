import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from qiskit import QuantumCircuit
from scipy import stats

import qiskit_qrc as qrc
from qiskit_qrc import targets
from qiskit_qrc.analysis import capacity, estimate_capacity, memory_capacity


def test_a_shift_register_remembers_its_length():
    circuit = QuantumCircuit(3)
    circuit.swap(1, 2)
    circuit.swap(0, 1)
    table = memory_capacity(qrc.CircuitReservoir(circuit, "z"), max_lag=4)
    assert table["lag"].tolist() == [0, 1, 2, 3, 4]
    np.testing.assert_allclose(table["capacity"], [1, 1, 1, 0, 0], atol=1e-9)


def test_uniform_inputs_give_legendre_products():
    moments = qrc.ExactMoments(qrc.SYKReservoir(3), distribution=stats.uniform(0.25, 0.5))
    table = capacity(moments, max_lag=[5, 1, 2], ridge=1e-6).set_index("target")
    assert table.groupby("degree")["lag"].agg(["max", "size"]).to_numpy().tolist() == [
        [5, 6],
        [1, 3],
        [2, 10],
    ]
    target = targets.legendre({0: 1, 2: 2}, interval=(0.25, 0.75))
    assert table["capacity"][target.name] == pytest.approx(moments.performance(target, 1e-6))


@given(st.integers(0, 1000), st.floats(0.2, 0.8))
def test_a_complete_set_of_targets_adds_up_to_the_rank(seed, weight):
    reservoir = qrc.GUEReservoir(2, seed=seed)
    moments = qrc.ExactMoments(reservoir, window=3, distribution={0.1: weight, 0.7: 1 - weight})
    table = capacity(moments, max_degree=4, max_lag=2)
    assert len(table) == 7
    assert table["capacity"].sum() == pytest.approx(3)


def test_estimate_agrees_with_the_exact_capacity_for_two_skewed_channels():
    reservoir, law = qrc.GUEReservoir(3, input_qubits=2), stats.beta(2, 4)
    inputs = law.rvs((30_000, 2), random_state=0)
    features = qrc.DirectBackend().run(reservoir, inputs).features
    moments = qrc.ExactMoments(reservoir, distribution=law, independent_inputs=True)
    exact = capacity(moments, max_degree=2, max_lag=2, channels=2)
    estimate = estimate_capacity(features, inputs, max_degree=2, max_lag=2, washout=50)
    assert estimate["target"].equals(exact["target"])
    np.testing.assert_allclose(estimate["capacity"], exact["capacity"], atol=0.02)


@given(st.integers(0, 1000))
def test_chance_counts_as_nothing(seed):
    rng = np.random.default_rng(seed)
    inputs = rng.random(600)
    delays = pd.Series(inputs).shift([0, 1, 2]).fillna(0) * [1, 1e-6, 1e3]
    features = np.column_stack([delays, rng.random((600, 20)), np.ones(600), 2 * inputs])
    table = estimate_capacity(features, inputs, max_lag=5, significance=1e-4)
    assert table["r_squared"].sum() > 5
    assert table.query("capacity > 0")["target"].tolist() == ["P1[k]", "P1[k-1]", "P1[k-2]"]
    assert table["capacity"].sum() == pytest.approx(3)


BINARY = ([0, 1], [0.5, 0.5])


def chain(nodes):
    return qrc.IsingReservoir(5, time=1, field=0.5, observables="z", virtual_nodes=nodes)


def held_out_capacities(features, inputs, rank):
    """Fit lags 0 to 59 on the leading principal components of half the rows; score the rest."""
    lagged = np.lib.stride_tricks.sliding_window_view(inputs, 60)[2000:, ::-1]
    features = features[-len(lagged) :]
    components = np.linalg.svd(features - features.mean(axis=0), full_matrices=False).U[:, :rank]
    train, test = np.array_split(np.column_stack([components, np.ones(len(lagged))]), 2)
    known, unknown = np.array_split(lagged, 2)
    errors = test @ np.linalg.lstsq(train, known)[0] - unknown
    return 1 - np.mean(errors**2, axis=0) / unknown.var(axis=0)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("reservoir", "rank", "total"),
    [
        (chain(10), 50, 13.43),  # nearly dependent readouts, down to a spread of 1e-12
        (qrc.SYKReservoir(5, g=0), 29, 29.0),  # a memory that varies below the solver's error
    ],
)
def test_the_smallest_directions_count(reservoir, rank, total):
    inputs = np.random.default_rng(0).integers(0, 2, 80_000).astype(float)
    features = qrc.DirectBackend().run(reservoir, inputs).features
    simulated = held_out_capacities(features, inputs, rank)
    exact = memory_capacity(qrc.ExactMoments(reservoir, distribution=BINARY), max_lag=59)
    estimate = estimate_capacity(features, inputs, max_degree=1, max_lag=59, washout=2000)
    assert exact["capacity"].sum() == pytest.approx(total, abs=0.01)
    assert simulated.sum() == pytest.approx(total, abs=0.15)
    for table in (exact, estimate):
        np.testing.assert_allclose(table["capacity"], simulated, atol=0.015)


def test_directions_that_are_lost_to_rounding_are_reported():
    moments = qrc.ExactMoments(chain(16), distribution=BINARY)
    with pytest.raises(qrc.backends.PrecisionError, match=r"double precision.*ridge.*shots"):
        memory_capacity(moments)
    scores = [moments.performance(targets.delay(12), ridge) for ridge in (1e-8, 1e-14, 1e-20)]
    assert 0 < scores[0] < scores[1] < scores[2] < 1
    assert 0 < moments.performance(targets.delay(12), 0, shots=10**6) < scores[0]
    assert moments.performance(targets.delay(0), 0) == pytest.approx(1)
    inputs = np.random.default_rng(0).integers(0, 2, 3000).astype(float)
    features = qrc.DirectBackend().run(chain(16), inputs).features
    with pytest.warns(RuntimeWarning, match="lower bounds"):
        estimate_capacity(features, inputs, max_degree=1, washout=1000)


def test_a_factor_that_is_not_refined_far_enough_is_refused(monkeypatch):
    monkeypatch.setattr("qiskit_qrc.backends.moments.process._MOST_STEPS", 0)
    with pytest.raises(qrc.backends.PrecisionError):
        memory_capacity(qrc.ExactMoments(qrc.SYKReservoir(5, g=0), distribution=BINARY), max_lag=40)


@pytest.mark.parametrize("window", [None, 4])
def test_duplicate_and_constant_features_change_nothing(window):
    plain = {"a": "IIZ", "b": "IZI", "c": "ZII"}
    one, other = (
        memory_capacity(qrc.ExactMoments(qrc.IsingReservoir(3, observables=each), window=window))
        for each in (plain, {**plain, "again": "IZI", "one": "III"})
    )
    np.testing.assert_allclose(one["capacity"], other["capacity"], atol=1e-9)


@pytest.mark.parametrize("time", [0.05, 1, 1e5])
def test_the_no_go_holds_without_a_ridge(time):
    moments = qrc.ExactMoments(qrc.SYKReservoir(4, 0, time, virtual_nodes=8))
    assert moments.performance(targets.centered_product(1), 0) < 1e-12


def test_constant_features_have_no_capacity():
    table = estimate_capacity(np.ones((50, 2)), np.arange(50) % 7, max_lag=2)
    assert not table["capacity"].any()


@pytest.mark.parametrize(
    ("features", "inputs", "options", "message"),
    [
        (np.eye(30), np.arange(29), {}, "a row of features for each"),
        (np.eye(30), np.arange(30), {}, "longer series"),
        (np.arange(30), np.ones(30), {}, "constant"),
        ([1, None], [1, 2], {}, "NaN"),
        ([1], [1], {"max_degree": 9, "max_lag": 99}, "shorter lags"),
        ([1], [1], {"max_lag": [1, 2]}, "one for each"),
    ],
)
def test_bad_input_is_named(features, inputs, options, message):
    with pytest.raises(ValueError, match=message):
        estimate_capacity(features, inputs, **options)


def test_every_independent_channel_is_counted():
    reservoir = qrc.GUEReservoir(3, input_qubits=2)
    moments = qrc.ExactMoments(reservoir, independent_inputs=True)
    expected = [
        moments.performance(qrc.targets.delay(lag, channel=channel), 0)
        for lag in range(2)
        for channel in range(2)
    ]
    np.testing.assert_allclose(memory_capacity(moments, max_lag=1)["capacity"], expected)


def test_correlated_inputs_are_refused():
    u = np.random.default_rng(0).random(1000)
    smooth = np.convolve(u, np.ones(20) / 20, "same")
    for inputs, lag in ((smooth, 1), (np.column_stack([u, u**2]), 0)):
        with pytest.raises(ValueError, match=f"correlation of .* at lag {lag}"):
            estimate_capacity(smooth, inputs, max_degree=1)
    spikes = np.isin(np.arange(1000), [100, 101, 400, 401, 700])
    assert estimate_capacity(spikes, spikes, max_degree=1)["capacity"][0] == pytest.approx(1)


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_the_default_lags_warn_if_they_omit_memory():
    def damped(jump):
        return qrc.LindbladReservoir("Z", "X", [jump], 0.3, observables="paulis_1")

    decay = np.array([[0, 1], [0, 0]])
    with pytest.warns(RuntimeWarning, match="longer ones add at least"):
        table = memory_capacity(damped(0.3 * decay))
    pd.testing.assert_frame_equal(table, memory_capacity(damped(0.3 * decay), max_lag=30))
    assert len(memory_capacity(damped(2 * decay))) == 31
    # Dephasing alone forgets the initial state, and every input too.
    assert qrc.analysis.echo_state(damped("Z"))
    assert memory_capacity(damped("Z"))["capacity"].sum() < 1e-8
