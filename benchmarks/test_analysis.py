"""Bias-variance and choosing k, beside refitting."""

import pytest
from sklearn import ensemble, neighbors
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fastml
from benchmarks.workloads import labelled
from fastml import augment

STUDIES = {
    "letter, 5-NN, 200 rounds": (
        "letter",
        fastml.KNeighborsClassifier(),
        neighbors.KNeighborsClassifier(n_jobs=-1),
        150,
    ),
    "letter, scaler and 5-NN, 200 rounds": (
        "letter",
        make_pipeline(StandardScaler(), fastml.KNeighborsClassifier()),
        make_pipeline(StandardScaler(), neighbors.KNeighborsClassifier(n_jobs=-1)),
        10,
    ),
    "spambase, 100 stumps, 200 rounds": (
        "spambase",
        fastml.AdaBoostClassifier(n_estimators=100),
        ensemble.AdaBoostClassifier(n_estimators=100),
        50,
    ),
}


@pytest.mark.parametrize(
    ("name", "library"), [(name, lib) for name in STUDIES for lib in ("fastml", "mlxtend")]
)
def test_bias_variance(name, library, race, size):
    source, ours, theirs, target = STUDIES[name]
    data = labelled(source, size)
    if library == "fastml":
        loss = race(
            "other",
            name,
            library,
            lambda: fastml.BiasVariance(ours).fit(*data).loss_,
            target=target,
        )
    else:
        decompose = pytest.importorskip("mlxtend.evaluate").bias_variance_decomp
        loss = race(
            "other", name, library, lambda: decompose(theirs, *data, num_rounds=10)[0], 10 / 200
        )
    assert 0 < loss < 0.8


@pytest.mark.filterwarnings("ignore:The least populated class")
@pytest.mark.parametrize("library", ["fastml", "GridSearchCV"])
def test_choosing_k(library, race, size):
    X, y, _, _ = labelled("letter", size)
    if library == "fastml":
        search, share = fastml.KNeighborsClassifierCV(range(1, 51), cv=5), 1
    else:
        model, grid = neighbors.KNeighborsClassifier(n_jobs=-1), {"n_neighbors": range(5, 51, 10)}
        search, share = GridSearchCV(model, grid, refit=False), 0.1
    race("other", "letter, k = 1..50, 5-fold", library, lambda: search.fit(X, y), share, target=100)
    assert search.best_params_["n_neighbors"] <= 5


IMAGE = 28, 28
TRANSFORMS = {
    "none": None,
    "shift by 1 pixel": augment.ShiftedCrop(IMAGE),
    "flip": augment.Flip(IMAGE),
    "colour jitter": augment.ColorJitter(IMAGE, value_range=(0, 255)),
    "noise of 20": augment.GaussianNoise(20),
}


@pytest.mark.parametrize("name", TRANSFORMS)
def test_augmentation(name, benchmark, size):
    (X, y, X_test, y_test), transform = labelled("fashion_mnist", size), TRANSFORMS[name]
    model = fastml.KNeighborsClassifier()
    if transform:
        model = augment.AugmentedClassifier(model, transform, n_copies=2, random_state=0)
    scores = benchmark.pedantic(
        lambda: [model.fit(X[:n], y[:n]).score(X_test, y_test) for n in (5000, len(y))]
    )
    retention = augment.label_retention(
        X[:5000], y[:5000], transform or augment.Compose(), n_copies=1, random_state=0
    )
    benchmark.extra_info.update(table="augmentation", name=name, shares=[*scores, retention])
    assert min(scores) > 0.6
