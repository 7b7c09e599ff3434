"""Each file's numbers are read on its own evidence, and ambiguous ones are refused."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal

import fastml
from fastml._tables.numbers import number_pattern, parse_numbers
from tests.cli.helpers import FIT, has_training_rows, predicted, printed_score, write_csv
from tests.processes import ROOT

FIT_EXACT = FIT + " -k 1 --no-standardize"


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ('x,z\n"1,234.5",a\n', ["1234.5"]),
        ("x;z\n1.234,5;a\n", ["1234.5"]),
        ('x,z\n"1.234,5",a\n', ["1234.5"]),
        ("x\tz\n1,234.5\ta\n", ["1234.5"]),
        ("x;z\n1 234,5;a\n", ["1234.5"]),
        ("x;z\n1.234.567;a\n1.234;a\n", ["1234567", "1234"]),
        ('x,z\n"1,234,567",a\n"1,234",a\n', ["1234567", "1234"]),
        ("x;z\n1,234;a\n1,5;a\n", ["1.234", "1.5"]),
        ("x;z\n1.234;a\n1,5;a\n", ["1234", "1.5"]),
        ("x;z\n1.234;a\n1.5;a\n", ["1.234", "1.5"]),
        ('x,z\n"1,5",a\n', ["1.5"]),
        ("x,z\n1.234,a\n", ["1.234"]),
        ("x\tz\n1.234\ta\n", ["1.234"]),
    ],
)
def test_the_cells_show_the_decimal_mark(text, values, read_x):
    assert read_x(text) == values


@pytest.mark.parametrize(
    ("text", "with_point", "with_comma"),
    [
        ("x;z\n1,234;a\n", "1234", "1.234"),
        ("x;z\n1.234;a\n", "1.234", "1234"),
        ("x\tz\n1,234\ta\n", "1234", "1.234"),
        ('x,z\n"1,234",a\n', "1234", "1.234"),
    ],
)
def test_an_ambiguous_number_is_refused_with_the_flag(text, with_point, with_comma, read_x):
    read_x(text, "--on-bad-row", "null", fails="in.csv, row 2, column 'x'")
    read_x(text, fails=f"--decimal . reads it as {with_point}, and --decimal , as {with_comma}")
    assert read_x(text, "--decimal", ".") == [with_point]
    assert read_x(text, "--decimal", ",") == [with_comma]


def test_decimal_commas_do_not_overrule_the_points_of_a_comma_separated_file(read_x):
    text = 'x,z\n"1,5",a\n"1,5",a\n1.234,a\n'
    read_x(text, fails="row 4, column 'x': '1.234' is ambiguous")
    assert read_x(text, "--decimal", ",") == ["1.5", "1.5", "1234"]


def test_a_single_column_may_have_decimal_commas(read_x):
    assert read_x("x\n1,5\n1234,5\n", "--decimal", ",") == ["1.5", "1234.5"]


@pytest.mark.parametrize(("delimiter", "cell"), [(",", '"3,168.25"'), (";", "3.168,25")])
def test_fit_reads_a_cell_with_both_marks(delimiter, cell, cli):
    Path("t.csv").write_text(f"x{delimiter}y\n{cell}{delimiter}a\n7{delimiter}b\n")
    cli(FIT_EXACT)
    assert has_training_rows(3168.25, 7)


def test_any_numeric_column_can_prove_the_mark(cli):
    Path("t.csv").write_text("x;y\n1,250;0,5\n2,500;1,5\n")
    cli("fit t.csv --target y --model knn-regressor -k 1 --no-standardize -o m")
    assert has_training_rows(1.25, 2.5)


def test_a_table_with_both_marks_is_not_sent_to_the_flag(cli):
    write_csv(a=["1,5", "2,5"], b=["1.5", "2.5"], y=[0, 1])
    assert "--decimal" not in cli(FIT, fails="another decimal mark than '1.5'").err


@pytest.mark.parametrize("flags", ["", " --decimal ,"])
def test_the_training_files_mark_never_decides_a_value(flags, cli):
    Path("t.csv").write_text("x;y\n1,25;small\n1250;large\n")
    cli(FIT_EXACT + flags)
    Path("in.csv").write_text("x,z\n1.250,0\n")
    assert predicted(cli("predict m in.csv")) == ["small"]

    pq.write_table(pa.table({"x": ["1.250"]}), "in.parquet")
    cli("predict m in.parquet", fails="is ambiguous")
    for text in ("x;z\n1.250;0\n", "x\tz\n1.250\t0\n", "x\n1.250\n", "x;z\n1,250;0\n"):
        Path("in.csv").write_text(text)
        cli("predict m in.csv", fails="is ambiguous: --decimal")


@pytest.mark.parametrize("model", sorted(ROOT.glob("tests/stored/v*/table.model")))
def test_the_model_of_every_release_reads_its_table(model, cli):
    outcome = cli("predict", str(model), str(model.with_suffix(".csv")))
    assert predicted(outcome) == ["near", "far", "near"]
    Path("in.tsv").write_text("km\tshare\n23.000\t1%\n")
    cli("predict", str(model), "in.tsv", fails="'23.000' is ambiguous")


@pytest.mark.parametrize("model", sorted(ROOT.glob("tests/stored/v*/dates.model")))
def test_the_model_of_every_release_reads_its_text_and_dates(model, cli):
    outcome = cli("predict", str(model), str(model.with_suffix(".csv")))
    assert predicted(outcome) == model.with_name("dates_predicted.csv").read_text().split()[1:]


@pytest.mark.parametrize("mark", ".,")
def test_the_evidence_agrees_with_the_parser(mark, rng):
    pieces = ["1", "23", "456", "0", ".", ",", " ", "-", "e", "'"]
    texts = ["".join(rng.choice(pieces, rng.integers(1, 6))) for _ in range(4000)]
    texts = pa.array([text for text in texts if not re.search(r"e-?\d{3}", text)])  # no overflow
    is_number = np.isfinite(parse_numbers(texts, mark))
    assert 200 < is_number.sum() < len(texts) - 200
    assert_array_equal(pc.match_substring_regex(texts, number_pattern(mark)), is_number)


@pytest.mark.parametrize(("delimiter", "decimal"), [(",", "1.5"), (";", "1,5")])
def test_a_decimal_after_a_million_integers(delimiter, decimal, read_x):
    values = read_x(f"x{delimiter}z\n" + f"1{delimiter}a\n" * 10**6 + f"{decimal}{delimiter}a\n")
    assert (len(values), values[-2:]) == (10**6 + 1, ["1", "1.5"])


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["8.9%", "12 %", "-0.5%", "0"], [8.9, 12, -0.5, 0]),
        (["$1,200", "-$5", "$1,200,000.50"], [1200, -5, 1200000.5]),
        (["1000 CC", "998 CC", "1197CC"], [1000, 998, 1197]),
        (["18.9 km/l", "21 km/l"], [18.9, 21]),
    ],
)
def test_numbers_may_share_a_unit(cells, values, cli):
    write_csv(x=cells, y=range(len(cells)))
    cli(FIT + " -k 1 --no-standardize")
    assert has_training_rows(*values)
    assert printed_score(cli("score m t.csv").out) == 1
    write_csv("in.csv", x=["5 lb"])
    cli("predict m in.csv", fails="'5 lb' is not a finite number in")


def test_a_percentage_without_its_sign_is_refused_in_any_format(cli):
    write_csv(x=["8.9%", "63.7%"], y=["1%", "2%"])
    cli("fit t.csv --target y --model knn-regressor -k 1 -o m")
    assert printed_score(cli("score m t.csv").out, r"R\^2") == 1
    for column, value in (("x", 0.637), ("x", 64), ("y", 0.02)):
        frame = pd.DataFrame({"x": ["63.7%"], "y": ["2%"]}).assign(**{column: value})
        frame.to_csv("in.csv", index=False)
        frame.to_parquet("in.parquet")
        frame.to_excel("in.xlsx", index=False)
        for name in ("in.csv", "in.parquet", "in.xlsx"):
            cli(f"score m {name}", fails=f"column '{column}': '{value}' has no % sign")


def test_markers_stay_with_the_model_until_a_new_list_replaces_them(cli):
    write_csv(x=[-5, 0, 50, 50, 50], y=["low", "mid", "mid", "mid", "mid"])
    cli(FIT_EXACT + " --na 0 --missing median")
    fastml.save(fastml.load("m"), "m")
    write_csv("in.csv", x=[0, -999])
    assert predicted(cli("predict m in.csv")) == ["mid", "low"]
    assert predicted(cli("predict m in.csv --na=-999")) == ["low", "mid"]
    assert predicted(cli("predict m in.csv --na=")) == ["low", "low"]


def test_a_new_fit_in_python_forgets_the_table(cli):
    write_csv(x=[1, 2], y=["a", "b"])
    cli(FIT_EXACT + " --na 0")
    fastml.save(fastml.load("m").fit(pd.DataFrame({"x": [0, 9]}), ["a", "b"]), "m")
    write_csv("in.csv", x=[0])
    assert predicted(cli("predict m in.csv")) == ["a"]
