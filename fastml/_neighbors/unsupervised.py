"""The estimators that search for neighbours and have no targets."""

from typing import Any, ClassVar, Self

from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from .._base import fitting, updating
from .._sklearn import StrOptions
from .base import NeighborsBase
from .docstrings import with_search_docs
from .nearest import KNeighborsBase
from .within import RadiusBase

_MODES = {"mode": [StrOptions({"distance", "connectivity"})]}


class _Unsupervised(NeighborsBase):
    """A neighbour estimator that is fitted on rows alone."""

    @fitting
    def fit(self, X: Any, y: Any = None) -> Self:
        """Check and hold the rows of `X`.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        y : ignored

        Returns
        -------
        self
        """
        self._fit_rows(self._training_rows(X))
        return self

    @updating
    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Append rows. The model then answers as if it had been fitted on all of them.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        y : ignored

        Returns
        -------
        self
        """
        if not self.__sklearn_is_fitted__():
            return self.fit(X)
        self._add_rows(self._new_rows(X))
        return self


class _Transformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, _Unsupervised):
    """A transformer whose output has a column for each training row."""

    @property
    def _n_features_out(self) -> int:
        return self.n_samples_fit_


@with_search_docs
class NearestNeighbors(_Unsupervised, KNeighborsBase, RadiusBase):
    """Searches for the k nearest rows, or for all rows within a radius.

    Parameters
    ----------
    n_neighbors : int, default=5
        The number of neighbours to find for each query.
    radius : float, default=1.0
        The distance within which a row is a neighbour.
    {search_parameters}
    {recall_parameter}

    Attributes
    ----------
    {search_attributes}
    {recall_attribute}

    Examples
    --------
    >>> search = NearestNeighbors(n_neighbors=1).fit([[1e9 + 3], [1e9 + 1]])
    >>> search.kneighbors([[1e9]])
    (array([[1.]]), array([[1]]))
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **KNeighborsBase._parameter_constraints,
        **RadiusBase._parameter_constraints,
    }

    def __init__(
        self,
        *,
        n_neighbors: int = 5,
        radius: float = 1.0,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: Any = "minkowski",
        p: float = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        copy: bool = True,
        recall: float | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.radius = radius
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.n_jobs = n_jobs
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.copy = copy
        self.recall = recall


@with_search_docs
class KNeighborsTransformer(_Transformer, KNeighborsBase):
    """Turns rows into their neighbour graph, for estimators with ``metric="precomputed"``.

    Parameters
    ----------
    mode : {"distance", "connectivity"}, default="distance"
        Whether an edge holds the distance or 1.
    n_neighbors : int, default=5
        In "distance" mode one more is found, since a training row is its own neighbour.
    {search_parameters}
    {recall_parameter}

    Attributes
    ----------
    {search_attributes}
    {recall_attribute}

    Examples
    --------
    >>> KNeighborsTransformer(n_neighbors=1).fit_transform([[0], [1], [3]]).toarray()
    array([[0., 1., 0.],
           [1., 0., 0.],
           [0., 2., 0.]])
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **KNeighborsBase._parameter_constraints,
        **_MODES,
    }

    def __init__(
        self,
        *,
        mode: str = "distance",
        n_neighbors: int = 5,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: Any = "minkowski",
        p: float = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        copy: bool = True,
        recall: float | None = None,
    ) -> None:
        self.mode = mode
        self.n_neighbors = n_neighbors
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.n_jobs = n_jobs
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.copy = copy
        self.recall = recall

    def transform(self, X: Any) -> Any:
        """Give the graph that joins each row of `X` to its nearest training rows.

        Parameters
        ----------
        X : array-like of shape (n_queries, n_features)

        Returns
        -------
        sparse CSR matrix of shape (n_queries, n_samples_fit_)
        """
        k = self.n_neighbors
        if self.mode == "distance":  # a training row's first neighbour is itself
            k += 1
        return self.kneighbors_graph(X, k, self.mode)


@with_search_docs
class RadiusNeighborsTransformer(_Transformer, RadiusBase):
    """Turns rows into the graph of the training rows within a radius.

    Parameters
    ----------
    mode : {"distance", "connectivity"}, default="distance"
        Whether an edge holds the distance or 1.
    radius : float, default=1.0
        The distance within which a row is a neighbour.
    {search_parameters}

    Attributes
    ----------
    {search_attributes}
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **RadiusBase._parameter_constraints,
        **_MODES,
    }

    def __init__(
        self,
        *,
        mode: str = "distance",
        radius: float = 1.0,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: Any = "minkowski",
        p: float = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        copy: bool = True,
    ) -> None:
        self.mode = mode
        self.radius = radius
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.n_jobs = n_jobs
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.copy = copy

    def transform(self, X: Any) -> Any:
        """Give the graph that joins each row of `X` to the training rows within the radius.

        Parameters
        ----------
        X : array-like of shape (n_queries, n_features)

        Returns
        -------
        sparse CSR matrix of shape (n_queries, n_samples_fit_)
        """
        return self.radius_neighbors_graph(X, mode=self.mode)
