"""Sparse rows give the bits of their dense form."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline

import fastml
from fastml import KNeighborsClassifier, NearestNeighbors
from fastml.kernels import Index
from fastml.kernels._neighbors import costs, segment
from tests.datasets import HARD

METRICS = [
    {},
    {"p": 1},
    {"p": 3},
    {"p": 0.5},
    {"p": np.inf},
    {"metric": "cosine"},
    {"metric": "inner_product"},
    {"metric": "sqeuclidean"},
    {"metric_params": {"w": np.arange(43) % 4}},
    {"metric_params": {"w": np.arange(43) % 4}, "p": 1},
]


def assert_same(found, expected):
    for ours, theirs in zip(found, expected, strict=True):
        assert_array_equal(np.concatenate(ours), np.concatenate(theirs))


@pytest.fixture
def inverted(monkeypatch):
    monkeypatch.setattr(segment, "_MAX_DENSE_FEATURES", 0)


@pytest.mark.usefixtures("inverted")
@pytest.mark.parametrize("kind", sorted(HARD.keys() - {"quarters"}))
def test_the_inverted_index_on_hard_data(kind, rng):
    data = HARD[kind](rng, 330, 43) * (rng.random((330, 43)) < rng.random((330, 1)) / 4)
    rows = data[:300]
    queries = data[290:]
    allowed = rng.random(300) < 0.5
    for params in METRICS:
        ours, plain = (NearestNeighbors(**params).fit(X) for X in (sparse.csr_array(rows), rows))
        expected = plain.kneighbors(queries, 70)
        assert_same(ours.kneighbors(sparse.csr_array(queries), 70), expected)
        assert_same(
            ours.kneighbors(queries, 3, allowed=allowed),
            plain.kneighbors(queries, 3, allowed=allowed),
        )
        radii = expected[0][:, 9]
        assert_same(ours.radius_neighbors(queries, radii), plain.radius_neighbors(queries, radii))
        assert ours.describe_search() == "inverted index"


@pytest.mark.parametrize("block", [1 << 25, 1 << 16])
def test_narrow_rows_are_searched_dense_a_block_at_a_time(block, rng, monkeypatch):
    monkeypatch.setattr(segment, "_BLOCK_BYTES", block)
    monkeypatch.setattr(costs, "inverted_index_query", lambda *_: 1e12)
    rows = rng.normal(size=(900, 20)) * (rng.random((900, 20)) < 0.3)
    allowed = np.arange(900) % 3 > 0
    ours = Index(sparse.coo_matrix(rows))
    plain = Index(rows)
    for mask in (None, allowed):
        assert_same(ours.kneighbors(None, 4, allowed=mask), plain.kneighbors(None, 4, allowed=mask))
        assert_same(
            ours.radius_neighbors(rows, 1, allowed=mask),
            plain.radius_neighbors(sparse.csc_array(rows), 1, allowed=mask),
        )


def test_a_billion_columns(rng):
    columns = np.sort(rng.choice(10**9, 50, replace=False))
    rows = rng.integers(3, size=(200, 50)) * (rng.random((200, 50)) < 0.1)
    narrow = sparse.csr_array(rows)
    wide = sparse.csr_array((narrow.data, columns[narrow.indices], narrow.indptr), (200, 10**9))
    assert_same(
        Index(wide[:150]).prepare().kneighbors(wide, 5), Index(rows[:150]).kneighbors(rows, 5)
    )


@pytest.mark.usefixtures("inverted")
def test_an_untidy_matrix_is_read_and_left_as_it_is():
    parts = [2.0, 1, 0, 4, -4, 3], [2, 0, 1, 1, 1, 1], [0, 3, 3, 5, 6]
    untidy = sparse.csr_array(parts, (4, 3))
    model = NearestNeighbors().fit(untidy)
    assert_same(
        model.kneighbors(untidy, 4),
        NearestNeighbors().fit(untidy.toarray()).kneighbors(untidy.toarray(), 4),
    )
    assert (untidy.data.tolist(), untidy.indices.tolist()) == parts[:2]
    assert_array_equal(
        Index(sparse.csr_array((3, 2))).kneighbors([[3, 4]], 2), [[[5, 5]], [[0, 1]]]
    )


@pytest.mark.parametrize("layout", ["csr", "csc"])
@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("indices", [0, 1, 9]),
        ("indices", [0, -1, 2]),
        ("indptr", [0, 2, 1, 3]),
        ("indptr", [0, 1, 2, 9]),
        ("indptr", [0, 3]),
        ("data", [1.0]),
    ],
)
def test_a_malformed_matrix_is_refused(layout, name, values):
    broken = sparse.eye_array(3, format=layout)
    setattr(broken, name, np.array(values))
    for use in (Index, NearestNeighbors(n_neighbors=1).fit(np.eye(3)).kneighbors):
        with pytest.raises(ValueError, match="malformed sparse"):
            use(broken)


def test_text_from_pipeline_to_file(tmp_path, rng):
    topics = rng.integers(3, size=300)
    texts = [
        " ".join(f"w{word}" for word in rng.integers(900 * t, 900 * t + 1000, 40)) for t in topics
    ]
    pipeline = make_pipeline(TfidfVectorizer(), KNeighborsClassifier(metric="cosine")).fit(
        texts, topics
    )
    X = pipeline[0].transform(texts)
    model = pipeline[1]
    assert pipeline.score(texts, topics) > 0.95
    fastml.save(model, tmp_path / "model")
    for twin in fastml.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        assert_same(twin.kneighbors(X), model.kneighbors(X))
    for scoring in (None, "f1_macro"):
        scores = [
            fastml.KNeighborsClassifierCV([1, 3], scoring=scoring)
            .fit(each, topics)
            .cv_results_["mean_test_score"]
            for each in (X, X.toarray())
        ]
        assert_array_equal(*scores)
    for learner in (model, fastml.AdaBoostClassifier(n_estimators=3, max_depth=2)):
        study = fastml.BiasVariance(learner, n_rounds=4, random_state=0)
        assert study.fit(X, topics).loss_ == study.fit(X.toarray(), topics).loss_
    search = NearestNeighbors(metric="correlation")
    assert_same(search.fit(X).kneighbors(X[:9]), search.fit(X.toarray()).kneighbors(X[:9]))
