"""Every name of Numba's beyond its public and extension interfaces, and what is built on them.

An upgrade of Numba has only this module to check.
"""

import gc
import pickle
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from types import BuiltinFunctionType
from typing import Any

from numba.core import cgutils, event, serialize
from numba.core.caching import NullCache
from numba.core.codegen import JITCodeLibrary, get_host_cpu_features
from numba.core.compiler import Compiler as NumbaCompiler
from numba.core.compiler import CompileResult
from numba.core.compiler_lock import global_compiler_lock
from numba.core.imputils import RefType, iternext_impl
from numba.core.typeconv import Conversion
from numba.core.typing.templates import AttributeTemplate
from numba.misc.appdirs import AppDirs
from numba.np.ufunc import parallel

__all__ = [
    "AppDirs",
    "AttributeTemplate",
    "Compiler",
    "Conversion",
    "HelperCompiler",
    "RefType",
    "cgutils",
    "event",
    "get_host_cpu_features",
    "global_compiler_lock",
    "iternext_impl",
    "keep_code_in",
    "load_openmp",
    "stack_array",
    "thread_mask",
]


class _HelperLibrary(JITCodeLibrary):
    """Code that is only ever linked into kernels, and is optimised there.

    Numba would optimise and assemble it alone, and again within each helper that calls it.
    """

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        self._finalized = True
        self._get_module_for_linking()  # which keeps a copy
        self._finalized = False
        for function in self._final_module.functions:
            if not function.is_declaration:
                function.linkage = "available_externally"


@contextmanager
def _without_repeats(typing: Any) -> Iterator[None]:
    """Type each operator once for each set of arguments, and collect no garbage meanwhile.

    Together those take a quarter of the time. The compiler's lock keeps other threads out.
    """
    if "resolve_function_type" in vars(typing):  # within a caller's compiling
        yield
        return
    resolve, known, collects = typing.resolve_function_type, {}, gc.isenabled()

    def remembering(function: Any, args: Any, kws: Any) -> Any:
        if kws or not isinstance(getattr(function, "typing_key", function), BuiltinFunctionType):
            return resolve(function, args, kws)
        if (key := (function, *args)) not in known:
            known[key] = resolve(function, args, kws)
        return known[key]

    try:
        typing.resolve_function_type = remembering
        gc.disable()
        yield
    finally:
        vars(typing).pop("resolve_function_type", None)
        if collects:
            gc.enable()


class Compiler(NumbaCompiler):
    """Compiles a kernel."""

    def compile_extra(self, function: Any) -> Any:
        """Compile without repeating work."""
        with _without_repeats(self.state.typingctx):
            return super().compile_extra(function)


class HelperCompiler(Compiler):
    """Compiles a function that only kernels call."""

    def compile_extra(self, function: Any) -> Any:
        """Compile into a helper's library."""
        self.state.library = _HelperLibrary(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)


class _Cache(NullCache):
    def __init__(self, name: str, store: Any) -> None:
        self._name, self._store = name, store

    def _key(self, signature: Any, codegen: Any) -> tuple[str, str]:
        return self._name, repr((str(signature), codegen.magic_tuple()))

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        with suppress(Exception):  # whatever is wrong with an entry, compiling mends it
            stored, payload = pickle.loads(
                self._store.read(*self._key(signature, context.codegen()))
            )
            if stored == signature:
                return CompileResult._rebuild(context, *payload)
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        if not result.library.has_dynamic_globals:
            content = serialize.dumps((signature, result._reduce()))
            self._store.write(*self._key(signature, result.codegen), content)


def keep_code_in(store: Any, dispatcher: Any) -> None:
    """Have a dispatcher `read` and `write` its machine code through a store."""
    dispatcher._cache = _Cache(dispatcher.py_func.__qualname__, store)


def stack_array(context: Any, builder: Any, kind: Any, size: int) -> Any:
    """Emit a vector whose items lie on the stack."""
    array, item = context.make_array(kind)(context, builder), context.get_data_type(kind.dtype)
    data, step = cgutils.alloca_once(builder, item, size=size), context.get_abi_sizeof(item)
    shape, strides = [cgutils.intp_t(size)], [cgutils.intp_t(step)]
    context.populate_array(
        array, data=data, shape=shape, strides=strides, itemsize=step, meminfo=None
    )
    return array._getvalue()


def thread_mask(n_threads: int = 0) -> int:
    """Give this thread's limit in the running layer, after setting any new one.

    The public functions take a lock that forks share, and that a killed child never releases.
    """
    if n_threads:
        parallel._set_num_threads(n_threads)
    return int(parallel._get_num_threads())


def load_openmp() -> None:
    """Load the library that Numba would use, which starts no thread, so that it can be limited."""
    with suppress(ImportError):
        from numba.np.ufunc import omppool  # noqa: F401
