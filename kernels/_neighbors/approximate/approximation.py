"""A segment's cells, with the searcher that is built for them."""

from dataclasses import replace
from typing import Any, Self

import numpy as np

from ..._runtime import Array, Lock, dense
from ..collectors import Collector, Neighbors
from ..metrics import Metric
from ..table import Table
from .calibration import learn_cells
from .cells import Cells, are_enough_rows, can_have_cells
from .choosing import effective_k
from .searcher import CellSearcher


def _surveyed(rows: Array, metric: Metric) -> Table:
    """Give a table with a transform. Equal rows stay apart, since each has a lane in its cell."""
    table = Table(rows, metric)
    return replace(table, transform=table.surveyed().transform)


class Approximation:
    """Searches a segment's rows with a recall, wherever its cells are calibrated for that."""

    description = "search of the nearest cells"

    def __init__(self, rows: Array, metric: Metric, cells: Cells) -> None:
        self.cells = cells
        self._rows = rows
        self._metric = metric
        self._n_calibrated_rows = int(cells.sizes.sum())
        self._lock = Lock()
        self._is_built = False
        self._searcher: CellSearcher | None = None

    @classmethod
    def learn(
        cls, rows: Any, allowed: Array, metric: Metric, recall: float, n_threads: int
    ) -> Self | None:
        """Learn cells from the allowed rows. Give None if an exact search is about as fast."""
        if not can_have_cells(rows, metric):
            return None
        is_used = allowed if allowed.size else np.ones(len(rows), bool)
        if not are_enough_rows(int(is_used.sum()), rows.shape[1]):
            return None
        table = _surveyed(rows, metric)
        learned = learn_cells(table, is_used, recall, n_threads)
        if learned is None:
            return None
        cells, searcher = learned
        approximation = cls(rows, metric, cells)
        approximation._searcher = searcher
        approximation._is_built = True
        return approximation

    @classmethod
    def restore(cls, rows: Any, metric: Metric, stored: Any) -> Self:
        """Check what `Cells.stored` gave. The rows are not read until they are searched."""
        if not can_have_cells(rows, metric):
            raise ValueError("The stored model is inconsistent: such rows cannot have cells.")
        return cls(rows, metric, Cells.from_stored(stored, rows.shape[1]))

    def recall_for(self, k: int) -> float:
        """Give the recall that calibration measured for k neighbours."""
        return float(self.cells.recalls[k]) if k < len(self.cells.recalls) else 1.0

    def serves(self, k: int, n_allowed: int) -> bool:
        """Say whether a search is approximate. For a large k or few allowed rows, it is exact."""
        return 0 < effective_k(k, self._n_calibrated_rows, n_allowed) < len(self.cells.limits)

    def searcher(self, n_threads: int) -> CellSearcher | None:
        """Give the searcher, building it if need be. None means that rows cannot be screened."""
        if not self._is_built:
            with self._lock:
                if not self._is_built:
                    table = _surveyed(self._rows, self._metric)
                    if table.transform is not None:
                        self._searcher = CellSearcher.for_cells(table, self.cells, n_threads)
                    self._is_built = True
        return self._searcher

    def try_one_query(self, query: Any, k: int, allowed: Array, n_allowed: int) -> Neighbors | None:
        """Answer one query, unless the search must be exact or the searcher is yet to be built."""
        if self._searcher is None or not self.serves(k, n_allowed):
            return None
        return self._searcher.nearest(dense(query), k, allowed)

    def try_search(self, queries: Any, collector: Collector, n_threads: int) -> bool:
        """Fill a list for each query, unless the search must be exact. Say whether it did."""
        n_allowed = len(self._rows)
        if collector.allowed.size:
            n_allowed = int(np.count_nonzero(collector.allowed))
        if not self.serves(collector.k, n_allowed):
            return False
        searcher = self.searcher(n_threads)
        if searcher is None:
            return False
        searcher.search(dense(queries), collector, n_threads)
        return True
