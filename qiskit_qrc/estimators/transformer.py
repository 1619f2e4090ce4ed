"""Reservoir features as a scikit-learn transformer."""

from copy import copy
from typing import Any, Self

import numpy as np
from sklearn.base import TransformerMixin
from sklearn.utils._set_output import _get_output_config
from sklearn.utils.validation import check_is_fitted

from .._typing import RealArray
from .base import ReservoirEstimator
from .rows import Rows, is_several
from .stream import RowStream


class ReservoirTransformer(TransformerMixin, ReservoirEstimator):  # type: ignore[misc]
    """Turns a series of shape ``(steps, channels)`` into one row of features for each step.

    Rows are consecutive time steps. New rows continue the training series, input that opens with
    the whole training series starts from its beginning, and where rows carry dates the dates
    decide. ``history=`` serves any other stretch. Several series, as a list of 2-D arrays,
    each have a fresh start and give a list of features.

    Args:
        reservoir: The reservoir; ``None`` is :func:`~qiskit_qrc.estimators.default_reservoir`.
            Several are read side by side: a list of reservoirs, or a ``FeatureUnion`` of
            transformers, each with its own backend and input range.
        backend: ``"aer"``, ``"direct"`` (the same numbers, much faster), a backend of this
            library, or an ``AerSimulator``.
        input_range: Each channel's training range is mapped onto this, and later values saturate
            at its ends. ``None`` passes inputs unchanged.

    Attributes:
        bank_: A drive for each reservoir; ``drive_`` is the only one. It holds the fitted
            scaling, the training series, and the states at its start and end.
    """

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit the scaling and run the training series. ``y`` is ignored."""
        self._fit(X)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """Fit, and return the training series' features from the same run."""
        self._check_output(X)
        features = self._fit(X)
        return self.bank_.split(features) if is_several(X) else features

    def transform(self, X: Any, history: Any = None) -> Any:
        """Return features of shape ``(steps, features)``. The transformer does not change.

        Args:
            X: Consecutive rows, or a list of series.
            history: The rows just before ``X``, or a list of them. Empty is a fresh start.
        """
        check_is_fitted(self)
        self._check_output(X)
        data = self._read(X)
        features = self._features(data, history)
        return features[0] if isinstance(data, Rows) else features

    def stream(self, history: Any = None) -> RowStream:
        """Return a stream of features that continues the training series, or ``history``."""
        return RowStream(copy(self), self._stream_start(history))

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return the names of the reservoir's features."""
        return self._feature_names(input_features)

    def _fit(self, X: Any) -> RealArray:
        with self._all_or_nothing():
            self.bank_, features = self._prepare(self._read(X, reset=True)).train()
        return features

    def _check_output(self, X: Any) -> None:
        if is_several(X) and _get_output_config("transform", self)["dense"] != "default":
            raise ValueError(
                "Several series give a list of arrays, which is not one table. Use "
                "set_output(transform='default'), or transform each series with history=[]."
            )
