"""Judging chains by quantities that the order of the units cannot affect."""

import numpy as np
import pandas as pd

from pbdn_pymc.alerts import warn
from pbdn_pymc.ishm.relabelling import Invariants
from pbdn_pymc.numerics.alarms import ChainWarning, TruncationWarning
from pbdn_pymc.numerics.links import probability
from pbdn_pymc.numerics.rows import sample_of

LEAST_DRAWS = 8
"""With fewer draws per chain than this, R-hat and ESS are NaN, and the chains are not judged."""

LARGEST_GAP = 0.05
"""Probabilities whose chains differ by less than this, on average, are close enough."""

NOISE_SHARE = 0.4
"""So are means whose chains differ by less than this share of the noise."""

LARGEST_R_HAT = 1.2
"""A larger gap is harmless below this R-hat, since it is then small beside the intervals' width."""

WORST_R_HAT = 2.0
"""Above this R-hat of the log-likelihood, the chains do not even fit equally well."""

ESS_ROWS = 50

FULL = 0.9
"""The truncation is reached when this share of the hyperplanes is active, on average."""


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


def telling_rows(predictions: np.ndarray) -> dict[str, int]:
    """Return the "median" and the "worst" row, by the gap between chains."""
    ranked = np.argsort(_gaps(predictions), kind="stable")
    return {"median": ranked[len(ranked) // 2], "worst": ranked[-1]}


def with_telling_rows(
    traces: dict[str, np.ndarray], what: str, predictions: np.ndarray
) -> dict[str, np.ndarray]:
    """Add the traces "<what>_median_row" and "<what>_worst_row" to some others."""
    rows = telling_rows(predictions).items()
    return traces | {f"{what}_{name}_row": predictions[..., row] for name, row in rows}


def table_of(named: dict[str, np.ndarray], what: str, predictions: np.ndarray) -> pd.DataFrame:
    """Return ArviZ's statistics, with a row for each quantity.

    `named` holds traces (chains, draws). `predictions` (chains, draws, rows) adds two more:
    "<what>_median_row" and "<what>_worst_row", with the rows ranked by the gap between chains.
    """
    named = with_telling_rows(named, what, predictions)
    index = pd.Index(list(named), name="quantity")
    return pd.DataFrame([_statistics(trace) for trace in named.values()], index=index)


def table(traces: Invariants) -> pd.DataFrame:
    """Return `table_of` an iSHM that was fitted to binary labels."""
    names = ("log_likelihood", "active_hyperplanes", "total_rate")
    return table_of({n: getattr(traces, n) for n in names}, "probability", probability(traces.rate))


def disagreement(p: np.ndarray) -> tuple[float, float]:
    """Return the mean gap between chains, and one R-hat, for predictions (chains, draws, rows).

    The R-hat splits the chains, to notice drift. It sums its variances over the rows, so rows
    whose prediction hardly moves, such as a probability near 0 or 1, hardly count.
    """
    chains = _halves(p)
    between = chains.mean(axis=1).var(axis=0, ddof=1).sum()
    within = chains.var(axis=1).mean(axis=0).sum()
    return float(_gaps(p).mean()), float(np.sqrt(1.0 + between / max(within, 1e-300)))


def effective_draws(p: np.ndarray) -> float:
    """Return the effective number of draws of a typical row's prediction (chains, draws, rows)."""
    from arviz_stats.base import array_stats

    varied = p[..., np.ptp(p, axis=(0, 1)) > 0]
    if p.shape[1] < LEAST_DRAWS or not varied.size:
        return float(p[..., 0].size)
    rows = varied[..., sample_of(varied.shape[-1], ESS_ROWS)]
    return float(np.median(array_stats.ess(np.moveaxis(rows, -1, 0))))


def check_chains(
    p: np.ndarray, remedy: str, what: str = "probability", harmless: float = LARGEST_GAP
) -> bool:
    """Warn if chains disagree on predictions (chains, draws, rows), and say whether they do.

    They do if their gap is more than `harmless`, and is large beside the intervals' width.
    """
    if p.shape[1] < LEAST_DRAWS:
        return False
    gap, r_hat = disagreement(p)
    if disagree := gap > harmless and r_hat > LARGEST_R_HAT:
        who = "chains" if len(p) > 1 else "two halves of the chain"
        warn(
            f"The {who} disagree: their predicted {what.replace('ty', 'tie')}s differ by {gap:.2g} "
            f"on average (R-hat {r_hat:.3g}). {remedy}",
            ChainWarning,
        )
    return disagree


def judged(
    traces: dict[str, np.ndarray], what: str, shown: np.ndarray, remedy: str, noise: float = 0.0
) -> pd.DataFrame:
    """Warn if the chains disagree, and return `table_of` them.

    `shown` holds predictions (chains, draws, rows). `noise` is the outcomes' spread about them, or
    0 if that is not known.
    """
    table = table_of(traces, what, shown)
    harmless = LARGEST_GAP if what in ("probability", "risk") else NOISE_SHARE * noise
    r_hat = table["r_hat"].get("log_likelihood", np.nan)
    if not check_chains(shown, remedy, what, harmless) and r_hat > WORST_R_HAT:
        warn(
            f"The chains disagree on how well they fit (R-hat {r_hat:.3g}). {remedy}", ChainWarning
        )
    return table


def check_truncation(active: float, size: int, who: str, option: str = "max_hyperplanes") -> None:
    """Warn if so many active units fill a truncation of this size, which `option` sets."""
    if active >= FULL * size:
        warn(
            f"The truncation is reached: {who} uses {active:.3g} of its {size} hyperplanes, and "
            f"may need more. Raise {option}, to allow {max(2 * size, 20)} for example.",
            TruncationWarning,
        )
