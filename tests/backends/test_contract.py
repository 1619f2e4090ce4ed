"""What every simulating backend promises."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter
from qiskit.quantum_info import DensityMatrix, SparsePauliOp

import qiskit_qrc as qrc
from tests.reference import (
    FAMILIES,
    PhaseEncodingGate,
    circuit_features,
    loop_features,
    make_reservoir,
)

INPUTS = np.random.default_rng(0).random(40)
SMALL = qrc.SYKReservoir(3)


@pytest.fixture(params=[qrc.AerDensityBackend, qrc.DirectBackend], scope="module")
def backend(request):
    return request.param


def assert_close(actual, expected, tolerance=1e-12):
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance)


@pytest.mark.parametrize("num_qubits", range(2, 8))
@pytest.mark.parametrize("encoding", ["amplitude", "angle"])
@pytest.mark.parametrize("family", FAMILIES)
def test_backends_agree_with_qiskit_on_the_reservoirs_circuit(family, encoding, num_qubits):
    reservoir, inputs = make_reservoir(family, num_qubits, encoding=encoding), INPUTS[:3]
    state = DensityMatrix(reservoir.circuit(inputs)).data
    expected = [np.vdot(o.to_matrix(), state).real for o in reservoir.readout().operators]
    aer = qrc.AerDensityBackend().run(reservoir, inputs).features
    assert_close(aer[-1], expected)
    assert_close(qrc.DirectBackend().run(reservoir, inputs).features, aer)


@pytest.mark.parametrize(
    "options",
    [
        {"virtual_nodes": 3},
        {"input_qubits": 2},
        {"input_qubits": 3, "observables": "paulis_2"},
        {"encoding": PhaseEncodingGate, "input_qubits": 2, "virtual_nodes": 2},
        {
            "observables": [SparsePauliOp(["XYI", "ZII", "III"], [0.5, -2, 1]), "ZII"],
            "virtual_nodes": 2,
        },
    ],
)
@pytest.mark.parametrize("family", ["syk", "brickwork"])
def test_options_agree_with_qiskit(backend, family, options):
    reservoir = make_reservoir(family, 3, **options)
    inputs = INPUTS[: 8 * reservoir.input_qubits].reshape(8, -1)
    result = backend().run(reservoir, inputs)
    assert_close(result.features, circuit_features(reservoir, inputs))
    assert len(result.feature_names) == result.features.shape[1]


def test_a_reset_traces_out_half_of_a_bell_pair(backend):
    circuit = QuantumCircuit(2)
    circuit.h(0)
    circuit.cx(0, 1)
    features = backend().run(qrc.CircuitReservoir(circuit, ["ZI"]), [0, 0, 0]).features
    assert_close(features, 0, 1e-15)


def test_each_z_is_read_from_its_own_qubit(backend):
    circuit = QuantumCircuit(4)
    circuit.x(2)
    result = backend().run(qrc.CircuitReservoir(circuit, "z"), [0, 0.25])
    assert result.feature_names == ("Z0", "Z1", "Z2", "Z3")
    assert_close(result.features, [[1, 1, -1, 1], [0.5, 1, 1, 1]])


def test_each_channel_goes_to_its_own_qubit(backend):
    reservoir = qrc.CircuitReservoir(QuantumCircuit(3), "z", input_qubits=2)
    assert_close(backend().run(reservoir, [[0.1, 0.7]]).features, [[0.8, -0.4, 1]])
    assert_close(backend().run(reservoir, [0.1]).features, [[0.8, 0.8, 1]])


@pytest.mark.parametrize("window", [None, 1, 4, 9])
@pytest.mark.parametrize("shots", [None, 50])
def test_a_continued_run_and_a_stream_give_the_rows_of_one_run(backend, window, shots):
    backend = backend(window=window, shots=shots, seed=1)
    whole = backend.run(SMALL, INPUTS[:20]).features
    first = backend.run(SMALL, INPUTS[:7])
    for _ in range(2):  # a state is not used up
        second = backend.run(SMALL, INPUTS[7:20], state=first.state)
        assert_close(np.vstack([first.features, second.features]), whole)
    stream = backend.stream(SMALL, [first.state])
    assert_close(np.vstack([stream.step([u]) for u in INPUTS[7:10]]), whole[7:10])
    assert_close(backend.run(SMALL, INPUTS[10:20], state=stream.states[0]).features, whole[10:])


@pytest.mark.parametrize("window", [1, 3, 12])
def test_a_window_starts_each_row_from_the_ground_state(backend, window):
    reservoir, inputs = make_reservoir("syk", 3, virtual_nodes=2), INPUTS[:8]
    expected = [
        circuit_features(reservoir, inputs[max(0, k - window) : k])[-1] for k in range(1, 9)
    ]
    assert_close(backend(window=window).run(reservoir, inputs).features, expected)


def test_a_batch_gives_what_each_series_gives_alone(backend):
    series = [INPUTS[:5], INPUTS[5:6], INPUTS[6:20], INPUTS[20:25]]
    state = backend().run(SMALL, [0.3, 0.9]).state
    for inputs, result in zip(series, backend().run_batch(SMALL, series, state=state), strict=True):
        alone = backend().run(SMALL, inputs, state=state)
        assert_close(result.features, alone.features)
        assert_close(result.state.memory, alone.state.memory)
    one, other = backend(shots=100, seed=0).run_batch(SMALL, [INPUTS[:3]] * 2)
    assert not np.array_equal(one.features, other.features)
    assert one.state.generator != other.state.generator


def test_shots_have_binomial_noise_and_the_same_draws_on_both_backends():
    reservoir, inputs = qrc.SYKReservoir(3, g=0), np.tile(INPUTS, 10)
    exact = qrc.DirectBackend().run(reservoir, inputs).features
    sampled = qrc.DirectBackend(shots=200, seed=0).run(reservoir, inputs).features
    scores = (sampled - exact) / np.sqrt((1 - exact**2) / 200)
    assert abs(scores.mean()) < 0.05
    assert scores.std() == pytest.approx(1, abs=0.04)
    assert_close(qrc.AerDensityBackend(shots=200, seed=0).run(reservoir, inputs).features, sampled)


def test_the_settled_state_is_a_fixed_point(backend):
    state = backend().settled_state(SMALL, 0.4)
    assert_close(backend().run(SMALL, [0.4], state=state).state.memory, state.memory, 1e-9)


def test_the_washout_follows_the_forgetting(backend):
    inputs = np.tile(INPUTS, 100)
    fast, slow = (backend().washout(qrc.SYKReservoir(3, 1, time), inputs) for time in (2, 0.4))
    assert 0 < 3 * fast < slow < 400
    assert backend().washout(qrc.SYKReservoir(3, 1, 0), inputs) == 400
    assert backend(window=6).washout(SMALL, inputs) == 5


@pytest.mark.parametrize(
    "held",
    [list, tuple, pd.Series, pd.DataFrame, np.float32, np.bool_, lambda u: pd.array(u, "Int64")],
)
def test_inputs_as_users_hold_them(backend, held):
    expected = backend().run(SMALL, np.array([[0.0], [1.0], [1.0]])).features
    assert_close(backend().run(SMALL, held([0, 1, 1])).features, expected)


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ([0.1, np.nan, 0.2], "NaN or infinity in row 1 "),
        ([0.1, 0.2, np.inf], "NaN or infinity in row 2 "),
        ([0.1, None], "row 1 "),
        (pd.Series([0.1, pd.NA]), "row 1 "),
        (np.ma.masked_equal([0.1, 0.0], 0), "row 1 "),
        ([], "empty"),
        (0.5, "shape"),
        (["a"], "real numbers"),
        ([1j], "real numbers"),
        ([[0.1], [0.1, 0.2]], "rectangular"),
        ([[0.1, 0.2]], "2 channels"),
        ([0.5, 1.01], r"\[0, 1\], got 1.01.*row 1"),
    ],
)
def test_bad_inputs_are_named(backend, inputs, message):
    with pytest.raises(ValueError, match=message):
        backend().run(SMALL, inputs)


def test_rounding_outside_the_domain_is_accepted(backend):
    expected = backend().run(SMALL, [0, 1]).features
    assert_close(backend().run(SMALL, [-1e-16, 1 + 2e-16]).features, expected)


def test_a_foreign_state_is_refused(backend):
    result = backend().run(SMALL, [0.5])
    with pytest.raises(ValueError, match="another size"):
        backend().run(qrc.SYKReservoir(4), [0.5], state=result.state)
    with pytest.raises(ValueError, match="same protocol"):
        backend(window=2).run(SMALL, [0.5], state=result.state)
    with pytest.raises(ValueError, match="earlier result's state"):
        backend().run(SMALL, [0.5], state=result)
    with pytest.raises(ValueError, match="trace 1"):
        backend().run(SMALL, [0.5], state=qrc.ReservoirState(np.eye(4)))


@pytest.mark.parametrize("num_qubits", [20, 40, 2000])
def test_too_many_qubits_are_refused_before_anything_is_built(backend, num_qubits):
    with pytest.raises(MemoryError, match=r"would need about .* GB"):
        backend().run(qrc.SYKReservoir(num_qubits), [0.5])


@pytest.mark.parametrize("setting", [{"shots": 0}, {"shots": 1.5}, {"window": 0}, {"seed": -1}])
def test_bad_settings_are_named(backend, setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        backend(**setting)


@given(
    family=st.sampled_from(FAMILIES),
    num_qubits=st.integers(2, 4),
    inputs=st.lists(st.floats(0, 1), min_size=2, max_size=12),
    data=st.data(),
)
def test_the_physics_holds(family, num_qubits, inputs, data):
    reservoir, cut = make_reservoir(family, num_qubits), data.draw(st.integers(1, len(inputs) - 1))
    result = qrc.DirectBackend().run(reservoir, inputs)
    assert DensityMatrix(result.state.memory).is_valid(atol=1e-12)
    assert np.abs(result.features).max() <= 1 + 1e-12
    past = qrc.AerDensityBackend().run(reservoir, inputs[:cut])
    assert_close(past.features, result.features[:cut], 1e-10)
    future = qrc.DirectBackend().run(reservoir, inputs[cut:], state=past.state)
    assert_close(future.features, result.features[cut:], 1e-10)


def test_a_state_that_cannot_continue_the_run_is_refused(backend):
    short = backend(window=2).run(SMALL, INPUTS[:6]).state
    with pytest.raises(ValueError, match="window=2"):
        backend(window=5).run(SMALL, [0.5], state=short)
    with pytest.raises(ValueError, match=r"\[0, 1\]"):
        backend(window=3).run(SMALL, [0.5], state=qrc.ReservoirState(recent_inputs=[[2], [0]]))
    with pytest.raises(ValueError, match="positive"):
        backend().run(SMALL, [0.5], state=qrc.ReservoirState(np.diag([3, -2, 0, 0])))


def test_new_streams_have_independent_shot_noise(backend):
    one, other = backend(shots=100, seed=0).stream(SMALL, [None, None]).step([0.3, 0.3])
    assert not np.array_equal(one, other)


def looped(**settings):
    step, u, fed = QuantumCircuit(2), Parameter("u"), Parameter("fed")
    step.reset(0)
    step.ry(3 * u, 0)
    step.rxx(1, 0, 1)
    if "feedback" in settings:
        step.ry(fed, 1)
    return qrc.StepReservoir(step, u, "z", **settings)


@pytest.mark.parametrize("shots", [None, 20])
@pytest.mark.parametrize(
    "reservoir",
    [SMALL, qrc.GUEReservoir(1), looped(), looped(leak=0.3), looped(feedback={"fed": "Z0"})],
    ids=["standard", "no memory", "any step", "leak", "feedback"],
)
def test_the_state_after_some_inputs_continues_as_their_run_does(backend, reservoir, shots):
    backend = backend(shots=shots, seed=0)
    start = backend.run(reservoir, INPUTS[:2]).state
    skipped = backend.state_after(reservoir, INPUTS[2:4], state=start)
    expected = backend.run(reservoir, INPUTS[:6]).features[4:]
    assert_close(backend.run(reservoir, INPUTS[4:6], state=skipped).features, expected)


@pytest.mark.parametrize("time", [2, 0.02])
def test_the_state_after_a_long_series_is_exact_however_slowly_it_is_forgotten(time):
    reservoir, backend = qrc.SYKReservoir(3, g=1, time=time), qrc.DirectBackend()
    inputs = np.random.default_rng(1).random(4101)
    state = backend.state_after(reservoir, inputs[:-1])
    features = backend.run(reservoir, inputs[-1:], state=state).features
    assert_close(features, loop_features(reservoir, inputs)[-1:], 1e-11)
