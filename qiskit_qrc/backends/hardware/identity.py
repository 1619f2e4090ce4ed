"""Names for work that hold across processes, so that the same work finds its own results.

A row is named by its window's contents and by how many equal windows came before it in the series.
So a window is paid for once however a series is cut, and equal windows still get their own shots.
"""

import hashlib
import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from qiskit.circuit import Barrier, Delay, QuantumCircuit
from qiskit.quantum_info import Operator, SparsePauliOp

from ..._typing import RealArray
from ...circuits import EvolutionGate
from ...reservoirs import Reservoir
from ..device import DeviceModel

_DIGITS = 20


def digest(description: Any) -> str:
    """Return a name for nested plain values and arrays, whatever their last few bits are."""
    return hashlib.sha256(
        json.dumps(description, sort_keys=True, default=_plain).encode()
    ).hexdigest()[:_DIGITS]


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    if not isinstance(value, np.ndarray):
        return repr(value)
    return [value.shape, hashlib.sha256(_rounded(value.astype(complex)).tobytes()).hexdigest()]


def _rounded(values: NDArray[Any]) -> NDArray[Any]:
    return np.ascontiguousarray(np.round(values, 8) + 0.0)  # adding 0 turns -0 into 0


def describe_reservoir(reservoir: Reservoir) -> list[Any]:
    """Return what decides a reservoir's outcomes for given encoding angles."""
    paulis = reservoir.readout().paulis
    return [
        int(reservoir.input_qubits),
        reservoir.encoding_gate.states(np.array([0.5])).dtype.kind,
        [np.packbits(paulis.x), np.packbits(paulis.z), paulis.num_qubits],
        [_describe_circuit(reservoir.evolution(fraction)) for fraction in reservoir.fractions],
    ]


def describe_noise(model: DeviceModel) -> list[Any]:
    """Return what tells apart two simulators of one name."""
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


@dataclass(frozen=True, eq=False)
class Windows:
    """The rows of one call, of all its series.

    Attributes:
        keys: The name of each row.
        angles: The encoding angles of all steps, series after series.
        ends: Where in ``angles`` each row's window ends.
        lengths: Its number of steps, which is below ``window`` at the start of a series.
        generators: For each series, what its next state remembers of the windows so far.
    """

    keys: list[str]
    angles: RealArray
    ends: NDArray[np.intp]
    lengths: NDArray[np.intp]
    generators: list[dict[str, Any]]

    @classmethod
    def of(
        cls,
        histories: Sequence[RealArray],
        rows: Sequence[int],
        generators: Sequence[dict[str, Any] | None],
        window: int,
    ) -> "Windows":
        """Return the windows of the last ``rows`` steps of each history of angles."""
        keys, names, ends, lengths, offset = [], [], [], [], 0
        pasts = [str((generator or {}).get("windows", "")) for generator in generators]
        earlier = {past: Counter(past.split()) for past in set(pasts)}
        now: dict[str, int] = {}
        for history, count, past in zip(histories, rows, pasts, strict=True):
            raw, size, before = _rounded(history).tobytes(), history[0].nbytes, earlier[past]
            stops = np.arange(len(history) - count, len(history)) + 1
            for stop in stops.tolist():
                contents = raw[max(0, stop - window) * size : stop * size]
                name = hashlib.blake2b(contents, digest_size=_DIGITS // 2).hexdigest()
                # Never the same count twice in a call, even for series with different pasts.
                now[name] = max(now.get(name, 0), before.get(name, 0)) + 1
                names.append(name)
                keys.append(f"{name}-{now[name]}")
            ends.append(offset + stops)
            lengths.append(np.minimum(stops, window))
            offset += len(history)
        # A valid NumPy position too, so that a simulator with shots can go on from the state.
        after = {
            past: {
                **np.random.PCG64(len(past) + len(names)).state,
                "windows": " ".join([past, *names]).strip(),
            }
            for past in earlier
        }
        angles, following = np.concatenate(histories), [after[past] for past in pasts]
        return cls(keys, angles, np.concatenate(ends), np.concatenate(lengths), following)

    def parameters(self, rows: NDArray[np.intp]) -> RealArray:
        """Return the parameter values of rows of one length, oldest step first."""
        steps = self.ends[rows, None] + np.arange(-self.lengths[rows[0]], 0)
        return self.angles[steps].reshape(len(rows), -1)
