"""`jit`, the one decorator that compiles kernels, and so the one place for Numba's options."""

import functools
import hashlib
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar, cast

import llvmlite
import numba
import numpy as np
from numba.extending import is_jitted

from . import cache
from .cpu import FORCED_TWIN, LEVEL, TRIPLE, VECTOR_BITS
from .forks import register_at_fork
from .internals import Compiler, HelperCompiler, global_compiler_lock, replace_cache

Function = TypeVar("Function", bound=Callable[..., Any])

# Casts for use in kernels. Numba compiles a callee anew for each constant that it is passed, and
# `signed(0)` or `boolean(True)` prevents that. An `unsigned` index cannot count from the end of an
# array, which saves a check.
unsigned: Any = np.uint64
signed: Any = np.int64
boolean: Any = np.bool_

_KERNELS_FOLDER = Path(__file__).parents[1]
_read_source = functools.cache(Path.read_bytes)

# A fork waits for any thread that is compiling. Otherwise the child could never take this lock.
register_at_fork(
    before=global_compiler_lock.acquire,
    after_in_parent=global_compiler_lock.release,
    after_in_child=global_compiler_lock.release,
)


@dataclass(frozen=True)
class Definition:
    """What tells a kernel from all others, in any process and at any instruction-set level."""

    module: str
    name: str
    captured: str  # describes the values that it has captured, if it is a closure
    # As passed to `jit`. They may hold sets, whose order differs from process to process.
    options: dict[str, Any] = field(repr=False)


DEFINITIONS: dict[Any, Definition] = {}  # by kernel


def _source_files(module: str) -> list[Path]:
    """List the files whose code can end up in a module's kernels."""
    subpackage = _KERNELS_FOLDER / module.removeprefix("fastml.kernels.").partition(".")[0]
    if not subpackage.is_dir():
        return sorted(_KERNELS_FOLDER.rglob("*.py"))
    # A subpackage's kernels call only each other and the runtime.
    runtime = _KERNELS_FOLDER / "_runtime"
    return sorted({*subpackage.rglob("*.py"), *runtime.rglob("*.py")})


@functools.cache
def _fingerprint(module: str) -> str:
    """Hash all that shapes a module's machine code, except captured values and arguments' types."""
    settings = (
        sys.implementation.cache_tag,
        numba.__version__,
        llvmlite.__version__,
        np.__version__,
        numba.config.BOUNDSCHECK,
        int(numba.config.OPT),
        numba.config.USING_SVML,
        TRIPLE,
        LEVEL,
        VECTOR_BITS,
        FORCED_TWIN,
    )
    digest = hashlib.sha256(repr(settings).encode())
    for file in _source_files(module):
        digest.update(_read_source(file))
    return digest.hexdigest()


def is_kernel(value: Any) -> bool:
    """Say whether a value is a function that `jit` has returned."""
    return is_jitted(value) and value in DEFINITIONS


def captured_values(function: Any) -> tuple[Any, ...]:
    """Return the values that a closure has captured, which Numba compiles in as constants."""
    return tuple(cell.cell_contents for cell in function.__closure__ or ())


def _describe(value: Any) -> str:
    """Describe a captured value in words that are the same in every process."""
    if is_kernel(value):
        return repr(DEFINITIONS[value])
    if isinstance(value, tuple):
        return f"({', '.join(map(_describe, value))})"
    return repr(value)


def _unique_name(definition: Definition) -> str:
    """Name a kernel so that neither the cache nor users' cached code can find outdated code.

    The name is in the cache's keys, and in the symbols that users' code links to.
    """
    digest = hashlib.sha256(f"{_fingerprint(definition.module)} {definition}".encode())
    return f"{definition.name}_{digest.hexdigest()[:10]}"


def check_jit_is_enabled() -> None:
    """Refuse to go on if Numba's compiler is disabled, since intrinsics have no Python form."""
    if numba.config.DISABLE_JIT:
        raise RuntimeError("fastml's kernels only run compiled. Unset NUMBA_DISABLE_JIT.")


def _refusing_calls(function: Function) -> Function:
    @functools.wraps(function)
    def refuse(*args: Any, **kwargs: Any) -> None:
        check_jit_is_enabled()

    return cast(Function, refuse)


def jit(
    *, inline: bool = False, internal: bool = False, allocates: bool = False, **options: Any
) -> Callable[[Function], Function]:
    """Compile a function when it is first called, to run without the GIL, and cache its code.

    Parameters
    ----------
    inline : bool, default=False
        Have LLVM inline it, which folds constant arguments. That compiles much faster than
        Numba's own inlining. It implies `internal`.
    internal : bool, default=False
        Only other kernels call it. It then compiles faster, and is cached as part of them.
    allocates : bool, default=False
        It creates arrays. Other kernels are built without Numba's memory manager, so that passing
        and slicing arrays costs them no atomic reference counts.
    **options
        Further options for `numba.njit`.
    """
    given_options = {"inline": inline, "internal": internal, "allocates": allocates, **options}
    is_helper = inline or internal
    all_options = {
        "pipeline_class": HelperCompiler if is_helper else Compiler,
        "nogil": True,
        "error_model": "numpy",  # a division by zero does not raise
        "fastmath": False,  # if it were unset, a caller's setting would be inherited
        "no_cfunc_wrapper": True,
        "no_cpython_wrapper": is_helper,
        "forceinline": inline,
        "_nrt": allocates,
        **options,
    }

    def compile_lazily(function: Function) -> Function:
        if numba.config.DISABLE_JIT:
            return _refusing_calls(function)
        captured = _describe(captured_values(function))
        definition = Definition(function.__module__, function.__qualname__, captured, given_options)
        function.__qualname__ = _unique_name(definition)
        dispatcher = numba.njit(**all_options)(function)
        DEFINITIONS[dispatcher] = definition
        if not is_helper:
            replace_cache(dispatcher, store=cache)
        return cast(Function, dispatcher)

    return compile_lazily
