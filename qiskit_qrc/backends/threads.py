"""The CPU's threads: how many there are, the limit of one, and our own pool."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

from threadpoolctl import get_cached_controller

_lock = threading.Lock()
_holders = 0
_process_limits = ExitStack()


def thread_count() -> int:
    """Return the threads that BLAS may use, which joblib and ``threadpoolctl`` limit for us."""
    libraries = get_cached_controller().select(user_api="blas").lib_controllers
    return int(max((library.num_threads for library in libraries), default=1))


@contextmanager
def one_thread() -> Iterator[None]:
    """Hold BLAS and OpenMP to one thread. Holders may nest, and overlap in several threads.

    A limit that belongs to the whole process lasts until the last holder has left.
    """
    global _holders
    own = ExitStack()
    with _lock:
        own.enter_context(_threaded(process_wide=False).limit(limits=1))
        if shared := _threaded(process_wide=True):
            _process_limits.callback(shared.limit(limits=1).restore_original_limits)
        _holders += 1
    try:
        yield
    finally:
        # threadpoolctl ignores other threads' settings of OpenBLAS until this one leaves a limit's
        # context. So it leaves its own, even an empty one, before another can be the last.
        with _lock, own:
            _holders -= 1
            if not _holders:
                _process_limits.close()


def _threaded(*, process_wide: bool) -> Any:
    """Select the libraries that use several threads, and keep one limit or one for each thread."""
    controller = get_cached_controller()
    paths = [
        library.filepath
        for library in controller.lib_controllers
        if (getattr(library, "threading_layer", None) == "pthreads") == process_wide
        and (library.num_threads or 1) > 1
    ]
    return controller.select(filepath=paths)


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """Return threads that outlive a call. A forked process has none of them, so it asks anew."""
    return ThreadPoolExecutor(
        os.cpu_count(), "qiskit_qrc", lambda: _threaded(process_wide=False).limit(limits=1)
    )


def map_on_threads(work: Callable[[slice], None], parts: Sequence[slice]) -> None:
    """Run ``work`` on each part at once, with one BLAS thread each."""
    if len(parts) == 1:
        work(parts[0])
        return
    with one_thread():
        others = [_pool(os.getpid()).submit(work, part) for part in parts[1:]]
        work(parts[0])
        for other in others:
            other.result()
