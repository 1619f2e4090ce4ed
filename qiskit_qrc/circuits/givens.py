"""Exact evolution under a quadratic Hamiltonian, as Givens rotations on a line of qubits."""

import numpy as np
import scipy.linalg
import scipy.sparse.linalg
from numpy.typing import NDArray
from qiskit.circuit import QuantumCircuit
from qiskit.quantum_info import PauliList, SparsePauliOp, Statevector

from ..hamiltonians import as_pauli_sum, majorana_products
from .evolution import EvolutionGate

#: The Majorana rotation does not determine the global phase. Up to this many qubits, the phase is
#: found by simulating one state.
_WIDEST_PHASE = 14


def majorana_content(paulis: PauliList) -> NDArray[np.bool_]:
    """Return which Majoranas each string is the product of, with shape ``(strings, 2 N)``."""
    x, z = paulis.x, paulis.z
    tails = np.logical_xor.accumulate(x[:, ::-1], axis=1)[:, ::-1] ^ x
    odd = z ^ tails
    return np.stack([x ^ odd, odd], axis=2).reshape(len(paulis), -1)


def givens_circuit(gate: EvolutionGate) -> QuantumCircuit | None:
    """Return ``gate`` as matchgates on neighbours, or ``None`` unless ``H`` is quadratic.

    There are at most ``N (N - 1) / 2`` matchgates, and each compiles into two ``cz``. Beyond 14
    qubits the circuit is exact up to a global phase.
    """
    hamiltonian, width = as_pauli_sum(gate.hamiltonian), gate.num_qubits
    content = majorana_content(hamiltonian.paulis)
    orders = content.sum(axis=1)
    if np.abs(gate.time * hamiltonian.coeffs[(orders != 0) & (orders != 2)]).sum() > 1e-10:
        return None

    from openfermion import givens_decomposition_square

    modes, quadratic = majorana_products(width, 1), hamiltonian[orders == 2]
    p, q = np.nonzero(content[orders == 2])[1].reshape(-1, 2).T
    couplings = np.zeros((2 * width, 2 * width))
    if len(p):  # H = Σ couplings[p, q] i m_p m_q
        signs = SparsePauliOp(1j * modes[p].dot(modes[q])).coeffs
        couplings[p, q] = (quadratic.coeffs * signs).real
    rotation = scipy.linalg.expm(2 * gate.time * (couplings - couplings.T))
    layers, diagonal = givens_decomposition_square(rotation, always_insert=True)

    # Each rotation of layer k zeroes entry (row, column). Rotations for two rows on the same pair
    # of qubits commute with those between them, so this order merges them into one matchgate.
    rotations = []
    for k, layer in enumerate(layers):
        for _, column, angle, _ in layer:
            row = (column + k + 1) // 2 - width
            rotations.append((row // 2, -((column - 1 - row % 2) // 2), row, -column, angle))
    circuit = QuantumCircuit(width)
    for *_, negated, angle in sorted(rotations):
        qubit, within = divmod(-negated, 2)
        if within:
            circuit.rz(angle, qubit)
        elif abs(angle) > 1e-12:
            circuit.rxx(angle, qubit - 1, qubit)
    for mode in np.flatnonzero(diagonal < 0):  # an even number: their product flips just them
        for letter, qubit in zip(modes[int(mode)].to_label()[::-1], range(width), strict=True):
            if letter != "I":
                getattr(circuit, letter.lower())(qubit)

    if width <= _WIDEST_PHASE:
        start = Statevector.from_int(0, 2**width).data
        exponent = -1j * gate.time * hamiltonian.to_matrix(sparse=True)
        exact = scipy.sparse.linalg.expm_multiply(exponent, start)
        circuit.global_phase = np.angle(np.vdot(Statevector(circuit).data, exact))
    return circuit
