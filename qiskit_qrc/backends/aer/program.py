"""The standard step on Aer: short chunks of one circuit, joined by ``set_density_matrix``."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse
from qiskit.circuit import Instruction, ParameterVector, QuantumCircuit
from qiskit_aer import AerError, AerSimulator
from qiskit_aer.library import SaveDensityMatrix
from qiskit_aer.noise import NoiseModel

from ..._typing import ComplexArray, RealArray
from ...reservoirs import Reservoir
from ..device.compilation import encoding_angles
from ..program import Program, to_coordinates
from ..threads import one_thread, thread_count

#: Density-matrix entries that one Aer job saves. Aer holds about five copies of them.
_CHUNK = 2**20
#: Steps in one circuit. Building a template costs more for each step than running a small one.
_LONGEST = 96
#: The most entries of Pauli strings that are held in the Heisenberg picture of earlier nodes.
_MOST_TURNED = 2**21
#: The most templates that a program keeps, and the most entries of unitaries in all of them.
_MOST_TEMPLATES, _MOST_KEPT = 9, 2 * _CHUNK


@dataclass(frozen=True, eq=False)
class AerStep:
    """One step of a reservoir as Aer runs it.

    Attributes:
        circuit: Reset, encoding and evolution in Aer's own instructions. Its sorted parameters are
            the inputs, one for each input qubit, and it leaves every qubit in its place.
        measurement: Takes a flattened density matrix to the values of the Pauli strings.
        noise_model: The errors on these instructions.
        partial: With noise, the step up to each earlier virtual node. Like a device, Aer runs them
            apart from the unbroken series, so reading a node does not disturb the memory.
    """

    circuit: QuantumCircuit
    measurement: scipy.sparse.csr_array
    noise_model: NoiseModel | None = None
    partial: Sequence[QuantumCircuit] = ()


class AerProgram(Program):
    """A program whose series are Aer's parallel experiments."""

    _turned_strings: RealArray | None = None

    def __init__(self, reservoir: Reservoir, step: AerStep, options: dict[str, Any]) -> None:
        self._step = step
        self._size = size = 2 ** int(reservoir.num_qubits)
        self.dimension = 2**reservoir.memory_qubits
        self.columns = reservoir.virtual_nodes * step.measurement.shape[0]
        self._threads = thread_count()
        self._rows = max(1, min(512, _CHUNK // size**2))
        if options.get("precision") == "single":
            self.tolerance = 2e-6
        self.piece = self._rows
        self._templates: dict[int, QuantumCircuit] = {}
        # Without noise, an earlier node's state is the saved one turned back: U_f U† ρ U U_f†.
        self._turns = []
        if not step.partial and reservoir.virtual_nodes > 1:
            back = reservoir.unitary().conj().T
            self._turns = [reservoir.unitary(f) @ back for f in reservoir.fractions[:-1]]
        # While they are small, the strings are turned once instead of every state.
        if self._turns and self.columns * size**2 <= _MOST_TURNED:
            strings = step.measurement.toarray().conj().reshape(-1, size, size)
            with one_thread():
                turned = [to_coordinates(turn.conj().T @ strings @ turn) for turn in self._turns]
            self._turned_strings = np.vstack([*turned, to_coordinates(strings)]).reshape(
                -1, size**2
            )
        self._simulator = make_simulator(step.noise_model, options)

    @property
    def width(self) -> int:
        """Enough experiments to fill the threads, and to pay for a job's fixed cost."""
        return max(self._threads if self._size <= 2**9 else 1, self._rows // 8)

    def stretches(self, steps: int) -> int:
        """One for each thread, once Aer's share of the time is large."""
        return min(self.width, self._threads) if self._size >= 16 else 1

    def evolve(
        self, memories: ComplexArray, inputs: RealArray, values: RealArray | None = None
    ) -> ComplexArray:
        """Step the memories through the inputs, filling in ``values`` where it is given."""
        ends = np.array(memories)
        for first in range(0, len(inputs), self.width):
            series = slice(first, first + self.width)
            length = max(1, min(_LONGEST, self._rows // len(ends[series])))
            for begin in range(0, inputs.shape[1], length):
                rows = inputs[series, begin : begin + length]
                template = self._template(rows.shape[1])
                states = self._execute(template, ends[series], rows.reshape(len(rows), -1))
                after = self._trace_out(states)
                if values is not None:
                    before = np.concatenate([ends[series, None], after[:, :-1]], axis=1)
                    values[series, begin : begin + length] = self._read(before, rows, states)
                ends[series] = after[:, -1] / np.linalg.trace(after[:, -1])[:, None, None].real
        return ends

    def _read(self, before: ComplexArray, rows: RealArray, states: ComplexArray) -> RealArray:
        starts, inputs = before.reshape(-1, *before.shape[2:]), rows.reshape(-1, rows.shape[2])
        nodes = [
            self._measure(self._execute(_repeat(circuit, 1), starts, inputs))
            for circuit in self._step.partial
        ]
        with one_thread():  # BLAS threads would spin on while Aer's own run
            if self._turned_strings is not None:
                flat = to_coordinates(states).reshape(*rows.shape[:2], -1)
                return np.tensordot(flat, self._turned_strings, axes=(2, 1))
            nodes += [self._measure(turn @ states @ turn.conj().T) for turn in self._turns]
        return np.hstack([*nodes, self._measure(states)]).reshape(*rows.shape[:2], -1)

    def _measure(self, states: ComplexArray) -> RealArray:
        flat = states.reshape(-1, self._size**2)
        return np.array([(self._step.measurement @ state).real for state in flat])

    def _trace_out(self, states: ComplexArray) -> ComplexArray:
        inputs = self._size // self.dimension
        return np.asarray(sum(states[..., b::inputs, b::inputs] for b in range(inputs)))

    def _template(self, steps: int) -> QuantumCircuit:
        if (template := self._templates.get(steps)) is None:
            kept = [*self._templates, steps]
            if len(kept) > _MOST_TEMPLATES or sum(kept) * self._size**2 > _MOST_KEPT:
                self._templates.clear()
            template = self._templates[steps] = _repeat(self._step.circuit, steps)
        return template

    def _execute(
        self, template: QuantumCircuit, memories: ComplexArray, inputs: RealArray
    ) -> ComplexArray:
        """Run the template from each memory, and return the saved states (series, steps, d, d)."""
        stride = self._size // self.dimension
        circuits = []
        for memory, row in zip(memories, inputs, strict=True):
            start = np.zeros((self._size, self._size), dtype=complex)
            start[::stride, ::stride] = memory
            circuit = template.assign_parameters(row)
            # Aer's SetDensityMatrix would diagonalise each state to check it.
            circuit.data[0] = circuit.data[0].replace(operation=set_state(start))
            circuits.append(circuit)
        return saved_states(self._simulator, circuits, template.metadata["steps"])


class DeviceProgram(AerProgram):
    """Runs a device's noisy step, whose parameters are the encoding's angles."""

    def __init__(self, reservoir: Reservoir, step: AerStep, options: dict[str, Any]) -> None:
        # Aer's own fusion would only spend time on channels that are fused already.
        super().__init__(reservoir, step, {"fusion_enable": False, **options})
        self._reservoir = reservoir

    def evolve(
        self, memories: ComplexArray, inputs: RealArray, values: RealArray | None = None
    ) -> ComplexArray:
        """Step the memories through the inputs, filling in ``values`` where it is given."""
        return super().evolve(memories, encoding_angles(self._reservoir, inputs), values)


def template_bytes(num_qubits: int) -> int:
    """Return the most that a program's templates hold: two copies of each step's unitary."""
    return 32 * min(_MOST_TEMPLATES * _LONGEST << 2 * int(num_qubits), _MOST_KEPT)


def make_simulator(noise_model: NoiseModel | None, options: dict[str, Any]) -> AerSimulator:
    """Return Aer's density-matrix simulator, with as many threads as BLAS may use."""
    settings = {"max_parallel_threads": thread_count(), "max_parallel_experiments": 0, **options}
    try:
        return AerSimulator(
            method="density_matrix", noise_model=noise_model, enable_truncation=False, **settings
        )
    except (AerError, AttributeError, TypeError) as error:
        raise ValueError(f"Aer does not accept options={options}: {error}") from None


def saved_states(
    simulator: AerSimulator, circuits: list[QuantumCircuit], steps: int
) -> ComplexArray:
    """Run circuits that save states as "0", "1", …, and return those: (circuits, steps, d, d)."""
    try:
        result = simulator.run(circuits, shots=1).result()
    except AerError as error:
        raise RuntimeError(f"The Aer run failed: {error}") from error
    # A reference cycle would keep the matrices until a full collection.
    for circuit in circuits:
        circuit.clear()
    if not result.success:
        reasons = {str(run.status) for run in result.results if not run.success}
        raise RuntimeError(f"The Aer run failed: {'; '.join(reasons) or result.status}")
    saved = [result.data(index) for index in range(len(circuits))]
    states = np.array([[data[str(k)].data for k in range(steps)] for data in saved], dtype=complex)
    if not math.isfinite(abs(states[:, -1].sum())):
        raise RuntimeError("The Aer run failed: it returned NaN. Check the circuit's angles.")
    return states


def set_state(matrix: ComplexArray) -> Instruction:
    """Return the instruction that sets the density matrix, without checking it."""
    return Instruction("set_density_matrix", len(matrix).bit_length() - 1, 0, [matrix])


def _repeat(step: QuantumCircuit, steps: int) -> QuantumCircuit:
    """Return ``steps`` steps that each save their state, after a placeholder for the start."""
    width = step.num_parameters
    inputs = ParameterVector("input", steps * width)
    circuit = QuantumCircuit(step.num_qubits, metadata={"steps": steps})
    circuit.barrier()
    for index in range(steps):
        bound = step.assign_parameters(inputs[index * width : (index + 1) * width])
        circuit.compose(bound, inplace=True, copy=False)
        circuit.append(SaveDensityMatrix(step.num_qubits, str(index)), circuit.qubits, copy=False)
    return circuit
