"""Evolution under an input-dependent Hamiltonian, with optional jump operators."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.linalg
from qiskit.circuit import Instruction, ParameterExpression, QuantumCircuit
from qiskit.circuit.library import UnitaryGate
from qiskit.quantum_info import SparsePauliOp

from .._checks import check_integer, check_real
from .._resources import require_memory
from .._typing import ComplexArray, RealArray
from ..hamiltonians import as_hamiltonian, as_matrix, as_operator, count_qubits
from ..hamiltonians.convert import OperatorLike


class LindbladEvolution(Instruction):  # type: ignore[misc]
    """An instruction that solves a Lindblad master equation exactly over a time ``t``.

    ``dρ/dt = -i [H + Σ_k v_k D_k, ρ] + Σ_j (L_j ρ L_j† - {L_j† L_j, ρ} / 2)``

    Use it in the step of a :class:`~qiskit_qrc.reservoirs.StepReservoir` to combine dissipation
    with resets, gates or measurements. Operators may be OpenFermion's or QuTiP's,
    ``SparsePauliOp``, Pauli labels, or matrices in Qiskit's qubit order.

    Args:
        hamiltonian: ``H``, or ``None`` for zero.
        time: The evolution time ``t``. It cannot be a ``Parameter``.
        drives: Pairs ``(v_k, D_k)`` of a number or a ``ParameterExpression``, and a Hermitian
            operator. The ``v_k`` are the instruction's ``params``.
        jumps: The jump operators ``L_j``, each multiplied by the square root of its rate. Without
            any, the evolution is unitary.
        num_qubits: The number of qubits; by default the largest that any operator acts on.
            OpenFermion operators are padded with identities.
        label: A label for drawings and noise models.

    Examples:
        >>> import numpy as np
        >>> from qiskit.quantum_info import DensityMatrix
        >>> from qiskit_qrc.circuits import LindbladEvolution
        >>> decay = LindbladEvolution(None, time=1.0, jumps=[np.array([[0, 1], [0, 0]])])
        >>> DensityMatrix.from_label("1").evolve(decay).probabilities().round(3).tolist()
        [0.632, 0.368]
    """

    def __init__(
        self,
        hamiltonian: OperatorLike | None,
        time: float,
        drives: Sequence[tuple[float | ParameterExpression, OperatorLike]] = (),
        jumps: Sequence[OperatorLike] = (),
        *,
        num_qubits: int | None = None,
        label: str | None = None,
    ) -> None:
        if not isinstance(label, str | None):
            raise ValueError(f"label must be text or None, got {label!r:.80}.")
        listed = isinstance(drives, list | tuple)
        if not listed or not all(isinstance(p, list | tuple) and len(p) == 2 for p in drives):
            raise ValueError(
                f"drives must be a list of (value, operator) pairs, got {drives!r:.80}."
            )
        if isinstance(jumps, np.ndarray) and jumps.ndim == 3:
            jumps = list(jumps)
        if not isinstance(jumps, list | tuple):
            raise ValueError(f"jumps must be a list of operators, got {jumps!r:.80}.")
        hermitian = {} if hamiltonian is None else {"The Hamiltonian": hamiltonian}
        hermitian |= {f"Drive {k}": drive for k, (_, drive) in enumerate(drives)}
        lossy = {f"Jump operator {j}": jump for j, jump in enumerate(jumps)}
        if num_qubits is None:
            named = (hermitian | lossy).items()
            widths = (count_qubits(as_operator(each, name=name)) for name, each in named)
            num_qubits = max(widths, default=1)
        zero = SparsePauliOp("I" * check_integer("num_qubits", num_qubits), 0)
        hermitian = {"The Hamiltonian": zero} | hermitian
        self.hamiltonian, *self.drives = (
            as_hamiltonian(each, num_qubits, name=name) for name, each in hermitian.items()
        )
        self.jumps = [
            as_operator(each, num_qubits, name=name).copy() for name, each in lossy.items()
        ]
        self.time = check_real("time", time, 0 if jumps else -np.inf)
        super().__init__("qrc_lindblad", num_qubits, 0, [v for v, _ in drives], label=label)

    def validate_parameter(self, parameter: Any) -> Any:
        """Check a drive's value, also when it is bound to a ``Parameter`` later."""
        if isinstance(parameter, ParameterExpression):
            if parameter.parameters:
                return parameter
            parameter = parameter.numeric()
        return check_real("A drive's value", parameter)

    def matrices(self) -> tuple[ComplexArray, ComplexArray, ComplexArray]:
        """Return ``H``, the stacked ``D_k`` and the stacked ``L_j``, as dense matrices."""
        size, operators = 2**self.num_qubits, [self.hamiltonian, *self.drives, *self.jumps]
        job = f"A Lindblad equation on {self.num_qubits} qubits"
        require_memory(16 * size**2 * (2 * len(operators) + 8), job)
        stack = np.array([as_matrix(each) for each in operators], dtype=complex)
        return stack[0], stack[1 : 1 + len(self.drives)], stack[1 + len(self.drives) :]

    def unitaries(self, values: RealArray) -> ComplexArray:
        """Return the evolution without its jumps, for ``values`` of shape ``(rows, drives)``."""
        hamiltonian, drives, _ = self.matrices()
        energies, vectors = np.linalg.eigh(hamiltonian + np.tensordot(values, drives, axes=1))
        return np.asarray(vectors * np.exp(-1j * self.time * energies)[:, None] @ vectors.conj().mT)

    def generators(self) -> ComplexArray:
        """Return the Liouvillian without drives, then that of each drive, on ``ρ.ravel()``."""
        require_memory(
            16 ** (self.num_qubits + 1) * (len(self.drives) + 10),
            f"The matrix of a Lindblad equation on {self.num_qubits} qubits",
            "Use fewer qubits, or DirectBackend, which needs no such matrix.",
        )
        hamiltonian, drives, jumps = self.matrices()
        damped = hamiltonian - 0.5j * np.sum(jumps.conj().mT @ jumps, axis=0)
        one = np.eye(len(hamiltonian))
        parts = np.array(
            [1j * (np.kron(one, h.conj()) - np.kron(h, one)) for h in (damped, *drives)]
        )
        for jump in jumps:
            parts[0] += np.kron(jump, jump.conj())
        return parts

    def superoperators(self, values: RealArray) -> ComplexArray:
        """Return the channel on ``ρ.ravel()``, for ``values`` of shape ``(rows, drives)``."""
        parts = self.time * self.generators()
        return np.asarray(scipy.linalg.expm(parts[0] + np.tensordot(values, parts[1:], axes=1)))

    def _define(self) -> None:
        if self.is_parameterized():
            return
        values, size = np.array([self.params], dtype=float), 2**self.num_qubits
        if self.jumps:
            # Qiskit's own conversion would drop the Kraus operators of weight below 1e-8.
            channel = self.superoperators(values).reshape([size] * 4)
            weights, vectors = np.linalg.eigh(channel.swapaxes(1, 2).reshape(size**2, -1))
            kept = weights > 1e-15
            kraus = (vectors[:, kept] * np.sqrt(weights[kept])).T.reshape(-1, size, size)
            operation = Instruction("kraus", self.num_qubits, 0, list(kraus))
        else:
            operation = UnitaryGate(self.unitaries(values)[0], check_input=False)
        definition = QuantumCircuit(self.num_qubits)
        definition.append(operation, definition.qubits)
        self.definition = definition
