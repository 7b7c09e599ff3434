"""Dask prediction and the sharded estimators give the answers of a local model."""

import os
import pickle
import time

import dask
import dask.array as da
import dask.dataframe as dd
import joblib
import numpy as np
import pandas as pd
import psutil
import pytest
from distributed import Client, LocalCluster, as_completed, futures_of, get_task_stream
from numpy.testing import assert_array_equal
from scipy.sparse import csr_matrix
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder
from sklearn.tree import DecisionTreeClassifier

import fastml
from fastml import distributed
from fastml.kernels._runtime import thread_count

pytestmark = pytest.mark.slow

rng = np.random.default_rng(0)
X = rng.integers(3, size=(900, 4)).astype(float)
QUERIES = rng.integers(3, size=(200, 4)).astype(float)
y = np.array(["a", "b", "c"])[np.sort(rng.integers(3, size=900))]  # so a shard lacks classes


@pytest.fixture(scope="module")
def client():
    options = {
        "n_workers": 2,
        "threads_per_worker": 2,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with LocalCluster(**options) as cluster, Client(cluster) as client:
        yield client


class WorkerReporter(fastml.KNeighborsRegressor):
    """Predicts its process id, its own object id, and the number of threads that it may use."""

    def predict(self, X):
        return np.tile([os.getpid(), id(self), thread_count(None)], (len(X), 1))


@pytest.mark.parametrize(
    "model", [fastml.KNeighborsClassifier(), fastml.AdaBoostClassifier()], ids=str
)
def test_arrays_and_frames(client, model):
    lazy = da.from_array(QUERIES, ((70, 0, 130), (3, 1)))
    model.fit(X, y)
    assert_array_equal(distributed.predict(model, lazy).compute(), model.predict(QUERIES))
    assert_array_equal(
        distributed.predict_proba(model, lazy).compute(), model.predict_proba(QUERIES)
    )

    frame = pd.DataFrame(QUERIES, np.arange(200) * 2, list("abcd"))
    model.fit(pd.DataFrame(X, columns=frame.columns), y)
    labels = distributed.predict(model, dd.from_pandas(frame, 3)).compute()
    assert_array_equal(labels, model.predict(frame))
    assert_array_equal(labels.index, frame.index)
    assert_array_equal(
        distributed.predict_proba(model, dd.from_pandas(frame, 3))["b"].compute(),
        model.predict_proba(frame)[:, 1],
    )
    with pytest.raises(ValueError, match="feature names"):
        distributed.predict(model, dd.from_pandas(frame[list("dcba")], 3))


def test_each_worker_opens_the_model_once_and_uses_one_thread(client):
    with get_task_stream() as stream:
        lazy = distributed.predict(WorkerReporter().fit(X, X[:, 0]), da.from_array(QUERIES, (5, 4)))
    assert not stream.data
    answers = np.unique(lazy.compute(), axis=0)
    assert len(answers) == len(set(answers[:, 0]) - {os.getpid()})
    assert (answers[:, 2] == 1).all()


@pytest.mark.parametrize(
    "params",
    [{}, {"weights": "distance", "p": 1}, {"metric": "cosine", "n_neighbors": 90}],
    ids=str,
)
def test_shards_answer_as_one_machine(client, params):
    rows = da.from_array(X, ((2, 0, *[80] * 11, 18), 2))
    targets = rng.normal(size=(900, 2))
    sharded = distributed.ShardedKNeighborsClassifier(**params, tie_break="nearest").fit(
        rows, da.from_array(y, 500)
    )
    local = fastml.KNeighborsClassifier(**params, tie_break="nearest").fit(X, y)
    assert_array_equal(sharded.kneighbors(QUERIES), local.kneighbors(QUERIES))
    assert_array_equal(
        sharded.predict(da.from_array(QUERIES, (70, 4))).compute(), local.predict(QUERIES)
    )
    assert_array_equal(sharded.predict_proba(QUERIES), local.predict_proba(QUERIES))
    for ties, rounding in (("first", 0), ("share", 1e-14)):
        sharded = distributed.ShardedKNeighborsRegressor(**params, distance_ties=ties)
        local = fastml.KNeighborsRegressor(**params, distance_ties=ties)
        expected = local.fit(X, targets).predict(QUERIES)
        assert np.abs(sharded.fit(rows, targets).predict(QUERIES) - expected).max() <= rounding


def test_bad_input_to_shards(client):
    model = distributed.ShardedKNeighborsClassifier()
    with_nan = X.copy()
    with_nan[777, 2] = np.nan
    with pytest.raises(ValueError, match="row 777, column 2"):
        model.fit(da.from_array(with_nan, 100), y)
    with pytest.raises(ValueError, match="entry for each row"):
        model.fit(da.from_array(X, 100), y[1:])
    model.fit(da.from_array(X, 300), y)
    with pytest.raises(ValueError, match="n_samples_fit = 900"):
        model.kneighbors(QUERIES, 901)
    with pytest.raises(TypeError, match="cluster"):
        pickle.dumps(model)


@pytest.mark.parametrize(
    "model", [fastml.KNeighborsClassifier(), DecisionTreeClassifier()], ids=str
)
def test_bias_variance_under_joblibs_dask_backend(client, model):
    study = fastml.BiasVariance(model, n_rounds=8, random_state=0)
    expected = study.fit(X, y).per_point_
    with joblib.parallel_config(backend="dask"), get_task_stream() as stream:
        assert_array_equal(study.fit(X, y).per_point_, expected)
    assert stream.data


def slowly(block):
    time.sleep(0.3)
    return block


@pytest.mark.parametrize("is_sharded", [False, True])
def test_a_worker_is_killed_mid_job(client, is_sharded):
    client.wait_for_workers(2)
    local = fastml.KNeighborsClassifier().fit(X, y)
    queries = da.from_array(QUERIES, (5, 4)).map_blocks(slowly, meta=X[:0])
    if is_sharded:
        lazy = (
            distributed.ShardedKNeighborsClassifier().fit(da.from_array(X, 225), y).predict(queries)
        )
    else:
        lazy = distributed.predict(local, queries)
    worker_pid = next(iter(client.run(os.getpid).values()))
    running = lazy.persist()
    next(as_completed(futures_of(running)))
    assert not all(future.done() for future in futures_of(running))
    psutil.Process(worker_pid).kill()
    assert_array_equal(running.compute(), local.predict(QUERIES))


def test_tasks_on_local_threads():
    """With no cluster the tasks run in this process, where coverage sees them."""
    rows = da.from_array(X, (400, -1))
    lazy = da.from_array(QUERIES, ((70, 0, 130), -1))
    with dask.config.set(scheduler="threads"):
        for kind, targets in (("Classifier", y), ("Regressor", X[:, 0])):
            local = getattr(fastml, f"KNeighbors{kind}")().fit(X, targets)
            sharded = (
                getattr(distributed, f"ShardedKNeighbors{kind}")().fit(rows, targets).prepare()
            )
            for method in {"predict", "predict_proba"} & set(dir(local)):
                expected = getattr(local, method)(QUERIES)
                assert_array_equal(getattr(sharded, method)(QUERIES), expected)
                assert_array_equal(getattr(distributed, method)(local, lazy).compute(), expected)
        frame = pd.DataFrame({"word": y, "number": X[:, 0]})
        model = make_pipeline(OrdinalEncoder(), fastml.KNeighborsRegressor()).fit(frame, X[:, 1])
        assert_array_equal(
            distributed.predict(model, dd.from_pandas(frame, 2)).compute(), model.predict(frame)
        )


def test_what_dask_prediction_refuses():
    rows = da.from_array(X)
    kind = distributed.ShardedKNeighborsRegressor
    outputs = fastml.KNeighborsClassifier().fit(X, X.astype(int))
    with dask.config.set(scheduler="threads"):
        for call, message in [
            (lambda: distributed.predict(outputs, X), "2D Dask array"),
            (lambda: distributed.predict_proba(outputs, rows), "several outputs"),
            (lambda: kind().fit(X, X[:, 0]), "2D Dask array"),
            (lambda: kind().fit(rows[:0], X[:0, 0]), "at least one row"),
            (lambda: distributed.ShardedKNeighborsClassifier().fit(rows, X), "one output"),
            (lambda: kind(metric="precomputed").fit(rows, X[:, 0]), "Fit the local model"),
            (lambda: kind().fit(rows, X[:, 0]).predict(None), "needs queries"),
            (lambda: kind().fit(rows, X[:, 0]).predict(X[:, :2]), "4 features"),
            (
                lambda: kind(weights="distance", metric="inner_product").fit(rows, X[:, 0]),
                "negative",
            ),
        ]:
            with pytest.raises((TypeError, ValueError), match=message):
                call()
    assert pickle.loads(pickle.dumps(kind(7))).n_neighbors == 7


def test_shards_from_a_dataframe_whose_length_is_unknown():
    frame = dd.from_pandas(pd.DataFrame(X), 3)
    with dask.config.set(scheduler="threads"):
        sharded = distributed.ShardedKNeighborsClassifier().fit(frame.to_dask_array(), y)
        predictions = sharded.predict(frame.to_dask_array()).compute()
    assert_array_equal(predictions, fastml.KNeighborsClassifier().fit(X, y).predict(X))


def test_categories_and_integer_labels_from_frame_to_parquet(tmp_path):
    frame = pd.DataFrame({"colour": ["red", "blue", "green"] * 8, "shape": ["a", "b"] * 12})
    model = make_pipeline(OneHotEncoder(), fastml.KNeighborsClassifier(3))
    expected = model.fit(frame, np.arange(24) % 3).predict_proba(frame)
    with dask.config.set(scheduler="threads"):
        probabilities = distributed.predict_proba(model, dd.from_pandas(frame, 3))
        assert_array_equal(probabilities[2].compute(), expected[:, 2])
        probabilities.to_parquet(tmp_path)
    assert_array_equal(pd.read_parquet(tmp_path)[["0", "1", "2"]], expected)


@pytest.mark.filterwarnings("ignore:One or more samples")
@pytest.mark.parametrize(
    "model",
    [
        fastml.AdaBoostRegressor(n_estimators=3),
        fastml.AdaBoostClassifier(n_estimators=3, max_depth=3),
        fastml.RadiusNeighborsClassifier(0.5, metric="correlation"),
        fastml.KNeighborsClassifier(metric="canberra", class_weight="balanced"),
    ],
    ids=lambda model: type(model).__name__,
)
@pytest.mark.parametrize("form", [np.asarray, csr_matrix])
def test_trees_metrics_and_sparse_blocks(model, form, rng):
    rows = rng.random((90, 4))
    model.fit(form(rows), np.arange(90) % 2)
    lazy = distributed.predict(model, da.from_array(rows, (40, 4)).map_blocks(form))
    assert_array_equal(lazy.compute(scheduler="threads"), model.predict(rows))


def test_text_with_missing_values_stays_lazy_and_reaches_parquet(tmp_path):
    frame = pd.DataFrame({"kind": np.array(["x", "y", np.nan], object)[np.arange(90) % 3]})
    model = make_pipeline(OneHotEncoder(), fastml.KNeighborsClassifier())
    model.fit(frame, frame.kind.fillna("none").to_numpy(object))
    read = []
    table = dd.from_pandas(frame, npartitions=3)
    table = table.map_partitions(lambda part: read.append(1) or part, meta=table._meta)
    with dask.config.set(scheduler="synchronous"):
        lazy = distributed.predict(model, table)
        assert not read
        lazy.to_frame().to_parquet(tmp_path)
    assert pd.read_parquet(tmp_path).prediction.tolist() == ["x", "y", "none"] * 30


def test_gradient_boosting_takes_text_categories_and_dates_lazily():
    frame = pd.DataFrame(
        {
            "text": pd.Series(y).mask(X[:, 0] == 0),
            "kind": np.where(X[:, 1] == 0, "other", y),
            "when": pd.date_range("2020", periods=900, freq="7h", tz="Europe/Rome"),
            "wait": pd.to_timedelta(X[:, 2], "h"),
            "count": pd.Series(X[:, 3]).astype("Int64").mask(X[:, 1] == 1),
        }
    )
    labels = (y == "b") ^ (frame.when.dt.hour > 15)
    model = fastml.GradientBoostingClassifier(n_estimators=10).fit(frame[:700], labels[:700])
    loaded = []

    def load(start):
        loaded.append(start)
        return frame[start : start + 100].astype({"kind": "category"})  # with categories of its own

    meta = dd.utils.clear_known_categories(frame[:0].astype({"kind": "category"}))
    result = distributed.predict_proba(model, dd.from_map(load, range(0, 900, 100), meta=meta))
    assert not loaded
    assert_array_equal(result.compute(scheduler="sync"), model.predict_proba(frame))
