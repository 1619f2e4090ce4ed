"""Rows that arrive over time: ``stream()``, and the input scaling in ``partial_fit``."""

from __future__ import annotations  # so that help() shows the names of the type aliases

from copy import copy, deepcopy
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from .._checks import as_floats, check_finite
from .._sklearn import warn
from .._typing import MissingValues, RealArray
from ..series.labels import Calendar
from ..series.ranges import SeenValues, listed_codes
from ..series.tables import Rows, read_stretch
from .base import ReservoirEstimator
from .feature_map import FeatureMap, States, Stepper

#: The number of rows that set the scaling in ``partial_fit``, and the tolerance for later rows:
#: 5% of them may exceed the range by more than 5% of its width.
_WARMUP_ROWS, _WELL_OUTSIDE = 4096, 0.05
_REMEDY = (
    "Start again with sklearn.base.clone(model), and pass rows that cover the range of the whole "
    "series as partial_fit(..., scale_from=rows)."
)


class RowStream:
    """Transforms or predicts rows as they arrive, keeping the reservoir's state between calls.

    Create one with ``stream()`` of a fitted transformer or regressor. Its outputs equal those of
    one ``transform`` or ``predict`` on all its rows. Rows with a time index must directly follow
    the previous ones.

    A stream can be copied and pickled. Neither an error nor a later fit of the estimator changes
    it.

    Examples:
        >>> import numpy as np
        >>> import qiskit_qrc as qrc
        >>> X, y = qrc.datasets.narma(205)
        >>> model = qrc.ReservoirRegressor(qrc.SYKReservoir(3), "direct").fit(X[:200], y[:200])
        >>> stream = model.stream()
        >>> np.allclose([stream.step(row) for row in X[200:]], model.predict(X[200:]))
        True
    """

    def __init__(self, model: Any, states: States, calendar: Calendar, seen: SeenValues) -> None:
        self._model: ReservoirEstimator = model
        self._stepper = Stepper(model.feature_map_, [states])
        self._set_position(calendar, seen)

    @classmethod
    def after(cls, estimator: ReservoirEstimator, history: ArrayLike | None) -> RowStream:
        """Return a stream that continues ``history``, or else the training series."""
        check_is_fitted(estimator)
        fitted, past = estimator.feature_map_, estimator._read_history(history)
        states = fitted.states_before(Rows.of(fitted.training[0][:0]), past)
        calendar, seen = fitted.timeline.calendar if fitted.timeline else Calendar(), fitted.seen
        if past is not None:
            calendar = calendar.check("history", past.labels)
            seen = seen.including(past)
        return cls(copy(estimator), states, calendar, seen)

    @property
    def states(self) -> States:
        """The present state of each reservoir."""
        return self._stepper.states[0]

    def set_missing_values(self, codes: MissingValues) -> None:
        """Change ``missing_values`` for this stream. ``None`` accepts an extreme value as real."""
        listed_codes(codes)
        self._model = copy(self._model).set_params(missing_values=codes)
        self._set_position(self._now(), self._seen)

    def step(self, row: ArrayLike) -> Any:
        """Return the output for the next row, given with shape ``(channels,)`` or as a number."""
        labels = None
        if not (isinstance(row, float) or (type(row) is np.ndarray and row.dtype == np.float64)):
            if isinstance(row, pd.Series) and hasattr(self._model, "feature_names_in_"):
                row = row.to_frame().T
            if isinstance(row, pd.DataFrame):
                labels, row = (rows := read_stretch(self._model, "row", row)).labels, rows.values
            row = as_floats("row", row)
        values = np.array(row, ndmin=2, copy=None)
        if values.shape != (1, len(self._ranges)):
            raise ValueError(
                f"row must hold {len(self._ranges)} channels for one step, got shape "
                f"{np.shape(row)}. Pass several rows to run()."
            )
        # Fast path: an unlabelled row within the range seen so far needs no further check.
        pairs = zip(values[0].tolist(), self._ranges, strict=True)
        if labels is None and all(a <= v <= b and v not in self._codes for v, (a, b) in pairs):
            features = self._stepper(values)
            self._unlabelled += 1
            return self._model._read_out(values, features)[0]
        check_finite("row", values)
        return self._take("row", Rows.of(values, labels))[0]

    def run(self, X: ArrayLike) -> RealArray:
        """Return the outputs for the next rows ``(steps, channels)``. Faster than :meth:`step`."""
        return self._take("X", read_stretch(self._model, "X", X))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._model, self.states, self._now(), self._seen)

    def _take(self, name: str, rows: Rows) -> RealArray:
        self._seen.screen(name, [rows], self._model.missing_values, None)
        calendar = self._now().continued(name, len(rows), rows.labels)[1]
        if len(rows) == 1:
            features = self._stepper(rows.values)
        else:
            features, states = self._model.feature_map_.run(rows.values, self.states)
            self._stepper = Stepper(self._model.feature_map_, [states])
        self._set_position(calendar, self._seen.including(rows))
        return self._model._read_out(rows.values, features)

    def _now(self) -> Calendar:
        count = self._unlabelled
        return self._calendar.continued("X", count)[1] if count else self._calendar

    def _set_position(self, calendar: Calendar, seen: SeenValues) -> None:
        self._calendar, self._seen, self._unlabelled = calendar, seen, 0
        self._ranges = seen.sample[[0, -1]].T.tolist()
        codes = listed_codes(self._model.missing_values)
        codes = np.array([code for _, code in seen.codes]) if codes is None else codes
        self._codes = np.append(codes, codes.astype("f4")).tolist()


class WarmupBuffer(NamedTuple):
    """The first rows of ``partial_fit`` and their targets, kept until the scaling is final.

    The present scaling was fitted on the first ``scaled`` of them.
    """

    rows: Rows
    targets: Rows
    scaled: int

    @classmethod
    def of(cls, fitted: FeatureMap, targets: Rows) -> WarmupBuffer | None:
        """Return a buffer of the fitted rows, or ``None`` if the scaling is already final.

        It is final with enough rows, with several series, or if a refit would cost money.
        """
        paid = fitted.costs_money
        if paid or fitted.timeline is None or len(targets) >= _WARMUP_ROWS:
            return None
        return cls(fitted.timeline.first, deepcopy(targets), len(targets))

    def outgrew(self, fitted: FeatureMap) -> bool:
        """Whether to refit: the rows have doubled, filled the buffer, or left the fitted range.

        Each reason needs growth by a factor, so refits are rare.
        """
        values = self.rows.values
        if len(values) >= min(2 * self.scaled, _WARMUP_ROWS) or fitted.span.ignores(values).any():
            return True
        return bool(fitted.excess(values[self.scaled :]).max() > _WELL_OUTSIDE)


def check_scale(
    fitted: FeatureMap, values: RealArray, outside: float = 0, chosen: bool = True
) -> float:
    """Check that rows stay within the fitted input range.

    If too many do not, raise ``ValueError``, or only warn if the user has ``chosen`` the range.
    Return the fraction of about the last 1000 rows that are outside it. ``outside`` is the
    previous value of that moving average.
    """
    if len(lost := np.flatnonzero(fitted.span.ignores(values))):
        raise ValueError(
            f"Channel {lost[0]} of X varies, but was constant in the rows that set the scaling, so "
            f"it would be ignored. {_REMEDY}"
        )
    share = np.mean(fitted.excess(values[:: 1 + len(values) // 4096]) > _WELL_OUTSIDE)
    later = float(share + (outside - share) * np.exp(-len(values) / 1000))
    if later > max(_WELL_OUTSIDE, outside):
        message = (
            f"{share:.0%} of these rows are outside the range that set the scaling, where the "
            f"reservoir's input is clipped. {_REMEDY}"
        )
        if not chosen:
            raise ValueError(message)
        warn(message)
    return later
