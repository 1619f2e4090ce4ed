"""Majorana operators and their products under OpenFermion's Jordan-Wigner transform."""

import math
from functools import lru_cache
from itertools import combinations

import numpy as np
from qiskit.quantum_info import PauliList, SparsePauliOp

from .._checks import check_integer
from .._resources import require_memory
from .convert import from_openfermion


def majoranas(num_qubits: int) -> list[SparsePauliOp]:
    """Return the Majoranas ``m[2j] = Z_0…Z_(j-1) X_j`` and ``m[2j+1] = Z_0…Z_(j-1) Y_j``.

    Examples:
        >>> from qiskit_qrc import hamiltonians
        >>> [m.paulis[0].to_label() for m in hamiltonians.majoranas(2)]
        ['IX', 'IY', 'XZ', 'YZ']
    """
    return [SparsePauliOp(pauli) for pauli in majorana_products(num_qubits, 1)]


def majorana_products(num_qubits: int, order: int) -> PauliList:
    """Return the Hermitian products of ``order`` distinct Majoranas, as signed Pauli strings.

    These are ``i m_p m_q`` at order 2 and ``m_p m_q m_r m_s`` at order 4, in lexicographic order
    of ``p < q < …``.
    """
    return _products(check_integer("num_qubits", num_qubits), check_integer("order", order)).copy()


@lru_cache(maxsize=16)
def _products(num_qubits: int, order: int) -> PauliList:
    count = math.comb(2 * num_qubits, order)
    if count == 0:
        raise ValueError(
            f"A product of {order} Majoranas needs num_qubits of at least {(order + 1) // 2}, "
            f"got {num_qubits}."
        )
    require_memory(
        count * (16 * num_qubits + 200),
        f"The {count} products of {order} Majoranas on {num_qubits} qubits",
    )
    if order == 1:
        from openfermion import MajoranaOperator

        modes = MajoranaOperator.from_dict({(p,): 1.0 for p in range(2 * num_qubits)})
        return from_openfermion(modes, num_qubits).paulis
    singles = _products(num_qubits, 1)
    first, *others = np.array(list(combinations(range(2 * num_qubits), order))).T
    products = singles[first]
    for factor in others:
        products = products.dot(singles[factor])
    return 1j * products if order % 4 in (2, 3) else products
