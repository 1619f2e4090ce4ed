"""Send jobs to a real device, find them again, and validate their runtime options.

This is the one file that touches private parts of ``qiskit-ibm-runtime``.
"""

import copy
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from time import sleep
from typing import Any, ClassVar, TypeVar

import numpy as np
from qiskit.circuit import QuantumCircuit
from qiskit.primitives import BackendSamplerV2
from qiskit.providers import BackendV2
from qiskit.providers.basic_provider import BasicSimulator
from qiskit.providers.fake_provider import GenericBackendV2
from qiskit_aer.backends.aerbackend import AerBackend

from .errors import EmptyResultError, JobError
from .store import JobRecord

#: IBM takes five jobs a minute. These are the waits, in seconds, after each refusal of a job.
_RATE_LIMIT_WAITS = (15, 15, 35, 65, 65, 125)
_MAX_TAGS = 8
#: IBM's usual pause between shots, for devices that state none.
_REP_DELAY = 250e-6

_T = TypeVar("_T")


def is_simulator(device: BackendV2) -> bool:
    """Whether ``device`` is known to run on this computer. Any other may cost money."""
    from qiskit_ibm_runtime.fake_provider.fake_backend import FakeBackendV2

    return isinstance(device, FakeBackendV2 | GenericBackendV2 | AerBackend | BasicSimulator)


class Service:
    """Runs jobs on any provider's ``BackendV2``. Only the sending process can retrieve them."""

    #: Whether the service stops a job at its time limit, and reports what it has charged.
    enforces_time_limits = False
    _sent: ClassVar[dict[str, Any]] = {}

    def __init__(self, device: BackendV2) -> None:
        self._device = device

    @contextmanager
    def opened(self, seconds: int) -> Iterator[str | None]:
        """Open a context for one call's submissions, and yield its session id if there is one."""
        yield None

    def send(self, pubs: list[Any], tag: str, time_limit: int | None) -> str:
        """Submit a job, and return its id."""
        self._sent[tag] = BackendSamplerV2(backend=self._device).run(pubs)
        return tag

    def find(self, tag: str) -> str | None:
        """Return the id of the job with this tag, or ``None`` if the service has no such job."""
        return tag  # it cannot be looked up, so assume that it was sent

    def has(self, tag: str) -> bool:
        """Whether :meth:`find` would find a job. Unlike it, this never cancels a duplicate."""
        return True

    def result(self, job_id: str, timeout: float | None) -> Any:
        """Wait for a job, and return its ``PrimitiveResult``."""
        from qiskit_ibm_runtime.exceptions import RuntimeJobNotFound

        if job_id not in self._sent:
            raise RuntimeJobNotFound("only IBM's jobs can be followed from another process")
        return self._sent[job_id].result()

    def is_pending(self, job_id: str) -> bool:
        """Whether the job is known to be queued or running."""
        return job_id in self._sent and not self._sent[job_id].in_final_state()

    def is_lost(self, error: BaseException | None) -> bool:
        """Whether this error from reading a finished job proves that its outcomes are lost."""
        return True  # a local job object raises the same error on every read

    def charged(self, record: JobRecord) -> float | None:
        """Return the QPU seconds that a finished job took, if they are known."""
        return None


class RuntimeService(Service):
    """Runs jobs on IBM's service: in the device's instance, and searching all the account's."""

    enforces_time_limits = True

    def __init__(self, device: BackendV2, mode: str, options: Any) -> None:
        super().__init__(device)
        self._mode, self._options = mode, options
        self._own = _for_instance(device.service, device._instance)
        self._destination: Any = None

    @contextmanager
    def opened(self, seconds: int) -> Iterator[str | None]:
        """Open a batch, or a session of at most ``seconds``. Jobs keep running after it closes."""
        from qiskit_ibm_runtime import Batch, Sampler, Session

        device = copy.copy(self._device)
        device._service = self._own
        if self._mode == "job":
            # Given a device, the Sampler looks its name up again in the account's default instance.
            # A Batch keeps the given device, and with create_new=False it sends plain jobs.
            users_own = Sampler(self._device).mode
            self._destination = users_own or Batch(device, create_new=False)
            yield None
            return
        is_session = self._mode == "session"
        try:
            group = Session(device, max_time=seconds) if is_session else Batch(device)
        except Exception as error:
            raise JobError(
                f"No {self._mode} could be opened ({error}), and nothing was submitted. Check the "
                "connection, or use mode='job'. The Open Plan has no sessions."
            ) from error
        self._destination = group
        try:
            yield group.session_id if is_session else None
        finally:
            with suppress(Exception):  # the service closes an idle one by itself
                group.close()

    def send(self, pubs: list[Any], tag: str, time_limit: int | None) -> str:
        """Submit a job and return its id, waiting and retrying if the rate limit is reached."""
        from qiskit_ibm_runtime import Sampler

        options = self._options.model_copy(deep=True)
        options.environment.job_tags = [*options.environment.job_tags, tag]
        options.max_execution_time = time_limit
        waits = iter(_RATE_LIMIT_WAITS)
        while True:
            try:
                job = Sampler(self._destination, options).run(pubs)
                break
            except Exception as error:
                if _http_status(error) != 429 or (wait := next(waits, None)) is None:
                    raise
            sleep(wait)
            # The refused request may have been the client's retry of a job that had arrived.
            if arrived := _tagged(self._own, tag):
                return _keep_one(arrived)
        with suppress(Exception):  # the job has arrived, whether or not it can be listed
            return _keep_one(_tagged(self._own, tag, job))
        return str(job.job_id())

    def find(self, tag: str) -> str | None:
        """Return the id of the job with this tag, or ``None`` if the service has no such job."""
        found = self._search(lambda instance: _tagged(instance, tag) or None)
        return None if found is None else _keep_one(found[1])

    def has(self, tag: str) -> bool:
        """Whether :meth:`find` would find a job. Unlike it, this never cancels a duplicate."""
        return self._search(lambda instance: _tagged(instance, tag) or None) is not None

    def result(self, job_id: str, timeout: float | None) -> Any:
        """Wait for a job, and return its ``PrimitiveResult``."""
        return self._job(job_id)[1].result(timeout=timeout)

    def is_pending(self, job_id: str) -> bool:
        """Whether the job is known to be queued or running."""
        from qiskit_ibm_runtime.exceptions import RuntimeJobNotFound

        try:
            return not self._job(job_id)[1].in_final_state()
        except RuntimeJobNotFound:
            return False

    def is_lost(self, error: BaseException | None) -> bool:
        """Whether this error from reading a finished job proves that its outcomes are lost."""
        from qiskit_ibm_runtime import exceptions as ibm

        proofs = (
            EmptyResultError,
            ibm.RuntimeInvalidStateError,
            ibm.RuntimeJobFailureError,
            ibm.RuntimeJobMaxTimeoutError,
            ibm.RuntimeJobNotFound,
        )
        return isinstance(error, proofs) or _http_status(error) in (404, 410)

    def charged(self, record: JobRecord) -> float | None:
        """Return the QPU seconds that a finished job or its session took, if they are known."""
        with suppress(Exception):  # the job then still counts at its limit
            if record.session_id is not None:
                return self._session_seconds(record.session_id)
            instance, job = self._job(record.name)
            if job.in_final_state():
                usages = [each.metrics()["usage"] for each in _tagged(instance, record.tag, job)]
                if all(usage["status"] != "pending" for usage in usages):
                    return sum(_seconds(u.get("qpu_charge_time_seconds"), u) for u in usages)
        return None

    def _session_seconds(self, session_id: str) -> float | None:
        # Session.from_id would look the device up in the default instance, which may not have it.
        found = self._search(lambda each: each._get_api_client().session_details(session_id))
        if found is None or found[1]["state"] != "closed":
            return None
        return _seconds(found[1].get("elapsed_time"), found[1].get("usage") or {})

    def _job(self, job_id: str) -> tuple[Any, Any]:
        """Return the instance that has a job, and the job."""
        from qiskit_ibm_runtime.exceptions import RuntimeJobNotFound

        found = self._search(lambda instance: instance.job(job_id))
        if found is None:
            raise RuntimeJobNotFound(f"no instance of the account has {job_id}")
        return found

    def _search(self, ask: Callable[[Any], _T | None]) -> tuple[Any, _T] | None:
        """Return the first instance for which ``ask`` is not ``None``, and that value.

        All instances are searched, since a store may have been used with another one. The result is
        ``None`` only if every instance answered. An unreachable instance raises an error.
        """
        for instance in self._instances():
            try:
                if (answer := ask(instance)) is not None:
                    return instance, answer
            except Exception as error:
                status = _http_status(error)
                if not (status == 404 or (status == 403 and instance is not self._own)):
                    raise
        return None

    def _instances(self) -> Iterator[Any]:
        yield self._own
        account = self._device.service
        for instance in account.instances():
            if instance["crn"] != self._device._instance:
                yield _for_instance(account, instance["crn"])


def _for_instance(account: Any, instance: str) -> Any:
    """Return a copy of a ``QiskitRuntimeService`` that uses one instance only.

    The original uses whichever instance any thread used last. It also reports a job as not found
    if the connection drops while it queries the other instances.
    """
    confined = copy.copy(account)
    confined._api_clients = dict(account._api_clients)
    confined._get_or_create_cloud_client(instance)
    confined._api_clients = {instance: confined._get_api_client()}
    return confined


def _http_status(error: BaseException | None) -> int | None:
    """Return the HTTP status of an error, unwrapping the errors of IBM's client."""
    from qiskit_ibm_runtime.api.exceptions import RequestsApiError
    from qiskit_ibm_runtime.exceptions import IBMRuntimeError, RuntimeJobNotFound

    if isinstance(error, IBMRuntimeError | RuntimeJobNotFound):
        error = error.__context__
    return int(error.status_code) if isinstance(error, RequestsApiError) else None


def _seconds(stated: float | None, usage: dict[str, Any]) -> float:
    """Return a charge in seconds: the stated value, or else the sum over its usage details.

    Raises:
        LookupError: There are only units, which have no fixed rate.
    """
    if stated is not None:
        return float(stated)
    if usage.get("details"):
        return float(sum(part["metric"]["value"] for part in usage["details"]))
    if usage["value"] == 0:
        return 0.0
    raise LookupError("The usage gives no seconds.")


def _tagged(instance: Any, tag: str, *known: Any) -> list[Any]:
    """Return the jobs with this tag, newest first, including those that are not yet listed."""
    listed = instance.jobs(job_tags=[tag], descending=True, include_mocks=True)
    return list({job.job_id(): job for job in [*known, *listed]}.values())


def _keep_one(copies: list[Any]) -> str:
    """Return the id of the most advanced duplicate of a job, and cancel the others.

    IBM's client repeats a submission that is answered with a 5xx error, though it may have arrived.
    """
    if len(copies) > 1:
        ranks = {"DONE": 0, "RUNNING": 1, "ERROR": 3, "CANCELLED": 3}
        copies = sorted(copies, key=lambda job: ranks.get(job.status(), 2))
    for job in copies[1:]:
        with suppress(Exception):  # it has ended, and its charge is counted
            job.cancel()
    return str(copies[0].job_id())


def service_for(device: BackendV2, mode: str, options: Any) -> Service:
    """Return the :class:`Service` for a real device."""
    from qiskit_ibm_runtime import IBMBackend

    if isinstance(device, IBMBackend):
        return RuntimeService(device, mode, options)
    if mode != "job" or options.model_dump(exclude_defaults=True):
        raise ValueError(f"{device.name} is not an IBM device, so it takes no mode= or options=.")
    return Service(device)


@dataclass(frozen=True)
class DetachedDevice:
    """Replaces a real device in a pickle, since the device holds the account's token."""

    name: str


def sampler_options(given: Any, shots: int) -> Any:
    """Return a checked copy of ``options=`` as the runtime's ``SamplerOptions``."""
    try:
        from qiskit_ibm_runtime.options_models import SamplerOptions
    except ImportError:
        raise ImportError(
            "HardwareBackend needs qiskit-ibm-runtime. Install the extra, with "
            'pip install ".[ibm]" in a clone of qiskit-qrc.'
        ) from None
    try:
        options = SamplerOptions.model_validate({} if given is None else given)
    except ValueError as error:
        raise ValueError(f"options must be SamplerOptions or a dict of them: {error}") from None
    if options.execution.meas_type != "classified" or not options.execution.init_qubits:
        raise ValueError(
            "options must keep execution.meas_type='classified' and execution.init_qubits=True: "
            "features are read from bits, and every window starts from |0…0>."
        )
    if "default_shots" in options.model_fields_set and options.default_shots not in (None, shots):
        raise ValueError(
            f"options has default_shots={options.default_shots}, and the backend has "
            f"shots={shots}. Give the number as shots= only."
        )
    if len(tags := options.environment.job_tags) >= _MAX_TAGS:
        raise ValueError(
            f"options has {len(tags)} job_tags. IBM takes {_MAX_TAGS}, and the store needs one to "
            f"find the job by. Give at most {_MAX_TAGS - 1}."
        )
    if (limit := chosen_time_limit(options)) is not None and limit < 1:
        raise ValueError(
            f"options has max_execution_time={limit}, and no job runs in under a second. Leave it "
            "out, and each job gets a limit that fits the budget."
        )
    return options.model_copy(deep=True)


def physical_options(options: Any) -> dict[str, Any]:
    """Return the options that can change outcomes, where they differ from their defaults."""
    bookkeeping = {"environment", "max_execution_time", "default_shots", "simulator"}
    return dict(options.model_dump(exclude=bookkeeping, exclude_defaults=True))


def chosen_time_limit(options: Any) -> int | None:
    """Return the user's ``max_execution_time``, from ``options`` or its ``environment``."""
    places = options.max_execution_time, options.environment.max_execution_time
    return next((limit for limit in places if limit is not None), None)


def rep_delay(options: Any, device: BackendV2) -> float:
    """Return the seconds between shots, or raise ``ValueError`` if the device forbids them."""
    chosen = options.execution.rep_delay
    if chosen is None:
        default = getattr(device, "default_rep_delay", None)
        return _REP_DELAY if default is None else float(default)
    if not getattr(device, "dynamic_reprate_enabled", True):
        raise ValueError(
            f"{device.name} has a fixed delay between shots. Leave execution.rep_delay out of "
            "options."
        )
    low, high = getattr(device, "rep_delay_range", None) or (0, math.inf)
    if not (low <= chosen <= high and math.isfinite(chosen)):
        raise ValueError(
            f"options has execution.rep_delay={chosen:g}, and {device.name} takes {low:g} to "
            f"{high:g} seconds. Give a value in that range, or leave it out."
        )
    return float(chosen)


def as_sent(
    circuits: Sequence[QuantumCircuit], options: Any, device: BackendV2, *, timed: bool
) -> tuple[list[QuantumCircuit], int]:
    """Return circuits after the client's twirling and decoupling, to which IBM's limits apply.

    The second value is their encoded size in bytes, including the twirling instructions, or 0 if
    the client changes nothing. Decoupling needs a ``timed`` device: one with gate durations.
    """
    from qiskit_ibm_runtime import Executor
    from qiskit_ibm_runtime.executor_sampler.prepare import prepare
    from qiskit_ibm_runtime.quantum_program.params_converters import (
        QUANTUM_PROGRAM_PARAMS_CONVERTERS,
    )

    decouple, twirling = timed and options.dynamical_decoupling.enable, options.twirling
    if not (decouple or twirling.enable_gates or twirling.enable_measure):
        return list(circuits), 0
    options = options.model_copy(deep=True)
    options.dynamical_decoupling.enable = decouple
    pubs = [(circuit, np.zeros(circuit.num_parameters)) for circuit in circuits]
    try:
        program, settings = prepare(pubs, options, 1, backend=device)
    except Exception as error:  # three libraries take part, each with errors of its own
        raise ValueError(
            f"IBM's client cannot twirl or decouple these circuits ({error}). Turn that off in "
            "options."
        ) from error
    encoded = QUANTUM_PROGRAM_PARAMS_CONVERTERS[Executor._SCHEMA_VERSION].encoder(program, settings)
    return [item.circuit for item in program.items], len(encoded.model_dump_json())


def executions(options: Any, shots: int) -> tuple[int, int]:
    """Return the number of twirled variants of each circuit, and their total shots."""
    from qiskit_ibm_runtime.executor.calculate_twirling_shots import calculate_twirling_shots

    twirling = options.twirling
    if not (twirling.enable_gates or twirling.enable_measure):
        return 1, shots
    variants, each = calculate_twirling_shots(
        shots, twirling.num_randomizations, twirling.shots_per_randomization
    )
    return int(variants), int(variants * each)
