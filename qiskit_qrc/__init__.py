"""Quantum reservoir computing with Qiskit and scikit-learn.

Names load on first use, from the list in ``__init__.pyi``: Qiskit imports this package for its
transpiler plugins, and must not pay for OpenFermion, scikit-learn or matplotlib.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
