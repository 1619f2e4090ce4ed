"""The scaling under ``partial_fit``: the first rows, kept until they fix it, and later ones."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from .._typing import RealArray
from ..backends.simulator import SimulatorBackend
from .bank import Bank
from .outliers import without
from .rows import Rows
from .targets import EXTREME
from .warning import warn

_ENOUGH_ROWS = 4096
#: The share of the range by which a row may overstep it unnoticed.
_WELL_OUTSIDE = 0.05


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
        return bool(bank.excess(values[self.scaled :]).max() > _WELL_OUTSIDE)


def check_scale(bank: Bank, values: RealArray, *, linear: bool) -> None:
    """Say if training rows lie far outside the range that earlier ones fixed."""
    remedy = "Start again with clone(), and pass rows that span the series as scale_from=."
    lost = np.flatnonzero(bank.span.ignores(values))
    if len(lost) and (linear or any(drive.input_map.input_range for drive in bank.drives)):
        raise ValueError(
            f"Channel {lost[0]} of X varies, but was constant in the rows that the scaling was "
            f"fitted on, so it would be ignored. {remedy}"
        )
    (fitted,) = without(bank.outliers(values, warn=True), values)
    if linear and (np.abs(fitted - bank.span.middle) / EXTREME > bank.span.radius).any():
        raise ValueError(
            "X has values too large, beside the range that the scaling was fitted on, to be "
            "squared. If they are codes for missing values, fill them in."
        )
    share = np.mean(bank.excess(values[:: 1 + len(values) // 4096]) > _WELL_OUTSIDE)
    if share > 0.05:
        warn(
            f"{share:.0%} of these rows lie well outside the range that the scaling was fitted "
            f"on, where the reservoir's input saturates. {remedy}"
        )
