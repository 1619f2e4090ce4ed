"""The library against the textbook loop, plain Aer, the peers and the machine's own limit."""

import subprocess
import sys
import tempfile
import venv
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from qiskit_aer.noise import NoiseModel, amplitude_damping_error

import qiskit_qrc as qrc

from . import textbook
from .measure import matmul_rate, seconds, series, step_flops

#: The series length at each size.
LENGTHS = {4: 20_000, 6: 20_000, 8: 5_000, 10: 1_000}
PEERS = {"qreservoir": "0.5.0", "quantumreservoirpy": "0.2"}


def _textbook(qubits: int, inputs: np.ndarray) -> np.ndarray:
    unitary = textbook.syk_unitary(qubits, 0.2, 2.0, 0)
    return textbook.features(unitary, textbook.bilinears(qubits), inputs)


def _race(qubits: int, steps: int) -> dict[str, float]:
    inputs, results = series(steps), {}
    reservoir = qrc.SYKReservoir(qubits)
    ours = seconds(lambda: results.update(ours=qrc.DirectBackend().run(reservoir, inputs).features))
    theirs = seconds(lambda: results.update(theirs=_textbook(qubits, inputs)))
    return {
        "qubits": qubits,
        "steps": steps,
        "direct, µs a step": 1e6 * ours / steps,
        "textbook, µs a step": 1e6 * theirs / steps,
        "speed-up": theirs / ours,
        "largest difference": np.abs(results["ours"] - results["theirs"]).max(),
    }


def direct() -> pd.DataFrame:
    """The direct backend against the textbook loop: all bilinears, building counted."""
    table = pd.DataFrame([_race(qubits, steps) for qubits, steps in LENGTHS.items()])
    rates = table["qubits"].map(step_flops) / (1e-6 * table["direct, µs a step"])
    table["share of the matmul rate"] = rates / matmul_rate()
    return table


def jitted() -> pd.DataFrame:
    """The direct backend against a jitted JAX loop: Z readout, compiling not counted."""
    rows = []
    for qubits in (4, 6, 8):
        reservoir, inputs = qrc.SYKReservoir(qubits, observables="z"), series(LENGTHS[qubits])
        jobs = (
            lambda r=reservoir, u=inputs: qrc.DirectBackend().run(r, u).features,
            partial(textbook.jitted_loop(reservoir.unitary()), inputs),
        )
        difference = np.abs(jobs[0]() - jobs[1]()).max()
        ours, theirs = (1e6 * seconds(job, cold=False) / len(inputs) for job in jobs)
        rows.append((qubits, len(inputs), ours, theirs, theirs / ours, difference))
    columns = ["qubits", "steps", "direct, µs a step", "JAX", "speed-up", "largest difference"]
    return pd.DataFrame(rows, columns=columns)


def short() -> pd.DataFrame:
    """The same on ten steps, at every size."""
    return pd.DataFrame([_race(qubits, 10) for qubits in range(2, 13)])


def aer() -> pd.DataFrame:
    """The Aer backend against plain Aer at 6 qubits, and local noise on both backends."""
    reservoir, damping = qrc.SYKReservoir(6), amplitude_damping_error(0.01)
    unitary, bilinears = reservoir.unitary(), textbook.bilinears(6)
    # Aer's fastest form of the same noise: a one-qubit error on an idle gate for each qubit.
    circuit, model = reservoir.evolution(), NoiseModel()
    circuit.id(range(6))
    model.add_all_qubit_quantum_error(damping, "id")
    idling, inputs = qrc.CircuitReservoir(circuit, "bilinears"), series(3000)
    rows = {
        "Aer backend against plain Aer": (
            lambda: qrc.AerDensityBackend().run(reservoir, inputs),
            lambda: textbook.aer_features(unitary, bilinears, inputs),
        ),
        "local noise: direct against Aer backend": (
            lambda: qrc.DirectBackend(noise=damping).run(reservoir, inputs),
            lambda: qrc.AerDensityBackend(model).run(idling, inputs),
        ),
    }
    times = {
        name: [1e3 * seconds(job) / len(inputs) for job in jobs] for name, jobs in rows.items()
    }
    table = pd.DataFrame(times, ["ms a step", "baseline"]).T
    return table.assign(**{"speed-up": table["baseline"] / table["ms a step"]}).reset_index(
        names=""
    )


def peers() -> pd.DataFrame:
    """The direct backend against other libraries, each in a temporary environment: Z readout."""
    table = pd.DataFrame({"qubits": list(LENGTHS)})
    backend, ours = qrc.DirectBackend(), []
    for qubits, steps in LENGTHS.items():
        reservoir, inputs = qrc.GUEReservoir(qubits, observables="z"), series(steps)
        ours.append(seconds(lambda r=reservoir, u=inputs: backend.run(r, u)) / len(inputs))
    table["direct, µs a step"] = 1e6 * np.array(ours)
    script = Path(__file__).with_name("peer_step.py")
    for name, version in PEERS.items():
        with tempfile.TemporaryDirectory() as folder:
            venv.create(folder, with_pip=True)
            python = Path(folder, "Scripts" if sys.platform == "win32" else "bin", "python")
            needs = [f"{name}=={version}", "tqdm"]  # quantumreservoirpy does not declare it
            subprocess.run([python, "-m", "pip", "install", "-q", *needs], check=True)
            lengths = [2000, 1000, 40, 3] if name == "qreservoir" else [50, 50, 10, 3]
            theirs = [
                float(subprocess.check_output([python, script, name, str(qubits), str(steps)]))
                / steps
                for qubits, steps in zip(LENGTHS, lengths, strict=True)
            ]
        table[f"speed-up over {name}"] = np.divide(theirs, ours)
    return table


def moments() -> pd.DataFrame:
    """One exact solve against the plain iteration, building counted."""
    rows, target = [], qrc.targets.centered_product(4)
    cases = [(qubits, g) for qubits in (2, 3, 4, 5) for g in (0.0, 0.2, np.inf)]
    cases.remove((2, np.inf))  # a single ZZ term, which has no unique stationary state
    for qubits, g in [*cases, (6, 0.0), (6, 0.2), (6, 1.0), (6, np.inf)]:
        scores = {}

        def ours(qubits=qubits, g=g, scores=scores):
            scores["ours"] = qrc.ExactMoments(qrc.SYKReservoir(qubits, g)).performance(target)

        def plain(qubits=qubits, g=g, scores=scores):
            unitary, bilinears = textbook.syk_unitary(qubits, g, 2, 0), textbook.bilinears(qubits)
            scores["plain"] = textbook.product_performance(unitary, bilinears, [4])[0]

        fast, slow = seconds(ours, patience=6), seconds(plain)
        rows.append((qubits, g, fast, slow, slow / fast, abs(scores["ours"] - scores["plain"])))
    return pd.DataFrame(rows, columns=["qubits", "g", "seconds", "plain", "speed-up", "difference"])
