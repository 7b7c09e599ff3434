"""A small vector type over LLVM's generic vectors, so that kernels stay readable Python.

LLVM maps a vector of any length onto the host's registers. Vectors support ``+``, ``-``, ``*``,
``/``, ``abs`` and ``round``, lane by lane and with IEEE rounding. Those of integers also support
``&``, ``|`` and ``^``. A scalar on the right is broadcast. Offsets count items from the start of an
array that is C-contiguous or 1D.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from ..internals import cgutils

_I32 = ir.IntType(32)
_I64 = ir.IntType(64)


class Vector(types.Type):
    """Numba's type for `lanes` numbers of one `dtype`."""

    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype = dtype
        self.lanes = lanes
        super().__init__(f"Vector({dtype} x {lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        item = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(item, vector.lanes))


def shuffle(builder: Any, value: Any, lanes: Any, other: Any = None) -> Any:
    """Emit a vector of the given lanes. Those of `other` are numbered after those of `value`."""
    mask = ir.Constant(ir.VectorType(_I32, len(lanes)), list(lanes))
    return builder.shuffle_vector(value, value if other is None else other, mask)


def _broadcast(context: Any, builder: Any, value: Any, source: Any, vector: Vector) -> Any:
    """Broadcast a scalar; pass a vector through."""
    if isinstance(source, Vector):
        return value
    empty = context.get_value_type(vector)(ir.Undefined)
    item = context.cast(builder, value, source, vector.dtype)
    return shuffle(builder, builder.insert_element(empty, item, _I32(0)), [0] * vector.lanes)


def call_llvm(builder: Any, name: str, *values: Any) -> Any:
    """Call an LLVM intrinsic whose arguments and result all have one vector type."""
    vector = values[0].type
    function = cgutils.get_or_insert_function(
        builder.module,
        ir.FunctionType(vector, [vector] * len(values)),
        f"llvm.{name}.v{vector.count}{vector.element.intrinsic_name}",
    )
    return builder.call(function, values)


def _item_pointer(context: Any, builder: Any, array: Any, value: Any, offset: Any) -> Any:
    """Emit the address of an item of a 1D array with any stride."""
    view = context.make_array(array)(context, builder, value)
    if context.enable_boundscheck:
        cgutils.do_boundscheck(context, builder, offset, view.nitems)
    stride = builder.extract_value(view.strides, 0)
    return cgutils.pointer_add(builder, view.data, builder.mul(offset, stride))


def _pointer_as(context: Any, builder: Any, array: Any, value: Any, offset: Any, like: Any) -> Any:
    """Emit a pointer to the type `like`, a vector or a number, into an array of any dtype.

    The `offset` counts items of that type's dtype, not of the array's.
    """
    if array.layout != "C":
        raise TypeError(f"Only a C-contiguous array can be read as another type, but got {array}.")
    view = context.make_array(array)(context, builder, value)
    if isinstance(like, Vector):
        item = like.dtype
        lanes = like.lanes
    else:
        item = like
        lanes = 1
    if context.enable_boundscheck:
        n_bytes = builder.mul(view.nitems, view.itemsize)
        n_items = builder.udiv(n_bytes, _I64(item.bitwidth // 8))
        last = builder.add(offset, _I64(lanes - 1))
        cgutils.do_boundscheck(context, builder, offset, n_items)
        cgutils.do_boundscheck(context, builder, last, n_items)
    items = builder.bitcast(view.data, context.get_value_type(item).as_pointer())
    start = builder.gep(items, [offset], inbounds=True)
    return builder.bitcast(start, context.get_value_type(like).as_pointer())


@intrinsic(prefer_literal=True)
def load(typing: Any, array: Any, offset: Any, lanes: Any) -> Any:
    """Load a constant number of items."""
    if not isinstance(lanes, types.IntegerLiteral):
        return None
    vector = Vector(array.dtype, lanes.literal_value)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        value, offset, _ = values
        if array.layout == "C":
            pointer = _pointer_as(context, builder, array, value, offset, vector)
            return builder.load(pointer, align=1)
        result = context.get_value_type(vector)(ir.Undefined)
        for lane in range(vector.lanes):
            item = _item_pointer(context, builder, array, value, builder.add(offset, _I64(lane)))
            result = builder.insert_element(result, builder.load(item, align=1), _I32(lane))
        return result

    return vector(array, types.int64, lanes), generate


@intrinsic
def load_like(typing: Any, array: Any, offset: Any, like: Any) -> Any:
    """Read a C-contiguous array as if it held the type of `like`, a vector or a number."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer = _pointer_as(context, builder, array, values[0], values[1], like)
        return builder.load(pointer, align=1)

    return like(array, types.int64, like), generate


@intrinsic
def store(typing: Any, array: Any, offset: Any, vector: Any) -> Any:
    """Write a vector into a C-contiguous array, as if that held the vector's type."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer = _pointer_as(context, builder, array, values[0], values[1], vector)
        builder.store(values[2], pointer, align=1)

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
    """Broadcast any scalars among the values to the type of the first, which is a vector."""
    vector = signature.args[0]
    typed_values = zip(values, signature.args, strict=False)
    return [_broadcast(context, builder, value, source, vector) for value, source in typed_values]


def _define_operator(function: Any, instruction: str) -> None:
    """Let vectors use an operator. LLVM's instruction for floats has an "f" before its name."""

    @type_callable(function)
    def infer(typing: Any) -> Any:
        return lambda left, right: left if isinstance(left, Vector) else None

    @lower_builtin(function, Vector, types.Any)
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        prefix = "f" if isinstance(signature.return_type.dtype, types.Float) else ""
        operands = _operands(context, builder, signature, values)
        return getattr(builder, prefix + instruction)(*operands)


_define_operator(operator.add, "add")
_define_operator(operator.sub, "sub")
_define_operator(operator.mul, "mul")
_define_operator(operator.truediv, "div")
_define_operator(operator.and_, "and_")
_define_operator(operator.or_, "or_")
_define_operator(operator.xor, "xor")


def _define_unary(function: Any, emit: Callable[..., Any]) -> None:
    @type_callable(function)
    def infer(typing: Any) -> Any:
        return lambda vector: vector if isinstance(vector, Vector) else None

    @lower_builtin(function, Vector)
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit(builder, *values)


_define_unary(abs, lambda builder, vector: call_llvm(builder, "fabs", vector))
_define_unary(round, lambda builder, vector: call_llvm(builder, "rint", vector))
_define_unary(operator.neg, ir.IRBuilder.fneg)


@intrinsic
def multiply_add(typing: Any, a: Any, b: Any, c: Any) -> Any:
    """Compute ``a * b + c``, fused where the CPU can: the rounding depends on the machine."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return call_llvm(builder, "fmuladd", *_operands(context, builder, signature, values))

    return a(a, b, c), generate


def emit_larger(builder: Any, a: Any, b: Any) -> Any:
    """Emit the larger of each two lanes, or the second if either is NaN."""
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def emit_smaller(builder: Any, a: Any, b: Any) -> Any:
    """Emit the smaller of each two lanes. Integers count as unsigned."""
    if isinstance(a.type.element, ir.IntType):
        return builder.select(builder.icmp_unsigned("<", a, b), a, b)
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


def _exceeds(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a.type(1.0), a.type(0.0))


def _count_common_bits(builder: Any, a: Any, b: Any) -> Any:
    return call_llvm(builder, "ctpop", builder.and_(a, b))


def _lanewise(combine: Callable[..., Any]) -> Any:
    """Make an intrinsic that combines a vector with another vector or a scalar, lane by lane."""

    def lanewise(typing: Any, a: Any, b: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return combine(builder, *_operands(context, builder, signature, values))

        return a(a, b), generate

    return intrinsic(lanewise)


exceeds = _lanewise(_exceeds)  # 1 where the first is greater, and 0 elsewhere
maximum = _lanewise(emit_larger)
minimum = _lanewise(emit_smaller)
common_bits = _lanewise(_count_common_bits)


def _where(compare: Callable[..., Any]) -> Any:
    def where(typing: Any, vector: Any, limit: Any, if_true: Any, if_false: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            condition = compare(builder, *_operands(context, builder, signature, values[:2]))
            return builder.select(condition, values[2], values[3])

        return if_true(vector, limit, if_true, if_false), generate

    return intrinsic(where)


def _emit_above(builder: Any, a: Any, b: Any) -> Any:
    """Emit a comparison of each two lanes. Integers count as signed."""
    if isinstance(a.type.element, ir.IntType):
        return builder.icmp_signed(">", a, b)
    return builder.fcmp_ordered(">", a, b)


# As in NumPy: where_above(vector, limit, a, b) is np.where(vector > limit, a, b).
where_above = _where(_emit_above)
where_equal = _where(lambda builder, a, b: builder.icmp_signed("==", a, b))


@intrinsic
def transposed(typing: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    """Take four vectors of four lanes as the rows of a matrix, and return its columns."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        # With rows a to d, and a0 for the first lane of a:
        ab_even = shuffle(builder, values[0], [0, 4, 2, 6], values[1])  # a0 b0 a2 b2
        ab_odd = shuffle(builder, values[0], [1, 5, 3, 7], values[1])  # a1 b1 a3 b3
        cd_even = shuffle(builder, values[2], [0, 4, 2, 6], values[3])
        cd_odd = shuffle(builder, values[2], [1, 5, 3, 7], values[3])
        columns = [
            shuffle(builder, ab_even, [0, 1, 4, 5], cd_even),
            shuffle(builder, ab_odd, [0, 1, 4, 5], cd_odd),
            shuffle(builder, ab_even, [2, 3, 6, 7], cd_even),
            shuffle(builder, ab_odd, [2, 3, 6, 7], cd_odd),
        ]
        return context.make_tuple(builder, signature.return_type, columns)

    return types.UniTuple(a, 4)(a, a, a, a), generate


@intrinsic
def stretch(typing: Any, vector: Any) -> Any:
    """Repeat each lane in place, eight times."""
    lanes = [i // 8 for i in range(8 * vector.lanes)]

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return shuffle(builder, values[0], lanes)

    return Vector(vector.dtype, len(lanes))(vector), generate


@intrinsic
def square_root(typing: Any, vector: Any) -> Any:
    """Return each lane's square root, correctly rounded."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return call_llvm(builder, "sqrt", *values)

    return vector(vector), generate


@intrinsic
def slide(typing: Any, vector: Any, following: Any) -> Any:
    """Drop the first lane, and append the first of the `following` vector."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return shuffle(builder, values[0], range(1, vector.lanes + 1), values[1])

    return vector(vector, vector), generate


@intrinsic
def at_most(typing: Any, vector: Any, limit: Any) -> Any:
    """Return a bit mask of the lanes that are at most `limit`. Integers count as signed."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        is_integer = isinstance(vector.dtype, types.Integer)
        compare = builder.icmp_signed if is_integer else builder.fcmp_ordered
        lanes = compare("<=", *_operands(context, builder, signature, values))
        return builder.zext(builder.bitcast(lanes, ir.IntType(vector.lanes)), _I64)

    return types.int64(vector, limit), generate


@intrinsic
def count_below(typing: Any, vector: Any, limit: Any) -> Any:
    """Count the float lanes that are less than `limit`. None is less than NaN."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        is_below = builder.fcmp_ordered("<", *_operands(context, builder, signature, values))
        mask = builder.bitcast(is_below, ir.IntType(vector.lanes))
        return builder.ctpop(builder.zext(mask, _I64))

    return types.int64(vector, limit), generate


@intrinsic
def lowest_bit(typing: Any, mask: Any) -> Any:
    """Return the position of the lowest set bit of a mask that is not zero."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.cttz(values[0], cgutils.true_bit)

    return types.int64(types.int64), generate


def _convert_integers(builder: Any, value: Any, source: Any, target: Any, result_type: Any) -> Any:
    if isinstance(target, types.Integer):
        if target.bitwidth <= source.bitwidth:
            return builder.trunc(value, result_type)
        widen = builder.sext if source.signed else builder.zext
        return widen(value, result_type)
    if source.bitwidth == 64 and target == types.float32:
        # Before AVX-512, only 32-bit lanes convert to floats in one instruction.
        value = builder.trunc(value, ir.VectorType(_I32, value.type.count))
    to_float = builder.sitofp if source.signed else builder.uitofp
    return to_float(value, result_type)


def _convert_floats(builder: Any, value: Any, source: Any, target: Any, result_type: Any) -> Any:
    if isinstance(target, types.Integer):
        return builder.fptosi(value, result_type)
    if target.bitwidth > source.bitwidth:
        return builder.fpext(value, result_type)
    if target.bitwidth < source.bitwidth:
        return builder.fptrunc(value, result_type)
    return value


@intrinsic
def convert(typing: Any, vector: Any, dtype: Any) -> Any:
    """Convert each lane's value. Between float32 and integers, values must fit 31 bits."""
    result = Vector(dtype.instance_type, vector.lanes)
    emit = _convert_integers if isinstance(vector.dtype, types.Integer) else _convert_floats

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit(builder, values[0], vector.dtype, result.dtype, context.get_value_type(result))

    return result(vector, dtype), generate


@intrinsic
def prefetch(typing: Any, array: Any, offset: Any) -> Any:
    """Ask for the cache line of an item that will be read soon. It may lie beyond the array."""
    if array.layout != "C":
        return None

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = context.make_array(array)(context, builder, values[0]).data
        address = builder.bitcast(builder.gep(data, [values[1]]), cgutils.voidptr_t)
        function_type = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _I32, _I32, _I32])
        function = cgutils.get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0")
        for_reading = _I32(0)
        into_every_cache_level = _I32(3)
        as_data = _I32(1)
        builder.call(function, [address, for_reading, into_every_cache_level, as_data])

    return types.none(array, types.int64), generate
