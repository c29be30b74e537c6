"""ANR on the regression sets: a fixed network, ANR, and a fixed network at ANR's width.

python -m models.benchmarks.anr DATA_FOLDER [--sets ...] [--splits 5] [--quick]

Every set of PUBLISHED that the folder holds is run. --quick leaves out the methods that need a
tuned gamma, which take three quarters of the time.
"""

import time
from itertools import count, islice
from typing import Any, NamedTuple

import pandas as pd
from sklearn.metrics import root_mean_squared_error
from sklearn.model_selection import train_test_split
from threadpoolctl import threadpool_limits

import pbdn_pymc as pb
from models.benchmarks.records import Ledger, Split, parser, present, splits


class Published(NamedTuple):
    rmse: float
    units: int
    fixed_units: int


PUBLISHED = {
    "concrete": Published(7.660, 25, 50),
    "kin8nm": Published(0.087, 43, 50),
    "naval": Published(0.004, 36, 50),
    "power_plant": Published(4.114, 13, 50),
    "protein": Published(4.511, 44, 100),
    "wine_red": Published(0.609, 14, 50),
    "year_prediction_msd": Published(8.872, 92, 100),
}
"""Table 1 of Sankarapandian, Kag, Manzelli and Kulis (2018)."""

GAMMA_FACTORS = (0.5, 2)
LEARNING_RATES = (0.01, 0.03)
RESTARTS = 10


def fitted(split: Split, **options: Any) -> dict[str, Any]:
    """Fit a regressor, and return its row of results."""
    started = time.process_time()
    model = pb.ANRRegressor(progressbar=False, **options).fit(split.X, split.y)
    return {
        "seconds": time.process_time() - started,
        "rmse": root_mean_squared_error(split.y_test, model.predict(split.X_test)),
        "units": sum(model.widths_),
        "gamma": model.gamma_,
        "weight_scale": model.weight_scale_,
        "learning_rate": model.learning_rate,
        "objective": model.history_["objective"].iloc[-1],
    }


def tuned(split: Split, around: float, most_units: int, **options: Any) -> dict[str, Any]:
    """Minimise the objective within `most_units`, at the gamma with the least validation error.

    Restarts raise the price until they fit the budget. The learning rate is the one that reaches
    the lower objective. Validation rows are cut from the training rows, and the test error takes
    no part in any choice.
    """
    X, X_valid, y, y_valid = train_test_split(split.X, split.y, test_size=0.2, random_state=0)
    inner = Split(X, y, X_valid, y_valid)
    rates = [fitted(inner, gamma=around, learning_rate=rate, **options) for rate in LEARNING_RATES]
    trials = [min(rates, key=lambda trial: trial["objective"])]
    options["learning_rate"] = trials[0]["learning_rate"]
    trials += [fitted(inner, gamma=around * factor, **options) for factor in GAMMA_FACTORS]
    gamma = min(trials, key=lambda trial: trial["rmse"])["gamma"]
    price, within, first_seed = gamma, [], 1000 * options.pop("random_state")
    for restart in count():
        if restart >= RESTARTS and within:
            break
        result = fitted(split, gamma=price, random_state=first_seed + restart, **options)
        if result["units"] <= most_units:
            within.append(result)
        price = max(gamma, price * (result["units"] / most_units) ** 0.5)
    return min(within, key=lambda each: each["objective"] + (gamma - each["gamma"]) * each["units"])


def run(name: str, seed: int, split: Split, quick: bool) -> dict[str, dict[str, Any]]:
    """Return each method's results on one split."""
    published = PUBLISHED[name]
    results = {
        f"fixed_{units}": fitted(split, widths=(units,), rule="fixed", random_state=seed)
        for units in sorted({50, published.fixed_units})
    }
    # No pilot fit and the paper's prior, which some sets prefer.
    results["fixed_50_plain"] = fitted(
        split, widths=(50,), rule="fixed", weight_scale=1, random_state=seed
    )
    default = results["default"] = fitted(split, random_state=seed)
    same = {"weight_scale": default["weight_scale"], "random_state": seed}
    if not quick:
        results["tuned"] = tuned(split, default["gamma"], published.units, **same)
    for label in ("default",) if quick else ("default", "tuned"):
        same |= {key: results[label][key] for key in ("gamma", "learning_rate")}
        widths = (results[label]["units"],)
        results[f"fixed_at_{label}"] = fitted(split, widths=widths, rule="fixed", **same)
    if not quick:
        results["paper_rule"] = fitted(split, rule="paper", **same)  # at the tuned settings
    return results


def report(table: pd.DataFrame) -> None:
    means = table.groupby(["dataset", "method"]).mean()
    for column in ("rmse", "units", "objective", "seconds"):
        print(f"\n{column}\n{means[column].unstack().to_string(float_format='%.4g')}")
    rmse = means["rmse"].unstack()
    ratio = rmse["default"] / rmse[["fixed_50", "fixed_50_plain"]].min(axis=1)
    print(f"\ndefault / the better 50-unit network: {ratio.mean():.3f} on average")
    print(ratio.round(3).to_string())
    if "tuned" in rmse:
        met = [name for name, value in rmse["tuned"].items() if value <= PUBLISHED[name].rmse]
        print(f"tuned is at or below the published RMSE on {len(met)} of {len(rmse)}: {met}")


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--sets", nargs="+", choices=PUBLISHED, default=list(PUBLISHED))
    options.add_argument("--splits", type=int, default=5)
    options.add_argument("--quick", action="store_true", help="only the untuned methods")
    args = options.parse_args()
    ledger = Ledger(args.results / "anr.csv")
    # Keeps imports and compilation out of the fit times.
    pb.ANRRegressor(epochs=1).fit([[0.0], [1.0]], [0.0, 1.0])
    for name in present(args.data, args.sets):
        for index, split in enumerate(islice(splits(args.data, name), args.splits)):
            if ledger.has(dataset=name, split=index, method="default" if args.quick else "tuned"):
                continue
            with threadpool_limits(1):
                results = run(name, index, split, args.quick)
            for method, result in results.items():
                if not ledger.has(method=method, dataset=name, split=index):
                    ledger.add(method=method, dataset=name, split=index, **result)
    if not ledger.table().empty:
        report(ledger.table())


if __name__ == "__main__":
    main()
