"""Reduces the lanes of a vector to their sum, minimum or maximum.

A *fold* combines the lower half of a vector with the upper half, again and again. That order is
fixed, so a sum of floats is the same on every CPU.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from ..cpu import VECTOR_BITS
from .simd import Vector, emit_larger, emit_smaller, shuffle

_I32 = ir.IntType(32)


def _add(builder: Any, a: Any, b: Any) -> Any:
    if isinstance(a.type.element, ir.IntType):
        return builder.add(a, b)
    return builder.fadd(a, b)


def _fold(builder: Any, vector: Any, combine: Callable[..., Any], lanes: int) -> Any:
    """Fold a vector until so many lanes are left."""
    while vector.type.count > lanes:
        half = vector.type.count // 2
        lower = shuffle(builder, vector, range(half))
        upper = shuffle(builder, vector, range(half, 2 * half))
        vector = combine(builder, lower, upper)
    return vector


def _fold_to_scalar(combine: Callable[..., Any]) -> Any:
    def fold(typing: Any, vector: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return builder.extract_element(_fold(builder, values[0], combine, 1), _I32(0))

        return vector.dtype(vector), generate

    return intrinsic(fold)


fold_max = _fold_to_scalar(emit_larger)
fold_min = _fold_to_scalar(emit_smaller)
fold_sum = _fold_to_scalar(_add)


@intrinsic
def fold_pairs(typing: Any, vector: Any) -> Any:
    """Return two sums: of the first two lanes in each group of four, and of the last two."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        fours = _fold(builder, values[0], _add, 4)
        sums = _add(builder, shuffle(builder, fours, [0, 2]), shuffle(builder, fours, [1, 3]))
        parts = [builder.extract_element(sums, _I32(lane)) for lane in (0, 1)]
        return context.make_tuple(builder, signature.return_type, parts)

    return types.UniTuple(vector.dtype, 2)(vector), generate


@intrinsic
def fold_to_eight(typing: Any, vector: Any) -> Any:
    """Sum eight interleaved vectors, each as `fold_sum` would, into the lanes of one."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _fold(builder, values[0], _add, 8)

    return Vector(vector.dtype, 8)(vector), generate


@intrinsic
def narrow_min(typing: Any, vector: Any) -> Any:
    """Fit a vector of two registers into one, by the minimum of its halves. Leave others alone."""
    is_wide = vector.lanes * vector.dtype.bitwidth == 2 * VECTOR_BITS
    lanes = vector.lanes // 2 if is_wide else vector.lanes

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _fold(builder, values[0], emit_smaller, lanes)

    return Vector(vector.dtype, lanes)(vector), generate
