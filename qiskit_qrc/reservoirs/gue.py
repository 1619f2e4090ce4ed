"""The random-matrix reservoir."""

from typing import Any

from ..circuits import EncodingGate
from ..hamiltonians import Hamiltonian, gue_matrix
from .hamiltonian import HamiltonianFamily


class GUEReservoir(HamiltonianFamily):
    """A fully chaotic reservoir, with ``H`` from the Gaussian unitary ensemble (Eq. S34).

    Args:
        num_qubits: The number of qubits ``N``.
        time: The evolution time between inputs. Theorem 1 applies from ``2^(N/2)`` on.
        seed: Picks the Hamiltonian.

    The other arguments are those of :class:`Reservoir`.
    """

    def __init__(
        self,
        num_qubits: int = 6,
        time: float = 20.0,
        *,
        seed: int = 0,
        observables: Any = "z_zz",
        encoding: str | type[EncodingGate] = "amplitude",
        input_qubits: int = 1,
        virtual_nodes: int = 1,
    ) -> None:
        self.num_qubits = num_qubits
        self.time = time
        self.seed = seed
        self.observables = observables
        self.encoding = encoding
        self.input_qubits = input_qubits
        self.virtual_nodes = virtual_nodes
        self.validate()

    def _hamiltonian(self) -> Hamiltonian:
        return gue_matrix(self.num_qubits, seed=self.seed)
