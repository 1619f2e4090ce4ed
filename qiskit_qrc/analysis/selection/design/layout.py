"""The direct backend's compiled step, as arrays for automatic differentiation.

A step has three stages. The *encoding* prepares the reset qubits, and is expanded into a Fourier
series of the inputs. The *middle* holds the other input-dependent gates, which are applied for each
row. The *end* does not depend on the input, so it is applied once to the observables instead.

Arrays are held in named tuples, so that JAX can stack parts of equal structure. Everything else is
in frozen dataclasses, which JAX treats as static.
"""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy.linalg

from ...._resources import require_memory
from ...._typing import ComplexArray, RealArray
from ....backends.arrays import resolve_device
from ....backends.direct import DirectBackend
from ....backends.direct.fusion import BIT, Axes, LinearMap, apply, arrange, axes_of
from ....backends.direct.general import density_axes, operation_map, partial_trace, step_maps
from ....backends.direct.noise import local_channel
from ....backends.moments.readout import node_weights
from ....backends.operations import (
    CompiledStep,
)
from ....backends.program import hermitian_matrices
from .formulas import FormulaBuilder, FourierSeries, Phases, StaticInt, phases_in, varies
from .parameters import FreeReservoir

#: The most entries of a transfer matrix. A larger memory is evolved gate by gate instead.
_MOST_ENTRIES = 2**20
#: The most terms of the encoding's series. Further gates on the reset qubits join the middle.
_MOST_TERMS = 3**6


@dataclass(frozen=True)
class GateAxes:
    """Where a gate acts, as in a ``LinearMap``, and whether its matrix depends on the input."""

    sources: Axes
    targets: Axes
    is_pure: bool
    varies: bool = False


@dataclass(frozen=True)
class FusedBlock:
    """A fused gate: product number ``index`` in ``CompiledNode.blocks[size]``."""

    size: int
    index: int


@dataclass(frozen=True)
class StateAxes:
    """The axes of the memory, of the encoded qubits, and of the state at the end of a step."""

    memory: Axes
    encoded: Axes
    end: Axes
    strings: int
    has_transfer: bool
    has_branches: bool


@dataclass(frozen=True)
class ReadoutSettings:
    """How a part's strings are sampled, and its features filtered."""

    shots: int | None
    window: int | None
    share_shots: bool
    leak: float


STATIC = (GateAxes, FusedBlock, StateAxes, ReadoutSettings, StaticInt)


class PlacedGate(NamedTuple):
    """The axes that a gate acts on, and its matrix, formula or :class:`FusedBlock`."""

    place: GateAxes
    formula: Any


class CompiledNode(NamedTuple):
    """The step up to a virtual node.

    Attributes:
        encoding: The encoded qubits' state is ``Σ_j cos(phases_j) terms_j``.
        blocks: For each size, series of shape ``(factors, products, terms, size, size)``. Those of
            channels, under minus their size, are cosines in real coordinates.
        covectors: The real part of each one's product with the final state is a Pauli string, and
            after those, if there is a transfer matrix, a real coordinate of the next memory. With
            back-action these follow again, times each parity of the measured bits.
        closing: Takes the final state to the next memory, where there is no transfer matrix.
    """

    shape: StateAxes
    encoding: FourierSeries
    middle: tuple[PlacedGate, ...]
    end: tuple[PlacedGate, ...]
    blocks: dict[int, FourierSeries]
    covectors: ComplexArray
    closing: tuple[PlacedGate, ...]


class CompiledPart(NamedTuple):
    """A reservoir's part on one backend. ``weights`` take its strings to its features."""

    reading: ReadoutSettings
    nodes: tuple[CompiledNode, ...]
    weights: RealArray | None


def compile_part(
    free: FreeReservoir, backend: DirectBackend, signals: RealArray, lags: bool
) -> CompiledPart:
    """Compile one parallel part of a reservoir, with this backend's gates and noise.

    Args:
        signals: Its training signals.
        lags: Whether the covariances of the shot noise between rows are wanted.
    """
    part, templates, model = free.reservoir, list(free.templates()), backend.noise_model
    if model is not None and (lost := free.decomposed & set(model.noise_instructions)):
        raise ValueError(
            f"design writes the {min(lost)!r} gate out, so its error would be lost. Put the error "
            "on the gates that it is made of, such as 'ry'."
        )
    observables, nodes = part.readout(), []
    lags &= backend._follows_runs(part) and not part.has_classical_loop
    channel = None if backend.noise is None else local_channel(backend.noise)
    for template in templates:
        step = backend._compiled_step(template.reservoir, channel)[0]
        converter = FormulaBuilder(step, template, free, signals)
        nodes.append(_node(step, converter, template is templates[-1], lags))
    weights = None if observables.are_the_strings else node_weights(part).toarray()
    reading = ReadoutSettings(
        backend.shots, backend.window, observables.share_shots, part.wiring().leak
    )
    return CompiledPart(reading, tuple(nodes), weights)


def _formula_of(each: LinearMap) -> Any:
    return each.matrices(np.empty((1, 0)))[0] if callable(each.matrices) else each.matrices


def _gate(each: LinearMap) -> PlacedGate:
    formula = _formula_of(each)
    return PlacedGate(GateAxes(each.sources, each.targets, each.is_pure, varies(formula)), formula)


def _node(
    step: CompiledStep, converter: FormulaBuilder, is_whole: bool, lags: bool
) -> CompiledNode:
    memory, width = density_axes(step.memory), step.num_qubits
    as_map = partial(operation_map, steps=0, hull=(), device=resolve_device("cpu"))
    maps = list(step_maps(converter.formulas(step.nodes[-1]), step, as_map))
    needed: set[tuple[int, int]] = set()
    head: list[LinearMap] = []
    end: list[LinearMap] = []
    for each in reversed(maps):  # the end: maps that no input-dependent map comes after
        early = varies(each.matrices) or needed & each.touched
        needed |= each.touched if early else set()
        (head if early else end).insert(0, each)
    encoding, encoded, middle = _encoding(head, memory)
    entries = 2 ** len(memory)
    has_transfer = not middle and entries**2 * len(encoding.terms) <= _MOST_ENTRIES

    strings = len(step.observables.paulis)
    if step.observables.measured:
        axes, outcomes = axes_of(BIT, range(step.num_bits)) + memory, 2**step.num_bits
        signs, size = scipy.linalg.hadamard(outcomes), math.isqrt(entries)
        reading = np.kron(signs[1:], np.eye(size).ravel())
        closing = [LinearMap.fixed(signs[: outcomes if lags else 1], axes[: step.num_bits], ())]
    else:
        axes = density_axes(range(width))
        job = f"Designing with {strings} Pauli strings on {width} qubits"
        require_memory(160 * strings * 4**width, job, "Use fewer qubits or observables.")
        if step.measurement is None:
            reading = step.observables.paulis.to_matrix(array=True).conj().reshape(strings, -1)
        else:
            reading = step.measurement.toarray()
        closing = [partial_trace(qubit) for qubit in range(width) if qubit not in step.memory]
    if has_transfer and is_whole:
        coordinates = (1 + 1j) * np.eye(entries)  # Re((1 + i) z) = Re z - Im z
        if step.observables.measured:
            coordinates = np.kron(_formula_of(closing[0]), coordinates)
        else:
            backwards = [LinearMap(m.targets, m.sources, m.matrices) for m in closing]
            matrices = [_formula_of(each).T[None] for each in closing]
            coordinates = arrange(
                *apply(backwards, matrices, coordinates[None], memory, np), axes, np
            )[0]
        reading, closing = np.vstack([reading, coordinates]), []

    factors: dict[int, list[list[FourierSeries]]] = defaultdict(list)
    gates = [tuple(_fused(each, factors, encoding.phases)) for each in (middle, end)]
    blocks = {size: _stacked(products) for size, products in factors.items()}
    shape = StateAxes(memory, encoded, axes, strings, has_transfer, lags)
    closed = tuple(map(_gate, closing))
    return CompiledNode(
        shape, encoding, gates[0], gates[1], blocks, reading.astype(complex), closed
    )


def _encoding(head: list[LinearMap], memory: Axes) -> tuple[FourierSeries, Axes, list[LinearMap]]:
    """Multiply out the maps that only prepare reset qubits. Return those that are left too."""
    like = next(phases_in(each.matrices) for each in head if varies(each.matrices))
    state, axes, middle = np.ones((1, 1, 1), dtype=complex), Axes(), []
    harmonics, blocked = np.zeros((1, len(like.of_values))), set(memory)
    for each in head:
        formula = _formula_of(each)
        is_series = isinstance(formula, FourierSeries) and varies(formula)
        small = is_series and 3 * len(harmonics) <= _MOST_TERMS
        if blocked & each.touched or not (small or isinstance(formula, np.ndarray)):
            blocked |= each.touched
            middle.append(each)
            continue
        own, terms = _harmonics(formula, like)
        for half in each.halves():
            sign, matrices = (-1, terms.conj()) if half.conjugate else (1, terms)
            state, axes = apply([half], [matrices], state, axes, np)
            sums = (sign * own[:, None] + harmonics).reshape(-1, harmonics.shape[1])
            harmonics, merged = _merged(sums, state.reshape(len(sums), -1))
            state = merged[None]
    offsets, terms = _cosines(harmonics, state[0])
    signals = harmonics.T[: len(like.of_signals)]
    return FourierSeries(Phases(harmonics.T, signals, offsets), terms), axes, middle


def _cosines(harmonics: RealArray, terms: ComplexArray) -> tuple[RealArray, ComplexArray]:
    """Return ``φ`` and ``A`` with ``Σ exp(i k·θ) M_k = Σ cos(k·θ + φ_k) A_k``.

    The series must hold ``-k`` with each ``k``, as that of a state or a channel does.
    """
    used = harmonics[:, harmonics.any(axis=0)]
    mirrored = terms[np.argmax((used[:, None] == -used).all(axis=2), axis=1)]
    first = harmonics[np.arange(len(harmonics)), np.argmax(harmonics != 0, axis=1)]
    joined = np.where(first < 0, 1j * (terms - mirrored).T, terms.T + (first != 0) * mirrored.T)
    return -np.pi / 2 * (first < 0), joined.T


def _harmonics(formula: Any, like: Phases) -> tuple[RealArray, ComplexArray]:
    """Return ``k`` and ``M`` of a matrix or a series ``Σ_j exp(i k_j · values) M_j``."""
    if not isinstance(formula, FourierSeries):
        return np.zeros((1, len(like.of_values))), formula[None]
    phases = formula.phases
    return phases.of_values.T, formula.terms * np.exp(1j * phases.offsets)[:, None, None]


def _merged(harmonics: RealArray, terms: ComplexArray) -> tuple[RealArray, ComplexArray]:
    """Add up the terms of equal harmonics."""
    used = harmonics.any(axis=0)
    keys = [row.tobytes() for row in harmonics[:, used].round(12) + 0.0]
    first = {key: index for index, key in reversed(list(enumerate(keys)))}
    kept, where = np.unique([first[key] for key in keys], return_inverse=True)
    total = np.zeros((len(kept), *terms.shape[1:]), dtype=complex)
    np.add.at(total, where, terms)
    return harmonics[kept].round(12), total


def _fused(
    maps: list[LinearMap], factors: dict[int, list[list[FourierSeries]]], like: Phases
) -> Iterator[PlacedGate]:
    """Fuse consecutive one- and two-qubit maps into blocks, whose factors go into ``factors``."""
    groups: list[list[LinearMap]] = []
    latest: dict[tuple[int, int], list[LinearMap]] = {}
    for each in maps:
        before = list({id(g): g for g in map(latest.get, sorted(each.touched)) if g}.values())
        joinable = [group for group in before if _is_factor(each) and _is_factor(group[0])]
        if len(before) == 1 and joinable and each.touched <= _touched(before[0]):
            before[0].append(each)
            continue
        group = []
        for earlier in joinable:  # a block on one qubit alone moves into the new one
            if _touched(earlier) < each.touched:
                group += earlier
                earlier.clear()
        groups.append([*group, each])
        latest.update(dict.fromkeys(each.touched, groups[-1]))
    for group in filter(None, groups):
        if not _is_factor(group[0]):
            yield _gate(group[0])
            continue
        pure = all(each.is_pure for each in group)
        axes = density_axes(sorted({qubit for _, qubit in _touched(group)}))
        axes = axes[: len(axes) // 2] if pure else axes
        product, size = _factors(group, axes, pure, like), 2 ** len(axes)
        if len(product) == 1 and not product[0][0].any():
            yield PlacedGate(GateAxes(axes, axes, pure), product[0][1][0])
            continue
        kind = size if pure else -size
        yield PlacedGate(GateAxes(axes, axes, pure), FusedBlock(kind, len(factors[kind])))
        factors[kind].append([_as_series(*factor, pure) for factor in product])


def _is_factor(each: LinearMap) -> bool:
    plain = isinstance(each.matrices, np.ndarray | FourierSeries) and not varies(each.matrices)
    return plain and len(each.touched) <= 4 and all(kind != BIT for kind, _ in each.touched)


def _touched(group: list[LinearMap]) -> frozenset[tuple[int, int]]:
    return frozenset().union(*(each.touched for each in group))


def _factors(
    group: list[LinearMap], axes: Axes, pure: bool, like: Phases
) -> list[tuple[RealArray, ComplexArray]]:
    """Return the harmonics and terms of each map on all the axes. Fixed ones join a neighbour."""
    product: list[tuple[RealArray, ComplexArray]] = []
    size = 2 ** len(axes)
    for each in group:
        own, terms = _harmonics(each.matrices, like)
        fixed = product and not (own.any() and product[-1][0].any())
        harmonics, total = product.pop() if fixed else _harmonics(np.eye(size), like)
        for half in each.halves()[: 1 if pure else 2]:
            sign, matrices = (-1, terms.conj()) if half.conjugate else (1, terms)
            columns = total.mT.reshape(1, -1, size)
            images = arrange(*apply([half], [matrices], columns, axes, np), axes, np)
            sums = (sign * own[:, None] + harmonics).reshape(-1, harmonics.shape[1])
            harmonics, total = _merged(sums, images.reshape(-1, size, size).mT)
        product.append((harmonics, total))
    return product


def coordinate_basis(entries: int) -> ComplexArray:
    """Return the unitary matrix that takes real coordinates to ``ρ.ravel()``."""
    size = math.isqrt(entries)
    units = np.eye(entries).reshape(entries, size, size)
    return np.asarray(hermitian_matrices(units)).reshape(entries, entries).T


def _as_series(harmonics: RealArray, terms: Any, pure: bool) -> FourierSeries:
    """Return a unitary's series, or a channel's as cosines in real coordinates."""
    offsets = np.zeros(len(terms))
    if not pure:
        basis, (offsets, terms) = coordinate_basis(terms.shape[-1]), _cosines(harmonics, terms)
        terms = (basis.conj().T @ terms @ basis).real
    return FourierSeries(Phases(harmonics.T, harmonics.T[:0], offsets), terms)


def _stacked(products: list[list[FourierSeries]]) -> FourierSeries:
    """Return the factors as one series, padded with identities and zero terms."""
    every = [factor for product in products for factor in product]
    shape = max(map(len, products)), len(products), max(len(each.terms) for each in every)
    size, values = every[0].terms.shape[-1], len(every[0].phases.of_values)
    terms = np.zeros((*shape, size, size), dtype=every[0].terms.dtype)
    harmonics, offsets = np.zeros((values, *shape)), np.zeros(shape)
    terms[:, :, 0] = np.eye(size)
    for index, product in enumerate(products):
        for place, (phases, own) in enumerate(product):
            terms[place, index, : len(own)] = own
            harmonics[:, place, index, : len(own)] = phases.of_values
            offsets[place, index, : len(own)] = phases.offsets
    flat = harmonics.reshape(values, -1)
    return FourierSeries(Phases(flat, flat[:0], offsets.ravel()), terms)
