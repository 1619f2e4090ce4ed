"""Slow, literal routes to the library's numbers. They share no code with its backends."""

import numpy as np
from qiskit import QuantumCircuit
from qiskit.quantum_info import DensityMatrix, Kraus, Operator, Pauli

import qiskit_qrc as qrc

FAMILIES = ["syk", "gue", "ising", "brickwork", "hamiltonian", "circuit"]


class PhaseEncodingGate(qrc.circuits.EncodingGate):
    """An encoding with complex states, as a user would add it."""

    gate_name = "phase_encoding"

    def _define(self):
        self.definition = QuantumCircuit(1)
        self.definition.ry(1 + self.params[0], 0)
        self.definition.p(3 * self.params[0], 0)

    @classmethod
    def states(cls, values):
        half = (1 + values) / 2
        return np.stack([np.cos(half), np.exp(3j * values) * np.sin(half)], axis=-1)


def make_reservoir(family, num_qubits, **options):
    """Return a generic member of a family."""
    if family == "hamiltonian":
        real, imaginary = np.random.default_rng(3).normal(size=(2, 2**num_qubits, 2**num_qubits))
        matrix = (real + 1j * imaginary) / 2 ** (num_qubits / 2)
        return qrc.HamiltonianReservoir(matrix + matrix.conj().T, 0.7, **options)
    if family == "circuit":
        circuit = QuantumCircuit(num_qubits)
        for qubit, angles in enumerate(np.random.default_rng(4).uniform(0, 3, (num_qubits, 4))):
            circuit.u(*angles[:3], qubit)
            circuit.crx(angles[3], qubit, (qubit + 1) % num_qubits)
        return qrc.CircuitReservoir(circuit, **options)
    kind = {
        "syk": qrc.SYKReservoir,
        "gue": qrc.GUEReservoir,
        "ising": qrc.IsingReservoir,
        "brickwork": qrc.BrickworkReservoir,
    }[family]
    return kind(num_qubits, seed=1, **options)


def majorana(num_qubits, index):
    """Return the matrix of m[index], written out as the Jordan-Wigner string."""
    qubit = index // 2
    return Pauli("I" * (num_qubits - qubit - 1) + "XY"[index % 2] + "Z" * qubit).to_matrix()


def circuit_features(reservoir, inputs, noise=None):
    """Return the features that Qiskit's DensityMatrix gives for reservoir.circuit."""
    operators = [Operator(operator) for operator in reservoir.readout().operators]
    state = DensityMatrix.from_label("0" * reservoir.num_qubits)
    rows = []
    for row in np.reshape(inputs, (len(inputs), 1, -1)):
        nodes = [state.evolve(reservoir.circuit(row, fraction=f)) for f in reservoir.fractions]
        for qubit in range(0 if noise is None else reservoir.num_qubits):
            nodes = [node.evolve(Kraus(noise), [qubit]) for node in nodes]
        rows.append([np.vdot(o.data, node.data).real for node in nodes for o in operators])
        state = nodes[-1]
    return np.array(rows)


def loop_features(reservoir, inputs):
    """Return the features of Eqs. (1) and (2), for one amplitude-encoded input qubit."""
    unitary = Operator(reservoir.evolution()).data
    operators = np.array([o.to_matrix().conj().ravel() for o in reservoir.readout().operators])
    memory = np.zeros((len(unitary) // 2,) * 2)
    memory[0, 0] = 1
    rows = []
    for value in inputs:
        amplitudes = np.sqrt([1 - value, value])
        state = unitary @ np.kron(memory, np.outer(amplitudes, amplitudes)) @ unitary.conj().T
        rows.append((operators @ state.ravel()).real)
        memory = state[::2, ::2] + state[1::2, 1::2]
    return np.array(rows)
