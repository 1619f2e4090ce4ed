"""The reservoirs that estimators use for ``reservoir=None``."""

import math
from collections.abc import Callable
from typing import Any, Self

from .._checks import check_integer
from .syk import SYKReservoir


def default_reservoir(channels: int = 1) -> SYKReservoir:
    """Return six SYK qubits near the edge of chaos, with all bilinears at four virtual nodes.

    There is one input qubit for each channel, up to three. An estimator maps more channels onto
    three by a random linear map.
    """
    inputs = min(check_integer("channels", channels), 3)
    return SYKReservoir(num_qubits=6, g=0.4, time=1.4, input_qubits=inputs, virtual_nodes=4)


def series_reservoirs(channels: int) -> list[SYKReservoir]:
    """Return the default of the transformer, the regressor and the forecaster."""
    return [default_reservoir(channels)]


def sequence_reservoirs(channels: int = 1) -> list[SYKReservoir]:
    """Return the default for whole sequences: one reservoir for every three channels, up to four.

    The reservoirs have different seeds, and at most 264 features in total.
    """
    count = min(math.ceil(check_integer("channels", channels) / 3), 4)
    nodes = 4 // count
    return [
        default_reservoir(channels).set_params(seed=seed, virtual_nodes=nodes)
        for seed in range(count)
    ]


def tabular_reservoirs(channels: int = 1) -> list[SYKReservoir]:
    """Return the memoryless default: one reservoir for every six channels, up to four.

    All six qubits of each are input qubits.
    """
    count = min(math.ceil(check_integer("channels", channels) / 6), 4)
    settings = {"input_qubits": 6, "virtual_nodes": 4 // count}
    return [default_reservoir().set_params(seed=seed, **settings) for seed in range(count)]


class DefaultReservoirs:
    """Parameter changes to apply to an estimator's default reservoirs.

    The defaults depend on the number of channels, which is known only in ``fit``. So setting a
    parameter such as ``reservoir__g`` replaces ``reservoir=None`` by this placeholder.
    """

    def __init__(self, **changes: Any) -> None:
        self._changes = changes

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the changes."""
        return dict(self._changes)

    def set_params(self, **changes: Any) -> Self:
        """Add changes to the parameters of each ``SYKReservoir``."""
        default_reservoir().set_params(**changes)  # refuses unknown names
        self._changes |= changes
        return self

    def __repr__(self) -> str:
        changes = ", ".join(f"{name}={value!r}" for name, value in self._changes.items())
        return f"DefaultReservoirs({changes})"


def or_default(reservoir: Any, default: Callable[[int], list[SYKReservoir]], channels: int) -> Any:
    """Return ``reservoir``, or ``default(channels)`` for ``None`` and ``DefaultReservoirs``."""
    if reservoir is not None and not isinstance(reservoir, DefaultReservoirs):
        return reservoir
    changes = {} if reservoir is None else reservoir.get_params()
    # Each seed selects its own block of consecutive seeds, so that the reservoirs stay distinct.
    first, draws = check_integer("seed", changes.pop("seed", 0), 0), default(channels)
    draws = [each.set_params(**changes, seed=first * len(draws) + each.seed) for each in draws]
    return draws if len(draws) > 1 else draws[0]
