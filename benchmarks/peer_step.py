"""Prints a peer's seconds for a series. It runs in the peer's own environment.

Usage: ``python peer_step.py NAME QUBITS STEPS``. Each peer gets one input qubit, a dense random
unitary and Z on each qubit. Building its reservoir is not counted.
"""

import sys
import time

import numpy as np


def qreservoir(qubits: int, inputs: np.ndarray):
    from qreservoir.encoders import ExpEncoder
    from qreservoir.models import RCModel
    from qreservoir.reservoirs import HarrRandomReservoir
    from qulacs import Observable

    observables = [Observable(qubits) for _ in range(qubits)]
    for qubit, observable in enumerate(observables):
        observable.add_operator(1.0, f"Z {qubit}")
    model = RCModel(HarrRandomReservoir(ExpEncoder(1), qubits - 1), observables, None)
    return lambda: model.calculate_observables_for_sequence(inputs[:, None])


def quantumreservoirpy(qubits: int, inputs: np.ndarray):
    """It samples mid-circuit measurements, at its default of 1000 shots."""
    from qiskit.circuit.library import UnitaryGate
    from qiskit.quantum_info import random_unitary
    from qiskit_aer import AerSimulator
    from quantumreservoirpy.reservoirs import Static

    gate = UnitaryGate(random_unitary(2**qubits, seed=0))

    class Reservoir(Static):
        def during(self, circuit, timestep, reservoir_number):
            circuit.reset(0)
            circuit.ry(2 * np.arcsin(np.sqrt(timestep)), 0)
            circuit.append(gate, range(qubits))
            circuit.measure(list(range(qubits)))

    reservoir = Reservoir(qubits, backend=AerSimulator())
    return lambda: reservoir.run(inputs, transpile=False, tqdm=True)


if __name__ == "__main__":
    peer = {"qreservoir": qreservoir, "quantumreservoirpy": quantumreservoirpy}[sys.argv[1]]
    peer(2, np.full(2, 0.5))()
    job = peer(int(sys.argv[2]), np.random.default_rng(0).random(int(sys.argv[3])))
    begin = time.perf_counter()
    job()
    print(time.perf_counter() - begin)
