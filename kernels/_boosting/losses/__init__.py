"""The losses of gradient boosting, one in each file.

To add a loss, add a file here with a subclass of `interface.Loss`. Nothing else needs to change:
every file in this folder is imported, and the estimators take the `name` of any loss that they
find. `squared_error` is the simplest example, and `quantile` shows a loss with its own leaf values.

Three files are not losses: `interface`, `links`, and `numerics`, which has what several share.
"""

import pkgutil
from importlib import import_module

from .interface import LOSSES, Loss

for _module in pkgutil.iter_modules(__path__):
    import_module(f"{__name__}.{_module.name}")


def loss_names(*, classification: bool) -> set[str]:
    """Name the losses for classification, or those for regression."""
    return {name for name, kind in LOSSES.items() if kind.link.is_for_classes == classification}


def make_loss(name: str, alpha: float = 0.5) -> Loss:
    """Give the loss of a name."""
    if name not in LOSSES:
        raise ValueError(f"There is no loss named {name!r}. Choose one of {sorted(LOSSES)}.")
    return LOSSES[name](alpha)
