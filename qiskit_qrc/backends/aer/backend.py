"""The reservoir's own circuit on Aer's density-matrix method."""

from collections.abc import Sequence
from copy import deepcopy
from typing import Any

from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel

from ..._resources import cached, require_memory
from ...circuits import ProductFormula
from ...reservoirs import Reservoir
from ...reservoirs.step import as_circuit
from ..device import DeviceModel
from ..device.noise_model import (
    check_noise_applies,
    measurement_matrix,
    native_instructions,
)
from ..direct import DirectBackend
from ..noisy import NoisyBackend
from ..program import Program
from ..simulator import SimulatorBackend
from ..threads import thread_count
from .general import AerStepProgram
from .program import AerProgram, AerStep, DeviceProgram, template_bytes


class AerDensityBackend(NoisyBackend):
    """Runs the reservoir's step on Aer, and reads the features from the saved states.

    Only the density-matrix method treats a reset exactly; Aer's other methods sample it. They all
    sample a measurement, so each classical bit of a step is held in one more qubit.

    Args:
        noise_model: An Aer ``NoiseModel``, readout errors included. The encodings are ``ry`` gates
            and an exact evolution is one ``unitary``. A model that would miss the circuit is an
            error, not a noiseless run.
        shots: Measurements of each Pauli string for each row; ``None`` gives exact values.
        seed: Seeds the shot noise.
        window: The length of the rewinding protocol's window; ``None`` is one unbroken run.
        basis_gates: Compile each step into these gates first, on fully connected qubits, so that
            errors on gates such as ``cx`` apply to the evolution.
        options: Further options of ``AerSimulator``, such as ``{"device": "GPU"}``.
        device_model: The device to rehearse. :meth:`from_device` sets it and the rest.
        qubits: The device's qubits to use.
        product_formula: How the device approximates Hamiltonian evolution.
        copies: The lines that run each part, whose features are averaged.

    Examples:
        >>> import qiskit_qrc as qrc
        >>> backend = qrc.AerDensityBackend(shots=1000, seed=0)
        >>> backend.run(qrc.SYKReservoir(3, observables="z"), [0.1, 0.5, 0.9, 0.3]).features.shape
        (4, 3)
    """

    def __init__(
        self,
        noise_model: NoiseModel | None = None,
        *,
        shots: int | None = None,
        seed: int | None = None,
        window: int | None = None,
        basis_gates: Sequence[str] | None = None,
        options: dict[str, Any] | None = None,
        device_model: DeviceModel | None = None,
        qubits: Sequence[int] | None = None,
        product_formula: ProductFormula | None = None,
        copies: int = 1,
    ) -> None:
        self.noise_model = noise_model
        self.shots = shots
        self.seed = seed
        self.window = window
        self.basis_gates = basis_gates
        self.options = options
        self.device_model = device_model
        self.qubits = qubits
        self.product_formula = product_formula
        self.copies = copies
        self.validate()

    @classmethod
    def from_simulator(cls, simulator: AerSimulator) -> "AerDensityBackend":
        """Return a backend with a simulator's noise model, seed and options.

        Values are exact unless the simulator's ``shots`` were changed from Aer's default. A
        simulator with a coupling map, as from ``AerSimulator.from_backend``, is a device.
        """
        if not isinstance(simulator, AerSimulator):
            raise ValueError(f"simulator must be an AerSimulator, got {simulator!r:.80}.")
        defaults = AerSimulator().options
        options = {
            name: value for name, value in simulator.options.items() if value != defaults.get(name)
        }
        method = options.pop("method", None)
        if method not in (None, "automatic", "density_matrix"):
            raise ValueError(
                f"The simulator has method={method!r}, which samples resets. Use "
                "AerSimulator(method='density_matrix')."
            )
        options.pop("enable_truncation", None)
        noise_model, shots = options.pop("noise_model", None), options.pop("shots", None)
        seed = options.pop("seed_simulator", None)
        if simulator.coupling_map is not None:
            return cls.from_device(simulator, shots=shots, seed=seed, options=options or None)
        return cls(noise_model, shots=shots, seed=seed, options=options or None)

    def validate(self) -> None:
        """Raise ``ValueError`` if a setting is out of range."""
        super().validate()
        if not isinstance(self.options, dict | None):
            raise ValueError(f"options must be a dict of Aer's options, got {self.options!r}.")
        fixed = {"method", "noise_model", "shots", "enable_truncation"} & set(self.options or {})
        if fixed:
            raise ValueError(
                f"options cannot set {sorted(fixed)}. The method is always 'density_matrix'; "
                "noise_model and shots are arguments of the backend."
            )

    def compile(self, reservoir: Reservoir, steps: int) -> Program:
        """Return a program for ``reservoir``."""
        self._check_job(reservoir, steps)
        measures = self._follows_runs(reservoir) or self._streams(reservoir)
        if measures or not reservoir.has_fixed_evolution:
            require_memory(416 * 4 ** int(reservoir.num_qubits), "This step on Aer")
            return AerStepProgram(self._compiled_step(reservoir)[0], self.options or {})
        width = reservoir.num_qubits
        matrix, nodes, job = (
            16 * 4 ** int(width),
            int(reservoir.virtual_nodes),
            f"Aer on {width} qubits",
        )
        require_memory(26 * matrix, job)
        remedy = "Use fewer qubits or virtual_nodes."
        require_memory(matrix * (24 + 2 * nodes), f"{job} with {nodes} virtual nodes", remedy)
        if self.device_model is None:
            options = self.options or {}

            def build() -> AerProgram:
                return AerProgram(reservoir, self._step(reservoir), options)

            # An object such as an executor has no stable key, and may change after this run.
            if not all(isinstance(value, int | float | str | None) for value in options.values()):
                return build()
            key = "aer", self._step_key(reservoir), frozenset(options.items()), thread_count()
            return cached(key, 2**24 + matrix * (1 + nodes) + template_bytes(width), build)
        rehearsal = self._rehearsed(reservoir)
        *earlier, whole = (piece.circuit for (piece,) in rehearsal.nodes)
        step = AerStep(whole, rehearsal.measurement, None, earlier)
        return DeviceProgram(reservoir, step, self.options or {})

    def _step(self, reservoir: Reservoir) -> AerStep:
        # A cached program outlives this backend, whose noise model may be edited in place.
        model, width = deepcopy(self._errors), int(reservoir.num_qubits)
        # The measurement may be refused, so it precedes the circuits, which can take minutes.
        measurement = measurement_matrix(reservoir.readout().paulis, model)
        circuits = []
        for fraction in reversed(reservoir.fractions if model else [1.0]):
            native = native_instructions(reservoir.flat_step(fraction), model, self.basis_gates)
            if model is not None and fraction == 1:
                check_noise_applies(model, native, width)
            # Measured qubits are reset next, so their mean outcomes can be read from the state.
            circuits.append(as_circuit([each for each in native if not each.bits], width))
        return AerStep(circuits[0], measurement, model, circuits[:0:-1])

    def _pilot(self) -> SimulatorBackend:
        # Without noise the settled state and the washout belong to the reservoir alone.
        return super()._pilot() if self.has_gate_noise else DirectBackend()
