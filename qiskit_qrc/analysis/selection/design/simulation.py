"""The features of a compiled part and their shot noise, as JAX functions of its values.

Memories are real coordinates ``(segments, D²)``. The precision is that of the part's arrays.
"""

import math
from collections.abc import Callable, Sequence
from itertools import groupby
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ....backends.direct.fusion import Axes, LinearMap, apply, arrange, in_order
from ....backends.program import hermitian_matrices
from .formulas import ControlledMatrix, Evolution, FourierSeries, Phases
from .layout import (
    STATIC,
    CompiledNode,
    CompiledPart,
    FusedBlock,
    GateAxes,
    PlacedGate,
    coordinate_basis,
)

for _kind in STATIC:
    jax.tree_util.register_static(_kind)


def run(
    part: CompiledPart, values: Array, signals: Array, memory: Array, delays: int, first: int
) -> tuple[Array, Array, Array]:
    """Simulate a batch of input segments.

    Args:
        signals: Shape ``(steps, segments, signals)``.
        memory: Where each segment starts. Under rewinding, every window starts there.
        delays: How many consecutive rows the readout sees.
        first: The first step that is read.

    Returns:
        The features ``(steps - first, segments, features)``, the covariance of the shot noise of
        ``delays`` rows, oldest first, and the last memories.
    """
    count, reading = signals.shape[-1], part.reading
    signals = signals * values[count : 2 * count]
    nodes = [_BoundStep(node, values) for node in part.nodes]
    whole, skipped = nodes[-1], first if reading.leak == 1 else 0
    rows = signals[skipped:]
    if reading.window is None:
        memory, before = jax.lax.scan(whole.advance, memory, whole.inputs(signals))
        before = before[skipped:]
    else:
        shifts = np.arange(first, len(signals)) + np.arange(1 - reading.window, 0)[:, None]
        earlier = signals[shifts].reshape(len(shifts), math.prod(rows.shape[:2]), count)
        ground = jnp.broadcast_to(memory[0], (earlier.shape[1], memory.shape[1]))
        before = jax.lax.scan(whole.advance, ground, whole.inputs(earlier))[0]
    flat = before.reshape(-1, memory.shape[1]), rows.reshape(-1, count)
    strings = jnp.stack([node.read(*flat) for node in nodes], axis=1)
    features = strings.reshape(*rows.shape[:2], -1)

    if reading.shots is None:
        noise = jnp.zeros((delays * features.shape[-1],) * 2, features.dtype)
    elif delays > 1 and part.nodes[-1].shape.has_branches:
        noise = whole.back_action(before[-delays], rows[-delays:]) / reading.shots
    else:
        noise = _shot_covariance(strings, reading.share_shots) / reading.shots
        # A leak filters the white noise too.
        lags = np.abs(np.arange(delays) - np.arange(delays)[:, None])
        passed = (1 - reading.leak) ** lags * reading.leak / (2 - reading.leak)
        noise = jnp.kron(passed.astype(noise.dtype), noise)
    if part.weights is not None:
        weights = jnp.kron(jnp.eye(delays, dtype=noise.dtype), part.weights)
        features, noise = features @ part.weights.T, weights @ noise @ weights.T
    if (leak := reading.leak) != 1:

        def filtered(last: Array, row: Array) -> tuple[Array, Array]:
            return ((1 - leak) * last + leak * row,) * 2

        features = jax.lax.scan(filtered, features[0], features)[1][first:]
    return features, noise, memory


def _shot_covariance(strings: Array, share_shots: bool) -> Array:
    """Return one shot's covariance, averaged over rows ``(rows, nodes, strings)``."""
    if not share_shots:
        return jnp.diag(1 - jnp.mean(strings**2, axis=0).ravel())
    mean, products = strings.mean(axis=0), jnp.einsum("rni,rnj->nij", strings, strings)
    own = _times(mean, jnp.ones((len(mean), 1), mean.dtype)) - products / len(strings)
    return jnp.asarray(jax.scipy.linalg.block_diag(*own))


def _times(parities: Array, one: Array) -> Array:
    """Return the mean of each product of two parities, which is another parity."""
    count = parities.shape[-1]
    numbers = np.arange(count) + count % 2  # number 0 is the identity, which may be left out
    every = jnp.concat([one, parities], axis=-1) if count % 2 else parities
    return every[..., numbers[:, None] ^ numbers]


class _BoundStep:
    """A compiled node at given parameter values, with its input-independent parts precomputed."""

    def __init__(self, node: CompiledNode, values: Array) -> None:
        self._node, self._shape, self._values = node, node.shape, values
        self._products = {kind: _multiply(s, values, kind < 0) for kind, s in node.blocks.items()}
        shape, self._end = node.shape, self._joined(node.end)
        self._axes = shape.encoded + shape.memory
        backwards = [
            (GateAxes(place.targets, place.sources, place.is_pure), matrix.mT)
            for place, matrix in self._end[::-1]
        ]
        # The Heisenberg picture: the end is applied to the observables, and not to every row.
        covectors, axes = _apply(backwards, jnp.asarray(node.covectors)[None], shape.end)
        self._covectors, self._order = covectors[0], axes
        if not node.middle:
            terms, entries = node.encoding.terms, 2 ** len(shape.memory)
            split = arrange(covectors, axes, self._axes, jnp).reshape(-1, terms.shape[1], entries)
            folded = jnp.einsum("js,fsm->fjm", terms, split)
            real = _hermitian(folded).real.reshape(folded.shape).T  # (memory, terms, covectors)
            self._reading, self._transfers = jnp.split(real, [shape.strings], axis=2)
            self._transfer = self._transfers[..., :entries]

    def inputs(self, signals: Array) -> Array:
        """Return what :meth:`advance` takes for each row of scaled signals."""
        return self._weights(signals) if self._shape.has_transfer else signals

    def advance(self, memory: Array, inputs: Array) -> tuple[Array, Array]:
        """Return the next memories and the present ones."""
        if self._shape.has_transfer:
            return _contract(memory, inputs, self._transfer), memory
        return jax.checkpoint(self._through_gates)(memory, inputs)[:, 0], memory

    def read(self, memory: Array, signals: Array) -> Array:
        """Return the strings of the step from each memory."""
        if not self._node.middle:
            return _contract(memory, self._weights(signals), self._reading)
        state = arrange(*self._after_middle(memory, signals), self._order, jnp)
        return jnp.real(state[:, 0] @ self._covectors.T)

    def back_action(self, memory: Array, signals: Array) -> Array:
        """Return one run's covariance of the parities of consecutive rows, averaged over runs.

        Beside the memory, it carries the memory's covariance with each earlier parity.
        """
        count, rows, (segments, entries) = self._shape.strings, len(signals), memory.shape
        trace = jnp.eye(math.isqrt(entries), dtype=memory.dtype).ravel()

        def step(states: tuple[Array, Array], given: tuple[Array, Array]) -> tuple[Any, Array]:
            (memory, earlier), (signal, now) = states, given
            branches, now = self._branches(signal), now[:, None, None]
            after = jnp.einsum("bm,bmpn->bpn", memory, branches)
            mean, past = after @ trace, jnp.einsum("bem,bmp->ep", earlier, branches @ trace)
            own = _times(mean[:, 1:], mean[:, :1]).sum(axis=0) - mean[:, 1:].T @ mean[:, 1:]
            fresh = now * (after[:, 1:] - mean[:, 1:, None] * after[:, :1])[:, None]
            earlier = earlier @ branches[:, :, 0] + fresh.reshape(earlier.shape)
            return (after[:, 0], earlier), past[:, 1:].reshape(rows, count, count) + now * own / 2

        start = memory, jnp.zeros((segments, rows * count, entries), memory.dtype)
        half = jax.lax.scan(step, start, (signals, jnp.eye(rows, dtype=memory.dtype)))[1]
        half = half.transpose(1, 2, 0, 3).reshape(rows * count, -1) / segments
        return half + half.T

    def _branches(self, signals: Array) -> Array:
        """Return ``(rows, D², parities, D²)``, from a memory to the next times each parity."""
        entries = 2 ** len(self._shape.memory)
        if self._shape.has_transfer:
            after = jnp.tensordot(self._weights(signals), self._transfers, axes=(1, 1))
        else:
            basis = jnp.tile(jnp.eye(entries, dtype=signals.dtype), (len(signals), 1))
            after = self._through_gates(basis, signals.repeat(entries, axis=0))
        return after.reshape(len(signals), entries, -1, entries)

    def _weights(self, signals: Array) -> Array:
        return jnp.cos(_phases(self._node.encoding.phases, self._values, signals))

    def _after_middle(self, memory: Array, signals: Array) -> tuple[Array, Axes]:
        density = _hermitian(memory).reshape(memory.shape)
        encoded = self._weights(signals) @ self._node.encoding.terms
        state = (encoded[:, :, None] @ density[:, None]).reshape(len(memory), -1)
        return _apply(self._joined(self._node.middle, signals), state[:, None], self._axes)

    def _through_gates(self, memory: Array, signals: Array) -> Array:
        state, axes = _apply(self._end, *self._after_middle(memory, signals))
        closing = self._node.closing
        if self._shape.has_branches:  # a parity for each row of the matrix
            state = arrange(state, axes, self._shape.end, jnp)
            state = closing[0].formula @ state.reshape(len(state), -1, memory.shape[1])
        else:
            state = arrange(*_apply(self._joined(closing), state, axes), self._shape.memory, jnp)
        return jnp.real(state) - jnp.imag(state)

    def _joined(
        self, gates: Sequence[PlacedGate], signals: Any = None
    ) -> list[tuple[GateAxes, Array]]:
        """Return the gates' matrices, with each run of fixed unitaries as one."""
        pairs = [
            (place, self._matrices(formula, signals if place.varies else None))
            for place, formula in gates
        ]
        joined = []
        for fixed, group in groupby(pairs, lambda pair: _is_fixed_unitary(pair[0])):
            members = list(group)
            if fixed and len(members) > 1:
                axes = in_order({axis for place, _ in members for axis in place.sources})
                rows = [(GateAxes(p.sources, p.targets, False), matrix) for p, matrix in members]
                identity = jnp.eye(2 ** len(axes), dtype=members[0][1].dtype)[None]
                product = arrange(*_apply(rows, identity, axes), axes, jnp).mT
                members = [(GateAxes(axes, axes, True), product)]
            joined += members
        return joined

    def _matrices(self, formula: Any, signals: Array | None) -> Array:
        """Return a matrix for each row of signals, or without them one for all."""
        if isinstance(formula, FusedBlock):
            return self._products[formula.size][formula.index][None]
        if isinstance(formula, FourierSeries):
            phases = jnp.exp(1j * _phases(formula.phases, self._values, signals))
            return jnp.tensordot(jnp.atleast_2d(phases), formula.terms, axes=1)
        if isinstance(formula, ControlledMatrix):
            return jnp.kron(formula.on, self._matrices(formula.inner, signals)) + formula.off
        if isinstance(formula, Evolution):
            return _evolve(formula, self._values, signals)
        return jnp.asarray(formula, self._node.covectors.dtype)[None]


def _is_fixed_unitary(place: GateAxes) -> bool:
    return place.is_pure and not place.varies and place.sources == place.targets


def _hermitian(coordinates: Array) -> Array:
    """Return the matrices whose real coordinates are on the last axis."""
    square = coordinates.reshape(*coordinates.shape[:-1], math.isqrt(coordinates.shape[-1]), -1)
    return jnp.asarray(hermitian_matrices(square))


def _contract(memory: Array, weights: Array, tensor: Array) -> Array:
    # As two matrix products, which XLA differentiates several times faster than a sum.
    return jnp.einsum("bj,bjf->bf", weights, jnp.tensordot(memory, tensor, axes=1))


def _phases(phases: Phases, values: Array, signals: Array | None) -> Array:
    fixed = values @ phases.of_values + phases.offsets
    return fixed if signals is None else fixed + signals @ phases.of_signals


def _apply(gates: Sequence[tuple[GateAxes, Array]], state: Array, axes: Axes) -> tuple[Array, Axes]:
    """Apply gates with the direct backend's own kernel."""
    for place, matrix in gates:
        halves = LinearMap(place.sources, place.targets, np.asarray, is_pure=place.is_pure).halves()
        matrices = [matrix.conj() if half.conjugate else matrix for half in halves]
        state, axes = apply(halves, matrices, state, axes, jnp)
    return state, axes


def _multiply(series: FourierSeries, values: Array, is_real: bool) -> Array:
    """Return the product of each block's factors."""
    phases = _phases(series.phases, values, None).reshape(series.terms.shape[:3])
    weights = jnp.cos(phases) if is_real else jnp.exp(1j * phases)
    factors = jnp.einsum("fpj,fpjab->fpab", weights, series.terms)
    product = jax.lax.scan(lambda total, each: (each @ total, None), factors[0], factors[1:])[0]
    if not is_real:
        return product
    basis = jnp.asarray(coordinate_basis(product.shape[-1]), jnp.result_type(product, 1j))
    return basis @ product @ basis.conj().T


def _evolve(evolution: Evolution, values: Array, signals: Array | None) -> Array:
    exponent = jnp.asarray(evolution.fixed)
    if evolution.hamiltonian is not None:
        places, columns, entries = evolution.hamiltonian
        if columns is None or entries is None:
            matrix = _hermitian(values[places])
        else:
            size = columns.shape[1]
            matrix = jnp.zeros((size, size), exponent.dtype)
            matrix = matrix.at[np.arange(size), columns].add(values[places, None] * entries)
        if matrix.shape != exponent.shape:  # on a density matrix, it acts as a commutator
            one = jnp.eye(len(matrix), dtype=matrix.dtype)
            matrix = jnp.kron(matrix, one) - jnp.kron(one, matrix.conj())
        exponent -= 1j * evolution.time * matrix
    if evolution.drives is None or evolution.generators is None:
        return _exponential(exponent[None])
    generators = evolution.generators

    def solve(drives: Array) -> Array:
        return _exponential(exponent + jnp.tensordot(drives, generators, axes=1))

    drives = jnp.atleast_2d(_phases(evolution.drives, values, signals))
    if evolution.nodes is None or len(drives) <= evolution.nodes.value:
        return solve(drives)
    return _interpolated(solve, drives, evolution.nodes.value)


def _exponential(exponents: Array) -> Array:
    # Squaring multiplies the rounding errors, so it is done in doubles.
    return jnp.asarray(jax.scipy.linalg.expm(exponents.astype(complex)), exponents.dtype)


def _interpolated(solve: Callable[[Array], Array], drives: Array, count: int) -> Array:
    """Return ``solve(drives)`` for one drive, from its values at Chebyshev nodes."""
    low, high = jax.lax.stop_gradient((drives.min() - 1e-3, drives.max() + 1e-3))
    angles = np.pi * (np.arange(count) + 0.5) / count
    transform = np.linalg.inv(np.cos(np.outer(angles, np.arange(count)))).astype(drives.dtype)
    nodes = low + (high - low) * ((1 + np.cos(angles)) / 2).astype(drives.dtype)
    orders = np.arange(count, dtype=drives.dtype)
    weights = jnp.cos(orders * jnp.arccos(2 * (drives - low) / (high - low) - 1)) @ transform
    return jnp.tensordot(weights, solve(nodes[:, None]), axes=1)
