"""Compile a reservoir for a quantum device, to run there or to simulate with its noise."""

from .compilation import (
    DeviceCircuits,
    check_compilation,
    check_runs_on_a_device,
    encoding_angles,
    step_angles,
)
from .line import choose_lines
from .model import DeviceModel
from .settings import Setting, measurement_settings

__all__ = [
    "DeviceCircuits",
    "DeviceModel",
    "Setting",
    "check_compilation",
    "check_runs_on_a_device",
    "choose_lines",
    "encoding_angles",
    "measurement_settings",
    "step_angles",
]
