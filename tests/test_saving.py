"""Saved files: old ones open, new ones round-trip, and damaged ones are refused."""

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
HUGE_RANGE = {"range": [0, 10**11, 1]}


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
            # Those releases gave normalised sigmoids of the scores, where we now give the softmax.
            scores = model.decision_function(QUERIES[:8])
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
    whole = path.read_bytes()
    model = fastml.load(path, mmap=True)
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
        for restored in (fastml.load(path), pickle.loads(pickle.dumps(model))):
            assert behaviour(restored) == behaviour(model)
            assert repr(restored) == repr(model)
            assert vars(restored).keys() == vars(model).keys() - {"_room"}
            assert restored.feature_names_in_.tolist() == ["a", "b"]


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
    loaded = fastml.load(path).cv
    np.testing.assert_equal(list(loaded.split(X, LABELS)), list(cv.split(X, LABELS)))


@pytest.mark.parametrize(
    "model",
    [
        DecisionTreeClassifier(),
        fastml.AdaBoostClassifier(DecisionTreeClassifier()),
        fastml.KNeighborsClassifier(weights=np.cosh),
        make_pipeline(PolynomialFeatures(), fastml.KNeighborsClassifier()),
    ],
    ids=["tree", "boosted tree", "function", "transformer"],
)
def test_other_estimators_and_functions_are_refused_with_advice(model, path):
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
    whole = (STORED / "v1/real.fastml").read_bytes()
    arrays = io.BytesIO()
    np.savez(arrays, a=1)
    for content in (b"", whole[:100], whole[:-1], pickle.dumps(1), arrays.getvalue()):
        path.write_bytes(content)
        with pytest.raises(ValueError, match="not a fastml model"):
            fastml.load(path)


def read_stored(name, version="v1"):
    """Return the JSON description and the arrays of a file from an earlier release."""
    with zipfile.ZipFile(STORED / f"{version}/{name}.fastml") as archive:
        description = json.loads(archive.read("model.json"))
        arrays = [np.load(archive.open(f"{i}.npy")) for i in range(description["n_arrays"])]
    return description, arrays


def write_file(path, description, arrays):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("model.json", json.dumps(description))
        for i, array in enumerate(arrays):
            with archive.open(f"{i}.npy", "w") as member:
                np.lib.format.write_array(member, array, (2, 0))


def test_a_file_that_is_written_back_unchanged_opens(path):
    """Otherwise the refusals below could come from `write_file` itself."""
    write_file(path, *read_stored("classifier"))
    assert behaviour(fastml.load(path)) == behaviour(fastml.load(STORED / "v1/classifier.fastml"))


def test_newer_files_and_pickles_are_refused(path):
    description, arrays = read_stored("real")
    write_file(path, description | {"version": 99}, arrays)
    with pytest.raises(ValueError, match="Upgrade fastml"):
        fastml.load(path)
    with pytest.raises(ValueError, match="Upgrade fastml"):
        fastml.NearestNeighbors().__setstate__({"_fastml_format": 99})


@pytest.mark.parametrize(
    ("dtype_kinds", "damage"),
    [
        pytest.param("i", lambda array: array + 99, id="too high"),
        pytest.param("i", lambda array: array - 99, id="too low"),
        pytest.param("i", lambda array: array + 0.5, id="fractions"),
        pytest.param("ifb", lambda array: array[:1], id="cut short"),
        pytest.param("ifb", lambda array: array[..., None, None], id="more axes"),
        pytest.param("f", lambda array: array * np.nan, id="NaN"),
        pytest.param("ifb", lambda array: array.astype(object), id="pickled"),
    ],
)
def test_each_damaged_array_is_refused(dtype_kinds, damage, path):
    n_refused = 0
    for name in ("classifier", "regressor", "discrete", "real", "pipeline"):
        description, arrays = read_stored(name)
        for i, array in enumerate(arrays):
            are_feature_weights = name == "regressor" and array.dtype.kind == "i"  # any will do
            if array.dtype.kind not in dtype_kinds or are_feature_weights:
                continue
            write_file(path, description, [*arrays[:i], damage(array), *arrays[i + 1 :]])
            with pytest.raises(ValueError, match="Cannot load"):
                fastml.load(path)
            n_refused += 1
    assert n_refused >= 4


@pytest.mark.parametrize(
    "change",
    [
        lambda model: model.update({"class": "Popen"}),
        lambda model: model["learned"].update(predict=1),
        lambda model: model["learned"].update(n_features_in_=9),
        lambda model: model["learned"].pop("classes_"),
        lambda model: model["params"].update(n_neighbors=-1),
    ],
)
def test_a_damaged_description_is_refused(change, path):
    description, arrays = read_stored("classifier")
    change(description["model"]["model"])
    write_file(path, description, arrays)
    with pytest.raises(ValueError, match="Cannot load"):
        fastml.load(path)


@pytest.mark.parametrize("labels", [HUGE_RANGE, {"tuple": HUGE_RANGE}, {"objects": HUGE_RANGE}])
def test_a_range_is_never_expanded(labels, path):
    description, arrays = read_stored("classifier")
    description["model"]["model"]["learned"]["_y"] = labels
    write_file(path, description, arrays)
    with pytest.raises(ValueError, match="a range in place of values"):
        fastml.load(path)


@pytest.mark.parametrize("name", ["load", "eval", "os.system", "__class__"])
def test_a_file_can_name_no_function_outside_the_list(name, path):
    description, arrays = read_stored("classifier")
    description["model"]["model"]["params"]["weights"] = {"function": name}
    write_file(path, description, arrays)
    with pytest.raises(ValueError, match="Cannot load"):
        fastml.load(path)


def entries_of(container):
    """Yield each list or dict in nested JSON, with each of its keys."""
    keys = container if isinstance(container, dict) else range(len(container))
    for key in keys:
        yield container, key
        if isinstance(container[key], dict | list):
            yield from entries_of(container[key])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", sorted(file.stem for file in STORED.glob("v2/*.fastml")))
@pytest.mark.slow
def test_an_edited_file_is_refused_on_loading_or_works(name, path, rng):
    replacements = [None, -1, 0, 2, 10**9, 0.5, True, "x", [], [1]]
    replacements += [{"array": 0}, {"array": 1}, {"dict": {}}]
    late_failures = []
    for _ in range(N_EDITS):
        description, arrays = read_stored(name, "v2")
        entries = list(entries_of(description["model"]))
        container, key = entries[rng.integers(len(entries))]
        container[key] = replacements[rng.integers(len(replacements))]
        write_file(path, description, arrays)
        try:
            model = fastml.load(path)
        except ValueError:
            continue
        try:
            behaviour(model)
        except Exception as error:
            # A fit could have left other names, or a k or a radius that a call must replace.
            if not re.search("names|columns are missing|n_neighbors|radius must", str(error)):
                late_failures.append((key, container[key], repr(error)))
    assert late_failures == []
