"""What a diagnosis suggests changing."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ...estimators.feature_map import FittedReservoir
from ...reservoirs import HamiltonianFamily, LindbladReservoir, Reservoir
from ..theory.chaos import has_spectrum
from ..theory.free import ONLY_NOISE
from .report import Diagnosis

#: A memory time, in steps, beyond which the washout costs many hundred rows.
_SLOW = 100


def reservoir_advice(found: Diagnosis, reservoir: Reservoir, uses_shots: bool) -> Iterator[str]:
    """Yield what to change about the reservoir, most important first."""
    parameters = [name for name in ("g", "time", "layers") if name in reservoir.get_params()]
    strength = " or ".join(parameters) or "the coupling between input and memory qubits"
    slow = found.window is None and found.forgetting.memory_time > _SLOW
    if slow and (reservoir.has_classical_loop or not has_spectrum(reservoir)):
        remedies = {
            "weaken the feedback": reservoir.has_feedback,
            "raise leak": reservoir.wiring().leak < 2 / _SLOW,
            "give the backend a window": not reservoir.has_classical_loop,
        }
        yield (
            f"It {'forgets very slowly' if found.forgetting.rate else 'never forgets'}, so "
            "features depend on how the run began. Let a reset, a measurement or more loss reach "
            f"every qubit{''.join(f', or {text}' for text, fits in remedies.items() if fits)}."
        )
    elif slow and not found.forgetting.rate:
        yield (
            "It never forgets, so features depend on how the run began. The inputs cannot change "
            "some conserved quantity: couple all qubits, break that symmetry, use more "
            "input_qubits, or give the backend a window."
        )
    elif slow:
        yield (
            f"It forgets very slowly, so features depend on how the run began. Raise {strength}, "
            "or give the backend a window."
        )
    elif found.reach < 3 and found.window is not None and found.reach == found.window - 1:
        yield f"window={found.window} limits the memory. Lengthen it if the task needs more past."
    elif found.reach < 3:
        yield (
            "It recalls little of the past. Read more observables, add memory qubits, or lower "
            f"{strength}."
        )
    if found.no_go or found.no_go.reasons == (ONLY_NOISE,):
        cannot = "It cannot" if found.no_go else "Only through its noise can it"
        remedy = "Raise g above 0" if "g" in parameters else "Add interactions"
        yield (
            f"{cannot} multiply the present input with the past. {remedy}, read ZZ too, or take "
            "an input range that is not symmetric about 1/2."
        )
    if uses_shots and found.surviving_features < found.independent_features / 4:
        low, high = found.input_range
        wider = "Widen input_range, take" if high - low < 0.9 else "Take"
        yield (
            f"Shot noise hides {found.independent_features - found.surviving_features} of "
            f"{found.independent_features} independent features. {wider} more shots, or use fewer "
            "or less strongly interacting qubits; tune and train at the shots that you will use."
        )
    if found.independent_features < found.features / 2:
        yield (
            f"Only {found.independent_features} of {found.features} features are independent. "
            "Drop virtual nodes or observables, or put another draw beside this one."
        )
    elif (
        isinstance(reservoir, HamiltonianFamily | LindbladReservoir)
        and reservoir.virtual_nodes == 1
        and not reservoir.readout().measured
    ):
        yield "Try virtual_nodes=4: it reads four times the features from the same qubits."


def training_advice(found: Diagnosis, estimator: Any, fitted: FittedReservoir) -> Iterator[str]:
    """Yield what to change about a fitted estimator's data and settings."""
    low, high = found.input_range
    feature_map = estimator.feature_map_
    training = np.vstack(feature_map.training)
    central = np.ptp(np.quantile(fitted.input_map(training), [0.05, 0.95], axis=0), axis=0)
    if (share := central.min() / (high - low)) < 0.25:
        yield (
            f"Nine in ten training rows lie within {share:.0%} of the input range, so a few "
            "extremes set the scale. Clip them, or take the logarithm of the series."
        )
    washout = getattr(estimator, "washout_", None)
    if washout is None:
        return
    steps = feature_map.timeline.steps if feature_map.timeline else len(training)
    rows, features = steps - washout, len(feature_map.feature_names)
    if rows < 2 * features:
        yield (
            f"{rows} rows are few for {features} features. Check with analysis.compare that it "
            "beats a ridge on lags, and try fewer qubits or virtual nodes."
        )
    time = found.forgetting.memory_time
    if found.window is None and washout < 3 * time < 3 * _SLOW:
        yield (
            f"The washout of {washout} rows is short for this memory. If the series is long "
            f"enough, set washout={int(np.ceil(5 * time))}."
        )
