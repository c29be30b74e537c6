"""Excel workbooks: typed cells, merged cells, cells without a value, and the choice of sheet."""

import io
import zipfile
from datetime import date, datetime, time, timedelta

import numpy as np
import openpyxl
import pandas as pd
import pytest
from fixtures.make import FOLDER
from numpy.testing import assert_allclose

from pbdn_pymc.cli import main
from pbdn_pymc.cli.arguments import parser
from pbdn_pymc.cli.training import read_examples

DATA = [["size", "mass", "kind"], [1.5, 7, "a"], [2.125, 8, "b"], [3, 9, "a"]]
VALUES = [[1.5, 7], [2.125, 8], [3, 9]]


def workbook(merge=(), **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
        for area in merge:
            sheet.merge_cells(area)
    return book


def with_sizes(*sizes):
    rows = [[size, *row[1:]] for size, row in zip(sizes, DATA[1:], strict=True)]
    return workbook(Data=[DATA[0], *rows])


@pytest.fixture
def read(tmp_path):
    """Return the encoded features that `pbdn fit` takes from a workbook."""

    def read(book, *options, name="data.xlsx"):
        path = tmp_path / name
        path.write_bytes(book) if isinstance(book, bytes) else book.save(path)
        command = ["fit", str(path), "--target", "kind", "--out", "unused.nc", *options]
        examples = read_examples(parser().parse_args(command))
        return examples.encoder.apply(examples.X)

    return read


@pytest.mark.parametrize(
    ("cells", "options", "values"),
    [
        ([2.125, 3.375, 1.001], ["--decimal", ","], [2.125, 3.375, 1.001]),
        ([2.125, "2,5", " 4 "], [], [2.125, 2.5, 4]),
        ([2.125, "2.125", 1], ["--decimal", ","], [2.125, 2125, 1]),
        ([1, -999, 3], ["--missing", "-999"], [1, 2, 3]),
        ([1, "-999,0", 3], ["--missing", "-999"], [1, 2, 3]),
        ([1, "#N/A", 3], ["--missing", "#N/A"], [1, 2, 3]),
        ([True, False, True], [], [1, 0, 1]),
        ([True, "FALSE", False], [], [1, 0, 0]),
        ([timedelta(hours=6), timedelta(hours=36), timedelta(0)], [], [0.25, 1.5, 0]),
        ([timedelta(hours=6), "n/a", time(18)], [], [0.25, 0.5, 0.75]),
        ([time(6), time(12), time(18)], [], [0.25, 0.5, 0.75]),
        ([date(1970, 1, 2), datetime(1970, 2, 1, 12), date(1970, 1, 3)], [], [1, 31.5, 2]),
        ([date(1970, 1, 2), "01/02/1970", "-"], ["--date-format", "%d/%m/%Y"], [1, 31, 16]),
    ],
)
def test_a_cell_keeps_the_value_that_its_type_gives_it(read, cells, options, values):
    assert_allclose(read(with_sizes(*cells), *options)[:, 0], values)


def test_a_duration_shown_as_a_time_may_exceed_a_day(read):
    book = with_sizes(0.25, 1.5, 70.5)
    for cell in book["Data"]["A"]:
        cell.number_format = "h:mm"
    assert_allclose(read(book)[:, 0], [0.25, 1.5, 70.5])


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ("#DIV/0!", "sheet 'Data', cell A3 holds #DIV/0!"),
        ("#N/A", "cell A3 holds #N/A.*--missing"),
        ("=1+1", "cell A3 is a formula with no stored value"),
        ("2.900", "row 3: '2.900'.*ambiguous"),
    ],
)
def test_a_cell_without_a_clear_value_is_refused_only_if_it_is_used(read, cell, message):
    with pytest.raises(ValueError, match=message):
        read(with_sizes(1, cell, 3))
    assert_allclose(read(with_sizes(1, cell, 3), "--drop", "size"), [[7], [8], [9]])


@pytest.mark.parametrize(("kind", "stored", "value"), [("n", "5", 5), ("str", "", 2)])
def test_a_formula_gives_its_stored_value_even_if_that_is_empty(read, kind, stored, value):
    saved, calculated = io.BytesIO(), io.BytesIO()
    with_sizes(1, 12345, 3).save(saved)
    plain, formula = 't="n"><v>12345</v>', f't="{kind}"><f>B9</f><v>{stored}</v>'
    with zipfile.ZipFile(saved) as old, zipfile.ZipFile(calculated, "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).decode().replace(plain, formula))
    assert_allclose(read(calculated.getvalue())[:, 0], [1, value, 3])


@pytest.mark.parametrize(
    ("rows", "merge", "values"),
    [
        (DATA, ["A2:A3"], [[1.5, 7], [1.5, 8], [3, 9]]),
        (DATA, ["A2:B2"], [[1.5, 1.5], [2.125, 8], [3, 9]]),
        ([["Survey"], [], *DATA], ["A1:C1"], VALUES),
        ([["Measures", None, "kind"], *DATA], ["A1:B1", "C1:C2"], VALUES),
        ([[a, None, b, c] for a, b, c in DATA], [f"A{n}:B{n}" for n in range(1, 5)], VALUES),
        ([[], ["Survey"], *([None, *row] for row in DATA), [" "]], [], VALUES),
    ],
)
def test_merged_cells_and_titles_are_read_as_they_look(read, rows, merge, values):
    assert_allclose(read(workbook(merge, Data=rows)), values)


@pytest.mark.parametrize(
    "notes",
    [
        [["column", "meaning"], ["kind", "The class"], ["size", "In cm"], ["mass", "In kg"]],
        [["kind", 0], ["size", 2], ["mass", 0]],
        [DATA[0], ["In cm", "In kg", "The class"]],
    ],
)
def test_notes_do_not_win_over_the_data(read, notes):
    with pytest.warns(UserWarning, match="Reading sheet 'Data'"):
        assert_allclose(read(workbook(About=notes, Empty=[], Cover=[["Hi"]], Data=DATA)), VALUES)


def test_the_sheet_is_not_guessed(read):
    book = workbook(Old=[*DATA, [4, 10, "b"]], New=DATA)
    with pytest.raises(ValueError, match="Several sheets .* 'Old', 'New'.*--sheet"):
        read(book)
    with pytest.raises(ValueError, match="no sheet 'Newer'.*'Old', 'New'"):
        read(book, "--sheet", "Newer")
    assert_allclose(read(book, "--sheet", "New"), VALUES)
    book["Old"].sheet_state = "hidden"
    assert_allclose(read(book), VALUES)
    assert_allclose(read(book, "--sheet", "Old"), [*VALUES, [4, 10]])
    book["New"]["C1"] = "other"
    with pytest.raises(ValueError, match="no visible sheet with rows under 'kind'"):
        read(book)


def test_another_kind_of_file_is_refused(read):
    with pytest.raises(ValueError, match="cannot be read as a workbook"):
        read(b"size,kind\n1,a\n")
    with pytest.raises(ValueError, match="--sheet applies only"):
        read(b"size,kind\n1,a\n", "--sheet", "Data", name="data.csv")


def test_predict_and_report_read_a_workbook_as_they_read_csv(tmp_path, capsys):
    model, rows = (str(FOLDER / "format_1" / name) for name in ("anr_classifier.nc", "rows.csv"))
    path, table = str(tmp_path / "rows.xlsx"), pd.read_csv(rows).assign(unused="#REF!")
    with pd.ExcelWriter(path) as book:
        table.to_excel(book, sheet_name="Good", index=False, startrow=2)
        table.astype(object).mask(np.ones(table.shape, bool), "=1").to_excel(book, sheet_name="Bad")
    outputs = []
    for source in ([rows], [path, "--sheet", "Good"]):
        assert main(["predict", model, *source]) == 0
        outputs.append(pd.read_csv(io.StringIO(capsys.readouterr().out)))
    pd.testing.assert_frame_equal(*outputs)
    for command in ("predict", "report"):
        assert main([command, model, path, "--sheet", "Bad", "--out", f"{path}.out"]) == 1
        assert "is a formula with no stored value" in capsys.readouterr().err
