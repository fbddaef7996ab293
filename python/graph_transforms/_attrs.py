"""What each op takes, and attributes as the compiled module takes them: a kind, such as `list(int)`, and a value."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from . import _native
from ._errors import Error, UsageError
from ._literals import dtype_name, literal
from ._options import sizes


class OpForm(NamedTuple):
    """Whether each input is a list of tensors, and the kind of each attribute."""

    inputs: dict[str, bool]
    attrs: dict[str, str]


@functools.cache
def form_of(op: str) -> OpForm | None:
    """None for a custom op."""
    try:
        inputs, attrs = _native.op_form(op)
    except UsageError:
        return None
    return OpForm(dict(inputs), dict(attrs))


def encoded(op: str, name: str, value: object) -> tuple[str, object]:
    form = form_of(op)
    kind = (form and form.attrs.get(name)) or _kind_of(name, value)
    item_kind = kind.removeprefix("list(").removesuffix(")")
    convert = _CONVERSIONS[item_kind]
    try:
        if item_kind == kind:
            return kind, convert(value)
        if isinstance(value, (str, bytes)) or not isinstance(value, Iterable):
            raise TypeError
        return kind, [convert(item) for item in value]
    except Error:
        raise
    except (TypeError, ValueError):
        raise TypeError(f"the attribute `{name}` of {op} is of the kind {kind}, and cannot be {value!r:.60}") from None


def _kind_of(name: str, value: object) -> str:
    """For an attribute that no signature describes."""
    if isinstance(value, (list, tuple)):
        if any(isinstance(item, (list, tuple)) for item in value):
            return "list(shape)"
        kinds = {_kind_of(name, item) for item in value}
        return "list(float)" if "float" in kinds else f"list({min(kinds, default='int')})"
    if isinstance(value, str) and name in ("T", "dtype"):
        return "type"
    for classes, kind in ((bool, "bool"), (int, "int"), (float, "float"), ((str, bytes), "string"), (type, "type")):
        if isinstance(value, classes):
            return kind
    if getattr(value, "shape", None) == () and hasattr(value, "item"):
        return _kind_of(name, value.item())
    return "type" if hasattr(value, "name") else "tensor"


def _whole_number(value: Any) -> int:
    if not -(2**63) <= operator.index(value) < 2**63:
        raise ValueError
    return operator.index(value)


def _number(value: Any) -> float:
    if isinstance(value, (str, bytes)):
        raise TypeError
    return float(value)


def _flag(value: Any) -> bool:
    if value not in (False, True):
        raise ValueError
    return bool(value)


def _text(value: Any) -> bytes:
    return value.encode() if isinstance(value, str) else bytes(memoryview(value))


_CONVERSIONS: dict[str, Callable[[Any], object]] = {
    "int": _whole_number,
    "float": _number,
    "bool": _flag,
    "string": _text,
    "type": dtype_name,
    "shape": lambda shape: None if shape is None else sizes(shape, "a shape"),
    "tensor": literal,
    "func": lambda name: _text(name).decode(),
}
