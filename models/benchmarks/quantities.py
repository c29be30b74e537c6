"""The regressor on the regression and count tables, beside another release or likelihood.

python -m models.benchmarks.quantities DATA_FOLDER [--likelihood ...] [--label ...] [--seeds ...]

The splits and the loss are those of real_tables. To record an earlier release, run this script with
that release installed and with a label. A ratio is a geometric mean over seeds, in which each
seed's ratio is held between 0.5 and 2. "Ties" are values that 2% of the training rows share.
"""

import warnings

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import pbdn_pymc as pb
from models.benchmarks.real_tables import scores, split
from models.benchmarks.records import Ledger, parser
from models.benchmarks.timing import seconds


def report(runs: pd.DataFrame) -> None:
    table = runs.pivot(index=["dataset", "seed"], columns="label")
    for other in runs["label"].unique()[runs["label"].unique() != "auto"]:
        both = table.dropna(subset=[("loss", "auto"), ("loss", other)])
        logs = {
            name: np.log(both[name, "auto"] / both[name, other]) for name in ("loss", "seconds")
        }
        logs["loss"] = logs["loss"].clip(np.log(0.5), np.log(2))
        gain = both["log_density", "auto"] - both["log_density", other]
        found = np.exp(pd.DataFrame(logs).groupby("dataset").mean())
        found["gain_without_ties"] = gain[both["ties", "auto"] == 0].groupby("dataset").mean()
        print(f"auto over {other}", found.round(3).to_string(), sep="\n")
        print(np.exp(pd.DataFrame(logs).mean()).round(4).to_string())
    print(runs.groupby("label")["coverage"].agg(["mean", "min"]).round(3).to_string())


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--likelihood", default="auto")
    options.add_argument("--label", help="by default, the likelihood")
    options.add_argument("--sets", nargs="+", help="by default, all")
    options.add_argument("--seeds", nargs="+", type=int, default=[6, 7])
    args = options.parse_args()
    ledger = Ledger(args.results / "quantities.csv")
    warnings.simplefilter("ignore")
    paths = [
        p for task in ("count", "regression") for p in args.data.glob(f"tables/{task}/*.parquet")
    ]
    for seed, path in ((seed, path) for seed in args.seeds for path in sorted(paths)):
        key = {"label": args.label or args.likelihood, "dataset": path.stem, "seed": seed}
        if path.stem not in (args.sets or [path.stem]) or ledger.has(**key):
            continue
        X, y, train, test = split(path, seed)
        model = pb.PBDNRegressor(args.likelihood, random_state=seed, progressbar=False)
        with threadpool_limits(1):
            taken = seconds(model.fit, X.iloc[train], y[train])
        found = scores(model, "regression", X.iloc[test], y[test])
        ledger.add(
            **key,
            fitted=model.likelihood_,
            seconds=taken,
            loss=found["loss"],
            coverage=found["coverage"],
            log_density=model.log_density(X.iloc[test], y[test]).mean(),
            ties=int(pd.Series(y[train]).value_counts().max() >= max(0.02 * len(train), 5)),
        )
    report(ledger.table())


if __name__ == "__main__":
    main()
