"""The warnings that a fit gives about its own convergence."""

from sklearn.exceptions import ConvergenceWarning


class ChainWarning(ConvergenceWarning):
    """Chains make different predictions, by more than their own spread explains."""


class TruncationWarning(ConvergenceWarning):
    """A model uses nearly all the units that it may, so that limit has chosen its width."""
