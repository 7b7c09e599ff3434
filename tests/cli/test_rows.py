"""Every row of data gets a prediction, and whatever is left out is reported."""

import csv
import errno
import io
import sys
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np
import pytest

import fastml
from fastml._cli import main, service
from fastml._tables import delimited

ROWS = [(i * 7 % 11 + 0.5, i * 5 % 13 + 0.25, i + 0.75, "ab"[i // 10]) for i in range(20)]
BODY = "".join(",".join(map(str, row)) + "\n" for row in ROWS)
FEATURES = "".join(",".join(map(str, row[:3])) + "\n" for row in ROWS)
LABELS = [row[3] for row in ROWS]


@pytest.fixture
def predict(cli):
    Path("t.csv").write_text("p,q,r,y\n" + BODY)
    cli("fit t.csv --target y --model adaboost -o m")

    def run(text, *flags, name="in.csv", fails=None):
        Path(name).write_text(text)
        outcome = cli(f"predict m {name}", *flags, fails=fails)
        return outcome.out.split()[1:], outcome.err

    return run


@pytest.mark.parametrize(
    "first", ["?,1,2", "nan,-nan,2", "1,2,3,", ",,2", "NA,NA,NA", "1,,", "true,0,1"]
)
def test_a_first_row_like_the_others_is_data(first, predict):
    labels, warnings = predict(f"{first}\n{FEATURES}")
    assert (len(labels), labels[1:], warnings) == (21, LABELS, "")


@pytest.mark.parametrize("header", ["0,1,2", ",0,1,2"])
def test_columns_that_pandas_numbered(header, predict):
    fastml.save(fastml.AdaBoostClassifier().fit([row[:3] for row in ROWS], LABELS), "m")
    body = FEATURES if header[0] == "0" else "".join(f"9,{r}\n" for r in FEATURES.split())
    labels, warnings = predict(f"{header}\n{body}")
    assert labels == LABELS
    assert "as the header: row 1" in warnings


@pytest.mark.parametrize("text", ["1.5,oops,3\n" + FEATURES, "0,1,2\n2,1,0\n0,2,2\n"])
def test_an_unclear_first_row_is_settled_by_a_flag(text, predict):
    predict(text, fails="--header or --no-header")
    assert len(predict(text, "--no-header", "--on-bad-row", "null")[0]) == text.count("\n")
    predict(text, "--header", fails="no column 'p'")


def test_text_labels_without_a_header(cli):
    Path("t.data").write_text(BODY)
    assert "on 20 rows" in cli("fit t.data --target 3 --model knn -k 1 -o m").out
    assert cli("predict m t.data --drop 3").out.split()[1:] == LABELS
    cli("fit t.data --target a --model knn -o m", fails="named by position")
    Path("words.data").write_text("x,s,e\nx,y,p\nb,s,e\nb,y,p\n" * 2)
    assert "on 8 rows" in cli("fit words.data --target 2 --model knn -o m").out


@pytest.mark.parametrize("header", ["2019,2020,2021,y", "0,1,2,y", "NA,None,r,y"])
def test_headers_that_look_like_cells(header, cli):
    Path("t.csv").write_text(f"{header}\n{BODY}")
    assert "on 20 rows" in cli("fit t.csv --target y --model knn -k 1 -o m").out
    Path("in.csv").write_text(f"{header[:-2]}\n{FEATURES}")
    assert cli("predict m in.csv").out.split()[1:] == LABELS


def test_what_is_skipped_is_reported(predict):
    labels, warnings = predict("Survey\n,p,q,r,note\n0,1,2,3,x\n,,,,\n\n1,1,2,3,y\n")
    assert len(labels) == 2
    for phrase in (
        "above the table: row 1.",
        "as empty: rows 4, 5.",
        "does not take: 'note'",
        "position 0",
    ):
        assert phrase in warnings


def test_a_full_column_with_no_name_is_a_feature(cli):
    Path("t.csv").write_text("p,y,\n" + "".join(f"1,{i % 2},{i % 2}\n" for i in range(8)))
    assert "Numbers (2): 'p', '2'" in cli("fit t.csv --target y --model knn -o m").out


@pytest.mark.parametrize(
    ("text", "flags"),
    [
        ("p q r\n" + FEATURES.replace(",", " "), []),
        ("  p   q\tr \n" + FEATURES.replace(",", "   ").replace("\n", " \n "), []),
        ("  p   q r\n" + FEATURES.replace(",", "  "), ["--delimiter", " "]),
        (
            "p q r z\n" + FEATURES.replace(",", " ").replace("\n", ' "a  b"\n'),
            ["--delimiter", "spaces"],
        ),
        ('"p","q","r"\n' + "".join(f'"{i}",{r}\n' for i, r in enumerate(FEATURES.split())), []),
    ],
    ids=["spaces", "aligned", "stated", "quoted", "R"],
)
def test_layouts(text, flags, predict):
    assert predict(text, *flags, name="in.dat")[0] == LABELS


def test_single_spaces_keep_their_empty_cells_under_any_extension(predict):
    assert len(predict("p q r\n1  3\n 2 3\n1 2 3\n", "--delimiter", " ", name="in.log")[0]) == 3


@pytest.mark.parametrize("seed", range(12))
def test_cells_do_not_depend_on_other_rows_or_on_blocks(seed, cli, predict, monkeypatch):
    rng = np.random.default_rng(seed)
    text = io.StringIO()
    notes = ["".join(rng.choice([*'ab ,;"\n', "\r\n"], rng.integers(6))) for _ in ROWS]
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["note", *"pqr"])
    for note, row in zip(notes, ROWS, strict=True):
        writer.writerow([note, *row[:3], *[""] * rng.integers(3)])
    Path("in.csv").write_bytes(text.getvalue().encode())
    monkeypatch.setattr(delimited, "MAX_ROW_LENGTH", int(rng.integers(120, 300)))
    rows = list(csv.reader(io.StringIO(cli("predict m in.csv --keep note").out, newline="")))
    assert rows[1:] == [list(pair) for pair in zip(notes, LABELS, strict=True)]


def test_a_model_that_would_not_load_is_not_saved(cli):
    Path("t.csv").write_text("x,y\n1e200,a\n-1e200,b\n")
    cli("fit t.csv --target y --model knn -k 1 -o m")
    old = Path("m").read_bytes()
    cli("fit t.csv --target y --model knn -k 1 --standardize -o m", fails="Cannot save")
    assert Path("m").read_bytes() == old


def test_an_output_that_cannot_be_replaced_is_kept(predict, monkeypatch):
    def refuse(*_):
        raise PermissionError(13, "Permission denied")

    monkeypatch.setattr(Path, "replace", refuse)
    message = predict(FEATURES, "-o", "o.csv", fails="open in another program")[1]
    assert Path(message.split("kept as ")[1].strip()).read_text().split()[1:] == LABELS


@pytest.mark.parametrize(("platform", "code"), [("linux", errno.EPIPE), ("win32", errno.EINVAL)])
def test_a_closed_pipe_is_a_quiet_exit(platform, code, monkeypatch, tmp_path, capsys):
    def write(_):
        raise OSError(code, "closed")

    monkeypatch.setattr(service, "info", write)
    monkeypatch.setattr(sys, "platform", platform)
    with (tmp_path / "out").open("w") as file, redirect_stdout(file):
        assert main(["info"]) == 141
    assert capsys.readouterr().err == ""
