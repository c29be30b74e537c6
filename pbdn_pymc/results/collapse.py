"""Finding a continuous likelihood that has collapsed on a value which many rows share.

A density gains without limit by putting a spike on tied values. The fit then neglects the other
rows, and its mean can be wrong by any amount.
"""

import numpy as np

from pbdn_pymc.numerics.rows import sample_of
from pbdn_pymc.outcomes.segments import common_values
from pbdn_pymc.results.fit import Fit
from pbdn_pymc.tables.training import Training

MOST_ROWS = 5000

SPIKE = 1 / 20
"""A density has collapsed if its width at a tied value is this share of the fit's usual error."""

BIAS_SHARE = 0.25
BIAS_ERRORS = 2.0
"""A width below the usual error is enough if the average prediction is also wrong: by this share
of the rows' mean distance from the tied value, and by this many standard errors."""


def collapsed_on(fit: Fit, rows: Training) -> float | None:
    """Return the tied value on which a fit to these rows has collapsed, if there is one."""
    rows = rows.at(sample_of(len(rows.y), MOST_ROWS))
    tied = common_values(rows.y)
    tied = tied[~fit.family.has_mass(tied)]
    if not len(tied) or np.ptp(rows.y) == 0:
        return None
    errors = fit.outcome_mean(rows.matrix, rows.extras) - rows.y
    # The width of a density at a value is one over its height there.
    widths = np.exp(-fit.log_density(rows.matrix, rows.y, rows.extras).clip(-300))
    bias, spread = abs(np.average(errors, weights=rows.weights)), np.sqrt(np.mean(errors**2))
    usual = [min(np.median(np.abs(errors[rows.y != value])), spread) for value in tied]
    narrow = [np.quantile(widths[rows.y == value], 0.25) for value in tied]
    narrowness = narrow / np.maximum(usual, 1e-300)
    value = tied[np.argmin(narrowness)] + 0.0  # which turns -0.0 into 0.0
    is_biased = bias > max(
        BIAS_SHARE * np.abs(rows.y - value).mean(),
        BIAS_ERRORS * rows.y.std() / np.sqrt(len(rows.y)),
    )
    return None if np.min(narrowness) > (1.0 if is_biased else SPIKE) else float(value)


def check_not_collapsed(fit: Fit, rows: Training) -> None:
    """Raise ValueError if the fit has collapsed on a tied value."""
    if (value := collapsed_on(fit, rows)) is not None:
        way_out = '"tweedie" or "negative_binomial"' if "exposure" in rows.extras else '"flexible"'
        raise ValueError(
            f'likelihood="{fit.family.name}" is a continuous density, and it collapsed on the '
            f"value {value:g}, which {np.mean(rows.y == value):.0%} of the rows share. Its mean "
            f"would be wrong. Use likelihood={way_out}, which can give a value a probability."
        )
