"""The plot of a fit's history."""

import numpy as np
import pytest
from matplotlib.figure import Figure
from sklearn.exceptions import NotFittedError

import pbdn_pymc as pb
from pbdn_pymc.plots.growth import growth


def test_the_plot_shows_the_history_on_the_given_axes():
    X = np.random.default_rng(0).normal(size=(300, 2))
    model = pb.ANRRegressor(epochs=30, random_state=0).fit(X, X[:, 0] ** 2)
    figure = Figure()
    ax = figure.subplots()

    assert growth(model, ax) is ax

    figure.draw_without_rendering()
    drawn = [line.get_ydata() for axes in figure.axes for line in axes.get_lines()]
    np.testing.assert_array_equal(drawn, model.history_[["width_0", "objective", "loss"]].T)
    assert ax.get_legend().get_texts()[0].get_text() == f"layer 0: {model.widths_[0]} units"


def test_only_a_fitted_anr_estimator_is_plotted():
    with pytest.raises(NotFittedError):
        growth(pb.ANRRegressor())
    with pytest.raises(TypeError, match="not str"):
        growth("model.nc")
