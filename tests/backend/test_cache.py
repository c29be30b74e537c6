"""Compiled code on disk: it is never stale, never needed, and never changes a result."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import pbdn_pymc as pb


@pytest.fixture
def installed(tmp_path):
    """Copy the package, without its compiled code."""
    unwanted = shutil.ignore_patterns("__pycache__")
    return shutil.copytree(Path(pb.__file__).parent, tmp_path / "pbdn_pymc", ignore=unwanted)


def printed(code, folder, **variables):
    kept = {k: v for k, v in os.environ.items() if "CACHE" not in k and "PYTENSOR" not in k}
    command = [sys.executable, "-B", "-c", code]
    return subprocess.check_output(command, cwd=folder, env=kept | variables, text=True)


FLOOR = """
import math
from pbdn_pymc.ishm.kernels.chain import weight

print(round(math.log(weight(-1e3))), sum(weight.stats.cache_hits.values()))
"""


@pytest.mark.slow
def test_a_change_to_an_imported_kernel_file_is_noticed(installed):
    assert [printed(FLOOR, installed.parent) for _ in range(2)] == ["-300 0\n", "-300 1\n"]
    source = installed / "numerics" / "elementary.py"
    source.write_text(source.read_text().replace("LOG_FLOOR = -300.0", "LOG_FLOOR = -200.0"))
    assert printed(FLOOR, installed.parent) == "-200 0\n"


SAMPLE = """
import numpy as np
import pbdn_pymc as pb
from pbdn_pymc.ishm.chain import sample_chain

X, y = pb.two_spirals(300, 0)
X, rng = np.hstack([X / 5, np.sin(X), np.cos(X)]), np.random.default_rng(0)
draws = sample_chain(X, y, prior=pb.Prior(), max_hyperplanes=20, draws=9, tune=9, seed=rng)
print(draws.beta.tolist())
"""


@pytest.mark.slow
def test_with_only_a_temporary_folder_a_fit_gives_the_draws_of_cached_kernels(installed, capsys):
    exec(SAMPLE, {})
    root = installed.parent
    for folder in [installed, *filter(Path.is_dir, list(installed.rglob("*")))]:
        (folder / "__pycache__").touch()  # a file in the folder's place stops even root
    (root / "home").touch()
    (root / "temporary").mkdir()
    fresh = printed(SAMPLE, root, HOME=str(root / "home"), TMPDIR=str(root / "temporary"))
    assert fresh == capsys.readouterr().out
    assert not list((root / "temporary").glob("pytensor-*"))


SHARED = """
import numpy as np
from numba import njit
from pbdn_pymc.ishm.kernels.design import combine
from pbdn_pymc.backend.jit import kernel

def twice(vectors, weights, out):
    combine(vectors, weights, 0, out)
    combine(vectors, out[:3], 0, out[3:])
    return out.sum()

for compiled in (kernel, njit):
    print(compiled(twice)(np.ones((3, 50)), np.ones(3), np.empty(50)))
"""


@pytest.mark.slow
def test_other_numba_code_can_call_what_a_kernel_has_just_compiled(tmp_path):
    (tmp_path / "shared.py").write_text(SHARED)
    assert printed("import shared", tmp_path) == "432.0\n432.0\n"
