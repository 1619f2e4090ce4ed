"""The SYK2 to SYK4 crossover."""

from typing import Any

from .._checks import check_integer, check_real
from ..circuits import EncodingGate
from ..hamiltonians import Hamiltonian, syk
from .hamiltonian import HamiltonianFamily


class SYKReservoir(HamiltonianFamily):
    """The paper's reservoir: ``H = cos θ H2 + sin θ H4`` with ``g = tan θ`` (Eq. 12).

    Args:
        num_qubits: The number of qubits, which hold twice as many Majoranas.
        g: The strength of the quartic term. 0 is free fermions and ``inf`` is chaotic SYK4.
        time: The evolution time between inputs.
        seed: Picks the couplings, whatever ``g`` and ``time`` are.

    The other arguments are those of :class:`Reservoir`.
    """

    def __init__(
        self,
        num_qubits: int = 6,
        g: float = 0.2,
        time: float = 2.0,
        *,
        seed: int = 0,
        observables: Any = "bilinears",
        encoding: str | type[EncodingGate] = "amplitude",
        input_qubits: int = 1,
        virtual_nodes: int = 1,
    ) -> None:
        self.num_qubits = num_qubits
        self.g = g
        self.time = time
        self.seed = seed
        self.observables = observables
        self.encoding = encoding
        self.input_qubits = input_qubits
        self.virtual_nodes = virtual_nodes
        self.validate()

    def validate(self) -> None:
        """Raise ``ValueError`` if the parameters describe no reservoir."""
        check_integer("num_qubits", self.num_qubits, 2)
        check_real("g", self.g, allow_infinity=True)
        super().validate()

    def _hamiltonian(self) -> Hamiltonian:
        return syk(self.num_qubits, self.g, seed=self.seed)
