"""Reservoirs that evolve under a fixed Hamiltonian."""

from abc import abstractmethod
from typing import Any, Self

import joblib
from qiskit.circuit import QuantumCircuit
from qiskit.quantum_info import SparsePauliOp

from .._checks import check_real
from ..circuits import EncodingGate, EvolutionGate
from ..hamiltonians import Hamiltonian, as_hamiltonian, as_pauli_sum, count_qubits
from .base import Reservoir


class HamiltonianFamily(Reservoir):
    """The base of families whose step is ``exp(-i H time)``. They implement ``_hamiltonian``."""

    time: float

    @abstractmethod
    def _hamiltonian(self) -> Hamiltonian:
        """Return ``H``, in any form that :class:`HamiltonianReservoir` takes."""

    def validate(self) -> None:
        """Raise ``ValueError`` if the parameters describe no reservoir."""
        check_real("time", self.time)
        super().validate()

    def evolution_gate(self, fraction: float = 1.0) -> EvolutionGate:
        """Return the gate for ``fraction`` of a step; its ``spectrum()`` is that of ``H``."""
        time = check_real("fraction", fraction) * check_real("time", self.time)
        return EvolutionGate(self._hamiltonian(), time)

    def hamiltonian_operator(self) -> SparsePauliOp:
        """Return ``H`` as a sum of Pauli strings, with qubit 0 as the last letter."""
        return as_pauli_sum(self._hamiltonian())

    def _evolution(self, fraction: float) -> QuantumCircuit:
        circuit = QuantumCircuit(self.num_qubits, name="evolution")
        circuit.append(self.evolution_gate(fraction), circuit.qubits, copy=False)
        return circuit


class HamiltonianReservoir(HamiltonianFamily):
    """A reservoir that evolves under your own Hamiltonian.

    Args:
        hamiltonian: An OpenFermion operator (mode j becomes qubit j), a ``SparsePauliOp``, or a
            matrix in Qiskit's qubit order. OpenFermion's own matrices have the reverse order, so
            pass its operator, not its matrix.
        time: The evolution time between inputs.

    The other arguments are those of :class:`Reservoir`. ``num_qubits`` is the Hamiltonian's width.
    """

    def __init__(
        self,
        hamiltonian: Any,
        time: float = 2.0,
        *,
        observables: Any = "z_zz",
        encoding: str | type[EncodingGate] = "amplitude",
        input_qubits: int = 1,
        virtual_nodes: int = 1,
    ) -> None:
        self.hamiltonian = hamiltonian
        self._converted: tuple[str, Hamiltonian] = "", None
        self.time = time
        self.observables = observables
        self.encoding = encoding
        self.input_qubits = input_qubits
        self.virtual_nodes = virtual_nodes
        self.validate()

    @property
    def num_qubits(self) -> int:  # type: ignore[override]
        """The number of qubits that the Hamiltonian acts on."""
        return count_qubits(self._converted[1])

    def validate(self) -> None:
        """Raise ``ValueError`` if the parameters describe no reservoir."""
        self._hamiltonian()
        super().validate()

    def set_params(self, **params: Any) -> Self:
        """Replace constructor arguments, and return the reservoir."""
        super().set_params(**params)
        self._hamiltonian()
        return self

    def _hamiltonian(self) -> Hamiltonian:
        # Converting is slow, so it is redone only if the operator was replaced or edited in place.
        digest = joblib.hash(self.hamiltonian)
        if digest != self._converted[0]:
            self._converted = digest, as_hamiltonian(self.hamiltonian)
        return self._converted[1]
