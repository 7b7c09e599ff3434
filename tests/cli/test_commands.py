"""The commands from end to end, beside the library that they call."""

import csv
import io
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fastml
from tests.processes import environment, run_code


@pytest.fixture
def frame(cli, rng):
    frame = pd.DataFrame(rng.normal(size=(80, 3)).round(3) * [1, 8, 64], columns=list("abc"))
    frame["y"] = (frame.a * 4).round().astype(int)
    frame.to_csv("t.csv", index=False)
    cli("fit t.csv --target y --model knn --no-standardize -o m")
    return frame


@pytest.mark.parametrize(
    ("flags", "model"),
    [
        ("knn -k 4 -p inf --no-standardize", fastml.KNeighborsClassifier(4, p=np.inf)),
        (
            "knn -k auto --standardize",
            make_pipeline(StandardScaler(), fastml.KNeighborsClassifierCV()),
        ),
        ("knn-regressor -k auto -p 1 --no-standardize", fastml.KNeighborsRegressorCV(p=[1])),
        ("adaboost --rounds 7", fastml.AdaBoostClassifier(n_estimators=7)),
    ],
)
def test_the_commands_agree_with_the_library(flags, model, cli, frame):
    assert "on 80 rows" in cli(f"fit t.csv --target y --model {flags} -o m").out
    X = frame[list("abc")]
    expected = model.fit(X, frame.y).predict(X)
    assert_array_equal(fastml.load("m").predict(X), expected)
    frame[list("ycab")].to_parquet("t.parquet")
    np.save("c.npy", np.ascontiguousarray(X))
    np.save("f.npy", np.asfortranarray(X, ">f8"))
    for source in ("t.csv", "t.parquet", "c.npy", "f.npy"):
        for output in ("o.csv", "o.parquet", "o.npy"):
            cli(f"predict m {source} -o {output}")
        assert_array_equal(np.loadtxt("o.csv", skiprows=1), expected)
        assert_array_equal(pd.read_parquet("o.parquet").prediction, expected)
        assert_array_equal(np.load("o.npy"), expected)


def test_the_fields_of_a_structured_array_are_matched_by_name(cli, frame):
    np.save("t.npy", frame[list("ycab")].to_records(index=False))
    assert cli("predict m t.npy").out == cli("predict m t.csv").out


def test_probabilities_and_kept_columns(cli, frame):
    model = fastml.load("m").set_params(tie_break="nearest")
    X = frame[list("abc")]
    fastml.save(model, "m")
    result = pd.read_csv(io.StringIO(cli("predict m t.csv --proba --keep Y a").out))
    assert list(result) == ["y", "a", "prediction", *(f"proba_{c}" for c in model.classes_)]
    assert_array_equal(
        result, np.column_stack([frame.y, frame.a, model.predict(X), model.predict_proba(X)])
    )
    cli("predict m t.csv --proba -o o.npy")
    assert_array_equal(np.load("o.npy"), model.predict_proba(X))


@pytest.mark.parametrize("top", ["", "Title\n", "p,q,r\n", "Title;;\np;q;r\n"])
def test_a_model_without_names_goes_by_position(top, cli, frame):
    np.save("t.npy", frame.to_numpy())
    cli("fit t.npy --target 3 --model knn -k 1 -o m")
    style = {"sep": ";", "decimal": ","} if ";" in top else {}
    Path("in.csv").write_text(top + frame[list("abc")].to_csv(header=False, index=False, **style))
    assert_array_equal(np.array(cli("predict m in.csv").out.split()[1:], float), frame.y)
    cli("predict m t.csv", fails="has 4 columns, but the model takes 3")


def test_labels_come_back_as_typed_and_never_as_formulas(cli):
    typed = [
        "+",
        "-",
        "007",
        "-1",
        "+1",
        "1.50",
        "NA",
        "a,b",
        'say "hi"',
        "=1+1",
        "-x",
        "@sum",
        "+1+cmd",
    ]
    pd.DataFrame({"x": range(len(typed)), "=y": typed}).to_csv("t.csv", index=False)
    cli("fit t.csv --target =y --categories =y --model knn -k 1 -o m")
    guarded = typed[:-4] + ["'" + label for label in typed[-4:]]
    outcome = cli("predict m t.csv --keep =y")
    assert "9 cells of the output started with =" in outcome.err
    rows = list(csv.reader(io.StringIO(outcome.out)))
    assert rows == [["'=y", "prediction"], *([label] * 2 for label in guarded)]
    cli("predict m t.csv -o o.parquet")
    assert pd.read_parquet("o.parquet").prediction.tolist() == typed


def test_bad_rows_can_be_left_empty(cli):
    Path("t.csv").write_text("x,y\n1,1\n2,2\n,2\n")
    cli("fit t.csv --target y --model knn -o m", fails="row 4, column 'x'")
    cli("fit t.csv --target y --model adaboost -o m")
    Path("in.csv").write_text("x,z\n1,a\noops,b\nNA,c\n1,2,3\n2,d\n")
    outcome = cli("predict m in.csv --on-bad-row null")
    assert outcome.out.split() == ["prediction", "1", '""', "2", '""', "2"]
    assert "2 of 5 rows" in outcome.err
    cli("predict m in.csv --on-bad-row null -o o.npy")
    assert_array_equal(np.load("o.npy"), [1, np.nan, 2, np.nan, 2])
    Path("in.csv").write_text("x\noops\n")
    cli("predict m in.csv --on-bad-row null -o o.parquet")
    assert pd.read_parquet("o.parquet").prediction.isna().tolist() == [True]


@pytest.mark.parametrize("output", ["o.csv", "o.parquet", "o.npy"])
def test_a_late_failure_leaves_the_old_output(output, cli, frame):
    Path("in.csv").write_text("a,b,c\n" + "1,2,3\n" * 300_000 + "1,2,x\n")
    Path(output).write_text("old")
    before = set(os.listdir())
    cli(f"predict m in.csv -o {output}", fails="row 300002, column 'c'")
    assert (Path(output).read_text(), set(os.listdir())) == ("old", before)


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.slow
def test_an_interrupt_leaves_the_old_output(stop, cli, frame):
    Path("in.csv").write_text("a,b,c\n" + "1,2,3\n" * 8_000_000)
    Path("o.csv").write_text("old")
    before = set(os.listdir())
    command = [sys.executable, "-m", "fastml", "predict", "m", "in.csv", "-o", "o.csv"]
    with subprocess.Popen(
        command,
        env=environment(),
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as child:
        while child.poll() is None and not any(f.stat().st_size for f in Path().glob(".*.partial")):
            time.sleep(0.01)
        child.send_signal(stop)
        assert (child.stderr.read(), child.wait()) == ("fastml: interrupted.\n", 130)
    assert (Path("o.csv").read_text(), set(os.listdir())) == ("old", before)


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
@pytest.mark.slow
def test_no_interrupt_is_lost_while_lines_are_split():
    code = r"""
        import _thread, os, signal, time
        from fastml._tables.splitting import split_rows

        def interrupt(delay):
            time.sleep(delay)
            os.kill(os.getpid(), signal.SIGINT)

        signal.signal(signal.SIGINT, signal.default_int_handler)
        for lines in ("1,2,3\n" * 20_000, "1,2,3\n1,2\n" * 2000):
            split_rows(lines, ",", 3)
            for attempt in range(100):
                try:
                    _thread.start_new_thread(interrupt, (attempt / 10_000,))
                    for _ in range(5000):
                        split_rows(lines, ",", 3)
                except KeyboardInterrupt:
                    continue
                raise AssertionError("Ctrl-C was lost")
    """
    run_code(code)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("predict m t.csv -o ./t.csv", "is the input"),
        ("fit t.csv --target y --model knn -o t.csv", "is the input"),
        ("fit m --target y --model knn -o t.csv", "t.csv exists, and is not a model"),
        ("predict m absent.csv", "absent.csv: No such file"),
        ("predict m t.csv -o absent/o.csv", "absent/o.csv: No such file"),
        ("predict t.csv t.csv", "not a fastml model"),
        ("predict m m", "Cannot tell the format"),
        ("predict m t.csv -o o.xlsx", "Cannot tell the format"),
        ("predict m t.csv -o o.npy --keep a", "--keep"),
        ("predict m t.csv --encoding nonsense", "nonsense"),
        ("fit t.csv --target z --model knn -o m", "no column 'z'"),
        ("fit t.csv --target a --model knn -o m", "knn-regressor"),
        ("fit t.csv --target y --model knn -k 81 -o m", "only 80 rows"),
        ("fit t.csv --target y --model knn -k 0 -o m", "at least 1"),
        ("fit t.csv --target y --model knn --rounds 3 -o m", "does not apply"),
        ("fit t.csv --target y --model knn -p 1 --metric cosine -o m", "does not apply"),
        ("fit t.csv --target y --model knn --class-weight x=1 -o m", "The classes are"),
        ("fit t.csv --target y --model gradient --recall 0.9 -o m", "does not apply"),
        ("fit t.csv --target y --model knn -k auto --recall 0.9 -o m", "does not apply"),
        ("fit t.csv --target y --model knn --holdout 1 -o m", "between 0 and 1"),
        ("warmup everything", "The kinds of work are"),
        ("fit t.csv --target y --model knn --drop a b c -o m", "no column left"),
    ],
)
def test_errors(line, message, cli, frame):
    cli(line, fails=message)


def test_the_recall_reaches_the_saved_model(cli, frame):
    cli("fit t.csv --target y --model knn --recall 0.9 --no-standardize -o m")
    params = fastml.load("m").get_params()
    assert [value for name, value in params.items() if name.endswith("recall")] == [0.9]


@pytest.mark.parametrize(
    ("flags", "name"),
    [("knn-regressor -k 4 --standardize", "n_neighbors"), ("adaboost --rounds 4", "n_estimators")],
)
def test_bias_variance(flags, name, cli, frame):
    lines = cli(f"bias-variance t.csv --target y --model {flags} --plot curve.png").out.splitlines()
    assert [line.split()[0] for line in lines[1:6]] == [name, "1", "2", "3", "4"]
    assert Path("curve.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.slow
def test_demo_and_info(cli):
    lines = cli("demo").out.splitlines()
    assert len(lines) <= 24
    assert max(map(len, lines)) <= 100
    ours, theirs = (line.split()[3] for line in lines if line.startswith("kNN"))
    assert ours == theirs == "98.0%"
    table = [re.sub(r"\+/- \S+", "", line).split()[2:4] for line in lines if line[:1].isdigit()]
    bias, variance = np.diff(np.array(table, float), axis=0).T
    assert (np.sign(bias).tolist(), np.sign(variance).tolist()) == ([1] * 3, [-1] * 3)
    facts = cli("info").out
    assert all(
        word in facts
        for word in (fastml.__version__, "vector width", "threading layer", "cache folder")
    )
