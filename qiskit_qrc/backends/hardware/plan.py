"""The plan of one run: which rows the store lacks, what they cost, and whether that fits."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from qiskit.primitives.containers.sampler_pub import SamplerPub

from .packing import Packer, PlannedJob
from .store import JobRecord, Store

#: A job that is stopped is charged and returns nothing, so its limit is well over its estimate.
_MIN_FACTOR = 1.25
_MAX_FACTOR, _MAX_EXTRA_SECONDS = 2, 10
_LONGEST_JOB_SECONDS = 10800


@dataclass(frozen=True)
class Budget:
    """A store's budget in QPU seconds. A job counts at its time limit until its charge is known.

    Attributes:
        total: The budget for all jobs that the store will ever hold.
        records: The jobs that count against it.
        enforced: Whether jobs get time limits, as on IBM's devices and on simulators. Otherwise
            jobs count at their estimates.
        session: Whether the call's jobs go into a session, which is charged by wall-clock time.
        chosen_limit: The user's own ``max_execution_time``.
    """

    total: float
    records: Sequence[JobRecord]
    enforced: bool = False
    session: bool = False
    chosen_limit: int | None = None

    @property
    def held(self) -> float:
        """The seconds reserved for jobs whose charge is not yet known."""
        return sum(record.held_seconds for record in self.records)

    @property
    def spent(self) -> float:
        """The seconds that are charged or reserved."""
        return sum(record.held_seconds or record.qpu_seconds for record in self.records)

    @property
    def left(self) -> float:
        """The seconds available for new jobs."""
        return self.total - self.spent

    def time_limits(self, estimates: Sequence[float]) -> list[int]:
        """Return each job's time limit: 1.25 times its estimate, or more if the budget allows.

        That minimum can exceed ``chosen_limit`` or the budget. The caller must then refuse the run.
        """
        if not (self.enforced and estimates):
            return []
        seconds = np.array(estimates)
        ample = self.chosen_limit or np.ceil(_MAX_FACTOR * seconds + _MAX_EXTRA_SECONDS)
        least = np.minimum(np.ceil(_MIN_FACTOR * seconds), _LONGEST_JOB_SECONDS)
        most = np.clip(ample, least, _LONGEST_JOB_SECONDS)
        needed = self.max_charge(least.tolist())
        # Leave half of the spare budget for calls that are made while these jobs are queued.
        allowed = self.left if self.chosen_limit else (needed + self.left) / 2
        return [int(limit) for limit in np.clip(least * allowed / needed, least, most)]

    def max_charge(self, limits: Sequence[float]) -> float:
        """Return the maximum charge for one call's jobs under these time limits.

        A session closes after the sum of the limits, but a job that has started runs to its end.
        """
        return sum(limits) + (max(limits, default=0) if self.session else 0)


@dataclass(frozen=True, eq=False)
class StoredRows:
    """Which rows of a run are already in the store's jobs.

    Attributes:
        records: The jobs that the run's features are read from.
        missing: The indices of the rows that are in no job.
        lacks_calibration: Whether a readout calibration is needed and no job has one.
        qubits: The qubits that the run must use, or ``None`` if it is free to choose.
        stored_rows: The number of rows that are stored or queued.
    """

    records: list[JobRecord]
    missing: NDArray[np.intp]
    lacks_calibration: bool
    qubits: list[int] | None
    stored_rows: int

    @classmethod
    def read(
        cls,
        store: Store,
        records: Sequence[JobRecord],
        experiment: str,
        keys: list[str],
        *,
        qubits: list[int] | None,
        correct: bool,
    ) -> "StoredRows":
        """Look the rows up in these records of the store."""
        records = [r for r in records if r.experiment == experiment and r.status != "unsent"]
        if qubits is None and records:
            # Keep the first qubits: a readout trained on one line is wrong on another.
            qubits = records[0].qubits
        records = [
            record
            for record in records
            if record.is_live
            and record.qubits == qubits
            and (store.has_outcomes(record) or not record.simulated)
        ]
        owners = {key: r.number for r in records for group in r.rows for key in group}
        found = np.array([owners.get(key, 0) for key in keys])
        needed = set(found.tolist())
        used = [record for record in records if record.number in needed]
        lacks_calibration = False
        if correct and not all(record.calibrated for record in used):
            # Jobs that ran without a readout calibration use the earliest one in the store.
            spare = [record for record in records if record.calibrated][:1]
            used = spare + [record for record in used if record not in spare]
            lacks_calibration = not spare
        missing = np.flatnonzero(found == 0)
        return cls(used, missing, lacks_calibration, qubits, len(keys) - len(missing))

    @property
    def is_complete(self) -> bool:
        """Whether nothing is left to submit."""
        return not len(self.missing) and not self.lacks_calibration


class HardwarePlan:
    """The cost of one ``HardwareBackend.run``, from ``HardwareBackend.plan``.

    Print it for a summary. If every row is stored and the qubits have since gone out of service,
    no circuit can be built. The circuit's counts are then 0, and ``signal`` is NaN.

    Attributes:
        device: The device's name.
        qubits: The device qubit for each reservoir qubit, part by part and then copy by copy.
        lines: The same qubits, as a tuple for each part of each copy.
        streamed: Whether a circuit gives a row at every step, rather than one for its window.
        overlap: The earlier inputs that a streamed circuit repeats before its first row.
        rows: The number of rows to measure.
        stored_rows: The number of rows that are already stored or queued.
        settings: The number of measurement settings at each virtual node.
        virtual_nodes: The number of virtual nodes, each of which needs its own circuits.
        jobs: The number of jobs.
        circuits: The number of circuits with bound parameters, including readout calibration.
        shots: The shots of each circuit, which twirling may round up.
        total_shots: ``circuits`` times ``shots``.
        steps: The time steps of the longest circuit.
        depth: The depth of the deepest circuit.
        two_qubit_gates: The two-qubit gates of the largest circuit.
        resets: The resets of the largest circuit.
        qpu_seconds: The estimated charge.
        limit_seconds: The maximum charge under the jobs' time limits. This is what must fit the
            budget. A simulator shows what an IBM device would need. Other providers take no time
            limits, so for them this is the estimate.
        spent_seconds: The budget that the store's earlier jobs have used or reserved.
        held_seconds: The part of that which is reserved for jobs that are not yet billed.
        max_qpu_seconds: The budget of the store.
        within_budget: Whether the budget, and ``max_execution_time`` if it is set, allow this run.
        time_limit_fault: Why ``max_execution_time`` does not allow it, or ``None``.
        signal: The estimated fraction of the newest input's signal that survives noise, on the
            worst line.
        synthesis_error: The product formula's error in one step, in spectral norm.

    Examples:
        >>> import numpy as np
        >>> import qiskit_qrc as qrc
        >>> from qiskit_ibm_runtime.fake_provider import FakeManilaV2
        >>> reservoir, inputs = qrc.StreamingReservoir(2, 1, layers=2), np.linspace(0, 1, 100)
        >>> streamed = qrc.HardwareBackend(FakeManilaV2()).plan(reservoir, inputs)
        >>> rewound = qrc.HardwareBackend(FakeManilaV2(), window=3).plan(reservoir, inputs)
        >>> streamed.circuits, rewound.circuits
        (1, 100)
    """

    def __init__(
        self,
        device: str,
        stored: StoredRows,
        budget: Budget,
        packer: Packer | None,
        *,
        correct: bool,
        overlap: int | None,
    ) -> None:
        self.device, self.qubits = device, tuple(stored.qubits or ())
        self.rows, self.stored_rows = len(stored.missing), stored.stored_rows
        self.settings = self.virtual_nodes = self.shots = self.circuits = 0
        self.steps = self.depth = self.two_qubit_gates = self.resets = 0
        self.signal, self.synthesis_error = math.nan, 0.0
        self.streamed, self.overlap = overlap is not None, overlap or 0
        self.lines: list[tuple[int, ...]] = []
        self.planned_jobs: list[PlannedJob] = []
        self._packer, self.chip = packer, packer.chip if packer else None
        if packer is not None:
            self._pack(packer, stored.missing, correct and not stored.is_complete)
        self.jobs = len(self.planned_jobs)
        self.total_shots = self.circuits * self.shots

        estimates = [job.qpu_seconds for job in self.planned_jobs]
        self.time_limits = budget.time_limits(
            [job.conservative_seconds for job in self.planned_jobs]
        )
        self.qpu_seconds = sum(estimates)
        self.limit_seconds = budget.max_charge(self.time_limits or estimates)
        self.spent_seconds, self.held_seconds = budget.spent, budget.held
        self.max_qpu_seconds = budget.total
        self.time_limit_fault: str | None = None
        longest_limit = max(self.time_limits, default=0)
        if budget.chosen_limit is not None and longest_limit > budget.chosen_limit:
            self.time_limit_fault = (
                f"a job needs a limit of {longest_limit:,} s, and options has "
                f"max_execution_time={budget.chosen_limit}"
            )
        fits = not self.jobs or self.limit_seconds <= budget.left
        self.within_budget = fits and self.time_limit_fault is None

    def _pack(self, packer: Packer, missing: NDArray[np.intp], calibrate: bool) -> None:
        chip, windows, lines = packer.chip, packer.windows, packer.chip.lines
        self.qubits, self.shots, self.signal = chip.qubits, packer.shots, packer.signal
        self.lines = [line.qubits for line in lines]
        self.settings = max(len(line.settings) for line in lines)
        self.virtual_nodes = max(len(line.nodes) for line in lines)
        self.synthesis_error = max(line.synthesis_error for line in lines)
        if self.streamed:
            groups = windows.streamed(missing, self.overlap, packer.most_steps())
            length = max((group.length for group in groups), default=1)
        else:
            groups, length = windows.rewound(missing), int(windows.lengths.max())
        self.steps, self.planned_jobs = length, packer.pack(groups, calibrate)
        self.circuits = chip.per_window * sum(len(group.rows) for group in groups)
        self.circuits += 2 * chip.rounds * calibrate * len(self.planned_jobs)
        largest = packer.cost(length).largest.round().astype(int).tolist()
        self.two_qubit_gates, *_, self.depth, self.resets = largest

    @cached_property
    def pubs(self) -> list[SamplerPub]:
        """The Sampler PUBs of all jobs. A parameter row is a circuit's angles, oldest first."""
        return [pub for job in self.planned_jobs for pub in self.job_pubs(job)]

    def job_pubs(self, job: PlannedJob) -> list[SamplerPub]:
        """Return the PUBs of one of the ``planned_jobs``."""
        return self._packer.pubs(job) if self._packer else []

    def __repr__(self) -> str:
        shown = ", ".join(map(str, self.qubits[:8])) + (", …" if len(self.qubits) > 8 else "")
        limit = f", at most {self.limit_seconds:,.0f}" if self.time_limits else ""
        held = f" ({self.held_seconds:,.0f} held for unbilled jobs)" if self.held_seconds else ""
        lines = {
            "device": f"{self.device}, qubits {shown}",
            "rows": f"{self.rows:,} to measure, {self.stored_rows:,} in the store",
            "jobs": f"{self.jobs:,}",
            "QPU seconds": f"about {self.qpu_seconds:,.1f}{limit}",
            "budget": f"{self.spent_seconds:,.1f} of {self.max_qpu_seconds:g} used{held}"
            + ("" if self.within_budget else "; this run does not fit"),
        }
        if self.time_limit_fault:
            lines["time limit"] = self.time_limit_fault
        if self._packer is None:
            lines["device"] += ", now out of service"
        else:
            lines |= {
                "settings": f"{self.settings} at each of {self.virtual_nodes} virtual node(s)",
                "circuits": f"{self.circuits:,}",
                "shots": f"{self.shots:,} each, {self.total_shots:,} in all",
                "depth": f"{self.depth:,}",
                "two-qubit gates": f"{self.two_qubit_gates:,}",
                "resets": f"{self.resets:,}",
                "signal left": f"about {self.signal:.2g}",
            }
        if self.chip and len(self.lines) > 1:
            lines["lines"] = f"{len(self.lines)}, in {self.chip.rounds} round(s)"
        if self.streamed:
            lines["streamed"] = (
                f"circuits of up to {self.steps:,} steps, overlapping by {self.overlap}"
            )
        if self.synthesis_error:
            lines["product formula"] = f"off by {self.synthesis_error:.2g} a step"
        return "\n".join(f"{name:<17}{text}" for name, text in lines.items())
