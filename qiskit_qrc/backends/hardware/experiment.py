"""Estimate the cost of an estimator's calls, by a dry run that submits nothing."""

import math
import warnings
from collections.abc import Callable
from contextvars import ContextVar
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any, NoReturn

import numpy as np
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.pipeline import FeatureUnion

from ..._typing import RealArray
from .dispatch import new_record
from .plan import HardwarePlan
from .run import HardwareRun
from .store import JobRecord

#: A ``DryRun`` under this key in ``deepcopy``'s memo is attached to each copied hardware backend.
DRY_RUN = "dry run"
_planning: "ContextVar[bool]" = ContextVar("planning", default=False)


@dataclass(frozen=True)
class ExperimentPlan:
    """The cost of an estimator's calls on a device, from ``HardwareBackend.plan``.

    Print it for a table of rows, jobs and QPU seconds.

    Attributes:
        stages: Maps each call, such as ``"fit"``, to the plans of the device runs that it makes.

    Examples:
        >>> import numpy as np
        >>> import qiskit_qrc as qrc
        >>> from qiskit_ibm_runtime.fake_provider import FakeManilaV2
        >>> model = qrc.ReservoirRegressor(qrc.StreamingReservoir(2, 1, layers=2))
        >>> X = np.random.default_rng(0).random((100, 1))
        >>> plan = qrc.HardwareBackend(FakeManilaV2()).plan(model, X[:80], test=X[80:])
        >>> {call: sum(run.rows for run in runs) for call, runs in plan.stages.items()}
        {'fit': 80, 'test': 20}
    """

    stages: dict[str, list[HardwarePlan]]

    @property
    def plans(self) -> list[HardwarePlan]:
        """The plans of all stages."""
        return [plan for plans in self.stages.values() for plan in plans]

    @property
    def rows(self) -> int:
        """The number of rows to measure."""
        return sum(plan.rows for plan in self.plans)

    @property
    def jobs(self) -> int:
        """The number of jobs."""
        return sum(plan.jobs for plan in self.plans)

    @property
    def qpu_seconds(self) -> float:
        """The estimated total charge."""
        return sum(plan.qpu_seconds for plan in self.plans)

    @property
    def within_budget(self) -> bool:
        """Whether every call fits the budget, if the earlier ones are billed as estimated."""
        return all(plan.within_budget for plan in self.plans)

    def __repr__(self) -> str:
        lines = [f"{'':<18}{'rows':>8}{'jobs':>6}{'QPU seconds':>13}"]
        for name, plans in [*self.stages.items(), ("in all", self.plans)]:
            own = ExperimentPlan({name: plans})
            fault = "" if own.within_budget else "  does not fit"
            lines.append(f"{name:<18}{own.rows:>8,}{own.jobs:>6,}{own.qpu_seconds:>13,.1f}{fault}")
        for first in self.plans[:1]:
            used = f"{first.spent_seconds:,.1f} of {first.max_qpu_seconds:g}"
            lines.append(f"on {first.device}, whose store has used {used} QPU seconds")
        refused = [plan for plan in self.plans if not plan.within_budget]
        needed = max((plan.spent_seconds + plan.limit_seconds for plan in refused), default=0)
        if refused and needed > refused[0].max_qpu_seconds:
            lines.append(f"The jobs' time limits need max_qpu_seconds={math.ceil(needed)} or more.")
        faults = [plan.time_limit_fault for plan in refused if plan.time_limit_fault]
        lines += [f"Raise max_execution_time: {fault}." for fault in faults[:1]]
        return "\n".join(lines)


class DryRun:
    """Replaces the device during planning: records each run's plan and returns random features.

    Stored rows are returned as they are, so that calls which depend on them are priced exactly.
    """

    def __init__(self) -> None:
        self.plans: list[HardwarePlan] = []
        self.is_open = True
        self._records: list[JobRecord] = []
        self._rng = np.random.default_rng(0)

    def run(self, run: HardwareRun, closed_loop: bool) -> tuple[RealArray, RealArray]:
        """Plan a run after the earlier ones, and return features and errors of the right shape.

        Args:
            run: The run.
            closed_loop: Whether its inputs may depend on random features. The real inputs would
                differ, so later runs must not count these rows as stored.
        """
        if not self.is_open:
            raise ValueError("This copy was fitted on a plan's made-up features. Use the original.")
        self.plans.append(plan := run.plan(self._records, check_signal=True))
        for job in plan.planned_jobs:
            record = new_record(-1 - len(self._records), plan, job, run.experiment)
            rows = [] if closed_loop else record.rows
            self._records.append(replace(record, status="done", charged=True, rows=rows))
        if (stored := run.stored_features()) is not None:
            return stored
        return self._rng.uniform(-0.5, 0.5, run.shape), np.ones(run.shape)

    def __reduce__(self) -> NoReturn:
        raise ValueError("A plan counts the runs of this process only. Plan with n_jobs=1.")


def check_not_planning() -> None:
    """Raise ``ValueError`` during a dry run, in which nothing may be submitted or written."""
    if _planning.get():
        raise ValueError(
            "A plan submits nothing, and can price only the copy of the model that it makes. In "
            "then=, call the model that you are given, with the backend that it has."
        )


def plan_experiment(
    backend: BaseEstimator, model: Any, X: Any, y: Any, calls: dict[str, Callable[[Any], object]]
) -> ExperimentPlan:
    """Return the plan of fitting a copy of ``model`` on ``backend``, and then of ``calls`` on it.

    Without ``X``, the model is taken as it was fitted.
    """
    dry = DryRun()
    memo: Any = {DRY_RUN: dry}
    model, stages = deepcopy(model, memo), {}
    if X is not None:
        model, settings = clone(model), model.get_params()
        names = [
            name
            for name in settings
            if name.rpartition("__")[2] == "backend"
            and not isinstance(
                settings.get(name.removesuffix("backend") + "reservoir"), FeatureUnion
            )
        ]
        model.set_params(**{name: deepcopy(backend, memo) for name in names})
        calls = {"fit": lambda fresh: fresh.fit(X, _targets(fresh, X) if y is None else y), **calls}
    if not memo.get((DRY_RUN, "joined")):
        raise ValueError(
            "This model has no HardwareBackend. Pass an estimator of this library with its "
            "training rows, or one that was fitted on a device."
        )
    token = _planning.set(True)
    try:
        with warnings.catch_warnings(action="ignore"):  # they would concern the random features
            for name, call in calls.items():
                call(model)
                stages[name], dry.plans = dry.plans, []
    finally:
        dry.is_open = False
        _planning.reset(token)
    return ExperimentPlan(stages)


def _targets(model: Any, X: Any) -> Any:
    """Return placeholder targets, or ``None`` if the model needs none."""
    if is_classifier(model):
        return np.arange(len(X)) % 2
    # The tags of a pipeline or a search do not say that an estimator inside it needs targets.
    nested = [each for each in model.get_params().values() if isinstance(each, BaseEstimator)]
    if not any(each.__sklearn_tags__().target_tags.required for each in [model, *nested]):
        return None
    rng = np.random.default_rng(0)
    several = isinstance(X, list) and len(X) > 0 and hasattr(X[0], "shape")
    return [rng.random(len(each)) for each in X] if several else rng.random(len(X))
