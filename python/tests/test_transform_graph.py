"""The stand-in for TensorFlow 1's function."""

import pytest
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format

import graph_transforms as gt
from graph_transforms import TransformGraph

# The part of the schema that these tests read. Protobuf carries other fields along.
SCHEMA = """
name: "graph.proto" package: "tensorflow" syntax: "proto3"
message_type { name: "NodeDef" field { name: "name" number: 1 type: TYPE_STRING } }
message_type { name: "GraphDef" field { name: "node" number: 1 label: LABEL_REPEATED type_name: "NodeDef" } }
"""
POOL = descriptor_pool.DescriptorPool()
POOL.Add(text_format.Parse(SCHEMA, descriptor_pb2.FileDescriptorProto()))
GraphDef = message_factory.GetMessageClass(POOL.FindMessageTypeByName("tensorflow.GraphDef"))


def test_a_graph_def_gives_a_new_graph_def(facenet, facenet_path, clean_up):
    before = GraphDef.FromString(facenet_path.read_bytes())
    after = TransformGraph(input_graph_def=before, inputs=["input"], outputs=["embeddings"], transforms=clean_up)
    assert type(after) is GraphDef
    assert len(after.node) < len(before.node) == len(facenet)
    assert gt.load(after).compare(facenet.transform(clean_up))


@pytest.mark.parametrize("kind", [bytes, bytearray, memoryview])
def test_bytes_give_bytes(kind, facenet, facenet_path, clean_up):
    result = TransformGraph(kind(facenet_path.read_bytes()), ["input"], ["embeddings"], clean_up)
    assert type(result) is bytes
    assert result == facenet.transform(clean_up).to_bytes()


@pytest.mark.parametrize(
    ("inputs", "outputs", "transforms"),
    [
        (["x"], ["n0", "n2"], ["remove_nodes(op=Identity)", "strip_unused_nodes"]),
        (("x:0",), iter(["n0:0", "n2:0"]), {"remove_nodes(op=Identity) strip_unused_nodes": None}.keys()),
        ([], ["n0, n2", ""], ["remove_nodes(", "op=Identity)", "", "strip_unused_nodes"]),
        ("x", "n0,n2", "remove_nodes(op=Identity)\nstrip_unused_nodes"),
    ],
)
def test_lists_are_joined_as_the_original_joined_them(chain, inputs, outputs, transforms):
    result = TransformGraph(chain("Neg", "Identity", "Abs", "Exp"), inputs, outputs, transforms)
    assert [node.name for node in gt.load(result)] == ["x", "n0", "n2"]


def test_no_transforms_leave_the_graph_as_it_is(facenet, facenet_path):
    assert facenet.compare(gt.load(TransformGraph(facenet_path.read_bytes(), [], [], [])))


def test_wrong_arguments_are_named(chain):
    with pytest.raises(TypeError, match="must be a GraphDef or bytes, not str"):
        TransformGraph("model.pb", [], [], [])
    with pytest.raises(TypeError, match="outputs must be .* found bytes"):
        TransformGraph(chain("Neg"), [], [b"n0"], [])
    with pytest.raises(gt.UsageError, match="fold_constants"):
        TransformGraph(chain("Neg"), [], [], ["fold_constant"])


def test_an_output_may_go_by_the_name_that_a_step_gives_it(facenet_path):
    renaming = ["rename_node(old_node_name=embeddings, new_node_name=features)", "strip_unused_nodes"]
    assert "features" in gt.load(TransformGraph(facenet_path.read_bytes(), ["input"], ["features"], renaming))
