"""Which of a device's qubits a reservoir gets."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import rustworkx

from .model import DeviceModel, is_broken

#: How often one step of a shallow reservoir meets each kind of error, on each qubit or pair.
_PAIR_GATES, _SINGLE_GATES, _IDLE_SECONDS = 6, 20, 2e-6


class UnusableQubitsError(ValueError):
    """The given qubits cannot hold a reservoir as the device is now."""


def choose_qubits(
    model: DeviceModel, count: int, given: Sequence[int] | None = None
) -> tuple[int, ...]:
    """Return the line of ``count`` working qubits with the least error, or check ``given``.

    A device without so long a line gives a connected patch.
    """
    if "reset" not in model.target.operation_names:
        raise ValueError(
            f"{model.name} has no reset instruction, and a reservoir resets its input qubits at "
            "every step. Choose a device with 'reset' in device.target, such as a Heron."
        )
    nodes, edges = _costs(model)
    if given is not None:
        return _check_given(model.name, count, given, nodes, edges)
    if edges is None:
        chosen = sorted(nodes, key=nodes.__getitem__)[:count]
    else:
        lines = (_best_line(nodes, edges, count, width) for width in (2, 16))
        chosen = next((line for line in lines if line), []) or _patch(edges, count)
    if len(chosen) < count:
        raise ValueError(
            f"The reservoir needs {count} connected, working qubits, and {model.name} has "
            f"{len(chosen)}. Use a smaller reservoir or a larger device."
        )
    return tuple(chosen)


def _costs(model: DeviceModel) -> tuple[dict[int, float], dict[int, dict[int, float]] | None]:
    """Return the loss of signal on each working qubit, and on each pair unless all are coupled."""
    target = model.target
    nodes = dict.fromkeys(range(target.num_qubits), 0.0)
    for name, times in (("measure", 2), ("sx", _SINGLE_GATES), ("reset", 1)):
        if name in target.operation_names and None not in target[name]:
            for qubit in nodes:
                known = (qubit,) in target[name]
                nodes[qubit] += times * _loss(target[name][(qubit,)]) if known else math.inf
    for qubit, properties in enumerate(target.qubit_properties or []):
        if properties is not None and properties.t2:
            nodes[qubit] += _IDLE_SECONDS / properties.t2
    nodes = {qubit: cost for qubit, cost in nodes.items() if cost < math.inf}
    edges: dict[int, dict[int, float]] = {qubit: {} for qubit in nodes}
    for name in model.gate_names():
        if name != "unitary" and target.operation_from_name(name).num_qubits == 2:
            if None in target[name]:
                return nodes, None
            for (a, b), figures in target[name].items():
                if a in nodes and b in nodes and not is_broken(figures):
                    edges[a][b] = edges[b][a] = _PAIR_GATES * _loss(figures)
    return nodes, edges


def _loss(figures: Any) -> float:
    if is_broken(figures):
        return math.inf
    return 0.0 if figures is None else -math.log1p(-(figures.error or 0))


def _best_line(
    nodes: dict[int, float], edges: dict[int, dict[int, float]], count: int, width: int
) -> list[int]:
    """Grow lines a qubit at a time, keeping the ``width`` best that end on each qubit."""
    lines = [(cost, 1 << qubit, [qubit]) for qubit, cost in nodes.items()]
    for _ in range(count - 1):
        by_end = defaultdict(list)
        for cost, used, line in lines:
            for qubit, link in edges[line[-1]].items():
                if not used >> qubit & 1:
                    by_end[qubit].append((cost + link + nodes[qubit], used | 1 << qubit, line))
        lines = [
            (cost, used, [*line, qubit])
            for qubit, found in by_end.items()
            for cost, used, line in sorted(found)[:width]
        ]
    return min(lines)[2] if lines else []


def _patch(edges: dict[int, dict[int, float]], count: int) -> list[int]:
    graph = rustworkx.PyGraph()
    graph.extend_from_edge_list([(a, b) for a in edges for b in edges[a]])
    if not graph.num_edges():
        return list(edges)[:1]
    largest = max(rustworkx.connected_components(graph), key=len)
    start = min(largest)
    return [qubit for layer in rustworkx.bfs_layers(graph, [start]) for qubit in layer][:count]


def _check_given(
    name: str,
    count: int,
    given: Sequence[int],
    nodes: dict[int, float],
    edges: dict[int, dict[int, float]] | None,
) -> tuple[int, ...]:
    qubits = list(map(int, given))
    if len(qubits) != count or len(set(qubits)) != count:
        raise ValueError(
            f"qubits must name {count} different qubits, one for each of the reservoir's, "
            f"got {qubits}."
        )
    usable = nodes.keys() >= set(qubits)
    if usable and edges is not None:
        among = {a: {b: c for b, c in edges[a].items() if b in qubits} for a in qubits}
        usable = len(_patch(among, count)) == count
    if not usable:
        raise UnusableQubitsError(
            f"Qubits {qubits} of {name} are not all present, working and connected. Wait for the "
            "next calibration, or pass other qubits=; a readout must be trained again on those."
        )
    return tuple(qubits)
