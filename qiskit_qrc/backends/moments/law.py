"""The law of one input, as values with weights."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from ..._checks import as_floats
from ..._typing import RealArray

_MOST_VALUES = 10**6


@dataclass(frozen=True, eq=False)
class InputLaw:
    """An input distribution, such that ``E[f(u)] = weights @ f(values)``.

    A continuous law becomes a quadrature in its quantiles. That is exact to rounding for smooth
    densities and functions, and good to about 1e-8 for a kink and 1e-3 for a jump between nodes.
    """

    values: RealArray
    weights: RealArray

    def __post_init__(self) -> None:
        values, weights = as_floats("values", self.values), as_floats("weights", self.weights)
        paired = values.ndim == 1 and values.shape == weights.shape and np.isfinite(values).all()
        if not (paired and (weights >= 0).all() and abs(weights.sum() - 1) < 1e-9):
            raise ValueError(
                "An InputLaw needs finite values, and a weight of at least 0 for each, with sum 1. "
                "InputLaw.of((values, weights)) scales the weights."
            )
        object.__setattr__(self, "values", values)
        object.__setattr__(self, "weights", weights)

    @classmethod
    def of(cls, distribution: Any = None) -> "InputLaw":
        """Return the law that ``distribution=`` stands for.

        ``None`` is uniform on [0, 1]. Otherwise give a frozen SciPy distribution, a tuple
        ``(values, weights)``, a dict ``{value: weight}``, or a list of equally likely values.
        """
        if isinstance(distribution, InputLaw):
            return distribution
        if distribution is None:
            tail, weights = _half_quadrature()
            return cls(np.concatenate([tail, 1 - tail]), np.tile(weights, 2))
        if hasattr(distribution, "support"):
            return cls._of_scipy(distribution)
        if isinstance(distribution, dict):
            distribution = list(distribution), list(distribution.values())
        table = as_floats("distribution", distribution)
        if not (isinstance(distribution, tuple) and len(distribution) == 2):
            table = np.stack([table, np.ones_like(table)])
        if table.ndim != 2 or len(table) != 2 or not table.size or not np.isfinite(table).all():
            raise ValueError(
                "distribution must be a frozen SciPy distribution such as stats.beta(2, 2), "
                f"a tuple (values, weights) or a list of finite values, got {distribution!r:.80}."
            )
        values, weights = table
        if weights.min() < 0 or weights.sum() <= 0:
            raise ValueError("The distribution's weights must be at least 0, and not all 0.")
        return cls(values[weights > 0], weights[weights > 0] / weights.sum())

    @classmethod
    def _of_scipy(cls, distribution: Any) -> "InputLaw":
        # Frozen distributions and SciPy's newer random variables name their methods differently.
        frozen = hasattr(distribution, "ppf")
        names = ("ppf", "isf", "var") if frozen else ("icdf", "iccdf", "variance")
        lower, upper, variance = (getattr(distribution, name) for name in names)
        try:
            finite = np.ndim(variance()) == 0 and np.isfinite(variance())
        except TypeError:
            finite = False
        if not finite:
            raise ValueError(
                "distribution must be univariate, with valid parameters and a finite "
                "variance, such as stats.beta(2, 5)."
            )
        if hasattr(distribution, "pmf") and distribution.pmf(distribution.median()) > 0:
            listed = getattr(getattr(distribution, "dist", distribution), "xk", None)
            low, high = float(lower(1e-15)), float(upper(1e-15))
            if listed is None and not high - low < _MOST_VALUES:
                raise ValueError(f"distribution has more than {_MOST_VALUES} likely values.")
            if listed is not None:
                masses = getattr(distribution, "dist", distribution).pk
                return cls.of((listed - listed[0] + distribution.support()[0], masses))
            values = np.arange(low, high + 0.5)
            return cls.of((values, distribution.pmf(values)))
        tail, weights = _half_quadrature()
        return cls.of((np.concatenate([lower(tail), upper(tail)]), np.tile(weights, 2)))

    @property
    def is_symmetric(self) -> bool:
        """Whether ``u`` and ``1 - u`` have the same law, as the no-go theorem needs."""
        odd = np.sin(np.outer(np.pi * np.arange(1, 17) / 2, self.values - 0.5))
        return bool(np.abs(odd @ self.weights).max() < 1e-9)


@cache
def _half_quadrature() -> tuple[RealArray, RealArray]:
    """Return Gauss-Legendre panels on [0, 1/2] that shrink towards 0, where √u is singular."""
    edges = np.concatenate([[0], 0.005 / 2.0 ** np.arange(44, 0, -1), np.linspace(0.005, 0.5, 100)])
    nodes, weights = np.polynomial.legendre.leggauss(8)
    widths = np.diff(edges)[:, None]
    return (edges[:-1, None] + widths * (nodes + 1) / 2).ravel(), (widths * weights / 2).ravel()
