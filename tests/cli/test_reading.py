"""Each column is read in one way, which the model keeps; no bad model is handed over in silence."""

import re
import shlex
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_iris, load_wine

import fastml
from tests.processes import ROOT

IRIS = load_iris(as_frame=True).frame.set_axis([*"abcdy"], axis=1)
FIT = "fit t.csv --target y --model knn -o m"


def figure(out, name="accuracy"):
    return float(re.search(rf"{name} +([\d.]*\d)", out)[1])


def write(name="t.csv", /, **columns):
    pd.DataFrame(columns).to_csv(name, index=False)


def stored_rows(*queries):
    """Give how far each query is from the nearest row of the saved kNN."""
    model = fastml.load("m")
    return model.kneighbors(pd.DataFrame(queries, columns=model.feature_names_in_), 1)[0].ravel()


@pytest.mark.parametrize("name", ["id", "ID", "Patient_id", "PassengerId", "uuid"])
@pytest.mark.parametrize("cells", [range(150), [f"r{i}" for i in range(150)]])
def test_an_identifier_is_no_feature(name, cells, cli):
    write(**{name: cells}, **IRIS)
    assert f"Left out, as an identifier: '{name}'" in cli(FIT).out
    assert list(fastml.load("m").feature_names_in_) == [*"abcd"]
    assert cli("predict m t.csv").err == ""


def test_columns_that_only_look_like_identifiers(cli):
    write(**IRIS, acid=np.arange(150) % 40, store_id=np.arange(150) % 3, blank="")
    out = cli(FIT).out
    assert "Numbers (6)" in out
    assert "Left out, as empty: 'blank'" in out


@pytest.mark.parametrize("cells", [np.arange(150) * 7, np.random.default_rng(0).permutation(150)])
def test_a_row_counter_is_refused_with_both_flags(cells, cli):
    write(n=cells, **IRIS)
    cli(FIT, fails="Pass --drop=n or, if it is a feature, --numbers=n")
    assert "Numbers (5)" in cli(FIT + " --numbers=n").out


def test_leave_one_out_chooses_the_scaling(cli, rng):
    load_wine(as_frame=True).frame.rename(columns={"target": "y"}).to_csv("t.csv", index=False)
    out = cli(FIT + " --holdout 0.3").out
    assert "Standardized columns won" in out
    assert figure(out) > 0.9
    assert figure(cli(FIT + " --holdout 0.3 --no-standardize").out) < 0.85
    write(**IRIS, **{f"noise{i}": rng.normal(0, 1e-3, 150) for i in range(20)})
    assert "Raw columns won" in cli(FIT).out


def test_copies_do_not_pass_for_skill(cli, rng):
    noise = pd.DataFrame({"x": rng.random(600), "who": range(600), "y": rng.integers(2, size=600)})
    pd.concat([noise, noise]).to_csv("t.csv", index=False)
    out = cli(FIT + " -k auto --holdout 0.2 --drop who").out
    assert figure(out) > 0.8
    assert figure(out, "no copy have accuracy") < 0.7
    assert figure(out, "neighbours, accuracy is") < 0.6
    assert "--group" in out
    out = cli(FIT + " -k auto --holdout 0.2 --group who").out
    assert max(figure(out), figure(out, "with accuracy")) < 0.62
    study = "bias-variance t.csv --target y --model knn -k 1 --resamples 20 --group who"
    assert figure(cli(study).out, "\n1") > 0.42


def test_the_model_keeps_how_its_table_was_read(cli):
    Path("t.csv").write_text("km:y\n14:near\n14.000:far\nk.A.:near\n7,5:near\n")
    cli(FIT + " -k 1 --decimal , --delimiter : --na k.A. --missing median")
    fastml.save(fastml.load("m"), "m")
    Path("in.log").write_text("km:y\n14.000:far\nk.A.:near\n")
    assert cli("predict m in.log").out.split()[1:] == ["far", "near"]
    assert figure(cli("score m in.log").out) == 1
    Path("in.csv").write_text("km,z\n14.000,0\n")
    assert cli("predict m in.csv --decimal .").out.split()[1:] == ["near"]
    fastml.save(fastml.load("m").fit(pd.DataFrame({"km": [14, 14e3]}), ["near", "far"]), "m")
    assert cli("predict m in.csv").out.split()[1:] == ["near"]


@pytest.mark.parametrize("model", sorted(ROOT.glob("tests/stored/v*/table.model")))
def test_the_reading_of_every_release_opens(model, cli):
    outcome = cli("predict", str(model), str(model.with_suffix(".csv")))
    assert outcome.out.split()[1:] == ["near", "far", "near"]


def test_a_mark_that_training_showed_settles_later_files(cli):
    Path("t.csv").write_text("x;y\n1,25;small\n1250;large\n")
    cli(FIT + " -k 1")
    Path("in.csv").write_text("x;z\n1,250;0\n")
    assert cli("predict m in.csv").out.split()[1:] == ["small"]
    Path("in.csv").write_text("x\n1.250\n")
    cli(
        "predict m in.csv --delimiter ;",
        fails="--decimal . reads it as 1.25, and --decimal , reads it as 1250",
    )


def test_a_table_with_no_header_keeps_its_positions(cli):
    IRIS.assign(n=range(150))[[*"nyabcd"]].to_csv("t.csv", index=False, header=False)
    cli("fit t.csv --target 1 --drop 0 --model knn -k 1 -o m")
    assert figure(cli("score m t.csv").out) == 1
    IRIS.assign(n=range(150))[[*"nabcd"]].to_csv("in.csv", index=False, header=False)
    for name in ("t.csv", "in.csv"):
        assert cli(f"predict m {name}").out.split()[1:] == list(map(str, IRIS.y))


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["8.9%", "12 %", "-0.5%", "0"], [8.9, 12, -0.5, 0]),
        (["$1,200", "-$5", "$1,200,000.50"], [1200, -5, 1200000.5]),
        (["1000 CC", "998 CC", "1197CC"], [1000, 998, 1197]),
        (["18.9 km/l", "21 km/l"], [18.9, 21]),
    ],
)
def test_amounts_with_one_unit_are_numbers(cells, values, cli):
    write(x=cells, y=range(len(cells)))
    cli(FIT + " -k 1 --no-standardize")
    assert not stored_rows(*values).any()
    assert figure(cli("score m t.csv").out) == 1
    write("in.csv", x=["5 lb"])
    cli("predict m in.csv", fails="'5 lb' is not a finite number in")


def test_a_share_with_no_sign_is_not_guessed(cli):
    write(x=["8.9%", "12%"], y=["$1", "$2"])
    cli("fit t.csv --target y --model knn-regressor -k 1 -o m")
    assert figure(cli("score m t.csv").out, r"R\^2") == 1
    write("in.csv", x=[0.089])
    cli("predict m in.csv", fails="not a finite number in %")


@pytest.mark.parametrize(
    "cells", [["A11", "A12", "A13"], ["1st", "2nd", "3rd"], ["< 1 year", "2 years", "1 year"]]
)
def test_labels_with_digits_are_categories(cells, cli):
    write(x=cells * 9, y=[0, 1, 2] * 9)
    assert "Categories (1" in cli(FIT).out


FAULTY = {
    "dashes": np.where(np.arange(150) % 20 < 11, "-", IRIS.a.astype(str)),
    "day": [f"{1 + i % 9:02}.12.2017" for i in range(150)],
    "doors": ["2", "3", "5more"] * 50,
    "name": [f"plant {i}" for i in range(150)],
    "weight": [f"{i} kg" if i % 4 else i + 0.5 for i in range(150)],
}


def test_one_run_names_every_faulty_column_and_each_flag_mends_it(cli):
    write(**IRIS, **FAULTY)
    message = cli(FIT, fails="--na=- --missing median", n_faults=5).err
    assert all(f"--drop={name}" in message for name in FAULTY)
    for name, cells in FAULTY.items():
        write(**IRIS, **{name: cells})
        for flags in re.findall(r"--\w+=[\w-]+(?: --missing median)?", cli(FIT, fails=name).err):
            cli(FIT, *shlex.split(flags))


def test_two_decimal_marks_in_one_table_lead_in_no_circle(cli):
    write(a=["1,5", "2,5"], b=["1.5", "2.5"], y=[0, 1])
    assert "--decimal" not in cli(FIT, fails="another decimal mark than '1.5'").err
    write(a=["12,000", "7"], y=[0, 1])
    cli(FIT, fails="--decimal . reads it as 12000, and --decimal , reads it as 12.")


def test_a_marker_may_be_a_number_or_a_class(cli):
    pd.DataFrame({"x": [1, -999, 3, 5.0], "y": [*"+-+-"]}).to_parquet("t.parquet")
    cli(FIT.replace("csv", "parquet") + " -k 1 --na - -999 --on-bad-row skip --no-standardize")
    assert fastml.load("m").n_samples_fit_ == 3
    assert "Scored 3 rows" in cli("score m t.parquet --on-bad-row skip").out


def test_fit_can_skip_bad_rows(cli):
    Path("t.csv").write_text("x,z,y\n1,1,a\n2,2,\n3,b\n4,4,b\n")
    cli(FIT, fails="--on-bad-row skip", n_faults=2)
    outcome = cli(FIT + " -k 1 --on-bad-row skip")
    assert "Read 2 rows" in outcome.out
    assert "2 of 4 rows were bad" in outcome.err
    Path("t.csv").write_text("x,y\n1,\n2,\n")
    cli(FIT + " --on-bad-row skip", fails="Every row is bad")


def test_spellings_of_one_number_are_one_class(cli):
    write(x=range(4), y=["0", "0.0", "1", "1.0"])
    assert "Classes (2): '0', '1'" in cli(FIT + " -k 1").out
    write(x=range(4), y=["low", "low.", "high", "high"])
    assert "'low', 'low.' count as different classes" in cli(FIT + " -k 1").err


def test_a_header_one_cell_short(cli):
    rows = IRIS[[*"yabcd"]].to_csv(index=False, header=False)
    Path("t.csv").write_text("a,b,c,d\n" + rows)
    cli("fit t.csv --target d --model knn -o m", fails="--target 0")
    cli("fit t.csv --target 0 --model knn -k 1 -o m")
    assert figure(cli("score m t.csv").out) == 1
    write(**IRIS)
    cli(FIT)
    Path("in.csv").write_text("a,b,c,d\n5,3,1,0,9\n6,3,5,2,9\n")
    cli("predict m in.csv", fails="one cell more")
    assert len(cli("predict m in.csv --drop 0").out.split()) == 3


@pytest.mark.parametrize(("column", "cell"), [("c", ""), ("kind", ""), ("kind", "new")])
def test_a_column_with_nothing_known_is_an_error(column, cell, cli):
    table = IRIS.assign(kind=["p", "q"] * 75)
    write(**table)
    cli("fit t.csv --target y --model adaboost -o m")
    write("in.csv", **table.assign(**{column: cell}))
    assert cli("predict m in.csv", fails=f"column '{column}': every cell is", n_faults=2).out == ""
    assert "every cell is empty" in cli("predict m in.csv --on-bad-row null").err


def test_degrees(cli):
    write(lat=[48.9, 51.5, -33.9], lon=[2.4, -0.1, 151.2], y=["Paris", "London", "Sydney"])
    assert "taken as degrees" in cli(FIT + " -k 1 --metric haversine").out
    assert_allclose(stored_rows(np.radians([48.9, 2.4])), 0, atol=1e-12)
    write("in.csv", lat=[0.5, -37.8], lon=[0.5, 145.0])
    assert cli("predict m in.csv").out.split()[1:] == ["Paris", "Sydney"]


def test_the_most_important_columns_are_named(cli, rng):
    write(noise=rng.random(90), colour=[*"rgb"] * 30, y=[0, 1, 2] * 30)
    assert "Most important: 'colour' 100%" in cli("fit t.csv --target y --model adaboost -o m").out


def test_indices_and_partitions_of_other_writers(cli):
    IRIS.rename_axis("__null_dask_index__").to_parquet("dask.parquet", index=True)
    assert "Numbers (4)" in cli("fit dask.parquet --target y --model knn -k 1 -o m").out
    table = pl.from_pandas(IRIS).with_columns(zip=pl.lit("02134"))
    table.write_parquet("polars", partition_by=["zip", "y"])
    table.to_pandas().to_parquet("arrow", partition_cols=["zip", "y"])
    for folder in ("polars", "arrow"):
        assert figure(cli(f"score m {folder}").out) == 1
        assert cli(f"predict m {folder} --keep zip").out.split()[1] == "02134,0"


@pytest.mark.parametrize(
    "labels", [[Decimal(1), Decimal(10)], pd.to_datetime(["2020-01-01", "2021-06-01"], utc=True)]
)
def test_typed_labels_from_a_folder(labels, cli):
    Path("t").mkdir()
    for part, label in enumerate(labels):
        pq.write_table(pa.table({"x": [part + 0.5] * 9, "y": [label] * 9}), f"t/{part}.parquet")
    cli("fit t --target y --model knn -o m")
    assert figure(cli("score m t").out) == 1
    cli("predict m t -o o.parquet")
    assert pd.read_parquet("o.parquet").prediction.value_counts().tolist() == [9, 9]
