"""Real data from the folder that FASTML_DATA names, and synthetic data that is hard on purpose."""

import os
from pathlib import Path

import numpy as np
import pytest


def real_file(name):
    """Give the path of a file in the folder of real data sets, or skip the test."""
    if not os.environ.get("FASTML_DATA"):
        pytest.skip("FASTML_DATA does not name the folder of real data sets")
    return Path(os.environ["FASTML_DATA"]) / name


def real(name, *keys):
    """Give some arrays of a data set: by default X_train, y_train, X_test and y_test."""
    with np.load(real_file(f"{name}.npz")) as file:
        return [file[key] for key in keys or ("X_train", "y_train", "X_test", "y_test")]


def real_frame(name):
    """Give X_train, y_train, X_test and y_test of a table with categories."""
    import pandas as pd

    X = pd.read_parquet(real_file(f"frames/{name}.parquet"))
    y = X.pop("target").to_numpy()
    n_train = len(y) - len(y) // 4
    return X[:n_train], y[:n_train], X[n_train:], y[n_train:]


def _outlier(rng, n, d):
    X = rng.normal(size=(n, d))
    X[rng.integers(n)] *= 1e12
    return X


def _zero_rows(rng, n, d):
    return rng.normal(size=(n, d)) * (rng.random((n, 1)) < 0.8)


def _filled(value, share):
    return lambda rng, n, d: np.where(
        rng.random((n, d)) < share / d, value, rng.normal(size=(n, d))
    )


HARD = {
    "normal": lambda rng, n, d: rng.normal(size=(n, d)),
    "float32": lambda rng, n, d: rng.normal(size=(n, d)).astype(np.float32),
    "integers": lambda rng, n, d: rng.integers(3, size=(n, d)).astype(np.float32),
    "offset": lambda rng, n, d: 1e9 + rng.normal(size=(n, d)),
    "float32 offset": lambda rng, n, d: (1e5 + rng.integers(9, size=(n, d))).astype(np.float32),
    "mixed scales": lambda rng, n, d: rng.normal(size=(n, d)) * 10.0 ** rng.integers(-12, 12, d),
    "huge": lambda rng, n, d: rng.normal(size=(n, d)) * 1e200,
    "tiny": lambda rng, n, d: rng.normal(size=(n, d)) * 1e-200,
    "largest": lambda rng, n, d: rng.uniform(-1, 1, (n, d)) * 1.7e308,
    "subnormal": lambda rng, n, d: rng.integers(50, size=(n, d)) * 5e-324,
    "rows of all scales": lambda rng, n, d: (
        rng.normal(size=(n, d)) * 10.0 ** rng.integers(-60, 60, (n, 1))
    ),
    "duplicates": lambda rng, n, d: rng.normal(size=(4, d))[rng.integers(4, size=n)],
    "all equal": lambda rng, n, d: np.full((n, d), 0.1),
    "near ties": lambda rng, n, d: rng.integers(2, size=(n, d)) + 1e-9 * rng.normal(size=(n, d)),
    "tight clusters": lambda rng, n, d: (
        rng.normal(size=(3, d))[rng.integers(3, size=n)] + 1e-7 * rng.normal(size=(n, d))
    ),
    "low rank": lambda rng, n, d: rng.normal(size=(n, 2)) @ rng.normal(size=(2, d)),
    "heavy tails": lambda rng, n, d: rng.standard_cauchy((n, d)),
    "sorted": lambda rng, n, d: np.sort(rng.normal(size=(n, d)), axis=0),
    "outlier": _outlier,
    "zero rows": _zero_rows,
    "fill values": _filled(9.96921e36, 0.1),
    "sentinels": _filled(-9999999, 0.3),
    "flags": lambda rng, n, d: rng.random((n, d)) < 2 / (d + 3),
    "quarters": lambda rng, n, d: (rng.integers(-3, 4, size=(n, d)) * 0.75).astype(np.float16),
}


def adult_as_text():
    """Give adult's training and test frames, with text categories and gaps of both kinds."""
    import pandas as pd

    X, y, X_test, y_test = real("adult")
    frame = pd.DataFrame(np.vstack([X, X_test]).astype(float)).add_prefix("c")
    for name in ("c1", "c3", "c5", "c6", "c7", "c8", "c9", "c13"):
        frame[name] = frame[name].map("kind {:.0f}".format, na_action="ignore")
    frame.loc[::50, "c0"] = np.nan
    frame["income"] = np.where(np.r_[y, y_test] > 0, ">50K", "<=50K")
    return frame[: len(X)], frame[len(X) :]
