"""A function for each kind of plot. Each takes an optional ``Axes`` and returns it."""

from .forecast import plot_forecast

__all__ = ["plot_forecast"]
