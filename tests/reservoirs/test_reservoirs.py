import inspect
import pickle
from itertools import combinations

import numpy as np
import pytest
from openfermion import QubitOperator
from qiskit import QuantumCircuit, transpile
from qiskit.circuit import AnnotatedOperation, Gate, InverseModifier, Parameter, Reset
from qiskit.circuit.library import PauliEvolutionGate
from qiskit.quantum_info import Operator, SparsePauliOp, random_clifford
from sklearn.base import clone

import qiskit_qrc as qrc
from qiskit_qrc.reservoirs import resolve_observables
from tests.reference import FAMILIES, circuit_features, majorana, make_reservoir


@pytest.mark.parametrize("family", FAMILIES)
def test_a_clone_and_a_pickle_are_the_same_reservoir(family):
    reservoir = make_reservoir(family, 3)
    rebuilt = type(reservoir)(**reservoir.get_params())
    for copy in (clone(reservoir), pickle.loads(pickle.dumps(reservoir)), rebuilt):
        np.testing.assert_array_equal(copy.unitary(), reservoir.unitary())
    assert clone(reservoir).set_params(observables="z").feature_names == ("Z0", "Z1", "Z2")


def test_the_users_own_arguments_can_be_replaced():
    assert qrc.HamiltonianReservoir("X").set_params(hamiltonian="XZ").num_qubits == 2
    assert (
        qrc.CircuitReservoir(QuantumCircuit(1)).set_params(circuit=QuantumCircuit(3)).num_qubits
        == 3
    )


def test_a_fraction_is_a_share_of_the_time():
    third = Operator(qrc.SYKReservoir(3, time=3).evolution(fraction=1 / 3))
    assert third == Operator(qrc.SYKReservoir(3, time=1).evolution())
    assert Operator(qrc.BrickworkReservoir(4, layers=2).evolution(0.5)) == Operator(
        qrc.BrickworkReservoir(4, layers=1).evolution()
    )


@pytest.mark.parametrize("fraction", [0.3, 1])
@pytest.mark.parametrize(("g", "free"), [(0, True), (0.5, False)])
def test_a_brickwork_is_free_exactly_at_zero_coupling(g, free, fraction):
    unitary = qrc.BrickworkReservoir(4, g).unitary(fraction)
    modes = np.array([majorana(4, index) for index in range(8)])
    rotation = np.einsum("pij,qji->pq", unitary @ modes @ unitary.conj().T, modes) / 16
    assert np.allclose(rotation @ rotation.T, np.eye(8), atol=1e-13) == free


def test_a_brickworks_angles_do_not_depend_on_g():
    free, weak = (qrc.BrickworkReservoir(5, g).unitary() for g in (0, 1e-9))
    np.testing.assert_allclose(weak, free, atol=1e-7)


def test_bilinears_have_their_order_signs_and_names():
    observables = resolve_observables("bilinears", 3)
    pairs = zip(observables.names, observables.operators, combinations(range(6), 2), strict=True)
    for name, operator, (p, q) in pairs:
        assert name == f"i*m{p}*m{q}"
        np.testing.assert_array_equal(operator.to_matrix(), 1j * majorana(3, p) @ majorana(3, q))


@pytest.mark.parametrize(
    ("observables", "names"),
    [
        ("z", ["Z0", "Z1", "Z2"]),
        ("memory_z", ["Z1", "Z2"]),
        ("z_zz", ["Z0", "Z1", "Z2", "Z0Z1", "Z0Z2", "Z1Z2"]),
        (["XIZ", SparsePauliOp(["IIX", "IZI"], [0.5, -1]), "XIZ"], ["Z0X2", "0.5*X0-Z1", "Z0X2#2"]),
        ({"parity": "ZZZ"}, ["parity"]),
        (np.array(["-IIZ"]), ["-Z0"]),
        (SparsePauliOp("IYI"), ["Y1"]),
    ],
)
def test_observables_have_readable_names(observables, names):
    assert list(qrc.GUEReservoir(3, observables=observables).feature_names) == names


def test_all_strings_up_to_a_weight():
    assert len(set(resolve_observables("paulis_2", 4).paulis.to_labels())) == 4 * 3 + 6 * 9
    assert len(resolve_observables("paulis_9", 2)) == 15


def test_virtual_nodes_are_named_node_by_node():
    names = qrc.IsingReservoir(2, observables="z", virtual_nodes=2).feature_names
    assert names == ("Z0@1/2", "Z1@1/2", "Z0@2/2", "Z1@2/2")


def test_a_circuit_may_hold_any_unitary_operation():
    inner = QuantumCircuit(2, global_phase=0.3)
    inner.h(0)
    inner.cx(0, 1, ctrl_state=0)
    circuit = QuantumCircuit(3, 2)
    circuit.append(inner.to_gate(), [2, 0])
    circuit.barrier()
    circuit.append(inner.to_gate(label="mine"), [1, 2])
    circuit.append(inner.to_gate().control(annotated=True), [1, 0, 2])
    circuit.append(random_clifford(2, seed=0), [0, 1])
    circuit.delay(10, 1)
    reservoir = qrc.CircuitReservoir(circuit)
    assert Operator(reservoir.evolution()) == Operator(circuit)
    features = qrc.AerDensityBackend().run(reservoir, [0.2, 0.7]).features
    np.testing.assert_allclose(features, circuit_features(reservoir, [0.2, 0.7]), atol=1e-12)


def with_instruction(name, *arguments):
    circuit = QuantumCircuit(2, 1)
    getattr(circuit, name)(*arguments)
    return circuit


@pytest.mark.parametrize(
    ("circuit", "message"),
    [
        (with_instruction("measure", 0, 0), "'measure'"),
        (with_instruction("reset", 0), "'reset'"),
        (with_instruction("initialize", [0, 1], 0), "'initialize'"),
        (with_instruction("append", Gate("opaque", 1, []), [0]), "'opaque'"),
        (with_instruction("append", with_instruction("measure", 0, 0), [0, 1], [0]), "'measure'"),
        (with_instruction("rx", Parameter("a"), 0), r"unbound parameters \(a\)"),
        (with_instruction("rx", np.nan, 0), "NaN"),
        (np.eye(2), "must be a QuantumCircuit"),
    ],
)
def test_a_circuit_that_is_not_a_unitary_is_refused(circuit, message):
    with pytest.raises(ValueError, match=message):
        qrc.CircuitReservoir(circuit)


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ({"num_qubits": 1}, "num_qubits"),
        ({"num_qubits": 3.0}, "num_qubits"),
        ({"g": np.nan}, "g must"),
        ({"time": np.inf}, "time"),
        ({"seed": None}, "seed"),
        ({"input_qubits": 7}, "input_qubits"),
        ({"virtual_nodes": 0}, "virtual_nodes"),
        ({"encoding": "phase"}, "encoding"),
        ({"observables": "zzz"}, "observables"),
        ({"observables": []}, "empty"),
        ({"observables": [SparsePauliOp("ZZ")]}, "acts on 2 qubits, but the reservoir has 6"),
        ({"observables": [SparsePauliOp("Z" * 6, 1j)]}, "Observable 0 is not Hermitian"),
    ],
)
def test_bad_parameters_are_named_at_once_and_after_set_params(setting, message):
    with pytest.raises(ValueError, match=message):
        qrc.SYKReservoir(**setting)
    with pytest.raises(ValueError, match=message):
        qrc.DirectBackend().run(qrc.SYKReservoir().set_params(**setting), [0.5])


def test_an_operator_edited_in_place_reaches_every_backend():
    operator = QubitOperator("X0 X1") + QubitOperator("Y1 Y2", 0.7)
    reservoir = qrc.HamiltonianReservoir(operator)
    qrc.DirectBackend().run(reservoir, [0.2, 0.7])
    operator += QubitOperator("X1", 0.9)
    expected = circuit_features(qrc.HamiltonianReservoir(1 * operator), [0.2, 0.7])
    for backend in (qrc.AerDensityBackend(), qrc.DirectBackend()):
        np.testing.assert_allclose(
            backend.run(reservoir, [0.2, 0.7]).features, expected, atol=1e-12
        )


def test_a_circuit_with_moved_qubits_is_refused():
    circuit = with_instruction("swap", 0, 1)
    with pytest.raises(ValueError, match="qubits moved"):
        qrc.CircuitReservoir(transpile(circuit, basis_gates=["cx", "u"], optimization_level=2))
    qrc.CircuitReservoir(transpile(circuit, basis_gates=["cx", "u"], optimization_level=0))


class OwnFamily(qrc.Reservoir):
    def __init__(self, operation, num_qubits=2):
        self.operation, self.num_qubits = operation, num_qubits

    def _evolution(self, fraction):
        circuit = QuantumCircuit(2)
        circuit.append(self.operation, range(self.operation.num_qubits))
        return circuit


class Wrapped(Gate):
    def __init__(self):
        super().__init__("wrapped", 1, [])

    def _define(self):
        self.definition = QuantumCircuit(1)
        self.definition.append(PAULI_EVOLUTION, [0])


PAULI_EVOLUTION = PauliEvolutionGate(SparsePauliOp(["X", "Z"]), 2)


@pytest.mark.parametrize(
    "operation",
    [PAULI_EVOLUTION, Wrapped(), AnnotatedOperation(PAULI_EVOLUTION, InverseModifier())],
)
@pytest.mark.filterwarnings("ignore::scipy.sparse.SparseEfficiencyWarning")
def test_a_new_familys_pauli_evolution_stays_exact(operation):
    compiled = transpile(OwnFamily(operation).evolution(), basis_gates=["cx", "u"])
    assert Operator(compiled).equiv(Operator(operation).expand(np.eye(2)))


def test_a_new_familys_evolution_is_checked():
    with pytest.raises(ValueError, match="OwnFamily's evolution must be unitary"):
        qrc.DirectBackend().run(OwnFamily(Reset()), [0.5])
    with pytest.raises(ValueError, match="on 3 qubits"):
        qrc.AerDensityBackend().run(OwnFamily(PAULI_EVOLUTION, 3), [0.5])


def test_a_repr_shows_a_matrix_by_its_shape():
    lossy = qrc.LindbladReservoir(np.eye(4), "IX", [np.eye(4)])
    expected = "LindbladReservoir(drive='IX', hamiltonian=<ndarray 4x4>, jumps=[<ndarray 4x4>])"
    assert " ".join(repr(lossy).split()) == expected
    assert lossy.jumps[0].shape == (4, 4)
    closed = qrc.HamiltonianReservoir(np.eye(4), time=1)
    assert repr(closed) == "HamiltonianReservoir(hamiltonian=<ndarray 4x4>, time=1)"


@pytest.mark.parametrize("name", [n for n in qrc.reservoirs.__all__ if n.endswith("Reservoir")])
def test_help_is_readable(name):
    family = getattr(qrc.reservoirs, name)
    assert len(str(inspect.signature(family))) < 600
    assert not hasattr(family, "set_split_request")
