"""The options of a PBDN estimator, checked, and the pieces of the fit that they describe."""

from dataclasses import dataclass, fields
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.base import is_classifier

from pbdn_pymc.ishm.prior import Prior
from pbdn_pymc.options import check_choice, check_count

if TYPE_CHECKING:
    from pbdn_pymc.stacking.trainer import Trainer

CRITERIA = ("aic", "aic_eps", "loo")
LEAST_LOO_DRAWS = 30

AVERAGED_NETWORKS = 3
"""Greedy building varies from run to run, so a Gibbs fit that is not refined averages a few."""

CHAINS = {"chains": 2, "draws": 75, "tune": 50}
BRIEF_CHAINS = {"chains": 2, "draws": 20, "tune": 15}
"""The default chains of an iSHM, and the shorter ones for a fit that will be refined."""

BUILDING_CELLS, LEAST_BUILDING_ROWS = 1_600, 600
"""A fit that will be refined builds on this many rows x classes, or at least this many rows."""

MAX_FEATURES = {"gibbs": 5_000, "map": 5_000, "sgd": 200_000}
MAX_CELLS = 10**8
"""Gibbs and MAP hold this many numbers, rows x (features + hyperplanes), a few times over."""

MAX_TRACE = 3 * 10**8
"""The most coefficients that Gibbs keeps for one layer, over all draws, classes and networks."""


@dataclass(frozen=True, kw_only=True)
class Plan:
    """An estimator's options. Making one raises ValueError for the first that is not valid.

    The defaults stand for the options that an estimator does not have.
    """

    chains: int | None
    draws: int | None
    tune: int | None
    ess: int | None
    n_jobs: int | None
    progressbar: bool | str
    random_state: Any
    criterion: str = "aic_eps"
    depth: int | None = None
    max_depth: int = 10
    max_hyperplanes: int = 20
    prior: Prior | None = None
    sweeps: int = 2
    warm_start: bool = False
    monotonic_cst: Any = None
    likelihood: str | None = None
    classifies: bool = False
    refine: bool | str = "auto"
    inference: str = "gibbs"
    procedure: str = "default"
    n_networks: int | None = None
    batches: int | None = None
    batch_size: int | None = None

    @classmethod
    def of(cls, estimator: Any) -> "Plan":
        """Return the plan that an estimator's options describe."""
        options = {
            f.name: getattr(estimator, f.name) for f in fields(cls) if hasattr(estimator, f.name)
        }
        return cls(**options, classifies=is_classifier(estimator))

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if isinstance(value, np.integer):  # a narrow one would overflow in the sizes below
                object.__setattr__(self, name, int(value))
        check_choice("inference", self.inference, tuple(MAX_FEATURES))
        check_choice("criterion", self.criterion, CRITERIA)
        check_choice("procedure", self.procedure, ("default", "paper"))
        check_choice("refine", self.refine, ("auto", True, False))
        check_choice("warm_start", self.warm_start, (True, False))
        for name in ("max_depth", "max_hyperplanes", "sweeps"):
            check_count(name, getattr(self, name))
        for name in ("depth", "n_networks", "batches", "batch_size"):
            if getattr(self, name) is not None:
                check_count(f"{name}, unless None,", getattr(self, name))
        checked_sampling(self)
        if not isinstance(self.prior, Prior | None):
            raise ValueError(f"prior must be a pbdn_pymc.Prior or None; got {self.prior!r}.")
        if self.procedure == "paper" and self.inference == "map":
            raise ValueError('The paper has no inference="map"; it uses "gibbs" or "sgd".')
        for name in ("ess", "monotonic_cst"):
            if getattr(self, name) is not None and not self.refines:
                raise ValueError(f"{name} is for the joint network, so it needs refine=True.")
        if self.criterion == "loo" and self.inference != "gibbs":
            raise ValueError('criterion="loo" needs posterior draws, so inference="gibbs".')
        if self.criterion == "loo" and self._kept_draws < LEAST_LOO_DRAWS:
            raise ValueError(f'criterion="loo" needs chains x draws of at least {LEAST_LOO_DRAWS}.')

    @property
    def refines(self) -> bool:
        """Whether the fit goes on to sample the joint network and project it."""
        if self.refine == "auto":
            return self.inference == "gibbs" and self.procedure == "default"
        return bool(self.refine)

    @property
    def networks(self) -> int:
        """How many networks the fit builds."""
        averages = self.inference == "gibbs" and self.procedure == "default" and not self.refines
        return self.n_networks or (AVERAGED_NETWORKS if averages else 1)

    @property
    def given_chains(self) -> dict[str, int]:
        """Those of chains, draws and tune that the user set. They hold for every sampler."""
        return {name: getattr(self, name) for name in CHAINS if getattr(self, name) is not None}

    @property
    def _chains(self) -> dict[str, int]:
        return (BRIEF_CHAINS if self.refines else CHAINS) | self.given_chains

    @property
    def _kept_draws(self) -> int:
        return self._chains["chains"] * self._chains["draws"]

    def building_rows(self, n_rows: int, n_classes: int) -> int:
        """Return how many of the rows the layers are built on."""
        if not self.refines or self.inference == "sgd":
            return n_rows
        return max(LEAST_BUILDING_ROWS, BUILDING_CELLS // n_classes)

    @property
    def layer_options(self) -> dict[str, str]:
        """The options that shape a layer, as text. A warm start cannot change them."""
        options: dict[str, Any] = {
            "inference": self.inference,
            "procedure": self.procedure,
            "refine": self.refines,
            "max_hyperplanes": self.max_hyperplanes,
            "prior": self.prior or Prior(),
            "random_state": self.random_state if isinstance(self.random_state, Integral) else None,
        }
        if self.inference == "gibbs":
            options |= self._chains | {"sweeps": self.sweeps}
        if self.inference == "sgd":
            options |= {"batches": self.batches, "batch_size": self.batch_size}
        return {name: str(value) for name, value in options.items()}

    def check_unchanged(self, built_with: dict[str, str]) -> None:
        """Refuse a warm start from layers that were built with other `layer_options`."""
        for name, value in self.layer_options.items():
            if built_with.get(name, value) != value:
                raise ValueError(
                    f"warm_start keeps layers that were fitted with {name}={built_with[name]}, but "
                    f"{name} is now {value}. Set it back, or set warm_start=False."
                )

    def check_size(self, n_rows: int, n_features: int, n_classes: int) -> None:
        """Refuse a table that would run the method out of memory."""
        inference = "gibbs" if self.refines else self.inference
        method = "refining" if self.refines else f'inference="{inference}"'
        way_out = 'Use inference="sgd"' + " without refine" * (self.refine is True)
        if not self.classifies:
            method, way_out = "this estimator", "Use fewer rows or features, or ANRRegressor"
        elif inference == "sgd":
            way_out = "Select fewer features"
        if n_features > MAX_FEATURES[inference]:
            raise ValueError(
                f"X has {n_features:,} features, and the limit for {method} is "
                f"{MAX_FEATURES[inference]:,}. {way_out}."
            )
        cells = n_rows * (n_features + self.max_hyperplanes)
        if inference != "sgd" and cells > MAX_CELLS:
            raise ValueError(
                f"rows x (features + {self.max_hyperplanes} hyperplanes) is {cells:,}, and the "
                f"limit for {method} is {MAX_CELLS:,}. {way_out}."
            )
        machines = self.networks * n_classes * self._kept_draws
        trace = machines * self.max_hyperplanes * (n_features + 1)
        if inference == "gibbs" and trace > MAX_TRACE:
            raise ValueError(
                f"With {n_classes} classes and {n_features:,} features, a layer's draws would hold "
                f"{trace:,} numbers, and the limit is {MAX_TRACE:,}. {way_out}, or lower draws."
            )

    def trainer(self) -> "Trainer":
        """Return what fits each iSHM."""
        # These modules import numba and PyMC, which a loaded model must be able to predict without.
        from pbdn_pymc.stacking.optimised import MAPTrainer, PaperSGDTrainer, SGDTrainer

        paper, prior, size = self.procedure == "paper", self.prior or Prior(), self.max_hyperplanes
        if self.inference == "map":
            return MAPTrainer(prior, size)
        if self.inference == "sgd":
            kind = PaperSGDTrainer if paper else SGDTrainer
            return kind(prior, size, self.batches, self.batch_size)
        from pbdn_pymc.stacking.sampled import GibbsTrainer, PaperGibbsTrainer

        return (PaperGibbsTrainer if paper else GibbsTrainer)(
            prior,
            size,
            runs=self._chains["chains"],
            draws=self._chains["draws"],
            tune=self._chains["tune"],
            sweeps=self.sweeps,
            smooth=self.criterion == "loo",
        )


def checked_sampling(options: Any) -> dict[str, int]:
    """Check the options of the joint network's chains, and return those that the user has set."""
    check_choice("progressbar", options.progressbar, ("auto", True, False))
    jobs = options.n_jobs
    if jobs is not None and not (isinstance(jobs, Integral) and int(jobs) < 0):
        check_count("n_jobs, unless None or negative,", jobs)
    given = {name: getattr(options, name) for name in ("chains", "draws", "tune", "ess")}
    return {
        name: check_count(f"{name}, unless None,", value, int(name != "tune"))
        for name, value in given.items()
        if value is not None
    }
