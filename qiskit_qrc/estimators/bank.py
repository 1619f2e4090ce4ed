"""One reservoir or several side by side, whose features are joined."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from .._typing import RealArray
from ..backends import ReservoirState
from .drive import Drive, fork
from .rows import Rows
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
    def of(cls, drives: dict[str, Drive]) -> "Bank":
        """Join untrained drives, so that they share their rows but not their shot noise."""
        first, *others = drives.values()
        for index, drive in enumerate(others):
            start = fork(drive.start, index + 1)
            others[index] = replace(drive, training=first.training, start=start, end=start)
        return cls((first, *others), tuple(drives))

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

    def outliers(self, values: RealArray, *, warn: bool = False) -> NDArray[np.bool_]:
        """Return, for each row, whether it holds an outlier that lies beyond :attr:`span`."""
        return self.drives[0].input_map.outliers(values, warn=warn)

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
        return self.drives[0].split(features)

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
        self._maps = [drive.input_map for drive in drives]
        # Saturated inputs can always be encoded, and checking them would cost a tenth of a step.
        self._steps = [
            stream.step if input_map.input_range is None else stream._step
            for stream, input_map in zip(self._streams, self._maps, strict=True)
        ]

    @property
    def states(self) -> list[States]:
        """The states of each series."""
        return list(zip(*(stream.states for stream in self._streams), strict=True))

    def __call__(self, values: RealArray) -> RealArray:
        """Return features ``(series, features)`` for finite rows ``(series, channels)``."""
        pairs = zip(self._steps, self._maps, strict=True)
        return join([step(input_map(values)) for step, input_map in pairs])


def join(features: Sequence[RealArray]) -> RealArray:
    """Put features side by side, without a copy if there is one reservoir."""
    return features[0] if len(features) == 1 else np.concatenate(features, axis=1)


def forks(states: States, branch: int) -> States:
    """Return the same states with shot noise of their own."""
    return tuple(fork(state, branch) for state in states)
