"""Growth, memory, start-up and overheads, each against a stated limit."""

import sys
import tempfile
from functools import partial

import dask.array as da
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from distributed import Client, LocalCluster
from pyarrow import csv
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fastml
from benchmarks.measuring import (
    busy_cores,
    first_prediction,
    import_scikit_learn,
    memory,
    ratio_to,
    seconds,
)
from benchmarks.workloads import classification, gauss, labelled, rows_of, uniform
from fastml import distributed
from fastml._cli import main
from tests.processes import run, run_code


def whole(n_rows):
    """Stand in for `size` where a limit is a ratio that only holds at full size."""
    return n_rows


def searching(rows, queries, **params):
    return partial(fastml.NearestNeighbors(n_neighbors=10, **params).fit(rows).kneighbors, queries)


def boosting(X, y, **params):
    return partial(fastml.AdaBoostClassifier(**params).fit, X, y)


def test_float64(limit, benchmark, size):
    single, double = (searching(*gauss(100_000, 128, 1000, t)(size)) for t in (np.float32, float))
    limit(
        "float64 time over float32 time, gauss 100k x 128",
        ratio_to(single, double, benchmark, 7),
        1.2,
    )


@pytest.mark.parametrize(
    ("name", "make"),
    [
        ("gauss x 32", partial(gauss, n_features=32, n_queries=2000)),
        ("uniform x 3", partial(uniform, n_features=3, n_queries=100_000)),
    ],
)
def test_growth_of_search(name, make, limit, benchmark, size):
    small, large = (searching(*make(n)(size)) for n in (100_000, 10**6))
    limit(f"time for 1M rows over 100k: search, {name}", ratio_to(small, large, benchmark, 3), 13)


def test_growth_of_boosting(limit, benchmark, size):
    X, y, _, _ = classification(size(10**6))
    small, large = (boosting(X[:n], y[:n], n_jobs=1) for n in (len(y) // 10, len(y)))
    limit("time for 1M rows over 100k: fit 50 stumps", ratio_to(small, large, benchmark, 2), 13)


def test_a_curve_over_k(limit, benchmark, size):
    data = labelled("letter", size)
    study = partial(fastml.BiasVariance, fastml.KNeighborsClassifier(50))
    one = partial(study().fit, *data)
    curve = partial(study(param_name="n_neighbors", param_range=range(1, 51)).fit, *data)
    limit("bias-variance over k = 1..50, over k=50 alone", ratio_to(one, curve, benchmark, 3), 3)


def test_a_curve_behind_a_scaler(limit, benchmark, size):
    model = make_pipeline(StandardScaler(), fastml.KNeighborsClassifier(50))
    study, data = partial(fastml.BiasVariance, model, n_rounds=20), labelled("letter", size)
    curve = study(param_name="kneighborsclassifier__n_neighbors", param_range=range(1, 51))
    ratio = ratio_to(partial(study().fit, *data), partial(curve.fit, *data), benchmark, 3)
    limit("the same behind a scaler", ratio, 3)


def test_memory_of_prediction(memory_limit, benchmark, size):
    rows, queries = uniform(100_000, 3, 3 * 10**6)(size)
    model = fastml.KNeighborsRegressor(10).fit(rows, rows[:, 0])
    kept, peak = benchmark.pedantic(memory, [partial(model.predict, queries)])
    memory_limit("MB beyond input and output, 3M predictions", (peak - kept) / 1e6, 100)


@pytest.mark.parametrize("name", ["2,000 queries", "the rows themselves"])
def test_memory_of_a_wide_search(name, memory_limit, benchmark, size):
    rows, queries = rows_of("glosses")(size)
    model = fastml.NearestNeighbors(n_neighbors=15).fit(rows).prepare()
    search = partial(model.kneighbors, queries if name[0] == "2" else None)
    kept, peak = benchmark.pedantic(memory, [search])
    memory_limit(f"MB beyond input and output, glosses, {name}", (peak - kept) / 1e6, 100)


@pytest.mark.parametrize("method", ["radius_neighbors", "radius_neighbors_graph"])
def test_memory_of_a_radius_search(method, memory_limit, benchmark):
    rows, queries = uniform(100_000, 3, 800)(whole)
    search = getattr(fastml.NearestNeighbors(radius=0.5).fit(rows), method)
    kept, peak = benchmark.pedantic(memory, [partial(search, queries)])
    memory_limit(f"peak over output: {method}, 22M rows found", peak / kept, 1.3)


@pytest.mark.parametrize(
    ("name", "params", "most"),
    [
        ("glosses", {}, 1.5),
        ("glosses", {"metric": "cosine", "copy": False}, 0.5),
        ("fashion_mnist", {}, 1.5),
        ("fashion_mnist", {"copy": False}, 0.5),
        ("fashion_mnist", {"p": 1}, 2.5),
        ("geonames", {}, 2.5),
    ],
    ids=str,
)
def test_memory_of_a_neighbor_model(name, params, most, memory_limit, benchmark):
    X, y, X_test, _ = labelled(name, whole)

    def used_model():
        model = fastml.KNeighborsClassifier(**params).fit(X, y).prepare()
        model.predict(X_test[:200])
        return model

    kept, _ = benchmark.pedantic(memory, [used_model])
    title = ", ".join([name, *(f"{key}={value}" for key, value in params.items())])
    allowed = most + 32 * len(X) / X.nbytes  # with 32 bytes a row to spare
    memory_limit(f"model over training set: {title}", kept / X.nbytes, allowed)


@pytest.mark.parametrize(
    ("kind", "depth"), [("AdaBoost", 1), ("AdaBoost", 6), ("GradientBoosting", 8)]
)
def test_memory_of_boosting(kind, depth, memory_limit, benchmark):
    X, y, _, _ = classification(100_000)
    model = getattr(fastml, f"{kind}Classifier")(max_depth=depth, n_estimators=10)
    _, peak = benchmark.pedantic(memory, [partial(model.fit, X, y)])
    memory_limit(f"peak of fitting {kind} of depth {depth}, over the size of X", peak / X.nbytes, 4)


def test_memory_of_bits(memory_limit, benchmark):
    bits = labelled("fashion_mnist", whole, np.uint8)[0] > 60
    index = partial(fastml.kernels.Index, bits, "hamming", copy=False)
    kept, _ = benchmark.pedantic(memory, [lambda: (made := index(), made.kneighbors(bits[:9], 1))])
    memory_limit("bytes for each borrowed cell of 0 or 1", kept / bits.size, 0.3)


def test_warm_start(limit, benchmark):
    ratio = ratio_to(import_scikit_learn, first_prediction, benchmark, 3)
    limit("first prediction over importing sklearn.neighbors: warm cache", ratio, 2)


def test_cold_start(limit, benchmark, tmp_path):
    if not benchmark.enabled:
        pytest.skip("compiling cannot be made small")

    def cold():
        first_prediction(NUMBA_CACHE_DIR=tempfile.mkdtemp(dir=tmp_path))

    ratio = ratio_to(import_scikit_learn, cold, benchmark, 2)
    limit("first prediction over importing sklearn.neighbors: empty cache", ratio, 6)


@pytest.mark.parametrize("command", ["demo", "warmup"])
def test_a_command_on_an_empty_cache(command, limit, benchmark, tmp_path):
    if not benchmark.enabled:
        pytest.skip("compiling cannot be made small")
    work = partial(run, "-m", "fastml", command, NUMBA_CACHE_DIR=str(tmp_path))
    limit(f"seconds for fastml {command}: empty cache", benchmark.pedantic(seconds, [work]))


@pytest.mark.parametrize(
    "name", ["fit 100 stumps", "fit 50 regression trees", "300 small searches"]
)
def test_a_busy_machine(name, limit, benchmark, size):
    X, y, _, _ = classification(size(100_000))

    def make(n_jobs):
        if name.endswith("stumps"):
            return boosting(X, y, n_estimators=100, n_jobs=n_jobs)
        if name.endswith("trees"):
            return partial(fastml.AdaBoostRegressor(random_state=0, n_jobs=n_jobs).fit, X, X[:, 0])
        search = searching(X[:5000], X[:100], n_jobs=n_jobs)
        return lambda: [search() for _ in range(300)]

    with busy_cores():
        ratio = ratio_to(make(1), make(None), benchmark, 3)
    limit(f"default threads over one, every core busy: {name}", ratio, 1.3)


@pytest.fixture(scope="module")
def files(tmp_path_factory, size):
    """A folder with 10 million rows as Parquet, and a model for them."""
    folder, rng = tmp_path_factory.mktemp("files"), np.random.default_rng(0)
    table = pa.table({name: rng.random(size(10**7), np.float32) for name in "abcdefgh"})
    pq.write_table(table, folder / "in.parquet")
    y = np.asarray(table[:2000]).sum(axis=1) > 4
    fastml.save(fastml.AdaBoostClassifier(n_estimators=200).fit(table[:2000], y), folder / "model")
    return folder


def predict_command(folder):
    return [
        "predict",
        str(folder / "model"),
        str(folder / "in.parquet"),
        "-o",
        str(folder / "out.parquet"),
    ]


def test_streaming_speed(files, limit, benchmark):
    model = fastml.load(files / "model")

    def in_memory():
        return model.predict(pq.read_table(files / "in.parquet"))

    ratio = ratio_to(in_memory, partial(main, predict_command(files)), benchmark, 3)
    limit("fastml predict over reading Parquet and predicting, 10M x 8", ratio, 1.3)
    np.testing.assert_array_equal(pq.read_table(files / "out.parquet")["prediction"], in_memory())


def with_categories(folder, n_rows):
    """Write a CSV file with text and missing values, and give the command that predicts it."""
    table = pq.read_table(folder / "in.parquet")[:n_rows]
    codes = np.arange(len(table)) % 7
    table = table.append_column("kind", pa.array([*"uvwxyz", None]).take(codes))
    data, model = str(folder / "in.csv"), str(folder / "categories")
    csv.write_csv(table[:2000].append_column("y", pa.array(codes[:2000] % 2)), data)
    assert main(["fit", data, "--target", "y", "--model", "adaboost", "-o", model]) == 0
    csv.write_csv(table, data)
    return ["predict", model, data, "-o", str(folder / "out.csv")]


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("name", ["10M x 8", "5M x 9 as CSV with categories"])
def test_streaming_memory(name, files, memory_limit, benchmark):
    command = with_categories(files, 5 * 10**6) if "CSV" in name else predict_command(files)
    code = f"""
        from fastml._cli import main
        assert main({command!r}) == 0
        print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
    """
    memory_limit(
        f"MB in the whole fastml predict process, {name}",
        int(benchmark.pedantic(run_code, [code])) / 1000,
        500,
    )


@pytest.mark.filterwarnings("ignore:Sending large graph")
@pytest.mark.parametrize("name", ["predict", "sharded"])
def test_dask_overhead(name, limit, benchmark, size):
    rows, queries = gauss(100_000, 32, 20_000)(size)
    local = fastml.KNeighborsRegressor(n_jobs=2).fit(rows, rows[:, 0])
    with (
        LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
        ) as cluster,
        Client(cluster),
    ):
        lazy = da.from_array(queries, (len(queries) // 8, -1)).persist()
        predict = partial(distributed.predict, local)
        if name == "sharded":
            shards = da.from_array(rows, (len(rows) // 2, -1))
            predict = distributed.ShardedKNeighborsRegressor().fit(shards, rows[:, 0]).predict
        ratio = ratio_to(
            partial(local.predict, queries), lambda: predict(lazy).compute(), benchmark, 3
        )
        np.testing.assert_array_equal(predict(lazy).compute(), local.predict(queries))
    limit(f"two Dask workers over two local threads: {name}, 100k x 32, 20k queries", ratio)
