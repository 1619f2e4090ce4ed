"""The stationary mean and covariance of the memory (Eqs. S81 and S90).

The covariance solves ``X - T(X) = source``, with ``T`` the two-copy map. Most of ``T`` is the mean
map acting on both copies, and that part is inverted by repeated squaring. With it as the
preconditioner, each Krylov step gains about a digit, whatever the coupling. The steps run in single
precision and are corrected against the residual in double precision.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..._typing import DeviceArray, RealArray
from ..arrays import Processor
from .encoded import InputExpansion
from .two_copy import TwoCopyMap, add_congruence, branch

_MOST_SQUARINGS = 17
#: Up to this many coordinates, one dense solve is quicker than iterating.
_DIRECT_SIZE = 16
#: What one pass in single precision can be trusted to gain.
_PASS_GAIN = 1e-5
#: A bound on the relative error of the two-copy map in single precision.
_SINGLE_ROUNDING = 3e-6
_PASS_STEPS = 12
_MOST_PASSES = 30


class NoStationaryStateError(ValueError):
    """The reservoir never forgets how it started."""


class ConvergenceError(RuntimeError):
    """The stationary moments were not found to the tolerance."""


def fading_powers(mean_map: DeviceArray, xp: Any, steps: int = 1) -> list[DeviceArray]:
    """Return ``M, M², M⁴, …`` up to where a map of ``steps`` steps has faded."""
    size = mean_map.shape[0]
    start = xp.asarray(np.random.default_rng(0).standard_normal(size), dtype=xp.float32)
    power = xp.astype(mean_map, xp.float32)
    powers: list[DeviceArray] = []
    for _ in range(_MOST_SQUARINGS + 1 - steps.bit_length()):
        weight = _inner(power, power, xp)
        if weight < max(1.0, size / 20):  # the bulk has faded; look for a few slow modes
            probe, decay = start, 0.0
            for _ in range(10):
                probe = power @ probe / max(decay, 1e-3)
                decay = math.sqrt(float(probe @ probe))
            if decay < 0.55:
                return powers
        powers.append(power)
        power = power @ power
    raise NoStationaryStateError(
        "The reservoir has no unique stationary state within reach: after "
        f"{2 ** (_MOST_SQUARINGS - 1)} steps it still remembers about {max(1, round(weight))} of "
        "its memory's operators. They are conserved, oscillate or fade too slowly, because no "
        "reset, measurement or loss reaches them. Couple all qubits, break a symmetry, use more "
        "input_qubits, change time, add jumps or noise=, or use a finite window=."
    )


def solve_covariance(
    maps: Sequence[DeviceArray],
    encoded: InputExpansion,
    powers: list[DeviceArray],
    factor: DeviceArray,
    tolerance: float,
    device: Processor,
) -> tuple[DeviceArray, float, int]:
    """Return the covariance for the source ``factor factorᵀ``, its residual, and the steps."""
    xp = device.xp
    source = factor @ factor.mT
    scale = math.sqrt(_inner(source, source, xp))
    if scale < 1e-30:
        return xp.zeros_like(source), 0.0, 0
    if source.shape[0] <= _DIRECT_SIZE:
        stacked = xp.stack(maps)
        mixed = xp.tensordot(xp.asarray(encoded.second_moment), stacked, axes=1)
        pairs = xp.permute_dims(xp.tensordot(mixed, stacked, axes=((0,), (0,))), (0, 2, 1, 3))
        flat = xp.reshape(source, (-1,))
        system = xp.eye(flat.shape[0], dtype=xp.float64) - xp.reshape(pairs, (flat.shape[0], -1))
        solution = xp.linalg.solve(system, flat)
        left = system @ solution - flat
        if (size := math.sqrt(float(left @ left)) / scale) <= tolerance:
            return xp.reshape(solution, source.shape), size, 0
    singles = [xp.astype(step, xp.float32) for step in maps]
    exact, rough = (TwoCopyMap(each, encoded.second_moment, device) for each in (maps, singles))

    def precondition(matrix: DeviceArray) -> DeviceArray:
        matrix = xp.asarray(matrix, copy=True)
        for power in powers:
            add_congruence(matrix, power)
        return matrix

    thin = xp.astype(factor / math.sqrt(scale), xp.float32)
    correction = _first_guess(singles, encoded.fluctuations, powers, thin, xp)
    unit = thin @ thin.mT - correction + rough(correction)
    covariance, size, steps = xp.zeros_like(source), 1.0, 0
    for _ in range(_MOST_PASSES):
        goal = max(0.9 * tolerance / size, _PASS_GAIN)
        steps += _minimise_residual(rough, precondition, correction, unit, goal, xp)
        # The products assume symmetry, so rounding must not leave a skew part in the residual.
        covariance += xp.astype(correction + correction.mT, xp.float64) * (size * scale / 2)
        # A small last correction needs no check in double precision: its rounding is known.
        tracked = math.sqrt(_inner(unit, unit, xp))
        tracked += _SINGLE_ROUNDING * math.sqrt(_inner(correction, correction, xp))
        if tracked * size <= tolerance:
            return covariance, tracked * size, steps
        residual = exact(covariance)
        residual += source
        residual -= covariance
        previous, size = size, math.sqrt(_inner(residual, residual, xp)) / scale
        if size <= tolerance:
            return covariance, size, steps
        if not size < 0.9 * previous:
            break
        unit = xp.astype(residual, xp.float32) / (size * scale)
        correction = xp.zeros_like(unit)
    raise ConvergenceError(
        f"The solver for the stationary covariance stalled at a residual of {size:.1e}, above "
        f"the tolerance of {tolerance:.1e}: the reservoir forgets too slowly, or not at all. "
        "Strengthen the couplings or the dissipation, or give ExactMoments a larger tolerance= "
        "or a finite window=."
    )


def _first_guess(
    maps: Sequence[DeviceArray],
    fluctuations: RealArray,
    powers: list[DeviceArray],
    factor: DeviceArray,
    xp: Any,
) -> DeviceArray:
    """Sum the first orders in the input's fluctuations, which are cheap while they are thin."""
    size = factor.shape[0]
    guess = xp.zeros((size, size), dtype=factor.dtype)
    for _ in range(4):
        if factor.shape[1] << len(powers) > size:
            break
        for power in powers:
            factor = xp.concat([factor, power @ factor], axis=1)
        guess += factor @ factor.mT
        factor = branch(maps, fluctuations, factor, xp)
    return guess


def _minimise_residual(
    two_copy: TwoCopyMap,
    precondition: Callable[[DeviceArray], DeviceArray],
    solution: DeviceArray,
    residual: DeviceArray,
    goal: float,
    xp: Any,
) -> int:
    """Improve the solution and its residual in place, and return the number of steps.

    The method is generalised conjugate residuals. SciPy's solvers run on the CPU only.
    """
    searched: list[tuple[DeviceArray, DeviceArray, float]] = []
    while len(searched) < _PASS_STEPS and _inner(residual, residual, xp) > goal**2:
        direction = precondition(residual)
        image = direction - two_copy(direction)
        for old_direction, old_image, old_square in searched:
            overlap = _inner(image, old_image, xp) / old_square
            image -= overlap * old_image
            direction -= overlap * old_direction
        square = _inner(image, image, xp)
        if not square > 0:
            break
        step = _inner(residual, image, xp) / square
        solution += step * direction
        residual -= step * image
        searched.append((direction, image, square))
    return len(searched)


def _inner(one: DeviceArray, other: DeviceArray, xp: Any) -> float:
    # Row by row: one single-precision sum of a million terms is off by 1e-4, and stalls the solver.
    return float(xp.sum(one[:, None, :] @ other[:, :, None], dtype=xp.float64))
