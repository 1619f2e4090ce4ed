"""Standard benchmark tasks of reservoir computing.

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
#: If NARMA diverges, this many preceding inputs are drawn again.
_REDRAWN = 200


def narma(steps: int, order: int = 10, *, seed: int = 0) -> tuple[RealArray, RealArray]:
    """Return the nonlinear autoregressive moving average task NARMA-n.

    ``y_k = 0.3 y_(k-1) + 0.05 y_(k-1) Σ_(i=1..n) y_(k-i) + 1.5 u_(k-n+1) u_k + 0.1``

    The inputs are uniform on [0, 0.5], and ``u`` and ``y`` are zero before the start. Above order
    10 the recurrence is unstable, so ``tanh`` is applied to its right-hand side. At order 10 it
    occasionally diverges; the preceding 200 inputs are then drawn again.

    By convention, NARMA2 is a different system:
    ``y_k = 0.4 y_(k-1) + 0.4 y_(k-1) y_(k-2) + 0.6 u_k³ + 0.1``.

    Args:
        steps: The number of time steps.
        order: The order ``n``, at least 2.
        seed: Seeds the inputs.

    Returns:
        ``(X, y)``, of shapes ``(steps, 1)`` and ``(steps,)``.

    Examples:
        >>> from qiskit_qrc import datasets
        >>> X, y = datasets.narma(100, order=5)
        >>> X.shape, y.shape
        ((100, 1), (100,))
    """
    order = check_integer("order", order, 2)
    steps, rng = _check_steps(steps, 100, order), seeded_generator(seed)
    # Simulate past the end, to detect a divergence that starts in the last rows too.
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
    """Return the short-term memory task ``y_k = u_(k-lag)``, with inputs uniform on [0, 1].

    Args:
        steps: The number of time steps.
        lag: The number of steps back.
        seed: Seeds the inputs.

    Returns:
        ``(X, y)``, of shapes ``(steps, 1)`` and ``(steps,)``.

    Examples:
        >>> from qiskit_qrc import datasets
        >>> X, y = datasets.delayed_memory(100, lag=2)
        >>> bool(y[10] == X[8, 0])
        True
    """
    lag = check_integer("lag", lag, 0)
    steps = _check_steps(steps, 16, lag)
    inputs = seeded_generator(seed).random(steps + lag)
    return inputs[lag:, None], inputs[:steps].copy()


def parity(steps: int, bits: int = 2, *, seed: int = 0) -> tuple[RealArray, RealArray]:
    """Return the parity task ``y_k = Σ_(i<bits) u_(k-i)`` modulo 2, with random bits as inputs.

    Args:
        steps: The number of time steps.
        bits: The number of inputs in the sum, the present one included.
        seed: Seeds the inputs.

    Returns:
        ``(X, y)``, of shapes ``(steps, 1)`` and ``(steps,)``.

    Examples:
        >>> from qiskit_qrc import datasets
        >>> X, y = datasets.parity(100, bits=2)
        >>> bool(y[10] == (X[10, 0] + X[9, 0]) % 2)
        True
    """
    bits = check_integer("bits", bits)
    steps = _check_steps(steps, 32, bits)
    inputs = seeded_generator(seed).integers(2, size=steps + bits - 1).astype(float)
    return inputs[bits - 1 :, None], np.convolve(inputs, np.ones(bits), "valid") % 2


def mackey_glass(steps: int, delay: int = 17, *, seed: int = 0) -> RealArray:
    """Return the Mackey-Glass series ``dx/dt = 0.2 x(t-τ) / (1 + x(t-τ)^10) - 0.1 x``.

    It is integrated by the trapezoidal rule with a step of 0.1, and sampled at unit intervals.

    Args:
        steps: The number of samples.
        delay: The delay ``τ``.
        seed: Seeds the initial condition.

    Examples:
        >>> from qiskit_qrc import datasets
        >>> datasets.mackey_glass(100).shape
        (100,)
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
    """Return ``(x, y, z)`` of the Lorenz system with σ=10, ρ=28 and β=8/3.

    Args:
        steps: The number of samples.
        dt: The time between samples. One Lyapunov time is ``1 / 0.9056`` in these units.
        seed: Seeds the initial condition.

    Examples:
        >>> from qiskit_qrc import datasets
        >>> datasets.lorenz(100).shape
        (100, 3)
    """
    steps, dt = _check_steps(steps, 48), check_real("dt", dt, 1e-6)

    def velocity(point: RealArray, _: float) -> list[float]:
        x, y, z = point.tolist()
        return [10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z]

    start = 1 + seeded_generator(seed).uniform(-0.5, 0.5, 3)
    times = np.concatenate([[0], 30 + dt * np.arange(steps)])
    return np.asarray(odeint(velocity, start, times, rtol=1e-11, atol=1e-11, mxstep=10**7)[1:])


def henon(steps: int, *, seed: int = 0) -> RealArray:
    """Return iterates of the Hénon map ``x_(k+1) = 1 - 1.4 x_k² + 0.3 x_(k-1)``.

    Args:
        steps: The number of iterates.
        seed: Seeds the initial condition.

    Examples:
        >>> from qiskit_qrc import datasets
        >>> datasets.henon(100).shape
        (100,)
    """
    steps = _check_steps(steps, 48)
    values = seeded_generator(seed).uniform(-0.1, 0.1, 2).tolist()
    for _ in range(steps + 100):
        values.append(1 - 1.4 * values[-1] ** 2 + 0.3 * values[-2])
    return np.array(values[-steps:])


def _check_steps(steps: int, bytes_each: int, extra: int = 0) -> int:
    steps = check_integer("steps", steps)
    require_memory(bytes_each * (steps + extra), f"{steps + extra} steps", "Ask for fewer.")
    return steps
