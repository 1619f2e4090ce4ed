"""The transverse-field Ising reservoir that most of the literature uses."""

from __future__ import annotations

from .._checks import check_real
from ..circuits.encoding import EncodingLike
from ..hamiltonians import Hamiltonian, ising
from .hamiltonian import HamiltonianFamily
from .observables import ObservablesLike


class IsingReservoir(HamiltonianFamily):
    """The fully connected Ising model ``H = Σ_(i<j) J_ij X_i X_j + Σ_i h_i Z_i``.

    Args:
        num_qubits: The number of spins.
        time: The evolution time between inputs.
        seed: Seeds the couplings and the disorder.
        coupling: ``J_ij`` is uniform between ``±coupling / 2``.
        field: The mean transverse field.
        disorder: ``h_i`` is uniform between ``field ± disorder``.
        observables: The operators read; see :func:`~qiskit_qrc.reservoirs.resolve_observables`.
        encoding: How an input sets the state of an input qubit; see :class:`Reservoir`.
        input_qubits: The number of qubits, from qubit 0, that are reset and receive the input.
        virtual_nodes: The number of evenly spaced readouts in each step.

    Examples:
        >>> import qiskit_qrc as qrc
        >>> qrc.IsingReservoir(num_qubits=2, observables="z", virtual_nodes=2).feature_names
        ('Z0@1/2', 'Z1@1/2', 'Z0@2/2', 'Z1@2/2')
    """

    def __init__(
        self,
        num_qubits: int = 6,
        time: float = 1.0,
        *,
        seed: int = 0,
        coupling: float = 1.0,
        field: float = 1.0,
        disorder: float = 0.0,
        observables: ObservablesLike = "z_zz",
        encoding: EncodingLike = "amplitude",
        input_qubits: int = 1,
        virtual_nodes: int = 1,
    ) -> None:
        self.num_qubits = num_qubits
        self.time = time
        self.seed = seed
        self.coupling = coupling
        self.field = field
        self.disorder = disorder
        self.observables = observables
        self.encoding = encoding
        self.input_qubits = input_qubits
        self.virtual_nodes = virtual_nodes
        self.validate()

    def validate(self) -> None:
        """Raise ``ValueError`` if a parameter is invalid."""
        check_real("coupling", self.coupling)
        check_real("field", self.field)
        check_real("disorder", self.disorder, 0)
        super().validate()

    def _hamiltonian(self) -> Hamiltonian:
        return ising(
            self.num_qubits,
            coupling=self.coupling,
            field=self.field,
            disorder=self.disorder,
            seed=self.seed,
        )
