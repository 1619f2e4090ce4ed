"""A report on a reservoir's memory, nonlinearity and noise, with suggested changes."""

from .measure import diagnose
from .report import Diagnosis

__all__ = ["Diagnosis", "diagnose"]
