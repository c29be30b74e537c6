"""From a file to the features and target of `pbdn fit`."""

import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from pbdn_pymc.cli.arguments import parser
from pbdn_pymc.cli.training import read_training

CLEAN = "size,colour,kind\n1.5,red,a\n1200,grün,b\n3,red,a\n,grün,b\n"
MATRIX = [[1.5, 1], [1200, 0], [3, 1], [3, 0]]
SEMICOLONS = CLEAN.replace(",", ";")


@pytest.fixture
def read(tmp_path):
    def read(content, *options, name="data.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        command = ["fit", str(path), "--target", "kind", "--out", "unused.nc", *options]
        return read_training(parser().parse_args(command))

    return read


def assert_clean(training):
    assert training.encoder.names == ("size", "colour=red")
    assert_array_equal(training.encoder.apply(training.X), MATRIX)
    assert training.y.tolist() == ["a", "b", "a", "b"]
    assert training.n_without_target == 0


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
    ],
)
def test_a_file_as_people_save_it_reads_as_the_clean_one(read, content):
    assert_clean(read(content))


@pytest.mark.parametrize(
    ("content", "message", "options"),
    [
        (SEMICOLONS.replace("1.5", "1,5"), "row 2.*'1,5'.*--decimal", ["--decimal", ","]),
        (CLEAN.replace("1200", '"1,200"'), "row 3.*--thousands", ["--thousands", ","]),
        (CLEAN.replace("1200", "1\u202f200"), "--thousands", ["--thousands", " "]),
        ("Survey of 2024\n\n" + CLEAN, "--skip-rows", ["--skip-rows", "1"]),
        ("Survey,,\n" + CLEAN, "no column 'kind'.*--skip-rows", ["--skip-rows", "1"]),
        (CLEAN.encode("cp1252"), "--encoding", ["--encoding", "cp1252"]),
        (CLEAN.encode("utf-16"), "--encoding", ["--encoding", "utf-16"]),
        (CLEAN.replace("\n,", "\n\nlost,"), "row 6.*'lost'.*--missing", ["--missing", "lost"]),
        (CLEAN.replace(",", ":"), "--sep", ["--sep", ":"]),
    ],
)
def test_an_ambiguous_file_names_the_option_that_fixes_it(read, content, message, options):
    with pytest.raises(ValueError, match=message):
        read(content)
    assert_clean(read(content, *options))


def test_a_point_beside_decimal_commas_is_not_guessed(read):
    content = SEMICOLONS.replace("1.5", "1,5").replace("1200", "1.200")
    with pytest.raises(ValueError, match="row 3: '1.200'.*--thousands"):
        read(content, "--decimal", ",")
    assert_clean(read(content, "--decimal", ",", "--thousands", "."))


def test_the_order_of_day_and_month_is_not_guessed(read):
    content = "when,kind\n02/01/1970,a\n01/02/1970,b\n"
    with pytest.raises(ValueError, match="row 2.*--date-format"):
        read(content)
    training = read(content, "--date-format", "%d/%m/%Y")
    assert_array_equal(training.encoder.apply(training.X), [[1], [31]])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        (",,\n", "no rows"),
        ("size,kind\n1,a\n".encode("utf-16-le"), "UTF-16, --encoding"),
        ("size,kind\n", "no rows"),
        ("kind\na\nb\n", "no column to learn from"),
        ("size,kind\n1,\n2,\n", "'kind' .* is empty"),
        (CLEAN + "4,re", "row 6 has fewer fields"),
        (CLEAN + "4,red,a,b\n", "Expected 3 fields in line 6"),
        (CLEAN + '4,"red,a\n5,red,b\n', "not a regular table"),
        (CLEAN + "Total,,4\n", "row 6 is a 'Total' row"),
        (CLEAN.replace("colour", "size"), "More than one column is named 'size'"),
        (CLEAN.replace("colour", "kind"), "more than one column named 'kind'"),
        (CLEAN.replace("1200", "inf"), "row 3.*infinity"),
        ("size;kind\n1;0,5\n2;1,5\n3;2,5\n", "row 2: column 'kind'.*--decimal"),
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
        (["+", "-", "?"], [], True, ["+", "-"]),
        (["007", "None", "7"], ["--task", "classify"], True, ["007", "None", "7"]),
        (["0.5", "1", "", "2"], [], False, [0.5, 1, 2]),
        (["1", "2", "3"], ["--task", "regress"], False, [1, 2, 3]),
        (list(range(21)), [], False, list(range(21))),
        (list(range(21)), ["--model", "pbdn"], True, list(range(21))),
    ],
)
def test_the_target_decides_the_task_and_its_gaps_are_counted(read, targets, options, classify, y):
    training = read("x,kind\n" + "".join(f"0.5,{target}\n" for target in targets), *options)
    assert (training.classify, training.y.tolist()) == (classify, y)
    assert (len(training.X), training.n_without_target) == (len(y), len(targets) - len(y))


def test_options_overrule_what_a_column_seems_to_be(read):
    content = "dose,zone,note,kind\n" + "".join(f"{i},{i % 3},x,{i % 2}\n" for i in range(30))
    training = read(content, "--numeric", "dose", "--categorical", "zone", "--drop", "note")
    assert training.encoder.names == ("dose", "zone=0", "zone=1", "zone=2")
