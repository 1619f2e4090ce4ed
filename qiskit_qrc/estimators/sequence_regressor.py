"""A regressor of whole sequences."""

from __future__ import annotations  # so that help() shows the names of the type aliases

from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.metrics import r2_score

from .._checks import name_rows
from .._sklearn import all_or_nothing
from .._typing import RealArray, Sequences
from ..readout.ridge import Readout, Sums, fit_linear
from ..series.ranges import LEFT_OUT, SeenValues
from ..series.tables import Rows, as_pandas, check_same_order, read_targets
from .pooling import pool
from .sequences import SequenceEstimator


class ReservoirSequenceRegressor(MultiOutputMixin, RegressorMixin, SequenceEstimator):  # type: ignore[misc]
    """Predicts one or more numbers for each whole sequence, from pooled reservoir features.

    It takes the same sequences and arguments as :class:`ReservoirClassifier`. The features cannot
    extrapolate, so with ``linear=True`` a linear model of the pooled, unclipped inputs is fitted
    first, and the features are fitted to its residuals. A sequence whose target is a code for a
    missing value is left out.

    Attributes:
        ridge_: The penalty that was used.
        readout_: All fitted weights, including those of the linear term.

    Examples:
        >>> import numpy as np
        >>> import qiskit_qrc as qrc
        >>> speeds = np.linspace(0.2, 1, 20)
        >>> waves = [np.sin(speed * np.arange(30)) for speed in speeds]
        >>> model = qrc.ReservoirSequenceRegressor(backend="direct").fit(waves, speeds)
        >>> model.predict([np.sin(0.5 * np.arange(30))]).round(1)
        array([0.5])
    """

    _seen_targets: SeenValues

    @all_or_nothing
    def fit(self, X: Sequences, y: ArrayLike) -> Self:
        """Fit on sequences, and ``y`` of shape ``(sequences,)`` or ``(sequences, targets)``."""
        sequences, targets = self._read_pairs(X, y, first=True)
        self._single_target = np.asarray(as_pandas(y)).ndim == 1
        self._seen_targets = self._seen_targets.including(targets)
        sequences = [rows for rows, code in zip(sequences, targets.coded, strict=True) if not code]
        if len(wanted := targets.values[~targets.coded]) < 2:
            raise ValueError(f"X has {len(wanted)} sample to fit on, and needs at least 2.")
        features, linear = self._train(sequences), self._linear_columns(sequences)
        sums = Sums.of(linear, features[:, :0], wanted, np.arange(len(wanted)))
        slopes = fit_linear(sums, shrink=True)
        # The targets share one penalty. Standardise them so that their units do not affect it.
        unit = np.where(np.ptp(wanted, axis=0) > 0, wanted.std(axis=0), 1)
        own = self._fit_readout(features, (wanted - linear @ slopes) / unit)[0]
        self.readout_ = Readout(slopes, own.weights * unit, own.intercept * unit, own.ridge)
        return self

    def predict(self, X: Sequences) -> RealArray:
        """Return a prediction for each sequence."""
        predictions = self._predict(self._read(X))
        return predictions[:, 0] if self._single_target else predictions

    def score(self, X: Sequences, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return the R² of :meth:`predict`, with an optional weight for each sequence."""
        sequences, targets = self._read_pairs(X, y, first=False)
        used, predictions = ~targets.coded, self._predict(sequences)
        weights = None if sample_weight is None else np.asarray(sample_weight)[used]
        return float(r2_score(targets.values[used], predictions[used], sample_weight=weights))

    def _predict(self, sequences: list[Rows]) -> RealArray:
        return self.readout_.predict(self._linear_columns(sequences), self._transform(sequences))

    def _linear_columns(self, sequences: list[Rows]) -> RealArray:
        if not self._linear:
            return np.empty((len(sequences), 0))
        centred = (self.feature_map_.span.centred(rows.values[~rows.coded]) for rows in sequences)
        return np.array([pool(rows, self._pooling) for rows in centred])

    def _read_pairs(self, X: Any, y: Any, *, first: bool) -> tuple[list[Rows], Rows]:
        sequences, y = self._read(X, first=first), as_pandas(y)
        count = len(sequences)
        entries = np.asarray(y, dtype=object)
        if y is not None and (entries.shape[:1] != (count,) or np.ndim(entries.flat[0])):
            raise ValueError(
                f"y must have one target for each sequence, or a row of them, and X has {count}: "
                "inconsistent numbers of samples. For a target at each step use ReservoirRegressor."
            )
        if y is not None and (gaps := np.unique(np.nonzero(pd.isna(entries))[0])).size:
            raise ValueError(f"y has NaN in {name_rows(gaps)}. Drop those sequences.")
        check_same_order(y, X)
        targets = read_targets(y, count)
        if first:
            self._seen_targets = SeenValues.none(targets.values.shape[1])
        if (width := targets.values.shape[1]) != (known := self._seen_targets.sample.shape[1]):
            raise ValueError(f"y has {width} columns, and had {known} before.")
        (targets,) = self._seen_targets.screen("y", [targets], self.missing_values, LEFT_OUT)
        return sequences, targets
