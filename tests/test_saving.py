import datetime
import io
import json
import pickle
import re
import zipfile
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.special import expit, softmax
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import RepeatedKFold, ShuffleSplit, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, normalize
from sklearn.tree import DecisionTreeClassifier

import fastml
from tests.stored import LABELS, QUERIES, X, behaviour, saved_models

STORED = Path(__file__).parent / "stored"
N_EDITS = 150


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.fastml"


@pytest.mark.parametrize(
    "file",
    sorted([*STORED.glob("v*/*.fastml"), *STORED.glob("v*/*.pickle")]),
    ids=lambda f: f"{f.parent.name}/{f.name}",
)
def test_models_from_every_release_open(file):
    expected = json.loads(file.with_name("answers.json").read_text())[file.stem]
    if file.suffix == ".fastml":
        models = [fastml.load(file), fastml.load(file, mmap=True)]
    else:
        models = [pickle.loads(file.read_bytes())]
    for model in models:
        found = behaviour(model)
        if file.parent.name < "v3" and getattr(model, "algorithm_", "") == "real":
            scores = model.decision_function(QUERIES[:8])  # of which they held normalised sigmoids
            assert found["predict_proba"] == pytest.approx(softmax(scores, axis=1).ravel())
            found["predict_proba"] = normalize(expit(scores), "l1").ravel()
        for method, values in expected.items():
            are_labels = isinstance(values[0], str | bool)
            assert found[method] == (values if are_labels else pytest.approx(values, rel=1e-12))
        if hasattr(model, "get_params"):  # which needs the parameters that came later
            assert repr(clone(model)) == repr(model)


def test_mapped_rows_are_aligned_checked_and_outlive_their_file(path, rng):
    rows = rng.random((5000, 16)).astype(np.float16)
    fastml.save(fastml.NearestNeighbors().fit(rows), path)
    whole, model = path.read_bytes(), fastml.load(path, mmap=True)
    assert whole.index(rows.tobytes()) % 64 == 0
    fastml.save(model, path)
    assert path.read_bytes() == whole
    assert model.kneighbors(rows[:3], 1)[1].tolist() == [[0], [1], [2]]
    path.with_name("damaged").write_bytes(whole.replace(rows[-1].tobytes(), rows[0].tobytes()))
    with pytest.raises(ValueError, match="damaged"):
        fastml.load(path.with_name("damaged"), mmap=True)


def test_a_round_trip_changes_no_bit(path):
    for model in saved_models().values():
        fastml.save(model, path)
        for twin in (fastml.load(path), pickle.loads(pickle.dumps(model))):
            assert behaviour(twin) == behaviour(model)
            assert repr(twin) == repr(model)
            assert vars(twin).keys() == vars(model).keys() - {"_room"}
            assert twin.feature_names_in_.tolist() == ["a", "b"]


@pytest.mark.parametrize(
    "labels",
    [
        [b"a", b"b"],
        [datetime.date(2020, 1, 1), datetime.date(2021, 1, 1)],
        np.array([1, 2], "M8[D]"),
        np.uint8([1, 2]),
        [[0, 1], [1, 5]],
    ],
    ids=str,
)
def test_labels_keep_their_type(labels, path):
    fastml.save(fastml.KNeighborsClassifier(1).fit([[0], [1]], labels), path)
    assert_array_equal(fastml.load(path).predict([[0], [1]]), np.asarray(labels), strict=True)


@pytest.mark.parametrize(
    "cv",
    [
        StratifiedKFold(2),
        RepeatedKFold(n_splits=2, random_state=0),
        ShuffleSplit(2, random_state=np.random.RandomState(0)),
    ],
)
def test_splitters_are_saved(cv, path):
    fastml.save(fastml.KNeighborsClassifierCV(np.arange(1, 3), cv=cv).fit(X, LABELS), path)
    np.testing.assert_equal(*(list(each.split(X, LABELS)) for each in (fastml.load(path).cv, cv)))


@pytest.mark.parametrize(
    "model",
    [
        DecisionTreeClassifier(),
        fastml.AdaBoostClassifier(DecisionTreeClassifier()),
        fastml.KNeighborsClassifier(weights=np.exp),
        make_pipeline(PolynomialFeatures(), fastml.KNeighborsClassifier()),
    ],
    ids=["tree", "boosted tree", "function", "transformer"],
)
def test_foreign_parts_are_sent_to_joblib(model, path):
    with pytest.raises(TypeError, match="joblib"):
        fastml.save(model.fit(X, LABELS), path)
    assert not list(path.parent.iterdir())


def test_an_unfitted_model_is_refused(path):
    with pytest.raises(NotFittedError):
        fastml.save(fastml.KNeighborsClassifier(), path)


def test_a_failure_leaves_the_old_file(path, monkeypatch):
    def interrupt(*args, **kwargs):
        assert path.read_bytes() == b"old"  # so a kill at this point would leave it too
        raise KeyboardInterrupt

    path.write_bytes(b"old")
    monkeypatch.setattr(np.lib.format, "write_array_header_2_0", interrupt)
    with pytest.raises(KeyboardInterrupt):
        fastml.save(fastml.NearestNeighbors().fit(X), path)
    assert [file.read_bytes() for file in path.parent.iterdir()] == [b"old"]


def test_truncated_and_foreign_files(path):
    whole, arrays = (STORED / "v1/real.fastml").read_bytes(), io.BytesIO()
    np.savez(arrays, a=1)
    for content in (b"", whole[:100], whole[:-1], pickle.dumps(1), arrays.getvalue()):
        path.write_bytes(content)
        with pytest.raises(ValueError, match="not a fastml model"):
            fastml.load(path)


def rewrite(name, path, change, version="v1"):
    """Copy a stored file, after ``change(header, arrays by attribute name)``."""
    with zipfile.ZipFile(STORED / f"{version}/{name}.fastml") as archive:
        header = json.loads(archive.read("model.json"))
        arrays = [np.load(archive.open(f"{i}.npy")) for i in range(header["n_arrays"])]
    change(header, arrays)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("model.json", json.dumps(header))
        for i, array in enumerate(arrays):
            with archive.open(f"{i}.npy", "w") as member:
                np.lib.format.write_array(member, array, (2, 0))


def test_newer_files_and_pickles(path):
    rewrite("real", path, lambda header, _: header.update(version=99))
    with pytest.raises(ValueError, match="Upgrade fastml"):
        fastml.load(path)
    with pytest.raises(ValueError, match="Upgrade fastml"):
        fastml.NearestNeighbors().__setstate__({"_fastml_format": 99})


@pytest.mark.parametrize("name", ["classifier", "regressor", "discrete", "real", "pipeline"])
@pytest.mark.parametrize(
    ("kinds", "damage"),
    [
        ("i", lambda a: a + 99),
        ("i", lambda a: a - 99),
        ("i", lambda a: a + 0.5),
        ("ifb", lambda a: a[:1]),
        ("ifb", lambda a: a[..., None, None]),
        ("f", lambda a: a * np.nan),
        ("ifb", lambda a: a.astype(object)),
    ],
)
def test_each_damaged_array_is_refused(name, kinds, damage, path):
    kinds_stored = []
    rewrite(name, path, lambda _, arrays: kinds_stored.extend(a.dtype.kind for a in arrays))
    for i, kind in enumerate(kinds_stored):
        if kind in kinds and (name, kind) != ("regressor", "i"):  # those are feature weights
            rewrite(name, path, lambda _, arrays, i=i: arrays.__setitem__(i, damage(arrays[i])))
            with pytest.raises(ValueError, match="Cannot load"):
                fastml.load(path)


@pytest.mark.parametrize(
    "change",
    [
        lambda body: body.update({"class": "Popen"}),
        lambda body: body["learned"].update(predict=1),
        lambda body: body["learned"].update(n_features_in_=9),
        lambda body: body["learned"].pop("classes_"),
        lambda body: body["params"].update(n_neighbors=-1),
    ],
)
def test_a_damaged_description_is_refused(change, path):
    rewrite("classifier", path, lambda header, _: change(header["model"]["model"]))
    with pytest.raises(ValueError, match="Cannot load"):
        fastml.load(path)


@pytest.mark.parametrize("wrap", [lambda r: {"tuple": r}, lambda r: {"objects": r}, lambda r: r])
def test_a_range_is_never_expanded(wrap, path):
    huge = wrap({"range": [0, 10**11, 1]})
    rewrite("classifier", path, lambda h, _: h["model"]["model"]["learned"].update(_y=huge))
    with pytest.raises(ValueError, match="a range in place of values"):
        fastml.load(path)


def _places(value):
    for key in value if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from _places(value[key])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", sorted(file.stem for file in STORED.glob("v2/*.fastml")))
@pytest.mark.slow
def test_an_edited_file_is_refused_at_once_or_works(name, path, rng):
    others = [
        None,
        -1,
        0,
        2,
        10**9,
        0.5,
        True,
        "x",
        [],
        [1],
        {"array": 0},
        {"array": 1},
        {"dict": {}},
    ]

    def edit(header, _):
        places = list(_places(header["model"]))
        owner, key = places[rng.integers(len(places))]
        owner[key] = others[rng.integers(len(others))]
        edits.append((key, owner[key]))

    edits, late = [], []
    for _ in range(N_EDITS):
        rewrite(name, path, edit, "v2")
        try:
            model = fastml.load(path)
        except ValueError:
            continue
        try:
            behaviour(model)
        except Exception as error:
            # A fit could have left other names, or a k or a radius that a call must replace.
            if not re.search("names|columns are missing|n_neighbors|radius must", str(error)):
                late.append((edits[-1], repr(error)))
    assert late == []
