"""Two ways to read Pauli strings, on the real coordinates of :mod:`.dense`."""

from collections.abc import Iterator
from itertools import combinations_with_replacement

import numpy as np
from qiskit.quantum_info import PauliList

from .._typing import ComplexArray, DeviceArray
from .arrays import Device
from .dense import to_coordinates
from .local_noise import LocalNoise


def pauli_entries(paulis: PauliList, skip: int = 0) -> tuple[np.ndarray, ComplexArray]:
    """Return the column and the value of the one entry in each row of each string's matrix.

    The first ``skip`` qubits, on which the strings must be the identity, are left out.
    """
    x, z = paulis.x[:, skip:], paulis.z[:, skip:]
    bits = 1 << np.arange(x.shape[1])
    rows = np.arange(2 ** x.shape[1])
    phases = np.array([1, -1j, -1, 1j])[(paulis.phase + np.sum(x & z, axis=1)) % 4]
    signs = 1.0 - 2.0 * (np.bitwise_count(rows & (z @ bits)[:, None]) & 1)
    return rows ^ (x @ bits)[:, None], phases[:, None] * signs


def heisenberg_strings(
    unitary: ComplexArray, paulis: PauliList, noise: ComplexArray | None, device: Device
) -> Iterator[DeviceArray]:
    """Yield the coordinates of ``U† N†(P) U`` for each string ``P``, with ``N`` the local noise."""
    xp, size = device.xp, len(unitary)
    transpose = device.put(unitary.T)
    adjoint = None if noise is None else LocalNoise(noise, paulis.num_qubits, device, adjoint=True)
    for columns, entries in zip(*pauli_entries(paulis), strict=True):
        if adjoint is None:
            moved = xp.take(transpose, xp.asarray(columns), axis=1)
            moved *= device.put((1 + 1j) * entries)
        else:
            string = np.zeros((1, size, size))
            string[0, np.arange(size), columns] = to_coordinates(entries)
            moved = transpose @ device.lift(adjoint(device.put(string))[0, ...]).mT
        # Re[(1 + i) U† P U], with the real part taken inside the product.
        yield device.view(transpose, device.real) @ device.view(moved, device.real).mT


class GatheredReadout:
    """Reads strings off states, by gathering the few entries that each one weighs."""

    def __init__(self, paulis: PauliList, device: Device, skip: int = 0) -> None:
        columns, entries = pauli_entries(paulis, skip)
        size = columns.shape[1]
        self._xp = device.xp
        self._places = device.xp.asarray((np.arange(size) * size + columns).ravel())
        self._weights = device.put(to_coordinates(entries)[:, :, None])

    def __call__(self, states: DeviceArray) -> DeviceArray:
        """Return the expectations ``(batch, strings)`` in states ``(batch, n, n)``."""
        xp, batch = self._xp, states.shape[0]
        entries = xp.take(xp.reshape(states, (batch, -1)), self._places, axis=1)
        entries = xp.reshape(entries, (batch, self._weights.shape[0], 1, -1))
        return (entries @ self._weights)[:, :, 0, 0]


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
        device: Device,
    ) -> None:
        xp = self._xp = device.xp
        inputs = len(nodes[0][0]) // dimension
        pairs = list(combinations_with_replacement(range(inputs), 2))
        self._parts = [(*pair, False) for pair in pairs]
        self._parts += [(a, b, True) for a, b in pairs if a != b and not real]
        places = [(imaginary * inputs + a) * inputs + b for a, b, imaginary in self._parts]
        self._real, self._places = real, xp.asarray(places)
        strings = sum(len(paulis) for _, paulis in nodes)
        rows = xp.empty((len(self._parts), strings, dimension, dimension), dtype=device.real)
        column = 0
        for unitary, paulis in nodes:
            for folded in heisenberg_strings(unitary, paulis, noise, device):
                for part, (a, b, imaginary) in enumerate(self._parts):
                    one, other = folded[a::inputs, b::inputs], folded[b::inputs, a::inputs]
                    if imaginary:
                        rows[part, column, ...] = (other - one).mT
                    else:
                        rows[part, column, ...] = one if a == b else one + other
                column += 1
        self._rows = xp.reshape(rows, (-1, dimension**2))

    @staticmethod
    def count_parts(input_dimension: int, real: bool) -> int:
        """Return the number of rows that each string needs."""
        return input_dimension * (input_dimension + 1) // 2 if real else input_dimension**2

    def __call__(self, memories: DeviceArray, states: DeviceArray) -> DeviceArray:
        """Return the expectations ``(batch, strings)`` for memories ``(batch, D, D)``."""
        xp, batch = self._xp, memories.shape[0]
        overlaps = xp.reshape(memories, (batch, -1)) @ self._rows.mT
        if self._real:
            entries = states[:, :, None] * states[:, None, :]
        else:
            outer = states[:, :, None] * xp.conj(states)[:, None, :]
            entries = xp.concat([xp.real(outer), xp.imag(outer)], axis=1)
        weights = xp.take(xp.reshape(entries, (batch, -1)), self._places, axis=1)
        return (weights[:, None, :] @ xp.reshape(overlaps, (batch, len(self._parts), -1)))[:, 0, :]
