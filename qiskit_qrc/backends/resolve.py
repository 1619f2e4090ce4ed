"""Convert an estimator's ``backend=`` argument into a backend."""

from typing import TYPE_CHECKING

from sklearn.base import clone

from .base import Backend
from .direct import DirectBackend

if TYPE_CHECKING:
    from qiskit_aer import AerSimulator


def resolve_backend(backend: "Backend | AerSimulator | str") -> Backend:
    """Return a new backend for ``"aer"``, ``"direct"``, a backend, or an ``AerSimulator``."""
    if isinstance(backend, Backend):
        copy: Backend = clone(backend)
        return copy
    if isinstance(backend, str) and backend == "direct":
        return DirectBackend()

    from qiskit_aer import AerSimulator

    from .aer import AerDensityBackend

    if isinstance(backend, str) and backend == "aer":
        return AerDensityBackend()
    if isinstance(backend, AerSimulator):
        return AerDensityBackend.from_simulator(backend)
    raise ValueError(
        "backend must be 'aer', 'direct', an AerSimulator, or a backend of this library such as "
        f"DirectBackend(shots=1000), got {backend!r:.80}. Wrap a device in HardwareBackend, or "
        "rehearse it with AerDensityBackend.from_device."
    )
