"""Appends the chosen lanes of a vector to a list, with no branch and a single store."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba.extending import intrinsic

from ..arrays import Array
from ..compiling import jit
from .simd import convert, load, store

COMPRESSED_LANES = 8
ALL_LANES = 2**COMPRESSED_LANES - 1  # as a bit mask

# Both of these are looked up by a bit mask of the chosen lanes.
_IS_CHOSEN = np.arange(ALL_LANES + 1)[:, np.newaxis] >> np.arange(COMPRESSED_LANES) & 1
_CHOSEN_FIRST = np.argsort(-_IS_CHOSEN, kind="stable").astype(np.uint8)
_N_CHOSEN = _IS_CHOSEN.sum(axis=1).astype(np.uint8)


@intrinsic
def _permuted(typing: Any, vector: Any, order: Any) -> Any:
    """Return ``vector[order]``. LLVM recognises these steps as one shuffle."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        result = values[0]
        for lane in map(ir.IntType(32), range(vector.lanes)):
            item = builder.extract_element(values[0], builder.extract_element(values[1], lane))
            result = builder.insert_element(result, item, lane)
        return result

    return vector(vector, order), generate


@jit(inline=True)
def append_lanes(listed: Array, count: int, vector: Any, chosen: int) -> int:
    """Append the lanes whose bits are set in `chosen` to so many items, and give the new count.

    A whole vector is written, so `listed` must have room for one.
    """
    order = convert(load(_CHOSEN_FIRST, COMPRESSED_LANES * chosen, COMPRESSED_LANES), np.int32)
    store(listed, count, _permuted(vector, order))
    return count + _N_CHOSEN[np.uint8(chosen)]
