"""Short first fits that set gamma and the weights' prior from the loss on held-out rows.

The training loss cannot do that. It falls as the network overfits, so a price that follows it
buys more units, which lower it again.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from pbdn_pymc.anr.growth import Growth, Plan
from pbdn_pymc.anr.price import unit_price
from pbdn_pymc.anr.rows import Rows, mean_loss

HELD_OUT_SHARE = 0.2
LEAST_ROWS = 10
WEIGHT_SCALES = (1.0, 0.3, 0.1)
"""The automatic prior standard deviations, in the order in which they are tried."""
# A narrower prior is worth trying if the held-out loss is this many times the training loss.
OVERFIT = 1.15


def piloted(
    plan: Plan,
    scales: tuple[float, ...],
    rows: Rows,
    rng: np.random.Generator,
    advance: Callable[[str], None],
) -> Growth:
    """Return an untrained network with the best of `scales`, a gamma and the noise level.

    `advance` is called once for each of `pilot_epochs`. Where that is 0 the plan is unchanged.
    """
    epochs = pilot_epochs(plan, scales, len(rows)) // len(scales)
    if not epochs:
        return Growth(rows, plan, rng)
    held_out, others = rows.split(round(HELD_OUT_SHARE * len(rows)), rng)
    sample = held_out.sample(rng)
    pilots: list[Growth] = []
    losses: list[float] = []
    for scale in scales:
        pilots.append(Growth(others, replace(plan, epochs=epochs, weight_scale=scale), rng))
        losses.append(_final_loss(pilots[-1], *sample, advance))
        if losses[-1] > min(losses) or losses[-1] < OVERFIT * pilots[-1].losses[-1]:
            break
    for _ in range(epochs * (len(scales) - len(pilots))):
        advance("pilot")
    best = pilots[np.argmin(losses)]
    if plan.gamma is None:
        plan = replace(plan, gamma=unit_price(best.error, best.adam.layers, len(rows)))
    return Growth(rows, replace(plan, weight_scale=best.plan.weight_scale), rng, best.noise)


def pilot_epochs(plan: Plan, scales: tuple[float, ...], n_rows: int) -> int:
    """Return the most epochs that the pilot fits take: 0 where none is needed or possible."""
    wanted = len(scales) > 1 or (plan.gamma is None and plan.rule != "fixed")
    return len(scales) * (plan.epochs // 2) if wanted and n_rows >= LEAST_ROWS else 0


def _final_loss(
    pilot: Growth, inputs: np.ndarray, target: np.ndarray, advance: Callable[[str], None]
) -> float:
    """Run a pilot, telling it its least held-out loss as it goes, and return the last one."""
    losses = []

    def watch(description: str) -> None:
        losses.append(mean_loss(pilot.adam.layers.forward(inputs), target))
        pilot.noise = min(losses[-1], pilot.noise or np.inf)
        advance(f"pilot: {description}")

    pilot.run(watch)
    return losses[-1]
