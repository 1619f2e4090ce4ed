"""Independent reservoirs whose features are concatenated."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from qiskit.circuit import Parameter, QuantumCircuit
from sklearn.base import clone

from .._checks import check_series
from .._resources import FEWER_FEATURES
from .._typing import RealArray
from .base import Reservoir, append_step, check_reservoir, input_parameters
from .observables import Observables, check_feature_count
from .step import unshared


class ParallelReservoir(Reservoir):
    """Independent reservoirs whose features are concatenated, as ``r0__Z0``, ``r1__Z0``, ….

    Simulators run each part separately, so the costs add, and the parts' shot noise is
    independent. Every part receives the whole series. The exception is a series with exactly one
    channel for each input of each part: its channels are assigned to the parts in order.

    ``set_params(g=...)`` sets ``g`` on every part, so ``reservoir__g`` works in a search.

    Args:
        reservoirs: The parts. A nested ``ParallelReservoir`` is flattened.

    Examples:
        >>> import qiskit_qrc as qrc
        >>> parts = [qrc.IsingReservoir(2, seed=seed, observables="z") for seed in range(2)]
        >>> qrc.ParallelReservoir(parts).feature_names
        ('r0__Z0', 'r0__Z1', 'r1__Z0', 'r1__Z1')
    """

    def __init__(self, reservoirs: Sequence[Reservoir]) -> None:
        self.reservoirs = reservoirs
        self.validate()

    @property
    def parts(self) -> list[Reservoir]:
        """The parts, with nested parallel reservoirs flattened."""
        return [part for each in self.reservoirs for part in each.parts]

    def validate(self) -> None:
        """Raise ``ValueError`` unless every part is a valid reservoir."""
        if not isinstance(self.reservoirs, list | tuple) or not self.reservoirs:
            raise ValueError(
                f"reservoirs must be a list of at least one reservoir, got {self.reservoirs!r:.80}."
            )
        for each in self.reservoirs:
            check_reservoir(each)

    def set_params(self, **params: Any) -> Self:
        """Replace ``reservoirs``, or set any other parameter on a copy of each part."""
        given = params.pop("reservoirs", self.reservoirs)
        self.reservoirs = [clone(each).set_params(**params) for each in given] if params else given
        return self

    @property
    def num_qubits(self) -> int:  # type: ignore[override]
        """The total number of qubits."""
        return sum(int(part.num_qubits) for part in self.parts)

    @property
    def num_inputs(self) -> int:
        """The total number of input values in each step."""
        return sum(part.num_inputs for part in self.parts)

    @property
    def memory_qubits(self) -> int:
        """The total number of memory qubits."""
        return sum(part.memory_qubits for part in self.parts)

    @property
    def input_domain(self) -> tuple[float, float]:
        """The interval of inputs that every part accepts."""
        lows, highs = zip(*(part.input_domain for part in self.parts), strict=True)
        return max(lows), min(highs)

    def step(self, fraction: float = 1.0) -> QuantumCircuit:
        """Return the parts' steps side by side, the first on the lowest qubits and bits."""
        whole, inputs = QuantumCircuit(self.num_qubits), iter(input_parameters(self.num_inputs))
        first = 0
        for index, part in enumerate(self.parts):
            flat, step = part.flat_step(), part.step_until(fraction)
            names = {each.name: next(inputs) for each in flat.inputs}
            names |= {each.name: Parameter(f"r{index}__{each.name}") for each in flat.fed_back}
            append_step(whole, step, names, range(first, first + step.num_qubits))
            first += step.num_qubits
        return unshared(whole)

    def readout(self) -> Observables:
        """Raise ``ValueError``: call ``readout()`` on each of the :attr:`parts` instead."""
        raise ValueError("A ParallelReservoir is read part by part: use each of its parts.")

    @property
    def feature_names(self) -> tuple[str, ...]:
        """The parts' feature names, with the prefixes ``r0__``, ``r1__`` and so on."""
        self.count_features()
        parts = enumerate(self.parts)
        return tuple(f"r{index}__{name}" for index, part in parts for name in part.feature_names)

    def count_features(self) -> int:
        """Return ``len(feature_names)`` without building the names."""
        count = sum(part.count_features() for part in self.parts)
        check_feature_count(count, f"Reading {len(self.parts)} parts", FEWER_FEATURES)
        return count

    def check_inputs(self, inputs: ArrayLike) -> RealArray:
        """Validate a series, and return it as doubles of shape ``(steps, num_inputs)``."""
        pairs = zip(self.parts, self.split(check_series("inputs", inputs)), strict=True)
        return np.hstack([part.check_inputs(own) for part, own in pairs])

    def split(self, inputs: NDArray[Any]) -> list[NDArray[Any]]:
        """Return the input channels of each part, from shape ``(steps, channels)``."""
        ends = np.cumsum([part.num_inputs for part in self.parts])
        one_each = inputs.shape[1] == ends[-1]
        return np.split(inputs, ends[:-1], axis=1) if one_each else [inputs] * len(ends)

    def cache_key(self) -> Hashable:
        """Return a hashable key of the parameters, valid within this process only."""
        return type(self), *(part.cache_key() for part in self.parts)

    def _broadcast_channels(self, inputs: NDArray[Any]) -> NDArray[Any]:
        pairs = zip(self.parts, self.split(inputs), strict=True)
        return np.hstack([part._broadcast_channels(own) for part, own in pairs])
