"""Prediction intervals from the errors of held-out forecasts."""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy.signal import lfilter

from .._checks import check_real
from .._typing import RealArray

#: The rows after which a change counts half in the volatility.
_HALF_LIFE = 5


class Interval(NamedTuple):
    """A forecast and the ends of its prediction interval, each in the form that the series had."""

    forecast: Any
    lower: Any
    upper: Any


def check_level(level: Any) -> float:
    """Return a probability strictly between 0 and 1."""
    if not 0 < check_real("level", level) < 1:
        raise ValueError(f"level must lie between 0 and 1, such as 0.9, got {level!r}.")
    return float(level)


def volatility(before: RealArray, changes: RealArray) -> RealArray:
    """Return the recent mean size of a series' changes: ``before`` them, then after each."""
    keep = 0.5 ** (1 / _HALF_LIFE)
    after = lfilter([1 - keep], [1, -keep], np.abs(changes), axis=0, zi=keep * before[None])[0]
    return np.vstack([before, after])


def error_quantiles(errors: RealArray, level: float) -> RealArray:
    """Return the split-conformal bound on errors ``(origins, steps, channels)``. NaN is unknown."""
    counts = np.isfinite(errors[:, :, 0]).sum(axis=0)
    ranks = np.ceil(level * (counts + 1) - 1e-9).astype(int)
    if (ranks > counts).any():
        step = int(np.argmax(ranks > counts))
        raise ValueError(
            f"The training series leaves {counts[step]} held-out forecasts of step {step + 1}, and "
            f"level={level:g} needs {math.ceil(level / (1 - level) - 1e-9)}. Fit a longer series, "
            "or ask for fewer steps or a lower level."
        )
    return np.asarray(np.sort(np.abs(errors), axis=0)[ranks - 1, np.arange(len(ranks))])
