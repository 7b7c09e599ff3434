"""Fills the cache for other instruction-set levels, including those that this CPU cannot run.

Only running the library shows which kernels it needs, and for which types. So this process lists
those that it has used, and hands the list to new processes that assume a CPU of another level.
They compile each kernel, which stores it in the cache, and never call it.
"""

import io
import marshal
import os
import pickle
import subprocess
import sys
from collections.abc import Iterable, Sequence
from importlib import import_module
from types import CellType, FunctionType
from typing import Any

from .arrays import ceil_div
from .compiling import DEFINITIONS, Definition, captured_values, is_kernel, jit
from .cpu import LEVEL, LEVELS, Level
from .internals import cached_signatures
from .threads import on_threads

_Request = tuple[Any, Any]  # a kernel, and a signature to compile it for


def levels_named(names: Iterable[str]) -> list[Level]:
    """Look up levels of this architecture. The name "all" stands for every one."""
    wanted = set(names)
    known = [level.name for level in LEVELS]
    unknown = wanted.difference([*known, "all"])
    if unknown:
        raise ValueError(
            f"The levels of this architecture are {', '.join(known)}; got {sorted(unknown)}. "
            "Name some of those, or 'all'."
        )
    return [level for level in LEVELS if level.name in wanted or "all" in wanted]


class _KernelPickler(pickle.Pickler):
    """Pickles a kernel without its module's constants, which depend on the level."""

    def reducer_override(self, value: Any) -> Any:
        if not is_kernel(value):
            return NotImplemented
        definition = DEFINITIONS[value]
        function = value.py_func
        code = marshal.dumps(function.__code__)
        return _find_or_make_kernel, (definition, code, captured_values(function))


def _find_or_make_kernel(definition: Definition, code: bytes, captured: tuple[Any, ...]) -> Any:
    module = import_module(definition.module)
    for kernel, its_definition in DEFINITIONS.items():
        if its_definition == definition:
            return kernel
    # Importing did not define it, so it is a closure that a function makes on demand.
    cells = tuple(CellType(value) for value in captured)
    function = FunctionType(marshal.loads(code), vars(module), closure=cells)
    function.__qualname__ = definition.name
    return jit(**definition.options)(function)


def compile_requests() -> None:
    """In a process that assumes another level, compile the kernels listed on standard input."""
    for kernel, signature in pickle.load(sys.stdin.buffer):
        kernel.compile(signature)


def _compile_in_new_process(level: Level, requests: Sequence[_Request]) -> None:
    pickled = io.BytesIO()
    _KernelPickler(pickled).dump(requests)
    code = f"from {__name__} import compile_requests; compile_requests()"
    variables = {
        **os.environ,
        "PYTHONPATH": os.pathsep.join(sys.path),  # to import exactly what this process does
        "NUMBA_CPU_NAME": level.llvm_cpu,
        "NUMBA_CPU_FEATURES": level.flags,
    }
    command = [sys.executable, "-P", "-c", code]
    ended = subprocess.run(command, input=pickled.getvalue(), env=variables, stderr=subprocess.PIPE)
    if ended.returncode != 0:
        message = ended.stderr.decode(errors="replace")
        raise RuntimeError(f"Compiling for the level {level.name} failed:\n{message}")


def compile_for_level(level: Level, n_processes: int) -> None:
    """Compile every kernel that this process has used so far into the cache, for a level."""
    requests = [
        (kernel, signature) for kernel in DEFINITIONS for signature in cached_signatures(kernel)
    ]
    if level == LEVEL or not requests:
        return
    # Kernels that are defined together share helpers, so each process takes a run of them.
    size = ceil_div(len(requests), n_processes)
    shares = [requests[start : start + size] for start in range(0, len(requests), size)]
    on_threads(lambda worker: _compile_in_new_process(level, shares[worker]), len(shares))
