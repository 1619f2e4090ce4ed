import pickle
import re
from pathlib import Path

import numpy as np
import pytest
import qutip
from qiskit.quantum_info import Pauli
from sklearn.base import clone

import qiskit_qrc as qrc
from qiskit_qrc.hamiltonians import as_matrix, as_operator

X, Y, Z, ONE = qutip.sigmax(), qutip.sigmay(), qutip.sigmaz(), qutip.qeye(2)


def test_subsystem_j_is_qubit_j():
    np.testing.assert_array_equal(as_operator(qutip.tensor(X, Y, Z)), Pauli("ZYX").to_matrix())
    np.testing.assert_array_equal(as_operator(qutip.sigmam()), [[0, 0], [1, 0]])


def test_a_driven_lossy_chain_matches_mesolve():
    hamiltonian, drive = qutip.rand_herm([2, 2, 2], seed=0), qutip.tensor(X, ONE, ONE)
    jumps = [0.5 * qutip.tensor(qutip.sigmam(), ONE, ONE), 0.3 * qutip.tensor(ONE, ONE, Z)]
    reservoir = qrc.LindbladReservoir(hamiltonian, drive, jumps, 0.8, observables="paulis_1")
    state, inputs = qutip.rand_dm([2, 2, 2], seed=1), [0.2, 0.9, 0.4]
    start = qrc.ReservoirState(memory=as_matrix(state))
    copy = pickle.loads(pickle.dumps(clone(reservoir)))
    features = qrc.DirectBackend().run(copy, inputs, state=start).features
    for u, row in zip(inputs, features, strict=True):
        state = qutip.mesolve(hamiltonian + u * drive, state, [0, 0.8], jumps).final_state
        expected = [qutip.expect(pauli, state.ptrace(j)) for j in range(3) for pauli in (X, Y, Z)]
        np.testing.assert_allclose(row, expected, atol=1e-5)


def test_a_hamiltonian_and_observables_may_be_qobjs():
    hamiltonian, observable = qutip.tensor(X, X) + qutip.tensor(Y, ONE), qutip.tensor(Z, ONE)
    given = qrc.HamiltonianReservoir(hamiltonian, observables=observable)
    plain = qrc.HamiltonianReservoir(Pauli("XX").to_matrix() + Pauli("IY").to_matrix())
    first, second = (qrc.DirectBackend().run(each, [0.2, 0.7]) for each in (given, plain))
    assert first.feature_names == ("Z0",)
    np.testing.assert_allclose(first.features, second.features[:, :1], atol=1e-12)


@pytest.mark.parametrize(
    ("hamiltonian", "message"),
    [
        (qutip.basis(2, 0), "got a QuTiP ket"),
        (qutip.liouvillian(Z), "got a QuTiP super"),
        (qutip.QobjEvo([Z, [X, np.ones(3)]], tlist=np.arange(3.0), order=1), "got a QuTiP QobjEvo"),
        (qutip.num(4), "must act on qubits"),
        (qutip.tensor(Z, qutip.num(3)), "must act on qubits"),
        ([Z, [X, lambda t: t]], "pass hamiltonian=H and drive=D"),
        ([[X, "cos(t)"]], "pass hamiltonian=H and drive=D"),
    ],
)
def test_other_qutip_objects_are_refused(hamiltonian, message):
    with pytest.raises(ValueError, match=message):
        qrc.LindbladReservoir(hamiltonian, X)


def test_the_manuals_example_runs():
    page = (Path(__file__).parents[2] / "docs" / "steps.md").read_text("utf-8")
    exec(re.search(r"### From QuTiP.*?```py\n(.*?)```", page, re.DOTALL)[1], {})
