"""Stable hashes of reservoirs and noise models, which identify an experiment in a store."""

import hashlib
import json
from typing import Any

import numpy as np
from numpy.typing import NDArray
from qiskit.circuit import Barrier, Delay, QuantumCircuit
from qiskit.quantum_info import Operator, SparsePauliOp

from ...circuits import EvolutionGate
from ...reservoirs import Reservoir
from ...reservoirs.step import Step, as_circuit
from ..device import DeviceModel
from ..device.compilation import has_own_measurements
from ..device.pieces import device_instructions

DIGITS = 20


def digest(description: Any) -> str:
    """Return a stable hash of nested plain values and arrays. Arrays are rounded first."""
    return hashlib.sha256(
        json.dumps(description, sort_keys=True, default=_plain).encode()
    ).hexdigest()[:DIGITS]


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    if not isinstance(value, np.ndarray):
        return repr(value)
    return [value.shape, hashlib.sha256(rounded(value.astype(complex)).tobytes()).hexdigest()]


def rounded(values: NDArray[Any]) -> NDArray[Any]:
    """Round to 8 decimals, so that hashes do not depend on a platform's rounding errors."""
    return np.ascontiguousarray(np.round(values, 8) + 0.0)  # adding 0 turns -0 into 0


def describe_reservoir(reservoir: Reservoir, streamed: bool = False) -> list[Any]:
    """Return the data that determine a reservoir's outcomes for given angles, for hashing."""
    if len(parts := reservoir.parts) > 1:
        return [describe_reservoir(part, streamed) for part in parts]
    (reservoir,) = parts
    paulis = reservoir.readout().paulis
    if has_own_measurements(reservoir, streamed):
        steps = [_describe_step(reservoir.flat_step(each)) for each in reservoir.fractions]
        return [streamed, reservoir.is_measured, paulis.x, paulis.z, steps]
    return [
        int(reservoir.input_qubits),
        reservoir.encoding_gate.states(np.array([0.5])).dtype.kind,
        [np.packbits(paulis.x), np.packbits(paulis.z), paulis.num_qubits],
        [_describe_circuit(reservoir.evolution(fraction)) for fraction in reservoir.fractions],
    ]


def describe_noise(model: DeviceModel) -> list[Any]:
    """Return a simulator's noise parameters for hashing, since its name does not identify it."""
    target, noise = model.target, model.noise_model
    figures = [
        (p.error or 0, 1e6 * (p.duration or 0))
        for name in sorted(target)
        for p in target[name].values()
        if p is not None
    ]
    parts: list[Any] = [target.num_qubits, np.array(figures)]
    if noise is not None:
        by_qubits = noise._local_quantum_errors
        errors = {
            **noise._default_quantum_errors,
            **{f"{name}{on}": error for name in by_qubits for on, error in by_qubits[name].items()},
            **{str(on): error for on, error in noise._local_readout_errors.items()},
            "readout": noise._default_readout_error,
        }
        parts.append({k: _describe_error(e) for k, e in errors.items() if e is not None})
    return parts


def _describe_error(error: Any) -> list[Any]:
    terms = [
        [[i.name, getattr(i.operation, "label", None), *i.params] for i in circuit.data]
        for circuit in getattr(error, "circuits", [])
    ]
    return [np.array(error.probabilities), terms]


def _describe_step(step: Step) -> list[Any]:
    parts: list[Any] = [step.num_qubits, step.num_bits]
    for each in device_instructions(step)[0]:
        operation, qubits, bits, condition = each
        if each.expressions or operation.name in ("measure", "reset"):
            values = [getattr(v, "name", None) or np.array(float(v)) for v in operation.params]
            parts.append([operation.name, qubits, bits, values, condition])
        else:
            parts.append([_describe_circuit(as_circuit([each], step.num_qubits)), condition])
    return parts


def _describe_circuit(circuit: QuantumCircuit) -> list[Any]:
    parts = []
    for instruction in circuit.data:
        gate = instruction.operation
        content: Any
        if instruction.is_standard_gate():
            content = [round(float(value), 8) + 0.0 for value in gate.params]
        elif isinstance(gate, Barrier | Delay):
            content = [gate.params, getattr(gate, "unit", None)]
        elif isinstance(gate, EvolutionGate) and isinstance(gate.hamiltonian, SparsePauliOp):
            terms = gate.hamiltonian
            content = [terms.paulis.x, terms.paulis.z, gate.time * terms.coeffs]
        elif isinstance(gate, EvolutionGate):
            content = gate.time * gate.hamiltonian
        elif gate.name != "unitary" and getattr(gate, "definition", None) is not None:
            content = _describe_circuit(gate.definition)
        else:
            content = Operator(gate).data
        # Qiskit numbers the names of composite gates anew in each process.
        name = gate.name if instruction.is_standard_gate() else None
        parts.append([name, [circuit.find_bit(q).index for q in instruction.qubits], content])
    return parts
