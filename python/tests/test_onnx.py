import numpy as np
import onnx
import pytest
from test_onnx_ops import session

import graph_transforms as gt

IMAGES = np.random.default_rng(0).random((3, 24, 24, 3), np.float32)


@pytest.fixture(scope="module")
def cleaned(facenet, clean_up):
    return facenet.transform(clean_up)


def test_a_net_keeps_its_names_and_values(cleaned, tmp_path):
    cleaned.save(tmp_path / "m.onnx", verify=True)
    assert (tmp_path / "m.onnx").read_bytes() == cleaned.to_onnx()
    model = onnx.load(tmp_path / "m.onnx")
    assert [entry.version for entry in model.opset_import] == [17]
    assert model.graph.input[0].type.tensor_type.shape.dim[0].dim_param == "input_dim0"
    assert [node.op_type for node in model.graph.node].count("Transpose") == 1
    assert all(node.name in cleaned for node in model.graph.node if node.op_type == "Conv")
    (found,) = session(cleaned.to_onnx()).run(["embeddings"], {"input": IMAGES})
    np.testing.assert_allclose(found, cleaned.run({"input": IMAGES})["embeddings"], atol=1e-5)


@pytest.mark.parametrize("opset", [13, 18, 21])
def test_an_input_can_have_its_channels_first(cleaned, opset):
    model = cleaned.to_onnx(inputs_as_nchw="input", onnx_opset=opset)
    assert "Transpose" not in [node.op_type for node in onnx.load_from_string(model).graph.node]
    (found,) = session(model).run(None, {"input": IMAGES.transpose(0, 3, 1, 2)})
    np.testing.assert_allclose(found, cleaned.run({"input": IMAGES})["embeddings"], atol=1e-5)


def test_what_is_refused_writes_nothing(cleaned, chain, tmp_path):
    with pytest.raises(gt.UsageError, match="TFLiteConverter"):
        cleaned.save(tmp_path / "m.tflite")
    with pytest.raises(gt.UsageError, match="`onnx_opset` is for ONNX"):
        cleaned.save(tmp_path / "m.pb", onnx_opset=17)
    with pytest.raises(gt.UsageError, match="`input_shapes="):
        gt.load(chain("Neg")).save(tmp_path / "m.onnx")
    with pytest.raises(gt.GraphError, match=r"node `n1` \(Digamma\)"):
        gt.load(chain("Neg", "Digamma"), input_shapes={"x": [2]}).save(tmp_path / "m", format="onnx")
    assert list(tmp_path.iterdir()) == []


def test_an_empty_sequence_does_not_fail_the_verification_of_a_loop():
    x = gt.ops.Placeholder(dtype="float", shape=[None, None, 2], name="x")
    peephole = np.zeros(2)
    steps = gt.ops.Shape(x, out_type="int64")[0]
    state = gt.ops.Fill([gt.ops.Shape(x)[1], 2], gt.ops.constant(0, "float"))
    cells = gt.ops.BlockLSTM(steps, x, state, state, np.full((4, 8), 0.1), *[peephole] * 3, np.zeros(8))
    model = gt.Graph.of(cells.output(6).named("y")).transform("expand_fused_ops").to_onnx(verify=True)
    assert b"Loop" in model
