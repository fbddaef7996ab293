"""TensorFlow's ops as functions that give a `Tensor`: `ops.Relu(x)`, `ops.ConcatV2([a, b], 1)`.

They have the names of `tf.raw_ops`. Inputs go by position and attributes by keyword; those that follow from the inputs,
such as `T` and `N`, are filled in. `name` names the node.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from . import _attrs, _literals, _native, _tensor
from ._errors import UsageError

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

__all__ = ["Op", "constant"]


class Op:
    """Makes nodes of one op. `Op("MyOp")` is for a custom op, whose nodes are not checked."""

    def __init__(self, op: str) -> None:
        self._op = op
        self._form = _attrs.form_of(op)

    def __repr__(self) -> str:
        if self._form is None:
            return f"<custom op {self._op}>"
        inputs = [f"[{name}]" if is_list else name for name, is_list in self._form.inputs.items()]
        attrs = [f"{name}: {kind}" for name, kind in self._form.attrs.items()]
        return f"<op {self._op}({', '.join(inputs + attrs)})>"

    def __call__(self, /, *inputs: _tensor.TensorLike, name: str | None = None, **attrs: object) -> _tensor.Tensor:
        """The first output of a new node."""
        if self._form is None:
            return _tensor.apply(self._op, inputs, attrs, name)
        if len(inputs) != len(self._form.inputs):
            wanted = ", ".join(self._form.inputs) or "none"
            raise TypeError(f"{self._op} takes its inputs by position ({wanted}), but is given {len(inputs)}")
        tensors: list[object] = []
        for given, (argument, is_list) in zip(inputs, self._form.inputs.items()):
            if not is_list:
                tensors.append(given)
            elif isinstance(given, (list, tuple)):
                tensors.extend(given)
            else:
                raise TypeError(f"{self._op} takes a list of tensors as `{argument}`")
        return _tensor.apply(self._op, tensors, attrs, name)


def constant(value: ArrayLike, dtype: _literals.DType | None = None, *, name: str | None = None) -> _tensor.Tensor:
    """A `Const`. By default an array keeps its type, and Python's numbers become `float` or `int32`."""
    return _tensor.Tensor(
        _literals.literal(value).constant(None if dtype is None else _literals.dtype_name(dtype), name)
    )


def __getattr__(op: str) -> Op:
    try:
        _native.op_form(op)
    except UsageError as error:
        raise AttributeError(f"{error} (`ops.Op(name)` makes a custom op)") from None
    return Op(op)


def __dir__() -> list[str]:
    return __all__ + _native.op_names()
