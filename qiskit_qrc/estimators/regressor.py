"""A reservoir with a ridge readout, as a scikit-learn regressor."""

from copy import copy
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils.validation import check_is_fitted

from .._typing import RealArray
from .base import ReservoirEstimator, check_flag
from .opening import Opening, check_scale
from .outliers import without
from .readout import Readout, check_ridge, check_washout
from .rows import Rows, is_several, listed, naming_series, read_values, stacked
from .stream import RowStream
from .tally import Tally
from .targets import as_columns, check_fittable, read_series_targets


class ReservoirRegressor(MultiOutputMixin, RegressorMixin, ReservoirEstimator):  # type: ignore[misc]
    """Predicts ``y[k]`` from the rows of ``X`` up to ``k``.

    Time and scale are treated as in :class:`ReservoirTransformer`, which also describes
    ``reservoir``, ``backend`` and ``input_range``.

    Args:
        ridge: The penalty that is added to the features' covariance; scikit-learn's ``alpha`` is
            this times the number of fitted rows. ``"auto"`` takes, for each target, the one that
            best predicts the later training rows from the earlier ones.
        washout: How many first rows to leave out of the fit. ``"auto"`` follows how fast the
            reservoir forgets, and leaves a short series most of its rows.
        linear: First fit a linear term in the present, unsaturated input, and give the reservoir
            the residual. It keeps predictions sensible outside the training range. ``False`` is
            the paper's pure readout, for claims about the reservoir's own ability.

    Attributes:
        coef_: The features' weights, of shape ``(features,)`` or ``(targets, features)``.
        intercept_: The constant term.
        ridge_: The penalty, or one for each target.
        washout_: The number of rows left out, of each series.
        bank_: As in :class:`ReservoirTransformer`.
    """

    def __init__(
        self,
        reservoir: Any = None,
        backend: Any = "aer",
        input_range: tuple[float, float] | None = (0.25, 0.75),
        ridge: float | Literal["auto"] = "auto",
        washout: int | Literal["auto"] = "auto",
        linear: bool = True,
    ) -> None:
        super().__init__(reservoir, backend, input_range)
        self.ridge = ridge
        self.washout = washout
        self.linear = linear

    def fit(self, X: Any, y: Any) -> Self:
        """Fit on ``X`` of shape ``(steps, channels)`` and ``y`` of ``(steps,)`` or more columns.

        For several series, both are lists.
        """
        with self._all_or_nothing():
            self._begin(X, y, None, whole=True)
            _ = self.readout_
        return self

    def partial_fit(self, X: Any, y: Any, scale_from: Any = None) -> Self:
        """Fit on further rows, which continue those fitted so far. Only their sums are kept.

        The scaling, the fresh start and the washout come from the first 4096 rows or more, which
        are kept until then. After ``fit``, on a device, with ``scale_from`` or with a list of
        series, the first call fixes them.

        Args:
            X: The next rows, or a list of whole series of their own.
            y: Their targets.
            scale_from: Rows that span the range of the whole series, to fit the scaling on instead
                of the first ones. The least and the greatest values will do, unless channels are
                mixed. Later calls ignore it.
        """
        with self._all_or_nothing():
            if hasattr(self, "bank_"):
                self._continue(X, y)
            else:
                self._begin(X, y, scale_from, whole=False)
        return self

    def predict(self, X: Any, history: Any = None) -> Any:
        """Return a prediction for each row. The regressor does not change.

        Args:
            X: Consecutive rows, or a list of series.
            history: The rows just before ``X``, or a list of them. Empty is a fresh start.
        """
        check_is_fitted(self)
        data = self._read(X)
        predictions = self._predict(data, history)
        if getattr(self, "_sklearn_output_config", {}).get("predict") == "pandas":
            predictions = list(map(self._label, predictions, [X] if isinstance(data, Rows) else X))
        return predictions[0] if isinstance(data, Rows) else predictions

    def score(self, X: Any, y: Any, sample_weight: Any = None, history: Any = None) -> float:
        """Return R² of :meth:`predict`, which is ``1 - NMSE``, over the rows of all series."""
        check_is_fitted(self)
        data = self._read(X)
        targets = np.concatenate(read_series_targets(self, X, data, y))
        predictions = np.concatenate(self._predict(data, history))
        return float(r2_score(targets, predictions, sample_weight=sample_weight))

    def stream(self, history: Any = None) -> RowStream:
        """Return a stream of predictions that continues the training series, or ``history``."""
        states, frozen = self._stream_start(history), copy(self)
        _ = frozen.readout_
        return RowStream(frozen, states, frozen._read_out)

    def set_output(self, *, predict: Literal["default", "pandas"]) -> Self:
        """Have :meth:`predict` return arrays, or pandas objects with the index of ``X``."""
        if predict not in ("default", "pandas"):
            raise ValueError(f"predict must be 'default' or 'pandas', got {predict!r}.")
        self._sklearn_output_config = {"predict": predict}  # the name that clone() carries over
        return self

    @property
    def readout_(self) -> Readout:
        """All the weights, the linear term's included."""
        if not hasattr(self, "_tally"):  # a streamed step cannot afford the full check
            check_is_fitted(self)
        return self._tally.readout

    @property
    def coef_(self) -> RealArray:
        """The features' weights."""
        return self._by_target(self.readout_.weights.T)  # type: ignore[no-any-return]

    @property
    def intercept_(self) -> Any:
        """The constant term."""
        return self._by_target(self.readout_.intercept)

    @property
    def ridge_(self) -> Any:
        """The penalty that was used."""
        return self._by_target(self.readout_.ridge)

    def _by_target(self, values: RealArray) -> Any:
        return values[0] if self._single_target else values

    def _begin(self, X: Any, y: Any, scale_from: Any, *, whole: bool) -> None:
        """Fit on the first rows, which may be the ``whole`` series."""
        data = self._read(X, reset=True)
        targets = read_series_targets(self, X, data, y)
        first = y if isinstance(data, Rows) else y[0]
        self._single_target = targets[0].ndim == 1
        self._target_names = getattr(first, "columns", getattr(first, "name", None))
        columns = as_columns(np.concatenate(targets))
        check_fittable(columns, whole=whole)
        if whole or not isinstance(data, Rows):
            _check_lengths(data, self.washout)
        self._train(data, columns, None if scale_from is None else self._read_sample(scale_from))
        self._opening = None
        if not whole and scale_from is None and isinstance(data, Rows):
            self._opening = Opening.of(self.bank_, data, columns)

    def _continue(self, X: Any, y: Any) -> None:
        """Fit on rows that continue the training series, or on further series."""
        if self.bank_.drives[0].lengths is not None and not is_several(X):
            X, y = [X], [y]  # several series have no one end to continue from
        data = self._read(X)
        targets = as_columns(np.concatenate(read_series_targets(self, X, data, y)))
        if (count := targets.shape[1]) != self._tally.targets:
            raise ValueError(f"y has {count} columns, and had {self._tally.targets} before.")
        check_fittable(targets, whole=False)
        if self._opening is None or not isinstance(data, Rows):
            check_scale(self.bank_, stacked(data), linear=self.linear)
        if not isinstance(data, Rows):
            _check_lengths(data, self.washout)
            self._add(data, np.vstack(self.bank_.batch_features(data)), targets, self.washout_)
            self.bank_, self._opening = self.bank_.with_new_noise(), None
            return
        skip = max(0, self.washout_ - self.bank_.drives[0].steps)
        self.bank_, features = self.bank_.extend(data)
        if self._opening is not None:
            self._opening = opening = self._opening.add(data, targets)
            if opening.outgrew(self.bank_):
                self._train(opening.rows, opening.targets)
                self._opening = Opening.of(self.bank_, opening.rows, opening.targets)
                return
        self._add(data, features, targets, skip)

    def _train(
        self, data: Rows | list[Rows], targets: RealArray, sample: RealArray | None = None
    ) -> None:
        """Fit afresh, with the scaling of ``sample`` if there is one."""
        ridge, washout = check_ridge(self.ridge), check_washout(self.washout)
        channels = self.n_features_in_ if check_flag("linear", self.linear) else 0
        bank = self._prepare(data, sample)
        if sample is not None:
            check_scale(bank, stacked(data), linear=self.linear)
        self.washout_ = bank.washout() if washout is None else washout
        self.bank_, features = bank.train()
        self._tally = Tally(channels, targets.shape[1], ridge)
        self._add(data, features, targets, self.washout_)

    def _add(
        self, data: Rows | list[Rows], features: RealArray, targets: RealArray, skip: int
    ) -> None:
        """Add the rows to the sums, but for outliers and the first ``skip`` of each series."""
        values = stacked(data)
        left_out = self.bank_.outliers(values)
        if not isinstance(data, Rows):
            left_out |= np.concatenate([np.arange(len(rows)) < skip for rows in data])
        # The first series' rows are sliced off, which does not copy the features.
        skip = min(skip, len(listed(data)[0]))
        columns = (part[skip:] for part in (self._linear_columns(values), features, targets))
        self._tally = self._tally.add(*without(left_out[skip:], *columns))

    def _read_sample(self, sample: Any) -> RealArray:
        if np.ndim(sample) == 1:
            sample = np.reshape(sample, (-1, 1))
        names = getattr(self, "feature_names_in_", None)
        if names is not None and not isinstance(sample, pd.DataFrame):
            sample = pd.DataFrame(sample, columns=names)
        return read_values(self, sample, name="scale_from")

    def _predict(self, data: Rows | list[Rows], history: Any) -> list[RealArray]:
        _ = self.readout_  # fail before a backend is paid
        pairs = zip(listed(data), self._features(data, history), strict=True)
        return [self._read_out(rows.values, features) for rows, features in pairs]

    def _read_out(self, values: RealArray, features: RealArray) -> RealArray:
        predictions = self.readout_.predict(self._linear_columns(values), features)
        return predictions[:, 0] if self._single_target else predictions

    def _label(self, predictions: RealArray, X: Any) -> Any:
        index = X.index if isinstance(X, pd.DataFrame) else None
        if self._single_target:
            return pd.Series(predictions, index, name=self._target_names)
        return pd.DataFrame(predictions, index, self._target_names)

    def _linear_columns(self, values: RealArray) -> RealArray:
        return self.bank_.span.centred(values) if self._tally.linear else values[:, :0]


def _check_lengths(data: Rows | list[Rows], washout: Any) -> None:
    if isinstance(data, Rows):
        check_washout(washout, len(data))
        return
    for index, rows in enumerate(data):
        with naming_series(index):
            check_washout(washout, len(rows))
