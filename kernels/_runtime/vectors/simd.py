"""A small vector type over LLVM's generic vectors, so that kernels stay readable Python.

LLVM maps a vector of any length onto the host's registers. Vectors support ``+``, ``-``, ``*``,
``/``, ``abs`` and ``round``, lane by lane and with IEEE rounding; a scalar on the right is
broadcast. Offsets count items from the start of an array that is C-contiguous or 1D.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from ..internals import cgutils

_I32, _I64 = ir.IntType(32), ir.IntType(64)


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


def shuffle(builder: Any, value: Any, lanes: Any, other: Any = None) -> Any:
    """Emit a vector of the given lanes of `value`, and of `other` after it."""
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


def _pointer(context: Any, builder: Any, array: Any, value: Any, offset: Any) -> Any:
    view = context.make_array(array)(context, builder, value)
    if context.enable_boundscheck:
        cgutils.do_boundscheck(context, builder, offset, view.nitems)
    stride = builder.extract_value(view.strides, 0)
    return cgutils.pointer_add(builder, view.data, builder.mul(offset, stride))


def _recast(context: Any, builder: Any, array: Any, value: Any, offset: Any, kind: Any) -> Any:
    """Point to a vector or a number, `offset` of its items into an array of any dtype."""
    if array.layout != "C":
        raise TypeError("Only a C-contiguous array can be read as another type.")
    view = context.make_array(array)(context, builder, value)
    item, lanes = (kind.dtype, kind.lanes) if isinstance(kind, Vector) else (kind, 1)
    if context.enable_boundscheck:
        n_items = builder.udiv(builder.mul(view.nitems, view.itemsize), _I64(item.bitwidth // 8))
        for end in (offset, builder.add(offset, _I64(lanes - 1))):
            cgutils.do_boundscheck(context, builder, end, n_items)
    items = builder.bitcast(view.data, context.get_value_type(item).as_pointer())
    start = builder.gep(items, [offset], inbounds=True)
    return builder.bitcast(start, context.get_value_type(kind).as_pointer())


@intrinsic(prefer_literal=True)
def load(typing: Any, array: Any, offset: Any, lanes: Any) -> Any:
    """Load a constant number of items."""
    if not isinstance(lanes, types.IntegerLiteral):
        return None
    vector = Vector(array.dtype, lanes.literal_value)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        value, offset, _ = values
        if array.layout == "C":
            return builder.load(_recast(context, builder, array, value, offset, vector), align=1)
        result = context.get_value_type(vector)(ir.Undefined)
        for lane in range(vector.lanes):
            item = _pointer(context, builder, array, value, builder.add(offset, _I64(lane)))
            result = builder.insert_element(result, builder.load(item, align=1), _I32(lane))
        return result

    return vector(array, types.int64, lanes), generate


@intrinsic
def load_like(typing: Any, array: Any, offset: Any, like: Any) -> Any:
    """Read a C-contiguous array as if it held the type of `like`, a vector or a number."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_recast(context, builder, array, values[0], values[1], like), align=1)

    return like(array, types.int64, like), generate


@intrinsic
def store(typing: Any, array: Any, offset: Any, vector: Any) -> Any:
    """Write a vector into a C-contiguous array, as if that held the vector's type."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.store(
            values[2], _recast(context, builder, array, values[0], values[1], vector), align=1
        )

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


def _operands(context: Any, builder: Any, signature: Any, values: Any, count: int = 3) -> list[Any]:
    vector, pairs = signature.args[0], zip(values[:count], signature.args, strict=False)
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
_define_operator(operator.truediv, "div")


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


exceeds = _lanewise(_exceeds)  # 1 where the first is greater, and 0 elsewhere
maximum = _lanewise(emit_larger)
minimum = _lanewise(emit_smaller)
common_bits = _lanewise(lambda builder, a, b: call_llvm(builder, "ctpop", builder.and_(a, b)))


def _choosing(compare: Callable[..., Any]) -> Any:
    def choose(typing: Any, values: Any, limit: Any, chosen: Any, other: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
            holds = compare(builder, *_operands(context, builder, signature, operands, 2))
            return builder.select(holds, *operands[2:])

        return chosen(values, limit, chosen, other), generate

    return intrinsic(choose)


# Each compares lanes with a limit, and picks from the third argument where that holds.
where_above = _choosing(lambda builder, a, b: builder.fcmp_ordered(">", a, b))
where_at_most = _choosing(lambda builder, a, b: builder.fcmp_ordered("<=", a, b))
where_equal = _choosing(lambda builder, a, b: builder.icmp_signed("==", a, b))


@intrinsic
def transposed(typing: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    """Take four vectors of four lanes as the rows of a matrix, and give its columns."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        top, bottom = (
            [shuffle(builder, values[i], [j, j + 4, j + 2, j + 6], values[i + 1]) for j in (0, 1)]
            for i in (0, 2)
        )
        halves = [0, 1, 4, 5], [2, 3, 6, 7]
        columns = [shuffle(builder, top[j], half, bottom[j]) for half in halves for j in (0, 1)]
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
    """Give each lane's root, correctly rounded."""
    return vector(vector), lambda _, builder, __, values: call_llvm(builder, "sqrt", *values)


@intrinsic
def slide(typing: Any, vector: Any, following: Any) -> Any:
    """Drop the first lane, and append the first of the `following` vector."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return shuffle(builder, values[0], range(1, vector.lanes + 1), values[1])

    return vector(vector, vector), generate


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
            if isinstance(result.dtype, types.Integer):
                is_wider = result.dtype.bitwidth > source.bitwidth
                widen = builder.sext if source.signed else builder.zext
                return (widen if is_wider else builder.trunc)(value, target)
            if source.bitwidth == 64 and result.dtype == types.float32:
                # Before AVX-512, only 32-bit lanes convert to floats in one instruction.
                value = builder.trunc(value, ir.VectorType(_I32, vector.lanes))
            return (builder.sitofp if source.signed else builder.uitofp)(value, target)
        if isinstance(result.dtype, types.Integer):
            return builder.fptosi(values[0], target)
        if source == result.dtype:
            return values[0]
        resize = builder.fpext if source.bitwidth < result.dtype.bitwidth else builder.fptrunc
        return resize(values[0], target)

    return result(vector, dtype), generate


@intrinsic
def prefetch(typing: Any, array: Any, offset: Any) -> Any:
    """Ask for the cache line of an item that will be read soon. It may lie beyond the array."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = context.make_array(array)(context, builder, values[0]).data
        address = builder.bitcast(builder.gep(data, [values[1]]), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _I32, _I32, _I32])
        instruction = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(instruction, [address, _I32(0), _I32(3), _I32(1)])

    return (types.none(array, types.int64), generate) if array.layout == "C" else None
