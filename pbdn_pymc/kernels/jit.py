"""How kernels are compiled.

No kernel calls BLAS or starts a thread, so draws do not depend on the number of cores.
"""

from numba import njit

_COMMON = {"cache": True, "nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}

kernel = njit(fastmath={"contract", "reassoc", "nsz"}, **_COMMON)
"""For loops: sums may be reordered, which lets them vectorise. NaN and infinity keep working."""

scalar = njit(fastmath={"contract"}, forceinline=True, **_COMMON)
"""For functions of one row, inlined into loops, whose order of operations matters."""
