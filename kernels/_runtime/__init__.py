"""What all kernels stand on.

- `arrays`: checks and allocates, so that kernels only see what they can handle.
- `sparse`: the same for sparse matrices.
- `compiling`: the one decorator that compiles. `cache` keeps the code.
- `internals`: all that is private to Numba.
- `host`: the limits on threads and memory.
- `threads`: runs a serial kernel on many threads.
- `team`, `atomics`: let one worker lead the others through many steps.
- `sorting`: sorts and selects inside a kernel.
- `cpu`: what the CPU can do.
- `vectors`: SIMD, which kernels import from the modules there.
"""

from .arrays import (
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
from .cache import cache_folder
from .compiling import Routines, boolean, jit, signed, unsigned
from .cpu import VECTOR_BITS
from .host import CHUNK_BYTES, Lock, Once, chunk_bytes, memory_size
from .internals import event
from .sparse import as_csr, dense, is_sparse, like, stacked
from .threads import (
    Parallel,
    claim,
    compile_starter,
    in_chunks,
    on_threads,
    one_thread,
    paced,
    thread_count,
    threading_layer,
    worth_waking,
)
