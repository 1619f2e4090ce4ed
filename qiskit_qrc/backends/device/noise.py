"""A device's gate, idle and readout noise on the qubits in use, fused into few channels."""

import math
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np
from qiskit.circuit import Instruction, QuantumCircuit
from qiskit.quantum_info import SuperOp
from qiskit.transpiler import PassManager, Target
from qiskit.transpiler.passes import ALAPScheduleAnalysis, PadDelay, TimeUnitConversion
from qiskit_aer.noise import NoiseModel

from ..._typing import ComplexArray, RealArray
from ...reservoirs.step import error_matrix, flatten
from .compilation import DeviceCircuits
from .noise_model import check_noise_applies, quantum_error, reported_signs

_IDENTITY = np.eye(4, dtype=complex)
#: ``signal_left`` samples at most this many settings, and this many strings of each.
_SAMPLE = 16


def is_timed(target: Target) -> bool:
    """Whether the target says how long its instructions take."""
    return any(p is not None and p.duration for name in target for p in target[name].values())


def schedule(circuit: QuantumCircuit, target: Target) -> QuantumCircuit:
    """Return ``circuit`` with every gate as late as possible and a delay in each gap."""
    if not is_timed(target) or not circuit.size():
        return circuit
    passes = [TimeUnitConversion, ALAPScheduleAnalysis, PadDelay]
    return PassManager([kind(target=target) for kind in passes]).run(circuit)


class DeviceNoise:
    """Aer's model of a device, for circuits whose qubits are numbered as the reservoir's.

    Attributes:
        reported: The mean outcome ±1 of each qubit (row) when it is in ``|0>`` and in ``|1>``.
    """

    def __init__(self, circuits: DeviceCircuits) -> None:
        self._target = target = circuits.target
        given = circuits.model.noise_model
        if given is None:
            self._places: Any = range(target.num_qubits)
            self._model = NoiseModel.from_backend(
                SimpleNamespace(
                    version=2, operation_names=list(target), target=target, dt=target.dt
                )
            )
        else:
            self._places, self._model = circuits.qubits, given
            if not given.is_ideal():
                step = circuits.whole_step
                placed = list(flatten(step, circuits.qubits, range(step.num_clbits)))
                check_noise_applies(given, placed, max(circuits.qubits) + 1)
        self.reported = np.array([reported_signs(self._model, place) for place in self._places])
        self._errors: dict[Any, ComplexArray] = {}
        self._channels: dict[Any, ComplexArray] = {}

    def fuse(self, circuit: QuantumCircuit) -> QuantumCircuit:
        """Return ``circuit`` with its noise, merging consecutive gates on a pair into one channel.

        Parameterised gates are not merged. Each measurement is followed by its readout error.
        """
        timed = schedule(circuit, self._target)
        index = {qubit: place for place, qubit in enumerate(timed.qubits)}
        fuser = _Fuser()
        for instruction in timed.data:
            if instruction.name == "barrier":
                continue
            operation, qubits = instruction.operation, tuple(index[q] for q in instruction.qubits)
            if instruction.name == "measure":
                bit = timed.find_bit(*instruction.clbits).index
                fuser.keep(operation, qubits, (bit,))
                fuser.keep(Instruction("roerror", 0, 1, [*self.confusion(*qubits).T]), (), (bit,))
                continue
            if len(qubits) <= 2 and not instruction.is_parameterized():
                fuser.add(self._channel(operation, qubits), qubits)
                continue
            fuser.keep(operation, qubits)
            error = self._error(operation, qubits)
            if error is not None and len(qubits) <= 2:
                fuser.add(_regroup(error), qubits)
            elif error is not None:
                fuser.keep(Instruction("superop", len(qubits), 0, [error]), qubits)
        return fuser.circuit(timed.num_qubits, timed.num_clbits)

    def confusion(self, qubit: int) -> RealArray:
        """Return the matrix of P(reported outcome | true outcome), with a column per true one."""
        return np.asarray(0.5 + np.outer([0.5, -0.5], self.reported[qubit]))

    def _channel(self, operation: Instruction, qubits: tuple[int, ...]) -> ComplexArray:
        values = (np.asarray(value).tobytes() for value in operation.params)
        key = (operation.name, operation.label, qubits, *values)
        if key not in self._channels:
            if operation.name == "delay":
                matrix = self._idle(operation, qubits[0])
            elif operation.name == "reset":
                matrix = SuperOp(operation).data
            else:
                unitary = operation.to_matrix()
                matrix = np.kron(unitary.conj(), unitary)
            error = self._error(operation, qubits)
            self._channels[key] = _regroup(matrix if error is None else error @ matrix)
        return self._channels[key]

    def _error(self, operation: Instruction, qubits: tuple[int, ...]) -> ComplexArray | None:
        name, places = operation.label or operation.name, tuple(self._places[q] for q in qubits)
        error = quantum_error(self._model, name, places)
        if error is None:
            return None
        if (name, places) not in self._errors:
            self._errors[name, places] = error_matrix(error)
        return self._errors[name, places]

    def _idle(self, delay: Instruction, qubit: int) -> ComplexArray:
        matrix, passes = _IDENTITY, self._model._pass_manager()
        if passes is not None:
            waiting = QuantumCircuit(self._places[qubit] + 1)
            waiting.append(delay, [self._places[qubit]])
            for added in passes.run(waiting).data:
                if added.name != "delay":
                    matrix = error_matrix(added.operation._quantum_error) @ matrix
        return matrix


def _regroup(matrix: ComplexArray) -> ComplexArray:
    """Switch between Qiskit's superoperator and the order in which ``kron`` joins two qubits."""
    if len(matrix) == 4:
        return matrix
    return matrix.reshape([2] * 8).transpose(0, 2, 1, 3, 4, 6, 5, 7).reshape(16, 16)


@dataclass
class _Block:
    qubits: tuple[int, ...]
    content: Any  # a matrix, or an instruction that is kept as it is
    bits: tuple[int, ...] = ()


class _Fuser:
    """Merges each channel into the latest block that covers all its qubits, or starts a block."""

    def __init__(self) -> None:
        self._blocks: list[_Block] = []
        self._open: dict[int, _Block] = {}

    def keep(
        self, operation: Instruction, qubits: tuple[int, ...], bits: tuple[int, ...] = ()
    ) -> None:
        self._blocks.append(_Block(qubits, operation, bits))
        for qubit in qubits:
            self._open.pop(qubit, None)

    def add(self, matrix: ComplexArray, qubits: tuple[int, ...]) -> None:
        block = self._open.get(qubits[0])
        if block is None or block is not self._open.get(qubits[-1]):
            start: Any = np.eye(1, dtype=complex)
            for qubit in qubits:  # a block on one qubit alone moves into the new one
                earlier = self._open.get(qubit)
                if earlier is not None and len(earlier.qubits) == 1:
                    start, earlier.qubits = np.kron(earlier.content, start), ()
                else:
                    start = np.kron(_IDENTITY, start)
            block = _Block(qubits, start)
            self._blocks.append(block)
            self._open.update(dict.fromkeys(qubits, block))
        if qubits == block.qubits:
            block.content = matrix @ block.content
        elif len(qubits) == 2:
            swapped = matrix.reshape(4, 4, 4, 4).transpose(1, 0, 3, 2).reshape(16, 16)
            block.content = swapped @ block.content
        else:
            shape = (4, 4, 16) if qubits[0] == block.qubits[0] else (4, 64)
            block.content = (matrix @ block.content.reshape(shape)).reshape(16, 16)

    def circuit(self, width: int, bits: int) -> QuantumCircuit:
        circuit = QuantumCircuit(width, bits)
        for block in self._blocks:
            if block.qubits or block.bits:
                operation = block.content
                if isinstance(operation, np.ndarray):
                    matrix = np.ascontiguousarray(_regroup(operation), dtype=complex)
                    operation = Instruction("superop", len(block.qubits), 0, [matrix])
                circuit.append(operation, block.qubits, block.bits, copy=False)
        return circuit


def signal_left(circuits: DeviceCircuits) -> float:
    """Estimate the fraction of the newest input's signal that survives noise.

    For each Pauli string, multiply the fidelities of all instructions in its backward light cone,
    through the readout, the change of basis and one step. Return the median over the strings.
    Older inputs are damped further by each step since.
    """
    target, step = circuits.target, schedule(circuits.whole_step, circuits.target)
    shares = []
    for index in _spaced(len(circuits.settings)):
        supports = circuits.settings[index].supports
        read = supports[_spaced(len(supports))].T
        cones = np.zeros((len(circuits.qubits), read.shape[1]), dtype=bool)
        readout = QuantumCircuit(len(cones), len(cones))
        readout.measure(readout.qubits, readout.clbits)
        logs, change = np.zeros(cones.shape[1]), schedule(circuits.basis_changes[index], target)
        pieces = [step] if circuits.reads_bits else [readout, change, step]
        for piece in pieces:
            for instruction in reversed(piece.data):
                qubits = [piece.find_bit(qubit).index for qubit in instruction.qubits]
                if instruction.name == "measure" and piece is pieces[0]:
                    cones[qubits] |= read[piece.find_bit(*instruction.clbits).index]
                kept = _damping(target, instruction.name, qubits, instruction.params)
                if len(qubits) > 1 and instruction.name != "barrier":
                    cones[qubits] = cones[qubits].any(axis=0)
                if kept < 1:
                    logs += math.log(max(kept, 1e-12)) * cones[qubits[0]]
                if instruction.name == "reset":
                    cones[qubits] = False
        shares += np.exp(logs).tolist()
    return float(np.median(shares))


def _spaced(count: int) -> list[int]:
    return list(range(0, count, math.ceil(count / _SAMPLE)))


def _damping(target: Target, name: str, qubits: list[int], values: list[float]) -> float:
    """Return the factor by which an instruction's noise damps a Pauli expectation value."""
    if name == "delay":
        properties = target.qubit_properties[qubits[0]] if target.qubit_properties else None
        if properties is None or not (properties.t1 and properties.t2 and target.dt):
            return 1.0
        seconds = values[0] * target.dt  # the mean over X, Y and Z
        return (math.exp(-seconds / properties.t1) + 2 * math.exp(-seconds / properties.t2)) / 3
    figures = target[name].get(tuple(qubits)) if name in target else None
    size = 2 ** len(qubits)  # depolarising noise with this average gate error
    return 1.0 if figures is None else float(1 - (figures.error or 0) * size / (size - 1))
