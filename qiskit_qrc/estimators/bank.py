"""One reservoir or several side by side, whose features are joined."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np
from sklearn.pipeline import FeatureUnion

from .._typing import RealArray
from ..backends import ReservoirState, resolve_backend
from .dates import Calendar
from .drive import Drive, fork
from .rows import Rows, split
from .scaling import Span

#: A state for each reservoir of a bank.
States: TypeAlias = tuple[ReservoirState, ...]


@dataclass(frozen=True, eq=False)
class Bank:
    """Drives that all see the same rows. Like them it never changes.

    Attributes:
        drives: A drive for each reservoir.
        names: What stands before the names of each one's features.
    """

    drives: tuple[Drive, ...]
    names: tuple[str, ...]

    @classmethod
    def prepare(
        cls,
        data: Rows | list[Rows],
        reservoir: Any,
        backend: Any,
        input_range: Any,
        sample: Rows | None = None,
        window: int | None = None,
    ) -> "Bank":
        """Fit the scaling to one series or several, or to ``sample``. No training row is run.

        A ``window`` replaces that of every backend.
        """
        lengths = None if isinstance(data, Rows) else tuple(map(len, data))
        rows = data if isinstance(data, Rows) else Rows(np.vstack([part.values for part in data]))
        branches = _branches(reservoir, backend, input_range)
        drives: list[Drive] = []
        for index, (own_reservoir, own_backend, own_range) in enumerate(branches.values()):
            if window is not None:
                own_backend = resolve_backend(own_backend).set_params(window=window)
            drive = Drive.prepare(sample or rows, own_reservoir, own_backend, own_range)
            if sample is not None:
                calendar = None if rows.dates is None else Calendar.of("X", rows.dates)
                drive = replace(drive, training=rows.values.copy(), calendar=calendar)
            start = fork(drive.start, index)
            training = (drives[0] if drives else drive).training
            drives.append(
                replace(drive, training=training, start=start, end=start, lengths=lengths)
            )
        return cls(tuple(drives), tuple(branches))

    @property
    def span(self) -> Span:
        """The training range of each channel."""
        return self.drives[0].input_map.span

    @property
    def start(self) -> States:
        """The states in which the training series began."""
        return tuple(drive.start for drive in self.drives)

    @property
    def end(self) -> States:
        """The states after the training series."""
        return tuple(drive.end for drive in self.drives)

    @property
    def feature_names(self) -> list[str]:
        """The name of each feature."""
        pairs = zip(self.names, self.drives, strict=True)
        return [prefix + name for prefix, drive in pairs for name in drive.reservoir.feature_names]

    def washout(self) -> int:
        """Return the longest of the reservoirs' washouts."""
        return max(drive.washout() for drive in self.drives)

    def excess(self, values: RealArray) -> RealArray:
        """Return how far each row lies in saturation, as a share of the training range."""
        return np.asarray(np.max([drive.input_map.excess(values) for drive in self.drives], axis=0))

    def train(self) -> tuple["Bank", RealArray]:
        """Run the training rows. Return the bank that continues them, and their features."""
        return self._trained(drive.train() for drive in self.drives)

    def extend(self, rows: Rows) -> tuple["Bank", RealArray]:
        """Run further training rows, as :meth:`train` does the first."""
        return self._trained(drive.extend(rows) for drive in self.drives)

    def with_new_noise(self) -> "Bank":
        """Return the bank whose further rows do not repeat the shot noise of its last batch."""
        drives = tuple(replace(drive, end=fork(drive.end, 1)) for drive in self.drives)
        return replace(self, drives=drives)

    def features(self, rows: Rows, history: Rows | None = None) -> RealArray:
        """Return a row of features for each row."""
        return join([drive.features(rows, history) for drive in self.drives])

    def batch_features(
        self, series: Sequence[Rows], histories: Sequence[Rows | None] | None = None
    ) -> list[RealArray]:
        """Return the features of each series, from a fresh start or after its history."""
        if histories is None:
            values = [rows.values for rows in series]
            by_drive = [drive.batch_features(values) for drive in self.drives]
            return [join(parts) for parts in zip(*by_drive, strict=True)]
        return [
            self.run(rows.values, forks(self.states_after(history, rows), index))[0]
            for index, (rows, history) in enumerate(zip(series, histories, strict=True))
        ]

    def states_after(self, history: Rows | None, rows: Rows | None = None) -> States:
        """Return the states that ``history`` leads to; ``rows`` must then follow it."""
        empty = Rows(self.drives[0].training[:0])
        history, rows = history or empty, rows or empty
        return tuple(drive.state_before(rows, history) for drive in self.drives)

    def run(self, values: RealArray, states: States) -> tuple[RealArray, States]:
        """Return the features of rows that meet the reservoirs in ``states``, and the next ones."""
        pairs = zip(self.drives, states, strict=True)
        features, ends = zip(*(drive.run(values, state) for drive, state in pairs), strict=True)
        return join(features), ends

    def features_at(self, values: RealArray, rows: np.ndarray, states: States) -> RealArray:
        """Return the features of some rising rows. Under rewinding the others are not run."""
        if len(rows) > rows[-1] or any(drive.backend.window is None for drive in self.drives):
            return np.asarray(self.run(values[: rows[-1] + 1], states)[0][rows])
        starts = []
        for begin, end in pairwise([0, *rows]):
            states = self.advance(states, values[begin:end])
            starts.append(states)
        return self.stepper(starts)(values[rows])

    def advance(self, states: States, values: RealArray) -> States:
        """Return the states after some rows. Under rewinding this runs nothing."""
        pairs = zip(self.drives, states, strict=True)
        return tuple(drive.advance(state, values) for drive, state in pairs)

    def stepper(self, states: Sequence[States]) -> "Stepper":
        """Return a stepper for one series from each of ``states``."""
        return Stepper(self.drives, states)

    def split(self, features: RealArray) -> list[RealArray]:
        """Cut the training features into those of each training series."""
        return split(features, self.drives[0].lengths or [len(features)])

    def _trained(self, outcomes: Iterable[tuple[Drive, RealArray]]) -> tuple["Bank", RealArray]:
        drives, features = zip(*outcomes, strict=True)
        return replace(self, drives=drives), join(features)


class Stepper:
    """Takes several series through a bank, one row of each at a time."""

    def __init__(self, drives: Sequence[Drive], states: Sequence[States]) -> None:
        self._streams = [
            drive.backend.stream(drive.reservoir, starts)
            for drive, starts in zip(drives, zip(*states, strict=True), strict=True)
        ]
        self._maps: list[Callable[[RealArray], RealArray]] = [drive.input_map for drive in drives]

    @property
    def states(self) -> list[States]:
        """The states of each series."""
        return list(zip(*(stream.states for stream in self._streams), strict=True))

    def __call__(self, values: RealArray) -> RealArray:
        """Return features ``(series, features)`` for the next rows ``(series, channels)``."""
        pairs = zip(self._streams, self._maps, strict=True)
        return join([stream.step(input_map(values)) for stream, input_map in pairs])


def join(features: Sequence[RealArray]) -> RealArray:
    """Put features side by side, without a copy if there is one reservoir."""
    return features[0] if len(features) == 1 else np.concatenate(features, axis=1)


def forks(states: States, branch: int) -> States:
    """Return the same states with shot noise of their own."""
    return tuple(fork(state, branch) for state in states)


def _branches(reservoir: Any, backend: Any, input_range: Any) -> dict[str, tuple[Any, Any, Any]]:
    """Return the reservoir, backend and input range of each branch, under its features' prefix."""
    if isinstance(reservoir, list | tuple) and len(reservoir) == 1:
        reservoir = reservoir[0]
    if isinstance(reservoir, list | tuple) and reservoir:
        return {f"r{i}__": (each, backend, input_range) for i, each in enumerate(reservoir)}
    if not isinstance(reservoir, FeatureUnion):
        return {"": (reservoir, backend, input_range)}

    from .transformer import ReservoirTransformer

    members = {name: each for name, each in reservoir.transformer_list if each != "drop"}
    plain = members and all(isinstance(each, ReservoirTransformer) for each in members.values())
    if not plain or reservoir.transformer_weights:
        raise ValueError(
            "A FeatureUnion given as reservoir must hold only ReservoirTransformers, without "
            "weights. Put any other union in a Pipeline before a linear model."
        )
    unset = ReservoirTransformer()
    if backend != unset.backend or not np.array_equal(input_range, np.array(unset.input_range)):
        raise ValueError(
            "The transformers of a FeatureUnion have their own backend and input_range. Set them "
            "there, or pass a list of reservoirs, which share the estimator's."
        )
    return {
        f"{name}__{prefix}": settings
        for name, each in members.items()
        for prefix, settings in _branches(each.reservoir, each.backend, each.input_range).items()
    }
