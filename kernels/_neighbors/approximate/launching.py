"""Launches `visit_cells` on arguments that have been converted for compiled code in advance.

Numba takes longer to convert the dozens of arrays in a `VisitJob` than the kernel takes to answer a
query. So a job is converted once, into a buffer, and the kernel reads it there by a `Reference`.
"""

from functools import cache
from typing import Any

import numpy as np
from numba import int64, typeof
from numba.extending import intrinsic

from ..._runtime import Array, Parallel, Routines, aligned_empty, ceil_div, jit
from ..._runtime.references import Reference
from .visiting import VisitJob, visit_cells

_BUFFER_BYTES = 8192
_QUEUE = int64[::1]
_call_visit_cells = Routines(int64, int64, _QUEUE, int64).call


@intrinsic
def _store_at(typing: Any, address: Any, job: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        assert context.get_abi_sizeof(values[1].type) <= _BUFFER_BYTES
        builder.store(values[1], builder.inttoptr(values[0], values[1].type.as_pointer()))
        return values[0]

    return int64(int64, job), generate


@jit()
def _convert(job: VisitJob, buffer: Array) -> int:
    """Write a job into a buffer, and give its address."""
    return _store_at(buffer.ctypes.data, job)


@Parallel
@jit(internal=True)
def _visit(worker: int, queue: Array, kernel_address: int, job_address: int) -> None:
    _call_visit_cells(kernel_address, worker, queue, job_address)


@cache
def _compiled_for(job_type: Any) -> int:
    return Routines(int64, int64, _QUEUE, Reference(job_type)).address_of(visit_cells)


def kernel_address_for(job: VisitJob) -> int:
    """Compile `visit_cells` for jobs whose fields have the types of this one's, or load it."""
    return _compiled_for(typeof(job))


class Launch:
    """A job that can be run many times. Its arrays may be written to in between."""

    def __init__(self, job: VisitJob, kernel_address: int) -> None:
        self.job = job  # which also keeps the arrays alive
        self._kernel_address = kernel_address
        self._buffer = aligned_empty((_BUFFER_BYTES,), np.uint8)
        self._job_address = _convert(job, self._buffer)
        self._n_tasks = ceil_div(len(job.collector.counts), job.space.queries_per_task)

    def run(self) -> None:
        """Fill the job's lists, with a worker for each task."""
        _visit(self._n_tasks, self._n_tasks, self._kernel_address, self._job_address)
