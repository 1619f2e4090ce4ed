"""Backends compute a reservoir's features from its inputs, by simulation or on a QPU."""

import lazy_loader

# Names load on first use, from the list in __init__.pyi.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
