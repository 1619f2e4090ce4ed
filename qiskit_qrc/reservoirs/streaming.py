"""A shallow reservoir whose features come from mid-circuit measurements."""

from __future__ import annotations

import math

import numpy as np
from qiskit.circuit import QuantumCircuit

from .._checks import check_integer, check_real
from ..circuits.encoding import EncodingLike
from .base import Reservoir
from .observables import ObservablesLike


class StreamingReservoir(Reservoir):
    """Random one-qubit and ZZ rotations on a line, with the input qubits measured in each step.

    The input qubits are reset after the measurement, so one long circuit on a device gives a
    feature row for every input. Input and memory qubits alternate along the line: four qubits
    with two inputs are in the order 0, 2, 1, 3. A ZZ rotation compiles into two two-qubit gates.

    Args:
        num_qubits: The length of the line.
        input_qubits: The number ``n`` of qubits that receive the input and are measured. They
            give ``2^n - 1`` features.
        layers: The number of layers. Each rotates every qubit, then applies ZZ rotations on the
            even bonds or, in alternate layers, the odd ones. The input qubits are rotated once
            more before they are measured.
        seed: Seeds the angles.
        g: The standard deviation of the ZZ angles. Larger values give a shorter memory.
        observables: The operators read; see :func:`~qiskit_qrc.reservoirs.resolve_observables`.
        encoding: How an input sets the state of an input qubit; see :class:`Reservoir`.

    Examples:
        >>> import qiskit_qrc as qrc
        >>> qrc.StreamingReservoir(num_qubits=4, input_qubits=2).feature_names
        ('c0', 'c1', 'c0c1')
    """

    def __init__(
        self,
        num_qubits: int = 4,
        input_qubits: int = 2,
        layers: int = 6,
        seed: int = 0,
        *,
        g: float = 1.0,
        observables: ObservablesLike = "measured",
        encoding: EncodingLike = "angle",
    ) -> None:
        self.num_qubits = num_qubits
        self.input_qubits = input_qubits
        self.layers = layers
        self.seed = seed
        self.g = g
        self.observables = observables
        self.encoding = encoding
        self.validate()

    def validate(self) -> None:
        """Raise ``ValueError`` if a parameter is invalid."""
        check_integer("layers", self.layers)
        check_real("g", self.g)
        super().validate()

    def _evolution(self, fraction: float) -> QuantumCircuit:
        if fraction != 1:
            raise ValueError(f"A StreamingReservoir has only whole steps, got {fraction=}.")
        rng, inputs = np.random.default_rng(self.seed), int(self.input_qubits)
        circuit = QuantumCircuit(self.num_qubits, name="evolution")
        line = sorted(range(self.num_qubits), key=lambda q: q if q < inputs else q - inputs + 0.5)

        def rotate(qubits: range) -> None:
            for qubit in qubits:
                tilt, phases = math.acos(rng.uniform(-1, 1)), rng.uniform(-math.pi, math.pi, 2)
                circuit.u(tilt, *phases, qubit)

        for layer in range(self.layers):
            rotate(range(self.num_qubits))
            for left in range(layer % 2, self.num_qubits - 1, 2):
                circuit.rzz(self.g * rng.standard_normal(), line[left], line[left + 1])
        rotate(range(inputs))
        return circuit
