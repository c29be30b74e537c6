"""Processor time of an epoch, beside scikit-learn's MLP at the same widths and batch size.

python -m models.benchmarks.anr_speed DATA_FOLDER

A whole fit is timed and divided by its epochs. The methods take turns, and each keeps its best of
three. scikit-learn gets standardised float32 rows, its fastest case; ANR gets the table as it is.
"trial" also judges the units, at a price of zero and with no room to grow, so its size stays put.
"""

import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

import pbdn_pymc as pb
from models.benchmarks.records import Ledger, parser, splits
from models.benchmarks.timing import seconds

# data set: widths, batch size, epochs
CASES = {
    "concrete": ((50,), 32, 100),
    "kin8nm": ((50,), 128, 50),
    "protein": ((100,), 256, 20),
    "mnist": ((256, 256, 256), 256, 4),
}
REPEATS = 3


def epoch_milliseconds(name: str, X: np.ndarray, y: np.ndarray) -> dict[str, float]:
    widths, batch_size, epochs = CASES[name]
    classifies = name == "mnist"
    ours = pb.ANRClassifier if classifies else pb.ANRRegressor
    theirs = MLPClassifier if classifies else MLPRegressor
    shared = {"batch_size": batch_size, "random_state": 0}
    options = {"epochs": epochs, "gamma": 0, "weight_scale": 1, "max_width": max(widths), **shared}
    scaled = StandardScaler().fit_transform(X).astype(np.float32)
    target = y if classifies else ((y - y.mean()) / y.std()).astype(np.float32)
    mlp = theirs(hidden_layer_sizes=widths, max_iter=epochs, n_iter_no_change=epochs, **shared)
    fits = {
        rule: (ours(widths, rule=rule, progressbar=False, **options), X, y)
        for rule in ("fixed", "trial")
    } | {"scikit_learn": (mlp, scaled, target)}
    for model, inputs, outputs in fits.values():  # keeps compilation out of the times
        model.fit(inputs[:600], outputs[:600])
    times = [[seconds(model.fit, *data) for model, *data in fits.values()] for _ in range(REPEATS)]
    return dict(zip(fits, (1000 * np.min(times, axis=0) / epochs).tolist(), strict=True))


def main() -> None:
    args = parser(__doc__).parse_args()
    ledger = Ledger(args.results / "anr_speed.csv")
    warnings.simplefilter("ignore", ConvergenceWarning)
    for name, (widths, batch_size, _) in CASES.items():
        if ledger.has(dataset=name):
            continue
        split = next(splits(args.data, name))
        with threadpool_limits(1):
            times = epoch_milliseconds(name, split.X, split.y)
        ledger.add(dataset=name, widths="-".join(map(str, widths)), batch_size=batch_size, **times)
    print(ledger.table().to_string(index=False))


if __name__ == "__main__":
    main()
