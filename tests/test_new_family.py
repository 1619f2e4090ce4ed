"""A family written as the contributors' page says works on every backend and estimator."""

import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.quantum_info import DensityMatrix
from scipy import stats

import qiskit_qrc as qrc
from tests.stand_in import fake

U = np.random.default_rng(0).random(400)


class ExchangeChain(qrc.Reservoir):
    """A random tilt of each qubit, then exchange between neighbours."""

    def __init__(self, num_qubits=2, exchange=0.9, seed=0, observables="paulis_1", virtual_nodes=2):
        self.num_qubits = num_qubits
        self.exchange = exchange
        self.seed = seed
        self.observables = observables
        self.virtual_nodes = virtual_nodes
        self.validate()

    def _evolution(self, fraction):
        circuit = QuantumCircuit(self.num_qubits)
        for qubit, tilt in enumerate(np.random.default_rng(self.seed).random(self.num_qubits)):
            circuit.rx(fraction * tilt, qubit)
        for qubit in range(self.num_qubits - 1):
            circuit.rxx(fraction * self.exchange, qubit, qubit + 1)
            circuit.ryy(fraction * self.exchange, qubit, qubit + 1)
        return circuit


@pytest.mark.parametrize("backend", [qrc.AerDensityBackend(), qrc.DirectBackend()])
def test_simulators_run_its_circuit(backend):
    reservoir = ExchangeChain(3)
    expected = [
        DensityMatrix(reservoir.circuit(U[:4], fraction=fraction)).expectation_value(each).real
        for fraction in (0.5, 1)
        for each in reservoir.readout().operators
    ]
    np.testing.assert_allclose(backend.run(reservoir, U[:4]).features[-1], expected, atol=1e-10)


def test_a_fake_device_runs_it():
    hardware = qrc.HardwareBackend(fake("FakeFez"), window=2, shots=2000, seed=0)
    result = hardware.run(ExchangeChain(), U[:2])
    exact = qrc.DirectBackend(window=2).run(ExchangeChain(), U[:2]).features
    assert np.abs(exact).max() > 0.5
    np.testing.assert_allclose(result.features, exact, atol=0.12)


def test_exact_moments_match_a_long_run():
    features = qrc.DirectBackend().run(ExchangeChain(), np.random.default_rng(1).random(20_000))
    moments = qrc.ExactMoments(ExchangeChain())
    np.testing.assert_allclose(moments.mean, features.features.mean(axis=0), atol=0.02)
    np.testing.assert_allclose(moments.covariance, np.cov(features.features.T), atol=0.02)


def test_estimators_learn_with_it():
    X, y = U[:, None], np.roll(U, 1)
    assert qrc.ReservoirTransformer(ExchangeChain()).fit_transform(X).shape == (400, 12)
    moments = qrc.ExactMoments(ExchangeChain(), distribution=stats.uniform(0.25, 0.5))
    score = qrc.ReservoirRegressor(ExchangeChain()).fit(X, y).score(X, y)
    assert score == pytest.approx(moments.performance(qrc.targets.delay(1), 0), abs=0.06)
    sequences = U.reshape(80, 5)
    labels = sequences.mean(axis=1) > 0.5
    classifier = qrc.ReservoirClassifier(ExchangeChain(), linear=False).fit(sequences, labels)
    assert classifier.score(sequences, labels) > 0.8
    wave = np.sin(0.4 * np.arange(305))
    forecast = qrc.ReservoirForecaster(ExchangeChain()).fit(wave[:300]).forecast(5)
    np.testing.assert_allclose(forecast, wave[300:], atol=0.1)


@pytest.mark.parametrize("seed", [None, np.random.default_rng(0)])
def test_a_seed_that_would_redraw_the_evolution_is_refused(seed):
    with pytest.raises(ValueError, match="seed must be an integer"):
        ExchangeChain(seed=seed)
