"""A step as real matrices on the memory's coordinates (Eqs. S80 and S89)."""

from typing import Any

import numpy as np
from qiskit.exceptions import QiskitError
from qiskit.quantum_info import SuperOp

from ..._typing import ComplexArray, DeviceArray
from ...reservoirs import Reservoir
from ..arrays import Device
from ..dense_readout import pauli_entries


def local_channel(noise: Any) -> ComplexArray:
    """Return ``T`` with ``noise(ρ)[i, j] = Σ T[i, j, k, l] ρ[k, l]``, for a one-qubit channel."""
    try:
        channel = SuperOp(
            noise.to_quantumchannel() if hasattr(noise, "to_quantumchannel") else noise
        )
    except (QiskitError, TypeError, ValueError):
        channel = None
    if channel is None or isinstance(noise, np.ndarray | list) or channel.dim != (2, 2):
        raise ValueError(
            "noise must be a one-qubit channel, such as Aer's depolarizing_error(0.01, 1) or a "
            f"qiskit.quantum_info.Kraus, got {noise!r:.80}."
        )
    if not channel.is_cptp():
        raise ValueError("noise must be completely positive and preserve the trace.")
    # Qiskit stacks the columns of a density matrix.
    return np.asarray(channel.data.reshape(2, 2, 2, 2).transpose(1, 0, 3, 2))


def apply_locally(channel: ComplexArray, matrices: DeviceArray, xp: Any) -> DeviceArray:
    """Apply a one-qubit map to every qubit of matrices of shape ``(n, n, batch)``."""
    size, _, batch = matrices.shape
    tensor = xp.asarray(channel)
    for qubit in range(size.bit_length() - 1):
        low = 2**qubit
        split = xp.reshape(matrices, (size // low // 2, 2, size // 2, 2, low * batch))
        mapped = xp.tensordot(tensor, split, axes=((2, 3), (1, 3)))
        matrices = xp.permute_dims(mapped, (2, 0, 3, 1, 4))
    return xp.reshape(matrices, (size, size, batch))


def memory_map(
    unitary: ComplexArray, part: ComplexArray, noise: ComplexArray | None, device: Device
) -> DeviceArray:
    """Return the ``D² × D²`` matrix of ``σ → Tr_A[U (σ ⊗ part) U†]``, followed by the noise."""
    xp, inputs = device.xp, len(part)
    size = len(unitary) // inputs
    blocks = unitary.reshape(size, inputs, size, inputs).transpose(0, 2, 1, 3)
    left = xp.asarray((blocks @ part).reshape(size, 1, size, -1))
    right = xp.asarray(blocks.conj().reshape(1, size, size, -1))
    images = left @ right.mT  # images[i, j, k, l] is entry (i, j) of the image of |k><l|
    if noise is not None:
        images = apply_locally(noise, xp.reshape(images, (size, size, -1)), xp)
        images = xp.reshape(images, (size,) * 4)
    return xp.reshape(xp.real(images) - xp.imag(images).mT, (size**2, size**2))


def readout_maps(
    reservoir: Reservoir,
    unitaries: list[ComplexArray],
    basis: ComplexArray,
    noise: ComplexArray | None,
    device: Device,
) -> DeviceArray:
    """Return ``W[a]``, which takes ``σ`` to each node's Pauli strings in ``σ ⊗ basis[a]``."""
    xp, inputs = device.xp, basis.shape[1]
    full = len(unitaries[0])
    size = full // inputs
    columns, entries = pauli_entries(reservoir.readout().paulis)
    parts = xp.asarray(basis)
    rows = []
    for unitary in map(xp.asarray, unitaries):
        # In groups, so that thousands of strings need no more memory than their rows do.
        for first in range(0, len(columns), 64):
            places, values = columns[first : first + 64], entries[first : first + 64]
            strings = np.zeros((full, full, len(places)), dtype=complex)
            strings[np.arange(full), places, np.arange(len(places))[:, None]] = values
            observables = xp.asarray(strings)
            if noise is not None:
                observables = apply_locally(noise.conj().transpose(2, 3, 0, 1), observables, xp)
            turned = xp.conj(unitary).mT @ xp.permute_dims(observables, (2, 0, 1)) @ unitary
            split = xp.reshape(turned, (-1, size, inputs, size, inputs))
            reduced = xp.tensordot(parts, split, axes=((1, 2), (4, 2)))
            rows.append(xp.real(reduced) - xp.imag(reduced))
    return xp.reshape(xp.concat(rows, axis=1), (len(basis), -1, size**2))
