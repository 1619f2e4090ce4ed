"""The field's standard tasks.

Driven tasks return ``(X, y)`` of shapes ``(steps, 1)`` and ``(steps,)``, where ``y[k]`` depends on
the inputs up to ``X[k]``. Chaotic systems return one trajectory, already on the attractor.
"""

import math

import numpy as np
from scipy.integrate import odeint

from .._checks import check_integer, check_real
from .._typing import RealArray

#: Lorenz's largest Lyapunov exponent, in inverse time units, at the standard parameters.
LORENZ_LYAPUNOV = 0.9056


def narma(steps: int, order: int = 10, *, seed: int = 0) -> tuple[RealArray, RealArray]:
    """Return NARMA-n, for inputs uniform on [0, 0.5] and zeros before the start.

    ``y_k = 0.3 y_(k-1) + 0.05 y_(k-1) Σ_(i=1..n) y_(k-i) + 1.5 u_(k-n+1) u_k + 0.1``

    Above order 10 this is unstable, and the right-hand side goes through ``tanh``. At order 10 it
    still diverges about once in 200,000 steps; the inputs that led there are then drawn again.
    """
    steps, order = check_integer("steps", steps), check_integer("order", order, 2)
    rng = _generator(seed)
    inputs = [0.0] * order + rng.uniform(0, 0.5, steps).tolist()
    outputs = [0.0] * len(inputs)
    k = order
    while k < len(inputs):
        growth = 0.3 + 0.05 * sum(outputs[k - order : k])
        value = outputs[k - 1] * growth + 1.5 * inputs[k - order + 1] * inputs[k] + 0.1
        outputs[k] = math.tanh(value) if order > 10 else value
        k += 1
        if outputs[k - 1] > 1.5:
            start = max(order, k - 200)
            inputs[start:k] = rng.uniform(0, 0.5, k - start).tolist()
            k = start
    return np.array(inputs[order:])[:, None], np.array(outputs[order:])


def delayed_memory(steps: int, lag: int = 1, *, seed: int = 0) -> tuple[RealArray, RealArray]:
    """Return inputs uniform on [0, 1] and ``y_k = u_(k-lag)``."""
    steps, lag = check_integer("steps", steps), check_integer("lag", lag, 0)
    inputs = _generator(seed).random(steps + lag)
    return inputs[lag:, None], inputs[:steps].copy()


def parity(steps: int, bits: int = 2, *, seed: int = 0) -> tuple[RealArray, RealArray]:
    """Return random bits and the sum modulo 2 of the last ``bits`` of them."""
    steps, bits = check_integer("steps", steps), check_integer("bits", bits)
    inputs = _generator(seed).integers(2, size=steps + bits - 1).astype(float)
    return inputs[bits - 1 :, None], np.convolve(inputs, np.ones(bits), "valid") % 2


def mackey_glass(steps: int, delay: int = 17, *, seed: int = 0) -> RealArray:
    """Return ``dx/dt = 0.2 x(t-delay) / (1 + x(t-delay)^10) - 0.1 x`` at unit intervals.

    The integrator is the trapezoidal rule with ten steps to the unit. The seed picks the start.
    """
    steps, lag = check_integer("steps", steps), 10 * check_integer("delay", delay)
    values = [1.2 + _generator(seed).uniform(-0.1, 0.1)] * (lag + 1)
    for _ in range(10 * (steps + 500)):
        feed = sum(0.2 * old / (1 + old**10) for old in values[-lag - 1 : -lag + 1])
        values.append((0.995 * values[-1] + 0.05 * feed) / 1.005)
    return np.array(values[-10 * steps :: 10])


def lorenz(steps: int, dt: float = 0.02, *, seed: int = 0) -> RealArray:
    """Return ``(x, y, z)`` of the Lorenz system (σ=10, ρ=28, β=8/3) at intervals ``dt``.

    One Lyapunov time is ``1 / 0.9056`` time units. The seed picks the start.
    """
    steps, dt = check_integer("steps", steps), check_real("dt", dt, 1e-6)

    def velocity(point: RealArray, _: float) -> list[float]:
        x, y, z = point.tolist()
        return [10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z]

    start = 1 + _generator(seed).uniform(-0.5, 0.5, 3)
    times = np.concatenate([[0], 30 + dt * np.arange(steps)])
    return np.asarray(odeint(velocity, start, times, rtol=1e-11, atol=1e-11, mxstep=10**7)[1:])


def henon(steps: int, *, seed: int = 0) -> RealArray:
    """Return ``x_(k+1) = 1 - 1.4 x_k² + 0.3 x_(k-1)``. The seed picks the start."""
    steps = check_integer("steps", steps)
    values = _generator(seed).uniform(-0.1, 0.1, 2).tolist()
    for _ in range(steps + 100):
        values.append(1 - 1.4 * values[-1] ** 2 + 0.3 * values[-2])
    return np.array(values[-steps:])


def _generator(seed: int) -> np.random.Generator:
    return np.random.default_rng(check_integer("seed", seed, 0))
