"""Networks that grow to the size that the data pay for."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin

from pbdn_pymc.estimators.base import part_of
from pbdn_pymc.estimators.growing import ANREstimator
from pbdn_pymc.results.response import fit_of


class ANRRegressor(RegressorMixin, ANREstimator):
    """A ReLU network that learns its widths, by minimising squared error + gamma * (hidden units).

    ::

        regressor = pb.ANRRegressor(random_state=0).fit(X, y)
        regressor.widths_, regressor.predict(X_new)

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
        The price of a unit, in mean squared error of the standardised target. A larger price
        gives a smaller network. "auto" sets it from the size of the table and a pilot fit's loss
        on held-out rows.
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
        table gets as many as make 16,000 steps, up to 3000.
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
    n_features_in_, feature_names_in_, encoder_
        The columns of X, and how they become numbers.
    """

    def predict(self, X: Any) -> np.ndarray:
        """Return the predicted target.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (rows, columns)

        Returns
        -------
        ndarray of shape (rows,)
        """
        return fit_of(self).mean(self._read(X))[:, 0]


@dataclass(repr=False, eq=False, kw_only=True)
class ANRClassifier(ClassifierMixin, ANREstimator):
    """A ReLU network that learns its widths, by minimising cross-entropy + gamma * (hidden units).

    ::

        classifier = pb.ANRClassifier(widths=(), filters=(8, 8), image_shape=(28, 28, 1))
        classifier.fit(X, y).predict_proba(X_new)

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
        The price of a unit, in mean cross-entropy, in nats. A larger price
        gives a smaller network. "auto" sets it from the size of the table and a pilot fit's loss
        on held-out rows.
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
        table gets as many as make 16,000 steps, up to 3000.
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
    class_weight : dict or "balanced", optional
        How much the rows of each class count.
    progressbar : bool or "auto", default="auto"
        "auto" shows a bar once a fit has run for a few seconds.
    random_state : int, RandomState or None, default=None

    Attributes
    ----------
    classes_ : ndarray of shape (classes,)
    widths_ : tuple of int
        The learned width of each hidden layer, convolutions first.
    n_parameters_ : int
    gamma_, weight_scale_ : float
        The values that the fit used.
    history_ : pandas.DataFrame
        A row an epoch: ``epoch``, ``loss``, ``objective`` (at the price `gamma_`), ``units``,
        and ``width_0``, ``width_1``, ... Units on trial count only once they are kept.
    network_ : GrownNetwork
        The weights, and the scaling of the inputs.
    n_features_in_, feature_names_in_, encoder_
        The columns of X, and how they become numbers.
    """

    class_weight: Any = None

    classes_ = part_of("fit_", "target.labels")

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the probability of each class.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (rows, columns)

        Returns
        -------
        ndarray of shape (rows, classes)
            In the order of `classes_`.
        """
        return fit_of(self).mean(self._read(X))

    def predict(self, X: Any) -> np.ndarray:
        """Return the most probable class.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (rows, columns)

        Returns
        -------
        ndarray of shape (rows,)
        """
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]
