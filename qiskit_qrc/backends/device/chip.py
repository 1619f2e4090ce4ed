"""Assemble the parts of a reservoir into whole-device circuits, and lay out their bits."""

from collections.abc import Sequence
from functools import cached_property, reduce
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from qiskit.circuit import ClassicalRegister, Clbit, Parameter, QuantumCircuit, QuantumRegister
from qiskit.circuit.classical import expr

from ..._typing import RealArray
from ...circuits import ProductFormula
from ...reservoirs import Reservoir
from ...reservoirs.step import Condition
from ..parts import Division
from .compilation import DeviceCircuits, has_own_measurements, step_angles
from .line import choose_lines, rounds
from .model import DeviceModel
from .settings import measurement_settings

#: The classical register of every circuit.
REGISTER = "outcome"


class Slot(NamedTuple):
    """The qubits, circuits and classical bits of one copy of one part.

    Attributes:
        qubits: Its line of device qubits.
        round: The index of its round. Parts that do not fit on the chip together run in
            successive rounds, each with its own circuits.
        circuits: Its indices among a row's circuits, by virtual node and then by setting.
        bits: The bits that its features are read from: the step's own, or else one per qubit.
        step_bits: The bits that the step's own measurements write.
    """

    qubits: tuple[int, ...]
    round: int
    circuits: range
    bits: range
    step_bits: range


def slots_of(parts: Sequence[Reservoir], qubits: Sequence[int], streamed: bool) -> list[Slot]:
    """Return the slot of each part, given the concatenated qubits of all parts.

    Stored outcomes are read with these slots, so changing them needs a new store format.
    """
    ends = list(accumulate(int(part.num_qubits) for part in parts))
    lines = [tuple(qubits[first:end]) for first, end in zip([0, *ends], ends, strict=False)]
    slots: list[Slot] = []
    for part, line, turn in zip(parts, lines, rounds(lines), strict=True):
        circuit = max((s.circuits.stop for s in slots if s.round < turn), default=0)
        bit = max((s.step_bits.stop for s in slots if s.round == turn), default=0)
        count = int(part.virtual_nodes) * len(measurement_settings(part.readout().paulis))
        measures = has_own_measurements(part, streamed)
        final = 0 if measures and part.is_measured else len(line)
        own = range(bit + final, bit + final + (part.flat_step().num_bits if measures else 0))
        outcome = range(bit, bit + final) if final else own
        slots.append(Slot(line, turn, range(circuit, circuit + count), outcome, own))
    return slots


def chip_angles(reservoir: Reservoir, inputs: RealArray, streamed: bool) -> RealArray:
    """Return the gate angles of all parts, as ``(steps, angles)``, for validated inputs."""
    shares = zip(reservoir.parts, reservoir.split(inputs), strict=True)
    return np.hstack([step_angles(part, own, streamed) for part, own in shares])


class Chip:
    """A reservoir compiled for a device, with each part and each copy on its own line of qubits.

    Attributes:
        lines: The compiled parts of the first copy, then those of the next.
        slots: The :class:`Slot` of each line.
        columns: The columns of :func:`chip_angles` that each line uses.
        qubits: The device qubits of all lines.
        bits: The number of classical bits in one step.
        per_window: The number of circuits that give one row.
        rounds: The number of rounds.
    """

    def __init__(
        self,
        division: Division,
        model: DeviceModel,
        qubits: Sequence[int] | None,
        product_formula: ProductFormula | None,
        streamed: bool,
    ) -> None:
        self.model, self.streamed, self.division = model, streamed, division
        places = choose_lines(model.streaming if streamed else model, division.parts, qubits)
        self.lines = [
            DeviceCircuits.of(part, model, line, product_formula, streamed)
            for part, line in zip(division.parts, places, strict=True)
        ]
        self.qubits = tuple(qubit for line in places for qubit in line)
        self.slots = slots_of(division.parts, self.qubits, streamed)
        self.bits = max(slot.step_bits.stop for slot in self.slots)
        self.per_window = max(slot.circuits.stop for slot in self.slots)
        self.rounds = self.slots[-1].round + 1
        first_copy = self.lines[: len(division.reservoir.parts)]
        ends = list(accumulate(len(line.parameters) for line in first_copy))
        self.columns = [*map(range, [0, *ends], ends)] * division.copies
        self._angles = [Parameter(f"angle_{column:04}") for column in range(ends[-1])]

    def circuits(self, length: int, *, branches: bool = True) -> list[QuantumCircuit]:
        """Return the device's circuits for ``length`` steps: by round, virtual node and setting.

        If any line measures mid-circuit, each step has its own :attr:`bits` classical bits.
        Barriers separate a line's steps, so that all are scheduled as in a rehearsal.

        Args:
            length: The number of steps.
            branches: If false, each ``if`` is replaced by its body, so that it can be timed.
        """
        blocks = length if any(slot.step_bits for slot in self.slots) else 1
        # Padded, so that they sort in time order even after a trip through OpenQASM.
        angles = [
            {angle: Parameter(f"angle_{step:05}_{angle.name[6:]}") for angle in self._angles}
            for step in range(length)
        ]

        def add(circuit: QuantumCircuit, template: QuantumCircuit, step: int) -> None:
            first = self.bits * min(step, blocks - 1)
            bound = template.assign_parameters(angles[step], strict=False, flat_input=True)
            circuit.compose(bound, clbits=range(first, first + self.bits), inplace=True, copy=False)

        circuits = []
        for turn in range(self.rounds):
            members = [index for index, slot in enumerate(self.slots) if slot.round == turn]
            past = self.empty(blocks)
            first, later = (self._step(members, None, o, branches) for o in (True, False))
            for step in range(length - 1):
                add(past, later if step else first, step)
            count = max(len(self.slots[index].circuits) for index in members)
            for ending in range(count):
                circuits.append(past if ending == count - 1 else past.copy())
                add(circuits[-1], self._step(members, ending, length == 1, branches), length - 1)
        return circuits

    def parameter_columns(self, circuit: QuantumCircuit) -> NDArray[np.intp]:
        """Return the index of each circuit parameter in the flattened ``(steps, angles)`` array."""
        places = (parameter.name.split("_")[1:] for parameter in circuit.parameters)
        return np.array([int(step) * len(self._angles) + int(at) for step, at in places], np.intp)

    @cached_property
    def calibrations(self) -> list[QuantumCircuit]:
        """For each round, the circuits that measure all qubits in ``|0>``, and all in ``|1>``."""
        circuits = [self.empty() for _ in range(2 * self.rounds)]
        for line, slot in zip(self.lines, self.slots, strict=True):
            zeros, ones = circuits[2 * slot.round : 2 * slot.round + 2]
            ones.compose(line.flip, slot.qubits, inplace=True)
            for circuit in (zeros, ones):
                circuit.barrier(slot.qubits)
                circuit.measure(slot.qubits, slot.bits)
        return circuits

    def empty(self, blocks: int = 1) -> QuantumCircuit:
        """Return an empty circuit on the device's qubits, with the bits of ``blocks`` steps."""
        qubits = QuantumRegister(max(self.qubits) + 1, "q")
        return QuantumCircuit(qubits, ClassicalRegister(blocks * self.bits, REGISTER))

    def _step(
        self, members: list[int], ending: int | None, opening: bool, branches: bool
    ) -> QuantumCircuit:
        """Return one step of some lines.

        Args:
            members: The indices of the lines.
            ending: In a circuit's last step, the index of its virtual node and setting.
            opening: Whether it is the first step, whose qubits are in ``|0>`` already.
            branches: As in :meth:`circuits`.
        """
        circuit = self.empty()
        for index in members:
            line, slot = self.lines[index], self.slots[index]
            own = -1 if ending is None else ending % len(slot.circuits)
            node, setting = divmod(own, len(line.settings))
            angles = (self._angles[column] for column in self.columns[index])
            values = dict(zip(line.parameters, angles, strict=True))
            bits = [circuit.clbits[bit] for bit in slot.step_bits]
            for place, (piece, condition) in enumerate(line.nodes[node]):
                body = self._as_sent(piece, opening and not place)
                body.assign_parameters(values, inplace=True, strict=False)
                if condition is None or not branches:
                    circuit.compose(body, slot.qubits, bits[: body.num_clbits], inplace=True)
                else:
                    circuit.if_test(if_test_condition(condition, bits), body, slot.qubits, [])
                circuit.barrier(slot.qubits)
            if ending is not None and not line.reads_bits:
                circuit.compose(line.basis_changes[setting], slot.qubits, inplace=True)
                circuit.barrier(slot.qubits)
                circuit.measure(slot.qubits, slot.bits)
        return circuit

    def _as_sent(self, piece: QuantumCircuit, opening: bool) -> QuantumCircuit:
        """Return a piece with a stream's mid-circuit instructions, and no redundant first reset."""
        faster, used = self.model.mid_circuit if self.streamed else {}, set()
        circuit = QuantumCircuit(
            piece.qubits, piece.clbits if "measure" in piece.count_ops() else []
        )
        for each in piece.data:
            if not (opening and each.name == "reset" and each.qubits[0] not in used):
                used.update(each.qubits)
                if each.name in faster:
                    each = each.replace(self.model.target.operation_from_name(faster[each.name]))
                circuit.append(each, copy=False)
        return circuit


def if_test_condition(condition: Condition, bits: Sequence[Clbit]) -> Any:
    """Return an ``if_test``'s condition: one bit's value, or the values for which it holds."""
    read, cases = [bits[bit] for bit in condition.bits], np.flatnonzero(condition.holds).tolist()
    if len(read) == 1:
        return read[0], cases[0]
    if negated := 2 * len(cases) > len(condition.holds):
        cases = np.flatnonzero(~condition.holds).tolist()
    terms = [
        [expr.lift(bit) if case >> at & 1 else expr.logic_not(bit) for at, bit in enumerate(read)]
        for case in cases
    ]
    tests = [reduce(expr.logic_and, term) for term in terms]
    while len(tests) > 1:  # a balanced tree, since Qiskit walks it by recursion
        tests = [reduce(expr.logic_or, tests[at : at + 2]) for at in range(0, len(tests), 2)]
    return expr.logic_not(tests[0]) if negated else tests[0]
