"""The ``design`` function: gradient training of a model's reservoir."""

import math
from collections.abc import Collection, Sequence
from copy import copy
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from qiskit.providers import QubitProperties
from qiskit.transpiler import InstructionProperties
from qiskit.transpiler import Target as DeviceTarget
from sklearn.base import clone
from sklearn.pipeline import FeatureUnion

from ...._checks import as_floats, check_auto, check_integer, check_real, seeded_generator
from ...._typing import RealArray
from ....backends.base import check_reservoir
from ....backends.direct import DirectBackend
from ....backends.moments.law import InputLaw
from ....backends.moments.settings import direct_equivalent
from ....backends.resolve import resolve_backend
from ....estimators import ReservoirClassifier, ReservoirForecaster, ReservoirRegressor
from ....reservoirs import ParallelReservoir, Reservoir
from ....reservoirs.defaults import DefaultReservoirs
from ....targets import Target
from ...sweeps.workers import inside_sweep
from ..estimator import without_repeated_warnings
from .parameters import GROUPS, FreeReservoir
from .tasks import DesignTask, SequenceTask, SeriesTask

#: The rows that are drawn for a design without data.
_DRAWN_ROWS = 20_000
#: The factors on a device's errors at which a design is scored.
_ERROR_FACTORS = (0.5, 1.5)


@dataclass(frozen=True, eq=False, repr=False)
class Design:
    """The result of :func:`design`. Loading or running it does not need JAX.

    Attributes:
        best_estimator: A copy of the model with the designed reservoir, fitted on all the rows.
            On a ``HardwareBackend`` it is not fitted, since that would use QPU time, and it is
            pinned to the ``qubits`` that it was designed for.
        reservoir: The designed reservoir, or the original if that scored better.
        best_score: Its validation NMSE, with sampled shots. Expect a somewhat larger test error.
        start_score: The same for the original model.
        curve: The expected ``training`` and ``validation`` NMSE at about 20 values of ``round``.
        robustness: For a device, the validation NMSE with its error rates multiplied by 0.5, 1 and
            1.5, on the same qubits and with the readout refitted. Otherwise empty.
        num_parameters: The number of trained parameters, excluding the readout.
        interrupted: Whether Ctrl-C ended the design. If it came during the final scoring or fit,
            ``best_estimator`` is not fitted, and ``best_score`` may be NaN.
        parameters: The angles and coefficients of ``reservoir``, for ``design(..., initial=)``.
            A sweep's folder can store them. The array may include entries that were not trained.
    """

    best_estimator: Any
    reservoir: Reservoir
    best_score: float
    start_score: float
    curve: pd.DataFrame
    robustness: dict[float, float]
    num_parameters: int
    interrupted: bool
    # The default also serves pickles from before this attribute existed.
    parameters: RealArray | None = None

    def __repr__(self) -> str:
        rounds = f"{max(self.curve['round'], default=0)} rounds{', interrupted' * self.interrupted}"
        if self.best_score == self.start_score:
            rounds += "; no better, so the original is kept"
        others = (f"\n  errors × {factor:g}: {s:.3g}" for factor, s in self.robustness.items())
        return (
            f"Validation NMSE {self.best_score:.3g}, from {self.start_score:.3g} "
            f"({self.num_parameters} parameters, {rounds}){''.join(others)}"
        )


def design(
    model: ReservoirRegressor | ReservoirForecaster | ReservoirClassifier,
    X: ArrayLike | Target | Sequence[Target],
    y: ArrayLike | None = None,
    *,
    free: str | Collection[str] = GROUPS,
    rounds: int = 600,
    learning_rate: float = 0.04,
    validation: float = 0.25,
    warmup: int = 30,
    exog: ArrayLike | None = None,
    distribution: Any = None,
    seed: int = 0,
    initial: ArrayLike | None = None,
) -> Design:
    """Train a model's reservoir by gradient descent, for its backend's shots, noise and window.

    The loss is the error of the optimal ridge readout, including the expected shot noise. Angles
    and coefficients change, but not the circuit's structure. The model is not modified, and no QPU
    time is used. Ctrl-C ends the training and keeps the best so far, except inside :func:`sweep`,
    which it stops. Training needs the extra ``design``.

    Args:
        model: The estimator. A ``HardwareBackend`` is simulated with its calibrated noise.
        X: What the model's ``fit`` takes, without test rows. For a regressor it may instead be a
            :class:`~qiskit_qrc.targets.Target` or a list of them, for which inputs are drawn.
        y: The regressor's targets or the classifier's labels.
        free: What is trained: the gates' ``"angles"``, the ``"hamiltonian"``'s coefficients, the
            scale and offset of the ``"encoding"``, or only the gates with these names or labels.
        rounds: The maximum number of gradient steps, each on about 1000 rows. Training stops after
            40% of them pass without improvement. With ``initial``, 0 skips the training.
        learning_rate: Adam's initial step size, in radians. It follows a cosine decay.
        validation: The number or fraction of last rows (or sequences of each class) that select
            the best round, and decide whether the design beats the original model.
        warmup: The unscored rows before each training segment. The reservoir learns to forget
            within them, so raise it for a task with a longer memory.
        exog: A forecaster's exogenous channels.
        distribution: The input distribution for a ``Target``, as in ``ExactMoments``.
        seed: The seed for the segments, any drawn inputs, and the shots of an unseeded backend.
        initial: The ``parameters`` of an earlier design with the same model, data and ``free``.
            Training continues from them; with ``rounds=0`` that design is rebuilt, without JAX.

    Examples:
        >>> import qiskit_qrc as qrc
        >>> X, y = qrc.datasets.narma(300, order=2)
        >>> reservoir = qrc.StreamingReservoir(2, 1, layers=1)
        >>> model = qrc.ReservoirRegressor(reservoir, qrc.DirectBackend(shots=1000))
        >>> result = qrc.analysis.design(model, X, y, rounds=20)
        >>> result.best_score < result.start_score
        True
    """
    if not isinstance(model, ReservoirRegressor | ReservoirForecaster | ReservoirClassifier):
        raise ValueError(
            "design takes a ReservoirRegressor, a ReservoirForecaster or a ReservoirClassifier, "
            f"got {type(model).__name__}. Wrap a reservoir in one, or take a Pipeline's last step."
        )
    rounds = check_integer("rounds", rounds, 1 if initial is None else 0)
    warmup = check_integer("warmup", warmup, 0)
    if not check_real("learning_rate", learning_rate) > 0:
        raise ValueError(f"learning_rate must be above 0, got {learning_rate!r}.")
    names, rng = _check_free(free), seeded_generator(seed)
    if rounds and not (find_spec("jax") and find_spec("optax")):
        raise ImportError('design needs JAX and optax: pip install ".[design]" in a clone.')
    targets: list[Any] = list(X) if isinstance(X, list | tuple) else [X]
    if targets and all(isinstance(each, Target) for each in targets):
        if y is not None or not isinstance(model, ReservoirRegressor):
            raise ValueError("A design for a Target takes a ReservoirRegressor, and no y.")
        warmup = max(warmup, *(2 * each.max_lag for each in targets))
        X, y = _draw(targets, InputLaw.of(distribution), rng)
    elif distribution is not None:
        raise ValueError("distribution is the law of the inputs for a Target. Leave it out here.")
    kind = SequenceTask if isinstance(model, ReservoirClassifier) else SeriesTask
    task: DesignTask = kind(model, X, y, exog, validation)

    reservoir, backend = _reservoir_of(model, task), resolve_backend(model.backend)
    simulator = _simulator(backend, reservoir, seed)

    def simulated(reservoir: Reservoir, simulator: DirectBackend = simulator) -> Any:
        copied = clone(model).set_params(reservoir=reservoir, backend=simulator)
        if backend.costs_money and getattr(model, "horizon", 1) is None:
            copied.set_params(horizon=1)  # a device scores recursive forecasts one step ahead
        return copied

    with without_repeated_warnings():
        start_score = task.prepare(simulated(reservoir), max(warmup, (simulator.window or 1) - 1))
    shares = zip(reservoir.parts, reservoir.split(task.inputs), strict=True)
    parts = [FreeReservoir(part, names, inputs) for part, inputs in shares]
    count = _count_free(parts, names)
    untrained = np.concatenate([part.start for part in parts])
    values = untrained if initial is None else _check_initial(initial, len(untrained))
    checks, interrupted = [], False
    if rounds:
        from .training import train

        history = train(
            reservoir,
            parts,
            [alone for alone, _ in simulator.divide(reservoir)],
            task,
            start=values,
            ridge=check_auto("ridge", model.ridge, check_real, 0),
            rounds=rounds,
            learning_rate=learning_rate,
            rng=rng,
        )
        values, checks, interrupted = history.best, history.checks, history.interrupted
    if interrupted and inside_sweep.get():
        raise KeyboardInterrupt
    designed = _bound(reservoir, parts, values, task.channels)
    score, robustness = math.nan, {}
    best = clone(model).set_params(reservoir=designed)
    try:
        with without_repeated_warnings():
            unchanged = np.array_equal(values, untrained)
            if unchanged or not (score := task.score(simulated(designed))) < start_score:
                designed, score, values = reservoir, start_score, untrained
                best = clone(model).set_params(reservoir=reservoir)
            if simulator.device_model is not None and simulator.device_model.noise_model is None:
                for factor in _ERROR_FACTORS:
                    other = simulated(designed, _with_errors(simulator, designed, factor))
                    robustness[factor] = task.score(other)
                robustness = dict(sorted({**robustness, 1.0: score}.items()))
        if not backend.costs_money:
            best.fit(*task.arguments)
    except KeyboardInterrupt:
        if inside_sweep.get():
            raise
        interrupted = True
    if backend.costs_money and simulator.device_model is not None:  # pin the trained-for qubits
        best.set_params(backend=backend.set_params(qubits=_qubits(simulator, designed)))
    curve = pd.DataFrame(checks, columns=["round", "training", "validation"])
    return Design(best, designed, score, start_score, curve, robustness, count, interrupted, values)


def _check_free(free: Any) -> list[str]:
    names = [free] if isinstance(free, str) else free
    if not (isinstance(names, Collection) and names and all(isinstance(n, str) for n in names)):
        raise ValueError(f"free must be some of {GROUPS}, or names of gates, got {free!r:.80}.")
    return list(names)


def _check_initial(initial: ArrayLike, size: int) -> RealArray:
    values = np.array(as_floats("initial", initial))
    if values.shape != (size,) or not np.isfinite(values).all():
        raise ValueError(
            f"initial must be {size} finite numbers, got shape {values.shape}. Pass the parameters "
            "of a design of the same model, with the same free=."
        )
    return values


def _count_free(parts: Sequence[FreeReservoir], names: list[str]) -> int:
    """Return the number of values that are trained, and reject unknown names in ``free``."""
    known = set[str]().union(*(part.names for part in parts))
    count = sum(np.count_nonzero(part.units) for part in parts)
    if not count or set(names) - known - set(GROUPS):
        raise ValueError(
            f"free={names} names what this reservoir does not have. Choose from {sorted(known)}."
        )
    return int(count)


def _draw(targets: list[Target], law: InputLaw, rng: np.random.Generator) -> tuple[Any, Any]:
    """Return independent inputs from the law, and the targets' values."""
    shape = _DRAWN_ROWS, max(each.channels for each in targets)
    inputs = rng.choice(law.values, shape, p=law.weights)
    values = np.column_stack([each(inputs) for each in targets])
    return inputs, values[:, 0] if len(targets) == 1 else values


def _reservoir_of(model: Any, task: DesignTask) -> Reservoir:
    """Return the model's reservoir, with defaults resolved and lists made parallel."""
    given = model.reservoir
    if given is None or isinstance(given, DefaultReservoirs):
        given = model._members(task.channels)[0][1]
    elif isinstance(given, list | tuple):
        given = given[0] if len(given) == 1 else ParallelReservoir(given)
    elif isinstance(given, FeatureUnion):
        raise ValueError("design cannot train a FeatureUnion. Pass its reservoirs as a list.")
    check_reservoir(given)
    reservoir: Reservoir = clone(given)
    return reservoir


def _simulator(backend: Any, reservoir: Reservoir, seed: int) -> DirectBackend:
    """Return the equivalent direct backend, or for a device its rehearsal."""
    if backend.costs_money and hasattr(backend, "rehearsal"):
        # A trained readout absorbs the readout errors, corrected or not.
        backend = copy(backend).set_params(correct_readout=False)
        backend = backend.rehearsal(seed, reservoir=reservoir)
    if (direct := direct_equivalent(backend)) is None:
        raise ValueError(
            f"design cannot tell what noise {type(backend).__name__} has. Design on a "
            "DirectBackend with the same shots, noise and window, then set backend."
        )
    direct.seed = seed if direct.seed is None else direct.seed
    return direct.for_reservoir(reservoir)


def _bound(
    reservoir: Reservoir, parts: Sequence[FreeReservoir], values: RealArray, channels: int = 1
) -> Reservoir:
    shares = np.split(values, np.cumsum([len(part.start) for part in parts])[:-1])
    bound = [part.bound(own, channels) for part, own in zip(parts, shares, strict=True)]
    return ParallelReservoir(bound) if isinstance(reservoir, ParallelReservoir) else bound[0]


def _with_errors(backend: DirectBackend, reservoir: Reservoir, factor: float) -> DirectBackend:
    """Return the rehearsal on the same qubits, with all errors and decay rates times a factor."""
    model = backend.device_model
    assert model is not None
    old = model.target
    lifetimes = old.qubit_properties and [
        p and QubitProperties(p.t1 and p.t1 / factor, p.t2 and p.t2 / factor, p.frequency)
        for p in old.qubit_properties
    ]
    new = DeviceTarget(num_qubits=old.num_qubits, dt=old.dt, qubit_properties=lifetimes)

    def scaled(figures: Any) -> Any:
        if figures is None or not figures.error or figures.error >= 1:  # 1 is out of service
            return figures
        return InstructionProperties(figures.duration, min(factor * figures.error, 0.75))

    for name in [*model.gate_names(), *model.mid_circuit.values()]:
        figures = {qubits: scaled(each) for qubits, each in old[name].items()}
        new.add_instruction(old.operation_from_name(name), figures, name=name)
    changed = copy(backend)
    changed.device_model = type(model)(model.name, new, key=(model.key, factor))
    changed.qubits = _qubits(backend, reservoir)
    return changed


def _qubits(backend: DirectBackend, reservoir: Reservoir) -> list[int]:
    return [qubit for alone, _ in backend.divide(reservoir) for qubit in alone.qubits or ()]
