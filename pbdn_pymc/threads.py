"""Linear algebra that gives the same bits on any number of cores."""

from collections.abc import Callable
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController


@cache
def _libraries() -> ThreadpoolController:
    return ThreadpoolController()


def on_one_thread(job: Callable[..., Any], *arguments: Any) -> Any:
    """Run a job with BLAS on one thread, since it rounds differently on each number of them."""
    with _libraries().limit(limits=1):
        return job(*arguments)
