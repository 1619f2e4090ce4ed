"""The matrices of a compiled step, as formulas of the values that are trained."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from qiskit.quantum_info import SparsePauliOp

from ...._typing import ComplexArray, RealArray
from ....backends.operations import (
    Angles,
    CompiledStep,
    Controlled,
    Driven,
    Operation,
    Rotation,
    count_chebyshev_terms,
)
from ....circuits import EvolutionGate
from ....hamiltonians import as_matrix
from ....reservoirs.observables import pauli_entries
from .parameters import FreeHamiltonian, FreeReservoir, Template


@dataclass(frozen=True)
class StaticInt:
    """An integer that sets array sizes, and so must be static under ``jax.jit``."""

    value: int


class Phases(NamedTuple):
    """Affine functions of a part's values, and of its scaled signals."""

    of_values: RealArray
    of_signals: RealArray
    offsets: RealArray


class FourierSeries(NamedTuple):
    """The matrix ``Σ_j exp(i phases_j) terms_j``."""

    phases: Phases
    terms: ComplexArray


class Coefficients(NamedTuple):
    """A Hamiltonian ``Σ_j values[places_j] P_j``, where ``P_j`` has one entry in each row.

    Without ``columns``, the values are the real coordinates of its matrix.
    """

    places: np.ndarray
    columns: np.ndarray | None = None
    entries: ComplexArray | None = None


class Evolution(NamedTuple):
    """``exp(fixed + Σ_k drives_k generators_k - i time H)``, for a free ``H`` if there is one.

    With ``nodes``, it is interpolated between so many values of the one drive.
    """

    fixed: ComplexArray
    time: RealArray
    hamiltonian: Coefficients | None
    drives: Phases | None = None
    generators: ComplexArray | None = None
    nodes: StaticInt | None = None


class ControlledMatrix(NamedTuple):
    """``on ⊗ inner + off``."""

    on: RealArray
    inner: Any
    off: RealArray


class FormulaBuilder:
    """Turns a compiled template's operations into formulas of a part's values and signals."""

    def __init__(
        self, step: CompiledStep, template: Template, free: FreeReservoir, signals: RealArray
    ) -> None:
        count = len(template.places)
        # A device's circuit takes the template's parameters in an order of its own.
        order = np.eye(count) if step.variables is None else step.variables(np.eye(count))
        self._of_values = np.zeros((len(free.start), order.shape[1]))
        self._of_values[template.places] = template.shares[:, None] * order
        self._of_signals = self._of_values[: signals.shape[1]]
        self._reach = np.ptp(signals, axis=0)
        self._waiting = list(template.evolutions)

    def formulas(self, operations: Sequence[Operation]) -> list[Operation]:
        """Return the operations with a formula in place of their ``matrices``."""
        converted = [
            replace(each, matrices=self._formula(each), lindblad=None) for each in operations
        ]
        if self._waiting:
            raise ValueError(
                "This backend compiles the evolution into gates that depend on its Hamiltonian, so "
                "that cannot be trained. Design a StreamingReservoir or a BrickworkReservoir for "
                "it, or pass free='encoding'."
            )
        return converted

    def _formula(self, operation: Operation) -> Any:
        matrices, hamiltonian = operation.matrices, None
        if isinstance(matrices, Controlled):
            inner = self._formula(replace(operation, matrices=matrices.inner, qubits=()))
            return ControlledMatrix(matrices.on.astype(float), inner, matrices.off)
        if isinstance(matrices, Rotation):
            size = math.isqrt(matrices.terms.shape[1])
            phases = Phases(*(each @ matrices.harmonics for each in self._phases(matrices.angles)))
            return FourierSeries(phases, matrices.terms.reshape(-1, size, size))
        here = self._waiting and self._waiting[0][0].qubits == operation.qubits
        gate = self._waiting[0][0].operation if here else None
        if isinstance(matrices, Driven):
            if gate is not None and _same_hamiltonian(gate, matrices.equation):
                hamiltonian = _coefficients(self._waiting.pop(0)[1])
            return self._driven(matrices, hamiltonian, operation)
        matrix = matrices(np.zeros((1, self._of_values.shape[1])))[0]
        if isinstance(gate, EvolutionGate) and np.array_equal(matrix, gate.to_matrix()):
            hamiltonian = _coefficients(self._waiting.pop(0)[1])
            return Evolution(np.zeros_like(matrix), np.array(gate.time), hamiltonian)
        return matrix

    def _phases(self, angles: Angles) -> Phases:
        if angles.affine is None:
            raise ValueError(
                "Compiling the step has made an angle a curved function of another, which design "
                "cannot follow. Write the step in the backend's own gates."
            )
        weights, offsets = angles.affine
        return Phases(self._of_values @ weights, self._of_signals @ weights, offsets)

    def _driven(
        self, driven: Driven, hamiltonian: Coefficients | None, operation: Operation
    ) -> Evolution:
        equation, drives, nodes = driven.equation, self._phases(driven.values), None
        if hamiltonian is not None:
            equation = equation.copy()
            equation.hamiltonian = 0 * equation.hamiltonian
        fixed, each, _ = equation.matrices()
        parts = equation.generators() if equation.jumps else -1j * np.array([fixed, *each])
        if len(each) == 1:  # double-precision accuracy leaves a margin for the scale to grow
            reach = float(self._reach @ np.abs(drives.of_signals[:, 0]))
            terms = count_chebyshev_terms({0: max(operation.frequencies.values())}, ((0, reach),))
            nodes = StaticInt(int(terms) + 4) if math.isfinite(terms) else None
        parts = equation.time * parts
        return Evolution(parts[0], np.array(equation.time), hamiltonian, drives, parts[1:], nodes)


def _same_hamiltonian(one: Any, other: Any) -> bool:
    same = np.array_equal(as_matrix(one.hamiltonian), as_matrix(other.hamiltonian))
    return same and not isinstance(one, EvolutionGate)


def _coefficients(free: FreeHamiltonian) -> Coefficients:
    places = np.arange(free.place.start, free.place.stop)
    if isinstance(free.start, SparsePauliOp):
        return Coefficients(places, *pauli_entries(free.start.paulis))
    return Coefficients(places)


def varies(formula: Any) -> bool:
    """Return whether a formula depends on the input."""
    if isinstance(formula, ControlledMatrix):
        return varies(formula.inner)
    phases = getattr(formula, "phases", None) or getattr(formula, "drives", None)
    return phases is not None and bool(phases.of_signals.any())


def phases_in(formula: Any) -> Phases:
    """Return the phases or the drives of a formula that depends on the input."""
    if isinstance(formula, ControlledMatrix):
        return phases_in(formula.inner)
    phases: Phases = formula.phases if isinstance(formula, FourierSeries) else formula.drives
    return phases
