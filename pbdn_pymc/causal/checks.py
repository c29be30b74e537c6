"""What the fit of a treatment's effect measures on the training rows."""

from dataclasses import dataclass
from typing import cast

import numpy as np
import pandas as pd

from pbdn_pymc.causal.treatment import Treatment
from pbdn_pymc.numerics.coarsening import coarse
from pbdn_pymc.results.fit import Fit
from pbdn_pymc.tables.quantiles import WINDOW
from pbdn_pymc.tables.training import Training


@dataclass(frozen=True)
class Checks:
    """The attributes are those of `PBDNCausal`. Files in format 3 have no `arm_means`."""

    seed: int
    diagnostics: pd.DataFrame
    effective_draws: float
    unmatched_share: float
    arm_means: pd.DataFrame | None


def arm_means(fit: Fit, rows: Training) -> pd.DataFrame:
    """Return the observed and the fitted mean outcome in each arm, or in each range of doses.

    They are rounded to a quarter of their standard error, and left out for a few rows, so that
    they give away no row's outcome.
    """
    terms, table = cast(Treatment, fit.terms), []
    bands, fitted = (
        terms.bands(rows.extras["treatment"]),
        fit.outcome_mean(rows.matrix, rows.extras),
    )
    exposure = rows.weights * rows.extras.get("exposure", 1.0)
    for band in np.unique(bands):
        own = bands == band
        means = np.array([rows.y[own], fitted[own]]) @ rows.weights[own] / exposure[own].sum()
        error = rows.rates.std() / np.sqrt(own.sum())
        shown = coarse(means, error, 4) if own.sum() >= WINDOW else (np.nan, np.nan)
        table.append((str(terms.band_names[band]), own.sum(), *shown))
    return pd.DataFrame(table, columns=["treatment", "rows", "observed", "fitted"])
