"""Runs a kernel on many threads. The project's one ``prange`` loop is here, in `_prange_loop`.

A parallel kernel is written as the serial code of one worker::

    @Parallel
    @jit(internal=True)
    def add_up_rows(worker, queue, X, sums):
        for row in claim(queue):
            sums[row] = X[row].sum()

    add_up_rows(len(X), n_threads, X, sums)

`claim` hands each task to exactly one worker, and `worker` numbers the workers from 0, so that
each can find its own scratch space. Workers may run one after another, so none may count on
another having started.

The way from the call to the kernel is::

    Parallel.__call__ -> launch -> _prange_loop -> kernel     where prange is safe
    Parallel.__call__ -> on_threads -> launch -> kernel       elsewhere

The loop calls the kernel by address, so that it is compiled once for all kernels. A loop for each
would compile its kernel three more times, and ``prange`` could not pass it nested tuples.
"""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, models, register_model

from .compiling import jit, signed
from .internals import RefType, cgutils, get_thread_mask, iternext_impl, set_thread_mask
from .layers import PLAIN_THREADS, threading_layer
from .threads import on_threads

_INT64 = ir.IntType(64)
_THUNK_TYPE = ir.FunctionType(ir.VoidType(), [_INT64, _INT64])
_NO_LOOP = 0  # in place of the address of the prange loop


class Parallel:
    """Decorates ``kernel(worker, queue, *args)``. Call it as ``(n_tasks, n_workers, *args)``."""

    def __init__(self, kernel: Callable[..., None]) -> None:
        self._launch = _make_launcher(kernel)

    def __call__(self, n_tasks: int, n_workers: int, *args: Any) -> None:
        arguments = (_new_queue(n_tasks), *args)
        n_workers = min(n_workers, n_tasks)
        if n_workers <= 1:
            self._launch(_NO_LOOP, 0, arguments)
        elif threading_layer() == PLAIN_THREADS:
            on_threads(lambda worker: self._launch(_NO_LOOP, worker, arguments), n_workers)
        else:
            self._run_under_prange(n_workers, arguments)

    def _run_under_prange(self, n_workers: int, arguments: tuple[Any, ...]) -> None:
        hosts_mask = get_thread_mask()
        try:
            set_thread_mask(min(n_workers, hosts_mask))  # wake no more threads than have work
            self._launch(_address_of_prange_loop(), n_workers, arguments)
        finally:
            set_thread_mask(hosts_mask)


def _make_launcher(kernel: Callable[..., None]) -> Any:
    def launch(prange_loop: int, number: int, arguments: tuple[Any, ...]) -> None:
        """Run `number` workers under the `prange_loop`. With `_NO_LOOP`, be the worker `number`.

        One function does both, so that the kernel is linked and optimised only once.
        """
        if prange_loop == _NO_LOOP:
            kernel(number, *arguments)
        else:
            loop_arguments = (_make_thunk(kernel, arguments), _put_on_stack(arguments))
            _call_thunk(prange_loop, number, _put_on_stack(loop_arguments))

    launch.__module__ = kernel.__module__  # so that an edit to the kernel's source recompiles it
    launch.__qualname__ = f"launch_{kernel.__name__}"
    return jit()(launch)


@intrinsic
def _put_on_stack(typing: Any, arguments: Any) -> Any:
    """Copy a tuple to the caller's stack, and return its address."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.ptrtoint(cgutils.alloca_once_value(builder, values[0]), _INT64)

    return types.int64(arguments), generate


@intrinsic
def _make_thunk(typing: Any, function: Any, arguments: Any) -> Any:
    """Return the address of a *thunk*: a wrapper that hides the types of a function's arguments.

    ``thunk(number, address)`` reads a tuple like `arguments` from the address, and calls
    ``function(number, *arguments)``. It cannot pass an error on, so builds that check bounds
    never use the loop.
    """
    call_signature = typing.resolve_function_type(function, (types.int64, *arguments), {})

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        compiled = function.dispatcher.overloads[call_signature.args]
        context.add_linking_libs([compiled.library])
        thunk = ir.Function(builder.module, _THUNK_TYPE, builder.module.get_unique_name("thunk"))
        thunk.linkage = "internal"

        body = ir.IRBuilder(thunk.append_basic_block())
        number, address = thunk.args
        tuple_pointer = body.inttoptr(address, values[1].type.as_pointer())
        items = cgutils.unpack_tuple(body, body.load(tuple_pointer))
        context.call_internal_no_propagate(body, compiled.fndesc, call_signature, [number, *items])
        body.ret_void()
        return builder.ptrtoint(thunk, _INT64)

    return types.int64(function, arguments), generate


@intrinsic
def _call_thunk(typing: Any, thunk: Any, number: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.call(builder.inttoptr(values[0], _THUNK_TYPE.as_pointer()), values[1:])

    return types.none(types.int64, types.int64, types.int64), generate


@jit(parallel=True, allocates=True)
def _prange_loop(n_workers: int, kernel_thunk: int, arguments_address: int) -> None:
    for worker in numba.prange(n_workers):
        _call_thunk(kernel_thunk, worker, arguments_address)


@jit()
def _address_of_prange_loop() -> int:
    """Return the loop's thunk. A kernel that named the loop would start a layer when loaded."""
    return _make_thunk(_prange_loop, (signed(0), signed(0)))


def compile_starter() -> None:
    """Compile the ``prange`` loop, which warming up on a single core would never reach."""
    if threading_layer() != PLAIN_THREADS:
        _address_of_prange_loop()


# The queue of tasks. Only the code below knows that it is a pair of integers.


def _new_queue(n_tasks: int) -> Any:
    next_task = 0
    return np.array([next_task, n_tasks], np.int64)


class _TaskIterator(types.SimpleIteratorType):
    """Numba's type for the result of `claim`. Its value is the address of the queue."""

    def __init__(self) -> None:
        super().__init__("TaskIterator", types.int64)


register_model(_TaskIterator)(models.OpaqueModel)


@intrinsic
def claim(typing: Any, queue: Any) -> Any:
    """Iterate over the numbers of the tasks that no other worker has taken."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        array = context.make_array(queue)(context, builder, values[0])
        return builder.bitcast(array.data, cgutils.voidptr_t)

    return _TaskIterator()(queue), generate


@lower_builtin("iternext", _TaskIterator)
@iternext_impl(RefType.UNTRACKED)
def _take_next_task(context: Any, builder: Any, signature: Any, values: Any, result: Any) -> None:
    next_task_pointer = builder.bitcast(values[0], _INT64.as_pointer())
    task = builder.atomic_rmw("add", next_task_pointer, _INT64(1), "monotonic")
    n_tasks = builder.load(builder.gep(next_task_pointer, [_INT64(1)]))
    result.set_valid(builder.icmp_signed("<", task, n_tasks))
    result.yield_(task)
