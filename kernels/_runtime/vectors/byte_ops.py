"""Vector operations on bytes: sums of gaps, and sums of products.

Each is one instruction where the CPU has it, and otherwise a portable twin with the same result.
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

    feature: str
    n_bytes: int
    name: str  # in LLVM


def _widest(instructions: tuple[Instruction, ...]) -> Instruction | None:
    usable = (i for i in instructions if i.feature in FEATURES and 8 * i.n_bytes <= VECTOR_BITS)
    return next(usable, None)


def _lanes_of(builder: Any, value: Any, bits: int) -> Any:
    n_bits = value.type.count * value.type.element.width
    return builder.bitcast(value, ir.VectorType(ir.IntType(bits), n_bits // bits))


def _native(builder: Any, instruction: Instruction, result_bits: int, *operands: Any) -> Any:
    """Apply an instruction to vectors of any multiple of its width."""
    step = 8 * instruction.n_bytes
    result, pieces = ir.VectorType(ir.IntType(result_bits), step // result_bits), []
    for start in range(0, operands[0].type.count * operands[0].type.element.width, step):
        parts = [
            shuffle(builder, operand, range(start // bits, (start + step) // bits))
            for operand, bits in ((each, each.type.element.width) for each in operands)
        ]
        kind = ir.FunctionType(result, [part.type for part in parts])
        function = cgutils.get_or_insert_function(builder.module, kind, instruction.name)
        pieces.append(builder.call(function, parts))
    while len(pieces) > 1:
        pairs = zip(pieces[::2], pieces[1::2], strict=True)
        pieces = [shuffle(builder, low, range(2 * low.type.count), high) for low, high in pairs]
    return pieces[0]


def _fields(builder: Any, value: Any, bits: int, is_signed: bool) -> list[Any]:
    """Split each lane into fields of so many bits, and give a vector for each field."""
    width, shift = value.type.element.width, builder.ashr if is_signed else builder.lshr
    return [
        shift(builder.shl(value, value.type(above)), value.type(width - bits))
        for above in range(0, width, bits)
    ]


_GAPS = _widest(
    (
        Instruction("avx512bw", 64, "llvm.x86.avx512.psad.bw.512"),
        Instruction("avx2", 32, "llvm.x86.avx2.psad.bw"),
        Instruction("sse2", 16, "llvm.x86.sse2.psad.bw"),
    )
)
HAS_BYTE_DISTANCE = _GAPS is not None


@intrinsic
def byte_distance(typing: Any, a: Any, b: Any) -> Any:
    """Sum the absolute differences of the eight bytes in each 64-bit lane."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        both = [_lanes_of(builder, value, 8) for value in values]
        if _GAPS:
            return _native(builder, _GAPS, 64, *both)
        sums = builder.sub(call_llvm(builder, "umax", *both), call_llvm(builder, "umin", *both))
        for bits in (8, 16, 32):
            sums = builder.add(*_fields(builder, _lanes_of(builder, sums, 2 * bits), bits, False))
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


def emitter(arithmetic: Arithmetic, instruction: Instruction | None) -> Callable[..., Any]:
    """Give the function that emits an arithmetic, by an instruction or else by its twin."""
    bits = arithmetic.total_bits

    def emit(builder: Any, total: Any, rows: Any, query: Any) -> Any:
        total = _lanes_of(builder, total, bits)
        if instruction is None:
            row_bytes = _fields(builder, _lanes_of(builder, rows, bits), 8, arithmetic.bias == 0)
            query_bytes = _fields(builder, _lanes_of(builder, query, bits), 8, True)
            for pair in zip(row_bytes, query_bytes, strict=True):
                total = builder.add(total, builder.mul(*pair))
            return _lanes_of(builder, total, 32)
        operands = [_lanes_of(builder, value, arithmetic.operand_bits) for value in (rows, query)]
        if bits == 32:
            return _native(builder, instruction, 32, total, *operands)
        return _lanes_of(
            builder, builder.add(total, _native(builder, instruction, 16, *operands)), 32
        )

    return emit


def product_adder(arithmetic: Arithmetic, instruction: Instruction | None) -> Any:
    """Make ``add(total, rows, query)`` on int32 vectors, for use in compiled code."""
    emit = emitter(arithmetic, instruction)

    def add(typing: Any, total: Any, rows: Any, query: Any) -> Any:
        return total(total, total, total), lambda _, builder, __, values: emit(builder, *values)

    return intrinsic(add)


NATIVE = {name: _widest(arithmetic.instructions) for name, arithmetic in ARITHMETICS.items()}
_CHOSEN = FORCED_TWIN or next((name for name in NATIVE if NATIVE[name]), "sdot")
ARITHMETIC = ARITHMETICS[_CHOSEN]
HAS_BYTE_PRODUCTS = any(NATIVE.values())
add_byte_products = product_adder(ARITHMETIC, None if FORCED_TWIN else NATIVE[_CHOSEN])

_PAIR_SUMS = _widest(
    (
        Instruction("avx512bw", 64, "llvm.x86.avx512.pmaddw.d.512"),
        Instruction("avx2", 32, "llvm.x86.avx2.pmadd.wd"),
        Instruction("sse2", 16, "llvm.x86.sse2.pmadd.wd"),
    )
)


@intrinsic
def whole_total(typing: Any, total: Any) -> Any:
    """Give the value of each lane that `add_byte_products` has summed."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if ARITHMETIC.total_bits == 32:
            return values[0]
        if _PAIR_SUMS is None:
            return builder.add(*_fields(builder, values[0], 16, True))
        halves = _lanes_of(builder, values[0], 16)
        return _native(builder, _PAIR_SUMS, 32, halves, halves.type(1))

    return total(total), generate
