"""Small memories: a step and its readout as one matrix that depends on the input.

On the memory's ``D²`` real coordinates ``r``, a step is ``r → Σ_a w_a M_a r``, where the ``w_a``
are the entries of the input qubits' density matrix. That takes more flops than the dense kernel,
but all the series of a batch share one matrix product, where the dense kernel needs two each.
"""

from math import isqrt

import numpy as np

from ..._typing import DeviceArray, RealArray
from ...reservoirs import Reservoir
from ..arrays import Processor
from ..program import STRETCH
from .programs import EncodingProgram, StateProgram
from .readout import InputEntries

#: The most numbers that are held for a block of steps: about what a core's cache holds.
_CPU_BLOCK, _GPU_BLOCK = 2**17, 2**26
#: Steps between normalisations. Rounded matrices scale the trace by about the same factor in each.
_LONGEST_BLOCK = {"single": 64, "double": 4096}


class TransferProgram(EncodingProgram):
    """Steps memories with transfer matrices, which are found by running ``probe`` on a basis.

    Args:
        reservoir: The reservoir.
        probe: Its program for short series, with any noise.
        device: Where the arrays live.
    """

    def __init__(self, reservoir: Reservoir, probe: StateProgram, device: Processor) -> None:
        super().__init__(reservoir, device)
        xp, size = device.xp, self.dimension**2
        self._entries = InputEntries(2**reservoir.input_qubits, reservoir.has_real_inputs, device)
        states, combinations = self._entries.spanning_states()
        basis = np.tile(np.eye(size), (len(states), 1)).reshape(-1, *[self.dimension] * 2)
        values = np.empty((len(basis), 1, self.columns))
        images = probe.linear_steps(
            device.put(basis), device.put(np.repeat(states, size, axis=0)[None]), values
        )
        both = np.hstack([device.to_host(images).reshape(-1, size), values[:, 0]])
        # The axes are the input's entry, the memory's coordinate, and the next memory or a value.
        terms = np.tensordot(combinations, both.reshape(len(states), size, -1), axes=1)
        self._terms = xp.reshape(device.put(terms), (-1, size + self.columns))
        self._maps = device.put(terms[:, :, :size].reshape(len(terms), -1))
        self._readout = device.put(terms[:, :, size:].reshape(-1, self.columns))
        self._block = _GPU_BLOCK if device.is_gpu else _CPU_BLOCK
        if not device.is_gpu:
            self._batch, self.shortest_call = 2**13 // size, 64

    def stretches(self, steps: int) -> int:
        """Return a multiple of 16, which BLAS's kernels prefer, or 1 for a short series."""
        if self._device.is_gpu:
            return super().stretches(steps)
        if steps < 8 * STRETCH:
            return 1
        return min(self._batch, 16 * max(1, min(steps // (16 * STRETCH), isqrt(steps) // 64)))

    def _threads(self) -> int:
        return 1  # calls this short would only make our own threads wait for each other

    def _prepare(self, inputs: RealArray) -> DeviceArray:
        return self._entries(super()._prepare(inputs))

    def _evolve_batch(
        self, memories: DeviceArray, weights: DeviceArray, values: RealArray | None
    ) -> DeviceArray:
        xp, (steps, count, _) = self._device.xp, weights.shape
        run = self._one_series if count == 1 else self._many_series
        length = max(1, self._block // (count * self._terms.shape[1]))
        length = min(length, _LONGEST_BLOCK[self._device.precision])
        for first in range(0, steps, length):
            rows = slice(first, min(steps, first + length))
            ends, read = run(xp.reshape(memories, (count, -1)), weights[rows, ...])
            memories = self._normalised(xp.reshape(ends, memories.shape))
            if values is not None:
                values[:, rows] = self._device.to_host(read)
        return memories

    def _many_series(
        self, memories: DeviceArray, weights: DeviceArray
    ) -> tuple[DeviceArray, DeviceArray]:
        """Return the last memories and the values ``(series, steps, columns)``."""
        xp, write, (steps, count, parts) = self._device.xp, self._device.write, weights.shape
        size, terms = memories.shape[1], self._terms.mT
        # Series are the last axis, so that each elementwise product runs along contiguous memory.
        weights = xp.asarray(xp.reshape(weights.mT, (steps, parts, 1, count)), copy=True)
        weighted = xp.empty((parts, size, count), dtype=memories.dtype)
        stacked = xp.reshape(weighted, (parts * size, count), copy=False)
        results = xp.empty((steps, terms.shape[0], count), dtype=memories.dtype)
        memories = memories.mT
        for step in range(steps):
            write(xp.multiply, weights[step, ...], memories, weighted)
            write(xp.matmul, terms, stacked, results[step, ...])
            memories = results[step, :size, :]
        return memories.mT, xp.permute_dims(results[:, size:, :], (2, 0, 1))

    def _one_series(
        self, memories: DeviceArray, weights: DeviceArray
    ) -> tuple[DeviceArray, DeviceArray]:
        """Do the same for one series. Its matrices are summed first, so a step is one call."""
        xp, steps, size = self._device.xp, weights.shape[0], memories.shape[1]
        trail, length = [memories[0, :]], max(1, self._block // (4 * size**2))
        for first in range(0, steps, length):
            maps = weights[first : min(steps, first + length), 0, :] @ self._maps
            maps = xp.reshape(maps, (-1, size, size))
            for step in range(maps.shape[0]):
                trail.append(trail[-1] @ maps[step, ...])
        before = xp.reshape(xp.concat(trail[:-1]), (steps, 1, size))
        weighted = xp.reshape(weights.mT * before, (1, steps, -1))
        return trail[-1], weighted @ self._readout
