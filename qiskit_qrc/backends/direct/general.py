"""The general kernel: any step, with any noise, as a few fused linear maps."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import cached_property, partial

import numpy as np

from ..._resources import cached
from ..._typing import ComplexArray, DeviceArray, RealArray
from ..arrays import Processor
from ..operations import CompiledStep, Hull, Operation
from ..program import STRETCH, Program
from ..shots import parities
from .dense import hermitian
from .fusion import (
    BIT,
    COLUMN,
    ROW,
    Axes,
    Fuser,
    LinearMap,
    apply,
    arrange,
    axes_of,
    evaluate,
    in_order,
    most_axes,
)
from .lindblad import lindblad_map
from .programs import BatchedProgram
from .readout import GatheredReadout

#: Entries of states, or of input-dependent matrices, that are worked on at once.
_CHUNK = 2**17


class GeneralProgram(BatchedProgram):
    """Steps memories through any ``CompiledStep``.

    Args:
        step: The step.
        key: Names the step in the cache.
        device: Where the states live. Matrices that depend on the inputs are made on the host.
        steps: About how many steps will run, which decides how much fusion pays.
        hull: The range of the inputs. Any others are still exact, but may be slower.
    """

    def __init__(
        self, step: CompiledStep, key: Hashable, device: Processor, steps: int, hull: Hull = ()
    ) -> None:
        self._step, self._key, self._steps = step, key, steps
        self._axes, self._measured = density_axes(step.memory), step.observables.measured
        convert = partial(operation_map, steps=steps, hull=hull, device=device)
        nodes = [list(step_maps(operations, step, convert)) for operations in step.nodes]
        self._fuser = fuser = Fuser(2 ** most_axes(nodes[-1], len(self._axes)), steps, hull)
        self._nodes = [_Chain(fuser.fuse(maps), fuser, device) for maps in nodes]
        self._entries = 2 ** max(most_axes(node.maps, len(self._axes)) for node in self._nodes)

        size, strings = 2**step.num_qubits, len(step.observables.paulis)
        reading = 48 * size * strings if step.measurement is None else 32 * size**2 * strings
        device.require_memory(
            112 * self._entries + (0 if self._measured else reading),
            f"A step on {step.num_qubits} qubits and {step.num_bits} classical bits",
            "Use fewer qubits, bits or observables.",
        )
        if self._measured:
            closing = [_forget_bit(bit) for bit in range(step.num_bits)]
        else:
            closing = [partial_trace(q) for q in range(step.num_qubits) if q not in step.memory]
        self._closing = _Chain(fuser.fuse(closing), fuser, device)
        flops, columns = 4 * self._nodes[-1].cost, len(nodes) * strings
        super().__init__(2 ** len(step.memory), columns, self._entries, flops, device)
        self._call_cost *= 1 + len(self._nodes[-1].maps)

    @classmethod
    def of(
        cls, step: CompiledStep, key: Hashable, device: Processor, steps: int, hull: Hull = ()
    ) -> "GeneralProgram":
        """Return the program, from the cache if a run of about that length has needed it."""
        steps = 4 ** (max(steps, STRETCH).bit_length() // 2)
        name = "general", key, device, steps, hull
        size = min(2**24, 2**13 * 4**step.num_qubits)
        return cached(name, size, lambda: cls(step, key, device, steps, hull))

    def for_inputs(self, series: Sequence[RealArray]) -> Program:
        """Return the program whose Chebyshev series cover these inputs, if they are many."""
        if sum(map(len, series)) < STRETCH // 2:
            return self
        return self.of(self._step, self._key, self._device, self._steps, self._step.hull(series))

    def transfer(self, memories: DeviceArray, rows: RealArray) -> tuple[DeviceArray, DeviceArray]:
        """Take one step with each row of inputs, from each of a batch of Hermitian matrices.

        The step is linear, so they need not be density matrices.

        Args:
            memories: Real coordinates ``(batch, D, D)`` on the device.
            rows: The inputs, and any features that are fed back: ``(rows, variables)``.

        Returns:
            The next memories ``(rows, batch, D, D)`` and the values ``(rows, batch, columns)``,
            on the device.
        """

        def work(states: DeviceArray, rows: RealArray) -> list[DeviceArray]:
            ends = [node(states, self._axes, node.matrices(rows)) for node in self._nodes]
            values = self._device.xp.concat([self._read(*end) for end in ends], axis=-1)
            return [
                self._coordinates(self._close(*ends[-1], rows), self._axes)[:, :, 0, ...],
                values,
            ]

        after, values = self._in_pieces(work, memories, rows)
        return after, values

    def branches(self, memories: ComplexArray, rows: RealArray) -> RealArray:
        """Return the memory after each outcome of the step's bits, times its probability."""

        def work(states: DeviceArray, rows: RealArray) -> list[DeviceArray]:
            whole = self._nodes[-1]
            return [self._coordinates(*whole(states, self._axes, whole.matrices(rows)))]

        (branches,) = self._in_pieces(work, self.load(memories), rows)
        return np.asarray(self._device.to_host(branches), dtype=float)

    def _prepare(self, inputs: RealArray) -> RealArray:
        return inputs if self._step.variables is None else self._step.variables(inputs)

    def _evolve_batch(
        self, memories: DeviceArray, inputs: RealArray, values: RealArray | None
    ) -> DeviceArray:
        xp, (steps, count, _) = self._device.xp, inputs.shape
        chain = self._unread if values is None else self._nodes[-1]
        state = xp.reshape(hermitian(memories, self._device), (count, 1, -1))
        length = max(1, self._rows_at_once(inputs[0]) // count)
        for first in range(0, steps, length):
            rows = inputs[first : first + length].reshape(-1, inputs.shape[2])
            matrices, before, after = chain.matrices(rows), [], []
            for row in range(0, len(rows), count):
                own = [m if m.shape[0] == 1 else m[row : row + count, ...] for m in matrices]
                end, axes = chain(state, self._axes, own)
                if values is None:
                    state = arrange(end, axes, self._axes, xp)
                else:
                    before.append(state)
                    after.append(end)
                    state = self._close(end, axes, rows)
            if values is not None:
                # No step waits for an earlier virtual node, so those run for all rows at once.
                earlier = self._nodes[:-1]
                starts = xp.concat(before) if earlier else None
                read = [
                    self._read(*node(starts, self._axes, node.matrices(rows))) for node in earlier
                ]
                block = xp.concat([*read, self._read(xp.concat(after), axes)], axis=-1)
                by_step = self._device.to_host(block).reshape(-1, count, self.columns)
                values[:, first : first + length] = by_step.swapaxes(0, 1)
        return self._normalised(self._coordinates(state, self._axes)[:, 0, 0, ...])

    @cached_property
    def _unread(self) -> "_Chain":
        """The whole step where nothing is read, so that what is not kept can go at once."""
        maps = self._fuser.fuse([*self._nodes[-1].fused, *self._closing.fused])
        return _Chain(maps, self._fuser, self._device, like=self._nodes[-1])

    def _rows_at_once(self, rows: RealArray) -> int:
        largest = max(self._entries, *(node.entries(rows) for node in self._nodes))
        # A Chebyshev series is read from memory for each chunk, so that needs dozens of rows.
        return max(_CHUNK // largest, min(40, 32 * _CHUNK // largest), 1)

    def _in_pieces(
        self,
        work: Callable[[DeviceArray, RealArray], list[DeviceArray]],
        memories: DeviceArray,
        rows: RealArray,
    ) -> list[DeviceArray]:
        xp, batch, rows = self._device.xp, memories.shape[0], self._prepare(rows)
        states = xp.reshape(hermitian(memories, self._device), (1, batch, -1))
        width = min(batch, max(1, 8 * _CHUNK // self._entries))
        length = min(self._rows_at_once(rows), max(1, _CHUNK // (width * self._entries)))
        blocks = []
        for first in range(0, len(rows), length):
            some = rows[first : first + length]
            parts = (states[:, at : min(at + width, batch), :] for at in range(0, batch, width))
            joined = (
                xp.concat(each, axis=1)
                for each in zip(*(work(p, some) for p in parts), strict=True)
            )
            blocks.append([xp.broadcast_to(each, (len(some), *each.shape[1:])) for each in joined])
        return [xp.concat(each) for each in zip(*blocks, strict=True)]

    def _close(self, states: DeviceArray, axes: Axes, rows: RealArray) -> DeviceArray:
        """Return the memories, without the qubits and bits that have only been read."""
        closed = self._closing(states, axes, self._closing.matrices(rows))
        return arrange(*closed, self._axes, self._device.xp)

    def _coordinates(self, states: DeviceArray, axes: Axes) -> DeviceArray:
        """Return real coordinates ``(rows, batch, values of the bits, d, d)``."""
        xp, size = self._device.xp, 2 ** sum(kind == ROW for kind, _ in axes)
        real = arrange(xp.real(states) - xp.imag(states), axes, in_order(axes), xp)
        return xp.reshape(real, (*states.shape[:2], -1, size, size))

    def _read(self, states: DeviceArray, axes: Axes) -> DeviceArray:
        values = self._readout(self._coordinates(states, axes))
        return self._device.xp.reshape(values, (*states.shape[:2], -1))

    @cached_property
    def _readout(self) -> Callable[[DeviceArray], DeviceArray]:
        device, step, xp = self._device, self._step, self._device.xp
        size = 2**step.num_qubits
        if self._measured:
            return lambda states: parities(device.trace(states), xp)[..., 1:]
        if step.measurement is None:
            gathered = GatheredReadout(step.observables.paulis, device)
            return lambda states: gathered(xp.reshape(states, (-1, size, size)))
        # Its rows are the conjugates of Hermitian matrices, and coordinates keep inner products.
        weights = device.put((step.measurement.real + step.measurement.imag).toarray().T)
        return lambda states: xp.reshape(states, (-1, size**2)) @ weights


class _Chain:
    """Fused maps in a row, whose fixed matrices are kept on the device.

    Args:
        like: A chain whose Chebyshev series are used again where it has the same maps.
    """

    def __init__(
        self, maps: list[LinearMap], fuser: Fuser, device: Processor, like: "_Chain | None" = None
    ) -> None:
        self.fused, self.cost, self._device = maps, sum(map(fuser.cost, maps)), device
        known = dict(zip(like.fused, like.maps, strict=True)) if like else {}
        self.maps: list[LinearMap] = [
            known.get(old, new) for old, new in zip(maps, fuser.expand(maps), strict=True)
        ]
        self._varying = [each for each in self.maps if each.frequencies]
        self._fixed: list[DeviceArray] | None = None
        self._entries: int | None = None

    def __call__(
        self, states: DeviceArray, axes: Axes, matrices: Sequence[DeviceArray]
    ) -> tuple[DeviceArray, Axes]:
        return apply(self.maps, matrices, states, axes, self._device.xp)

    def matrices(self, rows: RealArray) -> list[DeviceArray]:
        """Return each map's matrices for rows of variables."""
        if self._fixed is None:
            constant = [each for each in self.maps if not each.frequencies]
            self._fixed = [*map(self._device.put, evaluate(constant, rows[:1]))]
        fixed, varying = iter(self._fixed), map(self._device.put, evaluate(self._varying, rows))
        return [next(varying if each.frequencies else fixed) for each in self.maps]

    def entries(self, rows: RealArray) -> int:
        """Return the size of the matrices that each row needs."""
        if self._entries is None:
            self._entries = sum(each.size for each in evaluate(self._varying, rows[:1]))
        return self._entries


def step_maps(
    operations: Sequence[Operation], step: CompiledStep, convert: Callable[[Operation], LinearMap]
) -> Iterator[LinearMap]:
    """Yield a step's maps, with each qubit and bit in the state only from its first to last use."""
    measured = step.observables.measured
    kept = {(ROW, qubit) for qubit in (step.memory if measured else range(step.num_qubits))}
    kept |= {(BIT, bit) for bit in range(step.num_bits if measured else 0)}
    uses = [axes_of(ROW, each.qubits) + axes_of(BIT, each.bits) for each in operations]
    last = {axis: index for index, axes in enumerate(uses) for axis in axes}
    live = set(axes_of(ROW, step.memory))
    for index, (operation, axes) in enumerate(zip(operations, uses, strict=True)):
        if operation.is_reset:
            done = live.intersection(axes)
        else:
            yield from map(_set_to_zero, in_order(set(axes) - live))
            yield convert(operation)
            live.update(axes)
            done = {axis for axis in axes if last[axis] == index and axis not in kept}
        for kind, number in in_order(done):
            yield partial_trace(number) if kind == ROW else _forget_bit(number)
        live -= done
    yield from map(_set_to_zero, in_order(kept - live))


def operation_map(operation: Operation, steps: int, hull: Hull, device: Processor) -> LinearMap:
    """Return an operation as a linear map, for about ``steps`` inputs in the range ``hull``."""
    if operation.lindblad and (solver := lindblad_map(operation, steps, hull, device)):
        return solver
    axes = axes_of(BIT, operation.bits) + axes_of(ROW, operation.qubits)
    axes += () if operation.is_unitary else axes_of(COLUMN, operation.qubits)
    effort = 200 + 40 * 8.0 ** len(axes) if operation.frequencies else 0
    return LinearMap(
        axes, axes, operation.matrices, operation.frequencies, operation.is_unitary, effort=effort
    )


def density_axes(qubits: Sequence[int]) -> Axes:
    """Return the row and column axes of these qubits' density matrix."""
    return axes_of(ROW, qubits) + axes_of(COLUMN, qubits)


def _set_to_zero(axis: tuple[int, int]) -> LinearMap:
    return LinearMap.fixed([[1], [0]], (), (axis,), is_pure=axis[0] == ROW)


def partial_trace(qubit: int) -> LinearMap:
    """Return the map that traces out one qubit."""
    return LinearMap.fixed([[1, 0, 0, 1]], density_axes([qubit]), ())


def _forget_bit(bit: int) -> LinearMap:
    return LinearMap.fixed([[1, 1]], ((BIT, bit),), ())
