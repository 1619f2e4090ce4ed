"""A reservoir without memory, for tables whose rows stand in no order."""

from dataclasses import replace
from typing import Any, Literal, Self

import numpy as np
from sklearn.base import MultiOutputMixin, RegressorMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from .._typing import RealArray
from .base import ReservoirEstimator, check_flag
from .defaults import tabular_reservoirs
from .indexes import check_same_order
from .outliers import without
from .readout import check_ridge, fit_linear
from .rows import Rows, read_values
from .sums import Sums
from .targets import as_columns, check_fittable, read_targets
from .unordered import fit_unordered


class _Memoryless(ReservoirEstimator):
    _default = tabular_reservoirs
    _window = 1

    def _train(self, values: RealArray) -> RealArray:
        # As a list of one series, so that other rows are never taken to continue it.
        self.bank_, features = self._prepare([Rows(values)]).train()
        return features

    def _run(self, values: RealArray) -> RealArray:
        return self.bank_.batch_features([Rows(values)])[0]


class MemorylessTransformer(TransformerMixin, _Memoryless):  # type: ignore[misc]
    """The features of :class:`QuantumExtremeLearningMachine`, to put before any other model."""

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit the scaling. ``y`` is ignored."""
        self.fit_transform(X)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> RealArray:
        """Fit, and return the training rows' features from the same run."""
        with self._all_or_nothing():
            return self._train(read_values(self, X, reset=True))

    def transform(self, X: Any) -> RealArray:
        """Return each row's features, which depend on that row alone."""
        check_is_fitted(self)
        return self._run(read_values(self, X))

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return the names of the reservoir's features."""
        return self._feature_names(input_features)


class QuantumExtremeLearningMachine(MultiOutputMixin, RegressorMixin, _Memoryless):  # type: ignore[misc]
    """A regressor for tables: each row is encoded on a fresh register, evolved once, and read.

    It is the rewinding protocol with ``window=1``, whatever window the backend has. For labels,
    put :class:`MemorylessTransformer` before any classifier.

    Args:
        reservoir: As in :class:`ReservoirTransformer`; ``None`` is
            :func:`~qiskit_qrc.estimators.tabular_reservoirs`.
        backend: As in :class:`ReservoirTransformer`.
        input_range: As in :class:`ReservoirTransformer`.
        ridge: The penalty that is added to the features' covariance. ``"auto"`` takes the one with
            the least error when each training row in turn is left out.
        linear: First fit a linear term in the unsaturated row, as :class:`ReservoirRegressor` does.

    Attributes:
        ridge_: The penalty that was used.
        readout_: All the weights.
        bank_: As in :class:`ReservoirTransformer`.
    """

    def __init__(
        self,
        reservoir: Any = None,
        backend: Any = "aer",
        input_range: tuple[float, float] | None = (0.25, 0.75),
        ridge: float | Literal["auto"] = "auto",
        linear: bool = True,
    ) -> None:
        super().__init__(reservoir, backend, input_range)
        self.ridge = ridge
        self.linear = linear

    def fit(self, X: Any, y: Any) -> Self:
        """Fit on ``X`` of shape ``(rows, channels)`` and ``y`` of ``(rows,)`` or more columns."""
        with self._all_or_nothing():
            values = read_values(self, X, reset=True)
            targets = read_targets(self, y, len(values))
            check_same_order("y", y, X)
            ridge, linear = check_ridge(self.ridge), check_flag("linear", self.linear)
            if len(values) < 2:
                raise ValueError("X has 1 sample, and a fit needs at least 2.")
            self._single_target, targets = targets.ndim == 1, as_columns(targets)
            check_fittable(targets)
            features = self._train(values)
            columns = self.bank_.span.centred(values), features, targets
            centred, features, targets = without(self.bank_.outliers(values), *columns)
            slopes = np.zeros((values.shape[1], targets.shape[1]))
            if linear:
                slopes = fit_linear(Sums.of(centred, targets), *slopes.shape, shrink=True)
            readout = fit_unordered(features, targets - centred @ slopes, ridge)[0]
            self.readout_ = replace(readout, linear_weights=slopes)
            self.ridge_ = float(readout.ridge[0])
        return self

    def predict(self, X: Any) -> RealArray:
        """Return a prediction for each row."""
        check_is_fitted(self)
        values = read_values(self, X)
        predictions = self.readout_.predict(self.bank_.span.centred(values), self._run(values))
        return predictions[:, 0] if self._single_target else predictions
