"""One call of the hardware backend: look rows up, submit the missing ones and read features."""

import time
from collections.abc import Sequence
from dataclasses import astuple
from functools import cached_property
from typing import Any, Literal, Protocol

from qiskit.providers import BackendV2
from qiskit_aer import AerSimulator

from ..._typing import RealArray
from ...circuits import ProductFormula
from ...reservoirs import Reservoir
from ..device import DeviceModel
from ..device.chip import Chip
from ..device.line import UnusableQubitsError
from ..parts import Division
from . import dispatch
from .dispatch import collect
from .errors import BudgetError
from .identity import describe_noise, describe_reservoir, digest
from .outcomes import read_features
from .packing import Packer
from .plan import Budget, HardwarePlan, StoredRows
from .service import Service, chosen_time_limit, physical_options, sampler_options
from .simulation import stream_overlap
from .store import JobRecord, Store
from .windows import Windows


class RunSettings(Protocol):
    """The members of ``HardwareBackend`` that a run uses. They are documented there."""

    device: BackendV2
    window: int | None
    shots: int
    copies: int
    overlap: int | None
    max_steps: int
    mode: Literal["job", "batch", "session"]
    options: Any
    correct_readout: bool
    qubits: Sequence[int] | None
    product_formula: ProductFormula | None
    min_signal: float
    timeout: float | None
    seed: int | None

    @property
    def is_simulated(self) -> bool: ...

    @property
    def budget(self) -> float: ...

    def attached_device(self) -> BackendV2: ...

    def open_store(self) -> Store: ...

    def _connect(self) -> Service: ...


class HardwareRun:
    """Plans, submits and collects some rows of one reservoir.

    Attributes:
        experiment: A hash of the reservoir, the device, the shots and the options.
        shape: The shape of the features.
    """

    def __init__(self, backend: RunSettings, reservoir: Reservoir, windows: Windows) -> None:
        # Too many features are refused here, before a circuit is built for each node.
        self.shape = len(windows.keys), reservoir.count_features()
        self._backend, self._windows, self._streamed = backend, windows, backend.window is None
        self._division = Division(reservoir, int(backend.copies))
        self._store = backend.open_store()
        self._options = sampler_options(backend.options, backend.shots)
        self._seed = backend.seed
        if self._seed is None and isinstance(backend.device, AerSimulator):
            self._seed = backend.device.options.seed_simulator
        self.experiment = self._name(reservoir)

    def _name(self, reservoir: Reservoir) -> str:
        backend, formula = self._backend, self._backend.product_formula
        description: list[Any] = [
            backend.device.name,
            backend.shots,
            describe_reservoir(reservoir, self._streamed),
            formula and astuple(formula),
            physical_options(self._options),
        ]
        if self._streamed or backend.copies > 1:
            description.append([backend.copies, backend.overlap if self._streamed else None])
        if backend.is_simulated:
            description += [self._seed, describe_noise(DeviceModel.of(backend.device))]
        return digest(description)

    def plan(
        self, earlier: Sequence[JobRecord] = (), *, check_signal: bool = False
    ) -> HardwarePlan:
        """Return what would be submitted now, or after the planned jobs in ``earlier``.

        The service is asked for new charges, and whether interrupted submissions arrived.
        """
        records = self._records()
        if self._service is not None:
            name = self._backend.device.name
            records = [dispatch.refreshed(record, self._service, name) for record in records]
        records += earlier
        stored = self._stored_rows(records)
        try:
            packer = self._packer(stored, self._backend.min_signal if check_signal else 0.0)
        except UnusableQubitsError:
            if not stored.is_complete:
                raise
            packer = None
        return self._plan(stored, packer, records)

    def submit(self) -> list[JobRecord]:
        """Submit what is missing, and return all the jobs that the rows come from."""
        stored, store = self._stored_rows(self._records()), self._store
        if stored.is_complete and all(record.job_id for record in stored.records):
            return stored.records
        service, name = self._service, self._backend.device.name
        # One lock covers the lookup and all submissions, so that two processes cannot submit the
        # same rows, or both spend the remaining budget.
        with store.lock():
            if service is not None:
                sent = [r for r in self._records() if r.device == name]
                dispatch.reconcile(store, [r for r in sent if r.status == "submitting"], service)
            stored = self._stored_rows(self._records())
            if not stored.is_complete:
                packer = self._packer(stored, self._backend.min_signal)
                plan = self._plan_within_budget(stored, packer)
                if service is None:
                    dispatch.simulate(store, plan, self.experiment, packer, self._seed)
                else:
                    dispatch.submit(store, plan, self.experiment, service)
            return self._stored_rows(self._records()).records

    def run(self) -> tuple[RealArray, RealArray, tuple[str, ...]]:
        """Return the features, their standard errors, and the ids of their jobs."""
        records, backend = self.submit(), self._backend
        collect(self._store, records, backend._connect, backend.timeout)
        return *self._read(records), tuple(record.name for record in records)

    def stored_features(self) -> tuple[RealArray, RealArray] | None:
        """Return the features and their standard errors, if all are on disk."""
        stored = self._stored_rows(self._records())
        on_disk = stored.is_complete and all(map(self._store.has_outcomes, stored.records))
        return self._read(stored.records) if on_disk else None

    def stored_qubits(self) -> list[int] | None:
        """Return the requested qubits, or else those on which the store ran this experiment."""
        return self._stored_rows(self._records()).qubits

    def _read(self, records: list[JobRecord]) -> tuple[RealArray, RealArray]:
        correct = self._backend.correct_readout
        return read_features(self._store, records, self._windows.keys, self._division, correct)

    @cached_property
    def _service(self) -> Service | None:
        return None if self._backend.is_simulated else self._backend._connect()

    def _records(self) -> list[JobRecord]:
        """Return the jobs that share the budget: simulated and real ones are kept apart."""
        simulated = self._backend.is_simulated
        return [record for record in self._store.records() if record.simulated == simulated]

    def _stored_rows(self, records: list[JobRecord]) -> StoredRows:
        given = self._backend.qubits
        return StoredRows.read(
            self._store,
            records,
            self.experiment,
            self._windows.keys,
            qubits=None if given is None else list(map(int, given)),
            correct=self._backend.correct_readout,
        )

    def _parts_stored_separately(self) -> bool:
        """Whether the store ran each part as its own experiment, as formats 1 and 2 did."""
        if len(parts := self._division.parts) == 1:
            return False
        earlier = {r.experiment for r in self._records() if r.is_live and not r.bits}
        return bool(earlier) and earlier.issuperset(map(self._name, parts))

    def _packer(self, stored: StoredRows, min_signal: float) -> Packer:
        backend, device = self._backend, self._backend.attached_device()
        model, formula = DeviceModel.of(device), backend.product_formula
        if self._parts_stored_separately():
            raise ValueError(
                "The store has measured these reservoirs one by one, and side by side they would "
                "be paid for again. To go on with that work, open the fitted model with qrc.load, "
                "or fit a FeatureUnion of a ReservoirTransformer for each. Or use a new store=."
            )
        return Packer(
            Chip(self._division, model, stored.qubits, formula, self._streamed),
            self._windows,
            device,
            shots=int(backend.shots),
            options=self._options,
            min_signal=min_signal,
            max_steps=int(backend.max_steps),
        )

    def _plan(
        self, stored: StoredRows, packer: Packer | None, records: list[JobRecord]
    ) -> HardwarePlan:
        # A simulator uses IBM's time limits too, so that its plans hold on a real device.
        backend, enforced = (
            self._backend,
            self._service is None or self._service.enforces_time_limits,
        )
        budget = Budget(
            backend.budget,
            records,
            enforced=enforced,
            session=enforced and backend.mode == "session",
            chosen_limit=chosen_time_limit(self._options),
        )
        overlap = backend.overlap if self._streamed else None
        if self._streamed and overlap is None:
            overlap = 0 if packer is None else stream_overlap(packer, stored.missing)
        settings: Any = {"correct": bool(backend.correct_readout), "overlap": overlap}
        return HardwarePlan(backend.device.name, stored, budget, packer, **settings)

    def _plan_within_budget(self, stored: StoredRows, packer: Packer) -> HardwarePlan:
        """Return the plan, or raise ``BudgetError``. The store's lock must be held."""
        for may_wait in (True, False):
            if self._service is not None:
                dispatch.record_charges(self._store, self._records(), self._service)
            records = self._records()
            plan = self._plan(stored, packer, records)
            if plan.within_budget:
                return plan
            if plan.time_limit_fault:
                raise BudgetError(
                    f"Nothing was submitted: {plan.time_limit_fault}. A job that is stopped is "
                    "charged and returns nothing. Raise max_execution_time or leave it out, or use "
                    f"fewer rows or shots in a call.\n{plan!r}"
                )
            # Charges are reported shortly after results, so waiting may free reserved seconds.
            if not (may_wait and any(r.held_seconds and r.status == "done" for r in records)):
                break
            time.sleep(dispatch.PATIENCE_SECONDS)
        held = (
            f" Of that, {plan.held_seconds:,.0f} s are held for jobs that are not yet billed, and "
            "what they do not use comes free then."
        )
        raise BudgetError(
            f"This run can take {plan.limit_seconds:,.1f} QPU seconds, and the store has used "
            f"{plan.spent_seconds:,.1f} of max_qpu_seconds={plan.max_qpu_seconds:g}."
            f"{held if plan.held_seconds else ''} Nothing was submitted. Use fewer rows, shots or "
            "virtual nodes, stream a 'measured' reservoir, or raise max_qpu_seconds. A fitted "
            "estimator has its own copy of the backend: call "
            "model.backend_.set_params(max_qpu_seconds=...)."
            f"\n{plan!r}"
        )
