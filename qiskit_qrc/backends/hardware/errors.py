"""Errors of the hardware backend, and the messages that explain a failed job."""

from collections.abc import Iterator
from contextlib import contextmanager

from ..._sklearn import unscorable


class BudgetError(ValueError):
    """A run would exceed ``max_qpu_seconds`` or ``max_execution_time``. Nothing was submitted."""


class StoreError(RuntimeError):
    """A file of the store is damaged or cannot be written. Its rows were not submitted again."""


class JobError(RuntimeError):
    """Some jobs are unfinished or returned no outcomes. Those of all other jobs are in the store.

    Attributes:
        jobs: Their ids, or the tag of a job whose id is not known.
    """

    def __init__(self, message: str, jobs: tuple[str, ...] = ()) -> None:
        super().__init__(message)
        self.jobs = jobs


class DetachedError(ValueError):
    """New rows need the device, but the backend was unpickled without it."""


class EmptyResultError(Exception):
    """A finished job's result lacks some of the requested outcomes."""


@contextmanager
def stop_search_on_error() -> Iterator[None]:
    """Stop a scikit-learn search on a budget, job or store error, which it would score as NaN."""
    try:
        yield
    except (BudgetError, JobError, StoreError, DetachedError) as error:
        raise unscorable(error)  # noqa: B904 (it may be the error itself)


def explain(error: Exception, job: str) -> str:
    """Return a message that says what happened to a job and what to do about it."""
    from qiskit_ibm_runtime import exceptions as ibm

    again = f"call discard({job!r}) on the backend and run again, which pays for its rows anew"
    messages = {
        ibm.RuntimeJobTimeoutError: "is still queued or running. Run the same call later to "
        "collect it",
        ibm.RuntimeJobMaxTimeoutError: "ran past its time limit and was stopped. Raise "
        f"max_execution_time in options=, and the budget to cover it, then {again}",
        ibm.RuntimeJobFailureError: f"failed ({error}). To repeat it, {again}",
        ibm.RuntimeInvalidStateError: f"was cancelled. To repeat it, {again}",
        ibm.RuntimeJobNotFound: f"was not found ({error}). Check that the device comes from the "
        f"account that submitted it. If the job is lost, {again}",
        EmptyResultError: f"returned an empty or incomplete result. Run again to download it once "
        f"more. If it stays so, {again}",
    }
    message = next(
        (text for kind, text in messages.items() if isinstance(error, kind)),
        f"could not be read ({type(error).__name__}: {error}). Check the connection and run the "
        f"same call again, which submits nothing twice. If it can never be read, {again}",
    )
    return f"Job {job} {message}."
