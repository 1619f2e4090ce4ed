"""Sampler PUBs on fake devices and local simulators.

The runtime's local mode samples each reset, which is slow and shares random numbers between rows.
Here Aer's density-matrix method gives each row's exact probabilities, from which shots are drawn.
"""

from collections.abc import Callable, Iterable, Iterator

import numpy as np
from qiskit.circuit import QuantumCircuit
from qiskit.primitives import BitArray, DataBin, PrimitiveResult, SamplerPubResult
from qiskit.primitives.containers.sampler_pub import SamplerPub
from qiskit_aer import AerSimulator
from qiskit_aer.library import SaveProbabilities

from ..._resources import require_memory
from ..._typing import RealArray
from ..device import DeviceCircuits
from ..device.compilation import REGISTER
from ..device.noise import DeviceNoise

#: Gates times entries of the density matrix in one call of Aer, which Ctrl-C cannot interrupt.
_CALL_SIZE = 2**27


class Simulation:
    """Runs a plan's PUBs under the device's noise, on just the qubits in use."""

    def __init__(self, circuits: DeviceCircuits) -> None:
        self._qubits = circuits.qubits
        require_memory(64 * 4 ** len(self._qubits), f"Simulating {len(self._qubits)} qubits")
        self._noise = DeviceNoise(circuits)
        self._aer = AerSimulator(
            method="density_matrix", enable_truncation=False, fusion_enable=False
        )

    def run(
        self, pubs: Iterable[SamplerPub], rng: np.random.Generator, done: Callable[[int], object]
    ) -> PrimitiveResult:
        """Return what a Sampler job's ``result()`` would, telling ``done`` of finished circuits."""
        width, results = len(self._qubits), []
        # As in a BitArray, the last byte holds the first bits.
        codes = np.arange(2**width, dtype=">u4").view(np.uint8).reshape(-1, 4)[:, -width // 8 :]
        for pub in pubs:
            drawn = []
            for rows in self._probabilities(pub):
                drawn += [rng.choice(len(row), pub.shots, p=row) for row in rows]
                done(len(rows))
            bits = BitArray(codes[np.reshape(drawn, (*pub.shape, pub.shots))], width)
            results.append(SamplerPubResult(DataBin(shape=pub.shape, **{REGISTER: bits})))
        return PrimitiveResult(results)

    def _probabilities(self, pub: SamplerPub) -> Iterator[RealArray]:
        """Yield the distribution of each row's outcomes, for some rows at a time."""
        width, placed = len(self._qubits), pub.circuit
        circuit = QuantumCircuit(width)
        local = {
            placed.qubits[q]: ours for q, ours in zip(self._qubits, circuit.qubits, strict=True)
        }
        for instruction in placed.data:
            if instruction.name != "measure":
                qubits = [local[qubit] for qubit in instruction.qubits]
                circuit.append(instruction.replace(qubits=qubits), copy=False)
        circuit = self._noise.fuse(circuit)
        circuit.append(SaveProbabilities(width), circuit.qubits)
        values = pub.parameter_values.as_array(circuit.parameters).reshape(pub.size, -1)
        count = max(1, _CALL_SIZE // (len(circuit) * 4 ** max(width, 5)))
        for first in range(0, len(values), count):
            yield self._run(circuit, values[first : first + count])

    def _run(self, circuit: QuantumCircuit, values: RealArray) -> RealArray:
        binds = [dict(zip(circuit.parameters, values.T.tolist(), strict=True))]
        result = self._aer.run(
            circuit, shots=1, parameter_binds=binds if values.size else None
        ).result()
        if not result.success:
            raise RuntimeError(f"The Aer run failed: {result.status}")
        exact = np.array([run.data.probabilities for run in result.results])
        for qubit, signs in enumerate(self._noise.reported):
            confusion = np.array([1 + signs, 1 - signs]) / 2
            exact = (confusion @ exact.reshape(-1, 2, 2**qubit)).reshape(exact.shape)
        # Rounded, so that a seed gives the same shots whatever the last bits are.
        exact = np.clip(np.round(exact, 12), 0, None)
        return np.asarray(exact / exact.sum(axis=1, keepdims=True))
