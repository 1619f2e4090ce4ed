"""Settings chosen on held-out rows, or from the exact moments."""

from .edge import EdgeOfChaos, find_edge_of_chaos
from .estimator import Tuning, tune

__all__ = ["EdgeOfChaos", "Tuning", "find_edge_of_chaos", "tune"]
