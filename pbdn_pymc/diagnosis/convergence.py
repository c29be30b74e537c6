"""Judging an iSHM's chains by quantities that label switching cannot affect."""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning

from pbdn_pymc.diagnosis.relabelling import Invariants

LEAST_DRAWS = 8
"""Draws a chain below which ArviZ's statistics are left as NaN, and the chains are not judged."""

LARGEST_GAP = 0.05
LARGEST_R_HAT = 1.2
"""Chains disagree when they pass both: the gap is large, and more than sampling noise."""

FULL = 0.9
"""The truncation is reached when this share of the hyperplanes is active, on average."""

_PACKAGE = f"{Path(__file__).parents[1]}/"


class ChainWarning(ConvergenceWarning):
    """Chains predict different probabilities, by more than their own spread explains."""


class TruncationWarning(ConvergenceWarning):
    """An iSHM uses nearly all of `max_hyperplanes`, so that option has chosen its width."""


def _halves(trace: np.ndarray) -> np.ndarray:
    """Split each chain of a trace (chains, draws, ...) in two."""
    half = (trace.shape[1] + 1) // 2
    return np.concatenate([trace[:, :half], trace[:, -half:]])


def _at_least_two(trace: np.ndarray) -> np.ndarray:
    return trace if len(trace) > 1 else _halves(trace)


def _gaps(trace: np.ndarray) -> np.ndarray:
    """Return the distance between two chains' means, averaged over all pairs of chains."""
    means = _at_least_two(trace).mean(axis=1)
    first, second = np.triu_indices(len(means), 1)
    return np.abs(means[first] - means[second]).mean(axis=0)


def _statistics(trace: np.ndarray) -> dict[str, float]:
    from arviz_stats.base import array_stats  # a loaded model predicts without it

    row = {"mean": trace.mean(), "sd": trace.std(), "chain_gap": float(_gaps(trace))}
    if trace.shape[1] < LEAST_DRAWS or np.ptp(trace) == 0:
        return row | dict.fromkeys(["mcse_mean", "ess_bulk", "r_hat"], np.nan)
    with np.errstate(divide="ignore", invalid="ignore"):  # a count can be constant in each chain
        return row | {
            "mcse_mean": float(array_stats.mcse(trace)),
            "ess_bulk": float(array_stats.ess(trace)),
            "r_hat": float(array_stats.rhat(_at_least_two(trace))),
        }


def table(traces: Invariants) -> pd.DataFrame:
    """Return ArviZ's statistics, a row a quantity. Rows of data are ranked by the chains' gap."""
    ranked = np.argsort(_gaps(traces.probability), kind="stable")
    named = {
        "log_likelihood": traces.log_likelihood,
        "active_hyperplanes": traces.active_hyperplanes,
        "total_rate": traces.total_rate,
        "probability_median_row": traces.probability[..., ranked[len(ranked) // 2]],
        "probability_worst_row": traces.probability[..., ranked[-1]],
    }
    index = pd.Index(list(named), name="quantity")
    return pd.DataFrame([_statistics(trace) for trace in named.values()], index=index)


def disagreement(p: np.ndarray) -> tuple[float, float]:
    """Return the mean gap between chains, and one R-hat, for probabilities (chains, draws, rows).

    The R-hat splits the chains, to notice drift. It sums its variances over the rows, so rows
    whose probability hardly moves, as near 0 or 1, hardly count.
    """
    chains = _halves(p)
    between = chains.mean(axis=1).var(axis=0, ddof=1).sum()
    within = chains.var(axis=1).mean(axis=0).sum()
    return float(_gaps(p).mean()), float(np.sqrt(1.0 + between / max(within, 1e-300)))


def check_chains(p: np.ndarray, remedy: str) -> None:
    """Warn if chains disagree on the probabilities p (chains, draws, rows)."""
    if p.shape[1] < LEAST_DRAWS:
        return
    gap, r_hat = disagreement(p)
    if gap > LARGEST_GAP and r_hat > LARGEST_R_HAT:
        who = "chains" if len(p) > 1 else "two halves of the chain"
        warnings.warn(
            f"The {who} disagree: their predicted probabilities differ by {gap:.2f} on average "
            f"(R-hat {r_hat:.3g}). {remedy}",
            ChainWarning,
            skip_file_prefixes=(_PACKAGE,),
        )


def check_truncation(active: float, size: int, who: str) -> None:
    """Warn if so many active hyperplanes fill a truncation of this size."""
    if active >= FULL * size:
        warnings.warn(
            f"The truncation is reached: {who} uses {active:.3g} of its {size} hyperplanes, and "
            f"may need more. Raise max_hyperplanes, to {max(2 * size, 20)} for example.",
            TruncationWarning,
            skip_file_prefixes=(_PACKAGE,),
        )
