"""Prediction intervals from the errors of held-out forecasts."""

import math
from typing import Any, NamedTuple

import numpy as np

from .._checks import check_real
from .._typing import RealArray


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


def half_widths(
    held_out: RealArray, observed: RealArray, forecasts: RealArray, level: float
) -> RealArray:
    """Return the half-width of each interval. All arrays are ``(origins, steps, channels)``."""
    widths = np.empty_like(forecasts)
    for step, channel in np.ndindex(forecasts.shape[1:]):
        errors = np.abs(observed - held_out)[:, step, channel]
        errors = errors[np.isfinite(errors)]
        rank = math.ceil(level * (len(errors) + 1) - 1e-9)
        if rank > len(errors):
            raise ValueError(
                f"The training series leaves {len(errors)} held-out forecasts of step {step + 1}, "
                f"and level={level:g} needs {math.ceil(level / (1 - level) - 1e-9)}. Fit a longer "
                "series, or ask for fewer steps or a lower level."
            )
        widths[:, step, channel] = np.sort(errors)[rank - 1]
    return widths
