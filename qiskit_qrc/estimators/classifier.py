"""A classifier of whole sequences."""

from __future__ import annotations  # so that help() shows the names of the type aliases

from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax
from sklearn.base import ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

from .._checks import name_rows
from .._sklearn import all_or_nothing
from .._typing import RealArray, Sequences
from ..series.tables import check_same_order
from .sequences import SequenceEstimator


class ReservoirClassifier(ClassifierMixin, SequenceEstimator):  # type: ignore[misc]
    """Classifies whole sequences from their reservoir features, pooled at several time scales.

    ``X`` is a list of sequences of shape ``(steps, channels)`` and any lengths, or an array
    ``(sequences, steps, channels)``. Sequences of one channel may be 1-D, or the rows of a table.
    NaN at the end of a sequence is padding.

    The reservoir restarts for each sequence and scale, so the order of the sequences does not
    matter. On a device they run as one batch, by default of about three times the rows of ``X``.

    Args:
        reservoir: A reservoir, a list of them, a ``FeatureUnion`` of transformers, or ``None`` for
            :func:`~qiskit_qrc.estimators.sequence_reservoirs`.
        backend: ``"aer"``, ``"direct"`` (the same numbers, much faster), a backend object, or an
            ``AerSimulator``.
        input_range: The interval onto which each channel's training range is mapped. Later values
            outside it are clipped. ``None`` passes inputs unchanged.
        missing_values: The numbers that stand for a missing value, such as ``-999``. ``"auto"``
            detects values far from all others, and ``None`` treats every value as real.
            Rows that hold one are not pooled.
        ridge: The penalty that is added to the covariance of the pooled features. ``"auto"``
            chooses it by leave-one-out cross-validation.
        pooling: How each feature is summarised over time. ``"shape"`` takes its mean in each
            quarter of the sequence, its minimum, its maximum and its outer quartiles. The
            alternatives are its ``"mean"``, its ``"last"`` value, or ``"both"``.
        linear: Whether to pool the inputs too. Use ``False`` to measure the reservoir alone.
        delays: The number of consecutive feature rows that are concatenated before pooling.
        scales: Block lengths. Each sequence is run once for each, averaged over blocks of that
            many rows. ``"auto"`` is 1, 2, 4, … while the median training sequence keeps four rows.
        changes: The block lengths at which the differences of consecutive averages are run too.
            ``"auto"`` is those of ``scales`` above 1, and ``[]`` is none.
        standardize: Whether to standardise each pooled feature and apply tanh, so that weak
            features count and outliers do not dominate. It also down-weights features that are
            mostly shot noise.

    Attributes:
        classes_: The labels, in the order of the columns of :meth:`predict_proba`.
        scales_: The block lengths that were used for averages.
        changes_: Those that were used for differences.
        ridge_: The penalty that was used.
        readout_: The ridge regression of the one-hot labels.
        sharpness_: The inverse temperature of the softmax, fitted on the leave-one-out scores.
        feature_map_: As in :class:`ReservoirTransformer`.

    Examples:
        >>> import numpy as np
        >>> import qiskit_qrc as qrc
        >>> waves = [np.sin(speed * np.arange(30)) for speed in (0.3, 0.4, 1.5, 1.6)]
        >>> model = qrc.ReservoirClassifier(backend="direct")
        >>> model = model.fit(waves, ["slow", "slow", "fast", "fast"])
        >>> print(model.predict([np.sin(0.35 * np.arange(40))]), model.scales_)
        ['slow'] (1, 2, 4, 8)
    """

    @all_or_nothing
    def fit(self, X: Sequences, y: ArrayLike) -> Self:
        """Fit on the sequences ``X`` and their labels ``y``, of shape ``(sequences,)``."""
        sequences = self._read(X, first=True)
        self.classes_, labels = _read_labels(y, len(sequences))
        check_same_order(y, X)
        indicators = np.eye(len(self.classes_))[labels]
        self.readout_, left_out = self._fit_readout(self._train(sequences), indicators)
        self.sharpness_ = _sharpness(left_out, labels)
        return self

    def predict_proba(self, X: Sequences) -> RealArray:
        """Return the probabilities of the classes, of shape ``(sequences, classes)``."""
        features = self._transform(self._read(X))
        scores = self.readout_.predict(features[:, :0], features)
        return np.asarray(softmax(self.sharpness_ * scores, axis=1))

    def predict(self, X: Sequences) -> np.ndarray:
        """Return the most probable label of each sequence."""
        best = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[best])


def _read_labels(y: Any, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted classes, and the index of each sequence's class."""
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
    """Return the inverse temperature that minimises the log loss of the held-out scores."""
    # Platt's label smoothing keeps the factor finite where the classes are perfectly separated.
    smoothing = 1 / (len(labels) + 2)
    wanted = np.eye(scores.shape[1])[labels] * (1 - smoothing) + smoothing / scores.shape[1]

    def loss(exponent: float) -> float:
        return float(-np.sum(wanted * log_softmax(np.exp(exponent) * scores, axis=1)))

    return float(np.exp(minimize_scalar(loss, bounds=(-3, 6), method="bounded").x))
