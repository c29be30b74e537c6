"""Two spirals, and four pairs of MNIST digits: five trials of each.

python -m models.benchmarks.pairs DATA_FOLDER [--methods ...] [--sets ...] [--trials N]

Trial t of a digit pair trains on every tenth row from row t, and tests on all the others.
"""

import warnings
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

import pbdn_pymc as pb
from models.benchmarks.accuracy import OURS, build
from models.benchmarks.records import Ledger, Split, parser
from models.benchmarks.timing import seconds

SETS = ("spirals", "3v5", "3v8", "4v7", "4v9")


def trial(folder: Path, name: str, index: int) -> Split:
    if name == "spirals":
        return Split(*pb.two_spirals(2000, index), *pb.two_spirals(4000, 100 + index))
    first, second = map(int, name.split("v"))
    with np.load(folder / "mnist.npz") as file:
        rows = np.isin(file["y"], (first, second))
        X, y = file["X"][rows] / 255, file["y"][rows] == second
    train = np.arange(len(y)) % 10 == index
    return Split(X[train], y[train], X[~train], y[~train])


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--methods", nargs="+", choices=OURS, default=["sgd", "gibbs"])
    options.add_argument("--sets", nargs="+", choices=SETS, default=SETS)
    options.add_argument("--trials", type=int, default=5)
    args = options.parse_args()
    ledger = Ledger(args.results / "pairs.csv")
    warnings.simplefilter("ignore")
    for method in args.methods:
        build(method, 0).set_params(depth=1).fit(*pb.two_spirals(40, 0))  # compiles
        for name, index in ((name, index) for name in args.sets for index in range(args.trials)):
            if ledger.has(method=method, dataset=name, trial=index):
                continue
            split = trial(args.data, name, index)
            model = build(method, index)
            with threadpool_limits(1):
                taken = seconds(model.fit, split.X, split.y)
            ledger.add(
                method=method,
                dataset=name,
                trial=index,
                error=100 * (1 - model.score(split.X_test, split.y_test)),
                depth=model.depth_,
                hyperplanes=sum(model.widths_),
                seconds=taken,
            )


if __name__ == "__main__":
    main()
