"""How jobs reach a real device and are found again."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, ClassVar, TypeAlias

from qiskit.primitives import BackendSamplerV2
from qiskit.providers import BackendV2
from qiskit.providers.basic_provider import BasicSimulator
from qiskit.providers.fake_provider import GenericBackendV2
from qiskit_aer.backends.aerbackend import AerBackend

from .errors import JobError
from .store import JobRecord

#: Takes a job's PUBs and its record, and returns the job's id.
Submit: TypeAlias = Callable[[list[Any], JobRecord], str]


def is_simulator(device: BackendV2) -> bool:
    """Whether ``device`` is known to run on this computer. Any other may cost money."""
    from qiskit_ibm_runtime.fake_provider.fake_backend import FakeBackendV2

    return isinstance(device, FakeBackendV2 | GenericBackendV2 | AerBackend | BasicSimulator)


class Service:
    """Any provider's ``BackendV2``, whose jobs only the process that sent them can follow."""

    _sent: ClassVar[dict[str, Any]] = {}

    def __init__(self, device: BackendV2) -> None:
        self._device = device

    @contextmanager
    def opened(self, seconds_left: float, seconds_planned: float) -> Iterator[Submit]:
        """Yield the function that submits a job."""

        def submit(pubs: list[Any], record: JobRecord) -> str:
            self._sent[record.tag] = BackendSamplerV2(backend=self._device).run(pubs)
            return record.tag

        yield submit

    def find(self, tag: str) -> str | None:
        """Return the id of the job with this tag, or ``None`` if the service has no such job."""
        return tag  # nothing can show that it was not sent

    def result(self, job_id: str, timeout: float | None) -> Any:
        """Wait for a job, and return its ``PrimitiveResult``."""
        from qiskit_ibm_runtime.exceptions import RuntimeJobNotFound

        if job_id not in self._sent:
            raise RuntimeJobNotFound("only IBM's jobs can be followed from another process")
        return self._sent[job_id].result()

    def is_pending(self, job_id: str) -> bool:
        """Whether the job is known to be queued or running."""
        return job_id in self._sent and not self._sent[job_id].in_final_state()

    def charged(self, job_id: str) -> float | None:
        """Return the QPU seconds that a finished job took, if they are known."""
        return None


class RuntimeService(Service):
    """IBM's service, through the account that the device came from."""

    def __init__(self, device: BackendV2, mode: str, options: Any) -> None:
        super().__init__(device)
        self._mode, self._options = mode, options

    @contextmanager
    def opened(self, seconds_left: float, seconds_planned: float) -> Iterator[Submit]:
        """Yield the function that submits a job. A closed batch or session finishes its jobs."""
        from qiskit_ibm_runtime import Batch, Sampler, Session

        group = None
        try:
            if self._mode == "batch":
                group = Batch(self._device)
            elif self._mode == "session":  # charged by the clock, which is held to the budget
                limit = math.ceil(seconds_left) if math.isfinite(seconds_left) else None
                group = Session(self._device, max_time=limit)
        except Exception as error:
            raise JobError(
                f"No {self._mode} could be opened ({error}), and nothing was submitted. Check the "
                "connection, or use mode='job'. The Open Plan has no sessions."
            ) from error

        def submit(pubs: list[Any], record: JobRecord) -> str:
            options = self._options.model_copy(deep=True)
            options.environment.job_tags = [*options.environment.job_tags, record.tag]
            if not (options.max_execution_time or options.environment.max_execution_time):
                options.max_execution_time = _time_limit(
                    record.qpu_seconds, seconds_left / seconds_planned
                )
            sampler = Sampler(self._device if group is None else group, options)
            return str(sampler.run(pubs).job_id())

        try:
            yield submit
        finally:
            if group is not None:
                with suppress(Exception):  # the service closes an idle one by itself
                    group.close()

    def find(self, tag: str) -> str | None:
        """Return the id of the job with this tag, or ``None`` if the service has no such job."""
        jobs = self._device.service.jobs(
            job_tags=[tag], instance=self._device._instance, descending=False, include_mocks=True
        )
        return str(jobs[0].job_id()) if jobs else None

    def result(self, job_id: str, timeout: float | None) -> Any:
        """Wait for a job, and return its ``PrimitiveResult``."""
        return self._device.service.job(job_id).result(timeout=timeout)

    def is_pending(self, job_id: str) -> bool:
        """Whether the job is known to be queued or running."""
        from qiskit_ibm_runtime.exceptions import RuntimeJobNotFound

        try:
            return not self._device.service.job(job_id).in_final_state()
        except RuntimeJobNotFound:
            return False

    def charged(self, job_id: str) -> float | None:
        """Return the QPU seconds that a finished job took, if they are known."""
        with suppress(Exception):  # the estimate then stands
            usage = self._device.service.job(job_id).metrics()["usage"]
            if usage["status"] != "pending":
                return float(usage["qpu_charge_time_seconds"])
        return None


def _time_limit(estimate: float, slack: float) -> int:
    """Return when the service stops a job, if the budget has ``slack`` times the plan left.

    A job that is stopped is charged and returns nothing, so it always gets a quarter more.
    """
    return math.ceil(min(estimate * max(slack, 1.25), 3 * estimate + 30, 10800))


def service_for(device: BackendV2, mode: str, options: Any) -> Service:
    """Return the way to a real device."""
    from qiskit_ibm_runtime import IBMBackend

    if isinstance(device, IBMBackend):
        return RuntimeService(device, mode, options)
    if mode != "job" or options.model_dump(exclude_defaults=True):
        raise ValueError(f"{device.name} is not an IBM device, so it takes no mode= or options=.")
    return Service(device)


def explain(error: Exception, job: str) -> str:
    """Return what became of a job, and what the user can do."""
    from qiskit_ibm_runtime import exceptions as ibm

    again = f"call discard({job!r}) on the backend and run again, which pays for its windows anew"
    stories = {
        ibm.RuntimeJobTimeoutError: "is still queued or running. Run the same call later to "
        "collect it",
        ibm.RuntimeJobMaxTimeoutError: "ran past its time limit and was stopped. Raise "
        f"max_execution_time in options=, then {again}",
        ibm.RuntimeJobFailureError: f"failed ({error}). To repeat it, {again}",
        ibm.RuntimeInvalidStateError: f"was cancelled. To repeat it, {again}",
        ibm.RuntimeJobNotFound: f"was not found ({error}). Check that the device comes from the "
        f"account that submitted it. If the job is lost, {again}",
        EmptyResultError: f"returned an empty or incomplete result. Run again to download it once "
        f"more. If it stays so, {again}",
    }
    story = next(
        (text for kind, text in stories.items() if isinstance(error, kind)),
        f"could not be read ({type(error).__name__}: {error}). Check the connection and run the "
        f"same call again, which submits nothing twice. If it can never be read, {again}",
    )
    return f"Job {job} {story}."


class EmptyResultError(Exception):
    """A finished job's result does not hold the outcomes that were ordered."""


@dataclass(frozen=True)
class DetachedDevice:
    """Stands for a real device in a pickle, since the device holds the account's token."""

    name: str
