"""Commands that cannot be carried out say why."""

import zipfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fastml

TABLE = "a,b,label\n" + "".join(f"{i},{i % 3},{'xy'[i % 2]}\n" for i in range(12))
FIT = "fit {} --target label --model knn -o fitted"


@pytest.fixture
def files(cli):
    Path("table.csv").write_text(TABLE)
    cli("fit table.csv --target label --model knn -o model")
    Path("empty_label.csv").write_text(TABLE + "1,1,\n")
    Path("wide.csv").write_bytes(TABLE.encode("utf-16-le"))
    Path("clash.csv").write_text(TABLE.replace("label", "prediction"))
    for name in ("cut.parquet", "cut.npy", "cut.xlsx"):
        Path(name).write_bytes(b"PAR1")
    np.save("cube.npy", np.zeros((2, 2, 2)))
    pq.write_table(pa.table({"a": [["x"]], "b": [1]}), "lists.parquet")
    pq.write_table(pa.table({"a": range(9999), "b": range(9999)}), "damaged.parquet")
    whole = Path("damaged.parquet").read_bytes()
    Path("damaged.parquet").write_bytes(whole[:4] + bytes(500) + whole[504:])
    with zipfile.ZipFile("two.csv.zip", "w") as archive:
        archive.writestr("one.csv", TABLE)
        archive.writestr("two.csv", TABLE)
    with zipfile.ZipFile("foreign", "w") as archive:
        archive.writestr("model.json", "[]")
    fastml.save(fastml.NearestNeighbors().fit(np.eye(2)), "search")
    fastml.save(fastml.KNeighborsClassifier(1).fit(np.eye(2), np.eye(2, dtype=int)), "outputs")
    np.save("rows.npy", np.eye(2))


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (FIT.format("table.csv") + " -p none", "above 0"),
        (FIT.format("table.csv") + " --delimiter ab", "one ASCII character"),
        (FIT.format("empty_label.csv"), "column 'label': the cell is empty"),
        (FIT.format("wide.csv"), "--encoding"),
        (FIT.format("two.csv.zip"), "2 files, not one"),
        ("predict model cut.parquet", "not a whole Parquet file"),
        ("predict model damaged.parquet", "damaged after row 0"),
        ("predict model lists.parquet", "not a type of number"),
        ("fit lists.parquet --target b --model knn -o fitted", "Pass --drop=a"),
        ("score outputs rows.npy --target 0", "one output"),
        ("predict model cut.npy", "not a whole npy file"),
        ("predict model cut.xlsx", "not a whole workbook"),
        ("score search rows.npy", "gives no predictions"),
        ("score outputs rows.npy", "Pass --target"),
        (FIT.format("table.csv") + " --metric haversine --drop a", "two columns of numbers"),
        ("predict model cube.npy", "2D array"),
        ("predict model clash.csv --keep prediction", "Cannot keep"),
        ("predict foreign table.csv", "not a fastml model"),
        ("predict search rows.npy", "gives no predictions"),
        ("predict outputs rows.npy --proba", "one output"),
        ("bias-variance table.csv --target label --model knn --plot x.gif", "Use .png"),
    ],
)
@pytest.mark.usefixtures("files")
def test_refusals(command, message, cli):
    cli(command, fails=message)


def test_labels_that_differ_only_in_case_get_a_warning(cli):
    Path("table.tsv").write_text((TABLE + "1,1,X\n").replace(",", "\t"))
    assert "different classes" in cli(FIT.format("table.tsv") + " --delimiter tab").err


def test_one_column_cannot_stand_for_two(cli):
    fastml.save(fastml.KNeighborsRegressor(1).fit(pa.table({"a": [1], "A": [2]}), [0]), "model")
    Path("table.csv").write_text("a,b\n1,2\n")
    cli("predict model table.csv", fails="only one column for")
