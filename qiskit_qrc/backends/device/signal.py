"""A quick estimate, from the calibration alone, of the signal that noise leaves."""

import math

import numpy as np
from qiskit.circuit import QuantumCircuit
from qiskit.transpiler import Target

from .compilation import DeviceCircuits
from .noise import schedule

#: Evenly spaced settings, and strings of each, that stand for all of them.
_SAMPLE = 16


def signal_left(circuits: DeviceCircuits) -> float:
    """Return the share of the newest input's signal that reaches a typical Pauli string.

    Every error in the string's backward light cone counts, through one step, the change of basis
    and the readout. Each older input has lost one more step's share.
    """
    target, step = circuits.target, schedule(circuits.step(), circuits.target)
    shares = []
    for index in _spaced(len(circuits.settings)):
        supports = circuits.settings[index].supports
        cones = supports[_spaced(len(supports))].T.copy()
        readout = QuantumCircuit(len(cones), 1)
        readout.measure(readout.qubits, [0] * len(cones))
        logs = np.zeros(cones.shape[1])
        for piece in (readout, schedule(circuits.basis_changes[index], target), step):
            for instruction in reversed(piece.data):
                qubits = [piece.find_bit(qubit).index for qubit in instruction.qubits]
                kept = _kept(target, instruction.name, qubits, instruction.params)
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


def _kept(target: Target, name: str, qubits: list[int], values: list[float]) -> float:
    if name == "delay":
        properties = target.qubit_properties[qubits[0]] if target.qubit_properties else None
        if properties is None or not (properties.t1 and properties.t2 and target.dt):
            return 1.0
        seconds = values[0] * target.dt  # the mean over X, Y and Z
        return (math.exp(-seconds / properties.t1) + 2 * math.exp(-seconds / properties.t2)) / 3
    figures = target[name].get(tuple(qubits)) if name in target else None
    size = 2 ** len(qubits)  # depolarising noise with this average gate error
    return 1.0 if figures is None else float(1 - (figures.error or 0) * size / (size - 1))
