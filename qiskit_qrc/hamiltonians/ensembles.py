"""Random Hamiltonians. Equal seeds give equal couplings."""

import math
from itertools import combinations

import numpy as np
from qiskit.quantum_info import SparsePauliOp

from .._checks import check_integer, check_real, seeded_generator
from .._resources import require_memory
from .._typing import ComplexArray
from .convert import as_pauli_sum
from .majorana import majorana_products


def syk(num_qubits: int, g: float, *, seed: int = 0) -> SparsePauliOp:
    """Return ``cos θ H2 + sin θ H4`` with ``g = tan θ`` (Eqs. 12, S101 and S102).

    ``H2 = Σ A_pq i m_p m_q`` and ``H4 = Σ J_pqrs m_p m_q m_r m_s`` have Gaussian couplings that
    do not depend on ``g``, and each is normalised to ``Tr H² = 2^N``. ``g=0`` is exactly quadratic
    and ``g=inf`` exactly quartic.

    Args:
        num_qubits: The number of qubits ``N``, for ``2N`` Majorana operators ``m_p``.
        g: The strength of the quartic term relative to the quadratic one.
        seed: Seeds the couplings.

    Examples:
        >>> from qiskit_qrc import hamiltonians
        >>> len(hamiltonians.syk(3, g=0)), len(hamiltonians.syk(3, g=0.2))  # Pauli terms
        (15, 30)
    """
    num_qubits = check_integer("num_qubits", num_qubits, 2)
    g = check_real("g", g, allow_infinity=True)
    rng = seeded_generator(seed)
    weights = {2: 0.0 if math.isinf(g) else math.cos(math.atan(g)), 4: math.sin(math.atan(g))}
    sectors = []
    for order, weight in weights.items():
        if order == 4 and weight == 0:
            break
        products = majorana_products(num_qubits, order)
        couplings = rng.standard_normal(len(products))
        if weight:
            sectors.append(SparsePauliOp(products, weight * couplings / np.linalg.norm(couplings)))
    return SparsePauliOp.sum(sectors)


def syk2(num_qubits: int, *, seed: int = 0) -> SparsePauliOp:
    """Return the quadratic sector ``H2`` of :func:`syk`: free fermions."""
    return syk(num_qubits, 0.0, seed=seed)


def syk4(num_qubits: int, *, seed: int = 0) -> SparsePauliOp:
    """Return the quartic sector ``H4`` of :func:`syk`."""
    return syk(num_qubits, math.inf, seed=seed)


def gue_matrix(num_qubits: int, *, seed: int = 0) -> ComplexArray:
    """Return a matrix from the Gaussian unitary ensemble (Eq. S34).

    The probability density is ``∝ exp(-d Tr H² / 2)`` with ``d = 2^N``, so the spectrum tends to
    the semicircle on [-2, 2].
    """
    size = 2 ** check_integer("num_qubits", num_qubits)
    require_memory(64 * size**2, f"A GUE matrix on {num_qubits} qubits")
    real, imaginary = seeded_generator(seed).standard_normal((2, size, size))
    return np.asarray((real + real.T + 1j * (imaginary - imaginary.T)) / (2 * math.sqrt(size)))


def gue(num_qubits: int, *, seed: int = 0) -> SparsePauliOp:
    """Return :func:`gue_matrix` as a sum of all ``4^N`` Pauli strings."""
    return as_pauli_sum(gue_matrix(num_qubits, seed=seed))


def ising(
    num_qubits: int,
    *,
    coupling: float = 1.0,
    field: float = 1.0,
    disorder: float = 0.0,
    seed: int = 0,
) -> SparsePauliOp:
    """Return the fully connected Ising model ``Σ_(i<j) J_ij X_i X_j + Σ_i h_i Z_i``.

    Args:
        num_qubits: The number of spins.
        coupling: ``J_ij`` is uniform between ``±coupling / 2``.
        field: The mean transverse field.
        disorder: ``h_i`` is uniform between ``field ± disorder``.
        seed: Seeds the couplings and the disorder.

    Examples:
        >>> from qiskit_qrc import hamiltonians
        >>> hamiltonians.ising(2).paulis.to_labels()
        ['XX', 'IZ', 'ZI']
    """
    qubits = range(check_integer("num_qubits", num_qubits))
    coupling, field = check_real("coupling", coupling), check_real("field", field)
    disorder = check_real("disorder", disorder, 0)
    rng = seeded_generator(seed)
    bonds = [("XX", pair, coupling * rng.uniform(-0.5, 0.5)) for pair in combinations(qubits, 2)]
    sites = [("Z", [qubit], field + disorder * rng.uniform(-1, 1)) for qubit in qubits]
    return SparsePauliOp.from_sparse_list(bonds + sites, len(qubits))
