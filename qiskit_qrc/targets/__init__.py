"""What is learned: functions of the inputs ``u_k``, with ``z_k = u_k - 1/2``."""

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
