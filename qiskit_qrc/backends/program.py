"""A reservoir compiled for one simulator, and the ways of feeding series through it."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import TypeAlias

import numpy as np

from .._typing import ComplexArray, DeviceArray, RealArray

Tick: TypeAlias = Callable[[int], object]

#: The stretch length that is tried first. Most reservoirs forget a wrong start in half of it.
STRETCH = 500
_LONGEST_STRETCH = 8192
#: The most values that short series, run together, hold before they are handed on.
_RAGGED_VALUES = 2**24
#: Memories are compared after every few steps only, since each call has a fixed cost.
_STRIDE = 4
_SETTLED = 1e-10
_MOST_SETTLING_STEPS = 2000


class Program(ABC):
    """Steps memories side by side. Between steps they may be *loaded* in a form of its own.

    Attributes:
        dimension: The memory's dimension ``D``.
        columns: The values read at each step: virtual nodes times Pauli strings.
        piece: How many steps of one series take about a second.
        shortest_call: The fewest steps that outweigh the fixed cost of :meth:`evolve`.
        tolerance: Two memories this close in Frobenius norm are the same. No later step can widen
            their difference in trace norm, so a seam adds at most √D times this to a Pauli string.
    """

    dimension: int
    columns: int
    piece: int
    shortest_call: int = 1
    tolerance: float = 1e-13

    @property
    @abstractmethod
    def width(self) -> int:
        """How many series it steps most efficiently at once."""

    @abstractmethod
    def stretches(self, steps: int) -> int:
        """Return how many stretches a series of this length is best cut into."""

    @abstractmethod
    def evolve(
        self, memories: DeviceArray, inputs: RealArray, values: RealArray | None = None
    ) -> DeviceArray:
        """Do :meth:`advance` on loaded memories, without changing those that are given."""

    def advance(
        self, memories: ComplexArray, inputs: RealArray, values: RealArray | None = None
    ) -> ComplexArray:
        """Return the memories ``(series, D, D)`` after inputs ``(series, steps, input_qubits)``.

        Where ``values`` is given, with shape ``(series, steps, columns)``, it is filled in.
        """
        return self.save(self.evolve(self.load(memories), inputs, values))

    def for_inputs(self, series: Sequence[RealArray]) -> "Program":
        """Return a program with the same results that may be faster on these series."""
        return self

    def branches(self, memories: ComplexArray, rows: RealArray) -> RealArray:
        """Return the memory after each outcome of the step's bits, times its probability.

        Each of the rows of inputs meets each of the Hermitian ``memories``. The result is in the
        coordinates of :func:`to_coordinates`, with shape ``(rows, memories, outcomes, D, D)``.
        """
        raise ValueError(
            f"{type(self).__name__} cannot follow single runs, as observables='measured' with "
            "shots needs. DirectBackend and AerDensityBackend can."
        )

    def load(self, memories: ComplexArray) -> DeviceArray:
        """Return density matrices in the program's own form."""
        return memories

    def save(self, memories: DeviceArray) -> ComplexArray:
        """Return loaded memories as density matrices."""
        return np.array(memories)

    def repeat(self, memory: ComplexArray, count: int) -> DeviceArray:
        """Return ``count`` loaded copies of one density matrix."""
        return np.broadcast_to(memory, (count, *memory.shape))

    def distances(self, memories: DeviceArray, others: DeviceArray) -> RealArray:
        """Return the Frobenius distances of loaded memories."""
        return np.asarray(np.linalg.norm(memories - others, axis=(-2, -1)))


def to_coordinates(matrices: RealArray | ComplexArray) -> RealArray:
    """Return the real coordinates ``Re A - Im A`` of Hermitian matrices."""
    return matrices.real - matrices.imag


def hermitian_matrices(coordinates: DeviceArray) -> DeviceArray:
    """Return the Hermitian matrices with these real coordinates, in the same array library."""
    return coordinates * (0.5 - 0.5j) + coordinates.mT * (0.5 + 0.5j)


def ground_memory(dimension: int) -> ComplexArray:
    """Return ``|0…0><0…0|``."""
    memory = np.zeros((dimension, dimension), dtype=complex)
    memory[0, 0] = 1
    return memory


def run_series(
    program: Program, memory: ComplexArray, inputs: RealArray, values: RealArray, tick: Tick
) -> ComplexArray:
    """Fill the contiguous ``values`` for one series, and return the last memory.

    If ``values`` has no columns, nothing is read.

    A long series is cut into stretches, which run as one batch from a guessed initial memory. Each
    is then rerun from the true end of the stretch before it, until the two runs agree. That is soon
    if the reservoir forgets. If it never does, all is rerun, so the result is exact either way.
    """
    if program.dimension == 1:  # no row waits for another
        if values.size:
            run_windows(program, inputs, 1, values, tick)
        return memory
    done, shortest, current = 0, float(STRETCH), program.load(memory[None])
    while done < len(inputs):
        left = len(inputs) - done
        count = min(program.stretches(left), int(left / shortest))
        if count < 2:
            steps = min(left, program.piece)
            rows = slice(done, done + steps)
            current = program.evolve(current, inputs[None, rows], _to_fill(values[None, rows]))
            tick(steps)
        else:
            length = min(left // count, max(_LONGEST_STRETCH, int(shortest)))
            rows = slice(done, done + count * length)
            exact, current, needed = _run_stretches(
                program,
                program.repeat(program.save(current)[0], count),
                inputs[rows].reshape(count, length, -1),
                values[rows].reshape(count, length, values.shape[1]),
                tick,
            )
            steps = exact * length
            tick(steps - count * length)
            shortest = max(shortest, needed)
        done += steps
    return np.asarray(program.save(current)[0])


def _run_stretches(
    program: Program, starts: DeviceArray, inputs: RealArray, values: RealArray, tick: Tick
) -> tuple[int, DeviceArray, float]:
    """Return how many stretches are exact, the memory after them, and a length that would do."""
    count, length = inputs.shape[:2]
    calls = np.ceil(np.geomspace(48, length, 20) / program.shortest_call).astype(int)
    marks = np.unique(np.minimum(calls * program.shortest_call, length))
    segments = [slice(*ends) for ends in pairwise([0, *marks])]
    memories, trail = starts, []
    for rows in segments:
        memories = program.evolve(memories, inputs[:, rows], _to_fill(values[:, rows]))
        trail.append(memories)
        tick(count * int(rows.stop - rows.start))

    # Each later stretch starts again from its predecessor's end, until it rejoins its first run.
    memories = trail[-1][:-1, ...]
    first_gaps = program.distances(memories, starts[1:, ...])
    for rows, guessed in zip(segments, trail, strict=True):
        memories = program.evolve(memories, inputs[1:, rows], _to_fill(values[1:, rows]))
        gaps = program.distances(memories, guessed[1:, ...])
        if gaps.max() <= program.tolerance:
            return count, trail[-1][-1:, ...], 0.0

    # The first stretch that did not rejoin still had the right start, and has now run in full.
    seam = int(np.argmax(gaps > program.tolerance))
    decay = math.log(gaps[seam] / max(first_gaps[seam], program.tolerance))
    needed = 2 * length * max(1.0, math.log(program.tolerance) / decay) if decay < 0 else math.inf
    return seam + 2, memories[seam : seam + 1, ...], needed


def _to_fill(values: RealArray) -> RealArray | None:
    return values if values.size else None


def run_windows(
    program: Program, history: RealArray, window: int, values: RealArray, tick: Tick
) -> None:
    """Fill ``values`` for the last rows of ``history`` under the rewinding protocol."""
    ground = ground_memory(program.dimension)
    # Windows that the start of the series cuts short all begin at row 0: they are one plain run.
    known, short = len(history) - len(values), min(window - 1, len(history))
    if short > known:
        opening = np.empty((1, short, program.columns))
        program.advance(ground[None], history[None, :short], opening)
        values[: short - known] = opening[0, known:]
        tick(short - known)
    if len(history) < window:
        return
    windows = np.lib.stride_tricks.sliding_window_view(history, window, axis=0).swapaxes(1, 2)
    values = values[len(values) - len(windows) :]
    # Short windows are grouped more widely, so that a call has enough work to pay for itself.
    group = max(program.width, min(16 * program.width, program.piece // window))
    for first in range(0, len(windows), group):
        rows = slice(first, first + group)
        memories = program.repeat(ground, len(windows[rows]))
        if window > 1:
            memories = program.evolve(memories, windows[rows, :-1])
        program.evolve(memories, windows[rows, -1:], values[rows, None])
        tick(len(windows[rows]))


def run_ragged(
    program: Program, start: ComplexArray, series: list[RealArray], tick: Tick
) -> Iterator[tuple[int, RealArray, ComplexArray]]:
    """Yield the index, values and last memory of each series, running like lengths together."""
    order = sorted(range(len(series)), key=lambda index: -len(series[index]))
    width = max(1, min(program.width, _RAGGED_VALUES // (len(series[order[0]]) * program.columns)))
    for first in range(0, len(order), width):
        members = order[first : first + width]
        lengths = np.array([len(series[index]) for index in members])
        values = [np.empty((length, program.columns)) for length in lengths]
        memories, ends = (
            program.repeat(start, len(members)),
            np.empty((len(members), *start.shape), complex),
        )
        stops = {0, *lengths, *range(0, lengths[0], max(1, program.piece // len(members)))}
        for begin, end in pairwise(sorted(stops)):
            live = int(np.sum(lengths >= end))
            inputs = np.stack([series[index][begin:end] for index in members[:live]])
            block = np.empty((live, end - begin, program.columns))
            memories = program.evolve(memories[:live, ...], inputs, block)
            going = int(np.sum(lengths > end))
            if going < live:
                ends[going:live] = program.save(memories[going:, ...])
            for rows, new in zip(values, block, strict=False):
                rows[begin:end] = new
            tick(int(live * (end - begin)))
        yield from zip(members, values, ends, strict=True)


def settled_memory(program: Program, row: RealArray) -> ComplexArray:
    """Return the memory that one input row, of shape ``(1, input_qubits)``, leads to if held."""
    inputs = np.repeat(row, 4 * _STRIDE - 1, axis=0)[None]
    memory = ground_memory(program.dimension)[None]
    for _ in range(_MOST_SETTLING_STEPS // (4 * _STRIDE)):
        # Consecutive steps are compared, so that a periodic orbit does not pass for a fixed point.
        before = program.advance(memory, inputs)
        memory = program.advance(before, row[None])
        if np.linalg.norm(memory - before) < _SETTLED:
            break
    return np.asarray(memory[0])


def forgetting_steps(program: Program, inputs: RealArray, factor: float = 1e-3) -> int:
    """Return the steps in which ``inputs`` bring two starts ``factor`` times as close.

    The starts are ``|0…0>`` and the maximally mixed memory. The answer is at most ``len(inputs)``.
    """
    size = program.dimension
    memories = np.stack([ground_memory(size), np.eye(size) / size])
    goal = factor * np.linalg.norm(memories[0] - memories[1])
    done = 0
    while done < len(inputs) and np.linalg.norm(memories[0] - memories[1]) > goal:
        rows = inputs[done : done + max(_STRIDE, done // 8)]
        memories = program.advance(memories, np.stack([rows, rows]))
        done += len(rows)
    return done
