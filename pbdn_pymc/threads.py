"""Running jobs so that they give the same bits on any number of cores."""

from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

from joblib import Parallel, delayed
from threadpoolctl import ThreadpoolController


@cache
def _libraries() -> ThreadpoolController:
    return ThreadpoolController()


def on_one_thread(job: Callable[..., Any], *arguments: Any) -> Any:
    """Run a job with BLAS on one thread, since it rounds differently on each number of them."""
    with _libraries().limit(limits=1):
        return job(*arguments)


def run_jobs(jobs: Iterable[tuple], n_jobs: int | None) -> list[Any]:
    """Run each (function, *arguments) on joblib's current backend, and return the results."""
    return Parallel(n_jobs, batch_size=1)(delayed(on_one_thread)(*job) for job in jobs)
