"""The memory as a random process of i.i.d. inputs, and a step's maps (Eqs. S80 and S89)."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from ..._typing import ComplexArray, DeviceArray, RealArray
from ...reservoirs import Reservoir
from ..arrays import Processor
from ..direct.dense import odd_entries
from ..direct.noise import LocalNoise
from ..direct.readout import heisenberg_strings
from .encoded import InputExpansion
from .stationary import fading_powers, solve_covariance
from .two_copy import TwoCopyMap, branch

#: A factor is refined for at most this many steps, and this many over ``terms × coordinates³``.
_MOST_STEPS, _MOST_WORK = 4096, 3 * 2**37


class LinearStep(NamedTuple):
    """A step as a linear system, with a term for each function of an :class:`InputExpansion`.

    Coordinates are the dense kernel's, with even operators first. The trace is split off,
    ``σ = mixed + s``, so that ``Φ_a(σ) = traces[a] mixed + drives[a] + maps[a] s`` and the maps act
    on traceless operators alone.

    Attributes:
        mixed: The maximally mixed memory.
        ground: The memory ``|0…0>``.
        readout: ``W[a]``, which takes ``σ`` to the values that are read.
    """

    maps: list[DeviceArray]
    drives: DeviceArray
    mixed: DeviceArray
    ground: DeviceArray
    readout: DeviceArray

    @classmethod
    def of(
        cls, terms: Iterable[DeviceArray], readout: DeviceArray, device: Processor
    ) -> "LinearStep":
        """Return the system for the ``D² × D²`` matrices ``Φ_a`` and the ``W[a]``."""
        xp, size = device.xp, round(readout.shape[2] ** 0.5)
        # The diagonal comes first, so that the trace touches only the first D rows and columns.
        ranks = 2 * odd_entries(size) - np.eye(size).ravel()
        order, maps, drives = xp.asarray(np.argsort(ranks, kind="stable")), [], []
        for term in terms:
            step = xp.take(xp.take(term.mT, order, axis=0), order, axis=1).mT
            step[:size, :] -= xp.mean(step[:size, :], axis=0)
            drives.append(xp.mean(step[:, :size], axis=1))
            step[:, :size] -= drives[-1][:, None]
            maps.append(step)
        mixed, ground = (device.put((np.arange(size**2) < n) / n) for n in (size, 1))
        return cls(maps, xp.stack(drives), mixed, ground, xp.take(readout, order, axis=2))


class MemoryProcess:
    """The first two moments of the memory just before the input that is read out.

    Attributes:
        covariance: The covariance of the coordinates.
        residual: How well it solves its equation, relative to the source term.
        iterations: The solver's steps.
    """

    def __init__(
        self,
        step: LinearStep,
        encoded: InputExpansion,
        window: int | None,
        tolerance: float,
        device: Processor,
    ) -> None:
        self._encoded, self._device, self._window = encoded, device, window
        self._maps, self._drives, self._mixed = step.maps, step.drives, step.mixed
        self._traces = encoded.traces
        self._mean_map: DeviceArray = sum(
            float(r) * term for r, term in zip(encoded.mean, self._maps, strict=True)
        )
        self._mean_drive = device.xp.asarray(encoded.mean) @ self._drives
        self.residual, self.iterations = 0.0, 0
        if window is None:
            self._solve_stationary(tolerance)
        else:
            self._rewind(window, step.ground)

    @property
    def mean(self) -> DeviceArray:
        """The mean memory."""
        return self._means[-1] + self._mixed

    def weighted_mean(self, coefficients: dict[int, RealArray]) -> DeviceArray:
        """Return ``E[σ Π_lag f_lag]``, given ``E[r f_lag]`` for some lags from 1 on (Eq. S86)."""
        xp = self._device.xp
        reach = max(coefficients, default=0)
        if self._window is not None:
            reach = min(reach, self._window - 1)
        # Inputs before the window never reach the memory, and only scale the result.
        trace = float(np.prod([self._traces @ r for lag, r in coefficients.items() if lag > reach]))
        memory = trace * self._means[max(0, len(self._means) - 1 - reach)]
        for lag in range(reach, 0, -1):
            if lag in coefficients:
                memory = xp.asarray(coefficients[lag]) @ self._images(memory, trace)
                trace *= float(self._traces @ coefficients[lag])
            else:
                memory = self._mean_map @ memory + trace * self._mean_drive
        return memory + trace * self._mixed

    def influences(self, count: int) -> RealArray:
        """Return ``E‖Δ_j‖² / 2`` for the memory's first ``count`` differences (Eq. S31)."""
        encoded = self._encoded
        spread = TwoCopyMap(self._maps, encoded.fluctuations @ encoded.fluctuations.T, self._device)
        source = self._source(self._means[-1])
        difference = spread(self.covariance) + source @ source.mT
        two_copy = TwoCopyMap(self._maps, encoded.second_moment, self._device)
        traces = []
        for step in range(count):
            difference = two_copy(difference) if step else difference
            traces.append(float(self._device.trace(difference)))
        return np.array(traces)

    def covariance_factors(self) -> Iterator[tuple[DeviceArray, DeviceArray]]:
        """Yield ever better ``L`` with ``L Lᵀ = covariance``, and each coordinate's error in it.

        The first has the solver's error. Stepping the factor itself, which squares nothing, lets
        the memory forget that error, and so resolves variances far below it.
        """
        xp, encoded, size = self._device.xp, self._encoded, self.covariance.shape[0]
        varying = xp.astype(xp.abs(xp.linalg.diagonal(self.covariance)) > 1e-28, xp.float64)
        error = max(self.residual, 1e-15) * float(xp.linalg.matrix_norm(self.covariance))
        variances, directions = xp.linalg.eigh(self.covariance)
        factor = varying[:, None] * directions * xp.sqrt(xp.abs(variances))
        yield factor, error * varying

        def advance(factor: DeviceArray, mean: DeviceArray) -> DeviceArray:
            carried = branch(self._maps, encoded.second_moment_factor, factor, xp)
            return xp.linalg.qr(xp.concat([carried, self._source(mean)], axis=1).mT)[1].mT

        if self._window is not None:
            factor = xp.zeros((size, 1), dtype=xp.float64)
            for mean in self._means[:-1]:
                factor = advance(factor, mean)
            yield factor, 0 * varying
            return
        two_copy = TwoCopyMap(self._maps, encoded.second_moment, self._device)
        bound = error * varying * xp.eye(size, dtype=xp.float64)
        for step in range(1, min(_MOST_STEPS, _MOST_WORK // (len(self._maps) * size**3)) + 1):
            factor, bound = advance(factor, self._means[-1]), two_copy(bound)
            if step % 16 == 0:
                yield factor, float(xp.linalg.matrix_norm(bound)) * varying

    def _images(self, memory: DeviceArray, trace: float = 1.0) -> DeviceArray:
        return self._device.xp.stack([step @ memory for step in self._maps]) + trace * self._drives

    def _source(self, mean: DeviceArray) -> DeviceArray:
        """Return a factor of the covariance that one input adds to a fixed memory."""
        return self._images(mean).mT @ self._device.xp.asarray(self._encoded.fluctuations)

    def _solve_stationary(self, tolerance: float) -> None:
        xp = self._device.xp
        powers = fading_powers(self._mean_map, xp)
        system = xp.eye(self._mean_map.shape[0], dtype=xp.float64) - self._mean_map
        self._means = [xp.linalg.solve(system, self._mean_drive)]
        del system
        self.covariance, self.residual, self.iterations = solve_covariance(
            self._maps,
            self._encoded,
            powers,
            self._source(self._means[0]),
            tolerance,
            self._device,
        )

    def _rewind(self, window: int, ground: DeviceArray) -> None:
        xp, gram = self._device.xp, self._encoded.second_moment
        self._means, size = [ground - self._mixed], ground.shape[0]
        root = self._encoded.second_moment_factor
        # A few inputs span few directions, so the covariance starts out as a thin factor.
        factor = xp.zeros((size, 1), dtype=xp.float64)
        while len(self._means) < window and factor.shape[1] * len(root) < size:
            carried = branch(self._maps, root, factor, xp)
            factor = xp.concat([carried, self._source(self._means[-1])], axis=1)
            self._means.append(self._mean_map @ self._means[-1] + self._mean_drive)
        self.covariance = factor @ factor.mT
        if len(self._means) < window:
            two_copy = TwoCopyMap(self._maps, gram, self._device)
        while len(self._means) < window:
            source = self._source(self._means[-1])
            self.covariance = two_copy(self.covariance) + source @ source.mT
            self._means.append(self._mean_map @ self._means[-1] + self._mean_drive)


def memory_map(
    unitary: ComplexArray, part: ComplexArray, noise: ComplexArray | None, device: Processor
) -> DeviceArray:
    """Return the ``D² × D²`` matrix of ``σ → Tr_A[U (σ ⊗ part) U†]``, followed by the noise."""
    xp, inputs = device.xp, len(part)
    size = len(unitary) // inputs
    blocks = unitary.reshape(size, inputs, size, inputs).transpose(2, 0, 1, 3)
    left = device.put((blocks @ part).reshape(size, 1, size, -1))
    right = device.put(blocks.conj().reshape(1, size, size, -1))
    images = left @ right.mT  # images[k, l] is the image of |k><l|
    images = xp.real(images) - xp.permute_dims(xp.imag(images), (1, 0, 2, 3))
    if noise is not None:
        channel = LocalNoise(noise, size.bit_length() - 1, device)
        images = channel(xp.reshape(images, (-1, size, size)))
    return xp.reshape(images, (size**2, size**2)).mT


def readout_maps(
    reservoir: Reservoir,
    unitaries: list[ComplexArray],
    basis: ComplexArray,
    noise: ComplexArray | None,
    device: Processor,
) -> DeviceArray:
    """Return ``W[a]``, which takes ``σ`` to each node's Pauli strings in ``σ ⊗ basis[a]``."""
    xp, inputs = device.xp, basis.shape[1]
    size = len(unitaries[0]) // inputs
    real, imaginary = (
        device.put(part.reshape(len(basis), -1)) for part in (basis.real, basis.imag)
    )
    rows, complex_inputs = [], not reservoir.has_real_inputs
    for unitary in unitaries:
        for turned in heisenberg_strings(unitary, reservoir.readout().paulis, noise, device):
            split = xp.reshape(turned, (size, inputs, size, inputs))
            # The coordinates of σ ⊗ (s + i t) are R ⊗ s - Rᵀ ⊗ t.
            row = real @ xp.reshape(xp.permute_dims(split, (1, 3, 0, 2)), (inputs**2, -1))
            if complex_inputs:
                row -= imaginary @ xp.reshape(xp.permute_dims(split, (1, 3, 2, 0)), (inputs**2, -1))
            rows.append(row)
    return xp.stack(rows, axis=1)
