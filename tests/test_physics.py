"""What must hold for any Hamiltonian, observable, encoding, noise and series."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from qiskit.quantum_info import DensityMatrix, Kraus, SparsePauliOp, random_quantum_channel

import qiskit_qrc as qrc
from tests.reference import PhaseEncodingGate, circuit_features

FEW = settings(max_examples=10)
SERIES = st.lists(st.floats(0, 1), min_size=2, max_size=6)
NOISE = st.none() | st.integers(0, 99).map(lambda seed: Kraus(random_quantum_channel(2, seed=seed)))
WINDOWS = st.none() | st.integers(1, 3)


@st.composite
def reservoirs(draw):
    width = draw(st.integers(2, 3))
    rng = np.random.default_rng(draw(st.integers(0, 999)))

    def pauli_sum(terms):
        labels = ["".join(rng.choice(list("IXYZ"), width)) for _ in range(terms)]
        return SparsePauliOp(labels, rng.normal(size=terms))

    return qrc.HamiltonianReservoir(
        pauli_sum(draw(st.integers(3, 12))),
        draw(st.floats(0.3, 3)),
        observables=[pauli_sum(1), pauli_sum(3)],
        encoding=draw(st.sampled_from(["amplitude", "angle", PhaseEncodingGate])),
        input_qubits=draw(st.integers(1, width - 1)),
        virtual_nodes=draw(st.integers(1, 2)),
    )


@FEW
@given(reservoirs(), SERIES, NOISE)
def test_the_memory_is_a_state_and_features_lie_within_their_spectra(reservoir, inputs, noise):
    result = qrc.DirectBackend(noise=noise).run(reservoir, inputs)
    assert DensityMatrix(result.state.memory).is_valid(atol=1e-10)  # trace 1, and positive
    levels = [np.linalg.eigvalsh(each.to_matrix()) for each in reservoir.readout().operators]
    low, high = np.tile(np.transpose(levels)[[0, -1]], reservoir.virtual_nodes)
    assert ((low - 1e-10 <= result.features) & (result.features <= high + 1e-10)).all()


@FEW
@given(reservoirs(), SERIES, SERIES, NOISE, WINDOWS, st.sampled_from([None, 50]))
def test_runs_are_causal_and_continue(reservoir, past, future, noise, window, shots):
    backend = qrc.DirectBackend(noise=noise, window=window, shots=shots, seed=0)
    whole, first = backend.run(reservoir, past + future), backend.run(reservoir, past)
    second = backend.run(reservoir, future, state=first.state)
    assert_allclose(np.vstack([first.features, second.features]), whole.features, atol=1e-10)


@FEW
@given(reservoirs(), SERIES, WINDOWS)
def test_both_simulators_give_the_features_of_the_circuit(reservoir, inputs, window):
    last = circuit_features(reservoir, inputs[-(window or len(inputs)) :])[-1]
    aer = qrc.AerDensityBackend(window=window).run(reservoir, inputs).features
    direct = qrc.DirectBackend(window=window).run(reservoir, inputs).features
    assert_allclose(aer, direct, atol=1e-9)
    assert_allclose(direct[-1], last, atol=1e-9)


@FEW
@given(reservoirs(), NOISE, st.floats(0.1, 0.9))
def test_exact_moments_are_the_average_over_all_histories(reservoir, noise, chance):
    bits = np.array(list(np.ndindex(2, 2, 2)))
    histories, weights = 0.2 + 0.7 * bits, np.where(bits, chance, 1 - chance).prod(axis=1)
    results = qrc.DirectBackend(noise=noise).run_batch(reservoir, list(histories))
    features = np.array([result.features[-1] for result in results])
    joint = np.cov(features.T, histories[:, 2] * histories[:, 0], ddof=0, aweights=weights)

    law, target = {0.2: 1 - chance, 0.9: chance}, qrc.targets.raw_product(2)
    moments = qrc.ExactMoments(reservoir, distribution=law, window=3, noise=noise)
    assert_allclose(moments.mean, weights @ features, atol=1e-10)
    assert_allclose(moments.covariance, joint[:-1, :-1], atol=1e-10)
    assert_allclose(moments.cross_covariance(target), joint[-1, :-1], atol=1e-10)
    assert moments.target_variance(target) == pytest.approx(joint[-1, -1])
