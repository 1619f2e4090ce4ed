"""Reservoirs that evolve under a fixed Hamiltonian."""

from __future__ import annotations

from abc import abstractmethod
from typing import Any, Self

import joblib
from qiskit.circuit import QuantumCircuit
from qiskit.quantum_info import SparsePauliOp

from .._checks import check_real
from ..circuits import EvolutionGate
from ..circuits.encoding import EncodingLike
from ..hamiltonians import Hamiltonian, as_hamiltonian, as_pauli_sum, count_qubits
from ..hamiltonians.convert import OperatorLike
from .base import Reservoir, repr_without_matrices
from .observables import ObservablesLike


class HamiltonianFamily(Reservoir):
    """Base class of reservoirs with ``U = exp(-i H time)``. Subclasses define ``_hamiltonian``."""

    time: float

    @abstractmethod
    def _hamiltonian(self) -> Hamiltonian:
        """Return ``H``, in any form that :class:`HamiltonianReservoir` takes."""

    def validate(self) -> None:
        """Raise ``ValueError`` if a parameter is invalid."""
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
    """A reservoir that resets the input qubits, encodes the input, and applies ``exp(-i H time)``.

    The number of qubits is that of ``H``. For an input that enters the Hamiltonian, or for
    dissipation, use :class:`LindbladReservoir`.

    Args:
        hamiltonian: An OpenFermion or QuTiP operator (mode or subsystem j becomes qubit j), a
            ``SparsePauliOp``, or a dense or sparse matrix in Qiskit's qubit order. OpenFermion's
            and QuTiP's matrices have the reverse order, so pass their operators.
        time: The evolution time between inputs, with ``ħ = 1``.
        observables: The operators read; see :func:`~qiskit_qrc.reservoirs.resolve_observables`.
        encoding: How an input sets the state of an input qubit; see :class:`Reservoir`.
        input_qubits: The number of qubits, from qubit 0, that are reset and receive the input.
        virtual_nodes: The number of evenly spaced readouts in each step.

    Examples:
        >>> import qiskit_qrc as qrc
        >>> from qiskit.quantum_info import SparsePauliOp
        >>> hamiltonian = SparsePauliOp(["XX", "ZI", "IZ"], [1.0, 0.5, 0.3])
        >>> reservoir = qrc.HamiltonianReservoir(hamiltonian, time=1.0)
        >>> result = qrc.DirectBackend().run(reservoir, [0.2, 0.7])
        >>> result.feature_names, result.features.shape
        (('Z0', 'Z1', 'Z0Z1'), (2, 3))
    """

    def __init__(
        self,
        hamiltonian: OperatorLike,
        time: float = 2.0,
        *,
        observables: ObservablesLike = "z_zz",
        encoding: EncodingLike = "amplitude",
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

    def __repr__(self, N_CHAR_MAX: int = 700) -> str:
        return repr_without_matrices(self, N_CHAR_MAX)

    @property
    def num_qubits(self) -> int:  # type: ignore[override]
        """The number of qubits that the Hamiltonian acts on."""
        return count_qubits(self._converted[1])

    def validate(self) -> None:
        """Raise ``ValueError`` if a parameter is invalid."""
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
