"""The dense kernel: one step on the memory alone, in real coordinates.

A Hermitian matrix ``A`` is held as the real matrix ``Re A - Im A``. The map keeps inner products,
and is undone by ``(1 + i) A = R + i Rᵀ``. So the coordinates of ``K σ K†`` are the real part of
``K (R + i Rᵀ) K†``, and the second product needs only half of its multiplications: a step with one
input qubit costs 24 D³ flops, against 128 D³ on the whole state.
"""

import threading
from typing import Any, cast

import numpy as np

from .._typing import ComplexArray, DeviceArray, RealArray
from .arrays import Device

_recent_kernels = threading.local()


def to_coordinates(matrices: RealArray | ComplexArray) -> RealArray:
    """Return the real coordinates of Hermitian matrices."""
    return matrices.real - matrices.imag


def from_coordinates(coordinates: RealArray) -> ComplexArray:
    """Return the Hermitian matrices with these real coordinates."""
    return np.asarray(coordinates * (0.5 - 0.5j) + coordinates.mT * (0.5 + 0.5j))


class DenseKernel:
    """Applies a unitary to a batch of states ``memory ⊗ |ψ><ψ|``.

    It owns its scratch arrays, since fresh ones cost as much in page faults as the products do.
    So each thread makes its own.

    Args:
        columns: The unitary, as :func:`input_columns` arranges it.
        batch: The number of states in each call.
        device: Where the arrays live.
        trace_out: Whether to return the next memories ``(batch, D, D)``, or the states of all the
            qubits ``(batch, d, d)``.
    """

    def __init__(
        self, columns: DeviceArray, batch: int, device: Device, *, trace_out: bool = True
    ) -> None:
        xp, self._matmul = device.xp, device.matmul
        _, full, size = columns.shape

        def real(array: DeviceArray, *shape: int) -> DeviceArray:
            return xp.reshape(device.view(array, device.real), shape, copy=False)

        # U (1 ⊗ |ψ>): the Kraus matrices, interleaved row by row.
        self._kraus = xp.empty((batch, full, size), dtype=device.complex)
        self._product = xp.empty_like(self._kraus)
        self._lifted = xp.empty((batch, size, size), dtype=device.complex)
        self._pairs = real(self._lifted, batch, size, size, 2)
        flat = xp.reshape(columns, (columns.shape[0], -1))
        self._complex_mix = flat, xp.reshape(self._kraus, (batch, -1), copy=False)
        self._real_mix = real(flat, flat.shape[0], -1), real(self._kraus, batch, -1)
        self._real = device.real
        # With D rows the sum runs over the Kraus matrices too, which traces out the input qubits.
        rows = size if trace_out else full
        self._left = real(self._product, batch, rows, -1)
        self._right = real(self._kraus, batch, rows, -1).mT

    def __call__(self, memories: DeviceArray, states: DeviceArray, out: DeviceArray) -> None:
        """Write the result for memories ``(batch, D, D)`` and input states ``(batch, d / D)``."""
        self._matmul(states, *(self._real_mix if states.dtype == self._real else self._complex_mix))
        self._pairs[..., 0] = memories
        self._pairs[..., 1] = memories.mT
        self._matmul(self._kraus, self._lifted, self._product)
        self._matmul(self._left, self._right, out)


def reused_kernel(
    columns: DeviceArray, batch: int, device: Device, *, trace_out: bool = True
) -> DenseKernel:
    """Return a kernel for this thread. Small ones are kept: making one costs as much as a step."""
    kept: dict[Any, Any] = vars(_recent_kernels)
    key = id(columns), batch, trace_out
    if key not in kept:
        kernel = DenseKernel(columns, batch, device, trace_out=trace_out)
        if batch * columns.size > 2**16:
            return kernel
        if len(kept) >= 16:
            kept.clear()
        kept[key] = kernel, columns  # the columns stay alive, so no other array gets their id
    return cast(DenseKernel, kept[key][0])


def input_columns(unitary: ComplexArray, dimension: int, device: Device) -> DeviceArray:
    """Return ``U (1 ⊗ |c>)`` for each basis state ``c`` of the input qubits: ``(d / D, d, D)``."""
    columns = unitary.reshape(len(unitary), dimension, -1).transpose(2, 0, 1)
    return device.put(columns)
