"""Runs a serial kernel on many threads, in whichever way is safe in the host process.

A parallel kernel is written as one worker: ``kernel(worker, queue, *args)`` loops over
``claim(queue)`` and uses `worker` to find its own scratch space. `Parallel` starts the workers
from one ``prange`` loop where that is safe, and from plain threads elsewhere.
"""

import multiprocessing
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from numbers import Integral
from queue import SimpleQueue
from types import FunctionType
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, models, register_model

from .compiling import jit, signed
from .host import Lock, is_forked, keeping_openmp_limits, thread_limit
from .internals import RefType, cgutils, iternext_impl, thread_mask

_WORD = ir.IntType(64)
_THUNK = ir.FunctionType(ir.VoidType(), [_WORD, _WORD])

# Waking a thread costs about as much as this many simple operations.
_WORK_PER_THREAD = 50_000
_SECONDS_PER_CHUNK = 0.15


def _running_layer() -> str | None:
    try:
        return str(numba.threading_layer())
    except ValueError:
        return None


# GNU OpenMP dies in a forked child, whoever started it before the fork. Where the system cannot
# tell, a layer that ran before this import, or in a worker process, may have come through one.
_may_be_forked = is_forked() or bool(_running_layer() or multiprocessing.parent_process())
_starting = Lock()
_idle: list[SimpleQueue[Any]] = []  # the inboxes of threads that wait for work
_single_threaded = ContextVar("single_threaded", default=False)


def _after_fork() -> None:
    global _may_be_forked
    _may_be_forked = True
    _idle.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


def threading_layer() -> str:
    """Name what runs the workers: Numba's "omp" or "tbb" layer, or plain "threads"."""
    if _may_be_forked or os.environ.get("FASTML_THREADING") == "threads":
        return "threads"
    if _running_layer() is None:
        with _starting:
            start_method = multiprocessing.get_start_method(allow_none=True)
            with keeping_openmp_limits():
                numba.get_num_threads()  # starts the layer, which also pins the start method
            multiprocessing.set_start_method(start_method, force=True)
    layer = str(numba.threading_layer())
    # The workqueue layer aborts the process when two threads use it at once.
    return "threads" if layer == "workqueue" else layer


@contextmanager
def one_thread() -> Iterator[None]:
    """Keep kernels on the calling thread, for a host that shares out the cores itself."""
    token = _single_threaded.set(True)
    try:
        yield
    finally:
        _single_threaded.reset(token)


def thread_count(n_jobs: int | None) -> int:
    """Turn `n_jobs` into a number of threads, without starting Numba's threading layer."""
    limit = thread_mask() if _running_layer() else int(numba.config.NUMBA_NUM_THREADS)
    limit = 1 if _single_threaded.get() else thread_limit(limit)
    if n_jobs is None:
        return limit
    if not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise ValueError(f"n_jobs must be None or a non-zero integer, got {n_jobs!r}.")
    return min(int(n_jobs), limit) if n_jobs > 0 else max(limit + 1 + int(n_jobs), 1)


def worth_waking(n_threads: int, work: float) -> int:
    """Limit the threads to those that `work` simple operations keep busy."""
    return int(max(1, min(n_threads, work // _WORK_PER_THREAD)))


def paced(n_items: int, first: int, most: int) -> Iterator[slice]:
    """Cut a range into chunks that each take the caller a fraction of a second.

    Python answers Ctrl-C only between kernels, and the cost of an item depends on the data, so
    each chunk is sized by how long the last one took.
    """
    start, size = 0, first
    while start < n_items:
        size = max(1, min(size, most))
        began = time.perf_counter()
        yield slice(start, min(start + size, n_items))
        start += size
        size = int(size * min(16, _SECONDS_PER_CHUNK / (time.perf_counter() - began + 1e-9)))


def _serve(inbox: SimpleQueue[Any]) -> None:
    while True:
        inbox.get()()


def on_threads(work: Callable[[int], object], n_workers: int) -> None:
    """Call ``work(worker)`` once for each worker, on plain threads.

    They are daemons, since the standard library's pools refuse work once the main thread has ended.
    """
    outcomes, n_started = SimpleQueue[BaseException | None](), 0

    def job(worker: int, inbox: SimpleQueue[Any]) -> None:
        outcome = None
        try:
            work(worker)
        except BaseException as error:
            outcome = error
        _idle.append(inbox)
        outcomes.put(outcome)

    try:
        for worker in range(1, n_workers):
            try:
                inbox = _idle.pop()
            except IndexError:
                inbox = SimpleQueue()
                threading.Thread(target=_serve, args=[inbox], name="fastml", daemon=True).start()
            inbox.put(partial(job, worker, inbox))
            n_started += 1
        work(0)
    finally:
        errors = [error for _ in range(n_started) if (error := outcomes.get())]
    if errors:
        raise errors[0]


def in_chunks(work: Callable[[slice], object], n_items: int, size: int, n_threads: int) -> None:
    """Call `work` on each chunk of a range, on plain threads: for NumPy, which releases the GIL."""
    if 0 < n_items <= size:
        work(slice(0, n_items))
        return
    starts, errors = iter(range(0, n_items, size)), list[BaseException]()

    def take_chunks(worker: int) -> None:
        try:
            for start in starts:
                if not errors:
                    work(slice(start, min(start + size, n_items)))
        except BaseException as error:  # such as Ctrl-C, which only one thread sees
            errors.append(error)
            raise

    on_threads(take_chunks, min(n_threads, -(-n_items // size)))


class _Tasks(types.SimpleIteratorType):
    def __init__(self) -> None:
        super().__init__("Tasks", types.int64)


register_model(_Tasks)(models.OpaqueModel)


@intrinsic
def claim(typing: Any, queue: Any) -> Any:
    """Iterate over the tasks that no other worker has taken. A queue is ``[next, n_tasks]``."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        counter = context.make_array(queue)(context, builder, values[0]).data
        return builder.bitcast(counter, cgutils.voidptr_t)

    return _Tasks()(queue), generate


@lower_builtin("iternext", _Tasks)
@iternext_impl(RefType.UNTRACKED)
def _next_task(context: Any, builder: Any, signature: Any, values: Any, result: Any) -> None:
    counter = builder.bitcast(values[0], _WORD.as_pointer())
    task = builder.atomic_rmw("add", counter, _WORD(1), "monotonic")
    result.set_valid(builder.icmp_signed("<", task, builder.load(builder.gep(counter, [_WORD(1)]))))
    result.yield_(task)


@intrinsic
def _address_of(typing: Any, arguments: Any) -> Any:
    """Put a tuple on the caller's stack, and give its address."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.ptrtoint(cgutils.alloca_once_value(builder, values[0]), _WORD)

    return types.int64(arguments), generate


@intrinsic
def _thunk_of(typing: Any, kernel: Any, arguments: Any) -> Any:
    """Give the address of a ``thunk(number, address)`` that calls ``kernel(number, *arguments)``.

    With the types thus erased, one ``prange`` loop serves every kernel. A loop for each would
    compile its kernel three more times, and could not pass it nested tuples.
    """
    call = typing.resolve_function_type(kernel, (types.int64, *arguments), {})

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        compiled = kernel.dispatcher.overloads[call.args]
        context.add_linking_libs([compiled.library])
        thunk = ir.Function(builder.module, _THUNK, builder.module.get_unique_name("thunk"))
        thunk.linkage = "internal"
        body = ir.IRBuilder(thunk.append_basic_block())
        number, address = thunk.args
        bound = body.load(body.inttoptr(address, values[1].type.as_pointer()))
        context.call_internal_no_propagate(
            body, compiled.fndesc, call, [number, *cgutils.unpack_tuple(body, bound)]
        )
        body.ret_void()
        return builder.ptrtoint(thunk, _WORD)

    return types.int64(kernel, arguments), generate


@intrinsic
def _call(typing: Any, thunk: Any, number: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.call(builder.inttoptr(values[0], _THUNK.as_pointer()), values[1:])

    return types.none(types.int64, types.int64, types.int64), generate


@jit(parallel=True, allocates=True)
def _start_workers(n_workers: int, thunk: int, address: int) -> None:
    for worker in numba.prange(n_workers):
        _call(thunk, worker, address)


@jit()
def _starter() -> int:
    """Give the loop's address: a kernel that named it would start Numba's layer on loading."""
    return _thunk_of(_start_workers, (signed(0), signed(0)))


_kernel: Any = None  # each copy of _launch sees its own kernel under this name


def _launch(starter: int, number: int, arguments: tuple[Any, ...]) -> None:
    """Have the `starter` run a `number` of workers; without one, be the worker of that number."""
    if starter:
        _call(starter, number, _address_of((_thunk_of(_kernel, arguments), _address_of(arguments))))
    else:
        _kernel(number, *arguments)


def compile_starter() -> None:
    """Compile the ``prange`` loop, which a machine of one core would never come to run."""
    if threading_layer() != "threads":
        _starter()


class Parallel:
    """Decorates an internal worker kernel; call the result as ``(n_tasks, n_workers, *args)``."""

    def __init__(self, kernel: Callable[..., None]) -> None:
        # A kernel passed as an argument or held in a closure would defeat Numba's cache.
        launch = FunctionType(_launch.__code__, {**globals(), "_kernel": kernel})
        launch.__qualname__ = f"launch_{kernel.__module__.rpartition('.')[2]}_{kernel.__qualname__}"
        self._launch: Any = jit()(launch)

    def __call__(self, n_tasks: int, n_workers: int, *args: Any) -> None:
        arguments = np.array([0, n_tasks], np.int64), *args
        n_workers = min(n_workers, n_tasks)
        if n_workers <= 1:
            self._launch(0, 0, arguments)
        elif threading_layer() == "threads":
            on_threads(lambda worker: self._launch(0, worker, arguments), n_workers)
        else:
            previous = thread_mask()
            try:
                thread_mask(min(n_workers, previous))
                self._launch(_starter(), n_workers, arguments)
            finally:
                thread_mask(previous)
