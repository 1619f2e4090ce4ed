"""Convert measured bits to features and their standard errors."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import repeat
from typing import Any

import numpy as np
import scipy.sparse

from ..._resources import require_memory
from ..._typing import RealArray
from ...reservoirs import Observables, Reservoir
from ..device import Setting, measurement_settings
from ..device.chip import REGISTER, Slot, slots_of
from ..parts import Division
from ..state import ReservoirResult
from .errors import EmptyResultError
from .store import Bits, JobRecord, Store

#: Up to this many qubits, shots are counted into a histogram first.
_HISTOGRAM_BITS = 8
#: The maximum number of Pauli-string values in memory at once.
_SCRATCH = 2**22


@dataclass(frozen=True, eq=False)
class HardwareResult(ReservoirResult):
    """The features from ``HardwareBackend.run``, with their standard errors and job ids.

    Attributes:
        standard_errors: The shot noise of each feature, with the shape of ``features``. It
            includes the calibration's noise if the readout was corrected, but not the bias from
            gate noise.
        job_ids: The jobs that measured the rows.

    Examples:
        >>> import qiskit_qrc as qrc
        >>> from qiskit_ibm_runtime.fake_provider import FakeManilaV2
        >>> hardware = qrc.HardwareBackend(FakeManilaV2(), shots=400, seed=0)
        >>> result = hardware.run(qrc.StreamingReservoir(2, 1, layers=2), [0.2, 0.7])
        >>> result.standard_errors.shape, bool(result.standard_errors.max() < 0.06)
        ((2, 1), True)
    """

    standard_errors: RealArray = field(repr=False)
    job_ids: tuple[str, ...] = field(repr=False)


@dataclass(frozen=True, eq=False)
class ReadoutCalibration:
    """Readout errors: a qubit with true value z = ±1 reports ``slope * z + offset`` on average.

    Attributes:
        noise: The variance of each qubit's calibrated mean for ``|0>`` and ``|1>``, as ``(2, N)``.
    """

    slopes: RealArray
    offsets: RealArray
    noise: RealArray | None = None

    @classmethod
    def calibrated(cls, bits: Bits, qubits: Sequence[int]) -> "ReadoutCalibration":
        """Estimate the errors from the outcomes of preparing all qubits in 0, then all in 1."""
        means = _signs(bits, len(qubits)).mean(axis=1)
        slopes, offsets = (means[0] - means[1]) / 2, means.mean(axis=0)
        if slopes.min() < 0.2:
            raise ValueError(
                f"Qubit {qubits[slopes.argmin()]} hardly tells 0 from 1, so its readout cannot be "
                "corrected. The outcomes are kept: read them with correct_readout=False, or "
                "choose other qubits=."
            )
        return cls(slopes, offsets, (1 - means**2) / bits.shape[1])


def read_field(packed: Bits, bits: range) -> Bits:
    """Extract a range of bits as a packed array. As in Qiskit, bit 0 is in the last byte."""
    first, shift = divmod(bits.start, 8)
    size = -(-len(bits) // 8)
    own = packed[..., ::-1][..., first : first + size + 1]
    field = own[..., :size] >> shift
    if shift + len(bits) > 8 and shift:
        field[..., : own.shape[-1] - 1] |= own[..., 1:] << 8 - shift
    field[..., -1] &= 255 >> -len(bits) % 8
    return np.asarray(field[..., ::-1], dtype=np.uint8)


def write_field(packed: Bits, bits: range, values: np.ndarray) -> None:
    """Write integers into a range of bits, which must be 0 beforehand."""
    for place, bit in enumerate(bits):
        packed[..., -1 - bit // 8] |= (values >> place & 1).astype(np.uint8) << bit % 8


def extract_outcomes(record: JobRecord, result: Any) -> tuple[Bits, Bits]:
    """Return the outcomes and calibration in a Sampler result, or raise ``EmptyResultError``.

    A register holds the bits of all steps in time order. The overlap's steps come first, and are
    dropped.
    """
    count, width = record.circuits, record.bits or len(record.qubits)
    groups = list(zip(map(len, record.rows), record.streamed or repeat(1), strict=False))
    expected: list[Any] = [((rows // each,), each) for rows, each in groups for _ in range(count)]
    expected += [((), 1)] * 2 * record.rounds * record.calibrated
    try:
        arrays = [pub.data[REGISTER] for pub in result]
        shots = arrays[0].num_shots
    except (TypeError, KeyError, IndexError, AttributeError):
        raise EmptyResultError from None
    if len(arrays) != len(expected) or not all(
        (bits.shape, bits.num_shots) == (shape, shots or None) and bits.num_bits >= each * width
        for bits, (shape, each) in zip(arrays, expected, strict=True)
    ):
        raise EmptyResultError
    outcomes = np.empty((sum(map(len, record.rows)), count, shots, record.bytes_per_shot), np.uint8)
    first, pubs = 0, iter(arrays)
    for rows, each in groups:
        for circuit, bits in zip(range(count), pubs, strict=False):
            for row, start in enumerate(range(bits.num_bits - each * width, bits.num_bits, width)):
                field = read_field(bits.array, range(start, start + width))
                outcomes[first + row : first + rows : each, circuit] = field
        first += rows
    return outcomes, np.array([bits.array for bits in pubs], np.uint8)


def read_features(
    store: Store, records: Sequence[JobRecord], keys: list[str], division: Division, correct: bool
) -> tuple[RealArray, RealArray]:
    """Return the features of these rows and their standard errors, from finished jobs."""
    ends = np.cumsum([part.count_features() for part in division.parts])
    require_memory(40 * len(keys) * int(ends[-1]), f"{len(keys)} rows", "Read the series in parts.")
    features, variances = np.zeros((2, len(keys), ends[-1]))
    places = {key: place for place, key in enumerate(keys)}
    for record in records:
        found = np.array([places.get(key, -1) for group in record.rows for key in group], int)
        if not (found >= 0).any():
            continue
        bits, rows = store.outcomes(record), found[found >= 0]
        bits = bits if len(rows) == len(found) else bits[found >= 0]
        slots = slots_of(division.parts, record.qubits, bool(record.streamed))
        for part, slot, end in zip(division.parts, slots, ends, strict=True):
            readout = ReadoutCalibration(np.ones(len(slot.bits)), np.zeros(len(slot.bits)))
            if correct:
                source = next(r for r in [record, *records] if r.calibrated)
                pair = store.outcomes(source, "calibration")[2 * slot.round : 2 * slot.round + 2]
                readout = ReadoutCalibration.calibrated(read_field(pair, slot.bits), slot.qubits)
            columns = slice(end - part.count_features(), end)
            features[rows, columns], variances[rows, columns] = _read(bits, part, slot, readout)
    return division.join([features]), np.sqrt(division.join([variances]) / division.copies)


def _read(bits: Bits, part: Reservoir, slot: Slot, readout: ReadoutCalibration) -> RealArray:
    """Return one part's means and their variances, as ``(2, rows, features)``."""
    observables, width, nodes = part.readout(), len(slot.bits), int(part.virtual_nodes)
    settings = measurement_settings(observables.paulis)
    size = len(observables.paulis) * (1 if readout.noise is None else width)
    chunk = max(1, _SCRATCH // max(size, bits.shape[2] * (1 if width <= _HISTOGRAM_BITS else size)))
    found = np.empty((2, len(bits), nodes, len(observables)))
    for first in range(0, len(bits), chunk):
        rows = slice(first, first + chunk)
        own = read_field(bits[rows, slot.circuits.start : slot.circuits.stop], slot.bits)
        for node, some in enumerate(np.split(own, nodes, axis=1)):
            found[:, rows, node] = _estimate(some, settings, observables, readout)
    return found.reshape(2, len(bits), -1)


def _estimate(
    bits: Bits, settings: list[Setting], observables: Observables, readout: ReadoutCalibration
) -> tuple[RealArray, RealArray]:
    """Return means and their variances, for bits of shape ``(rows, settings, shots, bytes)``."""
    (rows, _, shots, _), width = bits.shape, len(readout.slopes)
    means, variances = np.zeros((2, rows, len(observables)))
    # Sensitivity of each observable to each qubit's calibrated offset and slope.
    by_offset = by_slope = np.zeros(())
    for index, setting in enumerate(settings):
        weights = observables.weights[:, setting.strings] @ scipy.sparse.diags_array(setting.signs)
        outcomes, shares = _histogram(bits[:, index], width)
        corrected = (_signs(outcomes, width) - readout.offsets) / readout.slopes
        # A step may measure its first qubits only.
        support = setting.supports.T[:width].astype(float)
        products = np.exp(np.log(np.abs(corrected)) @ support)
        products[((corrected < 0) @ support).astype(np.int32) & 1 == 1] *= -1
        # Strings of one setting share their shots, so observables are summed shot by shot.
        values = (weights @ products.T).T
        mean = shares @ values
        means += mean
        # The last term keeps the error from vanishing when all shots happen to agree.
        floor = 2 * (weights**2 @ setting.supports.any(axis=1)) / shots
        variances += (np.clip(shares @ values**2 - mean**2, 0, None) + floor) / max(shots - 1, 1)
        if readout.noise is not None:
            masks = [weights @ scipy.sparse.diags_array(on) for on in support]
            pairs = list(zip(masks, corrected.T, strict=True))
            whole = (shares @ products).T
            without = [mask @ (shares.multiply(1 / one) @ products).T for mask, one in pairs]
            by_offset = by_offset + np.array(without)
            by_slope = by_slope + np.array([mask @ whole for mask in masks])
    if readout.noise is not None:
        moves = np.array([by_offset + by_slope, by_offset - by_slope]) / 2
        variances += np.einsum("bq,bqor->ro", readout.noise / readout.slopes**2, moves**2)
    return means, variances


def _histogram(bits: Bits, width: int) -> tuple[Bits, scipy.sparse.csr_array]:
    """Return the outcomes, and their relative frequencies as ``(rows, outcomes)``."""
    rows, shots, size = bits.shape
    if width <= _HISTOGRAM_BITS:
        counts = np.array([np.bincount(row, minlength=2**width) for row in bits[..., 0]])
        return np.arange(2**width, dtype=np.uint8)[:, None], scipy.sparse.csr_array(counts / shots)
    shares = scipy.sparse.kron(scipy.sparse.eye_array(rows), np.full((1, shots), 1 / shots), "csr")
    return bits.reshape(-1, size), scipy.sparse.csr_array(shares)


def _signs(packed: Bits, width: int) -> RealArray:
    """Return ±1 for each qubit, from a ``BitArray``'s bytes."""
    return 1.0 - 2.0 * np.unpackbits(packed[..., ::-1], axis=-1, count=width, bitorder="little")
