import json
import subprocess
import sys
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest

import pbdn_pymc as pb


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = set(), ""
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)

    def handle_data(self, data):
        self.text += data


def test_the_summary_gives_the_architecture_and_what_sets_each_subtype_apart(clinic):
    model = clinic[0]
    text = str(model.summary())
    assert f"depth 1, widths {list(model.widths_)}" in text
    ill = [line for line in text.splitlines() if line.split()[:1] == ["ill"]]
    assert "low age (2" in ill[0] and "high age (7" in ill[1]


def test_markup_in_labels_and_column_names_stays_text():
    column, label = "<u>a & b</u> with a name that is longer than pandas shows by default", "<i>x"
    X = pd.DataFrame({column: np.linspace(-1, 1, 40)})
    model = pb.PBDNClassifier(depth=1, refine=False, draws=5, tune=20, random_state=0)
    model.fit(X, np.where(X[column] > 0, label, "y"))
    for html in (model._repr_html_(), model._repr_mimebundle_()["text/html"]):
        page = Page(html)
        assert column in page.text and label in page.text
        assert not page.tags & {"u", "i"}


def test_an_unfitted_model_shows_scikit_learns_diagram():
    assert "PBDNClassifier" in Page(pb.PBDNClassifier()._repr_html_()).text


FRESH_PROCESS = """
import json, sys
import pbdn_pymc as pb

model = pb.load(sys.argv[1])
rows = model.subtypes()
tables = [rows, model.explain(rows), model.violations(rows), model.diagnostics()]
tables += [model.effects(rows, 'age'), model.importance(rows), model.reasons(rows)]
heavy = [name for name in ("pymc", "pytensor", "arviz", "matplotlib") if name in sys.modules]
print(json.dumps([[table.to_csv() for table in tables], str(model.summary()), heavy]))
"""


@pytest.mark.slow
def test_a_loaded_model_explains_itself_without_pymc(clinic, tmp_path):
    model = clinic[0]
    pb.save(model, tmp_path / "model.nc")
    command = [sys.executable, "-c", FRESH_PROCESS, tmp_path / "model.nc"]
    rows = model.subtypes()
    tables = [rows, model.explain(rows), model.violations(rows), model.diagnostics()]
    tables += [model.effects(rows, "age"), model.importance(rows), model.reasons(rows)]
    expected = [[table.to_csv() for table in tables], str(model.summary()), []]
    assert json.loads(subprocess.check_output(command)) == expected
