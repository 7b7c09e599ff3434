"""Files as people save them."""

import bz2
import gzip
import lzma
import os
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from fastml._tables import delimited
from tests.cli.helpers import predicted

ROWS = [(i, i * 7 % 11 - 2.5, i * 5 % 13 / 4, ["007", "7", "é"][i % 3]) for i in range(20)]
CLEAN = "id,a,b,label\n" + "".join(",".join(map(str, row)) + "\n" for row in ROWS)
FIT = "--target label --drop id --model knn -k 3 --standardize -o"


def each_line(change):
    return "".join(change(line) + "\n" for line in CLEAN.splitlines())


VARIANTS = {
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas in tabs": each_line(
        lambda s: '"' + s.replace(",", '"\t"').replace(".", ",") + '"'
    ),
    "tabs": CLEAN.replace(",", "\t"),
    "byte-order mark": "\ufeff" + CLEAN,
    "Windows line ends": CLEAN.replace("\n", "\r\n"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "empty rows": "\n" + each_line(lambda s: s + "\n\n,,,\n  "),
    "title": "Label, a survey\nexported today,,,\n\n" + CLEAN,
    "separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "case and spaces": CLEAN.replace("id,a,b,label", " ID , A,B ,Label"),
    "spaces and quotes": each_line(lambda s: '"' + s.replace(",", '", "') + '"'),
    "trailing separators": each_line(lambda s: s + ","),
    "trailing separators below the header": each_line(lambda s: s + ",").replace("label,", "label"),
    "unnamed index": each_line(lambda s: ("," if s[0] == "i" else "9,") + s),
    "no final newline": CLEAN.rstrip(),
    "spaces and decimal commas": CLEAN.replace(",", " ").replace(".", ","),
    "a repeated header": CLEAN.replace("\n7,", "\nSecond part\nid,a,b,label\n7,"),
    "a row of totals": CLEAN + "Total,,29.5,\n",
    "unnamed totals": CLEAN + f",{sum(r[1] for r in ROWS)},{sum(r[2] for r in ROWS)},\n",
    "minus signs": CLEAN.replace("-", "\u2212"),
}


@pytest.fixture
def same_as_clean(cli):
    Path("clean.csv").write_text(CLEAN, "utf-8")
    cli(f"fit clean.csv {FIT} clean.fastml")
    expected = cli("predict clean.fastml clean.csv --proba").out

    def check(name, *flags):
        cli(f"fit {name} {FIT} other.fastml", *flags)
        assert cli("predict other.fastml clean.csv --proba").out == expected
        assert cli(f"predict other.fastml {name} --proba", *flags).out == expected
        assert cli(f"predict clean.fastml {name} --proba", *flags).out == expected

    return check


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("block", [100, 10**6])
def test_text_variants(variant, block, same_as_clean, monkeypatch):
    monkeypatch.setattr(delimited, "MAX_ROW_LENGTH", block)
    Path("variant.csv").write_bytes(VARIANTS[variant].encode())
    same_as_clean("variant.csv")


@pytest.mark.parametrize(("suffix", "codec"), [("gz", gzip), ("BZ2", bz2), ("xz", lzma)])
def test_compression(suffix, codec, same_as_clean, cli):
    packed = codec.compress(CLEAN.encode())
    Path(f"t.csv.{suffix}").write_bytes(packed)
    same_as_clean(f"t.csv.{suffix}")
    Path(f"t.csv.{suffix}").write_bytes(packed[:-20])
    cli(f"predict clean.fastml t.csv.{suffix}", fails="Cannot read")


def test_other_formats(same_as_clean):
    frame = pd.DataFrame(ROWS, np.arange(20)[::-1] ** 2, ["id", "a", "b", "label"])
    frame.astype({"label": "category"}).to_parquet("t.parquet")
    frame.to_csv("t.csv.zip")
    Path("t.csv.zst").write_bytes(pa.compress(CLEAN.encode(), "zstd", asbytes=True))
    with pd.ExcelWriter("t.xlsx") as book:
        frame.to_excel(book, sheet_name="data", startrow=2, index=False)
        frame[:1].to_excel(book, sheet_name="notes")
    with zipfile.ZipFile("folder.csv.zip", "w") as archive:
        archive.mkdir("data")
        archive.writestr("data/t.csv", CLEAN)
    for name in ("t.parquet", "t.csv.zip", "t.csv.zst", "t.xlsx", "folder.csv.zip"):
        same_as_clean(name)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_other_encodings_name_the_flag(encoding, same_as_clean, cli):
    Path("t.csv").write_bytes(CLEAN.encode(encoding))
    cli("predict clean.fastml t.csv", fails="--encoding")
    same_as_clean("t.csv", "--encoding", encoding)


def test_a_model_keeps_nothing_of_how_its_file_was_written(cli):
    Path("t.txt").write_bytes("café:1\nthé:2\n".encode("latin-1"))
    cli("fit t.txt --target 1 --model knn -k 1 --encoding latin-1 --delimiter : --no-header -o m")
    Path("in.csv").write_text("thé,2\ncafé,1\n", "utf-8")
    assert predicted(cli("predict m in.csv --no-header")) == ["2", "1"]
    cli("predict m t.txt", fails="--encoding")


@pytest.fixture
def pipe_in(monkeypatch):
    """Make standard input a real pipe, which cannot seek, with some text in it."""
    pipes = []

    def fill(text):
        read_end, write_end = os.pipe()
        os.write(write_end, text.encode())
        os.close(write_end)
        pipes.append(os.fdopen(read_end))
        monkeypatch.setattr(sys, "stdin", pipes[-1])

    yield fill
    for pipe in pipes:
        pipe.close()


def test_a_dash_reads_standard_input(cli, pipe_in):
    Path("t.csv").write_text(CLEAN, "utf-8")
    pipe_in(VARIANTS["decimal commas"])
    cli(f"fit - {FIT} m")
    expected = cli("predict m t.csv").out
    pipe_in(CLEAN)
    assert cli("predict m -").out == expected
    pipe_in(CLEAN)
    Path("o.csv").touch()
    cli("predict m - -o o.csv")
    assert Path("o.csv").read_text("utf-8") == expected
    pipe_in("a,b\n1,x\n")
    cli("predict m -", fails="standard input, row 2, column 'b'")


def test_the_output_may_not_be_the_file_behind_standard_input(cli, monkeypatch):
    Path("t.csv").write_text(CLEAN, "utf-8")
    cli(f"fit t.csv {FIT} m")
    with open("t.csv") as file:
        monkeypatch.setattr(sys, "stdin", file)
        cli("predict m - -o t.csv", fails="is standard input")


@pytest.mark.parametrize("block_size", range(40, 60))
@pytest.mark.parametrize("note", ["plain", '5" disk', '"ends a line\n"'])
def test_quoted_lines_across_blocks(block_size, note, read_x, monkeypatch):
    monkeypatch.setattr(delimited, "MAX_ROW_LENGTH", block_size)
    assert read_x("x,note\n" + f'1.5,"one\n9,two\nthree"\n1,{note}\n' * 30) == ["1.5", "1"] * 30


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("x,z\n", "no rows"),
        ("w,z\n1,2\n", "no column 'x'"),
        ("x:z\n1:2\n", "--delimiter"),
        ("x,x\n1,2\n", "several columns"),
        ("Title\n\nx,z\n1,a\n\nabc,b\n", "in.csv, row 6, column 'x': 'abc'"),
        ("x,z\n,a\n", "row 2, column 'x': the cell is empty"),
        ("x,z\n1e999,a\n", "not a finite number"),
        ("x,z\n1,a\n1,5,a\n", "row 3: it has 3 cell"),
        ("x,z\n1,a\n1\n", "row 3: it has 1 cell"),
        ('x,z\n1,a\n1,"open\n1,a\n', "row 3: a quote is never closed"),
        ('x,z\n1,a\n1,"open', "row 3: a quote is never closed"),
        ("x,z\n1," + "a" * 1_000_001 + "\n", "longer than the limit"),
        ("x" + ",z" * 20_000 + "\n", "limit of 20,000 columns"),
    ],
    ids=lambda text: text[:25],
)
def test_faults_are_named(text, message, read_x):
    read_x(text, fails=message)
