"""A reservoir with a ridge readout, as a scikit-learn regressor."""

import warnings
from copy import copy
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils.validation import check_is_fitted

from .._typing import RealArray
from .bank import Bank
from .base import ReservoirEstimator, check_flag
from .dates import check_targets_follow
from .opening import Opening
from .readout import Readout, check_ridge, check_washout
from .rows import Rows, is_several, naming_series, one_for_each, read_targets, read_values
from .stream import RowStream
from .tally import Tally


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
        self.reservoir = reservoir
        self.backend = backend
        self.input_range = input_range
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
            if not hasattr(self, "bank_"):
                self._begin(X, y, scale_from, whole=False)
                return self
            if self.bank_.drives[0].lengths is not None and not is_several(X):
                X, y = [X], [y]  # several series have no one end to continue from
            data = self._read(X)
            targets = self._read_targets(X, data, y)
            if (count := _as_columns(targets[0]).shape[1]) != self._tally.targets:
                raise ValueError(f"y has {count} columns, and had {self._tally.targets} before.")
            if isinstance(data, Rows):
                self._extend(data, _as_columns(targets[0]))
            else:
                self._check_scale(data)
                self._opening: Opening | None = None
                _check_lengths(data, self.washout)
                self._add(data, self.bank_.batch_features(data), targets, self.washout_)
                self.bank_ = self.bank_.with_new_noise()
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
        targets = np.concatenate(self._read_targets(X, data, y))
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
        data = self._read(X, reset=True)
        targets = self._read_targets(X, data, y)
        if whole or not isinstance(data, Rows):
            _check_lengths(data, self.washout)
        sample = None
        if scale_from is not None:
            if np.ndim(scale_from) == 1:
                scale_from = np.reshape(scale_from, (-1, 1))
            names = getattr(self, "feature_names_in_", None)
            if names is not None and not isinstance(scale_from, pd.DataFrame):
                scale_from = pd.DataFrame(scale_from, columns=names)
            sample = Rows(read_values(self, scale_from, name="scale_from"))
        first = y if isinstance(data, Rows) else y[0]
        self._single_target = targets[0].ndim == 1
        self._target_names = getattr(first, "columns", getattr(first, "name", None))
        self._train(data, targets, sample)
        self._opening = None
        if not whole and sample is None and isinstance(data, Rows):
            self._opening = Opening.of(self.bank_, data, _as_columns(targets[0]))

    def _extend(self, rows: Rows, targets: RealArray) -> None:
        """Fit on rows that continue the training series."""
        if self._opening is None:
            self._check_scale(rows)
        skip = max(0, self.washout_ - self.bank_.drives[0].steps)
        self.bank_, features = self.bank_.extend(rows)
        self._add(rows, [features], [targets], skip)
        if self._opening is not None:
            self._opening = opening = self._opening.add(rows, targets)
            if opening.outgrew(self.bank_):
                self._train(opening.rows, [opening.targets], None)
                self._opening = Opening.of(self.bank_, opening.rows, opening.targets)

    def _train(
        self, data: Rows | list[Rows], targets: list[RealArray], sample: Rows | None
    ) -> None:
        """Fit afresh, with the scaling of ``sample`` if there is one."""
        ridge, washout = check_ridge(self.ridge), check_washout(self.washout)
        channels = self.n_features_in_ if check_flag("linear", self.linear) else 0
        bank = Bank.prepare(data, self.reservoir, self.backend, self.input_range, sample)
        self.washout_ = bank.washout() if washout is None else washout
        self.bank_ = bank
        if sample is not None:
            self._check_scale(data)
        self.bank_, features = bank.train()
        self._tally = Tally(channels, _as_columns(targets[0]).shape[1], ridge)
        self._add(data, bank.split(features), targets, self.washout_)

    def _add(
        self,
        data: Rows | list[Rows],
        features: list[RealArray],
        targets: list[RealArray],
        skip: int,
    ) -> None:
        """Add each series' rows, but for the first ``skip``, to the sums."""
        parts = [
            (self._linear_columns(rows.values[skip:]), x[skip:], _as_columns(y)[skip:])
            for rows, x, y in zip(_listed(data), features, targets, strict=True)
        ]
        columns = parts[0] if len(parts) == 1 else map(np.concatenate, zip(*parts, strict=True))
        self._tally = self._tally.add(*columns)

    def _read_targets(self, X: Any, data: Rows | list[Rows], y: Any) -> list[RealArray]:
        if isinstance(data, Rows):
            check_targets_follow(y, X)
            return [read_targets(self, y, len(data))]
        targets: list[RealArray] = []
        for index, part in enumerate(one_for_each("y", y, len(data))):
            with naming_series(index):
                if not np.ndim(part):
                    raise ValueError(
                        "y must have a row for each step. For one label a series, use "
                        "ReservoirClassifier."
                    )
                check_targets_follow(part, X[index])
                targets.append(read_targets(self, part, len(data[index])))
                if targets[-1].shape[1:] != targets[0].shape[1:]:
                    raise ValueError("y must have the same columns as in series 0.")
        return targets

    def _check_scale(self, data: Rows | list[Rows]) -> None:
        """Say if training rows lie far outside the range that the first call fixed."""
        remedy = "Start again with clone(), and pass rows that span the series as scale_from=."
        values = np.vstack([rows.values for rows in _listed(data)])
        lost = np.flatnonzero(self.bank_.span.ignores(values))
        if len(lost) and (self.input_range is not None or self.linear):
            raise ValueError(
                f"Channel {lost[0]} of X varies, but was constant in the rows that the scaling was "
                f"fitted on, so it would be ignored. {remedy}"
            )
        share = np.mean(self.bank_.excess(values[:: 1 + len(values) // 4096]) > 0.05)
        if share > 0.05:
            warnings.warn(
                f"{share:.0%} of these rows lie well outside the range that the scaling was fitted "
                f"on, where the reservoir's input saturates. {remedy}",
                stacklevel=3,
            )

    def _predict(self, data: Rows | list[Rows], history: Any) -> list[RealArray]:
        _ = self.readout_  # fail before a backend is paid
        pairs = zip(_listed(data), self._features(data, history), strict=True)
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


def _listed(data: Rows | list[Rows]) -> list[Rows]:
    return [data] if isinstance(data, Rows) else data


def _as_columns(targets: RealArray) -> RealArray:
    return targets.reshape(len(targets), -1)


def _check_lengths(data: Rows | list[Rows], washout: Any) -> None:
    if isinstance(data, Rows):
        check_washout(washout, len(data))
        return
    for index, rows in enumerate(data):
        with naming_series(index):
            check_washout(washout, len(rows))
