"""Feature combinations ordered by signal-to-noise ratio (Hu et al., arXiv:2307.16083)."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ..._checks import as_floats, check_finite, check_integer, check_series
from ..._resources import FEWER_FEATURES, require_memory
from ..._typing import RealArray
from ...backends import ExactMoments
from ...backends.base import check_reservoir
from ...backends.moments.general import check_no_feedback
from ...backends.moments.readout import FeatureReadout
from ...reservoirs import Reservoir

#: A share of a variance below this is rounding error.
_ROUNDING = 1e-12


@dataclass(frozen=True, eq=False, repr=False)
class Eigentasks:
    """The solutions of ``S w = ρ V w``, the least noisy first.

    ``S`` is the covariance of the exact features, and ``V`` that of one shot's noise. The
    eigentasks ``(x - mean) @ w`` are uncorrelated, and so is their noise. Combinations of the
    features that are constant are left out.

    Attributes:
        signal_to_noise: Each ``ρ``: the signal's variance over the noise's, at one shot. It grows
            in proportion to the shots.
        weights: Each ``w``, as ``(features, eigentasks)``, with ``wᵀ (S + V) w = 1``.
        mean: The features' mean.
        threshold: An estimated ``ρ`` below this could be chance, and counts as 0.
    """

    signal_to_noise: RealArray
    weights: RealArray
    mean: RealArray
    threshold: float = 0.0

    def capacity(self, shots: int) -> float:
        """Return ``Σ shots ρ / (1 + shots ρ)``, the capacity at this number of shots.

        It is the total of :func:`capacity` over all degrees and lags. The constant is not counted.
        """
        return float(np.sum(1 - 1 / (1 + check_integer("shots", shots) * self.signal_to_noise)))

    def resolved(self, shots: int) -> int:
        """Return the number of eigentasks with more signal than noise at this number of shots."""
        return int(np.sum(check_integer("shots", shots) * self.signal_to_noise > 1))

    def transform(self, features: ArrayLike) -> RealArray:
        """Return the eigentasks' values for features of shape ``(steps, features)``."""
        features = check_series("features", features)
        _check_width(features, len(self.mean))
        return np.asarray((features - self.mean) @ self.weights)

    def __repr__(self) -> str:
        shown = ", ".join(f"{self.capacity(10**n):.3g} at {10**n:,}" for n in (2, 4, 6))
        return f"{len(self.signal_to_noise)} eigentasks, with a capacity of {shown} shots"


def eigentasks(reservoir: Reservoir | ExactMoments) -> Eigentasks:
    """Return the exact eigentasks for i.i.d. inputs. They are the same for any number of shots.

    Args:
        reservoir: A reservoir, or its ``ExactMoments`` for other inputs, noise or a window.

    Examples:
        >>> from qiskit_qrc import SYKReservoir, analysis
        >>> tasks = analysis.eigentasks(SYKReservoir(3))
        >>> tasks.capacity(100) < tasks.capacity(10_000) < 15
        True
    """
    moments = reservoir if isinstance(reservoir, ExactMoments) else ExactMoments(reservoir)
    signal = moments.covariance_at(None)
    return Eigentasks(*_solve(signal, moments.covariance_at(1), moments.mean), moments.mean)


def estimate_eigentasks(
    features: ArrayLike, reservoir: Reservoir | None = None, *, shots: int, washout: int = 0
) -> Eigentasks:
    """Estimate :func:`eigentasks` from features with finite shots, for any series of inputs.

    The features' covariance is ``S + V / shots``, and the noise is subtracted. With few rows for
    each feature, some directions of pure noise still look like signal, so a ratio that chance
    could give counts as 0. The capacity at more shots than were taken is therefore too low.

    Args:
        features: A backend's features, of shape ``(steps, features)``. Without a reservoir, two or
            more independent runs of the same inputs, as ``(runs, steps, features)``: ``V`` then
            comes from their differences, whatever the features are.
        reservoir: The one that gave the features, from whose observables ``V`` follows.
        shots: The shots of one run, times any ``copies``.
        washout: The first rows to leave out.

    Examples:
        >>> import numpy as np
        >>> import qiskit_qrc as qrc
        >>> reservoir, u = qrc.SYKReservoir(3), np.random.default_rng(0).random(500)
        >>> features = qrc.DirectBackend(shots=1000, seed=0).run(reservoir, u).features
        >>> tasks = qrc.analysis.estimate_eigentasks(features, reservoir, shots=1000)
        >>> 1 < tasks.capacity(1000) < 15
        True
    """
    shots, washout = check_integer("shots", shots), check_integer("washout", washout, 0)
    if reservoir is None:
        runs = as_floats("features", features)
        if runs.ndim != 3 or len(runs) < 2 or not runs.shape[2]:
            raise ValueError(
                "Pass the reservoir that gave the features, or two or more runs of the same inputs "
                f"as (runs, steps, features), got shape {runs.shape}."
            )
        for run in runs:
            check_finite("features", run)
    else:
        runs = check_series("features", features)[None]
    runs, (count, steps, width) = runs[:, washout:], runs.shape
    if (rows := steps - washout) < (fewest := width + 3 if reservoir is None else 3):
        raise ValueError(
            f"{max(rows, 0)} rows are left after the first {washout}, and at least {fewest} are "
            "needed. Use a longer series."
        )
    job = f"The eigentasks of {width} features on {rows} rows"
    require_memory(8 * width * (12 * width + 5 * count * rows), job, FEWER_FEATURES)
    average = runs.mean(axis=0)
    if reservoir is None:
        spread, freedom = (runs - average).reshape(-1, width), rows * (count - 1)
        noise = shots * spread.T @ spread / freedom
        if not noise.any():
            raise ValueError("The runs are equal, so they show no noise. Give each its own seed.")
    else:
        noise, freedom = _shot_noise(average, reservoir, shots), None
    mean, signal = average.mean(axis=0), _covariance(average) - noise / (count * shots)
    ratios, weights = _solve(signal, signal + noise, mean)
    # The top of the spectrum of pure noise: Marchenko and Pastur's, or Wachter's for a sampled V.
    a, b = len(ratios) / (rows - 1), len(ratios) / freedom if freedom else 0
    threshold = (((1 + math.sqrt(a + b - a * b)) / (1 - b)) ** 2 - 1) / (count * shots)
    return Eigentasks(np.where(ratios > threshold, ratios, 0), weights, mean, threshold)


def _shot_noise(features: RealArray, reservoir: Reservoir, shots: int) -> RealArray:
    """Return ``V`` from the moments of the Pauli strings behind sampled features."""
    check_reservoir(reservoir)
    repeat = "Leave out the reservoir, and pass two runs of the same inputs."
    check_no_feedback(reservoir, "An estimate of the shot noise from one run needs")
    _check_width(features, reservoir.count_features())
    if shots < 2:
        raise ValueError(f"One shot a row cannot tell signal from noise. {repeat}")
    columns, ends = [], np.cumsum([part.count_features() for part in reservoir.parts])
    for part, own in zip(reservoir.parts, np.hsplit(features, ends[:-1]), strict=True):
        observables, leak = part.readout(), part.wiring().leak
        strings = (own[1:] - (1 - leak) * own[:-1]) / leak
        if not observables.are_the_strings:
            weights = observables.weights.toarray()
            if np.linalg.matrix_rank(weights) < weights.shape[1]:
                raise ValueError(
                    "The observables are sums that do not determine their Pauli strings, on which "
                    f"the shot noise depends. {repeat}"
                )
            by_node = strings.reshape(len(strings), -1, len(weights))
            strings = (by_node @ np.linalg.pinv(weights).T).reshape(len(strings), -1)
        if np.abs(strings).max() > 1 + 1e-6:
            raise ValueError(
                "These are not a backend's raw features, since they put a Pauli string outside "
                f"[-1, 1]. For features that were scaled or corrected: {repeat}"
            )
        columns += [strings, own[:-1]] if leak != 1 else [strings]
    values = np.hstack(columns)
    readout = FeatureReadout(reservoir, 1, values.mean(axis=0), _covariance(values, ddof=0))
    # Squares of sampled means are too large by V / shots, which makes this too small by as much.
    return readout.shot_covariance() * shots / (shots - 1)


def _solve(signal: RealArray, total: RealArray, mean: RealArray) -> tuple[RealArray, RealArray]:
    """Return the ratios and the weights. It whitens ``total = S + V``, as ``V`` may be singular."""
    variances = total.diagonal()
    varies = variances > _ROUNDING * (variances + mean**2)
    scales = np.where(varies, np.where(varies, variances, 1) ** -0.5, 0)
    sizes, directions = np.linalg.eigh(total * np.outer(scales, scales))
    real = sizes > _ROUNDING * max(sizes[-1], 1)
    root = scales[:, None] * directions[:, real] / np.sqrt(sizes[real])
    shares, turn = np.linalg.eigh(root.T @ signal @ root)
    shares = np.maximum(shares[::-1], 0)
    noisy = shares < 1 - _ROUNDING
    ratios = np.divide(shares, 1 - shares, out=np.full(len(shares), np.inf), where=noisy)
    return ratios, root @ turn[:, ::-1]


def _covariance(rows: RealArray, ddof: int = 1) -> RealArray:
    return np.atleast_2d(np.cov(rows, rowvar=False, ddof=ddof))


def _check_width(features: RealArray, count: int) -> None:
    if features.shape[1] != count:
        raise ValueError(
            f"features must have the reservoir's {count} columns, without delays, got "
            f"{features.shape[1]}."
        )
