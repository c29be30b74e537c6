"""How kernels are compiled and cached.

No kernel calls BLAS or starts a thread, so draws do not depend on the number of cores. Each is
inlined into its callers: a call would reach whichever copy the process had loaded first, and
copies round differently, so one seed would give other draws from an empty cache.
"""

import hashlib
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from numba import njit
from numba.core.caching import FunctionCache

_FOLDER = Path(__file__).parent
_KERNEL_IMPORT = re.compile(rb"^from pbdn_pymc\.kernels\.(\w+) import", re.MULTILINE)


@cache
def _source_digest(path: Path) -> bytes:
    """Hash a file together with every kernel file that it imports, directly or not."""
    source = path.read_bytes()
    imported = (_FOLDER / f"{name.decode()}.py" for name in _KERNEL_IMPORT.findall(source))
    return hashlib.sha256(source + b"".join(map(_source_digest, imported))).digest()


def _compiler(fastmath: set[str]) -> Callable[[Callable[..., Any]], Any]:
    def compiled(function: Callable[..., Any]) -> Any:
        dispatcher = njit(
            function,
            fastmath=fastmath,
            nogil=True,
            error_model="numpy",
            no_cfunc_wrapper=True,
            forceinline=True,
        )
        # numba raises if it finds no writable folder. The kernel then compiles in each process.
        with suppress(RuntimeError):
            stored = FunctionCache(function)
            # numba's own stamp covers only the kernel's file, and misses the code it inlines.
            stored._cache_file._source_stamp = _source_digest(Path(function.__code__.co_filename))
            dispatcher._cache = stored
        return dispatcher

    return compiled


kernel = _compiler({"contract", "reassoc", "nsz"})
"""For loops: sums may be reordered, which lets them vectorise. NaN and infinity keep working."""

scalar = _compiler({"contract"})
"""For functions of one row, whose order of operations matters."""
