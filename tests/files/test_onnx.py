"""An exported model gives the estimator's own numbers in the real runtime."""

from dataclasses import replace

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from fixtures.make import FOLDER, orchard, pictures
from numpy.testing import assert_allclose

import pbdn_pymc as pb
from pbdn_pymc.causal.treatment import Arms, Dose
from pbdn_pymc.deep.architecture import Architecture
from pbdn_pymc.deep.draws import NetworkDraws
from pbdn_pymc.numerics.rows import Scaling
from pbdn_pymc.outcomes.monotone import monotone_terms
from pbdn_pymc.outcomes.quantity import Quantity
from pbdn_pymc.outcomes.registry import FAMILIES
from pbdn_pymc.results.fit import Fit, Target
from pbdn_pymc.stacking.heads import Mimic
from pbdn_pymc.stacking.layers import Layer
from pbdn_pymc.stacking.stack import Network
from pbdn_pymc.tables.basis import basis_of
from pbdn_pymc.tables.encoding import TableEncoder
from pbdn_pymc.tables.inputs import Inputs

pytestmark = pytest.mark.filterwarnings("ignore::pbdn_pymc.tables.unfamiliar.UnfamiliarRowWarning")

DENSE = [path for path in sorted(FOLDER.glob("format_*/*.nc")) if "convolution" not in path.name]


def awkward_rows():
    X = orchard(40, seed=5)[0].astype({"pruned": float}).assign(constant=1.0)
    X.loc[:5, "soil"] = ["peat", None, "LOAM", "NA", "Sand", "?"]
    X.loc[6:9, "width"] = [np.nan, 999999, -40, 25]
    X.loc[10] = np.nan
    return X


def feed(session, X):
    if isinstance(X, np.ndarray):
        return {"X": X}
    if "picked" in X:
        X = X.assign(picked=(pd.to_datetime(X["picked"]) - pd.Timestamp(0)).dt.days)
    return {
        each.name: X[each.name].to_numpy(object, na_value="")
        if each.type == "tensor(string)"
        else X[each.name].to_numpy(float)
        for each in session.get_inputs()
    }


def assert_served_alike(model, X, path):
    pb.to_onnx(model, path)
    onnx.checker.check_model(path, full_check=True)
    session = onnxruntime.InferenceSession(path)
    predicted, *probabilities = session.run(None, feed(session, X))
    if isinstance(model, pb.PBDNCausal):
        effects = model.effect(X)["mean"]
        assert_allclose(predicted.ravel(), effects, rtol=1e-4, atol=1e-5)
    elif probabilities:
        assert predicted.tolist() == model.predict(X).tolist()
        assert_allclose(probabilities[0], model.predict_proba(X), rtol=1e-5, atol=1e-7)
    else:
        assert_allclose(predicted, model.predict(X), rtol=1e-5, atol=1e-7)


@pytest.mark.parametrize("fixture", DENSE, ids=lambda f: f"{f.parent.name}-{f.stem}")
def test_the_runtime_agrees_on_gaps_new_categories_and_far_values(fixture, tmp_path):
    model = pb.load(fixture)
    X = awkward_rows()
    if not model.encoder_.sources:
        X = pictures(20, seed=5)[0] * np.logspace(0, 3, 20)[:, None]
    model = model.compact() if hasattr(model, "compact") else model
    assert_served_alike(model, X, tmp_path / "model.onnx")


def test_rare_missing_and_numbered_levels_and_a_column_named_like_an_output(tmp_path):
    rng = np.random.default_rng(0)
    towns = np.append(rng.choice(["Köln", "Oslo", ""], 95), list("abcde"))
    X = pd.DataFrame({"label": towns, "zone": pd.Categorical(rng.choice(["1", "2"], 100))})
    model = pb.ANRClassifier(epochs=5, random_state=0).fit(X, rng.integers(3, size=100))
    assert {"label is rare", "label is missing"} < set(model.encoder_.names)
    new = pd.DataFrame({"label": ["KÖLN", "", "a", "Rome"], "zone": ["1.0", "2", "", "3"]})
    assert_served_alike(model, new, tmp_path / "model.onnx")


@pytest.mark.parametrize(
    ("name", "message"), [("pbdn_gibbs", r"compact\(\)"), ("anr_convolution", "filters")]
)
def test_what_cannot_be_exported_is_refused(name, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        pb.to_onnx(pb.load(FOLDER / "format_1" / f"{name}.nc"), tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())


def farms(n_rows, seed):
    """Return the orchard with a category that is read by lookup, and a column with a long tail."""
    rng = np.random.default_rng(seed)
    farm = pd.Categorical([f"farm {k}" for k in rng.integers(40, size=n_rows)])
    return orchard(n_rows, seed)[0].assign(farm=farm, rain=rng.lognormal(size=n_rows))


TRAINING = farms(800, seed=0)
ENCODER = TableEncoder.of(TRAINING, ())
FEATURES = ENCODER.apply(TRAINING)
ROWS = awkward_rows().assign(
    farm=["new", None, *farms(38, seed=1)["farm"]], rain=np.logspace(-2, 6, 40)
)
TIMES = [0.0, 0.4, 2.0, 30.0]


def made_up(likelihood, constraints=None, terms=None, compact=False, rounded=np.array):
    """Return an estimator with random weights, which saves the time of a fit."""
    rng, inputs = np.random.default_rng(0), Inputs(ENCODER, tuple(TRAINING))
    count = {"bernoulli": 2, "categorical": 3, "ordered": 4}.get(likelihood)
    y = np.arange(99) % count if count else rounded(rng.gamma(2.0, size=99))
    family = FAMILIES[likelihood].of(y, {"event": np.ones(99)})
    kind = pb.PBDNClassifier if count else pb.PBDNRegressor
    model = (pb.PBDNCausal if terms else pb.PBDNSurvival if likelihood == "survival" else kind)()
    terms = (terms or monotone_terms(constraints or {}, inputs, FEATURES)).under(family)
    outputs, visible = terms.form.outputs(family), terms.visible(FEATURES)
    own = terms.form.parameters(family)
    free = {each.free: rng.normal(each.start, 0.7, (2, 15, *np.shape(each.start))) for each in own}
    if compact:
        layer = Layer(Scaling.of(visible), rng.normal(0, 0.1, (5, 1 + visible.shape[1])))
        typical = {name: each.mean(axis=(0, 1)) for name, each in free.items()}
        weights = Network(
            (layer,), (Mimic(rng.normal(size=(5, outputs)), rng.normal(size=outputs), typical),)
        )
    else:
        inputs = replace(inputs, basis=basis_of(visible, ENCODER, fine=True))
        shape = Architecture(widths=(4, 3), outputs=outputs, **inputs.basis.shape)
        assert shape.lookups and shape.ramps and shape.distances
        weights = NetworkDraws(shape, rng.normal(0, 0.1, (2, 15, shape.n_weights)), free, {})
    labels = np.array(list("abcd"))[:count] if count and not terms.quantity else None
    model.fit_ = Fit(inputs, family, weights, Target(labels), terms)
    return model


def served(model, path, X=ROWS, inputs=None, **options):
    pb.to_onnx(model, path / "model.onnx", **options)
    onnx.checker.check_model(path / "model.onnx", full_check=True)
    session = onnxruntime.InferenceSession(path / "model.onnx")
    outputs = session.run(None, feed(session, X) | (inputs or {}))
    return dict(zip((each.name for each in session.get_outputs()), outputs, strict=True))


def assert_close(found, expected):
    assert found.shape == np.shape(expected)
    assert_allclose(found, expected, rtol=1e-4, atol=1e-5)


def ends(found, stem):
    return np.stack([found[f"{stem}_lower"], found[f"{stem}_upper"]], axis=-1)


@pytest.mark.parametrize("likelihood", FAMILIES)
def test_the_posterior_of_every_family_gives_its_mean_and_interval(likelihood, tmp_path):
    model = made_up(likelihood)
    found, expected = served(model, tmp_path, prob=0.8), model.predict(ROWS)
    if isinstance(model, pb.PBDNClassifier):
        assert found["label"].tolist() == expected.tolist()
        assert_close(found["probabilities"], model.predict_proba(ROWS))
        assert_close(ends(found, "probabilities"), model.predict_interval(ROWS, 0.8))
        return
    stem, kind = ("risk", "survival") if likelihood == "survival" else ("mean", "mean")
    assert_close(found["prediction"], expected)
    assert_close(ends(found, stem), model.predict_interval(ROWS, prob=0.8, kind=kind))


@pytest.mark.parametrize("name", ["pbdn_refined", "pbdn_regressor", "pbdn_counts"])
def test_a_saved_posterior_is_served_alike(name, tmp_path):
    model, X = pb.load(FOLDER / "format_2" / f"{name}.nc"), awkward_rows()
    found = served(model, tmp_path, X)
    assert_close(
        found.get("probabilities", found.get("prediction")),
        getattr(model, "predict_proba", model.predict)(X),
    )


@pytest.mark.parametrize("n_rows", [0, 1, 32])
def test_any_number_of_rows_is_served(n_rows, tmp_path):
    model = made_up("poisson")
    assert_close(served(model, tmp_path, ROWS[:n_rows])["prediction"], model.predict(ROWS)[:n_rows])


def test_the_exposure_is_an_input(tmp_path):
    model, years = made_up("tweedie"), np.linspace(0.1, 5, len(ROWS))
    found = served(model, tmp_path, inputs={"exposure": years})
    assert_close(found["prediction"], model.predict(ROWS, years))
    assert_close(ends(found, "mean"), model.predict_interval(ROWS, kind="mean", exposure=years))


@pytest.mark.parametrize("compact", [False, True])
def test_survival_at_given_times(compact, tmp_path):
    model = made_up("survival", compact=compact)
    found = served(model, tmp_path, times=TIMES)
    assert_close(found["prediction"], model.predict(ROWS))
    assert_close(found["survival"], model.predict_survival(ROWS, TIMES))
    if compact:
        assert list(found) == ["prediction", "survival"]
    else:
        assert_close(ends(found, "survival"), model.predict_interval(ROWS, TIMES))


@pytest.mark.parametrize(("arms", "likelihood"), [(2, "bernoulli"), (3, "poisson"), (0, "normal")])
def test_the_effect_of_arms_and_of_a_dose(arms, likelihood, tmp_path):
    propensity = made_up({2: "bernoulli", 3: "categorical", 0: "normal"}[arms]).fit_
    terms = Dose(
        propensity, (1.0, 3.0), None, np.array([1.5, 2.5]), 1.2, 0.8, 2.0, np.ones(1), (-2, 2)
    )
    if arms:
        terms = Arms(propensity, tuple(range(arms)), None, np.arange(arms), np.ones(arms) / arms)
    model = made_up(likelihood, terms=terms)
    found, expected = served(model, tmp_path), model.effect(ROWS)
    assert found["effect"].shape == ((40, 2) if arms == 3 else (40,))
    assert_close(found["effect"].ravel(), expected["mean"])
    assert_close(ends(found, "effect").reshape(-1, 2), expected[["lower", "upper"]])


@pytest.mark.parametrize("compact", [False, True])
@pytest.mark.parametrize("likelihood", ["bernoulli", "normal", "gamma"])
def test_a_constraint_holds_for_far_inputs(likelihood, compact, tmp_path):
    model = made_up(likelihood, {"width": 1, "height": -1}, compact=compact)
    far = np.logspace(-2, 9, 15)
    X = ROWS.loc[np.repeat(ROWS.index, 30)].assign(width=np.tile([*-far[::-1], *far], 40))
    found = served(model, tmp_path, X)
    found.pop("label", None)
    assert_close(next(iter(found.values())), getattr(model, "predict_proba", model.predict)(X))
    for name in found.keys() - {"outcome_lower", "outcome_upper"}:  # noise may go either way
        values = found[name]
        steps = np.diff(values.reshape(40, 30, -1)[..., -1])
        assert steps.min() > -1e-6 * np.abs(values).max()
        assert steps.max() > 0


@pytest.mark.parametrize(
    ("likelihood", "options"),
    [("normal", {"prob": 1}), ("normal", {"times": [1]}), ("survival", {"times": [-1]})],
)
def test_a_wrong_option_is_refused(likelihood, options, tmp_path):
    with pytest.raises(ValueError, match=next(iter(options))):
        pb.to_onnx(made_up(likelihood), tmp_path / "model.onnx", **options)


@pytest.mark.parametrize(
    "likelihood", ["flexible", *(n for n, k in FAMILIES.items() if issubclass(k, Quantity))]
)
@pytest.mark.parametrize("constraints", [None, {"width": 1}])
def test_a_quantity_gives_the_interval_of_a_new_outcome(likelihood, constraints, tmp_path):
    model = made_up(likelihood, constraints)
    found = served(model, tmp_path, prob=0.8)
    assert_close(ends(found, "outcome"), model.predict_interval(ROWS, prob=0.8))


@pytest.mark.parametrize("rounded", [np.round, lambda y: y.clip(1.1, 4.3)], ids=["whole", "capped"])
def test_point_masses_are_served(rounded, tmp_path):
    model = made_up("flexible", rounded=rounded)
    found = served(model, tmp_path)
    assert_close(found["prediction"], model.predict(ROWS))
    assert_close(ends(found, "outcome"), model.predict_interval(ROWS))


@pytest.mark.parametrize("trained_with_gaps", [False, True])
def test_an_array_with_gaps_is_one_input(trained_with_gaps, tmp_path):
    X = np.random.default_rng(0).normal(size=(100, 3))
    gappy = np.where(X > 1, np.nan, X)
    model = pb.ANRRegressor(gamma=0.01, weight_scale=1.0, epochs=5, random_state=0)
    model.fit(gappy if trained_with_gaps else X, X.sum(axis=1))
    assert_served_alike(model, gappy, tmp_path / "model.onnx")
