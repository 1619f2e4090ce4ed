"""The Sachdev-Ye-Kitaev reservoir, between free fermions (SYK2) and chaos (SYK4)."""

from __future__ import annotations

from .._checks import check_integer, check_real
from ..circuits.encoding import EncodingLike
from ..hamiltonians import Hamiltonian, syk
from .hamiltonian import HamiltonianFamily
from .observables import ObservablesLike


class SYKReservoir(HamiltonianFamily):
    """The Sachdev-Ye-Kitaev model ``H = cos θ H2 + sin θ H4``, with ``g = tan θ`` (Eq. 12).

    ``H2`` and ``H4`` are random quadratic and quartic forms of ``2N`` Majorana operators; see
    :func:`~qiskit_qrc.hamiltonians.syk`.

    Args:
        num_qubits: The number of qubits ``N``.
        g: The strength of the quartic term. 0 is free fermions and ``inf`` is chaotic SYK4.
        time: The evolution time between inputs.
        seed: Seeds the couplings, which do not depend on ``g`` or ``time``.
        observables: The operators read; see :func:`~qiskit_qrc.reservoirs.resolve_observables`.
        encoding: How an input sets the state of an input qubit; see :class:`Reservoir`.
        input_qubits: The number of qubits, from qubit 0, that are reset and receive the input.
        virtual_nodes: The number of evenly spaced readouts in each step.

    Examples:
        >>> import qiskit_qrc as qrc
        >>> reservoir = qrc.SYKReservoir(num_qubits=3, g=0.2, time=2.0, seed=0)
        >>> result = qrc.DirectBackend().run(reservoir, [0.1, 0.5, 0.9])
        >>> result.features.shape, result.feature_names[:2]
        ((3, 15), ('i*m0*m1', 'i*m0*m2'))
    """

    def __init__(
        self,
        num_qubits: int = 6,
        g: float = 0.2,
        time: float = 2.0,
        *,
        seed: int = 0,
        observables: ObservablesLike = "bilinears",
        encoding: EncodingLike = "amplitude",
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
        """Raise ``ValueError`` if a parameter is invalid."""
        check_integer("num_qubits", self.num_qubits, 2)
        check_real("g", self.g, allow_infinity=True)
        super().validate()

    def _hamiltonian(self) -> Hamiltonian:
        return syk(self.num_qubits, self.g, seed=self.seed)
