"""Works out what a fitted model accepts in each input column, by following it through the steps.

A column that reaches an encoder holds categories, and one that reaches an imputer may have missing
cells. A column that no step uses need not be in the file.
"""

from collections import defaultdict
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import OneToOneFeatureMixin
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import get_tags

from .._boosting.base import additive_model
from .._boosting.frames.columns import CategoryColumn, DateColumn, DurationColumn
from .._boosting.frames.estimator import TakesFrames
from .._sklearn import input_positions
from .._storage.parts import steps_of
from .._tables.columns import CATEGORIES, DATES, DURATIONS, Column

# For each column that enters a step: the model's input that it still is, or None if it is derived.
Origins = list[int | None]
Features = dict[int, Column]  # by position


def expected_features(model: Any, stored: list[Column]) -> Features:
    """Describe each input that the model uses. `stored` is what ``fit`` recorded, if anything."""
    features = defaultdict(Column, enumerate(stored))
    _follow(model, list(range(model.n_features_in_)), features)
    return dict(features)


def _follow(model: Any, origins: Origins, features: Features) -> Origins:
    """Update `features` with what each step accepts, and give the origins of the output."""
    for step in steps_of(getattr(model, "best_estimator_", model)):
        if isinstance(step, ColumnTransformer):
            origins = _follow_branches(step, origins, features)
            continue
        inputs = {
            position: features[origin]
            for position, origin in enumerate(origins)
            if origin is not None
        }
        if hasattr(step, "categories_"):
            _note_encoder(step, inputs)
            origins = []
        elif isinstance(step, SimpleImputer):
            _note_imputer(step, inputs)
            origins = _imputer_output(step, origins)
        elif not isinstance(step, OneToOneFeatureMixin | FunctionTransformer):
            _note_consumer(step, inputs)
            if isinstance(step, TakesFrames):
                _note_kinds(step, inputs)
            origins = []
    return origins


def _follow_branches(transformer: Any, origins: Origins, features: Features) -> Origins:
    positions = input_positions(transformer)
    known_origins = dict(enumerate(origins))
    output: Origins = []
    for name, branch, _ in transformer.transformers_:
        branch_input = [known_origins.get(position) for position in positions[name]]
        if not branch_input or branch == "drop":
            continue
        span = transformer.output_indices_[name]
        width = span.stop - span.start
        branch_output = _follow(branch, branch_input, features) or [None] * width
        output += branch_output[:width]
    return output


def _note_encoder(encoder: Any, inputs: Features) -> None:
    for position, feature in inputs.items():
        categories = encoder.categories_[position].tolist()
        feature.categories = [category for category in categories if not pd.isna(category)]
        if any(isinstance(category, str) for category in categories):
            feature.role = CATEGORIES
        if len(feature.categories) < len(categories):
            feature.takes_missing = True
        if None in categories:
            feature.missing_category = None
        feature.takes_unseen = getattr(encoder, "handle_unknown", None) != "error"


def _note_kinds(booster: TakesFrames, inputs: Features) -> None:
    """Note which columns gradient boosting took as categories, dates and durations."""
    encoder = additive_model(booster).encoder
    if encoder is None:
        return
    for position, feature in inputs.items():
        learned = encoder.columns[position]
        if isinstance(learned, CategoryColumn):
            feature.categories = learned.levels
            feature.takes_unseen = True
            if any(isinstance(level, str) for level in learned.levels):
                feature.role = CATEGORIES
        elif isinstance(learned, DateColumn):
            feature.role = DATES
            feature.time_zone = learned.time_zone
        elif isinstance(learned, DurationColumn):
            feature.role = DURATIONS


def _note_imputer(imputer: Any, inputs: Features) -> None:
    for position, feature in inputs.items():
        if isinstance(imputer.statistics_[position], str):
            feature.role = CATEGORIES
        if pd.isna(imputer.missing_values):
            feature.takes_missing = True
        feature.missing_category = None if imputer.missing_values is None else np.nan


def _imputer_output(imputer: Any, origins: Origins) -> Origins:
    """An imputer drops the columns that were empty in training, and may append indicators."""
    is_kept = ~pd.isna(imputer.statistics_) | imputer.keep_empty_features
    kept = [origin for origin, stays in zip(origins, is_kept, strict=False) if stays]
    n_indicators = len(imputer.get_feature_names_out()) - len(kept)
    return kept + [None] * n_indicators


def _note_consumer(step: Any, inputs: Features) -> None:
    """Note a step that mixes its columns, such as a PCA, a text vectorizer or the estimator."""
    for feature in inputs.values():
        if hasattr(step, "vocabulary_"):
            feature.role = CATEGORIES
        if get_tags(step).input_tags.allow_nan:
            feature.takes_missing = True
