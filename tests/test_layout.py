"""Imports run one way through the package."""

import ast
from pathlib import Path

import pytest

import pbdn_pymc

ROOT = Path(pbdn_pymc.__file__).parent
ORDER = [
    "kernels",
    "network",
    "tables",
    "model",
    "optimise",
    "sampling",
    "anr",
    "stacking",
    "diagnosis",
    "explain",
    "files",
    "estimators",
    "plots",
    "cli",
]
EVERYWHERE = {path.stem for path in ROOT.glob("*.py")}


def imported(package):
    for path in (ROOT / package).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                yield from ((prefix + alias.name).split(".") for alias in node.names)


def test_every_package_has_a_place():
    assert {path.parent.name for path in ROOT.glob("*/__init__.py")} == set(ORDER)


@pytest.mark.parametrize("package", ORDER)
def test_a_package_imports_only_those_below_it(package):
    used = {name[1] for name in imported(package) if name[0] == "pbdn_pymc" and len(name) > 1}
    assert used <= set(ORDER[: ORDER.index(package) + 1]) | EVERYWHERE


@pytest.mark.parametrize("package", ["kernels", "network", "tables"])
def test_the_lowest_packages_do_not_import_pymc(package):
    assert not {name[0] for name in imported(package)} & {"pymc", "pytensor"}
