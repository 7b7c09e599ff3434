"""Every name of Numba's beyond its public and extension interfaces, and what is built on them.

Check this module before raising the upper bound on Numba in pyproject.toml.
"""

import copy
import ctypes
import gc
import pickle
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from types import BuiltinFunctionType
from typing import Any

from llvmlite import binding
from numba import config
from numba.core import callconv, cgutils, event, serialize
from numba.core.caching import NullCache
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler as NumbaCompiler
from numba.core.compiler import CompileResult
from numba.core.compiler_lock import global_compiler_lock
from numba.core.imputils import RefType, iternext_impl
from numba.core.typeconv import Conversion
from numba.core.typing.templates import AttributeTemplate
from numba.misc.appdirs import AppDirs
from numba.np.ufunc import parallel

from .cpu import LEVEL, TRIPLE

__all__ = [
    "AppDirs",
    "AttributeTemplate",
    "Compiler",
    "Conversion",
    "HelperCompiler",
    "RefType",
    "cached_signatures",
    "can_use_tbb",
    "cgutils",
    "compiled_address",
    "event",
    "finish_tbb_tasks",
    "get_thread_mask",
    "global_compiler_lock",
    "iternext_impl",
    "load_openmp",
    "raise_again",
    "replace_cache",
    "running_layer",
    "set_thread_mask",
    "stack_array",
]


# Compiling for an instruction-set level


@cache
def _level_codegen(host_codegen: Any) -> Any:
    """Copy Numba's code generator, and have the copy optimise for the level and not for the host.

    The two share one execution engine, so kernels and the host program's code can call each other.
    """
    options = {"opt": config.OPT}
    host_codegen._customize_tm_options(options)
    options.update(cpu=LEVEL.llvm_cpu, features=LEVEL.flags)
    codegen = copy.copy(host_codegen)
    codegen._tm = binding.Target.from_triple(TRIPLE).create_target_machine(**options)
    return codegen


class _KernelLibrary(JITCodeLibrary):
    """Holds a kernel, whose machine code is generated for the level."""

    def __init__(self, codegen: Any, name: str) -> None:
        super().__init__(_level_codegen(codegen), name)
        self.enable_object_caching()

    def _finalize_specific(self) -> None:
        # The engine would generate code for the host, unless it finds some, as after a cache hit.
        machine_code = self._codegen._tm.emit_object(self._final_module)
        self._set_compiled_object(machine_code)
        super()._finalize_specific()
        self._compiled_object = machine_code  # the engine has taken it, and the cache needs it


# Compiling faster


class _HelperLibrary(JITCodeLibrary):
    """Holds code that is only ever linked into kernels, and leaves it to be optimised there.

    Numba would optimise and assemble it alone, and again within each helper that calls it.
    """

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        # Have Numba make and keep its copy for linking now, while the functions are still whole.
        # It only does that for a library that is marked as finalized.
        self._finalized = True
        self._get_module_for_linking()
        self._finalized = False
        # LLVM generates no machine code for functions with this linkage.
        for function in self._final_module.functions:
            if not function.is_declaration:
                function.linkage = "available_externally"


@contextmanager
def _faster_typing(typing: Any) -> Iterator[None]:
    """Type each operator only once for each set of argument types, and pause garbage collection.

    Together these save a quarter of the compile time. The compiler's lock keeps other threads out.
    """
    if "resolve_function_type" in vars(typing):  # a caller is being compiled, and has done this
        yield
        return
    resolve = typing.resolve_function_type
    resolved = {}

    def resolve_once(function: Any, args: Any, kws: Any) -> Any:
        is_builtin = isinstance(getattr(function, "typing_key", function), BuiltinFunctionType)
        if kws or not is_builtin:
            return resolve(function, args, kws)
        key = (function, *args)
        if key not in resolved:
            resolved[key] = resolve(function, args, kws)
        return resolved[key]

    was_collecting = gc.isenabled()
    try:
        typing.resolve_function_type = resolve_once
        gc.disable()
        yield
    finally:
        vars(typing).pop("resolve_function_type", None)
        if was_collecting:
            gc.enable()


class Compiler(NumbaCompiler):
    """Compiles a kernel that Python calls."""

    library_class: Any = _KernelLibrary

    def compile_extra(self, function: Any) -> Any:
        """Compile as Numba does, but into our own kind of library, and with faster typing."""
        codegen = self.state.targetctx.codegen()
        self.state.library = self.library_class(codegen, function.__qualname__)
        with _faster_typing(self.state.typingctx):
            return super().compile_extra(function)


class HelperCompiler(Compiler):
    """Compiles a function that only kernels call."""

    library_class = _HelperLibrary


# Caching


class _Cache(NullCache):
    """Adapts a store, which can `read` and `write` bytes, to Numba's interface for a cache."""

    def __init__(self, name: str, store: Any) -> None:
        self._name = name
        self._store = store
        self.signatures: list[Any] = []  # of the entries that were loaded or saved

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        with suppress(Exception):  # whatever is wrong with an entry, compiling replaces it
            content = self._store.read(self._name, str(signature))
            stored_signature, payload = pickle.loads(content)
            if stored_signature == signature:
                result = CompileResult._rebuild(context, *payload)
                self.signatures.append(signature)
                return result
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        if result.library.has_dynamic_globals:  # addresses that hold only in this process
            return
        content = serialize.dumps((signature, result._reduce()))
        self._store.write(self._name, str(signature), content)
        self.signatures.append(signature)


def replace_cache(dispatcher: Any, store: Any) -> None:
    """Have a compiled function `read` and `write` its machine code through a store."""
    function = dispatcher.py_func
    dispatcher._cache = _Cache(f"{function.__module__}.{function.__qualname__}", store)


def cached_signatures(dispatcher: Any) -> list[Any]:
    """List the signatures for which this process has loaded a function's code, or saved it."""
    if isinstance(dispatcher._cache, _Cache):
        return dispatcher._cache.signatures
    return []


# Generating and calling code


def compiled_address(dispatcher: Any, signature: Any) -> int:
    """Compile a function for a signature, or load it, and return its machine code's address."""
    with global_compiler_lock:
        dispatcher.compile(signature)
        compiled = dispatcher.overloads[signature.args]
        return compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)


def raise_again(context: Any, builder: Any, error_address: Any) -> None:
    """Emit the raising of an error that was caught, given its status's `excinfoptr` as an int64."""
    error = builder.inttoptr(error_address, callconv.excinfo_ptr_t)
    status = context.call_conv._get_return_status(builder, callconv.RETCODE_USEREXC, error)
    context.call_conv.return_status_propagate(builder, status)


def stack_array(context: Any, builder: Any, array_type: Any, size: int) -> Any:
    """Emit a 1D array whose items lie on the stack."""
    item_type = context.get_data_type(array_type.dtype)
    item_bytes = context.get_abi_sizeof(item_type)
    array = context.make_array(array_type)(context, builder)
    context.populate_array(
        array,
        data=cgutils.alloca_once(builder, item_type, size=size),
        shape=[cgutils.intp_t(size)],
        strides=[cgutils.intp_t(item_bytes)],
        itemsize=item_bytes,
        meminfo=None,
    )
    return array._getvalue()


# The threading layer. Numba's public functions for the thread mask take a lock that is shared
# with forked children, and that stays locked if a child is killed while it holds it.


def running_layer() -> str | None:
    """Name Numba's threading layer, or return None if none has been started."""
    return parallel._threading_layer


def get_thread_mask() -> int:
    """Return how many threads of the running layer this thread may use."""
    return int(parallel._get_num_threads())


def set_thread_mask(n_threads: int) -> None:
    """Set how many threads of the running layer this thread may use."""
    parallel._set_num_threads(n_threads)


def can_use_tbb() -> bool:
    """Say whether Numba finds a TBB library that it can use. This starts no thread."""
    try:
        parallel._check_tbb_version_compatible()
        from numba.np.ufunc import tbbpool  # noqa: F401
    except ImportError:
        return False
    return True


def finish_tbb_tasks() -> None:
    """Run, or wait for, the empty task that Numba queues when it starts TBB."""
    from numba.np.ufunc import tbbpool

    ctypes.CFUNCTYPE(None)(tbbpool.synchronize)()


def load_openmp() -> None:
    """Load the OpenMP library that Numba would use, if there is one. This starts no thread."""
    with suppress(ImportError):
        from numba.np.ufunc import omppool  # noqa: F401
