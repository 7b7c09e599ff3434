"""Fills missing cells from the nearest rows that have them."""

from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import validate_data

from .._base import Estimator, fitting, require
from .._sklearn import Interval, MissingValues, StrOptions, missing_mask
from ..kernels._neighbors import Neighbors, Snapshot, average, weighted_votes
from ..kernels._runtime import Array, as_matrix, thread_count
from .metrics import metric_of
from .weighting import Weights, weigh_neighbors


class KNNImputer(TransformerMixin, Estimator):
    """Fills each missing cell with the mean of the nearest training rows that have that column.

    A row that shares no column with any of them gets the column's mean. Among rows at equal
    distances, the earlier ones count.

    Parameters
    ----------
    missing_values : float, default=np.nan
    n_neighbors : int, default=5
    weights : {"uniform", "distance"} or callable, default="uniform"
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
    n_features_in_ : int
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
        "weights": [StrOptions({"uniform", "distance"}), callable],
        "metric": [StrOptions({"nan_euclidean"}), callable],
        **{name: ["boolean"] for name in ("copy", "add_indicator", "keep_empty_features")},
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
        self.missing_values, self.n_neighbors, self.weights = missing_values, n_neighbors, weights
        self.metric, self.copy, self.n_jobs = metric, copy, n_jobs
        self.add_indicator, self.keep_empty_features = add_indicator, keep_empty_features

    def _with_nan(self, X: Any, *, reset: bool) -> Array:
        finite = "allow-nan" if self.__sklearn_tags__().input_tags.allow_nan else True
        options = {
            "dtype": ("f8", "f4", "f2"),
            "ensure_all_finite": finite,
            "force_writeable": True,
        }
        rows = validate_data(self, X, reset=reset, copy=self.copy or reset, **options)
        rows[missing_mask(rows, self.missing_values)] = np.nan
        return rows

    @fitting
    def fit(self, X: Any, y: Any = None) -> Self:
        """Hold the training rows. `y` is ignored."""
        self._fit_X = self._with_nan(X, reset=True)
        self._rebuild()
        return self

    def _rebuild(self) -> None:
        rows = as_matrix(self._fit_X, "The stored training set", allow_nan=True)
        require(rows.shape[1] == self.n_features_in_, "its training set is misshapen")
        params = (
            {"missing_values": np.nan, "ensure_all_finite": False} if callable(self.metric) else {}
        )
        metric = metric_of(self.metric, params, rows.shape[1])
        self._index, self._is_present = Snapshot.of(rows, metric, "auto", 1), ~np.isnan(rows)

    def _means(self, lists: Neighbors, column: int) -> Array:
        """Average a column over lists of rows that have it."""
        is_near, values = lists.distances < np.inf, self._fit_X[lists.indices, column].astype(float)
        weights, places = weigh_neighbors(lists, self.weights).weights, np.arange(values.size)
        votes = weighted_votes(
            places.reshape(values.shape), is_near * (weights if weights.size else 1.0)
        )
        means = average(votes, values.reshape(-1, 1), np.array(values.shape[1:]), 1)[:, 0, 0]
        if not is_near[:, 0].all():
            donors = self._fit_X[self._is_present[:, column], column].astype(float)
            means[~is_near[:, 0]] = (donors / len(donors)).sum()
        return means

    def _fill(self, rows: Array, is_open: Array) -> None:
        """One search of each row serves all its gaps, but those that few of its nearest have."""
        ks = np.minimum(self._is_present.sum(axis=0), self.n_neighbors).tolist()
        (needy,), n_threads = np.nonzero(is_open.any(axis=1)), thread_count(self.n_jobs)
        queries, is_open = rows[needy], is_open[needy]
        depth = min(2 * self.n_neighbors + 2, len(self._fit_X))
        for chunk, lists in self._index.stream(queries, depth, n_threads):
            for column in np.flatnonzero(is_open[chunk].any(axis=0)).tolist():
                (some,), k = np.nonzero(is_open[chunk, column]), ks[column]
                is_donor = self._is_present[lists.indices[some], column]
                is_served = is_donor.sum(axis=1) >= k
                some = some[is_served]
                places = np.argsort(~is_donor[is_served], kind="stable")[:, :k]
                if some.size:
                    donors = Neighbors(*(each[some[:, np.newaxis], places] for each in lists))
                    rows[needy[chunk][some], column] = self._means(donors, column)
                    is_open[chunk][some, column] = False
        for column in np.flatnonzero(is_open.any(axis=0)).tolist():
            some, index = is_open[:, column], self._index.among(self._is_present[:, column])
            for chunk, lists in index.stream(queries[some], ks[column], n_threads):
                rows[needy[some][chunk], column] = self._means(lists, column)

    def _columns(self) -> tuple[Any, Any]:
        """Mark the columns that are kept, and those that get an indicator."""
        is_kept = self._is_present.any(axis=0) | self.keep_empty_features
        return is_kept, ~self._is_present.all(axis=0) & self.add_indicator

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
        is_missing, (is_kept, is_flagged) = np.isnan(rows), self._columns()
        has_donors = self._is_present.any(axis=0)
        if (is_open := is_missing & has_donors).any():
            self._fill(rows, is_open)
        rows[:, ~has_donors] = 0
        kept = rows if is_kept.all() else rows[:, is_kept]
        return np.hstack([kept, is_missing[:, is_flagged]]) if is_flagged.any() else kept

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Name the columns that `transform` gives."""
        self._check_fitted()
        names = OneToOneFeatureMixin.get_feature_names_out(self, input_features)
        is_kept, is_flagged = self._columns()
        return np.concatenate([names[is_kept], "missingindicator_" + names[is_flagged]])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = bool(missing_mask(np.array([np.nan]), self.missing_values)[0])
        return tags
