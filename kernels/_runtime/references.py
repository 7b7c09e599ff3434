"""Passes a named tuple to compiled code as one pointer.

Numba passes a tuple by copying all of its fields, and an array alone is seven words or more. A
`Reference` is one word, and each field is loaded only where it is read.
"""

import hashlib
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import (
    infer_getattr,
    intrinsic,
    lower_cast,
    lower_getattr_generic,
    models,
    register_model,
)

from .internals import AttributeTemplate, Conversion, cgutils

_INT64 = ir.IntType(64)


class Reference(types.Type):
    """Numba's type for the address of a named tuple. Its fields are read like the tuple's own."""

    def __init__(self, target: Any) -> None:
        self.target = target
        # The name goes into symbols, so it must be short and yet tell the fields' types apart.
        digest = hashlib.sha256(str(target).encode()).hexdigest()
        super().__init__(f"Reference({target.instance_class.__name__}_{digest[:6]})")

    def field_type(self, name: str) -> Any:
        """Return a field's type. A nested named tuple becomes a reference too."""
        field_type = self.target[self.target.fields.index(name)]
        if isinstance(field_type, types.BaseNamedTuple):
            return Reference(field_type)
        return field_type

    def can_convert_to(self, typing: Any, other: Any) -> Any:
        """Let a reference be passed where an int64 is expected."""
        return Conversion.safe if other == types.int64 else None


@register_model(Reference)
class _ReferenceModel(models.PrimitiveModel):
    def __init__(self, manager: Any, reference: Reference) -> None:
        super().__init__(manager, reference, _INT64)


@lower_cast(Reference, types.int64)
def _cast_to_int64(context: Any, builder: Any, source: Any, target: Any, address: Any) -> Any:
    return address


@infer_getattr
class _FieldTypes(AttributeTemplate):
    key = Reference

    def generic_resolve(self, reference: Reference, name: str) -> Any:
        return reference.field_type(name) if name in reference.target.fields else None


@lower_getattr_generic(Reference)
def _read_field(context: Any, builder: Any, reference: Reference, address: Any, name: str) -> Any:
    pointer = builder.inttoptr(address, context.get_value_type(reference.target).as_pointer())
    field = cgutils.gep_inbounds(builder, pointer, 0, reference.target.fields.index(name))
    if isinstance(reference.field_type(name), Reference):
        return builder.ptrtoint(field, _INT64)
    value = builder.load(field)
    # A tuple never changes, so LLVM may move the load out of loops.
    value.set_metadata("invariant.load", builder.module.add_metadata([]))
    return value


@intrinsic
def refer_to(typing: Any, named_tuple: Any) -> Any:
    """Copy a named tuple to the caller's stack. The reference holds until the caller returns."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.ptrtoint(cgutils.alloca_once_value(builder, values[0]), _INT64)

    return Reference(named_tuple)(named_tuple), generate


@intrinsic
def as_address(typing: Any, reference: Any) -> Any:
    """Turn a reference into a plain int64, which can be stored in an array."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return values[0]

    return types.int64(types.int64), generate
