"""Atomic operations on the int64 fields of a record that several workers share.

A field is named by a constant string, as in ``fetch_add(counters, "n_done", 1)``. Whatever a
worker wrote before it changed a field is visible to any worker that then reads the change.
"""

import sys
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from .compiling import jit
from .internals import cgutils

_YIELD_FUNCTION = "SwitchToThread" if sys.platform == "win32" else "sched_yield"
_TRIES_BEFORE_YIELDING = 2048


def field_pointer(builder: Any, record_type: Any, record: Any, name: str) -> Any:
    """Emit the address of an int64 field of a record."""
    return cgutils.get_record_member(builder, record, record_type.offset(name), ir.IntType(64))


@intrinsic(prefer_literal=True)
def atomic_load(typing: Any, record: Any, name: Any) -> Any:
    """Read a field that another worker may change."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        field = field_pointer(builder, record, values[0], name.literal_value)
        return builder.load_atomic(field, "acquire", align=8)

    return types.int64(record, name), generate


@intrinsic(prefer_literal=True)
def atomic_store(typing: Any, record: Any, name: Any, value: Any) -> Any:
    """Write a field that another worker may read."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        field = field_pointer(builder, record, values[0], name.literal_value)
        builder.store_atomic(values[2], field, "release", align=8)

    return types.none(record, name, types.int64), generate


@intrinsic(prefer_literal=True)
def fetch_add(typing: Any, record: Any, name: Any, amount: Any) -> Any:
    """Add to a field, and return what it held before."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        field = field_pointer(builder, record, values[0], name.literal_value)
        return builder.atomic_rmw("add", field, values[2], "acq_rel")

    return types.int64(record, name, types.int64), generate


@intrinsic(prefer_literal=True)
def compare_and_swap(typing: Any, record: Any, name: Any, old: Any, new: Any) -> Any:
    """Set a field to `new` if it still holds `old`, and say whether it did."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        field = field_pointer(builder, record, values[0], name.literal_value)
        previous_and_success = builder.cmpxchg(field, values[2], values[3], "acq_rel", "acquire")
        return builder.extract_value(previous_and_success, 1)

    return types.boolean(record, name, types.int64, types.int64), generate


@intrinsic
def _yield_core(typing: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        function_type = ir.FunctionType(ir.IntType(32), [])
        function = cgutils.get_or_insert_function(builder.module, function_type, _YIELD_FUNCTION)
        builder.call(function, [])

    return types.none(), generate


@jit(inline=True)
def back_off(n_failed_tries: int) -> None:
    """After many failed tries, give up the core: the awaited thread may need it."""
    if n_failed_tries >= _TRIES_BEFORE_YIELDING:
        _yield_core()
