"""Fast, exact k-nearest neighbours and AdaBoost on the CPU.

This package is a thin layer: it validates input once, runs `fastml.kernels`, and wraps the result.

- Neighbours: `KNeighborsClassifier`, `KNeighborsRegressor`, their ``CV`` forms,
  `NearestNeighbors`, `KNeighborsTransformer` and `minkowski_distances`.
- Boosting: `AdaBoostClassifier`, `AdaBoostRegressor` and `MajorityBoostClassifier`.
- Diagnosis: `BiasVariance`, `fastml.augment`, `fastml.dimensionality` and `fastml.plots`.
- Production: `save`, `load`, `warmup`, `fastml.distributed` and the ``fastml`` command.

Names load on first use, so that importing `fastml.kernels` does not import scikit-learn.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ._analysis.bias_variance import BiasVariance
    from ._analysis.decomposition import Decomposition
    from ._analysis.mlxtend_style import bias_variance_decomp
    from ._boosting.classifier import AdaBoostClassifier
    from ._boosting.majority import MajorityBoostClassifier
    from ._boosting.regressor import AdaBoostRegressor
    from ._boosting.stump import Stump
    from ._neighbors.cv import KNeighborsClassifierCV, KNeighborsRegressorCV
    from ._neighbors.supervised import KNeighborsClassifier, KNeighborsRegressor
    from ._neighbors.unsupervised import KNeighborsTransformer, NearestNeighbors
    from ._saving import load, save
    from ._warmup import warmup
    from .kernels import minkowski_distances

__version__ = "0.1.0"

__all__ = [
    "AdaBoostClassifier",
    "AdaBoostRegressor",
    "BiasVariance",
    "Decomposition",
    "KNeighborsClassifier",
    "KNeighborsClassifierCV",
    "KNeighborsRegressor",
    "KNeighborsRegressorCV",
    "KNeighborsTransformer",
    "MajorityBoostClassifier",
    "NearestNeighbors",
    "Stump",
    "bias_variance_decomp",
    "load",
    "minkowski_distances",
    "save",
    "warmup",
]

# Pickles name these modules, so a class that moves must stay importable from its old one.
_HOMES = {
    "._analysis.bias_variance": ["BiasVariance"],
    "._analysis.decomposition": ["Decomposition"],
    "._analysis.mlxtend_style": ["bias_variance_decomp"],
    "._boosting.classifier": ["AdaBoostClassifier"],
    "._boosting.majority": ["MajorityBoostClassifier"],
    "._boosting.regressor": ["AdaBoostRegressor"],
    "._boosting.stump": ["Stump"],
    "._neighbors.cv": ["KNeighborsClassifierCV", "KNeighborsRegressorCV"],
    "._neighbors.supervised": ["KNeighborsClassifier", "KNeighborsRegressor"],
    "._neighbors.unsupervised": ["KNeighborsTransformer", "NearestNeighbors"],
    "._saving": ["load", "save"],
    "._warmup": ["warmup"],
    ".kernels": ["minkowski_distances"],
}
_SUBMODULES = ("augment", "dimensionality", "distributed", "kernels", "plots")


def __getattr__(name: str) -> object:
    if name in _SUBMODULES:
        return import_module(f".{name}", __name__)
    for home, names in _HOMES.items():
        if name in names:
            globals()[name] = getattr(import_module(home, __name__), name)
            return globals()[name]
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
