"""The part of a booster that takes frames as they are."""

import warnings
from abc import abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
from scipy.sparse import issparse
from sklearn.utils.validation import validate_data

from ..._base import shallow_copy
from ..._sklearn import StrOptions, check_monotonic_cst
from ..._validation import indexable_rows
from ...kernels._runtime import Array, check_finite
from ..base import Boosting
from ..dataset import Dataset
from ..related_rows import deal_into_folds, in_order_of_rows, related_sets
from .columns import CategoryColumn, Column
from .encoder import TableEncoder
from .reading import column_names, is_numeric_pandas
from .statistics import N_FOLDS, CrossFitter, Summary


class TakesFrames(Boosting):
    """A booster with a `TableEncoder` before its trees. A table of numbers has no need of one."""

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **Boosting._parameter_constraints,
        "categorical_features": ["array-like", StrOptions({"from_dtype"}), None],
        "monotonic_cst": ["array-like", dict, None],
    }
    _learned = (*Boosting._learned, "_columns")
    _derived = (*Boosting._derived, "_encoder")
    _columns: list[dict[str, Any]] | None  # the encoder as plain data

    @abstractmethod
    def _target_summary(self, training: Dataset) -> Summary:
        """Choose the statistics of the target that describe a category's levels."""

    # Reading tables

    def _rows_for_fit(self, X: Any, *, reset: bool) -> Any:
        """Give one number for each cell. `_with_features` makes features of them."""
        if reset:
            rows = self._learn_columns(X)
        else:
            if "_encoder" not in vars(self):  # a warm start
                self._rebuild_encoder()
            rows = self._numbers(X)
        check_finite(rows, "X", allow_nan=True)
        return rows

    def _rows_for_predict(self, X: Any) -> Any:
        self._check_fitted()
        rows = self._numbers(X)
        return rows if self._encoder is None else self._encoder.features(rows)

    def _feature_reader(self) -> Callable[[Any], Any]:
        """Give `_rows_for_predict` as it is now, even after the model is fitted again."""
        return shallow_copy(self)._rows_for_predict

    def _learn_columns(self, X: Any) -> Any:
        self._encoder = None
        self._columns = None
        named = self.categorical_features
        names_categories = not (named is None or isinstance(named, str)) and len(named) > 0
        if not names_categories and _needs_no_encoder(X):
            return self._numeric_rows(X, reset=True)
        X = self._checked_table(X, reset=True)
        is_category = np.zeros(self.n_features_in_, bool)
        if names_categories:
            is_category[_named_positions(named, column_names(X), len(is_category))] = True
        encoder, numbers = TableEncoder.learn_columns(X, is_category.tolist())
        if not encoder.has_only_numbers:
            self._encoder = encoder
            self._warn_of_free_text(encoder, len(numbers))
        return numbers

    def _warn_of_free_text(self, encoder: TableEncoder, n_rows: int) -> None:
        for name, column in zip(self._column_names(), encoder.columns, strict=True):
            if isinstance(column, CategoryColumn) and column.is_free_text(n_rows):
                warnings.warn(
                    f"Column {name!r} holds {len(column.levels):,} different texts in {n_rows:,} "
                    "rows. Each text is a category and its words are not read, so the model can "
                    "learn little from it. If it holds dates or numbers, convert it. Otherwise "
                    "drop it, or make other columns from it.",
                    stacklevel=2,
                )

    def _numbers(self, X: Any) -> Any:
        encoder = self._encoder
        if encoder is None:
            if _needs_no_encoder(X):
                return self._numeric_rows(X, reset=False)
            encoder = TableEncoder([Column()] * self.n_features_in_)
        return encoder.numbers(self._checked_table(X, reset=False))

    def _checked_table(self, X: Any, *, reset: bool) -> Any:
        """Give a frame or a 2D array, and check or record the names and number of its columns."""
        if issparse(X):
            raise TypeError(
                "X is sparse, but a model with categories or dates takes dense rows only. "
                "Use X.toarray()."
            )
        names = column_names(X)
        if names is None:
            # As objects, the numbers in a list do not turn into text.
            X = np.array(X, object) if isinstance(X, list | tuple) else np.asarray(X)
        if len(X.shape) != 2 or 0 in X.shape:
            raise ValueError(
                f"X must be a table with at least one row and one column, but has shape {X.shape}. "
                "Reshape your data, or if it is a list of records, pass pd.DataFrame(X)."
            )
        # scikit-learn's check takes longer than predicting one row.
        if reset or names is None or names != list(getattr(self, "feature_names_in_", ())):
            validate_data(self, indexable_rows(X), reset=reset, skip_check_array=True)
        return X

    # Features

    def _with_features(
        self, training: Dataset, validation: Dataset | None
    ) -> tuple[Dataset, Dataset | None]:
        if self._encoder is None:
            return training, validation
        fitter = self._cross_fitter(training)
        if not self.__sklearn_is_fitted__():  # earlier rounds need their features to stay the same
            is_monotonic = check_monotonic_cst(self, self.monotonic_cst) != 0
            self._encoder = self._encoder.fitted(training.X, fitter, is_monotonic)
            self._columns = self._encoder.stored()
        if validation is not None:
            validation = validation._replace(X=self._encoder.features(validation.X))
        return training._replace(X=self._encoder.training_features(training.X, fitter)), validation

    def _cross_fitter(self, training: Dataset) -> CrossFitter:
        # Neither class weights nor strata are used, since both would carry a row's own label.
        weights = training.sample_weights
        if weights is None:
            weights = np.ones(len(training.y))
        sets = in_order_of_rows(related_sets(training))
        folds = deal_into_folds(sets, None, N_FOLDS, self._seed())
        return CrossFitter(self._target_summary(training), weights, folds)

    def _column_of_feature(self) -> Array:
        """Give, for each feature that the trees read, the user's column that it comes from."""
        if self._encoder is None:
            return np.arange(self.n_features_in_)
        return self._encoder.column_of_feature

    def _column_names(self) -> list[str]:
        if hasattr(self, "feature_names_in_"):
            return self.feature_names_in_.tolist()
        return [f"x{position}" for position in range(self.n_features_in_)]

    def _monotonic_features(self) -> Array:
        """Give each feature's direction in `monotonic_cst`."""
        directions = check_monotonic_cst(self, self.monotonic_cst)
        if self._encoder is None:
            return directions
        n_features = np.bincount(self._encoder.column_of_feature)
        for position in np.flatnonzero(directions):
            found = f"monotonic_cst constrains column {self._column_names()[position]!r}"
            if self._encoder.is_category[position]:
                raise ValueError(
                    f"{found}, but categorical features cannot have monotonic constraints. If its "
                    "levels have an order, convert them to numbers."
                )
            if n_features[position] > 1:
                raise ValueError(
                    f"{found}, but the earlier rounds also use its weekday, hour or day of the "
                    "year. Set warm_start=False."
                )
        return directions[self._encoder.column_of_feature]

    # The fitted state

    @classmethod
    def _upgrade(cls, learned: dict[str, Any]) -> None:
        if "_learners" in learned:  # format 4 added it
            learned.setdefault("_columns", None)
        super()._upgrade(learned)

    def _rebuild_encoder(self) -> None:
        self._encoder = None
        if self._columns is not None:
            self._encoder = TableEncoder.from_stored(self._columns, self.n_features_in_)


def _needs_no_encoder(X: Any) -> bool:
    return type(X) is np.ndarray or column_names(X) is None or is_numeric_pandas(X)


def _named_positions(named: Any, names: list[Any] | None, n_columns: int) -> Array:
    """Find the columns that `categorical_features` gives as a mask, as positions or by name."""
    entries = np.asarray(named)
    if entries.dtype.kind == "b":
        if entries.shape != (n_columns,):
            raise ValueError(
                f"categorical_features is a boolean mask of shape {entries.shape}, but X has "
                f"{n_columns} columns. Give it one entry for each."
            )
        return np.flatnonzero(entries)
    if entries.dtype.kind in "iu":
        if entries.min() < 0 or entries.max() >= n_columns:
            raise ValueError(
                f"categorical_features holds the positions {entries.tolist()}, but those of X's "
                f"columns run from 0 to {n_columns - 1}."
            )
        return entries
    if names is None:
        raise ValueError(
            f"categorical_features holds {entries.tolist()}, but X has no column names. Pass "
            "integer positions or a boolean mask."
        )
    unknown = [name for name in entries.tolist() if name not in names]
    if unknown:
        raise ValueError(f"categorical_features names {unknown}, but X's columns are {names}.")
    return np.array([names.index(name) for name in entries.tolist()])
