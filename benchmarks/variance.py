"""Prints estimates of the variance beside its definition: ``python -m benchmarks.variance``."""

import numpy as np
from mlxtend.evaluate import bias_variance_decomp
from sklearn.base import is_regressor

import fastml
from benchmarks.report import markdown
from tests.worlds import WORLDS

N_ROWS, N_TRAIN, N_DATA_SETS = 1000, 450, 20
SETTINGS = {
    "k": ("KNeighbors", {}, "n_neighbors", [1, 5, 25]),
    "rounds": ("AdaBoost", {}, "n_estimators", [3, 10, 50]),
    "depth of one tree": ("AdaBoost", {"n_estimators": 1}, "max_depth", [2, 4, 8]),
}


def compare(model, sample, target, rng):
    """Give the truth, our mean estimate, mlxtend's, and how often two errors reach the truth."""
    study = fastml.BiasVariance(model, n_rounds=400, random_state=0)
    truth = study.simulate(sample, target, n_train=N_TRAIN, n_test=4000).variance_
    ours, errors, loss = [], [], "mse" if is_regressor(model) else "0-1_loss"
    for seed in range(N_DATA_SETS):
        study.set_params(n_rounds=100, random_state=seed).fit(*sample(N_ROWS, rng))
        ours.append(study.variance_)
        errors.append(study.standard_errors_.variance)
    theirs = [
        bias_variance_decomp(model, *sample(N_TRAIN, rng), *sample(300, rng), loss, 40, seed)[2]
        for seed in range(5)
    ]
    return (
        truth,
        np.mean(ours),
        np.mean(theirs),
        np.mean(np.abs(np.subtract(ours, truth)) < 2 * np.array(errors)),
    )


def main():
    rng, rows = np.random.default_rng(0), []
    for world, (sample, target) in WORLDS.items():
        kind = "Regressor" if target(sample(2, rng)[0]).ndim == 1 else "Classifier"
        for over, (family, params, name, values) in SETTINGS.items():
            models = [getattr(fastml, family + kind)(**params, **{name: each}) for each in values]
            *variances, covered = np.transpose([compare(m, sample, target, rng) for m in models])
            cells = [" ".join(f"{value:.3f}" for value in each) for each in variances]
            rows.append(
                [world, f"{over} {', '.join(map(str, values))}", *cells, f"{covered.mean():.0%}"]
            )
    print(markdown(["data", "setting", "fresh draws", "disjoint", "mlxtend", "covered"], rows))


if __name__ == "__main__":
    main()
