"""Converts other libraries' data frames to pandas, which both exports work with."""

from typing import Any

import pandas as pd


def as_pandas(X: Any) -> Any:
    """Convert a polars frame or an Arrow table. Give a pandas frame back as it is."""
    if hasattr(X, "column_names"):
        return X.to_pandas()
    if hasattr(X, "get_columns"):  # its own to_pandas needs pyarrow
        return pd.DataFrame(X.to_dict(as_series=False))
    return X
