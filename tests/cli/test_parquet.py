"""Parquet files and folders, as different libraries write them."""

import uuid
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal
from sklearn.datasets import load_iris

import fastml
from tests.cli.helpers import has_training_rows, printed_score

IRIS = load_iris(as_frame=True).frame.set_axis([*"abcdy"], axis=1)
FIT_FOLDER = "fit t --target y --model knn -k 1 --no-standardize -o m"


def write_row(path, x):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table({"x": [x], "y": ["a"]}), path)


def test_every_data_file_of_a_folder_is_read(cli):
    for x, name in enumerate(["a.parquet", "_b.parquet", ".c.parquet", "_more/d.pq", "000000_0"]):
        write_row(f"t/{name}", x)
    write_row("t/_metadata", 99)
    for name in ("_SUCCESS", ".a.parquet.crc", "._a.parquet"):
        Path("t", name).write_text("no data")
    assert cli(FIT_FOLDER).err == ""
    assert has_training_rows(0, 1, 2, 3, 4)


def test_a_partition_key_may_start_with_an_underscore(cli):
    write_row("t/_src=7/a.parquet", 1)
    write_row("t/_src=8/a.parquet", 2)
    cli(FIT_FOLDER)
    assert has_training_rows([1, 7], [2, 8])


def test_the_files_of_an_unfinished_job_are_named_and_not_read(cli):
    write_row("t/a.parquet", 1)
    write_row("t/_temporary/b.parquet", 2)
    assert "did not read '_temporary" in cli(FIT_FOLDER).err
    assert has_training_rows(1)


def test_a_folder_without_a_table_is_refused(cli):
    Path("t").mkdir()
    cli(FIT_FOLDER, fails="holds no Parquet files")
    write_row("t/a.parquet", 1)
    write_row("t/b.parquet", "text")
    cli(FIT_FOLDER, fails="disagree about their columns")
    Path("t/b.parquet").write_text("notes")
    cli(FIT_FOLDER, fails="b.parquet is not a whole Parquet file")


def test_parquet_decimals_and_uuids(cli):
    ids = [uuid.UUID(int=i) for i in range(200)]
    columns = {"x": [Decimal(i) / 100 for i in range(200)], "y": range(200)}
    table = pa.table({**columns, "id": pa.array([each.bytes for each in ids], pa.uuid())})
    pq.write_table(table, "t.parquet")
    cli("fit t.parquet --target y --drop id --model knn-regressor -k 1 -o m")
    assert not fastml.load("m").kneighbors(pa.table({"x": np.arange(200) / 100}))[0].any()
    assert cli("predict m t.parquet --keep id").out.split()[2] == f"{ids[1]},1"


def test_a_parquet_folder_of_embeddings(cli, rng):
    X = rng.random((24, 5), np.float32)
    y = np.arange(24) // 12
    for part in range(12):
        folder = Path(f"t/y={part // 6}")
        folder.mkdir(parents=True, exist_ok=True)
        rows = slice(2 * part, 2 * part + 2)
        pq.write_table(
            pa.table({"id": range(24)[rows], "e": list(X[rows])}), folder / f"part-{part}.parquet"
        )
    Path("t/_SUCCESS").touch()
    assert "Numbers (5): 'e[0]'" in cli("fit t --target y --drop id --model knn -k 3 -o m").out
    cli("predict m t --keep id e -o o.parquet")
    result = pd.read_parquet("o.parquet")
    model = fastml.KNeighborsClassifier(3).fit(X, y)
    assert_array_equal(result[["id", "prediction"]].T, [range(24), model.predict(X)])
    cli("predict m t -o t/o.parquet", fails="inside the input")
    fastml.save(model, "m")
    pq.write_table(pa.table({"e": [None, X[0], X[1, :3], X[23]]}), "ragged.parquet")
    assert cli("predict m ragged.parquet --on-bad-row null").out.split()[1:] == [
        '""',
        str(model.predict(X)[0]),
        '""',
        str(model.predict(X)[23]),
    ]
    pq.write_table(pa.table({"e": [X[0], X[1, :3]]}), "ragged.parquet")
    cli("predict m ragged.parquet", fails="row 2: 'e' has 3 items, but the first list has 5")
    pq.write_table(pa.table({"id": [0]}), "t/y=1/other.parquet")
    cli("predict m t --drop id y", fails="other.parquet has no column 'e'")


def test_indices_and_partitions_of_other_writers(cli):
    IRIS.rename_axis("__null_dask_index__").to_parquet("dask.parquet", index=True)
    assert "Numbers (4)" in cli("fit dask.parquet --target y --model knn -k 1 -o m").out
    table = pl.from_pandas(IRIS).with_columns(zip=pl.lit("02134"))
    table.write_parquet("polars", partition_by=["zip", "y"])
    table.to_pandas().to_parquet("arrow", partition_cols=["zip", "y"])
    for folder in ("polars", "arrow"):
        assert printed_score(cli(f"score m {folder}").out) == 1
        assert cli(f"predict m {folder} --keep zip").out.split()[1] == "02134,0"


@pytest.mark.parametrize(
    "labels", [[Decimal(1), Decimal(10)], pd.to_datetime(["2020-01-01", "2021-06-01"], utc=True)]
)
def test_typed_labels_from_a_folder(labels, cli):
    Path("t").mkdir()
    for part, label in enumerate(labels):
        pq.write_table(pa.table({"x": [part + 0.5] * 9, "y": [label] * 9}), f"t/{part}.parquet")
    cli("fit t --target y --model knn -o m")
    assert printed_score(cli("score m t").out) == 1
    cli("predict m t -o o.parquet")
    assert pd.read_parquet("o.parquet").prediction.value_counts().tolist() == [9, 9]


def test_typed_categories_of_digits_stay_categories_for_gradient_boosting(cli):
    codes = pd.Categorical(["10", "20", "30"] * 20)
    pd.DataFrame({"code": codes, "y": codes == "20"}).to_parquet("t.parquet")
    fit = "fit t.parquet --target y --model gradient --rounds 20 -o m"
    assert "Numbers (1): 'code'" in cli(fit, "--numbers", "code").out
    assert "Categories (1): 'code'" in cli(fit).out
    pd.DataFrame({"code": [20, 30]}).to_csv("in.csv", index=False)
    assert cli("predict m in.csv").out.lower().split() == ["prediction", "true", "false"]
