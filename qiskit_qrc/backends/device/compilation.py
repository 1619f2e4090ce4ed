"""Transpile one step of a reservoir for a line of device qubits, preserving the qubit layout."""

from collections.abc import Hashable, Sequence
from copy import deepcopy
from functools import cached_property

import numpy as np
import rustworkx
from qiskit.circuit import Parameter, QuantumCircuit
from qiskit.transpiler import PassManager, Target, TranspilerError, generate_preset_pass_manager

from ..._checks import check_integer
from ..._resources import cached
from ..._typing import RealArray
from ...circuits import EvolutionGate, ProductFormula
from ...circuits.givens import givens_circuit
from ...reservoirs import Reservoir
from ...reservoirs.step import Step
from ..operations import Angles
from .line import choose_lines
from .model import DeviceModel
from .pieces import Piece, compile_pieces, device_instructions
from .settings import measurement_settings

#: A dense unitary on more qubits needs over 30,000 two-qubit gates, and minutes to synthesise.
_WIDEST_DENSE = 7
SHALLOWER = (
    "Use fewer qubits or layers. StreamingReservoir() and BrickworkReservoir() need 18 two-qubit "
    "gates a step."
)


def check_compilation(qubits: Sequence[int] | None, product_formula: object) -> None:
    """Raise ``ValueError`` if ``qubits=`` or ``product_formula=`` is invalid."""
    if qubits is not None and np.ndim(np.array(qubits, dtype=object)) != 1:
        raise ValueError(f"qubits must be a list of the device's qubit numbers, got {qubits!r}.")
    for qubit in () if qubits is None else qubits:
        check_integer("Each of qubits", qubit, 0)
    if not isinstance(product_formula, ProductFormula | None):
        raise ValueError(
            "product_formula must be None or a qiskit_qrc.circuits.ProductFormula(order, reps), "
            f"got {product_formula!r}."
        )


def check_runs_on_a_device(reservoir: Reservoir) -> None:
    """Raise ``ValueError``, with the reason, unless the step can be compiled for a device."""
    if not reservoir.has_fixed_evolution:
        device_instructions(reservoir.flat_step())


def has_own_measurements(reservoir: Reservoir, streamed: bool) -> bool:
    """Whether the whole step is compiled, including any measurements in it.

    Otherwise it is compiled as reset, encoding and a fixed unitary, and the qubits are measured
    once, at the end of the window.
    """
    return streamed or not reservoir.has_fixed_evolution


def step_angles(reservoir: Reservoir, inputs: RealArray, streamed: bool) -> RealArray:
    """Return the values of a compiled step's parameters, for each row of inputs."""
    if not has_own_measurements(reservoir, streamed):
        return encoding_angles(reservoir, inputs)
    rows = inputs.reshape(-1, inputs.shape[-1])
    angles = np.hstack([node(rows) for node in _node_angles(reservoir)])
    return angles.reshape(*inputs.shape[:-1], angles.shape[1])


def _node_angles(reservoir: Reservoir) -> list[Angles]:
    """Return, for each virtual node, the function from inputs to the step's gate angles."""

    def find(step: Step) -> Angles:
        columns = {each: column for column, each in enumerate(step.inputs + step.fed_back)}
        return Angles(list(device_instructions(step)[1]), columns)

    steps = map(reservoir.flat_step, reservoir.fractions)
    return cached(("angles", reservoir.cache_key()), 0, lambda: [*map(find, steps)])


def encoding_angles(reservoir: Reservoir, inputs: RealArray) -> RealArray:
    """Return the RY angle of each input qubit, then its RZ angle if the encoding is complex.

    Circuits take these as their parameters, so that the service evaluates no function of an input.
    """
    zero, one = np.moveaxis(reservoir.encoding_gate.states(inputs), -1, 0)
    if np.isrealobj(zero):
        return np.asarray(2 * np.arctan2(one, zero))
    tilts = 2 * np.arctan2(np.abs(one), np.abs(zero))
    return np.concatenate([tilts, np.angle(one) - np.angle(zero)], axis=-1)


def _key(
    reservoir: Reservoir, model: DeviceModel, qubits: Sequence[int] | None, *settings: Hashable
) -> Hashable:
    return (
        "line",
        reservoir.cache_key(),
        model.key,
        None if qubits is None else (*qubits,),
        settings,
    )


class DeviceCircuits:
    """A reservoir in a device's native gates, with qubits numbered as in the reservoir.

    Args:
        reservoir: The reservoir.
        model: The device.
        qubits: The device qubit for each reservoir qubit; ``None`` picks the best line.
        product_formula: Approximates Hamiltonian evolution; ``None`` is exact.
        streamed: Whether the step's own measurements are read at every step of one long circuit.

    Attributes:
        key: Its cache key.
        target: The calibrated target, restricted to these qubits.
        nodes: For each virtual node, the pieces of the step up to that node.
        parameters: The parameters of the pieces, in the order of :func:`step_angles`.
        reads_bits: Whether the features come from the step's classical bits. Otherwise all qubits
            are measured at the end of a window, after a change of basis.
        settings: The measurement settings.
        basis_changes: The compiled change of basis for each setting.
        synthesis_error: The product formula's error in one step, in spectral norm.
    """

    def __init__(
        self,
        reservoir: Reservoir,
        model: DeviceModel,
        qubits: Sequence[int] | None = None,
        product_formula: ProductFormula | None = None,
        streamed: bool = False,
    ) -> None:
        self.key = _key(reservoir, model, qubits, product_formula, streamed)
        branches = not reservoir.has_fixed_evolution and any(
            each.condition for each in reservoir.flat_step().instructions
        )
        if branches and "if_else" not in model.target.operation_names:
            raise ValueError(
                f"The step has an if_test, and {model.name} runs no dynamic circuits. Choose a "
                "device with 'if_else' in device.target, or use controlled gates."
            )
        self.model = model = model.streaming if streamed else model
        self.reservoir, self.streamed, self._formula = reservoir, streamed, product_formula
        (self.qubits,) = choose_lines(model, [reservoir], qubits)
        self.target: Target = model.restricted(self.qubits)
        self._bare = model.restricted(self.qubits, calibrated=False)
        self.settings = measurement_settings(reservoir.readout().paulis)
        self.synthesis_error = 0.0
        self.parameters: list[Parameter] = []
        as_it_stands = has_own_measurements(reservoir, streamed)
        self.reads_bits = as_it_stands and reservoir.is_measured
        try:
            self.nodes = [
                *map(self._any_step if as_it_stands else self._paper_step, reservoir.fractions)
            ]
            self.basis_changes = [
                QuantumCircuit(len(self.qubits))
                if self.reads_bits
                else self._compile(s.basis_change)
                for s in self.settings
            ]
        except TranspilerError as error:
            raise ValueError(
                f"The reservoir cannot be compiled into {model.name}'s gates "
                f"{model.gate_names()}: {error}"
            ) from None

    @classmethod
    def of(
        cls,
        reservoir: Reservoir,
        model: DeviceModel,
        qubits: Sequence[int] | None,
        product_formula: ProductFormula | None,
        streamed: bool,
    ) -> "DeviceCircuits":
        """Return the compiled reservoir, from the cache."""
        rest = model, qubits, product_formula, streamed
        return cached(_key(reservoir, *rest), 0, lambda: cls(deepcopy(reservoir), *rest))

    @cached_property
    def whole_step(self) -> QuantumCircuit:
        """The step as one circuit, with every conditional piece included unconditionally."""
        whole = self.nodes[-1][0].circuit.copy_empty_like()
        for piece in self.nodes[-1]:
            whole.compose(piece.circuit, inplace=True)
        return whole

    @cached_property
    def flip(self) -> QuantumCircuit:
        """X on every qubit."""
        circuit = QuantumCircuit(len(self.qubits))
        circuit.x(circuit.qubits)
        return self._compile(circuit)

    def _any_step(self, fraction: float) -> list[Piece]:
        """Compile the step up to a virtual node, and add its angles to the parameters."""
        step, self.synthesis_error = self.reservoir.flat_step(fraction), 0.0
        instructions, angles = device_instructions(step, len(self.parameters))
        self.parameters += angles.values()
        return compile_pieces(instructions, step, lambda gates: self._compile(self._expand(gates)))

    def _paper_step(self, fraction: float) -> list[Piece]:
        """Compile reset, encoding and evolution. All virtual nodes share the encoding's angles."""
        circuit, self.synthesis_error = QuantumCircuit(len(self.qubits)), 0.0
        circuit.reset(range(self.reservoir.input_qubits))
        evolution = self._compile(self._expand(self.reservoir.evolution(fraction)))
        return [Piece(circuit.compose(self._encoding).compose(evolution))]

    @cached_property
    def _encoding(self) -> QuantumCircuit:
        circuit, inputs = QuantumCircuit(len(self.qubits)), int(self.reservoir.input_qubits)
        for index in range(encoding_angles(self.reservoir, np.full(inputs, 0.5)).size):
            self.parameters.append(angle := Parameter(f"angle_{index:04}"))
            (circuit.ry if index < inputs else circuit.rz)(angle, index % inputs)
        return self._compile(circuit)

    def _expand(self, evolution: QuantumCircuit) -> QuantumCircuit:
        """Decompose evolution gates by Givens rotations or the product formula; sum the errors."""
        expanded = evolution.copy_empty_like()
        for instruction in evolution.data:
            gate, circuit = instruction.operation, None
            if isinstance(gate, EvolutionGate):
                circuit = givens_circuit(gate)
                if circuit is None and self._formula is not None:
                    circuit = self._formula.circuit(gate)
                    self.synthesis_error += self._formula.error(gate)
            if circuit is not None:
                expanded.compose(circuit, instruction.qubits, inplace=True)
                continue
            dense = gate.name in ("unitary", "qrc_evolution") and gate.num_qubits > _WIDEST_DENSE
            if dense and "unitary" not in self._bare.operation_names:
                raise ValueError(
                    f"Exact evolution on {gate.num_qubits} qubits needs about "
                    f"{4.0**gate.num_qubits / 2:.0e} two-qubit gates a step, and "
                    f"{self.model.name} would return only noise. {SHALLOWER}"
                )
            expanded.append(instruction)
        return expanded

    @cached_property
    def _transpilers(self) -> list[PassManager]:
        return [
            generate_preset_pass_manager(
                2,
                target=self._bare,
                initial_layout=list(range(len(self.qubits))),
                routing_method=routing,
                seed_transpiler=0,
                qubits_initially_zero=False,
            )
            for routing in ("sabre", "none")
        ]

    def _compile(self, circuit: QuantumCircuit) -> QuantumCircuit:
        routing, translating = self._transpilers
        routed = routing.run(circuit)
        compiled = QuantumCircuit(len(self.qubits)).compose(routed)
        ends = routed.layout.final_index_layout() if routed.layout else []
        if ends == sorted(ends):
            return compiled
        # Routing permuted the qubits. Swap them back, since the next step needs the same layout.
        coupling = self._bare.build_coupling_map()
        graph = (
            rustworkx.generators.complete_graph(len(ends))
            if coupling is None
            else coupling.graph.to_undirected(multigraph=False)
        )
        homes = {end: home for home, end in enumerate(ends)}
        for a, b in rustworkx.graph_token_swapper(graph, homes, 8, 0):
            for control, other in ((a, b), (b, a), (a, b)):  # a swap gate would be elided again
                compiled.cx(control, other)
        return QuantumCircuit(len(self.qubits)).compose(translating.run(compiled))
