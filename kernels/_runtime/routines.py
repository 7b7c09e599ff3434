"""Lets a kernel call a compiled function by its address.

Numba compiles every branch that a kernel could take. If the kernel instead takes the address of
the branch that it needs, the others are never compiled, and this one only once for all callers.
"""

from typing import Any

from numba import types
from numba.extending import intrinsic

from .compiling import check_jit_is_enabled
from .internals import cgutils, compiled_address


class Routines:
    """A family of functions with one signature, given as its result type and argument types.

    Python looks a function up with `address_of`, and a kernel calls it as ``call(address, *args)``.
    """

    def __init__(self, result: Any, *arguments: Any) -> None:
        self._result = result
        self._arguments = arguments
        self._addresses: dict[Any, int] = {}

        def call(typing: Any, address: Any, *given: Any) -> Any:
            def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
                items = cgutils.unpack_tuple(builder, values[1], len(arguments))
                status, value = self.emit_call(context, builder, values[0], items)
                if context.enable_boundscheck:  # otherwise no kernel raises
                    with cgutils.if_unlikely(builder, status.is_error):
                        context.call_conv.return_status_propagate(builder, status)
                return value

            return result(types.int64, types.StarArgTuple.from_types(arguments)), generate

        self.call = intrinsic(call)

    def emit_call(self, context: Any, builder: Any, address: Any, values: Any) -> tuple[Any, Any]:
        """Emit a call. Return Numba's status, which tells of an error, and the result."""
        convention = context.call_conv
        function_type = convention.get_function_type(self._result, self._arguments)
        function = builder.inttoptr(address, function_type.as_pointer())
        return convention.call_function(builder, function, self._result, self._arguments, values)

    def address_of(self, routine: Any, *arguments: Any) -> int:
        """Compile a function from `jit`, or load it. The address holds only in this process.

        `arguments` may replace the family's argument types by others that are passed in the same
        way, such as a `Reference` in place of an int64.
        """
        if routine not in self._addresses:
            check_jit_is_enabled()
            signature = self._result(*(arguments or self._arguments))
            self._addresses[routine] = compiled_address(routine, signature)
        return self._addresses[routine]
