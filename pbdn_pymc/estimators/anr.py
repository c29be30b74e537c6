"""Networks that grow to the size that the data pay for."""

import warnings
from math import ceil, prod
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from scipy.special import softmax
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_consistent_length, check_random_state

from pbdn_pymc.estimators.inputs import TableEstimator
from pbdn_pymc.estimators.progress import progress
from pbdn_pymc.network.anr import GrownNetwork
from pbdn_pymc.network.rows import Matrix, Scaling, dense
from pbdn_pymc.options import check_choice, check_count, check_number
from pbdn_pymc.tables.targets import encode_labels, numeric_targets

if TYPE_CHECKING:
    import pymc as pm

    from pbdn_pymc.anr.growth import Plan

MAP_CELLS = 10**7
"""The largest X for ``inference="map"``, which reads every row at every iteration."""
# With fewer, a pilot fit ends far above the noise, and so sets too high a price.
LEAST_STEPS = 8000


class ANREstimator(TableEstimator):
    """A ReLU network that minimises mean loss + gamma * (hidden units) over weights and widths.

    Parameters
    ----------
    widths : tuple of int, default=(5,)
        The starting width of each dense hidden layer.
    filters : tuple of int, default=()
        The starting width of each 3 x 3 convolution. These come before the dense layers, each
        followed by 2 x 2 max pooling, and need `image_shape`.
    image_shape : (height, width, channels), optional
        Rows are flattened images of this shape. They are standardised by channel, not by column.
    gamma : float or "auto", default="auto"
        The price of a unit, in mean loss: squared error of the standardised target, or
        cross-entropy in nats. A larger price gives a smaller network. "auto" sets it from the
        size of the table and a pilot fit's loss on held-out rows.
    rule : {"trial", "paper", "fixed"}, default="trial"
        "trial" keeps adding units on trial and takes back all that do not pay their price.
        "paper" adds units after each epoch in which the loss fell by more than gamma.
        "fixed" keeps the starting widths.
    units_per_step : int or "auto", default="auto"
        How many units are added at a time, to one layer chosen uniformly. "auto" is a quarter of
        that layer under the trial rule, and 1 under the paper's.
    max_width : int, default=1024
        No layer grows beyond this. A ConvergenceWarning says when that stopped one.
    epochs : int or "auto", default="auto"
        "auto" is 300 up to 20,000 rows, then falls in proportion, to no fewer than 30. A small
        table gets as many as make 8000 steps, up to 3000.
    batch_size : int or "auto", default="auto"
        "auto" is a 32nd of the rows, from 32 to 256.
    learning_rate : float, default=0.01
        Adam's first step size, which a cosine takes to zero. A layer with more than 16 inputs
        takes sqrt(16 / inputs) of it.
    weight_scale : float or "auto", default="auto"
        The prior standard deviation of the weights. Smaller is smoother. "auto" is 1, or 0.3 or
        0.1 where pilot fits overfit and do better with that on held-out rows.
    max_shift : int, default=0
        Each time a training image is read, it is moved by up to this many pixels down and across.
    inference : {"sgd", "map"}, default="sgd"
        "map" finishes the grown network with ``pm.find_MAP``, on small tables.
    progressbar : bool or "auto", default="auto"
        "auto" shows a bar once a fit has run for a few seconds.
    random_state : int, RandomState or None, default=None

    Attributes
    ----------
    widths_ : tuple of int
        The learned width of each hidden layer, convolutions first.
    n_parameters_ : int
    gamma_, weight_scale_ : float
        The values that the fit used.
    history_ : pandas.DataFrame
        A row an epoch: ``epoch``, ``loss``, ``objective`` (at the price `gamma_`), ``units``,
        and ``width_0``, ``width_1``, ... Units on trial count only once they are kept.
    network_ : GrownNetwork
        The weights, and the scalings of the inputs and the target.
    """

    network_: GrownNetwork

    def __init__(
        self,
        widths: tuple[int, ...] = (5,),
        *,
        filters: tuple[int, ...] = (),
        image_shape: tuple[int, int, int] | None = None,
        gamma: float | str = "auto",
        rule: str = "trial",
        units_per_step: int | str = "auto",
        max_width: int = 1024,
        epochs: int | str = "auto",
        batch_size: int | str = "auto",
        learning_rate: float = 0.01,
        weight_scale: float | str = "auto",
        max_shift: int = 0,
        inference: str = "sgd",
        progressbar: bool | str = "auto",
        random_state: Any = None,
    ) -> None:
        self.widths = widths
        self.filters = filters
        self.image_shape = image_shape
        self.gamma = gamma
        self.rule = rule
        self.units_per_step = units_per_step
        self.max_width = max_width
        self.epochs = epochs
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.weight_scale = weight_scale
        self.max_shift = max_shift
        self.inference = inference
        self.progressbar = progressbar
        self.random_state = random_state

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "network_")

    def pymc_model(self, X: Any, y: Any) -> "pm.Model":
        """Return the Bayesian network at the learned widths, starting at the fitted weights.

        ::

            with regressor.pymc_model(X, y):
                idata = pm.sample(nuts_sampler="pymc", init="adapt_diag")

        Those two options start the chains at the fitted weights, where the defaults would jitter
        them. The likelihood is untempered, and a regression has a free ``sigma``.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (rows, features)
        y : array-like of shape (rows,)
            The training rows, which the estimator does not keep.

        Returns
        -------
        pymc.Model
            Its data ``X`` is the encoded table in the user's units, of shape (rows, height,
            width, channels) if there are filters. Its ``y`` is the target, or positions in
            ``classes_``.
        """
        from pbdn_pymc.model.anr import anr_model

        matrix = self._read(X)
        check_consistent_length(matrix, y)
        layers = self.network_.layers
        n_outputs = len(layers.biases[-1])
        return anr_model(
            dense(matrix).reshape(-1, *layers.input_shape),
            self._observed(y),
            widths=layers.widths[layers.n_convolutions :],
            filters=layers.widths[: layers.n_convolutions],
            n_classes=n_outputs if n_outputs > 1 else None,
            weight_scale=self.weight_scale_,
            start=self.network_,
        )

    def _observed(self, y: Any) -> np.ndarray:
        return numeric_targets(y)

    def _grow(self, X: Matrix, target: np.ndarray, outputs: Scaling) -> Self:
        from pbdn_pymc.anr.pilot import WEIGHT_SCALES, pilot_epochs, piloted
        from pbdn_pymc.anr.polish import polished
        from pbdn_pymc.anr.rows import Rows

        scales = WEIGHT_SCALES if self.weight_scale == "auto" else (float(self.weight_scale),)
        plan, scaling = self._plan(X.shape[0], X.shape[1], scales[0]), self._scaling(X)
        image_shape = tuple(self.image_shape or ())
        input_shape = image_shape if plan.n_convolutions else (X.shape[1],)
        n_classes = len(outputs.mean) if len(outputs.mean) > 1 else None
        rng = np.random.default_rng(check_random_state(self.random_state).randint(2**31 - 1))
        rows = Rows(X, target, scaling, input_shape, n_classes, image_shape)
        n_epochs = pilot_epochs(plan, scales, len(rows)) + plan.epochs
        with progress(self.progressbar, n_epochs) as advance:
            growth = piloted(plan, scales, rows, rng, advance)
            growth.run(advance)
        self.gamma_, self.weight_scale_ = growth.gamma, growth.plan.weight_scale
        if self.inference == "map":
            growth.adam.layers = polished(growth)
            growth.losses[-1] = growth.measure()

        layers = growth.adam.layers
        self.network_ = GrownNetwork(layers, scaling, outputs)
        self.widths_ = layers.widths
        self.n_parameters_ = sum(array.size for array in layers.arrays)
        self.history_ = _history(np.array(growth.losses), np.array(growth.widths), self.gamma_)
        if growth.capped:
            warnings.warn(
                f"Growth stopped at max_width={self.max_width} in hidden layer "
                f"{', '.join(map(str, sorted(growth.capped)))}. Raise max_width for a larger "
                f"network, or gamma (now {self.gamma_:.3g}) for one that stops by itself.",
                ConvergenceWarning,
                stacklevel=3,
            )
        return self

    def _check_options(self) -> None:
        for name in ("widths", "filters", *(() if self.image_shape is None else ("image_shape",))):
            sizes = getattr(self, name)
            if not isinstance(sizes, tuple | list):
                raise ValueError(f"{name} must be a tuple of integers; got {sizes!r}.")
            for size in sizes:
                check_count(f"Each entry of {name}", size)
        if not (self.widths or self.filters):
            raise ValueError("widths and filters are both empty; a network needs a hidden layer.")
        if (self.filters or self.image_shape is not None) and len(self.image_shape or ()) != 3:
            raise ValueError(
                f"Images need image_shape=(height, width, channels); got {self.image_shape!r}."
            )
        check_count("max_width", self.max_width)
        if self.rule != "fixed" and max(*self.filters, *self.widths, 0) > self.max_width:
            raise ValueError(f"A starting width exceeds max_width={self.max_width}.")
        for name in ("units_per_step", "epochs", "batch_size"):
            if not _is_auto(getattr(self, name)):
                check_count(f'{name}, unless "auto",', getattr(self, name))
        if not _is_auto(self.gamma):
            check_number('gamma, unless "auto",', self.gamma, minimum=0)
        check_number("learning_rate", self.learning_rate, above=0)
        if not _is_auto(self.weight_scale):
            check_number('weight_scale, unless "auto",', self.weight_scale, above=0)
        check_count("max_shift", self.max_shift, minimum=0)
        if self.max_shift >= min((self.image_shape or (1,))[:2]):
            raise ValueError(
                f"max_shift={self.max_shift} needs images higher and wider than that; "
                f"image_shape is {self.image_shape!r}."
            )
        check_choice("rule", self.rule, ("trial", "paper", "fixed"))
        check_choice("inference", self.inference, ("sgd", "map"))
        check_choice("progressbar", self.progressbar, ("auto", True, False))

    def _plan(self, n_rows: int, n_features: int, weight_scale: float) -> "Plan":
        from pbdn_pymc.anr.growth import Plan

        if self.inference == "map" and n_rows * n_features > MAP_CELLS:
            raise ValueError(
                f'X has {n_rows * n_features:,} cells, and the limit for inference="map" is '
                f'{MAP_CELLS:,}. Use inference="sgd".'
            )
        batch_size = _given(self.batch_size) or int(np.clip(n_rows // 32, 32, 256))
        least_epochs = min(LEAST_STEPS // ceil(n_rows / batch_size), 3000)
        epochs = max(np.clip(6_000_000 // n_rows, 30, 300), least_epochs)
        return Plan(
            widths=(*self.filters, *self.widths),
            n_convolutions=len(self.filters),
            rule=self.rule,
            gamma=_given(self.gamma),
            units_per_step=_given(self.units_per_step),
            max_width=self.max_width,
            epochs=_given(self.epochs) or int(epochs),
            batch_size=batch_size,
            learning_rate=self.learning_rate,
            weight_scale=weight_scale,
            max_shift=self.max_shift,
        )

    def _scaling(self, X: Matrix) -> Scaling:
        if self.image_shape is None:
            return Scaling.of(X)
        if prod(self.image_shape) != X.shape[1]:
            raise ValueError(
                f"image_shape={self.image_shape} needs {prod(self.image_shape)} columns, "
                f"but X has {X.shape[1]}."
            )
        height, width, channels = self.image_shape
        pixels = X[:: max(1, X.shape[0] // 2000)]  # enough images to measure a channel
        channel = Scaling.of(dense(pixels).reshape(-1, channels))
        return Scaling(*(np.tile(v, height * width) for v in (channel.mean, channel.scale)))


class ANRRegressor(RegressorMixin, ANREstimator):
    """A regression network that learns its widths. `ANREstimator` lists options and attributes.

    ::

        regressor = pb.ANRRegressor(random_state=0).fit(X, y)
        regressor.widths_, regressor.predict(X_new)
    """

    def fit(self, X: Any, y: Any) -> Self:
        """Grow a network on X of shape (rows, features) and numbers y of shape (rows,)."""
        self._check_options()
        with self._fitting():
            column = numeric_targets(y)[:, None]
            outputs = Scaling.of(column)
            target = outputs.apply(column)[:, 0].astype(np.float32)
            return self._grow(self._read_training(X, y), target, outputs)

    def predict(self, X: Any) -> np.ndarray:
        """Return the predicted target, of shape (rows,)."""
        matrix = self._read(X)
        return self.network_.predict(matrix)[:, 0]


class ANRClassifier(ClassifierMixin, ANREstimator):
    """A softmax network that learns its widths. `ANREstimator` lists options and attributes.

    ::

        classifier = pb.ANRClassifier(widths=(), filters=(8, 8), image_shape=(28, 28, 1))
        classifier.fit(X, y).predict_proba(X_new)

    Attributes
    ----------
    classes_ : ndarray of shape (classes,)
    """

    def fit(self, X: Any, y: Any) -> Self:
        """Grow a network on X of shape (rows, features) and labels y of shape (rows,)."""
        self._check_options()
        with self._fitting():
            self.classes_, codes = encode_labels(y)
            identity = Scaling(np.zeros(len(self.classes_)), np.ones(len(self.classes_)))
            return self._grow(self._read_training(X, y), codes.astype(np.int32), identity)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the probability of each of `classes_`, of shape (rows, classes)."""
        matrix = self._read(X)
        return softmax(self.network_.predict(matrix), axis=1)

    def predict(self, X: Any) -> np.ndarray:
        """Return the most probable class, of shape (rows,)."""
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    def _observed(self, y: Any) -> np.ndarray:
        labels = np.asarray(y, dtype=object).ravel()
        codes = pd.Index(self.classes_, dtype=object).get_indexer(labels)
        if (codes < 0).any():
            raise ValueError(f"y holds {labels[codes.argmin()]!r}, which is not in classes_.")
        return codes


def _is_auto(option: Any) -> bool:
    return isinstance(option, str) and option == "auto"


def _given(option: Any) -> Any:
    """Return an option's value, or None if it is "auto"."""
    return None if _is_auto(option) else option


def _history(losses: np.ndarray, widths: np.ndarray, gamma: float) -> pd.DataFrame:
    units = widths.sum(axis=1)
    return pd.DataFrame(
        {
            "epoch": np.arange(1, len(losses) + 1),
            "loss": losses,
            "objective": losses + gamma * units,
            "units": units,
            **{f"width_{index}": column for index, column in enumerate(widths.T)},
        }
    )
