"""Loading, transforming, reporting and saving."""

import json
import pickle
import shutil

import numpy as np
import pytest

import graph_transforms as gt

BROKEN = b"node { name: 'y' op: 'Neg' input: 'absent' }"


def test_a_cleaned_graph_gives_tensorflows_answer(facenet, clean_up, testdata):
    cleaned = facenet.transform(clean_up, verify=True)
    assert cleaned.verification.passed
    assert not {"Switch", "Merge"} & {node.op for node in cleaned}
    assert (cleaned.steps[0].name, cleaned.steps[0].nodes_before) == ("freeze_inputs", len(facenet))
    assert cleaned.steps[-1].nodes_after == len(cleaned)
    with np.load(testdata / "facenet_small.npz") as answer:
        result = cleaned.run({"input": answer["input"]})
        np.testing.assert_allclose(result["embeddings"], answer["embeddings"], atol=1e-4)


def test_transforms_leave_their_graph_alone(chain):
    graph = gt.load(chain("Neg", "Abs"))
    before = graph.to_bytes()
    stripped = graph.transform("strip_unused_nodes", inputs="x", outputs="n0")
    assert (len(stripped), stripped.inputs, stripped.outputs) == (2, ["x"], ["n0"])
    assert (graph.to_bytes(), graph.inputs, graph.outputs, graph.steps) == (before, [], [], ())


def test_nodes_are_listed(chain):
    graph = gt.load(chain("Neg") + b"node { name: 'done' op: 'NoOp' input: '^n0' device: '/cpu:0' }")
    assert graph.nodes()[1:] == [gt.Node("n0", "Neg", ["x"], [], ""), gt.Node("done", "NoOp", [], ["n0"], "/cpu:0")]
    assert graph.node("n0:0") == graph.nodes()[1]
    assert "done" in graph and "don" not in graph
    with pytest.raises(gt.UsageError, match="did you mean `done`"):
        graph.node("dune")


def test_a_saved_model_is_frozen_by_signature(testdata):
    answers = json.loads((testdata / "models/answers.json").read_text())
    answer = next(each for each in answers if each.get("signature") == "while")
    graph = gt.load(testdata / "models/functions", tags="serve", signature="while")
    (result,) = graph.run({graph.inputs[0]: np.reshape(answer["x"], (2, 2))}).values()
    np.testing.assert_allclose(result.ravel(), answer["y"], rtol=1e-4)
    assert graph.summarize().frozen_on_load
    with pytest.raises(gt.FileError, match="load it by its path"):
        gt.load((testdata / "models/functions/saved_model.pb").read_bytes())


def test_files_may_be_overwritten_once_they_are_loaded(testdata, tmp_path):
    folder = shutil.copytree(testdata / "models/v1_ref", tmp_path / "model")
    meta = folder / "model.ckpt.meta"
    with pytest.warns(gt.GraphWarning, match="frozen: `mean`"):
        graphs = [gt.load(source, outputs="y", input_checkpoint=folder) for source in (meta, meta.read_bytes())]
    expected = graphs[0].to_bytes()
    for file in folder.iterdir():
        file.write_bytes(b"")
    assert [graph.to_bytes() for graph in graphs] == [expected, expected]


@pytest.mark.parametrize("as_text", [False, True])
def test_a_saved_graph_loads_again(facenet, tmp_path, monkeypatch, as_text):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("USERPROFILE", str(tmp_path))
    facenet.save("~/gräph", as_text=as_text)
    content = (tmp_path / "gräph").read_bytes()
    assert content == facenet.to_bytes(as_text=as_text)
    assert content.startswith(b"node {") == as_text
    assert facenet.compare(gt.load("~/gräph"))


def test_a_summary_has_each_key_of_the_json(facenet):
    summary = facenet.summarize()
    assert all(hasattr(summary, key) for key in summary.to_dict())
    assert (summary.node_count, [flag.name for flag in summary.flags]) == (len(facenet), ["phase_train"])
    assert summary.op_counts["Switch"] == sum(node.op == "Switch" for node in facenet)
    assert "facenet_small.pb" in summary.command and summary.command in str(summary)


def test_a_notebook_gets_a_table_in_which_names_stay_text(chain):
    html = gt.load(chain("Neg").replace(b"'x'", b"'<script>'")).summarize()._repr_html_()
    assert html.startswith("<table>") and "script" in html and "<script>" not in html


def test_a_broken_file_is_summarized_but_not_loaded(tmp_path):
    (tmp_path / "broken.pbtxt").write_bytes(BROKEN)
    assert "absent" in gt.summarize(tmp_path / "broken.pbtxt").problems[0]
    with pytest.raises(gt.GraphError, match="broken.pbtxt.*absent"):
        gt.load(tmp_path / "broken.pbtxt")


def test_comparison_and_verification_are_false_when_graphs_differ(chain):
    first, second = gt.load(chain("Abs")), gt.load(chain("Relu"))
    comparison = first.compare(second)
    assert not comparison
    assert comparison.differences == [gt.Difference(None, "n0", "changed", ['op: "Abs" -> "Relu"'])]
    outcome = first.verify(second, gt.VerifyOptions(feeds={"x": [-2, 1]}))
    assert not outcome
    assert (outcome.outputs[0].differing, outcome.outputs[0].largest_error) == (1, 2)
    assert first.verify(second, gt.VerifyOptions(feeds={"x": [2, 1]}))


def test_each_verify_option_counts(chain):
    first, second = gt.load(chain("Abs")), gt.load(chain("Relu"))

    def check(**options):
        return first.verify(second, gt.VerifyOptions(shapes={"x": [None, 5, None]}, **options)).outputs[0]

    assert check(batch_size=3, unknown_size=7).compared == 3 * 5 * 7
    assert check(seed=1) == check(seed=1) != check(seed=2)
    assert check().differs and not check(tolerance=1).differs


def test_a_verified_transform_names_the_step_at_fault(chain):
    with pytest.raises(gt.VerificationError, match=r"remove_nodes \(step 1\) changed"):
        gt.load(chain("Neg", "Exp")).transform("remove_nodes(op=Neg)", verify=gt.VerifyOptions(feeds={"x": [1]}))


@pytest.mark.parametrize(
    ("kind", "words", "call"),
    [
        (gt.FileError, "absent.pb", lambda graph: gt.load("absent.pb")),
        (gt.FileError, "not a TensorFlow graph", lambda graph: gt.load(b"\x93\x01\x07")),
        (gt.FileError, "create its folder", lambda graph: graph.save("absent/out.pb")),
        (gt.UsageError, "no node `z`", lambda graph: graph.transform(outputs="z")),
        (gt.UsageError, "no outputs named", lambda graph: graph.run()),
        (gt.UsageError, "its op is Vendor", lambda graph: graph.constant("n0")),
        (gt.UsageError, "batch_size", lambda graph: graph.verify(graph, gt.VerifyOptions(batch_size=-1))),
        (gt.UsageError, "from 0 to 1024", lambda graph: gt.set_threads(-1)),
        (gt.TransformError, "not a placeholder", lambda graph: graph.transform("set_input_shape(name=n0, shape=1)")),
        (gt.RunError, "Vendor", lambda graph: graph.run({"x": 1}, "n0")),
    ],
)
def test_errors_have_a_class_and_a_message(chain, kind, words, call):
    with pytest.raises(gt.Error, match=words) as caught:
        call(gt.load(chain("Vendor")))
    # As `multiprocessing` passes it on.
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (type(copy), str(copy)) == (kind, str(caught.value))


def test_warnings_point_at_the_caller_and_nothing_is_printed(chain, capfd):
    with pytest.warns(gt.GraphWarning, match="ignored") as caught:
        gt.TransformGraph(chain("Neg"), [], [], ["freeze_inputs(name=absent, value=1, ignore_errors=true)"])
    assert [warning.filename for warning in caught] == [__file__]
    assert capfd.readouterr() == ("", "")


def test_an_inputs_shape_is_declared_on_load(testdata) -> None:
    path = testdata / "models/keras"
    for size, expected in [(5, 5), (-1, None), (None, None)]:
        shapes = {"x": [size, 2]}
        assert gt.load(path, input_shapes=shapes).summarize().inputs[0].shape == [expected, 2]
        assert gt.summarize(path, input_shapes=shapes).outputs[0].shape[0] == expected
    with pytest.raises(gt.UsageError, match="a size of `x`"):
        gt.load(path, input_shapes={"x": [-2, 2]})
    with pytest.raises(TypeError, match="input_shapes must map"):
        gt.load(path, input_shapes="x=1,2")


def test_state_is_exposed_on_request(testdata) -> None:
    path = testdata / "models/state"
    with pytest.raises(gt.GraphError, match="`expose_state=True`"):
        gt.load(path, signature="counter")
    graph = gt.load(path, signature="counter", expose_state=True)
    assert "count" in graph.inputs and graph.outputs == ["y", "count/next"]


def test_moving_averages_are_taken_on_request(testdata) -> None:
    folder = testdata / "models/averages"
    graph = gt.load(folder / ".meta", input_checkpoint=folder, outputs="y", moving_averages=True)
    assert graph.constant("plain") == 2


def test_advice_names_arguments_and_not_flags(testdata, chain) -> None:
    with pytest.raises(gt.UsageError, match="the choices for `signature` are"):
        gt.load(testdata / "models/state")
    with pytest.warns(gt.GraphWarning, match="give `input_checkpoint` to freeze"):
        gt.load(testdata / "models/v1_ref/model.ckpt.meta")
    with pytest.raises(gt.UsageError, match="no node `a --inputs`"):
        gt.load(chain("Neg"), outputs="a --inputs")
    assert gt.load(chain("Neg")).transform().steps[0].notes[0].startswith("no `outputs` given")


def test_loading_verifies_the_freezing_when_asked(testdata):
    assert gt.load(testdata / "models/keras").verification is None
    assert "the model before freezing" in gt.load(testdata / "models/keras", verify=True).verification.also_tried


def test_an_unknown_op_passes_only_when_that_is_allowed(chain):
    graph = gt.load(chain("Neg", "Vendor", "Neg"), outputs="n2")
    with pytest.raises(gt.RunError, match=r"VerifyOptions\(allow_unknown_ops=True\)"):
        graph.transform(verify=True)
    assert graph.transform(verify=gt.VerifyOptions(allow_unknown_ops=True)).verification.unchecked_nodes == ["n1"]
