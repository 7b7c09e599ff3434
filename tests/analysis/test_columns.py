"""Every function that reads a table as numbers refuses other columns, and names them."""

import datetime

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pytest

from fastml import KNeighborsClassifier, augment, dimensionality, distributed, plots

NUMBERS = np.arange(40.0).reshape(20, 2)
y = np.arange(20) % 2
NOISE = augment.GaussianNoise(1)


def local_model():
    return KNeighborsClassifier().fit(NUMBERS, y)


def sharded_model():
    return distributed.ShardedKNeighborsClassifier().fit(da.from_array(NUMBERS), y)


CALLS = {
    "distance_contrast": dimensionality.distance_contrast,
    "intrinsic_dimension": dimensionality.intrinsic_dimension,
    "contrast_curve": plots.contrast_curve,
    "decision_regions": lambda X: plots.decision_regions(local_model(), X, y),
    "label_retention": lambda X: augment.label_retention(X, y, NOISE),
    "vicinal_risk": lambda X: augment.vicinal_risk(local_model(), X, y, NOISE),
    "sharded predict": lambda X: sharded_model().predict(X),
}


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize("make_frame", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize("cell", ["text", datetime.datetime(2020, 1, 1)], ids=["text", "date"])
def test_text_and_dates_are_refused_by_name(name, make_frame, cell):
    frame = make_frame({"size": NUMBERS[:, 0], "when": [cell] * 20})
    with pytest.raises(ValueError, match="Column 'when' holds"):
        CALLS[name](frame)
