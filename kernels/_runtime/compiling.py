"""The one decorator that compiles kernels, and so owns Numba's options."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler

from .cpu import FORCED_TWIN, VECTOR_BITS

Function = TypeVar("Function", bound=Callable[..., Any])

unsigned: Any = np.uint64  # as an index, it needs no check for counting from the end
signed: Any = np.int64  # also keeps Numba from compiling a callee anew for a constant
boolean: Any = np.bool_  # likewise


def _fingerprint() -> str:
    """Hash what shapes the compiled code and Numba's cache does not see."""
    settings = (numba.config.BOUNDSCHECK, VECTOR_BITS, FORCED_TWIN)
    digest = hashlib.sha256(repr(settings).encode())
    for source in sorted(Path(__file__).parents[1].rglob("*.py")):
        digest.update(source.read_bytes())
    return digest.hexdigest()[:10]


_FINGERPRINT = _fingerprint()


class _HelperLibrary(JITCodeLibrary):
    """Code that is only ever linked into kernels, and is optimised there.

    Numba would optimise and assemble it alone, and again within each helper that calls it.
    """

    def _optimize_final_module(self) -> None:
        self._finalized = True
        self._get_module_for_linking()  # which keeps a copy
        self._finalized = False
        for function in self._final_module.functions:
            if not function.is_declaration:
                function.linkage = "available_externally"


class _HelperCompiler(Compiler):
    def compile_extra(self, function: Any) -> Any:
        self.state.library = _HelperLibrary(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)


def jit(
    *, inline: bool = False, internal: bool = False, allocates: bool = False, **options: Any
) -> Callable[[Function], Function]:
    """Compile a function without the GIL, and cache it wherever a folder is writable.

    Unless a kernel `allocates`, it is built without Numba's runtime: passing and slicing arrays
    then costs no atomic reference counts. `inline` forces inlining in LLVM, which folds constant
    arguments at a fraction of the compile time of Numba's own inliner. An `inline` or
    `internal` function can be called from other kernels only, and compiles faster for it.
    """

    def compile_lazily(function: Function) -> Function:
        # Numba checks only a function's own file, so an upgrade that changed a callee would
        # leave stale code. Cache files are named after the function: rename it instead.
        function.__qualname__ += f"_{_FINGERPRINT}"
        is_helper = inline or internal
        dispatcher = numba.njit(
            pipeline_class=_HelperCompiler if is_helper else Compiler,
            nogil=True,
            error_model="numpy",
            no_cpython_wrapper=is_helper,
            no_cfunc_wrapper=True,
            _nrt=allocates,
            **{"forceinline": inline, **options},
        )(function)
        if not is_helper:
            with suppress(RuntimeError):  # raised when no cache folder is writable
                dispatcher.enable_caching()
        return cast(Function, dispatcher)

    return compile_lazily


def cache_folder() -> str | None:
    """Give the folder in which Numba caches the kernels, if any is writable."""
    probe: Any = jit()(lambda: None)
    return probe.stats.cache_path
