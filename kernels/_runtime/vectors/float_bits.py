"""Vector operations on the bits of floats."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from ..cpu import HAS_HALF_FLOATS
from .simd import Vector

_I32 = ir.IntType(32)


@intrinsic
def bits_of(typing: Any, value: Any) -> Any:
    """Give the bits of a float64, or of a vector of them, as int64."""
    result = Vector(types.int64, value.lanes) if isinstance(value, Vector) else types.int64

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.bitcast(values[0], context.get_value_type(result))

    return result(value), generate


@intrinsic
def small_to_float(typing: Any, vector: Any) -> Any:
    """Convert int64 lanes from 0 to 2 ** 52 to float64. AVX2 has no instruction for that."""
    result = Vector(types.float64, vector.lanes)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        floats, bits = context.get_value_type(result), values[0].type(1075 << 52)
        shifted = builder.bitcast(builder.add(values[0], bits), floats)
        return builder.fsub(shifted, floats(2.0**52))

    return result(vector), generate


@intrinsic
def sort_keys(typing: Any, vector: Any) -> Any:
    """Give the bits of non-negative float32 lanes as uint32, each ending in its lane's number."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        words = ir.VectorType(_I32, vector.lanes)
        leading = builder.and_(builder.bitcast(values[0], words), words(-vector.lanes))
        return builder.or_(leading, words(list(range(vector.lanes))))

    return Vector(types.uint32, vector.lanes)(vector), generate


@intrinsic
def from_half(typing: Any, bits: Any) -> Any:
    """Give float32 lanes for the bits of float16 ones, a type that Numba lacks."""
    result = Vector(types.float32, bits.lanes)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        floats, words = context.get_value_type(result), ir.VectorType(_I32, bits.lanes)
        if HAS_HALF_FLOATS:
            halves = builder.bitcast(values[0], ir.VectorType(ir.HalfType(), bits.lanes))
            return builder.fpext(halves, floats)
        moved = builder.shl(builder.sext(values[0], words), words(13))
        size = builder.and_(moved, words(0x7FFF << 13))
        is_finite = builder.icmp_signed("<", size, words(31 << 23))
        size = builder.select(is_finite, size, builder.or_(size, words(255 << 23)))
        whole = builder.or_(size, builder.and_(moved, words(-(1 << 31))))
        return builder.fmul(builder.bitcast(whole, floats), floats(2.0**112))

    return result(bits), generate


@intrinsic
def split_float(typing: Any, vector: Any) -> Any:
    """Split non-negative float32 lanes into the exponent and the significand, in [1, 2)."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        words, floats = ir.VectorType(_I32, vector.lanes), values[0].type
        bits = builder.bitcast(values[0], words)
        exponent = builder.sub(builder.lshr(bits, words(23)), words(127))
        significand = builder.or_(builder.and_(bits, words(2**23 - 1)), words(127 << 23))
        parts = builder.sitofp(exponent, floats), builder.bitcast(significand, floats)
        return context.make_tuple(builder, signature.return_type, parts)

    return types.UniTuple(vector, 2)(vector), generate


@intrinsic
def from_exponent(typing: Any, biased: Any) -> Any:
    """Give ``2 ** (biased - 127)`` as float32 for int32 lanes from 1 to 255 (infinity)."""
    result = Vector(types.float32, biased.lanes)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        bits = builder.shl(values[0], values[0].type(23))
        return builder.bitcast(bits, context.get_value_type(result))

    return result(biased), generate
