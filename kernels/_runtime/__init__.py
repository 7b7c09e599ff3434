"""The support code that every kernel uses.

Checking input
    `arrays` and `sparse` check, convert and allocate arrays, since kernels check no bounds.

Compiling
    `compiling` has `jit`, the one decorator that compiles, and `cache` keeps the machine code.
    `cpu` chooses the instruction-set level to compile for, and `other_levels` compiles for others.
    `routines` calls compiled functions by address, and `references` passes them large arguments.
    `internals` holds every use of Numba's private names.

Running on many threads, from the top down
    `team` lets one worker lead the others through many short steps. It is one parallel kernel.
    `parallel` starts the workers of a kernel, from the one ``prange`` loop or on plain threads.
    `layers` decides which of those two is safe, and `threads` keeps the plain threads.

Living in someone else's process
    `limits` says how many threads and how much memory may be used, `pacing` keeps calls short
    enough for Ctrl-C, `interrupts` sees it during a long call, and `forks` has locks that survive
    a fork.

Inside a kernel
    `vectors` has SIMD operations, `sorting` sorts and selects, and `atomics` updates shared
    counters. Kernels import from `vectors`, `sorting` and `team` directly.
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
    is_sparse,
    lossless_float,
    plain,
)
from .cache import cache_folder
from .compiling import boolean, jit, signed, unsigned
from .cpu import LEVEL, LEVELS, VECTOR_BITS
from .forks import Lock, Once
from .internals import event
from .interrupts import on_another_thread
from .layers import threading_layer
from .limits import CHUNK_BYTES, chunk_bytes, memory_size, one_thread, thread_count, worth_waking
from .other_levels import compile_for_level, levels_named
from .pacing import paced
from .parallel import Parallel, claim, compile_starter
from .routines import Routines
from .sparse import as_csr, dense, like, stacked
from .threads import in_chunks, on_threads
