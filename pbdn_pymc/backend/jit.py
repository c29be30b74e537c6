"""How kernels are compiled and cached. Only this and `interrupts` use numba's private names.

No kernel starts a thread, and those that call BLAS run under `on_one_thread`, so draws do not
depend on the number of cores.

numba optimises every function and turns it into machine code, and then does both again inside
each of its callers. Here that happens once, in the kernel that Python calls, which gets a private
copy of everything below it. That compiles much faster. It also keeps a seed's draws the same with
and without a cache, because shared copies of a function can round differently.
"""

import gc
import hashlib
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from numba import config, njit, types
from numba.core.caching import FunctionCache
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.registry import CPUDispatcher

from pbdn_pymc.backend import interrupts

if config.DISABLE_JIT:  # type: ignore[attr-defined]
    raise RuntimeError(
        "pbdn_pymc needs numba's compiler, because its kernels cannot run as plain Python. "
        "Unset NUMBA_DISABLE_JIT, or set it to 0, and start Python again."
    )
interrupts.install()

_PACKAGE = Path(__file__).parents[1]
_OWN_IMPORT = re.compile(rb"^from pbdn_pymc\.(\w+(?:\.\w+)+) import", re.MULTILINE)


@cache
def _source_digest(path: Path) -> bytes:
    """Hash a file together with every file of ours that it imports, directly or not."""
    source = path.read_bytes()
    modules = (name.decode().replace(".", "/") for name in _OWN_IMPORT.findall(source))
    imported = (_PACKAGE / f"{module}.py" for module in modules)
    return hashlib.sha256(source + b"".join(map(_source_digest, imported))).digest()


class _Part(JITCodeLibrary):
    """The code of a kernel that another kernel calls. It is only ever linked, never run."""

    codegen = SimpleNamespace(set_env=lambda *_: None)

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _Whole(JITCodeLibrary):
    """The code of a kernel that Python calls, with private copies of the functions below it."""

    def _optimize_final_module(self) -> None:
        # The optimiser changes the arguments of these copies. An "internal" one would keep its name
        # in the process, and code compiled later would call it with the old arguments, and crash.
        for function in self._final_module.functions:
            if function.linkage.name == "linkonce_odr":
                function.linkage = "private"
        super()._optimize_final_module()


class _Pipeline(Compiler):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        kind = _Part if self.state.flags.no_cpython_wrapper else _Whole
        self.state.library = kind(self.state.targetctx.codegen(), "kernel")
        self.state.library.enable_object_caching()

    def compile_extra(self, function: Callable[..., Any]) -> Any:
        # Compiling makes so many objects that the garbage collector would take a tenth of the time.
        collecting = gc.isenabled()
        try:
            gc.disable()
            return super().compile_extra(function)
        finally:
            if collecting:
                gc.enable()


class _Kernel(CPUDispatcher):
    """Python calls this dispatcher. Compiled code that names it gets `part` instead."""

    def __init__(self, function: Callable[..., Any], **options: Any) -> None:
        options |= {"error_model": "numpy", "no_cfunc_wrapper": True}
        self.part = njit(function, pipeline_class=_Pipeline, no_cpython_wrapper=True, **options)
        options |= {"nopython": True, "nogil": True}
        super().__init__(function, targetoptions=options, pipeline_class=_Pipeline)
        self.digest = _source_digest(Path(function.__code__.co_filename))
        # numba raises if it finds no writable folder. The kernel then compiles in each process.
        with suppress(RuntimeError):
            self._cache = FunctionCache(function)
            # numba's own stamp covers only the kernel's file, and misses the code it calls.
            self._cache._cache_file._source_stamp = self.digest

    @property
    def _numba_type_(self) -> types.Dispatcher:
        return types.Dispatcher(self.part)

    def __reduce__(self) -> str:
        return self.__qualname__  # pickled by name, like a plain function


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a loop. Its sums may be reordered, so that they vectorise. NaN and inf still work."""
    return _Kernel(function, fastmath={"contract", "reassoc", "nsz"})


def scalar(function: Callable[..., Any]) -> Any:
    """Compile a function of one row. It is always inlined, and keeps its order of operations."""
    return _Kernel(function, fastmath={"contract"}, forceinline=True)
