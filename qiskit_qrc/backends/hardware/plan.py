"""What a run would submit, cut into jobs that the service accepts, and what it would cost."""

from collections import Counter
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from qiskit.circuit import QuantumCircuit
from qiskit.primitives.containers.sampler_pub import SamplerPub

from ..._typing import RealArray
from ..device import DeviceCircuits
from ..device.compilation import SHALLOWER
from ..device.noise import is_timed
from ..device.signal import signal_left
from .identity import Windows
from .options import executions

#: What one job may hold. The first four are IBM's limits, with half of its three hours so that a
#: low estimate does not get a job cancelled. The last bounds the memory that a result takes here.
LIMITS = {
    "executions": 10**7,
    "QPU seconds": 5400,
    "control instructions on one qubit": 26.8e6,
    "bytes of input": 300e6,
    "measured bits": 4e8,
}
MOST_TWO_QUBIT_GATES = 400_000
#: How the service counts control instructions. Each gate is taken to bring one delay with it.
_CONTROL = {"rz": 1, "sx": 2 + 1, "x": 2 + 1, "measure": 10 + 1, "reset": 17 + 1}
_CONTROL_OTHER, _CONTROL_INIT = 5 + 1, 50
_BYTES_PER_GATE, _BYTES_PER_VALUE = 100, 16
_JOB_OVERHEAD_SECONDS = 2.0


@dataclass(frozen=True, eq=False)
class PlannedJob:
    """One job: groups of rows whose windows have one length, then perhaps the calibration."""

    groups: list[NDArray[np.intp]]
    calibrated: bool
    qpu_seconds: float


class HardwarePlan:
    """What ``HardwareBackend.run`` would submit now. Print it to see the cost.

    Attributes:
        device: The device's name.
        qubits: The device's qubit for each of the reservoir's.
        rows: The windows to measure.
        stored_rows: The other windows, which the store has or awaits.
        settings: The measurement settings at each virtual node.
        virtual_nodes: The virtual nodes, each of which needs circuits of its own.
        jobs: The number of jobs.
        circuits: The circuits with their parameters bound, the readout calibration included.
        shots: The shots of each circuit, which twirling may round up.
        total_shots: ``circuits`` times ``shots``.
        depth: The depth of the deepest circuit of a whole window.
        two_qubit_gates: The most two-qubit gates in one.
        resets: The resets in one.
        qpu_seconds: An estimate of what the service charges.
        spent_seconds: What the store's earlier jobs took.
        max_qpu_seconds: The budget of the store.
        signal: An estimate of the share of the newest input's signal that noise leaves.
        synthesis_error: The product formula's error in one step, in spectral norm.
    """

    def __init__(
        self,
        circuits: DeviceCircuits,
        windows: Windows,
        missing: NDArray[np.intp],
        *,
        shots: int,
        options: Any,
        rep_delay: float,
        calibrate: bool,
        spent_seconds: float,
        max_qpu_seconds: float,
        min_signal: float,
    ) -> None:
        self.compiled, self.windows = circuits, windows
        self._circuits = cache(circuits.windows)
        self._asked_shots, self._rep_delay = shots, rep_delay
        self._variants, each = executions(options, shots)
        self.device, self.qubits = circuits.model.name, circuits.qubits
        self.rows, self.stored_rows = len(missing), len(windows.keys) - len(missing)
        self.settings, self.virtual_nodes = len(circuits.settings), len(circuits.evolutions)
        self.shots = self._variants * each
        self.spent_seconds, self.max_qpu_seconds = spent_seconds, max_qpu_seconds
        self.signal, self.synthesis_error = signal_left(circuits), circuits.synthesis_error

        length = int(windows.lengths.max())
        self._refuse_hopeless(length, min_signal)
        longest = self._circuits(length)
        self.depth = max(circuit.depth() for circuit in longest)
        self.two_qubit_gates = max(circuit.num_nonlocal_gates() for circuit in longest)
        self.resets = longest[-1].count_ops().get("reset", 0)

        self.planned_jobs = self._pack(missing, calibrate)
        self.jobs = len(self.planned_jobs)
        self.circuits = self.rows * len(longest) + 2 * calibrate * self.jobs
        self.total_shots = self.circuits * self.shots
        self.qpu_seconds = sum(job.qpu_seconds for job in self.planned_jobs)

    @cached_property
    def pubs(self) -> list[SamplerPub]:
        """The Sampler PUBs of all jobs. A parameter row is a window's angles, oldest first."""
        return [pub for job in self.planned_jobs for pub in self.job_pubs(job)]

    def job_pubs(self, job: PlannedJob) -> list[SamplerPub]:
        """Return one job's PUBs: by length of window, then virtual node, then setting."""
        pubs = []
        for rows in job.groups:
            values = self.windows.parameters(rows)
            pubs += [(c, values) for c in self._circuits(int(self.windows.lengths[rows[0]]))]
        calibrations = self.compiled.calibrations if job.calibrated else []
        return [SamplerPub.coerce(pub, self._asked_shots) for pub in [*pubs, *calibrations]]

    def __repr__(self) -> str:
        shown = ", ".join(map(str, self.qubits[:8])) + (", …" if len(self.qubits) > 8 else "")
        lines = {
            "device": f"{self.device}, qubits {shown}",
            "windows": f"{self.rows:,} to measure, {self.stored_rows:,} in the store",
            "settings": f"{self.settings} at each of {self.virtual_nodes} virtual node(s)",
            "jobs": f"{self.jobs:,}",
            "circuits": f"{self.circuits:,}",
            "shots": f"{self.shots:,} each, {self.total_shots:,} in all",
            "depth": f"{self.depth:,}",
            "two-qubit gates": f"{self.two_qubit_gates:,}",
            "resets": f"{self.resets:,}",
            "QPU seconds": f"about {self.qpu_seconds:,.1f}; the store has used "
            f"{self.spent_seconds:,.1f} of {self.max_qpu_seconds:g}",
            "signal left": f"about {self.signal:.2g}",
        }
        if self.synthesis_error:
            lines["product formula"] = f"off by {self.synthesis_error:.2g} a step"
        return "\n".join(f"{name:<17}{text}" for name, text in lines.items())

    def _refuse_hopeless(self, length: int, min_signal: float) -> None:
        """Judge by one step, before any window of a deep circuit is built."""
        step = self.compiled.evolutions[-1]
        gates, count = step.num_nonlocal_gates(), self.settings * self.virtual_nodes
        state = f"a step has {gates:,} two-qubit gates and leaves {self.signal:.1g} of the signal"
        if self.signal < min_signal:
            raise ValueError(
                f"{self.device} would return only noise: {state}, and min_signal is "
                f"{min_signal:g}. {SHALLOWER}"
            )
        size = _BYTES_PER_GATE * len(step) * length * count
        if gates * length > MOST_TWO_QUBIT_GATES or size > LIMITS["bytes of input"]:
            raise ValueError(
                f"The {count} circuits of one window are larger than the service takes in a job: "
                f"{state}. {SHALLOWER}"
            )

    def _pack(self, missing: NDArray[np.intp], calibrate: bool) -> list[PlannedJob]:
        """Fill one job after another, as far as the tightest limit allows."""
        limits = np.array(list(LIMITS.values()), dtype=float)
        empty = np.array([0, _JOB_OVERHEAD_SECONDS, 0, 0, 0])
        if calibrate:
            empty += sum(self._costs(self.compiled.calibrations))
        jobs: list[PlannedJob] = []
        groups: list[NDArray[np.intp]] = []
        load, lengths = empty, self.windows.lengths[missing]
        for length in np.unique(lengths).tolist():
            rows = missing[lengths == length]
            once, each = self._costs(self._circuits(length))
            while len(rows):
                room = (limits - load - once) // each
                count = int(min(room.min(), len(rows)))
                if count > 0:
                    groups.append(rows[:count])
                    rows, load = rows[count:], load + once + count * each
                elif groups:
                    jobs.append(PlannedJob(groups, calibrate, float(load[1])))
                    groups, load = [], empty
                else:
                    name = list(LIMITS)[room.argmin()]
                    raise ValueError(
                        f"One window alone is over a job's limit of {LIMITS[name]:,.0f} {name}. "
                        "Use fewer shots, observables or virtual nodes, or a shorter window."
                    )
        if groups or calibrate:
            jobs.append(PlannedJob(groups, calibrate, float(load[1])))
        return jobs

    def _costs(self, circuits: list[QuantumCircuit]) -> tuple[RealArray, RealArray]:
        """Return what these circuits take of each limit once in a job, and for each row."""
        target, shots = self.compiled.model.target, self.shots * len(circuits)
        seconds = self._rep_delay * len(circuits)
        if is_timed(self.compiled.target):
            # Before each shot the qubits are initialised, which takes as long as a reset.
            start = self.compiled.place(self._resets).estimate_duration(target)
            seconds += sum(start + circuit.estimate_duration(target) for circuit in circuits)
        control: Counter[Any] = Counter()
        for instruction in max(circuits, key=len).data:
            for qubit in instruction.qubits:
                control[qubit] += _CONTROL.get(instruction.name, _CONTROL_OTHER)
        gates, runs = sum(map(len, circuits)), self._variants * len(circuits)
        each = [
            shots,
            seconds * self.shots,
            runs * (_CONTROL_INIT + max(control.values())),
            _BYTES_PER_VALUE * len(circuits) * (1 + circuits[0].num_parameters),
            shots * len(self.qubits),
        ]
        return np.array([0.0, 0, 0, _BYTES_PER_GATE * gates, 0]), np.array(each, dtype=float)

    @cached_property
    def _resets(self) -> QuantumCircuit:
        circuit = QuantumCircuit(len(self.qubits))
        circuit.reset(circuit.qubits)
        return circuit
