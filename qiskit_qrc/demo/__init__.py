"""The demo: two forecasts beside classical baselines, the no-go theorem and the cost on a device.

It uses only the library's public names.
"""

from .experiments import Forecasts, check_no_go, forecast_lorenz, forecast_sunspots, plan_a_run
from .figure import draw

__all__ = ["Forecasts", "check_no_go", "draw", "forecast_lorenz", "forecast_sunspots", "plan_a_run"]
