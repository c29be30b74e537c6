"""ANR on images: a wide fixed network, ANR, and a fixed network at ANR's widths.

python -m models.benchmarks.anr_images DATA_FOLDER [--sets ...] [--kinds ...] [--methods ...]

Every set of SHAPES that the folder holds is run. Training images are shifted by up to a pixel,
except in "anr_unshifted".
"""

import warnings
from typing import Any

from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_limits

import pbdn_pymc as pb
from models.benchmarks.records import Ledger, Split, parser, present, splits
from models.benchmarks.timing import seconds

SHAPES = {"mnist": (28, 28, 1), "cifar10_subset": (32, 32, 3), "cifar10": (32, 32, 3)}
METHODS = ("anr", "fixed_at_anr", "fixed", "anr_unshifted")

# Settings were chosen on a sixth of the training rows. On MNIST, three layers at max_width come
# just within the budgets of 1,000,000 and 30,000 parameters. "fixed" has three such layers.
DENSE = {"max_width": 512, "epochs": 24}
CONVOLUTIONAL = {
    "widths": (),
    "units_per_step": 8,
    "max_width": 36,
    "batch_size": 128,
    "epochs": 20,
}
MNIST = {
    "dense": DENSE
    | {"widths": (128,) * 3, "units_per_step": 128, "gamma": 1e-6, "weight_scale": 1},
    "convolutional": CONVOLUTIONAL | {"filters": (16, 24, 24), "gamma": 1e-5, "weight_scale": 1},
}
CIFAR = {
    "dense": DENSE
    | {"widths": (64,) * 3, "units_per_step": 32, "gamma": 1e-4, "weight_scale": 0.1}
    | {"learning_rate": 0.005},
    "convolutional": CONVOLUTIONAL | {"filters": (16, 16, 16), "gamma": 1e-3, "weight_scale": 0.3},
}


def build(name: str, kind: str, method: str, ledger: Ledger) -> Any:
    settings = (MNIST if name == "mnist" else CIFAR)[kind]
    model = pb.ANRClassifier(
        image_shape=SHAPES[name],
        max_shift=0 if method == "anr_unshifted" else 1,
        progressbar=False,
        random_state=0,
        **settings,
    )
    if method.startswith("anr"):
        return model
    widths = (settings["max_width"],) * 3
    if method == "fixed_at_anr":
        if not ledger.has(dataset=name, kind=kind, method="anr"):
            raise SystemExit(f'"fixed_at_anr" needs the result of "anr" on {name}, {kind}.')
        grown = ledger.table().set_index(["dataset", "kind", "method"])["widths"][name, kind, "anr"]
        widths = tuple(map(int, grown.split("-")))
    return model.set_params(rule="fixed", **{"widths" if kind == "dense" else "filters": widths})


def scores(model: Any, split: Split) -> dict[str, Any]:
    with threadpool_limits(1), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model.fit(split.X[:50], split.y[:50])  # keeps compilation out of the fit time
        caught.clear()
        taken = seconds(model.fit, split.X, split.y)
    return {
        "accuracy": 100 * model.score(split.X_test, split.y_test),
        "widths": "-".join(map(str, model.widths_)),
        "parameters": model.n_parameters_,
        "capped": any(warning.category is ConvergenceWarning for warning in caught),
        "seconds": taken,
    }


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--sets", nargs="+", choices=SHAPES, default=list(SHAPES))
    options.add_argument("--kinds", nargs="+", choices=MNIST, default=list(MNIST))
    options.add_argument("--methods", nargs="+", choices=METHODS, default=METHODS)
    args = options.parse_args()
    ledger = Ledger(args.results / "anr_images.csv")
    for name in present(args.data, args.sets):
        split = next(splits(args.data, name))
        for kind in args.kinds:
            for method in args.methods:
                key = {"dataset": name, "kind": kind, "method": method}
                if not ledger.has(**key):
                    ledger.add(**key, **scores(build(name, kind, method, ledger), split))
    print(ledger.table().to_string(index=False))


if __name__ == "__main__":
    main()
