"""What calls give back. No class here is a dataclass, since importing `dataclasses` takes longer than all the rest."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeVar

from ._wording import with_arguments

if TYPE_CHECKING:
    from . import _native


class Step(NamedTuple):
    """What one transform did. `notes` says what was done, and `kept` why candidates were left as they are."""

    name: str
    nodes_before: int
    nodes_after: int
    changed: bool
    seconds: float
    notes: list[str]
    kept: list[str]
    warnings: list[str]


class TensorInfo(NamedTuple):
    """A tensor in a summary. `dtype` is TensorFlow's name, such as `float`. None stands for what is unknown."""

    name: str
    op: str
    dtype: str | None
    shape: list[int | None] | None
    bytes: int | None


class Flag(NamedTuple):
    """A placeholder that decides branches, with the transform that pins it to its usual value for inference."""

    name: str
    switch_count: int
    conditional_count: int
    transform: str


class Flops(NamedTuple):
    """The floating-point operations of one run, and how many nodes that leaves out for want of shapes."""

    total: int
    uncounted_nodes: int


class Difference(NamedTuple):
    """A node or function that is not the same in two graphs. `change` is what became of it in the second."""

    function: str | None
    node: str | None
    change: Literal["added", "removed", "changed"]
    details: list[str]


class OutputCheck(NamedTuple):
    """How far one output of two graphs is apart. `problem` says why it fails, if it does."""

    name: str
    compared: int
    differing: int
    largest_error: float
    largest_relative_error: float
    tolerance: float
    differs: bool
    problem: str | None


class Gap(NamedTuple):
    """The nodes of one op that a target cannot take. `node` is the first, and `left` counts those that `help` leaves."""

    op: str
    node_count: int
    node: str
    reason: str
    help: list[str]
    left: int


_Record = TypeVar("_Record", TensorInfo, Flag, Flops, Gap, Difference, OutputCheck)


def _record(kind: type[_Record], fields: dict[str, Any]) -> _Record:
    """The JSON may gain keys, but a tuple that gained a field could no longer be unpacked as before."""
    return kind._make(fields[name] for name in kind._fields)


class _Report:
    """Prints as the program's text, and has the keys of its JSON as attributes."""

    def __init__(self, report: _native._Report) -> None:
        self._report = report

    def to_dict(self) -> dict[str, Any]:
        """The content as plain values, fit for JSON."""
        import json

        fields: dict[str, Any] = json.loads(self._report["json"])
        return fields

    def __repr__(self) -> str:
        return self._report["text"].rstrip("\n")


class Summary(_Report):
    """What `summarize_graph` tells of a graph. A notebook shows it as a table."""

    def __init__(self, report: _native._Report) -> None:
        super().__init__(report)
        fields = self.to_dict()
        self.path: str | None = fields["path"]
        self.node_count: int = fields["node_count"]
        self.function_count: int = fields["function_count"]
        self.inputs = [_record(TensorInfo, tensor) for tensor in fields["inputs"]]
        self.outputs = [_record(TensorInfo, tensor) for tensor in fields["outputs"]]
        self.variables = [_record(TensorInfo, tensor) for tensor in fields["variables"]]
        self.largest_tensors = [_record(TensorInfo, tensor) for tensor in fields["largest_tensors"]]
        self.const_parameters: int = fields["const_parameters"]
        self.variable_parameters: int = fields["variable_parameters"]
        self.control_edges: int = fields["control_edges"]
        self.device_counts: dict[str, int] = fields["device_counts"]
        self.op_counts: dict[str, int] = fields["op_counts"]
        self.flags = [_record(Flag, flag) for flag in fields["flags"]]
        self.command: str | None = fields["command"]
        self.flops = _record(Flops, fields["flops"]) if fields["flops"] else None
        self.flops_formula: str | None = fields["flops_formula"]
        self.moving_averages: int = fields.get("moving_averages", 0)
        self.problems: list[str] = fields["problems"]
        self.frozen_on_load: bool = fields["frozen_on_load"]

    def _repr_html_(self) -> str | None:
        return self._report["html"]


class Readiness(_Report):
    """What `summarize_graph --target` tells of a graph. It is true if the target takes the graph as it is."""

    def __init__(self, report: _native._Report) -> None:
        super().__init__(report)
        fields = self.to_dict()
        self.target: str = fields["target"]
        # A tuple has a `count` of its own.
        self.gaps = [_record(Gap, gap | {"node_count": gap["count"]}) for gap in fields["gaps"]]
        self.transforms: str = fields["transforms"]
        self.input_shapes: list[str] = fields["input_shapes"]
        self.cut_inputs: list[str] = fields["cut_inputs"]
        self.cut_outputs: list[str] = fields["cut_outputs"]

    def __repr__(self) -> str:
        return with_arguments(super().__repr__())

    def __bool__(self) -> bool:
        return not self.gaps


class Comparison(_Report):
    """What `compare_graphs` tells of two graphs. It is true if they are equal."""

    def __init__(self, report: _native._Report) -> None:
        super().__init__(report)
        self.differences = [_record(Difference, difference) for difference in self.to_dict()["differences"]]
        self.is_equal = not self.differences

    def __bool__(self) -> bool:
        return self.is_equal


class Verification(_Report):
    """The result of running two graphs on the same inputs. It is true if every output was compared and agrees."""

    def __init__(self, report: _native._Report) -> None:
        super().__init__(report)
        fields = self.to_dict()
        self.passed: bool = fields["passed"]
        self.inputs: list[str] = fields["inputs"]
        self.outputs = [_record(OutputCheck, output) for output in fields["outputs"]]
        self.outputs = [it._replace(problem=it.problem and with_arguments(it.problem)) for it in self.outputs]
        self.also_tried: list[str] = fields["also_tried"]
        self.not_covered = [with_arguments(gap) for gap in fields["not_covered"]]
        self.unchecked_nodes: list[str] = fields["unchecked_nodes"]

    def __repr__(self) -> str:
        return with_arguments(super().__repr__())

    def __bool__(self) -> bool:
        return self.passed
