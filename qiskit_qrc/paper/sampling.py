"""Test scores from finite series, for Figs. 1(b), 1(c) and S2."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.linear_model import Ridge
from sklearn.metrics import r2_score

import qiskit_qrc as qrc
from qiskit_qrc import analysis
from qiskit_qrc.targets import Target

_WASHOUT = 500
_HISTORIES = 2


def sampled_performance(
    reservoir: qrc.Reservoir, targets: Sequence[Target], length: int, ridge: float, seed: int
) -> Any:
    """Return each target's ``1 - NMSE`` on a test series, averaged over two histories.

    The training and the test series each have ``length`` rows after a washout of their own.
    """
    series = list(np.random.default_rng([seed, length]).random((2 * _HISTORIES, _WASHOUT + length)))
    blocks = [
        (result.features[_WASHOUT:], np.column_stack([y(inputs) for y in targets])[_WASHOUT:])
        for inputs, result in zip(
            series, qrc.DirectBackend().run_batch(reservoir, series), strict=True
        )
    ]
    scores = [
        r2_score(y, Ridge(ridge * length).fit(*train).predict(X), multioutput="raw_values")
        for train, (X, y) in zip(blocks[::2], blocks[1::2], strict=True)
    ]
    return np.mean(scores, axis=0)


def delay_scores(
    reservoir: qrc.Reservoir, max_lag: int, length: int, ridge: float, seed: int
) -> pd.DataFrame:
    """Return the sampled ``performance`` on ``u_(k-lag)``, for each ``lag`` from 1."""
    lags = range(1, max_lag + 1)
    delays = [qrc.targets.delay(lag) for lag in lags]
    scores = sampled_performance(reservoir, delays, length, ridge, seed)
    return pd.DataFrame({"lag": lags, "performance": scores})


def bootstrap_by(draws: pd.DataFrame, column: str, value: str) -> pd.DataFrame:
    """Return the mean of ``value`` at each ``column``, resampling the draws jointly."""
    wide = draws.pivot(index="seed", columns=column, values=value)
    mean, low, high = analysis.bootstrap_interval(wide)
    return pd.DataFrame({column: wide.columns, "mean": mean, "low": low, "high": high})
