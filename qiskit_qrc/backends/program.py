"""A reservoir compiled for one simulator, and the ways of feeding series through it."""

import math
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Protocol, TypeAlias

import numpy as np

from .._typing import ComplexArray, RealArray

Tick: TypeAlias = Callable[[int], object]

#: Two memories this close in Frobenius norm are the same. No later step can widen the difference
#: in trace norm, so a seam adds at most √D times this to any Pauli expectation.
SEAM_TOLERANCE = 1e-13
#: The stretch length that is tried first. Most reservoirs forget a wrong start in half of it.
STRETCH = 500
_LONGEST_STRETCH = 8192


class Program(Protocol):
    """Steps memories of dimension ``dimension`` side by side.

    Attributes:
        dimension: The memory's dimension ``D``.
        columns: The values read at each step: virtual nodes times Pauli strings.
        piece: How many steps of one series take about a second.
    """

    dimension: int
    columns: int
    piece: int

    @property
    def width(self) -> int:
        """How many series it steps most efficiently at once."""

    def stretches(self, steps: int) -> int:
        """Return how many stretches a series of this length is best cut into."""

    def advance(
        self, memories: ComplexArray, inputs: RealArray, values: RealArray | None = None
    ) -> ComplexArray:
        """Return the memories ``(series, D, D)`` after inputs ``(series, steps, input_qubits)``.

        Where ``values`` is given, with shape ``(series, steps, columns)``, it is filled in.
        """


def ground_memory(dimension: int) -> ComplexArray:
    """Return ``|0…0><0…0|``."""
    memory = np.zeros((dimension, dimension), dtype=complex)
    memory[0, 0] = 1
    return memory


def run_series(
    program: Program, memory: ComplexArray, inputs: RealArray, values: RealArray, tick: Tick
) -> ComplexArray:
    """Fill the contiguous ``values`` for one series, and return the last memory.

    A reservoir forgets, so stretches of a long series run side by side from a guessed start and
    are then mended at the seams. What cannot be mended is run again, so the result is exact also
    for a reservoir that never forgets.
    """
    done, shortest = 0, float(STRETCH)
    while done < len(inputs):
        left = len(inputs) - done
        count = min(program.stretches(left), int(left / shortest))
        if count < 2:
            steps = min(left, program.piece)
            rows = slice(done, done + steps)
            memory = program.advance(memory[None], inputs[None, rows], values[None, rows])[0]
            tick(steps)
        else:
            length = min(left // count, max(_LONGEST_STRETCH, int(shortest)))
            rows = slice(done, done + count * length)
            exact, memory, needed = _run_stretches(
                program,
                memory,
                inputs[rows].reshape(count, length, -1),
                values[rows].reshape(count, length, -1),
                tick,
            )
            steps = exact * length
            tick(steps - count * length)
            shortest = max(shortest, needed)
        done += steps
    return memory


def _run_stretches(
    program: Program, start: ComplexArray, inputs: RealArray, values: RealArray, tick: Tick
) -> tuple[int, ComplexArray, float]:
    """Return how many stretches are exact, the memory after them, and a length that would do."""
    count, length = inputs.shape[:2]
    marks = np.unique(np.geomspace(32, length, 16).round().astype(int))
    segments = [slice(*ends) for ends in pairwise([0, *marks])]
    memories = np.broadcast_to(start, (count, *start.shape))
    trail = []
    for rows in segments:
        memories = program.advance(memories, inputs[:, rows], values[:, rows])
        trail.append(memories)
        tick(count * int(rows.stop - rows.start))

    # Each later stretch starts again from its predecessor's end, until it rejoins its first run.
    memories = trail[-1][:-1]
    first_gaps = _distances(memories, start)
    for rows, guessed in zip(segments, trail, strict=True):
        memories = program.advance(memories, inputs[1:, rows], values[1:, rows])
        gaps = _distances(memories, guessed[1:])
        if gaps.max() <= SEAM_TOLERANCE:
            return count, trail[-1][-1], 0.0

    # The first stretch that did not rejoin still had the right start, and has now run in full.
    seam = int(np.argmax(gaps > SEAM_TOLERANCE))
    decay = math.log(gaps[seam] / max(first_gaps[seam], SEAM_TOLERANCE))
    needed = 2 * length * max(1.0, math.log(SEAM_TOLERANCE) / decay) if decay < 0 else math.inf
    return seam + 2, memories[seam], needed


def _distances(memories: ComplexArray, others: ComplexArray) -> RealArray:
    return np.asarray(np.linalg.norm(memories - others, axis=(-2, -1)))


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
        memories = np.broadcast_to(ground, (len(windows[rows]), *ground.shape))
        if window > 1:
            memories = program.advance(memories, windows[rows, :-1])
        program.advance(memories, windows[rows, -1:], values[rows, None])
        tick(len(memories))


def run_ragged(
    program: Program, start: ComplexArray, series: list[RealArray], tick: Tick
) -> Iterator[tuple[int, RealArray, ComplexArray]]:
    """Yield the index, values and last memory of each series, running like lengths together."""
    order = sorted(range(len(series)), key=lambda index: -len(series[index]))
    for first in range(0, len(order), program.width):
        members = order[first : first + program.width]
        lengths = np.array([len(series[index]) for index in members])
        values = [np.empty((length, program.columns)) for length in lengths]
        memories = np.repeat(start[None], len(members), axis=0)
        stops = {0, *lengths, *range(0, lengths[0], max(1, program.piece // len(members)))}
        for begin, end in pairwise(sorted(stops)):
            live = int(np.sum(lengths >= end))
            inputs = np.stack([series[index][begin:end] for index in members[:live]])
            block = np.empty((live, end - begin, program.columns))
            memories[:live] = program.advance(memories[:live], inputs, block)
            for rows, new in zip(values, block, strict=False):
                rows[begin:end] = new
            tick(int(live * (end - begin)))
        yield from zip(members, values, memories, strict=True)
