"""The number of shots that fit a QPU budget, computed without submitting jobs."""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from ..._checks import check_integer, check_real
from ..._typing import RealArray
from ...backends import HardwareBackend
from ...backends.device.model import check_device
from ...backends.hardware.experiment import ExperimentPlan
from ...backends.hardware.service import chosen_time_limit, is_simulator, sampler_options
from .task import Task

#: No candidate gets more shots than this, however large the budget.
MOST_SHOTS = 100_000
#: The shots of a candidate's first plan.
_FIRST_SHOTS = 1000
#: The share of the budget, or of the shots, that may stay unused.
_TOLERANCE = 0.03
#: After so many secant steps towards the budget, bisection takes over.
_SECANTS = 4


class Price(NamedTuple):
    """A model's shots and cost within the budget.

    Attributes:
        shots: The largest number that fits, or 0 if the model is skipped.
        qpu_seconds: The estimate for the fit and the test rows at those shots.
        signal: The ``signal`` of its plan; NaN if the device cannot run the model.
        left_out: Why it is skipped, or an empty string.
        runs: Whether the device could run it on a larger budget.
    """

    shots: int = 0
    qpu_seconds: float = math.nan
    signal: float = math.nan
    left_out: str = ""
    runs: bool = True


@dataclass(frozen=True, eq=False)
class QPUBudget:
    """A device and a QPU time budget for one fit and one prediction on test rows.

    Attributes:
        hardware: The backend, whose ``max_qpu_seconds`` is the budget.
        task: The training rows.
        test: Synthetic inputs that substitute for the test rows in cost estimates.
    """

    hardware: HardwareBackend
    task: Task
    test: RealArray

    @classmethod
    def of(
        cls, backend: Any, device: Any, qpu_seconds: float | None, task: Task, test_rows: Any
    ) -> "QPUBudget | None":
        """Return the budget that :func:`tune`'s arguments describe, if they describe one."""
        hardware = _hardware(backend, device, qpu_seconds)
        if hardware is None:
            return None
        hardware.rehearsal()  # settings that cannot be rehearsed fail now
        if isinstance(test_rows, Integral):
            count = check_integer("test_rows", test_rows, 0)
        elif 0 <= check_real("test_rows", test_rows) < 1:
            count = math.ceil(test_rows * len(task.inputs))
        else:
            raise ValueError(
                f"test_rows must be a number of rows or a share in [0, 1), got {test_rows!r}."
            )
        # Mirrored for continuity, and jittered, since repeats of training rows cost nothing.
        inputs = task.inputs
        test = np.pad(inputs, ((0, count), (0, 0)), "symmetric")[len(inputs) :]
        test = test + np.random.default_rng(0).normal(0, 1e-3 * inputs.std(axis=0), test.shape)
        return cls(hardware, task, np.clip(test, inputs.min(axis=0), inputs.max(axis=0)))

    def price(self, model: Any) -> Price:
        """Return the shots that a model on a ``HardwareBackend`` can afford, or why it has none.

        The sum of its jobs' minimum time limits must fit, so that the test rows can still run
        if the fit is charged more than its estimate.
        """
        hardware = model.backend
        try:
            plans = {_FIRST_SHOTS: (first := self._plan(model, _FIRST_SHOTS))}
        except (ValueError, MemoryError) as error:
            return Price(left_out=str(error), runs=False)
        signal, spent = min(plan.signal for plan in first.plans), first.plans[0].spent_seconds
        if signal < hardware.min_signal:
            reason = f"Its signal is {signal:.1g}, and min_signal is {hardware.min_signal:g}."
            return Price(signal=signal, left_out=reason, runs=False)
        left = hardware.budget - spent
        longest = chosen_time_limit(sampler_options(hardware.options, _FIRST_SHOTS)) or math.inf

        if first.plans[0].streamed:  # it is costly to find, and does not depend on the shots
            overlap = max(plan.overlap for plan in first.plans)
            model = clone(model).set_params(backend__overlap=overlap)

        def load(shots: int) -> float:
            if shots not in plans:
                try:
                    plans[shots] = self._plan(model, shots)
                except ValueError:  # more shots than one job holds
                    return math.inf
            each = plans[shots].plans
            limit = max((limit for plan in each for limit in plan.time_limits), default=0)
            return max(sum(plan.limit_seconds for plan in each) / left, limit / longest)

        if shots := most_shots(load) if left > 0 else 0:
            return Price(shots, plans[shots].qpu_seconds, signal)
        cap = "" if math.isinf(longest) else f", with max_execution_time={longest},"
        reason = f"The {max(left, 0):g} QPU seconds left{cap} do not cover one shot of each row."
        return Price(signal=signal, left_out=reason)

    def _plan(self, model: Any, shots: int) -> ExperimentPlan:
        """Plan the fit and the test rows. A zero budget gives each job its minimum time limit."""
        hardware: HardwareBackend = clone(model.backend).set_params(shots=shots, max_qpu_seconds=0)
        then = self._run_test_rows if len(self.test) else None
        return hardware.plan(model, *self.task.arguments, then=then)

    def _run_test_rows(self, fitted: Any) -> None:
        if not (horizon := self.task.horizon):
            fitted.predict(self.test)
            return
        series, exog = np.hsplit(self.test, [fitted.n_features_in_])
        fitted.backtest(series, horizon, exog if exog.size else None)


def most_shots(load: Callable[[int], float]) -> int:
    """Return nearly the largest number of shots with ``load(shots) <= 1``, or 0 if there is none.

    ``load`` is the fraction of the budget used. It is slow to evaluate, and affine apart from
    rounding to whole jobs and seconds, so secant steps are tried before bisection.
    """
    fits, fails, shots, first = 0, MOST_SHOTS + 1, _FIRST_SHOTS, load(_FIRST_SHOTS)
    for tries in itertools.count():
        share = load(shots) if tries else first
        fits, fails = (shots, fails) if share <= 1 else (fits, shots)
        close = fails <= MOST_SHOTS and fails - fits <= max(1, _TOLERANCE * fits)
        if close or fits == MOST_SHOTS or 1 - _TOLERANCE <= share <= 1:
            break
        slope = (share - first) / (shots - _FIRST_SHOTS) if tries else share / shots
        if tries < _SECANTS and 0 < slope < math.inf:
            shots = min(round(shots + (1 - _TOLERANCE / 2 - share) / slope), MOST_SHOTS)
        if not fits < shots < fails:
            shots = max(round(math.sqrt(max(fits, 1) * fails)), fits + 1)
    return fits


def _hardware(backend: Any, device: Any, qpu_seconds: float | None) -> HardwareBackend | None:
    """Return a backend with the device and the budget, or ``None`` if neither is given."""
    if qpu_seconds is not None and not check_real("qpu_seconds", qpu_seconds) > 0:
        raise ValueError(f"qpu_seconds must be above 0, got {qpu_seconds!r}.")
    if isinstance(backend, HardwareBackend):
        if device is not None and device is not backend.device:
            raise ValueError(
                f"The estimator's backend already has a device, {backend.device.name}. Leave out "
                "device=, or set it on the backend."
            )
        hardware: HardwareBackend = clone(backend)
    elif device is not None:
        check_device(device)
        if not is_simulator(device):
            raise ValueError(
                f"{device.name} is a real device, so the best estimator needs a store. In place "
                "of device=, give the estimator backend=HardwareBackend(device, store=...)."
            )
        hardware = HardwareBackend(device)
    elif qpu_seconds is not None:
        raise ValueError("qpu_seconds needs device=, or an estimator on a HardwareBackend.")
    else:
        return None
    if qpu_seconds is not None:
        if hardware.max_qpu_seconds is not None and qpu_seconds > hardware.max_qpu_seconds:
            raise ValueError(
                f"qpu_seconds={qpu_seconds:g} is more than the backend's max_qpu_seconds="
                f"{hardware.max_qpu_seconds:g}. Raise that, or leave out qpu_seconds."
            )
        hardware.set_params(max_qpu_seconds=qpu_seconds)
    if math.isinf(hardware.budget):
        raise ValueError(
            f"tune needs a budget to choose the shots on {hardware.device.name}: pass "
            "qpu_seconds=. To keep the shots, tune on a HardwareBackend's rehearsal()."
        )
    return hardware
