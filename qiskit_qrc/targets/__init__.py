"""Targets for a readout: functions ``y_k`` of the present and past inputs ``u_k, u_(k-1), …``."""

from .standard import centered_product, delay, legendre, product, raw_product
from .target import Factor, Target, Term

__all__ = [
    "Factor",
    "Target",
    "Term",
    "centered_product",
    "delay",
    "legendre",
    "product",
    "raw_product",
]
