"""Evaluate a function over a grid of parameters and random seeds."""

import copy
import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from numbers import Integral, Number
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import ParameterGrid
from sklearn.utils.parallel import delayed

from ..._checks import check_integer
from ..._resources import progress_bar
from ...backends.moments import ConvergenceError, NoStationaryStateError, PrecisionError
from ...backends.threads import one_thread
from .fingerprint import changed_configuration, fingerprint, library_versions
from .store import FAILURE, Failure, Outcome, Rows, Store, tidy_table
from .workers import inside_sweep, parallel_map

_Errors = tuple[type[Exception], ...]


def sweep(
    function: Callable[..., Any],
    grid: Mapping[str, Any] | Sequence[Mapping[str, Any]],
    *,
    fixed: Mapping[str, Any] | None = None,
    draws: int | None = None,
    n_jobs: int | None = None,
    folder: str | os.PathLike[str] | None = None,
    allow_missing: bool | type[Exception] | Sequence[type[Exception]] = False,
) -> pd.DataFrame:
    """Call ``function(**point, **fixed)`` at each point of a grid, and tabulate the results.

    Each call gets its own copy of the arguments, one BLAS thread and the caller's scikit-learn
    configuration, so the table is bit-for-bit the same for any ``n_jobs``.

    Args:
        function: Returns a number (the column ``value``), a dict (one row), or a list of dicts or
            a ``DataFrame`` (several rows). It should take all its randomness from ``seed``.
        grid: A dict of lists, or a list of such dicts, as for scikit-learn's ``ParameterGrid``.
        fixed: Arguments passed at every point. They are not columns.
        draws: Repeat each point with ``seed`` in ``range(draws)``.
        n_jobs: The number of workers; -1 is one per core. ``None`` is one, unless an enclosing
            ``joblib.parallel_config`` sets it. That also selects the backend, such as Dask.
        folder: Where each finished point is saved. A later sweep reuses it only if the point, the
            fixed arguments, the function's code and all that it refers to, the library versions
            and scikit-learn's configuration are unchanged. Files that the function reads are not
            checked, so pass data in ``fixed``. :func:`read_sweep` loads a folder.
        allow_missing: Exceptions to record in the table instead of raising: a class, a list of
            classes, or ``True`` for ``NoStationaryStateError``, ``ConvergenceError`` and
            ``PrecisionError``.

    Returns:
        The grid's columns, then the results. Rows are in ``ParameterGrid``'s order, with the draws
        of a point together. With ``allow_missing``, the column ``failure`` comes between the two:
        a failed point has one row, with its error there and NaN results.

    Examples:
        >>> from qiskit_qrc import analysis
        >>> analysis.sweep(lambda x, seed: x + seed, {"x": [10, 20]}, draws=2)
            x  seed  value
        0  10     0     10
        1  10     1     11
        2  20     0     20
        3  20     1     21
    """
    if not callable(function):
        raise ValueError(f"function must be callable, got {function!r:.80}.")
    if not isinstance(fixed, Mapping | None):
        raise ValueError(f"fixed must be a dict of arguments, got {fixed!r:.80}.")
    if not isinstance(n_jobs, Integral | None) or n_jobs == 0:
        raise ValueError(f"n_jobs must be a number of workers, -1 or None, got {n_jobs!r}.")
    fixed = dict(fixed or {})
    points = _points(grid, draws)
    names = list(dict.fromkeys(name for point in points for name in point))
    if twice := [name for name in names if name in fixed]:
        raise ValueError(f"{twice} is both swept and fixed. Give each argument once.")

    allowed = _allowed_errors(allow_missing)
    if allowed and FAILURE in names:
        raise ValueError(f"allow_missing adds the column {FAILURE!r}. Rename it in the grid.")

    results: dict[int, Outcome] = {}
    if folder is not None:
        shared = library_versions(), function, dict(sorted(fixed.items()))
        settings = fingerprint((*shared, *changed_configuration()))
        keys = [fingerprint((settings, sorted(point.items()))) for point in points]
        store = Store(folder)
        kinds = [kind.__name__ for kind in allowed]
        for index, key in enumerate(keys):
            stored = store.load(key)
            # A failure that this sweep does not allow is run again, and so raises its error.
            if stored is not None and (not isinstance(stored, Failure) or stored.kind in kinds):
                results[index] = _check_names(stored, allowed)
    tasks = [
        delayed(_evaluate)(index, function, point, fixed, allowed)
        for index, point in enumerate(points)
        if index not in results
    ]
    # Each task sets the warning filters, and overlapping threads may not restore them.
    with warnings.catch_warnings(), one_thread(), progress_bar(len(tasks), "sweep", "point") as bar:
        # Results are stored here, so workers on other machines need no shared disk.
        for index, outcome in parallel_map(n_jobs)(tasks):
            results[index] = _check_names(outcome, allowed)
            if folder is not None:
                store.save(keys[index], outcome, settings[:8], index, points[index])
            bar.update()
    return tidy_table([(point, results[i]) for i, point in enumerate(points)], bool(allowed))


def _allowed_errors(allow_missing: Any) -> _Errors:
    if isinstance(allow_missing, bool | np.bool_):
        return (NoStationaryStateError, ConvergenceError, PrecisionError) if allow_missing else ()
    kinds = tuple(allow_missing) if isinstance(allow_missing, list | tuple) else (allow_missing,)
    if not all(isinstance(kind, type) and Exception in kind.__mro__[1:] for kind in kinds):
        raise ValueError(
            "allow_missing must be True, False or classes of error narrower than Exception, which "
            f"would hide bugs, got {allow_missing!r:.80}."
        )
    return kinds


def _check_names(outcome: Outcome, allowed: _Errors) -> Outcome:
    if allowed and not isinstance(outcome, Failure) and any(FAILURE in row for row in outcome):
        raise ValueError(f"allow_missing adds the column {FAILURE!r}. Rename it in the result.")
    return outcome


def _points(grid: Any, draws: int | None) -> list[dict[str, Any]]:
    parts = [grid] if isinstance(grid, Mapping) else grid
    try:
        points = [
            {name: point[name] for name in part} for part in parts for point in ParameterGrid(part)
        ]
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"grid must be a dict of lists such as {{'g': [0, 0.2]}}, or a list of them: {error}"
        ) from None
    if not points:
        raise ValueError("grid is an empty list. For random draws alone, pass {}.")
    if draws is None:
        return points
    if any("seed" in point for point in points):
        raise ValueError("draws= sweeps seed, and grid has it too. Give one of them.")
    seeds = range(check_integer("draws", draws))
    return [{**point, "seed": seed} for point in points for seed in seeds]


def _evaluate(
    index: int,
    function: Callable[..., Any],
    point: dict[str, Any],
    fixed: dict[str, Any],
    allowed: _Errors,
) -> tuple[int, Outcome]:
    token = inside_sweep.set(True)
    try:
        arguments = copy.deepcopy({**point, **fixed})
        try:
            with one_thread():
                result = function(**arguments)
        except allowed as error:
            kind = next(kind for kind in allowed if isinstance(error, kind))
            return index, Failure(kind.__name__, f"{type(error).__name__}: {error}")
        rows = _rows(result)
        for row in rows:
            for name in row.keys() & point.keys():
                if not np.array_equal(row.pop(name), point[name]):
                    raise ValueError(f"The result's {name!r} would hide the grid's. Rename it.")
    except Exception as error:
        error.add_note(f"At the sweep's point {point!r:.200}")
        raise
    finally:
        inside_sweep.reset(token)
    return index, rows


def _rows(result: Any) -> Rows:
    if isinstance(result, pd.DataFrame):
        result = result.reset_index(drop=not any(result.index.names)).to_dict("records")
    elif isinstance(result, Mapping | pd.Series):
        result = [dict(result)]
    elif isinstance(result, Number | np.bool_) or getattr(result, "shape", None) == ():
        result = [{"value": np.asarray(result).item()}]
    if not isinstance(result, list) or not all(isinstance(row, Mapping) for row in result):
        raise ValueError(
            "A sweep's function must return a number, a dict, a list of dicts or a DataFrame, "
            f"got {result!r:.80}."
        )
    plain = (np.number, np.bool_, np.str_)
    return [
        {name: value.item() if isinstance(value, plain) else value for name, value in row.items()}
        for row in result
    ]
