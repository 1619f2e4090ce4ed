"""Suzuki-Trotter approximation of Hamiltonian evolution, and its error."""

import math
from dataclasses import dataclass

import numpy as np
from qiskit.circuit import QuantumCircuit
from qiskit.circuit.library import PauliEvolutionGate
from qiskit.quantum_info import Operator
from qiskit.synthesis import SuzukiTrotter

from .._checks import check_integer
from ..hamiltonians import as_pauli_sum
from .evolution import EvolutionGate

#: Up to this many qubits the error is computed from matrices.
_WIDEST_EXACT = 7


@dataclass(frozen=True)
class ProductFormula:
    """A Suzuki-Trotter approximation of an :class:`EvolutionGate`.

    Args:
        order: The order of the formula: 1 or an even number.
        reps: The number of Trotter steps.

    Examples:
        >>> from qiskit.quantum_info import SparsePauliOp
        >>> from qiskit_qrc.circuits import EvolutionGate, ProductFormula
        >>> gate = EvolutionGate(SparsePauliOp(["XX", "ZI"]), time=1.0)
        >>> round(ProductFormula(order=2, reps=4).error(gate), 3)
        0.017
    """

    order: int = 2
    reps: int = 1

    def __post_init__(self) -> None:
        check_integer("reps", self.reps)
        if check_integer("order", self.order) > 1 and self.order % 2:
            raise ValueError(f"order must be 1 or even, got {self.order}.")

    def circuit(self, gate: EvolutionGate) -> QuantumCircuit:
        """Return the circuit that approximates ``gate``."""
        _check_gate(gate)
        evolution = PauliEvolutionGate(as_pauli_sum(gate.hamiltonian), gate.time)
        return SuzukiTrotter(int(self.order), int(self.reps)).synthesize(evolution)

    def error(self, gate: EvolutionGate) -> float:
        """Return the spectral norm of the difference from ``gate``; beyond 7 qubits, a bound on it.

        No Pauli expectation moves by more than twice this in one step.
        """
        _check_gate(gate)
        if gate.num_qubits <= _WIDEST_EXACT:
            piece = EvolutionGate(gate.hamiltonian, gate.time / self.reps)
            matrix = Operator(ProductFormula(self.order).circuit(piece)).power(int(self.reps)).data
            return float(np.linalg.norm(matrix - gate.to_matrix(), 2))
        # Both sides agree to this order in time, so their Taylor remainders bound the difference.
        size = abs(gate.time) * np.abs(as_pauli_sum(gate.hamiltonian).coeffs).sum() / self.reps
        stretch = math.prod(8 / (4 - 4 ** (1 / k)) - 1 for k in range(3, self.order, 2))
        remainders = size ** (self.order + 1) * (1 + stretch ** (self.order + 1))
        return min(2.0, float(self.reps * remainders / math.factorial(self.order + 1)))


def _check_gate(gate: object) -> None:
    if not isinstance(gate, EvolutionGate):
        raise ValueError(
            "gate must be an EvolutionGate, such as a Hamiltonian reservoir's evolution_gate(), "
            f"got {type(gate).__name__}."
        )
