"""Reservoir features as a scikit-learn transformer."""

from typing import Any, Self

import numpy as np
from sklearn.base import TransformerMixin
from sklearn.utils.validation import _check_feature_names_in, check_is_fitted

from .._typing import RealArray
from ..reservoirs import Reservoir
from .base import ReservoirEstimator
from .drive import Drive
from .rows import read_history, read_rows


class ReservoirTransformer(TransformerMixin, ReservoirEstimator):  # type: ignore[misc]
    """Turns a series of shape ``(steps, channels)`` into one row of features for each step.

    Rows are consecutive time steps. New rows continue the training series, input that opens with
    the whole training series starts from its beginning, and where rows carry dates the dates
    decide. ``history=`` serves any other stretch.

    Args:
        reservoir: The reservoir; ``None`` is :func:`~qiskit_qrc.estimators.default_reservoir`.
        backend: ``"aer"``, ``"direct"`` (the same numbers, much faster), a backend of this
            library, or an ``AerSimulator``.
        input_range: Each channel's training range is mapped onto this, and later values saturate
            at its ends. ``None`` passes inputs unchanged.

    Attributes:
        drive_: The fitted scaling, the training series, and the states at its start and end.
    """

    def __init__(
        self,
        reservoir: Reservoir | None = None,
        backend: Any = "aer",
        input_range: tuple[float, float] | None = (0.25, 0.75),
    ) -> None:
        self.reservoir = reservoir
        self.backend = backend
        self.input_range = input_range

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit the scaling and run the training series. ``y`` is ignored."""
        self._fit(X)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> RealArray:
        """Fit, and return the training series' features from the same run."""
        return self._fit(X)

    def transform(self, X: Any, history: Any = None) -> RealArray:
        """Return features of shape ``(steps, features)``. The transformer does not change.

        Args:
            X: Consecutive rows.
            history: The rows just before ``X``. Empty is a fresh start.
        """
        check_is_fitted(self)
        return self.drive_.features(read_rows(self, X), read_history(self, history))

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return the names of the reservoir's features."""
        check_is_fitted(self)
        _check_feature_names_in(self, input_features)
        return np.array(self.reservoir_.feature_names, dtype=object)

    def _fit(self, X: Any) -> RealArray:
        with self._all_or_nothing():
            rows = read_rows(self, X, reset=True)
            drive = Drive.prepare(rows, self.reservoir, self.backend, self.input_range)
            self.drive_, features = drive.train()
        return features
