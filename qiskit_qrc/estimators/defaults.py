"""The reservoir that ``reservoir=None`` stands for."""

from .._checks import check_integer
from ..reservoirs import SYKReservoir


def default_reservoir(channels: int = 1) -> SYKReservoir:
    """Return six SYK qubits near the edge of chaos, with all bilinears at four virtual nodes.

    Up to three channels get an input qubit each; more are mixed onto three.
    """
    inputs = min(check_integer("channels", channels), 3)
    return SYKReservoir(num_qubits=6, g=0.4, time=1.4, input_qubits=inputs, virtual_nodes=4)
