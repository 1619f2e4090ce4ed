"""The batches and threads of the direct backend, and its two programs for the standard step."""

import math
from abc import abstractmethod
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import TypeAlias

import numpy as np

from ..._typing import ComplexArray, DeviceArray, RealArray
from ...reservoirs import Reservoir
from ..arrays import Processor
from ..program import STRETCH, Program
from ..threads import map_on_threads, thread_count
from .dense import (
    SPLIT_FROM,
    Kernel,
    from_coordinates,
    input_columns,
    reused_kernel,
    to_coordinates,
)
from .noise import LocalNoise
from .readout import FoldedReadout, GatheredReadout

#: Entries of ``d × D`` matrices that a thread steps at once: about what its cache holds.
_CPU_BATCH = 2**14
#: The same for a GPU, where a batch must outlast the launch of its kernels.
_GPU_BATCH = 2**25
#: Flops that a call needs before threads of our own pay for their start.
_THREAD_FLOPS = 1e7
#: Given a batch size, returns a kernel that writes the evolved states of all the qubits.
KernelMaker: TypeAlias = Callable[[int], Kernel]
#: From this memory dimension on, gathering a string's D entries beats weighing all D².
_GATHER_FROM = 32
#: Up to this many virtual nodes keep a kernel each, with its scratch arrays, between steps.
KEPT_KERNELS = 16


class BatchedProgram(Program):
    """Keeps memories on the device, in the real coordinates of :mod:`.dense`."""

    def __init__(
        self, dimension: int, columns: int, entries: int, flops: float, device: Processor
    ) -> None:
        """Size the batches for a step that takes ``flops`` and works on so many ``entries``."""
        self.dimension, self.columns, self._flops, self._device = dimension, columns, flops, device
        self.tolerance = 1e-13 if device.precision == "double" else 2e-6
        room = min(_GPU_BATCH, device.free_memory() // 1000) if device.is_gpu else _CPU_BATCH
        self._batch = max(1, min(room // entries, 4096))
        # Rough seconds for one step of one series, and for the calls that a batch shares.
        self._step_cost = self._flops / 4e13 + 1e-7 if device.is_gpu else self._flops / 4e10 + 1e-6
        self._call_cost = 1e-4 if device.is_gpu else 1.2e-5
        self.shortest_call = 32 if self._step_cost < 5e-5 else 1
        self.piece = math.ceil(2 / (self._step_cost + 10 * self._call_cost))

    @abstractmethod
    def _prepare(self, inputs: RealArray) -> DeviceArray:
        """Return what the kernel takes for inputs ``(steps, series, channels)``, shaped alike."""

    @abstractmethod
    def _evolve_batch(
        self, memories: DeviceArray, states: DeviceArray, values: RealArray | None
    ) -> DeviceArray:
        """Step one batch through prepared inputs."""

    @property
    def width(self) -> int:
        """A batch for each thread. Large matrices fill the threads by themselves."""
        return self._batch * (1 if self.dimension >= 256 else self._threads())

    def stretches(self, steps: int) -> int:
        """Balance the cost of a call, which the stretches share, against that of their reruns."""
        # BLAS's own threads are only a sixth slower here, which a seam costs on a short series.
        if self.dimension >= 128 and steps < 4 * STRETCH and not self._device.is_gpu:
            return 1
        lanes = self.width // self._batch
        best = math.sqrt(steps / lanes * self._call_cost / (STRETCH / 2 * self._step_cost))
        return lanes * min(self._batch, math.ceil(best))

    def load(self, memories: ComplexArray) -> DeviceArray:
        """Return density matrices as coordinates on the device."""
        return self._device.put(to_coordinates(memories))

    def save(self, memories: DeviceArray) -> ComplexArray:
        """Return coordinates as density matrices on the host."""
        return from_coordinates(memories, self._device)

    def repeat(self, memory: ComplexArray, count: int) -> DeviceArray:
        """Return ``count`` loaded copies of one density matrix."""
        return self._device.xp.broadcast_to(self.load(memory), (count, *memory.shape))

    def distances(self, memories: DeviceArray, others: DeviceArray) -> RealArray:
        """Return the Frobenius distances of loaded memories."""
        squares = self._device.xp.sum((memories - others) ** 2, axis=(-2, -1))
        return np.asarray(np.sqrt(self._device.to_host(squares)))

    def evolve(
        self, memories: DeviceArray, inputs: RealArray, values: RealArray | None = None
    ) -> DeviceArray:
        """Step loaded memories through the inputs, filling in ``values`` where it is given."""
        count, steps = inputs.shape[:2]
        states = self._prepare(inputs.swapaxes(0, 1))
        worthwhile = count > 1 and count * steps * self._flops > _THREAD_FLOPS
        threads = min(count, self._threads()) if worthwhile else 1
        if threads == 1 and count <= self._batch:
            return self._evolve_batch(memories, states, values)
        ends = self._device.xp.empty(memories.shape, dtype=memories.dtype)

        def work(part: slice) -> None:
            for first in range(part.start, part.stop, self._batch):
                rows = slice(first, min(first + self._batch, part.stop))
                out = None if values is None else values[rows]
                ends[rows, ...] = self._evolve_batch(memories[rows, ...], states[:, rows, :], out)

        bounds = [count * thread // threads for thread in range(threads + 1)]
        map_on_threads(work, [slice(*pair) for pair in pairwise(bounds)])
        return ends

    def _normalised(self, memories: DeviceArray) -> DeviceArray:
        """Rounding would otherwise let the trace drift in proportion to the length."""
        return memories / self._device.trace(memories)[:, None, None]

    def _threads(self) -> int:
        # OpenBLAS takes a lock for each product, and tiny products only queue for it.
        return 1 if self._device.is_gpu or self._flops < 5e4 else thread_count()


class EncodingProgram(BatchedProgram):
    """For the standard step, whose kernels take the input qubits' states."""

    def __init__(self, reservoir: Reservoir, device: Processor) -> None:
        self._reservoir = reservoir
        size, full = 2**reservoir.memory_qubits, 2 ** int(reservoir.num_qubits)
        columns = int(reservoir.virtual_nodes) * len(reservoir.readout().paulis)
        super().__init__(size, columns, full * size, 12 * full * size**2, device)

    def _prepare(self, inputs: RealArray) -> DeviceArray:
        return self._device.put(self._reservoir.input_states(inputs))


class StateProgram(EncodingProgram):
    """For short series and large circuits.

    Either kernel, with Pauli strings gathered from the state at each virtual node.
    """

    def __init__(
        self,
        reservoir: Reservoir,
        nodes: Sequence[KernelMaker],
        noise: ComplexArray | None,
        device: Processor,
    ) -> None:
        super().__init__(reservoir, device)
        self._nodes = nodes
        self._read = GatheredReadout(reservoir.readout().paulis, device)
        self._noise = None if noise is None else LocalNoise(noise, reservoir.num_qubits, device)

    def _evolve_batch(
        self, memories: DeviceArray, states: DeviceArray, values: RealArray | None
    ) -> DeviceArray:
        return self._normalised(self.linear_steps(memories, states, values))

    def linear_steps(
        self, memories: DeviceArray, states: DeviceArray, values: RealArray | None
    ) -> DeviceArray:
        """Step any coordinates through input states ``(steps, series, d / D)``, of any norm."""
        xp = self._device.xp
        steps, count, inputs = states.shape
        strings = self.columns // len(self._nodes)
        evolved = xp.empty((count, *[inputs * self.dimension] * 2), dtype=memories.dtype)
        makers = self._nodes[-1:] if values is None else self._nodes
        kept = [make(count) for make in makers] if len(makers) <= KEPT_KERNELS else None
        for step in range(steps):
            for node, kernel in enumerate(kept or (make(count) for make in makers)):
                kernel(memories, states[step, ...], evolved)
                state = evolved if self._noise is None else self._noise(evolved)
                if values is not None:
                    columns = slice(node * strings, (node + 1) * strings)
                    values[:, step, columns] = self._device.to_host(self._read(state))
            memories = state[:, ::inputs, ::inputs] + state[:, 1::inputs, 1::inputs]
            for value in range(2, inputs):
                memories += state[:, value::inputs, value::inputs]
        return memories


def memory_strings(reservoir: Reservoir) -> np.ndarray:
    """Return, for each string, whether its last node is gathered from the memory after the step."""
    paulis, inputs = reservoir.readout().paulis, slice(reservoir.input_qubits)
    idle = ~(paulis.x[:, inputs] | paulis.z[:, inputs]).any(axis=1)
    return np.asarray(idle & (2**reservoir.memory_qubits >= _GATHER_FROM))


class FoldedProgram(EncodingProgram):
    """For long series: the memory alone is stepped, and read in blocks.

    The dense kernel, with the readout folded into the Heisenberg picture.

    Args:
        reservoir: The reservoir.
        unitaries: The evolution up to each virtual node.
        noise: A channel for every qubit, from :func:`~.noise.local_channel`.
        device: Where the arrays live.
    """

    def __init__(
        self,
        reservoir: Reservoir,
        unitaries: Sequence[ComplexArray],
        noise: ComplexArray | None,
        device: Processor,
    ) -> None:
        super().__init__(reservoir, device)
        size, paulis = self.dimension, reservoir.readout().paulis
        real = reservoir.has_real_inputs
        split = real and size >= SPLIT_FROM and not device.is_gpu
        self._step = input_columns(unitaries[-1], size, device, split=split)
        self._noise = None if noise is None else LocalNoise(noise, reservoir.memory_qubits, device)
        self._call_cost *= 1 if noise is None else 3
        # Steps whose memories are kept and then read at once. Folded rows are streamed from main
        # memory for each block, so large reservoirs need dozens of steps in one.
        entries = min(2**28, device.free_memory() // 200) if device.is_gpu else 2**18
        per_step = size**2 + 4 * self.columns
        self._block = max(entries // per_step, min(96, 2**24 // per_step), 1)
        self.piece = max(self.piece, self._block)

        late = memory_strings(reservoir)
        nodes = [(unitary, paulis) for unitary in unitaries[:-1]]
        nodes += [] if late.all() else [(unitaries[-1], paulis[~late])]
        self._folded = FoldedReadout(nodes, size, real, noise, device) if nodes else None
        self._gathered = None
        if late.any():
            self._gathered = GatheredReadout(paulis[late], device, reservoir.input_qubits)
            places = np.concatenate([np.zeros(self.columns - len(paulis), bool), late])
            self._order = device.xp.asarray(np.argsort(np.argsort(places, kind="stable")))

    def _evolve_batch(
        self, memories: DeviceArray, states: DeviceArray, values: RealArray | None
    ) -> DeviceArray:
        xp, size = self._device.xp, self.dimension
        steps, count = states.shape[:2]
        kernel = reused_kernel(self._step, count, self._device)
        block = min(steps, max(1, self._block // count))
        kept = xp.empty((block + 1, count, size, size), dtype=memories.dtype)
        for first in range(0, steps, block):
            length = min(block, steps - first)
            kept[0, ...] = memories
            for step in range(length):
                kernel(kept[step, ...], states[first + step, ...], kept[step + 1, ...])
                if self._noise is not None:
                    kept[step + 1, ...] = self._noise(kept[step + 1, ...])
            memories = self._normalised(kept[length, ...])
            if values is not None:
                read = self._read(
                    xp.reshape(kept[: length + 1, ...], (-1, size, size)),
                    xp.reshape(states[first : first + length, ...], (length * count, -1)),
                )
                by_step = self._device.to_host(read).reshape(length, count, -1)
                values[:, first : first + length] = by_step.swapaxes(0, 1)
        return memories

    def _read(self, kept: DeviceArray, states: DeviceArray) -> DeviceArray:
        xp, rows = self._device.xp, states.shape[0]
        parts = [] if self._folded is None else [self._folded(kept[:rows, ...], states)]
        if self._gathered is None:
            return parts[0]
        parts.append(self._gathered(kept[-rows:, ...]))
        return xp.take(xp.concat(parts, axis=1), self._order, axis=1)
