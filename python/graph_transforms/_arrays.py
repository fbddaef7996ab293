"""Converts between NumPy arrays and the tensors of the compiled module. NumPy is imported on first use."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from ._errors import UsageError

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

    from ._native import _Tensor

# Where NumPy's name differs from TensorFlow's. Quantized types lose their leading `q`.
_NUMPY_NAMES = {"float": "float32", "bfloat16": "uint16"}


def require_numpy() -> None:
    try:
        import numpy  # noqa: F401
    except ImportError as error:
        raise ImportError("this call takes or gives arrays, so it needs NumPy: pip install numpy") from error


def to_array(tensor: _Tensor) -> NDArray[Any]:
    require_numpy()
    import numpy as np

    dtype, sizes, content = tensor
    if isinstance(content, list):
        return np.array(content, dtype=object).reshape(sizes)
    array = np.frombuffer(content, dtype=_NUMPY_NAMES.get(dtype, dtype.removeprefix("q")))
    if dtype == "bfloat16":
        # NumPy lacks the type, which is the upper half of a float32.
        array = (array.astype(np.uint32) << 16).view(np.float32)
    return array.reshape(sizes)


def to_feeds(values: Mapping[str, ArrayLike]) -> list[tuple[str, _Tensor]]:
    if not isinstance(values, Mapping):
        raise TypeError(f"feeds must be a dictionary from names to values, not {type(values).__name__}")
    return [(name, to_tensor(f"the value for `{name}`", value)) for name, value in values.items()]


def to_tensor(what: str, value: object) -> _Tensor:
    require_numpy()
    import numpy as np

    try:
        array = np.asarray(value)
    except ValueError as error:
        raise UsageError(f"{what} is not an array: {error}") from None
    if array.dtype.kind not in "OSTU":
        return array.dtype.name, list(array.shape), array.astype(array.dtype.newbyteorder("<"), copy=False).tobytes()
    # From the value itself, since NumPy's text types drop the zero bytes at an item's end.
    items = [item.encode() if isinstance(item, str) else item for item in np.asarray(value, dtype=object).flat]
    if not all(isinstance(item, bytes) for item in items):
        raise UsageError(f"{what} must hold only numbers, only bools or only strings")
    return "string", list(array.shape), items
