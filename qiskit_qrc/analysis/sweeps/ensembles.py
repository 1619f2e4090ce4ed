"""Means and intervals over random draws, from the tidy tables that :func:`sweep` returns."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import stats

from ..._checks import as_floats, check_integer, check_real, name_rows
from ..._typing import RealArray
from .store import FAILURE


def mean_interval(
    table: pd.DataFrame, by: str | Sequence[str], value: str = "value", *, confidence: float = 0.95
) -> pd.DataFrame:
    """Return the mean of a column in each group, with its Student's t confidence interval.

    Args:
        table: The result of :func:`sweep`, or any table with one row per draw.
        by: The columns that define the groups.
        value: The column to average. NaN is an error, except at points recorded as failed.
        confidence: The confidence level.

    Returns:
        The ``by`` columns, ``mean``, ``standard_error``, ``low`` and ``high``. A group of one row
        has no interval. After ``allow_missing``, also the counts ``draws`` (used) and ``missing``.

    Examples:
        >>> from qiskit_qrc import analysis
        >>> table = analysis.sweep(lambda x, seed: x + seed, {"x": [10]}, draws=3)
        >>> analysis.mean_interval(table, "x").round(2)
            x  mean  standard_error   low   high
        0  10  11.0            0.58  8.52  13.48
    """
    keys = list(by) if pd.api.types.is_list_like(by) else [by]
    if not keys:
        raise ValueError("by is empty. Name the columns that form the groups.")
    if isinstance(value, list):
        raise ValueError(f"value must name one column, got {value!r:.80}. Call this once for each.")
    _check_columns(table, [*keys, value])
    values = as_floats(f"Column {value!r}", table[value])
    if len(rows := table.index[~np.isfinite(values) & ~_failed(table)]):
        raise ValueError(
            f"Column {value!r} has NaN or infinity in {name_rows(rows)}. A mean without the draws "
            "that failed is biased, so mend them, record them with sweep(allow_missing=...), or "
            "drop them yourself."
        )
    table = expand_failures(table, keys, value)
    groups = table[value].astype(float).groupby([table[k] for k in keys], sort=False, dropna=False)
    mean, error, count = groups.mean(), groups.sem(), groups.count()
    half = error * stats.t.isf((1 - _level(confidence)) / 2, count - 1)
    columns = {"mean": mean, "standard_error": error, "low": mean - half, "high": mean + half}
    if FAILURE in table:
        if clash := {"draws", "missing"}.intersection(keys):
            raise ValueError(f"The counts would hide the column {clash.pop()!r}. Rename it.")
        columns |= {"draws": count, "missing": groups.size() - count}
    return pd.DataFrame(columns).reset_index()


def expand_failures(table: pd.DataFrame, keys: Sequence[Any], value: Any) -> pd.DataFrame:
    """Repeat each point with no answer for all values of the ``keys`` that are results.

    A function that returns a row for each lag leaves one row, with no lag, where it fails. That
    draw is missing at every lag.
    """
    failed = _failed(table)
    if failed.all() or not failed.any():
        return table
    results = list(table)[list(table).index(FAILURE) + 1 :]
    unknown = [k for k in results if k in keys and k != value and table[k][failed].isna().all()]
    if not unknown:
        return table
    answers = table[~failed]
    levels = answers[unknown][~answers[unknown].map(str).duplicated()]
    return pd.concat(
        [answers, table[failed].drop(columns=unknown).merge(levels, how="cross")], ignore_index=True
    )


def _failed(table: pd.DataFrame) -> np.ndarray:
    """Return whether each row is a point with no answer."""
    if FAILURE not in table:
        return np.zeros(len(table), dtype=bool)
    return np.array([isinstance(reason, str) for reason in table[FAILURE]], dtype=bool)


def bootstrap_interval(
    draws: ArrayLike,
    statistic: Callable[[RealArray], Any] = np.asarray,
    *,
    resamples: int = 2000,
    confidence: float = 0.95,
    seed: int = 0,
) -> tuple[Any, Any, Any]:
    """Return ``(estimate, low, high)``: a function of the mean, and its bootstrap interval.

    Args:
        draws: An array with a row for each draw. Rows are resampled whole.
        statistic: Takes the mean row, and returns a number or an array. By default, the mean.
        resamples: The number of bootstrap replicates.
        confidence: The confidence level.
        seed: The seed for resampling.

    Examples:
        >>> from qiskit_qrc import analysis
        >>> mean, low, high = analysis.bootstrap_interval([1, 2, 3, 4], resamples=200)
        >>> print(mean, low < mean < high)
        2.5 True
    """
    if not callable(statistic):
        raise ValueError(f"statistic must be a function of the mean row, got {statistic!r:.80}.")
    estimate, result = _bootstrap(draws, statistic, resamples, confidence, seed)
    return estimate, *result.confidence_interval


def retention_ratios(table: pd.DataFrame, **options: Any) -> pd.DataFrame:
    """Return an ensemble's ``R_j = E‖Δ_j‖² / E‖Δ_(j-1)‖²`` with bootstrap intervals (Eq. S99).

    Args:
        table: :func:`paired_runs` or :func:`lag_influence` of each draw, with a column ``seed``.
        options: Those of :func:`bootstrap_interval`.

    Returns:
        The columns ``lag`` (which is ``j``), ``ratio``, ``low`` and ``high``.
    """
    lags, sums = _sums(table)
    ratio, low, high = bootstrap_interval(sums, _ratios, **options)
    return pd.DataFrame({"lag": lags, "ratio": ratio, "low": low, "high": high})


def decorrelation_error(
    table: pd.DataFrame, *, resamples: int = 10_000, confidence: float = 0.95, seed: int = 0
) -> tuple[float, float, float]:
    """Return ``(ε, low, high)`` for ``ε = max_j |R_j - q|`` (Eq. S100).

    ``R_j`` are the :func:`retention_ratios`, and ``q`` is the mean :func:`gue_retention`. The
    bootstrap interval holds for all lags simultaneously.

    Args:
        table: As for :func:`retention_ratios`, with each draw's ``gue_retention`` as a column.
        resamples: The number of bootstrap replicates.
        confidence: The confidence level.
        seed: The seed for resampling.
    """
    _, sums = _sums(table, "gue_retention")
    gaps, result = _bootstrap(
        sums, lambda mean: _ratios(mean) - mean[2], resamples, confidence, seed
    )
    largest = np.abs(result.bootstrap_distribution - gaps[:, None]).max(axis=0)
    error, radius = float(np.abs(gaps).max()), float(np.quantile(largest, confidence))
    return error, max(0.0, error - radius), error + radius


def _ratios(mean: RealArray) -> RealArray:
    """Return ``I_(j+1) / I_j``. It is 0 where ``I_j`` is 0."""
    return np.asarray(np.divide(mean[1], mean[0], out=np.zeros_like(mean[0]), where=mean[0] > 0))


def _sums(table: pd.DataFrame, *plain: str) -> tuple[Any, RealArray]:
    """Return the lags, and ``(draws, columns, lags)`` of ``I_j``, ``I_(j+1)`` and ``plain``."""
    _check_columns(table, ["seed", "lag", "influence", "retention", *plain])
    if (failed := _failed(table) & table["influence"].isna()).any():
        raise ValueError(
            f"{table['seed'][failed].nunique()} of {table['seed'].nunique()} draws have no answer; "
            f"the column {FAILURE!r} says why. A ratio without them is biased, so mend them, or "
            "drop them yourself."
        )
    if table.duplicated(["seed", "lag"]).any():
        raise ValueError("table has several rows for a seed and lag. Pass one ensemble at a time.")
    wide: Any = table.pivot(index="seed", columns="lag")
    columns = [wide["influence"], wide["influence"] * wide["retention"]]
    return wide["influence"].columns, np.stack([*columns, *(wide[name] for name in plain)], axis=1)


def _bootstrap(
    draws: Any, statistic: Callable[[RealArray], Any], resamples: int, confidence: float, seed: int
) -> tuple[Any, Any]:
    rows = as_floats("draws", draws)
    if rows.ndim == 0 or len(rows) < 2:
        raise ValueError("An interval needs at least two draws.")
    if missing := sum(not np.isfinite(row).all() for row in rows):
        raise ValueError(
            f"{missing} of {len(rows)} draws have missing values or infinity. An interval without "
            "them is biased, so mend them, or drop them yourself."
        )
    result = stats.bootstrap(
        (np.arange(len(rows)),),
        lambda chosen: statistic(rows[chosen.astype(int)].mean(axis=0)),
        n_resamples=check_integer("resamples", resamples),
        confidence_level=_level(confidence),
        vectorized=False,
        method="percentile",
        rng=check_integer("seed", seed, 0),
    )
    return statistic(rows.mean(axis=0)), result


def _level(confidence: float) -> float:
    if not 0 < check_real("confidence", confidence) < 1:
        raise ValueError(f"confidence must be between 0 and 1, got {confidence!r}.")
    return confidence


def _check_columns(table: pd.DataFrame, names: list[Any]) -> None:
    if not isinstance(table, pd.DataFrame):
        raise ValueError(f"table must be a DataFrame, got {type(table).__name__}.")
    if missing := [name for name in names if not isinstance(name, Hashable) or name not in table]:
        raise ValueError(f"table lacks the columns {missing}; it has {list(table)}.")
