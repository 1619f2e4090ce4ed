"""The level-spacing ratio, and the symmetry sectors within which it is taken."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import combinations, product
from typing import Any

import numpy as np
import scipy.sparse
from numpy.typing import NDArray
from qiskit.quantum_info import SparsePauliOp
from scipy.sparse import csgraph, csr_array, eye_array

from ..._resources import require_memory
from ..._typing import ComplexArray
from ...circuits import circuit_unitary
from ...hamiltonians import as_hamiltonian, as_matrix, majoranas
from ...reservoirs import HamiltonianFamily, Reservoir

#: The mean ratio of independent levels (integrable), and of the three random-matrix ensembles.
SPACING_RATIOS = {"Poisson": 0.3863, "GOE": 0.5307, "GUE": 0.5996, "GSE": 0.6744}

#: Levels that are closer than this, relative to the largest entry, are degenerate.
_DEGENERATE = 1e-10
_ROUNDING = 1e-10
#: For a generic phase, ``phase U + h.c.`` is Hermitian and has the eigenspaces of the unitary U.
_GENERIC = np.exp(0.7j)


def has_spectrum(reservoir: Reservoir) -> bool:
    """Return whether the step evolves by one fixed unitary, however it encodes."""
    return type(reservoir).step is Reservoir.step


def level_spacing_ratio(system: Any, *, symmetries: Sequence[Any] = ()) -> float:
    """Return the mean of ``min(s_n, s_(n+1)) / max(s_n, s_(n+1))`` over neighbouring level gaps.

    It is about 0.39 for an integrable system and 0.53 to 0.67 for a chaotic one; see
    ``SPACING_RATIOS``. Levels of different symmetry sectors do not repel, so gaps are taken within
    each sector, and degenerate levels count once.

    These symmetries are detected: all that are diagonal in Z, such as fermion parity and particle
    number; the translations and reflections of a chain, a ladder or a rectangle that is numbered
    row by row, for spins or fermions; flipping all qubits, which includes particle-hole symmetry;
    the qubits' total spin; and the spin and the η pairing of a Hubbard chain.

    Args:
        system: A reservoir or a Hamiltonian. A circuit's levels are the phases of its eigenvalues.
        symmetries: Further Hermitian operators that commute with it.

    Examples:
        >>> import qiskit_qrc as qrc
        >>> round(qrc.analysis.level_spacing_ratio(qrc.GUEReservoir(7)), 1)
        0.6
    """
    if isinstance(system, Reservoir) and not has_spectrum(system):
        raise ValueError(
            f"This {type(system).__name__} has no one fixed evolution, and so no levels. Pass a "
            "Hamiltonian, such as H + u D at one input, or one of a ParallelReservoir's parts."
        )
    periodic = isinstance(system, Reservoir) and not isinstance(system, HamiltonianFamily)
    if isinstance(system, HamiltonianFamily):
        system.validate()
        matrix = as_matrix(system.evolution_gate().hamiltonian)
    elif periodic:
        matrix = circuit_unitary(system.evolution())
    else:
        matrix = as_matrix(as_hamiltonian(system))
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
        given.append(scipy.sparse.csr_array(operator / (np.abs(operator).max() or 1)))
        if not commute(given[-1], matrix):
            raise ValueError(f"Symmetry {index} does not commute with the system.")

    ratios: list[float] = []
    for block in sectors(matrix, given):
        if periodic:
            levels = np.sort(np.angle(np.linalg.eigvals(block)))
            gaps = np.diff(levels, append=levels[0] + 2 * np.pi)
        else:
            gaps = np.diff(np.linalg.eigvalsh(block))
        gaps = gaps[gaps > _DEGENERATE]
        ratios.extend(np.minimum(gaps[1:], gaps[:-1]) / np.maximum(gaps[1:], gaps[:-1]))
    if not ratios:
        raise ValueError(
            "No symmetry sector has three distinct levels, so there is no level-spacing ratio. Use "
            "more qubits, or couple them."
        )
    return float(np.mean(ratios))


def sectors(matrix: ComplexArray, given: list[csr_array]) -> Iterator[ComplexArray]:
    """Yield the matrix within each symmetry sector that has at least three states.

    Args:
        matrix: Hermitian or unitary, with entries of at most 1.
        given: Hermitian symmetries, besides those that are found.
    """
    width = len(matrix).bit_length() - 1
    count, labels = csgraph.connected_components(np.abs(matrix) > 1e-13, directed=False)
    for label in range(count):
        states = np.flatnonzero(labels == label)
        if len(states) < 3:
            continue
        block = matrix[np.ix_(states, states)]
        charges = [each[states][:, states] for each in (*given, *_spins(width))]
        bases = [eye_array(len(states), format="csr")]
        for symmetry in (*charges, *_relabellings(block, states, width)):
            if commute(symmetry, block):
                bases = [part for basis in bases for part in _eigenspaces(symmetry, basis)]
        yield from (basis.conj().T @ block @ basis for basis in bases if basis.shape[1] >= 3)


def commute(one: csr_array, other: ComplexArray) -> bool:
    """Return whether two matrices with entries of about 1 commute."""
    probe = _probe(len(other))
    return _vanishes(one @ (other @ probe) - other @ (one @ probe))


@lru_cache(maxsize=4)
def _spins(width: int) -> list[csr_array]:
    """Return the qubits' total spin, and the spin and the η pairing of two-component fermions."""
    qubits = range(width)
    sums = [[(2 * axis, list(pair), 1.0) for axis in "XYZ" for pair in combinations(qubits, 2)]]
    sums += [[(axis, [qubit], 1.0) for qubit in qubits] for axis in "XY"]
    spins = [SparsePauliOp.from_sparse_list(terms, width).to_matrix(sparse=True) for terms in sums]
    if width % 2 == 0:
        m = [each.to_matrix(sparse=True) for each in majoranas(width)]
        modes = [(x + 1j * y) / 2 for x, y in zip(m[::2], m[1::2], strict=True)]
        for ups, downs in ((modes[::2], modes[1::2]), (modes[: width // 2], modes[width // 2 :])):
            sites = list(zip(ups, downs, strict=True))
            flip: Any = sum(up.T @ down for up, down in sites)
            pairing: Any = sum((-1) ** site * up @ down for site, (up, down) in enumerate(sites))
            spins += [flip.T @ flip, pairing.T @ pairing]
    return [csr_array(spin) for spin in spins]


@lru_cache(maxsize=4)
def _lattice_moves(width: int) -> NDArray[np.intp]:
    """Return the image of each basis state under each move, with and without flipping all qubits.

    The moves are the shifts and reflections of every rectangle that the qubits fill row by row.
    """
    grids = [np.arange(width).reshape(n, -1) for n in range(1, width + 1) if width % n == 0]
    grids += [grid.T for grid in grids if len(grid) ** 2 == width]
    orders = [
        np.roll(grid[::down, ::right], shift, (0, 1)).ravel()
        for grid, down, right in product(grids, (1, -1), (1, -1))
        for shift in np.ndindex(grid.shape)
    ]
    bits = np.arange(2**width) >> np.arange(width)[:, None] & 1
    images = 2 ** np.unique(orders, axis=0) @ bits
    return np.concatenate([images[1:], images ^ (2**width - 1)])  # the first moves nothing


def _relabellings(block: ComplexArray, states: NDArray[np.intp], width: int) -> Iterator[csr_array]:
    """Yield the lattice moves that may be symmetries, as Hermitian matrices.

    A move may give each state a phase: fermions' signs, a flux, a flip by Y. If it is a symmetry,
    an entry of the block fixes the ratio of two phases, so a spanning tree fixes them all.
    """
    hermitian = _GENERIC * block + (_GENERIC * block).conj().T
    sizes, places = np.abs(hermitian), np.full(2**width, -1)
    places[states] = np.arange(len(states))
    marks = sizes @ sizes.sum(axis=1) / len(states) + hermitian.diagonal().real
    moves = places[_lattice_moves(width)[:, states]]
    moves = moves[((moves >= 0) & (np.abs(marks[moves] - marks) < 1e-8)).all(axis=1)]
    if not len(moves):
        return
    tree = csgraph.minimum_spanning_tree(csr_array(-sizes))  # the entries that rounding harms least
    order, parents = csgraph.breadth_first_order(tree, 0, directed=False)
    children, parents = order[1:], parents[order[1:]]
    for move in moves:
        ratios = np.angle(hermitian[move[children], move[parents]] / hermitian[children, parents])
        angles = np.zeros(len(states))
        for child, parent, ratio in zip(children, parents, ratios, strict=True):
            angles[child] = angles[parent] + ratio
        unitary = csr_array((_GENERIC * np.exp(1j * angles), (move, np.arange(len(states)))))
        yield unitary + unitary.conj().T


def _eigenspaces(symmetry: csr_array, basis: Any) -> list[Any]:
    """Split the span of orthonormal columns by the eigenvalues of a symmetry within it."""
    probe = _probe(basis.shape[1])
    image = (basis.T @ (symmetry @ (basis @ probe)).conj()).conj()
    if _vanishes(image - probe * (probe @ image) / (probe @ probe)):
        return [basis]
    values, vectors = np.linalg.eigh(csr_array(basis.conj().T @ (symmetry @ basis)).toarray())
    return np.split(basis @ vectors, np.flatnonzero(np.diff(values) > 1e-8) + 1, axis=1)


def _probe(size: int) -> NDArray[np.float64]:
    return np.random.default_rng(0).standard_normal(size)


def _vanishes(values: ComplexArray) -> bool:
    return bool(np.abs(values).max() < _ROUNDING * len(values))
