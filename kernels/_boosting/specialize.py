"""Compiles a kernel that is made inside a function, once for each set of parts that it calls."""

from collections.abc import Callable
from typing import Any, TypeVar

from .._runtime import jit

Function = TypeVar("Function", bound=Callable[..., Any])


def specialized(name: str, **options: Any) -> Callable[[Function], Function]:
    """Do as `jit`, for a closure.

    Numba treats the variables that a closure captures as constants, so each variant is compiled
    without the branches of the others. The cache knows a kernel by its name, so each variant needs
    a `name` of its own, or it would load another variant's code.
    """

    def compile_lazily(function: Function) -> Function:
        function.__qualname__ = name
        return jit(**options)(function)

    return compile_lazily
