"""A model beside classical baselines, on the same splits."""

from .table import compare

__all__ = ["compare"]
