"""Sums of products of functions of single inputs."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import reduce
from numbers import Real
from operator import mul
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._checks import as_floats, check_integer, check_real, check_series
from .._typing import RealArray


@dataclass(frozen=True)
class Factor:
    """``function(u[k - lag, channel])``. The function takes and returns an array."""

    function: Callable[[RealArray], Any]
    lag: int
    channel: int = 0

    def __post_init__(self) -> None:
        check_integer("lag", self.lag, 0)
        check_integer("channel", self.channel, 0)
        if not callable(self.function):
            raise ValueError(
                f"Lag {self.lag} needs a function of the input, got {self.function!r}."
            )

    def evaluate(self, values: RealArray) -> RealArray:
        """Return the function's value for each input value."""
        values = as_floats("values", values)
        try:  # on a copy, in case the function works in place
            result = as_floats(f"The function at lag {self.lag}", self.function(values.copy()))
        except TypeError as error:
            raise ValueError(
                f"The function at lag {self.lag} must take an array, as np.sin does: {error}"
            ) from error
        if result.shape not in ((), values.shape) or not np.isfinite(result).all():
            raise ValueError(
                f"The function at lag {self.lag} must return one finite number for each input in "
                "the array that it is given."
            )
        return np.broadcast_to(result, values.shape)


@dataclass(frozen=True)
class Term:
    """A weight times a product of factors."""

    weight: float
    factors: tuple[Factor, ...]

    def __post_init__(self) -> None:
        object.__setattr__(self, "weight", check_real("weight", self.weight))
        object.__setattr__(self, "factors", _tuple_of(Factor, "factors", self.factors))


@dataclass(frozen=True, repr=False)
class Target:
    """A target ``y_k``: a sum of products of functions of single inputs.

    Build one with :func:`delay`, :func:`product` or the other functions of this module. Targets
    can be added, subtracted and multiplied, with each other and with numbers. Call a target to
    evaluate it on a series, or pass it to ``ExactMoments.performance``.

    Attributes:
        terms: The terms of the sum.
        name: The formula that is printed.

    Examples:
        >>> from qiskit_qrc import targets
        >>> target = 2 * targets.delay(0) + targets.delay(1)
        >>> target, target([1.0, 2.0, 3.0]).tolist()
        (2 u[k] + u[k-1], [2.5, 5.0, 8.0])
    """

    terms: tuple[Term, ...]
    name: str = field(default="target", compare=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "terms", _tuple_of(Term, "terms", self.terms))
        if not isinstance(self.name, str):
            raise ValueError(f"name must be text, got {self.name!r:.80}.")

    @property
    def max_lag(self) -> int:
        """The lag of the oldest input that the target depends on; 0 is the present one."""
        return max((factor.lag for term in self.terms for factor in term.factors), default=0)

    @property
    def channels(self) -> int:
        """The number of channels that a series needs."""
        return 1 + max((f.channel for term in self.terms for f in term.factors), default=0)

    def __call__(self, inputs: ArrayLike) -> RealArray:
        """Return ``y_k`` for each row of a series, of shape ``(steps,)`` or ``(steps, channels)``.

        The first :attr:`max_lag` rows depend on inputs before the series, for which 1/2 is used.
        Leave those rows out of a fit.
        """
        series = check_series("inputs", inputs)
        if series.shape[1] < self.channels:
            raise ValueError(
                f"{self.name} needs {self.channels} channels, and inputs has {series.shape[1]}."
            )
        values = np.zeros(len(series))
        for term in self.terms:
            product = np.full(len(series), term.weight)
            for factor in term.factors:
                padded = np.pad(series[:, factor.channel], (factor.lag, 0), constant_values=0.5)
                product *= factor.evaluate(padded[: len(series)])
            values += product
        return values

    def __repr__(self) -> str:
        return self.name

    def __add__(self, other: "Target | float") -> "Target":
        other = _as_target(other)
        return Target(self.terms + other.terms, f"{self} + {other}")

    def __mul__(self, other: "Target | float") -> "Target":
        other = _as_target(other)
        terms = tuple(
            Term(one.weight * two.weight, one.factors + two.factors)
            for one in self.terms
            for two in other.terms
        )
        names = (f"({part})" if len(part.terms) > 1 else part.name for part in (self, other))
        return Target(terms, " ".join(names))

    def __radd__(self, other: float) -> "Target":
        return _as_target(other) + self

    def __rmul__(self, other: float) -> "Target":
        return _as_target(other) * self

    def __truediv__(self, other: float) -> "Target":
        return self * (1 / check_real("A target's divisor", other))

    def __pow__(self, exponent: int) -> "Target":
        return reduce(mul, [self] * check_integer("A target's exponent", exponent))

    def __neg__(self) -> "Target":
        return -1 * self

    def __sub__(self, other: "Target | float") -> "Target":
        return self + -_as_target(other)

    def __rsub__(self, other: float) -> "Target":
        return other + -self


def _tuple_of(kind: type, name: str, given: Any) -> tuple[Any, ...]:
    if not isinstance(given, tuple | list) or not all(isinstance(each, kind) for each in given):
        raise ValueError(f"{name} must be a tuple of {kind.__name__} objects, got {given!r:.80}.")
    return tuple(given)


def _as_target(value: Target | float) -> Target:
    if isinstance(value, Target):
        return value
    if not isinstance(value, Real):
        raise TypeError(f"A target combines with targets and numbers, not {type(value).__name__}.")
    weight = check_real("A target's weight", value)
    return Target((Term(weight, ()),), f"{weight:g}")
