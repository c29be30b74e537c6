"""The progress bar of a fit, and the notice that a first fit is compiling."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from numba.core import event
from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

QUIET_SECONDS = 3.0
COMPILING = "Compiling for this machine. Later fits reuse the result."


class _CompilingNotice(event.Listener):
    """Says, once, that numba has found one of our kernels missing from its cache."""

    def __init__(self, console: Console, wanted: bool) -> None:
        self.console, self.wanted = console, wanted

    def on_start(self, compiling: event.Event) -> None:
        if self.wanted and str(compiling.data["dispatcher"].__module__).startswith("pbdn_pymc."):
            self.wanted = False
            self.console.print(COMPILING)

    def on_end(self, compiling: event.Event) -> None:
        pass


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
    delayed_start = threading.Timer(QUIET_SECONDS, bar.start)
    try:
        if enabled == "auto" and (console.is_terminal or console.is_jupyter):
            delayed_start.start()
        elif enabled and enabled != "auto":
            bar.start()
        with event.install_listener("numba:compile", _CompilingNotice(console, bool(enabled))):
            yield lambda description: bar.update(task, advance=1, description=description)
    finally:
        delayed_start.cancel()
        if delayed_start.is_alive():
            delayed_start.join()
        if bar.live.is_started:
            bar.stop()
