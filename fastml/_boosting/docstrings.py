"""The parts of their docstrings that all boosters share."""

SHARED_PARAMETERS = """
    warm_start : bool, default=False
        Keep the rounds of the last fit, and add more up to `n_estimators`.
    n_iter_no_change : int, optional
        Turns on early stopping. Some rows are held out, and the fit stops when this many rounds in
        a row have not improved the score on them. The rounds up to the best score are kept.
    validation_fraction : float, default=0.1
        The fraction of the rows that early stopping holds out, unless `fit` is given `X_val`.
    tol : float, default=1e-4
        A round counts as an improvement if it raises `validation_score_` by more than this.
    n_jobs : int, optional
        The number of threads for the built-in trees. By default, all that Numba may use.
    verbose : bool, default=False
        Show a progress bar.
"""

SHARED_ATTRIBUTES = """
    trees_ : list of scikit-learn trees
        The built-in trees, for ``export_text`` and ``plot_tree``.
    n_estimators_ : int
        The number of rounds that were kept.
    validation_score_ : ndarray of shape (n_estimators_,)
        The score on the validation rows after each round, or empty if there were none. For a
        classifier it is minus the log-loss. For a regressor it is the fraction of a constant
        prediction's loss that the model removes.
    feature_importances_ : ndarray of shape (n_features_in_,)
        Each feature's share of the model's importance.
    n_features_in_ : int
        The number of features seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only if `X` has column names.
"""
