"""Reservoir features as a scikit-learn transformer."""

from __future__ import annotations  # so that help() shows the names of the type aliases

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import TransformerMixin
from sklearn.utils.validation import check_is_fitted

from .._sklearn import all_or_nothing, check_feature_names_in, transforms_to_tables
from .._typing import OneOrMoreSeries, RealArray
from ..series.labels import labels_of
from ..series.tables import is_several, paired, read_series
from .base import ReservoirEstimator
from .streams import RowStream


class ReservoirTransformer(TransformerMixin, ReservoirEstimator):  # type: ignore[misc]
    """Turns a series of shape ``(steps, channels)`` into one row of reservoir features per step.

    Rows are consecutive time steps, and the features of a row depend on the rows before it. A
    pandas index of dates or numbers tells the transformer where rows belong in time. Rows without
    one are taken to follow the training series, unless they repeat a part of it. For any other
    rows, pass the rows before them as ``history=``.

    A list of arrays or tables is several independent series, and gives a list of features.

    Args:
        reservoir: A reservoir, or ``None`` for :func:`~qiskit_qrc.estimators.default_reservoir`.
            A list of reservoirs concatenates their features. So does a ``FeatureUnion`` of
            transformers, each of which has its own backend and input range.
        backend: ``"aer"``, ``"direct"`` (the same numbers, much faster), a backend object, or an
            ``AerSimulator``.
        input_range: The interval onto which each channel's training range is mapped. Later values
            outside it are clipped. ``None`` passes inputs unchanged.
        missing_values: The numbers that stand for a missing value, such as ``-999``. ``"auto"``
            detects values far from all others, and ``None`` treats every value as real.
            ``fit`` interpolates them, and ``transform`` and ``fit_transform`` raise an error.
        delays: The number of consecutive feature rows in each output row: the present one, then
            earlier ones, whose names end in ``_lag1``, ``_lag2`` and so on. This adds memory
            without running more circuits. At the start of a series the first row is repeated.

    Attributes:
        feature_map_: The fitted scaling, the training series, and each reservoir with its backend
            and its states at the start and the end of that series.

    Examples:
        >>> import qiskit_qrc as qrc
        >>> X, _ = qrc.datasets.narma(100)
        >>> transformer = qrc.ReservoirTransformer(qrc.SYKReservoir(3), backend="direct")
        >>> transformer.fit(X[:80]).transform(X[80:]).shape
        (20, 15)
        >>> transformer.get_feature_names_out()[:2].tolist()
        ['i*m0*m1', 'i*m0*m2']
    """

    def fit(self, X: OneOrMoreSeries, y: OneOrMoreSeries | None = None) -> Self:
        """Fit the input scaling and run the training series.

        Args:
            X: A series of shape ``(steps, channels)``, or a list of series.
            y: Only its pandas index is used, as the time index of an ``X`` that has none.
        """
        self._fit(X, y, "It is replaced by interpolation, and does not affect the scaling.")
        return self

    def fit_transform(self, X: OneOrMoreSeries, y: OneOrMoreSeries | None = None) -> Any:
        """Do :meth:`fit` and return the features of ``X``, running the reservoir only once."""
        self._check_output(X)
        features = self._fit(X, y, None)
        return self.feature_map_.split(features) if is_several(X) else features

    def transform(self, X: OneOrMoreSeries, history: OneOrMoreSeries | None = None) -> Any:
        """Return features of shape ``(steps, features)``, or a list of them for several series.

        The call keeps no state. For rows that arrive over time, use :meth:`stream`.

        Args:
            X: Consecutive rows of shape ``(steps, channels)``, or a list of series.
            history: The rows just before ``X``; for several series, a list with an entry for each.
                ``[]`` starts without a past.
        """
        check_is_fitted(self)
        self._check_output(X)
        features = self._features(read_series(self, X), is_several(X), history)
        return features if is_several(X) else features[0]

    def stream(self, history: ArrayLike | None = None) -> RowStream:
        """Return a :class:`RowStream` that transforms rows as they arrive.

        Args:
            history: The rows before the stream's first row. ``None`` continues the training
                series, and ``[]`` starts without a past.
        """
        return RowStream.after(self, history)

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> np.ndarray:
        """Return the names of the reservoir's features."""
        check_is_fitted(self)
        check_feature_names_in(self, input_features)
        return np.array(self.feature_map_.feature_names, dtype=object)

    @all_or_nothing
    def _fit(self, X: Any, y: Any, outcome: str | None) -> RealArray:
        series, one = read_series(self, X, reset=True), not is_several(X)
        if one and (labels := labels_of("y", y)) is not None and len(labels) == len(series[0]):
            series = [paired(series[0], "y", labels)]
        series = self._screen(series, outcome, True)
        self.feature_map_, features = self._prepare(series, one).train()
        return features

    def _check_output(self, X: Any) -> None:
        if is_several(X) and transforms_to_tables(self):
            raise ValueError(
                "Several series give a list of arrays, which is not one table. Use "
                "set_output(transform='default'), or transform each series with history=[]."
            )
