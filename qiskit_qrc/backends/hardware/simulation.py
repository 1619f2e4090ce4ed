"""Sampler PUBs on fake devices and local simulators.

The runtime's local mode samples each reset, which is slow and shares random numbers between rows.
Here Aer's density-matrix method gives each row's exact probabilities, from which shots are drawn.
"""

from collections.abc import Iterable
from typing import Any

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


class Simulation:
    """Runs a plan's PUBs under the device's noise, on just the qubits in use."""

    def __init__(self, circuits: DeviceCircuits) -> None:
        self._qubits = circuits.qubits
        require_memory(64 * 4 ** len(self._qubits), f"Simulating {len(self._qubits)} qubits")
        self._noise = DeviceNoise(circuits)
        self._aer = AerSimulator(
            method="density_matrix", enable_truncation=False, fusion_enable=False
        )

    def run(self, pubs: Iterable[SamplerPub], rng: np.random.Generator) -> PrimitiveResult:
        """Return what a Sampler job's ``result()`` would."""
        width, results = len(self._qubits), []
        # As in a BitArray, the last byte holds the first bits.
        codes = np.arange(2**width, dtype=">u4").view(np.uint8).reshape(-1, 4)[:, -width // 8 :]
        for pub in pubs:
            drawn = [rng.choice(len(row), pub.shots, p=row) for row in self._probabilities(pub)]
            bits = BitArray(codes[np.reshape(drawn, (*pub.shape, pub.shots))], width)
            results.append(SamplerPubResult(DataBin(shape=pub.shape, **{REGISTER: bits})))
        return PrimitiveResult(results)

    def _probabilities(self, pub: SamplerPub) -> RealArray:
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
        binds: Any = None
        if circuit.num_parameters:
            values = pub.parameter_values.as_array(circuit.parameters)
            binds = [dict(zip(circuit.parameters, values.T.tolist(), strict=True))]
        result = self._aer.run(circuit, shots=1, parameter_binds=binds).result()
        if not result.success:
            raise RuntimeError(f"The Aer run failed: {result.status}")
        exact = np.array([run.data.probabilities for run in result.results])
        for qubit, signs in enumerate(self._noise.reported):
            confusion = np.array([1 + signs, 1 - signs]) / 2
            exact = (confusion @ exact.reshape(-1, 2, 2**qubit)).reshape(exact.shape)
        # Rounded, so that a seed gives the same shots whatever the last bits are.
        exact = np.clip(np.round(exact, 12), 0, None)
        return np.asarray(exact / exact.sum(axis=1, keepdims=True))
