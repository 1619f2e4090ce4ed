"""Upper bounds on performance, which is 1 − NMSE (Lemmas S1 and S2, Theorem 1)."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..._checks import as_floats, check_real
from ...backends import ExactMoments
from ...reservoirs import GUEReservoir, Reservoir
from ...targets import Target
from .free import check_fixed_evolution

_ANY_STEP = "analysis.performance_bound takes any step."


def ridge_envelope(signal: ArrayLike, ridge: float) -> Any:
    """Return ``f(r) = 1 - (λ / (λ + r))²`` for a number or an array ``r`` (Eq. S16).

    No ridge readout does better than ``f(‖c‖² / Var y)``, whatever the features' covariance is.

    Args:
        signal: ``r``: the squared norm of the feature-target covariance ``c``, over ``Var y``.
        ridge: The penalty ``λ`` that is added to the features' covariance.

    Examples:
        >>> from qiskit_qrc import analysis
        >>> print(analysis.ridge_envelope(1.0, ridge=1.0))
        0.75
    """
    ridge, values = check_real("ridge", ridge, 0), _non_negative("signal", signal)
    share = np.divide(values, values + ridge, out=np.zeros_like(values), where=values > 0)
    return (share * (2 - share))[()]


def performance_bound(moments: ExactMoments, target: Target, ridge: float = 1e-4) -> float:
    """Return Lemma S1's bound on ``moments.performance(target, ridge)``.

    Args:
        moments: The reservoir's exact moments.
        target: The function of the inputs to learn.
        ridge: The readout's penalty.

    Examples:
        >>> import qiskit_qrc as qrc
        >>> moments, target = qrc.ExactMoments(qrc.SYKReservoir(3)), qrc.targets.delay(8)
        >>> bool(moments.performance(target) <= qrc.analysis.performance_bound(moments, target))
        True
    """
    if not isinstance(moments, ExactMoments):
        raise ValueError(f"moments must be ExactMoments(reservoir), got {moments!r:.80}.")
    if (variance := moments.target_variance(target)) == 0:
        raise ValueError(f"The target {target} is constant for these inputs: it has no NMSE.")
    return float(ridge_envelope(np.sum(moments.cross_covariance(target) ** 2) / variance, ridge))


def influence_bound(reservoir: Reservoir, influence: ArrayLike, ridge: float = 1e-4) -> Any:
    """Return Lemma S2's bound on the innovation targets of one lag.

    These are targets that cannot be predicted at all without that input (Eq. S11), such as
    ``u_(k-τ)`` and ``z_k z_(k-τ)``. A sum such as ``u_k + u_(k-τ)`` is not one.

    The lemma is for orthonormal observables. Others scale the influence by the largest eigenvalue
    of ``Tr(O_i O_j)``, which is ``2^N`` for Pauli strings, and by the number of virtual nodes.

    Args:
        reservoir: Supplies the observables.
        influence: ``I_τ`` at that lag, or an array for several, from :func:`lag_influence`.
        ridge: The readout's penalty.
    """
    check_fixed_evolution(reservoir, "Lemma S2", _ANY_STEP)
    readout = reservoir.readout()
    gram = 1.0 if readout.are_the_strings else np.linalg.norm(readout.weights.toarray(), 2) ** 2
    scale = gram * reservoir.virtual_nodes * 2.0**reservoir.num_qubits
    return ridge_envelope(scale * _non_negative("influence", influence), ridge)


def forgetting_bound(
    reservoir: Reservoir,
    first_influence: float,
    lags: ArrayLike,
    *,
    contraction: float | None = None,
    ridge: float = 1e-4,
) -> Any:
    """Return Theorem 1's bound on an ensemble's mean performance, in the form of Eq. (S56).

    It is :func:`influence_bound` of ``I_1 α^(τ-1)``, which never exceeds Eq. (7). For
    Pauli strings at one node, the ``λ`` there is ``ridge / 2^N``.

    Args:
        reservoir: Any member of the ensemble; it supplies the observables.
        first_influence: The ensemble's mean ``I_1``.
        lags: A lag ``τ`` of at least 1, or an array of them.
        contraction: ``α``, the mean retention plus :func:`decorrelation_error`. It may be left
            out for a ``GUEReservoir`` with four or more memory qubits and ``time ≥ 2^(N/2)``, and
            is then the theorem's limit, 1/2. Other reservoirs forget more slowly.
        ridge: The readout's penalty.
    """
    steps = as_floats("lags", lags) - 1
    if not (steps >= 0).all():
        raise ValueError(f"lags must be at least 1, got {lags!r:.80}.")
    check_fixed_evolution(reservoir, "Theorem 1", _ANY_STEP)
    if contraction is None:
        large = reservoir.memory_qubits >= 4 and isinstance(reservoir, GUEReservoir)
        if not large or abs(reservoir.get_params()["time"]) < 2 ** (reservoir.num_qubits / 2):
            raise ValueError(
                "The influence halves at each step only in a GUEReservoir with four or more memory "
                "qubits and time of at least 2^(N/2). For this one, pass the largest ratio of "
                "retention_ratios or lag_influence as contraction=."
            )
        contraction = 0.5
    decay = check_real("contraction", contraction, 0) ** steps
    first = check_real("first_influence", first_influence, 0)
    return influence_bound(reservoir, first * decay, ridge)


def _non_negative(name: str, given: Any) -> Any:
    values = as_floats(name, given)
    if not (np.isfinite(values) & (values > -1e-12)).all():
        raise ValueError(f"{name} must be finite and at least 0, got {given!r:.80}.")
    return np.asarray(np.maximum(values, 0.0))
