"""`pb.pbdn` inside users' own PyMC models, beside pymc-bart, nutpie and simpler terms.

python -m models.benchmarks.deep DATA_FOLDER [--cases ...] [--methods ...] [--seed N]

Each case is a real table, with a fifth of its rows held out, and a model that has a term f:

pbdn     f is `pb.pbdn`, under a bare `pm.sample()` of four chains.
bart     f is pymc-bart's default BART, under the same call.
linear   f is a linear term, under PyMC's NUTS.
none     f is an intercept, under PyMC's NUTS.
nutpie   f is `pb.pbdn`, under nutpie. That is so slow that it gets two chains of 75 + 75 draws.

Seconds are the CPU time of the whole call on one core, after a short run has filled PyTensor's
cache. An ESS is the bulk one: the least among the coefficients and cutpoints, or among the scales,
and the median of the group effects, or of f on 100 held-out rows. pymc-bart does not keep its trees
beside each draw's other variables. So the held-out rows are among its inputs, with their outcomes
unseen, and it has a quarter more rows to evaluate.
"""

import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from scipy import special
from threadpoolctl import threadpool_limits

import pbdn_pymc as pb
from models.benchmarks.records import Ledger, parser

METHODS = ("pbdn", "bart", "linear", "none", "nutpie")
KINDS = {"coefficients": ("b", "cuts"), "scales": ("sigma", "tau", "alpha", "nu")}


class Case(NamedTuple):
    X: pd.DataFrame
    like: np.ndarray  # the outcome, roughly on the scale of f, which sets BART's prior
    observe: Callable[..., None]  # takes the rows and each f, and declares the rest of the model
    terms: tuple[str, ...] = ("f",)
    intercept: bool = True


def scaled(values: Any) -> Any:
    values = np.asarray(values, float)
    return (values - values.mean(axis=0)) / values.std(axis=0)


def effects(groups: np.ndarray, centred: bool) -> Any:
    tau, size = pm.HalfNormal("tau"), len(set(groups))
    if centred:
        return pm.Normal("effect", 0, tau, shape=size)[groups]
    return pm.Deterministic("effect", tau * pm.Normal("unit", shape=size))[groups]


def grouped(X: pd.DataFrame, y: Any, z: Any, groups: Any, centred: bool) -> Case:
    """Normal(f + b z + a group's effect, sigma), for the logarithms of y and z."""
    y, z, codes = scaled(np.log(y)), scaled(np.log(z)), pd.factorize(groups)[0]

    def observe(rows: np.ndarray, f: Any) -> None:
        mean = f + (pm.Normal("b") * z + effects(codes, centred))[rows]
        pm.Normal("y", mean, pm.HalfNormal("sigma"), observed=y[rows])

    return Case(X, y, observe)


def houses(data: Path, centred: bool = False, area_in_x: bool = False) -> Case:
    table = pd.read_parquet(data / "tables/regression/Sacramento.parquet")
    X = table[["beds", "baths", "type", "latitude", "longitude", *["sqft"] * area_in_x]]
    return grouped(X, table["target"], table["sqft"], table["zip"], centred)


def routes(data: Path) -> Case:
    """A distance that has one row for each of the four years is one route."""
    table = pd.read_parquet(data / "tables/regression/airfare.parquet")
    counts = table["dist"].value_counts().sort_index()
    table = table[table["dist"].isin(counts.index[counts == 4][:500])]
    X = table[["year", "passen", "concen"]]
    return grouped(X, table["target"], table["dist"], table["dist"], centred=True)


def contraception(data: Path) -> Case:
    table = pd.read_csv(data / "raw/contraception.csv")
    y, urban = (1 * (table[name] == "Y").to_numpy() for name in ("use", "urban"))

    def observe(rows: np.ndarray, f: Any) -> None:
        others = pm.Normal("b") * urban + effects(pd.factorize(table["district"])[0], False)
        pm.Bernoulli("y", logit_p=f + others[rows], observed=y[rows])

    return Case(table[["livch", "age"]], 4.0 * y - 2, observe)


def visits(data: Path) -> Case:
    table = pd.read_parquet(data / "tables/count/Medicaid1986.parquet")
    y, exposure = table.pop("target").to_numpy(), table.pop("exposure").to_numpy() / 100
    enrolled = (table.pop("enroll") == "yes").to_numpy(float)

    def observe(rows: np.ndarray, f: Any) -> None:
        mean = pm.math.exp(f + pm.Normal("b") * enrolled[rows]) * exposure[rows]
        pm.NegativeBinomial("y", mu=mean, alpha=pm.Exponential("alpha", 1), observed=y[rows])

    return Case(table, np.log((y + 0.5) / exposure), observe)


def wine(data: Path) -> Case:
    table = pd.read_csv(data / "raw/winequality-red.csv", sep=";").drop_duplicates()
    y, alcohol = table.pop("quality").to_numpy() - 3, scaled(table.pop("alcohol"))

    def observe(rows: np.ndarray, f: Any) -> None:
        ordered = pm.distributions.transforms.ordered
        cuts = pm.Normal("cuts", np.linspace(-4, 4, 5), 2, transform=ordered)
        eta = f + pm.Normal("b") * alcohol[rows]
        pm.OrderedLogistic("y", eta, cuts, compute_p=False, observed=y[rows])

    return Case(table, 2 * scaled(y), observe, intercept=False)


def saratoga(data: Path) -> Case:
    table = pd.read_parquet(data / "tables/regression/SaratogaHouses.parquet")
    y, area = (scaled(np.log(table.pop(name))) for name in ("target", "livingArea"))

    def observe(rows: np.ndarray, f: Any) -> None:
        noise = {"nu": pm.Gamma("nu", 2, 0.1), "sigma": pm.HalfNormal("sigma")}
        pm.StudentT("y", mu=f + pm.Normal("b") * area[rows], **noise, observed=y[rows])

    return Case(table, y, observe)


def wages(data: Path) -> Case:
    table = pd.read_parquet(data / "tables/regression/Wage.parquet").drop(columns="region")[:1000]
    y, year = scaled(table.pop("target")), scaled(table.pop("year"))

    def observe(rows: np.ndarray, f: Any, g: Any) -> None:
        pm.Normal("y", f + pm.Normal("b") * year[rows], pm.math.exp(g), observed=y[rows])

    return Case(table, y, observe, ("f", "g"))


def concrete(data: Path) -> Case:
    with np.load(data / "concrete.npz") as file:
        X, y = pd.DataFrame(file["X"]).add_prefix("x"), scaled(file["y"])

    def observe(rows: np.ndarray, f: Any) -> None:
        pm.Normal("y", f, pm.HalfNormal("sigma"), observed=y[rows])

    return Case(X, y, observe)


CASES: dict[str, Callable[[Path], Case]] = {
    "houses": houses,
    "centred": partial(houses, centred=True),
    "also_in_x": partial(houses, area_in_x=True),
    "500_groups": routes,
    "bernoulli": contraception,
    "exposure": visits,
    "cutpoints": wine,
    "student_t": saratoga,
    "two_networks": wages,
    "concrete": concrete,
}


def declared(case: Case, method: str, train: np.ndarray) -> pm.Model:
    """Return the model. A term that is not a network is recorded for every row, under its name."""
    numbers = scaled(pd.get_dummies(case.X, drop_first=True))

    def term(name: str) -> Any:
        if method in ("pbdn", "nutpie"):
            return pb.pbdn(name, case.X.iloc[train], intercept=case.intercept)
        if method == "bart":
            import pymc_bart

            return pymc_bart.BART(name, numbers, np.resize(case.like[train], len(numbers)))[train]
        f = np.zeros(len(numbers)) + (pm.Normal(f"{name}_level") if case.intercept else 0)
        if method == "linear":
            f = f + numbers @ pm.Normal(f"{name}_slopes", shape=numbers.shape[1])
        return pm.Deterministic(name, pm.math.as_tensor(f))[train]

    with pm.Model() as model:
        case.observe(train, *map(term, case.terms))
    return model


def sampled(case: Case, method: str, train: np.ndarray, seed: int) -> tuple[xr.DataTree, float]:
    options: dict[str, Any] = {"chains": 4, "cores": 1, "random_seed": seed, "progressbar": False}
    if method in ("linear", "none"):
        options["nuts_sampler"] = "pymc"
    if method == "nutpie":
        options |= {"nuts_sampler": "nutpie", "chains": 2, "tune": 75, "draws": 75}
    for brief in ({"chains": 1, "tune": 3, "draws": 3}, {}):
        model, started = declared(case, method, train), time.process_time()
        result = pm.sample(model=model, **options | brief)
    return result, time.process_time() - started


def measured(case: Case, method: str, seed: int) -> dict[str, float]:
    test, train = np.split(np.random.default_rng(seed).permutation(len(case.X)), [len(case.X) // 5])
    result, seconds = sampled(case, method, train, seed)
    draws = result["posterior"].to_dataset()
    for name in case.terms:
        is_ours = name not in draws
        f = pb.predict_draws(result, case.X.iloc[test], name=name) if is_ours else draws[name]
        draws[name] = ("chain", "draw", "row"), f.values if is_ours else f.values[..., test]
    with pm.Model() as held_out:
        case.observe(test, *(pm.Flat(name, shape=len(test)) for name in case.terms))
    some = draws[[rv.name for rv in held_out.free_RVs]].thin(draw=-(-draws.sizes["draw"] // 250))
    some = xr.DataTree.from_dict({"posterior": some})
    logs = pm.compute_log_likelihood(some, model=held_out, progressbar=False)["log_likelihood"]["y"]
    logs = logs.to_numpy().reshape(-1, len(test))

    def ess(summary: Callable, *names: str) -> float:
        each = [
            draws[name].isel(row=slice(100), missing_dims="ignore")
            for name in names
            if name in draws
        ]
        found = [np.ravel(az.ess(one.to_dataset())[one.name]) for one in each]
        return summary(np.concatenate(found)) if found else np.nan

    return {
        "seconds": seconds,
        "diverging": float(result["sample_stats"].get("diverging", np.zeros(1)).mean()),
        "log_density": special.logsumexp(logs, 0, 1 / len(logs)).mean(),
        **{kind: ess(np.min, *names) for kind, names in KINDS.items()},
        "effects": ess(np.median, "effect"),
        "outputs": ess(np.median, "f"),
    }


def report(runs: pd.DataFrame) -> None:
    print(runs.round(3).to_string(index=False))
    table = runs.pivot(index=["case", "seed"], columns="method").swaplevel(axis=1)
    if {"pbdn", "linear", "bart"} <= set(runs["method"]):
        ours, bart = table["pbdn"], table["bart"]
        ratios = (ours / bart)[["coefficients", "outputs"]].mul(
            bart["seconds"] / ours["seconds"], axis=0
        )
        ratios = ratios.add_suffix(" a second over BART's")
        for other in {"linear", "none"} & set(runs["method"]):
            ratios[f"time over {other}"] = ours["seconds"] / table[other]["seconds"]
        print(ratios.round(1).to_string(), np.exp(np.log(ratios).mean()).round(2), sep="\n")
        print("Log density less BART's:", (ours - bart)["log_density"].mean().round(3))


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--cases", nargs="+", choices=CASES, default=CASES)
    options.add_argument("--methods", nargs="+", choices=METHODS, default=METHODS)
    options.add_argument("--seed", type=int, default=1)
    args = options.parse_args()
    warnings.simplefilter("ignore")
    ledger = Ledger(args.results / "deep.csv")
    for name in args.cases:
        for method in args.methods:
            if not ledger.has(**(key := {"case": name, "method": method, "seed": args.seed})):
                with threadpool_limits(1):
                    ledger.add(**key, **measured(CASES[name](args.data), method, args.seed))
    report(ledger.table())


if __name__ == "__main__":
    main()
