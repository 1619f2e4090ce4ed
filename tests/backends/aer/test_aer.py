import gc
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy

import numpy as np
import pytest
from qiskit import QuantumCircuit, transpile
from qiskit.circuit.library import RYGate
from qiskit_aer import AerSimulator
from qiskit_aer.noise import (
    NoiseModel,
    QuantumError,
    ReadoutError,
    amplitude_damping_error,
    depolarizing_error,
    pauli_error,
)
from qiskit_ibm_runtime.fake_provider import FakeManilaV2
from threadpoolctl import threadpool_limits

import qiskit_qrc as qrc
from qiskit_qrc.backends import resolve_backend
from qiskit_qrc.backends.aer.program import template_bytes
from tests.reference import circuit_features

INPUTS = np.random.default_rng(0).random(6)
SYK = qrc.SYKReservoir(3)
DAMPING = amplitude_damping_error(0.1)
MISREAD = ReadoutError([[0.95, 0.05], [0.2, 0.8]])


def model_with(error, *gates, qubits=None):
    model = NoiseModel()
    if isinstance(error, ReadoutError):
        model.add_readout_error(error, qubits) if qubits else model.add_all_qubit_readout_error(
            error
        )
    elif qubits:
        model.add_quantum_error(error, list(gates), qubits)
    else:
        model.add_all_qubit_quantum_error(error, list(gates))
    return model


@pytest.mark.parametrize("window", [None, 6])
def test_noise_on_the_evolution_agrees_with_qiskit_at_every_node(window):
    reservoir = qrc.SYKReservoir(3, virtual_nodes=3)
    backend = qrc.AerDensityBackend(
        model_with(DAMPING.tensor(DAMPING).tensor(DAMPING), "unitary"), window=window
    )
    with threadpool_limits(2):
        features = backend.run(reservoir, INPUTS).features
    np.testing.assert_allclose(features, circuit_features(reservoir, INPUTS, DAMPING), atol=1e-12)
    settled = backend.set_params(window=None).settled_state(reservoir, 0.3).memory
    np.testing.assert_allclose(
        settled, qrc.DirectBackend(noise=DAMPING).settled_state(reservoir, 0.3).memory, atol=1e-9
    )


def test_noise_on_the_reset_and_on_a_label_applies():
    inner = QuantumCircuit(1)
    inner.x(0)
    circuit = QuantumCircuit(2)
    circuit.append(inner.to_gate(label="flip"), [1])
    model = model_with(pauli_error([("X", 0.1), ("I", 0.9)]), "reset")
    model.add_all_qubit_quantum_error(depolarizing_error(0.5, 1), "flip")
    features = qrc.AerDensityBackend(model).run(qrc.CircuitReservoir(circuit, "z"), [0, 0]).features
    np.testing.assert_allclose(features, [[0.8, -0.5], [0.8, 0.25]], atol=1e-12)


def test_readout_errors_change_the_features():
    circuit = QuantumCircuit(2)
    circuit.h(1)
    reservoir = qrc.CircuitReservoir(circuit, ["IZ", "XI", "XZ"])
    features = qrc.AerDensityBackend(model_with(MISREAD)).run(reservoir, [1]).features
    np.testing.assert_allclose(features, [[-0.6, 0.9, -0.54]], atol=1e-12)
    flips = model_with(pauli_error([("X", 0.1), ("I", 0.9)]), "measure", qubits=[1])
    np.testing.assert_allclose(
        qrc.AerDensityBackend(flips).run(reservoir, [1]).features, [[-1, 0.8, -0.8]], atol=1e-12
    )


def test_a_bilinear_keeps_its_sign_under_readout_errors():
    reservoir = qrc.CircuitReservoir(QuantumCircuit(1), "bilinears")  # i m0 m1 = -Z
    assert qrc.AerDensityBackend(model_with(MISREAD)).run(reservoir, [0]).features == pytest.approx(
        -0.9
    )


def test_basis_gates_let_gate_errors_reach_the_evolution():
    model = model_with(depolarizing_error(0.02, 2), "cx")
    features = qrc.AerDensityBackend(model, basis_gates=model.basis_gates).run(SYK, INPUTS).features
    circuit = transpile(
        SYK.circuit(INPUTS), basis_gates=[*model.basis_gates, "reset"], optimization_level=0
    )
    circuit.save_density_matrix()
    state = AerSimulator(method="density_matrix", noise_model=model).run(circuit).result().data()
    expected = [state["density_matrix"].expectation_value(o).real for o in SYK.readout().operators]
    np.testing.assert_allclose(features[-1], expected, atol=1e-10)
    assert np.abs(features - qrc.DirectBackend().run(SYK, INPUTS).features).max() > 0.05


def test_a_devices_model_is_not_applied_to_uncoupled_pairs():
    model = NoiseModel.from_backend(FakeManilaV2())
    with pytest.raises(ValueError, match=r"miss gates.*from_device"):
        qrc.AerDensityBackend(model, basis_gates=model.basis_gates).run(SYK, INPUTS)


def test_one_error_that_applies_does_not_excuse_those_that_miss():
    model = with_reset_error(model_with(DAMPING, "sx", "x"))
    with pytest.raises(ValueError, match="miss gates"):
        qrc.AerDensityBackend(model).run(qrc.BrickworkReservoir(3), INPUTS)


def with_reset_error(model):
    model.add_all_qubit_quantum_error(DAMPING, "reset")
    return model


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (model_with(depolarizing_error(0.1, 2), "cx"), "would touch no gate.*basis_gates"),
        (
            with_reset_error(model_with(depolarizing_error(0.1, 2), "cz")),
            "miss gates",
        ),
        (model_with(DAMPING, "ry", "sx"), "miss gates"),
        (model_with(DAMPING, "ry", qubits=[2]), "would touch no gate"),
        (model_with(MISREAD, qubits=[5]), "would touch no gate"),
        (model_with(DAMPING, "unitary"), "1-qubit error on 'unitary'"),
        (model_with(MISREAD.tensor(MISREAD), qubits=[0, 1]), "own one-qubit readout error"),
        (model_with(QuantumError(RYGate(0.3)), "measure"), "tilts"),
    ],
)
def test_noise_is_never_silently_dropped(model, message):
    with pytest.raises(ValueError, match=message):
        qrc.AerDensityBackend(model).run(SYK, INPUTS)


def test_a_failed_run_is_an_error():
    with pytest.raises(RuntimeError, match=r"Aer run failed.*memory"):
        qrc.AerDensityBackend(options={"max_memory_mb": 1}).run(
            qrc.BrickworkReservoir(9, observables="z"), [0.5]
        )


def test_a_simulator_brings_its_noise_model():
    backend = resolve_backend(AerSimulator(noise_model=model_with(MISREAD)))
    expected = qrc.AerDensityBackend(model_with(MISREAD)).run(SYK, INPUTS).features
    np.testing.assert_allclose(backend.run(SYK, INPUTS).features, expected, atol=1e-14)
    with pytest.raises(ValueError, match="samples resets"):
        resolve_backend(AerSimulator(method="statevector"))


@pytest.mark.parametrize(
    "setting",
    [
        {"noise_model": DAMPING},
        {"options": {"method": "statevector"}},
        {"options": {"colour": 1}},
        {"basis_gates": ["h"]},
    ],
)
def test_bad_settings_are_named(setting):
    with pytest.raises(ValueError, match=r"noise_model|options|compiled"):
        qrc.AerDensityBackend(**setting).run(SYK, INPUTS)


def test_a_step_is_compiled_into_the_noisy_entangling_gate():
    model = model_with(depolarizing_error(0.02, 2), "cz")
    given, only_cz = (
        qrc.AerDensityBackend(model, basis_gates=gates).run(SYK, INPUTS).features
        for gates in (model.basis_gates, ["cz", "rz", "sx"])
    )
    np.testing.assert_allclose(given, only_cz, atol=1e-12)


def test_editing_a_noise_model_does_not_change_the_runs_of_its_copy():
    # Copies of one model have the same cache key.
    model = model_with(amplitude_damping_error(0.1), "ry")
    edited, kept = deepcopy(model), deepcopy(model)
    qrc.AerDensityBackend(edited).run(SYK, INPUTS)
    edited.add_all_qubit_quantum_error(pauli_error([("X", 0.3), ("I", 0.7)]), "reset")
    for each in (kept, edited):
        expected = qrc.DirectBackend(noise_model=each).run(SYK, INPUTS).features
        features = qrc.AerDensityBackend(each).run(SYK, INPUTS).features
        np.testing.assert_allclose(features, expected, atol=1e-12)


def test_edited_options_and_gates_are_not_served_from_the_cache():
    backend = qrc.AerDensityBackend(options={"precision": "double"})
    double = backend.run(SYK, INPUTS).features
    backend.options["precision"] = "single"
    assert 1e-9 < np.abs(backend.run(SYK, INPUTS).features - double).max() < 1e-5
    with pytest.raises(ValueError, match="cannot be compiled"):
        backend.set_params(basis_gates=["h"]).run(SYK, INPUTS)


def test_an_option_may_be_an_object_that_cannot_be_pickled():
    for _ in range(2):  # the second run must not use the first executor, which is shut down
        with ThreadPoolExecutor(1) as executor:
            result = qrc.AerDensityBackend(options={"executor": executor}).run(SYK, INPUTS)
        np.testing.assert_allclose(result.features, circuit_features(SYK, INPUTS), atol=1e-12)


def test_a_programs_templates_stay_within_what_the_cache_counts():
    program = qrc.AerDensityBackend().compile(qrc.GUEReservoir(7, observables="z"), 1)
    for steps in (64, 63, 62):
        program._template(steps)
        assert 32 * 4**7 * sum(program._templates) <= template_bytes(7)


def test_finished_chunks_hold_no_memory():
    reservoir, backend = qrc.SYKReservoir(5), qrc.AerDensityBackend()
    backend.run(reservoir, INPUTS)
    gc.disable()
    tracemalloc.start()
    try:
        backend.run(reservoir, np.resize(INPUTS, 900))
        held = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
        gc.enable()
    assert held < 900 * 16 * 32**2 / 4
