"""A folder with a record of each job and its raw outcomes: JSON and NumPy arrays, no pickle."""

import json
import os
import shutil
import tempfile
import weakref
import zipfile
import zlib
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import IO, Any, Literal

import numpy as np
from filelock import FileLock
from numpy.typing import NDArray

from .errors import StoreError
from .identity import digest

FORMAT = 1
Bits = NDArray[np.uint8]


@dataclass(frozen=True)
class JobRecord:
    """What a store knows of one job.

    Attributes:
        number: Its place in the store, from 1.
        status: ``"submitting"`` from just before it is sent until its id is known, then
            ``"submitted"``, then ``"done"``. ``"unsent"`` never reached the service.
        job_id: The service's id.
        tag: The tag by which the service finds it if the id was never received.
        device: The device's name.
        simulated: Whether the device is a local simulator.
        qpu_seconds: The estimate, until the service reports what it charged.
        qubits: The device's qubit for each of the reservoir's.
        experiment: Names the reservoir, the device, the shots and the options.
        rows: The names of its windows, in groups of one length.
        circuits: The circuits of each window: virtual nodes times settings.
        calibrated: Whether it ends with the two circuits that calibrate the readout.
        charged: Whether ``qpu_seconds`` is the service's final figure.
    """

    number: int
    status: Literal["submitting", "submitted", "done", "unsent", "discarded"]
    job_id: str | None
    tag: str
    device: str
    simulated: bool
    qpu_seconds: float
    qubits: list[int]
    experiment: str = field(repr=False)
    rows: list[list[str]] = field(repr=False)
    circuits: int = field(repr=False)
    calibrated: bool = field(repr=False)
    charged: bool = False

    @property
    def name(self) -> str:
        """The id, or the tag until there is one."""
        return self.job_id or self.tag

    @property
    def is_live(self) -> bool:
        """Whether its rows count as ordered, so that no other job may measure them."""
        if self.simulated:  # an interrupted simulation costs nothing to repeat
            return self.status == "done"
        return self.status in ("submitting", "submitted", "done")


class Scratch:
    """A temporary folder that lasts as long as anything refers to this."""

    def __init__(self) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="qrc-"))
        weakref.finalize(self, shutil.rmtree, self.folder, ignore_errors=True)


class Store:
    """Reads and writes one folder. Records are changed only while :meth:`lock` is held."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def lock(self, name: str = "store", timeout: float = -1) -> FileLock:
        """Return a lock that other processes respect, and that a killed process gives up."""
        try:
            (self.folder / "locks").mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise StoreError(f"store must be a folder that can be written: {error}") from None
        return FileLock(self.folder / "locks" / f"{name}.lock", timeout=timeout)

    def records(self) -> list[JobRecord]:
        """Return every job of the store, oldest first."""
        stems = [path.stem.removeprefix("job-") for path in self.folder.glob("job-*")]
        count = max((int(stem) for stem in stems if stem.isdecimal()), default=0)
        return [self.record(number) for number in range(1, count + 1)]

    def record(self, number: int) -> JobRecord:
        """Return one job's record."""
        path = self._path(number, "json")
        try:
            content = json.loads(path.read_text())
            if content["format"] != FORMAT:
                raise StoreError(
                    f"{path} has store format {content['format']!r}, and this version of "
                    f"qiskit-qrc reads format {FORMAT}. Use the version that wrote it."
                )
            if content["checksum"] != digest(content["job"]) or content["job"]["number"] != number:
                raise ValueError("its checksum does not match")
            return JobRecord(**content["job"])
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise StoreError(
                f"{path} is missing or damaged ({error}). It records work that may have been paid "
                "for, so nothing was submitted. Restore it from a backup, or use a new store= to "
                "pay again."
            ) from None

    def write(self, record: JobRecord) -> JobRecord:
        """Put a record on disk, and return it."""
        job = asdict(record)
        text = json.dumps({"format": FORMAT, "checksum": digest(job), "job": job})
        self._replace(self._path(record.number, "json"), lambda file: file.write(text.encode()))
        return record

    def has_outcomes(self, record: JobRecord) -> bool:
        """Whether the job's outcomes have arrived."""
        return self._path(record.number, "npz").exists()

    def write_outcomes(self, record: JobRecord, outcomes: Bits, calibration: Bits) -> None:
        """Keep packed bits: ``(rows, circuits, shots, bytes)`` and ``(2, shots, bytes)``."""
        arrays: dict[str, Any] = {"outcomes": outcomes, "calibration": calibration}
        self._replace(
            self._path(record.number, "npz"),
            lambda file: np.savez(file, format=FORMAT, tag=record.tag, **arrays),
        )

    def outcomes(self, record: JobRecord, part: str = "outcomes") -> Bits:
        """Return the job's ``"outcomes"`` or its ``"calibration"``."""
        path = self._path(record.number, "npz")
        try:
            with path.open("rb") as file, np.load(file, allow_pickle=False) as arrays:
                if (arrays["format"], arrays["tag"]) != (FORMAT, record.tag):
                    raise ValueError("it belongs to another job")
                return np.asarray(arrays[part])
        except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile, zlib.error) as error:
            again = "simulates the job" if record.simulated else f"downloads job {record.name}"
            raise StoreError(
                f"{path} is damaged ({error}). Nothing was submitted. Move that file away, and the "
                f"next run {again} again at no cost."
            ) from None

    def _path(self, number: int, suffix: str) -> Path:
        return self.folder / f"job-{number:06}.{suffix}"

    def _replace(self, path: Path, write: Callable[[IO[bytes]], object]) -> None:
        partial = path.with_name(f".{path.name}.partial")
        with partial.open("wb") as file:
            write(file)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
