"""Follows a model's inputs through its steps, to learn what each column may hold."""

from typing import Any

import numpy as np
from sklearn.base import OneToOneFeatureMixin
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import get_tags

from .._sklearn import input_positions
from .._storage.parts import steps_of
from .._tables.columns import CATEGORIES, Column

Origins = list[int | None]  # for each column at some step, the input that it still is, if any
Features = dict[int, Column]  # by position


def _through_encoder(encoder: Any, seen: Features) -> Origins:
    for place, feature in seen.items():
        known = encoder.categories_[place].tolist()
        feature.categories = [each for each in known if each is not None and each == each]
        feature.role = CATEGORIES if any(isinstance(each, str) for each in known) else feature.role
        feature.takes_missing |= len(feature.categories) < len(known)
        feature.takes_unseen = getattr(encoder, "handle_unknown", None) != "error"
        feature.gap = None if None in known else feature.gap
    return []


def _through_imputer(imputer: Any, origins: Origins, seen: Features) -> Origins:
    gap, fillers = imputer.missing_values, imputer.statistics_
    for place, feature in seen.items():
        feature.role = CATEGORIES if isinstance(fillers[place], str) else feature.role
        feature.gap = None if gap is None else np.nan
        feature.takes_missing |= gap is None or gap != gap
    is_kept = (fillers == fillers) | imputer.keep_empty_features
    kept = [origin for origin, stays in zip(origins, is_kept, strict=False) if stays]
    return kept + [None] * (len(imputer.get_feature_names_out()) - len(kept))


def _through_branches(step: Any, origins: Origins, features: Features) -> Origins:
    positions, outputs = input_positions(step), []
    for name, branch, _ in step.transformers_:
        taken = [origins[place] if place < len(origins) else None for place in positions[name]]
        if taken and branch != "drop":
            width = step.output_indices_[name].stop - step.output_indices_[name].start
            outputs += (_trace(branch, taken, features) or [None] * width)[:width]
    return outputs


def _trace(model: Any, origins: Origins, features: Features) -> Origins:
    for step in steps_of(getattr(model, "best_estimator_", model)):
        if isinstance(step, ColumnTransformer):
            origins = _through_branches(step, origins, features)
            continue
        seen = {p: features.setdefault(o, Column()) for p, o in enumerate(origins) if o is not None}
        if hasattr(step, "categories_"):
            origins = _through_encoder(step, seen)
        elif isinstance(step, SimpleImputer):
            origins = _through_imputer(step, origins, seen)
        elif not isinstance(step, OneToOneFeatureMixin | FunctionTransformer):
            for feature in seen.values():
                feature.role = CATEGORIES if hasattr(step, "vocabulary_") else feature.role
                feature.takes_missing |= get_tags(step).input_tags.allow_nan
            origins = []
    return origins


def expected_features(model: Any, stored: list[Column]) -> Features:
    """Say what a fitted model expects of each input that it uses, beyond what was `stored`."""
    features = dict(enumerate(stored))
    _trace(model, list(range(model.n_features_in_)), features)
    return features
