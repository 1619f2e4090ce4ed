"""From a plan to submitted jobs, such that no interruption pays for a job twice."""

import time
import uuid
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..._resources import progress_bar
from .errors import JobError
from .identity import digest
from .outcomes import ordered_bits
from .packing import PlannedJob
from .plan import HardwarePlan
from .service import Service
from .simulation import Simulation
from .store import JobRecord, Store

#: How long the service gets to list a job whose submission was cut off, or to report a charge.
PATIENCE_SECONDS = 15.0


def reconcile(store: Store, records: Sequence[JobRecord], service: Service) -> None:
    """Learn whether submissions that were cut off had arrived. The store's lock must be held."""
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
    """Return the record with what the service has charged, if that has become known."""
    seconds = None if record.job_id is None or record.charged else service.charged(record)
    return record if seconds is None else replace(record, qpu_seconds=seconds, charged=True)


def settle(store: Store, records: Sequence[JobRecord], service: Service) -> None:
    """Record what the service has charged. The store's lock must be held."""
    for record in records:
        if (latest := with_charge(record, service)) is not record:
            store.write(latest)


def submit(store: Store, plan: HardwarePlan, experiment: str, service: Service) -> None:
    """Send every job, with a record before and after. The store's lock must be held."""
    first = len(store) + 1
    with service.opened(sum(plan.time_limits)) as session_id:
        for index, job in enumerate(plan.planned_jobs):
            pubs, limit = plan.job_pubs(job), plan.time_limits[index] if plan.time_limits else None
            record = replace(_new_record(first + index, plan, job, experiment), limit_seconds=limit)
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
    store: Store, plan: HardwarePlan, experiment: str, simulation: Simulation, seed: int | None
) -> None:
    """Run every job on this computer. The store's lock must be held."""
    with progress_bar(plan.circuits, "HardwareBackend", "circuit") as bar:
        for number, job in enumerate(plan.planned_jobs, len(store) + 1):
            record = replace(_new_record(number, plan, job, experiment), simulated=True)
            entropy = None if seed is None else int(digest([experiment, record.rows]), 16)
            result = simulation.run(plan.job_pubs(job), np.random.default_rng(entropy), bar.update)
            store.write(replace(record, qpu_seconds=0.0))
            store.write_outcomes(record, *ordered_bits(record, result))
            store.write(replace(record, status="done", job_id=record.tag))


def _new_record(number: int, plan: HardwarePlan, job: PlannedJob, experiment: str) -> JobRecord:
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
        circuits=plan.settings * plan.virtual_nodes,
        calibrated=job.calibrated,
        shots=plan.shots,
    )
