"""RMSE and log density of the default regressor on the eight standard regression sets.

python -m models.benchmarks.regression DATA_FOLDER [--sets ...] [--splits 5]

A set of more than 5,000 rows runs on its first split only.
"""

import warnings
from itertools import islice

import numpy as np
from threadpoolctl import threadpool_limits

import pbdn_pymc as pb
from models.benchmarks.records import Ledger, parser, splits
from models.benchmarks.timing import seconds

SETS = ("concrete", "energy", "kin8nm", "naval", "power_plant", "protein", "wine_red", "yacht")


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--sets", nargs="+", choices=SETS, default=SETS)
    options.add_argument("--splits", type=int, default=5, help="of each small set")
    args = options.parse_args()
    ledger = Ledger(args.results / "regression.csv")
    warnings.simplefilter("ignore")
    for name in args.sets:
        for index, split in enumerate(islice(splits(args.data, name), args.splits)):
            if (index and len(split.y) > 5000) or ledger.has(dataset=name, split=index):
                continue
            model = pb.PBDNRegressor(random_state=index, progressbar=False)
            with threadpool_limits(1):
                taken = seconds(model.fit, split.X, split.y)
            ledger.add(
                dataset=name,
                split=index,
                rmse=np.sqrt(np.mean((model.predict(split.X_test) - split.y_test) ** 2)),
                log_density=model.log_density(split.X_test, split.y_test).mean(),
                seconds=taken,
            )
    print(ledger.table().groupby("dataset").mean().drop(columns="split").round(4).to_string())


if __name__ == "__main__":
    main()
