"""Time limits for jobs, such that all of them together stay within a store's budget."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .store import JobRecord

#: A job that is stopped is charged and returns nothing, so its limit is well over its estimate.
_LEAST_FACTOR = 1.25
_AMPLE_FACTOR, _AMPLE_SECONDS = 2, 10
_LONGEST_JOB_SECONDS = 10800


@dataclass(frozen=True)
class Budget:
    """A store's QPU seconds. A job counts at its time limit until its charge is known.

    Attributes:
        total: The seconds for the store's whole life.
        records: The jobs that count against them.
        enforced: Whether the service stops a job at its limit. If not, estimates are all there is.
        session: Whether the call's jobs go into a session, which is charged by the clock.
        chosen_limit: The user's own ``max_execution_time``.
    """

    total: float
    records: Sequence[JobRecord]
    enforced: bool = False
    session: bool = False
    chosen_limit: int | None = None

    @property
    def held(self) -> float:
        """The limits of the jobs whose charge is not yet known."""
        return sum(record.held_seconds for record in self.records)

    @property
    def spent(self) -> float:
        """What is charged or held."""
        return sum(record.held_seconds or record.qpu_seconds for record in self.records)

    @property
    def left(self) -> float:
        """What new jobs may take."""
        return self.total - self.spent

    def time_limits(self, estimates: Sequence[float]) -> list[int]:
        """Return each job's limit: ample if the budget allows, and never less than it needs."""
        if not (self.enforced and estimates):
            return []
        seconds = np.array(estimates)
        ample = self.chosen_limit or np.ceil(_AMPLE_FACTOR * seconds + _AMPLE_SECONDS)
        most = np.minimum(ample, _LONGEST_JOB_SECONDS)
        least = np.minimum(np.ceil(_LEAST_FACTOR * seconds), most)
        needed = self.most_charged(least.tolist())
        # Half of what is spare stays free for calls that are made while these jobs wait.
        allowed = self.left if self.chosen_limit else (needed + self.left) / 2
        return [int(limit) for limit in np.clip(least * allowed / needed, least, most)]

    def most_charged(self, limits: Sequence[float]) -> float:
        """Return the most that one call's jobs can cost under these limits.

        A session closes when their sum is up, but a job that has begun by then runs to its end.
        """
        return sum(limits) + (max(limits, default=0) if self.session else 0)
