"""Subtypes of a model whose features are pixels."""

import math
from typing import Any

import numpy as np

from pbdn_pymc.plots.style import class_order, grid_of_axes, plain, require_pbdn


def subtype_images(
    model: Any,
    shape: tuple[int, ...] | None = None,
    layer: int | None = None,
    *,
    merge: bool = True,
    axes: Any = None,
) -> np.ndarray:
    """Show each subtype as an image, a row of them for each class, titled with its share.

    Parameters
    ----------
    model : PBDNClassifier
    shape : (height, width) or (height, width, 3), optional
        By default a square.
    layer, merge
        As in `PBDNClassifier.subtypes`.
    axes : array of Axes of shape (classes, most subtypes of a class), optional

    Returns
    -------
    ndarray of Axes
    """
    require_pbdn(model)
    table = model.subtypes(layer, merge=merge, encoded=True)
    shares, pixels = table.iloc[:, 1], table.iloc[:, 2:].to_numpy()
    shape = (math.isqrt(pixels.shape[1]),) * 2 if shape is None else tuple(shape)
    if len(shape) < 2 or shape[2:] not in ((), (3,)) or math.prod(shape) != pixels.shape[1]:
        raise ValueError(
            f"The model's {pixels.shape[1]} features do not make an image of shape {shape}. Pass "
            "shape=(height, width) or (height, width, 3)."
        )
    known = pixels[np.isfinite(pixels)]
    if known.size:
        pixels = (pixels - known.min()) / (np.ptp(known) or 1.0)

    codes, numbers = table.index.codes
    places = shares.groupby(codes).cumcount().to_numpy()
    axes = grid_of_axes(axes, (len(model.classes_), int(places.max()) + 1), (1.5, 1.6))
    for ax in axes.flat:
        ax.set_axis_off()
    for at, (code, place) in enumerate(zip(codes, places, strict=True)):
        ax, share, image = axes[class_order(model).index(code), place], shares.iloc[at], pixels[at]
        ax.set_axis_on()
        ax.imshow(image.reshape(shape), cmap="gray_r", vmin=0, vmax=1)
        withheld = "\ntoo few rows" if np.isnan(image).any() else ""
        ax.set(xticks=[], yticks=[])
        ax.set_title(f"{numbers[at]}: {share:.0%} of rows{withheld}", fontsize="medium")
        if place == 0:
            ax.set_ylabel(plain(model.classes_[code], 18))
    return axes
