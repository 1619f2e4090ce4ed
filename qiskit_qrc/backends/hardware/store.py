"""A folder with a record of each job and its raw outcomes: JSON and NumPy arrays, no pickle."""

import hashlib
import json
import os
import shutil
import tempfile
import weakref
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import IO, Any, Literal

import numpy as np
from filelock import FileLock, Timeout
from numpy.typing import NDArray

from .errors import StoreError
from .identity import digest

#: Stores of every released format must stay readable; docs/hardware-reference.md describes it.
FORMAT = 3
#: Earlier formats lack the last fields of ``JobRecord``, and are read with the fields' defaults.
_READABLE = (1, 2, FORMAT)
#: An upper bound on the size of an outcomes file, excluding the bits themselves.
_HEADER_BYTES = 4096
Bits = NDArray[np.uint8]


@dataclass(frozen=True)
class JobRecord:
    """The stored record of one job, from ``HardwareBackend.jobs``.

    Attributes:
        number: Its position in the store, from 1.
        status: ``"submitting"`` from just before it is sent until its id is known, then
            ``"submitted"``, then ``"done"``. An ``"unsent"`` job never reached the service, and a
            ``"discarded"`` one was passed to ``HardwareBackend.discard``.
        job_id: The id that the service gave it.
        tag: A unique tag, by which it is found if the id was never received.
        device: The device's name.
        simulated: Whether the device is a local simulator.
        qpu_seconds: The estimate, or the actual charge once ``charged`` is true. A session's whole
            time is recorded on its first job, and its other jobs have 0.
        qubits: The device qubit for each reservoir qubit, part by part and then copy by copy.
        experiment: A hash of the reservoir, the device, the shots and the options.
        rows: The keys of its rows, grouped by circuit length.
        circuits: The circuits for each row: virtual nodes times settings, summed over rounds.
        calibrated: Whether it ends with readout calibration circuits.
        charged: Whether ``qpu_seconds`` is the service's final figure.
        limit_seconds: Its maximum charge, if it was given a time limit.
        session_id: The session whose time is recorded on this job, if any.
        shots: The shots of each circuit, or 0 in a record of format 1.
        bits: The classical bits of one row. 0 means one for each qubit.
        rounds: The number of groups of parts that use the chip one after another. Each has two
            calibration circuits.
        streamed: For each group in ``rows``, the rows that one circuit gives. Empty if rewound.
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
    limit_seconds: float | None = None
    session_id: str | None = field(default=None, repr=False)
    shots: int = field(default=0, repr=False)
    bits: int = field(default=0, repr=False)
    rounds: int = field(default=1, repr=False)
    streamed: list[int] = field(default_factory=list, repr=False)

    @property
    def held_seconds(self) -> float:
        """The seconds of the budget that are reserved for it until its charge is known."""
        return 0.0 if self.charged or self.status == "unsent" else self.limit_seconds or 0.0

    @property
    def bytes_per_shot(self) -> int:
        """The bytes into which one shot's bits are packed."""
        return -(-(self.bits or len(self.qubits)) // 8)

    @property
    def name(self) -> str:
        """The id, or the tag until there is one."""
        return self.job_id or self.tag

    @property
    def is_live(self) -> bool:
        """Whether its rows count as stored or queued, so that no other job may measure them."""
        if self.simulated:  # an interrupted simulation costs nothing to repeat
            return self.status == "done"
        return self.status in ("submitting", "submitted", "done")


class Scratch:
    """A temporary folder that is deleted when this object is garbage-collected."""

    def __init__(self) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="qrc-"))
        weakref.finalize(self, shutil.rmtree, self.folder, ignore_errors=True)


class Store:
    """Reads and writes one folder. Records are changed only while :meth:`lock` is held."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    @contextmanager
    def lock(self, name: str = "store", timeout: float = -1) -> Iterator[None]:
        """Hold a lock between processes. It is released if its process is killed."""
        with ExitStack() as held:
            with self._writing():
                (self.folder / "locks").mkdir(parents=True, exist_ok=True)
                held.enter_context(FileLock(self.folder / "locks" / f"{name}.lock", timeout))
            yield

    def __len__(self) -> int:
        """Return the number of jobs: the highest number in a file name."""
        stems = [path.stem.removeprefix("job-") for path in self.folder.glob("job-*")]
        return max((int(stem) for stem in stems if stem.isdecimal()), default=0)

    def records(self) -> list[JobRecord]:
        """Return every job of the store, oldest first."""
        return [self.record(number) for number in range(1, len(self) + 1)]

    def record(self, number: int) -> JobRecord:
        """Return one job's record."""
        path = self._path(number, "json")
        try:
            content = json.loads(path.read_text())
            if content["format"] not in _READABLE:
                raise StoreError(
                    f"{path} has store format {content['format']!r}, and this version of "
                    f"qiskit-qrc reads formats up to {FORMAT}. Use the version that wrote it."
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
        with self._writing():  # without it, losing the newest record would leave no trace
            self._path(record.number, "mark").touch()
        return record

    def has_outcomes(self, record: JobRecord) -> bool:
        """Whether the job's outcomes are on disk."""
        return self._path(record.number, "npz").exists()

    @contextmanager
    def reserve_space(self, record: JobRecord) -> Iterator[None]:
        """Reserve disk space for a job's outcomes: a private job can be downloaded only once."""
        circuits = (
            sum(map(len, record.rows)) * record.circuits + 2 * record.rounds * record.calibrated
        )
        partial = _partial(self._path(record.number, "npz"))
        try:
            with self._writing():
                size = circuits * record.shots * record.bytes_per_shot
                partial.write_bytes(bytes(size + _HEADER_BYTES))
            yield
        finally:
            with self._writing():
                partial.unlink(missing_ok=True)

    def write_outcomes(self, record: JobRecord, outcomes: Bits, calibration: Bits) -> None:
        """Save packed bits: ``(rows, circuits, shots, bytes)`` and ``(2 rounds, shots, bytes)``."""
        arrays: dict[str, Any] = {"format": FORMAT, "tag": record.tag}
        for part, bits in (("outcomes", outcomes), ("calibration", calibration)):
            arrays |= {part: bits, f"{part}_checksum": _checksum(bits)}
        self._replace(self._path(record.number, "npz"), lambda file: np.savez(file, **arrays))

    def outcomes(self, record: JobRecord, part: str = "outcomes") -> Bits:
        """Return the job's ``"outcomes"`` or its ``"calibration"``."""
        path = self._path(record.number, "npz")
        try:
            with path.open("rb") as file, np.load(file, allow_pickle=False) as arrays:
                if arrays["format"] not in _READABLE or arrays["tag"] != record.tag:
                    raise ValueError("it belongs to another job")
                bits = np.asarray(arrays[part])
                if arrays[f"{part}_checksum"] != _checksum(bits):
                    raise ValueError("its checksum does not match")
                return bits
        except MemoryError:
            raise
        except Exception as error:  # zipfile and NumPy raise many types for damaged files
            again = "simulates the job" if record.simulated else f"downloads job {record.name}"
            raise StoreError(
                f"{path} is damaged ({error}). Move that file away, and the next run {again} again "
                "at no cost."
            ) from None

    def _path(self, number: int, suffix: str) -> Path:
        return self.folder / f"job-{number:06}.{suffix}"

    def _replace(self, path: Path, write: Callable[[IO[bytes]], object]) -> None:
        partial = _partial(path)
        with self._writing():
            try:
                partial.touch()
                with partial.open("r+b") as file:  # overwrite the reserved space, if any
                    write(file)
                    file.truncate()
                    file.flush()
                    os.fsync(file.fileno())
                partial.replace(path)
            finally:
                partial.unlink(missing_ok=True)
        # Sync the folder so that the rename survives a power cut. Not every system supports it.
        with suppress(OSError), ExitStack() as opened:
            folder = os.open(self.folder, os.O_RDONLY)
            opened.callback(os.close, folder)
            os.fsync(folder)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except Timeout:
            raise
        except OSError as error:
            raise StoreError(
                f"The store {self.folder} cannot be written ({error}). Make it a folder with room "
                "and permission to write, then make the same call again: it submits nothing twice."
            ) from None


def _partial(path: Path) -> Path:
    return path.with_name(f".{path.name}.partial")


def _checksum(bits: Bits) -> str:
    shape = ",".join(map(str, bits.shape))
    checksum = hashlib.sha256(f"{bits.dtype}:{shape}:".encode())
    checksum.update(bits.reshape(-1).data)
    return checksum.hexdigest()
