"""The report, and every plot, on a table with each kind of column and with awkward names."""

import os
import shutil
import subprocess
from base64 import b64decode
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import pbdn_pymc as pb

SCRIPT, DOLLARS, KANJI = "<script>document.title=1</script>", "$\\a^^$ & {b}\x07", "年齢"
LABELS = np.array(["<b>no", '"><img src=x>'])
SECTIONS = ["Model", "Scores", "Calibration", "Importance", "Effects", "Subtypes", "Diagnostics"]
SMALL = {"depth": 1, "draws": 7, "tune": 30, "random_state": 0}


@pytest.fixture(scope="module")
def table():
    rng, n = np.random.default_rng(0), 150
    days = pd.to_timedelta(rng.integers(0, 400, n), "D")
    X = pd.DataFrame(
        {
            SCRIPT: np.where(rng.random(n) < 0.1, np.nan, rng.normal(size=n)),
            DOLLARS: rng.choice(["$x_$", "<i>", "plain"], n),
            KANJI: rng.integers(20, 80, n),
            "seen": (pd.Timestamp("2020-01-01", tz="Europe/Paris") + days),
            "wait": rng.permutation(days),
            "flag": rng.random(n) < 0.5,
        }
    )
    score = X[SCRIPT].fillna(0) + 2 * (X[DOLLARS] == "<i>") + (X[KANJI] - 60) / 15
    return X, (score + 0.5 * rng.normal(size=n)).to_numpy()


@pytest.fixture(scope="module")
def classifier(table):
    X, y = table[0], LABELS[(table[1] > 0).astype(int)]
    return pb.PBDNClassifier(**SMALL).fit(X, y), X, y


@pytest.fixture(scope="module")
def regressor(table):
    return pb.PBDNRegressor(**SMALL).fit(*table), *table


@pytest.fixture(scope="module")
def html(classifier):
    return pb.plots.report(*classifier, title=SCRIPT)


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts, self.figures, self.links = [], [], [], []
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        for name, value in attrs:
            if name == "src" and value.startswith("data:image/svg+xml;base64,"):
                svg = ElementTree.fromstring(b64decode(value.partition(",")[2]))
                self.figures.append([each.text for each in svg.iterfind(".//{*}text")])
            elif name in ("src", "href"):
                self.links.append(value)

    def handle_data(self, data):
        self.texts.append(data)


def test_the_page_has_every_section_and_needs_no_other_file(html, classifier):
    page, (model, X, y) = Page(html), classifier
    assert [text for text in page.texts if text in SECTIONS] == SECTIONS
    assert len(page.figures) == 3 and not page.links
    assert f"{1 - model.score(X, y):.3g}" in page.texts


def test_names_and_labels_stay_text_in_the_page_and_its_figures(html):
    page = Page(html)
    assert {SCRIPT, KANJI, *LABELS} <= set(page.texts)
    assert not set(page.tags) & {"script", "b", "i"}
    assert page.tags.count("img") == len(page.figures)
    drawn = {text for figure in page.figures for text in figure}
    assert {SCRIPT, DOLLARS.replace("\x07", " "), KANJI, "$x_$", "<i>"} <= drawn


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium on the PATH")
def test_a_browser_shows_the_names_as_text(html, tmp_path):
    (tmp_path / "page.html").write_text(html, encoding="utf-8")
    quiet = ["gpu", "quic", "background-networking", "component-update", "sync"]
    command = ["chromium", "--headless", "--no-first-run", *(f"--disable-{each}" for each in quiet)]
    command += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command += [
        f"--user-data-dir={tmp_path}/profile",
        "--dump-dom",
        (tmp_path / "page.html").as_uri(),
    ]
    shown = subprocess.run(command, capture_output=True, check=True, encoding="utf-8", timeout=120)
    page = Page(shown.stdout)
    assert page.texts.count(SCRIPT) == Page(html).texts.count(SCRIPT) >= 3
    assert "script" not in page.tags and len(page.figures) == 3


def test_a_point_estimate_without_outcomes_has_no_empty_sections(classifier):
    texts = Page(pb.plots.report(classifier[0].compact(), classifier[1])).texts
    assert "150, without outcomes" in texts and "Bands" not in " ".join(texts)
    assert not {"Scores", "Calibration", "Survival curves"} & set(texts)


@pytest.mark.slow
def test_a_result_of_pm_sample_is_reported_in_its_own_columns(table):
    X, y = table[0][[SCRIPT, DOLLARS]], table[1]
    with pm.Model():
        pm.Normal("<b>y", pb.pbdn("f", X, widths=(4,)), observed=y)
        idata = pm.sample(7, tune=10, chains=1, quiet=True, compute_convergence_checks=False)
    texts = Page(pb.plots.report(idata, X, name="f", link=np.exp)).texts
    assert [t for t in texts if t in SECTIONS] == ["Model", "Importance", "Effects", "Diagnostics"]
    assert {"<b>y", "150", SCRIPT} <= set(texts)
    with pytest.raises(ValueError, match="not scored"):
        pb.plots.report(idata, X, y)


def test_a_regressors_page_scores_its_predictions(regressor):
    model, X, y = regressor
    page = Page(pb.plots.report(model, X, y))
    assert f"{np.sqrt(np.mean((model.predict(X) - y) ** 2)):.3g}" in page.texts
    assert "90% intervals" in page.figures[0]


def test_a_regressors_predictions_are_drawn_with_their_intervals(regressor):
    model, X, y = regressor
    dots, bars = pb.plots.predictions(model, X, y, prob=0.5, ax=Figure().subplots()).collections
    assert_allclose(dots.get_offsets(), np.column_stack([model.predict(X), y]))
    assert_allclose(np.array(bars.get_segments())[..., 1], model.predict_interval(X, 0.5))
    ax = pb.plots.architecture(model, ax=Figure().subplots())
    assert len(ax.collections[-1].get_offsets()) == sum(model.widths_) + 1
    lines = pb.plots.depth_selection(model, ax=Figure().subplots()).lines
    assert_allclose(lines[0].get_ydata(), model.selection_["aic"])


@pytest.mark.parametrize("features", [("seen", DOLLARS), ("wait", "flag")])
def test_maps_take_dates_durations_flags_and_categories(classifier, features):
    model, X, y = classifier
    figure = Figure()
    regions, effect = figure.subplots(2)
    pb.plots.decision_regions(model, X, y, features=features, resolution=8, ax=regions)
    pb.plots.effects(model, X, features, grid=4, ax=effect)
    panel = pb.plots.layer_panel(model, X, y, features=features, axes=figure.subplots(2, 4))
    levels = [str(each).replace("$", r"\$") for each in sorted(X[features[1]].unique())]
    for ax in (regions, effect, panel[1, 3]):
        assert [text.get_text() for text in ax.get_yticklabels()] == levels
        assert np.ptp(ax.get_xlim()) == pytest.approx(400, rel=0.4)  # days
    assert (
        panel[1, 3].get_xlim()[0] < panel[1, 3].lines[0].get_xdata()[0] < panel[1, 3].get_xlim()[1]
    )
