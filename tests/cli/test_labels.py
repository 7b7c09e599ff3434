"""How a target column is read as classes."""

from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fastml
from tests.cli.helpers import FIT, predicted, write_csv


def classes():
    return fastml.load("m").classes_.tolist()


@pytest.mark.parametrize("marker", ["NA", "?"])
def test_a_marker_among_numbers_is_a_missing_label(marker, cli):
    Path("t.csv").write_text(f"x,y\n1,0\n2,1\n3,{marker}\n")
    cli(FIT + " -k 1", fails="row 4, column 'y': the label is missing")


@pytest.mark.parametrize("marker", ["NA", "N/A", "?", "nan", "null"])
def test_a_marker_among_words_is_refused_with_the_flags_for_both_meanings(marker, cli):
    Path("t.csv").write_text(f"x,y\n1,DE\n2,FR\n3,{marker}\n")
    cli(FIT + " -k 1 --on-bad-row skip", fails="could be a class or a missing label")
    cli(FIT + " -k 1 --categories y")
    assert classes() == sorted(["DE", "FR", marker])
    assert "Scored 3 rows" in cli("score m t.csv").out
    cli(FIT + f" -k 1 --na {marker} --on-bad-row skip")
    assert classes() == ["DE", "FR"]


def test_none_is_an_ordinary_word(cli):
    write_csv(x=[1, 2], y=["None", "Mild"])
    cli(FIT + " -k 1")
    assert classes() == ["Mild", "None"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('"","x","y"\n"1",1,"yes"\n"2",2,"no"\n"3",3,NA\n', ["no", "yes"]),
        ('"x";"y"\n1,5;"yes"\n2;"NA"\n3;NA\n', ["NA", "yes"]),
        ('x,y\n1,DE\n2,"NA"\n3,NA\n', ["DE", "NA"]),
    ],
    ids=["write.csv", "write.csv2", "readr"],
)
def test_in_a_file_from_r_only_a_bare_na_is_missing(text, expected, cli):
    Path("t.csv").write_text(text)
    cli(FIT + " -k 1", fails="row 4, column 'y': the label is missing")
    cli(FIT + " -k 1 --on-bad-row skip")
    assert classes() == expected
    assert "Scored 2 rows" in cli("score m t.csv --on-bad-row skip").out


def test_a_feature_from_r_keeps_namibia_apart_from_a_missing_country(cli):
    Path("t.csv").write_text('"x","y"\n"NA","Namibia"\nNA,"unknown"\n"DE","Germany"\n')
    cli(FIT + " -k 1")
    assert predicted(cli("predict m t.csv")) == ["Namibia", "unknown", "Germany"]


def test_a_quoted_header_alone_does_not_make_na_missing(cli):
    Path("t.csv").write_text('"x","y"\nNA,a\nDE,b\n')
    cli(FIT + " -k 1")
    assert predicted(cli("predict m t.csv --keep x")) == ["NA,a", "DE,b"]


def test_score_takes_a_marker_that_is_no_class_as_missing(cli):
    write_csv(x=[1, 2], y=["yes", "no"])
    cli(FIT + " -k 1")
    write_csv("in.csv", x=[1, 2], y=["yes", "NA"])
    cli("score m in.csv", fails="row 3, column 'y': the label is missing")


def test_many_percentages_are_not_classes(cli, rng):
    write_csv(x=rng.random(60), y=[f"{i / 4}%" for i in range(60)])
    cli(FIT, fails="--model knn-regressor")


def test_prices_are_not_classes(cli, rng):
    pd.DataFrame({"x": rng.random(400), "y": rng.integers(90, size=400)}).to_csv(
        "t.csv", index=False
    )
    cli("fit t.csv --target y --model knn -o m", fails="--model knn-regressor")
    cli("fit t.csv --target y --model knn --categories y -o m")


def test_spellings_of_one_number_are_one_class(cli):
    write_csv(x=range(4), y=["0", "0.0", "1", "1.0"])
    assert "Classes (2): '0', '1'" in cli(FIT + " -k 1").out
    write_csv(x=range(4), y=["low", "low.", "high", "high"])
    assert "'low', 'low.' count as different classes" in cli(FIT + " -k 1").err


def test_a_marker_may_be_a_number_or_a_class(cli):
    pd.DataFrame({"x": [1, -999, 3, 5.0], "y": [*"+-+-"]}).to_parquet("t.parquet")
    cli(FIT.replace("csv", "parquet") + " -k 1 --na - -999 --on-bad-row skip --no-standardize")
    assert fastml.load("m").n_samples_fit_ == 3
    assert "Scored 3 rows" in cli("score m t.parquet --on-bad-row skip").out


def test_fractions_can_be_labels(cli):
    pq.write_table(pa.table({"a": range(10), "label": [0.5, 1.5] * 5}), "table.parquet")
    cli("fit table.parquet --target label --model knn -o m")
    assert classes() == ["0.5", "1.5"]
