"""Running jobs so that they give the same bits on any number of cores."""

import sys
import threading
from _thread import interrupt_main
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any

import numpy as np
from joblib import Parallel, cpu_count, delayed, effective_n_jobs
from joblib.parallel import SequentialBackend, get_active_backend
from threadpoolctl import ThreadpoolController

_STOP: ContextVar[threading.Event] = ContextVar("stop")


@cache
def _libraries() -> ThreadpoolController:
    return ThreadpoolController()


@contextmanager
def plain_interrupts() -> Iterator[None]:
    """Raise Ctrl-C again if Python drops it, as it does any exception in a finaliser.

    PyTensor's graphs leave much garbage, so an interrupt often lands while that is collected.
    """
    if threading.current_thread() is not threading.main_thread():  # no signal arrives there
        yield
        return
    usual, repeats = sys.unraisablehook, list[threading.Timer]()

    def repeat_soon(dropped: Any) -> None:
        if isinstance(dropped.exc_value, KeyboardInterrupt):
            repeats.append(threading.Timer(0.05, interrupt_main))
            repeats[-1].start()
        else:
            usual(dropped)

    try:
        sys.unraisablehook = repeat_soon
        yield
    finally:
        sys.unraisablehook = usual
        for timer in repeats:
            timer.cancel()
    if repeats:
        raise KeyboardInterrupt


def on_one_thread(job: Callable[..., Any], *arguments: Any) -> Any:
    """Run a job with BLAS on one thread, since it rounds differently on each number of them."""
    with _libraries().limit(limits=1), plain_interrupts():
        return job(*map(_aligned, arguments))


def _aligned(value: Any) -> Any:
    """Copy an array, or a named tuple's, that Dask has left unaligned. PyTensor refuses those."""
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return type(value)(*map(_aligned, value))
    return value.copy("K") if isinstance(value, np.ndarray) and not value.flags.aligned else value


def shares_memory(n_jobs: int | None) -> bool:
    """Say whether `run_jobs` runs its jobs in this process."""
    return _threads(n_jobs) is not None or effective_n_jobs(n_jobs) == 1


def _threads(n_jobs: int | None) -> int | None:
    """Return how many threads to use, or None if the user has told joblib how to run jobs."""
    backend, configured = get_active_backend()
    if n_jobs is not None or configured is not None or effective_n_jobs(None) != 1:
        return None
    is_nested = backend.nesting_level and backend.uses_threads  # an outer loop fills the cores
    if is_nested or isinstance(backend, SequentialBackend):
        return 1
    return min([cpu_count(), *(each["num_threads"] for each in _libraries().info())])


def run_jobs(jobs: Iterable[tuple], n_jobs: int | None) -> list[Any]:
    """Run each (function, *arguments), and return the results.

    By default they run on threads, within the limit that threadpoolctl sets on native libraries.
    """
    threads = _threads(n_jobs)
    if threads is None or threads == 1:
        parallel = Parallel(threads or n_jobs, batch_size=1)
        with _libraries().limit(limits=1):  # or the first thread to end would lift it for all
            return parallel(delayed(on_one_thread)(*job) for job in jobs)
    return on_one_thread(_on_threads, jobs, threads)


def _on_threads(jobs: Iterable[tuple], threads: int) -> list[Any]:
    stop = threading.Event()
    with ThreadPoolExecutor(threads, initializer=_STOP.set, initargs=(stop,)) as pool:
        try:
            pending = futures = [pool.submit(*job) for job in jobs]
            while pending:  # a wait without an end would miss an interrupt that is not a signal
                for future in wait(pending, timeout=0.05).done:
                    future.result()  # raises the job's error
                    pending = [each for each in pending if each is not future]
            return [future.result() for future in futures]
        finally:  # after Ctrl-C or an error, the other jobs end at their next draw
            stop.set()
            pool.shutdown(cancel_futures=True)


def stop_if_asked() -> None:
    """In a job on a thread, raise CancelledError if its result is no longer wanted."""
    if (stop := _STOP.get(None)) is not None and stop.is_set():
        raise CancelledError
