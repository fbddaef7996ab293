"""Edits, joins and copies of a graph."""

import copy
import pickle
import re
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pytest
from written import FEEDS, TESTDATA, assert_close, ops_of, placeholder, recorded_graph, result, text_node, with_branch

import graph_transforms as gt
from graph_transforms import ops

ROW = [[1.0, -2.0]]


def dense() -> gt.Graph:
    """`ROW` gives a `sum` of [1, -2], and a `y` of [1, 0]."""
    product = ops.MatMul(placeholder("x", None, 2), ops.constant(np.eye(2), "float", name="w"), name="product")
    output = ops.Relu(ops.BiasAdd(product, ops.constant([0.0, 0.0], name="b"), name="sum"), name="y")
    return gt.load(gt.Graph.of(output).to_bytes(), inputs="x", outputs="y")


DENSE = dense()


def test_constants_keep_their_type_and_may_change_their_shape_together() -> None:
    wider = DENSE.with_constants({"w": np.ones((2, 3)), "b": [1, 2, 3]})
    assert (wider["w"].dtype, wider["y"].shape, result(wider, x=ROW).tolist()) == ("float", [None, 3], [[0, 1, 2]])
    assert result(DENSE, x=ROW).tolist() == [[1, 0]]
    with pytest.warns(gt.GraphWarning, match=r"cannot run as it is: `sum` \(BiasAdd\)"):
        DENSE.with_constants({"w": np.ones((2, 3))})


def test_attributes_are_set_and_removed() -> None:
    graph = DENSE.with_constants({"w": [[0, 1], [0, 0]]})
    transposed = graph.with_attrs("product", transpose_b=True, _note="mine")
    assert result(transposed, x=[[1, 2]]).tolist() == [[2, 0]]
    assert transposed.with_attrs("product", transpose_b=None, _note=None).compare(graph)
    assert DENSE.with_attrs("x", shape=[5, 2])["y"].shape == [5, 2]


def test_recorded_shapes_do_not_outlive_an_edit() -> None:
    graph = gt.load(
        DENSE.with_attrs("x", shape=[5, 2])
        .to_bytes(as_text=True)
        .replace(
            b'op: "Relu"',
            b'op: "Relu" attr { key: "_output_shapes" value { list { shape { dim { size: 5 } dim { size: 2 } } } } }',
        )
    )
    assert graph.node("y").attrs["_output_shapes"] == [[5, 2]]
    assert "_output_shapes" not in graph.with_attrs("x", shape=[3, 2]).node("y").attrs


def test_added_nodes_become_outputs_and_inputs() -> None:
    best = ops.TopKV2(DENSE["sum"] * placeholder("scale"), 1, name="best")
    graph = DENSE.add(*best.outputs)
    assert (graph.inputs, graph.outputs) == (["x", "scale"], ["y", "best", "best:1"])
    assert [it.tolist() for it in graph.run({"x": ROW, "scale": -1}).values()] == [[[1, 0]], [[2]], [[1]]]
    assert "y" not in DENSE.with_outputs("sum", -DENSE["product"]).transform("strip_unused_nodes")
    assert gt.load(DENSE.to_bytes()).add(ops.Neg(DENSE["y"], name="z")).outputs == ["y", "z"]
    assert gt.Graph.of(ops.Abs(-placeholder("x"), name="Neg")).outputs == ["Neg"]


def test_a_replacement_takes_the_name_and_what_is_not_needed_goes() -> None:
    graph = DENSE.replace("sum", DENSE["x"] * -3)
    assert (ops_of(graph), graph.node("sum").op, result(graph, x=ROW).tolist()) == (["Mul", "Relu"], "Mul", [[0, 6]])


def test_a_replacement_may_read_the_tensor_and_what_follows_it() -> None:
    assert result(DENSE.replace("sum", DENSE["sum"] + 3), x=ROW).tolist() == [[4, 1]]
    doubled = DENSE.replace("x", DENSE["x"] * 2)
    assert (doubled.inputs, result(doubled, x=ROW).tolist()) == (["x"], [[2, 0]])
    both = DENSE.add(-DENSE["product"]).replace("product", DENSE["y"] + 1)
    assert [it.tolist() for it in both.run({"x": ROW}).values()] == [[[1, 0]], [[-2, -1]]]


def test_inputs_come_and_go_with_replacements() -> None:
    assert DENSE.replace("w", placeholder("weights", 2, 2)).inputs == ["x", "weights"]
    fixed = DENSE.replace("x", ROW)
    assert (fixed.inputs, fixed.node("x").op, result(fixed).tolist()) == ([], "Const", [[1, 0]])


def test_one_of_several_outputs_is_replaced() -> None:
    first, second = ops.Unpack(placeholder("x", 2), num=2, name="parts").outputs
    graph = gt.Graph.of((first - second).named("y"), second)
    graph = graph.replace("parts:1", graph["parts:1"] * 10)
    assert graph.run({"x": [1, 2]}) == {"y": -19, "parts/replaced": 20}


def test_a_replacement_stays_in_its_branch() -> None:
    graph = with_branch()
    for value in ([7, 7], ops.ZerosLike(graph["x"]) + 7):
        edited = graph.replace("yes", value)
        assert [result(edited, x=[1, 2], flag=flag).tolist() for flag in (True, False)] == [[7, 7], [-1, -2]]
    with pytest.raises(gt.UsageError, match="`no` lies in a branch"):
        graph.replace("yes", graph["no"])


def test_a_replacement_stays_in_its_loop() -> None:
    graph = recorded_graph("loops_v1")
    inside = next(node for node in graph if node.op == "NextIteration").inputs[0]
    assert graph.verify(
        gt.load(graph.replace(inside, graph[inside] * 1 + -ops.constant(0, graph[inside].dtype)).to_bytes())
    )
    with pytest.raises(gt.UsageError, match="lies in a loop"):
        graph.add(-graph[inside])
    with pytest.raises(gt.UsageError, match="do not lie in the same loop"):
        graph.replace(inside, graph[next(node for node in graph if node.op == "Enter").inputs[0]])


def test_processing_keeps_the_names_at_both_ends() -> None:
    graph = DENSE.preprocess("x", lambda pixels: pixels.cast("float")[None] / 2, dtype="uint8", shape=[2])
    graph = graph.postprocess("y", lambda y: ops.ArgMax(y, 1))
    assert (graph.inputs, graph["x"].dtype, graph.outputs, graph["y"].dtype) == (["x"], "uint8", ["y"], "int64")
    assert graph.run({"x": [2, 6]}, "y,sum")["sum"].tolist() == [[1, 3]]
    assert result(graph.transform(verify=True), x=[2, 6]).tolist() == [1]


def test_postprocessing_one_output_leaves_those_that_read_it() -> None:
    graph = DENSE.with_outputs("sum", "y").postprocess("sum", lambda value: -value)
    assert {name: it.tolist() for name, it in graph.run({"x": ROW}).items()} == {"sum": [[-1, 2]], "y": [[1, 0]]}


def test_preprocessing_cuts_at_an_input_in_the_middle() -> None:
    graph = gt.load(DENSE.to_bytes(), inputs="product", outputs="y").preprocess("product", abs)
    assert (graph.inputs, "w" in graph, result(graph, product=ROW).tolist()) == (["product"], False, [[1, 2]])


def test_joined_graphs_keep_their_nodes_apart() -> None:
    second = DENSE.with_constants({"b": [5, 5]}).add(ops.Neg(DENSE["y"], name="y_1"))
    joined = DENSE.join(second)
    assert (joined.inputs, joined.outputs) == (["x"], ["y_2", "y_1"])
    assert joined.run({"x": ROW})["y_2"].tolist() == [[6, 5]]
    assert DENSE.join(second, {"x": "sum"}, prefix="head").run({"x": ROW})["head/y"].tolist() == [[6, 3]]
    beside = DENSE.join(DENSE, {}, prefix="b/")
    assert (beside.inputs, beside.outputs) == (["x", "b/x"], ["y", "b/y"])


@pytest.mark.parametrize("name", ["loops_v1", "loops_v2", "conds_v2", "calls_v2"])
def test_joined_graphs_keep_their_functions_and_loops_apart(name: str) -> None:
    first = recorded_graph(name)
    second = first.transform(gt.Rule(lambda a, b: a * b, lambda a, b: a * b + a, once=True))
    joined = gt.load(first.join(second, {}, prefix="second").to_bytes())
    wanted = [graph.run(FEEDS) for graph in (first, second)]
    assert any(not np.array_equal(wanted[0][output], wanted[1][output]) for output in first.outputs)
    feeds = FEEDS | {f"second/{name}": value for name, value in FEEDS.items()}
    for prefix, results in zip(("", "second/"), wanted):
        for output, value in results.items():
            assert_close(joined.run(feeds, prefix + output)[prefix + output], value)
    frames = [{it.attrs["frame_name"] for it in graph if it.op == "Enter"} for graph in (first, joined)]
    assert len(frames[1]) == 2 * len(frames[0])
    assert first.join(first, {}).summarize().function_count == first.summarize().function_count


def test_joined_graphs_share_no_state() -> None:
    table = gt.Graph.of(ops.HashTableV2(key_dtype="int64", value_dtype="float", shared_name="words", name="table"))
    assert [node.attrs["shared_name"] for node in table.join(table, {})] == ["words", "words_1"]


def test_a_scalar_input_stays_one_beside_an_old_graph() -> None:
    old = gt.load(
        text_node(
            "a",
            "Placeholder",
            attrs="attr { key: 'dtype' value { type: DT_FLOAT } } attr { key: 'shape' value { shape {} } }",
        ).encode()
    )
    new = gt.load(old.to_bytes(as_text=True).replace(b'"a"', b'"b"') + b"versions { producer: 1000 }")
    for joined in (old.join(new, {}), new.join(old, {})):
        assert [gt.load(joined.to_bytes())[name].shape for name in "ab"] == [None, []]


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: DENSE.with_constants({"y": 1}), "`y` has no stored value: its op is Relu"),
        (lambda: DENSE.with_constants({"b": "text"}), "`b`: these string values do not fit the type float"),
        (lambda: DENSE.with_attrs("product", transpose=True), "no attribute `transpose`"),
        (lambda: DENSE.with_attrs("product", T="double"), "its input 0 must be double, not float"),
        (lambda: DENSE.with_attrs("x", dtype="double"), "`product` reads an output whose type would change"),
        (lambda: DENSE.with_attrs("x", dtype=None), "needs the attribute `dtype`"),
        (lambda: DENSE.add(ops.Neg(DENSE["y"], name="w")), "already named `w`"),
        (lambda: DENSE.add(with_branch()["flag"]), "has no `flag`; `join`"),
        (lambda: DENSE.add(with_branch()["x"]), "`x` is float[?,2] in this graph"),
        (
            lambda: DENSE.replace("sum", DENSE["sum"].cast("half")),
            "`y` reads `sum` as float[?,2], and cannot take half",
        ),
        (lambda: DENSE.preprocess("sum", abs), "`sum` is not an input"),
        (lambda: DENSE.preprocess("x", abs, shape=[3]), "the function gives float[3], but `x` takes float[?,2]"),
        (lambda: DENSE.postprocess("sum", abs), "not among the outputs, which are `y`"),
        (lambda: DENSE.join(with_branch()), "give `feeds`"),
        (lambda: DENSE.join(with_branch(), {"x": "y"}), "`x` takes float[2], but `y` is float[?,2]"),
        (lambda: DENSE.join(DENSE, {"sum": "y"}), "`sum` is not an input of the second graph"),
        (lambda: DENSE.join(DENSE, prefix="a b"), "cannot name a node"),
        (lambda: DENSE["nothing_like_it"], "no node `nothing_like_it`; `nodes()` lists them"),
    ],
)
def test_a_wrong_edit_is_refused(mistake: Callable[[], object], message: str) -> None:
    with pytest.raises(gt.UsageError, match=re.escape(message)):
        mistake()


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, lambda graph: pickle.loads(pickle.dumps(graph))])
def test_a_copy_keeps_all_that_is_known(
    duplicate: Callable[[gt.Graph], gt.Graph], facenet: gt.Graph, clean_up: list[str]
) -> None:
    small = facenet.transform(clean_up, verify=True)
    same = duplicate(small)
    assert (same.inputs, same.outputs, same.steps) == (["input"], ["embeddings"], small.steps)
    assert same.verification.passed and same.to_bytes() == small.to_bytes()
    # This passes only if the copy still knows what `phase_train` was frozen to.
    assert facenet.verify(same)
    counter = duplicate(gt.load(TESTDATA / "models/state", signature="counter", expose_state=True))
    assert counter.transform().node("count").op == "PlaceholderWithDefault"


def test_a_signature_outlives_edits_and_pickling(tmp_path: Path) -> None:
    graph = gt.load(TESTDATA / "models/functions", signature="while")
    edited = graph.preprocess("x", lambda x: x.cast("float"), dtype="int32").postprocess("y", lambda y: y > 0)
    pickle.loads(pickle.dumps(edited)).save(tmp_path / "model", format="saved_model")
    saved = gt.load(tmp_path / "model", signature="while")
    assert (saved.inputs, saved["x"].dtype, saved.outputs, saved["y"].dtype) == (["x"], "int32", ["y"], "bool")
    assert np.array_equal(result(saved, x=[[1, -2]]), result(graph, x=[[1, -2]]) > 0)
