"""Reservoirs: the circuit for one time step, and the observables that are measured."""

from .base import Reservoir, Wiring
from .brickwork import BrickworkReservoir
from .circuit import CircuitReservoir
from .custom import StepReservoir
from .designed import DesignedReservoir
from .gue import GUEReservoir
from .hamiltonian import HamiltonianFamily, HamiltonianReservoir
from .ising import IsingReservoir
from .lindblad import LindbladReservoir
from .observables import Observables, resolve_observables
from .parallel import ParallelReservoir
from .streaming import StreamingReservoir
from .syk import SYKReservoir

__all__ = [
    "BrickworkReservoir",
    "CircuitReservoir",
    "DesignedReservoir",
    "GUEReservoir",
    "HamiltonianFamily",
    "HamiltonianReservoir",
    "IsingReservoir",
    "LindbladReservoir",
    "Observables",
    "ParallelReservoir",
    "Reservoir",
    "SYKReservoir",
    "StepReservoir",
    "StreamingReservoir",
    "Wiring",
    "resolve_observables",
]
