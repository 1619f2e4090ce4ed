"""A fitted estimator fed as the rows arrive."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from .._checks import as_floats
from .._typing import RealArray
from .bank import States
from .base import ReservoirEstimator
from .rows import read_rows


class RowStream:
    """Keeps the reservoir's state between rows. An estimator's ``stream()`` makes it.

    It gives what ``transform`` or ``predict`` would give for all its rows at once. Rows are taken
    as consecutive, whatever their dates. It can be copied and pickled, is unaffected by a later
    fit of the estimator, and stays as it was after an error.
    """

    def __init__(
        self,
        estimator: ReservoirEstimator,
        states: States,
        read: Callable[[RealArray, RealArray], RealArray] | None = None,
    ) -> None:
        self._estimator, self._read = estimator, read
        self._stepper = estimator.bank_.stepper([states])
        self._channels = estimator.n_features_in_

    @property
    def states(self) -> States:
        """The present state of each reservoir."""
        return self._stepper.states[0]

    def step(self, row: Any) -> Any:
        """Take one row of shape ``(channels,)``, or a number, and return its output."""
        if isinstance(row, pd.Series) and hasattr(self._estimator, "feature_names_in_"):
            row = row.to_frame().T.reset_index(drop=True)
        if isinstance(row, pd.DataFrame):
            row = read_rows(self._estimator, row).values
        plain = isinstance(row, float) or (type(row) is np.ndarray and row.dtype == np.float64)
        values = np.array(row if plain else as_floats("row", row), ndmin=2, copy=None)
        if values.shape != (1, self._channels):
            raise ValueError(
                f"row must hold {self._channels} channels for one step, got shape "
                f"{np.shape(row)}. Pass several rows to run()."
            )
        if not all(map(math.isfinite, values[0].tolist())):
            raise ValueError(f"row has NaN or infinity: {values[0]}. Fill the gap and step again.")
        features = self._stepper(values)
        return (features if self._read is None else self._read(values, features))[0]

    def run(self, X: Any) -> RealArray:
        """Take rows of shape ``(steps, channels)``, much faster than one by one."""
        values, bank = read_rows(self._estimator, X).values, self._estimator.bank_
        features, states = bank.run(values, self.states)
        self._stepper = bank.stepper([states])
        return features if self._read is None else self._read(values, features)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._estimator, self.states, self._read)
