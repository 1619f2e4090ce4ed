"""What can go wrong between a plan and its features."""


class BudgetError(ValueError):
    """A run would take its store past ``max_qpu_seconds``. Nothing has been submitted."""


class StoreError(RuntimeError):
    """A file of the store cannot be trusted or written. Nothing has been submitted in its place."""


class JobError(RuntimeError):
    """Some jobs gave no outcomes. Those of all other jobs are in the store.

    Attributes:
        jobs: Their ids, or the tag of a job whose id is not known.
    """

    def __init__(self, message: str, jobs: tuple[str, ...] = ()) -> None:
        super().__init__(message)
        self.jobs = jobs
