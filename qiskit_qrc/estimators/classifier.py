"""One label for each whole sequence."""

from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d

from .._checks import name_rows
from .._typing import RealArray
from .base import ReservoirEstimator, check_flag
from .defaults import sequence_reservoirs
from .indexes import check_same_order
from .readout import check_ridge
from .rows import Rows, is_several, read_series, read_values
from .unordered import fit_unordered

_POOLINGS = ("mean", "last", "both")
#: The pooled inputs saturate one width beyond the training range, so an outlier decides nothing.
_REACH = 3


class ReservoirClassifier(ClassifierMixin, ReservoirEstimator):  # type: ignore[misc]
    """Classifies whole sequences from their pooled reservoir features.

    ``X`` is a list of sequences of shape ``(steps, channels)`` and any lengths, or an array
    ``(sequences, steps, channels)``. Sequences of one channel may be 1-D, or the rows of a table.
    Each has a fresh start, and all run as one batch.

    Args:
        reservoir: As in :class:`ReservoirTransformer`; ``None`` is
            :func:`~qiskit_qrc.estimators.sequence_reservoirs`.
        backend: As in :class:`ReservoirTransformer`.
        input_range: As in :class:`ReservoirTransformer`.
        ridge: The penalty that is added to the covariance of the pooled features. ``"auto"`` takes
            the one with the least error when each training sequence in turn is left out.
        pooling: What is read of a sequence: the ``"mean"`` of its features, the ``"last"`` row, or
            ``"both"``.
        linear: Read the pooled inputs too. ``False`` is for claims about the reservoir alone.

    Attributes:
        classes_: The labels, in the order of the columns of :meth:`predict_proba`.
        ridge_: The penalty that was used.
        readout_: The ridge regression of the classes' indicators.
        sharpness_: The factor before the softmax, fitted to the left-out sequences' scores.
        bank_: As in :class:`ReservoirTransformer`.
    """

    _default = sequence_reservoirs

    def __init__(
        self,
        reservoir: Any = None,
        backend: Any = "aer",
        input_range: tuple[float, float] | None = (0.25, 0.75),
        ridge: float | Literal["auto"] = "auto",
        pooling: Literal["mean", "last", "both"] = "mean",
        linear: bool = True,
    ) -> None:
        super().__init__(reservoir, backend, input_range)
        self.ridge = ridge
        self.pooling = pooling
        self.linear = linear

    def fit(self, X: Any, y: Any) -> Self:
        """Fit on sequences and one label for each."""
        with self._all_or_nothing():
            series = self._read_sequences(X, reset=True)
            self.classes_, labels = _read_labels(y, len(series))
            check_same_order("y", y, X)
            ridge, self._linear = check_ridge(self.ridge), check_flag("linear", self.linear)
            if self.pooling not in _POOLINGS:
                raise ValueError(f"pooling must be one of {_POOLINGS}, got {self.pooling!r}.")
            self._pooling = self.pooling
            self.bank_, features = self._prepare(series).train()

            pooled = self._pool(series, self.bank_.split(features))
            indicators = np.eye(len(self.classes_))[labels]
            self.readout_, left_out = fit_unordered(pooled, indicators, ridge)
            self.ridge_ = float(self.readout_.ridge[0])
            self.sharpness_ = _sharpness(left_out, labels)
        return self

    def predict_proba(self, X: Any) -> RealArray:
        """Return the probabilities of the classes, of shape ``(sequences, classes)``."""
        check_is_fitted(self)
        series = self._read_sequences(X)
        pooled = self._pool(series, self.bank_.batch_features(series))
        scores = self.readout_.predict(pooled[:, :0], pooled)
        return np.asarray(softmax(self.sharpness_ * scores, axis=1))

    def predict(self, X: Any) -> np.ndarray:
        """Return the most probable label of each sequence."""
        best = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[best])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        return tags

    def _pool(self, series: list[Rows], features: list[RealArray]) -> RealArray:
        pooled = []
        for rows, part in zip(series, features, strict=True):
            parts = [part]
            if self._linear:
                parts.append(np.clip(self.bank_.span.centred(rows.values), -_REACH, _REACH))
            means = [] if self._pooling == "last" else [each.mean(axis=0) for each in parts]
            lasts = [] if self._pooling == "mean" else [each[-1] for each in parts]
            pooled.append(np.concatenate(means + lasts))
        return np.array(pooled)

    def _read_sequences(self, X: Any, *, reset: bool = False) -> list[Rows]:
        """Return checked sequences. A table's columns are steps, and scikit-learn checks them."""
        if isinstance(X, pd.Series):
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
            columns = [_as_column(part) if np.ndim(part) == 1 else part for part in X]
            # After a fit on a table, the estimator's own record is of steps and not of channels.
            record = _OneChannel() if self._from_table else self
            return read_series(record, columns, reset=reset)
        if self._from_table:
            return [Rows(row[:, None]) for row in read_values(self, X, reset=reset)]
        if self.n_features_in_ > 1 or np.ndim(X) != 2 or np.shape(X)[1] == 1:
            raise ValueError(
                f"X must be a list of sequences, got one array of shape {np.shape(X)}. To classify "
                "a single sequence, pass [X]."
            )
        return self._read_sequences(list(np.asanyarray(X)))


class _OneChannel(BaseEstimator):  # type: ignore[misc]
    n_features_in_ = 1


def _as_column(sequence: Any) -> Any:
    if isinstance(sequence, pd.Series):  # its name is the sequence's, and not a channel's
        return sequence.to_frame(name=0)
    return np.asanyarray(sequence)[:, None]


def _read_labels(y: Any, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the classes, and each sequence's place among them."""
    if y is None:
        raise ValueError("ReservoirClassifier requires y to be passed, but the target y is None.")
    labels = column_or_1d(y, warn=True)
    if len(labels) != count:
        raise ValueError(
            f"X has {count} sequences and y has {len(labels)} labels: inconsistent numbers of "
            "samples. Pass one label for each sequence."
        )
    if (missing := np.flatnonzero(pd.isna(labels))).size:
        raise ValueError(f"y has NaN, not a label, in {name_rows(missing)}. Drop those sequences.")
    check_classification_targets(labels)
    classes, places = np.unique(labels, return_inverse=True)
    if len(classes) < 2:
        raise ValueError(f"y has only one class, {classes[0]}. Pass sequences of two or more.")
    return classes, places


def _sharpness(scores: RealArray, labels: np.ndarray) -> float:
    """Return the factor with which the softmax of held-out scores best predicts the labels."""
    # Platt's smoothing keeps it finite where the classes are perfectly separated.
    doubt = 1 / (len(labels) + 2)
    wanted = np.eye(scores.shape[1])[labels] * (1 - doubt) + doubt / scores.shape[1]

    def loss(exponent: float) -> float:
        return float(-np.sum(wanted * log_softmax(np.exp(exponent) * scores, axis=1)))

    return float(np.exp(minimize_scalar(loss, bounds=(-3, 6), method="bounded").x))
