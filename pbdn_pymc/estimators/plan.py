"""From the options of a `PBDNClassifier` to the search that they describe, or to an error."""

from typing import TYPE_CHECKING

from pbdn_pymc.model.prior import Prior
from pbdn_pymc.options import check_choice, check_count
from pbdn_pymc.stacking.criteria import CRITERIA
from pbdn_pymc.stacking.search import Search
from pbdn_pymc.stacking.trainer import Trainer

if TYPE_CHECKING:
    from pbdn_pymc.estimators.classifier import PBDNClassifier

GIBBS_NETWORKS = 3
LEAST_LOO_DRAWS = 30

MAX_FEATURES = {"gibbs": 5_000, "map": 5_000, "sgd": 200_000}
MAX_CELLS = 10**8
"""Gibbs and MAP hold this many numbers, rows x (features + hyperplanes), a few times over."""

MAX_TRACE = 3 * 10**8
"""The most coefficients that Gibbs keeps for one layer, over all draws, classes and networks."""


def check_options(model: "PBDNClassifier") -> None:
    """Raise ValueError for the first option that is not valid."""
    check_choice("inference", model.inference, tuple(MAX_FEATURES))
    check_choice("criterion", model.criterion, CRITERIA)
    check_choice("procedure", model.procedure, ("default", "paper"))
    check_choice("progressbar", model.progressbar, ("auto", True, False))
    check_choice("warm_start", model.warm_start, (True, False))
    for name in ("max_depth", "max_hyperplanes", "chains", "draws", "sweeps"):
        check_count(name, getattr(model, name))
    for name in ("depth", "n_networks", "batches", "batch_size"):
        if getattr(model, name) is not None:
            check_count(f"{name}, unless None,", getattr(model, name))
    check_count("tune", model.tune, minimum=0)
    if model.n_jobs is not None and not (type(model.n_jobs) is int and model.n_jobs < 0):
        check_count("n_jobs, unless None or negative,", model.n_jobs)
    if not isinstance(model.prior, Prior | None):
        raise ValueError(f"prior must be a pbdn_pymc.Prior or None; got {model.prior!r}.")
    if model.procedure == "paper" and model.inference == "map":
        raise ValueError('The paper has no inference="map"; it uses "gibbs" or "sgd".')
    if model.criterion == "loo" and model.inference != "gibbs":
        raise ValueError('criterion="loo" needs posterior draws, so inference="gibbs".')
    if model.criterion == "loo" and model.chains * model.draws < LEAST_LOO_DRAWS:
        raise ValueError(f'criterion="loo" needs chains x draws of at least {LEAST_LOO_DRAWS}.')


def network_count(model: "PBDNClassifier") -> int:
    """Return how many networks the fit averages."""
    ensemble = model.inference == "gibbs" and model.procedure == "default"
    return model.n_networks or (GIBBS_NETWORKS if ensemble else 1)


def check_size(model: "PBDNClassifier", n_rows: int, n_features: int, n_classes: int) -> None:
    """Refuse a table that would run the method out of memory."""
    method = f'inference="{model.inference}"'
    way_out = "Select fewer features." if model.inference == "sgd" else 'Use inference="sgd".'
    if n_features > MAX_FEATURES[model.inference]:
        raise ValueError(
            f"X has {n_features:,} features, and the limit for {method} is "
            f"{MAX_FEATURES[model.inference]:,}. {way_out}"
        )
    cells = n_rows * (n_features + model.max_hyperplanes)
    if model.inference != "sgd" and cells > MAX_CELLS:
        raise ValueError(
            f"rows x (features + max_hyperplanes) is {cells:,}, and the limit for {method} is "
            f"{MAX_CELLS:,}. {way_out}"
        )
    machines = network_count(model) * n_classes * model.chains * model.draws
    trace = machines * model.max_hyperplanes * (n_features + 1)
    if model.inference == "gibbs" and trace > MAX_TRACE:
        raise ValueError(
            f"With {n_classes} classes and {n_features:,} features, a layer's draws would hold "
            f'{trace:,} numbers, and the limit is {MAX_TRACE:,}. Use inference="sgd", or lower '
            "n_networks or draws."
        )


def _trainer(model: "PBDNClassifier") -> Trainer:
    # These modules import PyMC, which a loaded model must be able to predict without.
    from pbdn_pymc.stacking.optimised import MAPTrainer, PaperSGDTrainer, SGDTrainer
    from pbdn_pymc.stacking.sampled import GibbsTrainer, PaperGibbsTrainer

    paper, prior, size = model.procedure == "paper", model.prior or Prior(), model.max_hyperplanes
    if model.inference == "map":
        return MAPTrainer(prior, size)
    if model.inference == "sgd":
        kind = PaperSGDTrainer if paper else SGDTrainer
        return kind(prior, size, model.batches, model.batch_size)
    return (PaperGibbsTrainer if paper else GibbsTrainer)(
        prior,
        size,
        runs=model.chains,
        draws=model.draws,
        tune=model.tune,
        sweeps=model.sweeps,
        smooth=model.criterion == "loo",
    )


def search_of(model: "PBDNClassifier", seed: int) -> Search:
    """Return the search that valid options describe."""
    return Search(
        _trainer(model),
        model.criterion,
        model.depth,
        model.max_depth,
        weigh_sides=model.procedure == "default",
        scale_hidden=model.procedure == "default",
        seed=seed,
    )
