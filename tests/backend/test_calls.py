"""Calling kernels under Ctrl-C, and with numba's compiler turned off."""

import os
import subprocess
import sys
import time
import weakref

import pytest

from pbdn_pymc.backend.threads import on_one_thread

INTERRUPTED_OFTEN = """
import signal, time
import numba
import numpy as np

numba.njit(lambda: np.ones(1))()  # numba has returned an array before our package is imported
from pbdn_pymc.anr.convolution import convolve_pool

images, filters = np.ones((8, 8, 8, 1), np.float32), np.ones((3, 3, 1, 4), np.float32)
not_a_kernel = numba.njit(lambda: (np.ones(5000), np.ones(5000)))  # as PyTensor's functions are
signal.signal(signal.SIGALRM, signal.default_int_handler)
for call in (lambda: convolve_pool(images, filters), not_a_kernel):
    call()
    for _ in range(200):
        try:
            signal.setitimer(signal.ITIMER_REAL, 1e-3)
            while signal.getitimer(signal.ITIMER_REAL)[0]:
                call()
            time.sleep(5)
            raise SystemExit("An interrupt was lost.")
        except KeyboardInterrupt:
            pass
"""


@pytest.mark.slow
def test_every_interrupt_of_compiled_code_is_a_keyboard_interrupt():
    subprocess.run([sys.executable, "-c", INTERRUPTED_OFTEN], check=True, timeout=300)


@pytest.mark.parametrize("pauses", [0, 3000])
def test_an_interrupt_inside_a_finaliser_still_stops_the_job(pauses):
    usual, done = sys.unraisablehook, []

    def interrupt():
        raise KeyboardInterrupt

    def job():
        weakref.finalize(set(), interrupt)
        for _ in range(pauses):
            time.sleep(0.01)
        done.append(True)

    with pytest.raises(KeyboardInterrupt):
        on_one_thread(job)
    assert bool(done) == (not pauses)
    assert sys.unraisablehook is usual


def test_turning_the_compiler_off_gives_an_error_that_names_the_setting():
    command = [sys.executable, "-c", "import pbdn_pymc.ishm.kernels.rates"]
    environment = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    assert (
        b"Unset NUMBA_DISABLE_JIT"
        in subprocess.run(command, env=environment, capture_output=True).stderr
    )
