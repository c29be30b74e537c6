"""Predicted probabilities against observed frequencies."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from scipy.stats import beta

from pbdn_pymc.explain.naming import codes_among
from pbdn_pymc.options import check_count
from pbdn_pymc.plots.style import colour, legend_below, marker, one_axes, require_classifier


def reliability(model: Any, X: Any, y: Any, *, bins: int = 10, ax: Axes | None = None) -> Axes:
    """Plot how often a class occurs against its predicted probability, on held-out rows.

    The bins are of equal width, and the bars are 90% Clopper-Pearson intervals. Of two classes,
    only the second is drawn, because the first mirrors it.
    """
    require_classifier(model)
    check_count("bins", bins)
    p = model.predict_proba(X)
    codes = codes_among(model.classes_, y, len(p))
    ax = one_axes(ax)
    handles = [ax.plot([0, 1], [0, 1], color="0.5", linestyle="--", linewidth=1)[0]]
    drawn = list(range(p.shape[1])) if p.shape[1] > 2 else [1]
    for code in drawn:
        _, which = np.unique(
            np.minimum(p[:, code] * bins, bins - 1).astype(int), return_inverse=True
        )
        rows, hits = np.bincount(which), np.bincount(which, codes == code)
        predicted = np.bincount(which, p[:, code]) / rows
        low = np.nan_to_num(beta.ppf(0.05, hits, rows - hits + 1), nan=0.0)
        high = np.nan_to_num(beta.ppf(0.95, hits + 1, rows - hits), nan=1.0)
        ax.vlines(predicted, low, high, color=colour(code), alpha=0.5)
        handles += ax.plot(predicted, hits / rows, color=colour(code), marker=marker(code))
    ax.set(xlabel="predicted probability", ylabel="observed frequency")
    legend_below(ax, handles, ["calibrated", *model.classes_[drawn]])
    return ax
