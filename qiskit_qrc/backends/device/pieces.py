"""Split a step into conditional pieces that a device can run, with plain angles as parameters."""

from collections.abc import Callable, Iterator
from itertools import groupby
from typing import NamedTuple

from qiskit.circuit import Parameter, ParameterExpression, QuantumCircuit
from qiskit.circuit.library import PauliEvolutionGate, UnitaryGate
from qiskit.quantum_info import Operator

from ...circuits import LindbladEvolution
from ...hamiltonians import as_pauli_sum
from ...reservoirs.step import CHANNELS, Condition, Placed, Step, as_circuit, flatten, is_standard

_SIMULATORS = "DirectBackend and AerDensityBackend run it, also under a noise_model."


class Piece(NamedTuple):
    """A circuit on the step's qubits and bits, which runs only if ``condition`` holds."""

    circuit: QuantumCircuit
    condition: Condition | None = None


def device_instructions(
    step: Step, first: int = 0
) -> tuple[list[Placed], dict[ParameterExpression, Parameter]]:
    """Replace each parameter expression in the step by a new angle, numbered from ``first``.

    The expressions are evaluated locally, since IBM's service supports few functions.

    Returns:
        The instructions, and the angle that stands for each expression.

    Raises:
        ValueError: No device can run the step.
    """
    angles: dict[ParameterExpression, Parameter] = {}
    instructions = []
    for each in (inner for placed in step.instructions for inner in _decomposed(placed)):
        if expressions := each.expressions:
            for expression in expressions:
                angles.setdefault(expression, Parameter(f"angle_{first + len(angles):04}"))
            values = (angles.get(value, value) for value in each.operation.params)
            each = each._replace(operation=each.operation.base_class(*values))
        instructions.append(each)
    return instructions, angles


def _decomposed(placed: Placed) -> Iterator[Placed]:
    """Decompose an instruction until only standard gates have parameters."""
    operation, name = placed.operation, placed.operation.name
    if name in (*CHANNELS, "roerror") or getattr(operation, "jumps", None):
        raise ValueError(
            f"A device cannot apply the step's {name!r} channel. Write it with an extra qubit that "
            f"is reset, or simulate: {_SIMULATORS}"
        )
    if placed.condition and name in ("measure", "reset"):
        raise ValueError(f"IBM's devices cannot {name} inside an if_test. {_SIMULATORS}")
    if name == "delay" and placed.expressions:
        raise ValueError(
            "A device cannot take the length of a delay from an input. Use a rotation."
        )
    if not placed.expressions and isinstance(operation, LindbladEvolution):
        yield placed._replace(operation=UnitaryGate(Operator(operation.definition)))
    elif not placed.expressions or is_standard(operation):
        yield placed
    else:
        driven = isinstance(operation, LindbladEvolution)
        body = pauli_rotations(operation) if driven else getattr(operation, "definition", None)
        if body is None or name == "hamiltonian":
            raise ValueError(
                f"The step's {name!r} depends on an input, and has no exact circuit. Write it as "
                f"rotation gates, for example a product formula, or simulate: {_SIMULATORS}"
            )
        for inner in flatten(body, placed.qubits, ()):
            yield from _decomposed(inner._replace(condition=placed.condition))


def pauli_rotations(evolution: LindbladEvolution) -> QuantumCircuit | None:
    """Return a driven evolution as a rotation for each Pauli string, if they all commute."""
    operators = map(as_pauli_sum, [evolution.hamiltonian, *evolution.drives])
    terms = [
        (pauli, evolution.time * weight.real * value)
        for operator, value in zip(operators, [1.0, *evolution.params], strict=True)
        for pauli, weight in zip(operator.paulis, operator.coeffs, strict=True)
        if weight and (pauli.x | pauli.z).any()
    ]
    if any(one.anticommutes(other) for one, _ in terms for other, _ in terms):
        return None
    circuit = QuantumCircuit(evolution.num_qubits)
    for pauli, time in terms:
        circuit.compose(PauliEvolutionGate(pauli, time).definition, inplace=True)
    return circuit


def compile_pieces(
    instructions: list[Placed], step: Step, compile: Callable[[QuantumCircuit], QuantumCircuit]
) -> list[Piece]:
    """Start a new piece wherever the condition changes, and ``compile`` each run of gates."""
    pieces = []
    for _, group in groupby(instructions, lambda each: id(each.condition)):
        members, circuit = list(group), QuantumCircuit(step.num_qubits, step.num_bits)
        gates: list[Placed] = []
        for each in members:
            if each.operation.name not in ("measure", "reset"):
                gates.append(each)
                continue
            # A measurement or reset commutes with pending gates on other qubits.
            if any(each.qubits[0] in gate.qubits for gate in gates):
                circuit.compose(compile(as_circuit(gates, step.num_qubits)), inplace=True)
                gates = []
            circuit.append(each.operation, each.qubits, each.bits)
        if gates:
            circuit.compose(compile(as_circuit(gates, step.num_qubits)), inplace=True)
        pieces.append(Piece(circuit, members[0].condition))
    return pieces
