"""The base class of the estimators of whole sequences: input checks and pooled features."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy.sparse import issparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, validate_data

from .._checks import check_auto, check_flag, check_real
from .._resources import FEWER_FEATURES, require_memory
from .._typing import RealArray
from ..readout.ridge import Readout, fit_unordered
from ..reservoirs.defaults import sequence_reservoirs
from ..series.ranges import LEFT_OUT, REMEDY, SeenValues
from ..series.tables import Rows, as_pandas, is_several, numeric, read_sequences, stacked
from .base import ReservoirEstimator
from .feature_map import FeatureMap
from .pooling import POOLINGS, Standardizer, TimeScales, noise_shares, pool

#: Pooled inputs are clipped to ±3, where the training range is ±1, to limit the effect of outliers.
_INPUT_LIMIT = 3
#: On a simulator, features are pooled in batches of about this many values, to limit memory use.
_BATCH = 2**24


@dataclass(eq=False, repr=False)
class SequenceEstimator(ReservoirEstimator):
    """Base class for whole sequences. :class:`ReservoirClassifier` documents its parameters."""

    _default = sequence_reservoirs

    ridge: float | Literal["auto"] = "auto"
    pooling: Literal["shape", "mean", "last", "both"] = "shape"
    linear: bool = True
    scales: Sequence[int] | Literal["auto"] = field(default="auto", kw_only=True)
    changes: Sequence[int] | Literal["auto"] = field(default="auto", kw_only=True)
    standardize: bool = field(default=True, kw_only=True)

    @property
    def scales_(self) -> tuple[int, ...]:
        """The block lengths over which sequences are averaged."""
        return self._time_scales.scales

    @property
    def changes_(self) -> tuple[int, ...]:
        """The block lengths at which the differences of consecutive averages are used."""
        return tuple(self._time_scales.changes)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        return tags

    def _read(self, X: Any, *, first: bool = False) -> list[Rows]:
        """Return the sequences with missing-value codes marked, and trailing codes removed."""
        if not first:
            check_is_fitted(self)
        sequences = self._screen(self._read_sequences(X, reset=first), LEFT_OUT, first)
        for index, rows in enumerate(sequences):
            if rows.coded.all():
                raise ValueError(
                    f"Sequence {index} has a code for a missing value in every row. {REMEDY}"
                )
            if rows.coded[-1]:
                sequences[index] = replace(rows[: -rows.coded[::-1].argmin()], codes=rows.codes)
        return sequences

    def _train(self, sequences: list[Rows]) -> RealArray:
        """Check the settings and fit the features. Return a row of them for each sequence."""
        self._ridge = check_auto("ridge", self.ridge, check_real, 0)
        self._linear = check_flag("linear", self.linear)
        standardize = check_flag("standardize", self.standardize)
        if not isinstance(self.pooling, str) or self.pooling not in POOLINGS:
            raise ValueError(f"pooling must be one of {tuple(POOLINGS)}, got {self.pooling!r}.")
        self._pooling = self.pooling
        self._time_scales = TimeScales.fit(sequences, self.scales, self.changes)
        series = self._time_scales(sequences)
        fitted = self._prepare(series, continued=False, sample=stacked(sequences))
        self._require_memory(fitted, len(sequences))
        first, *later = _batches(fitted, series)
        fitted, features = replace(fitted, training=fitted.training[: len(first)]).train()
        pooled = self._pool(first, fitted.split(features))
        # Training uses the odd shot-noise branches and prediction the even ones, so they differ.
        for index, batch in enumerate(later):
            pooled += self._pool(batch, fitted.batch_features(batch, 2 * index + 1))
        # Detect later codes against the original values, not against their averages or changes.
        seen = SeenValues.none(len(fitted.span.low)).including(*sequences)
        self.feature_map_, rows = replace(fitted, seen=seen), _by_sequence(pooled, len(sequences))
        noise = self._shot_noise(series, rows)
        self._standardizer = Standardizer.of(rows, noise) if standardize else None
        return self._standardizer(rows) if self._standardizer else rows

    def _transform(self, sequences: list[Rows]) -> RealArray:
        """Return a row of features for each sequence."""
        fitted = self.feature_map_
        first, *later = _batches(fitted, self._time_scales(sequences))
        pooled = self._pool(first, fitted.batch_features(first))
        for index, batch in enumerate(later):
            pooled += self._pool(batch, fitted.batch_features(batch, 2 * index + 2))
        rows = _by_sequence(pooled, len(sequences))
        return self._standardizer(rows) if self._standardizer else rows

    def _fit_readout(self, features: RealArray, targets: RealArray) -> tuple[Readout, RealArray]:
        """Return the readout and its leave-one-out predictions."""
        standardized = self._standardizer is not None
        readout, left_out = fit_unordered(features, targets, self._ridge, standardized=standardized)
        self.ridge_ = float(readout.ridge[0])
        return readout, left_out

    def _pool(self, series: list[Rows], features: list[RealArray]) -> list[RealArray]:
        pooled = []
        for rows, part in zip(series, features, strict=True):
            if self._linear:
                inputs = self._time_scales.span.centred(rows.values).clip(
                    -_INPUT_LIMIT, _INPUT_LIMIT
                )
                part = np.hstack([part, inputs])
            pooled.append(pool(part[~rows.coded] if rows.coded.any() else part, self._pooling))
        return pooled

    def _shot_noise(self, series: list[Rows], pooled: RealArray) -> RealArray:
        """Return the approximate shot-noise variance of each pooled column.

        A Pauli string with expectation x has variance (1 - x²) / shots in each row. Inputs have 0.
        """
        sizes, shots = [], []
        for each in self.feature_map_.reservoirs:
            parts = [
                np.resize(part.readout().weights.power(2).sum(axis=1), part.count_features())
                for part in each.reservoir.parts
            ]
            sizes += parts * each.delays
            total = (each.backend.shots or np.inf) * getattr(each.backend, "copies", 1)
            shots += [total] * (each.delays * sum(map(len, parts)))
        inputs = np.zeros(self._linear * len(self.feature_map_.span.low))
        steps = np.reshape([len(rows) for rows in series], (-1, len(pooled))).mean(axis=1)
        shares = np.concatenate([noise_shares(length, self._pooling) for length in steps])
        squares = (np.einsum("ij,ij->j", pooled, pooled) / len(pooled)).reshape(len(shares), -1)
        of_a_row = (
            np.maximum(np.concatenate([*sizes, inputs]) - squares, 0) / np.r_[shots, inputs + 1]
        )
        return np.ravel(shares[:, None] * of_a_row)

    def _require_memory(self, fitted: FeatureMap, count: int) -> None:
        width = len(fitted.feature_names) + self._linear * len(fitted.span.low)
        width *= len(self._time_scales) * POOLINGS[self._pooling]
        require_memory(
            8 * count * (4 * width + 4 * min(count, width)),
            f"A readout of {width} pooled features on {count} sequences",
            f"{FEWER_FEATURES} Or list fewer scales, or set pooling='mean'.",
        )

    def _read_sequences(self, X: Any, *, reset: bool = False) -> list[Rows]:
        """Return checked sequences. In a 2-D table, each row is a sequence of one channel."""
        if isinstance(X, Mapping) and not issparse(X):
            raise ValueError("X must be a list of sequences, got a dict. Pass list(X.values()).")
        if isinstance(X, list | tuple) and len(X) and np.isscalar(X[0]):
            raise ValueError("X must be a list of sequences, got numbers. For one, pass [X].")
        if isinstance(X := as_pandas(X), pd.Series):
            X = X.to_numpy()
        ragged = isinstance(X, np.ndarray) and X.dtype == object and X.ndim == 1
        listed = ragged or isinstance(X, list | tuple) or is_several(X)
        if reset:
            if isinstance(X, list) and all(isinstance(row, list) for row in X):
                listed = np.array(X, dtype=object).ndim != 2 or is_several(X)  # or else a table
            self._from_table = not listed
        if listed:
            if not len(X):
                raise ValueError("X is empty; pass at least one sequence.")
            # After a fit on a table, n_features_in_ counts steps and not channels.
            record = _OneChannel() if self._from_table else self
            return read_sequences(record, X, reset=reset)
        if self._from_table:
            table = validate_data(self, numeric("X", X), reset=reset, ensure_all_finite=False)
            return read_sequences(_OneChannel(), table[:, :, None].astype(float))
        if self.n_features_in_ > 1 or np.ndim(X) != 2 or np.shape(X)[1] == 1:
            raise ValueError(
                f"X must be a list of sequences, got one array of shape {np.shape(X)}. For a "
                "single sequence, pass [X]."
            )
        return self._read_sequences(list(np.asanyarray(X)))


class _OneChannel(BaseEstimator):  # type: ignore[misc]
    n_features_in_ = 1


def _batches(fitted: FeatureMap, series: list[Rows]) -> list[list[Rows]]:
    """Split series into batches that fit in memory. A paid backend gets one, to share its jobs."""
    if fitted.costs_money:
        return [series]
    sizes = len(fitted.feature_names) * np.array([len(rows) for rows in series])
    cuts = np.flatnonzero(np.diff(sizes.cumsum() // _BATCH)) + 1
    return [series[a:b] for a, b in pairwise([0, *cuts, len(series)])]


def _by_sequence(pooled: list[RealArray], count: int) -> RealArray:
    """Return one row for each of ``count`` sequences: its pooled values at all scales."""
    by_sequence = [part for index in range(count) for part in pooled[index::count]]
    return np.concatenate(by_sequence).reshape(count, -1)
