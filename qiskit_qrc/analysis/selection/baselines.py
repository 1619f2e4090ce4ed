"""Classical models, tuned on the rows before the test rows."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

from ..._resources import require_memory
from ..._typing import RealArray
from ...estimators.forecasting.loop import lagged
from ...readout.ridge import Sums, fit_readout
from .search import evaluate, search
from .splits import Splits
from .task import Task

_LAGS = (1, 2, 3, 4, 6, 8, 12, 16, 20, 24, 32, 48, 64)
_MOST_MONOMIALS = 600
#: The longest lead at which targets are recognised as later inputs.
_LONGEST_LEAD = 1000
_NETWORKS = {
    "spectral_radius": [0.3, 0.6, 0.8, 0.9, 1.0, 1.2],
    "leak_rate": [0.1, 0.3, 0.6, 1.0],
    "input_scaling": [0.01, 0.03, 0.1, 0.3, 1.0],
    "bias": [0.0, 0.3, 1.0],
}


@dataclass(frozen=True, eq=False)
class Outcome:
    """A model's output on the test rows, its number of features, and its settings in words."""

    predictions: RealArray
    features: int | None
    settings: str


@dataclass(frozen=True, eq=False)
class Baselines:
    """The classical models of one task.

    Attributes:
        task: All the rows.
        fitted: The number of first rows to tune and fit on.
        first: The first test row.
        splits: The validation blocks within the fitted rows.
        present: If the targets are later inputs, the input channel of each; otherwise ``None``.
    """

    task: Task
    fitted: int
    first: int
    splits: Splits
    present: list[int] | None

    @classmethod
    def of(cls, task: Task, fitted: int, first: int, validation: Any, splits: int) -> "Baselines":
        """Return the baselines for a split of ``task``."""
        blocks = Splits.of(task.targets[:fitted], task.used[:fitted], validation, splits)
        return cls(task, fitted, first, blocks, _present_channels(task))

    def persistence(self) -> Outcome:
        """Predict no change."""
        if self.present is None:
            previous = self.task.targets[self.first - 1 : -1]
            return Outcome(previous, 0, "the previous target, which no other model sees")
        return Outcome(self.task.inputs[self.first :, self.present], 0, "the last known value")

    def lag_ridge(self, degrees: tuple[int, ...], n_jobs: int | None) -> Outcome:
        """Fit a ridge on all monomials of the last rows, up to one of ``degrees``."""
        channels = self.task.inputs.shape[1]
        most = _MOST_MONOMIALS if max(degrees) > 1 else 4 * _MOST_MONOMIALS
        points = [
            {"lags": lags, "degree": degree, "changes": changes}
            for changes in self._changes
            for degree in degrees
            for lags in _LAGS
            if (lags, degree) == (1, degrees[0])
            or (lags <= self.washout + 1 and math.comb(lags * channels + degree, degree) <= most)
        ]
        fixed = {"baselines": self, "build": _monomials}
        return self._best(evaluate(_score, points, fixed=fixed, n_jobs=n_jobs), _monomials)

    def network(self, units: int, trials: int, seed: int, n_jobs: int | None) -> Outcome:
        """Tune reservoirpy's echo state network. Its readout also sees the present input."""
        space: dict[str, Any] = {"units": [units], **_NETWORKS}
        space |= {"changes": self._changes, "seed": [seed]}
        fixed = {"baselines": self, "build": _network_states}
        table = search(_score, space, trials, fixed=fixed, n_jobs=n_jobs)
        return self._best(table, _network_states, units)

    def columns(
        self, build: Callable[..., RealArray], settings: Mapping[str, Any], end: int | None
    ) -> tuple[RealArray, RealArray]:
        """Return the features of the rows up to ``end``, and what they are to predict."""
        inputs, targets = self.task.inputs[:end], self.task.targets[:end]
        options = dict(settings)
        if options.pop("changes"):
            targets, inputs = targets - inputs[:, self.present], inputs.copy()
            levels = inputs[:, self.present]
            inputs[:, self.present] = np.diff(levels, axis=0, prepend=levels[:1])
        scaled = StandardScaler().fit(inputs[: self.fitted]).transform(inputs)
        # scikit-learn may be configured to return a DataFrame.
        return build(np.asarray(scaled), **options), targets

    def blocks(self, features: RealArray, targets: RealArray) -> list[Sums]:
        """Return the sums of the validation blocks, after the washout."""
        used = self.task.used & (np.arange(len(self.task.used)) >= self.washout)
        return self.splits.blocks(features, targets, used)

    def _best(
        self, table: pd.DataFrame, build: Callable[..., RealArray], count: int | None = None
    ) -> Outcome:
        best = table.iloc[int(table["nmse"].argmin())]
        features, targets = self.columns(build, best["settings"], None)
        blocks = self.blocks(features, targets)
        readout = fit_readout(blocks, best["ridge"])
        later = features[self.first :]
        removed = (self.task.targets - targets)[self.first :]
        settings = best["settings"] | {"ridge": float(f"{best['ridge']:.1g}")}
        return Outcome(
            readout.predict(later[:, :0], later) + removed,
            count or features.shape[1],
            ", ".join(f"{name}={value}" for name, value in settings.items() if value is not False),
        )

    @property
    def washout(self) -> int:
        """The first rows, which are left out of every fit."""
        return min(100, self.splits.ends[1] // 5)

    @property
    def _changes(self) -> list[bool]:
        """Whether to try differencing, which removes a trend. It applies only to forecasts."""
        return [False] if self.present is None else [False, True]


def _score(
    settings: Mapping[str, Any], baselines: Baselines, build: Callable[..., RealArray]
) -> dict[str, float]:
    columns = baselines.columns(build, settings, baselines.fitted)
    return baselines.splits.best_penalty(baselines.blocks(*columns))


def _present_channels(task: Task) -> list[int] | None:
    """Return for each target the input channel that it is a later value of, if all have one."""
    count = task.targets.shape[1]
    if task.horizon:
        return list(range(count // task.horizon)) * task.horizon
    channels = [_leading_channel(task.inputs, target) for target in task.targets.T]
    return None if None in channels else [int(each or 0) for each in channels]


def _leading_channel(inputs: RealArray, target: RealArray) -> int | None:
    slack = 1e-4 * target.std()
    longest = min(_LONGEST_LEAD, len(target) // 2)
    for lead, channel in np.argwhere(np.abs(inputs[1 : longest + 1] - target[0]) <= slack):
        if np.abs(inputs[lead + 1 :, channel] - target[: -lead - 1]).max() <= slack:
            return int(channel)
    return None


def _monomials(inputs: RealArray, lags: int, degree: int) -> RealArray:
    count = math.comb(lags * inputs.shape[1] + degree, degree)
    _require(len(inputs), count)
    past = lagged(np.pad(inputs, ((lags - 1, 0), (0, 0))), lags)
    return np.asarray(PolynomialFeatures(degree, include_bias=False).fit_transform(past))


def _network_states(
    inputs: RealArray,
    units: int,
    spectral_radius: float,
    leak_rate: float,
    input_scaling: float,
    bias: float,
    seed: int,
) -> RealArray:
    from reservoirpy.nodes import Reservoir

    _require(len(inputs), units)
    rng = np.random.default_rng(seed)
    network = Reservoir(
        units,
        lr=leak_rate,
        sr=spectral_radius,
        rc_connectivity=min(1.0, max(0.1, 10 / units)),
        Win=input_scaling * rng.uniform(-1, 1, (units, inputs.shape[1])),
        bias=bias * rng.uniform(-1, 1, units),
        seed=seed,
    )
    return np.hstack([inputs, network.run(inputs)])


def _require(rows: int, features: int) -> None:
    job = f"A baseline with {features} features on {rows} rows"
    require_memory(16 * features * (rows + 6 * features), job, "Use fewer rows or channels.")
