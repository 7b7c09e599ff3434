"""Lets the workers of one kernel share counters and a lock, which are items of an int64 array."""

import sys
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from .arrays import Array
from .compiling import jit
from .internals import cgutils

_YIELD = "SwitchToThread" if sys.platform == "win32" else "sched_yield"
_SPINS = 256  # before a waiting worker gives up its core


def _item(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, values[0])
    return builder.gep(array.data, [values[1]])


def _updating(operation: str) -> Any:
    def update(typing: Any, array: Any, at: Any, value: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            item = _item(context, builder, signature, values)
            return builder.atomic_rmw(operation, item, values[2], "acq_rel")

        return types.int64(array, types.int64, types.int64), generate

    return intrinsic(update)


# Each takes a contiguous array, an index and a value, and gives what the item held before.
fetch_add = _updating("add")
_exchange = _updating("xchg")


@intrinsic
def peek(typing: Any, array: Any, at: Any) -> Any:
    """Read an item that another worker may change."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load_atomic(_item(context, builder, signature, values), "acquire", 8)

    return types.int64(array, types.int64), generate


@intrinsic
def _yield_core(typing: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = ir.FunctionType(ir.IntType(32), [])
        builder.call(cgutils.get_or_insert_function(builder.module, kind, _YIELD), [])

    return types.none(), generate


@jit(inline=True)
def wait(n_tries: int) -> int:
    """Count a try. After many, let another thread run: it may be the one that is waited for."""
    if n_tries >= _SPINS:
        _yield_core()
    return n_tries + 1


@jit(inline=True)
def lock(array: Array, at: int) -> None:
    """Take a lock."""
    n_tries = 0
    while peek(array, at) or _exchange(array, at, 1):
        n_tries = wait(n_tries)


@jit(inline=True)
def unlock(array: Array, at: int) -> None:
    """Release a lock."""
    _exchange(array, at, 0)
