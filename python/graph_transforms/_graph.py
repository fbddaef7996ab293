"""Loading a graph, and all that can be done with one."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from . import _arrays, _attrs, _native, _options, _rules, ops
from ._errors import UsageError, warn
from ._literals import DType, literal
from ._node import Node, node_of
from ._options import Message, Path, Shapes, Strings, VerifyOptions
from ._picture import Picture
from ._results import Comparison, Readiness, Step, Summary, Verification
from ._rules import Transforms
from ._tensor import Tensor, TensorLike, formula
from ._wording import with_arguments

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

_MOST_THREADS = 1024


class Graph:
    """A TensorFlow graph, as `load` gives it. It never changes, so threads may share it: each edit gives a new one.

    `len`, `in` and iteration go over its nodes, not counting those in functions. `graph[name]` is a `Tensor`.

    Attributes:
        steps: What each transform did, if `transform` made this graph.
        verification: How close its results are to the original's, if `transform` or `load` was asked to verify.
    """

    def __init__(
        self, native: _native.Graph, steps: Sequence[Step] = (), verification: Verification | None = None
    ) -> None:
        if not isinstance(native, _native.Graph):
            raise TypeError("make a Graph with `graph_transforms.load`")
        self._native = native
        self.steps = tuple(steps)
        self.verification = verification

    @staticmethod
    def of(*outputs: Tensor) -> Graph:
        """A new graph of formulas, whose placeholders are its inputs."""
        return Graph(_native.Graph.empty()).with_outputs(*outputs)

    def __repr__(self) -> str:
        return f"<Graph of {len(self)} nodes, inputs {self.inputs}, outputs {self.outputs}>"

    def __len__(self) -> int:
        return len(self._native)

    def __contains__(self, name: str) -> bool:
        return name in self._native

    def __iter__(self) -> Iterator[Node]:
        return (node_of(self._native, fields) for fields in self._native.nodes())

    def __getitem__(self, name: str) -> Tensor:
        return Tensor(self._native.tensor(name))

    def __copy__(self) -> Graph:
        return Graph(self._native, self.steps, self.verification)

    def __deepcopy__(self, memo: dict[int, object]) -> Graph:
        import copy

        # The nodes and weights never change, so they are shared.
        return Graph(self._native, *copy.deepcopy((self.steps, self.verification), memo))

    def __reduce__(self) -> tuple[Callable[..., Graph], tuple[object, ...]]:
        return _restore, (self._native.snapshot(), self.steps, self.verification)

    @property
    def inputs(self) -> list[str]:
        """The tensors that were named as inputs, by the user or a signature. A summary lists every placeholder."""
        return self._native.inputs()

    @property
    def outputs(self) -> list[str]:
        """The tensors that were named as outputs, or that `transform` took for them."""
        return self._native.outputs()

    def nodes(self) -> list[Node]:
        """Every node outside functions: in the order of the file or, after any change, of execution."""
        return list(self)

    def node(self, name: str) -> Node:
        """The node of this name. If there is none, the `UsageError` offers the nearest names."""
        return node_of(self._native, self._native.node(name))

    def constant(self, name: str) -> NDArray[Any]:
        """A copy of a `Const` node's value. Needs NumPy."""
        return _arrays.to_array(self._native.constant(name))

    def with_constants(self, values: Mapping[str, ArrayLike]) -> Graph:
        """Gives `Const` nodes, by name, other values. Each keeps its type, and may change its shape."""
        if not isinstance(values, Mapping):
            raise TypeError(f"values must be a dictionary from names to values, not {type(values).__name__}")
        return _edited(*self._native.set_constants([(name, literal(value)) for name, value in values.items()]))

    def with_attrs(self, name: str, /, **attrs: object) -> Graph:
        """Sets attributes of a node. None removes one, so that the op's default holds."""
        op = self.node(name).op
        changes = [(key, None if value is None else _attrs.encoded(op, key, value)) for key, value in attrs.items()]
        return _edited(*self._native.set_attrs(name, changes))

    def add(self, *tensors: Tensor) -> Graph:
        """Adds the nodes of these formulas. They become further outputs, and their placeholders further inputs."""
        return _edited(*self._native.set_outputs(self._formulas(tensors), True))

    def with_outputs(self, *tensors: Tensor | str) -> Graph:
        """Like `add`, but these become the only outputs. `transform` removes what they do not need."""
        if not tensors:
            raise UsageError("give at least one output")
        return _edited(*self._native.set_outputs(self._formulas(tensors), False))

    def _formulas(self, tensors: Sequence[Tensor | str]) -> list[_native.Formula]:
        for tensor in tensors:
            if not isinstance(tensor, (Tensor, str)):
                raise TypeError(f"expected each output as a Tensor or a name, not {type(tensor).__name__}")
        return [formula(self[tensor] if isinstance(tensor, str) else tensor) for tensor in tensors]

    def replace(self, name: str, value: TensorLike) -> Graph:
        """Has all that read or fetch a tensor get `value`, but for the nodes that `value` itself needs.

        So `graph.replace("a", graph["a"] * 2)` inserts a node. The name passes to the new value, unless it is that of
        an input that is still read, or of a node with several outputs. What is no longer needed goes.
        """
        return _edited(*self._native.replace(name, formula(value)))

    def preprocess(
        self,
        name: str,
        function: Callable[[Tensor], TensorLike],
        *,
        dtype: DType | None = None,
        shape: Sequence[int | None] | None = None,
    ) -> Graph:
        """Puts a formula in front of an input, which keeps its name and its place in a signature.

        Args:
            name: The input.
            function: Is given the new input, and gives what the graph used to be fed.
            dtype: The new input's type. By default the old one's.
            shape: The new input's shape. By default the old one's.
        """
        old = self[name]
        new = ops.Placeholder(
            dtype=old.dtype if dtype is None else dtype,
            shape=old.shape if shape is None else shape,
            name=(old.name or name).replace(":", "_"),
        )
        return _edited(*self._native.replace_input(name, formula(function(new))))

    def postprocess(self, name: str, function: Callable[[Tensor], TensorLike]) -> Graph:
        """Puts a formula behind an output, which keeps its name and its place in a signature."""
        return _edited(*self._native.replace_output(name, formula(function(self[name]))))

    def join(self, other: Graph, feeds: Mapping[str, str] | None = None, *, prefix: str = "") -> Graph:
        """Gives one graph of this one and `other`. Its inputs and outputs are those of both that are not connected.

        Args:
            other: The second graph. Its nodes, functions, loops and shared state get a number where a name is taken.
            feeds: For inputs of `other`, the tensors of this graph that feed them. By default the only output feeds
                the only input. With `{}` the two stand side by side.
            prefix: A scope for the names of all nodes of `other`.
        """
        if not (feeds is None or isinstance(feeds, Mapping)):
            raise TypeError(f"feeds must be a dictionary from names to names, not {type(feeds).__name__}")
        return _edited(*self._native.join(_native_of(other), None if feeds is None else list(feeds.items()), prefix))

    def transform(
        self,
        transforms: Transforms = _native.DEFAULT_TRANSFORMS,
        *,
        inputs: Strings = (),
        outputs: Strings = (),
        verify: bool | VerifyOptions = False,
    ) -> Graph:
        """Gives a new graph with the transforms applied.

        Args:
            transforms: What to do, in order: a string as for `--transforms`, a `Rule`, or a list of those.
            inputs: The tensors that will be fed, in place of this graph's `inputs`.
            outputs: The tensors that will be fetched, in place of this graph's `outputs`.
            verify: Whether, or how, to run the graph before and after on the same inputs.

        Raises:
            VerificationError: The results differ. The message names the first step that changed them.
        """
        native, fields, report = self._native.transform(
            _rules.parts(transforms),
            _options.names(inputs, "inputs"),
            _options.names(outputs, "outputs"),
            _options.for_optional_verify(verify),
        )
        steps = [_step(Step._make(step)) for step in fields]
        warn(message for step in steps for message in step.warnings)
        return Graph(native, steps, None if report is None else Verification(report))

    def summarize(self) -> Summary:
        """Describes the graph: its inputs, outputs, ops and cost, and the flags that decide its branches."""
        return Summary(self._native.summarize())

    def readiness(self, target: str) -> Readiness:
        """Lists the ops that a target such as "onnx" or "tflite" cannot take, and the transforms that help."""
        return Readiness(self._native.readiness(target))

    def draw(self, *, scope: str | None = None, around: str | None = None, boxes: int | None = None) -> Picture:
        """Draws the graph, folded by name scope. A notebook shows the whole picture for a `Graph` unasked.

        Args:
            scope: Only this scope or function, opened.
            around: Only the nodes before and after this one.
            boxes: About how many boxes there may be, from 10 to 500. By default 50.
        """
        if scope is not None and around is not None:
            raise UsageError("give `scope` or `around`, not both")
        return Picture(
            self._native.draw(scope, around, None if boxes is None else _options.whole_number(boxes, "boxes"))
        )

    def _repr_svg_(self) -> str:
        return self.draw().to_svg()

    def compare(self, other: Graph) -> Comparison:
        """Lists the nodes and functions of `other` that differ from this graph's."""
        return Comparison(self._native.compare(_native_of(other)))

    def verify(self, other: Graph, options: VerifyOptions | None = None) -> Verification:
        """Runs both graphs on the same inputs, and tells how far the outputs of `other` are from this graph's.

        Raises:
            RunError: One of the graphs cannot be run.
        """
        chosen = _options.for_verify(VerifyOptions() if options is None else options)
        return Verification(self._native.verify(_native_of(other), chosen))

    def run(self, feeds: Mapping[str, ArrayLike] | None = None, fetches: Strings = ()) -> dict[str, NDArray[Any]]:
        """Computes tensors with the built-in interpreter, and gives them by name. Needs NumPy.

        Args:
            feeds: Values by tensor name. Numbers are converted to the tensor's type if they fit it.
            fetches: The tensors to compute. By default the graph's `outputs`.
        """
        _arrays.require_numpy()
        names = _options.names(fetches, "fetches") or self.outputs
        if not names:
            raise UsageError("the graph has no outputs named; give `fetches`, or `outputs` when loading it")
        results = self._native.run([] if feeds is None else _arrays.to_feeds(feeds), names)
        return dict(zip(names, map(_arrays.to_array, results)))

    def save(
        self,
        path: Path,
        *,
        as_text: bool = False,
        format: str | None = None,
        onnx_opset: int | None = None,
        inputs_as_nchw: Strings = (),
        outputs_as_nchw: Strings = (),
        c_weights_source: bool = False,
        verify: bool | VerifyOptions = False,
    ) -> None:
        """Writes the graph, whole or not at all.

        Args:
            path: A name that ends in `.onnx` or `.c` chooses that format, and any other a binary `GraphDef`.
            as_text: The same as `format="text"`.
            format: The format whatever the name, as for `--out_format`. With "saved_model", `path` is a folder.
            onnx_opset: From 13 to 21. By default 17, or the lowest above it that the model needs.
            inputs_as_nchw: The images among the inputs that an exported model takes with their channels first.
            outputs_as_nchw: The images among the outputs that it gives so.
            c_weights_source: Whether C gets its weights as source even if they are more than 8 MB.
            verify: Whether, or how, to check first that what is written computes what this graph does.

        Raises:
            GraphError: The format cannot express some nodes. The message lists them all.
        """
        if as_text and format not in (None, "text"):
            raise UsageError("`as_text` contradicts `format`; give one of them")
        format = "text" if as_text else format
        options = _options.for_save(
            format, onnx_opset, inputs_as_nchw, outputs_as_nchw, verify, c_weights_source=c_weights_source
        )
        warn(self._native.save(_options.file_name(path), options))

    def to_bytes(self, *, as_text: bool = False) -> bytes:
        """The graph as a `GraphDef`. TensorFlow reads the binary form with `GraphDef.FromString`."""
        content, warnings = self._native.to_bytes(_options.for_save("text" if as_text else "binary"))
        warn(warnings)
        return content

    def to_onnx(
        self,
        *,
        onnx_opset: int | None = None,
        inputs_as_nchw: Strings = (),
        outputs_as_nchw: Strings = (),
        verify: bool | VerifyOptions = False,
    ) -> bytes:
        """The graph as an ONNX model of up to 2 GiB, for `onnxruntime.InferenceSession`. The arguments are `save`'s."""
        options = _options.for_save("onnx", onnx_opset, inputs_as_nchw, outputs_as_nchw, verify)
        content, warnings = self._native.to_bytes(options)
        warn(warnings)
        return content


def _step(step: Step) -> Step:
    notes, kept, warnings = (list(map(with_arguments, lines)) for lines in (step.notes, step.kept, step.warnings))
    return step._replace(notes=notes, kept=kept, warnings=warnings)


def _edited(native: _native.Graph, warnings: list[str]) -> Graph:
    warn(warnings)
    return Graph(native)


def _restore(snapshot: bytes, steps: Sequence[Step], verification: Verification | None) -> Graph:
    """Pickles name this function, so it must stay where it is."""
    return Graph(_native.restore(snapshot), steps, verification)


def _native_of(graph: Graph) -> _native.Graph:
    if not isinstance(graph, Graph):
        raise TypeError(f"expected a Graph, not {type(graph).__name__}; `graph_transforms.load` makes one")
    return graph._native


def load(
    source: Path | bytes | bytearray | memoryview | Message,
    *,
    inputs: Strings = (),
    outputs: Strings = (),
    input_shapes: Shapes | None = None,
    tags: Strings = (),
    signature: str | None = None,
    input_checkpoint: Path | None = None,
    moving_averages: bool = False,
    expose_state: bool = False,
    verify: bool | VerifyOptions = False,
) -> Graph:
    """Reads a model into memory. A SavedModel, or a graph with a checkpoint, is frozen on the way.

    Args:
        source: The path of a graph, a `.meta` file or a SavedModel; the content of one of the first two, binary or
            text; or a `GraphDef` or `MetaGraphDef` message.
        inputs: The tensors that will be fed, such as `image` or `queue:1`. By default the signature's.
        outputs: The tensors that will be fetched. By default the signature's.
        input_shapes: The shapes of some inputs, such as `{"image": [1, 224, 224, 3]}`. None or -1 is an unknown size.
        tags: The tags of a SavedModel's graph, or "" for the graph that has none. By default `serve`.
        signature: A SavedModel's signature. By default `serving_default`, or the only one.
        input_checkpoint: The checkpoint to freeze variables from: its prefix, one of its files, or its folder.
        moving_averages: Whether a variable gets the value of its `ExponentialMovingAverage`, where there is one.
        expose_state: Whether each variable that the outputs both read and update becomes an input `NAME`, which
            defaults to its saved value, and an output `NAME/next`.
        verify: Whether, or how, to check that the frozen graph computes what the model does with its variables.
    """
    verify_options = _options.for_optional_verify(verify)
    options = _options.for_load(
        inputs, outputs, input_shapes, tags, signature, input_checkpoint, moving_averages, expose_state
    )
    if isinstance(source, (str, os.PathLike)):
        native, warnings = _native.load_file(_options.file_name(source), options)
    elif isinstance(source, (bytes, bytearray, memoryview)):
        native, warnings = _native.load_bytes(bytes(source), options)
    elif hasattr(source, "SerializeToString"):
        native, warnings = _native.load_bytes(source.SerializeToString(deterministic=True), options)
    else:
        raise TypeError(f"source must be a path, bytes or a GraphDef, not {type(source).__name__}")
    warn(warnings)
    return Graph(native, (), None if verify_options is None else Verification(native.verify_freezing(verify_options)))


def summarize(
    path: Path,
    *,
    inputs: Strings = (),
    outputs: Strings = (),
    input_shapes: Shapes | None = None,
    tags: Strings = (),
    signature: str | None = None,
    input_checkpoint: Path | None = None,
    moving_averages: bool = False,
    expose_state: bool = False,
) -> Summary:
    """Describes a file, even one that `load` refuses: the summary's `problems` then say what is broken.

    The other arguments are those of `load`.
    """
    options = _options.for_load(
        inputs, outputs, input_shapes, tags, signature, input_checkpoint, moving_averages, expose_state
    )
    report, warnings = _native.summarize_file(_options.file_name(path), options)
    warn(warnings)
    return Summary(report)


def list_transforms() -> list[str]:
    """The name of every transform. `transform_graph --list_transforms` shows their arguments."""
    return _native.list_transforms()


def set_threads(count: int) -> None:
    """Sets how many threads do parallel work. With 0, the default, `RAYON_NUM_THREADS` or the CPU count decides."""
    _native.set_threads(_options.whole_number(count, "count", _MOST_THREADS))
