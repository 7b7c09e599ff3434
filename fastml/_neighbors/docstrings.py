"""The parts of docstrings that the neighbour estimators share."""

from .._base import documented

_PARAMETERS = """
    algorithm : {"auto", "brute", "kd_tree", "ball_tree"}, default="auto"
        Changes the speed, never the answer. "ball_tree" is taken as "auto".
    leaf_size : int, default=30
        Accepted for compatibility, and unused.
    p : float, default=2
        The Minkowski power: greater than 0, or infinity.
    metric : str or callable, default="minkowski"
        Any of scikit-learn's, "precomputed" included, or "inner_product", whose distance is minus
        the product.
    metric_params : dict, optional
        ``{"w": weights}`` gives each feature of a Minkowski metric a non-negative weight.
        "seuclidean" needs the variances "V", and "mahalanobis" the covariance "V" or its inverse
        "VI".
    n_jobs : int, optional
        Threads to use. By default, all that Numba may use.
    copy : bool, default=True
        With False, `fit` borrows a C-contiguous array or memory map of floats or 8-bit integers,
        which must not be written to afterwards."""

_ATTRIBUTES = """
    effective_metric_ : str
        The name of the metric in use.
    effective_metric_params_ : dict
        The parameters of that metric.
    n_samples_fit_ : int
        The number of training rows.
    n_features_in_ : int
        The number of features seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only if `X` has column names."""

_RECALL = """
    recall : float, optional
        Search approximately, and find at least this share of the true neighbours on average, such
        as 0.95. Distances stay exact. By default, and wherever approximating would not be faster,
        the search is exact."""

_MEASURED_RECALL = """
    recall_ : float
        The recall that `fit` measured on held-out training rows, or 1 if the search is exact."""

with_search_docs = documented(
    search_parameters=_PARAMETERS,
    search_attributes=_ATTRIBUTES,
    recall_parameter=_RECALL,
    recall_attribute=_MEASURED_RECALL,
)
