"""The course of an ANR fit."""

from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter
from sklearn.utils.validation import check_is_fitted

from pbdn_pymc.estimators.growing import ANREstimator
from pbdn_pymc.plots.style import colour, one_axes


def growth(estimator: ANREstimator, ax: Axes | None = None) -> Axes:
    """Plot each hidden layer's width by epoch, with the loss and the objective on a second scale.

    Parameters
    ----------
    estimator : ANRRegressor or ANRClassifier
        Fitted.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes of the widths.
    """
    if not isinstance(estimator, ANREstimator):
        raise TypeError(
            f"growth plots an ANRRegressor or an ANRClassifier, not {type(estimator).__name__}."
        )
    check_is_fitted(estimator)
    ax = one_axes(ax)
    history = estimator.history_
    epochs = history["epoch"]

    for index, width in enumerate(estimator.widths_):
        kind = "filter" if index < estimator.network_.layers.n_convolutions else "unit"
        label = f"layer {index}: {width} {kind}{'s' * (width > 1)}"
        widths = history[f"width_{index}"]
        ax.step(epochs, widths, where="post", color=colour(index), lw=2, label=label)
    ax.set(xlabel="epoch", ylabel="width", ylim=(0, None))
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))

    right = ax.twinx()
    right.plot(epochs, history["objective"], color="black", lw=1, label="loss + γ · units")
    right.plot(epochs, history["loss"], color="0.45", lw=1, linestyle="--", label="loss")
    right.set(ylabel="mean training loss", yscale="log")
    low, high = right.get_ylim()
    steps = range(1, 10) if high < 4 * low else (1, 2, 5) if high < 1000 * low else (1,)
    right.yaxis.set(major_locator=LogLocator(subs=steps), minor_formatter=NullFormatter())
    right.yaxis.set_major_formatter("{x:g}")
    lines = [*ax.get_lines(), *right.get_lines()]
    ax.legend(handles=lines, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3, frameon=False)
    return ax
