"""A shallow circuit that interpolates between free and interacting fermions."""

from __future__ import annotations

import math

import numpy as np
from qiskit.circuit import QuantumCircuit

from .._checks import check_integer, check_real
from ..circuits.encoding import EncodingLike
from .base import Reservoir
from .observables import ObservablesLike


class BrickworkReservoir(Reservoir):
    """Layers of random matchgates and ``exp(-i g J ZZ)`` on neighbouring qubits of a line.

    A matchgate is the evolution under a quadratic Hamiltonian of two fermionic modes, and ``ZZ``
    is their only quartic term. So ``g=0`` gives free fermions, to which the no-go theorem applies
    (Theorem 2). Each brick, a matchgate with its ``ZZ`` rotation, compiles into three two-qubit
    gates, or two at ``g=0``.

    Args:
        num_qubits: The length of the line. The input qubits are at its start.
        g: The interaction strength. Each ``J`` is a standard Gaussian.
        layers: The number of layers. Each has a row of bricks on the even pairs, then a row on
            the odd pairs.
        seed: Seeds the angles and couplings, which do not depend on ``g``.
        observables: The operators read; see :func:`~qiskit_qrc.reservoirs.resolve_observables`.
        encoding: How an input sets the state of an input qubit; see :class:`Reservoir`.
        input_qubits: The number of qubits, from qubit 0, that are reset and receive the input.
        virtual_nodes: The number of evenly spaced readouts in each step. A readout that falls
            within a row of bricks scales that row's angles.

    Examples:
        >>> import qiskit_qrc as qrc
        >>> qrc.BrickworkReservoir(num_qubits=4, g=0.5, layers=2).step().count_ops()["rzz"]
        6
    """

    def __init__(
        self,
        num_qubits: int = 4,
        g: float = 0.5,
        layers: int = 2,
        *,
        seed: int = 0,
        observables: ObservablesLike = "bilinears",
        encoding: EncodingLike = "amplitude",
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
        """Raise ``ValueError`` if a parameter is invalid."""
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
