"""Detection of missing-value codes, and the scaling of inputs.

A *code* is a number, such as -999, that stands for a missing value. Codes are found here and kept
out of every result. The remaining values set the range that is mapped onto the input qubits.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from .._checks import as_floats, check_auto, name_rows
from .._sklearn import refuse, warn
from .._typing import Mask, RealArray
from ..reservoirs import Reservoir
from .tables import Rows, stacked

LEFT_OUT = "The rows that depend on it are left out."
REMEDY = (
    "To use those rows, replace the code, for example by interpolation. If the value is real, set "
    "missing_values=None on the estimator, or list the actual codes there."
)
#: -9, ±99, ±999 and so on, with up to three more nines after the point.
_NINES = np.subtract.outer(10.0 ** np.arange(2, 7), [1, 0.1, 0.01, 0.001]).ravel()
_NINES = np.r_[_NINES, -_NINES, -9, -9.9, -9.99, -9.999]
#: The most distinct codes at each end of a channel, and the size of each channel's sample.
_MOST_CODES, _SAMPLE = 3, 128


@dataclass(frozen=True, eq=False)
class SeenValues:
    """A summary of the values seen so far, against which codes are detected.

    Attributes:
        sample: A sorted sample of each channel's distinct real values, including the extremes.
        codes: The codes found so far, as ``(channel, value)``.
    """

    sample: RealArray
    codes: frozenset[tuple[int, float]] = frozenset()

    @classmethod
    def none(cls, channels: int) -> "SeenValues":
        """Return the summary of no rows."""
        return cls(np.empty((0, channels)))

    def including(self, *series: Rows) -> "SeenValues":
        """Return the summary updated with rows that have been through :meth:`screen`."""
        sample, values = self.sample, stacked(series)
        if self._beyond(values).any():
            some = [sample, values.min(0), values.max(0), values[:: 1 + len(values) // 9999]]
            columns, ranks = map(np.unique, np.vstack(some).T), np.linspace(0, 1, _SAMPLE)
            sample = np.array([each[(ranks * (len(each) - 1)).astype(int)] for each in columns]).T
        return SeenValues(sample, self.codes.union(*(rows.codes for rows in series)))

    def find_codes(self, values: RealArray, missing_values: Any = "auto") -> Mask:
        """Return which entries of ``(steps, channels)`` stand for missing values."""
        if (codes := listed_codes(missing_values)) is not None:
            return _among(values, codes)
        found, nines = self._beyond(values), _among(values, _NINES)
        for channel in np.flatnonzero(found.any(axis=0) | nines.any(axis=0)):
            column = values[:, channel]  # if long, use its extremes and a sample of the rest
            some = np.unique(np.append(self.sample[:, channel], column[:: 1 + len(column) // 9999]))
            low, high = some.take([_MOST_CODES, len(some) - 1 - _MOST_CODES], mode="clip")
            distinct = np.union1d(some, column[(column < low) | (column > high)])
            high, low = (sign * _least_code(distinct, column, sign) for sign in (1, -1))
            found[:, channel] &= (column >= high) | (column <= low)
            if nines[rest := ~found[:, channel], channel].any():
                found[rest, channel] = _jumps(column[rest], nines[rest, channel])
        for place, code in self.codes:
            found[:, place] |= values[:, place] == code
        return found

    def screen(
        self, name: str, series: list[Rows], codes: Any, outcome: str | None, before: Any = ()
    ) -> list[Rows]:
        """Return the series with each code marked and replaced by interpolation.

        Args:
            name: The argument's name, for messages.
            series: The series to check.
            codes: The estimator's ``missing_values``.
            outcome: A sentence for the warning, on what happens to the rows. With ``None``, a code
                raises an error instead.
            before: The rows just before these, as context for the detection.
        """
        values = stacked(series)
        context = np.vstack([before, values]) if len(before) else values
        found = self.find_codes(context, codes)[len(before) :]
        if not found.any():
            return series
        masks = np.split(found, np.cumsum([len(rows) for rows in series])[:-1])
        place = next(index for index, mask in enumerate(masks) if mask.any())
        message = (
            f"{f'Series {place} of ' if len(series) > 1 else ''}{name} has what looks like a code "
            f"for a missing value, {values[found][0]:.7g}, in "
            f"{name_rows(np.flatnonzero(masks[place].any(axis=1)))} (counted from 0)."
        )
        if outcome is None or (found.all(axis=0).any() and not len(self.sample)):
            refuse(f"{message} The result would depend on it. {REMEDY}")
        warn(f"{message} {outcome} {REMEDY}")
        usual = np.nanmedian(np.vstack([self.sample, np.where(found, np.nan, values)]), axis=0)
        new = frozenset(zip(np.nonzero(found)[1].tolist(), values[found].tolist(), strict=True))
        return [
            Rows(bridged(r.values, m, usual), r.labels, r.coded | m.any(axis=1), r.codes | new)
            for r, m in zip(series, masks, strict=True)
        ]

    def _beyond(self, values: RealArray) -> Mask:
        low, high = self.sample[[0, -1]] if len(self.sample) else (np.inf, -np.inf)
        return np.asarray((values < low) | (values > high))


def listed_codes(setting: Any) -> RealArray | None:
    """Return the codes that ``missing_values`` lists, or ``None`` for ``"auto"``."""
    return check_auto("missing_values", [] if setting is None else setting, as_floats)


def bridged(values: RealArray, found: Mask, usual: Any = 0) -> RealArray:
    """Return ``values`` with ``found`` entries interpolated; ``usual`` fills an empty channel."""
    values, steps = np.where(found, usual, values), np.arange(len(values))
    for channel in np.flatnonzero(found.any(axis=0) & ~found.all(axis=0)):
        gaps = found[:, channel]
        values[gaps, channel] = np.interp(steps[gaps], steps[~gaps], values[~gaps, channel])
    return values


def rows_since(coded: Mask) -> RealArray:
    """Return each row's distance from the last code: 0 at a code, and infinity before the first."""
    steps = np.arange(len(coded), dtype=float)
    return np.asarray(steps - np.maximum.accumulate(np.where(coded, steps, -np.inf)))


def shadow_of(coded: Mask, reach: int) -> Mask:
    """Return a mask of the rows with a code, and of up to ``reach`` rows after each.

    The reach is shortened so that at least half of the rows without a code stay unmasked.
    """
    since = rows_since(coded)
    others = np.sort(since[~coded])
    return np.asarray(since <= (min(reach, others[len(others) // 2] - 1) if len(others) else 0))


def _among(values: RealArray, codes: RealArray) -> Mask:
    """Return which values equal one of ``codes`` in single precision."""
    with np.errstate(over="ignore"):
        values, codes = values.astype(np.float32), codes.astype(np.float32)
    return np.isin(values, codes[(values.min() <= codes) & (codes <= values.max())])


def _least_code(distinct: RealArray, column: RealArray, sign: int) -> float:
    """Return the smallest code at the upper end of ``sign * column``, or infinity if none.

    Let ``tail`` be the maximum of the other values minus their median, and ``gap`` the distance
    from that maximum to the candidate. A number such as 999 needs ``gap > tail``. Any other needs
    ``gap > 5 tail² / (quartile - median)``, so that the peaks of heavy-tailed data are kept.
    """
    distinct = sign * distinct[::sign]
    for count in range(min(_MOST_CODES, (len(distinct) + 1) // 3), 0, -1):
        rest, value = distinct[:-count], float(distinct[-count])
        edge, last = float(rest[-1]), len(rest) - 1
        gap, tail = value - edge, edge - float(rest[last // 2] + rest[(last + 1) // 2]) / 2
        # Nines are a code beyond a gap, or as the only negative value. A price such as 99.99
        # is closer to the other values.
        apart = (gap > tail and value > 1.5 * edge) or (sign < 0 and edge <= 0 and value >= 99)
        if apart and value > 0 and _among(np.array(sign * value), _NINES):
            return value
        # If the rest is constant, or zero up to rounding, any value would seem far from it.
        width = edge - float(rest[min(_MOST_CODES, last // 2)])
        flat = width <= 1e-12 * abs(edge) or abs(edge) + width < 1e-6 * abs(value) < 1e-3
        on_or_off = abs(value) == 1 or (value == 0 and np.sum(column == 0) > 3 + len(column) / 20)
        if gap > max(tail, 2 * width) and not (flat or on_or_off):
            heaviness = tail / float(np.ptp(np.quantile(rest, [0.5, 0.75])))
            if gap > 5 * tail * heaviness * (1 + (10 / len(rest)) ** 4):  # stricter if few
                return value
    return np.inf


def _jumps(column: RealArray, nines: Mask) -> Mask:
    """Return the values such as 999 that are inside the range, but far from their neighbours."""
    jumps = np.abs(column - bridged(column[:, None], nines[:, None])[:, 0])
    changes = np.abs(np.diff(column))[~(nines[1:] | nines[:-1])]
    far = (jumps > 3 * changes.max(initial=0)) & (np.count_nonzero(changes) >= 20)
    return np.isin(column, column[far])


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
        """Map the range onto [-1, 1], without clipping. A constant channel is always 0."""
        return (values - self.middle) / self.radius

    def including(self, values: RealArray) -> "Span":
        """Return the range that also covers further rows."""
        return Span.of(np.vstack([self.low, self.high, values]))

    def ignores(self, values: RealArray) -> Mask:
        """Return which channels were constant in training but vary in ``values``."""
        return np.isinf(self.radius) & np.isfinite(self.including(values).radius)

    def differ(self, values: RealArray, known: RealArray) -> Mask:
        """Return, for each row, whether the two differ by more than rounding."""
        # Float32's rounding passes, but never so much that it hides the signal on a large offset.
        size, width = np.maximum(np.abs(self.low), np.abs(self.high)), self.high - self.low
        slack = np.minimum(2e-7 * size + 1e-6 * width, 1e-3 * width + 1e-12 * size)
        slack = np.where(width > 0, slack, 2e-7 * size)
        return np.asarray((np.abs(values - known) > slack).any(axis=-1))


@dataclass(frozen=True, eq=False)
class InputMap:
    """Scales, clips and mixes input channels, as fitted on the training rows.

    Attributes:
        input_range: The image of the training range. ``None`` neither scales nor clips.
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
        span = Span.of(values)
        if reservoir.parts != [reservoir]:  # each part has the inputs that it would have alone
            mixing = np.hstack([cls.fit(values, p, input_range).mixing for p in reservoir.parts])
            return cls(input_range, span, mixing, Span.of(span.centred(values) @ mixing))
        channels, qubits = values.shape[1], reservoir.num_inputs
        if channels <= qubits:  # qubit j receives channel j % channels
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
        # A stream calls this at every step, so use few NumPy calls, and avoid the slow np.clip.
        (low, high), (weights, offset) = self.input_range, self._affine
        saturated = np.maximum(values, self.span.low)
        np.minimum(saturated, self.span.high, out=saturated)
        saturated -= self.span.middle
        inputs: RealArray = saturated.dot(weights)
        inputs += offset
        return np.minimum(np.maximum(inputs, low, out=inputs), high, out=inputs)

    def excess(self, values: RealArray) -> RealArray:
        """Return how far each row is outside the training range, as a fraction of its width."""
        if self.input_range is None:
            return np.zeros(len(values))
        centred = self.span.centred(values)
        mixed = self.mixed_span.centred(np.clip(centred, -1, 1) @ self.mixing)
        return np.asarray(np.abs(np.hstack([centred, mixed])).max(axis=1, initial=1) / 2 - 0.5)

    @cached_property
    def _affine(self) -> tuple[RealArray, RealArray]:
        low, high = self.input_range or (0.0, 1.0)
        gain = (high - low) / 2 / self.mixed_span.radius
        weights = self.mixing / self.span.radius[:, None] * gain
        return weights, (low + high) / 2 - self.mixed_span.middle * gain


def _spread_signs(centred: RealArray, sizes: RealArray, rng: np.random.Generator) -> RealArray:
    """Return the mixing signs, of 16 random draws, that maximise the covariance's determinant."""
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
    lowest, highest = reservoir.input_domain
    pair = ends.shape == (2,) and np.isfinite(ends).all()
    if not (pair and lowest <= ends[0] < ends[1] <= highest):
        raise ValueError(
            f"input_range must be None or (low, high) with {lowest:g} <= low < high <= {highest:g}"
            f", the domain of this reservoir's encoding, got {input_range!r}."
        )
    return float(ends[0]), float(ends[1])
