"""`pbdn report`: one HTML page about a saved model, judged on a table."""

import argparse
from typing import Any

import pandas as pd
from sklearn.base import is_classifier

from pbdn_pymc.cli import rows
from pbdn_pymc.cli.header import find_columns
from pbdn_pymc.cli.printing import say
from pbdn_pymc.cli.reading import naming_rows
from pbdn_pymc.cli.training import read_beside, read_labels, read_treatment, with_events
from pbdn_pymc.cli.writing import check_destination
from pbdn_pymc.estimators.saving import load
from pbdn_pymc.files.atomic import replacing
from pbdn_pymc.plots.report import report
from pbdn_pymc.tables import cells
from pbdn_pymc.tables.frames import some


def run(args: argparse.Namespace) -> None:
    check_destination(args.out, args.model, args.data)
    model = load(args.model)
    table = rows.table_for(model, args)
    write = _on_effects if hasattr(model, "effect") else _on_predictions
    page = write(model, table, args, f"{args.model.name} on {args.data.name}")
    with replacing(args.out) as file:
        file.write(page.encode(errors="replace"))
    say("Report", str(args.out))


def _on_effects(model: Any, table: pd.DataFrame, args: argparse.Namespace, title: str) -> str:
    given = _optional_column(table, args.treatment, model.fit_.target.names.get("treatment"), args)
    target = _optional_column(table, args.target, model.target_name_, args)
    with naming_rows(table, args.data):
        X, others = rows.features(model, table, args, [*given, *target])
        treatment = read_treatment(others[given[0]], args.data) if given else None
        if not given:
            say("Overlap", "the treatment is not found, so its plot is left out; give --treatment")
        return report(model, X, title=title, label=_label(model, args), treatment=treatment)


def _on_predictions(model: Any, table: pd.DataFrame, args: argparse.Namespace, title: str) -> str:
    if args.treatment:
        raise ValueError(f"--treatment applies only to a model of one, and {args.model} is none.")
    target = _target_column(model, table, args)
    parts = rows.columns_beside(model, table, args) if target else {}
    if target and "event" in model.fit_.family.extras and "event" not in parts:
        parts["event"] = find_columns(table, ["event"], args.data)[0]  # as in Python's y
    label = _label(model, args)
    with naming_rows(table, args.data):
        X, others = rows.features(model, table, args, [*target, *parts.values()])
        y, beside = None, {}
        if target:
            y = _outcomes(model, others[target[0]], args)
            known = y.notna().to_numpy()
            if not known.any():
                raise ValueError(f"The target column {target[0]!r} of {args.data} is empty.")
            X, y, others = X[known], y[known].infer_objects(), others[known]
            beside = read_beside(others, target[0], parts, args.data)
            say("Target", f"{target[0]}, known in {len(y):,} of {len(known):,} rows")
        else:
            say("Target", "not found, so scores and calibration are left out; give --target")
    with naming_rows(others, args.data):
        return report(model, X, title=title, label=label, **with_events(y, beside))


def _label(model: Any, args: argparse.Namespace) -> Any:
    spelled = {str(label): label for label in getattr(model, "classes_", ())}
    if args.label is not None and args.label not in spelled:
        offered = f"which are {some(list(spelled))}" if spelled else "but it has none"
        raise ValueError(
            f"--label names one of the model's classes, {offered}; got {args.label!r}."
        )
    return spelled.get(args.label)


def _target_column(model: Any, table: pd.DataFrame, args: argparse.Namespace) -> list[str]:
    """Return the name of the target in a list, which is empty if the table has none.

    A model that does not know its target's name takes the one other column that holds its classes.
    """
    name = args.target or getattr(model, "target_name_", None)
    if name is None and is_classifier(model):
        others = table.drop(columns=list(model.encoder_.sources), errors="ignore").items()
        found = [own for own, column in others if _spellings(column) == set(_labels(model))]
        return found if len(found) == 1 else []
    return _optional_column(table, args.target, name, args)


def _optional_column(
    table: pd.DataFrame, given: str | None, fitted: str | None, args: argparse.Namespace
) -> list[str]:
    """Return the column that an option names, or else that of the fit if the table has it."""
    try:
        return find_columns(table, [name] if (name := given or fitted) else [], args.data)
    except ValueError:
        if given:
            raise
        return []


def _labels(model: Any) -> dict[str, Any]:
    """Return the model's classes under the text that a file has for them."""
    spelled = cells.as_text(pd.Series(model.classes_)).fillna("").str.casefold()
    return dict(zip(spelled, model.classes_, strict=True))


def _as_text(column: pd.Series) -> pd.Series:
    return cells.as_text(read_labels(column))


def _spellings(column: pd.Series) -> set[str]:
    return set(_as_text(column).dropna().str.casefold())


def _outcomes(model: Any, column: pd.Series, args: argparse.Namespace) -> pd.Series:
    """Return each row's class or quantity, with NaN for a gap."""
    if not is_classifier(model):
        return pd.Series(cells.read_numbers(column.reset_index(drop=True)), column.index)
    text, exact = _as_text(column), {str(label): label for label in model.classes_}
    loose = _labels(model)
    found = {cell: exact.get(cell, loose.get(cell.casefold())) for cell in text.dropna().unique()}
    outcomes = text.astype(object).map(found)
    unknown = text[text.notna() & outcomes.isna()]
    if len(unknown):
        raise ValueError(
            f"{args.data}, row {unknown.index[0]}: {unknown.iloc[0][:60]!r} in column "
            f"{column.name!r} is not one of the model's classes, {some(list(exact))}."
        )
    return outcomes
