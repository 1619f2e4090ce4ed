"""Which kernel and readout the direct backend uses for a job, by their flops and their memory."""

from contextlib import nullcontext
from copy import deepcopy
from functools import partial

from ..._resources import cached, require_memory
from ..._typing import ComplexArray
from ...reservoirs import Reservoir
from ..arrays import Processor
from ..program import STRETCH, Program
from ..threads import one_thread
from .dense import input_columns, reused_kernel
from .gates import BLOCK_QUBITS, Blocks, GateKernel, blocks_unitary, fuse
from .programs import KEPT_KERNELS, FoldedProgram, KernelMaker, StateProgram, memory_strings
from .readout import InputEntries
from .transfer import TransferProgram

#: Below this many qubits a circuit's dense unitary is cheap, and always the better choice.
_FUSE_FROM = 8
#: What the gate kernel's passes over memory add, in blocks.
_GATE_OVERHEAD = 8
#: Up to this many entries of the input times coordinates of the memory, transfer matrices win.
_MOST_TRANSFER_ROWS = 256


def compile_direct(
    reservoir: Reservoir, steps: int, noise: ComplexArray | None, device: Processor
) -> Program:
    """Return the cheapest program for reading out ``steps`` steps, or refuse one too large."""
    qubits, nodes = int(reservoir.num_qubits), int(reservoir.virtual_nodes)
    full, size = 2**qubits, 2**reservoir.memory_qubits
    matrix, job = 16 * full**2, f"The direct backend on {qubits} qubits"
    device.require_memory(4 * matrix, job)
    paulis = len(reservoir.readout().paulis)
    reading = f"Reading {paulis} Pauli strings on {qubits} qubits"
    device.require_memory(48 * full * paulis, reading, "Use fewer qubits or observables.")
    remedy = "Use fewer qubits."
    if nodes > 1:
        job, remedy = f"{job} with {nodes} virtual nodes", "Use fewer qubits or virtual_nodes."
    key = reservoir.cache_key()
    blocks = None
    if qubits >= _FUSE_FROM:
        blocks = cached(("blocks", key), 0, lambda: _fuse_nodes(reservoir, job, remedy))

    # In flops, with the interpreter's share of building a folded row counted too.
    strings = nodes * paulis - int(memory_strings(reservoir).sum())
    parts = InputEntries.count(full // size, reservoir.has_real_inputs)
    rows = strings * parts * size**2
    work = steps or STRETCH // 2
    costs = {"state": work * nodes * (4 * full * (size * (2 * size + full) + 10 * paulis) + 1e6)}
    if rows < 2**24 or 32 * rows < device.free_memory():
        costs["folded"] = strings * (4 * full**3 + 1e6) + work * (12 * full * size**2 + 2 * rows)
    if parts * size**2 <= _MOST_TRANSFER_ROWS and size > 1 and "folded" in costs:
        del costs["folded"]
        costs["transfer"] = nodes * 8e6 + work * 2 * (parts * size**4 + rows)
    if blocks is not None:
        passes = sum(len(node) + _GATE_OVERHEAD for node in blocks)
        costs["gates"] = work * passes * 8 * 2**BLOCK_QUBITS * full * (size + full)
        dense = matrix * (4 + nodes + 2 * min(nodes, KEPT_KERNELS))
        if dense > 2**27 and dense > device.free_memory():  # gates need no unitary for each node
            costs = {"gates": costs["gates"]}
    choice = min(costs, key=costs.__getitem__)
    sizes = {"state": matrix * nodes, "folded": matrix + 8 * rows, "transfer": 32 * rows}
    held = sizes.get(choice, 0)

    def build() -> Program:
        copy = deepcopy(reservoir)
        if blocks is not None and choice == "gates":
            kernels = [GateKernel(node, device) for node in blocks]
            return StateProgram(copy, [_always(kernel) for kernel in kernels], noise, device)
        require_memory(matrix * (4 + nodes), job, remedy)
        at_once = nodes if choice == "folded" else min(nodes, KEPT_KERNELS)
        device.require_memory(held + matrix * (2 + 2 * at_once), job, remedy)
        # BLAS threads spin for a tenth of a second after use, and would crowd out ours.
        with one_thread() if full <= 128 else nullcontext():
            if blocks is None:
                unitaries = (copy.unitary(fraction) for fraction in copy.fractions)
            else:
                unitaries = (blocks_unitary(node, qubits, device) for node in blocks)
            if choice == "folded":
                return FoldedProgram(copy, list(unitaries), noise, device)
            columns = [input_columns(unitary, size, device) for unitary in unitaries]
        makers = [partial(reused_kernel, each, device=device, trace_out=False) for each in columns]
        program = StateProgram(copy, makers, noise, device)
        return TransferProgram(copy, program, device) if choice == "transfer" else program

    channel = None if noise is None else noise.tobytes()
    return cached((choice, key, channel, device), held + 16 * full * paulis, build)


def _fuse_nodes(reservoir: Reservoir, job: str, remedy: str) -> list[Blocks] | None:
    most = 2 ** (int(reservoir.num_qubits) - 3)
    nodes: list[Blocks] = []
    for fraction in reservoir.fractions:
        blocks = fuse(reservoir.evolution(fraction), most)
        if blocks is None:
            return None
        if not nodes:  # the other nodes will take as much as the first
            size = sum(matrix.nbytes + 500 for _, matrix in blocks)
            require_memory(size * int(reservoir.virtual_nodes), job, remedy)
        nodes.append(blocks)
    return nodes


def _always(kernel: GateKernel) -> KernelMaker:
    return lambda batch: kernel
