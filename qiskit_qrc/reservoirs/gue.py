"""The random-matrix reservoir."""

from __future__ import annotations

from ..circuits.encoding import EncodingLike
from ..hamiltonians import Hamiltonian, gue_matrix
from .hamiltonian import HamiltonianFamily
from .observables import ObservablesLike


class GUEReservoir(HamiltonianFamily):
    """A fully chaotic reservoir, with ``H`` from the Gaussian unitary ensemble (Eq. S34).

    For large ``N``, the spectrum of ``H`` fills [-2, 2].

    Args:
        num_qubits: The number of qubits ``N``.
        time: The evolution time between inputs. The bound on the memory of Theorem 1 applies for
            ``time ≥ 2^(N/2)``.
        seed: Seeds the Hamiltonian.
        observables: The operators read; see :func:`~qiskit_qrc.reservoirs.resolve_observables`.
        encoding: How an input sets the state of an input qubit; see :class:`Reservoir`.
        input_qubits: The number of qubits, from qubit 0, that are reset and receive the input.
        virtual_nodes: The number of evenly spaced readouts in each step.

    Examples:
        >>> import qiskit_qrc as qrc
        >>> reservoir = qrc.GUEReservoir(num_qubits=3, time=8.0)
        >>> qrc.DirectBackend().run(reservoir, [0.1, 0.9]).features.shape
        (2, 6)
    """

    def __init__(
        self,
        num_qubits: int = 6,
        time: float = 20.0,
        *,
        seed: int = 0,
        observables: ObservablesLike = "z_zz",
        encoding: EncodingLike = "amplitude",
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
