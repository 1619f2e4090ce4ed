"""Instructions for encoding, evolution and dissipation, and their synthesis into gates."""

# Qiskit imports this package in every transpile(): keep OpenFermion, sklearn and matplotlib out.
from .dissipation import LindbladEvolution
from .encoding import AmplitudeEncodingGate, AngleEncodingGate, EncodingGate, resolve_encoding
from .evolution import EvolutionGate, circuit_unitary
from .plugins import ProductFormulaWarning
from .product_formula import ProductFormula

__all__ = [
    "AmplitudeEncodingGate",
    "AngleEncodingGate",
    "EncodingGate",
    "EvolutionGate",
    "LindbladEvolution",
    "ProductFormula",
    "ProductFormulaWarning",
    "circuit_unitary",
    "resolve_encoding",
]
