"""One call of the hardware backend, from its windows to their features."""

from collections.abc import Sequence
from dataclasses import astuple
from typing import TYPE_CHECKING, Any

from qiskit_aer import AerSimulator

from ..._typing import RealArray
from ...reservoirs import Reservoir
from ..device import DeviceCircuits, DeviceModel, encoding_angles
from ..state import ReservoirState
from . import dispatch
from .errors import BudgetError
from .identity import Windows, describe_noise, describe_reservoir, digest
from .ledger import Ledger
from .options import physical_options, sampler_options
from .outcomes import read_features
from .plan import HardwarePlan
from .store import JobRecord

if TYPE_CHECKING:
    from .backend import HardwareBackend

#: IBM's usual pause between shots, for devices that state none.
_REP_DELAY = 250e-6


def windows_of(
    reservoir: Reservoir,
    histories: Sequence[RealArray],
    rows: Sequence[int],
    states: Sequence[ReservoirState],
    window: int,
) -> Windows:
    """Return the windows of the last ``rows`` inputs of each history."""
    angles = [encoding_angles(reservoir, history) for history in histories]
    return Windows.of(angles, rows, [state.generator for state in states], int(window))


class Work:
    """The last ``rows`` inputs of each history, on one backend."""

    def __init__(
        self,
        backend: "HardwareBackend",
        reservoir: Reservoir,
        histories: Sequence[RealArray],
        rows: Sequence[int],
        states: Sequence[ReservoirState],
    ) -> None:
        self._backend, self._reservoir, self._store = backend, reservoir, backend.open_store()
        self._options = sampler_options(backend.options, backend.shots)
        self.windows = windows_of(reservoir, histories, rows, states, backend.window)
        formula, device = backend.product_formula, backend.device
        description: list[Any] = [
            device.name,
            backend.shots,
            describe_reservoir(reservoir),
            formula and astuple(formula),
            physical_options(self._options),
        ]
        self._seed = backend.seed
        if backend.is_simulated:
            if self._seed is None and isinstance(device, AerSimulator):
                self._seed = device.options.seed_simulator
            description += [self._seed, describe_noise(DeviceModel.of(device))]
        self._experiment = digest(description)

    def plan(self, ledger: Ledger | None = None, min_signal: float = 0.0) -> HardwarePlan:
        """Compile the reservoir, and cut the rows that the store lacks into jobs."""
        backend, device = self._backend, self._backend.attached_device()
        ledger = ledger or self._ledger()
        model = DeviceModel.of(device)
        return HardwarePlan(
            DeviceCircuits(self._reservoir, model, ledger.qubits, backend.product_formula),
            self.windows,
            ledger.missing,
            shots=int(backend.shots),
            options=self._options,
            rep_delay=self._options.execution.rep_delay
            or getattr(device, "default_rep_delay", None)
            or _REP_DELAY,
            calibrate=bool(backend.correct_readout) and not ledger.is_complete,
            spent_seconds=ledger.spent_seconds,
            max_qpu_seconds=backend.budget,
            min_signal=min_signal,
        )

    def submit(self) -> list[JobRecord]:
        """Submit what is missing, and return all the jobs that the rows come from."""
        ledger = self._ledger()
        if ledger.is_complete and all(record.job_id for record in ledger.records):
            return ledger.records
        service = None if self._backend.is_simulated else self._backend._connect()
        # Held from the look at the store to the last record, so that two processes neither submit
        # the same rows nor each spend what is left of the budget.
        with self._store.lock():
            if service is not None:
                name = self._backend.device.name
                ours = [r for r in self._store.records() if r.device == name and not r.simulated]
                dispatch.settle(self._store, ours, service)
                dispatch.reconcile(
                    self._store, [r for r in ours if r.status == "submitting"], service
                )
            ledger = self._ledger()
            if not ledger.is_complete:
                plan = self.plan(ledger, self._backend.min_signal)
                self._check_budget(plan)
                if service is None:
                    dispatch.simulate(self._store, plan, self._experiment, self._seed)
                else:
                    dispatch.submit(self._store, plan, self._experiment, service)
            return self._ledger().records

    def run(self) -> tuple[RealArray, RealArray, tuple[str, ...]]:
        """Return the features, their standard errors, and the ids of their jobs."""
        records, backend = self.submit(), self._backend
        dispatch.collect(self._store, records, backend._connect, backend.timeout)
        features, errors = read_features(
            self._store, records, self.windows.keys, self._reservoir, backend.correct_readout
        )
        return features, errors, tuple(record.name for record in records)

    def _ledger(self) -> Ledger:
        given = self._backend.qubits
        return Ledger.read(
            self._store,
            self._experiment,
            self.windows.keys,
            qubits=None if given is None else list(map(int, given)),
            simulated=self._backend.is_simulated,
            correct=self._backend.correct_readout,
        )

    def _check_budget(self, plan: HardwarePlan) -> None:
        if plan.spent_seconds + plan.qpu_seconds > plan.max_qpu_seconds:
            raise BudgetError(
                f"This run needs about {plan.qpu_seconds:,.1f} QPU seconds, and the store has used "
                f"{plan.spent_seconds:,.1f} of max_qpu_seconds={plan.max_qpu_seconds:g}. Nothing "
                "was submitted. Use fewer rows, shots or virtual nodes, read 'z_zz', which needs "
                f"one setting, or raise max_qpu_seconds.\n{plan!r}"
            )
