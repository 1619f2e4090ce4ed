"""Training batches and validation scores for a design."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import scipy.linalg
from sklearn.base import clone

from ...._typing import RealArray
from ....estimators import ReservoirClassifier, ReservoirForecaster
from ....estimators.forecasting.loop import lagged
from ....estimators.pooling import POOLINGS, pool
from ....readout.ridge import Sums, fit_linear
from ....series.tables import is_several, stacked
from ..splits import Splits, held_out, variances
from ..task import Task

#: The rows that are scored in each segment, and the most segments of a batch.
_LENGTH, _SEGMENTS = 64, 16
#: The most sequences of a batch.
_SEQUENCES = 64
#: The most batches of training rows, and of held-out ones, that each validation check uses.
_CHECKED = 4


class Batch(NamedTuple):
    """Segments of the input series that are simulated in parallel.

    Attributes:
        rows: The row of the inputs at each step of each segment.
        targets: Shape ``(examples, targets)``, scaled so that their mean square error is the NMSE.
        used: 1 for each example that counts, and 0 for the others.
        linear: Columns without noise that the readout has beside the features.
        pooling: Where a segment is one example: weights ``(pooled, steps, segments)`` of its rows.
    """

    rows: Any
    targets: Any
    used: Any
    linear: Any
    pooling: Any = None


class DesignTask(ABC):
    """The data of a design.

    Attributes:
        arguments: What the model's ``fit`` takes.
        channels: The columns of the data that the reservoir is given.
        inputs: The reservoir's inputs, as the fitted model scales them.
        first: The first step of a segment that is read.
        delays: The consecutive rows that make one example.
    """

    arguments: tuple[Any, Any]
    channels: int
    inputs: RealArray
    first: int
    delays: int = 1

    @abstractmethod
    def prepare(self, model: Any, warmup: int) -> float:
        """Fit a model to get its scaling, lags and washout, and return its :meth:`score`."""

    @abstractmethod
    def score(self, model: Any) -> float:
        """Return a model's held-out NMSE on its own backend, with sampled shots."""

    @abstractmethod
    def draw(self, rng: np.random.Generator) -> Batch:
        """Return a random batch of the training examples."""

    @abstractmethod
    def batches(self, held_out: bool) -> Iterator[Batch]:
        """Yield the training or the held-out examples, evenly subsampled if many."""


class SeriesTask(DesignTask):
    """A regression or a forecast, whose last rows are held out."""

    def __init__(self, model: Any, X: Any, y: Any, exog: Any, validation: Any) -> None:
        if is_several(X) or isinstance(X, Mapping):
            raise ValueError("design takes one series. Pass the longest, then fit on all of them.")
        direct = getattr(model, "strategy", None) == "direct"
        self._task = task = Task.read(model, X, y, exog, (direct and model.horizon) or 1)
        self.arguments, self.channels = task.arguments, task.inputs.shape[1]
        self._fitted, self._cut = task.split("validation", validation)
        self._splits = Splits.of(task.targets, task.used, len(task.targets) - self._cut, 1)

    def prepare(self, model: Any, warmup: int) -> float:
        """Fit a model to get its scaling, lags and washout, and return its :meth:`score`."""
        task, score, fitted = self._task, self.score(model), clone(model).fit(*self.arguments)
        if isinstance(model, ReservoirForecaster):
            values = fitted.feature_map_.training[0]
            # The forecaster's input in one row is its target in the row before.
            channels, rows = fitted.n_features_in_, np.arange(len(values) - task.horizon)
            later = values[rows[:, None] + 1 + np.arange(task.horizon), :channels]
            targets = np.where(fitted.differenced_, later.cumsum(axis=1), later)
            padded = np.pad(values, ((max(0, fitted.lags_ - 1), 0), (0, 0)), "edge")
            linear = lagged(fitted.feature_map_.span.centred(padded), fitted.lags_)[rows]
            targets, skipped = targets.reshape(len(rows), -1), max(fitted.washout_, fitted.lags_)
        else:
            values, targets, skipped = task.inputs, task.targets, fitted.washout_
            linear = fitted._linear_columns(values)
        self.inputs, self.delays = _inputs(fitted, values), fitted.delays
        self.first = warmup
        self._used = task.used[: len(targets)] & (np.arange(len(targets)) >= skipped)
        if not len(rows := np.flatnonzero(self._used[: self._fitted])):
            raise ValueError("The washout leaves no row to train on. Pass a longer series.")
        # As in the model's readout, the reservoir is fitted to the linear term's residual.
        slopes = fit_linear(Sums.of(linear, linear[:, :0], targets, rows), shrink=not task.horizon)
        self._targets = (targets - linear @ slopes) / np.sqrt(self._splits.variances)
        self._count = min(_SEGMENTS, math.ceil(self._fitted / _LENGTH) + 1)
        return score

    def score(self, model: Any) -> float:
        """Return a model's held-out NMSE on its own backend, with sampled shots."""
        return self._task.errors(self._task.fit_predict(model, self._fitted)[1])["nmse"]

    def draw(self, rng: np.random.Generator) -> Batch:
        """Return segments of the training rows that do not overlap."""
        offset = rng.integers(_LENGTH)
        count = max(self._count, math.ceil((self._fitted + offset) / _LENGTH))
        starts = _LENGTH * rng.choice(count, self._count, replace=False) - offset
        return self._batch(starts, 0, self._fitted)

    def batches(self, held_out: bool) -> Iterator[Batch]:
        """Yield the training or the held-out rows, evenly subsampled if many."""
        low, high = (self._cut, len(self._targets)) if held_out else (0, self._fitted)
        for starts in _groups(np.arange(low, high, _LENGTH), self._count, high):
            yield self._batch(starts, low, high)

    def _batch(self, starts: np.ndarray, low: int, high: int) -> Batch:
        rows = starts + np.arange(1 - self.delays - self.first, _LENGTH)[:, None]
        scored = rows[-_LENGTH:].ravel()
        used = self._used.take(scored, mode="clip") & (low <= scored) & (scored < high)
        targets = self._targets.take(scored, axis=0, mode="clip")
        return Batch(rows.clip(0, len(self.inputs) - 1), targets, 1.0 * used, targets[:, :0])


class SequenceTask(DesignTask):
    """A classification, of which the last sequences of each class are held out.

    Its NMSE is that of the predicted probabilities against the classes' indicators.
    """

    def __init__(self, model: Any, X: Any, y: Any, exog: Any, validation: Any) -> None:
        if exog is not None:
            raise ValueError("A classifier takes no exog. Pass the channels as columns of X.")
        self.arguments, self._validation = (X, y), validation
        self._sequences = clone(model)._read(X, first=True)
        self.channels = self._sequences[0].values.shape[1]

    def prepare(self, model: ReservoirClassifier, warmup: int) -> float:
        """Fit a model to get its scaling, lags and washout, and return its :meth:`score`."""
        fitted, self._labels = clone(model).fit(*self.arguments), np.ravel(self.arguments[1])
        indicators = 1.0 * (self._labels[:, None] == fitted.classes_)
        share = held_out("validation", self._validation, len(indicators)) / len(indicators)
        kept = np.maximum(1, np.round(share * indicators.sum(axis=0)))
        self._held = (indicators * (indicators.cumsum(axis=0) > kept)).any(axis=1)
        if self._held.sum() < 2:
            raise ValueError("validation holds out too few sequences of each class. Raise it.")
        self._indicators, self._spread = indicators, variances("training", indicators).mean()
        series = fitted._time_scales(self._sequences)
        values = np.vstack([stacked(series), stacked(self._sequences).mean(axis=0)])
        self.inputs, self.first = _inputs(fitted, values), warmup
        self._linear = fitted.feature_map_.span.centred(values)[:, : None if model.linear else 0]
        self._lengths = np.reshape([len(rows) for rows in series], (-1, len(indicators)))
        self._starts = self._lengths.cumsum().reshape(self._lengths.shape) - self._lengths
        self._weights = {
            n: _pooling_weights(n, model.pooling, model.delays) for n in np.unique(self._lengths)
        }
        self._count = min(_SEQUENCES, int(np.sum(~self._held)))
        return self.score(model)

    def score(self, model: Any) -> float:
        """Return a model's held-out NMSE on its own backend, with sampled shots."""
        early, late = (
            [self._sequences[index].values for index in np.flatnonzero(self._held == held)]
            for held in (False, True)
        )
        chances = clone(model).fit(early, self._labels[~self._held]).predict_proba(late)
        return float(np.mean((chances - self._indicators[self._held]) ** 2) / self._spread)

    def draw(self, rng: np.random.Generator) -> Batch:
        """Return some of the training sequences."""
        return self._batch(rng.choice(np.flatnonzero(~self._held), self._count, replace=False))

    def batches(self, held_out: bool) -> Iterator[Batch]:
        """Yield the training or the held-out sequences, evenly subsampled if many."""
        return map(self._batch, _groups(np.flatnonzero(self._held == held_out), self._count, -1))

    def _batch(self, chosen: np.ndarray) -> Batch:
        """Return each sequence as one segment, in which its scales follow each other.

        Each scale is preceded by rows of the mean input, which prepare the model's initial state.
        """
        rows, pooling = [], []
        for starts, lengths in zip(self._starts, self._lengths, strict=True):
            steps = np.arange(-self.first, lengths.max())[:, None]
            inside = (steps >= 0) & (steps < lengths[chosen])
            rows.append(np.where(inside, starts[chosen] + steps, len(self.inputs) - 1))
            weights = [
                np.pad(self._weights[n], ((0, 0), (self.first, lengths.max() - n)))
                for n in lengths[chosen]
            ]
            pooling.append(weights)
        joined = np.dstack([scipy.linalg.block_diag(*own) for own in zip(*pooling, strict=True)])
        every = np.vstack(rows)
        linear = np.einsum("ksb,sbc->bkc", joined, self._linear[every])
        linear = linear.reshape(len(chosen), linear[0].size)
        targets = self._indicators[chosen] / math.sqrt(self._spread)
        return Batch(every, targets, 1.0 * (chosen >= 0), linear, joined[:, self.first :])


def _pooling_weights(length: int, pooling: str, delays: int) -> RealArray:
    """Return the weights of a series' rows in each pooled feature, but extremes and quartiles."""
    kept = POOLINGS[pooling] // (2 if pooling == "shape" else 1)
    earlier = (np.maximum(np.arange(length) - lag, 0) for lag in range(delays))
    pooled = (pool(np.eye(length)[rows], pooling).reshape(-1, length) for rows in earlier)
    return np.vstack([weights[:kept] for weights in pooled])


def _inputs(fitted: Any, values: RealArray) -> RealArray:
    (only,) = fitted.feature_map_.reservoirs
    return np.asarray(only.reservoir.check_inputs(only.inputs(values)))


def _groups(items: np.ndarray, size: int, filler: int) -> np.ndarray:
    """Return evenly spaced items in a few groups of ``size``, padded with ``filler``."""
    items = items[np.linspace(0, len(items) - 1, min(len(items), _CHECKED * size)).astype(int)]
    return np.pad(items, (0, -len(items) % size), constant_values=filler).reshape(-1, size)
