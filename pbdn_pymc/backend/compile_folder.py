"""A folder for PyTensor's compiled code where the home folder cannot be written to."""

import atexit
import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path


def _remove(folder: str, owner: int) -> None:
    if os.getpid() == owner:  # a forked child must not remove its parent's folder
        shutil.rmtree(folder, ignore_errors=True)


def provide_compile_folder() -> None:
    """Point PyTensor to a private temporary folder if it could not make its usual one.

    Without such a folder PyTensor fails on import. A folder that the user has set is left alone.
    """
    flags, home = os.environ.get("PYTENSOR_FLAGS", ""), Path(os.path.expanduser("~"))
    usual, settings = home / ".pytensor", os.environ.get("PYTENSORRC", home / ".pytensorrc")
    if "compiledir" in flags or os.path.exists(settings) or os.name == "nt":
        return
    nearest = usual if os.path.exists(usual) else home
    if not (os.path.isdir(nearest) and os.access(nearest, os.W_OK)):
        with suppress(OSError):  # predicting from a saved model needs no folder at all
            folder = tempfile.mkdtemp(prefix="pytensor-")
            atexit.register(_remove, folder, os.getpid())
            os.environ["PYTENSOR_FLAGS"] = f"{flags},base_compiledir={folder}".lstrip(",")
