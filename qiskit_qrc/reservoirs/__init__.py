"""Reservoir families and their observables."""

from .base import Reservoir
from .brickwork import BrickworkReservoir
from .circuit import CircuitReservoir
from .gue import GUEReservoir
from .hamiltonian import HamiltonianFamily, HamiltonianReservoir
from .ising import IsingReservoir
from .observables import Observables, resolve_observables
from .syk import SYKReservoir

__all__ = [
    "BrickworkReservoir",
    "CircuitReservoir",
    "GUEReservoir",
    "HamiltonianFamily",
    "HamiltonianReservoir",
    "IsingReservoir",
    "Observables",
    "Reservoir",
    "SYKReservoir",
    "resolve_observables",
]
