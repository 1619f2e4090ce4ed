"""The fast simulator, which applies the reservoir's step as matrix products."""

from collections.abc import Sequence
from types import ModuleType
from typing import TYPE_CHECKING, Literal

from ...circuits import ProductFormula
from ...reservoirs import Reservoir
from ..arrays import resolve_device
from ..noisy import NoisyBackend
from ..program import Program
from .general import GeneralProgram
from .noise import local_channel
from .planner import compile_direct

if TYPE_CHECKING:
    from qiskit.quantum_info.operators.channel.quantum_channel import QuantumChannel
    from qiskit_aer.noise import NoiseModel, QuantumError

    from ..device import DeviceModel


class DirectBackend(NoisyBackend):
    """A density-matrix simulator that gives the same features as Aer, many times faster.

    It uses as many threads as BLAS may, so ``threadpoolctl`` and joblib's workers limit it.

    Args:
        shots: Measurements of each Pauli string for each row; ``None`` gives exact values.
        seed: Seeds the shot noise.
        window: The length of the rewinding protocol's window; ``None`` is one unbroken run.
        noise: A one-qubit channel, such as an Aer ``QuantumError``, that acts on every qubit after
            each evolution, before it is read.
        device: ``"cpu"``, or ``"cuda"`` for an NVIDIA GPU through CuPy.
        precision: ``"single"`` is faster, and leaves errors of about 1e-6 in the features.
        noise_model: An Aer ``NoiseModel``. It, and the arguments after it, mean what they do in
            :class:`~qiskit_qrc.AerDensityBackend`, and give the same numbers.

    Examples:
        >>> import qiskit_qrc as qrc
        >>> reservoir = qrc.SYKReservoir(3, observables="z")
        >>> result = qrc.DirectBackend().run(reservoir, [0.1, 0.5, 0.9, 0.3])
        >>> result.features.shape, result.feature_names
        ((4, 3), ('Z0', 'Z1', 'Z2'))
    """

    def __init__(
        self,
        *,
        shots: int | None = None,
        seed: int | None = None,
        window: int | None = None,
        noise: "QuantumError | QuantumChannel | None" = None,
        device: Literal["cpu", "cuda"] | ModuleType = "cpu",
        precision: Literal["double", "single"] = "double",
        noise_model: "NoiseModel | None" = None,
        basis_gates: Sequence[str] | None = None,
        device_model: "DeviceModel | None" = None,
        qubits: Sequence[int] | None = None,
        product_formula: ProductFormula | None = None,
        copies: int = 1,
    ) -> None:
        self.shots = shots
        self.seed = seed
        self.window = window
        self.noise = noise
        self.device = device
        self.precision = precision
        self.noise_model = noise_model
        self.basis_gates = basis_gates
        self.device_model = device_model
        self.qubits = qubits
        self.product_formula = product_formula
        self.copies = copies
        self.validate()

    def validate(self) -> None:
        """Raise an error if a setting is out of range or the device is missing."""
        super().validate()
        resolve_device(self.device, self.precision)
        if self.noise is not None:
            local_channel(self.noise)

    def compile(self, reservoir: Reservoir, steps: int) -> Program:
        """Return a program for ``reservoir``, prepared to read out about ``steps`` steps."""
        self._check_job(reservoir, steps)
        if (
            self.has_gate_noise
            or not reservoir.has_fixed_evolution
            or self._follows_runs(reservoir)
        ):
            return self.general_program(reservoir, steps * (self.window or 1))
        noise = None if self.noise is None else local_channel(self.noise)
        return compile_direct(reservoir, steps, noise, resolve_device(self.device, self.precision))

    def general_program(self, reservoir: Reservoir, steps: int) -> GeneralProgram:
        """Return the general kernel's program, which runs any step under this backend's noise."""
        self._check_job(reservoir, steps)
        device, width = resolve_device(self.device, self.precision), int(reservoir.num_qubits)
        device.require_memory(112 * 4**reservoir.memory_qubits, f"A step on {width} qubits")
        noise = None if self.noise is None else local_channel(self.noise)
        return GeneralProgram.of(*self._compiled_step(reservoir, noise), device, steps)
