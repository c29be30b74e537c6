import inspect
import re
from ast import literal_eval
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd
import pytest

import pbdn_pymc as pb

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
REFERENCE = (ROOT / "docs" / "reference.md").read_text(encoding="utf-8")
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)

SUPPLIED_BY_PYMC = {"vars", "model", "rng", "initial_point", "compile_kwargs"}


def examples(page):
    """Return the `python` blocks, padded so that a traceback gives the page's own line."""
    text = page.read_text(encoding="utf-8")
    blocks = [block for block in FENCE.finditer(text) if block[1] == "python"]
    return ["\n" * text.count("\n", 0, block.start(2)) + block[2] for block in blocks]


def run(page):
    namespace = {"__name__": "__main__"}
    for example in examples(page):
        exec(compile(example, page, "exec"), namespace)


def prose(page):
    return FENCE.sub("", page.read_text(encoding="utf-8"))


def anchors(page):
    headings = re.findall(r"^#+ (.*)$", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", each.lower()).replace(" ", "-") for each in headings}


def broken_links(page):
    broken = []
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose(page))):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    return broken


def section(start, end):
    return REFERENCE[REFERENCE.index(f"\n{start}\n") : REFERENCE.index(f"\n{end}\n")]


def unnamed(names, text):
    return [name for name in names if not re.search(rf"`(pb\.)?{name}[`(]", text)]


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)
@pytest.mark.slow
def test_the_examples_of_a_page_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    try:
        run(page)
    finally:
        plt.close("all")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_of_a_page_resolve(page):
    assert broken_links(page) == []


def test_a_faulty_page_is_caught(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "# A `title`\n[fine](#a-title) [gone](other.md) [renamed](page.md#old)\n"
        "```python\nzero = 0\n```\n```py\nnot run\n```\n```python\n1 / zero\n```\n"
    )
    assert broken_links(page) == ["other.md", "page.md#old"]
    with pytest.raises(ZeroDivisionError) as caught:
        run(page)
    assert caught.traceback[-1].lineno + 1 == 10


def test_the_reference_names_everything_public():
    assert unnamed([*pb.__all__, *pb.plots.__all__], REFERENCE) == []


def test_the_reference_names_every_method_option_and_attribute_of_the_classifier():
    X = pd.DataFrame({"dose": range(20)})
    model = pb.PBDNClassifier(depth=1, n_networks=1, draws=5, tune=5, random_state=0)
    public = [name for name in dir(model.fit(X, X["dose"] > 9)) if not name.startswith("_")]
    assert unnamed(public, section("## PBDNClassifier", "## PBDNRegressor")) == []


@pytest.mark.parametrize(
    ("kind", "start", "end"),
    [
        (pb.PBDNClassifier, "### Options", "### Fitting and predicting"),
        (pb.Prior, "### The prior", "## ANR"),
    ],
)
def test_the_reference_gives_the_true_defaults(kind, start, end):
    rows = re.findall(r"^\| `(\w+)` \| `(.*?)` \|", section(start, end), re.MULTILINE)
    true = {name: each.default for name, each in inspect.signature(kind).parameters.items()}
    assert {name: literal_eval(value) for name, value in rows} == true


def test_the_reference_gives_the_true_signatures():
    def described(function, skipped):
        parameters = inspect.signature(function).parameters.values()
        return [(p.name, p.kind, p.default) for p in parameters if p.name not in skipped]

    homes = {"PBDNClassifier": pb.PBDNClassifier(), "PBDNRegressor": pb.PBDNRegressor()}
    homes |= {"PBDNSurvival": pb.PBDNSurvival(), "PBDNCausal": pb.PBDNCausal(), "Plots": pb.plots}
    calls = list(re.finditer(r"^\| `(\w+)\((.*?)\)` \|", REFERENCE, re.MULTILINE))
    assert calls
    for call in calls:
        name, written = call[1], eval(f"lambda {call[2]}: None")
        if name == "BernoulliPoisson":  # PyMC builds a distribution's signature at run time
            continue
        heading = re.findall(r"^## (.*)$", REFERENCE[: call.start()], re.MULTILINE)[-1]
        true = getattr(homes.get(heading, pb), name)
        true, skipped = (
            (true.__init__, {"self", *SUPPLIED_BY_PYMC}) if name[0].isupper() else (true, ())
        )
        assert described(written, skipped) == described(true, skipped), name
