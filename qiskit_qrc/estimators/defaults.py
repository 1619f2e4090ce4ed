"""The reservoirs that ``reservoir=None`` stands for."""

import math

from .._checks import check_integer
from ..reservoirs import SYKReservoir


def default_reservoir(channels: int = 1) -> SYKReservoir:
    """Return six SYK qubits near the edge of chaos, with all bilinears at four virtual nodes.

    Up to three channels get an input qubit each; more are mixed onto three.
    """
    inputs = min(check_integer("channels", channels), 3)
    return SYKReservoir(num_qubits=6, g=0.4, time=1.4, input_qubits=inputs, virtual_nodes=4)


def sequence_reservoirs(channels: int = 1) -> list[SYKReservoir]:
    """Return the classifier's default: the default reservoir, or more draws for more channels.

    Each draw takes three mixtures of the channels. Up to four share the same 264 features.
    """
    count = min(math.ceil(check_integer("channels", channels) / 3), 4)
    nodes = 4 // count
    return [
        default_reservoir(channels).set_params(seed=seed, virtual_nodes=nodes)
        for seed in range(count)
    ]


def tabular_reservoirs(channels: int = 1) -> list[SYKReservoir]:
    """Return the memoryless default: six qubits that all take inputs, in up to four draws."""
    count = min(math.ceil(check_integer("channels", channels) / 6), 4)
    settings = {"input_qubits": 6, "virtual_nodes": 4 // count}
    return [default_reservoir().set_params(seed=seed, **settings) for seed in range(count)]
