"""Linear memory and information-processing capacity, exact and estimated."""

import math
import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations_with_replacement, product
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import stats

from ..._checks import check_integer, check_real, check_series
from ..._resources import require_memory
from ..._typing import RealArray
from ...backends import ExactMoments
from ...backends.moments.rank import numerical_rank
from ...reservoirs import Reservoir
from ...targets import Factor, Target, Term

_MOST_TARGETS = 200_000
#: The longest lag of ``memory_capacity``, unless one is given.
_DEFAULT_LAG = 30
#: Targets that are fitted at once.
_BLOCK = 256

#: A product of polynomials, as ``(lag, channel, degree)`` for each factor.
_Product = list[tuple[int, int, int]]
#: Rows that are worked on at once: few enough to stay in the cache.
_ROWS = 4096


def capacity(
    reservoir: Reservoir | ExactMoments,
    *,
    max_degree: int = 3,
    max_lag: int | Sequence[int] = 10,
    ridge: float = 0.0,
    channels: int | None = None,
) -> pd.DataFrame:
    """Return the exact information-processing capacity: the performance on orthogonal targets.

    The targets are products ``Π P_n(u_(k-lag))`` of the polynomials that are orthogonal for the
    input distribution: Legendre's, for a uniform one. They are uncorrelated, so their capacities
    add up to at most the number of independent features.

    Args:
        reservoir: A reservoir, or its ``ExactMoments`` for other inputs, shots, noise or a window.
        max_degree: The largest total degree.
        max_lag: The longest lag, or a list with one for each degree. Lag 0 is the present.
        ridge: The readout's penalty.
        channels: How many of the moments' independent channels to count; by default all.

    Returns:
        A row for each target: ``degree``, ``lag`` (its oldest input), ``target``, ``capacity``.

    Raises:
        PrecisionError: The features are too nearly dependent for so small a ridge.

    Examples:
        >>> import qiskit_qrc as qrc
        >>> table = qrc.analysis.capacity(qrc.SYKReservoir(3), max_degree=2, max_lag=1)
        >>> table["target"].tolist()
        ['P1[k]', 'P1[k-1]', 'P2[k]', 'P1[k] P1[k-1]', 'P2[k-1]']
    """
    if channels is None:
        channels = reservoir.channels if isinstance(reservoir, ExactMoments) else 1
    products = _products(max_degree, max_lag, check_integer("channels", channels))
    check_real("ridge", ridge, 0)
    moments = reservoir if isinstance(reservoir, ExactMoments) else ExactMoments(reservoir)
    polynomials = _orthonormal(moments.law.values, moments.law.weights, max_degree)
    products = [each for each in products if all(n < len(polynomials) for *_, n in each)]
    scores = []
    for each in products:
        factors = tuple(Factor(polynomials[n], lag, channel) for lag, channel, n in each)
        scores.append(moments.performance(Target((Term(1.0, factors),)), ridge))
    return _table(products, channels).assign(capacity=scores)


def memory_capacity(
    reservoir: Reservoir | ExactMoments, *, max_lag: int | None = None, ridge: float = 0.0
) -> pd.DataFrame:
    """Return the exact performance on each past input ``u_(k-lag)``: degree 1 of :func:`capacity`.

    Args:
        reservoir: A reservoir, or its ``ExactMoments`` for other inputs, shots, noise or a window.
        max_lag: The longest lag, by default 30. Lag 0 is the present input.
        ridge: The readout's penalty.

    Returns:
        The table of :func:`capacity`. The memory capacity is the sum of its column ``capacity``.

    Warns:
        RuntimeWarning: ``max_lag`` was not given, and the next 30 lags would add more than 1%.

    Examples:
        >>> import qiskit_qrc as qrc
        >>> qrc.analysis.memory_capacity(qrc.SYKReservoir(3), max_lag=2)["lag"].tolist()
        [0, 1, 2]
    """
    if max_lag is not None:
        return capacity(reservoir, max_degree=1, max_lag=max_lag, ridge=ridge)
    table = capacity(reservoir, max_degree=1, max_lag=2 * _DEFAULT_LAG, ridge=ridge)
    kept = table["lag"] <= _DEFAULT_LAG
    total, omitted = table["capacity"][kept].sum(), table["capacity"][~kept].sum()
    if omitted > 0.01 * total + 1e-8:  # the constant is the moments' numerical error
        warnings.warn(
            f"Lags up to {_DEFAULT_LAG} have a memory capacity of {total:.3g}, and longer ones add "
            f"at least {omitted:.2g}. Pass a max_lag of several times echo_state's memory_time.",
            RuntimeWarning,
            stacklevel=2,
        )
    return table[kept]


def estimate_capacity(
    features: ArrayLike,
    inputs: ArrayLike,
    *,
    max_degree: int = 3,
    max_lag: int | Sequence[int] = 10,
    washout: int = 0,
    significance: float = 0.01,
) -> pd.DataFrame:
    """Estimate :func:`capacity` from any features: of a device, or of a classical model.

    A least-squares fit of ``r`` features to ``T`` rows explains about ``r / T`` of any target by
    chance. That is subtracted, and a fit that is not significant counts as 0.

    Args:
        features: Shape ``(steps, features)``; row k was read after input k.
        inputs: I.i.d. inputs of any distribution, as ``(steps,)`` or ``(steps, channels)``.
            Significant correlation between steps or channels is an error.
        max_degree: The largest total degree.
        max_lag: The longest lag, or a list with one for each degree.
        washout: The first rows to leave out. At least ``max_lag`` always are.
        significance: The approximate probability of any false positive in the table.

    Returns:
        The columns of :func:`capacity`, then the fit's ``r_squared`` and its ``threshold``.

    Warns:
        RuntimeWarning: Directions of the features are lost to rounding, and their capacity too.

    Examples:
        >>> import numpy as np
        >>> from qiskit_qrc import analysis
        >>> u = np.random.default_rng(0).random(1000)
        >>> table = analysis.estimate_capacity(np.roll(u, 1), u, max_degree=1, max_lag=2)
        >>> table["capacity"].round(2).tolist()
        [0.0, 1.0, 0.0]
    """
    features, inputs = check_series("features", features), check_series("inputs", inputs)
    if len(features) != len(inputs):
        raise ValueError(
            f"features has {len(features)} rows and inputs has {len(inputs)}. Pass a row of "
            "features for each input, and leave out the first ones with washout=."
        )
    if not 0 < check_real("significance", significance) < 1:
        raise ValueError(f"significance must be between 0 and 1, got {significance!r}.")
    products = _products(max_degree, max_lag, inputs.shape[1])
    first = max(check_integer("washout", washout, 0), max(each[-1][0] for each in products))
    rows = len(inputs) - first
    if rows < 2 * features.shape[1] + 2:
        raise ValueError(
            f"{max(rows, 0)} rows are left after the first {first}, and {features.shape[1]} "
            f"features need at least {2 * features.shape[1] + 2}. Use a longer series."
        )
    require_memory(
        FeatureSpan.peak_bytes(rows, features.shape[1]),
        f"Fitting {features.shape[1]} features on {rows} rows",
        "Use fewer rows, or fewer features: fewer virtual_nodes or observables.",
    )
    weights = np.full(len(inputs), 1 / len(inputs))
    values = [[p(u) for p in _orthonormal(u, weights, max_degree)] for u in inputs.T]
    _check_uncorrelated(inputs, max(each[-1][0] for each in products))
    products = [each for each in products if all(n < len(values[c]) for _, c, n in each)]

    def targets(chosen: list[_Product], part: slice) -> RealArray:
        factors = (
            [values[c][n][first - lag :][:rows][part] for lag, c, n in each] for each in chosen
        )
        return np.array([math.prod(each) for each in factors])

    span = FeatureSpan(features[first:])
    if not span.resolved:
        warnings.warn(
            f"These capacities are lower bounds: the {features.shape[1]} features are so nearly "
            f"dependent that double precision resolves only {span.rank} directions, and the rest "
            "are lost to rounding. Sample the features with shots, use fewer virtual_nodes, or "
            "take analysis.capacity with a ridge.",
            RuntimeWarning,
            stacklevel=2,
        )
    blocks = (products[start : start + _BLOCK] for start in range(0, len(products), _BLOCK))
    explained, chance = np.hstack([span.fit(partial(targets, block)) for block in blocks])
    rank = span.rank

    share, threshold = rank / (rows - 1), np.zeros(len(products))
    if rank:
        # A target that is large where the features are is fitted better by chance than noise is.
        quantile = stats.beta.isf(significance / len(products), rank / 2, (rows - 1 - rank) / 2)
        threshold = 1 - (1 - quantile) ** np.maximum(1, chance / share)
    scores = np.where(explained > threshold, np.clip((explained - share) / (1 - share), 0, 1), 0.0)
    table = _table(products, inputs.shape[1])
    return table.assign(capacity=scores, r_squared=explained, threshold=threshold)


def _check_uncorrelated(inputs: RealArray, max_lag: int) -> None:
    """Refuse inputs whose targets overlap, so that one memory would be counted many times."""
    ranks = stats.zscore(stats.rankdata(inputs, axis=0))
    steps = len(ranks)
    for lag in range(max_lag + 1):
        now, then = ranks[lag:], ranks[: steps - lag]
        sums = np.abs(now.T @ then if lag else np.triu(now.T @ then, 1))
        # Six standard errors, from the products themselves, so that rare spikes pass too.
        largest = np.where(sums**2 > 36 * (now**2).T @ then**2, sums / steps, 0).max()
        if largest > 0.05:
            raise ValueError(
                f"inputs must be independent between steps and channels, and have a correlation "
                f"of {largest:.2f} at lag {lag}. Capacities would count the same memory many "
                "times, so drive the reservoir with random inputs."
            )


def _products(max_degree: int, max_lag: Any, channels: int) -> list[_Product]:
    degrees = range(1, check_integer("max_degree", max_degree) + 1)
    several = np.asarray(max_lag, dtype=object).ndim == 1
    given = list(max_lag) if several else [max_lag] * len(degrees)
    if len(given) != len(degrees):
        raise ValueError(f"max_lag must be one lag, or one for each of {len(degrees)} degrees.")
    reaches = {n: check_integer("max_lag", lag, 0) for n, lag in zip(degrees, given, strict=True)}
    count = sum(math.comb(channels * (lag + 1) + n - 1, n) for n, lag in reaches.items())
    if count > _MOST_TARGETS:
        raise ValueError(
            f"These degrees and lags give {count} targets, and the limit is {_MOST_TARGETS}. Give "
            "higher degrees shorter lags, as in max_lag=[30, 15, 8]."
        )
    products = [
        [(lag, channel, power) for (lag, channel), power in Counter(chosen).items()]
        for n, reach in reaches.items()
        for chosen in combinations_with_replacement(product(range(reach + 1), range(channels)), n)
    ]
    return sorted(products, key=lambda each: (sum(n for *_, n in each), each[-1][0]))


def _table(products: list[_Product], channels: int) -> pd.DataFrame:
    def name(lag: int, channel: int, degree: int) -> str:
        step = f"k-{lag}" if lag else "k"
        return f"P{degree}[{step}, {channel}]" if channels > 1 else f"P{degree}[{step}]"

    rows = [
        (sum(n for *_, n in each), each[-1][0], " ".join(name(*factor) for factor in each))
        for each in products
    ]
    return pd.DataFrame(rows, columns=["degree", "lag", "target"])


@dataclass(frozen=True)
class _Polynomial:
    """The last of ``b_n P_(n+1) = (u - a_n) P_n - b_(n-1) P_(n-1)``, for these ``(a, b)``."""

    recurrence: tuple[tuple[float, float], ...]

    def __call__(self, values: RealArray) -> RealArray:
        before, current = np.zeros_like(values), np.ones_like(values)
        for centre, norm in self.recurrence:
            before, current = norm * current, ((values - centre) * current - before) / norm
        return current


def _orthonormal(values: RealArray, weights: RealArray, degree: int) -> list[_Polynomial]:
    """Return a law's orthonormal polynomials from degree 0 on; ``n`` values have only ``n``."""
    distinct = len(np.unique(values))
    if distinct < 2:
        raise ValueError("The inputs are constant, so there is nothing to remember.")
    polynomials = [_Polynomial(())]
    for _ in range(min(degree, distinct - 1)):
        last = polynomials[-1]
        centre = float(weights @ (values * last(values) ** 2))
        norm = math.sqrt(weights @ _Polynomial((*last.recurrence, (centre, 1.0)))(values) ** 2)
        polynomials.append(_Polynomial((*last.recurrence, (centre, norm))))
    return polynomials


class FeatureSpan:
    """Orthonormal columns for the centred features.

    A feature that varies by less than 1e-13 of its own size, or 1e-14 of the largest, is rounding.

    Attributes:
        rank: The number of independent features.
        resolved: Whether the other directions are degenerate, rather than lost to rounding.
    """

    def __init__(self, features: RealArray) -> None:
        self._count, mean = len(features), features.mean(axis=0)
        length = max(_ROWS, 4 * features.shape[1])
        self._parts = [slice(first, first + length) for first in range(0, self._count, length)]
        # The triangles of the parts, stacked, have the singular values of the whole.
        stacked = np.vstack([np.linalg.qr(features[part] - mean, mode="r") for part in self._parts])
        spreads = np.linalg.norm(stacked, axis=0)
        sizes = np.maximum(features.max(axis=0), -features.min(axis=0))
        varying = spreads > 1e-13 * math.sqrt(self._count) * np.maximum(sizes, sizes.max() / 10)
        units = math.sqrt(self._count) * sizes[varying]
        _, strengths, directions = np.linalg.svd(stacked[:, varying] / units, full_matrices=False)
        self.rank, self.resolved = numerical_rank(strengths)
        whitening = np.zeros((len(mean), self.rank))
        whitening[varying] = directions[: self.rank].T / strengths[: self.rank] / units[:, None]
        self._bases = [(features[part] - mean) @ whitening for part in self._parts]

    @staticmethod
    def peak_bytes(rows: int, features: int) -> int:
        """Return the most that construction holds: the bases, one part, and the SVD's arrays."""
        return 8 * features * (2 * rows + min(rows, max(_ROWS, 4 * features)) + 6 * features)

    def fit(self, targets: Callable[[slice], RealArray]) -> RealArray:
        """Return each target's ``R²``, and below it the ``R²`` that chance alone would give it.

        Args:
            targets: Returns the values ``(targets, rows)`` on a slice of the rows, of order 1.
        """
        totals = [targets(part).sum(axis=1) for part in self._parts]
        mean = np.sum(totals, axis=0)[:, None] / self._count
        overlaps, squares, chance = np.zeros((len(mean), self.rank)), 0.0, 0.0
        for part, basis in zip(self._parts, self._bases, strict=True):
            centred = targets(part) - mean
            overlaps += centred @ basis
            centred **= 2
            squares += centred.sum(axis=1)
            chance += centred @ np.vecdot(basis, basis)
        return np.array([np.vecdot(overlaps, overlaps), chance] / np.maximum(squares, 1e-24))
