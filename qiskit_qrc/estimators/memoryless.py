"""Estimators without memory, for tables whose rows have no order."""

from __future__ import annotations  # so that help() shows the names of the type aliases

from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import TransformerMixin
from sklearn.utils.validation import check_is_fitted

from .._sklearn import all_or_nothing
from .._typing import RealArray
from ..readout.ridge import Sums, fit_linear, fit_unordered
from ..reservoirs.defaults import tabular_reservoirs
from ..series.ranges import LEFT_OUT
from ..series.tables import Rows, check_same_order, read_table, read_targets
from .base import ReservoirEstimator
from .regressor import Pairs, ReadoutRegressor
from .transformer import ReservoirTransformer


@dataclass(eq=False, repr=False)
class _Memoryless(ReservoirEstimator):
    _default = tabular_reservoirs
    _window = 1

    delays: int = field(default=1, init=False)  # rows have no order, so this is not a parameter

    def _read(self, X: Any, outcome: str | None, first: bool = False) -> Rows:
        return self._screen([Rows.of(read_table(self, "X", X, reset=first))], outcome, first)[0]

    def _train(self, values: RealArray, targets: int = 0) -> RealArray:
        self.feature_map_, features = self._prepare([Rows.of(values)], False, targets).train()
        return features

    def _run(self, rows: Rows) -> RealArray:
        return self._read_out(rows.values, self.feature_map_.batch_features([rows])[0])


class MemorylessTransformer(TransformerMixin, _Memoryless):  # type: ignore[misc]
    """Turns each row of a table into reservoir features that depend on that row alone.

    These are the features of :class:`QuantumExtremeLearningMachine`, for use with any other model.

    Args:
        reservoir: A reservoir, a list of them, or ``None`` for
            :func:`~qiskit_qrc.estimators.tabular_reservoirs`.
        backend: ``"aer"``, ``"direct"`` (the same numbers, much faster), a backend object, or an
            ``AerSimulator``.
        input_range: The interval onto which each channel's training range is mapped. Later values
            outside it are clipped. ``None`` passes inputs unchanged.
        missing_values: The numbers that stand for a missing value, such as ``-999``. ``"auto"``
            detects values far from all others, and ``None`` treats every value as real.

    Examples:
        >>> import qiskit_qrc as qrc
        >>> from sklearn.datasets import load_iris
        >>> from sklearn.linear_model import RidgeClassifier
        >>> from sklearn.pipeline import make_pipeline
        >>> X, y = load_iris(return_X_y=True)
        >>> features = qrc.MemorylessTransformer(qrc.SYKReservoir(4, input_qubits=4), "direct")
        >>> model = make_pipeline(features, RidgeClassifier(1e-3)).fit(X[::2], y[::2])
        >>> model.score(X[1::2], y[1::2]) > 0.9
        True
    """

    @all_or_nothing
    def fit(self, X: ArrayLike, y: ArrayLike | None = None) -> Self:
        """Fit the input scaling on ``X`` of shape ``(rows, columns)``. ``y`` is ignored."""
        self._train(self._read(X, LEFT_OUT, first=True).values)
        return self

    @all_or_nothing
    def fit_transform(self, X: ArrayLike, y: ArrayLike | None = None) -> RealArray:
        """Do :meth:`fit` and return the features of ``X``, running the reservoir only once."""
        return self._train(self._read(X, None, first=True).values)

    def transform(self, X: ArrayLike) -> RealArray:
        """Return features of shape ``(rows, features)``."""
        check_is_fitted(self)
        return self._run(self._read(X, None))

    get_feature_names_out = ReservoirTransformer.get_feature_names_out


@dataclass(eq=False, repr=False)
class QuantumExtremeLearningMachine(ReadoutRegressor, _Memoryless):
    """A regressor for tables whose rows have no order.

    Each row is encoded on newly prepared qubits, evolved once and measured: the backend's
    ``window`` is set to 1. A ridge regression is fitted on the features. For classification, put
    :class:`MemorylessTransformer` before any classifier.

    Args:
        reservoir: A reservoir, a list of them, or ``None`` for
            :func:`~qiskit_qrc.estimators.tabular_reservoirs`.
        backend: ``"aer"``, ``"direct"`` (the same numbers, much faster), a backend object, or an
            ``AerSimulator``.
        input_range: The interval onto which each channel's training range is mapped. Later values
            outside it are clipped. ``None`` passes inputs unchanged.
        missing_values: The numbers that stand for a missing value, such as ``-999``. ``"auto"``
            detects values far from all others, and ``None`` treats every value as real.
        ridge: The penalty that is added to the features' covariance. ``"auto"`` chooses it by
            leave-one-out cross-validation.
        linear: Whether to fit a linear term in the unclipped row first, and the features to its
            residuals. Use ``False`` to measure the reservoir alone.

    Attributes:
        ridge_: The penalty that was used.
        readout_: All fitted weights, including those of the linear term.
        feature_map_: As in :class:`ReservoirTransformer`.

    Examples:
        >>> import numpy as np
        >>> import qiskit_qrc as qrc
        >>> X = np.random.default_rng(0).uniform(-1, 1, (200, 2))
        >>> y = X[:, 0] * X[:, 1]
        >>> reservoir = qrc.SYKReservoir(4, input_qubits=4)
        >>> model = qrc.QuantumExtremeLearningMachine(reservoir, "direct").fit(X[:150], y[:150])
        >>> round(model.score(X[150:], y[150:]), 1)
        1.0
    """

    ridge: float | Literal["auto"] = "auto"
    linear: bool = True
    delays: int = field(default=1, init=False)

    @all_or_nothing
    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Fit on ``X`` of shape ``(rows, columns)``, and one or more targets for each row."""
        (rows,), (targets,) = self._read_pairs(X, y, first=True)
        self._begin(y)
        values, wanted = (r.values[~(rows.coded | targets.coded)] for r in (rows, targets))
        if len(values) < 2:
            raise ValueError(f"X has {len(values)} sample to fit on, and needs at least 2.")
        features, linear = self._train(values, wanted.shape[1]), self._linear_columns(values)
        slopes = fit_linear(
            Sums.of(linear, features[:, :0], wanted, np.arange(len(wanted))), shrink=True
        )
        readout = fit_unordered(features, wanted - linear @ slopes, self._ridge)[0]
        self.readout_ = replace(readout, linear_weights=slopes)
        self.ridge_ = float(readout.ridge[0])
        return self

    def predict(self, X: ArrayLike) -> RealArray:
        """Return a prediction for each row."""
        check_is_fitted(self)
        return self._run(self._read(X, None))

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return the R² of :meth:`predict`, with an optional weight for each row."""
        check_is_fitted(self)
        pairs = self._read_pairs(X, y, first=False)
        return self._r2(pairs, self._run(pairs[0][0]), sample_weight)

    def _read_pairs(self, X: Any, y: Any, first: bool) -> Pairs:
        check_same_order(y, X)
        rows = Rows.of(read_table(self, "X", X, reset=first))
        return self._screen_pairs(([rows], [read_targets(y, len(rows))]), first=first, fitted=first)
