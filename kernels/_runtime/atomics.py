"""Lets the workers of one kernel share counters, which are items of an int64 array."""

import sys
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from .compiling import jit
from .internals import cgutils

_YIELD = "SwitchToThread" if sys.platform == "win32" else "sched_yield"
_SPINS = 2048  # before a waiting worker gives up its core


def _item(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, values[0])
    return builder.gep(array.data, [values[1]])


@intrinsic
def fetch_add(typing: Any, array: Any, at: Any, value: Any) -> Any:
    """Add to an item, and give what it held before."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        item = _item(context, builder, signature, values)
        return builder.atomic_rmw("add", item, values[2], "acq_rel")

    return types.int64(array, types.int64, types.int64), generate


@intrinsic
def compare_and_swap(typing: Any, array: Any, at: Any, old: Any, new: Any) -> Any:
    """Replace an item if it is still `old`, and say whether it was."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        item = _item(context, builder, signature, values)
        return builder.extract_value(builder.cmpxchg(item, *values[2:], "acq_rel", "acquire"), 1)

    return types.boolean(array, types.int64, types.int64, types.int64), generate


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
