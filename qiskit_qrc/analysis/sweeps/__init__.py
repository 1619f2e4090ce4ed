"""Parameter sweeps that run in parallel and resume."""

from .run import sweep

__all__ = ["sweep"]
