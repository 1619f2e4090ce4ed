"""The ``qiskit.synthesis`` plugins of :class:`EvolutionGate`.

Every call of ``transpile`` in the environment imports this module. QPY loads the gate as a plain
``Gate`` without its Hamiltonian, and all plugins then leave it to its exact definition.
"""

import warnings
from typing import Any

from qiskit.circuit import QuantumCircuit
from qiskit.transpiler.passes.synthesis.plugin import HighLevelSynthesisPlugin

from .evolution import EvolutionGate
from .product_formula import ProductFormula


class ProductFormulaWarning(UserWarning):
    """Reports the error of a product formula, which is also its attribute ``error``."""

    error: float


class ExactSynthesis(HighLevelSynthesisPlugin):  # type: ignore[misc]
    """``qrc_evolution.default``: the exact matrix, for Qiskit's own unitary synthesis."""

    def run(self, high_level_object: Any, *_: Any, **options: Any) -> QuantumCircuit | None:
        """Return the gate's definition."""
        definition = high_level_object.definition
        return None if definition is None else definition.copy()


class GivensSynthesis(HighLevelSynthesisPlugin):  # type: ignore[misc]
    """``qrc_evolution.givens``: exact synthesis for quadratic Hamiltonians, skipped for others."""

    def run(self, high_level_object: Any, *_: Any, **options: Any) -> QuantumCircuit | None:
        """Return Givens rotations on neighbouring qubits."""
        from .givens import givens_circuit

        if not isinstance(high_level_object, EvolutionGate):
            return None
        return givens_circuit(high_level_object)


class ProductFormulaSynthesis(HighLevelSynthesisPlugin):  # type: ignore[misc]
    """``qrc_evolution.product_formula``, with the options ``order`` and ``reps``."""

    def run(self, high_level_object: Any, *_: Any, **options: Any) -> QuantumCircuit | None:
        """Return the product formula, and report its error as a warning."""
        if not isinstance(high_level_object, EvolutionGate):
            return None
        formula = ProductFormula(**{k: options[k] for k in ("order", "reps") if k in options})
        error = formula.error(high_level_object)
        warning = ProductFormulaWarning(
            f"{formula} is within {error:.3g} of the exact evolution, in spectral norm."
        )
        warning.error = error
        warnings.warn(warning, stacklevel=2)
        return formula.circuit(high_level_object)
