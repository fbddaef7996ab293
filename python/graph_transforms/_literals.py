"""Plain values, and the names of types, as the compiled module takes them. Only arrays need NumPy."""

from __future__ import annotations

import struct
from typing import Any, Protocol, Union

from . import _arrays, _native
from ._errors import UsageError
from ._options import MOST_DIMENSIONS


class _Named(Protocol):
    @property
    def name(self) -> str: ...


# A name such as "float32", or a type of NumPy or TensorFlow.
DType = Union[str, type, _Named]

_PLAIN = (bool, int, float, str, bytes)


def dtype_name(dtype: DType) -> str:
    name = dtype.__name__ if isinstance(dtype, type) else getattr(dtype, "name", dtype)
    if not isinstance(name, str):
        raise TypeError(f"a type must be a name such as 'float32', not {dtype!r}")
    return {"bool_": "bool", "int": "int32", "str": "string", "bytes": "string"}.get(name, name)


def literal(value: object) -> _native.Formula:
    """A value that will take the type that its reader needs. Where that is free, it is typed as TensorFlow would."""
    sizes, items = _flattened(value)
    if not all(type(item) in _PLAIN for item in items):
        if not all(isinstance(item, (*_PLAIN, complex, list, tuple)) or hasattr(item, "__array__") for item in items):
            raise TypeError(f"expected a tensor, an array, numbers or strings, not {value!r:.60}")
        tensor = _arrays.to_tensor("a constant", value)
        return _native.Formula.literal(tensor, tensor[0])
    kinds = set(map(type, items))
    if kinds & {str, bytes}:
        if not kinds <= {str, bytes}:
            raise UsageError("a constant must hold only numbers, only bools or only strings")
        texts = [item.encode() if isinstance(item, str) else item for item in items]
        return _native.Formula.literal(("string", sizes, texts), "string")
    if kinds == {bool}:
        return _native.Formula.literal(("bool", sizes, bytes(items)), "bool")
    stored, code, usual = ("double", "d", "float") if float in kinds or not kinds else ("int64", "q", "int32")
    try:
        content = struct.pack(f"<{len(items)}{code}", *items)
    except (struct.error, OverflowError):
        raise UsageError("a whole number in a constant must fit 64 bits") from None
    return _native.Formula.literal((stored, sizes, content), usual)


def _flattened(value: object) -> tuple[list[int], list[Any]]:
    """The sizes of nested lists, and their items."""
    sizes: list[int] = []
    items: list[Any] = [value]
    while items and all(isinstance(item, (list, tuple)) for item in items):
        if len(set(map(len, items))) > 1 or len(sizes) == MOST_DIMENSIONS:
            raise UsageError("the lists of a constant must be of one length at each level, and not nest without end")
        sizes.append(len(items[0]))
        items = [inner for item in items for inner in item]
    return sizes, items
