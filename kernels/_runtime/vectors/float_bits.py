"""Vector operations on the bits of floats."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from ..cpu import HAS_HALF_FLOATS
from .simd import Vector

_I32 = ir.IntType(32)

# A float32 is a sign bit, 8 bits of biased exponent, and 23 bits of fraction.
_FRACTION_BITS = 23
_EXPONENT_BIAS = 127
_SIGN_BIT = -(1 << 31)
# A float16 has 5 bits of exponent and 10 of fraction.
_HALF_FRACTION_BITS = 10
_HALF_EXPONENT_BIAS = 15

_BITS_OF_TWO_TO_THE_52 = (1023 + 52) << 52  # as a float64


@intrinsic
def bits_of(typing: Any, value: Any) -> Any:
    """Return the bits of a float64, or of a vector of them, as int64."""
    result = Vector(types.int64, value.lanes) if isinstance(value, Vector) else types.int64

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.bitcast(values[0], context.get_value_type(result))

    return result(value), generate


@intrinsic
def small_to_float(typing: Any, vector: Any) -> Any:
    """Convert int64 lanes from 0 to 2 ** 52 to float64. AVX2 has no instruction for that."""
    result = Vector(types.float64, vector.lanes)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        # The integer becomes the fraction of 2 ** 52, which makes that number 2 ** 52 + integer.
        floats = context.get_value_type(result)
        bits = builder.add(values[0], values[0].type(_BITS_OF_TWO_TO_THE_52))
        return builder.fsub(builder.bitcast(bits, floats), floats(2.0**52))

    return result(vector), generate


@intrinsic
def sort_keys(typing: Any, vector: Any) -> Any:
    """Turn non-negative float32 lanes into uint32 keys, whose lowest bits are the lane's number.

    The keys sort as the floats do, apart from those bits. So the least key names the least lane.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        words = ir.VectorType(_I32, vector.lanes)
        leading = builder.and_(builder.bitcast(values[0], words), words(-vector.lanes))
        return builder.or_(leading, words(list(range(vector.lanes))))

    return Vector(types.uint32, vector.lanes)(vector), generate


def _widen_half_portably(builder: Any, halves: Any, floats: Any) -> Any:
    """Move each field of a float16 to its place in a float32, and correct the exponent's bias."""
    words = ir.VectorType(_I32, halves.type.count)
    shift = _FRACTION_BITS - _HALF_FRACTION_BITS
    moved = builder.shl(builder.sext(halves, words), words(shift))
    magnitude = builder.and_(moved, words(0x7FFF << shift))
    # Infinity and NaN have an exponent of all ones, in either width.
    is_finite = builder.icmp_signed("<", magnitude, words(0x1F << _FRACTION_BITS))
    non_finite = builder.or_(magnitude, words(0xFF << _FRACTION_BITS))
    magnitude = builder.select(is_finite, magnitude, non_finite)
    bits = builder.or_(magnitude, builder.and_(moved, words(_SIGN_BIT)))
    # Multiplying, unlike adding to the exponent, is also right for zero and subnormal numbers.
    bias_correction = 2.0 ** (_EXPONENT_BIAS - _HALF_EXPONENT_BIAS)
    return builder.fmul(builder.bitcast(bits, floats), floats(bias_correction))


@intrinsic
def from_half(typing: Any, bits: Any) -> Any:
    """Convert float16 lanes to float32. They come as bits, since Numba lacks that type."""
    result = Vector(types.float32, bits.lanes)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        floats = context.get_value_type(result)
        if not HAS_HALF_FLOATS:
            return _widen_half_portably(builder, values[0], floats)
        halves = builder.bitcast(values[0], ir.VectorType(ir.HalfType(), bits.lanes))
        return builder.fpext(halves, floats)

    return result(bits), generate


@intrinsic
def split_float(typing: Any, vector: Any) -> Any:
    """Split non-negative float32 lanes into the exponent and the significand, in [1, 2)."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        words = ir.VectorType(_I32, vector.lanes)
        floats = values[0].type
        bits = builder.bitcast(values[0], words)
        exponent = builder.sub(builder.lshr(bits, words(_FRACTION_BITS)), words(_EXPONENT_BIAS))
        fraction = builder.and_(bits, words(2**_FRACTION_BITS - 1))
        significand = builder.or_(fraction, words(_EXPONENT_BIAS << _FRACTION_BITS))
        parts = [builder.sitofp(exponent, floats), builder.bitcast(significand, floats)]
        return context.make_tuple(builder, signature.return_type, parts)

    return types.UniTuple(vector, 2)(vector), generate


@intrinsic
def from_exponent(typing: Any, biased: Any) -> Any:
    """Return ``2 ** (biased - 127)`` as float32 for int32 lanes from 1 to 255 (infinity)."""
    result = Vector(types.float32, biased.lanes)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        bits = builder.shl(values[0], values[0].type(_FRACTION_BITS))
        return builder.bitcast(bits, context.get_value_type(result))

    return result(biased), generate
