"""Files that are damaged, foreign or half written."""

import os
import subprocess
import sys

import numpy as np
import pytest
import xarray as xr
from fixtures.make import FOLDER

import pbdn_pymc as pb
from pbdn_pymc.files import container
from pbdn_pymc.files.atomic import replacing

OLD = FOLDER / "format_1" / "anr_regressor.nc"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.nc"


@pytest.fixture
def content(path):
    pb.save(pb.load(OLD), path)
    return path.read_bytes()


def test_no_parser_sees_a_damaged_file(content, path, monkeypatch):
    monkeypatch.setattr(container, "netcdf_file", None)
    changed = [content[:end] for end in range(0, len(content), 41)] + [content + b"\n"]
    changed += [content[:n] + bytes([content[n] ^ 1]) + content[n + 1 :] for n in range(200)]
    changed += [content[:n] + bytes(512) + content[n + 512 :] for n in range(0, len(content), 512)]
    for each in changed:
        path.write_bytes(each)
        with pytest.raises(ValueError, match="model.nc is truncated or damaged"):
            pb.load(path)


def test_a_format_1_file_with_a_lost_sector_is_refused_or_reads_right(path):
    content, refused = OLD.read_bytes(), 0
    weights = pb.load(OLD).network_.layers.weights[0]
    for start in range(0, len(content), 512):
        path.write_bytes(content[:start] + bytes(512) + content[start + 512 :])
        try:
            assert (pb.load(path).network_.layers.weights[0] == weights).all()
        except ValueError as error:
            refused += "damaged" in str(error)
    assert refused > 10


@pytest.mark.parametrize("share", [0, 0.001, 0.5, 0.999])
def test_a_truncated_format_1_file_is_named(share, path):
    path.write_bytes(OLD.read_bytes()[: int(share * OLD.stat().st_size)])
    with pytest.raises(ValueError, match="model.nc is truncated or damaged"):
        pb.load(path)


@pytest.mark.parametrize("engine", ["h5netcdf", "scipy", None])
def test_foreign_files_are_named(engine, path):
    path.write_text("a,b\n1,2\n")
    if engine:
        xr.Dataset({"x": ("i", [1.0])}).to_netcdf(path, engine=engine)
    with pytest.raises(ValueError, match="not a model saved by pbdn-pymc"):
        pb.load(path)


def test_a_newer_format_asks_for_an_upgrade(path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(container, "FORMAT_VERSION", container.FORMAT_VERSION + 1)
        pb.save(pb.load(OLD), path)
    with pytest.raises(ValueError, match="newer .* Upgrade"):
        pb.load(path)


def test_an_estimator_outside_the_list_is_not_built(content, path):
    container.write(container.read(path) | {"estimator": "LogisticRegression"}, path)
    with pytest.raises(ValueError, match="cannot read .*LogisticRegression"):
        pb.load(path)


def test_xarray_opens_the_file(content, path):
    stored = xr.load_dataset(path)["fit.grown.layers.0.weights"]
    assert np.array_equal(stored, pb.load(path).network_.layers.weights[0])


@pytest.mark.parametrize("failure", [OSError("No space left on device"), KeyboardInterrupt()])
def test_a_failed_write_leaves_the_old_file_and_nothing_else(failure, path, monkeypatch):
    def fail(descriptor):
        raise failure

    path.write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(type(failure)):
        pb.save(pb.load(OLD), path)
    assert path.read_bytes() == b"old"
    assert list(path.parent.iterdir()) == [path]


DYING_WRITER = """
import os, pathlib, sys
from pbdn_pymc.files.atomic import replacing
with replacing(pathlib.Path(sys.argv[1])):
    os._exit(9)
"""


def test_the_next_write_removes_a_dead_writers_draft_but_not_a_live_ones(path):
    assert subprocess.run([sys.executable, "-c", DYING_WRITER, path]).returncode == 9
    assert len(list(path.parent.iterdir())) == 1
    with replacing(path.with_name("slow")) as slow:
        pb.save(pb.load(OLD), path)
        slow.write(b"finished")
    assert sorted(each.name for each in path.parent.iterdir()) == ["model.nc", "slow"]
    assert path.with_name("slow").read_bytes() == b"finished"


def test_overwriting_follows_a_link_and_keeps_the_permissions(path):
    path.touch(mode=0o600)
    link = path.with_name("latest.nc")
    link.symlink_to(path)
    pb.save(pb.load(OLD), link)
    assert link.is_symlink()
    assert path.stat().st_mode & 0o777 == 0o600
    assert pb.load(path).widths_ == pb.load(OLD).widths_
