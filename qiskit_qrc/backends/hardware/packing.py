"""Split rows into circuits and jobs within IBM's limits, and estimate each job's QPU time."""

from collections import Counter
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from qiskit.circuit import QuantumCircuit
from qiskit.primitives.containers.sampler_pub import SamplerPub
from qiskit.providers import BackendV2

from ..._typing import RealArray
from ..device.chip import Chip
from ..device.compilation import SHALLOWER
from ..device.noise import is_timed, signal_left
from .service import as_sent, executions, rep_delay
from .windows import Circuits, Windows

#: Limits on one job. All but the last are IBM's. The time is half of IBM's three hours, so that a
#: low estimate does not get a job cancelled. The last bounds the local memory for a result.
LIMITS = {
    "executions": 10**7,
    "QPU seconds": 5400,
    "control instructions on one qubit": 26.8e6,
    "bytes of input": 300e6,
    "one-bit conditions": 2400,
    "measured bits": 4e8,
}
#: IBM's limits on one circuit.
CIRCUIT_LIMITS = {"two-qubit gates": 5e6, "rz gates": 30e6, "sx gates": 20e6}
#: How the service counts control instructions. The + 1 allows for a delay with each gate.
_CONTROL = {"rz": 1, "delay": 1, "sx": 2 + 1, "x": 2 + 1, "measure": 10 + 1, "reset": 17 + 1}
_CONTROL_OTHER, _CONTROL_INIT = 5 + 1, 50
_BYTES_PER_GATE, _BYTES_PER_VALUE = 100, 16
_JOB_OVERHEAD_SECONDS = 2.0
#: IBM's quick estimate for one shot of any circuit.
_QUICK_SECONDS = 0.35e-3
#: The assumed time to evaluate one bit of an ``if`` condition. No device reports it.
_BRANCH_SECONDS = 1e-6
#: Circuits of these lengths are built and counted. Longer ones are extrapolated from them.
_SHORT, _LONG = 3, 6


def conservative_seconds(qpu_seconds: float, total_shots: float) -> float:
    """Return the larger of a job's estimate from durations and IBM's quick estimate of it."""
    return max(qpu_seconds, _JOB_OVERHEAD_SECONDS + _QUICK_SECONDS * total_shots)


class Cost(NamedTuple):
    """The resources that the circuits of one length use.

    Attributes:
        once: The fixed use of each of the ``LIMITS``, for including the circuits in a job.
        each: The further use for each set of parameter values.
        largest: The largest circuit's counts: the ``CIRCUIT_LIMITS``, then depth and resets.
    """

    once: RealArray
    each: RealArray
    largest: RealArray


@dataclass(frozen=True, eq=False)
class PlannedJob:
    """One job: groups of equally long circuits, optionally followed by a readout calibration.

    Its time limit is based on ``conservative_seconds``, which is never below ``qpu_seconds``.
    """

    groups: list[Circuits]
    keys: list[list[str]]
    calibrated: bool
    qpu_seconds: float
    conservative_seconds: float


class Packer:
    """Packs the circuits of one call into jobs.

    Attributes:
        chip: The reservoir, compiled for the device.
        windows: The call's rows.
        max_steps: The maximum number of steps in a streamed circuit.
        shots: The shots of each circuit, which twirling may round up.
        signal: The fraction of the newest input's signal that survives noise, on the worst line.
    """

    def __init__(
        self,
        chip: Chip,
        windows: Windows,
        device: BackendV2,
        *,
        shots: int,
        options: Any,
        min_signal: float,
        max_steps: int,
    ) -> None:
        self.chip, self.windows, self.max_steps = chip, windows, max_steps
        self.signal = min(map(signal_left, chip.lines))
        self._asked_shots, (self._variants, self.shots) = shots, executions(options, shots)
        self._device, self._options, self._rep_delay = device, options, rep_delay(options, device)
        # Streamed circuits are large, so only the most recent length is cached.
        self._circuits = lru_cache(1 if chip.streamed else None)(chip.circuits)
        self._counted = cache(self._count)
        if self.signal < min_signal:
            gates = max(line.whole_step.num_nonlocal_gates() for line in chip.lines)
            raise ValueError(
                f"{chip.model.name} would return only noise: a step has {gates:,} two-qubit gates "
                f"and leaves {self.signal:.1g} of the signal, and min_signal is {min_signal:g}. "
                f"{SHALLOWER}"
            )
        twirling = options.twirling
        edits = twirling.enable_gates or twirling.enable_measure
        if self._conditions.any() and (edits or options.dynamical_decoupling.enable):
            raise ValueError(
                "IBM's client neither twirls nor decouples a circuit with an if_test. Turn that "
                "off in options."
            )

    def pubs(self, job: PlannedJob) -> list[SamplerPub]:
        """Return one job's PUBs: by length, then round, virtual node and setting."""
        pubs: list[Any] = []
        for group in job.groups:
            values = self.windows.angles_of(group).reshape(len(group.rows), -1)
            circuits = self._circuits(group.length)
            pubs += [(each, values[:, self.chip.parameter_columns(each)]) for each in circuits]
        calibrations = self.chip.calibrations if job.calibrated else []
        return [SamplerPub.coerce(pub, self._asked_shots) for pub in [*pubs, *calibrations]]

    def cost(self, length: int) -> Cost:
        """Return the cost of circuits of ``length`` steps, extrapolated linearly for long ones."""
        if length <= _LONG:
            return self._counted(length)
        pairs = zip(self._counted(_SHORT), self._counted(_LONG), strict=True)
        return Cost(*(b + (b - a) * (length - _LONG) / (_LONG - _SHORT) for a, b in pairs))

    def most_steps(self) -> int:
        """Return the length of the longest streamed circuit that a job can hold."""
        fits = (
            length for length in range(self.max_steps, 1, -1) if not self._limit_violation(length)
        )
        return next(fits, 1)

    def pack(self, circuits: list[Circuits], calibrate: bool) -> list[PlannedJob]:
        """Fill one job after another, as far as the tightest limit allows."""
        limits, empty = np.array(list(LIMITS.values()), dtype=float), self._empty_job(calibrate)
        jobs: list[tuple[list[Circuits], RealArray]] = []
        groups: list[Circuits] = []
        load = empty
        for length, rows in circuits:
            if self.chip.streamed and length > self.max_steps:
                raise ValueError(
                    f"A row and its overlap need a circuit of {length} steps, and max_steps is "
                    f"{self.max_steps}. Raise that, or use a reservoir that forgets sooner."
                )
            if fault := self._limit_violation(length, calibrate):
                raise ValueError(fault)
            once, each, _ = self.cost(length)
            while len(rows):
                room = (limits - load - once)[each > 0] // each[each > 0]
                if (count := int(min(room.min(), len(rows)))) > 0:
                    groups.append(Circuits(length, rows[:count]))
                    rows, load = rows[count:], load + once + count * each
                else:
                    jobs.append((groups, load))
                    groups, load = [], empty
        if groups or calibrate:
            jobs.append((groups, load))
        return [
            PlannedJob(
                groups,
                [[self.windows.keys[row] for row in group.rows.flat] for group in groups],
                calibrate,
                float(load[1]),
                conservative_seconds(float(load[1]), float(load[0])),
            )
            for groups, load in jobs
        ]

    def _empty_job(self, calibrate: bool) -> RealArray:
        empty = _JOB_OVERHEAD_SECONDS * np.eye(len(LIMITS))[1]
        return np.asarray(empty + sum(self._calibration[:2]) if calibrate else empty)

    def _limit_violation(self, length: int, calibrate: bool = False) -> str | None:
        """Return the message for a limit that circuits of ``length`` steps exceed, if any."""
        once, each, largest = self.cost(length)
        for (name, most), count in zip(CIRCUIT_LIMITS.items(), largest, strict=False):
            if count > most:
                return (
                    f"A circuit is larger than the service takes: it has {count:,.0f} {name}, and "
                    f"the limit is {most:,.0f}. {SHALLOWER}"
                )
        room = np.array(list(LIMITS.values())) - self._empty_job(calibrate) - once
        for (name, most), over in zip(LIMITS.items(), each > room, strict=True):
            if over:
                return (
                    "One row alone is larger than the service takes: it is over a job's limit of "
                    f"{most:,.0f} {name}. Use fewer shots, observables, virtual nodes or gates, or "
                    "a shorter window or overlap."
                )
        return None

    @cached_property
    def _conditions(self) -> NDArray[np.intp]:
        """For each line, the number of bits that the ``if`` statements of one step read."""
        steps = (line.nodes[-1] for line in self.chip.lines)
        return np.array([sum(len(c.bits) for _, c in step if c) for step in steps], dtype=np.intp)

    @cached_property
    def _calibration(self) -> Cost:
        return self._cost_of(self.chip.calibrations, 0)

    def _count(self, length: int) -> Cost:
        return self._cost_of(self.chip.circuits(length, branches=False), length)

    def _cost_of(self, circuits: list[QuantumCircuit], length: int) -> Cost:
        chip, target = self.chip, self.chip.model.target
        timed = all(is_timed(line.target) for line in chip.lines)
        values = sum(1 + circuit.num_parameters for circuit in circuits)
        bits = sum(circuit.num_clbits for circuit in circuits)
        shape = [max(c.depth() for c in circuits), max(_count(c, "reset") for c in circuits)]
        circuits, encoded = as_sent(circuits, self._options, self._device, timed=timed)
        conditions = length * int(self._conditions.sum()) * -(-len(circuits) // chip.rounds)
        seconds = self._rep_delay * len(circuits) + _BRANCH_SECONDS * conditions
        if timed:
            start = chip.empty()  # before each shot the qubits are initialised, as by a reset
            start.reset(sorted(set(chip.qubits)))
            seconds += len(circuits) * start.estimate_duration(target)
            seconds += sum(circuit.estimate_duration(target) for circuit in circuits)
        control: Counter[Any] = Counter({None: 0})
        for instruction in max(circuits, key=len).data:
            for qubit in instruction.qubits:
                control[qubit] += _CONTROL.get(instruction.name.split("_")[0], _CONTROL_OTHER)
        runs = self._variants * len(circuits)
        each = [
            self.shots * len(circuits),
            self.shots * seconds,
            runs * (_CONTROL_INIT + max(control.values())) + _CONTROL_OTHER * conditions,
            _BYTES_PER_VALUE * values,
            conditions,
            self.shots * bits,
        ]
        size = max(_BYTES_PER_GATE * sum(map(len, circuits)), encoded)
        gates = [[c.num_nonlocal_gates(), _count(c, "rz"), _count(c, "sx")] for c in circuits]
        largest = np.array([*np.max(gates, axis=0), *shape], dtype=float)
        return Cost(size * np.eye(len(LIMITS))[3], np.array(each, dtype=float), largest)


def _count(circuit: QuantumCircuit, kind: str) -> int:
    """Return the number of such instructions, counting ``reset_2`` as a ``reset``."""
    return sum(n for name, n in circuit.count_ops().items() if name.split("_")[0] == kind)
