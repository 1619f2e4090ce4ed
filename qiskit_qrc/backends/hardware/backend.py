"""The backend that runs a reservoir's circuits on a quantum device."""

import math
import os
from collections.abc import Callable, Sequence
from copy import deepcopy
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self, cast, overload

import numpy as np
from numpy.typing import ArrayLike
from qiskit.providers import BackendV2
from sklearn.base import BaseEstimator

from ..._checks import check_integer, check_real
from ..._sklearn import warn
from ..._typing import RealArray
from ...circuits import ProductFormula
from ...reservoirs import Reservoir
from ..base import Backend, check_reservoir
from ..device import check_compilation, check_runs_on_a_device
from ..device.compilation import has_own_measurements
from ..device.model import check_device
from ..direct import DirectBackend
from ..state import ReservoirResult, ReservoirState
from ..stream import Stream
from .dispatch import discard
from .errors import DetachedError, StoreError, stop_search_on_error
from .experiment import DRY_RUN, DryRun, ExperimentPlan, check_not_planning, plan_experiment
from .outcomes import HardwareResult
from .plan import HardwarePlan
from .run import HardwareRun
from .service import DetachedDevice, Service, is_simulator, sampler_options, service_for
from .store import JobRecord, Scratch, Store
from .windows import MAX_HISTORY, Windows

if TYPE_CHECKING:
    from qiskit_ibm_runtime.options_models import SamplerOptions


class HardwareBackend(Backend):
    """Runs a reservoir on a quantum device, or on a local simulation of one.

    A reservoir with ``observables="measured"`` is *streamed*: one long circuit gives a row of
    features at every step. Any other is *rewound*: each row is a separate circuit on the last
    ``window`` inputs, which costs far more. The parts of a ``ParallelReservoir`` run at the same
    time, each on its own *line* of coupled qubits. Parts that do not fit run in further circuits.

    Every job and its outcomes are saved in ``store``. Rows that are stored or queued are never
    submitted again, so an interrupted call is resumed by repeating it. A pickle omits a real
    device, which holds the account's token: see :meth:`attach`.

    Args:
        device: A ``BackendV2``. Fake devices and Aer run locally, with their noise.
        window: The number of inputs in each row's circuit, or ``None`` to stream. ``"auto"``
            streams a ``"measured"`` reservoir, and is 6 for any other.
        shots: The shots of each circuit. Each Pauli string is estimated from one circuit.
        store: The folder for jobs and outcomes. Required on a real device; otherwise ``None``
            uses a temporary folder.
        max_qpu_seconds: The budget for all jobs in the store, enforced through IBM's time limit
            on each job. ``None`` is 300 on a real device, and unlimited on a simulator. After an
            estimator's ``fit``, change it on the fitted copy, ``model.backend_``.
        mode: IBM's execution mode. A batch or session spans the jobs of one call.
        options: The runtime's ``SamplerOptions``, or a dict of them. Simulators check and price
            them, but do not apply them.
        correct_readout: Whether to invert each qubit's readout error, which two extra circuits in
            each job measure. Corrected features may fall slightly outside [-1, 1].
        qubits: The device qubit for each reservoir qubit, part by part and then copy by copy. To
            put a ``StreamingReservoir`` on the line 10-11-12-13, pass ``[10, 12, 11, 13]``.
            ``None`` picks the lines with the lowest error, and reuses them in this store.
        copies: The number of lines that run each part. Their features are averaged, which
            multiplies the shots at no cost while the chip has room.
        overlap: The number of earlier inputs that a streamed circuit repeats before its first
            row, to restore the memory. ``None`` derives it from how fast the noisy reservoir
            forgets. A rehearsal does not show the error of too short an overlap.
        max_steps: The maximum number of steps in a streamed circuit. IBM states no limit, and
            published runs reach about 1000.
        product_formula: Approximates Hamiltonian evolution; ``None`` is exact.
        min_signal: A run is refused if its ``plan.signal`` is lower, as it would return noise.
        timeout: The seconds to wait for jobs before raising ``JobError``. The jobs keep running.
            ``None`` waits without limit.
        seed: Seeds a simulator's shots.

    Examples:
        >>> import qiskit_qrc as qrc
        >>> from qiskit_ibm_runtime.fake_provider import FakeManilaV2
        >>> hardware = qrc.HardwareBackend(FakeManilaV2(), shots=256, seed=0)
        >>> reservoir, inputs = qrc.StreamingReservoir(2, 1, layers=2), [0.2, 0.7, 0.4]
        >>> hardware.plan(reservoir, inputs).rows
        3
        >>> hardware.run(reservoir, inputs).features.shape
        (3, 1)
        >>> hardware.plan(reservoir, inputs).rows  # all are in the store now
        0
    """

    shots: int
    copies: int = 1
    overlap: int | None = None
    max_steps: int = 1000
    _dry_run: DryRun | None = None
    adjustable = Backend.adjustable.union(
        {"store", "max_qpu_seconds", "mode", "options", "min_signal", "timeout", "max_steps"}
    )

    def __init__(
        self,
        device: BackendV2,
        window: int | Literal["auto"] | None = "auto",
        shots: int = 4096,
        *,
        store: str | os.PathLike[str] | None = None,
        max_qpu_seconds: float | None = None,
        mode: Literal["job", "batch", "session"] = "job",
        options: "SamplerOptions | dict[str, Any] | None" = None,
        correct_readout: bool = False,
        qubits: Sequence[int] | None = None,
        copies: int = 1,
        overlap: int | None = None,
        max_steps: int = 1000,
        product_formula: ProductFormula | None = None,
        min_signal: float = 0.05,
        timeout: float | None = None,
        seed: int | None = None,
    ) -> None:
        self.device = device
        self.window = cast(int | None, window)
        self.shots = shots
        self.store = store
        self.max_qpu_seconds = max_qpu_seconds
        self.mode = mode
        self.options = options
        self.correct_readout = correct_readout
        self.qubits = qubits
        self.copies = copies
        self.overlap = overlap
        self.max_steps = max_steps
        self.product_formula = product_formula
        self.min_signal = min_signal
        self.timeout = timeout
        self.seed = seed
        self.validate()

    @overload
    def plan(
        self, reservoir: Reservoir, inputs: ArrayLike, *, state: ReservoirState | None = None
    ) -> HardwarePlan: ...

    @overload
    def plan(
        self,
        reservoir: BaseEstimator,
        inputs: ArrayLike | None = None,
        y: ArrayLike | None = None,
        *,
        test: ArrayLike | None = None,
        horizon: int | None = None,
        interval: bool = False,
        then: Callable[[Any], object] | None = None,
    ) -> ExperimentPlan: ...

    def plan(
        self,
        reservoir: Reservoir | BaseEstimator,
        inputs: ArrayLike | None = None,
        y: ArrayLike | None = None,
        *,
        state: ReservoirState | None = None,
        test: ArrayLike | None = None,
        horizon: int | None = None,
        interval: bool = False,
        then: Callable[[Any], object] | None = None,
    ) -> HardwarePlan | ExperimentPlan:
        """Estimate the cost of a run, or of an estimator's calls. Nothing is sent or written.

        Args:
            reservoir: A reservoir, to price what :meth:`run` would submit now. Or an estimator or
                ``Pipeline``, to price its ``fit`` on this backend and the calls given below. If it
                has a ``HardwareBackend`` with other settings, a warning names them.
            inputs: The reservoir's series, or the estimator's training rows. Omit them for an
                estimator that is already fitted on a device; its own ``backend_`` is then used.
            y: The training targets, which do not affect the price. In a search, the refit is
                priced for an arbitrary candidate, and the real winner may cost more.
            state: As in :meth:`run`, for a reservoir.
            test: Rows to predict, score or transform after the fit.
            horizon: Adds ``forecast(horizon)``.
            interval: Whether to add ``forecast_interval(horizon)``.
            then: A function that makes any further calls on the fitted copy that it receives,
                such as ``lambda model: model.backtest(later)``.

        Returns:
            A ``HardwarePlan`` for a reservoir, or an ``ExperimentPlan`` for an estimator.

        Examples:
            >>> import numpy as np
            >>> import qiskit_qrc as qrc
            >>> from qiskit_ibm_runtime.fake_provider import FakeManilaV2
            >>> hardware = qrc.HardwareBackend(FakeManilaV2(), shots=1024, max_qpu_seconds=60)
            >>> model = qrc.ReservoirRegressor(qrc.StreamingReservoir(2, 1, layers=2))
            >>> X = np.random.default_rng(0).random((100, 1))
            >>> plan = hardware.plan(model, X[:80], test=X[80:])
            >>> plan.rows, plan.jobs, plan.within_budget
            (100, 2, True)
        """
        calls: dict[str, Callable[[Any], object]] = {}
        if test is not None:
            name = next((n for n in ("predict", "transform") if hasattr(reservoir, n)), "score")
            calls["test"] = lambda model: getattr(model, name)(test)
        if horizon is not None:
            calls["forecast"] = lambda model: model.forecast(horizon)
        if interval:
            steps = check_integer("With interval=True, horizon", horizon)
            calls["forecast_interval"] = lambda model: model.forecast_interval(steps)
        if then is not None:
            calls["then"] = then
        is_model = isinstance(reservoir, BaseEstimator) and hasattr(reservoir, "fit")
        if (state is not None) if is_model else (calls or y is not None):
            raise ValueError(
                "state= goes with a reservoir; y, test, horizon, interval and then go with an "
                "estimator."
            )
        if not is_model:
            return self._prepare_run(reservoir, inputs, state).plan()
        self.validate()
        if inputs is None and not calls:
            raise ValueError("There is nothing to plan: pass training rows, test= or horizon=.")
        if horizon is not None and not hasattr(reservoir, "forecast"):
            raise ValueError("horizon= needs a ReservoirForecaster. For other models, pass test=.")
        plan = plan_experiment(self, reservoir, inputs, y, calls)
        # A zero budget approves no job. ``tune`` uses one to price other numbers of shots.
        if inputs is not None and self.budget:
            self._warn_of_other_settings(reservoir)
        return plan

    def submit(
        self, reservoir: Reservoir, inputs: ArrayLike, *, state: ReservoirState | None = None
    ) -> list[str]:
        """Submit what :meth:`run` would, without waiting. Call :meth:`run` later for the result.

        The arguments are those of :meth:`run`. Do not pass an estimator's ``X``: the estimator
        scales its inputs, and so needs other rows. Fit it with ``timeout=0`` instead.

        Returns:
            The ids of all jobs that hold rows of the series, including earlier ones.
        """
        check_not_planning()
        return [record.name for record in self._prepare_run(reservoir, inputs, state).submit()]

    def run(
        self, reservoir: Reservoir, inputs: ArrayLike, *, state: ReservoirState | None = None
    ) -> HardwareResult:
        """Submit the rows that the store lacks, wait, and return features and standard errors.

        Args:
            reservoir: The reservoir.
            inputs: Shape ``(steps,)`` or ``(steps, channels)``. They are not rescaled.
            state: The ``state`` of an earlier result, to continue its series.

        Raises:
            BudgetError: The run would exceed ``max_qpu_seconds``, or a job would exceed the
                ``max_execution_time`` in ``options``. Nothing was submitted.
            JobError: A job is unfinished or returned no outcomes. All others are stored.
            StoreError: A file of the store is damaged, or cannot be written.
            SearchStoppedError: One of these arose where scikit-learn would have scored it NaN.
        """
        return cast(HardwareResult, super().run(reservoir, inputs, state=state))

    def rehearsal(
        self, seed: int | None = None, *, reservoir: Reservoir | None = None
    ) -> DirectBackend:
        """Return a fast simulator with this backend's device noise, window, shots and qubits.

        It submits nothing. It omits crosstalk, drift and reset errors.

        Args:
            seed: Seeds its shots. ``None`` uses this backend's seed.
            reservoir: If the store has run this reservoir, simulate the lines that it ran on.
                Otherwise the lines are those that a first run would pick today.

        Examples:
            >>> import qiskit_qrc as qrc
            >>> from qiskit_ibm_runtime.fake_provider import FakeManilaV2
            >>> rehearsal = qrc.HardwareBackend(FakeManilaV2(), shots=256).rehearsal(seed=0)
            >>> rehearsal.run(qrc.StreamingReservoir(2, 1, layers=2), [0.2, 0.7]).features.shape
            (2, 1)
        """
        self.validate()
        if self.correct_readout:
            raise ValueError(
                "A rehearsal cannot correct the readout, which needs single shots. Rehearse with "
                "HardwareBackend(AerSimulator.from_backend(device), correct_readout=True)."
            )
        qubits = self.qubits
        if reservoir is not None:
            check_reservoir(reservoir)
            any_input = np.clip([0.5], *reservoir.input_domain)
            qubits = self._prepare_run(reservoir, any_input, None).stored_qubits()
        return DirectBackend.from_device(
            self.attached_device(),
            shots=self.shots,
            seed=self.seed if seed is None else seed,
            window=self.window,
            qubits=qubits,
            copies=self.copies,
            product_formula=self.product_formula,
        )

    def jobs(self) -> list[JobRecord]:
        """Return the store's record of every job, oldest first."""
        return self.open_store().records()

    def discard(self, *jobs: str) -> None:
        """Mark failed jobs as discarded, so that the next run submits their rows again.

        The service must confirm that each job failed, was cancelled, has an empty result or does
        not exist. Their cost still counts against the budget.

        Args:
            *jobs: Job ids or tags, as in ``JobError.jobs``.

        Raises:
            ValueError: A job is unknown, still queued or running, or has outcomes.
            JobError: The service could not confirm that a job is lost.
        """
        check_not_planning()
        discard(self.open_store(), jobs, self._connect)

    def attach(self, device: BackendV2) -> Self:
        """Reconnect an unpickled backend to its device, as in ``model.backend_.attach(device)``.

        Args:
            device: The device, with the same name as the original.
        """
        check_device(device)
        if device.name != self.device.name:
            raise ValueError(f"This backend ran on {self.device.name}, got {device.name}.")
        self.device = device
        return self

    def settled_state(self, reservoir: Reservoir, value: Any) -> ReservoirState:
        """Return the state after a long constant input, or ``|0…0>`` for a stream.

        A streamed row's key covers hundreds of earlier inputs. If those included the mean training
        input, a change in that mean would invalidate hundreds of stored rows.
        """
        state = super().settled_state(reservoir, value)
        return state if self.for_reservoir(reservoir).window else ReservoirState()

    def check_can_run(self, reservoir: Reservoir) -> None:
        """Raise ``ValueError``, with the reason, if a device cannot run the reservoir."""
        super().check_can_run(reservoir)
        check_runs_on_a_device(reservoir)
        if self.window is None and not reservoir.is_measured:
            raise ValueError(
                "A device can stream only observables='measured', since reading anything else "
                "would disturb the memory. Set that, or give a window=."
            )
        own_bits = reservoir.is_measured and has_own_measurements(reservoir, self.window is None)
        if own_bits and self.correct_readout:
            raise ValueError(
                "correct_readout does not apply to a step's own measurements. Leave it out: a "
                "readout that is trained on the device absorbs their errors."
            )

    def validate(self) -> None:
        """Raise ``ValueError`` if a setting is out of range."""
        super().validate()
        check_integer("copies", self.copies)
        check_integer("max_steps", self.max_steps)
        if self.overlap is not None and check_integer("overlap", self.overlap, 0) >= MAX_HISTORY:
            raise ValueError(f"overlap must be below {MAX_HISTORY} steps, got {self.overlap}.")
        sampler_options(self.options, check_integer("shots", self.shots))
        check_compilation(self.qubits, self.product_formula)
        check_real("min_signal", self.min_signal, 0)
        if not isinstance(self.device, DetachedDevice):
            check_device(self.device)
        for name, value in (("max_qpu_seconds", self.max_qpu_seconds), ("timeout", self.timeout)):
            if value is not None:
                check_real(name, value, 0, allow_infinity=name != "timeout")
        if self.seed is not None:
            check_integer("seed", self.seed, 0)
        if self.mode not in ("job", "batch", "session"):
            raise ValueError(f"mode must be 'job', 'batch' or 'session', got {self.mode!r}.")
        if self.correct_readout not in (True, False):
            raise ValueError(f"correct_readout must be a bool, got {self.correct_readout!r}.")
        if self.store is None and not self.is_simulated:
            raise ValueError(
                f"{self.device.name} is a real device, so store= is required: a folder for this "
                "experiment, such as 'runs/laser', where jobs and their outcomes are kept."
            )

    @property
    def is_simulated(self) -> bool:
        """Whether the device runs on this computer."""
        return is_simulator(self.device)

    @property
    def budget(self) -> float:
        """The budget in QPU seconds: ``max_qpu_seconds``, or its default if that is ``None``."""
        if self.max_qpu_seconds is None:
            return math.inf if self.is_simulated else 300.0
        return float(self.max_qpu_seconds)

    def attached_device(self) -> BackendV2:
        """Return the device, or raise ``ValueError`` if unpickling has left it out."""
        if isinstance(self.device, DetachedDevice):
            raise DetachedError(
                f"This needs {self.device.name}, and a pickle leaves the device out because it "
                "holds your token. Call attach(device) on the backend, which for a fitted "
                "estimator is model.backend_. In a parallel search, use n_jobs=1 or threads."
            )
        return self.device

    def open_store(self) -> Store:
        """Return the store. A temporary one lasts as long as this backend or a copy of it."""
        store = Store(self._folder or self._scratch.folder)
        if self._pickled_jobs and len(store) < self._pickled_jobs:
            raise StoreError(
                f"{store.folder} had {self._pickled_jobs} job(s) when this backend was pickled, "
                f"and has {len(store)}. Nothing was submitted. Say where the store is now, with "
                "set_params(store=...) on the backend; a fitted estimator's is model.backend_."
            )
        return store

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "store":
            if value is not None and not (isinstance(value, str | os.PathLike) and str(value)):
                raise ValueError(f"store must be the path of a folder, got {value!r}.")
            # Resolved now: after a chdir, a relative path would name an empty store.
            self._folder = None if value is None else Path(value).expanduser().absolute()
            self._scratch: Any = Scratch() if value is None else None
            self._pickled_jobs = 0
        super().__setattr__(name, value)

    def __deepcopy__(self, memo: dict[Any, Any] | None = None) -> Self:
        copy = object.__new__(type(self))
        copy.__dict__.update(
            self.__dict__, options=deepcopy(self.options), qubits=deepcopy(self.qubits)
        )
        if memo and DRY_RUN in memo:
            copy._dry_run, memo[DRY_RUN, "joined"] = memo[DRY_RUN], True
        return copy

    __copy__ = __sklearn_clone__ = __deepcopy__

    def __getstate__(self) -> dict[str, Any]:
        state = {**super().__getstate__(), "_scratch": None}
        if not self.is_simulated:
            jobs = len(Store(self._folder)) if self._folder else 0
            state["device"] = DetachedDevice(self.device.name)
            state["_pickled_jobs"] = max(jobs, self._pickled_jobs)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if self.store is None:
            self._scratch = Scratch()

    @property
    def _reach(self) -> int:
        return int(self.window or MAX_HISTORY)

    def _division(self, reservoir: Reservoir) -> None:
        """Return ``None``: all parts share the same circuits, so they are not run separately."""

    def _forgetting_steps(self, reservoir: Reservoir, inputs: RealArray) -> int:
        """Bound the memory length by the noiseless one, since a pickle has no device to ask."""
        if self.overlap is not None:
            return min(self.overlap, len(inputs))
        shares = zip(reservoir.parts, reservoir.split(inputs), strict=True)
        return max(DirectBackend()._forgetting_steps(*share) for share in shares)

    def _price_settings(self) -> dict[str, Any]:
        """Return the settings that decide what a run costs, and whether it fits the budget."""
        settings = self.get_params(deep=False)
        del settings["seed"], settings["timeout"], settings["min_signal"]
        resolved = {"device": self.device.name, "store": self._folder}
        return {**settings, **resolved, "max_qpu_seconds": self.budget}

    def _warn_of_other_settings(self, model: Any) -> None:
        """Warn if the model's own ``fit`` would not run with the settings that were priced."""
        own = [each for each in model.get_params().values() if isinstance(each, HardwareBackend)]
        priced = self._price_settings()
        differences = {
            f"{name}={value} (planned: {priced[name]})": None
            for backend in own
            for name, value in backend._price_settings().items()
            if name in priced and not np.array_equal(value, priced[name])
        }
        if differences:
            warn(
                f"This plan is not for the model's own backend, which has {', '.join(differences)}."
                " To price what model.fit would spend, call model.backend.plan(model, ...)."
            )

    def _connect(self) -> Service:
        options = sampler_options(self.options, self.shots)
        return service_for(self.attached_device(), self.mode, options)

    def _prepare_run(
        self, reservoir: Reservoir, inputs: Any, state: ReservoirState | None
    ) -> HardwareRun:
        (backend, start), inputs = self._begin(reservoir, state), reservoir.check_inputs(inputs)
        return HardwareRun(backend, reservoir, backend._windows(reservoir, [inputs], [start])[0])

    def _rewind(
        self, reservoir: Reservoir, inputs: RealArray, state: ReservoirState
    ) -> ReservoirState:
        return self._windows(reservoir, [inputs], [state])[1][0]

    def _windows(
        self, reservoir: Reservoir, series: list[RealArray], states: list[ReservoirState]
    ) -> tuple[Windows, list[ReservoirState]]:
        """Return the rows of these series, and the state after each series."""
        histories = list(map(self._with_recent, series, states))
        windows = Windows.of(
            reservoir, histories, list(map(len, series)), states, self.window and int(self.window)
        )
        return windows, list(map(self._rewound, histories, windows.generators))

    def _run(
        self, reservoir: Reservoir, inputs: RealArray, state: ReservoirState
    ) -> ReservoirResult:
        return self._run_together(reservoir, [inputs], [state])[0]

    def _run_batch(
        self, reservoir: Reservoir, series: list[RealArray], state: ReservoirState
    ) -> list[ReservoirResult]:
        return self._run_together(reservoir, series, [state] * len(series))

    def _stream(self, reservoir: Reservoir, states: list[ReservoirState]) -> Stream:
        return _HardwareStream(
            partial(self._run_together, reservoir, closed_loop=True), reservoir, states
        )

    def _run_together(
        self,
        reservoir: Reservoir,
        series: list[RealArray],
        states: list[ReservoirState],
        closed_loop: bool = False,
    ) -> list[ReservoirResult]:
        windows, ends = self._windows(reservoir, series, states)
        names = reservoir.feature_names  # may raise, so read it before spending anything
        with stop_search_on_error():
            run = HardwareRun(self, reservoir, windows)
            if self._dry_run is None:
                check_not_planning()
                features, errors, jobs = run.run()
            else:
                (features, errors), jobs = self._dry_run.run(run, closed_loop), ()
        cuts = np.cumsum(list(map(len, series)))[:-1]
        parts = zip(np.split(features, cuts), ends, np.split(errors, cuts), strict=True)
        return [HardwareResult(values, names, end, error, jobs) for values, end, error in parts]


class _HardwareStream(Stream):
    """Advances several series by one step, in a single job."""

    def __init__(self, together: Any, reservoir: Reservoir, states: list[ReservoirState]) -> None:
        self._together, self._reservoir, self._states = together, reservoir, states

    def advance(self, rows: RealArray) -> RealArray:
        """Do :meth:`step` for rows ``(series, num_inputs)`` that are known to be encodable."""
        results = self._together(list(rows[:, None]), self._states)
        self._states = [result.state for result in results]
        return np.concatenate([result.features for result in results])
