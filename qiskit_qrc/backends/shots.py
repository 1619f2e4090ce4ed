"""Finite-shot estimates of Pauli expectations."""

from typing import Any

import numpy as np

from .._typing import DeviceArray, RealArray
from ..reservoirs import Observables

#: The number of values sampled in one call. The results do not depend on it.
_BLOCK = 2**16


def parities(shares: DeviceArray, xp: Any) -> DeviceArray:
    """Return the mean of each parity, from the probabilities of the bit strings on the last axis.

    Entry ``s`` is the parity of the bits set in ``s``. This is the Walsh-Hadamard transform, which
    is its own inverse up to a division by the length.
    """
    shape = shares.shape
    for bit in range(shape[-1].bit_length() - 1):
        pairs = xp.reshape(shares, (-1, 2, 2**bit))
        zero, one = pairs[:, 0, :], pairs[:, 1, :]
        shares = xp.stack([zero + one, zero - one], axis=1)
    return xp.reshape(shares, shape)


class ShotSampler:
    """Draws the mean of ``shots`` outcomes ±1 for each Pauli string, row after row.

    Args:
        shots: The number of outcomes, or ``None`` to leave values exact.
        seed: Seeds the generator.
        position: An earlier :attr:`position` to resume from, which overrides ``seed``.
    """

    def __init__(self, shots: int | None, seed: int | None, position: dict[str, Any] | None):
        self._shots = shots
        if shots is not None:
            self._generator = np.random.default_rng(seed)
            if position is not None:
                try:
                    self._generator.bit_generator.state = position
                except (KeyError, OverflowError, TypeError, ValueError):
                    raise ValueError(
                        f"state.generator must be an earlier state's, got {position!r:.80}."
                    ) from None

    @property
    def position(self) -> dict[str, Any] | None:
        """The generator's state, as plain numbers."""
        return None if self._shots is None else dict(self._generator.bit_generator.state)

    def spawn(self, count: int) -> list[dict[str, Any] | None]:
        """Return the states of ``count`` independent generators."""
        seeds = self._generator.integers(2**63, size=count)
        return [dict(np.random.PCG64(seed).state) for seed in seeds]

    def uniform(self, shape: tuple[int, ...]) -> RealArray:
        """Return random numbers in [0, 1)."""
        # Drop the leading bits: inputs drawn with the same seed would equal these numbers.
        return self._generator.random(shape) * 2**16 % 1

    def sample(self, values: RealArray, observables: Observables) -> None:
        """Replace exact values of the strings, of shape ``(steps, columns)``, by sampled ones."""
        if self._shots is None:
            return
        length, strings = max(1, _BLOCK // values.shape[-1]), len(observables.paulis)
        for first in range(0, len(values), length):
            rows = values[first : first + length]
            if observables.share_shots:
                every = np.ones((rows.size // strings, strings + strings % 2))  # 1 is the identity
                every[:, -strings:] = rows.reshape(-1, strings)
                chances = _rounded(parities(every, np) / every.shape[1])
                chances /= chances.sum(axis=1, keepdims=True)
                shares = self._generator.multinomial(self._shots, chances) / self._shots
                rows[...] = parities(shares, np)[:, -strings:].reshape(rows.shape)
            else:
                ones = self._generator.binomial(self._shots, _rounded((1 + rows) / 2))
                rows[...] = 2 * ones / self._shots - 1


def _rounded(chances: RealArray) -> RealArray:
    # NumPy's sampler branches at p = 0 and p = 1/2. Rounding keeps the last bits of a vanishing
    # expectation, which differ between backends, from changing the draws.
    return np.clip(np.round(chances, 11), 0, 1)
