"""The time that a call takes."""

import time
from collections.abc import Callable
from typing import Any


def seconds(job: Callable[..., Any], *arguments: Any, clock: Any = time.process_time) -> float:
    """Run a job and return its seconds: processor time, unless another clock is given."""
    started = clock()
    job(*arguments)
    return clock() - started
