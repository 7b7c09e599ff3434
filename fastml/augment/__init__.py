"""Data augmentation: training on perturbed copies of the rows, and measuring its effect.

A transform is any callable ``transform(X, rng)`` that returns a perturbed `X` in which each row
keeps its label. `rng` is a NumPy Generator. The transforms here never write to their input.
"""

from ._estimators import AugmentedClassifier, AugmentedRegressor
from ._risk import empirical_risk, label_retention, vicinal_risk
from ._transforms import ColorJitter, Compose, Flip, GaussianNoise, ShiftedCrop

__all__ = [
    "AugmentedClassifier",
    "AugmentedRegressor",
    "ColorJitter",
    "Compose",
    "Flip",
    "GaussianNoise",
    "ShiftedCrop",
    "empirical_risk",
    "label_retention",
    "vicinal_risk",
]
