import numpy as np
import pytest
from matplotlib.figure import Figure

import pbdn_pymc as pb

pytestmark = pytest.mark.filterwarnings("ignore::pbdn_pymc.OverlapWarning")


@pytest.mark.slow
@pytest.mark.parametrize("is_dose", [False, True])
def test_overlap_shows_every_row_and_marks_those_with_no_counterpart(is_dose):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(150, 2))
    dose = X.sum(axis=1) + 0.4 * rng.normal(size=150)
    given = dose if is_dose else np.where(dose > 0, "b $^$", "a")
    model = pb.PBDNCausal(chains=2, draws=5, tune=5, random_state=0)
    model.fit(X, rng.normal(dose), treatment=given)
    ax = pb.plots.overlap(model, X, given, ax=Figure().subplots())
    ax.figure.draw_without_rendering()
    lone = (~model.overlap(X)["has_counterpart"]).sum()
    assert len(ax.lines[is_dose].get_xdata()) == lone > 0
    if is_dose:
        assert len(ax.lines[0].get_xdata()) == 150 - lone
    else:
        assert sum(each.get_data().values.sum() for each in ax.patches[::2]) == 150


def test_only_a_causal_model_has_overlap():
    with pytest.raises(TypeError, match="needs a PBDNCausal"):
        pb.plots.overlap(pb.PBDNRegressor(), [[0]], [0])
