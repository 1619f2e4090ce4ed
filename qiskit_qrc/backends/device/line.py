"""Choose a low-error line of coupled device qubits for each part of a reservoir."""

import math
from collections import defaultdict
from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np
import rustworkx

from ..._resources import cached
from ...reservoirs import Reservoir
from ...reservoirs.step import IDLE
from .model import DeviceModel, is_broken

#: Typical gate counts and idle time in one step, per qubit or pair. They weight the error rates.
_PAIR_GATES, _SINGLE_GATES, _IDLE_SECONDS = 6, 20, 2e-6
#: Penalties to try for each free neighbour that a line blocks. Larger ones pack lines tighter.
_NEIGHBOUR_PENALTIES = (0.0, 0.02, 0.2)


class UnusableQubitsError(ValueError):
    """The given qubits are absent, out of service or not connected."""


def choose_lines(
    model: DeviceModel, parts: Sequence[Reservoir], given: Sequence[int] | None = None
) -> list[tuple[int, ...]]:
    """Return the device qubit for each qubit of each part, or validate those that are ``given``.

    Each part gets the free line with the lowest error, with an idle qubit between lines. When the
    chip is full, all qubits become free again, for a new round of circuits. If the device has no
    line that is long enough, a connected set of qubits is used.

    Args:
        model: The device.
        parts: The reservoirs to place.
        given: The qubits of the first part, then those of the next.
    """
    if "reset" not in model.target.operation_names:
        raise ValueError(
            f"{model.name} has no reset instruction, and a reservoir resets its input qubits at "
            "every step. Choose a device with 'reset' in device.target, such as a Heron."
        )
    sizes = [int(part.num_qubits) for part in parts]
    nodes, edges = cached(("costs", model.key), 0, lambda: _costs(model))
    if given is not None:
        if len(given) != sum(sizes):
            raise ValueError(
                f"qubits must name {sum(sizes)} different qubits, one for each of the reservoir's "
                f"in each copy, got {list(given)}."
            )
        lines = np.split(np.array(given, dtype=int), np.cumsum(sizes)[:-1])
        return [_check_given(model.name, line.tolist(), nodes, edges) for line in lines]

    def best() -> list[list[int]]:
        tries = (_fill(model, sizes, nodes, edges, penalty) for penalty in _NEIGHBOUR_PENALTIES)
        first = next(tries)
        # The lowest-error lines may fragment the chip, and need more rounds than a tight packing.
        return first if rounds(first)[-1] == 0 else min(first, *tries, key=lambda t: rounds(t)[-1])

    placed = zip(parts, cached(("lines", model.key, *sizes), 0, best), strict=True)
    return [tuple(line[place] for place in _positions_on_line(part)) for part, line in placed]


def rounds(lines: Sequence[Sequence[int]]) -> list[int]:
    """Return each line's round. A new round starts at a line that reuses a qubit."""
    numbers: list[int] = []
    number, used = 0, set[int]()
    for line in lines:
        if used.intersection(line):
            number, used = number + 1, set()
        numbers.append(number)
        used.update(line)
    return numbers


def _fill(
    model: DeviceModel,
    sizes: list[int],
    nodes: dict[int, float],
    edges: dict[int, dict[int, float]] | None,
    penalty: float,
) -> list[list[int]]:
    """Return a line of each size. Each free neighbour of a qubit adds ``penalty`` to its cost."""
    lines: list[list[int]] = []
    free = set(nodes)
    coupling: Any = None if edges is None else model.target.build_coupling_map()
    while len(lines) < len(sizes):
        count = sizes[len(lines)]
        if edges is None:
            line = sorted(sorted(free), key=nodes.__getitem__)[:count]
        else:
            links = {a: {b: c for b, c in edges[a].items() if b in free} for a in sorted(free)}
            costs = {a: nodes[a] + penalty * len(links[a]) for a in links}
            found = (_best_line(costs, links, count, width) for width in (2, 16))
            line = next((each for each in found if each), []) or _patch(links, count)
        if len(line) == count:
            lines.append(line)
            free -= set(line)
            for qubit in line if coupling else ():
                free -= set(coupling.graph.neighbors_undirected(qubit))
        elif len(free) < len(nodes):
            free = set(nodes)
        else:
            raise ValueError(
                f"The reservoir needs {count} connected, working qubits, and {model.name} has "
                f"{len(line)}. Use a smaller reservoir or a larger device."
            )
    return lines


def _positions_on_line(reservoir: Reservoir) -> list[int]:
    """Return each qubit's position on the line: along its gates' chain, or else its own index."""
    step, graph = reservoir.flat_step(), rustworkx.PyGraph(multigraph=False)
    graph.add_nodes_from(range(step.num_qubits))
    for each in step.instructions:
        if each.operation.name not in IDLE:
            graph.add_edges_from_no_data(list(combinations(each.qubits, 2)))
    ends = [qubit for qubit in range(step.num_qubits) if graph.degree(qubit) == 1]
    layers = rustworkx.bfs_layers(graph, ends[:1])
    if len(layers) < step.num_qubits:
        return list(range(step.num_qubits))
    return [layers.index([qubit]) for qubit in range(step.num_qubits)]


def _costs(model: DeviceModel) -> tuple[dict[int, float], dict[int, dict[int, float]] | None]:
    """Return the error cost of each working qubit, and of each pair (``None`` if all-to-all)."""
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
    """Find a cheap line by beam search, keeping the ``width`` best that end on each qubit."""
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
    qubits: list[int],
    nodes: dict[int, float],
    edges: dict[int, dict[int, float]] | None,
) -> tuple[int, ...]:
    if len(set(qubits)) != (count := len(qubits)):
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
