"""Exact Hamiltonian evolution as a gate."""

from __future__ import annotations

import hashlib
from typing import Any, TypeAlias

import numpy as np
from qiskit.circuit import Gate, QuantumCircuit
from qiskit.circuit.library import UnitaryGate
from qiskit.quantum_info import Operator, SparsePauliOp

from .._checks import check_real
from .._resources import cached, require_memory
from .._typing import ComplexArray, RealArray
from ..hamiltonians import Hamiltonian, as_hamiltonian, as_matrix, count_qubits
from ..hamiltonians.convert import OperatorLike

_Sector: TypeAlias = tuple[np.ndarray, RealArray, ComplexArray]


class EvolutionGate(Gate):  # type: ignore[misc]
    """``exp(-i H t)``, which stays exact through ``transpile``, QPY and OpenQASM.

    Qiskit's ``PauliEvolutionGate`` becomes a single Trotter step when it is transpiled. This gate
    is defined by its matrix instead, which is built on first use.

    Args:
        hamiltonian: An OpenFermion operator, a ``SparsePauliOp`` or a matrix, in Qiskit's order.
        time: The evolution time ``t``. It cannot be a ``Parameter``.
        label: A label for drawings and noise models.

    Examples:
        >>> from qiskit.quantum_info import SparsePauliOp
        >>> from qiskit_qrc.circuits import EvolutionGate
        >>> gate = EvolutionGate(SparsePauliOp(["X", "Z"], [3, 4]), time=0.1)
        >>> gate.spectrum()[0].round(6).tolist()
        [-5.0, 5.0]
    """

    def __init__(self, hamiltonian: OperatorLike, time: float, label: str | None = None) -> None:
        if not isinstance(label, str | None):
            raise ValueError(f"label must be text or None, got {label!r:.80}.")
        self.hamiltonian: Hamiltonian = as_hamiltonian(hamiltonian)
        self._digest = _digest(self.hamiltonian)
        super().__init__(
            "qrc_evolution", count_qubits(self.hamiltonian), [check_real("time", time)], label=label
        )

    @property
    def time(self) -> float:
        """The evolution time."""
        return float(self.params[0])

    def spectrum(self) -> tuple[RealArray, ComplexArray]:
        """Return the ascending energies, and the eigenvectors as columns in Qiskit's order."""
        sectors, size = self._sectors(), 2**self.num_qubits
        energies, vectors = np.empty(size), np.zeros((size, size), dtype=complex)
        for states, levels, basis in sectors:
            energies[states], vectors[np.ix_(states, states)] = levels, basis
        order = np.argsort(energies)
        return energies[order], vectors[:, order]

    def inverse(self, annotated: bool = False) -> EvolutionGate:
        """Return the evolution for time ``-t``."""
        return EvolutionGate(self.hamiltonian, -self.time)

    def _sectors(self) -> list[_Sector]:
        """Return each parity sector's basis states, energies and eigenvectors, cached by ``H``."""
        size = 16 * 4**self.num_qubits
        require_memory(6 * size, f"Exact evolution on {self.num_qubits} qubits")
        return cached(("spectrum", self._digest), size, self._diagonalise)

    def _diagonalise(self) -> list[_Sector]:
        matrix = as_matrix(self.hamiltonian)
        everything = np.arange(len(matrix))
        odd = np.bitwise_count(everything) % 2 == 1
        # If parity is conserved, diagonalising its two blocks takes a quarter of the time.
        parts = (
            [everything] if matrix[np.ix_(odd, ~odd)].any() else [everything[~odd], everything[odd]]
        )
        return [(states, *np.linalg.eigh(matrix[np.ix_(states, states)])) for states in parts]

    def _define(self) -> None:
        definition = QuantumCircuit(self.num_qubits)
        definition.append(UnitaryGate(self.to_matrix(), check_input=False), definition.qubits)
        self.definition = definition

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> ComplexArray:
        sectors = self._sectors()
        unitary = np.zeros((2**self.num_qubits,) * 2, dtype=complex)
        for states, energies, vectors in sectors:
            phases = np.exp(-1j * self.time * energies)
            unitary[np.ix_(states, states)] = (vectors * phases) @ vectors.conj().T
        return np.asarray(unitary, dtype=dtype)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, EvolutionGate):
            return False
        return (self._digest, self.time) == (other._digest, other.time)


def circuit_unitary(circuit: QuantumCircuit) -> ComplexArray:
    """Return ``Operator(circuit).data``. Raise ``MemoryError`` if it would not fit in memory."""
    if not isinstance(circuit, QuantumCircuit):
        raise ValueError(f"circuit must be a QuantumCircuit, got {circuit!r:.80}.")
    width = circuit.num_qubits
    require_memory(64 * 4**width, f"A unitary on {width} qubits")
    if len(circuit) == 1 and list(circuit[0].qubits) == circuit.qubits:
        # Operator(circuit) would multiply the one matrix by the identity, at cubic cost.
        phase = np.exp(1j * float(circuit.global_phase))
        return np.asarray(phase * Operator(circuit[0].operation).data)
    return np.asarray(Operator(circuit).data)


def _digest(hamiltonian: Hamiltonian) -> tuple[int, bytes]:
    parts = (
        (hamiltonian.paulis.x, hamiltonian.paulis.z, hamiltonian.coeffs)
        if isinstance(hamiltonian, SparsePauliOp)
        else (hamiltonian,)
    )
    digest = hashlib.sha256()
    for part in parts:
        digest.update(np.ascontiguousarray(part).data)
    return count_qubits(hamiltonian), digest.digest()
