"""A reservoir whose evolution is the user's own circuit."""

from __future__ import annotations

from typing import Any

from qiskit.circuit import QuantumCircuit

from ..circuits.encoding import EncodingLike
from .base import Reservoir
from .exact import exact_evolution
from .observables import ObservablesLike


class CircuitReservoir(Reservoir):
    """A reservoir that resets the input qubits, encodes the input, and applies your circuit.

    ``reservoir.circuit(u)`` is a method of every reservoir, so use ``evolution()`` to get the
    circuit back. In ``set_params`` and searches its name is ``circuit``. There are no virtual
    nodes. For a circuit that depends on the input or is not unitary, use :class:`StepReservoir`.

    Args:
        circuit: The evolution of one step: unitary, with every parameter bound. A
            ``PauliEvolutionGate`` in it is evaluated exactly; for a product formula, decompose
            the gate first.
        observables: The operators read; see :func:`~qiskit_qrc.reservoirs.resolve_observables`.
        encoding: How an input sets the state of an input qubit; see :class:`Reservoir`.
        input_qubits: The number of qubits, from qubit 0, that are reset and receive the input.

    Examples:
        >>> import qiskit_qrc as qrc
        >>> from qiskit import QuantumCircuit
        >>> circuit = QuantumCircuit(2)
        >>> _ = circuit.swap(0, 1)  # qubit 1 receives this input, and qubit 0 the previous one
        >>> reservoir = qrc.CircuitReservoir(circuit, observables="z")
        >>> qrc.DirectBackend().run(reservoir, [0.25, 1.0]).features.round(3).tolist()
        [[1.0, 0.5], [0.5, -1.0]]
    """

    def __init__(
        self,
        circuit: QuantumCircuit,
        observables: ObservablesLike = "z_zz",
        *,
        encoding: EncodingLike = "amplitude",
        input_qubits: int = 1,
    ) -> None:
        self._given = circuit
        self.observables = observables
        self.encoding = encoding
        self.input_qubits = input_qubits
        self.validate()

    @property
    def num_qubits(self) -> int:  # type: ignore[override]
        """The number of qubits of the circuit."""
        return int(self._given.num_qubits)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the constructor's arguments."""
        return {**super().get_params(deep), "circuit": self._given}

    def set_params(self, **params: Any) -> CircuitReservoir:
        """Replace constructor arguments, and return the reservoir."""
        circuit = params.pop("circuit", self._given)
        super().set_params(**params)
        self._given = circuit
        return self

    def validate(self) -> None:
        """Raise ``ValueError`` unless the circuit is unitary and fully bound."""
        check_given("circuit", self._given)
        exact_evolution(self._given, "circuit")
        super().validate()

    def __repr__(self, N_CHAR_MAX: int = 700) -> str:
        text = str(super().__repr__(N_CHAR_MAX))
        summary = f"<{self.num_qubits} qubits, {len(self._given)} gates>"
        return text.replace(repr(self._given), summary)

    def _evolution(self, fraction: float) -> QuantumCircuit:
        if fraction != 1:
            raise ValueError(
                f"A CircuitReservoir has only whole steps, got fraction={fraction}. Use a "
                "HamiltonianReservoir for virtual nodes."
            )
        return self._given


def check_given(name: str, circuit: Any) -> None:
    """Raise ``ValueError`` unless ``circuit`` is a circuit whose qubits no layout has permuted."""
    if not isinstance(circuit, QuantumCircuit):
        raise ValueError(f"{name} must be a QuantumCircuit, got {type(circuit).__name__}.")
    layout, in_place = circuit.layout, list(range(circuit.num_qubits))
    if layout and not layout.initial_index_layout() == layout.routing_permutation() == in_place:
        raise ValueError(
            f"{name} was transpiled with its qubits moved, so it is another evolution than the "
            "one that was written. Pass the original; backends compile it themselves."
        )
