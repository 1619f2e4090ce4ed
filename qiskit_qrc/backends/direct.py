"""The reservoir's circuit as tuned linear algebra."""

from typing import Any

from ..reservoirs import Reservoir
from .arrays import resolve_device
from .dense_program import compile_dense
from .program import Program
from .simulator import SimulatorBackend


class DirectBackend(SimulatorBackend):
    """Gives Aer's noiseless features many times faster, from the same circuit.

    It uses as many threads as BLAS may, so ``threadpoolctl`` and joblib's workers limit it.

    Args:
        shots: Measurements of each Pauli string for each row; ``None`` gives exact values.
        seed: Seeds the shot noise.
        window: The length of the rewinding protocol's window; ``None`` is one unbroken run.
        device: ``"cpu"``, or ``"cuda"`` for an NVIDIA GPU through CuPy.
    """

    def __init__(
        self,
        *,
        shots: int | None = None,
        seed: int | None = None,
        window: int | None = None,
        device: Any = "cpu",
    ) -> None:
        self.shots = shots
        self.seed = seed
        self.window = window
        self.device = device
        self.validate()

    def validate(self) -> None:
        """Raise an error if a setting is out of range or the device is missing."""
        super().validate()
        resolve_device(self.device)

    def compile(self, reservoir: Reservoir, steps: int) -> Program:
        """Return a program for ``reservoir``, prepared to read out about ``steps`` steps."""
        return compile_dense(reservoir, steps, resolve_device(self.device))
