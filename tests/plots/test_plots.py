import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib.cbook import is_math_text
from matplotlib.figure import Figure
from matplotlib.text import Text
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import pdist
from sklearn.calibration import calibration_curve
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression

import pbdn_pymc as pb
from pbdn_pymc.plots import panel
from pbdn_pymc.plots.plane import Plane

SMALL = {"n_networks": 1, "draws": 7, "tune": 30, "random_state": 0}
COLUMNS = ["cost in $ per $\\x", "$^^$"]
LABELS = np.array(["$\\low$", "_high"])


@pytest.fixture(autouse=True)
def no_windows():
    plt.switch_backend("agg")
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def pair():
    """Two layers, with names that are not valid as matplotlib's mathematics."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(150, 2)) * [10, 1], columns=COLUMNS)
    y = LABELS[(X[COLUMNS[0]] + rng.logistic(size=150) * 3 > 0).astype(int)]
    return pb.PBDNClassifier(depth=2, **SMALL).fit(X, y), X, y


@pytest.fixture(scope="module")
def pixels():
    """Three classes of 4 x 4 images, each with its own bright row."""
    y = np.arange(120) % 3
    X = np.repeat(np.eye(4)[y], 4, axis=1) + 0.2 * np.random.default_rng(0).normal(size=(120, 16))
    return pb.PBDNClassifier(depth=1, refine=False, **SMALL).fit(X, y), X, y


def texts(ax):
    """Render the figure, and return its text as the reader sees it."""
    ax.figure.draw_without_rendering()
    found = [text.get_text() for text in ax.figure.findobj(Text)]
    assert not any(map(is_math_text, found))
    return {text.replace("\\$", "$") for text in found}


def test_regions_take_the_colour_of_the_predicted_class(pair):
    model, X, y = pair
    ax = Figure().subplots()
    assert pb.plots.decision_regions(model, X, y, resolution=61, ax=ax) is ax
    assert {*COLUMNS, *LABELS, "90% intervals overlap"} <= texts(ax)
    line = Plane.of(X, None, 61).grid[30 * 61 : 31 * 61]
    edge = np.abs(model.predict_proba(line)[:, 1] - 0.5).argmin()
    left, middle, right = ax.images[0].get_array()[30, [5, edge, 55]]
    assert left[2] > left[0] and right[0] > right[2]  # blue, then orange
    assert middle.min() > max(left.min(), right.min())
    (hatching,) = [each for each in ax.collections if any(getattr(each, "hatches", []))]
    inside = hatching.get_paths()[0].contains_points(line.iloc[[edge, 55]])
    assert inside.tolist() == [True, False]
    assert not plt.get_fignums()


def test_regions_without_draws_have_no_hatching(pair):
    model, X, y = pair
    for each in (model.compact(), LogisticRegression().fit(X, y)):
        ax = pb.plots.decision_regions(each, X, resolution=10)
        assert len(ax.get_legend().get_texts()) == 2


def test_regions_of_three_classes_draw_every_row(pixels):
    model, X, y = pixels
    ax = pb.plots.decision_regions(model, X, y, features=(4, 0), resolution=10)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("x4", "x0")
    dots = [each.get_offsets() for each in ax.collections if each.zorder == 3]
    assert_array_equal(dots, [X[y == code][:, [4, 0]] for code in range(3)])


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_other_columns_stay_at_their_typical_values(frame):
    X = frame({"a": [1, 2, 3], "town": ["x", "y", "y"], "b": [0.0, None, 1], "c": [1, 2, 9]})
    grid = Plane.of(X, ("b", "a"), 4).grid
    assert grid.nunique().tolist() == [4, 1, 4, 1]
    assert grid.loc[0, ["town", "c"]].tolist() == ["y", 2]
    assert Plane.of(X, ("a", "town"), 4).grid["town"].unique().tolist() == ["x", "y"]
    with pytest.raises(ValueError, match="X has 4 columns. Name two"):
        Plane.of(X, None, 4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"features": (0, 16)}, "16 is neither"),
        ({"features": (1, 1)}, "two different columns"),
        ({"features": "x1"}, "two different columns"),
        ({"features": (0, 1), "resolution": 1}, "resolution must be"),
        ({"features": (0, 1), "prob": 90}, "prob must be"),
        ({"features": (0, 1), "y": [5] * 120}, "y holds 5"),
    ],
)
def test_a_refused_map_says_why_and_opens_no_figure(pixels, options, message):
    with pytest.raises(ValueError, match=message):
        pb.plots.decision_regions(*pixels[:2], **options)
    assert not plt.get_fignums()


@pytest.mark.parametrize("layer", [0, 1])
def test_the_panel_shows_the_layers_own_numbers(pair, layer):
    model, X, y = pair
    axes, grid = pb.plots.layer_panel(model, X, y, layer, resolution=8), Plane.of(X, None, 8).grid
    assert {*COLUMNS, f"y = {LABELS[0]}"} <= texts(axes[0, 0])
    for label, (weights, counts, chances, places) in zip(LABELS, axes, strict=True):
        table = model.subtypes(layer, merge=False).loc[label]
        assert_allclose([bar.get_height() for bar in weights.patches], table["weight"])
        assert_array_equal(
            counts.images[0].get_array().ravel(), model.violations(grid, layer=layer)[label]
        )
        assert_allclose(
            chances.images[0].get_array().ravel(), model.side_probabilities(grid, layer)[label]
        )
        centres = model.subtypes(layer).loc[label, COLUMNS].dropna()
        assert_allclose([line.get_xydata()[0] for line in places.lines], centres)


def test_the_panel_takes_axes_of_the_right_shape_only(pixels):
    model, X, y = pixels
    axes = Figure().subplots(3, 4)
    drawn = pb.plots.layer_panel(model, X, y, features=(4, 0), resolution=4, axes=axes)
    assert_array_equal(drawn, axes)
    assert_allclose(axes[1, 3].texts[0].get_position(), (1, 0), atol=0.3)
    own = model.side_probabilities(X)[1]  # with more than two columns, rows show their own values
    assert_allclose(np.sort(axes[1, 2].collections[0].get_array()), np.sort(own))
    with pytest.raises(ValueError, match=r"axes must have shape \(3, 4\)"):
        pb.plots.layer_panel(model, X, y, features=(4, 0), resolution=4, axes=axes.T)


def test_depth_selection_draws_the_table(pair):
    model = pair[0]
    lines = {line.get_label(): line for line in pb.plots.depth_selection(model).lines}
    assert_allclose(lines["AIC"].get_ydata(), model.selection_["aic"])
    assert lines["chosen"].get_xdata()[0] == model.depth_


def test_architecture_has_a_node_a_unit_and_an_edge_a_coefficient(pair):
    model = pair[0]
    ax = pb.plots.architecture(model)
    assert {*COLUMNS, *LABELS} <= texts(ax)
    first, second = model.widths_
    edges, nodes = ax.collections[:-3], ax.collections[-3:]
    assert sum(len(each.get_offsets()) for each in nodes) == 2 + first + second + 2
    sizes = [len(each.get_segments()) for each in edges]
    assert sizes == [2 * first, 2 * second, first * second, 2 * second]


def test_architecture_shows_only_some_of_many_features(pixels):
    assert "features\n12 of 16" in texts(pb.plots.architecture(pixels[0]))


def test_subtype_images_show_each_classs_bright_row(pixels):
    axes = pb.plots.subtype_images(pixels[0])
    assert [ax.images[0].get_array().sum(axis=1).argmax() for ax in axes[:, 0]] == [0, 1, 2]
    with pytest.raises(ValueError, match=r"16 features do not make an image of shape \(3, 5\)"):
        pb.plots.subtype_images(pixels[0], (3, 5))


def test_reliability_matches_scikit_learns_curve(pair):
    model, X, y = pair
    ax = pb.plots.reliability(model, X, y, bins=5)
    observed, predicted = calibration_curve(
        y == LABELS[1], model.predict_proba(X)[:, 1], n_bins=5, strategy="uniform"
    )
    assert_allclose(ax.lines[1].get_data(), [predicted, observed])
    low, high = np.array(ax.collections[0].get_segments())[:, :, 1].T
    assert (low <= observed).all() and (observed <= high).all() and (low < high).all()
    assert LABELS[1] in texts(ax)


def test_reliability_draws_each_of_three_classes(pixels):
    assert len(pb.plots.reliability(*pixels).lines) == 1 + 3


@pytest.mark.parametrize("name", ["architecture", "depth_selection", "subtype_images"])
def test_the_wrong_model_is_named(name):
    with pytest.raises(TypeError, match="needs a PBDNClassifier, not LogisticRegression"):
        getattr(pb.plots, name)(LogisticRegression())
    with pytest.raises(NotFittedError):
        getattr(pb.plots, name)(pb.PBDNClassifier())


@pytest.mark.slow
def test_a_wide_table_is_mapped_on_its_two_most_important_columns(pixels):
    model, X, y = pixels
    ax = pb.plots.decision_regions(model, X, y, resolution=5)
    assert [ax.get_xlabel().split()[0], ax.get_ylabel()] == model.importance(X).index[:2].tolist()


@pytest.fixture(scope="module")
def rare():
    """One row in a hundred is a case, and the first class."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(6000, 2))
    y = np.where(rng.random(6000) < 0.007 * np.exp(0.8 * X[:, 0]), "case", "control")
    return LogisticRegression().fit(X, y), X, y


def test_reliability_spreads_a_rare_class_over_the_axes(rare):
    ax = pb.plots.reliability(*rare)
    assert "case" in texts(ax) and ax.get_xscale() == "log"
    across = (ax.transData + ax.transAxes.inverted()).transform(ax.lines[1].get_xydata())[:, 0]
    assert len(across) == 10 and np.nanmax(across) - np.nanmin(across) > 0.4


def test_regions_of_a_rare_class_are_split_at_its_base_rate(rare):
    model, X, y = rare
    ax = pb.plots.decision_regions(model, X, y, resolution=40)
    red, _, blue, *_ = ax.images[0].get_array().T
    p = model.predict_proba(Plane.of(X, None, 40).grid)[:, 0]
    assert_array_equal((blue > red).T.ravel(), p > model.predict_proba(X)[:, 0].mean())
    assert "probability of case" in ax.get_xlabel()


def test_the_panel_draws_a_rare_classs_polytope_at_its_share(rare):
    model, X, y = rare
    share = np.mean(y == "case")
    assert_allclose(
        panel._thresholds(model.predict_proba(X), (y != "case") * 1), [share, 1 - share]
    )


def test_numbers_of_subtypes_at_one_place_do_not_cover_each_other():
    ax, plane = Figure().subplots(), Plane.of(np.array([[0, 0], [0.1, 0.1], [10, 10]]), None, 2)
    panel._number_points(ax, plane, np.full((5, 2), 5.0), np.arange(5))
    assert pdist([text.get_position() for text in ax.texts]).min() > 1


def test_an_effect_plot_draws_the_table(pair):
    model, X, _ = pair
    ax = pb.plots.effects(model, X, COLUMNS[0], individual=4, label=LABELS[0])
    table = model.effects(X, COLUMNS[0], label=LABELS[0])
    assert {COLUMNS[0], f"probability of {LABELS[0]}"} <= texts(ax)
    assert_allclose(ax.lines[4].get_xydata(), table[[COLUMNS[0], "mean"]])
    band = ax.collections[0].get_paths()[0].vertices[:, 1]
    assert (band.min(), band.max()) == (table["lower"].min(), table["upper"].max())
    assert not pb.plots.effects(model.compact(), X, 0).collections


def test_a_map_of_effects_fills_its_axes(pair):
    model, X, _ = pair
    ax, table = pb.plots.effects(model, X, COLUMNS, grid=5), model.effects(X, COLUMNS, grid=5)
    assert_allclose(ax.collections[0].get_array().T.ravel(), table["mean"])
    assert ax.get_xlim()[0] < table[COLUMNS[0]].min() < table[COLUMNS[0]].max() < ax.get_xlim()[1]


def test_a_map_of_several_classes_asks_for_one(pixels):
    model, X, _ = pixels
    assert len(pb.plots.effects(model, X, 0).get_legend().get_texts()) == 3
    with pytest.raises(ValueError, match=r"pass one of \[0, 1, 2\] as label"):
        pb.plots.effects(model, X, (0, 1))


@pytest.mark.slow
def test_importance_draws_the_leading_columns(pixels):
    model, X, _ = pixels
    ax, table = pb.plots.importance(model, X, most=5), model.importance(X).head(5)
    assert [text.get_text() for text in ax.get_yticklabels()] == table.index.tolist()
    assert_allclose([bar.get_width() for bar in ax.patches], table["mean"])
    assert "5 of 16 columns" in texts(ax)


def test_a_waterfall_steps_from_the_baseline_to_the_prediction(pixels):
    model, X, _ = pixels
    ax = pb.plots.waterfall(model, X, 4, most=3, label=2)
    starts, steps = np.array([(bar.get_x(), bar.get_width()) for bar in ax.patches]).T
    baseline = model.contributions(X[4:5], label=2)["baseline"]
    assert_allclose([*starts, model.predict_proba(X)[4, 2]], [*baseline, *(starts + steps)])
    assert {"13 other columns", "probability of 2"} <= texts(ax)
