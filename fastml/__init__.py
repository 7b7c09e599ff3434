"""Fast, exact k-nearest neighbours and boosting on the CPU.

This package is a thin layer: it validates input once, runs `fastml.kernels`, and wraps the result.

- Neighbours: `KNeighborsClassifier`, `KNeighborsRegressor`, their ``CV`` forms,
  `NearestNeighbors`, `KNeighborsTransformer`, `KNNImputer` and `minkowski_distances`.
- Boosting: `GradientBoostingClassifier`, `GradientBoostingRegressor`, `AdaBoostClassifier`,
  `AdaBoostRegressor` and `MajorityBoostClassifier`.
- Diagnosis: `BiasVariance`, `fastml.augment`, `fastml.dimensionality` and `fastml.plots`.
- Production: `save`, `load`, `warmup`, `fastml.export`, `fastml.distributed` and the command line.

The public names are listed in ``__init__.pyi``, where type checkers find them too. Each loads on
first use, so that importing `fastml.kernels` does not import scikit-learn.
"""

import ast
from importlib import import_module
from pkgutil import get_data

__version__ = "0.4.0"

# The module that holds each name, or None for a submodule.
_MODULE_OF_NAME = {
    alias.name: statement.module
    for statement in ast.parse(get_data(__name__, "__init__.pyi") or "").body
    if isinstance(statement, ast.ImportFrom)
    for alias in statement.names
}
__all__ = sorted(name for name, module in _MODULE_OF_NAME.items() if module)


def __getattr__(name: str) -> object:
    if name not in _MODULE_OF_NAME:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = _MODULE_OF_NAME[name]
    if module is None:
        value = import_module(f".{name}", __name__)
    else:
        value = getattr(import_module(f".{module}", __name__), name)
    globals()[name] = value  # so that the next use does not come here
    return value


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
