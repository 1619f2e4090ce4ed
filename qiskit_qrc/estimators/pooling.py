"""Reduce each sequence to one row: time scales before the reservoir, and pooling after it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._checks import check_integer
from .._typing import RealArray
from ..series.ranges import Span
from ..series.tables import Rows, stacked

#: The pooling methods, and the number of statistics that each takes of a column.
POOLINGS = {"shape": 8, "mean": 1, "last": 1, "both": 2}
#: The number of equal parts of a sequence that ``pooling="shape"`` averages separately.
_PARTS = 4
#: Smaller changes (of a channel scaled to [-1, 1]) and pooled standard deviations may be rounding.
_LEAST_CHANGE, _LEAST_SPREAD = 1e-4, 1e-6


@dataclass(frozen=True, eq=False)
class TimeScales:
    """Turns each sequence into several series: its block averages, and their differences.

    Attributes:
        scales: The block length of each series of averages.
        changes: The block length of each series of differences, with their training range.
        span: The training range of each channel. Differences are mapped onto it, so that all
            series share one input scaling and one backend run.
    """

    scales: tuple[int, ...]
    changes: dict[int, Span]
    span: Span

    @classmethod
    def fit(cls, sequences: Sequence[Rows], scales: Any, changes: Any) -> "TimeScales":
        """Return the time scales for an estimator's settings and its training sequences."""
        if (scales := _check_scales("scales", scales)) is None:
            length = np.median([len(rows) for rows in sequences])
            scales = (1, *(2**k for k in range(1, 63) if length / 2**k > _PARTS - 1))
        if (changes := _check_scales("changes", changes)) is None:
            # From one row to the next, a change is mostly noise.
            changes = tuple(scale for scale in scales if scale > 1)
        if not (scales or changes):
            raise ValueError("scales and changes are both empty. List a scale, as in scales=[1].")
        span, ranges = Span.of(stacked(sequences)), {}
        least = np.outer([-_LEAST_CHANGE, _LEAST_CHANGE], np.ones(len(span.low)))
        for scale in changes:
            seen = (_changes(averaged(rows, scale), span) for rows in sequences)
            ranges[scale] = Span.of(np.vstack([least, *seen]))
        return cls(scales, ranges, span)

    def __len__(self) -> int:
        return len(self.scales) + len(self.changes)

    def __call__(self, sequences: Sequence[Rows]) -> list[Rows]:
        """Return all the sequences at the first scale, then all at the second, and so on."""
        series = [averaged(rows, scale) for scale in self.scales for rows in sequences]
        radius = self.span.high - self.span.middle
        for scale, own in self.changes.items():
            for rows in (averaged(rows, scale) for rows in sequences):
                values = self.span.middle + radius * own.centred(_changes(rows, self.span))
                series.append(Rows(values.clip(self.span.low, self.span.high), None, rows.coded))
        return series


def averaged(rows: Rows, scale: int) -> Rows:
    """Return the means of the fewest blocks of at most ``scale`` rows, as equal as they can be."""
    if scale == 1:
        return rows
    ends = np.linspace(0, len(rows), 1 - (-len(rows) // scale)).round().astype(int)
    means = np.add.reduceat(rows.values, ends[:-1]) / np.diff(ends)[:, None]
    return Rows(means, None, np.logical_and.reduceat(rows.coded, ends[:-1]))


def pool(rows: RealArray, pooling: str) -> RealArray:
    """Summarise each column over time. The result is ordered by statistic, then by column."""
    if pooling != "shape":
        means = [] if pooling == "last" else [rows.mean(axis=0)]
        return np.concatenate(means if pooling == "mean" else [*means, rows[-1]])
    # A row that straddles two parts is shared between them, so that any length works.
    steps, ends = np.arange(len(rows)), np.linspace(0, len(rows), _PARTS + 1)
    weights = np.diff(np.clip(ends[:, None] - steps, 0, 1), axis=0) * (_PARTS / len(rows))
    # np.quantile gives the same result, but is slower than running the reservoir.
    ranks = np.array([0, 0.25, 0.75, 1]) * (len(rows) - 1)
    quantiles = np.maximum(1 - np.abs(ranks[:, None] - steps), 0) @ np.sort(rows, axis=0)
    return np.concatenate([weights @ rows, quantiles], axis=None)


def noise_shares(steps: float, pooling: str) -> RealArray:
    """Return the approximate noise variance of each :func:`pool` statistic, relative to a row's."""
    extreme, quartile = 1 / (1 + np.log(steps)), 1.9 / steps  # as for a normal distribution
    shape = [*[_PARTS / steps] * _PARTS, extreme, quartile, quartile, extreme]
    shares = {"shape": shape, "mean": [1 / steps], "last": [1], "both": [1 / steps, 1]}
    return np.array(shares[pooling], dtype=float).clip(max=1)


@dataclass(frozen=True, eq=False)
class Standardizer:
    """Maps each column to ``weight * tanh((x - mean) / spread)``, so that none dominates."""

    mean: RealArray
    spread: RealArray
    weight: RealArray

    @classmethod
    def of(cls, pooled: RealArray, noise: Any = 0) -> "Standardizer":
        """Fit the map on the training rows. ``noise`` is each column's shot-noise variance."""
        spread = np.hypot(pooled.std(axis=0), _LEAST_SPREAD)
        # Standardising amplifies columns that are mostly shot noise, so weight each by its signal
        # fraction. The fourth power also suppresses those that exceed the noise only by chance.
        signal = np.maximum(1 - noise / spread**2, 0)
        return cls(pooled.mean(axis=0), spread, signal**4 / np.sqrt(len(spread)))

    def __call__(self, pooled: RealArray) -> RealArray:
        """Return the standardised rows."""
        rows: RealArray = pooled - self.mean  # the one copy of what may be gigabytes
        rows /= self.spread
        np.tanh(rows, out=rows)
        rows *= self.weight
        return rows


def _changes(rows: Rows, span: Span) -> RealArray:
    centred = span.centred(rows.values)
    return np.diff(centred, axis=0, prepend=centred[:1])


def _check_scales(name: str, scales: Any) -> tuple[int, ...] | None:
    """Return the scales sorted and without duplicates, or ``None`` for ``"auto"``."""
    if isinstance(scales, str) and scales == "auto":
        return None
    if isinstance(scales, str) or not isinstance(scales, Iterable):
        raise ValueError(
            f"{name} must be 'auto' or a list of how many rows to average, such as [1, 2, 4], got "
            f"{scales!r:.60}."
        )
    return tuple(sorted({check_integer(f"Each of {name}", scale) for scale in scales}))
