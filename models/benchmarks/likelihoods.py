"""An iSHM inside larger models: exposures, group effects, counts and survival.

python -m models.benchmarks.likelihoods DATA_FOLDER [--cases ...] [--methods ...] [--quick]

"saheart" compares effective draws a second without an exposure, with one, and with one under NUTS.
The other cases put an iSHM, a GLM and pymc-bart in the same model, with a fifth of the rows held
out. Each runs a bare `pm.sample` of 4 chains on one core. Time is CPU time with warm-up, and
includes what compiling is left after a first short run.

pymc-bart does not keep the trees of each draw beside the draw's other variables. So its held-out
rows are part of its inputs, with their outcomes unseen, and it has a quarter more rows to evaluate.
"""

import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pymc as pm
from arviz_stats.base import array_stats
from scipy import special, stats
from threadpoolctl import threadpool_limits

import pbdn_pymc as pb
from models.benchmarks.records import Ledger, parser
from pbdn_pymc.results.submodels import find_submodel

METHODS = ("ishm", "glm", "bart")
PERIODS = 5


class Case(NamedTuple):
    """A table, and a likelihood for the outcomes of some of its rows."""

    X: np.ndarray
    typical: float  # the log rate or logit that a constant would predict
    own: tuple[str, ...]  # the model's variables, apart from the predictor's
    observe: Callable[[Any, bool, np.ndarray], None]  # (predictor, whether it is a rate, rows)
    density: Callable[[np.ndarray, bool, dict, np.ndarray], np.ndarray]  # -> (draws, rows)


def standardised(frame: pd.DataFrame) -> np.ndarray:
    X = pd.get_dummies(frame, drop_first=True).to_numpy(float)
    return (X - X.mean(axis=0)) / X.std(axis=0)


def contraception(data: Path) -> Case:
    table = pd.read_csv(data / "raw" / "contraception.csv")
    y, (district, names) = (table["use"] == "Y").to_numpy(int), pd.factorize(table["district"])

    def observe(f: Any, is_rate: bool, rows: np.ndarray) -> None:
        unit = pm.Normal("unit", shape=len(names))
        effect = pm.Deterministic("effect", pm.HalfNormal("spread") * unit)[district[rows]]
        if is_rate:
            pb.BernoulliPoisson("y", f * pm.math.exp(effect), observed=y[rows])
        else:
            pm.Bernoulli("y", logit_p=f + effect, observed=y[rows])

    def density(f: np.ndarray, is_rate: bool, own: dict, rows: np.ndarray) -> np.ndarray:
        effect = own["effect"][:, district[rows]]
        p = -np.expm1(-f * np.exp(effect)) if is_rate else special.expit(f + effect)
        return stats.bernoulli.logpmf(y[rows], p)

    X = standardised(table[["livch", "age", "urban"]])
    return Case(X, special.logit(y.mean()), ("effect", "spread"), observe, density)


def medicaid(data: Path) -> Case:
    table = pd.read_parquet(data / "tables" / "count" / "Medicaid1986.parquet")
    y, exposure = table.pop("target").to_numpy(), table.pop("exposure").to_numpy() / 100

    def observe(f: Any, is_rate: bool, rows: np.ndarray) -> None:
        mean = (f if is_rate else pm.math.exp(f)) * exposure[rows]
        pm.NegativeBinomial("y", mu=mean, alpha=pm.Exponential("alpha", 1), observed=y[rows])

    def density(f: np.ndarray, is_rate: bool, own: dict, rows: np.ndarray) -> np.ndarray:
        mean, alpha = (f if is_rate else np.exp(f)) * exposure[rows], own["alpha"][:, None]
        return stats.nbinom.logpmf(y[rows], alpha, alpha / (alpha + mean))

    return Case(standardised(table), np.log(y.sum() / exposure.sum()), ("alpha",), observe, density)


def gbsg(data: Path) -> Case:
    table = pd.read_csv(data / "raw" / "gbsg.csv")
    years, event = table.pop("rfstime").to_numpy() / 365.25, table.pop("status").to_numpy()
    edges = np.append(np.arange(PERIODS), np.inf)
    at_risk = np.diff(np.minimum(years[:, None], edges))
    y = event[:, None] * (np.digitize(years, edges, right=True)[:, None] == 1 + np.arange(PERIODS))

    def observe(f: Any, is_rate: bool, rows: np.ndarray) -> None:
        baseline = pm.math.exp(pm.Normal("period", shape=PERIODS))
        hazard = (f if is_rate else pm.math.exp(f))[:, None] * baseline
        pm.Poisson("y", hazard * at_risk[rows], observed=y[rows])

    def density(f: np.ndarray, is_rate: bool, own: dict, rows: np.ndarray) -> np.ndarray:
        hazard = (f if is_rate else np.exp(f))[..., None] * np.exp(own["period"])[:, None]
        return (special.xlogy(y[rows], hazard) - hazard * at_risk[rows]).sum(axis=-1)

    table[["nodes", "pgr", "er"]] = np.log1p(table[["nodes", "pgr", "er"]])
    return Case(standardised(table), np.log(y.sum() / years.sum()), ("period",), observe, density)


CASES = {"contraception": contraception, "medicaid": medicaid, "gbsg": gbsg}


def timed(build: Callable[[], pm.Model], **options: Any) -> tuple[Any, float]:
    """Return the result of `pm.sample`, and its seconds once compiled code is in the cache."""
    options |= {"cores": 1, "random_seed": 0, "quiet": True, "compute_convergence_checks": False}
    pm.sample(model=build(), **options | {"draws": 3, "tune": 3, "chains": 1})
    model, started = build(), time.process_time()
    return pm.sample(model=model, **options), time.process_time() - started


def outputs_of(result: Any, X: np.ndarray) -> np.ndarray:
    """Return the outputs (chains, draws, rows, outputs) of the one submodel in a result."""
    fit = find_submodel(result).fit(link=np.asarray)
    return fit.by_chain(fit.response_draws(X))


def mixing(draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return R-hat and ESS of each quantity in draws (chains, draws, ...)."""
    each = np.moveaxis(draws.reshape(*draws.shape[:2], -1), -1, 0)
    return array_stats.rhat(each), array_stats.ess(each)


def divergences(result: Any) -> int:
    return int(np.sum(result.sample_stats.get("diverging", 0)))


def compare(case: Case, method: str, size: dict[str, int]) -> dict[str, float]:
    order = np.random.default_rng(0).permutation(len(case.X))
    test, train = np.split(order, [len(order) // 5])

    def build() -> pm.Model:
        with pm.Model() as model:
            if method == "ishm":
                f = pb.ishm("f", case.X[train])
            elif method == "glm":
                slopes = pm.Normal("slopes", shape=case.X.shape[1])
                f = pm.Normal("intercept", 0, 2.5) + case.X[train] @ slopes
            else:
                import pymc_bart

                spread = case.typical + np.random.default_rng(0).standard_normal(len(case.X))
                f = pymc_bart.BART("f", case.X, spread)[train]
            case.observe(f, method == "ishm", train)
        return model

    result, seconds = timed(build, **size)
    drawn = {name: values.values for name, values in result.posterior.items()}
    if method == "ishm":
        f = outputs_of(result, case.X[test])[..., 0]
    elif method == "glm":
        f = drawn["intercept"][..., None] + drawn["slopes"] @ case.X[test].T
    else:
        f = drawn["f"][..., test]
    own = {name: drawn[name].reshape(-1, *drawn[name].shape[2:]) for name in case.own}
    density = case.density(f.reshape(-1, len(test)), method == "ishm", own, test)
    predictions, _ = mixing(density.reshape(f.shape))
    return {
        "log_density": (special.logsumexp(density, axis=0) - np.log(len(density))).mean(),
        "r_hat_median_row": np.median(predictions),
        "r_hat_worst_row": predictions.max(),
        "r_hat_own": max(mixing(drawn[name])[0].max() for name in case.own),
        "divergences": divergences(result),
        "seconds": seconds,
    }


def saheart(data: Path, method: str, size: dict[str, int]) -> dict[str, float]:
    """The table has no exposure, so each row gets a random one between 0.5 and 2."""
    table = pd.read_parquet(data / "tables" / "binary" / "saheart.parquet")
    y, X = table.pop("target").to_numpy(int), standardised(table)
    exposure = 2 ** np.random.default_rng(0).uniform(-1, 1, len(y))

    def build() -> pm.Model:
        with pm.Model() as model:
            rate = pb.ishm("f", X)
            pb.BernoulliPoisson("y", rate if method == "plain" else rate * exposure, observed=y)
        return model

    nuts = {"nuts_sampler": "nutpie", "chains": 2, "draws": 200, "tune": 200}
    result, seconds = timed(build, **size | nuts if method == "nuts" else size)
    r_hat, ess = map(np.median, mixing(outputs_of(result, X[:100])))
    found = {"r_hat": r_hat, "ess": ess, "divergences": divergences(result), "seconds": seconds}
    return found | {"rate": ess / seconds}


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--cases", nargs="+", default=["saheart", *CASES])
    options.add_argument("--methods", nargs="+", default=[*METHODS, "plain", "exposure", "nuts"])
    options.add_argument("--quick", action="store_true", help="2 short chains")
    args = options.parse_args()
    size = {"chains": 2, "draws": 250, "tune": 250} if args.quick else {"chains": 4}
    warnings.simplefilter("ignore")
    for name in args.cases:
        ledger = Ledger(args.results / ("exposure.csv" if name == "saheart" else "likelihoods.csv"))
        for method in args.methods:
            if (method in METHODS) == (name == "saheart") or ledger.has(case=name, method=method):
                continue
            with threadpool_limits(1):
                if name == "saheart":
                    found = saheart(args.data, method, size)
                else:
                    found = compare(CASES[name](args.data), method, size)
            ledger.add(case=name, method=method, **found)


if __name__ == "__main__":
    main()
