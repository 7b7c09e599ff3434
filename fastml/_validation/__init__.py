"""Turns users' tables, targets and weights into checked arrays.

The kernels check no bounds, so everything that an estimator passes them comes through here.

- `rows`: the table `X`.
- `columns`: its columns that are not plain numbers.
- `targets`: labels, regression targets and groups.
- `weights`: `sample_weight` and `class_weight`.
"""

from .columns import check_numeric_columns, column_kind
from .rows import (
    any_rows,
    dense_rows,
    indexable_rows,
    learner_rows,
    numeric_matrix,
    query_rows,
    search_rows,
    sparse_rows,
    take,
)
from .targets import (
    encode_labels,
    group_codes,
    label_codes,
    natural_labels,
    numeric_targets,
    targets_for,
    without_column_axis,
)
from .weights import checked_weights, class_factors, class_row_weights, weighted_rows

__all__ = [
    "any_rows",
    "check_numeric_columns",
    "checked_weights",
    "class_factors",
    "class_row_weights",
    "column_kind",
    "dense_rows",
    "encode_labels",
    "group_codes",
    "indexable_rows",
    "label_codes",
    "learner_rows",
    "natural_labels",
    "numeric_matrix",
    "numeric_targets",
    "query_rows",
    "search_rows",
    "sparse_rows",
    "take",
    "targets_for",
    "weighted_rows",
    "without_column_axis",
]
