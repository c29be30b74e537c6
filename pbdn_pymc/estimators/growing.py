"""What the ANR classifier and regressor share: the options, the fit, and the PyMC model."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.base import is_classifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state

from pbdn_pymc.alerts import warn
from pbdn_pymc.anr.network import GrownNetwork
from pbdn_pymc.anr.plan import GrowthPlan, check_options, given
from pbdn_pymc.estimators.base import Estimator, part_of
from pbdn_pymc.estimators.preparing import prepare
from pbdn_pymc.numerics.rows import Scaling, dense
from pbdn_pymc.outcomes.classes import Categorical
from pbdn_pymc.outcomes.normal import Normal
from pbdn_pymc.results.fit import Fit
from pbdn_pymc.results.portfolio import with_portfolio
from pbdn_pymc.tables.targets import complete_column
from pbdn_pymc.tables.training import Training

if TYPE_CHECKING:
    import pymc as pm

    from pbdn_pymc.anr.rows import Batches

CHANNEL_IMAGES = 2000
"""About this many images are enough to measure each channel's mean and spread."""


@dataclass(repr=False, eq=False)
class ANREstimator(Estimator):
    """Grows a ReLU network. Its two subclasses document the options and attributes."""

    widths: tuple[int, ...] = (5,)
    _: KW_ONLY
    filters: tuple[int, ...] = ()
    image_shape: tuple[int, int, int] | None = None
    gamma: float | str = "auto"
    rule: str = "trial"
    units_per_step: int | str = "auto"
    max_width: int = 1024
    epochs: int | str = "auto"
    batch_size: int | str = "auto"
    learning_rate: float = 0.01
    weight_scale: float | str = "auto"
    max_shift: int = 0
    inference: str = "sgd"
    progressbar: bool | str = "auto"
    random_state: Any = None

    network_ = part_of("fit_", "weights")
    widths_ = part_of("fit_", "weights.layers.widths")
    n_parameters_ = part_of("fit_", "weights.layers.n_parameters")

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Grow a network. After a KeyboardInterrupt it predicts from the epochs that were run.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (rows, columns)
        y : array-like of shape (rows,)
            Numbers for the regressor, and labels of any type for the classifier.
        sample_weight : array-like of shape (rows,), optional
            How much each row counts. A whole number is the same as that many copies of the row.
        groups : array-like of shape (rows,), optional
            The subject of each row. A subject's rows are not taken for independent evidence, and
            the pilot fits hold them out together.

        Returns
        -------
        self
        """
        # A loaded model predicts without these modules, which are slow to import.
        from pbdn_pymc.anr.pilot import WEIGHT_SCALES, PilotedFit
        from pbdn_pymc.anr.polish import polished
        from pbdn_pymc.backend.threads import plain_interrupts
        from pbdn_pymc.estimators.progress import progress

        check_options(self)
        inputs, target, table = prepare(
            *(X, y, sample_weight, groups),
            classify=is_classifier(self),
            class_weight=getattr(self, "class_weight", None),
            channels=self.image_shape[-1] if self.image_shape else None,
        )
        plan, interrupt = GrowthPlan.of(self, *table.matrix.shape), None
        scales = (plan.weight_scale,) if given(self.weight_scale) else WEIGHT_SCALES
        rng = np.random.default_rng(check_random_state(self.random_state).randint(2**31 - 1))
        n_classes = None if target.labels is None else len(target.labels)
        rows, outputs = self._rows(table, n_classes)
        fit = PilotedFit(plan, scales, rows, rng)
        try:
            with plain_interrupts(), progress(self.progressbar, fit.most_epochs) as advance:
                growth = fit.run(advance)
            if self.inference == "map":
                growth.descent.layers = polished(growth)
        except KeyboardInterrupt as error:
            if (furthest := fit.furthest()) is None:
                raise
            interrupt, growth = error, furthest
        network = GrownNetwork(growth.descent.layers, growth.rows.scaling, outputs)
        if not n_classes:
            network = network.rescaled(Scaling.of(table.y[:, None]))
        family = Categorical(n_classes) if n_classes else Normal()
        inputs = replace(inputs, average=network.inputs.mean)
        self.fit_ = with_portfolio(Fit(inputs, family, network, target), table)
        self.gamma_, self.weight_scale_ = growth.gamma, growth.plan.weight_scale
        self.history_ = growth.history()
        if interrupt is not None:
            raise interrupt
        if growth.capped:
            warn(
                f"Growth stopped at max_width={self.max_width} in hidden layer "
                f"{', '.join(map(str, sorted(growth.capped)))}. Raise max_width for a larger "
                f"network, or gamma (now {self.gamma_:.3g}) for one that stops by itself.",
                ConvergenceWarning,
            )
        return self

    def pymc_model(self, X: Any, y: Any) -> "pm.Model":
        """Return the Bayesian network at the learned widths, starting at the fitted weights.

        ::

            with regressor.pymc_model(X, y):
                idata = pm.sample(nuts_sampler="pymc", init="adapt_diag")

        Those two options start the chains at the fitted weights, where the defaults would jitter
        them. The likelihood is untempered, and a regression has a free ``sigma``.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (rows, columns)
        y : array-like of shape (rows,)
            The training rows, which the estimator does not keep.

        Returns
        -------
        pymc.Model
            Its data ``X`` is the encoded table in the user's units, of shape (rows, height,
            width, channels) if there are filters. Its ``y`` is the target, or positions in
            ``classes_``.
        """
        from pbdn_pymc.anr.declaration import anr_model

        matrix = self._read(X)
        layers = self.network_.layers
        n_outputs = len(layers.biases[-1])
        return anr_model(
            dense(matrix).reshape(-1, *layers.input_shape),
            self.fit_.observed(matrix.shape[0], complete_column(y))[0],
            widths=layers.widths[layers.n_convolutions :],
            filters=layers.widths[: layers.n_convolutions],
            n_classes=n_outputs if n_outputs > 1 else None,
            weight_scale=self.weight_scale_,
            start=self.network_,
        )

    def _rows(self, table: Training, n_classes: int | None) -> tuple["Batches", Scaling]:
        """Return the rows as the growth loop reads them, and the scaling of the outputs."""
        from pbdn_pymc.anr.rows import Batches

        X, image_shape = table.matrix, tuple(self.image_shape or ())
        if image_shape:
            images = dense(X[:: max(1, X.shape[0] // CHANNEL_IMAGES)])
            channel = Scaling.of(images.reshape(-1, image_shape[-1]))
            inputs = Scaling(*(np.resize(v, X.shape[1]) for v in (channel.mean, channel.scale)))
        else:
            # The rows say nothing of a constant column's weights, so it must not vary later.
            inputs = Scaling.of(X, constant=np.inf)
        if n_classes:
            outputs, y = Scaling(np.zeros(n_classes), np.ones(n_classes)), table.y.astype(np.int32)
        else:
            outputs = Scaling.exact(table.y[:, None])  # gamma is a share of the exact variance
            y = outputs.apply(table.y[:, None])[:, 0].astype(np.float32)
        shape = image_shape if self.filters else (X.shape[1],)
        rows = Batches(
            replace(table, y=y), np.arange(len(y)), inputs, shape, n_classes, image_shape
        )
        return rows, outputs
