"""Standard targets: delays, products of inputs and Legendre polynomials."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from numpy.typing import ArrayLike
from scipy.special import eval_legendre

from .._checks import as_floats, check_integer, check_real
from .._typing import RealArray
from .target import Factor, Target, Term


def delay(lag: int, *, channel: int = 0) -> Target:
    """Return the target ``y_k = u_(k-lag)``, which tests linear memory.

    Args:
        lag: The number of steps back. Lag 0 is the present input.
        channel: The input channel.

    Examples:
        >>> from qiskit_qrc import targets
        >>> targets.delay(1)([0.1, 0.2, 0.3]).tolist()  # inputs before the start count as 1/2
        [0.5, 0.1, 0.2]
    """
    return _product([Factor(_raw, lag, channel)], "u")


def centered_product(*lags: int | Iterable[int]) -> Target:
    """Return the target ``y_k = z_k Π_s z_(k-s)``, with ``z = u - 1/2`` (Eq. 14).

    Free fermions with bilinear observables cannot learn it (the no-go theorem, Theorem 2).

    Args:
        *lags: One or more distinct lags ``s``, each at least 1.

    Examples:
        >>> from qiskit_qrc import targets
        >>> targets.centered_product(1, 4)
        z[k] z[k-1] z[k-4]
    """
    return _product([Factor(_centered, lag) for lag in (0, *_past_lags(lags))], "z")


def raw_product(*lags: int | Iterable[int]) -> Target:
    """Return the target ``y_k = u_k Π_s u_(k-s)``.

    Args:
        *lags: One or more distinct lags ``s``, each at least 1.

    Examples:
        >>> from qiskit_qrc import targets
        >>> targets.raw_product(1)([1.0, 2.0, 3.0]).tolist()
        [0.5, 2.0, 6.0]
    """
    return _product([Factor(_raw, lag) for lag in (0, *_past_lags(lags))], "u")


def product(
    functions: Mapping[int, Callable[[RealArray], ArrayLike]], *, channel: int = 0
) -> Target:
    """Return the target ``y_k = Π f(u_(k-lag))``, a product of functions of single inputs.

    Args:
        functions: Maps each lag to its function ``f``, which takes and returns an array. Lag 0 is
            the present input.
        channel: The input channel.

    Examples:
        >>> import numpy as np
        >>> from qiskit_qrc import targets
        >>> targets.product({0: np.sqrt, 1: np.square})([3.0, 4.0]).round(3).tolist()
        [0.433, 18.0]
    """
    if not isinstance(functions, Mapping) or not functions:
        raise ValueError(f"functions must be a dict such as {{1: np.sin}}, got {functions!r}.")
    return _product([Factor(function, lag, channel) for lag, function in functions.items()], "f")


def legendre(
    degrees: Mapping[int, int], *, interval: tuple[float, float] = (0.0, 1.0), channel: int = 0
) -> Target:
    """Return the target ``y_k = Π P_n(u_(k-lag))``, a product of Legendre polynomials.

    Distinct products are uncorrelated if the inputs are i.i.d. and uniform on ``interval``.

    Args:
        degrees: Maps each lag to its degree ``n``. Lag 0 is the present input.
        interval: The range of inputs that is mapped onto the polynomials' [-1, 1].
        channel: The input channel.

    Examples:
        >>> from qiskit_qrc import targets
        >>> targets.legendre({0: 1, 3: 2})
        P1[k] P2[k-3]
    """
    if not isinstance(degrees, Mapping) or not degrees:
        raise ValueError(f"degrees must be a dict such as {{0: 1, 3: 2}}, got {degrees!r}.")
    ends = as_floats("interval", interval)
    if ends.shape != (2,) or not ends[0] < ends[1]:
        raise ValueError(f"interval must be (low, high) with low < high, got {interval!r}.")
    low, high = (check_real("interval", end) for end in interval)
    factors = [
        Factor(_Legendre(check_integer("degree", degree, 0), low, high), lag, channel)
        for lag, degree in degrees.items()
    ]
    name = " ".join(_label(f"P{degrees[factor.lag]}", factor) for factor in factors)
    return Target((Term(1.0, tuple(factors)),), name)


@dataclass(frozen=True)
class _Legendre:
    degree: int
    low: float
    high: float

    def __call__(self, values: RealArray) -> Any:
        return eval_legendre(self.degree, 2 * (values - self.low) / (self.high - self.low) - 1)


def _raw(values: RealArray) -> RealArray:
    return values


def _centered(values: RealArray) -> RealArray:
    return values - 0.5


def _past_lags(lags: tuple[Any, ...]) -> list[int]:
    if len(lags) == 1 and hasattr(lags[0], "__iter__"):
        lags = tuple(lags[0])
    checked = [check_integer("lag", lag) for lag in lags]
    if not checked or len(set(checked)) < len(checked):
        raise ValueError(f"Give one or more distinct lags, got {checked}.")
    return checked


def _label(letter: str, factor: Factor) -> str:
    step = f"k-{factor.lag}" if factor.lag else "k"
    return f"{letter}[{step}, {factor.channel}]" if factor.channel else f"{letter}[{step}]"


def _product(factors: list[Factor], letter: str) -> Target:
    return Target((Term(1.0, tuple(factors)),), " ".join(_label(letter, f) for f in factors))
