"""The targets of the paper and of capacity measures."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from scipy.special import eval_legendre

from .._checks import as_floats, check_integer, check_real
from .._typing import RealArray
from .target import Factor, Target, Term


def delay(lag: int, *, channel: int = 0) -> Target:
    """Return ``u_(k-lag)``. Lag 0 is the input that row ``k`` has just encoded."""
    return _product([Factor(_raw, lag, channel)], "u")


def centered_product(*lags: Any) -> Target:
    """Return ``z_k z_(k-lag)``, or for several lags ``z_k Π z_(k-s)`` (Eq. 14).

    Here ``z = u - 1/2``, and lags are at least 1. Free reservoirs cannot learn these (Theorem 2).
    """
    return _product([Factor(_centered, lag) for lag in (0, *_past_lags(lags))], "z")


def raw_product(*lags: Any) -> Target:
    """Return ``u_k u_(k-lag)``, or for several lags ``u_k Π u_(k-s)``."""
    return _product([Factor(_raw, lag) for lag in (0, *_past_lags(lags))], "u")


def product(functions: Mapping[int, Callable[[RealArray], Any]], *, channel: int = 0) -> Target:
    """Return ``Π f(u_(k-lag))`` for ``{lag: f}``, with lag 0 the present input.

    Each function takes and returns an array.
    """
    if not isinstance(functions, Mapping) or not functions:
        raise ValueError(f"functions must be a dict such as {{1: np.sin}}, got {functions!r}.")
    return _product([Factor(function, lag, channel) for lag, function in functions.items()], "f")


def legendre(
    degrees: Mapping[int, int], *, interval: tuple[float, float] = (0.0, 1.0), channel: int = 0
) -> Target:
    """Return ``Π P_n(u_(k-lag))`` for ``{lag: n}``, with Legendre polynomials on ``interval``.

    Distinct products are uncorrelated for inputs that are uniform on the interval.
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
