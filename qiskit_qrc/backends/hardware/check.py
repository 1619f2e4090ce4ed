"""A short experiment that compares a device with its rehearsal (its noisy simulation)."""

import math
import os
import tempfile
from collections.abc import Callable
from contextlib import suppress
from copy import copy
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from qiskit.exceptions import QiskitError
from qiskit.providers import BackendV2

from ..._checks import check_integer
from ..._typing import RealArray
from ...reservoirs import ParallelReservoir, StreamingReservoir
from ..device.model import check_device
from .backend import HardwareBackend
from .dispatch import with_charge
from .errors import BudgetError
from .outcomes import HardwareResult
from .plan import HardwarePlan

#: With fewer steps or shots, shot noise cannot be told from a difference.
_MIN_STEPS, _MIN_SHOTS = 20, 100
#: A line whose signal is below this fraction of the rehearsal's is reported as unusable.
_MIN_SIGNAL = 0.25


def find_device(name: str, instance: str | None = None) -> BackendV2:
    """Return a device by name.

    Args:
        name: A fake device, such as ``FakeFez`` or ``fake_fez``, or a real one of the saved IBM
            account, such as ``ibm_fez``.
        instance: The account's instance to bill, by name or CRN. By default IBM's client picks.

    Examples:
        >>> from qiskit_qrc.backends.hardware.check import find_device
        >>> find_device("fake_manila").num_qubits
        5
    """
    if find_spec("qiskit_ibm_runtime") is None:
        raise ImportError('This needs qiskit-ibm-runtime. In a clone, run: pip install ".[ibm]"')
    import qiskit_ibm_runtime
    from qiskit_ibm_runtime import fake_provider

    if (wanted := _plain(name)).startswith("fake"):
        for label, kind in vars(fake_provider).items():
            own = getattr(kind, "backend_name", None)
            if isinstance(own, str) and wanted in (_plain(own), _plain(label)):
                return kind()
        raise ValueError(f"There is no fake device {name!r}. Try FakeFez or FakeKingston.")
    try:
        return qiskit_ibm_runtime.QiskitRuntimeService(instance=instance).backend(name)
    except QiskitError as error:
        raise ValueError(
            f"{name!r} could not be opened ({error}). Check the name, and save your account with "
            "QiskitRuntimeService.save_account(). A fake device, such as FakeFez, needs none."
        ) from error


def _plain(name: str) -> str:
    return name.replace("_", "").lower()


@dataclass(frozen=True)
class LineReport:
    """The measured features of one line of qubits, compared with its rehearsal's exact ones.

    Attributes:
        qubits: The device's qubits, in the reservoir's order: input qubits first.
        deviation: RMS(measured - rehearsed) / RMS(standard error). Shot noise alone gives 1.
        rescaled: The same, after fitting a scale and an offset to each feature.
        signal: The slope of measured against rehearsed features; 1 if they agree.
        tolerance: The largest ``deviation`` that shot noise explains.
    """

    qubits: tuple[int, ...]
    deviation: float
    rescaled: float
    signal: float
    tolerance: float

    @classmethod
    def of(
        cls, qubits: tuple[int, ...], measured: RealArray, errors: RealArray, rehearsed: RealArray
    ) -> "LineReport":
        """Compare arrays of shape ``(steps, features)``."""
        found, expected = measured - measured.mean(axis=0), rehearsed - rehearsed.mean(axis=0)
        products, squares = (found * expected).sum(axis=0), (expected**2).sum(axis=0) + 1e-30
        noise = np.mean(errors**2)
        deviation, rescaled = (
            math.sqrt(np.mean(difference**2) / noise)
            for difference in (measured - rehearsed, found - products / squares * expected)
        )
        # Four standard deviations, with a row as one sample since its features share their shots.
        tolerance = 1 + 4 / math.sqrt(2 * len(measured))
        return cls(qubits, deviation, rescaled, float(products.sum() / squares.sum()), tolerance)

    @property
    def agrees(self) -> bool:
        """Whether the line has a signal, and shot noise explains its difference."""
        return self.deviation <= self.tolerance and self.signal >= _MIN_SIGNAL

    @property
    def verdict(self) -> str:
        """The figures in plain words."""
        if self.agrees:
            return "as rehearsed, within shot noise"
        if self.signal < _MIN_SIGNAL:
            return "little or no signal: avoid these qubits"
        if self.rescaled <= self.tolerance:
            return "off in scale or offset only, which training absorbs"
        return "not as rehearsed: expect another score"


@dataclass(frozen=True)
class CheckReport:
    """The result of a :class:`HardwareCheck`. Print it for a table with a verdict on each line.

    Attributes:
        device: The device's name.
        simulated: Whether it ran on this computer.
        lines: The result of each line.
        job_ids: The ids of the jobs.
        estimated_seconds: What a plan estimates for those jobs.
        charged_seconds: What the service charged, or ``None`` while it has reported no charge.
    """

    device: str
    simulated: bool
    lines: list[LineReport]
    job_ids: tuple[str, ...]
    estimated_seconds: float
    charged_seconds: float | None

    def __repr__(self) -> str:
        text = [f"{'qubits':<20}{'standard errors':>15}{'signal':>8}"]
        for line in self.lines:
            qubits = ", ".join(map(str, line.qubits))
            text.append(f"{qubits:<20}{line.deviation:>15.2f}{line.signal:>8.0%}  {line.verdict}")
        agreeing, estimate = sum(line.agrees for line in self.lines), self.estimated_seconds
        text += [
            "",
            f"{agreeing} of {len(self.lines)} line(s) of {self.device} behave as rehearsed.",
            "Standard errors: the typical distance from the rehearsal. Shot noise alone gives "
            f"about 1, and at most {self.lines[0].tolerance:.2f}.",
            "Signal: how strongly the features follow the input, as a share of the rehearsal's.",
        ]
        if self.simulated:
            charge = "A simulator charges nothing, and says nothing about a real device."
        elif self.charged_seconds is None:
            charge = "No charge is reported yet. Repeat the check later to see it, at no cost."
        else:
            share = self.charged_seconds / estimate
            charge = f"Charged: {self.charged_seconds:.1f}, which is {share:.2f} times that."
        return "\n".join([*text, f"Estimated: {estimate:.1f} QPU seconds. {charge}"])


class HardwareCheck:
    """Streams one circuit on several lines of qubits, and compares each with its rehearsal.

    This is ``qrc hardware-check``. All lines run the same ``StreamingReservoir``, each on its own
    random inputs. By default the circuit has the greatest length that ``HardwareBackend`` sends.

    Args:
        device: A ``BackendV2``, as from :func:`find_device`.
        store: The folder for the job, so that repeating the check resumes it at no cost. ``None``
            is ``runs/check-<device name>``.
        lines: The number of four-qubit lines. ``None`` is one per ten qubits, up to twelve.
        steps: The steps of the circuit, from 20 to 1000.
        shots: The shots of the circuit, at least 100.
        max_qpu_seconds: The budget for all checks in the store.

    Attributes:
        store: The folder.
        hardware: The backend that runs the check.

    Examples:
        >>> from qiskit_qrc.backends.hardware.check import HardwareCheck, find_device
        >>> plan = HardwareCheck(find_device("fake_manila"), steps=20, shots=100).plan()
        >>> plan.jobs, len(plan.lines), plan.within_budget
        (1, 1, True)
    """

    def __init__(
        self,
        device: BackendV2,
        store: str | os.PathLike[str] | None = None,
        *,
        lines: int | None = None,
        steps: int = HardwareBackend.max_steps,
        shots: int = 512,
        max_qpu_seconds: float = 30,
    ) -> None:
        check_device(device)
        lines = min(max(device.num_qubits // 10, 1), 12) if lines is None else lines
        if check_integer("steps", steps, _MIN_STEPS) > HardwareBackend.max_steps:
            raise ValueError(
                f"steps must be at most {HardwareBackend.max_steps}, one circuit, got {steps}."
            )
        self.store = Path("runs", f"check-{device.name}") if store is None else Path(store)
        self.hardware = HardwareBackend(
            device,
            shots=check_integer("shots", shots, _MIN_SHOTS),
            store=self.store,
            max_qpu_seconds=max_qpu_seconds,
            overlap=0,
            min_signal=0,
            seed=0,
        )
        self._reservoir = ParallelReservoir([StreamingReservoir()] * check_integer("lines", lines))
        # Seeded by the length, so that a longer check cannot reuse the rows of a shorter one.
        self._inputs = np.random.default_rng(steps).random((steps, self._reservoir.num_inputs))

    def plan(self) -> HardwarePlan:
        """Return what the check would submit now. Nothing is sent or written."""
        plan = self.hardware.plan(self._reservoir, self._inputs)
        if plan.chip is not None and plan.circuits > plan.chip.rounds:
            raise ValueError("One job cannot hold so large a circuit. Use fewer shots or steps.")
        return plan

    def run(self, confirm: Callable[[HardwarePlan], bool]) -> CheckReport | None:
        """Run the check and return its report, or ``None`` if ``confirm`` declines.

        Args:
            confirm: Receives the plan, and returns whether to submit it. It is not called if the
                job is already stored or queued.

        Raises:
            BudgetError: The plan does not fit ``max_qpu_seconds``.
            JobError: The job gave no outcomes.
        """
        if not (plan := self.plan()).jobs:
            # A zero budget prevents resubmitting, without confirmation, a job that never arrived.
            with suppress(BudgetError):
                unfunded = copy(self.hardware).set_params(max_qpu_seconds=0)
                return self._report(unfunded.run(self._reservoir, self._inputs))
            plan = self.plan()
        if not plan.within_budget:
            raise BudgetError(
                f"The check can take {plan.limit_seconds:,.0f} QPU seconds, and {self.store} has "
                f"used {plan.spent_seconds:,.1f} of {plan.max_qpu_seconds:g}. Nothing was "
                "submitted. Use fewer shots or steps, or raise the budget."
            )
        if not confirm(plan):
            return None
        return self._report(self.hardware.run(self._reservoir, self._inputs))

    def _report(self, result: HardwareResult) -> CheckReport:
        hardware, count = self.hardware, len(self._reservoir.parts)
        jobs = [job for job in hardware.jobs() if job.name in result.job_ids]
        if not hardware.is_simulated:
            jobs = [with_charge(job, hardware._connect()) for job in jobs]
        with tempfile.TemporaryDirectory() as empty:  # a charge replaces the estimate in a record
            fresh = copy(hardware).set_params(store=empty, qubits=jobs[0].qubits)
            plan = fresh.plan(self._reservoir, self._inputs)
        exact = fresh.rehearsal().set_params(shots=None).run(self._reservoir, self._inputs)
        arrays = result.features, result.standard_errors, exact.features
        columns = zip(plan.lines, *(np.hsplit(array, count) for array in arrays), strict=True)
        return CheckReport(
            hardware.device.name,
            hardware.is_simulated,
            [LineReport.of(*line) for line in columns],
            result.job_ids,
            plan.qpu_seconds,
            sum(job.qpu_seconds for job in jobs) if all(job.charged for job in jobs) else None,
        )
