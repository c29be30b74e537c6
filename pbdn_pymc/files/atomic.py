"""Writing a file so that a failure, an interrupt or a kill leaves the old one whole."""

import os
import secrets
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

DRAFT = ".pbdn-{}.part"


def check_writable(path: Path) -> None:
    """Raise OSError, naming the cause, if `replacing` would be refused."""
    folder = path.resolve().parent
    if not folder.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: there is no folder {folder}.")
    if path.exists() and not path.is_file():
        raise OSError(f"Cannot write {path}: it is a folder or a device, not a file.")
    if not os.access(folder, os.W_OK) or (path.exists() and not os.access(path, os.W_OK)):
        raise PermissionError(f"Cannot write {path}: it or its folder is read-only.")


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Yield a new file that takes the place of `path` once the block has ended without error.

    Until then it is a hidden draft beside `path`, which its writer keeps locked. A killed process
    leaves its draft unlocked, and the next write to that folder removes it.
    """
    check_writable(path)
    path = path.resolve()
    _remove_abandoned_drafts(path.parent)
    with _locked_draft(path.parent) as (draft, file):
        if path.exists():
            shutil.copymode(path, draft)
        yield file
        file.flush()
        os.fsync(file.fileno())
        if sys.platform == "win32":  # which cannot rename an open file
            file.close()
        draft.replace(path)


@contextmanager
def _locked_draft(folder: Path) -> Iterator[tuple[Path, BinaryIO]]:
    while True:
        draft = folder / DRAFT.format(secrets.token_hex(8))
        try:
            with draft.open("xb") as file:
                with suppress(OSError):  # a file system without locks
                    _lock(file, wait=True)
                if draft.exists():  # else another writer removed it just before it was locked
                    yield draft, file
                    return
        finally:
            draft.unlink(missing_ok=True)


def _remove_abandoned_drafts(folder: Path) -> None:
    for draft in filter(Path.is_file, folder.glob(DRAFT.format("*"))):
        with suppress(OSError), draft.open("r+b") as file:
            _lock(file, wait=False)
            if sys.platform == "win32":
                file.close()
            draft.unlink()


def _lock(file: BinaryIO, wait: bool) -> None:
    """Lock a file until it is closed. Windows needs no lock: it never deletes an open file."""
    if sys.platform != "win32":
        import fcntl

        fcntl.flock(file, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
