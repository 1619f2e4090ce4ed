"""Why a reservoir fails, and what to change."""

from .measure import diagnose
from .report import Diagnosis

__all__ = ["Diagnosis", "diagnose"]
