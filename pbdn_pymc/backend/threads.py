"""Running jobs so that they give the same bits on any number of cores."""

import sys
import threading
from _thread import interrupt_main
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np
from joblib import Parallel, delayed
from threadpoolctl import ThreadpoolController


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


def run_jobs(jobs: Iterable[tuple], n_jobs: int | None) -> list[Any]:
    """Run each (function, *arguments) on joblib's current backend, and return the results."""
    return Parallel(n_jobs, batch_size=1)(delayed(on_one_thread)(*job) for job in jobs)
