"""A reservoir with a ridge readout, as a scikit-learn regressor."""

from __future__ import annotations  # so that help() shows the names of the type aliases

from dataclasses import dataclass, replace
from typing import Any, Literal, Self, TypeAlias, cast

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.exceptions import NotFittedError
from sklearn.metrics import r2_score
from sklearn.utils.validation import check_is_fitted

from .._checks import check_auto, check_flag, check_integer, check_real
from .._sklearn import OUTPUT_CONFIG, all_or_nothing
from .._typing import Mask, OneOrMoreSeries, RealArray
from ..readout.ridge import Readout, RidgeAccumulator, Sums, block_sums, fit_readout
from ..series.ranges import LEFT_OUT, SeenValues, shadow_of
from ..series.tables import (
    Rows,
    as_pandas,
    is_several,
    read_pairs,
    read_series,
    read_table,
    stacked,
)
from .base import ReservoirEstimator
from .streams import RowStream, WarmupBuffer, check_scale

#: The series of ``X``, and the targets of each.
Pairs: TypeAlias = tuple[list[Rows], list[Rows]]


class ReadoutRegressor(MultiOutputMixin, RegressorMixin, ReservoirEstimator):  # type: ignore[misc]
    """Shared by regressors with and without memory: targets, the linear term, and the score."""

    readout_: Any

    def _begin(self, y: Any) -> None:
        """Check the settings, and record the shape and names of the targets."""
        self._single_target = np.asarray(y := as_pandas(y)).ndim == 1
        self._target_names = getattr(y, "columns", getattr(y, "name", None))
        self._ridge = check_auto("ridge", self.ridge, check_real, 0)
        self._linear = check_flag("linear", self.linear)

    def _screen_pairs(self, pairs: Pairs, *, first: bool, fitted: bool = True) -> Pairs:
        """Mark missing-value codes in inputs and targets. If ``fitted``, record the targets."""
        count = pairs[1][0].values.shape[1]
        if first:
            self._seen_targets = SeenValues.none(count)
        if count != (known := self._seen_targets.sample.shape[1]):
            raise ValueError(f"y has {count} columns, and had {known} before.")
        series = self._screen(pairs[0], LEFT_OUT, first)
        targets = self._seen_targets.screen("y", pairs[1], self.missing_values, LEFT_OUT)
        if fitted:
            self._seen_targets = self._seen_targets.including(*targets)
        return series, targets

    def _usable(self, series: list[Rows], targets: list[Rows]) -> Mask:
        """Return a mask of the rows whose target and features are unaffected by any code."""
        unusable = np.concatenate([rows.coded for rows in targets])
        if any(rows.coded.any() for rows in series):
            reach = self.feature_map_.reach()
            unusable |= np.concatenate([shadow_of(rows.coded, reach) for rows in series])
        return ~unusable

    def _r2(self, pairs: Pairs, predictions: RealArray, weights: Any) -> float:
        used = self._usable(*pairs)
        weights = None if weights is None else np.asarray(weights)[used]
        return float(r2_score(stacked(pairs[1])[used], predictions[used], sample_weight=weights))

    def _read_out(self, values: RealArray, features: RealArray) -> RealArray:
        predictions: RealArray = self.readout_.predict(self._linear_columns(values), features)
        return predictions[:, 0] if self._single_target else predictions

    def _linear_columns(self, values: RealArray) -> RealArray:
        return self.feature_map_.span.centred(values) if self._linear else values[:, :0]


@dataclass(eq=False, repr=False)
class ReservoirRegressor(ReadoutRegressor):
    """Predicts ``y[k]`` from the rows of ``X`` up to ``k``.

    The prediction is ``a · X[k] + w · features[k] + b``. The linear term ``a`` is fitted first,
    and ``w`` is a ridge regression of its residuals on the reservoir's features. Rows are
    consecutive time steps, and are placed in time as in :class:`ReservoirTransformer`.

    Args:
        reservoir: A reservoir, a list of them, a ``FeatureUnion`` of transformers, or ``None`` for
            :func:`~qiskit_qrc.estimators.default_reservoir`.
        backend: ``"aer"``, ``"direct"`` (the same numbers, much faster), a backend object, or an
            ``AerSimulator``.
        input_range: The interval onto which each channel's training range is mapped. Later values
            outside it are clipped. ``None`` passes inputs unchanged.
        missing_values: The numbers that stand for a missing value, such as ``-999``. ``"auto"``
            detects values far from all others, and ``None`` treats every value as real.
            Affected rows are left out of ``fit`` and ``score``, and are an error in ``predict``.
        ridge: The penalty that is added to the features' covariance; scikit-learn's ``alpha`` is
            this times the number of fitted rows. ``"auto"`` chooses one for each target, by
            predicting later training rows from earlier ones.
        washout: The number of first rows to leave out of the fit, because they depend on the
            initial state. ``"auto"`` is the number of steps in which that dependence falls
            1000-fold, capped so that a short series keeps most of its rows.
        linear: Whether to fit the linear term. It uses the unclipped input, so predictions can
            extrapolate beyond the training range. Use ``False`` to measure the reservoir alone.
        delays: The number of consecutive feature rows that the readout sees.

    Attributes:
        coef_: The features' weights, of shape ``(features,)`` or ``(targets, features)``.
        intercept_: The constant term.
        ridge_: The penalty, or one for each target.
        washout_: The number of first rows that were left out of each series.
        feature_map_: As in :class:`ReservoirTransformer`.

    Examples:
        >>> import qiskit_qrc as qrc
        >>> X, y = qrc.datasets.narma(500, order=2)
        >>> model = qrc.ReservoirRegressor(qrc.SYKReservoir(4), backend="direct")
        >>> round(model.fit(X[:400], y[:400]).score(X[400:], y[400:]), 1)
        0.8
        >>> model.predict(X[490:], history=X[400:490]).shape
        (10,)
    """

    ridge: float | Literal["auto"] = "auto"
    washout: int | Literal["auto"] = "auto"
    linear: bool = True

    @all_or_nothing
    def fit(self, X: OneOrMoreSeries, y: OneOrMoreSeries) -> Self:
        """Run the training series and fit the readout.

        Args:
            X: A series of shape ``(steps, channels)``, or a list of series.
            y: Targets of shape ``(steps,)`` or ``(steps, targets)``, or a list with those of each
                series. Rows are paired with those of ``X`` by position.
        """
        if not (blocks := self._train(self._read(X, y, first=True), not is_several(X), whole=True)):
            raise ValueError(
                "Codes for missing values leave no row to fit on after the washout. Fill them in, "
                "pass a longer series, or set a smaller washout."
            )
        self._readout: Readout | None = fit_readout(blocks, self._ridge, shrink=True)
        return self

    @all_or_nothing
    def partial_fit(
        self, X: OneOrMoreSeries, y: OneOrMoreSeries, scale_from: ArrayLike | None = None
    ) -> Self:
        """Continue the fit with the next rows of the series, in constant memory.

        The first 4096 rows set the input scaling, the initial state and the washout, and are kept
        until then. After ``fit``, on a paid backend, with ``scale_from`` or with a list of series,
        the first call sets them. Of later rows, only sums are kept.

        Args:
            X: The next rows, of shape ``(steps, channels)``, or a list of separate series.
            y: Their targets.
            scale_from: Rows that cover the range of the whole series, on which to fit the scaling.
                Each channel's minimum and maximum are enough, unless there are more channels than
                input qubits. Only the first call uses it.
        """
        first = not hasattr(self, "feature_map_")
        if not (first or self.feature_map_.timeline or is_several(X)):
            X, y = cast(Any, ([X], [y]))  # after several series, new rows are a separate one
        pairs, continued = self._read(X, y, first=first), not is_several(X)
        if not first:
            self._continue(pairs, continued)
        else:
            sample = None if scale_from is None else self._read_sample(scale_from)
            self._train(pairs, continued, whole=False, sample=sample)
        self._readout = None
        return self

    def predict(self, X: OneOrMoreSeries, history: OneOrMoreSeries | None = None) -> Any:
        """Return a prediction for each row, or a list of such arrays for several series.

        The call keeps no state. For rows that arrive over time, use :meth:`stream`.

        Args:
            X: Consecutive rows of shape ``(steps, channels)``, or a list of series.
            history: The rows just before ``X``; for several series, a list with an entry for each.
                ``[]`` starts without a past. Rows that follow the training series need none.
        """
        check_is_fitted(self)
        predictions = self._predict(read_series(self, X), is_several(X), history)
        if getattr(self, OUTPUT_CONFIG, {}).get("predict") == "pandas":
            series: Any = X if is_several(X) else [X]
            predictions = list(map(self._label, predictions, series))
        return predictions if is_several(X) else predictions[0]

    def score(
        self,
        X: OneOrMoreSeries,
        y: OneOrMoreSeries,
        sample_weight: ArrayLike | None = None,
        history: OneOrMoreSeries | None = None,
    ) -> float:
        """Return the R² of :meth:`predict`, which is ``1 - NMSE``, over the rows of all series.

        Args:
            X: As in :meth:`predict`.
            y: The true targets, as in :meth:`fit`.
            sample_weight: A weight for each row.
            history: As in :meth:`predict`.
        """
        check_is_fitted(self)
        pairs = self._screen_pairs(read_pairs(self, X, y, reset=False), first=False, fitted=False)
        predictions = self._predict(pairs[0], is_several(X), history)
        return self._r2(pairs, np.concatenate(predictions), sample_weight)

    def stream(self, history: ArrayLike | None = None) -> RowStream:
        """Return a :class:`RowStream` that predicts rows as they arrive.

        Args:
            history: The rows before the stream's first row. ``None`` continues the training
                series, and ``[]`` starts without a past.
        """
        _ = self.readout_
        return RowStream.after(self, history)

    def set_output(self, *, predict: Literal["default", "pandas"]) -> Self:
        """Choose whether :meth:`predict` returns arrays or pandas objects indexed like ``X``."""
        if predict not in ("default", "pandas"):
            raise ValueError(f"predict must be 'default' or 'pandas', got {predict!r}.")
        setattr(self, OUTPUT_CONFIG, {"predict": predict})
        return self

    @property
    def readout_(self) -> Readout:
        """All fitted weights, including those of the linear term."""
        if not hasattr(self, "_readout"):  # the full check is too slow for every streamed step
            check_is_fitted(self)
        if not self._sums.blocks:
            raise NotFittedError(
                "All rows so far are in the washout, the first rows that are not fitted. Pass more "
                "rows to partial_fit."
            )
        return self._readout or self._sums.readout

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

    def _read(self, X: Any, y: Any, *, first: bool) -> Pairs:
        pairs = read_pairs(self, X, y, reset=first)
        if first:
            self._begin(y[0] if is_several(X) else y)
        return self._screen_pairs(pairs, first=first)

    def _train(
        self, pairs: Pairs, continued: bool, whole: bool, sample: Any = None, ends: Any = None
    ) -> list[Sums]:
        """Fit the feature map. Return the sums of the validation blocks."""
        washout = check_auto("washout", self.washout, check_integer, 0)
        if washout and (whole or not continued):
            check_washout(washout, min(map(len, pairs[0])))
        fitted = self._prepare(pairs[0], continued, pairs[1][0].values.shape[1], sample)
        self.washout_ = fitted.washout() if washout is None else washout
        self.feature_map_, features = fitted.train()
        blocks = self._blocks(pairs, features, self.washout_, ends)
        # The state from which partial_fit continues.
        self._sums = RidgeAccumulator(tuple(blocks), self._ridge)
        self._scale_chosen = sample is not None
        self._outside = 0 if sample is None else check_scale(fitted, stacked(pairs[0]))
        scaled = whole or self._scale_chosen
        self._warmup = None if scaled else WarmupBuffer.of(self.feature_map_, pairs[1][0])
        return blocks

    def _blocks(self, pairs: Pairs, features: RealArray, skip: int, ends: Any) -> list[Sums]:
        used = np.concatenate([np.arange(len(rows)) >= skip for rows in pairs[0]])
        series, targets = map(stacked, pairs)
        used &= self._usable(*pairs)
        return block_sums((self._linear_columns(series), features, targets), used, ends)

    def _continue(self, pairs: Pairs, continued: bool) -> None:
        """Add rows that follow the training series, or further series."""
        (series, targets), fitted, washout = pairs, self.feature_map_, self.washout_
        warmup, known = self._warmup if continued else None, fitted.timeline
        if warmup and known:
            labels = known.calendar.continued("X", len(series[0]), series[0].labels)[0]
            kept = [warmup.rows + replace(series[0], labels=labels)], [warmup.targets + targets[0]]
            # Screen all kept rows again: new rows can reveal that earlier values were codes.
            (rows,), (wanted,) = screened = self._screen_pairs(kept, first=True)
            warmup = warmup._replace(rows=rows, targets=wanted)
            if rows is not kept[0][0] or wanted is not kept[1][0] or warmup.outgrew(fitted):
                self._train(screened, continued, whole=False)
                return
        else:
            self._outside = check_scale(fitted, stacked(series), self._outside, self._scale_chosen)
        self._warmup, (self.feature_map_, features) = warmup, fitted.extended(series, continued)
        if continued and known:
            washout -= known.steps
            if (coded := known.last.coded).any():  # an earlier code can affect these rows
                shadow = shadow_of(np.r_[coded, series[0].coded], fitted.reach())[len(coded) :]
                targets = [replace(targets[0], coded=targets[0].coded | shadow)]
        self._sums = self._sums.add(self._blocks((series, targets), features, washout, None))

    def _read_sample(self, sample: Any) -> RealArray:
        if not hasattr(sample, "columns"):
            sample = pd.DataFrame(sample, columns=getattr(self, "feature_names_in_", None))
        rows = Rows.of(read_table(self, "scale_from", sample))
        return self._screen([rows], LEFT_OUT, first=True)[0].values

    def _predict(self, series: list[Rows], several: bool, history: Any) -> list[RealArray]:
        _ = self.readout_  # if unfitted, raise before running a paid backend
        pairs = zip(series, self._features(series, several, history), strict=True)
        return [self._read_out(rows.values, features) for rows, features in pairs]

    def _label(self, predictions: RealArray, X: Any) -> Any:
        index = X.index[: len(predictions)] if isinstance(X, pd.DataFrame | pd.Series) else None
        if self._single_target:
            return pd.Series(predictions, index, name=self._target_names)
        return pd.DataFrame(predictions, index, self._target_names)


def check_washout(washout: int | None, steps: int) -> None:
    """Raise ``ValueError`` if the washout leaves no row of a series to fit on."""
    if washout is not None and washout >= steps:
        raise ValueError(
            f"washout={washout} leaves none of the {steps} rows of a series to fit on. Pass a "
            "longer series, a smaller washout, or washout='auto'."
        )
