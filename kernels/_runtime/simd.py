"""A small vector type over LLVM's generic vectors, so that kernels stay readable Python.

LLVM maps a vector of any length onto the host's registers. Vectors support ``+``, ``-``, ``*``
and ``abs``, lane by lane and with IEEE rounding; a scalar on the right is broadcast. Offsets
count items from the start of an array that is C-contiguous or one-dimensional.
"""

import operator
import os
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import config
from numba.core import cgutils, types
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

_I32, _I64 = ir.IntType(32), ir.IntType(64)
_FEATURE_LIST = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
_FEATURES = _FEATURE_LIST.split(",")


def _register_bits() -> int:
    native = 512 if "+avx512f" in _FEATURES else 256 if "+avx" in _FEATURES else 128
    bits = os.environ.get("FASTML_VECTOR_BITS", str(native))
    if bits not in ("128", "256", "512"):
        raise ValueError(f"FASTML_VECTOR_BITS must be 128, 256 or 512, got {bits!r}.")
    return int(bits)


VECTOR_BITS = _register_bits()
PANEL_BYTES = 2 * VECTOR_BITS // 8  # a panel is two registers wide


class Vector(types.Type):
    """Numba's type for `lanes` numbers of one `dtype`."""

    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"Vector({dtype} x {lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        item = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(item, vector.lanes))


def _shuffle(builder: Any, value: Any, lanes: Any, other: Any = None) -> Any:
    mask = ir.Constant(ir.VectorType(_I32, len(lanes)), list(lanes))
    return builder.shuffle_vector(value, value if other is None else other, mask)


def _broadcast(context: Any, builder: Any, value: Any, source: Any, vector: Vector) -> Any:
    """Broadcast a scalar; pass a vector through."""
    if isinstance(source, Vector):
        return value
    empty = context.get_value_type(vector)(ir.Undefined)
    item = context.cast(builder, value, source, vector.dtype)
    return _shuffle(builder, builder.insert_element(empty, item, _I32(0)), [0] * vector.lanes)


def _llvm(builder: Any, name: str, *values: Any) -> Any:
    """Call an LLVM intrinsic whose arguments and result all have one vector type."""
    vector = values[0].type
    function = cgutils.get_or_insert_function(
        builder.module,
        ir.FunctionType(vector, [vector] * len(values)),
        f"llvm.{name}.v{vector.count}{vector.element.intrinsic_name}",
    )
    return builder.call(function, values)


def _pointer(context: Any, builder: Any, array: Any, value: Any, offset: Any, lanes: int) -> Any:
    view = context.make_array(array)(context, builder, value)
    if context.enable_boundscheck:
        for end in (offset, builder.add(offset, _I64(lanes - 1))):
            cgutils.do_boundscheck(context, builder, end, view.nitems)
    if array.layout == "C":
        return builder.gep(view.data, [offset], inbounds=True)
    stride = builder.extract_value(view.strides, 0)
    return cgutils.pointer_add(builder, view.data, builder.mul(offset, stride))


def _loading(vector: Vector) -> Callable[..., Any]:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        array, (value, offset, *_) = signature.args[0], values
        result = context.get_value_type(vector)(ir.Undefined)
        if array.layout == "C":
            start = _pointer(context, builder, array, value, offset, vector.lanes)
            return builder.load(builder.bitcast(start, result.type.as_pointer()), align=1)
        for lane in range(vector.lanes):
            item = _pointer(context, builder, array, value, builder.add(offset, _I64(lane)), 1)
            result = builder.insert_element(result, builder.load(item, align=1), _I32(lane))
        return result

    return generate


@intrinsic(prefer_literal=True)
def load(typing: Any, array: Any, offset: Any, lanes: Any) -> Any:
    """Load a constant number of items."""
    if not isinstance(lanes, types.IntegerLiteral):
        return None
    vector = Vector(array.dtype, lanes.literal_value)
    return vector(array, types.int64, lanes), _loading(vector)


@intrinsic
def load_panel(typing: Any, array: Any, offset: Any) -> Any:
    """Load as many items as fill two registers."""
    vector = Vector(array.dtype, PANEL_BYTES * 8 // array.dtype.bitwidth)
    return vector(array, types.int64), _loading(vector)


@intrinsic
def store(typing: Any, array: Any, offset: Any, vector: Any) -> Any:
    """Write a vector into a C-contiguous array of its dtype."""
    if array.layout != "C" or array.dtype != vector.dtype:
        return None

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        start = _pointer(context, builder, array, values[0], values[1], vector.lanes)
        builder.store(values[2], builder.bitcast(start, values[2].type.as_pointer()), align=1)

    return types.none(array, types.int64, vector), generate


@intrinsic(prefer_literal=True)
def splat(typing: Any, value: Any, like: Any) -> Any:
    """Repeat a scalar: in the shape of another vector, or a constant number of times."""
    if isinstance(like, types.IntegerLiteral):
        vector = Vector(types.unliteral(value), like.literal_value)
    elif isinstance(like, Vector):
        vector = like
    else:
        return None

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _broadcast(context, builder, values[0], value, vector)

    return vector(value, like), generate


def _operands(context: Any, builder: Any, signature: Any, values: Any) -> list[Any]:
    vector, pairs = signature.args[0], zip(values, signature.args, strict=True)
    return [_broadcast(context, builder, value, source, vector) for value, source in pairs]


def _define_operator(function: Any, instruction: str) -> None:
    @type_callable(function)
    def infer(typing: Any) -> Any:
        return lambda left, right: left if isinstance(left, Vector) else None

    @lower_builtin(function, Vector, types.Any)
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        prefix = "f" if isinstance(signature.return_type.dtype, types.Float) else ""
        operands = _operands(context, builder, signature, values)
        return getattr(builder, prefix + instruction)(*operands)


for _function in (operator.add, operator.sub, operator.mul):
    _define_operator(_function, _function.__name__)


def _define_unary(function: Any, emit: Callable[..., Any]) -> None:
    @type_callable(function)
    def infer(typing: Any) -> Any:
        return lambda vector: vector if isinstance(vector, Vector) else None

    @lower_builtin(function, Vector)
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit(builder, *values)


_define_unary(abs, lambda builder, vector: _llvm(builder, "fabs", vector))
_define_unary(operator.neg, ir.IRBuilder.fneg)


@intrinsic
def multiply_add(typing: Any, a: Any, b: Any, c: Any) -> Any:
    """Compute ``a * b + c``, fused where the CPU can: the rounding depends on the machine."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _llvm(builder, "fmuladd", *_operands(context, builder, signature, values))

    return a(a, b, c), generate


def _larger(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def _smaller(builder: Any, a: Any, b: Any) -> Any:
    is_key = isinstance(a.type.element, ir.IntType)
    compare = builder.icmp_unsigned if is_key else builder.fcmp_ordered
    return builder.select(compare("<", a, b), a, b)


def _exceeds(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a.type(1.0), a.type(0.0))


def _lanewise(combine: Callable[..., Any]) -> Any:
    def lanewise(typing: Any, a: Any, b: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return combine(builder, *_operands(context, builder, signature, values))

        return a(a, b), generate

    return intrinsic(lanewise)


def _folding(combine: Callable[..., Any]) -> Any:
    """Reduce by combining halves, an order that depends on the number of lanes alone."""

    def fold(typing: Any, vector: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            value, half = values[0], vector.lanes // 2
            while half:
                low, high = (_shuffle(builder, value, range(i, i + half)) for i in (0, half))
                value, half = combine(builder, low, high), half // 2
            return builder.extract_element(value, _I32(0))

        return vector.dtype(vector), generate

    return intrinsic(fold)


exceeds = _lanewise(_exceeds)  # 1 where the first is greater, and 0 elsewhere
maximum = _lanewise(_larger)
minimum = _lanewise(_smaller)
fold_max = _folding(_larger)
fold_min = _folding(_smaller)
fold_sum = _folding(ir.IRBuilder.fadd)


@intrinsic
def narrow_min(typing: Any, vector: Any) -> Any:
    """Fit a vector of two registers into one, by the minimum of its halves. Leave others alone."""
    is_wide = vector.lanes * vector.dtype.bitwidth == 2 * VECTOR_BITS
    half = vector.lanes // 2

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if not is_wide:
            return values[0]
        low, high = (_shuffle(builder, values[0], range(i, i + half)) for i in (0, half))
        return _smaller(builder, low, high)

    return (Vector(vector.dtype, half) if is_wide else vector)(vector), generate


@intrinsic
def sort_keys(typing: Any, vector: Any) -> Any:
    """Give the bits of non-negative float32 lanes as uint32, each ending in its lane's number."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        words = ir.VectorType(_I32, vector.lanes)
        leading = builder.and_(builder.bitcast(values[0], words), words(-vector.lanes))
        return builder.or_(leading, words(list(range(vector.lanes))))

    return Vector(types.uint32, vector.lanes)(vector), generate


@intrinsic
def at_most(typing: Any, vector: Any, limit: Any) -> Any:
    """Give a bit mask of the lanes that are at most `limit`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        lanes = builder.fcmp_ordered("<=", *_operands(context, builder, signature, values))
        return builder.zext(builder.bitcast(lanes, ir.IntType(vector.lanes)), _I64)

    return types.int64(vector, limit), generate


@intrinsic
def lowest_bit(typing: Any, mask: Any) -> Any:
    """Give the position of the lowest set bit of a mask that is not zero."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.cttz(values[0], cgutils.true_bit)

    return types.int64(types.int64), generate


@intrinsic
def convert(typing: Any, vector: Any, dtype: Any) -> Any:
    """Convert each lane's value. Between float32 and integers, values must fit 31 bits."""
    source, result = vector.dtype, Vector(dtype.instance_type, vector.lanes)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        target = context.get_value_type(result)
        if isinstance(source, types.Integer):
            value = values[0]
            if source.bitwidth == 64 and result.dtype == types.float32:
                # Before AVX-512, only 32-bit lanes convert to floats in one instruction.
                value = builder.trunc(value, ir.VectorType(_I32, vector.lanes))
            return (builder.sitofp if source.signed else builder.uitofp)(value, target)
        if isinstance(result.dtype, types.Integer):
            return builder.fptosi(values[0], target)
        resize = builder.fpext if source.bitwidth < result.dtype.bitwidth else builder.fptrunc
        return resize(values[0], target)

    return result(vector, dtype), generate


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


_SAD_INSTRUCTIONS = (  # CPU feature, bytes it takes, LLVM's name
    ("+avx512bw", 64, "llvm.x86.avx512.psad.bw.512"),
    ("+avx2", 32, "llvm.x86.avx2.psad.bw"),
    ("+sse2", 16, "llvm.x86.sse2.psad.bw"),
)
_SAD = next(
    (
        (n_bytes, name)
        for feature, n_bytes, name in _SAD_INSTRUCTIONS
        if feature in _FEATURES and n_bytes * 8 <= VECTOR_BITS
    ),
    None,
)
HAS_BYTE_DISTANCE = _SAD is not None


def _native_byte_distance(builder: Any, a: Any, b: Any, n_bytes: int, name: str) -> Any:
    kind = ir.FunctionType(
        ir.VectorType(_I64, n_bytes // 8), [ir.VectorType(a.type.element, n_bytes)] * 2
    )
    instruction = cgutils.get_or_insert_function(builder.module, kind, name)
    sums = [
        builder.call(instruction, [_shuffle(builder, v, range(i, i + n_bytes)) for v in (a, b)])
        for i in range(0, a.type.count, n_bytes)
    ]
    while len(sums) > 1:
        pairs = zip(sums[::2], sums[1::2], strict=True)
        sums = [_shuffle(builder, low, range(2 * low.type.count), high) for low, high in pairs]
    return sums[0]


def _portable_byte_distance(builder: Any, a: Any, b: Any) -> Any:
    sums = builder.sub(_llvm(builder, "umax", a, b), _llvm(builder, "umin", a, b))
    for bits in (16, 32, 64):  # add neighbouring lanes into lanes twice as wide
        wide = ir.VectorType(ir.IntType(bits), sums.type.count // 2)
        pairs = builder.bitcast(sums, wide)
        low = builder.and_(pairs, wide(2 ** (bits // 2) - 1))
        sums = builder.add(low, builder.lshr(pairs, wide(bits // 2)))
    return sums


@intrinsic
def byte_distance(typing: Any, a: Any, b: Any) -> Any:
    """Sum the absolute differences of the eight bytes in each 64-bit lane."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        as_bytes = ir.VectorType(ir.IntType(8), 8 * a.lanes)
        left, right = (builder.bitcast(value, as_bytes) for value in values)
        if _SAD is None:
            return _portable_byte_distance(builder, left, right)
        return _native_byte_distance(builder, left, right, *_SAD)

    return a(a, a), generate


@intrinsic
def prefetch(typing: Any, array: Any, offset: Any) -> Any:
    """Ask for the cache line of an item that will be read soon."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = builder.bitcast(
            _pointer(context, builder, array, values[0], values[1], 1), cgutils.voidptr_t
        )
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _I32, _I32, _I32])
        instruction = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(instruction, [address, _I32(0), _I32(3), _I32(1)])

    return types.none(array, types.int64), generate
