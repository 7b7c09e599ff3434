"""The one decorator that compiles kernels, and so owns Numba's options."""

import functools
import hashlib
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import llvmlite
import numba
import numpy as np
from numba.extending import intrinsic

from . import cache
from .cpu import FORCED_TWIN, VECTOR_BITS
from .internals import Compiler, HelperCompiler, global_compiler_lock, keep_code_in

Function = TypeVar("Function", bound=Callable[..., Any])

unsigned: Any = np.uint64  # as an index, it needs no check for counting from the end
signed: Any = np.int64  # also keeps Numba from compiling a callee anew for a constant
boolean: Any = np.bool_  # likewise

_ROOT = Path(__file__).parents[1]
_source = functools.cache(Path.read_bytes)


@functools.cache
def _fingerprint(module: str) -> str:
    """Hash what shapes a module's compiled code, besides the CPU and the types of the arguments.

    A subpackage's kernels call only each other and the runtime.
    """
    versions = sys.implementation.cache_tag, numba.__version__, llvmlite.__version__, np.__version__
    settings = *versions, numba.config.BOUNDSCHECK, int(numba.config.OPT), VECTOR_BITS, FORCED_TWIN
    own = _ROOT / module.removeprefix("fastml.kernels.").partition(".")[0]
    folders = {own, _ROOT / "_runtime"} if own.is_dir() else {_ROOT}
    digest = hashlib.sha256(repr(settings).encode())
    for source in sorted(source for folder in folders for source in folder.rglob("*.py")):
        digest.update(_source(source))
    return digest.hexdigest()[:10]


if hasattr(os, "register_at_fork"):  # a child would wait for ever on another thread's compiling
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=global_compiler_lock.release,
    )


def _check_enabled() -> None:
    if numba.config.DISABLE_JIT:
        raise RuntimeError("fastml's kernels only run compiled. Unset NUMBA_DISABLE_JIT.")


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
        if numba.config.DISABLE_JIT:
            return cast(Function, functools.wraps(function)(lambda *_, **__: _check_enabled()))
        # The name is in the cache's keys, and in the symbols that users' cached code links to.
        function.__qualname__ += f"_{_fingerprint(function.__module__)}"
        is_helper = inline or internal
        dispatcher = numba.njit(
            pipeline_class=HelperCompiler if is_helper else Compiler,
            nogil=True,
            error_model="numpy",
            no_cfunc_wrapper=True,
            _nrt=allocates,
            **{"forceinline": inline, "no_cpython_wrapper": is_helper, **options},
        )(function)
        if not is_helper:
            keep_code_in(cache, dispatcher)
        return cast(Function, dispatcher)

    return compile_lazily


class Routines:
    """Functions of one signature, which kernels call by address: ``call(address, *args)``.

    Each is compiled only once it is needed, and then only once for all the kernels that call it.
    """

    def __init__(self, result: Any, *arguments: Any) -> None:
        self._signature, self._addresses = result(*arguments), dict[Any, int]()

        def call(typing: Any, address: Any, *given: Any) -> Any:
            def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
                kind = context.call_conv.get_function_type(result, arguments)
                callee = builder.inttoptr(values[0], kind.as_pointer())
                items = [builder.extract_value(values[1], i) for i in range(len(arguments))]
                return context.call_conv.call_function(builder, callee, result, arguments, items)[1]

            return result(numba.int64, numba.types.StarArgTuple.from_types(arguments)), generate

        self.call = intrinsic(call)

    def address_of(self, routine: Any, *arguments: Any) -> int:
        """Compile a function from `jit`, or load it. The address holds only in this process.

        It may take other types of `arguments` that are passed alike.
        """
        if routine not in self._addresses:
            _check_enabled()
            signature = self._signature.return_type(*arguments or self._signature.args)
            with global_compiler_lock:
                routine.compile(signature)
                compiled = routine.overloads[signature.args]
                name = compiled.fndesc.llvm_func_name
                self._addresses[routine] = compiled.library.get_pointer_to_function(name)
        return self._addresses[routine]
