"""Submit, collect and discard jobs, so that an interruption never causes a second submission."""

import time
import uuid
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
from filelock import Timeout

from ..._resources import progress_bar
from .errors import JobError, StoreError, explain
from .identity import digest
from .outcomes import extract_outcomes
from .packing import Packer, PlannedJob
from .plan import HardwarePlan
from .service import Service
from .simulation import simulate_job
from .store import JobRecord, Store

#: How long to wait for the service to list an interrupted submission, or to report a charge.
PATIENCE_SECONDS = 15.0


def reconcile(store: Store, records: Sequence[JobRecord], service: Service) -> None:
    """Ask the service whether interrupted submissions arrived. The store's lock must be held."""
    for record in records:
        try:
            job_id = service.find(record.tag)
            if job_id is None:
                time.sleep(PATIENCE_SECONDS)
                job_id = service.find(record.tag)
        except Exception as error:
            raise JobError(
                f"The service could not be asked whether the job tagged {record.tag} arrived "
                f"({error}). Nothing was submitted. Check the connection and run again.",
                (record.tag,),
            ) from error
        if job_id is None:
            store.write(replace(record, status="unsent", qpu_seconds=0.0))
        else:
            store.write(replace(record, status="submitted", job_id=job_id))


def with_charge(record: JobRecord, service: Service) -> JobRecord:
    """Return the record with the service's final charge, if that is now known."""
    seconds = None if record.job_id is None or record.charged else service.charged(record)
    return record if seconds is None else replace(record, qpu_seconds=seconds, charged=True)


def refreshed(record: JobRecord, service: Service, device: str) -> JobRecord:
    """Return the record updated from the service of ``device``, without writing to the store."""
    if record.status != "submitting" or record.device != device:
        return with_charge(record, service)
    with suppress(Exception):  # its rows may then have to be sent again
        if service.has(record.tag):
            return record
    return replace(record, status="unsent", qpu_seconds=0.0)


def record_charges(store: Store, records: Sequence[JobRecord], service: Service) -> None:
    """Write the service's final charges to the store. The store's lock must be held."""
    for record in records:
        if (latest := with_charge(record, service)) is not record:
            store.write(latest)


def submit(store: Store, plan: HardwarePlan, experiment: str, service: Service) -> None:
    """Send every job, writing its record before and after. The store's lock must be held."""
    first = len(store) + 1
    with service.opened(sum(plan.time_limits)) as session_id:
        for index, job in enumerate(plan.planned_jobs):
            pubs, limit = plan.job_pubs(job), plan.time_limits[index] if plan.time_limits else None
            record = replace(new_record(first + index, plan, job, experiment), limit_seconds=limit)
            if session_id and index:
                record = replace(record, qpu_seconds=0.0, charged=True)
            elif session_id:  # the session is charged as a whole, from its first job on
                record = replace(
                    record,
                    qpu_seconds=plan.qpu_seconds,
                    limit_seconds=plan.limit_seconds,
                    session_id=session_id,
                )
            store.write(record)
            try:
                job_id = service.send(pubs, record.tag, limit)
            except Exception as error:
                raise JobError(
                    f"Submitting the job tagged {record.tag} failed ({type(error).__name__}: "
                    f"{error}). Earlier jobs are kept. Mend the cause and run the same call again: "
                    "it asks the service whether this job arrived, and sends it only if not.",
                    (record.tag,),
                ) from error
            store.write(replace(record, status="submitted", job_id=job_id))


def simulate(
    store: Store, plan: HardwarePlan, experiment: str, packer: Packer, seed: int | None
) -> None:
    """Run every job on this computer. The store's lock must be held."""
    with progress_bar(plan.rows * len(plan.lines), "HardwareBackend", "row") as bar:
        for number, job in enumerate(plan.planned_jobs, len(store) + 1):
            record = replace(new_record(number, plan, job, experiment), simulated=True)
            entropy = None if seed is None else int(digest([experiment, record.rows]), 16)
            bits = simulate_job(packer, job, np.random.default_rng(entropy), bar.update)
            store.write(replace(record, qpu_seconds=0.0))
            store.write_outcomes(record, *bits)
            store.write(replace(record, status="done", job_id=record.tag))


def new_record(number: int, plan: HardwarePlan, job: PlannedJob, experiment: str) -> JobRecord:
    """Return the record of a job that is about to be sent."""
    assert plan.chip is not None
    return JobRecord(
        number=number,
        status="submitting",
        job_id=None,
        tag=f"qrc-{uuid.uuid4().hex[:20]}",
        device=plan.device,
        simulated=False,
        qpu_seconds=job.qpu_seconds,
        qubits=list(plan.qubits),
        experiment=experiment,
        rows=job.keys,
        circuits=plan.chip.per_window,
        calibrated=job.calibrated,
        shots=plan.shots,
        bits=plan.chip.bits,
        rounds=plan.chip.rounds,
        streamed=[group.rows.shape[1] for group in job.groups if plan.streamed],
    )


def collect(
    store: Store,
    records: Sequence[JobRecord],
    connect: Callable[[], Service],
    timeout: float | None,
) -> None:
    """Download and store the jobs' outcomes. If some fail, store the rest and then raise."""
    waiting = [r for r in records if r.status != "done" or not store.has_outcomes(r)]
    if not waiting:
        return
    from qiskit_ibm_runtime.exceptions import RuntimeJobTimeoutError

    service, began, errors = connect(), time.monotonic(), {}

    def seconds_left() -> float | None:
        return None if timeout is None else max(0.0, began + timeout - time.monotonic())

    with progress_bar(len(waiting), "Waiting for the device", "job") as bar:
        for record in waiting:
            left, error = seconds_left(), None
            try:
                # One reader at a time, since a private job's result can be read only once.
                with store.lock(f"job-{record.number:06}", -1 if left is None else left):
                    if not store.has_outcomes(record):
                        with store.reserve_space(record):
                            result = service.result(record.name, seconds_left())
                            store.write_outcomes(record, *extract_outcomes(record, result))
            except Timeout:
                error = RuntimeJobTimeoutError("Another process is waiting for it.")
            except StoreError:
                raise
            except Exception as caught:
                error = caught
            if error is None:
                with store.lock():
                    latest = store.record(record.number)
                    if latest.is_live:
                        store.write(replace(latest, status="done"))
                    record_charges(store, [store.record(record.number)], service)
            else:
                errors[record.name] = error
            bar.update()
    if errors:
        messages = [explain(error, job) for job, error in errors.items()]
        more = [f"{len(messages) - 5} more jobs are in this error's jobs."] * (len(messages) > 5)
        kept = f"The outcomes of the other {len(records) - len(errors)} job(s) are kept."
        message = "\n".join([*messages[:5], *more, kept])
        raise JobError(message, tuple(errors)) from next(iter(errors.values()))


def discard(store: Store, jobs: Sequence[str], connect: Callable[[], Service]) -> None:
    """Mark jobs as discarded, once the service confirms that they will return no outcomes."""
    with store.lock():
        known = {name: r for r in store.records() for name in (r.tag, r.name)}
        for job in jobs:
            if not isinstance(job, str) or job not in known:
                raise ValueError(f"The store has no job {job!r}. jobs() lists those it has.")
        cut_off = [known[job] for job in jobs if known[job].is_live and not known[job].job_id]
        if cut_off:
            reconcile(store, cut_off, connect())
        records = [store.record(known[job].number) for job in jobs]
        records = [r for r in records if r.is_live and not r.simulated]
    for record in records:
        if not store.has_outcomes(record):
            _require_finished(record.name, connect())
            try:
                collect(store, [record], connect, 0)
            except JobError as error:
                if not connect().is_lost(error.__cause__):
                    raise JobError(
                        f"Job {record.name} may still have its outcomes, but they could not be "
                        f"read ({error.__cause__}), so nothing was discarded. Check the connection "
                        "and try again. If they can never be read, first delete the job with "
                        f"service.delete_job({record.name!r}).",
                        (record.name,),
                    ) from error
    with store.lock():
        for record in records:
            if store.has_outcomes(record):
                raise ValueError(f"Job {record.name} has its outcomes in the store, so it is kept.")
        for record in records:
            store.write(replace(store.record(record.number), status="discarded"))


def _require_finished(job: str, service: Service) -> None:
    try:
        pending = service.is_pending(job)
    except Exception as error:
        raise _unreachable(job, error) from error
    if pending:
        raise ValueError(
            f"Job {job} is still queued or running, and its rows would be paid for twice. Wait "
            f"for it, or first cancel it with service.job({job!r}).cancel()."
        )


def _unreachable(job: str, error: BaseException | None) -> JobError:
    return JobError(
        f"The service could not be asked about job {job} ({error}), so nothing was discarded. "
        "Check the connection and try again.",
        (job,),
    )
