"""Models as released versions stored them. Every later release must open them: never remake one.

``python -m tests.stored`` writes the folder of the current format version, if there is none yet.
"""

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    MaxAbsScaler,
    MinMaxScaler,
    OneHotEncoder,
    OrdinalEncoder,
    RobustScaler,
    StandardScaler,
)

import fastml
from fastml.augment import AugmentedClassifier, Compose, GaussianNoise

_STEPS = np.arange(24)
X = pd.DataFrame({"a": _STEPS * 7 % 11, "b": _STEPS * 5 % 13 / 4})
LABELS = np.array(["007", "7", "x"], object)[(X.a + 2 * X.b).to_numpy(int) // 6]
QUERIES = X + 0.3
# A table of every kind of column, with one row for each row of X.
FRAME = X.assign(
    colour=pd.Categorical(np.array(["red", "green", None, "blue"])[_STEPS % 4]),
    day=pd.Timestamp("2024-03-25", tz="Europe/Paris") + pd.to_timedelta(31 * _STEPS, unit="h"),
    wait=pd.to_timedelta(_STEPS % 5, unit="min"),
    is_new=_STEPS % 3 == 0,
)


def wide_rows(first, n_rows):
    """Give rows of 64 bytes that lie near a surface, so that an approximate search pays.

    They come from integer arithmetic, which no release of NumPy can change.
    """
    numbers = np.arange(first, first + n_rows)[:, None]
    position = numbers * [7919, 104_729, 1_299_709, 15_485_863] % [53, 59, 61, 67]
    mixing = (np.arange(4 * 64).reshape(4, 64) ** 2 % 257) % 4
    return (position @ mixing // 3).astype(np.uint8)


def saved_models():
    return {
        "classifier": fastml.KNeighborsClassifier(3, weights="distance", p=np.inf).fit(X, LABELS),
        "regressor": fastml.KNeighborsRegressor(metric_params={"w": [1, 3]}).fit(X, _STEPS),
        "search": fastml.NearestNeighbors(metric="cosine").fit(X),
        "halves": fastml.NearestNeighbors(metric="inner_product", copy=False).fit(X.astype("f2")),
        "transformer": fastml.KNeighborsTransformer(n_neighbors=2).fit(X),
        "classifier_cv": fastml.KNeighborsClassifierCV(range(1, 4)).fit(X, LABELS),
        "regressor_cv": fastml.KNeighborsRegressorCV([1, 2], cv=2).fit(X, _STEPS),
        "discrete": fastml.AdaBoostClassifier(n_estimators=4).fit(X, LABELS == "7"),
        "real": fastml.AdaBoostClassifier(n_estimators=4).fit(X, LABELS),
        "weighted": fastml.KNeighborsClassifier(class_weight={"7": 2})
        .fit(X, LABELS, _STEPS)
        .partial_fit(X + 1, LABELS),
        "radius": fastml.RadiusNeighborsRegressor(
            2, metric="mahalanobis", metric_params={"V": np.cov(X.T)}
        ).fit(X, _STEPS),
        "trees": fastml.AdaBoostClassifier(n_estimators=4, max_depth=2).fit(X, LABELS),
        "regression_trees": fastml.AdaBoostRegressor(n_estimators=4, random_state=0).fit(X, _STEPS),
        "gradient": fastml.GradientBoostingClassifier(n_estimators=3, max_depth=2).fit(X, LABELS),
        "multi_output": fastml.GradientBoostingClassifier(
            n_estimators=3, multi_strategy="multi_output_tree", random_strength=1
        ).fit(X, LABELS),
        "quantile": fastml.GradientBoostingRegressor(
            loss="quantile", n_estimators=3, max_depth=2
        ).fit(X, _STEPS),
        "poisson": fastml.GradientBoostingRegressor(
            loss="poisson", n_estimators=3, monotonic_cst={"a": 1}
        ).fit(X, _STEPS, 1 + _STEPS % 3),
        "chosen_rounds": fastml.GradientBoostingRegressor(loss="quantile", max_depth=1).fit(X, X.a),
        "removed_labels": fastml.KNeighborsClassifier(3).fit(X, LABELS).remove([0, 5]),
        "removed": fastml.NearestNeighbors(n_neighbors=3).fit(X).remove([0, 5]),
        "imputing": make_pipeline(
            fastml.KNNImputer(n_neighbors=2), fastml.KNeighborsRegressor(metric="hamming")
        ).fit(X.mask(X == 1), _STEPS),
        "pipeline": make_pipeline(StandardScaler(), fastml.KNeighborsClassifier()).fit(X, LABELS),
        "columns": make_pipeline(
            make_column_transformer(
                (OneHotEncoder(handle_unknown="ignore", min_frequency=3), ["a"]),
                (OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1), ["a"]),
                (make_pipeline(SimpleImputer(add_indicator=True), RobustScaler()), ["a", "b"]),
            ),
            MaxAbsScaler(),
            PCA(3),
            MinMaxScaler(),
            fastml.KNeighborsRegressor(weights="distance"),
        ).fit(X, _STEPS),
    }


def other_saved_models():
    """Give those that are not plain estimators on the columns of X."""
    on_logarithms = TransformedTargetRegressor(
        fastml.GradientBoostingRegressor(n_estimators=3), func=np.log1p, inverse_func=np.expm1
    )
    return {
        "frame": fastml.GradientBoostingRegressor(n_estimators=20).fit(FRAME, _STEPS % 4 + _STEPS),
        "log_target": on_logarithms.fit(X, _STEPS),
        "updated_index": fastml.kernels.Index(X.to_numpy(), "manhattan").remove(range(3, 12)),
        "approximate": fastml.kernels.Index(wide_rows(0, 9000), recall=0.8),
    }


def pickled_models():
    knn = fastml.KNeighborsClassifier(3)
    return {
        **{name: model for name, model in saved_models().items() if not hasattr(model, "steps")},
        **{name: model for name, model in other_saved_models().items() if name != "log_target"},
        "sparse": fastml.kernels.Index(csr_array(X)),
        "index": fastml.kernels.Index(X.to_numpy(np.uint8), p=1),
        "majority": fastml.MajorityBoostClassifier(depth=2).fit(X, LABELS == "7"),
        "boosted_knn": fastml.AdaBoostClassifier(knn, n_estimators=2, random_state=0).fit(
            X, LABELS
        ),
        "boosted_regressor": fastml.AdaBoostRegressor(
            fastml.KNeighborsRegressor(), n_estimators=2, random_state=0
        ).fit(X, _STEPS),
        "augmented": AugmentedClassifier(knn, Compose(GaussianNoise(0.1)), random_state=0).fit(
            X, LABELS
        ),
        "study": fastml.BiasVariance(knn, n_rounds=5, random_state=0).fit(X, LABELS),
    }


def behaviour(model):
    """Give what a model answers, as JSON values."""
    if isinstance(model, fastml.BiasVariance):
        return {"loss": [model.loss_, model.standard_errors_.loss]}
    if getattr(model, "recall_", 1) < 1:
        found = model.kneighbors(wide_rows(9000, 30), 10)
        return {"kneighbors": np.ravel(found).tolist(), "recall_": [model.recall_]}
    if isinstance(model, fastml.kernels.Index):
        return {"kneighbors": np.ravel(model.kneighbors(QUERIES[:8], 3)).tolist()}
    if "colour" in getattr(model, "feature_names_in_", ()):
        return {"predict": model.predict(FRAME).tolist()}
    methods = [name for name in ("predict", "predict_proba", "kneighbors") if hasattr(model, name)]
    return {
        name: np.asarray(getattr(model, name)(QUERIES[:8])).ravel().tolist() for name in methods
    }
