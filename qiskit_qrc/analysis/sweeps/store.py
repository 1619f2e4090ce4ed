"""A sweep's finished points, as one JSON file each."""

import hashlib
import json
import os
import uuid
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from .fingerprint import KEY_LENGTH

Rows: TypeAlias = list[dict[Any, Any]]

FORMAT_VERSION = 3
#: The column with a failed point's error. It comes between the grid's columns and the results.
FAILURE = "failure"

_DECODERS: dict[str, Callable[[Any], Any]] = {
    "dict": dict,
    "tuple": tuple,
    "complex": lambda parts: complex(*parts),
    "array": lambda parts: np.array(parts[2], dtype=parts[0]).reshape(parts[1]),
    "time": lambda parts: _timestamp(*parts),
    "missing": lambda name: pd.NaT if name == "NaT" else pd.NA,
}


class Failure(NamedTuple):
    """A failed point: the name of the allowed exception class, and the error message."""

    kind: str
    reason: str


Outcome: TypeAlias = Rows | Failure


class Store:
    """A folder with one file per result, named by its hash and written atomically."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        if not isinstance(folder, str | os.PathLike):
            raise ValueError(f"folder must be a path or None, got {folder!r:.80}.")
        self._folder = Path(folder).expanduser()
        if self._folder.is_file():
            raise ValueError(f"folder must be a folder, and {self._folder} is a file.")
        self._folder.mkdir(parents=True, exist_ok=True)

    def load(self, key: str) -> Outcome | None:
        """Return the rows or the failure that is stored under ``key``, if any."""
        path = self._folder / f"{key}.json"
        return _read(path).outcome if path.exists() else None

    def save(
        self, key: str, outcome: Outcome, sweep: str, place: int, point: dict[str, Any]
    ) -> None:
        """Save ``outcome`` under ``key``, with the sweep's name and the point."""
        origin = [sweep, place, {"dict": [[name, _label(value)] for name, value in point.items()]}]
        rows, failure = ([], list(outcome)) if isinstance(outcome, Failure) else (outcome, None)
        contents = {"rows": _encode(rows), "origin": origin, "failure": failure}
        record = {"version": FORMAT_VERSION, "checksum": _checksum(key, contents), **contents}
        partial = self._folder / f".{uuid.uuid4().hex}.partial"
        try:
            with partial.open("w") as file:
                json.dump(record, file)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(self._folder / f"{key}.json")
        except OSError as error:
            raise OSError(
                error.errno,
                f"A point could not be stored in {self._folder}: {error.strerror}. Earlier points "
                "are kept, and the sweep resumes from them once the folder can be written.",
            ) from error
        finally:
            partial.unlink(missing_ok=True)


def read_sweep(folder: str | os.PathLike[str]) -> pd.DataFrame:
    """Load every result in a sweep's folder, whichever version of the library saved it.

    Nothing is computed, so this also works on a sweep that is unfinished or still running.

    Args:
        folder: The ``folder`` that was given to :func:`sweep`.

    Returns:
        The grid's columns, ``failure`` if any point failed, and the results. A grid value such as
        a reservoir appears as its ``repr``. The index, ``sweep``, identifies the function, fixed
        arguments and versions. Format 1 files have no grid columns, and are indexed by file name.

    Examples:
        >>> import tempfile
        >>> from qiskit_qrc import analysis
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     _ = analysis.sweep(lambda x: x**2, {"x": [2, 3]}, folder=folder)
        ...     analysis.read_sweep(folder)["value"].tolist()
        [4, 9]
    """
    if not isinstance(folder, str | os.PathLike) or not Path(folder).expanduser().is_dir():
        raise ValueError(f"folder must be the folder of a sweep, got {folder!r:.80}.")
    files = sorted(Path(folder).expanduser().glob("[0-9a-f]" * KEY_LENGTH + ".json"))
    stored = sorted(map(_read, files), key=lambda each: (each.sweep, each.place))
    index = pd.Index([each.sweep for each in stored for _ in _rows(each.outcome)], name="sweep")
    failures = any(isinstance(each.outcome, Failure) for each in stored)
    return tidy_table([(each.point, each.outcome) for each in stored], failures).set_axis(index)


def tidy_table(results: list[tuple[dict[str, Any], Outcome]], failures: bool) -> pd.DataFrame:
    """Return the points' columns, ``failure`` if there may be ``failures``, and the results."""
    table = [{**point, **row} for point, outcome in results for row in _rows(outcome)]
    names = [name for point, _ in results for name in point] + [FAILURE] * failures
    columns = dict.fromkeys([*names, *(name for row in table for name in row)])
    if failures and all(isinstance(outcome, Failure) for _, outcome in results):
        columns["value"] = None  # every point failed, so the result columns are unknown
    return pd.DataFrame(table, columns=list(columns))


def _rows(outcome: Outcome) -> Rows:
    return [{FAILURE: outcome.reason}] if isinstance(outcome, Failure) else outcome


class _Stored(NamedTuple):
    """A file's contents: the outcome, the sweep's name, and the point's index and values."""

    outcome: Outcome
    sweep: str
    place: int
    point: dict[str, Any]


def _read(path: Path) -> _Stored:
    version, known = FORMAT_VERSION, range(1, FORMAT_VERSION + 1)
    with suppress(ValueError, KeyError, TypeError, AttributeError):
        record = json.loads(path.read_bytes())
        version = record.pop("version")
        if version in known and record.pop("checksum") == _checksum(path.stem, record):
            sweep, place, point = _decode(record["origin"]) if version > 1 else (path.stem, 0, {})
            failure = record["failure"] if version > 2 else None
            outcome = Failure(*failure) if failure else _decode(record["rows"])
            return _Stored(outcome, sweep, place, point)
    if version not in known:
        raise ValueError(
            f"{path} has format version {version!r}, and this qiskit-qrc reads up to "
            f"{FORMAT_VERSION}. Upgrade it, or use another folder."
        )
    raise ValueError(f"{path} is damaged. Delete it, and the sweep computes that point again.")


def _checksum(key: str, contents: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps([key, *contents.values()]).encode()).hexdigest()


def _label(value: Any) -> Any:
    try:
        return _encode(value)
    except ValueError:
        return repr(value)


def _encode(value: Any) -> Any:
    """Return JSON in which each object is ``{kind: contents}``, so that types come back."""
    if isinstance(value, np.number | np.bool_):
        value = value.item()
    elif isinstance(value, datetime | np.datetime64):
        value = pd.Timestamp(value)
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, list):
        return [_encode(item) for item in value]
    if isinstance(value, dict):
        return {"dict": [_encode(list(item)) for item in value.items()]}
    if isinstance(value, tuple):
        return {"tuple": _encode(list(value))}
    if isinstance(value, complex):
        return {"complex": [value.real, value.imag]}
    if (
        isinstance(value, np.ndarray)
        and value.dtype.kind in "biufcU"
        and not np.ma.is_masked(value)
    ):
        return {"array": [value.dtype.str, list(value.shape), _encode(value.ravel().tolist())]}
    if isinstance(value, pd.Timestamp):
        return {"time": [value.isoformat(), value.tz and str(value.tz), value.unit]}
    if value is pd.NA or value is pd.NaT:
        return {"missing": str(value)}
    raise ValueError(
        "With folder=, results must be numbers, text, timestamps, plain arrays, or lists and dicts "
        f"of them, got {type(value).__name__}. Return the numbers that rebuild it, such as a "
        "design's parameters, or leave out folder=."
    )


def _timestamp(text: str, zone: str | None, unit: Any) -> pd.Timestamp:
    try:
        return pd.Timestamp(text, tz=zone).as_unit(unit)
    except (KeyError, ValueError):  # a zone that has no standard name keeps its offset
        return pd.Timestamp(text).as_unit(unit)


def _decode(value: Any) -> Any:
    if isinstance(value, dict):
        ((kind, contents),) = value.items()
        return _DECODERS[kind](_decode(contents))
    return [_decode(item) for item in value] if isinstance(value, list) else value
