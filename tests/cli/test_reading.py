"""From a file to the features and target of `pbdn fit`."""

import io

import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from pbdn_pymc.cli.arguments import parser
from pbdn_pymc.cli.reading import read_table
from pbdn_pymc.cli.training import read_examples
from pbdn_pymc.tables.cells import as_text, read_numbers

CLEAN = "size,colour,kind\n1.5,red,a\n1200,grün,b\n3,red,a\n,grün,b\n"
SEMICOLONS = CLEAN.replace(",", ";")


@pytest.fixture
def read(tmp_path):
    def read(content, *options, name="data.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        command = ["fit", str(path), "--target", "kind", "--out", "unused.nc", *options]
        return read_examples(parser().parse_args(command))

    return read


def sizes(examples):
    return read_numbers(examples.X["size"].reset_index(drop=True))


def assert_clean(examples):
    assert examples.encoder.names == ("size", "colour=red")
    assert_array_equal(sizes(examples), [1.5, 1200, 3, float("nan")])
    assert as_text(examples.X["colour"]).tolist() == ["red", "grün"] * 2
    assert examples.y.tolist() == ["a", "b", "a", "b"]
    assert examples.n_without_target == 0


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        SEMICOLONS,
        CLEAN.replace(",", "\t"),
        "\ufeff" + CLEAN.replace("size", '"size"'),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "\n \n" + CLEAN.replace("\n", "\n\n") + ",,\n  \n",
        ",,\n" + CLEAN,
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("kind", "KIND"),
        CLEAN.replace("ü", "u\u0308", 1),
        CLEAN.replace("\n", "\r\n", 2),
        CLEAN.replace("\n", ",\n").replace("kind,", "kind"),
        CLEAN.replace("red,", '"red" ,'),
        CLEAN.encode("utf-16"),
        CLEAN.encode("utf-16-le"),
        "Survey of 2024\n\n" + CLEAN,
        "Kind,,\nExported by me, today,\n,,\n" + CLEAN,
        "sep=;\n" + SEMICOLONS,
        SEMICOLONS.replace("1.5", "1,5"),
        SEMICOLONS.replace("1.5", "1,5").replace("1200", "1.200"),
        SEMICOLONS.replace("1.5", "1,50").replace("1200", "1.200,00"),
        CLEAN.replace("1200", '"1,200"'),
        CLEAN.replace("1200", "1\u202f200"),
    ],
)
def test_a_file_as_people_save_it_reads_as_the_clean_one(read, content):
    assert_clean(read(content))


@pytest.mark.parametrize(
    ("content", "message", "options"),
    [
        (CLEAN.encode("cp1252"), "--encoding", ["--encoding", "cp1252"]),
        (CLEAN.replace("\n,", "\n\nlost,"), "row 6.*'lost'.*--missing", ["--missing", "lost"]),
        (CLEAN.replace(",", ":"), "--sep", ["--sep", ":"]),
    ],
)
def test_an_ambiguous_file_names_the_option_that_fixes_it(read, content, message, options):
    with pytest.raises(ValueError, match=message):
        read(content)
    assert_clean(read(content, *options))


@pytest.mark.parametrize(
    "content",
    [
        "size;kind\n950;a\n2.900;b",
        'size,kind\n950,a\n"2,900",b',
        'size,answers,kind\n950,"1,2",a\n2.900,"2,3",b',
    ],
)
def test_a_mark_that_could_be_either_is_not_guessed(read, content):
    with pytest.raises(ValueError, match="row 3: '2.900'.*ambiguous.*--decimal"):
        read(content)
    labels = ["--drop", "answers"] if "answers" in content else []
    found = {sizes(read(content, *labels, "--decimal", mark))[1] for mark in ".,"}
    assert found == {2.9, 2900}


@pytest.mark.parametrize(
    ("content", "size"),
    [
        ("size,kind\n2.900,a\n950,b", 2.9),
        ("size;other;kind\n2.900;0,5;a\n950;1;b", 2900),
        ("size;other;kind\n2.900;0.5;a\n950;1;b", 2.9),
        ("size;kind\n3080,23;1,5\n1,5;2,5", 3080.23),
        ("size;weight, kg;height, cm;kind\n1,5;2;3;a\n2;3;4;b", 1.5),
    ],
)
def test_the_rest_of_the_file_settles_a_mark(read, content, size):
    assert sizes(read(content))[0] == size


def test_a_very_long_cell_is_read(read):
    content = f'size,note,kind\n1,"{"w, " * 800_000}",a\n2,,b\n'
    assert sizes(read(content, "--drop", "note")).tolist() == [1, 2]


@pytest.mark.parametrize("separator", ",;\t")
def test_inch_marks_are_part_of_their_cells(read, separator):
    content = 'size,pipe,kind\n1,12" wide,a\n2,3",b\n3,3",a\n'.replace(",", separator)
    assert read(content).X["pipe"].tolist() == ['12" wide', '3"', '3"']


@pytest.mark.parametrize("rows", ["1,5;2,5\n3,5;4,5\n", "1,5;2,5\n3,5;4,5\n5;6\n"])
def test_commas_in_the_header_of_a_semicolon_file_are_part_of_the_names(read, rows):
    examples = read("mass, kg;size, cm\n" + rows, "--target", "size, cm", "--task", "regress")
    assert examples.X["mass, kg"].tolist()[:2] == ["1.5", "3.5"]
    assert examples.y.tolist()[:2] == [2.5, 4.5]


def test_the_separator_is_found_without_names_to_look_for(tmp_path):
    (tmp_path / "data.csv").write_text('mass, kg;size, cm\n1,5;2"\n3;4"\n5;6\n')
    table = read_table(parser().parse_args(["predict", "m.nc", str(tmp_path / "data.csv")]), [])
    assert table.to_dict("list") == {"mass, kg": ["1,5", "3", "5"], "size, cm": ['2"', '4"', "6"]}


@pytest.mark.parametrize("dtype", ["float32", "float64", "str", "category"])
def test_a_declared_gap_is_one_in_any_type_of_column(read, dtype):
    table = pd.read_csv(io.StringIO(CLEAN)).fillna(-999).astype({"size": dtype})
    assert_clean(read(table.to_parquet(), "--missing", "-999", name="data.parquet"))


@pytest.mark.parametrize(
    ("cell", "option", "message"),
    [("", "--weight", "is empty"), ("-1", "--weight", "0 or more"), ("", "--groups", "is empty")],
)
def test_a_wrong_weight_or_group_is_named_by_its_row(read, cell, option, message):
    with pytest.raises(ValueError, match=f"row 3: column 'w' .*{message}"):
        read(f"size,w,kind\n1,1,a\n2,{cell},b\n", option, "w")


def test_the_order_of_day_and_month_is_not_guessed(read):
    content = "when,kind\n02/01/1970,a\n01/02/1970,b\n"
    with pytest.raises(ValueError, match="row 2.*--date-format"):
        read(content)
    examples = read(content, "--date-format", "%d/%m/%Y")
    assert_array_equal(examples.encoder.apply(examples.X), [[1], [31]])


@pytest.mark.parametrize("form", ["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d %b %Y", "%B %d, %Y"])
def test_dates_that_can_be_read_in_one_way_need_no_option(read, form):
    days = pd.to_datetime(["1970-01-02", "1970-02-13"]).strftime(form)
    examples = read(f"when;kind\n{days[0]};a\n{days[1]};b\n")
    assert_array_equal(examples.encoder.apply(examples.X), [[1], [43]])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        (",,\n", "no rows"),
        ("size,kind\n", "no rows"),
        ("kind\na\nb\n", "no column to learn from"),
        ("size,kind\n1,\n2,\n", "'kind' .* is empty"),
        (CLEAN + "4,re", "row 6 has fewer fields"),
        (CLEAN + "4,red,a,b\n", "row 6 has more fields"),
        (CLEAN + "4,re,d,\n", "row 6 has more fields"),
        (CLEAN + "4" + ",a" * 20, "row 6 has more fields"),
        (CLEAN + '4,"red,a\n5,red,b\n', "row 6, a quote is not closed"),
        (CLEAN + '"4,red,a\n5,red,b\n', "a quote is not closed"),
        (CLEAN + CLEAN, "row 6 repeats the header"),
        ("size,colour,type\n1,red,kind\n2,red,other\n", "no column 'kind'"),
        (CLEAN + "Total,,4\n", "row 6 is a 'Total' row"),
        (CLEAN.replace("colour", "size"), "More than one column is named 'size'"),
        (CLEAN.replace("colour", "kind"), "more than one column named 'kind'"),
        (CLEAN.replace("1200", "inf"), "row 3.*infinity"),
    ],
)
def test_a_broken_file_is_refused(read, content, message):
    with pytest.raises(ValueError, match=message):
        read(content)


def test_parquet_reads_as_csv_does(read):
    columns = {"size": [1.5, 1200, 3, None], "colour": ["red", "grün"] * 2, "kind": list("abab")}
    assert_clean(read(pd.DataFrame(columns).set_index("size").to_parquet(), name="data.PARQUET"))
    with pytest.raises(ValueError, match="cannot be read as Parquet"):
        read(CLEAN, name="data.parquet")


@pytest.mark.parametrize(
    ("targets", "options", "classify", "y"),
    [
        (["1", "", "0.0", "NA", "-"], [], True, [1, 0]),
        ([*"aaaaaaaaaa", "A.", "b", "B"], [], True, [*"aaaaaaaaaaa", "b", "B"]),
        (["+", "-", "?"], [], True, ["+", "-"]),
        (["007", "None", "7"], ["--task", "classify"], True, ["007", "None", "7"]),
        (["0.5", "1", "", "2"], [], False, [0.5, 1, 2]),
        (["1", "2", "3"], ["--likelihood", "poisson"], False, [1, 2, 3]),
        (["1", "2", "3"], ["--task", "regress"], False, [1, 2, 3]),
        (list(range(21)), [], False, list(range(21))),
        (list(range(21)), ["--inference", "map"], True, list(range(21))),
    ],
)
def test_the_target_decides_the_task_and_its_gaps_are_counted(read, targets, options, classify, y):
    examples = read("x,kind\n" + "".join(f"{n}.5,{t}\n" for n, t in enumerate(targets)), *options)
    assert (examples.classify, examples.y.tolist()) == (classify, y)
    assert (len(examples.X), examples.n_without_target) == (len(y), len(targets) - len(y))


def test_options_overrule_what_a_column_seems_to_be(read):
    content = "dose,zone,note,kind\n" + "".join(f"{i},{i % 3},x,{i % 2}\n" for i in range(30))
    examples = read(content, "--numeric", "dose", "--categorical", "zone", "--drop", "note")
    assert examples.encoder.names == ("dose", "zone=0", "zone=1", "zone=2")
