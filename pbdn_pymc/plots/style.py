"""What the plots share: colours, markers, axes, and the user's text kept as text."""

from collections.abc import Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from sklearn.utils.validation import check_is_fitted

from pbdn_pymc.estimators.inspection import Inspection

# Okabe and Ito's colours, which stay apart under the common kinds of colour blindness. There
# are seven of them and eight markers, so 56 classes differ in one or the other.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#555555")
MARKERS = "o^sDvPX*"


def colour(code: int) -> str:
    return COLOURS[code % len(COLOURS)]


def marker(code: int) -> str:
    return MARKERS[code % len(MARKERS)]


def shades(code: int, steps: int = 256) -> LinearSegmentedColormap:
    """Return the colour map from white to a class's colour."""
    return LinearSegmentedColormap.from_list("class", ["white", colour(code)], N=steps)


def plain(text: Any) -> str:
    """Return a name or label that matplotlib will not read as mathematics."""
    return str(text).replace("$", r"\$") if plt.rcParams["text.parse_math"] else str(text)


def legend_below(ax: Axes, handles: Sequence[Artist], labels: Sequence[Any]) -> None:
    """Put a legend under the axes, where it hides no data."""
    columns, names = min(len(labels), 4), [plain(label) for label in labels]
    ax.legend(
        handles,
        names,
        loc="upper center",
        bbox_to_anchor=(0.5, -0.12),
        ncols=columns,
        frameon=False,
    )


def one_axes(ax: Axes | None) -> Axes:
    return plt.subplots(layout="constrained")[1] if ax is None else ax


def grid_of_axes(axes: Any, shape: tuple[int, int], inches: tuple[float, float]) -> np.ndarray:
    """Return the given axes in this shape, or those of a new figure with cells of this size."""
    if axes is None:
        size = (shape[1] * inches[0], shape[0] * inches[1])
        return plt.subplots(*shape, figsize=size, layout="constrained", squeeze=False)[1]
    given = np.asarray(axes, dtype=object)
    if given.size != shape[0] * shape[1] or (given.ndim == 2 and given.shape != shape):
        raise ValueError(f"axes must have shape {shape}, but its shape is {given.shape}.")
    return given.reshape(shape)


def require_pbdn(model: Any) -> None:
    if not isinstance(model, Inspection):
        raise TypeError(f"This plot needs a PBDNClassifier, not {type(model).__name__}.")
    check_is_fitted(model)


def require_classifier(model: Any) -> None:
    if not hasattr(model, "predict_proba"):
        raise TypeError(f"This plot needs predict_proba, which {type(model).__name__} lacks.")
    check_is_fitted(model)
