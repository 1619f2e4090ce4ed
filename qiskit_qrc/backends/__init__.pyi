from .aer import AerDensityBackend as AerDensityBackend
from .base import Backend as Backend
from .base import ReservoirResult as ReservoirResult
from .base import ReservoirState as ReservoirState
from .direct import DirectBackend as DirectBackend
from .resolve import resolve_backend as resolve_backend
