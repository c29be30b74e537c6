"""`pb.pbdn` in PyMC: its mixing beside nutpie's, and its held-out density beside BART's.

python -m models.benchmarks.deep DATA_FOLDER [--cases ...] [--methods ...]

Mixing is measured on a first split, by a bare `pm.sample` of 4 chains, and by nutpie on the same
model. The figures are medians over up to 100 test rows whose probability is between 0.1 and 0.9.

For the densities, ours and pymc-bart run 2 chains in the same model. Ours takes 150 + 300 draws of
24 leapfrogs, and pymc-bart 500 + 500 with 50 trees, over the held-out rows too. stochtree has no
count or softmax likelihood, so it models a count's square root, and each class against the rest.
Time is CPU time with warm-up.
"""

import time
import warnings
from pathlib import Path

import numpy as np
import pymc as pm
from scipy import special, stats
from threadpoolctl import threadpool_limits

import pbdn_pymc as pb
from models.benchmarks.likelihoods import mixing, outputs_of, timed
from models.benchmarks.real_tables import as_numbers, split
from models.benchmarks.records import Ledger, Split, parser, splits
from models.benchmarks.stochtree_peer import Stochtree

MIXING = ("banana", "waveform", "german", "concrete")
DENSITY = {"Computers": "regression", "quakes": "count", "contraceptive": "multiclass"}
NUTPIE_DRAWS = 200


def standardised(rows: Split) -> Split:
    centre, spread = rows.X.mean(axis=0), rows.X.std(axis=0)
    return rows._replace(X=(rows.X - centre) / spread, X_test=(rows.X_test - centre) / spread)


def chains(data: Path, name: str, method: str) -> dict[str, float]:
    X, y, X_test, _ = standardised(next(splits(data, name)))
    likelihood = "normal" if name == "concrete" else "bernoulli"
    if method == "nutpie":
        import nutpie

        compiled = nutpie.compile_pymc_model(pb.pbdn_model(X, y, likelihood=likelihood))
        started, size = time.process_time(), {"draws": NUTPIE_DRAWS, "tune": NUTPIE_DRAWS}
        result = nutpie.sample(compiled, chains=2, cores=1, seed=0, progress_bar=False, **size)
        seconds = time.process_time() - started
    else:
        result, seconds = timed(lambda: pb.pbdn_model(X, y, likelihood=likelihood), chains=4)
    f = outputs_of(result, X_test[:500])[..., 0]
    if likelihood == "bernoulli":
        f = special.expit(f)
        f = f[..., np.abs(f.mean(axis=(0, 1)) - 0.5) < 0.4]
    r_hat, ess = map(np.median, mixing(f[..., :100]))
    return {"r_hat": r_hat, "ess": ess, "seconds": seconds, "rate": ess / seconds}


def in_pymc(task: str, method: str, rows: Split) -> tuple[np.ndarray, float]:
    """Return the log-density (draws, test rows), and the seconds."""
    X, y, X_test, y_test = rows
    outputs, level = 3 if task == "multiclass" else None, np.log(abs(y.mean()) + 1e-9)

    def build() -> pm.Model:
        with pm.Model() as model:
            if method == "pbdn":
                f = pb.pbdn("f", X, outputs=outputs)
            else:
                import pymc_bart

                every = np.vstack([X, X_test])
                like = np.log(y + 0.5) - level if task == "count" else (y - y.mean()) / y.std()
                shape = {"shape": (3, len(every))} if outputs else {}
                f = pymc_bart.BART("f", every, np.resize(like, len(every)), **shape).T[: len(y)]
            if task == "regression":
                pm.Normal("y", f, pm.HalfNormal("noise"), observed=y)
            elif task == "count":
                alpha = pm.LogNormal("noise", 2, 2)
                pm.NegativeBinomial("y", mu=pm.math.exp(level + f), alpha=alpha, observed=y)
            else:
                pm.Categorical("y", logit_p=f, observed=y)
        return model

    if method == "pbdn":
        model = build()
        step = pb.NetworkStep(model.free_RVs, leapfrogs=24, trajectories=1, model=model)
        result, seconds = timed(lambda: model, chains=2, tune=150, draws=300, step=step)
        f = outputs_of(result, X_test)
    else:
        result, seconds = timed(build, chains=2, tune=500, draws=500)
        f = result.posterior["f"].values[..., len(y) :]
        f = f.swapaxes(2, 3) if outputs else f[..., None]
    f = f.reshape(-1, *f.shape[2:])
    if outputs:
        return special.log_softmax(f, axis=2)[:, np.arange(len(y_test)), y_test], seconds
    noise, f = result.posterior["noise"].values.reshape(-1, 1), f[..., 0]
    if task == "count":
        return stats.nbinom.logpmf(y_test, noise, noise / (noise + np.exp(level + f))), seconds
    return stats.norm.logpdf(y_test, f, noise), seconds


def by_stochtree(task: str, rows: Split) -> tuple[np.ndarray, float]:
    (X, y, X_test, y_test), started = rows, time.process_time()
    if task == "multiclass":
        fits = [Stochtree(True, 0).fit(X, (y == c).astype(int)) for c in range(3)]
        seconds = time.process_time() - started
        p = np.column_stack([each.predict_proba(X_test)[:, 1] for each in fits])
        return np.log(p[np.arange(len(p)), y_test] / p.sum(axis=1))[None], seconds
    fit = Stochtree(False, 0).fit(X, np.sqrt(y + 0.5) if task == "count" else y)
    seconds = time.process_time() - started
    normal = stats.norm(fit.draws(X_test), np.sqrt(fit.model.global_var_samples)[:, None])
    if task == "regression":
        return normal.logpdf(y_test), seconds
    return np.log(normal.sf(np.sqrt(y_test)) - normal.sf(np.sqrt(y_test + 1)) + 1e-300), seconds


def density(data: Path, name: str, method: str) -> dict[str, float]:
    task = DENSITY[name]
    X, y, train, test = split(data / "tables" / task / f"{name}.parquet", 0)
    X, test = as_numbers(X, train).to_numpy(), test[:500]
    y = (y - y[train].mean()) / y[train].std() if task == "regression" else y.astype(int)
    rows = standardised(Split(X[train], y[train], X[test], y[test]))
    logs, seconds = (
        by_stochtree(task, rows) if method == "stochtree" else in_pymc(task, method, rows)
    )
    return {"log_density": special.logsumexp(logs, 0, 1 / len(logs)).mean(), "seconds": seconds}


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--cases", nargs="+", default=[*MIXING, *DENSITY])
    options.add_argument("--methods", nargs="+", default=["pbdn", "nutpie", "bart", "stochtree"])
    args = options.parse_args()
    warnings.simplefilter("ignore")
    for name in args.cases:
        measure, peers = (
            (chains, ["nutpie"]) if name in MIXING else (density, ["bart", "stochtree"])
        )
        ledger = Ledger(args.results / f"deep_{measure.__name__}.csv")
        for method in [each for each in ["pbdn", *peers] if each in args.methods]:
            if not ledger.has(dataset=name, method=method):
                with threadpool_limits(1):
                    ledger.add(dataset=name, method=method, **measure(args.data, name, method))


if __name__ == "__main__":
    main()
