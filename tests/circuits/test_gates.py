import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from qiskit import QuantumCircuit, qasm3, qpy, transpile
from qiskit.circuit import ParameterVector
from qiskit.circuit.library import PauliEvolutionGate, RYGate
from qiskit.quantum_info import DensityMatrix, Operator, SparsePauliOp, Statevector
from qiskit_aer import AerSimulator
from scipy.linalg import expm

import qiskit_qrc as qrc
from qiskit_qrc.circuits import AmplitudeEncodingGate, AngleEncodingGate, EvolutionGate
from tests.reference import FAMILIES, make_reservoir

INPUTS = [0.2, 0.9, 0.0, 1.0]
X_PLUS_Z = SparsePauliOp(["X", "Z"])


@given(st.floats(1e-6, 1 - 1e-6))
def test_the_encodings_prepare_their_states(value):
    np.testing.assert_allclose(
        Statevector(AmplitudeEncodingGate(value)).data, np.sqrt([1 - value, value]), atol=1e-12
    )
    assert Operator(AngleEncodingGate(3 * value)) == Operator(RYGate(3 * np.pi * value))


def test_the_evolution_gate_is_the_matrix_exponential():
    hamiltonian = qrc.hamiltonians.syk(3, 0.5)
    gate = EvolutionGate(hamiltonian, 1.7)
    np.testing.assert_allclose(gate.to_matrix(), expm(-1.7j * hamiltonian.to_matrix()), atol=1e-14)
    np.testing.assert_allclose(gate.inverse().to_matrix() @ gate.to_matrix(), np.eye(8), atol=1e-14)
    assert gate == EvolutionGate(hamiltonian, 1.7) != EvolutionGate(-hamiltonian, 1.7)


@pytest.mark.parametrize("level", range(4))
def test_x_plus_z_stays_exact_through_transpile(level):
    own = QuantumCircuit(1)
    own.append(PauliEvolutionGate(X_PLUS_Z, 2), [0])
    for reservoir in (qrc.HamiltonianReservoir(X_PLUS_Z, 2), qrc.CircuitReservoir(own)):
        compiled = transpile(
            reservoir.evolution(), basis_gates=["rz", "sx"], optimization_level=level
        )
        np.testing.assert_allclose(
            Operator(compiled).data, expm(-2j * X_PLUS_Z.to_matrix()), atol=1e-12
        )


def through_qpy(circuit):
    file = io.BytesIO()
    qpy.dump(circuit, file)
    return qpy.load(io.BytesIO(file.getvalue()))[0]


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("encoding", ["amplitude", "angle"])
def test_a_reservoirs_circuit_is_plain_qiskit(family, encoding):
    reservoir = make_reservoir(family, 3, encoding=encoding)
    circuit, template = reservoir.circuit(INPUTS), reservoir.circuit(ParameterVector("u", 4))
    assert encoding.capitalize() in str(template.draw("text"))
    compiled = transpile(
        through_qpy(template), basis_gates=["cz", "rz", "sx", "reset"], optimization_level=1
    )
    expected = DensityMatrix(circuit).data
    for same in (
        through_qpy(circuit),
        template.assign_parameters(INPUTS),
        compiled.assign_parameters(INPUTS),
    ):
        np.testing.assert_allclose(DensityMatrix(same).data, expected, atol=1e-9)
    simulator = AerSimulator(method="density_matrix")
    circuit.save_density_matrix()
    result = simulator.run(transpile(circuit, simulator, optimization_level=1), shots=1).result()
    np.testing.assert_allclose(result.data()["density_matrix"].data, expected, atol=1e-9)


def test_openqasm_keeps_different_evolutions_apart():
    circuit = qrc.SYKReservoir(2, seed=0).circuit(INPUTS)
    circuit.compose(qrc.SYKReservoir(2, seed=1).circuit(INPUTS[:1]), inplace=True)
    loaded = qasm3.loads(qasm3.dumps(circuit))
    np.testing.assert_allclose(DensityMatrix(loaded).data, DensityMatrix(circuit).data, atol=1e-8)


def test_binding_a_value_outside_the_domain_is_refused():
    with pytest.raises(ValueError, match=r"\[0, 1\], got 1.5"):
        qrc.SYKReservoir(2).circuit(ParameterVector("u", 1)).assign_parameters([1.5])


def test_the_spectrum_diagonalises_the_hamiltonian():
    for hamiltonian in (qrc.hamiltonians.syk(3, 1), qrc.hamiltonians.gue(3)):
        energies, vectors = EvolutionGate(hamiltonian, 1).spectrum()
        np.testing.assert_allclose(
            energies, np.linalg.eigvalsh(hamiltonian.to_matrix()), atol=1e-13
        )
        np.testing.assert_allclose(
            vectors * energies @ vectors.conj().T, hamiltonian.to_matrix(), atol=1e-13
        )


def test_a_faulty_encoding_is_named():
    class Inconsistent(AngleEncodingGate):
        def _define(self):
            self.definition = QuantumCircuit(1)
            self.definition.rx(self.params[0], 0)

    class Numeric(AngleEncodingGate):
        rotation = staticmethod(lambda value: np.where(np.tanh(value) < 0, np.nan, value)[()])

    with pytest.raises(ValueError, match="override states too"):
        qrc.SYKReservoir(2, encoding=Inconsistent)
    with pytest.raises(ValueError, match="work on a Parameter"):
        qrc.AerDensityBackend().run(qrc.SYKReservoir(2, encoding=Numeric), [0.5])
    with pytest.raises(ValueError, match="not finite at -1"):
        qrc.DirectBackend().run(qrc.SYKReservoir(2, encoding=Numeric), [0.5, -1])


def test_an_encoding_with_the_name_of_a_standard_gate_keeps_its_definition():
    class Named(AngleEncodingGate):
        gate_name = "ry"

    circuit = QuantumCircuit(1)
    circuit.append(Named(0.3), [0])
    assert Operator(transpile(circuit, basis_gates=["rz", "sx"])).equiv(Named(0.3).definition)
