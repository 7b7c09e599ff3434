"""Data augmentation, and the vicinal risk that it minimises.

A transform is any callable ``(X, rng) -> X`` that keeps each row's label, where `rng` is a NumPy
Generator. The ones here never write to their input.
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
