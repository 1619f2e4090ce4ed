"""Run reservoirs on quantum devices, with cost plans, a budget and a store of results."""

from ..._sklearn import SearchStoppedError
from .backend import HardwareBackend
from .errors import BudgetError, JobError, StoreError
from .experiment import ExperimentPlan
from .outcomes import HardwareResult
from .plan import HardwarePlan
from .store import JobRecord

__all__ = [
    "BudgetError",
    "ExperimentPlan",
    "HardwareBackend",
    "HardwarePlan",
    "HardwareResult",
    "JobError",
    "JobRecord",
    "SearchStoppedError",
    "StoreError",
]
