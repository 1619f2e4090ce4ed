"""The dense kernel and its readouts, arranged into blocks and threads."""

import math
from contextlib import nullcontext
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from sklearn.base import clone

from .._resources import cached, require_memory
from .._typing import ComplexArray, DeviceArray, RealArray
from ..reservoirs import Reservoir
from .arrays import Device, map_on_threads, single_threaded_blas, thread_count
from .dense import DenseKernel, from_coordinates, input_columns, to_coordinates
from .dense_readout import FoldedReadout, GatheredReadout

#: From this memory dimension on, gathering a string's D entries beats weighing all D².
_GATHER_FROM = 32
#: Entries of ``d × D`` matrices that a thread steps at once: about what its cache holds.
_CPU_BATCH = 2**14
#: The same for a GPU, where a batch must outlast the launch of its kernels.
_GPU_BATCH = 2**24
#: Flops that a call needs before threads of our own pay for their start.
_THREAD_FLOPS = 1e7


@dataclass(frozen=True)
class _Plan:
    """Which strings are read in which way."""

    #: For each string, whether its last node is gathered from the memory after the step.
    from_memory: np.ndarray
    #: Whether the others are folded into the Heisenberg picture, or gathered from full states.
    fold: bool
    real: bool


def compile_dense(reservoir: Reservoir, steps: int, device: Device) -> "DenseProgram":
    """Return the cheapest program for reading out ``steps`` steps, or refuse one too large."""
    full, nodes = 2 ** int(reservoir.num_qubits), int(reservoir.virtual_nodes)
    job = f"The direct backend on {reservoir.num_qubits} qubits"
    require_memory(16 * full**2 * (5 + 2 * nodes), job)
    device.require_memory(16 * full**2 * (4 + nodes), job)

    paulis, dimension = reservoir.readout().paulis, 2**reservoir.memory_qubits
    inputs = slice(reservoir.input_qubits)
    from_memory = ~(paulis.x[:, inputs] | paulis.z[:, inputs]).any(axis=1)
    from_memory &= dimension >= _GATHER_FROM
    strings = nodes * len(paulis) - int(from_memory.sum())
    real = np.isrealobj(reservoir.encoding_gate.states(np.zeros(0)))
    rows = strings * FoldedReadout.count_parts(full // dimension, real) * dimension**2
    # In flops, with the interpreter's share of building each row counted too.
    folded = strings * (4 * full**3 + 1e6) + steps * 2 * rows
    gathered = (
        steps * nodes * (4 * full * dimension * (2 * dimension + full) + 40 * full * len(paulis))
    )
    fold = bool(strings and folded < gathered) and (
        rows < 2**24 or 32 * rows < device.free_memory()
    )
    size = 16 * full**2 * nodes + (8 * rows if fold else 16 * full * len(paulis))
    device.require_memory(3 * 16 * full * len(paulis), f"Reading {len(paulis)} Pauli strings")
    plan = _Plan(from_memory, fold, real)
    key = ("dense", reservoir.cache_key(), device.name, fold)

    def build() -> DenseProgram:
        # BLAS threads spin for a tenth of a second after use, and would crowd out ours.
        with single_threaded_blas() if full <= 128 else nullcontext():
            return DenseProgram(clone(reservoir), plan, device)

    return cached(key, size, build)


class DenseProgram:
    """A :class:`~.program.Program` on the dense kernel."""

    def __init__(self, reservoir: Reservoir, plan: _Plan, device: Device) -> None:
        self._reservoir, self._device = reservoir, device
        paulis, nodes = reservoir.readout().paulis, int(reservoir.virtual_nodes)
        self.dimension = size = 2**reservoir.memory_qubits
        self.columns = nodes * len(paulis)
        full = 2 ** int(reservoir.num_qubits)
        self._flops = 12 * full * size**2
        self._batch = max(1, (_GPU_BATCH if device.is_gpu else _CPU_BATCH) // (full * size))
        self._batch = min(self._batch, 4096)
        self.piece = max(1, min(2**14, int((2e13 if device.is_gpu else 5e10) / self._flops)))
        # Steps whose memories are kept and then read at once. Folded rows are streamed from main
        # memory for each block, so large reservoirs need a few dozen steps in one.
        entries = 2**27 if device.is_gpu else 2**17
        per_step = size**2 + 4 * self.columns if plan.fold else full**2 + full * len(paulis)
        self._block = max(entries // per_step, min(32, 2**24 // per_step) if plan.fold else 1, 1)

        unitaries = [reservoir.unitary(fraction) for fraction in reservoir.fractions]
        self._step = input_columns(unitaries[-1], size, device)
        direct = np.flatnonzero(plan.from_memory)
        rest = [(unitary, paulis) for unitary in unitaries[:-1]]
        if len(direct) < len(paulis):
            rest.append((unitaries[-1], paulis[~plan.from_memory]))
        self._folded = FoldedReadout(rest, size, plan.real, device) if plan.fold else None
        self._gathered = [
            (input_columns(unitary, size, device), GatheredReadout(strings, device))
            for unitary, strings in ([] if plan.fold else rest)
        ]
        self._from_memory = None
        if len(direct):
            self._from_memory = GatheredReadout(paulis[direct], device, reservoir.input_qubits)
            late = np.concatenate([np.zeros(self.columns - len(paulis), bool), plan.from_memory])
            self._order = device.xp.asarray(np.argsort(np.argsort(late, kind="stable")))

    @property
    def width(self) -> int:
        """A batch for each thread. Large matrices fill the threads by themselves."""
        return self._batch * (1 if self.dimension >= 512 else self._threads())

    def stretches(self, steps: int) -> int:
        """Balance the fixed cost of a call, which more stretches share, against their seams."""
        lanes = self.width // self._batch
        return lanes * min(self._batch, math.ceil(math.sqrt(steps * self._batch / lanes / 6000)))

    def _threads(self) -> int:
        # OpenBLAS takes a lock for each product, and tiny products only queue for it.
        return 1 if self._device.is_gpu or self._flops < 5e4 else thread_count()

    def advance(
        self, memories: ComplexArray, inputs: RealArray, values: RealArray | None = None
    ) -> ComplexArray:
        """Step the memories through the inputs, filling in ``values`` where it is given."""
        count, steps = inputs.shape[:2]
        ends = np.empty(memories.shape, dtype=complex)

        def work(part: slice) -> None:
            for first in range(part.start, part.stop, self._batch):
                rows = slice(first, min(first + self._batch, part.stop))
                out = None if values is None else values[rows]
                ends[rows] = self._advance_batch(memories[rows], inputs[rows], out)

        worthwhile = count > 1 and count * steps * self._flops > _THREAD_FLOPS
        threads = min(count, self._threads()) if worthwhile else 1
        if threads == 1:
            work(slice(0, count))
        else:
            bounds = [count * thread // threads for thread in range(threads + 1)]
            map_on_threads(work, [slice(*pair) for pair in pairwise(bounds)])
        return ends

    def _advance_batch(
        self, memories: ComplexArray, inputs: RealArray, values: RealArray | None
    ) -> ComplexArray:
        xp, size = self._device.xp, self.dimension
        count, steps = inputs.shape[:2]
        states = xp.asarray(self._reservoir.input_states(inputs.swapaxes(0, 1)))
        current = xp.asarray(to_coordinates(memories))
        kernel = DenseKernel(self._step, count, self._device)
        block = min(steps, max(1, self._block // count))
        kept = xp.empty((block + 1, count, size, size), dtype=xp.float64)
        for first in range(0, steps, block):
            length = min(block, steps - first)
            # Rounding would otherwise let the trace drift in proportion to the length.
            kept[0, ...] = current / self._device.trace(current)[:, None, None]
            for step in range(length):
                kernel(kept[step, ...], states[first + step, ...], kept[step + 1, ...])
            current = kept[length, ...]
            if values is not None:
                read = self._read(
                    xp.reshape(kept[:length, ...], (-1, size, size)),
                    xp.reshape(kept[1 : length + 1, ...], (-1, size, size)),
                    xp.reshape(states[first : first + length, ...], (length * count, -1)),
                )
                by_step = self._device.to_host(read).reshape(length, count, -1)
                values[:, first : first + length] = by_step.swapaxes(0, 1)
        return from_coordinates(self._device.to_host(current))

    def _read(self, before: DeviceArray, after: DeviceArray, states: DeviceArray) -> DeviceArray:
        xp = self._device.xp
        parts = []
        for columns, read in self._gathered:
            count, size = before.shape[0], columns.shape[1]
            evolved = xp.empty((count, size, size), dtype=xp.float64)
            DenseKernel(columns, count, self._device, trace_out=False)(before, states, evolved)
            parts.append(read(evolved))
        if self._folded is not None:
            parts.append(self._folded(before, states))
        if self._from_memory is None:
            return parts[0] if len(parts) == 1 else xp.concat(parts, axis=1)
        return xp.take(xp.concat([*parts, self._from_memory(after)], axis=1), self._order, axis=1)
