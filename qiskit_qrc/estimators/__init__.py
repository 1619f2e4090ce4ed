"""The scikit-learn interface."""

from .base import EXPECTED_FAILED_CHECKS
from .classifier import ReservoirClassifier
from .defaults import default_reservoir, sequence_reservoirs, tabular_reservoirs
from .forecaster import ReservoirForecaster
from .intervals import Interval
from .memoryless import MemorylessTransformer, QuantumExtremeLearningMachine
from .regressor import ReservoirRegressor
from .stream import RowStream
from .transformer import ReservoirTransformer

__all__ = [
    "EXPECTED_FAILED_CHECKS",
    "Interval",
    "MemorylessTransformer",
    "QuantumExtremeLearningMachine",
    "ReservoirClassifier",
    "ReservoirForecaster",
    "ReservoirRegressor",
    "ReservoirTransformer",
    "RowStream",
    "default_reservoir",
    "sequence_reservoirs",
    "tabular_reservoirs",
]
