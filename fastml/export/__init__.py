"""Hands boosted trees to other tools: to shap for explanations, and to ONNX for serving.

Both functions need the ``export`` extra. Each imports its own libraries when it is first called.
"""

from typing import Any

from .._host.extras import needs_extra

__all__ = ["to_onnx", "to_shap"]


def to_shap(model: Any, background: Any = None) -> Any:
    """Make an explainer that divides each prediction among the columns.

    Parameters
    ----------
    model : AdaBoostClassifier, GradientBoostingClassifier or GradientBoostingRegressor
        A fitted model on built-in trees.
    background : array-like or sparse matrix of shape (n_samples, n_features), optional
        The rows that a prediction is compared with, by shap's interventional method. All of them
        are used, and the time grows with their number. By default, a prediction is compared with
        the training rows, each counted by its weight.

    Returns
    -------
    shap.TreeExplainer
        It takes the same rows as `predict`, dense or sparse, and checks their columns in the same
        way. A row's contributions and the `expected_value` add up to `decision_function`, or to a
        regressor's `predict`. Under the Poisson and gamma losses, they add up to its logarithm.

    Raises
    ------
    TypeError
        If the model is not a sum of built-in trees.
    """
    with needs_extra("export"):
        from ._shap import BoostingExplainer
    return BoostingExplainer(model, background)


def to_onnx(model: Any, X: Any) -> Any:
    """Convert a model to an ONNX graph, and check that the graph answers as the model does.

    Parameters
    ----------
    model : AdaBoostClassifier, GradientBoostingClassifier or GradientBoostingRegressor
        A fitted model on built-in trees, alone or at the end of a Pipeline.
    X : array-like or sparse matrix of shape (n_samples, n_features)
        Rows in the form in which the model was fitted. The graph is run on all of them, and on
        copies with missing values, so more rows make a stronger check.

    Returns
    -------
    onnx.ModelProto
        Its input is the matrix ``X``, in the precision that the model was fitted on. Where a
        ColumnTransformer takes a data frame, or some column holds text, categories or dates, each
        column is an input of shape (n, 1). Dates are fed as seconds since 1970. The outputs are
        ``label`` and ``probabilities``, or for a regressor ``prediction``.

    Raises
    ------
    TypeError
        If the model is not a sum of built-in trees.
    ValueError
        If a step cannot be converted, or the graph's answers differ from the model's. The message
        names the step.
    """
    with needs_extra("export"):
        from ._onnx import export_checked
    return export_checked(model, X)
