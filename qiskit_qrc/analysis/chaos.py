"""The level-spacing ratio, within symmetry sectors."""

from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import Any

import numpy as np
import scipy.sparse
from qiskit.quantum_info import SparsePauliOp
from scipy.sparse.csgraph import connected_components

from .._resources import require_memory
from .._typing import ComplexArray
from ..hamiltonians import as_hamiltonian, as_matrix
from ..reservoirs import HamiltonianFamily, Reservoir

#: The mean ratio of independent levels (integrable), and of the three random-matrix ensembles.
SPACING_RATIOS = {"Poisson": 0.3863, "GOE": 0.5307, "GUE": 0.5996, "GSE": 0.6744}

_ROUNDING = 1e-10


def level_spacing_ratio(system: Any, *, symmetries: Sequence[Any] = ()) -> float:
    """Return the mean of ``min(s_n, s_(n+1)) / max(s_n, s_(n+1))`` over neighbouring level gaps.

    It is about 0.39 for an integrable system and 0.53 to 0.67 for a chaotic one; see
    ``SPACING_RATIOS``. Levels of different symmetry sectors do not repel, so gaps are taken within
    each sector, and degenerate levels count once.

    These symmetries are found: all that are diagonal in Z, such as fermion parity and particle
    number; flipping all qubits by X or Y; reversing the qubits; and the total spin.

    Args:
        system: A reservoir or a Hamiltonian. A circuit's levels are the phases of its eigenvalues.
        symmetries: Further Hermitian operators that commute with it.
    """
    periodic = isinstance(system, Reservoir) and not isinstance(system, HamiltonianFamily)
    if isinstance(system, HamiltonianFamily):
        system.validate()
        matrix = as_matrix(system.evolution_gate().hamiltonian)
    else:
        matrix = system.unitary() if periodic else as_matrix(as_hamiltonian(system))
    width = len(matrix).bit_length() - 1
    require_memory(128 * matrix.size, f"The spectrum of {width} qubits")
    if not periodic:
        matrix = matrix - np.eye(len(matrix)) * matrix.trace() / len(matrix)
    matrix = matrix / (np.abs(matrix).max() or 1)

    given = []
    for index, symmetry in enumerate(
        symmetries if isinstance(symmetries, list | tuple) else [symmetries]
    ):
        operator = as_matrix(as_hamiltonian(symmetry, width, name=f"Symmetry {index}"))
        given.append(operator / (np.abs(operator).max() or 1))
        if not _vanishes(given[-1] @ matrix - matrix @ given[-1]):
            raise ValueError(f"Symmetry {index} does not commute with the system.")
    candidates = [*map(scipy.sparse.csr_array, given), *_common_symmetries(width)]

    ratios: list[float] = []
    count, labels = connected_components(np.abs(matrix) > 1e-13, directed=False)
    for label in range(count):
        members = np.flatnonzero(labels == label)
        inside = [each[members][:, members].toarray() for each in candidates]
        for block in _sectors(matrix[np.ix_(members, members)], inside):
            if periodic:
                levels = np.sort(np.angle(np.linalg.eigvals(block)))
                gaps = np.diff(levels, append=levels[0] + 2 * np.pi)
            else:
                gaps = np.diff(np.linalg.eigvalsh(block))
            gaps = gaps[gaps > _ROUNDING]
            ratios.extend(np.minimum(gaps[1:], gaps[:-1]) / np.maximum(gaps[1:], gaps[:-1]))
    if not ratios:
        raise ValueError(
            "No symmetry sector has three distinct levels, so there is no level-spacing ratio. Use "
            "more qubits, or couple them."
        )
    return float(np.mean(ratios))


def _common_symmetries(width: int) -> list[Any]:
    mirrored = [int(f"{state:0{width}b}"[::-1], 2) for state in range(2**width)]
    pairs = [(2 * axis, pair, 1.0) for axis in "XYZ" for pair in combinations(range(width), 2)]
    operators = [SparsePauliOp(axis * width) for axis in "XY"]
    operators.append(SparsePauliOp.from_sparse_list(pairs, width))
    reversal = scipy.sparse.eye_array(2**width, format="csr")[mirrored]
    return [reversal, *(operator.to_matrix(sparse=True) for operator in operators)]


def _sectors(block: ComplexArray, candidates: list[ComplexArray]) -> Iterator[ComplexArray]:
    """Split a block by the eigenspaces of each candidate that commutes with it."""
    probe = np.random.default_rng(0).standard_normal(len(block))
    for place, candidate in enumerate(candidates):
        if not _vanishes(candidate @ (block @ probe) - block @ (candidate @ probe)):
            continue
        if _vanishes(candidate @ probe - candidate[0, 0] * probe):
            continue
        values, vectors = np.linalg.eigh(candidate)
        for basis in np.split(vectors, np.flatnonzero(np.diff(values) > 1e-8) + 1, axis=1):
            parts = [basis.conj().T @ each @ basis for each in (block, *candidates[place + 1 :])]
            yield from _sectors(parts[0], parts[1:])
        return
    yield block


def _vanishes(values: ComplexArray) -> bool:
    return bool(np.abs(values).max() < _ROUNDING * len(values))
