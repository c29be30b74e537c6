import json
import re
from itertools import islice
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient
from nbformat.v4 import new_code_cell, new_notebook

NOTEBOOKS = sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb"))
each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


def outputs(notebook):
    return [output for cell in notebook.cells for output in cell.get("outputs", [])]


def figure_count(notebook):
    return sum("image/png" in output.get("data", {}) for output in outputs(notebook))


@each_notebook
def test_a_notebook_is_stored_with_the_outputs_of_one_clean_run(path):
    notebook = nbformat.read(path, as_version=4)
    counts = [cell.execution_count for cell in notebook.cells if cell.cell_type == "code"]
    assert counts == list(range(1, len(counts) + 1))
    assert figure_count(notebook) > 0
    for output in outputs(notebook):
        assert output.output_type != "error"
        output.get("data", {}).pop("image/png", None)
        assert not re.search(r"site-packages|ipykernel_\d|/\w+/\w+\.py", json.dumps(output))


@pytest.fixture(scope="module")
def rerun(tmp_path_factory):
    """Every notebook after a run at reduced size. One kernel runs them, so that it starts once."""
    notebooks = {path: nbformat.read(path, as_version=4) for path in NOTEBOOKS}
    joined = new_notebook()
    for notebook in notebooks.values():
        joined.cells += [new_code_cell("%reset -f"), *notebook.cells]
    folder = {"metadata": {"path": tmp_path_factory.mktemp("notebooks")}}
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PBDN_QUICK", "1")
        patch.delenv("MPLBACKEND", raising=False)
        NotebookClient(joined, timeout=600, allow_errors=True, resources=folder).execute()
    cells = iter(joined.cells)
    for notebook in notebooks.values():
        _, *notebook.cells = islice(cells, 1 + len(notebook.cells))
    return notebooks


@pytest.mark.slow
@each_notebook
def test_a_notebook_runs_at_reduced_size_and_draws_its_figures(path, rerun):
    errors = [output for output in outputs(rerun[path]) if output.output_type == "error"]
    assert not errors, "\n".join(errors[0].traceback)
    assert figure_count(rerun[path]) == figure_count(nbformat.read(path, as_version=4))
