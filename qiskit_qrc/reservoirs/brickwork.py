"""The paper's crossover in a circuit that today's devices can run."""

import math
from typing import Any

import numpy as np
from qiskit.circuit import QuantumCircuit

from .._checks import check_integer, check_real
from ..circuits import EncodingGate
from .base import Reservoir


class BrickworkReservoir(Reservoir):
    """Layers of random matchgates and ``exp(-i g J ZZ)`` on neighbouring qubits of a line.

    A matchgate is the evolution under a quadratic Hamiltonian of two modes, and ``ZZ`` is the
    pair's one quartic term. So ``g=0`` is exactly free, and Theorem 2 holds for it. A brick costs
    three two-qubit gates, or two at ``g=0``.

    Args:
        num_qubits: The length of the line. The input qubits are at its start.
        g: The strength of the interaction. Each ``J`` is a standard Gaussian.
        layers: Each layer has a brick on the even pairs, then on the odd pairs.
        seed: Picks the angles and couplings, whatever ``g`` is.

    The other arguments are those of :class:`Reservoir`. A virtual node stops partway through the
    rows of bricks, and shortens the angles of the row that it falls in.
    """

    def __init__(
        self,
        num_qubits: int = 4,
        g: float = 0.5,
        layers: int = 2,
        *,
        seed: int = 0,
        observables: Any = "bilinears",
        encoding: str | type[EncodingGate] = "amplitude",
        input_qubits: int = 1,
        virtual_nodes: int = 1,
    ) -> None:
        self.num_qubits = num_qubits
        self.g = g
        self.layers = layers
        self.seed = seed
        self.observables = observables
        self.encoding = encoding
        self.input_qubits = input_qubits
        self.virtual_nodes = virtual_nodes
        self.validate()

    def validate(self) -> None:
        """Raise ``ValueError`` if the parameters describe no reservoir."""
        check_integer("num_qubits", self.num_qubits, 2)
        check_real("g", self.g)
        check_integer("layers", self.layers)
        super().validate()

    def _evolution(self, fraction: float) -> QuantumCircuit:
        rng = np.random.default_rng(self.seed)
        circuit = QuantumCircuit(self.num_qubits, name="evolution")
        offsets = [0, 1][: self.num_qubits - 1] * self.layers
        for row, offset in enumerate(offsets):
            share = min(1.0, round(fraction * len(offsets) - row, 12))
            if share <= 0:
                break
            for left in range(offset, self.num_qubits - 1, 2):
                # Haar-random in SO(4): two independent rotations, of the even and the odd states.
                phases = share * rng.uniform(-math.pi, math.pi, (2, 2))
                even, odd = share * np.arccos(rng.uniform(-1, 1, 2))
                coupling = share * float(self.g) * rng.standard_normal()
                pair = [left, left + 1]
                for qubit, phase in zip(pair, phases[0], strict=True):
                    circuit.rz(phase, qubit)
                circuit.rxx((odd + even) / 2, *pair)
                circuit.ryy((odd - even) / 2, *pair)
                if coupling:
                    circuit.rzz(2 * coupling, *pair)
                for qubit, phase in zip(pair, phases[1], strict=True):
                    circuit.rz(phase, qubit)
        return circuit
