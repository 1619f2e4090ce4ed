"""What depends on the random input, as a sum of a few fixed terms (Eqs. S93 to S95)."""

from collections.abc import Iterable
from functools import reduce
from itertools import product
from typing import Any

import numpy as np
import scipy.linalg

from ..._typing import RealArray
from ...circuits.encoding import DomainError
from ...reservoirs import Reservoir
from ...targets import Factor
from ..direct.dense import from_coordinates, odd_entries, to_coordinates
from .law import InputLaw


def checked_values(reservoir: Reservoir, law: InputLaw) -> RealArray:
    """Return the law's values as rows of inputs, or refuse a law that cannot be encoded."""
    try:
        return reservoir.check_inputs(law.values)
    except DomainError:
        low, high = reservoir.input_domain
        raise ValueError(
            f"The distribution reaches from {law.values.min():.3g} to {law.values.max():.3g}, "
            f"but the encoding takes inputs in [{low:g}, {high:g}]. Choose one in that range."
        ) from None


def for_all_channels(matrix: Any, channels: int) -> RealArray:
    """Return the Kronecker power of one channel's matrix."""
    return np.asarray(reduce(np.kron, [matrix] * channels))


class InputExpansion:
    """The functions ``r_a`` of one step's inputs in ``Φ_u = Σ_a r_a(u) Φ_a``.

    Each is a product of one function for each channel. Channel 0 is the last Kronecker factor.

    Args:
        law: The law of each channel.
        channels: The number of independent channels.
        coefficients: One channel's functions at the law's values, of shape ``(values, functions)``.
        traces: The factor by which each ``Φ_a`` multiplies the trace.
        error: The size of the terms that were cut off an endless series.

    Attributes:
        mean: ``E[r]``.
        fluctuations: ``F`` with ``F Fᵀ = Cov(r)``.
    """

    def __init__(
        self,
        law: InputLaw,
        channels: int,
        coefficients: RealArray,
        traces: RealArray,
        error: float = 0.0,
    ) -> None:
        self.law, self.channels, self.coefficients = law, channels, coefficients
        self.traces, self.error, self.mean = traces, error, self.weighted([])
        centre = law.weights @ coefficients
        spread = np.linalg.qr(np.sqrt(law.weights)[:, None] * (coefficients - centre)).R.T
        self.fluctuations = for_all_channels(np.column_stack([centre, spread]), channels)[:, 1:]

    @property
    def nodes(self) -> np.ndarray:
        """The places among the law's values at which ``Φ_u`` determines it at all the others."""
        weighted = np.sqrt(self.law.weights) * self.coefficients.T
        triangle, order = scipy.linalg.qr(weighted, mode="r", pivoting=True)
        return np.asarray(order[: np.sum(np.abs(triangle.diagonal()) > 1e-13)])

    @property
    def second_moment(self) -> RealArray:
        """``E[r rᵀ]``."""
        return np.asarray(np.outer(self.mean, self.mean) + self.fluctuations @ self.fluctuations.T)

    @property
    def second_moment_factor(self) -> RealArray:
        """A square ``F`` with ``F Fᵀ = E[r rᵀ]``."""
        return np.linalg.qr(np.column_stack([self.mean, self.fluctuations]).T).R.T

    def weighted(self, factors: Iterable[Factor]) -> RealArray:
        """Return ``E[r Π factors]``, for factors that all read the same step."""
        means = self._weights(factors) @ self.coefficients
        return np.asarray(reduce(np.kron, means[::-1]))

    def expectation(self, factors: Iterable[Factor]) -> float:
        """Return ``E[Π factors]``, for factors of any lags."""
        factors = list(factors)
        by_lag = ([f for f in factors if f.lag == lag] for lag in {f.lag for f in factors})
        return float(np.prod([self._weights(group).sum(axis=1).prod() for group in by_lag]))

    def _weights(self, factors: Iterable[Factor]) -> RealArray:
        weights = np.tile(self.law.weights, (self.channels, 1))
        for factor in factors:
            weights[factor.channel] *= factor.evaluate(self.law.values)
        return weights


class EncodedInput(InputExpansion):
    """The standard step's input state ``ρ_in(u) = Σ_a r_a(u) basis[a]``, in the fewest terms.

    Args:
        reservoir: Supplies the encoding and the number of input qubits.
        law: The law of each channel.
        independent: Whether each input qubit has a channel of its own, or all share one.

    Attributes:
        states: The state of one channel's qubits, for each of the law's values.
        basis: Hermitian matrices on the input qubits, each of one parity.
    """

    def __init__(self, reservoir: Reservoir, law: InputLaw, independent: bool) -> None:
        channels = int(reservoir.input_qubits) if independent else 1
        values = checked_values(reservoir, law)
        if independent:
            self.states = states = reservoir.encoding_gate.states(values[:, 0])
        else:
            self.states = states = reservoir.input_states(values)
        size = states.shape[1]
        entries = to_coordinates(states[:, :, None] * states[:, None, :].conj()).reshape(
            -1, size**2
        )
        directions = []
        for sector in (~odd_entries(size), odd_entries(size)):
            weighted = np.sqrt(law.weights)[:, None] * entries * sector
            _, strengths, vectors = np.linalg.svd(np.linalg.qr(weighted, mode="r"))
            directions.extend(vectors[: np.sum(strengths > 1e-13)] * sector)
        single = from_coordinates(np.reshape(directions, (-1, size, size)))
        self.basis = np.array(
            [reduce(np.kron, parts) for parts in product(single, repeat=channels)]
        )
        traces = np.trace(self.basis, axis1=1, axis2=2).real
        super().__init__(law, channels, entries @ np.transpose(directions), traces)
