"""Fills missing values from the nearest training rows that have them.

A *donor* for a column is a training row that has a value in it.
"""

from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.impute import MissingIndicator
from sklearn.utils.validation import validate_data

from .._base import Estimator, fitting, require
from .._sklearn import Interval, MissingValues, StrOptions, fit_on_mask, missing_mask
from .._validation import check_numeric_columns
from ..kernels._neighbors import Neighbors, Snapshot, average, inverse_distances, weighted_votes
from ..kernels._runtime import Array, as_matrix, thread_count
from .metrics import build_metric
from .ties import select_lists
from .weighting import Weights, checked_function_weights


class KNNImputer(TransformerMixin, Estimator):
    """Fills each missing cell with the mean of the nearest training rows that have that column.

    A row that shares no column with any of them gets the column's mean. Among rows at equal
    distances, the earlier ones count.

    Parameters
    ----------
    missing_values : float, default=np.nan
        The value that marks a missing cell.
    n_neighbors : int, default=5
        The number of neighbours whose values are averaged for each missing cell.
    weights : {"uniform", "distance"} or callable, default="uniform"
        A function takes a matrix of distances and returns their weights. A training row that shares
        no column with the query is infinitely far, and gets no weight whatever it returns.
    metric : "nan_euclidean" or callable, default="nan_euclidean"
        A function takes two rows, in which missing cells are NaN, and `missing_values`.
    copy : bool, default=True
        With False, `transform` fills an array of floats in place.
    add_indicator : bool, default=False
        Append a column of flags for each column that had a missing cell in training.
    keep_empty_features : bool, default=False
        Keep the columns that were wholly missing in training, as zeros.
    n_jobs : int, optional
        Threads to use. By default, all that Numba may use.

    Attributes
    ----------
    indicator_ : sklearn.impute.MissingIndicator or None
        With `add_indicator`, its ``features_`` lists the columns that get flags.
    n_features_in_ : int
        The number of features seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only if `X` has column names.

    Examples
    --------
    >>> KNNImputer(n_neighbors=2).fit_transform([[0, 2], [1, np.nan], [2, 4], [9, 9]])[1]
    array([1., 3.])
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "missing_values": [MissingValues()],
        "n_neighbors": [Interval(Integral, 1, None, closed="left")],
        "weights": [StrOptions({"uniform", "distance"}), callable, None],
        "metric": [StrOptions({"nan_euclidean"}), callable],
        "copy": ["boolean"],
        "add_indicator": ["boolean"],
        "keep_empty_features": ["boolean"],
        "n_jobs": [Integral, None],
    }
    _learned = ("_fit_X",)
    _derived = ("_index", "_is_present")

    def __init__(
        self,
        *,
        missing_values: Any = np.nan,
        n_neighbors: int = 5,
        weights: Weights = "uniform",
        metric: Any = "nan_euclidean",
        copy: bool = True,
        add_indicator: bool = False,
        keep_empty_features: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.missing_values = missing_values
        self.n_neighbors = n_neighbors
        self.weights = weights
        self.metric = metric
        self.copy = copy
        self.n_jobs = n_jobs
        self.add_indicator = add_indicator
        self.keep_empty_features = keep_empty_features

    def _with_nan(self, X: Any, *, reset: bool) -> Array:
        """Check a table, and give it as floats with NaN for each missing value."""
        check_numeric_columns(X)
        rows = validate_data(
            self,
            X,
            reset=reset,
            copy=self.copy or reset,
            dtype=(np.float64, np.float32, np.float16),
            ensure_all_finite="allow-nan" if self._nan_is_missing() else True,
            force_writeable=True,
        )
        rows[missing_mask(rows, self.missing_values)] = np.nan
        return rows

    def _nan_is_missing(self) -> bool:
        return bool(missing_mask(np.array([np.nan]), self.missing_values)[0])

    @fitting
    def fit(self, X: Any, y: Any = None) -> Self:
        """Hold the training rows. `y` is ignored."""
        self._fit_X = self._with_nan(X, reset=True)
        self._rebuild()
        return self

    def _rebuild(self) -> None:
        rows = as_matrix(self._fit_X, "The stored training set", allow_nan=True)
        require(rows.shape[1] == self.n_features_in_, "its training set is misshapen")
        params = {}
        if callable(self.metric):
            params = {"missing_values": np.nan, "ensure_all_finite": False}
        metric = build_metric(self.metric, params, rows.shape[1])
        self._index = Snapshot.of(rows, metric, "auto", 1)
        self._is_present = ~np.isnan(rows)

    @property
    def indicator_(self) -> Any:
        """The indicator of missing values, or None without `add_indicator`."""
        self._check_fitted()
        if not self.add_indicator:
            return None
        indicator = MissingIndicator(missing_values=self.missing_values, error_on_new=False)
        return fit_on_mask(indicator, self._has_indicator()[np.newaxis])

    def _fill(self, rows: Array, is_missing: Array) -> None:
        """Fill the marked cells of `rows` in place. Each of their columns must have a donor."""
        incomplete = np.flatnonzero(is_missing.any(axis=1))
        queries = rows[incomplete]  # a copy, so no search sees a value that was filled in
        is_pending = is_missing[incomplete]
        ks = np.minimum(self._is_present.sum(axis=0), self.n_neighbors).tolist()
        n_threads = thread_count(self.n_jobs)

        # One search of a row, somewhat deeper than k, finds k donors for most of its columns.
        depth = min(2 * self.n_neighbors + 2, len(self._fit_X))
        for chunk, neighbors in self._index.stream(queries, depth, n_threads):
            for column in np.flatnonzero(is_pending[chunk].any(axis=0)).tolist():
                lists = np.flatnonzero(is_pending[chunk, column])
                lists, donors = self._first_donors(neighbors, lists, column, ks[column])
                if lists.size:
                    rows[incomplete[chunk][lists], column] = self._donor_means(donors, column)
                    is_pending[chunk.start + lists, column] = False

        # For the cells that are left, search among the donors of each column.
        for column in np.flatnonzero(is_pending.any(axis=0)).tolist():
            pending = np.flatnonzero(is_pending[:, column])
            index = self._index.among(self._is_present[:, column])
            for chunk, donors in index.stream(queries[pending], ks[column], n_threads):
                rows[incomplete[pending[chunk]], column] = self._donor_means(donors, column)

    def _first_donors(
        self, neighbors: Neighbors, lists: Array, column: int, k: int
    ) -> tuple[Array, Neighbors]:
        """Give those of some `lists` that hold k donors for a column, and their first k."""
        is_donor = self._is_present[neighbors.indices[lists], column]
        has_enough = is_donor.sum(axis=1) >= k
        lists = lists[has_enough]
        places = np.argsort(~is_donor[has_enough], kind="stable")[:, :k]
        chosen = (lists[:, np.newaxis], places)
        return lists, Neighbors(neighbors.distances[chosen], neighbors.indices[chosen])

    def _donor_means(self, donors: Neighbors, column: int) -> Array:
        """Average a column over lists of donors."""
        means = np.empty(len(donors.indices))
        # A donor that shares no column with the query is infinitely far.
        has_near_donor = donors.distances[:, 0] < np.inf
        if not has_near_donor.all():
            present = self._fit_X[self._is_present[:, column], column].astype(float)
            means[~has_near_donor] = (present / len(present)).sum()  # a plain sum could overflow
            donors = select_lists(donors, has_near_donor)
        if has_near_donor.any():
            values = self._fit_X[donors.indices, column].astype(float)
            places = np.arange(values.size).reshape(values.shape)
            votes = weighted_votes(places, self._donor_weights(donors))
            ks = np.array([values.shape[1]])
            means[has_near_donor] = average(votes, values.reshape(-1, 1), ks, 1)[:, 0, 0]
        return means

    def _donor_weights(self, donors: Neighbors) -> Array:
        """Weigh the donors. One that is infinitely far gets no weight."""
        is_near = donors.distances < np.inf
        if callable(self.weights):
            result = np.where(is_near, self.weights(donors.distances.copy()), 0)
            return checked_function_weights(result, donors.distances)
        if self.weights == "distance":
            return inverse_distances(donors.distances)
        return is_near.astype(float)

    def _is_kept(self) -> Any:
        """Mark the columns that `transform` keeps."""
        return self._is_present.any(axis=0) | self.keep_empty_features

    def _has_indicator(self) -> Any:
        """Mark the columns for which `transform` appends a column of flags."""
        return ~self._is_present.all(axis=0) & self.add_indicator

    def transform(self, X: Any) -> Array:
        """Fill the missing cells.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_output_features)
        """
        self._check_fitted()
        rows = self._with_nan(X, reset=False)
        is_missing = np.isnan(rows)
        has_donors = self._is_present.any(axis=0)
        is_fillable = is_missing & has_donors
        if is_fillable.any():
            self._fill(rows, is_fillable)
        rows[:, ~has_donors] = 0

        is_kept = self._is_kept()
        if not is_kept.all():
            rows = rows[:, is_kept]
        has_indicator = self._has_indicator()
        if has_indicator.any():
            rows = np.hstack([rows, is_missing[:, has_indicator]])
        return rows

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Name the columns that `transform` gives."""
        self._check_fitted()
        names = OneToOneFeatureMixin.get_feature_names_out(self, input_features)
        indicators = "missingindicator_" + names[self._has_indicator()]
        return np.concatenate([names[self._is_kept()], indicators])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self._nan_is_missing()
        return tags
