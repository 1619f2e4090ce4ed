"""How a program's memory loses its start."""

import numpy as np

from .._typing import ComplexArray, RealArray
from .program import Program, ground_memory

#: Memories are compared after every few steps only, since each call has a fixed cost.
_STRIDE = 4
_SETTLED = 1e-10
_MOST_SETTLING_STEPS = 2000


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
