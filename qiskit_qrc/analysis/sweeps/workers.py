"""The joblib workers of a sweep: which backend starts them, and when they exit."""

import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from typing import Any

import psutil
from joblib.parallel import (
    LokyBackend,
    MultiprocessingBackend,
    SequentialBackend,
    get_active_backend,
)
from sklearn.utils.parallel import Parallel

#: True while a sweep's function runs. A function that would return a partial result on Ctrl-C
#: must raise instead, or the sweep would store that result as final and continue.
inside_sweep: ContextVar[bool] = ContextVar("inside_sweep", default=False)

#: Seconds between a worker's checks that its parent process is alive.
_POLL_SECONDS = 0.5


class _Parallel(Parallel):  # type: ignore[misc]
    """Also uses a Dask cluster of one thread, where joblib would run in the calling process."""

    def _initialize_backend(self) -> int:
        workers: int = super()._initialize_backend()
        return 2 if workers == 1 and hasattr(self._backend, "client") else workers


def parallel_map(n_jobs: int | None) -> Parallel:
    """Return a ``Parallel`` on the active joblib backend that yields results as they finish.

    It is scikit-learn's subclass, which gives each task the caller's scikit-learn configuration
    and warning filters. Tasks must come from ``sklearn.utils.parallel.delayed``.
    """
    backend, _ = get_active_backend()
    # Subclasses, such as Ray's, run elsewhere and must be kept.
    if type(backend) not in (LokyBackend, MultiprocessingBackend):
        streams = backend.supports_return_generator or isinstance(backend, SequentialBackend)
        return _Parallel(n_jobs, return_as="generator_unordered" if streams else "list")
    # Loky stands in for "multiprocessing", which returns nothing until all tasks are done, cannot
    # send closures, and forks: that can deadlock once Qiskit, Aer or JAX has started threads.
    own = backend.backend_kwargs
    return _Parallel(
        n_jobs,
        backend=backend if type(backend) is LokyBackend else "loky",
        return_as="generator_unordered",
        initializer=_start_worker,
        initargs=(os.getpid(), own.get("initializer"), own.get("initargs", ())),
    )


def _start_worker(parent: int, initializer: Callable[..., Any] | None, initargs: Any) -> None:
    """Tie this worker's life to its parent's, then run the user's own initializer, if any."""
    threading.Thread(target=_exit_with, args=(parent,), daemon=True).start()
    if initializer is not None:
        initializer(*initargs)


def _exit_with(parent: int) -> None:
    """End this process when ``parent`` has ended. A killed parent cannot stop its workers."""
    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(parent)
        while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
            time.sleep(_POLL_SECONDS)
    os._exit(1)
