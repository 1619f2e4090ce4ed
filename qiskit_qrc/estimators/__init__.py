"""The scikit-learn interface."""

from .defaults import default_reservoir
from .regressor import ReservoirRegressor
from .transformer import ReservoirTransformer

__all__ = ["ReservoirRegressor", "ReservoirTransformer", "default_reservoir"]
