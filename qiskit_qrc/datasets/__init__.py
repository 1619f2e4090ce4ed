"""Standard generated tasks, and real series in the public domain."""

from .generated import LORENZ_LYAPUNOV, delayed_memory, henon, lorenz, mackey_glass, narma, parity
from .real import load_co2, load_macro, load_sunspots

__all__ = [
    "LORENZ_LYAPUNOV",
    "delayed_memory",
    "henon",
    "load_co2",
    "load_macro",
    "load_sunspots",
    "lorenz",
    "mackey_glass",
    "narma",
    "parity",
]
