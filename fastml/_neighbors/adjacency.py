"""Turns lists of neighbours into the sparse matrix of a graph."""

from typing import Any

from scipy.sparse import csr_array, csr_matrix
from sklearn import get_config

from ..kernels._neighbors import Ragged


def make_graph(lists: Ragged, mode: str, n_rows: int) -> Any:
    """Wrap lists of neighbours in the sparse type that scikit-learn is configured for."""
    data, indices, starts = lists
    if mode == "connectivity":
        data[:] = 1
    kind = csr_array if get_config().get("sparse_interface") == "sparray" else csr_matrix
    return kind((data, indices, starts), shape=(len(starts) - 1, n_rows))


def check_mode(mode: str) -> None:
    """Refuse an unknown kind of graph."""
    if mode not in ("connectivity", "distance"):
        raise ValueError(
            f'Unsupported mode, must be one of "connectivity", or "distance" '
            f'but got "{mode}" instead'
        )
