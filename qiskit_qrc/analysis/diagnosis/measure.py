"""The measurements behind a diagnosis."""

from dataclasses import replace
from typing import Any

import numpy as np
import scipy.linalg
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from ..._checks import check_integer
from ..._resources import FEWER_FEATURES, require_memory
from ..._typing import RealArray
from ...backends import Backend, DirectBackend, resolve_backend
from ...backends.base import check_reservoir
from ...backends.moments.readout import node_weights, single_shot_factor
from ...backends.moments.settings import direct_equivalent, is_noiseless
from ...backends.shots import ShotSampler
from ...estimators.base import ReservoirEstimator
from ...estimators.feature_map import FittedReservoir
from ...reservoirs import Reservoir
from ..selection.edge import uniform_law
from ..theory.capacities import estimate_capacity
from ..theory.chaos import has_spectrum, level_spacing_ratio
from ..theory.forgetting import echo_state
from ..theory.free import no_go
from .advice import reservoir_advice, training_advice
from .report import Diagnosis

#: The oldest input in the targets of degrees 1, 2 and 3.
_MAX_LAGS = (60, 25, 12)
_WASHOUT = 300
_SHOTS = 10_000


def diagnose(
    subject: Reservoir | ReservoirEstimator,
    *,
    shots: int | None = None,
    input_range: tuple[float, float] | None = None,
    window: int | None = None,
    backend: Backend | str | None = None,
    member: int = 0,
    steps: int = 10_000,
    seed: int = 0,
) -> Diagnosis:
    """Measure a reservoir's forgetting, capacity, chaos and shot noise, and suggest changes.

    It simulates a run on i.i.d. uniform inputs. A device is simulated with its calibrated noise,
    so no QPU time is used. Capacities come from :func:`estimate_capacity`, which counts those
    indistinguishable from chance as 0.

    Args:
        subject: A reservoir, or a fitted estimator, whose input range and backend are then used.
        shots: The shots for each Pauli string and row. By default the backend's, or else 10,000.
        input_range: The range of the inputs. For a bare reservoir the default is (0.25, 0.75).
        window: Compute each row from only this many last inputs (the rewinding protocol).
        backend: Supplies the noise instead of the estimator's backend, and any shots or window
            that it has. ``"direct"`` has no noise.
        member: The index of the reservoir to diagnose, among parallel ones.
        steps: The number of rows to simulate.
        seed: The seed for the inputs and the shot noise.

    Examples:
        >>> import qiskit_qrc as qrc
        >>> report = qrc.analysis.diagnose(qrc.SYKReservoir(2, g=0), steps=1000)
        >>> report.features, report.no_go.applies
        (6, True)
    """
    whole, index, fitted, place = _choose(subject, member)
    reservoir = whole.parts[index]
    sources = [] if backend is None else [resolve_backend(backend)]
    if fitted is not None:
        sources.append(fitted.backend)
        input_range = _range_of(subject, fitted) if input_range is None else input_range
    for source in sources:
        if shots is None and source.shots is not None:  # the copies' shots are averaged
            shots = source.shots * getattr(source, "copies", 1)
        window = source.for_reservoir(whole).window if window is None else window
    window = None if window is None else check_integer("window", window)
    input_range = (0.25, 0.75) if input_range is None else input_range
    law, budget = (
        uniform_law(input_range),
        check_integer("shots", _SHOTS if shots is None else shots),
    )
    count = reservoir.count_features()
    rows = max(check_integer("steps", steps), 2 * count + 100)
    require_memory(64 * rows * count, f"{rows} rows of {count} features", FEWER_FEATURES)
    steps = check_integer("steps", steps, rows)

    rng = np.random.default_rng([check_integer("seed", seed, 0), 2])
    inputs = rng.uniform(*input_range, _WASHOUT + steps)
    runner, noise = _free_backend(sources[0] if sources else DirectBackend(), window)
    runner = runner.divide(whole)[index][0]  # on a device, each part has a line of its own
    simulate = _run_twice if reservoir.has_classical_loop else _run_and_sample
    exact, sampled, shot_covariance = simulate(runner, reservoir, inputs, budget, seed)
    capacity, capacity_at_shots = (
        estimate_capacity(features, inputs[_WASHOUT:], max_lag=_MAX_LAGS)
        for features in (exact, sampled)
    )
    independent, surviving = _directions(reservoir, exact, shot_covariance, budget)
    known: dict[str, Any] = {"distribution": law, "backend": direct_equivalent(runner)}
    ratios = _spacing_ratios(reservoir)
    found = Diagnosis(
        title=_title(reservoir) + place,
        input_range=(float(input_range[0]), float(input_range[1])),
        window=window,
        noise=noise,
        shots=budget,
        forgetting=echo_state(reservoir, max_steps=2000, seed=seed, **known),
        capacity=capacity,
        capacity_at_shots=capacity_at_shots,
        spacing_ratio=float(np.mean(ratios)) if ratios else None,
        levels=len(ratios) * 2 ** int(reservoir.num_qubits) if has_spectrum(reservoir) else None,
        no_go=no_go(reservoir, **known),
        features=count,
        independent_features=independent,
        surviving_features=surviving,
    )
    advice = list(reservoir_advice(found, reservoir, uses_shots=shots is not None))
    if fitted is not None:
        advice += training_advice(found, subject, fitted)
    return replace(found, advice=tuple(advice))


def _choose(subject: Any, member: int) -> tuple[Reservoir, int, FittedReservoir | None, str]:
    """Return a reservoir, the part to diagnose, its fitted form if any, and a title suffix."""
    wholes: list[tuple[Reservoir, FittedReservoir | None]]
    if isinstance(subject, ReservoirEstimator):
        check_is_fitted(subject)
        wholes = [(each.reservoir, each) for each in subject.feature_map_.reservoirs]
    elif isinstance(subject, Reservoir):
        check_reservoir(subject)
        wholes = [(subject, None)]
    else:
        raise ValueError(
            f"diagnose takes a reservoir or a fitted estimator of this library, got "
            f"{subject!r:.80}. Of a Pipeline, pass the step that holds the reservoir."
        )
    members = [(whole, at, fit) for whole, fit in wholes for at in range(len(whole.parts))]
    if check_integer("member", member, 0) >= len(members):
        raise ValueError(f"member must be below {len(members)}, the number of reservoirs.")
    return *members[member], f", member {member} of {len(members)}" if len(members) > 1 else ""


def _free_backend(backend: Backend, window: int | None) -> tuple[Backend, str]:
    """Return a simulator for this backend without shot noise, and a description of its noise."""
    name = type(backend).__name__
    if backend.costs_money:
        if not hasattr(backend, "rehearsal"):
            return DirectBackend(window=window), f"without the noise of {name}, which is paid for"
        try:
            backend = backend.rehearsal()
        except ValueError as error:
            raise ValueError(
                f"diagnose rehearses the device, and cannot. {error} To diagnose without the "
                "device's noise, pass backend='direct'."
            ) from error
    runner: Backend
    if (direct := direct_equivalent(backend)) is None:
        runner, noise = clone(backend), f"on {name}; forgetting and no-go without its noise"
    else:
        runner, noise = direct.set_params(precision="double"), _describe_noise(direct)
    if window != runner.window:
        runner.set_params(window=window)
    runner.shots = None
    return runner, noise


def _describe_noise(backend: DirectBackend) -> str:
    if is_noiseless(backend):
        return "no gate noise"
    first = f" on the first of {backend.copies} copies" if backend.copies > 1 else ""
    kinds = {
        f"the device's noise{first}": backend.device_model is not None,
        "the noise model": backend.has_gate_noise and backend.device_model is None,
        "a channel on each qubit": backend.noise is not None,
    }
    return "with " + " and ".join(kind for kind, present in kinds.items() if present)


def _run_and_sample(
    backend: Backend, reservoir: Reservoir, inputs: RealArray, shots: int, seed: int
) -> tuple[RealArray, RealArray, RealArray]:
    """Return exact and sampled features, and the covariance of the shot noise.

    Back-action only correlates the noise of different rows, on which no capacity depends.
    """
    reader, readout = clone(reservoir), reservoir.readout()
    if not readout.are_the_strings:  # shots are spent on the strings, not on their sums
        reader.observables = readout.paulis.to_labels()
    strings = backend.run(reader, inputs).features[_WASHOUT:]
    sampled = strings.copy()
    ShotSampler(shots, seed, None).sample(sampled, readout)
    moments = strings.mean(axis=0), np.atleast_2d(np.cov(strings, rowvar=False, ddof=0))
    factor = node_weights(reservoir) @ single_shot_factor(readout, *moments)
    return readout.combine(strings), readout.combine(sampled), (factor @ factor.T).toarray() / shots


def _run_twice(
    backend: Backend, reservoir: Reservoir, inputs: RealArray, shots: int, seed: int
) -> tuple[RealArray, RealArray, RealArray]:
    """Do :func:`_run_and_sample` where feedback or a leak carries shot noise into later rows."""
    seeded = {"seed": seed} if "seed" in backend.get_params() else {}
    exact, sampled = (
        each.run(reservoir, inputs).features[_WASHOUT:]
        for each in (backend, clone(backend).set_params(shots=shots, **seeded))
    )
    return exact, sampled, np.atleast_2d(np.cov(sampled - exact, rowvar=False))


def _title(reservoir: Reservoir) -> str:
    """Return the reservoir's ``repr`` on one line, without the middle of a long operator."""
    text = " ".join(repr(reservoir).split())
    return text if len(text) <= 160 else f"{text[:60]} … {text[-35:]}"


def _range_of(estimator: ReservoirEstimator, fitted: FittedReservoir) -> tuple[float, float]:
    """Return the estimator's range, or else the one that its unscaled training inputs fill."""
    if fitted.input_map.input_range is not None:
        return fitted.input_map.input_range
    inputs = fitted.input_map(np.vstack(estimator.feature_map_.training))
    low, high = float(inputs.min()), float(inputs.max())
    if low == high:
        raise ValueError("The training inputs are constant. Pass input_range= to diagnose with.")
    # A sample of a symmetric law just misses being symmetric, which would hide the no-go theorem.
    if abs(low + high - 1) < 0.05 * (high - low):
        low = round(min(low, 1 - high), 6)
        high = 1 - low
    return low, high


def _directions(
    reservoir: Reservoir, features: RealArray, noise: RealArray, shots: int
) -> tuple[int, int]:
    """Return the rank of the features, and in how many directions they exceed the shot noise."""
    sizes = np.sqrt(node_weights(reservoir).power(2).sum(axis=1))
    sizes = np.where(sizes > 0, sizes, 1)
    centred, noise = (features - features.mean(axis=0)) / sizes, noise / np.outer(sizes, sizes)
    rank = int(np.sum(scipy.linalg.svdvals(centred) > 1e-10 * np.sqrt(len(features))))
    signal = centred.T @ centred / (len(features) - 1)
    ratios = scipy.linalg.eigvalsh(signal, noise + max(1e-9 / shots, 1e-14) * np.eye(len(noise)))
    return rank, min(rank, int(np.sum(ratios > 1)))


def _spacing_ratios(reservoir: Reservoir) -> tuple[float, ...]:
    """Return the ratios of enough draws for a thousand levels, since a few dozen can mislead."""
    # Free and chaotic spectra below five qubits have the same mean ratio.
    if reservoir.num_qubits < 5 or not has_spectrum(reservoir):
        return ()
    draws = [reservoir]
    if "seed" in reservoir.get_params():
        count = max(1, 1024 >> int(reservoir.num_qubits))
        draws = [clone(reservoir).set_params(seed=reservoir.seed + n) for n in range(count)]
    try:
        return tuple(map(level_spacing_ratio, draws))
    except ValueError:  # no sector has three distinct levels
        return ()
