"""The commands and options of `pbdn`."""

import argparse
from importlib.metadata import version
from pathlib import Path
from typing import Any, NoReturn

_TABLE = "a CSV, Parquet or .xlsx file"
_MODEL = "a file written by pbdn fit or pb.save"
_EXPOSURE = "the time or size over which each count or amount arises"
_EVENT = "1 if the target is the time of an event, and 0 if follow-up ended then"
_ENTRY = "the time at which each subject came under observation"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"pbdn: error: {message} (see {self.prog} --help)\n")


def parser() -> argparse.ArgumentParser:
    root = _Parser(prog="pbdn", description="Neural networks that learn their own size.")
    root.add_argument("--version", action="version", version=version("pbdn-pymc"))
    commands = root.add_subparsers(dest="command", required=True)

    demo = commands.add_parser("demo", help="fit, report and plot on built-in data")
    demo.add_argument(
        "--out", type=Path, default=Path("pbdn_demo.png"), help="the figure (default: %(default)s)"
    )
    _add_fit(commands.add_parser("fit", help="fit a model to a table, report on it and save it"))
    _add_predict(commands.add_parser("predict", help="write a saved model's predictions as CSV"))
    _add_report(commands.add_parser("report", help="write an HTML page about a saved model"))
    return root


def _add_fit(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("data", type=Path, help=_TABLE)
    add("--target", required=True, metavar="COLUMN", help="the column to predict")
    add("--out", required=True, type=Path, metavar="MODEL", help="the file to save the model in")
    add("--model", choices=("pbdn", "anr"), default="pbdn", help="default: %(default)s")
    add("--task", choices=("classify", "regress"), help="default: judged from the target")
    add(
        "--inference", choices=("gibbs", "map", "sgd"), help="of a pbdn classifier (default: gibbs)"
    )
    add(
        "--likelihood",
        metavar="NAME",
        help="of a pbdn regressor, such as normal or tweedie (default: auto, which chooses)",
    )
    add("--exposure", metavar="COLUMN", help=_EXPOSURE)
    add("--event", metavar="COLUMN", help=f"{_EVENT}; fits a survival model")
    add("--entry", metavar="COLUMN", help=_ENTRY)
    add("--treatment", metavar="COLUMN", help="an arm or a dose; fits its effect on the target")
    add("--control", metavar="LABEL", help="the arm to compare with (default: the first, sorted)")
    add(
        "--monotonic",
        action="extend",
        nargs="+",
        metavar="COLUMN=SIGN",
        help="+1 if it may only raise the prediction, or -1",
    )
    add("--ordered", nargs="*", metavar="LABEL", help="the classes from the lowest, or else sorted")
    add("--weight", metavar="COLUMN", help="how much each row counts")
    add("--groups", metavar="COLUMN", help="says which rows belong to one subject")
    add(
        "--holdout",
        type=_share,
        default=0.2,
        metavar="SHARE",
        help="share of rows that a second fit is scored on; 0 skips it (default: %(default)s)",
    )
    add("--seed", type=_count, default=0, help="default: %(default)s")
    add("--jobs", type=int, metavar="N", help="processes for pbdn (default: threads on all cores)")
    add("--resume", type=Path, metavar="MODEL", help="go on from an interrupted fit's layers")
    add("--set", **_many("NAME=VALUE"), help="parameters of the estimator, such as depth=2")
    add("--drop", **_many("COLUMN"), help="columns to leave out")
    add("--categorical", **_many("COLUMN"), help="columns to read as categories")
    add("--numeric", **_many("COLUMN"), help="columns to read as quantities, not row numbers")
    _add_reading(command)


def _add_predict(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("model", type=Path, help=_MODEL)
    add("data", type=Path, help=_TABLE)
    add("--out", type=Path, metavar="CSV", help="default: standard output")
    add("--keep", **_many("COLUMN"), help="columns to copy to the output, such as an identifier")
    add(
        "--interval",
        type=_probability,
        nargs="?",
        const=0.9,
        metavar="PROB",
        help="add intervals with this probability, or %(const)s",
    )
    add(
        "--threshold",
        type=_probability,
        metavar="PROB",
        help="of two classes, predict the positive one from this probability up",
    )
    add("--times", **_many("TIME"), type=_time, help="add the chance of no event until each")
    add("--reasons", type=_at_least_one, metavar="N", help="add each row's N leading reasons")
    add("--positive", metavar="LABEL", help="the class for --threshold and --reasons")
    add("--exposure", metavar="COLUMN", help=f"{_EXPOSURE} (default: as in the fit)")
    _add_reading(command)


def _add_report(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("model", type=Path, help=_MODEL)
    add("data", type=Path, help=_TABLE)
    add("--out", type=Path, default=Path("pbdn_report.html"), help="default: %(default)s")
    add("--target", metavar="COLUMN", help="the true outcomes (default: as in the fit)")
    add("--treatment", metavar="COLUMN", help="each row's arm or dose (default: as in the fit)")
    add("--label", help="the class to explain (default: all, or one of two)")
    add("--event", metavar="COLUMN", help=f"{_EVENT} (default: as in the fit)")
    add("--entry", metavar="COLUMN", help=f"{_ENTRY} (default: as in the fit)")
    add("--exposure", metavar="COLUMN", help=f"{_EXPOSURE} (default: as in the fit)")
    _add_reading(command)


def _add_reading(command: argparse.ArgumentParser) -> None:
    add = command.add_argument_group("reading the table").add_argument
    add("--sheet", metavar="NAME", help="of a workbook (default: the one with the columns)")
    add("--sep", type=_separator, help="a character, or 'tab' (default: found in the file)")
    add("--encoding", help="such as cp1252 (default: UTF-8 or UTF-16)")
    add("--skip-rows", type=_count, default=0, metavar="N", help="lines above the header")
    add("--decimal", choices=(".", ","), metavar="MARK", help="'.' or ',', where both could be")
    add("--thousands", choices=tuple(".,' "), metavar="MARK", help="as in 1,200 or 1.200")
    add("--missing", **_many("TEXT"), help="more texts that stand for a gap")
    add("--date-format", metavar="FORMAT", help="such as %%d/%%m/%%Y, where dates are ambiguous")


def _many(metavar: str) -> dict[str, Any]:
    return {"action": "extend", "nargs": "+", "default": [], "metavar": metavar}


def _count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of at least 0")
    return int(text)


def _at_least_one(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of at least 1")
    return int(text)


def _share(text: str) -> float:
    if not text.replace(".", "", 1).isdecimal() or float(text) >= 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number from 0 to below 1")
    return float(text)


def _probability(text: str) -> float:
    if not text.replace(".", "", 1).isdecimal() or not 0 < float(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number between 0 and 1")
    return float(text)


def _time(text: str) -> float:
    if not text.replace(".", "", 1).isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a number of at least 0")
    return float(text)


def _separator(text: str) -> str:
    if text in ("tab", r"\t"):
        return "\t"
    if len(text) != 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not one character")
    return text
