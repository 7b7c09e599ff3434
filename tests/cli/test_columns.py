"""How fit decides what each column holds, and what it says where it cannot."""

import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_iris, load_wine

import fastml
from tests.cli.helpers import FIT, predicted, printed_score, write_csv

IRIS = load_iris(as_frame=True).frame.set_axis([*"abcdy"], axis=1)


@pytest.mark.parametrize("name", ["id", "ID", "Patient_id", "PassengerId", "uuid"])
@pytest.mark.parametrize("cells", [range(150), [f"r{i}" for i in range(150)]])
def test_an_identifier_is_left_out(name, cells, cli):
    write_csv(**{name: cells}, **IRIS)
    assert f"Left out, as an identifier: '{name}'" in cli(FIT).out
    assert list(fastml.load("m").feature_names_in_) == [*"abcd"]
    assert cli("predict m t.csv").err == ""


def test_columns_that_only_look_like_identifiers(cli):
    write_csv(**IRIS, acid=np.arange(150) % 40, store_id=np.arange(150) % 3, blank="")
    out = cli(FIT).out
    assert "Numbers (6)" in out
    assert "Left out, as empty: 'blank'" in out


@pytest.mark.parametrize("cells", [np.arange(150) * 7, np.random.default_rng(0).permutation(150)])
def test_a_row_counter_is_refused_with_both_flags(cells, cli):
    write_csv(n=cells, **IRIS)
    cli(FIT, fails="Pass --drop=n or, if it is a feature, --numbers=n")
    assert "Numbers (5)" in cli(FIT + " --numbers=n").out


def test_leave_one_out_chooses_the_scaling(cli, rng):
    load_wine(as_frame=True).frame.rename(columns={"target": "y"}).to_csv("t.csv", index=False)
    out = cli(FIT + " --holdout 0.3").out
    assert "Standardized columns won" in out
    assert printed_score(out) > 0.9
    assert printed_score(cli(FIT + " --holdout 0.3 --no-standardize").out) < 0.85
    write_csv(**IRIS, **{f"noise{i}": rng.normal(0, 1e-3, 150) for i in range(20)})
    assert "Raw columns won" in cli(FIT).out


def test_copies_of_rows_do_not_inflate_the_score_unnoticed(cli, rng):
    noise = pd.DataFrame({"x": rng.random(600), "who": range(600), "y": rng.integers(2, size=600)})
    pd.concat([noise, noise]).to_csv("t.csv", index=False)
    out = cli(FIT + " -k auto --holdout 0.2 --drop who").out
    assert printed_score(out) > 0.8
    assert printed_score(out, "no copy have accuracy") < 0.7
    assert printed_score(out, "neighbours, accuracy is") < 0.6
    assert "--group" in out
    assert cli(FIT + " -k auto --holdout 0.2 --drop who").err == ""  # the library's own warning
    out = cli(FIT + " -k auto --holdout 0.2 --group who").out
    assert max(printed_score(out), printed_score(out, "with accuracy")) < 0.62
    study = "bias-variance t.csv --target y --model knn -k 1 --resamples 20 --group who"
    assert printed_score(cli(study).out, "\n1") > 0.42


def test_a_table_with_no_header_keeps_its_positions(cli):
    IRIS.assign(n=range(150))[[*"nyabcd"]].to_csv("t.csv", index=False, header=False)
    cli("fit t.csv --target 1 --drop 0 --model knn -k 1 -o m")
    assert printed_score(cli("score m t.csv").out) == 1
    IRIS.assign(n=range(150))[[*"nabcd"]].to_csv("in.csv", index=False, header=False)
    for name in ("t.csv", "in.csv"):
        assert cli(f"predict m {name}").out.split()[1:] == list(map(str, IRIS.y))


@pytest.mark.parametrize(
    "cells", [["A11", "A12", "A13"], ["1st", "2nd", "3rd"], ["< 1 year", "2 years", "1 year"]]
)
def test_labels_with_digits_are_categories(cells, cli):
    write_csv(x=cells * 9, y=[0, 1, 2] * 9)
    assert "Categories (1" in cli(FIT).out


FAULTY = {
    "dashes": np.where(np.arange(150) % 20 < 11, "-", IRIS.a.astype(str)),
    "day": [f"{1 + i % 9:02}.12.2017" for i in range(150)],
    "doors": ["2", "3", "5more"] * 50,
    "name": [f"plant {i}" for i in range(150)],
    "weight": [f"{i} kg" if i % 4 else i + 0.5 for i in range(150)],
}


def test_one_run_names_every_faulty_column_and_each_flag_mends_it(cli):
    write_csv(**IRIS, **FAULTY)
    message = cli(FIT, fails="--na=- --missing median", n_faults=5).err
    assert all(f"--drop={name}" in message for name in FAULTY)
    for name, cells in FAULTY.items():
        write_csv(**IRIS, **{name: cells})
        offers = re.findall(r"--\w+=[\w-]+(?: --missing median)?", cli(FIT, fails=name).err)
        assert offers
        for flags in offers:
            cli(FIT, *shlex.split(flags))


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_the_advice_on_dates_leads_to_a_model_for_new_dates(suffix, cli):
    for name, start in (("t", "2020-01-01"), ("in", "2021-01-01")):
        table = IRIS.assign(day=pd.date_range(start, periods=10).repeat(15))
        getattr(table, f"to_{suffix}")(f"{name}.{suffix}", index=False)
    fit = FIT.replace("csv", suffix)
    assert "--categories" not in cli(fit, fails="holds dates").err
    assert "will not know the category of any new date" in cli(fit + " --categories=day").err
    cli(fit, fails="--drop=day")
    cli(fit, fails="use --model gradient.")
    cli(fit.replace("knn", "gradient"))
    assert printed_score(cli(f"score m in.{suffix}").out) > 0.6
    cli(fit + " --drop=day")
    assert printed_score(cli(f"score m in.{suffix}").out) > 0.9


@pytest.mark.parametrize("name", ["name", "weight", "dashes"])
def test_categories_are_not_offered_for_values_that_seldom_repeat(name, cli):
    write_csv(**IRIS, **{name: FAULTY[name]})
    assert "--categories" not in cli(FIT, fails=name).err


@pytest.mark.parametrize("target", ["1", "4"])
@pytest.mark.parametrize("prefix", ["", "class"])
def test_spaces_with_one_tab_lead_to_the_delimiter_flag(prefix, target, cli):
    rows = IRIS.itertuples(index=False)
    Path("t.txt").write_text("".join(f"{a} {b} {c} {d}\t{prefix}{y}\n" for a, b, c, d, y in rows))
    cli(f"fit t.txt --target {target} --model knn -o m", fails="--delimiter")
    assert "Numbers (4)" in cli("fit t.txt --target 4 --model knn -o m --delimiter spaces").out


def test_accents_are_the_same_however_they_are_stored(cli):
    joined = "caf\u00e9"
    apart = "cafe\u0301"
    write_csv(x=[joined, apart, "tea"], y=[joined, apart, "tea"])
    outcome = cli(FIT + " -k 1")
    assert outcome.err == ""
    assert "Classes (2)" in outcome.out
    assert predicted(cli("predict m t.csv")) == [joined, joined, "tea"]
    outcome = cli("score m t.csv")
    assert outcome.err == ""
    assert printed_score(outcome.out) == 1


@pytest.mark.parametrize("variant", ["Red", "red.", "\uff52\uff45\uff44"])
def test_categories_that_look_alike_get_a_warning(variant, cli):
    write_csv(x=["red", "blue", variant], y=[0, 1, 0])
    assert "count as different categories" in cli(FIT + " -k 1").err


def test_fit_can_skip_bad_rows(cli):
    Path("t.csv").write_text("x,z,y\n1,1,a\n2,2,\n3,b\n4,4,b\n")
    cli(FIT, fails="--on-bad-row skip", n_faults=2)
    outcome = cli(FIT + " -k 1 --on-bad-row skip")
    assert "Read 2 rows" in outcome.out
    assert "2 of 4 rows were bad" in outcome.err
    Path("t.csv").write_text("x,y\n1,\n2,\n")
    cli(FIT + " --on-bad-row skip", fails="Every row is bad")


def test_a_header_one_cell_short(cli):
    rows = IRIS[[*"yabcd"]].to_csv(index=False, header=False)
    Path("t.csv").write_text("a,b,c,d\n" + rows)
    cli("fit t.csv --target d --model knn -o m", fails="--target 0")
    cli("fit t.csv --target 0 --model knn -k 1 -o m")
    assert printed_score(cli("score m t.csv").out) == 1
    write_csv(**IRIS)
    cli(FIT)
    Path("in.csv").write_text("a,b,c,d\n5,3,1,0,9\n6,3,5,2,9\n")
    cli("predict m in.csv", fails="one cell more")
    assert len(cli("predict m in.csv --drop 0").out.split()) == 3


@pytest.mark.parametrize(("column", "cell"), [("c", ""), ("kind", ""), ("kind", "new")])
def test_a_wholly_empty_or_unseen_column_is_an_error(column, cell, cli):
    table = IRIS.assign(kind=["p", "q"] * 75)
    write_csv(**table)
    cli("fit t.csv --target y --model adaboost -o m")
    write_csv("in.csv", **table.assign(**{column: cell}))
    assert cli("predict m in.csv", fails=f"column '{column}': every cell is", n_faults=2).out == ""
    assert "every cell is empty" in cli("predict m in.csv --on-bad-row null").err


def test_the_most_important_columns_are_named(cli, rng):
    write_csv(noise=rng.random(90), colour=[*"rgb"] * 30, y=[0, 1, 2] * 30)
    assert "Most important: 'colour' 100%" in cli("fit t.csv --target y --model adaboost -o m").out
