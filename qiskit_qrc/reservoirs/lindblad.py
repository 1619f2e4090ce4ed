"""A dissipative reservoir whose input enters the Hamiltonian."""

from __future__ import annotations

from collections.abc import Sequence

from qiskit.circuit import QuantumCircuit

from .._checks import check_integer, check_real
from ..circuits import LindbladEvolution
from ..hamiltonians.convert import OperatorLike
from .base import Reservoir, input_parameters, repr_without_matrices
from .observables import ObservablesLike


class LindbladReservoir(Reservoir):
    """A reservoir that follows a Lindblad master equation, with the input in the Hamiltonian.

    ``dρ/dt = -i [H + u D, ρ] + Σ_j (L_j ρ L_j† - {L_j† L_j, ρ} / 2)``

    Each input ``u`` is held constant for ``time``. The state starts as ``|0…0>``, and no qubit is
    reset. Without jump operators the initial state is never forgotten; give the backend a
    ``window`` in that case.

    Operators may be OpenFermion's or QuTiP's (mode or subsystem j becomes qubit j),
    ``SparsePauliOp``, Pauli labels, or matrices in Qiskit's qubit order. ``Qobj.full()`` has the
    reverse order, so pass the ``Qobj`` itself. QuTiP's ``sigmam()`` decays to ``|1>``.

    Args:
        hamiltonian: ``H``, or ``None`` for zero.
        drive: The Hermitian operator ``D``, or a list with one for each input channel.
        jumps: The jump operators ``L_j``, each multiplied by the square root of its rate.
        time: The evolution time between inputs, with ``ħ = 1``.
        observables: The operators read; see :func:`~qiskit_qrc.reservoirs.resolve_observables`.
        virtual_nodes: The number of evenly spaced readouts in each step.

    Examples:
        A driven qubit that decays to ``|0>`` at the rate 0.25:

        >>> import numpy as np
        >>> import qiskit_qrc as qrc
        >>> decay = np.sqrt(0.25) * np.array([[0, 1], [0, 0]])
        >>> reservoir = qrc.LindbladReservoir("Z", "X", jumps=[decay], observables="z")
        >>> qrc.DirectBackend().run(reservoir, [0.0, 1.0]).features.round(2).tolist()
        [[1.0], [0.13]]
    """

    def __init__(
        self,
        hamiltonian: OperatorLike | None,
        drive: OperatorLike | Sequence[OperatorLike],
        jumps: Sequence[OperatorLike] = (),
        time: float = 1.0,
        *,
        observables: ObservablesLike = "z_zz",
        virtual_nodes: int = 1,
    ) -> None:
        self.hamiltonian = hamiltonian
        self.drive = drive
        self.jumps = jumps
        self.time = time
        self.observables = observables
        self.virtual_nodes = virtual_nodes
        self.validate()

    def __repr__(self, N_CHAR_MAX: int = 700) -> str:
        return repr_without_matrices(self, N_CHAR_MAX)

    @property
    def num_qubits(self) -> int:  # type: ignore[override]
        """The largest number of qubits that any of the operators acts on."""
        return self.flat_step().num_qubits

    def validate(self) -> None:
        """Raise ``ValueError`` if a parameter is invalid."""
        check_real("time", self.time)
        if isinstance(self.hamiltonian, list | tuple) and any(map(_is_term, self.hamiltonian)):
            raise ValueError(
                "hamiltonian must be one constant operator. For QuTiP's [H, [D, u]], pass "
                "hamiltonian=H and drive=D, and run the reservoir on the values of u."
            )
        super().validate()

    def step(self, fraction: float = 1.0) -> QuantumCircuit:
        """Return the evolution for one input, or ``fraction`` of it, as one instruction."""
        drives = self.drive if isinstance(self.drive, list | tuple) else [self.drive]
        if (
            drives
            and isinstance(drives[0], list)
            and not any(isinstance(r, list) for r in drives[0])
        ):
            drives = [self.drive]  # the rows of one matrix
        inputs = input_parameters(check_integer("The number of drives", len(drives)))
        pairs = list(zip(inputs, drives, strict=True))
        time = check_real("fraction", fraction, 0) * self.time
        evolution = LindbladEvolution(self.hamiltonian, time, pairs, self.jumps)
        circuit = QuantumCircuit(evolution.num_qubits, name="step")
        circuit.append(evolution, circuit.qubits, copy=False)
        return circuit


def _is_term(entry: object) -> bool:
    """Whether this is a ``Qobj`` or a ``[Qobj, coefficient]`` pair, and not a matrix's row."""
    first = entry[0] if isinstance(entry, list | tuple) and entry else entry
    return hasattr(first, "isoper")
