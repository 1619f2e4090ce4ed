"""A reservoir whose evolution is the user's own circuit."""

import math
from typing import Any

from qiskit.circuit import Barrier, Delay, Gate, Instruction, QuantumCircuit
from qiskit.circuit.library import PauliEvolutionGate

from ..circuits import EncodingGate, EvolutionGate
from .base import Reservoir


class CircuitReservoir(Reservoir):
    """A reservoir that applies your circuit after each input.

    ``reservoir.circuit(u)`` is a method of every reservoir, so the circuit given here is read back
    with ``evolution()``. Its parameter name is still ``circuit``, as in ``reservoir__circuit``.

    Args:
        circuit: One step's evolution: unitary, with every parameter bound. A
            ``PauliEvolutionGate`` in it means the exact evolution, as it does to ``Operator``; for
            a product formula, decompose the gate first.

    The other arguments are those of :class:`Reservoir`. There are no virtual nodes.
    """

    def __init__(
        self,
        circuit: QuantumCircuit,
        observables: Any = "z_zz",
        *,
        encoding: str | type[EncodingGate] = "amplitude",
        input_qubits: int = 1,
    ) -> None:
        self._given = circuit
        self.observables = observables
        self.encoding = encoding
        self.input_qubits = input_qubits
        self.validate()

    @property
    def num_qubits(self) -> int:  # type: ignore[override]
        """The width of the circuit."""
        return int(self._given.num_qubits)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the constructor's arguments."""
        return {**super().get_params(deep), "circuit": self._given}

    def set_params(self, **params: Any) -> "CircuitReservoir":
        """Replace constructor arguments, and return the reservoir."""
        circuit = params.pop("circuit", self._given)
        super().set_params(**params)
        self._given = circuit
        return self

    def validate(self) -> None:
        """Raise ``ValueError`` unless the circuit is unitary and fully bound."""
        if not isinstance(self._given, QuantumCircuit):
            raise ValueError(f"circuit must be a QuantumCircuit, got {type(self._given).__name__}.")
        if self._given.parameters:
            names = ", ".join(parameter.name for parameter in self._given.parameters[:5])
            raise ValueError(
                f"circuit has unbound parameters ({names}). Bind them with assign_parameters; the "
                "reservoir adds the input gates itself."
            )
        _exact_copy(self._given)
        super().validate()

    def _evolution(self, fraction: float) -> QuantumCircuit:
        if fraction != 1:
            raise ValueError(
                f"A CircuitReservoir has only whole steps, got fraction={fraction}. Use a "
                "HamiltonianReservoir for virtual nodes."
            )
        return _exact_copy(self._given)


def _exact_copy(circuit: QuantumCircuit) -> QuantumCircuit:
    """Copy a unitary circuit without its clbits, so that ``transpile`` keeps its operator."""
    copy = QuantumCircuit(circuit.num_qubits, name="evolution", global_phase=circuit.global_phase)
    for instruction in circuit.data:
        operation = instruction.operation
        qubits = [circuit.find_bit(qubit).index for qubit in instruction.qubits]
        angles = [value for value in getattr(operation, "params", []) if isinstance(value, float)]
        if not all(map(math.isfinite, angles)):
            raise ValueError(f"circuit has a {operation.name!r} gate with a NaN or infinite angle.")
        if isinstance(operation, PauliEvolutionGate):
            terms = operation.operator
            total = sum(terms[1:], terms[0]) if isinstance(terms, list) else terms
            copy.append(EvolutionGate(total, float(operation.time), operation.label), qubits)
        elif type(operation) in (Gate, Instruction) and operation.definition is not None:
            inner = _exact_copy(operation.definition)
            if operation.label is None:
                copy.compose(inner, qubits, inplace=True)
            else:  # kept whole, since a noise model may address the label
                copy.append(inner.to_instruction(label=operation.label), qubits)
        elif type(operation) is not Gate and _is_unitary(operation):
            copy.append(operation, qubits)
        else:
            raise ValueError(
                f"circuit must be unitary, but it has a {operation.name!r} instruction. Remove "
                "measurements, resets and control flow: the reservoir resets the input qubits, "
                "and the backend reads the observables."
            )
    return copy


def _is_unitary(operation: Any) -> bool:
    # Cliffords and annotated gates are unitary operations that are not instructions.
    return isinstance(operation, Gate | Barrier | Delay) or not isinstance(operation, Instruction)
