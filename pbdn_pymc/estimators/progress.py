"""The progress bar of a fit."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

QUIET_SECONDS = 3.0


@contextmanager
def progress(enabled: bool | str, total: int | None) -> Iterator[Callable[[str], None]]:
    """Yield a function that advances a bar on standard error by one step and relabels it.

    With ``enabled="auto"`` the bar appears only once the work has taken `QUIET_SECONDS`, and
    only in a terminal or a notebook. `total` is None where the number of steps is unknown.
    """
    console = Console(stderr=True)
    bar = Progress(
        TextColumn("{task.description}"),
        BarColumn(),
        TimeElapsedColumn(),
        console=console,
        transient=enabled == "auto",
        redirect_stdout=False,
        redirect_stderr=False,
    )
    task = bar.add_task("", total=total)
    watched = console.is_terminal or console.is_jupyter
    started = time.monotonic()

    def advance(description: str) -> None:
        bar.update(task, advance=1, description=description)
        slow = time.monotonic() - started > QUIET_SECONDS
        if enabled is True or (enabled == "auto" and watched and slow):
            bar.start()

    try:
        yield advance
    finally:
        if bar.live.is_started:
            bar.stop()
