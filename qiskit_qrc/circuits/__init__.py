"""Encoding and evolution gates. Nothing here loads OpenFermion, scikit-learn or matplotlib."""

from .encoding import AmplitudeEncodingGate, AngleEncodingGate, EncodingGate, resolve_encoding
from .evolution import EvolutionGate, circuit_unitary

__all__ = [
    "AmplitudeEncodingGate",
    "AngleEncodingGate",
    "EncodingGate",
    "EvolutionGate",
    "circuit_unitary",
    "resolve_encoding",
]
