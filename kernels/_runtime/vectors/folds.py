"""Reduces vectors, always by halves, so that a sum is the same on every CPU."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from ..cpu import VECTOR_BITS
from .simd import Vector, emit_larger, emit_smaller, shuffle

_I32 = ir.IntType(32)


def _add(builder: Any, a: Any, b: Any) -> Any:
    return builder.add(a, b) if isinstance(a.type.element, ir.IntType) else builder.fadd(a, b)


def _fold(builder: Any, value: Any, combine: Callable[..., Any], lanes: int) -> Any:
    while value.type.count > lanes:
        half = value.type.count // 2
        value = combine(builder, *(shuffle(builder, value, range(i, i + half)) for i in (0, half)))
    return value


def _folding(combine: Callable[..., Any]) -> Any:
    def fold(typing: Any, vector: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return builder.extract_element(_fold(builder, values[0], combine, 1), _I32(0))

        return vector.dtype(vector), generate

    return intrinsic(fold)


fold_max = _folding(emit_larger)
fold_min = _folding(emit_smaller)
fold_sum = _folding(_add)


@intrinsic
def fold_pairs(typing: Any, vector: Any) -> Any:
    """Sum the first two of every four lanes, and apart from them the other two."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        fours = _fold(builder, values[0], _add, 4)
        sums = _add(builder, shuffle(builder, fours, [0, 2]), shuffle(builder, fours, [1, 3]))
        parts = [builder.extract_element(sums, _I32(lane)) for lane in (0, 1)]
        return context.make_tuple(builder, signature.return_type, parts)

    return types.UniTuple(vector.dtype, 2)(vector), generate


@intrinsic
def fold_to_eight(typing: Any, vector: Any) -> Any:
    """Give the `fold_sum` of eight interleaved vectors as one."""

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
