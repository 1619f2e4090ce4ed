"""The transverse-field Ising reservoir that most of the literature uses."""

from typing import Any

from .._checks import check_real
from ..circuits import EncodingGate
from ..hamiltonians import Hamiltonian, ising
from .hamiltonian import HamiltonianFamily


class IsingReservoir(HamiltonianFamily):
    """The fully connected Ising model ``H = Σ_(i<j) J_ij X_i X_j + Σ_i h_i Z_i``.

    Args:
        num_qubits: The number of spins.
        time: The evolution time between inputs.
        seed: Picks the couplings and the disorder.
        coupling: ``J_ij`` is uniform on ``±coupling / 2``.
        field: The mean transverse field.
        disorder: ``h_i`` is uniform on ``field ± disorder``.

    The other arguments are those of :class:`Reservoir`.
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
        observables: Any = "z_zz",
        encoding: str | type[EncodingGate] = "amplitude",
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
        """Raise ``ValueError`` if the parameters describe no reservoir."""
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
