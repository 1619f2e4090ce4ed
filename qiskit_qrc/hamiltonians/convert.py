"""Convert operators to ``SparsePauliOp`` or dense matrices, in Qiskit's qubit order."""

from __future__ import annotations

import re
from numbers import Number
from typing import TYPE_CHECKING, Any, TypeAlias, Union

import numpy as np
import scipy.sparse
from numpy.typing import ArrayLike
from qiskit.quantum_info import Pauli, SparseObservable, SparsePauliOp

from .._checks import check_integer
from .._resources import require_memory
from .._typing import ComplexArray

if TYPE_CHECKING:
    from openfermion import MajoranaOperator, PolynomialTensor, SymbolicOperator

#: An operator as users pass it. ``ArrayLike`` covers dense matrices and Pauli labels. QuTiP's
#: ``Qobj`` is accepted too, but has no type annotations.
OperatorLike: TypeAlias = Union[
    SparsePauliOp,
    SparseObservable,
    Pauli,
    "SymbolicOperator",
    "MajoranaOperator",
    "PolynomialTensor",
    scipy.sparse.sparray,
    scipy.sparse.spmatrix,
    ArrayLike,
]
#: A converted operator. A matrix stays a matrix, since its 4^N Pauli terms would be larger.
Hamiltonian: TypeAlias = SparsePauliOp | ComplexArray


def from_openfermion(operator: Any, num_qubits: int | None = None) -> SparsePauliOp:
    """Return the Jordan-Wigner transform of an OpenFermion operator: mode j is qubit j."""
    import openfermion

    if isinstance(operator, openfermion.PolynomialTensor | openfermion.DiagonalCoulombHamiltonian):
        num_qubits = num_qubits or openfermion.count_qubits(operator)
        operator = openfermion.get_fermion_operator(operator)
    if isinstance(operator, openfermion.QubitOperator):
        terms = list(operator.terms.items())
    elif isinstance(operator, openfermion.FermionOperator | openfermion.MajoranaOperator):
        # Term by term at unit weight, since jordan_wigner drops coefficients below 1e-8.
        terms = [
            (string, weight * factor)
            for term, weight in operator.terms.items()
            for string, factor in openfermion.jordan_wigner(type(operator)(term)).terms.items()
        ]
    else:
        raise ValueError(
            f"A {type(operator).__name__} has no Jordan-Wigner transform. Pass OpenFermion's "
            "MajoranaOperator, FermionOperator or QubitOperator."
        )
    if not all(isinstance(weight, Number) for _, weight in terms):
        raise ValueError("The operator has symbolic coefficients; substitute numbers for them.")
    needed = 1 + max((qubit for string, _ in terms for qubit, _ in string), default=0)
    if num_qubits is not None and num_qubits < needed:
        raise ValueError(f"The operator acts on {needed} qubits, but num_qubits is {num_qubits}.")
    return SparsePauliOp.from_sparse_list(
        [
            ("".join(axis for _, axis in string), [qubit for qubit, _ in string], weight)
            for string, weight in terms
        ],
        num_qubits or needed,
    )


def _from_qutip(name: str, operator: Any) -> ComplexArray:
    """Return a ``Qobj``'s matrix with subsystem j as qubit j, which reverses the factors."""
    if not hasattr(operator, "full") or not operator.isoper:
        kind = operator.type if hasattr(operator, "full") else type(operator).__name__
        raise ValueError(f"{name} must be a constant operator, got a QuTiP {kind}.")
    width = len(operator.dims[0])
    if operator.dims != [[2] * width] * 2:
        raise ValueError(
            f"{name} must act on qubits, with dims=[[2] * N, [2] * N], got dims={operator.dims}. "
            "Build it with qutip.tensor, or pass its .full() if that is in Qiskit's qubit order."
        )
    require_memory(64 * 4**width, f"{name}, as a dense matrix,")
    return np.asarray(operator.permute(list(reversed(range(width)))).full(order="C"))


def _is_from(package: str, operator: object) -> bool:
    """Whether the operator's class, or a base of it, is from a package that we need not import."""
    return any(base.__module__.partition(".")[0] == package for base in type(operator).__mro__)


def as_operator(
    operator: OperatorLike, num_qubits: int | None = None, *, name: str = "The operator"
) -> Hamiltonian:
    """Return ``operator`` as a checked ``SparsePauliOp`` or matrix. It need not be Hermitian.

    Args:
        operator: An OpenFermion operator or a QuTiP ``Qobj`` (mode or subsystem j becomes qubit
            j), a ``SparsePauliOp``, a Pauli label, or a matrix in Qiskit's qubit order.
        num_qubits: The required number of qubits. An OpenFermion operator is padded with
            identities; any other must match.
        name: The operator's name in error messages.
    """
    if num_qubits is not None:
        check_integer("num_qubits", num_qubits, 0)
    if _is_from("openfermion", operator):
        operator = from_openfermion(operator, num_qubits)
    elif _is_from("qutip", operator):
        operator = _from_qutip(name, operator)
    elif isinstance(operator, SparseObservable):
        operator = SparsePauliOp.from_sparse_observable(operator)
    elif isinstance(operator, Pauli) or (isinstance(operator, str) and _is_label(operator)):
        operator = SparsePauliOp(operator)
    if isinstance(operator, SparsePauliOp):
        if operator.parameters:
            raise ValueError(f"{name} has unbound parameters; call assign_parameters first.")
        _check_numbers(name, operator.coeffs.astype(complex))
        operator = SparsePauliOp(operator.paulis, operator.coeffs.astype(complex))
        operator = operator.simplify(atol=0, rtol=0)
    else:
        operator = _qubit_matrix(name, operator)
    if num_qubits is not None and count_qubits(operator) != num_qubits:
        raise ValueError(
            f"{name} acts on {count_qubits(operator)} qubits, but the reservoir has "
            f"{num_qubits}. Give it the same width, with identities on the idle qubits."
        )
    return operator


def as_hamiltonian(
    operator: OperatorLike, num_qubits: int | None = None, *, name: str = "The Hamiltonian"
) -> Hamiltonian:
    """Return :func:`as_operator` of the same arguments, after checking that it is Hermitian.

    Examples:
        >>> from openfermion import FermionOperator
        >>> from qiskit_qrc.hamiltonians import as_hamiltonian
        >>> as_hamiltonian(FermionOperator("0^ 0"), num_qubits=2).to_list()
        [('II', (0.5+0j)), ('IZ', (-0.5+0j))]
    """
    operator = as_operator(operator, num_qubits, name=name)
    if not isinstance(operator, SparsePauliOp):
        unshifted = operator - np.diag(np.full(len(operator), operator[0, 0]))
        return _hermitian_part(name, operator, operator.conj().T, unshifted)
    acting = (operator.paulis.x | operator.paulis.z).any(axis=1)
    weights = operator.coeffs
    return SparsePauliOp(
        operator.paulis, _hermitian_part(name, weights, weights.conj(), acting * weights)
    )


def count_qubits(hamiltonian: Hamiltonian) -> int:
    """Return the number of qubits that ``hamiltonian`` acts on."""
    hamiltonian = _converted(hamiltonian)
    if isinstance(hamiltonian, SparsePauliOp):
        return int(hamiltonian.num_qubits)
    return len(hamiltonian).bit_length() - 1


def as_matrix(hamiltonian: Hamiltonian) -> ComplexArray:
    """Return the dense matrix, with qubit 0 as the last Kronecker factor, if it fits in memory."""
    hamiltonian = _converted(hamiltonian)
    if not isinstance(hamiltonian, SparsePauliOp):
        return hamiltonian
    width = hamiltonian.num_qubits
    require_memory(16 * 4**width, f"A dense matrix on {width} qubits")
    return np.asarray(hamiltonian.to_matrix())


def as_pauli_sum(hamiltonian: Hamiltonian) -> SparsePauliOp:
    """Return the Pauli expansion, with qubit 0 as the last letter and no small term dropped."""
    hamiltonian = _converted(hamiltonian)
    if isinstance(hamiltonian, SparsePauliOp):
        return hamiltonian
    width = count_qubits(hamiltonian)
    require_memory((64 + 4 * width) * 4**width, f"A Pauli expansion on {width} qubits")
    return SparsePauliOp.from_operator(hamiltonian, atol=0, rtol=0)


def _converted(operator: Any) -> Hamiltonian:
    is_matrix = isinstance(operator, np.ndarray) and operator.ndim == 2
    return (
        operator if is_matrix or isinstance(operator, SparsePauliOp) else as_hamiltonian(operator)
    )


def _is_label(text: str) -> bool:
    return re.fullmatch("[+-]?[IXYZ]+", text) is not None


def _qubit_matrix(name: str, operator: Any) -> ComplexArray:
    if scipy.sparse.issparse(operator):
        require_memory(64 * operator.shape[0] ** 2, f"{name}, as a dense matrix,")
        operator = operator.toarray()
    try:
        matrix = np.asarray(operator, dtype=complex)
    except (TypeError, ValueError):
        raise ValueError(
            f"{name} must be an OpenFermion operator, a QuTiP Qobj, a SparsePauliOp or a matrix, "
            f"got {operator!r:.80}."
        ) from None
    size = len(matrix) if matrix.ndim else 0
    if matrix.shape != (size, size) or size < 2 or size & (size - 1):
        raise ValueError(f"{name} must be a matrix of shape (2**N, 2**N), got {matrix.shape}.")
    _check_numbers(name, matrix)
    return matrix


def _check_numbers(name: str, entries: ComplexArray) -> None:
    if not np.isfinite(entries).all():
        raise ValueError(f"{name} has NaN or infinite entries.")


def _hermitian_part(
    name: str, entries: ComplexArray, adjoint: ComplexArray, unshifted: ComplexArray
) -> ComplexArray:
    # Relative, so that neither units nor an energy offset matter; loose enough for float32.
    excess = np.abs(entries - adjoint).max()
    if excess > 1e-6 * np.abs(unshifted).max() + 1e-14 * np.abs(entries).max():
        raise ValueError(
            f"{name} is not Hermitian: it differs from its adjoint by up to {excess:.3g}. Add the "
            "Hermitian conjugate; a product of two Majoranas needs a factor 1j."
        )
    return (entries + adjoint) / 2
