"""The forms that arguments may take, and what the compiled module gets for them."""

from __future__ import annotations

import operator
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple, Optional, Protocol, Union

from ._arrays import to_feeds
from ._errors import UsageError

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

Strings = Union[str, Iterable[str]]
Path = Union[str, "os.PathLike[str]"]
Shapes = Mapping[str, Sequence[Optional[int]]]

MOST_DIMENSIONS = 254


class Message(Protocol):
    """A protobuf message, such as TensorFlow's `GraphDef`."""

    def SerializeToString(self, *, deterministic: bool = ...) -> bytes: ...

    def ParseFromString(self, serialized: bytes, /) -> object: ...


class VerifyOptions(NamedTuple):
    """How to choose the inputs that two graphs are run on, and how far their results may differ.

    Attributes:
        feeds: Real values for some inputs, by name. The others are random.
        shapes: The shapes of some random inputs, by name.
        tolerance: The relative error allowed. By default 0.001, or 0.05 for 16-bit outputs.
        batch_size: The size of an unknown first dimension. By default 2.
        unknown_size: The size of any other unknown dimension. By default 32.
        seed: Decides the random inputs.
        allow_unknown_ops: Whether to pass though some ops cannot be run, if both graphs give them the same inputs.
    """

    feeds: Mapping[str, ArrayLike] | None = None
    shapes: Mapping[str, Sequence[int | None]] | None = None
    tolerance: float | None = None
    batch_size: int | None = None
    unknown_size: int | None = None
    seed: int = 0
    allow_unknown_ops: bool = False


def listed(given: object) -> list[object]:
    """One thing stands for a list of it."""
    return list(given) if isinstance(given, Iterable) and not isinstance(given, (str, bytes)) else [given]


def strings(given: Strings, argument: str) -> list[str]:
    items = listed(given)
    for item in items:
        if not isinstance(item, str):
            raise TypeError(f"{argument} must be a string or a list of strings; found {type(item).__name__}")
    return [str(item) for item in items]


def names(given: Strings, argument: str) -> list[str]:
    """As on the command line, commas separate names, and blanks and empty names do not count."""
    return [name.strip() for item in strings(given, argument) for name in item.split(",") if name.strip()]


def file_name(path: Path) -> str:
    return os.path.expanduser(os.fsdecode(path))


def whole_number(value: int, argument: str, most: int = 2**63 - 1) -> int:
    if not 0 <= operator.index(value) <= most:
        raise UsageError(f"{argument} must be from 0 to {most}, not {value}")
    return value


def sizes(shape: Iterable[int | None], what: str) -> list[int | None]:
    """Both None and -1 stand for an unknown size."""
    found = [None if size is None or size == -1 else whole_number(size, f"a size of {what}") for size in shape]
    if len(found) > MOST_DIMENSIONS:
        raise UsageError(f"{what} may have at most {MOST_DIMENSIONS} dimensions")
    return found


def named_shapes(given: Shapes | None, argument: str) -> list[tuple[str, list[int | None]]]:
    if given is None:
        return []
    if not isinstance(given, Mapping):
        raise TypeError(f"{argument} must map names to lists of sizes; found {type(given).__name__}")
    return [(name, sizes(shape, f"`{name}`")) for name, shape in given.items()]


def for_load(
    inputs: Strings,
    outputs: Strings,
    input_shapes: Shapes | None,
    tags: Strings,
    signature: str | None,
    input_checkpoint: Path | None,
    moving_averages: bool,
    expose_state: bool,
) -> dict[str, object]:
    return {
        "inputs": names(inputs, "inputs"),
        "outputs": names(outputs, "outputs"),
        "input_shapes": named_shapes(input_shapes, "input_shapes"),
        "tags": [""] if tags == "" else names(tags, "tags"),
        "signature": signature,
        "input_checkpoint": None if input_checkpoint is None else file_name(input_checkpoint),
        "moving_averages": bool(moving_averages),
        "expose_state": bool(expose_state),
    }


def for_verify(options: VerifyOptions) -> dict[str, object]:
    if not isinstance(options, VerifyOptions):
        raise TypeError(f"expected VerifyOptions, not {type(options).__name__}")

    def size(value: int | None, argument: str) -> int | None:
        return None if value is None else whole_number(value, argument)

    return {
        "feeds": [] if options.feeds is None else to_feeds(options.feeds),
        "shapes": named_shapes(options.shapes or None, "shapes"),
        "tolerance": options.tolerance,
        "batch_size": size(options.batch_size, "batch_size"),
        "unknown_size": size(options.unknown_size, "unknown_size"),
        "seed": whole_number(options.seed, "seed"),
        "allow_unknown_ops": bool(options.allow_unknown_ops),
    }


def for_optional_verify(verify: bool | VerifyOptions) -> dict[str, object] | None:
    if not verify:
        return None
    return for_verify(VerifyOptions() if verify is True else verify)


def for_save(
    format: str | None,
    onnx_opset: int | None = None,
    inputs_as_nchw: Strings = (),
    outputs_as_nchw: Strings = (),
    verify: bool | VerifyOptions = False,
    *,
    c_weights_source: bool = False,
) -> dict[str, object]:
    if not (format is None or isinstance(format, str)):
        raise TypeError(f"format must be a string such as 'onnx', not {type(format).__name__}")
    return {
        "format": format,
        "onnx_opset": None if onnx_opset is None else whole_number(onnx_opset, "onnx_opset", 2**31),
        "inputs_as_nchw": names(inputs_as_nchw, "inputs_as_nchw"),
        "outputs_as_nchw": names(outputs_as_nchw, "outputs_as_nchw"),
        "c_weights_source": bool(c_weights_source),
        "verify": for_optional_verify(verify),
    }
