"""Imports run one way through the package."""

import ast
import importlib
import inspect
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1] / "pbdn_pymc"
ORDER = [
    "alerts",
    "options",
    "datasets",
    "backend",
    "numerics",
    "tables",
    "outcomes",
    "anr",
    "ishm",
    "deep",
    "stacking",
    "results",
    "causal",
    "plugin",
    "files",
    "estimators",
    "plots",
    "__init__",
    "cli",
]
FILES = {".".join(p.relative_to(ROOT.parent).with_suffix("").parts): p for p in ROOT.rglob("*.py")}
PREDICTING = (
    "numerics",
    "files",
    "estimators.classifier",
    "estimators.regressor",
    "estimators.anr",
    "estimators.saving",
)


def statements(node, at_import):
    """Yield the imports below a node: all of them, or those that run when its file is imported."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.Import | ast.ImportFrom):
            yield child
        is_typing = isinstance(child, ast.If) and ast.unparse(child.test) == "TYPE_CHECKING"
        if not (at_import and (is_typing or isinstance(child, ast.FunctionDef))):
            yield from statements(child, at_import)


def imported(path, at_import):
    """Yield the files of the package, and the other packages, that a file imports."""
    for node in statements(ast.parse(path.read_text(encoding="utf-8")), at_import):
        assert not getattr(node, "level", 0), f"{path} has a relative import."
        prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
        for alias in node.names:
            name = prefix + alias.name
            parent = name.rpartition(".")[0]
            choices = (name, f"{name}.__init__", parent, f"{parent}.__init__")
            yield next((each for each in choices if each in FILES), name.split(".")[0])


def graph(at_import):
    return {name: set(imported(path, at_import)) for name, path in FILES.items()}


def place(name):
    return name.split(".")[1]


@pytest.fixture(scope="module")
def imports():
    return graph(at_import=False)


def test_every_folder_and_top_level_module_has_a_place():
    assert {place(name) for name in FILES} == set(ORDER)


def test_a_file_imports_nothing_from_above_its_place(imports):
    upward = [
        (name, used)
        for name in FILES
        for used in imports[name] & FILES.keys()
        if ORDER.index(place(used)) > ORDER.index(place(name))
    ]
    assert not upward


def test_no_files_import_each_other_even_inside_functions(imports):
    try:
        TopologicalSorter(imports).prepare()
    except CycleError as error:
        pytest.fail(" is imported by ".join(error.args[1]))


def test_what_predicts_from_a_saved_file_does_not_import_pymc():
    imports = graph(at_import=True)
    starts = tuple(f"pbdn_pymc.{each}" for each in PREDICTING)
    assert all(any(name.startswith(start) for name in FILES) for start in starts)
    reached = [name for name in FILES if name.startswith(starts)]
    for name in reached:
        assert not imports[name] & {"pymc", "pytensor"}, name
        reached += sorted(imports[name] & FILES.keys() - set(reached))
    assert "pbdn_pymc.outcomes.registry" in reached


def test_the_folder_ishm_does_not_hide_the_function():
    importlib.import_module("pbdn_pymc.ishm.prior")
    assert inspect.isfunction(importlib.import_module("pbdn_pymc").ishm)
