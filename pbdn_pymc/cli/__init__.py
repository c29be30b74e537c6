"""The `pbdn` command."""

import os
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module

from pbdn_pymc.cli.arguments import parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status. Each error or warning is one line."""
    args = parser().parse_args(argv)
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("default", UserWarning)
            warnings.showwarning = lambda message, *_, **__: _say("warning", message)
            # Imported late, so that --help does not wait for scikit-learn.
            import_module(f"{__name__}.{args.command}").run(args)
        sys.stdout.flush()
    except BrokenPipeError:  # as in `pbdn predict ... | head`; Python flushes once more on exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except KeyboardInterrupt as stop:
        _say("error", f"interrupted. {stop}".strip())
        return 130
    except OSError as error:
        _say("error", f"{error.filename}: {error.strerror}" if error.filename else error)
        return 1
    except Exception as error:
        _say("error", error if isinstance(error, ValueError) else repr(error))
        return 1
    return 0


def _say(kind: str, message: object) -> None:
    print(f"pbdn: {kind}: {' '.join(str(message).splitlines())}", file=sys.stderr)
