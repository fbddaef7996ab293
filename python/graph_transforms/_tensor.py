"""The one kind of expression in which patterns, replacements and edits are written."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NoReturn, Union

from . import _arrays, _attrs, _native, _options
from ._errors import UsageError
from ._literals import DType, literal

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

# A list that holds tensors is stacked.
TensorLike = Union["Tensor", "ArrayLike", Sequence["TensorLike"]]


class Tensor:
    """An output of a graph's node, or a formula over such outputs that an edit or a rule will add.

    `graph[name]` gives the first kind. The functions of `ops`, the operators `+ - * / // % ** @ < <= > >= & | ~` and
    indexing give the second, and check it at once. Numbers and arrays take the type of the tensors beside them.
    """

    __slots__ = ("_native",)
    # Has `array * tensor` come here.
    __array_ufunc__ = None
    # Or Python would index it without end.
    __iter__ = None

    def __init__(self, native: _native.Formula) -> None:
        if not isinstance(native, _native.Formula):
            raise TypeError("get a Tensor from `graph[name]`, or from `ops`")
        self._native = native

    def __repr__(self) -> str:
        name = None if self.name is None else repr(self.name)
        return (
            f"<{' '.join(str(part) for part in ('Tensor', name, self.op, self.dtype, self.shape) if part is not None)}>"
        )

    @property
    def name(self) -> str | None:
        """Such as `split:1`. None if its node is new, and has been given none."""
        return self._native.name()

    @property
    def op(self) -> str | None:
        """The op of its node. None for a pattern's variable."""
        return self._native.op()

    @property
    def attrs(self) -> dict[str, Any]:
        """The attributes of its node, with the op's defaults."""
        return dict(self._native.attrs())

    @property
    def dtype(self) -> str | None:
        """TensorFlow's name for its type, such as `float` or `int32`, if that is known."""
        return self._native.dtype()

    @property
    def shape(self) -> list[int | None] | None:
        """Its sizes, with None for an unknown one, if its rank is known."""
        return self._native.shape()

    @property
    def value(self) -> NDArray[Any] | None:
        """A copy of its value, if it is a constant or the graph's constants and shapes readily give it. Needs NumPy."""
        value = self._native.value()
        return None if value is None else _arrays.to_array(value)

    @property
    def outputs(self) -> list[Tensor]:
        """Each output of its node, as in `values, indices = ops.TopKV2(x, 5).outputs`."""
        return list(map(Tensor, self._native.outputs()))

    def output(self, index: int) -> Tensor:
        """One output of its node, also where their number is not known."""
        return Tensor(self._native.output(_options.whole_number(index, "index", 2**31)))

    def named(self, name: str) -> Tensor:
        """The same value under this name. In a pattern, the replacement may ask for it by that."""
        return Tensor(self._native.named(name))

    def cast(self, dtype: DType) -> Tensor:
        """A `Cast` to another type."""
        return apply("Cast", [self], {"DstT": dtype})

    def __bool__(self) -> NoReturn:
        raise TypeError(
            "a Tensor is neither true nor false before the graph runs; test its `value`, or use ops.SelectV2"
        )

    def __add__(self, other: TensorLike) -> Tensor:
        return apply("Add" if self.dtype == "string" else "AddV2", [self, other])

    def __radd__(self, other: TensorLike) -> Tensor:
        return apply("Add" if self.dtype == "string" else "AddV2", [other, self])

    def __sub__(self, other: TensorLike) -> Tensor:
        return apply("Sub", [self, other])

    def __rsub__(self, other: TensorLike) -> Tensor:
        return apply("Sub", [other, self])

    def __mul__(self, other: TensorLike) -> Tensor:
        return apply("Mul", [self, other])

    def __rmul__(self, other: TensorLike) -> Tensor:
        return apply("Mul", [other, self])

    def __truediv__(self, other: TensorLike) -> Tensor:
        return _divide(self, other)

    def __rtruediv__(self, other: TensorLike) -> Tensor:
        return _divide(other, self)

    def __floordiv__(self, other: TensorLike) -> Tensor:
        return apply("FloorDiv", [self, other])

    def __rfloordiv__(self, other: TensorLike) -> Tensor:
        return apply("FloorDiv", [other, self])

    def __mod__(self, other: TensorLike) -> Tensor:
        return apply("FloorMod", [self, other])

    def __rmod__(self, other: TensorLike) -> Tensor:
        return apply("FloorMod", [other, self])

    def __pow__(self, other: TensorLike) -> Tensor:
        return apply("Pow", [self, other])

    def __rpow__(self, other: TensorLike) -> Tensor:
        return apply("Pow", [other, self])

    def __matmul__(self, other: TensorLike) -> Tensor:
        return _multiply_matrices(self, other)

    def __rmatmul__(self, other: TensorLike) -> Tensor:
        return _multiply_matrices(other, self)

    def __lt__(self, other: TensorLike) -> Tensor:
        return apply("Less", [self, other])

    def __le__(self, other: TensorLike) -> Tensor:
        return apply("LessEqual", [self, other])

    def __gt__(self, other: TensorLike) -> Tensor:
        return apply("Greater", [self, other])

    def __ge__(self, other: TensorLike) -> Tensor:
        return apply("GreaterEqual", [self, other])

    def __and__(self, other: TensorLike) -> Tensor:
        return apply("LogicalAnd", [self, other])

    def __or__(self, other: TensorLike) -> Tensor:
        return apply("LogicalOr", [self, other])

    def __invert__(self) -> Tensor:
        return apply("LogicalNot", [self])

    def __neg__(self) -> Tensor:
        return apply("Neg", [self])

    def __abs__(self) -> Tensor:
        return apply("Abs", [self])

    def __getitem__(self, key: object) -> Tensor:
        """A `StridedSlice`, for whole numbers, scalar tensors, slices of those, None and `...`."""
        masks = dict.fromkeys(("begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask"), 0)
        begins, ends, strides = [], [], []
        for axis, part in enumerate(key if isinstance(key, tuple) else (key,)):
            begin, end, stride = _bound(0), _bound(0), _bound(1)
            if part is None or part is ...:
                masks["new_axis_mask" if part is None else "ellipsis_mask"] |= 1 << axis
            elif isinstance(part, slice):
                masks["begin_mask"] |= (part.start is None) << axis
                masks["end_mask"] |= (part.stop is None) << axis
                begin, end, stride = _bound(part.start, 0), _bound(part.stop, 0), _bound(part.step, 1)
            else:
                masks["shrink_axis_mask"] |= 1 << axis
                begin = _bound(part)
                end = begin + 1
            begins.append(begin)
            ends.append(end)
            strides.append(stride)
        return apply("StridedSlice", [self, begins, ends, strides], masks)


def _bound(given: Any, default: int = 0) -> Tensor | int:
    if isinstance(given, Tensor):
        return given
    return default if given is None else operator.index(given)


def _divide(dividend: TensorLike, divisor: TensorLike) -> Tensor:
    quotient = apply("RealDiv", [dividend, divisor])
    if "int" in (quotient.dtype or ""):
        raise UsageError(f"`/` does not divide {quotient.dtype}; use `//`, or `cast` to a float first")
    return quotient


def _multiply_matrices(left: TensorLike, right: TensorLike) -> Tensor:
    product = apply("BatchMatMulV2", [left, right])
    return apply("MatMul", [left, right]) if len(product.shape or ()) == 2 else product


def _holds_tensor(value: object) -> bool:
    pending, seen = [value], set()
    while pending:
        item = pending.pop()
        if isinstance(item, Tensor):
            return True
        if isinstance(item, (list, tuple)) and id(item) not in seen:
            seen.add(id(item))
            pending.extend(item)
    return False


def formula(value: object) -> _native.Formula:
    if isinstance(value, Tensor):
        return value._native
    if isinstance(value, (list, tuple)) and _holds_tensor(value):
        return apply("Pack", value)._native
    return literal(value)


def apply(
    op: str, inputs: Iterable[object], attrs: Mapping[str, object] | None = None, name: str | None = None
) -> Tensor:
    """A new node. `inputs` has an item for each tensor, also where the op takes them as a list."""
    values, variables = [], []
    for attr, value in (attrs or {}).items():
        if isinstance(value, Tensor):
            variables.append((attr, value._native))
        else:
            values.append((attr, _attrs.encoded(op, attr, value)))
    return Tensor(_native.Formula.apply(op, list(map(formula, inputs)), values, variables, name))
