"""A sweep's finished points, as one JSON file each."""

import hashlib
import json
import os
import uuid
from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

Rows: TypeAlias = list[dict[Any, Any]]

FORMAT_VERSION = 1

_DECODERS: dict[str, Callable[[Any], Any]] = {
    "dict": dict,
    "tuple": tuple,
    "complex": lambda parts: complex(*parts),
    "array": lambda parts: np.array(parts[2], dtype=parts[0]).reshape(parts[1]),
    "time": lambda parts: _timestamp(*parts),
    "missing": lambda name: pd.NaT if name == "NaT" else pd.NA,
}


class Store:
    """A folder of results under their settings' fingerprints. A file is whole or absent."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        if not isinstance(folder, str | os.PathLike):
            raise ValueError(f"folder must be a path or None, got {folder!r:.80}.")
        self._folder = Path(folder).expanduser()
        if self._folder.is_file():
            raise ValueError(f"folder must be a folder, and {self._folder} is a file.")
        self._folder.mkdir(parents=True, exist_ok=True)

    def load(self, key: str) -> Rows | None:
        """Return the rows that are stored under ``key``, if any."""
        path = self._folder / f"{key}.json"
        if not path.exists():
            return None
        try:
            record = json.loads(path.read_bytes())
            version = record["version"]
            if version == FORMAT_VERSION and record["checksum"] == _checksum(key, record["rows"]):
                return list(_decode(record["rows"]))
        except (ValueError, KeyError, TypeError):
            version = FORMAT_VERSION
        if version != FORMAT_VERSION:
            raise ValueError(
                f"{path} has format version {version!r}, not {FORMAT_VERSION}. Upgrade qiskit-qrc, "
                "or use another folder."
            )
        raise ValueError(f"{path} is damaged. Delete it, and the sweep computes that point again.")

    def save(self, key: str, rows: Rows) -> None:
        """Store ``rows`` under ``key``."""
        encoded = _encode(rows)
        record = {"version": FORMAT_VERSION, "checksum": _checksum(key, encoded), "rows": encoded}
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


def _checksum(key: str, encoded: Any) -> str:
    return hashlib.sha256(json.dumps([key, encoded]).encode()).hexdigest()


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
        f"of them, got {type(value).__name__}."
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
