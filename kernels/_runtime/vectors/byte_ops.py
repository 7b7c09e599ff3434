"""Vector operations on bytes: sums of absolute differences, and sums of products.

Each is one instruction where the CPU has it. Elsewhere portable code gives the same result.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from llvmlite import ir
from numba.extending import intrinsic

from ..cpu import FEATURES, FORCED_TWIN, VECTOR_BITS
from ..internals import cgutils
from .simd import call_llvm, shuffle


class Instruction(NamedTuple):
    """One width of a CPU instruction."""

    feature: str  # that the CPU must have
    n_bytes: int  # in each operand
    name: str  # of the LLVM intrinsic


def _widest(instructions: tuple[Instruction, ...]) -> Instruction | None:
    """Choose the first instruction that this CPU can run. They are listed widest first."""
    for instruction in instructions:
        if instruction.feature in FEATURES and 8 * instruction.n_bytes <= VECTOR_BITS:
            return instruction
    return None


def _total_bits(vector: Any) -> int:
    return vector.type.count * vector.type.element.width


def _as_lanes(builder: Any, vector: Any, lane_bits: int) -> Any:
    """View a vector's bits as integer lanes of another width."""
    n_lanes = _total_bits(vector) // lane_bits
    return builder.bitcast(vector, ir.VectorType(ir.IntType(lane_bits), n_lanes))


def _slice_bits(builder: Any, vector: Any, start: int, stop: int) -> Any:
    lane_bits = vector.type.element.width
    return shuffle(builder, vector, range(start // lane_bits, stop // lane_bits))


def _concatenate(builder: Any, pieces: list[Any]) -> Any:
    """Join vectors of one type, whose number is a power of two."""
    while len(pieces) > 1:
        pairs = zip(pieces[::2], pieces[1::2], strict=True)
        pieces = [shuffle(builder, low, range(2 * low.type.count), high) for low, high in pairs]
    return pieces[0]


def _apply(builder: Any, instruction: Instruction, result_lane_bits: int, *operands: Any) -> Any:
    """Apply an instruction piece by piece, to vectors of any multiple of its width."""
    width = 8 * instruction.n_bytes
    result_type = ir.VectorType(ir.IntType(result_lane_bits), width // result_lane_bits)
    pieces = []
    for start in range(0, _total_bits(operands[0]), width):
        parts = [_slice_bits(builder, operand, start, start + width) for operand in operands]
        function_type = ir.FunctionType(result_type, [part.type for part in parts])
        function = cgutils.get_or_insert_function(builder.module, function_type, instruction.name)
        pieces.append(builder.call(function, parts))
    return _concatenate(builder, pieces)


def _split_lanes(builder: Any, vector: Any, field_bits: int, is_signed: bool) -> list[Any]:
    """Split each lane into narrower fields. Return a vector for each field, in the wide lanes."""
    lane_bits = vector.type.element.width
    shift_right = builder.ashr if is_signed else builder.lshr
    fields = []
    for bits_above in range(0, lane_bits, field_bits):
        at_the_top = builder.shl(vector, vector.type(bits_above))
        fields.append(shift_right(at_the_top, vector.type(lane_bits - field_bits)))
    return fields


_ABSOLUTE_DIFFERENCES = _widest(
    (
        Instruction("avx512bw", 64, "llvm.x86.avx512.psad.bw.512"),
        Instruction("avx2", 32, "llvm.x86.avx2.psad.bw"),
        Instruction("sse2", 16, "llvm.x86.sse2.psad.bw"),
    )
)
HAS_BYTE_DISTANCE = _ABSOLUTE_DIFFERENCES is not None


@intrinsic
def byte_distance(typing: Any, a: Any, b: Any) -> Any:
    """Sum the absolute differences of the eight bytes in each 64-bit lane."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        operands = [_as_lanes(builder, value, 8) for value in values]
        if _ABSOLUTE_DIFFERENCES:
            return _apply(builder, _ABSOLUTE_DIFFERENCES, 64, *operands)
        larger = call_llvm(builder, "umax", *operands)
        smaller = call_llvm(builder, "umin", *operands)
        sums = builder.sub(larger, smaller)
        for bits in (8, 16, 32):  # add neighbouring lanes, three times over
            pairs = _as_lanes(builder, sums, 2 * bits)
            sums = builder.add(*_split_lanes(builder, pairs, bits, is_signed=False))
        return sums

    return a(a, a), generate


class Arithmetic(NamedTuple):
    """A way to add the products of four row bytes and four query bytes to a 32-bit lane."""

    top: int  # the largest magnitude of a code
    bias: int  # added to a row's codes, where the instruction takes them unsigned
    total_bits: int  # with 16, each pair of bytes has a total of its own, which may wrap
    operand_bits: int  # how LLVM types the bytes
    instructions: tuple[Instruction, ...]


ARITHMETICS = {
    "vnni": Arithmetic(
        top=127,
        bias=128,
        total_bits=32,
        operand_bits=32,
        instructions=(
            Instruction("avx512vnni", 64, "llvm.x86.avx512.vpdpbusd.512"),
            Instruction("avx512vnni", 32, "llvm.x86.avx512.vpdpbusd.256"),
            Instruction("avxvnni", 32, "llvm.x86.avx512.vpdpbusd.256"),
        ),
    ),
    "sdot": Arithmetic(
        top=127,
        bias=0,
        total_bits=32,
        operand_bits=8,
        instructions=(Instruction("dotprod", 16, "llvm.aarch64.neon.sdot.v4i32.v16i8"),),
    ),
    # The instruction saturates a pair of products at 32,767, and 2 * 180 * 90 is less.
    "pairs": Arithmetic(
        top=90,
        bias=90,
        total_bits=16,
        operand_bits=8,
        instructions=(
            Instruction("avx512bw", 64, "llvm.x86.avx512.pmaddubs.w.512"),
            Instruction("avx2", 32, "llvm.x86.avx2.pmadd.ub.sw"),
            Instruction("ssse3", 16, "llvm.x86.ssse3.pmadd.ub.sw.128"),
        ),
    ),
}


def _add_products_portably(
    builder: Any, arithmetic: Arithmetic, total: Any, rows: Any, query: Any
) -> Any:
    rows = _as_lanes(builder, rows, arithmetic.total_bits)
    row_bytes = _split_lanes(builder, rows, 8, is_signed=arithmetic.bias == 0)
    query = _as_lanes(builder, query, arithmetic.total_bits)
    query_bytes = _split_lanes(builder, query, 8, is_signed=True)
    for row_byte, query_byte in zip(row_bytes, query_bytes, strict=True):
        total = builder.add(total, builder.mul(row_byte, query_byte))
    return total


def emitter(arithmetic: Arithmetic, instruction: Instruction | None) -> Callable[..., Any]:
    """Return the function that emits an arithmetic: by an instruction, or else in portable code."""

    def emit(builder: Any, total: Any, rows: Any, query: Any) -> Any:
        total = _as_lanes(builder, total, arithmetic.total_bits)
        if instruction is None:
            total = _add_products_portably(builder, arithmetic, total, rows, query)
            return _as_lanes(builder, total, 32)
        rows = _as_lanes(builder, rows, arithmetic.operand_bits)
        query = _as_lanes(builder, query, arithmetic.operand_bits)
        if arithmetic.total_bits == 32:  # these instructions add to the total themselves
            return _apply(builder, instruction, 32, total, rows, query)
        products = _apply(builder, instruction, 16, rows, query)
        return _as_lanes(builder, builder.add(total, products), 32)

    return emit


def product_adder(arithmetic: Arithmetic, instruction: Instruction | None) -> Any:
    """Make ``add(total, rows, query)`` on int32 vectors, for use in compiled code."""
    emit = emitter(arithmetic, instruction)

    def add(typing: Any, total: Any, rows: Any, query: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return emit(builder, *values)

        return total(total, total, total), generate

    return intrinsic(add)


# This CPU's instruction for each arithmetic, or None.
NATIVE = {name: _widest(arithmetic.instructions) for name, arithmetic in ARITHMETICS.items()}
HAS_BYTE_PRODUCTS = any(NATIVE.values())

if FORCED_TWIN:
    ARITHMETIC = ARITHMETICS[FORCED_TWIN]
    add_byte_products = product_adder(ARITHMETIC, None)
else:
    _chosen = next((name for name in NATIVE if NATIVE[name]), "sdot")
    ARITHMETIC = ARITHMETICS[_chosen]
    add_byte_products = product_adder(ARITHMETIC, NATIVE[_chosen])

_PAIR_SUMS = _widest(
    (
        Instruction("avx512bw", 64, "llvm.x86.avx512.pmaddw.d.512"),
        Instruction("avx2", 32, "llvm.x86.avx2.pmadd.wd"),
        Instruction("sse2", 16, "llvm.x86.sse2.pmadd.wd"),
    )
)


@intrinsic
def whole_total(typing: Any, total: Any) -> Any:
    """Finish the sums of `add_byte_products`: add up a lane's two totals, where it has two."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if ARITHMETIC.total_bits == 32:
            return values[0]
        if _PAIR_SUMS is None:
            return builder.add(*_split_lanes(builder, values[0], 16, is_signed=True))
        halves = _as_lanes(builder, values[0], 16)
        return _apply(builder, _PAIR_SUMS, 32, halves, halves.type(1))

    return total(total), generate
