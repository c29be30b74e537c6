"""Running jobs so that they give the same bits on any number of cores."""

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
    """Let Ctrl-C out as KeyboardInterrupt. numba wraps it in SystemError as it returns an array."""
    try:
        yield
    except SystemError as error:
        cause: BaseException | None = error
        while cause is not None and not isinstance(cause, KeyboardInterrupt):
            cause = cause.__cause__ or cause.__context__
        raise cause or error from None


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
