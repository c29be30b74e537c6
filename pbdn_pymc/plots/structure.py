"""The depth and the widths that a fit chose."""

from itertools import product
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from pbdn_pymc.plots.style import class_order, colour, marker, one_axes, plain, require_pbdn
from pbdn_pymc.stacking.layers import Layer

CRITERIA = {"aic": "AIC", "aic_eps": "AIC-ε", "loo": "LOO"}
MOST_INPUTS = 12


def depth_selection(model: Any, *, ax: Axes | None = None) -> Axes:
    """Plot the criteria and the training deviance at each depth tried, and mark the chosen one.

    Parameters
    ----------
    model : PBDNClassifier or PBDNRegressor
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    require_pbdn(model, classifier=False)
    table, ax = model.selection_, one_axes(ax)
    for code, (name, label) in enumerate(CRITERIA.items()):
        if name in table:
            width = 2.5 if name == model.criterion else 1.0
            ax.plot(
                table["depth"],
                table[name],
                c=colour(code),
                marker=marker(code),
                lw=width,
                label=label,
            )
    ax.plot(
        table["depth"], -2 * table["sides_log_likelihood"], ":.", color="0.4", label="−2 log-lik."
    )
    chosen = table["depth"][table["chosen"]].item()
    ax.axvline(chosen, color="black", linestyle="--", linewidth=1, label="chosen")
    ax.set(xlabel="depth", ylabel="criterion (lower is better)", xticks=table["depth"])
    ax.legend(frameon=False)
    return ax


def architecture(model: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the network: a node for each hyperplane, and darker edges for larger coefficients.

    Dashed edges skip a level. Of many features, those with the largest coefficients are shown.

    Parameters
    ----------
    model : PBDNClassifier or PBDNRegressor
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    require_pbdn(model, classifier=False)
    layers, names, ax = model.network_.layers, model.encoder_.names, one_axes(ax)
    labels, owners, outgoing = _outputs(model)
    sizes = [_relative_sizes(layer) for layer in layers]
    reach = np.vstack([size[:, : len(names)] for size in sizes[:2]]).max(axis=0)
    shown = np.sort(np.argsort(-reach, kind="stable")[:MOST_INPUTS])
    counts = [len(shown), *(layer.width for layer in layers), len(labels)]
    nodes = [
        np.column_stack([np.full(count, level), (count - 1) / 2 - np.arange(count)])
        for level, count in enumerate(counts)
    ]
    if hasattr(model, "classes_"):
        nodes[-1] = nodes[-1][np.argsort(class_order(model))]
    for index, size in enumerate(sizes):
        split = size.shape[1] - (layers[index - 1].width if index else len(names))
        for level, block in ((index - 1, size[:, :split]), (index, size[:, split:])):
            if block.size:
                block = block if level else block[:, shown]
                _edges(ax, nodes[level], nodes[index + 1], block, skips=level < index)
    _edges(ax, nodes[-2], nodes[-1], outgoing, skips=False)

    style: dict[str, Any] = {"s": min(160, 2400 / max(counts)), "zorder": 3}
    ax.scatter(*nodes[0].T, facecolor="white", edgecolor="black", **style)
    units = np.vstack(nodes[1:])
    owner = np.concatenate([*owners, np.arange(counts[-1])])
    for code, label in enumerate(labels):
        ax.scatter(*units[owner == code].T, color=colour(code), marker=marker(code), **style)
        _name(ax, label, nodes[-1][code], 1)
    for feature, node in zip(shown, nodes[0], strict=True):
        _name(ax, names[feature], node, -1)
    inputs = f"{len(shown)} of {len(names):,}" if len(shown) < len(names) else len(names)
    ticks = [f"layer {index}\nwidth {layer.width}" for index, layer in enumerate(layers)]
    ax.set_xticks(
        range(len(counts)),
        [f"features\n{inputs}", *ticks, "classes" if len(labels) > 1 else "outcome"],
    )
    ax.set(yticks=[], frame_on=False)
    ax.tick_params(length=0)
    return ax


def _outputs(model: Any) -> tuple[Any, list[np.ndarray], np.ndarray]:
    """Return the outputs' names, each layer's units' outputs, and the top edges' sizes."""
    heads = model.network_.heads
    if not hasattr(model, "classes_"):
        size = np.abs(heads[-1].weights)[None]
        return (
            [model.fit_.family.quantity.replace("prediction", "mean")],
            [np.zeros(width, int) for width in model.widths_],
            size / (size.max() or 1),
        )
    belongs = heads[-1].owners == np.arange(len(model.classes_))[:, None]
    sizes = belongs * np.sqrt(model.subtypes_[-1]["share"])
    return model.classes_, [head.owners for head in heads], sizes


def _relative_sizes(layer: Layer) -> np.ndarray:
    """Return the size of each coefficient (units, inputs), as a share of its unit's largest."""
    size = np.abs(layer.beta[:, 1:])
    size *= np.isfinite(layer.scaling.scale)
    return size / np.maximum(size.max(axis=1, keepdims=True), 1e-300)


def _edges(ax: Axes, tails: np.ndarray, heads: np.ndarray, size: np.ndarray, skips: bool) -> None:
    colours = np.zeros((size.size, 4))
    colours[:, 3] = size.ravel().clip(0, 1) * (0.3 if skips else 0.6)
    segments = [np.array(pair) for pair in product(heads, tails)]
    style = "dashed" if skips else "solid"
    ax.add_collection(LineCollection(segments, colors=colours, linewidths=0.8, linestyles=style))


def _name(ax: Axes, text: Any, node: np.ndarray, side: int) -> None:
    ax.annotate(
        plain(text, 24),
        (node[0], node[1]),
        (11 * side, 0),
        textcoords="offset points",
        ha="left" if side > 0 else "right",
        va="center",
    )
