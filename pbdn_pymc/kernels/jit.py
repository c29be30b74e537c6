"""How kernels are compiled.

No kernel calls BLAS or starts a thread, so draws do not depend on the number of cores. Each is
inlined into its callers: a call would reach whichever copy the process had loaded first, and
copies round differently, so one seed would give other draws from an empty cache.
"""

from numba import njit

_COMMON = {
    "cache": True,
    "nogil": True,
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    "forceinline": True,
}

kernel = njit(fastmath={"contract", "reassoc", "nsz"}, **_COMMON)
"""For loops: sums may be reordered, which lets them vectorise. NaN and infinity keep working."""

scalar = njit(fastmath={"contract"}, **_COMMON)
"""For functions of one row, whose order of operations matters."""
