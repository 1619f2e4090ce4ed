"""Gates and their synthesis. This imports no OpenFermion, scikit-learn or matplotlib."""

from .encoding import AmplitudeEncodingGate, AngleEncodingGate, EncodingGate, resolve_encoding
from .evolution import EvolutionGate, circuit_unitary
from .plugins import ProductFormulaWarning
from .product_formula import ProductFormula

__all__ = [
    "AmplitudeEncodingGate",
    "AngleEncodingGate",
    "EncodingGate",
    "EvolutionGate",
    "ProductFormula",
    "ProductFormulaWarning",
    "circuit_unitary",
    "resolve_encoding",
]
