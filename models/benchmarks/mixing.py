"""R-hat and effective draws a second of predicted probabilities, for one iSHM on a first split.

python -m models.benchmarks.mixing DATA_FOLDER [--samplers ...] [--sets ...] [--quick]

Every sampler gets the same model: the default prior, 20 hyperplanes and standardised inputs. The
figures are medians over up to 100 test rows whose probability is between 0.1 and 0.9, because rows
that are certain flatter a sampler. Time is CPU time, with warm-up and without compilation.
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
from pbdn_pymc.numerics.links import probability
from pbdn_pymc.results.submodels import find_submodel

COMPARED_SETS = ("banana", "waveform", "image")
SAMPLERS = ("first_event", "counts", "nutpie")


def sample(sampler: str, model: pm.Model, quick: bool) -> tuple[Any, float]:
    """Return the result, and the seconds that sampling took."""
    if sampler == "nutpie":
        import nutpie

        compiled, length = nutpie.compile_pymc_model(model), 50 if quick else 300
        started = time.process_time()
        result = nutpie.sample(
            compiled, draws=length, tune=length, chains=2, cores=1, seed=0, progress_bar=False
        )
        return result, time.process_time() - started
    step = pb.Gibbs(augmentation=sampler, model=model)
    options = {"cores": 1, "random_seed": 0, "quiet": True, "compute_convergence_checks": False}
    pm.sample(5, tune=5, chains=1, step=step, model=model, **options)
    started = time.process_time()
    result = pm.sample(100 if quick else 1000, chains=4, step=step, model=model, **options)
    return result, time.process_time() - started


def uncertain(result: Any, X: np.ndarray) -> np.ndarray:
    """Return the probabilities (rows, chains, draws) of the first 100 rows that are uncertain."""
    fit = find_submodel(result).fit(link=probability)
    mean = fit.response_draws(X, fit.weights.count // 20).mean(axis=(0, 2))
    draws = fit.response_draws(X[np.abs(mean - 0.5) < 0.4][:100])[..., 0]
    return np.moveaxis(fit.by_chain(draws), -1, 0)


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--samplers", nargs="+", choices=SAMPLERS, default=SAMPLERS)
    options.add_argument("--sets", nargs="+", choices=SMALL_SETS, default=SMALL_SETS)
    options.add_argument("--quick", action="store_true", help="short chains")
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
                result, seconds = sample(sampler, model, args.quick)
            p = uncertain(result, (split.X_test - centre) / spread)
            ess = float(np.nanmedian(array_stats.ess(p, method="bulk")))
            r_hat = float(np.nanmedian(array_stats.rhat(p)))
            ledger.add(
                dataset=name,
                sampler=sampler,
                rows=len(p),
                r_hat=r_hat,
                ess=ess,
                seconds=seconds,
                rate=ess / seconds,
            )


if __name__ == "__main__":
    main()
