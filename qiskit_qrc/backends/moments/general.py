"""Any step as a linear system, found by running the direct backend's general kernel.

Over the input's law, the entries of ``Φ_u`` span few functions: three for amplitude encoding, and
one or two dozen for a smooth dependence. Random projections of the step reveal them, and the whole
step at as many inputs then fixes each term.
"""

from collections.abc import Sequence
from functools import reduce
from itertools import product
from typing import Any

import numpy as np

from ..._resources import FEWER_FEATURES, require_memory
from ..._typing import DeviceArray, RealArray
from ...reservoirs import Reservoir
from ..arrays import Processor, resolve_device
from ..direct import DirectBackend
from ..direct.general import GeneralProgram
from .encoded import InputExpansion, checked_values, for_all_channels
from .law import InputLaw
from .process import LinearStep
from .readout import node_weights
from .stationary import fading_powers

#: The most memory coordinates of all parts together, which is six qubits of one part.
_MOST_COORDINATES = 4**6
#: The most functions of one channel, and the most products of them for all channels.
_MOST_FUNCTIONS, _MOST_TERMS = 128, 1024
#: A function with this share of the step is left out.
_NEGLIGIBLE = 1e-13
#: Random projections of the step that are added at a time.
_PROJECTIONS = 40
#: Entries of memories that are held at once.
_CHUNK = 2**21
_SIMULATE = "estimate the score from a long run of DirectBackend."


def check_no_feedback(reservoir: Reservoir, subject: str) -> None:
    """Raise ``ValueError`` if the step is not linear in the memory."""
    if reservoir.has_feedback:
        raise ValueError(
            f"{subject} a step that is linear in the memory, and feedback makes it nonlinear. Run "
            "the reservoir and use analysis.estimate_capacity or analysis.diagnose, or drop "
            "feedback=."
        )


def expand_steps(
    reservoir: Reservoir, law: InputLaw, independent: bool, backend: DirectBackend
) -> tuple[InputExpansion, LinearStep]:
    """Return the functions of the inputs, and one linear system for all of the parts."""
    parts, device = reservoir.parts * backend.copies, resolve_device(backend.device)
    channels = {part.num_inputs for part in parts} if independent else {1}
    if len(channels) > 1:
        raise ValueError(
            "independent_inputs=True gives every part the same channels, so the parts need the "
            f"same number of inputs, got {sorted(channels)}."
        )
    for part in parts:
        backend.check_can_run(part)
    _require_size(parts, 1, device)
    checked_values(reservoir, law)
    programs = [
        own.general_program(part, 2 * len(law.values)) for own, part in backend.divide(reservoir)
    ]
    expansion = sample_expansion(parts, programs, law, channels.pop(), device)
    _require_size(parts, len(expansion.mean), device)

    nodes = expansion.nodes
    rows = np.array(list(product(law.values[nodes], repeat=expansion.channels)))[:, ::-1]
    at_nodes = expansion.coefficients[nodes]
    # Rows of equal size, since the functions are large where the law is thin.
    sizes = np.linalg.norm(at_nodes, axis=1)
    inverse = np.linalg.inv(at_nodes / sizes[:, None]) / sizes
    mixing = device.put(for_all_channels(inverse, expansion.channels))
    steps = []
    for part, program in zip(parts, programs, strict=True):
        step = _interpolate(program, part.check_inputs(rows), mixing, device)
        if backend.window is None:
            _check_forgets(step, for_all_channels(at_nodes, expansion.channels), device)
        steps.append(_with_leak(step, part, expansion.traces, device))
    return expansion, _side_by_side(steps, device)


def sample_expansion(
    parts: Sequence[Reservoir],
    programs: Sequence[GeneralProgram],
    law: InputLaw,
    channels: int,
    device: Processor,
) -> InputExpansion:
    """Return orthonormal functions, from the constant on, that span the parts' steps."""
    rng, roots = np.random.default_rng(0), np.sqrt(law.weights)[:, None]
    samples, rank = np.empty((len(roots), 0)), -1
    while True:
        job = f"Expanding a step over {len(roots)} input values"
        needed = 40 * len(roots) * (samples.shape[1] + _PROJECTIONS * channels)
        require_memory(needed, job, "Use a distribution with fewer values.")
        for channel in range(channels):
            others = rng.uniform(law.values.min(), law.values.max(), channels)
            rows = np.where(np.arange(channels) == channel, law.values[:, None], others)
            projected = sum(
                _project(program, part.check_inputs(rows), rng, device)
                for part, program in zip(parts, programs, strict=True)
            )
            samples = np.hstack([samples, roots * projected])
        directions, strengths, _ = np.linalg.svd(
            samples - roots * (roots.T @ samples), full_matrices=False
        )
        shares = strengths / (np.linalg.norm(samples) or 1)
        before, rank = rank, int(np.sum(shares > _NEGLIGIBLE))
        if rank >= _MOST_FUNCTIONS or (rank + 1) ** channels > _MOST_TERMS:
            raise ValueError(
                f"The step varies too much with its inputs: it has more than {rank} terms for "
                f"each of {channels} channels, and the limits are {_MOST_FUNCTIONS} for one and "
                f"{_MOST_TERMS} products of them. Use a narrower distribution, smaller angles or "
                f"fewer independent inputs, or {_SIMULATE}"
            )
        if rank <= before:
            break
    basis, triangle = np.linalg.qr(np.hstack([roots, directions[:, :rank]]))
    functions = np.divide(basis / triangle[0, 0], roots, np.zeros_like(basis), where=roots > 0)
    functions[:, 0] = 1
    # A finite sum ends with a large term, and an endless series sinks into what is left out.
    error = _NEGLIGIBLE if rank and shares[rank - 1] < _NEGLIGIBLE**0.5 else 0.0
    return InputExpansion(law, channels, functions, np.eye(1, (rank + 1) ** channels)[0], error)


def _project(
    program: GeneralProgram, rows: RealArray, rng: np.random.Generator, device: Processor
) -> RealArray:
    """Return random projections of the next memory and the values, for each row of inputs."""
    xp, size = device.xp, program.dimension
    starts = device.put(rng.standard_normal((max(1, 16 // size**2), size, size)) / size)
    entries = starts.shape[0] * (size**2 + program.columns)
    projection, length = device.put(rng.standard_normal((entries, _PROJECTIONS))), _CHUNK // entries
    blocks = []
    for some in np.array_split(rows, -(-len(rows) // max(1, length))):
        flat = [xp.reshape(each, (len(some), -1)) for each in program.transfer(starts, some)]
        blocks.append(device.to_host(xp.concat(flat, axis=1) @ projection))
    return np.concatenate(blocks)


def _interpolate(
    program: GeneralProgram, rows: RealArray, mixing: DeviceArray, device: Processor
) -> LinearStep:
    """Return the step whose terms are these mixtures of the step at ``rows``."""
    xp, size = device.xp, program.dimension
    basis = xp.reshape(xp.eye(size**2, dtype=xp.float64), (-1, size, size))
    terms, readout = (
        xp.tensordot(mixing, xp.reshape(each, (len(rows), size**2, -1)), axes=1).mT
        for each in program.transfer(basis, rows)
    )
    return LinearStep.of(xp.unstack(terms), readout, device)


def _check_forgets(step: LinearStep, at_nodes: RealArray, device: Processor) -> None:
    """Raise unless some series of inputs erases the start.

    The mean map does not tell: random unitaries fade on average, while every run keeps its start.
    """
    length = 2 ** max(4, (len(at_nodes) - 1).bit_length())
    series = np.random.default_rng(0).permutation(np.resize(np.arange(len(at_nodes)), length))
    steps = (
        sum(float(r) * term for r, term in zip(at_nodes[node], step.maps, strict=True))
        for node in series
    )
    fading_powers(reduce(device.xp.matmul, steps), device.xp, length)


def _with_leak(
    step: LinearStep, part: Reservoir, traces: RealArray, device: Processor
) -> LinearStep:
    """Return the step with the last row of features as further coordinates, and further values."""
    if (leak := part.wiring().leak) == 1:
        return step
    xp, weights = device.xp, node_weights(part).toarray()
    new, count = leak * (device.put(weights) @ step.readout), len(weights)
    kept, zeros = device.put(traces[:, None, None] * np.eye(count)), device.put(np.zeros(count))
    maps = _block_diagonal([xp.stack(step.maps), (1 - leak) * kept], xp)
    maps[:, -count:, :-count] = new
    return LinearStep(
        list(xp.unstack(maps)),
        xp.concat([step.drives, new @ step.mixed], axis=1),
        xp.concat([step.mixed, zeros]),
        xp.concat([step.ground, zeros]),
        _block_diagonal([step.readout, kept], xp),
    )


def _side_by_side(steps: list[LinearStep], device: Processor) -> LinearStep:
    """Return the direct sum. Only the parts' expectation values meet, so no product is needed."""
    if len(steps) == 1:
        return steps[0]
    xp, (maps, drives, mixed, ground, readouts) = device.xp, zip(*steps, strict=True)
    return LinearStep(
        [_block_diagonal(blocks, xp) for blocks in zip(*maps, strict=True)],
        xp.concat(drives, axis=1),
        xp.concat(mixed),
        xp.concat(ground),
        _block_diagonal(readouts, xp),
    )


def _block_diagonal(blocks: Sequence[DeviceArray], xp: Any) -> DeviceArray:
    rows, columns = np.cumsum([(0, 0), *(each.shape[-2:] for each in blocks)], axis=0).T.tolist()
    whole = xp.zeros((*blocks[0].shape[:-2], rows[-1], columns[-1]), dtype=xp.float64)
    for at, block in enumerate(blocks):
        whole[..., rows[at] : rows[at + 1], columns[at] : columns[at + 1]] = block
    return whole


def _require_size(parts: Sequence[Reservoir], terms: int, device: Processor) -> None:
    widths = [part.memory_qubits for part in parts]
    size, largest = sum(4**width for width in widths), max(widths)
    job = f"Exact moments with {largest} memory qubits"
    job += f" in the largest of {len(parts)} parts" * (len(parts) > 1)
    remedy = f"Use fewer qubits or parts, or {_SIMULATE}"
    if size > _MOST_COORDINATES:
        raise MemoryError(
            f"{job} have {size:,} coordinates, 4^m for each part of m memory qubits. Except for "
            f"one standard step without gate noise, the limit is {_MOST_COORDINATES:,}. {remedy}"
        )
    features = [part.count_features() for part in parts]
    filtered = sum(n for n, part in zip(features, parts, strict=True) if part.has_classical_loop)
    # Doubles and singles of the maps and their scratch, then the solver's own matrices.
    solver = (size + filtered) ** 2 * (36 * terms + 200)
    device.require_memory(solver, f"{job} and {terms} terms in the inputs", remedy)
    values = filtered + sum(int(p.virtual_nodes) * len(p.readout().paulis) for p in parts)
    widest = max(values, sum(features))
    readout = 32 * values * terms * (size + filtered) + 48 * widest**2
    device.require_memory(solver + readout, f"{job} and {widest} features", FEWER_FEATURES)
