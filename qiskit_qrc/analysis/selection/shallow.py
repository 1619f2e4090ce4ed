"""The default search space for a device: parallel shallow circuits, streamed or windowed."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from sklearn.base import clone

from ...reservoirs import BrickworkReservoir, ParallelReservoir, Reservoir, StreamingReservoir
from ...reservoirs.defaults import or_default
from .ranking import shared_parameters

#: The values of ``delays`` to try.
DELAYS = (1, 2, 4, 8, 12)
_WINDOWS = (3, 6)
_COUPLINGS = (0.25, 0.5, 1.0, 2.0)
#: With a narrower range, the signal would be smaller than the shot noise.
_INPUT_RANGES = ((0.25, 0.75), (0.1, 0.9), (0.0, 1.0), (0.05, 0.5))
#: The parts of a trial in the search, and the other numbers that are tried at its best point.
_SEARCHED_PARTS, _PARTS = 4, (1, 8, 16)


def shallow_reservoirs(default: Any = None) -> list[ParallelReservoir]:
    """Return draws of each shallow family, with any changes to an estimator's ``default``."""

    def draws(family: Any, channels: int) -> list[Any]:
        settings = {"input_qubits": 2, "observables": "measured"}
        return [family(seed=seed, **settings) for seed in range(_SEARCHED_PARTS)]

    families = StreamingReservoir, BrickworkReservoir
    return [ParallelReservoir(or_default(default, partial(draws, f), 1)) for f in families]


def shallow_space(reservoirs: list[ParallelReservoir]) -> dict[str, list[Any]]:
    """Return the settings of :func:`shallow_reservoirs` to search."""
    return {
        "reservoir": reservoirs,
        "reservoir__g": list(_COUPLINGS),
        "reservoir__input_qubits": list(range(1, reservoirs[0].parts[0].num_qubits)),
    }


def device_space(parts: Sequence[Reservoir], scaled: bool) -> dict[Any, list[Any]]:
    """Return the windows and observables to search, and input ranges if inputs are ``scaled``.

    Streaming can read only the qubits that the step measures, while a window can read all, so the
    window and the observables vary together.
    """
    space: dict[Any, list[Any]] = {"input_range": list(_INPUT_RANGES)} if scaled else {}
    shared, measured = shared_parameters(parts), all(part.is_measured for part in parts)
    if not {"encoding", "observables"} <= shared:
        return space | {"backend__window": [*([None] if measured else []), *_WINDOWS]}
    if "virtual_nodes" in shared and any(part.virtual_nodes > 1 for part in parts):
        space["reservoir__virtual_nodes"] = [1]  # a stream has no others, and each costs a circuit
    ways = [(None, "measured"), *((window, "z_zz") for window in _WINDOWS)]
    return space | {("backend__window", "reservoir__observables"): ways}


def side_by_side(parts: Sequence[Reservoir]) -> list[dict[str, Any]]:
    """Return settings with other numbers of parallel reservoirs: reseeded copies of the first."""
    first = parts[0]
    if "seed" not in first.get_params():
        return []
    draws = [clone(first).set_params(seed=first.seed + draw) for draw in range(max(_PARTS))]
    return [{"reservoir": ParallelReservoir(draws[:n])} for n in _PARTS if n != len(parts)]
