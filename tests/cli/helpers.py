"""Small tools that the command line's tests share."""

import re

import pandas as pd

import fastml

FIT = "fit t.csv --target y --model knn -o m"


def write_csv(path="t.csv", /, **columns):
    pd.DataFrame(columns).to_csv(path, index=False)


def predicted(outcome):
    """Give the lines that predict printed, without the header."""
    return outcome.out.splitlines()[1:]


def printed_score(out, name="accuracy"):
    return float(re.search(rf"{name} +([\d.]*\d)", out)[1])


def has_training_rows(*rows):
    """Say whether the kNN in the file m holds exactly these rows."""
    model = fastml.load("m")
    distances, _ = model.kneighbors(pd.DataFrame(rows, columns=model.feature_names_in_), 1)
    return model.n_samples_fit_ == len(rows) and distances.max() < 1e-12
