"""What nodes tell, and how formulas are typed and checked."""

import copy
import pickle
from collections.abc import Callable
from typing import Any

import numpy as np
import pytest
from written import assert_close, placeholder, result

import graph_transforms as gt
from graph_transforms import ops

X = placeholder("x", 2, 3)
COUNTS = placeholder("counts", 2, dtype="uint8")
VALUES = np.array([[1, -2, 3], [4, 5.5, -6]], np.float32)


def test_a_node_gives_attributes_outputs_and_readers(facenet: gt.Graph) -> None:
    stem = next(node for node in facenet if node.op == "Conv2D")
    assert (stem.attrs["strides"], stem.attrs["padding"], stem.attrs["T"]) == ([1, 2, 2, 1], "SAME", "float")
    assert stem.attrs["dilations"] == [1, 1, 1, 1]
    assert stem.readers == [node.name for node in facenet if stem.name in node.inputs] != []
    assert (facenet[stem.inputs[1]].dtype, facenet[stem.inputs[1]].shape) == ("float", [3, 3, 3, 8])
    assert stem.outputs[0].shape[-1] == 8


def test_each_kind_of_attribute_comes_back_as_it_was_set() -> None:
    attrs = {"i": -3, "f": 0.2, "b": True, "s": "é", "raw": b"\xff", "T": "half", "ints": [1, 2], "floats": [1, 0.5]}
    attrs |= {"flags": [True], "words": ["a", "b"], "shapes": [[1, None], []], "none": []}
    custom = ops.Op("Vendor")(X, name="y", table=VALUES, types=[np.int8, np.dtype("float32")], **attrs)
    found = gt.load(gt.Graph.of(custom).to_bytes()).node("y").attrs
    assert_close(found.pop("table"), VALUES)
    assert found == attrs | {"types": ["int8", "float"]}


def test_outputs_are_numbered_and_unknowns_are_none() -> None:
    halves = ops.Split(1, placeholder("x", None, 6), num_split=2, name="split")
    graph = gt.Graph.of(ops.Op("Vendor")(halves.output(1), name="y"))
    assert [(it.name, it.shape) for it in graph.node("split").outputs] == [("split", [None, 3]), ("split:1", [None, 3])]
    assert [(it.dtype, it.shape, it.value) for it in graph.node("y").outputs] == [(None, None, None)]


def test_a_node_is_still_a_tuple_and_is_pickled_without_its_graph(facenet: gt.Graph) -> None:
    node = facenet.node("embeddings")
    name, *_ = node
    assert (name, len(node), copy.copy(node), pickle.loads(pickle.dumps(node))) == ("embeddings", 5, node, node)
    with pytest.raises(gt.UsageError, match="belongs to no graph"):
        _ = pickle.loads(pickle.dumps(node)).attrs


@pytest.mark.parametrize(
    "formula",
    [
        lambda x: (1 - x) * 2 + 3 / x - (-x) ** 2,
        lambda x: abs(x) // 2 + x % 4 + 7 // x + 7 % x + 2**x,
        lambda x: np.array([0.5, 1, 2]) * x - [1, 2, 3] + np.float64(2),
        lambda x: x @ np.ones((3, 4)),
        lambda x: np.ones((5, 4, 2)) @ x,
        lambda x: ((x > 1) & ~(x >= 5)) | (x < -5) | (x <= -2),
        lambda x: x[..., ::-1],
        lambda x: x[-1, None, 1:],
        lambda x: x[:, :-1][0],
    ],
)
def test_operators_mean_what_they_do_in_numpy(formula: Callable[[Any], Any]) -> None:
    tensor, wanted = formula(X), formula(VALUES)
    assert tensor.shape == list(wanted.shape)
    assert_close(result(gt.Graph.of(tensor), x=VALUES), wanted)


def test_a_list_may_hold_tensors_and_a_tensor_may_be_an_index() -> None:
    x = placeholder("x", None, 3)
    rows = ops.Shape(x)[0]
    assert_close(result(gt.Graph.of(ops.Reshape(x, [-1, rows])[rows]), x=VALUES), VALUES.reshape(3, 2)[2])


def test_plain_values_take_the_type_that_is_needed() -> None:
    assert [(1 + X.cast(dtype)).dtype for dtype in ("float16", np.float64, "int64")] == ["half", "double", "int64"]
    assert ops.ConcatV2([X, np.zeros((1, 3))], 0).attrs == {"N": 2, "T": "float", "Tidx": "int32"}
    plain = [1, 2**40, 1.0, True, "a", np.int16(1), []]
    assert [ops.constant(it).dtype for it in plain] == ["int32", "int64", "float", "bool", "string", "int16", "float"]
    assert ops.Range(0.0, 2.0, 1.0).dtype == "float"
    assert result(gt.Graph.of(placeholder("x", dtype="double") + 0.1), x=0) == 0.1


@pytest.mark.parametrize(
    ("mistake", "kind", "message"),
    [
        (lambda: X + COUNTS, gt.UsageError, "AddV2: its input 1 must be float, not uint8"),
        (lambda: COUNTS * 0.5, gt.UsageError, "must be uint8, not float"),
        (lambda: COUNTS + 256, gt.UsageError, "must be uint8, not int32"),
        (lambda: COUNTS / 2, gt.UsageError, "`cast` to a float"),
        (lambda: ops.Erf(COUNTS), gt.UsageError, "Erf: its `T` must be one of .*float.*, not uint8"),
        (lambda: X + [1, 2], gt.UsageError, r"cannot take the shape \[2,3\] and the shape \[2\]"),
        (lambda: ops.MirrorPad(X, [[0, 0]] * 2), gt.UsageError, "needs the attribute `mode`"),
        (lambda: ops.MirrorPad(X, [[0, 0]] * 2, mode="reflect"), gt.UsageError, 'one of .*"REFLECT"'),
        (lambda: ops.Split(0, X, num_split=0), gt.UsageError, "at least 1"),
        (lambda: ops.LeakyRelu(X, alfa=1), gt.UsageError, "no attribute `alfa`.*alpha"),
        (lambda: ops.LeakyRelu(X, alpha="1"), TypeError, "`alpha` of LeakyRelu is of the kind float"),
        (lambda: ops.LeakyRelu(X, alpha=X), gt.UsageError, "takes a plain value"),
        (lambda: ops.Relu(X, X), TypeError, r"\(features\), but is given 2"),
        (lambda: ops.AddN(X), TypeError, "a list of tensors as `inputs`"),
        (lambda: ops.Reluu, AttributeError, "did you mean .*`Relu`"),
        (lambda: ops.Switch(X, True), gt.UsageError, "part of a branch"),
        (lambda: ops.Relu(X, name="a:1"), gt.UsageError, "cannot name a node"),
        (lambda: ops.Relu(X).output(1), gt.UsageError, "Relu has no output 1"),
        (lambda: X.cast("floot"), gt.UsageError, "did you mean `float`"),
        (lambda: X + None, TypeError, "expected a tensor"),
        (lambda: X + [[1], [2, 3]], gt.UsageError, "one length"),
        (lambda: X + 2**70, gt.UsageError, "64 bits"),
        (lambda: bool(X > 0), TypeError, "neither true nor false"),
        (lambda: list(X), TypeError, "not iterable"),
        (lambda: sum([X] * 5000), gt.UsageError, "1000 ops deep"),
    ],
)
def test_a_mistake_is_refused_where_it_is_written(mistake: Callable[[], object], kind: type, message: str) -> None:
    with pytest.raises(kind, match=message):
        mistake()


def test_a_part_that_is_used_twice_becomes_one_node() -> None:
    doubled = X
    for _ in range(60):
        doubled = doubled + doubled
    assert len(gt.Graph.of(doubled)) == 61
