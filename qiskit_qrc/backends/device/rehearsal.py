"""A rehearsal: the compiled step with the device's noise, in the form that simulators run."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial, reduce

import numpy as np
import scipy.sparse
from qiskit.quantum_info import DensityMatrix, SuperOp

from ..._resources import cached, require_memory
from ...reservoirs import resolve_observables
from ...reservoirs.step import flatten
from ..operations import CompiledStep, Operation, operations_of
from .compilation import DeviceCircuits, step_angles
from .noise import DeviceNoise
from .pieces import Piece


class Rehearsal:
    """A reservoir compiled for a device, with that device's noise.

    Attributes:
        circuits: The compiled reservoir.
        noise: The noise of its qubits.
        nodes: The pieces of the step up to each virtual node, with their noise.
    """

    def __init__(self, circuits: DeviceCircuits) -> None:
        self.circuits, self.noise = circuits, DeviceNoise(circuits)
        self.nodes = [
            [piece._replace(circuit=self.noise.fuse(piece.circuit)) for piece in node]
            for node in circuits.nodes
        ]

    @classmethod
    def of(cls, circuits: DeviceCircuits) -> "Rehearsal":
        """Return the rehearsal of these circuits, from the cache."""
        size = 20 * 4 ** len(circuits.qubits) * len(circuits.reservoir.readout().paulis)
        return cached(("rehearsal", circuits.key), size, lambda: cls(circuits))

    @cached_property
    def measurement(self) -> scipy.sparse.csr_array:
        """The matrix from a flattened density matrix to the Pauli strings' noisy expectations."""
        return _measurement(self.circuits, self.noise)

    def operations(self, pieces: Sequence[Piece]) -> list[Operation]:
        """Return the operations of noisy pieces, whose variables are the step's angles."""
        placed = [
            each._replace(condition=condition)
            for circuit, condition in pieces
            for each in flatten(circuit, range(circuit.num_qubits), range(circuit.num_clbits))
        ]
        return operations_of(placed, self.circuits.parameters)

    def compiled_step(self) -> CompiledStep:
        """Return the noisy step, which takes the reservoir's inputs to its features."""
        circuits, reservoir = self.circuits, self.circuits.reservoir
        step, nodes = reservoir.flat_step(), [*map(self.operations, self.nodes)]
        if reservoir.is_measured and not circuits.reads_bits:  # at the end of a window
            for bit in range(step.num_bits):
                flips = Operation.fixed(self.noise.confusion(bit), (), [bit])
                nodes[-1] += [Operation.measurement(bit, bit), flips]
        measurement = None if reservoir.is_measured else self.measurement
        angles = partial(step_angles, reservoir, streamed=circuits.streamed)
        sizes = step.num_qubits, step.num_bits, step.memory
        return CompiledStep(*sizes, nodes, reservoir.readout(), measurement, angles)

    def outcome_step(self) -> CompiledStep:
        """Return the noisy step that maps gate angles to all parities of the measured bits.

        If the qubits are measured at the end of a window, it has a node for each of the line's
        circuits, without the final readout error, and a last node that only advances the memory.
        """
        circuits, step = self.circuits, self.circuits.reservoir.flat_step()
        if circuits.reads_bits:
            return replace(self.compiled_step(), variables=None)
        nodes = [*map(self.operations, self.nodes)]
        changes = [self.operations([Piece(self.noise.fuse(c))]) for c in circuits.basis_changes]
        endings = [[*node, *change] for node in nodes for change in changes]
        sizes = step.num_qubits, step.num_bits, step.memory
        observables = resolve_observables("z_strings", step.num_qubits)
        return CompiledStep(*sizes, [*endings, nodes[-1]], observables)


def require_measurement(strings: int, width: int) -> None:
    """Raise ``MemoryError`` unless a dense matrix for each of these strings fits in memory."""
    job = f"Reading {strings} Pauli strings under a device's noise"
    require_memory(48 * 4**width * strings, job, "Use fewer qubits or observables.")


def _measurement(circuits: DeviceCircuits, noise: DeviceNoise) -> scipy.sparse.csr_array:
    """Evolve each measured parity backwards through its noisy change of basis."""
    width, rows = len(circuits.qubits), {}
    dense = sum(len(s.strings) for s in circuits.settings if len(s.basis_change))
    require_measurement(dense, width)
    for setting, change in zip(circuits.settings, circuits.basis_changes, strict=True):
        fused = noise.fuse(change)
        backwards = [
            (SuperOp(block.params[0]).adjoint(), [fused.find_bit(q).index for q in block.qubits])
            for block in reversed(fused.data)
        ]
        parts = zip(setting.strings, setting.supports, setting.signs, strict=True)
        for string, support, sign in parts:
            factors = np.where(support[:, None], noise.reported, 1)
            observable = DensityMatrix(np.diag(sign * reduce(np.kron, factors[::-1])))
            for channel, qubits in backwards:
                observable = observable.evolve(channel, qubits)
            entries = observable.data.conj().reshape(1, -1)
            rows[string] = scipy.sparse.csr_array(np.where(np.abs(entries) > 1e-15, entries, 0))
    return scipy.sparse.vstack([rows[string] for string in sorted(rows)], format="csr")
