"""The growth loop: train an epoch, then let a rule change the widths."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from math import ceil, cos, pi

import numpy as np

from pbdn_pymc.anr.adam import Adam
from pbdn_pymc.anr.gradient import compiled_gradient
from pbdn_pymc.anr.price import unit_price
from pbdn_pymc.anr.rows import Rows, mean_loss
from pbdn_pymc.anr.units import paying_units, random_layers, random_units
from pbdn_pymc.model.anr import UNTEMPERED

# A new unit is judged after at least this many steps, and at least an epoch.
TRIAL_STEPS = 50
# The share of the epochs in which the trial rule adds units. The rest lets them settle.
GROWING_SHARE = 0.7
# Over those epochs the price rises geometrically from this share of gamma to all of it. Units
# earn their keep slowly and together; at full price from the start, few would get the time.
FIRST_PRICE = 0.01
# A new unit's weights start this much larger than the first ones. Until the next layer listens to
# it the prior is its only gradient, and Adam would take small weights to zero first.
NEW_UNIT_GAIN = 2.0
# Below this mean loss, on a standardised target or in nats, a fit counts as exact.
LEAST_LOSS = 1e-3


@dataclass(frozen=True)
class Plan:
    """The estimator's options, with None where "auto" is settled during the fit."""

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

    rows: Rows
    plan: Plan
    rng: np.random.Generator
    noise: float = 0.0
    losses: list[float] = field(default_factory=list)
    widths: list[tuple[int, ...]] = field(default_factory=list)
    capped: set[int] = field(default_factory=set)

    def __post_init__(self) -> None:
        rows, plan = self.rows, self.plan
        sizes = (*plan.widths, rows.n_classes or 1)
        self.adam = Adam.at(random_layers(rows.input_shape, sizes, plan.n_convolutions, self.rng))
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
        return unit_price(self.error, self.adam.layers, len(self.rows))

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
                widths = self.adam.layers.widths
            elif epoch % trial_epochs == 0 or last:
                to_go = 1 - epoch / (GROWING_SHARE * plan.epochs)
                self._take_back(self.gamma * FIRST_PRICE ** max(to_go, 0))
                grows, widths = to_go >= 0, self.adam.layers.widths
            else:
                grows = False
            self.widths.append(widths)
            advance(f"loss {self.losses[-1]:.4g}, widths {'-'.join(map(str, widths))}")
            if grows:
                self._widen(next(chosen))

    def measure(self) -> float:
        """Return the mean loss: on the sample, or on every row under the paper's rule."""
        inputs, target = self._sample
        with np.errstate(over="ignore", invalid="ignore"):
            if self.plan.rule == "paper" and len(target) < len(self.rows):
                loss = self.rows.loss(self.adam.layers)
            else:
                loss = mean_loss(self.adam.layers.forward(inputs), target)
        if not np.isfinite(loss):
            raise ValueError(
                f"Training diverged: the loss is {loss}. Lower learning_rate from "
                f"{self.plan.learning_rate:g}."
            )
        return loss

    def _train_epoch(self) -> None:
        plan, adam = self.plan, self.adam
        numbers = len(self.rows), self.variance, plan.weight_scale
        fixed = (*(np.array(number, np.float32) for number in numbers), *adam.layers.arrays)
        n_steps = plan.epochs * self._batches_per_epoch
        for inputs, target in self.rows.batches(plan.batch_size, self.rng, plan.max_shift):
            rate = plan.learning_rate * (1 + cos(pi * adam.steps / n_steps)) / 2
            adam.step(self._gradient(inputs, target, *fixed), rate)

    def _take_back(self, price: float) -> None:
        values, target = self._sample
        before = self.adam.layers.widths
        ridge = self.variance / (len(self.rows) * self.plan.weight_scale**2)
        for index in range(len(before)):
            values = self.adam.layers.forward(values, index, index + 1)
            kept, layers, loss = paying_units(
                self.adam.layers, index, values, target, self.losses[-1], price, ridge
            )
            self.losses[-1] = loss
            if len(kept) < before[index]:
                self.adam.keep_units(index, kept, layers)
                values = values.take(kept, -1)

    def _chosen_layers(self) -> Iterator[int]:
        """Yield layers, each uniform. The trial rule deals them in rounds, so that none starves."""
        n_layers = len(self.plan.widths)
        while True:
            order = self.rng.permutation(n_layers).tolist()
            yield from order if self.plan.rule == "trial" else order[:1]

    def _widen(self, index: int) -> None:
        *inputs, width = self.adam.layers.weights[index].shape
        wanted = self.plan.units_per_step or (
            max(1, width // 4) if self.plan.rule == "trial" else 1
        )
        count = min(wanted, self.plan.max_width - width)
        if count:
            self.capped.discard(index)
            self.adam.add_units(index, *random_units((*inputs, count), self.rng, NEW_UNIT_GAIN))
        else:
            self.capped.add(index)
