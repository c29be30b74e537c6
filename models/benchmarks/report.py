"""Print the accuracy results as Markdown tables, and plot error against cost.

python -m models.benchmarks.report [--results FOLDER] [--plot FILE]

published.csv holds figures from Zhou, Parsimonious Bayesian Deep Networks (NeurIPS 2018): the
SVM, and the networks chosen by AIC-epsilon.
"""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd

from models.benchmarks.records import RESULTS, SETS
from pbdn_pymc.plots.style import colour

OURS = ["gibbs", "compact", "map", "sgd", "paper_gibbs", "paper_sgd"]
PEERS = ["logistic", "svm", "forest", "boosting", "mlp", "bart"]
PUBLISHED = ["published_svm", "published_gibbs", "published_sgd"]
LABELLED_LEFT = ("sgd", "published_gibbs")
DECIMALS = {"error": 2, "log_loss": 3, "calibration": 3, "cost": 1, "depth": 1, "seconds": 1}


def table(runs: pd.DataFrame, measure: str) -> pd.DataFrame:
    """Return the mean over splits, with a summary for each method that ran on every set."""
    means = runs.pivot_table(measure, "method", "dataset")
    means = means.reindex(OURS + PEERS + PUBLISHED, columns=SETS).dropna(how="all")
    if measure in ("error", "cost"):
        return means.assign(
            relative=(means / means.loc["published_svm"]).mean(axis=1, skipna=False)
        )
    if measure in ("depth", "seconds"):
        return means
    return means.assign(rank=means.reindex(["gibbs", *PEERS]).rank().mean(axis=1))


def markdown(means: pd.DataFrame, decimals: int) -> str:
    places = [{"relative": 3, "rank": 2}.get(name, decimals) for name in means]
    lines = [["", *means.columns], ["---", *["--:"] * len(places)]]
    for method, row in means.iterrows():
        cells = ("" if pd.isna(x) else f"{x:.{n}f}" for x, n in zip(row, places, strict=True))
        lines.append([method, *cells])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def plot(runs: pd.DataFrame, path: Path) -> None:
    points = pd.DataFrame({name: table(runs, name)["relative"] for name in ("cost", "error")})
    points = points.dropna().drop("logistic", errors="ignore")
    figure, ax = plt.subplots(figsize=(7, 4.2), layout="constrained")
    groups = {"pbdn_pymc": (OURS, "o"), "scikit-learn": (PEERS, "s"), "published": (PUBLISHED, "^")}
    for index, (label, (methods, marker)) in enumerate(groups.items()):
        shown = points[points.index.isin(methods)]
        ax.scatter(shown["cost"], shown["error"], color=colour(index), marker=marker, label=label)
    for method, point in points.iterrows():
        shift, side = (-6, "right") if method in LABELLED_LEFT else (6, "left")
        ax.annotate(method, point, (shift, -3), textcoords="offset points", ha=side, size=8)
    ax.set_xscale("log")
    ax.margins(x=0.3)
    ax.set(xlabel="prediction cost / published SVM's", ylabel="error / published SVM's")
    ax.legend()
    figure.savefig(path, dpi=110)


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--results", type=Path, default=RESULTS)
    options.add_argument("--plot", type=Path, help="where to save the plot")
    args = options.parse_args()
    files = (args.results / "accuracy.csv", Path(__file__).with_name("published.csv"))
    runs = pd.concat(map(pd.read_csv, files), ignore_index=True)
    for measure, decimals in DECIMALS.items():
        print(f"{measure}\n\n{markdown(table(runs, measure), decimals)}\n")
    if args.plot:
        plot(runs, args.plot)


if __name__ == "__main__":
    main()
