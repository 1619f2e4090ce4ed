"""The dense kernel: one step on the memory alone, in real coordinates.

A Hermitian matrix ``A`` is held as the real matrix ``Re A - Im A``. The map keeps inner products,
and is undone by ``(1 + i) A = R + i Rᵀ``. So the coordinates of ``K σ K†`` are the real part of
``K (R + i Rᵀ) K†``, and the second product needs only half of its multiplications: a step with one
input qubit costs 24 D³ flops, against 128 D³ on the whole state. Large matrices are worth a few
more passes over memory, which arrange the same step in 20 D³.
"""

import threading
from collections.abc import Callable
from typing import Any, TypeAlias, cast

import numpy as np

from ..._typing import ComplexArray, DeviceArray
from ..arrays import CPU, Processor
from ..program import to_coordinates as to_coordinates

#: Called with memories, input states, and the array to write into.
Kernel: TypeAlias = Callable[[DeviceArray, DeviceArray, DeviceArray], None]

#: From this memory dimension on, a CPU is faster with :class:`SplitKernel`.
SPLIT_FROM = 128

_recent_kernels = threading.local()


def lift(coordinates: DeviceArray, device: Processor) -> DeviceArray:
    """Return ``R + i Rᵀ``, which is ``1 + i`` times the matrix with real coordinates ``R``."""
    pairs = device.xp.empty((*coordinates.shape, 2), dtype=device.real)
    pairs[..., 0] = coordinates
    pairs[..., 1] = coordinates.mT
    return device.view(pairs, device.complex)[..., 0]


def hermitian(coordinates: DeviceArray, device: Processor) -> DeviceArray:
    """Return the Hermitian matrices with these real coordinates, on the device."""
    return lift(coordinates, device) * (0.5 - 0.5j)


def from_coordinates(coordinates: DeviceArray, device: Processor = CPU) -> ComplexArray:
    """Return the Hermitian matrices with these real coordinates, on the host."""
    return np.asarray(device.to_host(hermitian(coordinates, device)), dtype=complex)


def odd_entries(dimension: int) -> np.ndarray:
    """Return, for each flattened entry of a matrix, whether it changes the fermion parity."""
    parity = np.bitwise_count(np.arange(dimension)) & 1
    return np.asarray(parity[:, None] != parity).ravel()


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
        self, columns: DeviceArray, batch: int, device: Processor, *, trace_out: bool = True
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


class SplitKernel:
    """The dense kernel for real input states, in five real products where it otherwise has six.

    With ``K = A + iB``, the next coordinates are ``Re T + Im Tᵀ`` for ``T = Σ K R K†``. ``AR`` and
    ``BR`` take two products, and Gauss's rule for complex numbers gives ``T`` in three more.

    Args:
        columns: The unitary, as :func:`input_columns` arranges it with ``split=True``.
        batch: The number of states in each call.
        device: Where the arrays live.
    """

    def __init__(self, columns: DeviceArray, batch: int, device: Processor) -> None:
        xp, self._device = device.xp, device
        inputs, _, _, size = columns.shape
        self._columns = xp.reshape(columns, (inputs, -1))
        # A, B and A - B; then AR, BR and their sum.
        self._right = xp.empty((batch, 3, size, inputs * size), dtype=device.real)
        self._left = xp.empty_like(self._right)
        self._mixed = xp.reshape(self._right[:, :2, ...], (batch, -1), copy=False)
        self._kraus, self._product = (
            xp.reshape(each[:, :2, ...], (batch, -1, size), copy=False)
            for each in (self._right, self._left)
        )
        # Rows of a power of two in length would evict each other from the cache when transposed.
        self._terms = xp.zeros((3, batch, size, size + 8), dtype=device.real)
        self._unpadded = xp.moveaxis(self._terms[..., :size], 0, 1)

    def __call__(self, memories: DeviceArray, states: DeviceArray, out: DeviceArray) -> None:
        """Write the next memories."""
        xp, write, left, right = self._device.xp, self._device.write, self._left, self._right
        write(xp.matmul, states, self._columns, self._mixed)
        write(xp.matmul, self._kraus, memories, self._product)
        write(xp.subtract, right[:, 0, ...], right[:, 1, ...], right[:, 2, ...])
        write(xp.add, left[:, 0, ...], left[:, 1, ...], left[:, 2, ...])
        write(xp.matmul, left, right.mT, self._unpadded)
        first, second, mixed = (self._terms[term, ...] for term in range(3))
        mixed -= first
        mixed += second
        first += second
        write(xp.add, self._unpadded[:, 0, ...], self._unpadded[:, 2, ...].mT, out)


def reused_kernel(
    columns: DeviceArray, batch: int, device: Processor, *, trace_out: bool = True
) -> Kernel:
    """Return a kernel for this thread. Small ones are kept: making one costs as much as a step."""
    kept: dict[Any, Any] = vars(_recent_kernels)
    key = id(columns), batch, trace_out
    if key not in kept:
        kernel: Kernel
        if columns.dtype == device.real:
            kernel = SplitKernel(columns, batch, device)
        else:
            kernel = DenseKernel(columns, batch, device, trace_out=trace_out)
        if batch * columns.shape[-2] ** 2 > 2**16:
            return kernel
        if len(kept) >= 16:
            kept.clear()
        kept[key] = kernel, columns  # the columns stay alive, so no other array gets their id
    return cast(Kernel, kept[key][0])


def input_columns(
    unitary: ComplexArray, dimension: int, device: Processor, *, split: bool = False
) -> DeviceArray:
    """Return ``U (1 ⊗ |c>)`` for each basis state ``c`` of the input qubits: ``(d / D, d, D)``.

    With ``split``, a second axis holds the real and the imaginary part.
    """
    columns = unitary.reshape(len(unitary), dimension, -1).transpose(2, 0, 1)
    return device.put(np.stack([columns.real, columns.imag], axis=1) if split else columns)
