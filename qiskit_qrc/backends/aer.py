"""The reservoir's own circuit on Aer's density-matrix method."""

from collections.abc import Sequence
from typing import Any

from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel

from .._resources import require_memory
from ..reservoirs import Reservoir
from .aer_noise import check_noise_applies, measurement_matrix
from .aer_program import AerProgram, AerStep, native_step
from .direct import DirectBackend
from .program import Program
from .simulator import SimulatorBackend


class AerDensityBackend(SimulatorBackend):
    """Runs reset, encoding and evolution on Aer, and reads the features from the saved states.

    Only the density-matrix method treats a reset exactly; Aer's other methods sample it.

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
    ) -> None:
        self.noise_model = noise_model
        self.shots = shots
        self.seed = seed
        self.window = window
        self.basis_gates = basis_gates
        self.options = options
        self.validate()

    @classmethod
    def from_simulator(cls, simulator: AerSimulator) -> "AerDensityBackend":
        """Return a backend with a simulator's noise model, seed and options.

        Values are exact unless the simulator's ``shots`` were changed from Aer's default.
        """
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
        return cls(noise_model, shots=shots, seed=seed, options=options or None)

    def validate(self) -> None:
        """Raise ``ValueError`` if a setting is out of range."""
        super().validate()
        if self.noise_model is not None and not isinstance(self.noise_model, NoiseModel):
            raise ValueError(
                f"noise_model must be an Aer NoiseModel, got {type(self.noise_model).__name__}."
            )
        fixed = {"method", "noise_model", "shots", "enable_truncation"} & set(self.options or {})
        if fixed:
            raise ValueError(
                f"options cannot set {sorted(fixed)}. The method is always 'density_matrix'; "
                "noise_model and shots are arguments of the backend."
            )

    def compile(self, reservoir: Reservoir, steps: int) -> Program:
        """Return a program for ``reservoir``."""
        width = reservoir.num_qubits
        size = 16 * 4 ** int(width) * (12 + 2 * int(reservoir.virtual_nodes))
        require_memory(size, f"Aer on {width} qubits")
        return AerProgram(reservoir, self._step(reservoir), self.options or {})

    def _step(self, reservoir: Reservoir) -> AerStep:
        noise_model = self.noise_model if self._is_noisy else None
        step = native_step(reservoir, self.basis_gates)
        if noise_model is None:
            return AerStep(step, measurement_matrix(reservoir.readout().paulis, None))
        check_noise_applies(noise_model, step)
        partial = [native_step(reservoir, self.basis_gates, f) for f in reservoir.fractions[:-1]]
        measurement = measurement_matrix(reservoir.readout().paulis, noise_model)
        return AerStep(step, measurement, noise_model, partial)

    @property
    def _is_noisy(self) -> bool:
        return self.noise_model is not None and not self.noise_model.is_ideal()

    def _pilot(self, reservoir: Reservoir) -> Program:
        # Without noise the settled state and the washout belong to the reservoir alone.
        return (self if self._is_noisy else DirectBackend()).compile(reservoir, 0)
