"""Two ways to read Pauli strings, on the real coordinates of :mod:`.dense`."""

from collections.abc import Iterator
from itertools import combinations_with_replacement
from math import isqrt

import numpy as np
from qiskit.quantum_info import PauliList

from ..._typing import ComplexArray, DeviceArray, RealArray
from ...reservoirs.observables import pauli_entries
from ..arrays import Processor
from .dense import lift, odd_entries, to_coordinates
from .noise import LocalNoise

#: From this many folded rows on, skipping their zeros saves more than gathering the rest costs.
_SPLIT_ROWS = 128


def heisenberg_strings(
    unitary: ComplexArray, paulis: PauliList, noise: ComplexArray | None, device: Processor
) -> Iterator[DeviceArray]:
    """Yield the coordinates of ``U† N†(P) U`` for each string ``P``, with ``N`` the local noise."""
    xp, size = device.xp, len(unitary)
    rows, identity = np.arange(size), xp.eye(size, dtype=device.real)
    matrix = device.put(unitary)
    adjoint = None if noise is None else LocalNoise(noise, paulis.num_qubits, device, adjoint=True)

    def overlap(left: DeviceArray, right: DeviceArray) -> DeviceArray:
        """Return ``Re(left† right)``, with the real part taken inside the product."""
        stacked = [xp.concat([xp.real(each), xp.imag(each)]) for each in (left, right)]
        return stacked[0].mT @ stacked[1]

    for columns, entries in zip(*pauli_entries(paulis), strict=True):
        if adjoint is None:
            # 1 + P = V† V for half of its rows V, which halves the product.
            kept = np.flatnonzero((rows < columns) | ((rows == columns) & (entries.real > 0)))
            half = xp.take(matrix, xp.asarray(columns[kept]), axis=0)
            half *= device.put(entries[kept, None])
            half += xp.take(matrix, xp.asarray(kept), axis=0)
            weight = 0.5 if columns[0] == 0 else 1.0
            yield overlap(half, half * ((1 + 1j) * weight)) - identity
        else:
            string = np.zeros((1, size, size))
            string[0, rows, columns] = to_coordinates(entries)
            yield overlap(matrix, lift(adjoint(device.put(string))[0, ...], device) @ matrix)


class GatheredReadout:
    """Reads strings off states, by gathering the few entries that each one weighs.

    Strings that flip the same qubits weigh the same entries, so they are read in groups.
    """

    def __init__(self, paulis: PauliList, device: Processor, skip: int = 0) -> None:
        columns, entries = pauli_entries(paulis, skip)
        size = columns.shape[1]
        alike: dict[int, list[int]] = {}
        for string, flipped in enumerate(columns[:, 0].tolist()):
            alike.setdefault(flipped, []).append(string)
        width = -(-len(paulis) // len(alike))
        groups = [
            each[i : i + width] for each in alike.values() for i in range(0, len(each), width)
        ]
        slots = np.array([group + group[:1] * (width - len(group)) for group in groups])
        self._xp = xp = device.xp
        self._places = xp.asarray((np.arange(size) * size + columns[slots[:, 0]]).ravel())
        self._weights = device.put(to_coordinates(entries)[slots].mT)
        self._order = xp.asarray(np.unique(slots, return_index=True)[1])

    def __call__(self, states: DeviceArray) -> DeviceArray:
        """Return the expectations ``(batch, strings)`` in states ``(batch, n, n)``."""
        xp, batch = self._xp, states.shape[0]
        entries = xp.take(xp.reshape(states, (batch, -1)), self._places, axis=1)
        entries = xp.reshape(entries, (batch, self._weights.shape[0], -1))
        values = xp.permute_dims(xp.permute_dims(entries, (1, 0, 2)) @ self._weights, (1, 0, 2))
        return xp.take(xp.reshape(values, (batch, -1)), self._order, axis=1)


class InputEntries:
    """The distinct real numbers in the input qubits' density matrix ``|ψ><ψ|``.

    Attributes:
        parts: For each number, its row and column, and whether it is the imaginary part.
    """

    def __init__(self, dimension: int, real: bool, device: Processor) -> None:
        pairs = list(combinations_with_replacement(range(dimension), 2))
        self.parts = [(*pair, False) for pair in pairs]
        self.parts += [(a, b, True) for a, b in pairs if a != b and not real]
        self._dimension, self._real, self._device = dimension, real, device
        self._rows, self._columns = map(device.xp.asarray, np.transpose(pairs))
        self._imaginary = device.xp.asarray(np.flatnonzero([a != b for a, b in pairs]))

    def __call__(self, states: DeviceArray) -> DeviceArray:
        """Return the numbers ``(..., parts)`` of states ``(..., dimension)``."""
        xp = self._device.xp
        left, right = (xp.take(states, each, axis=-1) for each in (self._rows, self._columns))
        if self._real:
            return left * right
        entries = left * xp.conj(right)
        imaginary = xp.take(xp.imag(entries), self._imaginary, axis=-1)
        return xp.concat([xp.real(entries), imaginary], axis=-1)

    def spanning_states(self) -> tuple[RealArray | ComplexArray, RealArray]:
        """Return some unnormalised states, and the mix of them that has each number alone."""
        basis, device = np.eye(self._dimension), self._device
        states = np.array([basis[a] + (1j if i else 1) * basis[b] for a, b, i in self.parts])
        return states, np.linalg.inv(device.to_host(self(device.put(states))).astype(float))

    @staticmethod
    def count(dimension: int, real: bool) -> int:
        """Return how many numbers there are."""
        return dimension * (dimension + 1) // 2 if real else dimension**2


class FoldedReadout:
    """Reads strings after a step from the memory before it, in the Heisenberg picture.

    ``Tr[U† P U (σ ⊗ |ψ><ψ|)]`` is linear in ``σ`` and in the few real numbers of ``|ψ><ψ|``: three
    for one real qubit. With a row of ``D²`` weights for each, one matrix product reads a block of
    steps at every virtual node.

    Args:
        nodes: For each virtual node, its unitary and the strings to read.
        dimension: The memory's dimension ``D``.
        real: Whether all input states are real.
        noise: A channel on every qubit before it is read.
        device: Where the arrays live.
    """

    def __init__(
        self,
        nodes: list[tuple[ComplexArray, PauliList]],
        dimension: int,
        real: bool,
        noise: ComplexArray | None,
        device: Processor,
    ) -> None:
        xp = self._xp = device.xp
        inputs = len(nodes[0][0]) // dimension
        self._entries = InputEntries(inputs, real, device)
        parts = self._entries.parts
        strings = sum(len(paulis) for _, paulis in nodes)
        rows = xp.empty((len(parts), strings, dimension, dimension), dtype=device.real)
        column = 0
        for unitary, paulis in nodes:
            for folded in heisenberg_strings(unitary, paulis, noise, device):
                for part, (a, b, imaginary) in enumerate(parts):
                    one, other = folded[a::inputs, b::inputs], folded[b::inputs, a::inputs]
                    if imaginary:
                        rows[part, column, ...] = (other - one).mT
                    else:
                        rows[part, column, ...] = one if a == b else one + other
                column += 1
        self._blocks = _nonzero_blocks(xp.reshape(rows, (len(parts), strings, -1)), device)

    def __call__(self, memories: DeviceArray, states: DeviceArray) -> DeviceArray:
        """Return the expectations ``(batch, strings)`` for memories ``(batch, D, D)``."""
        xp, batch = self._xp, memories.shape[0]
        flat, weights, total = xp.reshape(memories, (batch, -1)), self._entries(states), None
        for parts, coordinates, rows in self._blocks:
            used, own = flat, weights
            if coordinates is not None:
                used, own = xp.take(flat, coordinates, axis=1), xp.take(weights, parts, axis=1)
            term = own[:, None, :] @ xp.reshape(used @ rows.mT, (batch, own.shape[1], -1))
            total = term if total is None else total + term
        return xp.reshape(total, (batch, -1))


def _nonzero_blocks(rows: DeviceArray, device: Processor) -> list[tuple[DeviceArray, ...]]:
    """Split rows ``(parts, strings, D²)`` into the parts, coordinates and rows of some blocks.

    If the evolution conserves parity, each part weighs only the even or only the odd coordinates.
    """
    xp, (parts, strings, size) = device.xp, rows.shape
    whole = [(None, None, xp.reshape(rows, (-1, size)))]
    if parts * strings < _SPLIT_ROWS or not 1 < size <= 2**12:
        return whole
    used, odd = device.to_host(xp.max(xp.abs(rows), axis=1)) > 1e-14, odd_entries(isqrt(size))
    flips = used[:, odd].any(axis=1)
    if used[flips][:, ~odd].any() or flips.all() or not flips.any():
        return whole
    blocks: list[tuple[DeviceArray, ...]] = []
    for masks in (~flips, ~odd), (flips, odd):
        own, coordinates = (xp.asarray(np.flatnonzero(mask)) for mask in masks)
        block = xp.take(xp.take(rows, own, axis=0), coordinates, axis=2)
        blocks.append((own, coordinates, xp.reshape(block, (-1, size // 2))))
    return blocks
