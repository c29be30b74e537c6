"""R-hat and effective draws a second of predicted probabilities, for one iSHM on a first split.

python -m models.benchmarks.mixing DATA_FOLDER [--samplers ...] [--sets ...]

Every sampler gets the same model: the default prior, 20 hyperplanes and standardised inputs. The
figures are medians over 100 test rows. Time is CPU time, with warm-up and without compilation.
"""

import time
import warnings
from typing import Any

import numpy as np
import pymc as pm
from arviz_stats.base import array_stats
from threadpoolctl import threadpool_limits

import pbdn_pymc as pb
from models.benchmarks.records import SMALL_SETS, Ledger, parser, splits

COMPARED_SETS = ("banana", "waveform", "image")
SAMPLERS = ("first_event", "counts", "nutpie")


def sample(sampler: str, model: pm.Model) -> tuple[Any, float]:
    """Return the posterior, and the seconds that sampling took."""
    if sampler == "nutpie":
        import nutpie

        compiled = nutpie.compile_pymc_model(model)
        started = time.process_time()
        result = nutpie.sample(
            compiled, draws=300, tune=300, chains=2, cores=1, seed=0, progress_bar=False
        )
        return result.posterior, time.process_time() - started
    step = pb.Gibbs(augmentation=sampler, model=model)
    options = {"cores": 1, "random_seed": 0, "quiet": True, "compute_convergence_checks": False}
    pm.sample(5, tune=5, chains=1, step=step, model=model, **options)
    started = time.process_time()
    result = pm.sample(chains=4, step=step, model=model, **options)
    return result.posterior, time.process_time() - started


def predicted(posterior: Any, X: np.ndarray) -> np.ndarray:
    """Return the probabilities (rows, chains, draws)."""
    r, beta = posterior["r"].values, posterior["beta"].values
    rates = [(r * np.logaddexp(0, beta[..., 0] + beta[..., 1:] @ row)).sum(axis=-1) for row in X]
    return -np.expm1(-np.array(rates))


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--samplers", nargs="+", choices=SAMPLERS, default=SAMPLERS)
    options.add_argument("--sets", nargs="+", choices=SMALL_SETS, default=SMALL_SETS)
    args = options.parse_args()
    ledger = Ledger(args.results / "mixing.csv")
    warnings.simplefilter("ignore")
    for name in args.sets:
        split = next(splits(args.data, name))
        centre, spread = split.X.mean(axis=0), split.X.std(axis=0)
        for sampler in args.samplers:
            wanted = sampler == "first_event" or name in COMPARED_SETS
            if not wanted or ledger.has(dataset=name, sampler=sampler):
                continue
            with threadpool_limits(1):
                model = pb.ishm_model((split.X - centre) / spread, split.y)
                posterior, seconds = sample(sampler, model)
            p = predicted(posterior, (split.X_test[:100] - centre) / spread)
            ess = float(np.nanmedian(array_stats.ess(p, method="bulk")))
            r_hat = float(np.nanmedian(array_stats.rhat(p)))
            ledger.add(
                dataset=name,
                sampler=sampler,
                r_hat=r_hat,
                ess=ess,
                seconds=seconds,
                rate=ess / seconds,
            )


if __name__ == "__main__":
    main()
