"""Check that a circuit is unitary, and keep its Hamiltonian evolution exact in ``transpile``."""

import math
from typing import Any

from qiskit.circuit import AnnotatedOperation, Barrier, Delay, Gate, Instruction, QuantumCircuit
from qiskit.circuit.library import PauliEvolutionGate

from ..circuits import EvolutionGate


def exact_evolution(circuit: QuantumCircuit, name: str) -> QuantumCircuit:
    """Return a copy without classical bits, with each ``PauliEvolutionGate`` made exact.

    Raises:
        ValueError: The circuit is not unitary or has unbound parameters. The message refers to it
            as ``name``.
    """
    if circuit.parameters:
        unbound = ", ".join(parameter.name for parameter in circuit.parameters[:5])
        raise ValueError(
            f"{name} has unbound parameters ({unbound}). Bind them with assign_parameters; the "
            "reservoir adds the input gates itself. If they are inputs, use StepReservoir."
        )
    copy = QuantumCircuit(circuit.num_qubits, name="evolution", global_phase=circuit.global_phase)
    for instruction in circuit.data:
        qubits = [circuit.find_bit(qubit).index for qubit in instruction.qubits]
        operation = _exact_operation(instruction.operation, name)
        if isinstance(operation, QuantumCircuit):
            copy.compose(operation, qubits, inplace=True, copy=False)
        else:
            copy.append(operation, qubits, copy=False)
    return copy


def _exact_operation(operation: Any, name: str) -> Any:
    """Return the operation itself, an exact replacement, or its definition as a circuit."""
    angles = [value for value in getattr(operation, "params", []) if isinstance(value, float)]
    if not all(map(math.isfinite, angles)):
        raise ValueError(f"{name} has a {operation.name!r} gate with a NaN or infinite angle.")
    if isinstance(operation, PauliEvolutionGate):
        terms = operation.operator
        total = sum(terms[1:], terms[0]) if isinstance(terms, list) else terms
        return EvolutionGate(total, float(operation.time), operation.label)
    if isinstance(operation, AnnotatedOperation):
        base = _exact_operation(operation.base_op, name)
        whole = base.to_gate() if isinstance(base, QuantumCircuit) else base
        return AnnotatedOperation(whole, operation.modifiers)
    kind = getattr(operation, "base_class", type(operation))
    # Gate classes of Qiskit and this package contain no product formula, and decompose slowly.
    known = kind not in (Gate, Instruction) and kind.__module__.startswith("qiskit")
    if known and (
        isinstance(operation, Gate | Barrier | Delay) or not isinstance(operation, Instruction)
    ):
        return operation
    if not known and getattr(operation, "definition", None) is not None:
        inner = exact_evolution(operation.definition, name)
        # A labelled gate is kept whole, since a noise model may address the label.
        return inner if operation.label is None else inner.to_instruction(label=operation.label)
    if isinstance(operation, Gate) and hasattr(operation, "__array__"):
        return operation
    raise ValueError(
        f"{name} must be unitary, but it has a {operation.name!r} instruction. Remove "
        "measurements, resets and control flow: the reservoir resets the input qubits, and the "
        "backend reads the observables. To keep them, use StepReservoir."
    )
