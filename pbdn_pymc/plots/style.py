"""What the plots share: colours, markers, axes, and the user's text kept as text."""

from collections.abc import Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from sklearn.utils.validation import check_is_fitted

from pbdn_pymc.estimators.classifier import PBDNClassifier
from pbdn_pymc.estimators.pbdn import PBDN
from pbdn_pymc.results.response import Response

# Okabe and Ito's colours, which stay apart under the common kinds of colour blindness. There
# are seven of them and eight markers, so 56 classes differ in one or the other.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#555555")
MARKERS = "o^sDvPX*"

LONGEST_NAME = 36
LEGEND_LETTERS = 56


def colour(code: int) -> str:
    """Return the colour of a class."""
    return COLOURS[code % len(COLOURS)]


def marker(code: int) -> str:
    """Return the marker of a class."""
    return MARKERS[code % len(MARKERS)]


def shades(code: int, steps: int = 256) -> LinearSegmentedColormap:
    """Return the colour map from white to a class's colour."""
    return LinearSegmentedColormap.from_list("class", ["white", colour(code)], N=steps)


def plain(text: Any, most: int = LONGEST_NAME) -> str:
    """Return a name or label on one line, shortened in the middle, and never as mathematics."""
    line = "".join(each if each.isprintable() else " " for each in str(text))
    if len(line) > most:
        line = f"{line[: most - most // 3 - 1]}…{line[-(most // 3) :]}"
    return line.replace("$", r"\$") if plt.rcParams["text.parse_math"] else line


def quantity(response: Response, label: Any) -> str:
    """Say what a model predicts, for one of its labels or for None."""
    return response.quantity if label is None else f"{response.quantity} of {plain(label)}"


def class_order(model: Any) -> list[int]:
    """Return the positions in any classifier's `classes_`, from the lowest class."""
    return model.fit_.order.tolist() if isinstance(model, PBDN) else [*range(len(model.classes_))]


def legend_above(ax: Axes, handles: Sequence[Artist], labels: Sequence[Any]) -> None:
    """Put a legend over the axes, where it hides no data."""
    names = [plain(label) for label in labels]
    columns = max(1, LEGEND_LETTERS * len(names) // sum(len(name) + 6 for name in names))
    place: dict[str, Any] = {
        "loc": "lower center",
        "bbox_to_anchor": (0.5, 1.0),
        "columnspacing": 1.2,
    }
    ax.legend(handles, names, ncols=columns, frameon=False, fontsize="small", **place)


def one_axes(ax: Axes | None, inches: tuple[float, float] | None = None) -> Axes:
    """Return the given axes, or those of a new figure."""
    return plt.subplots(figsize=inches, layout="constrained")[1] if ax is None else ax


def list_size(entries: int) -> tuple[float, float]:
    """Return the inches of a figure that has a line for each entry."""
    return 6.4, 1.1 + 0.27 * entries


def grid_of_axes(axes: Any, shape: tuple[int, int], inches: tuple[float, float]) -> np.ndarray:
    """Return the given axes in this shape, or those of a new figure with cells of this size."""
    if axes is None:
        size = (shape[1] * inches[0], shape[0] * inches[1])
        return plt.subplots(*shape, figsize=size, layout="constrained", squeeze=False)[1]
    given = np.asarray(axes, dtype=object)
    if given.size != shape[0] * shape[1] or (given.ndim == 2 and given.shape != shape):
        raise ValueError(f"axes must have shape {shape}, but its shape is {given.shape}.")
    return given.reshape(shape)


def require_pbdn(model: Any, *, classifier: bool = True) -> None:
    """Raise unless the model is a fitted PBDNClassifier or, if allowed, a PBDNRegressor."""
    if not isinstance(model, PBDNClassifier if classifier else PBDN):
        also = "" if classifier else " A PBDNRegressor works too."
        raise TypeError(f"This plot needs a PBDNClassifier, not {type(model).__name__}.{also}")
    check_is_fitted(model)


def require_classifier(model: Any) -> None:
    """Raise unless the model is a fitted classifier with probabilities."""
    if not hasattr(model, "predict_proba"):
        raise TypeError(f"This plot needs predict_proba, which {type(model).__name__} lacks.")
    check_is_fitted(model)


def has_draws(model: Any) -> bool:
    """Say whether the model gives intervals."""
    return isinstance(model, PBDN) and model._has_draws()
