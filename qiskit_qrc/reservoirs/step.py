"""One time step as a flat, validated list of instructions, which every backend compiles."""

import math
import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from qiskit.circuit import (
    Barrier,
    BoxOp,
    Clbit,
    Delay,
    ForLoopOp,
    Gate,
    IfElseOp,
    Instruction,
    Measure,
    Parameter,
    ParameterExpression,
    QuantumCircuit,
    Reset,
)
from qiskit.circuit.classical import expr, types
from qiskit.circuit.library import (
    HamiltonianGate,
    PauliEvolutionGate,
    UnitaryGate,
    get_standard_gate_name_mapping,
)
from qiskit.quantum_info import Kraus, Operator, SuperOp

from .._typing import ComplexArray, Mask
from ..circuits import EncodingGate, EvolutionGate, LindbladEvolution

#: The instruction names of quantum channels: Kraus operators, superoperators and Aer errors.
CHANNELS = ("kraus", "superop", "quantum_channel")
#: Instructions that leave the state as it is.
IDLE = ("barrier", "delay")
#: Each classical bit doubles the number of measurement outcomes that are simulated.
_MOST_BITS = 16
_MOST_LOOPED = 100_000
_STANDARD = get_standard_gate_name_mapping()

_OPERATORS: dict[str, Callable[..., Any]] = {
    "BIT_AND": operator.and_,
    "BIT_OR": operator.or_,
    "BIT_XOR": operator.xor,
    "BIT_NOT": operator.invert,
    "LOGIC_AND": np.logical_and,
    "LOGIC_OR": np.logical_or,
    "LOGIC_NOT": np.logical_not,
    "EQUAL": operator.eq,
    "NOT_EQUAL": operator.ne,
    "LESS": operator.lt,
    "LESS_EQUAL": operator.le,
    "GREATER": operator.gt,
    "GREATER_EQUAL": operator.ge,
    "SHIFT_LEFT": operator.lshift,
    "SHIFT_RIGHT": operator.rshift,
}


class Condition(NamedTuple):
    """The condition of an ``if_test``, as a truth table over the classical bits that it reads.

    Entry ``Σ_j 2^j value_j`` of ``holds`` is the result when bit ``bits[j]`` has ``value_j``.
    """

    bits: tuple[int, ...]
    holds: Mask

    @classmethod
    def of(cls, holds: Mask) -> "Condition":
        """Return the condition for a truth table over all bits, dropping the irrelevant bits."""
        values, width = np.arange(len(holds)), len(holds).bit_length() - 1
        bits = tuple(bit for bit in range(width) if (holds != holds[values ^ 1 << bit]).any())
        return cls(bits, holds[values & ~sum(1 << bit for bit in bits) == 0])


class Placed(NamedTuple):
    """An instruction on numbered qubits and bits, which runs only if ``condition`` holds."""

    operation: Any
    qubits: tuple[int, ...]
    bits: tuple[int, ...] = ()
    condition: Condition | None = None

    @property
    def expressions(self) -> list[ParameterExpression]:
        """The instruction's unbound ``params``."""
        values = getattr(self.operation, "params", ())
        return [v for v in values if isinstance(v, ParameterExpression) and v.parameters]


@dataclass(frozen=True, eq=False)
class Step:
    """A step circuit with its composite instructions expanded and its ``if_test`` blocks flattened.

    Attributes:
        instructions: Gates, channels, resets and measurements, in order.
        num_qubits: The circuit's qubits.
        num_bits: Its classical bits, which are 0 at the start of each step.
        inputs: The parameters that take the inputs, in the order of the channels.
        fed_back: The parameters that are set from the previous step's features.
    """

    instructions: tuple[Placed, ...]
    num_qubits: int
    num_bits: int
    inputs: tuple[Parameter, ...]
    fed_back: tuple[Parameter, ...] = ()

    @classmethod
    def of(
        cls, circuit: QuantumCircuit, inputs: Sequence[Parameter], fed_back: Sequence[Parameter]
    ) -> "Step":
        """Flatten and validate a circuit. Raise ``ValueError`` if it is not a valid step."""
        if circuit.num_clbits > _MOST_BITS:
            raise ValueError(
                f"The step has {circuit.num_clbits} classical bits, and the limit is {_MOST_BITS}, "
                "since all their outcomes are followed. Measure into fewer bits."
            )
        qubits, bits = range(circuit.num_qubits), range(circuit.num_clbits)
        instructions = tuple(flatten(circuit, qubits, bits))
        _check_order(instructions)
        return cls(instructions, len(qubits), len(bits), tuple(inputs), tuple(fed_back))

    @property
    def memory(self) -> tuple[int, ...]:
        """The memory qubits: all except those that are reset before their first use."""
        first = {
            qubit: each
            for each in reversed(self.instructions)
            if each.operation.name not in IDLE
            for qubit in each.qubits
        }
        fresh = {q for q, i in first.items() if i.operation.name == "reset" and not i.condition}
        return tuple(qubit for qubit in range(self.num_qubits) if qubit not in fresh)

    @property
    def encodings(self) -> list[tuple[int, type[EncodingGate]]]:
        """The channel and class of each encoding gate whose argument is a bare input parameter."""
        return [
            (channel, type(each.operation))
            for each in self.instructions
            if isinstance(each.operation, EncodingGate)
            for channel, parameter in enumerate(self.inputs)
            if each.expressions == [parameter]
        ]


def flatten(
    circuit: QuantumCircuit, qubits: Sequence[int], bits: Sequence[int], holds: Mask | None = None
) -> Iterator[Placed]:
    """Yield the instructions of a circuit that is placed on ``qubits`` and ``bits``.

    Args:
        holds: For each value of all the step's bits, whether the circuit runs; ``None`` is always.
    """
    condition = None if holds is None else Condition.of(holds)
    for instruction in circuit.data:
        operation = instruction.operation
        on = tuple(qubits[circuit.find_bit(qubit).index] for qubit in instruction.qubits)
        into = tuple(bits[circuit.find_bit(bit).index] for bit in instruction.clbits)
        unbound = Placed(operation, on).expressions or instruction.is_control_flow()
        if instruction.is_parameterized() and not unbound:
            raise ValueError(
                f"The step's {operation.name!r} gate has lost its Parameter: inside control flow, "
                "Qiskit's assign_parameters edits custom gates in place. Build the circuit again, "
                "and bind only copies from reservoir.step()."
            )
        if isinstance(operation, IfElseOp):
            values = np.arange(2 ** (max(bits) + 1 if bits else 0))
            places = dict(zip(circuit.clbits, bits, strict=True))
            true = _evaluate(operation.condition, places, values) + 0 * values != 0
            for body, case in zip(operation.blocks, (true, ~true), strict=False):
                yield from flatten(body, on, into, case if holds is None else _both(case, holds))
        elif isinstance(operation, ForLoopOp):
            indices, index, body = operation.params
            if len(indices) * len(body) > _MOST_LOOPED:
                raise ValueError(
                    f"A for_loop of the step unrolls into {len(indices) * len(body):,} gates, "
                    f"and the limit is {_MOST_LOOPED:,}. Write its effect as one gate."
                )
            for value in indices:
                turn = (
                    body
                    if index is None
                    else unshared(body).assign_parameters({index: value}, strict=False)
                )
                yield from flatten(turn, on, into, holds)
        elif isinstance(operation, BoxOp):
            yield from flatten(operation.blocks[0], on, into, holds)
        elif isinstance(
            expanded := _expand(operation, instruction.is_standard_gate()), QuantumCircuit
        ):
            yield from flatten(expanded, on, into, holds)
        elif (on or into) and (holds is None or holds.any()):
            yield Placed(expanded, on, into, condition if condition and condition.bits else None)


def unshared(circuit: QuantumCircuit) -> QuantumCircuit:
    """Return a deep copy, whose parameters can be bound without changing the original.

    ``QuantumCircuit.copy`` shares the custom gates inside control flow, and binding changes them
    in place. Each block is also moved onto its instruction's bits, which Qiskit needs to draw it.
    """
    copy = circuit.copy_empty_like()
    for instruction in circuit.copy().data:
        operation = instruction.operation
        if instruction.is_control_flow():
            wires = QuantumCircuit([*instruction.qubits, *instruction.clbits])
            blocks = [unshared(wires.compose(block)) for block in operation.blocks]
            operation = operation.replace_blocks(blocks)
        copy.append(operation, instruction.qubits, instruction.clbits, copy=False)
    return copy


def is_standard(operation: Any) -> bool:
    """Whether it is one of Qiskit's standard instructions, and not just named like one."""
    known = _STANDARD.get(operation.name)
    return known is not None and operation.base_class is known.base_class


def as_circuit(instructions: Sequence[Placed], num_qubits: int) -> QuantumCircuit:
    """Return a circuit of instructions that write no bits, without their conditions."""
    circuit = QuantumCircuit(num_qubits)
    for each in instructions:
        circuit.append(each.operation, each.qubits, copy=False)
    return circuit


def _both(one: Mask, other: Mask) -> Mask:
    size = max(len(one), len(other))
    return np.resize(one, size) & np.resize(other, size)


def _expand(operation: Any, standard: bool) -> Any:
    """Validate an operation, and return it, an exact replacement, or its definition."""
    name, values = operation.name, getattr(operation, "params", [])
    if not all(math.isfinite(value) for value in values if isinstance(value, float)):
        raise ValueError(f"The step has a {name!r} gate with a NaN or infinite angle.")
    if isinstance(operation, PauliEvolutionGate):
        terms, time = operation.operator, operation.time
        total = sum(terms[1:], terms[0]) if isinstance(terms, list) else terms
        if operation.is_parameterized():
            return LindbladEvolution(0 * total, 1.0, [(time, total)], label=operation.label)
        return EvolutionGate(total, float(time), operation.label)
    # A subcircuit may have any name, so trust the name only if there is no definition.
    if hasattr(operation, "_quantum_error") or (name == "roerror" and operation.definition is None):
        return operation  # Aer has checked it
    if name in CHANNELS and operation.definition is None:
        _check_channel(operation)
        return operation
    whole = EncodingGate | EvolutionGate | LindbladEvolution | UnitaryGate
    if standard or isinstance(operation, whole | Measure | Reset | Barrier | Delay):
        return operation
    if not isinstance(operation, Instruction) or isinstance(operation, HamiltonianGate):
        return operation  # a Clifford, an annotated gate or a matrix exponential
    if (definition := operation.definition) is not None:
        if operation.label is None or not _is_unitary(definition):
            return definition
        # A labelled gate is kept whole, since a noise model may address the label.
        inner = list(flatten(definition, range(operation.num_qubits), ()))
        return as_circuit(inner, operation.num_qubits).to_instruction(label=operation.label)
    if isinstance(operation, Gate) and hasattr(operation, "__array__"):
        return operation
    raise ValueError(
        f"The step has a {name!r} instruction, which no backend can run. A step may hold gates, "
        "reset, measure, if_test, for_loop, Kraus channels and Aer errors."
    )


def _is_unitary(circuit: QuantumCircuit) -> bool:
    inner = flatten(circuit, range(circuit.num_qubits), range(circuit.num_clbits))
    others = ("reset", "qrc_lindblad", *CHANNELS)
    return not any(each.bits or each.condition or each.operation.name in others for each in inner)


def channel_matrix(operation: Instruction) -> ComplexArray:
    """Return the matrix of one of the :data:`CHANNELS`, as it acts on ``ρ.ravel()``."""
    if operation.name == "kraus":
        return np.asarray(sum(np.kron(k, np.conj(k)) for k in operation.params), dtype=complex)
    stacked = operation.params[0] if operation.params else error_matrix(operation._quantum_error)
    size = 2**operation.num_qubits  # Qiskit stacks the columns of a density matrix
    swapped = np.asarray(stacked, dtype=complex).reshape([size] * 4).transpose(1, 0, 3, 2)
    return swapped.reshape(size**2, size**2)


def error_matrix(error: Any) -> ComplexArray:
    """Return ``SuperOp(error).data`` of an Aer error, computed faster from its Kraus operators."""
    if not hasattr(error, "circuits"):  # a PauliError or a PauliLindbladError
        error = error.to_quantum_error()
    size, known, every = 2**error.num_qubits, {}, []
    one = Operator(np.eye(size))
    for circuit, chance in zip(error.circuits, error.probabilities, strict=True):
        kraus = np.sqrt(chance) * one.data[None]
        for each in circuit.data:
            qubits = [circuit.find_bit(qubit).index for qubit in each.qubits]
            key = each.name, *qubits, *(np.asarray(value).tobytes() for value in each.params)
            if key not in known or each.name not in (*_STANDARD, "kraus", "unitary", "pauli"):
                own = each.params if each.name == "kraus" else Kraus(each.operation).data
                known[key] = np.array([one.compose(Operator(k), qubits).data for k in own])
            kraus = (known[key][:, None] @ kraus).reshape(-1, size, size)
            if len(kraus) > size**2:  # a channel needs at most size² Kraus operators
                kraus = np.linalg.qr(kraus.reshape(len(kraus), -1)).R.reshape(-1, size, size)
        every.append(kraus.reshape(len(kraus), -1))
    flat = np.concatenate(every)
    return np.asarray(
        (flat.conj().T @ flat).reshape([size] * 4).swapaxes(1, 2).reshape(size**2, -1)
    )


def _check_channel(operation: Instruction) -> None:
    size = 2**operation.num_qubits
    if operation.name == "kraus":
        fits = all(np.shape(k) == (size, size) for k in operation.params)
        kept = sum(np.conj(k).T @ k for k in operation.params) if fits else 0
        valid = fits and np.abs(kept - np.eye(size)).max() < 1e-8
    else:
        valid = np.shape(operation.params) == (1, size**2, size**2)
        valid = valid and SuperOp(operation.params[0]).is_cptp()
    if not valid:
        raise ValueError(
            f"The step has a {operation.name!r} instruction that is not a channel on its qubits: "
            "it must keep the trace, Σ K†K = 1. Add the missing Kraus operators; a post-selection "
            "cannot be repeated at every step."
        )


def _evaluate(node: Any, places: dict[Clbit, int], values: np.ndarray) -> Any:
    """Return the value of a condition, or of a part of one, for each value of the step's bits."""
    if isinstance(node, tuple):
        return _evaluate(expr.lift(node[0]), places, values) == int(node[1])
    if isinstance(node, expr.Var) and not node.standalone:
        bits = [node.var] if isinstance(node.var, Clbit) else node.var
        return sum((values >> places[bit] & 1) << place for place, bit in enumerate(bits))
    if isinstance(node, expr.Value) and isinstance(node.value, int):
        return int(node.value)
    parts = ("operand", "left", "right", "target", "index")
    operands = [_evaluate(getattr(node, p), places, values) for p in parts if hasattr(node, p)]
    if isinstance(node, expr.Cast):
        result = operands[0] != 0 if node.type == types.Bool() else operands[0]
    elif isinstance(node, expr.Index):
        result = operands[0] >> operands[1]
    elif isinstance(node, expr.Unary | expr.Binary) and node.op.name in _OPERATORS:
        result = _OPERATORS[node.op.name](*operands)
    else:
        raise ValueError(
            f"An if_test of the step holds {node!r:.80}. A condition may compare the step's own "
            "bits and registers, and join them by logic."
        )
    return np.asarray(result, dtype=np.int64) & (1 << min(getattr(node.type, "width", 1), 62)) - 1


def _check_order(instructions: Sequence[Placed]) -> None:
    written: set[int] = set()
    for each in instructions:
        read = set(each.condition.bits if each.condition else ())
        if read - written:
            raise ValueError(
                f"An if_test reads bit {min(read - written)} before the step has measured it, and "
                "bits start each step at 0. To act on the last step's outcome, put the if_test at "
                "the end of the step."
            )
        if read & set(each.bits):
            raise ValueError(
                f"An if_test block measures into bit {min(read & set(each.bits))}, which its own "
                "condition reads. Measure into another bit."
            )
        written.update(each.bits)
