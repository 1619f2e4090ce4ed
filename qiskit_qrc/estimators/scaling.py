"""From the user's channels to the values that the input qubits encode."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._checks import as_floats
from .._typing import RealArray
from ..reservoirs import Reservoir
from .outliers import saturate_outliers, warn_of_outliers

_LEFT_OUT = "The reservoir's input saturates there, and a regression leaves those rows out."


@dataclass(frozen=True, eq=False)
class Span:
    """The range that each channel covered in training."""

    low: RealArray
    high: RealArray

    @classmethod
    def of(cls, values: RealArray) -> "Span":
        """Return the range of each column."""
        return cls(values.min(axis=0), values.max(axis=0))

    @cached_property
    def middle(self) -> RealArray:
        """The middle of each range."""
        return self.low + (self.high / 2 - self.low / 2)

    @cached_property
    def radius(self) -> RealArray:
        """Half of each range's width, or infinity for a constant channel."""
        half = self.high / 2 - self.low / 2
        # A channel that varies only in its last bits is constant too, not amplified noise.
        return np.where(half > 1e-14 * np.abs(self.high), half, np.inf)

    def centred(self, values: RealArray) -> RealArray:
        """Map the range onto [-1, 1], without saturating. A constant channel is always 0."""
        return (values - self.middle) / self.radius

    def ignores(self, values: RealArray) -> NDArray[np.bool_]:
        """Return, for each channel, whether it was constant in training and varies with these."""
        wider = Span.of(np.vstack([self.low, self.high, values]))
        return np.isinf(self.radius) & np.isfinite(wider.radius)

    def same(self, values: RealArray, known: RealArray) -> bool:
        """Whether two stretches of rows are equal up to rounding."""
        if values.shape != known.shape:
            return False
        # Float32's rounding passes, but never so much that it hides the signal on a large offset.
        size, width = np.maximum(np.abs(self.low), np.abs(self.high)), self.high - self.low
        slack = np.minimum(2e-7 * size + 1e-6 * width, 1e-3 * width + 1e-12 * size)
        slack = np.where(width > 0, slack, 2e-7 * size)
        for end in (16, None):
            rows, columns = np.nonzero(np.abs(values[:end] - known[:end]) > slack)
            # An outlier beyond the span is rounded more coarsely than what lies in it.
            new, old = values[rows, columns], known[rows, columns]
            if (np.abs(new - old) > 2e-7 * (np.abs(old) - size[columns])).any():
                return False
        return True


@dataclass(frozen=True, eq=False)
class InputMap:
    """Scales, saturates and mixes channels, as fitted on the training rows.

    Attributes:
        input_range: Where the training range goes; ``None`` neither scales nor saturates.
        span: The training range of each channel.
        mixing: The weight of each channel (row) on each input qubit (column).
        mixed_span: The training range after mixing.
    """

    input_range: tuple[float, float] | None
    span: Span
    mixing: RealArray
    mixed_span: Span

    @classmethod
    def fit(cls, values: RealArray, reservoir: Reservoir, input_range: Any) -> "InputMap":
        """Return the map for training values of shape ``(steps, channels)``."""
        input_range = _check_range(input_range, reservoir)
        if input_range is not None:  # outliers would squeeze all the other values into a point
            values, far = saturate_outliers(values)
            warn_of_outliers("Channel", far, _LEFT_OUT)
        span = Span.of(values)
        channels, qubits = values.shape[1], int(reservoir.input_qubits)
        if channels <= qubits:  # the channels take turns on the qubits
            mixing = np.eye(channels)[:, np.arange(qubits) % channels]
        else:
            # No weight is near 0, so no channel is lost. Unscaled values are only averaged, which
            # keeps them inside the encoding's domain.
            rng = np.random.default_rng(getattr(reservoir, "seed", 0))
            mixing = rng.uniform(0.25, 1, (channels, qubits))
            if input_range is None:
                mixing /= mixing.sum(axis=0)
            else:
                mixing *= _spread_signs(span.centred(values), mixing, rng)
        return cls(input_range, span, mixing, Span.of(span.centred(values) @ mixing))

    def __call__(self, values: RealArray) -> RealArray:
        """Return the inputs of the backend, of shape ``(steps, input_qubits)``."""
        if self.input_range is None:
            return values @ self.mixing
        # Few calls, and none of np.clip's, since a stream pays for each at every step.
        (low, high), (weights, offset) = self.input_range, self._affine
        saturated = np.maximum(values, self.span.low)
        np.minimum(saturated, self.span.high, out=saturated)
        saturated -= self.span.middle
        inputs: RealArray = saturated.dot(weights)
        inputs += offset
        return np.minimum(np.maximum(inputs, low, out=inputs), high, out=inputs)

    def excess(self, values: RealArray) -> RealArray:
        """Return how far each row lies in saturation, as a share of the training range."""
        if self.input_range is None:
            return np.zeros(len(values))
        centred = self.span.centred(values)
        mixed = self.mixed_span.centred(np.clip(centred, -1, 1) @ self.mixing)
        return np.asarray(np.abs(np.hstack([centred, mixed])).max(axis=1, initial=1) / 2 - 0.5)

    def outliers(self, values: RealArray, *, warn: bool = False) -> NDArray[np.bool_]:
        """Return, for each row, whether it holds an outlier that lies beyond the range."""
        far = (values < self.span.low) | (values > self.span.high)
        if self.input_range is None or not far.any():
            return np.zeros(len(values), dtype=bool)
        far &= saturate_outliers(values)[1]
        if warn:
            warn_of_outliers("Channel", far, _LEFT_OUT)
        return np.asarray(far.any(axis=1))

    @cached_property
    def _affine(self) -> tuple[RealArray, RealArray]:
        low, high = self.input_range or (0.0, 1.0)
        gain = (high - low) / 2 / self.mixed_span.radius
        weights = self.mixing / self.span.radius[:, None] * gain
        return weights, (low + high) / 2 - self.mixed_span.middle * gain


def _spread_signs(centred: RealArray, sizes: RealArray, rng: np.random.Generator) -> RealArray:
    """Return, of a few seeded draws, the signs with which the qubits' inputs differ the most."""
    deviations = centred - centred.mean(axis=0)
    covariance = deviations.T @ deviations / len(centred)
    draws = rng.choice([-1.0, 1.0], (16, *sizes.shape))
    mixed = (draws * sizes).mT @ covariance @ (draws * sizes)
    volumes = np.linalg.slogdet(mixed + 1e-6 * np.eye(sizes.shape[1]))[1]
    return np.asarray(draws[np.argmax(np.round(volumes, 3))])


def _check_range(input_range: Any, reservoir: Reservoir) -> tuple[float, float] | None:
    if input_range is None:
        return None
    ends = as_floats("input_range", input_range)
    lowest, highest = reservoir.encoding_gate.domain
    if not (
        ends.shape == (2,) and np.isfinite(ends).all() and lowest <= ends[0] < ends[1] <= highest
    ):
        raise ValueError(
            f"input_range must be None or (low, high) with {lowest:g} <= low < high <= {highest:g}"
            f", which this encoding can hold, got {input_range!r}."
        )
    return float(ends[0]), float(ends[1])
