"""A reservoir whose angles were trained."""

from __future__ import annotations

from collections.abc import Sequence

from qiskit.circuit import QuantumCircuit
from qiskit.quantum_info import SparsePauliOp

from ..circuits import EvolutionGate
from ..hamiltonians import as_pauli_sum
from .base import Reservoir, Wiring
from .circuit import check_given
from .observables import ObservablesLike
from .step import unshared


class DesignedReservoir(Reservoir):
    """The reservoir that :func:`~qiskit_qrc.analysis.design` returns, with trained gate angles.

    Args:
        steps: The step's circuit up to each virtual node. The last is the whole step.
        inputs: The names of the input parameters, one for each channel.
        observables: The operators read; see :func:`~qiskit_qrc.reservoirs.resolve_observables`.
        leak: The leak rate, as in :class:`StepReservoir`.
        mixing_seed: Seeds the linear map that an estimator applies if the data has more channels
            than the step has inputs.
    """

    def __init__(
        self,
        steps: Sequence[QuantumCircuit],
        inputs: Sequence[str],
        observables: ObservablesLike = "z_zz",
        *,
        leak: float = 1.0,
        mixing_seed: int = 0,
    ) -> None:
        self.steps = steps
        self.inputs = inputs
        self.observables = observables
        self.leak = leak
        self.mixing_seed = mixing_seed
        self.validate()

    @property
    def num_qubits(self) -> int:  # type: ignore[override]
        """The number of qubits of the step."""
        return int(self.steps[-1].num_qubits)

    @property
    def virtual_nodes(self) -> int:  # type: ignore[override]
        """The number of readouts in a step."""
        return len(self.steps)

    @property
    def seed(self) -> int:
        """The ``mixing_seed``. It is read-only, since the trained angles are fixed."""
        return self.mixing_seed

    def validate(self) -> None:
        """Raise ``ValueError`` unless ``steps`` is a list of valid step circuits."""
        if not isinstance(self.steps, list | tuple) or not self.steps:
            raise ValueError(f"steps must be a list of circuits, got {self.steps!r:.80}.")
        for step in self.steps:
            check_given("Each of steps", step)
        super().validate()

    def step(self, fraction: float = 1.0) -> QuantumCircuit:
        """Return a copy of the step, or of its part up to a virtual node."""
        if fraction not in self.fractions:
            raise ValueError(f"fraction must be one of {self.fractions}, got {fraction!r}.")
        return unshared(self.steps[self.fractions.index(fraction)])

    def wiring(self) -> Wiring:
        """Return the inputs and the leak."""
        return Wiring(self.inputs, None, self.leak)

    def hamiltonian_operator(self) -> SparsePauliOp:
        """Return ``H`` as a sum of Pauli strings, if the step has exactly one Hamiltonian."""
        gates = [i.operation for i in self.steps[-1] if isinstance(i.operation, EvolutionGate)]
        if len(gates) != 1:
            raise ValueError(f"The step has {len(gates)} Hamiltonians, not one. See its step().")
        return as_pauli_sum(gates[0].hamiltonian)

    def __repr__(self, N_CHAR_MAX: int = 700) -> str:
        summary = f"<{self.num_qubits} qubits, {len(self.steps[-1])} instructions>"
        return f"DesignedReservoir({summary}, observables={self.observables!r:.80})"
