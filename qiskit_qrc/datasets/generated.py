"""The field's standard tasks.

Driven tasks return ``(X, y)`` of shapes ``(steps, 1)`` and ``(steps,)``, where ``y[k]`` depends on
the inputs up to ``X[k]``. Chaotic systems return one trajectory, already on the attractor.
"""

import math
from collections import deque

import numpy as np
from scipy.integrate import odeint

from .._checks import check_integer, check_real, seeded_generator
from .._resources import require_memory
from .._typing import RealArray

#: Lorenz's largest Lyapunov exponent, in inverse time units, at the standard parameters.
LORENZ_LYAPUNOV = 0.9056
#: The inputs before a divergence of NARMA that are drawn again.
_REDRAWN = 200


def narma(steps: int, order: int = 10, *, seed: int = 0) -> tuple[RealArray, RealArray]:
    """Return NARMA-n as ``(X, y)``, of shapes ``(steps, 1)`` and ``(steps,)``.

    The inputs are uniform on [0, 0.5], with zeros before the start.

    ``y_k = 0.3 y_(k-1) + 0.05 y_(k-1) Σ_(i=1..n) y_(k-i) + 1.5 u_(k-n+1) u_k + 0.1``

    Above order 10 this is unstable, and the right-hand side goes through ``tanh``. At order 10 it
    still diverges now and then; the 200 inputs that led there are then drawn again.

    By custom NARMA2 is another system,
    ``y_k = 0.4 y_(k-1) + 0.4 y_(k-1) y_(k-2) + 0.6 u_k³ + 0.1``.
    """
    order = check_integer("order", order, 2)
    steps, rng = _check_steps(steps, 100, order), seeded_generator(seed)
    # The series runs on past its end, so that it cannot stop halfway into a divergence either.
    u = [0.0] * order + rng.uniform(0, 0.5, steps + _REDRAWN).tolist()
    y = [0.0] * len(u)
    k = order
    while k < len(u):
        if order == 2:
            y[k] = 0.4 * y[k - 1] * (1 + y[k - 2]) + 0.6 * u[k] ** 3 + 0.1
        else:
            growth = 0.3 + 0.05 * sum(y[k - order : k])
            value = y[k - 1] * growth + 1.5 * u[k - order + 1] * u[k] + 0.1
            y[k] = math.tanh(value) if order > 10 else value
        k += 1
        if y[k - 1] > 1.5:
            start = max(order, k - _REDRAWN)
            u[start:k] = rng.uniform(0, 0.5, k - start).tolist()
            k = start
    return np.array(u[order:-_REDRAWN])[:, None], np.array(y[order:-_REDRAWN])


def delayed_memory(steps: int, lag: int = 1, *, seed: int = 0) -> tuple[RealArray, RealArray]:
    """Return inputs uniform on [0, 1], of shape ``(steps, 1)``, and ``y_k = u_(k-lag)``."""
    lag = check_integer("lag", lag, 0)
    steps = _check_steps(steps, 16, lag)
    inputs = seeded_generator(seed).random(steps + lag)
    return inputs[lag:, None], inputs[:steps].copy()


def parity(steps: int, bits: int = 2, *, seed: int = 0) -> tuple[RealArray, RealArray]:
    """Return random bits, of shape ``(steps, 1)``, and ``y_k = Σ_(i<bits) u_(k-i)`` modulo 2."""
    bits = check_integer("bits", bits)
    steps = _check_steps(steps, 32, bits)
    inputs = seeded_generator(seed).integers(2, size=steps + bits - 1).astype(float)
    return inputs[bits - 1 :, None], np.convolve(inputs, np.ones(bits), "valid") % 2


def mackey_glass(steps: int, delay: int = 17, *, seed: int = 0) -> RealArray:
    """Return ``dx/dt = 0.2 x(t-delay) / (1 + x(t-delay)^10) - 0.1 x`` at unit intervals.

    The integrator is the trapezoidal rule with ten steps to the unit. The seed picks the start.
    """
    delay = check_integer("delay", delay)
    # A longer delay takes longer to forget its constant start.
    transient = max(500, 20 * delay)
    steps = _check_steps(steps, 8, transient + 40 * delay)
    x = 1.2 + seeded_generator(seed).uniform(-0.1, 0.1)
    feeds = deque([0.2 * x / (1 + x**10)] * (10 * delay + 1), maxlen=10 * delay + 1)
    values = np.empty(transient + steps)
    for tick in range(10 * len(values)):
        x = (0.995 * x + 0.05 * (feeds[0] + feeds[1])) / 1.005
        feeds.append(0.2 * x / (1 + x**10))
        if tick % 10 == 0:
            values[tick // 10] = x
    return values[transient:]


def lorenz(steps: int, dt: float = 0.02, *, seed: int = 0) -> RealArray:
    """Return ``(x, y, z)`` of the Lorenz system (σ=10, ρ=28, β=8/3) at intervals ``dt``.

    The shape is ``(steps, 3)``. One Lyapunov time is ``1 / 0.9056`` time units.
    The seed picks the start.
    """
    steps, dt = _check_steps(steps, 48), check_real("dt", dt, 1e-6)

    def velocity(point: RealArray, _: float) -> list[float]:
        x, y, z = point.tolist()
        return [10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z]

    start = 1 + seeded_generator(seed).uniform(-0.5, 0.5, 3)
    times = np.concatenate([[0], 30 + dt * np.arange(steps)])
    return np.asarray(odeint(velocity, start, times, rtol=1e-11, atol=1e-11, mxstep=10**7)[1:])


def henon(steps: int, *, seed: int = 0) -> RealArray:
    """Return ``x_(k+1) = 1 - 1.4 x_k² + 0.3 x_(k-1)``. The seed picks the start."""
    steps = _check_steps(steps, 48)
    values = seeded_generator(seed).uniform(-0.1, 0.1, 2).tolist()
    for _ in range(steps + 100):
        values.append(1 - 1.4 * values[-1] ** 2 + 0.3 * values[-2])
    return np.array(values[-steps:])


def _check_steps(steps: int, bytes_each: int, extra: int = 0) -> int:
    steps = check_integer("steps", steps)
    require_memory(bytes_each * (steps + extra), f"{steps + extra} steps", "Ask for fewer.")
    return steps
