"""A graph's nodes."""

from __future__ import annotations

from typing import Any, NamedTuple

from . import _native
from ._errors import UsageError
from ._tensor import Tensor


class _Fields(NamedTuple):
    name: str
    op: str
    inputs: list[str]
    controls: list[str]
    device: str


class Node(_Fields):
    """A node of a graph. `inputs` names the tensors that it reads, and `controls` the nodes that it waits for.

    It is a tuple of five fields, and compares and pickles as that. The properties ask the graph that it came from.
    """

    _graph: _native.Graph | None = None

    @property
    def attrs(self) -> dict[str, Any]:
        """Its attributes as Python values, with the op's defaults. A tensor among them needs NumPy."""
        return Tensor(self._owner().tensor(self.name)).attrs

    @property
    def outputs(self) -> list[Tensor]:
        """Its outputs, which have a `dtype` and a `shape`. Of a custom op, those up to the last that is read."""
        return Tensor(self._owner().tensor(self.name)).outputs

    @property
    def readers(self) -> list[str]:
        """The names of the nodes that read one of its outputs."""
        return self._owner().readers(self.name)

    def _owner(self) -> _native.Graph:
        if self._graph is None:
            raise UsageError(f"this copy of `{self.name}` belongs to no graph; get the node from `Graph.node`")
        return self._graph

    def __reduce__(self) -> tuple[type[Node], tuple[object, ...]]:
        return Node, tuple(self)


def node_of(graph: _native.Graph, fields: _native._Node) -> Node:
    node = Node._make(fields)
    node._graph = graph
    return node
