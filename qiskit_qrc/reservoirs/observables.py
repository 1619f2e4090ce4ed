"""A reservoir's observables: named Hermitian operators, as sums of Pauli strings."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence, ValuesView
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property, lru_cache
from itertools import combinations, product
from typing import Any, TypeAlias, cast

import numpy as np
import scipy.linalg
import scipy.sparse
from qiskit.quantum_info import Pauli, PauliList, SparsePauliOp

from .._checks import as_floats, check_integer
from .._resources import require_memory
from .._typing import ComplexArray, RealArray
from ..hamiltonians import as_hamiltonian, as_pauli_sum, majorana_products
from ..hamiltonians.convert import OperatorLike

#: The name of a set such as ``"z_zz"``, or operators; see :func:`resolve_observables`.
ObservablesLike: TypeAlias = OperatorLike | Sequence[OperatorLike] | Mapping[str, OperatorLike]

_NAMED_SETS = re.compile(
    r"bilinears|z|memory_z|z_zz|z_strings|probabilities|measured|paulis_[1-9]\d*"
)
#: Far more features than a readout can be fitted to, and still few enough to list in seconds.
_MOST_FEATURES = 4_000_000


@dataclass(frozen=True, eq=False)
class Observables:
    """Observables ``O_i = Σ_j weights[i, j] paulis[j]``.

    Backends measure the Pauli strings, and :meth:`combine` forms the observables from them.

    Attributes:
        names: A distinct, readable name for each observable.
        paulis: The distinct Hermitian Pauli strings. They may carry a minus sign.
        weights: A real sparse matrix of shape ``(observables, strings)``.
        share_shots: Whether all strings are estimated from the same shots. They are then all the
            products of Z on some qubits, in binary order. Otherwise each is sampled independently.
        measured: Whether they are the parities of the step's own measurements.
    """

    names: tuple[str, ...]
    paulis: PauliList
    weights: scipy.sparse.csr_array
    share_shots: bool = False
    measured: bool = False

    def __len__(self) -> int:
        return len(self.names)

    @property
    def operators(self) -> list[SparsePauliOp]:
        """The observables, in the order of :attr:`names`."""
        rows = (self.weights[[i]] for i in range(len(self)))
        return [SparsePauliOp(self.paulis[row.indices], row.data) for row in rows]

    def combine(self, values: RealArray) -> RealArray:
        """Turn values of the strings (last axis, node by node) into values of the observables."""
        if self.are_the_strings:
            return values
        values = as_floats("values", values)
        if not values.ndim or values.shape[-1] % len(self.paulis):
            raise ValueError(
                f"values must have the {len(self.paulis)} strings of each node on its last axis, "
                f"got shape {values.shape}."
            )
        combined = values.reshape(-1, len(self.paulis)) @ self.weights.T
        return np.asarray(combined).reshape(*values.shape[:-1], -1)

    @cached_property
    def are_the_strings(self) -> bool:
        """Whether ``weights`` is the identity, so that observable i is Pauli string i."""
        identity = scipy.sparse.eye_array(len(self))
        return bool(self.weights.shape == identity.shape and (self.weights != identity).nnz == 0)


def pauli_entries(paulis: PauliList, skip: int = 0) -> tuple[np.ndarray, ComplexArray]:
    """Return the column and value of the nonzero entry in each row of each Pauli string's matrix.

    The first ``skip`` qubits, on which the strings must be the identity, are left out.
    """
    x, z = paulis.x[:, skip:], paulis.z[:, skip:]
    bits = 1 << np.arange(x.shape[1])
    rows = np.arange(2 ** x.shape[1])
    phases = np.array([1, -1j, -1, 1j])[(paulis.phase + np.sum(x & z, axis=1)) % 4]
    signs = 1.0 - 2.0 * (np.bitwise_count(rows & (z @ bits)[:, None]) & 1)
    return rows ^ (x @ bits)[:, None], phases[:, None] * signs


def resolve_observables(
    observables: ObservablesLike, num_qubits: int, input_qubits: int = 1
) -> Observables:
    """Return the operators that a reservoir's ``observables=`` argument selects.

    ===================  ===============================================================
    ``"bilinears"``      all Majorana bilinears ``i m_p m_q``, in order of ``p < q``
    ``"z"``              Z on each qubit
    ``"memory_z"``       Z on each memory qubit
    ``"z_zz"``           Z on each qubit, then ZZ on each pair
    ``"z_strings"``      all products of Z; column ``s - 1`` has the qubits set in ``s``
    ``"probabilities"``  the probability of each bit string, in Qiskit's order
    ``"measured"``       the parities of the measured bits, ordered as ``"z_strings"``
    ``"paulis_2"``       all Pauli strings up to weight 2, or any other weight
    a list               Hermitian operators: Qiskit's, OpenFermion's, QuTiP's or matrices
    a dict               the same, under names of your own
    ===================  ===============================================================

    Args:
        observables: One of the above.
        num_qubits: The number of qubits.
        input_qubits: The number of input qubits. ``"measured"`` measures these, and
            ``"memory_z"`` leaves them out.

    Examples:
        >>> import qiskit_qrc as qrc
        >>> qrc.reservoirs.resolve_observables("z_zz", num_qubits=2).names
        ('Z0', 'Z1', 'Z0Z1')
        >>> qrc.reservoirs.resolve_observables(["XI", "ZY"], num_qubits=2).names
        ('X1', 'Y0Z1')
    """
    num_qubits = check_integer("num_qubits", num_qubits)
    input_qubits = check_integer("input_qubits", input_qubits)
    if isinstance(observables, str):
        check_set_name(observables)
        if observables == "measured":
            return _parities(observables, num_qubits, input_qubits)
        if observables in ("z_strings", "probabilities"):
            return _parities(observables, num_qubits, num_qubits)
        first = input_qubits if observables == "memory_z" else 0
        return named_set(observables, num_qubits, tuple(range(first, num_qubits)))
    if isinstance(observables, Mapping):
        given = list(observables.values())
    elif isinstance(observables, Sequence | ValuesView | PauliList) or _holds_labels(observables):
        given = list(cast(Iterable[Any], observables))
    else:
        given = [observables]
    if not given:
        raise ValueError("observables is empty; pass at least one operator.")
    operators = [
        as_pauli_sum(as_hamiltonian(operator, num_qubits, name=f"Observable {index}"))
        for index, operator in enumerate(given)
    ]
    names = observables if isinstance(observables, Mapping) else map(_describe, operators)
    return _from_operators(_distinct(map(str, names)), operators)


def _holds_labels(observables: Any) -> bool:
    return isinstance(observables, np.ndarray) and observables.ndim != 2


def check_set_name(name: str) -> None:
    """Raise ``ValueError`` unless ``name`` is a named set of observables. Builds nothing."""
    if not _NAMED_SETS.fullmatch(name):
        raise ValueError(
            "observables must be 'bilinears', 'z', 'memory_z', 'z_zz', 'z_strings', "
            "'probabilities', 'measured', 'paulis_<weight>' or a list of operators, got "
            f"{name!r}."
        )


def check_feature_count(count: int, cause: str, remedy: str) -> None:
    """Raise ``MemoryError``, naming ``cause`` and ``remedy``, if there are too many features."""
    if count > _MOST_FEATURES:
        raise MemoryError(
            f"{cause} gives {count:,} features, and the limit is {_MOST_FEATURES:,}: a readout "
            f"would need about {Decimal(8 * count**2) / 10**9:.3g} GB of memory for their "
            f"covariance. {remedy}"
        )


def _require_listing(count: int, name: str, num_qubits: int) -> None:
    cause = f"observables={name!r} on {num_qubits} qubits"
    remedy = "Use fewer qubits, or fewer observables, such as 'z' or 'paulis_2'."
    check_feature_count(count, cause, remedy)
    require_memory(count * (8 * num_qubits + 200), f"Listing {cause}", remedy)


@lru_cache(maxsize=32)
def _parities(name: str, num_qubits: int, read: int) -> Observables:
    """Return a set that is computed from Z measurements of the first ``read`` qubits."""
    _require_listing(2**read, name, num_qubits)
    strings = np.arange(name != "probabilities", 2**read)
    z = np.zeros((len(strings), num_qubits), dtype=bool)
    z[:, :read] = strings[:, None] >> np.arange(read) & 1
    if name == "probabilities":
        require_memory(32 * 4**read, f"The probabilities of {read} qubits", "Use 'z_strings'.")
        names = [f"p{string:0{read}b}" for string in strings]
        weights = scipy.sparse.csr_array(scipy.linalg.hadamard(2**read) / 2**read)
    else:
        letter = "c" if name == "measured" else "Z"
        names = ["".join(f"{letter}{qubit}" for qubit in np.flatnonzero(row)) for row in z]
        weights = scipy.sparse.eye_array(len(names), format="csr")
    paulis = PauliList.from_symplectic(z, np.zeros_like(z))
    return Observables(tuple(names), paulis, weights, True, name == "measured")


@lru_cache(maxsize=32)
def named_set(name: str, num_qubits: int, qubits: tuple[int, ...]) -> Observables:
    """Return the bilinears, or a set of Pauli strings of low weight on some of the qubits."""
    if name == "bilinears":
        _require_listing(math.comb(2 * num_qubits, 2), name, num_qubits)
        paulis = majorana_products(num_qubits, 2)
        names = [f"i*m{p}*m{q}" for p, q in combinations(range(2 * num_qubits), 2)]
    else:
        if not qubits:
            raise ValueError(
                "observables='memory_z' needs more qubits than input_qubits, or than are reset."
            )
        if name.startswith("paulis"):
            axes, weight = "XYZ", min(int(name.removeprefix("paulis_")), num_qubits)
        else:
            axes, weight = "Z", 2 if name == "z_zz" else 1
        sizes = range(1, weight + 1)
        count = sum(math.comb(len(qubits), size) * len(axes) ** size for size in sizes)
        _require_listing(count, name, num_qubits)
        x, z = np.zeros((2, count, num_qubits), dtype=bool)
        names = []
        for size in sizes:
            letters = np.array(list(product(axes, repeat=size)))
            flips, signs = letters != "Z", letters != "X"
            for support in combinations(qubits, size):
                rows = slice(len(names), len(names) + len(letters))
                x[rows, support], z[rows, support] = flips, signs
                factors = ([f"{axis}{qubit}" for axis in axes] for qubit in support)
                names += map("".join, product(*factors))
        paulis = PauliList.from_symplectic(z, x)
    return Observables(tuple(names), paulis, scipy.sparse.eye_array(len(names), format="csr"))


def _from_operators(names: tuple[str, ...], operators: list[SparsePauliOp]) -> Observables:
    terms = SparsePauliOp.sum(operators)
    columns: dict[str, int] = {}
    indices = [columns.setdefault(label, len(columns)) for label in terms.paulis.to_labels()]
    starts = np.cumsum([0, *map(len, operators)])
    weights = scipy.sparse.csr_array((terms.coeffs.real, indices, starts))
    return Observables(names, PauliList([Pauli(label) for label in columns]), weights)


def _string_name(letters: str, qubits: Iterable[int]) -> str:
    return "".join(f"{axis}{qubit}" for axis, qubit in zip(letters, qubits, strict=True)) or "I"


def _describe(operator: SparsePauliOp) -> str:
    """Return a name such as ``Z0Z2`` or ``0.5*X0-Z1``."""
    text = ""
    for letters, qubits, weight in operator[:3].to_sparse_list():
        factor = "" if abs(weight.real) == 1 else f"{abs(weight.real):.3g}*"
        text += ("-" if weight.real < 0 else "+") + factor + _string_name(letters, qubits)
    return text.removeprefix("+") + ("+..." if len(operator) > 3 else "")


def _distinct(names: Iterable[str]) -> tuple[str, ...]:
    seen: Counter[str] = Counter()
    distinct = []
    for name in names:
        seen[name] += 1
        distinct.append(name if seen[name] == 1 else f"{name}#{seen[name]}")
    return tuple(distinct)
