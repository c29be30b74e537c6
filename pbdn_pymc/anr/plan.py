"""The options of an ANR estimator: their checks, and what "auto" comes to on a table."""

from dataclasses import dataclass
from math import ceil, prod
from typing import Any, Self

import numpy as np

from pbdn_pymc.options import check_choice, check_count, check_number

MAP_CELLS = 10**7
"""The largest X for ``inference="map"``, which reads every row at every iteration."""

LEAST_STEPS = 16_000
"""With fewer steps, new units have too little time to learn and a pilot sets too high a price."""


@dataclass(frozen=True)
class GrowthPlan:
    """What the growth loop is to do. None stands for an "auto" that the fit itself settles."""

    widths: tuple[int, ...]
    n_convolutions: int
    rule: str
    gamma: float | None
    units_per_step: int | None
    max_width: int
    epochs: int
    batch_size: int
    learning_rate: float
    weight_scale: float
    max_shift: int

    @classmethod
    def of(cls, options: Any, n_rows: int, n_features: int) -> Self:
        """Return the plan of an estimator with valid options, or refuse the table."""
        if options.image_shape is not None and prod(options.image_shape) != n_features:
            raise ValueError(
                f"image_shape={options.image_shape} needs {prod(options.image_shape)} columns, "
                f"but X has {n_features}."
            )
        if options.inference == "map" and n_rows * n_features > MAP_CELLS:
            raise ValueError(
                f'X has {n_rows * n_features:,} cells, and the limit for inference="map" is '
                f'{MAP_CELLS:,}. Use inference="sgd".'
            )
        batch_size = given(options.batch_size) or int(np.clip(n_rows // 32, 32, 256))
        least_epochs = min(LEAST_STEPS // ceil(n_rows / batch_size), 3000)
        epochs = max(np.clip(6_000_000 // n_rows, 30, 300), least_epochs)
        return cls(
            widths=(*options.filters, *options.widths),
            n_convolutions=len(options.filters),
            rule=options.rule,
            gamma=given(options.gamma),
            units_per_step=given(options.units_per_step),
            max_width=options.max_width,
            epochs=given(options.epochs) or int(epochs),
            batch_size=batch_size,
            learning_rate=float(options.learning_rate),
            weight_scale=float(given(options.weight_scale) or 1.0),
            max_shift=options.max_shift,
        )


def given(option: Any) -> Any:
    """Return an option's value, or None if it is "auto"."""
    return None if isinstance(option, str) and option == "auto" else option


def check_options(options: Any) -> None:
    """Raise ValueError for the first option of an estimator that is not valid."""
    shape = options.image_shape
    for name in ("widths", "filters", *(() if shape is None else ("image_shape",))):
        sizes = getattr(options, name)
        if not isinstance(sizes, tuple | list):
            raise ValueError(f"{name} must be a tuple of integers; got {sizes!r}.")
        for size in sizes:
            check_count(f"Each entry of {name}", size)
    if not (options.widths or options.filters):
        raise ValueError("widths and filters are both empty; a network needs a hidden layer.")
    if (options.filters or shape is not None) and len(shape or ()) != 3:
        raise ValueError(f"Images need image_shape=(height, width, channels); got {shape!r}.")
    check_count("max_width", options.max_width)
    if options.rule != "fixed" and max(*options.filters, *options.widths, 0) > options.max_width:
        raise ValueError(f"A starting width exceeds max_width={options.max_width}.")
    bounds = {"gamma": {"minimum": 0}, "weight_scale": {"above": 0}}
    for name in ("units_per_step", "epochs", "batch_size", *bounds):
        if given(value := getattr(options, name)) is value:
            check: Any = check_number if name in bounds else check_count
            check(f'{name}, unless "auto",', value, **bounds.get(name, {}))
    check_number("learning_rate", options.learning_rate, above=0)
    check_count("max_shift", options.max_shift, minimum=0)
    if options.max_shift >= min((shape or (1,))[:2]):
        raise ValueError(
            f"max_shift={options.max_shift} needs images higher and wider than that; "
            f"image_shape is {shape!r}."
        )
    check_choice("rule", options.rule, ("trial", "paper", "fixed"))
    check_choice("inference", options.inference, ("sgd", "map"))
    check_choice("progressbar", options.progressbar, ("auto", True, False))
