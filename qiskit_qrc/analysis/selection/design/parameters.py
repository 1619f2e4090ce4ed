"""A reservoir's trainable parameters as a vector, and the reservoir for a given vector."""

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np
from qiskit.circuit import ParameterVector, QuantumCircuit
from qiskit.quantum_info import SparsePauliOp

from ...._typing import RealArray
from ....backends.device.chip import if_test_condition
from ....backends.operations import Angles
from ....backends.program import hermitian_matrices, to_coordinates
from ....circuits import EvolutionGate, LindbladEvolution
from ....hamiltonians import Hamiltonian
from ....reservoirs import (
    DesignedReservoir,
    HamiltonianFamily,
    HamiltonianReservoir,
    Reservoir,
    StepReservoir,
)
from ....reservoirs.step import IDLE, Placed, flatten, is_standard

GROUPS = ("angles", "hamiltonian", "encoding")
#: The RMS change of an evolution's eigenphases in an optimiser step that moves an angle by 1.
_PHASE_STEP = 2.0


@dataclass(frozen=True, eq=False)
class FreeHamiltonian:
    """A Hamiltonian whose coefficients are ``values[place]``.

    They are those of its Pauli strings, or of a matrix its real coordinates.
    """

    start: Hamiltonian
    place: slice

    def bound(self, values: RealArray) -> Hamiltonian:
        """Return the Hamiltonian with these values."""
        if isinstance(self.start, SparsePauliOp):
            return SparsePauliOp(self.start.paulis, values[self.place])
        return hermitian_matrices(values[self.place].reshape(self.start.shape))


@dataclass(frozen=True, eq=False)
class Template:
    """The step up to a virtual node, with a ``Parameter`` for each angle that is not fixed.

    Parameter ``j`` is ``shares[j] * values[places[j]]``. For the first ``inputs`` of them, which
    depend on the input, the scaled signal is added to the value: see :class:`FreeReservoir`.

    Attributes:
        evolutions: The instructions whose Hamiltonian is free, in order, each with it.
    """

    reservoir: StepReservoir
    places: np.ndarray
    shares: RealArray
    inputs: int
    evolutions: list[tuple[Placed, FreeHamiltonian]]


class FreeReservoir:
    """A reservoir of one part, with its trainable numbers as one vector of *values*.

    An input-dependent angle ``θ(u)`` becomes ``offset + scale * signal``, where the signal
    is ``θ(u)`` less its mean. The values are the offsets, the scales, and then all others.

    Args:
        reservoir: The reservoir.
        free: Some of :data:`GROUPS`, and names or labels of gates.
        inputs: Its training inputs ``(rows, num_inputs)``.

    Attributes:
        start: The values of the original reservoir.
        units: The optimiser's step scale for each value; 0 for one that is not trained.
        names: The valid entries of ``free`` for this reservoir.
        decomposed: The names of the composite gates that were decomposed.
    """

    def __init__(self, reservoir: Reservoir, free: Collection[str], inputs: RealArray) -> None:
        if reservoir.has_feedback:
            raise ValueError(
                "design cannot train a reservoir with feedback, whose shot noise enters the gates. "
                "Design it without feedback, or use tune."
            )
        self.reservoir, self.names, self.decomposed = reservoir, set[str](), set[str]()
        self._free, self._step = free, reservoir.flat_step()
        steps = [reservoir.flat_step(fraction) for fraction in reservoir.fractions]
        self._nodes = [
            [new for old in s.instructions for new in self._decompose(old)] for s in steps
        ]
        whole = self._nodes[-1]
        angles = list(_angles(whole))
        varying = [(at, value) for at, value in angles if getattr(value, "parameters", None)]
        self._expressions = [value for _, value in varying]
        self._angles = Angles(self._expressions, {u: j for j, u in enumerate(self._step.inputs)})
        self._means = self._angles(inputs[:: 1 + len(inputs) // 1000]).mean(axis=0)
        start = [*self._means, *np.ones(len(varying))]
        units = [float(self._frees("encoding", whole[at[0]])) for at, _ in varying] * 2
        self._places = {at: place for place, (at, _) in enumerate(varying)}
        for at, value in angles:
            gate = whole[at[0]]
            if at not in self._places and is_standard(gate[0]) and self._frees("angles", gate):
                self._places[at] = len(start)
                start, units = [*start, float(value)], [*units, 1.0]
        self._hamiltonians: dict[int, FreeHamiltonian] = {}
        for index, each in enumerate(whole):
            if len(found := _coefficients(each)) and self._frees("hamiltonian", each):
                place, gate = slice(len(start), len(start) + len(found)), each.operation
                self._hamiltonians[index] = FreeHamiltonian(gate.hamiltonian, place)
                dense = not isinstance(gate.hamiltonian, SparsePauliOp)
                terms = math.isqrt(len(found)) if dense else len(found)
                unit = min(0.5, _PHASE_STEP / math.sqrt(terms)) / abs(gate.time)
                start, units = [*start, *found], [*units, *[unit] * len(found)]
        self.start, self.units = np.array(start), np.array(units)
        self._shares = [self._shares_of(node) for node in self._nodes]

    def signals(self, inputs: RealArray) -> RealArray:
        """Return the signal of each input-dependent angle, for each row."""
        return np.asarray(self._angles(inputs) - self._means)

    def templates(self) -> Iterator[Template]:
        """Yield the template of each virtual node."""
        for node, shares in zip(self._nodes, self._shares, strict=True):
            variables = ParameterVector("v", len(shares))
            step = self._circuit(node, dict(zip(shares, variables, strict=True)), {})
            yield Template(
                StepReservoir(step, list(variables), self.reservoir.observables),
                np.array([self._places[at] for at in shares]),
                np.array(list(shares.values())),
                sum(self._places[at] < len(self._means) for at in shares),
                [(node[i], each) for i, each in self._hamiltonians.items() if i < len(node)],
            )

    def bound(self, values: RealArray, channels: int = 1) -> Reservoir:
        """Return an ordinary reservoir with these values, for data of so many channels."""
        old, count, seed = self.reservoir, len(self._means), getattr(self.reservoir, "seed", 0)
        hamiltonians = {index: each.bound(values) for index, each in self._hamiltonians.items()}
        needs_seed = seed and channels > old.num_inputs  # it picks how they are mixed
        keeps_shape = old.has_fixed_evolution and not (needs_seed or self.units[:count].any())
        if isinstance(old, HamiltonianFamily) and keeps_shape and hamiltonians:
            kept = ("observables", "encoding", "input_qubits", "virtual_nodes")
            settings = {name: getattr(old, name) for name in kept}
            (hamiltonian,) = hamiltonians.values()
            return HamiltonianReservoir(hamiltonian, old.time, **settings)
        angles = values.tolist()
        for j, (expression, mean) in enumerate(zip(self._expressions, self._means, strict=True)):
            scale = angles[count + j]
            angles[j] = scale * expression + (angles[j] - scale * float(mean))
        steps = []
        for node, shares in zip(self._nodes, self._shares, strict=True):
            own = {at: share * angles[self._places[at]] for at, share in shares.items()}
            steps.append(self._circuit(node, own, hamiltonians))
        inputs, leak = [each.name for each in self._step.inputs], old.wiring().leak
        return DesignedReservoir(steps, inputs, old.observables, leak=leak, mixing_seed=seed)

    def _frees(self, group: str, placed: Placed) -> bool:
        names = {group, placed.operation.name, placed.operation.label} - {None}
        self.names |= names
        return bool(names.intersection(self._free))

    def _decompose(self, placed: Placed) -> Iterator[Placed]:
        """Decompose an instruction until only standard gates and drives depend on the input."""
        gate = placed.operation
        if not placed.expressions or is_standard(gate) or isinstance(gate, LindbladEvolution):
            yield placed
            return
        if gate.label or gate.name == "hamiltonian" or getattr(gate, "definition", None) is None:
            raise ValueError(
                f"design cannot follow the input through the step's {gate.label or gate.name!r} "
                "gate. Write it as standard gates, or as a PauliEvolutionGate."
            )
        self.decomposed.add(gate.name)
        for inner in flatten(gate.definition, placed.qubits, ()):
            yield from self._decompose(inner._replace(condition=placed.condition))

    def _shares_of(self, node: Sequence[Placed]) -> dict[tuple[int, int], float]:
        """Return each angle of a virtual node as a share of the whole step's."""
        whole, own = self._nodes[-1], dict(_angles(node))
        full, shares = dict(_angles(whole)), {}
        fits = [(i[0].name, i[1]) for i in node] == [(i[0].name, i[1]) for i in whole[: len(node)]]
        for index, each in self._hamiltonians.items():
            if fits and index < len(node):
                fits = np.array_equal(_coefficients(node[index]), self.start[each.place])
        for at in (at for at in self._places if fits and at in own):
            if own[at] == full[at]:
                shares[at] = 1.0
            elif fits := self._places[at] >= len(self._means) and full[at] != 0:
                shares[at] = float(own[at]) / float(full[at])
        if not fits:
            raise ValueError(
                "design needs each virtual node to be the beginning of the whole step, with "
                "shorter angles or times. Use virtual_nodes=1."
            )
        return shares

    def _circuit(
        self,
        node: Sequence[Placed],
        angles: dict[tuple[int, int], Any],
        hamiltonians: dict[int, Hamiltonian],
    ) -> QuantumCircuit:
        changed, instructions = {index for index, _ in angles} | set(hamiltonians), list(node)
        for index in changed.intersection(range(len(node))):
            gate = node[index].operation
            values = [angles.get((index, j), value) for j, value in enumerate(gate.params)]
            if isinstance(gate, EvolutionGate):
                gate = EvolutionGate(hamiltonians[index], gate.time, gate.label)
            elif isinstance(gate, LindbladEvolution):
                hamiltonian = hamiltonians.get(index, gate.hamiltonian)
                drives = list(zip(values, gate.drives, strict=True))
                gate = LindbladEvolution(
                    hamiltonian, gate.time, drives, gate.jumps, label=gate.label
                )
            else:
                gate = gate.base_class(*values, label=gate.label)
            instructions[index] = node[index]._replace(operation=gate)
        circuit = QuantumCircuit(self._step.num_qubits, self._step.num_bits, name="step")
        for _, group in groupby(instructions, lambda each: id(each.condition)):
            members, body = list(group), circuit.copy_empty_like()
            for each in members:
                body.append(each.operation, each.qubits, each.bits, copy=False)
            if (condition := members[0].condition) is None:
                circuit.compose(body, inplace=True, copy=False)
            else:
                test = if_test_condition(condition, circuit.clbits)
                circuit.if_test(test, body, circuit.qubits, circuit.clbits)
        return circuit


def _angles(instructions: Sequence[Placed]) -> Iterator[tuple[tuple[int, int], Any]]:
    """Yield the place and the value of each gate's angles and each evolution's drives."""
    for index, (gate, *_) in enumerate(instructions):
        if isinstance(gate, LindbladEvolution) or (is_standard(gate) and gate.name not in IDLE):
            yield from (((index, j), value) for j, value in enumerate(gate.params))


def _coefficients(placed: Placed) -> RealArray:
    """Return the trainable coefficients of an instruction's Hamiltonian; empty if it has none."""
    gate = placed.operation
    driven = isinstance(gate, LindbladEvolution) and placed.expressions
    if placed.condition or not (driven or isinstance(gate, EvolutionGate)) or not gate.time:
        return np.empty(0)
    given = gate.hamiltonian
    found = given.coeffs.real if isinstance(given, SparsePauliOp) else to_coordinates(given).ravel()
    return np.asarray(found if found.any() else found[:0])
