"""Simulate a plan under the device's noise: a fake device's shots, and a stream's overlap.

Lines do not interact, so each is simulated separately, with the direct backend's general kernel.
"""

from collections.abc import Callable
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from ..._resources import cached, require_memory
from ..._typing import RealArray
from ...circuits.encoding import DomainError
from ..arrays import CPU
from ..device import DeviceCircuits, step_angles
from ..device.rehearsal import Rehearsal
from ..direct.general import GeneralProgram
from ..program import forgetting_steps, ground_memory
from ..shots import ShotSampler, parities
from ..trajectories import Trajectories
from .outcomes import write_field
from .packing import Packer, PlannedJob
from .store import Bits
from .windows import MAX_HISTORY, Circuits

#: Batch sizes that bound memory: trajectories of a stream, and array entries for windows.
_RUNS, _VALUES = 2500, 2**22


def _program(line: DeviceCircuits) -> GeneralProgram:
    """Return the program that maps a line's gate angles to the parities of its outcomes."""
    width = len(line.qubits)
    require_memory(160 * 4**width, f"Simulating a line of {width} qubits")
    step = cached(("outcomes", line.key), 0, Rehearsal.of(line).outcome_step)
    return GeneralProgram.of(step, ("outcomes", line.key), CPU, 0)


def stream_overlap(packer: Packer, rows: NDArray[np.intp]) -> int:
    """Return how many earlier inputs a streamed circuit must repeat to forget its initial state.

    This is the number of steps in which the distance between two initial states shrinks 1000-fold,
    for the slowest part, with its line's noise and uniform random inputs. So the cost usually does
    not depend on the data. If the actual inputs before some cut shrink the distance less than
    100-fold, the overlap is doubled until they do.
    """
    chip, windows, reference = (
        packer.chip,
        packer.windows,
        np.random.default_rng(0).random(MAX_HISTORY),
    )
    try:
        programs = [*map(_program, chip.lines)]
    except MemoryError as error:
        raise MemoryError(f"{error} Or give a stream's overlap= yourself.") from None
    steps, most_steps = 0, packer.most_steps()
    for line, program in zip(chip.lines, programs, strict=True):
        usual = line.reservoir.check_inputs(np.clip(reference, *line.reservoir.input_domain))
        with suppress(DomainError):  # the step does not take such inputs
            steps = max(steps, forgetting_steps(program, step_angles(line.reservoir, usual, True)))

    def forgets(overlap: int) -> bool:
        groups = windows.streamed(rows, overlap, most_steps)
        firsts = np.array([row for group in groups for row in group.rows[:, 0]], dtype=np.intp)
        # A circuit that reaches back to the start of its series is exact.
        cuts = firsts[windows.lengths[firsts] > min(overlap + 1, MAX_HISTORY - 1)]
        leads = windows.angles_of(Circuits(overlap + 1, cuts[:, None]))[:, :-1]
        pairs = zip(programs, chip.columns, strict=True)
        return all(_contraction(program, leads[..., columns]) < 1e-2 for program, columns in pairs)

    while steps < MAX_HISTORY and not forgets(steps):
        steps = MAX_HISTORY if steps == MAX_HISTORY - 1 else min(2 * steps + 4, MAX_HISTORY - 1)
    if steps >= MAX_HISTORY:
        raise ValueError(
            f"On {chip.model.name}, this reservoir still remembers its start after {MAX_HISTORY} "
            "steps, so a series cannot be cut into circuits that agree. Use one that forgets "
            "sooner, give a window=, or accept the error of a shorter overlap=."
        )
    return steps


def _contraction(program: GeneralProgram, leads: RealArray) -> float:
    """Return the largest ratio of final to initial distance of two states, over ``leads``."""
    size = program.dimension
    if size == 1 or not leads.shape[0] * leads.shape[1]:
        return float(size > 1 and len(leads) > 0)
    starts = ground_memory(size), np.diag(np.full(size, 1 / size, dtype=complex))
    ends = (program.evolve(program.repeat(start, len(leads)), leads) for start in starts)
    return float(program.distances(*ends).max() / np.linalg.norm(starts[0] - starts[1]))


def simulate_job(
    packer: Packer, job: PlannedJob, rng: np.random.Generator, done: Callable[[int], object]
) -> tuple[Bits, Bits]:
    """Return a job's packed outcomes and calibration. ``done`` is called with counts of rows."""
    chip, shots, rows = packer.chip, packer.shots, sum(map(len, job.keys))
    shape = shots, -(-chip.bits // 8)
    size = (rows * chip.per_window + 2 * chip.rounds) * shots * (shape[1] + 8)
    require_memory(size, f"Simulating {shots} shots of {rows} rows", "Use fewer of either.")
    outcomes = np.zeros((rows, chip.per_window, *shape), np.uint8)
    calibration = np.zeros((2 * chip.rounds * job.calibrated, *shape), np.uint8)
    for line, slot, columns in zip(chip.lines, chip.slots, chip.columns, strict=True):
        first, own = 0, outcomes[:, slot.circuits.start : slot.circuits.stop]
        for group in job.groups:
            angles, count = packer.windows.angles_of(group)[..., columns], group.rows.shape[1]
            for some in np.array_split(angles, len(angles) if chip.streamed else 1):
                if chip.streamed:
                    codes = _streamed(line, some[0], shots, rng)[-count:, None]
                else:
                    codes = _draw(
                        _outcome_probabilities(line, some).swapaxes(0, 1), shots, rng
                    ).swapaxes(0, 1)
                write_field(own[first : first + len(codes)], slot.bits, codes)
                first += len(codes)
                done(len(codes))
        if job.calibrated:
            prepared = _with_readout_error(line, np.eye(2 ** len(line.qubits))[[0, -1]])
            pair = calibration[2 * slot.round : 2 * slot.round + 2]
            write_field(pair, slot.bits, _draw(prepared, shots, rng))
    return outcomes, calibration


def _streamed(
    line: DeviceCircuits, angles: RealArray, shots: int, rng: np.random.Generator
) -> np.ndarray:
    """Return the outcome of each step (row) in each shot of one long circuit."""
    program, sampler = _program(line), ShotSampler(shots, int(rng.integers(2**63)), None)
    start = ground_memory(program.dimension)
    counts = np.diff([*range(0, shots, _RUNS), shots]).tolist()
    runs = (Trajectories(program, count, start, None, most_runs=count) for count in counts)
    return np.hstack([each.outcomes(angles, sampler) for each in runs])


def _outcome_probabilities(line: DeviceCircuits, windows: RealArray) -> RealArray:
    """Return the outcome probabilities, as ``(windows, the line's circuits, outcomes)``."""
    program, circuits, found = _program(line), len(line.nodes) * len(line.settings), []
    count = max(
        1,
        min(
            _VALUES // max(program.columns, program.dimension**2),
            64 * program.piece // windows.shape[1],
        ),
    )
    for some in np.array_split(windows, -(-len(windows) // count)):
        memories = program.repeat(ground_memory(program.dimension), len(some))
        values = np.empty((len(some), 1, program.columns))
        if some.shape[1] > 1:
            memories = program.evolve(memories, some[:, :-1])
        program.evolve(memories, some[:, -1:], values)
        found.append(values.reshape(len(some), circuits + (not line.reads_bits), -1)[:, :circuits])
    every = np.insert(np.concatenate(found), 0, 1, axis=-1)
    exact = parities(every, np) / every.shape[-1]
    return exact if line.reads_bits else _with_readout_error(line, exact)


def _with_readout_error(line: DeviceCircuits, probabilities: RealArray) -> RealArray:
    noise = Rehearsal.of(line).noise
    for qubit in range(len(line.qubits)):
        probabilities = (noise.confusion(qubit) @ probabilities.reshape(-1, 2, 2**qubit)).reshape(
            probabilities.shape
        )
    return probabilities


def _draw(probabilities: RealArray, shots: int, rng: np.random.Generator) -> np.ndarray:
    # Rounded, so that a seed gives the same shots despite a platform's rounding errors.
    rows = np.clip(np.round(probabilities, 11), 0, None).reshape(-1, probabilities.shape[-1])
    drawn = [rng.choice(len(row), shots, p=row / row.sum()).astype(np.uint32) for row in rows]
    return np.reshape(drawn, (*probabilities.shape[:-1], shots))
