"""Every name of Numba's beyond its public and extension interfaces, and what is built on them.

An upgrade of Numba has only this module to check.
"""

import pickle
from contextlib import suppress
from typing import Any

from numba.core import cgutils, event, serialize
from numba.core.caching import NullCache
from numba.core.codegen import JITCodeLibrary, get_host_cpu_features
from numba.core.compiler import Compiler, CompileResult
from numba.core.compiler_lock import global_compiler_lock
from numba.core.imputils import RefType, iternext_impl
from numba.misc.appdirs import AppDirs

__all__ = [
    "AppDirs",
    "Compiler",
    "HelperCompiler",
    "RefType",
    "cgutils",
    "event",
    "get_host_cpu_features",
    "global_compiler_lock",
    "iternext_impl",
    "keep_code_in",
    "load_openmp",
]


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


def load_openmp() -> None:
    """Load the library that Numba would use, which starts no thread, so that it can be limited."""
    with suppress(ImportError):
        from numba.np.ufunc import omppool  # noqa: F401
