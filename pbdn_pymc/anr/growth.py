"""The growth loop: train an epoch, then let a rule change the widths."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from math import ceil, cos, pi

import numpy as np
import pandas as pd

from pbdn_pymc.anr.declaration import UNTEMPERED
from pbdn_pymc.anr.descent import LayerDescent
from pbdn_pymc.anr.gradient import compiled_gradient
from pbdn_pymc.anr.plan import GrowthPlan
from pbdn_pymc.anr.price import unit_price
from pbdn_pymc.anr.rows import Batches
from pbdn_pymc.anr.units import paying_units, random_layers, random_units

TRIAL_STEPS = 50
"""A new unit is judged after at least this many steps, and at least an epoch."""

GROWING_SHARE = 0.7
"""The trial rule adds units during this share of the epochs. The rest lets them settle."""

FIRST_PRICE = 0.01
"""Over those epochs the price of a unit rises geometrically, from this share of gamma to all of it.

New units become useful slowly. At the full price from the start, few would get the time.
"""

NEW_UNIT_GAIN = 2.0
"""A new unit's weights start this many times larger than the first units' did.

Until the next layer uses the unit, only the prior moves its weights, and small ones would reach 0.
"""

LEAST_LOSS = 1e-3
"""A fit with a lower mean loss, on a standardised target or in nats, counts as exact."""


@dataclass
class Growth:
    """A network in training. `run` takes it through the plan's epochs.

    Attributes
    ----------
    noise : float
        The least loss seen on held-out rows, or 0 if there were none.
    losses, widths : list
        The mean training loss and the hidden widths after each epoch. Units on trial count only
        once they are kept.
    capped : set of int
        The hidden layers that stood at ``max_width`` when the rule last chose to widen them.
    """

    rows: Batches
    plan: GrowthPlan
    rng: np.random.Generator
    noise: float = 0.0
    losses: list[float] = field(default_factory=list)
    widths: list[tuple[int, ...]] = field(default_factory=list)
    capped: set[int] = field(default_factory=set)

    def __post_init__(self) -> None:
        rows, plan = self.rows, self.plan
        sizes = (*plan.widths, rows.n_classes or 1)
        self.descent = LayerDescent.at(
            random_layers(rows.input_shape, sizes, plan.n_convolutions, self.rng)
        )
        self._sample = rows.sample(self.rng)
        self._batches_per_epoch = ceil(len(rows) / plan.batch_size)
        self._gradient = compiled_gradient(
            plan.n_convolutions, len(plan.widths) - plan.n_convolutions, rows.n_classes is not None
        )

    @property
    def variance(self) -> float:
        """The model's variance: a regression's follows its loss, and classes are untempered."""
        if self.rows.n_classes is not None:
            return UNTEMPERED
        return self.error if self.losses else 1.0

    @property
    def gamma(self) -> float:
        """The price of a unit, in mean loss. If the plan has none it follows the loss."""
        if self.plan.gamma is not None:
            return self.plan.gamma
        return unit_price(self.error, self.descent.layers, self.rows.count)

    @property
    def error(self) -> float:
        """The best guess at the mean loss on new rows."""
        return max(self.losses[-1], self.noise, LEAST_LOSS)

    def run(self, advance: Callable[[str], None]) -> None:
        """Train, and call `advance` with a description after each epoch."""
        plan = self.plan
        trial_epochs = ceil(TRIAL_STEPS / self._batches_per_epoch)
        chosen = self._chosen_layers()
        widths = plan.widths
        for epoch in range(1, plan.epochs + 1):
            self._train_epoch()
            self.losses.append(self.measure())
            last = epoch == plan.epochs
            if plan.rule != "trial":
                fall = self.losses[-2] - self.losses[-1] if epoch > 1 else np.inf
                grows = plan.rule == "paper" and fall > self.gamma and not last
                widths = self.descent.layers.widths
            elif epoch % trial_epochs == 0 or last:
                to_go = 1 - epoch / (GROWING_SHARE * plan.epochs)
                self._take_back(self.gamma * FIRST_PRICE ** max(to_go, 0))
                grows, widths = to_go >= 0, self.descent.layers.widths
            else:
                grows = False
            self.widths.append(widths)
            advance(f"loss {self.losses[-1]:.4g}, widths {'-'.join(map(str, widths))}")
            if grows:
                self._widen(next(chosen))

    def measure(self) -> float:
        """Return the mean loss: on the sample, or on every row under the paper's rule."""
        with np.errstate(over="ignore", invalid="ignore"):
            if self.plan.rule == "paper" and len(self._sample.target) < len(self.rows):
                loss = self.rows.loss(self.descent.layers)
            else:
                loss = self._sample.loss(self.descent.layers)
        if not np.isfinite(loss):
            raise ValueError(
                f"Training diverged: the loss is {loss}. Lower learning_rate from "
                f"{self.plan.learning_rate:g}."
            )
        return loss

    def history(self) -> pd.DataFrame:
        """Return a row for each epoch. The last is measured again, on the network as it stands."""
        widths = np.array([*self.widths[:-1], self.descent.layers.widths])
        losses = np.array([*self.losses[: len(widths) - 1], self.measure()])
        units = widths.sum(axis=1)
        columns = {"loss": losses, "objective": losses + self.gamma * units, "units": units}
        columns |= {f"width_{index}": column for index, column in enumerate(widths.T)}
        return pd.DataFrame({"epoch": np.arange(1, len(losses) + 1)} | columns)

    def _train_epoch(self) -> None:
        plan, descent = self.plan, self.descent
        numbers = self.rows.count, self.variance, plan.weight_scale
        fixed = (*(np.array(number, np.float32) for number in numbers), *descent.layers.arrays)
        n_steps = plan.epochs * self._batches_per_epoch
        for batch in self.rows.batches(plan.batch_size, self.rng, plan.max_shift):
            rate = plan.learning_rate * (1 + cos(pi * descent.steps / n_steps)) / 2
            descent.step(self._gradient(*batch, *fixed), rate)

    def _take_back(self, price: float) -> None:
        values = self._sample.inputs
        before = self.descent.layers.widths
        ridge = self.variance / (self.rows.count * self.plan.weight_scale**2)
        for index in range(len(before)):
            values = self.descent.layers.forward(values, index, index + 1)
            rows = self._sample._replace(inputs=values)
            kept, layers, loss = paying_units(
                self.descent.layers, index, rows, self.losses[-1], price, ridge
            )
            self.losses[-1] = loss
            if len(kept) < before[index]:
                self.descent.keep_units(index, kept, layers)
                values = values.take(kept, -1)

    def _chosen_layers(self) -> Iterator[int]:
        """Yield layers at random. The trial rule deals them in rounds, so that each gets trials."""
        n_layers = len(self.plan.widths)
        while True:
            order = self.rng.permutation(n_layers).tolist()
            yield from order if self.plan.rule == "trial" else order[:1]

    def _widen(self, index: int) -> None:
        *inputs, width = self.descent.layers.weights[index].shape
        wanted = self.plan.units_per_step or (
            max(1, width // 4) if self.plan.rule == "trial" else 1
        )
        count = min(wanted, self.plan.max_width - width)
        if count:
            self.capped.discard(index)
            self.descent.add_units(index, *random_units((*inputs, count), self.rng, NEW_UNIT_GAIN))
        else:
            self.capped.add(index)
