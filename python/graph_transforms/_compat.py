"""The interface of TensorFlow 1's `tensorflow.tools.graph_transforms`."""

from __future__ import annotations

from typing import TypeVar, overload

from ._graph import load
from ._options import Message, Strings

_GraphDef = TypeVar("_GraphDef", bound=Message)


@overload
def TransformGraph(
    input_graph_def: bytes | bytearray | memoryview, inputs: Strings, outputs: Strings, transforms: Strings
) -> bytes: ...
@overload
def TransformGraph(input_graph_def: _GraphDef, inputs: Strings, outputs: Strings, transforms: Strings) -> _GraphDef: ...
def TransformGraph(
    input_graph_def: bytes | bytearray | memoryview | Message, inputs: Strings, outputs: Strings, transforms: Strings
) -> bytes | Message:
    """Applies transforms to a graph, as `transform_graph` does.

    Args:
        input_graph_def: A `GraphDef`, or the bytes of one. It is not changed.
        inputs: The names of the tensors that will be fed.
        outputs: The names of the tensors that will be fetched.
        transforms: What to do, in order, such as `["remove_nodes(op=Identity)", "fold_constants"]`.

    Returns:
        A new `GraphDef` of the same class, or bytes if bytes were given.
    """
    if isinstance(input_graph_def, (bytes, bytearray, memoryview)):
        return load(input_graph_def).transform(transforms, inputs=inputs, outputs=outputs).to_bytes()
    kind = type(input_graph_def)
    if kind.__name__ != "GraphDef":
        raise TypeError(
            f"input_graph_def must be a GraphDef or bytes, not {kind.__name__}; `graph_transforms.load` reads files"
        )
    result = kind()
    result.ParseFromString(
        TransformGraph(input_graph_def.SerializeToString(deterministic=True), inputs, outputs, transforms)
    )
    return result
