"""The first rows that ``partial_fit`` meets, kept until they are enough to fix the scaling."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from .._typing import RealArray
from ..backends.simulator import SimulatorBackend
from .bank import Bank
from .rows import Rows

_ENOUGH_ROWS = 4096


@dataclass(frozen=True, eq=False)
class Opening:
    """All rows so far with their 2-D targets, and how many of them the scaling was fitted on."""

    rows: Rows
    targets: RealArray
    scaled: int

    @classmethod
    def of(cls, bank: Bank, rows: Rows, targets: RealArray) -> "Opening | None":
        """Keep the rows just fitted, unless they are enough, or a device would be paid twice."""
        simulated = all(isinstance(drive.backend, SimulatorBackend) for drive in bank.drives)
        if len(rows) >= _ENOUGH_ROWS or not simulated:
            return None
        return cls(Rows(rows.values.copy(), rows.dates), targets.copy(), len(rows))

    def add(self, rows: Rows, targets: RealArray) -> "Opening":
        """Return the opening with the rows that directly follow it."""
        dates, later = self.rows.dates, rows.dates
        if dates is not None and later is not None:
            later = later if later.tz is None else later.tz_convert(dates.tz)
            dates = pd.DatetimeIndex(dates.append(later))
        joined = Rows(np.vstack([self.rows.values, rows.values]), dates)
        return Opening(joined, np.vstack([self.targets, targets]), self.scaled)

    def outgrew(self, bank: Bank) -> bool:
        """Whether to fit afresh. Each reason needs growth by a factor, so that this is rare."""
        values = self.rows.values
        if len(values) >= min(2 * self.scaled, _ENOUGH_ROWS) or bank.span.ignores(values).any():
            return True
        return bool(bank.excess(values[self.scaled :]).max() > 0.05)
