"""What all kernels stand on.

- `arrays`: checks and allocates, so that kernels only see what they can handle.
- `sparse`: the same for sparse matrices.
- `compiling`: the one decorator that compiles.
- `threads`: runs a serial kernel on many threads.
- `atomics`: counters and a lock, for the workers of one kernel.
- `sorting`: sorts and selects inside a kernel.
- `cpu`: what the CPU can do.
- `simd`, `folds`, `float_bits`, `byte_ops`: vectors, which kernels import from those modules.
"""

from .arrays import (
    CHUNK_BYTES,
    MAX_ROWS,
    Array,
    aligned_empty,
    aligned_zeros,
    as_indices,
    as_matrix,
    as_real,
    as_table,
    as_weights,
    ceil_div,
    check_finite,
    check_fits,
    lossless_float,
    plain,
)
from .compiling import boolean, cache_folder, jit, signed, unsigned
from .cpu import VECTOR_BITS
from .sparse import as_csr, dense, is_sparse, like, stacked
from .threads import (
    Parallel,
    claim,
    compile_starter,
    on_threads,
    one_thread,
    paced,
    thread_count,
    threading_layer,
    worth_waking,
)
