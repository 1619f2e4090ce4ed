"""A reservoir with a ridge readout, as a scikit-learn regressor."""

from typing import Any, Literal, Self

import pandas as pd
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils.validation import check_is_fitted

from .._checks import check_integer
from .._typing import RealArray
from ..reservoirs import Reservoir
from .base import ReservoirEstimator
from .drive import Drive
from .readout import check_ridge, chronological_sums, fit_readout
from .rows import read_history, read_rows, read_targets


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
        washout_: The number of rows left out.
        readout_: All the weights, the linear term's included.
        drive_: The fitted scaling, the training series, and the states at its start and end.
    """

    def __init__(
        self,
        reservoir: Reservoir | None = None,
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
        """Fit on ``X`` of shape ``(steps, channels)`` and ``y`` of ``(steps,)`` or more columns."""
        with self._all_or_nothing():
            rows = read_rows(self, X, reset=True)
            targets = read_targets(self, y, len(rows))
            ridge, washout = check_ridge(self.ridge), self._fixed_washout(len(rows))
            if self.linear not in (True, False):
                raise ValueError(f"linear must be True or False, got {self.linear!r}.")
            drive = Drive.prepare(rows, self.reservoir, self.backend, self.input_range)
            self.washout_ = drive.washout() if washout is None else washout
            self.drive_, features = drive.train()

            self._channels = rows.values.shape[1] if self.linear else 0
            self._single_target = targets.ndim == 1
            self._target_names = pd.DataFrame(y).columns if hasattr(y, "iloc") else None
            columns = self._linear_columns(rows.values), features, targets.reshape(len(rows), -1)
            blocks = chronological_sums(*(part[self.washout_ :] for part in columns))
            self.readout_ = fit_readout(blocks, self._channels, columns[-1].shape[1], ridge)
        return self

    def predict(self, X: Any, history: Any = None) -> Any:
        """Return a prediction for each row. The regressor does not change.

        Args:
            X: Consecutive rows.
            history: The rows just before ``X``. Empty is a fresh start.
        """
        check_is_fitted(self)
        rows = read_rows(self, X)
        features = self.drive_.features(rows, read_history(self, history))
        predictions = self.readout_.predict(self._linear_columns(rows.values), features)
        if getattr(self, "_sklearn_output_config", {}).get("predict") != "pandas":
            return predictions[:, 0] if self._single_target else predictions
        index = X.index if isinstance(X, pd.DataFrame) else None
        table = pd.DataFrame(predictions, index, self._target_names)
        return table.iloc[:, 0] if self._single_target else table

    def score(self, X: Any, y: Any, sample_weight: Any = None, history: Any = None) -> float:
        """Return R² of :meth:`predict`, which is ``1 - NMSE``."""
        predictions = self.predict(X, history)
        targets = read_targets(self, y, len(predictions))
        return float(r2_score(targets, predictions, sample_weight=sample_weight))

    def set_output(self, *, predict: Literal["default", "pandas"]) -> Self:
        """Have :meth:`predict` return arrays, or pandas objects with the index of ``X``."""
        if predict not in ("default", "pandas"):
            raise ValueError(f"predict must be 'default' or 'pandas', got {predict!r}.")
        self._sklearn_output_config = {"predict": predict}  # the name that clone() carries over
        return self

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

    def _linear_columns(self, values: RealArray) -> RealArray:
        return self.drive_.input_map.span.centred(values)[:, : self._channels]

    def _fixed_washout(self, steps: int) -> int | None:
        if isinstance(self.washout, str) and self.washout == "auto":
            return None
        washout = check_integer("washout, unless it is 'auto',", self.washout, 0)
        if washout >= steps:
            raise ValueError(
                f"washout={washout} leaves none of the {steps} rows to fit on. Pass a longer "
                "series, a smaller washout, or washout='auto'."
            )
        return washout
