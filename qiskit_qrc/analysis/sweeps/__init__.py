"""Parameter sweeps that run in parallel and resume."""

from .run import sweep
from .store import read_sweep

__all__ = ["read_sweep", "sweep"]
