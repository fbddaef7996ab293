"""The files that an export to C writes, and what they do once compiled."""

import re
import subprocess

import numpy as np
import pytest
from recorded import encoded, node
from test_c_ops import STRICT, VARIANTS, compiled
from test_onnx_flow import Nest

import graph_transforms as gt

SANITIZED = ["-O1", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
TYPE_NUMBERS = {"float32": 1, "int32": 3}


def shape(sizes):
    return b"".join(encoded(2, encoded(1, size)) for size in sizes)


def dtype(name):
    return encoded(6, TYPE_NUMBERS[name])


def placeholder(name, sizes, kind="float32"):
    return node(name, "Placeholder", [], {"dtype": dtype(kind), "shape": encoded(7, shape(sizes))})


def constant(name, values):
    number = TYPE_NUMBERS[values.dtype.name]
    tensor = encoded(1, number) + encoded(2, shape(values.shape)) + encoded(4, values.tobytes())
    return node(name, "Const", [], {"dtype": encoded(6, number), "value": encoded(8, tensor)})


def counts(*numbers):
    return encoded(1, b"".join(encoded(3, number) for number in numbers))


def self_test(folder, stem, *flags):
    """Builds and runs the test program."""
    sources = [f"{stem}{ending}.c" for ending in ("", "_test", "_weights")]
    subprocess.run([*STRICT, *flags, *sources, "-lm", "-o", "test"], cwd=folder, check=True)
    environment = {"ASAN_OPTIONS": "detect_leaks=0"}
    return subprocess.run(["./test"], cwd=folder, capture_output=True, text=True, env=environment, check=False)


def test_a_net_passes_its_own_test_and_fails_with_other_weights(facenet_path, clean_up, tmp_path):
    graph = gt.load(facenet_path, inputs="input", outputs="embeddings", input_shapes={"input": [2, 24, 24, 3]})
    graph.transform(clean_up).save(tmp_path / "my-net.c", verify=True)
    endings = [".c", ".h", ".weights", "_test.c", "_weights.c"]
    assert sorted(path.name for path in tmp_path.iterdir()) == [f"my-net{ending}" for ending in endings]
    assert "#define MY_NET_IN_INPUT_DIM1 24" in (tmp_path / "my-net.h").read_text()
    subprocess.run(["c++", "-x", "c++", *STRICT[3:], "-fsyntax-only", "my-net.c"], cwd=tmp_path, check=True)
    for flags in (SANITIZED, ["-O3", "-march=native"], ["-DMY_NET_PLAIN"]):
        done = self_test(tmp_path, "my-net", *flags)
        assert (done.returncode, done.stderr) == (0, "")
        assert "ms a run" in done.stdout
    flash = tmp_path / "my-net_weights.c"
    flash.write_text(flash.read_text().replace(" -0.", " 0."))
    assert "values differ" in self_test(tmp_path, "my-net").stdout


def test_tiles_cover_layers_of_awkward_sizes(tmp_path):
    dice, nodes, feeds, outputs = np.random.default_rng(0), b"", {}, []
    floats = {"T": dtype("float32")}
    for number in range(24):
        height, width, rows, columns, stride = (int(it) for it in dice.integers([5, 5, 1, 1, 1], [12, 20, 4, 6, 3]))
        channels, results = (int(it) for it in dice.choice([1, 3, 8, 17, 40, 70], 2))
        op = ["Conv2D", "DepthwiseConv2dNative", "Conv2D"][number % 3]
        sizes = [rows, columns, channels, results if op == "Conv2D" else 1]
        feeds[f"x{number}"] = dice.normal(size=[2, height, width, channels]).astype(np.float32)
        window = {"strides": counts(1, stride, stride, 1), "padding": encoded(2, dice.choice(["SAME", "VALID"]))}
        nodes += placeholder(f"x{number}", feeds[f"x{number}"].shape)
        nodes += constant(f"w{number}", dice.normal(size=sizes).astype(np.float32))
        nodes += node(f"c{number}", op, [f"x{number}", f"w{number}"], floats | window)
        nodes += node(f"y{number}", "Tanh", [f"c{number}"], floats)
        outputs.append(f"y{number}")
    graph = gt.load(nodes, inputs=list(feeds), outputs=outputs)
    graph.save(tmp_path / "model.c")
    wanted = [graph.run(feeds)[name] for name in outputs]
    for flags in VARIANTS.values():
        status, found = compiled(tmp_path, *flags)(feeds.values(), wanted)
        assert status == 0
        for got, want in zip(found, wanted):
            np.testing.assert_allclose(got, want, atol=1e-4)


@pytest.mark.parametrize("seed", range(20))
def test_a_random_nest(seed, tmp_path):
    nest = Nest(seed)
    nest.typed("Identity", nest.value(nest.x, 1 + seed % 3), name="y")
    text = "\n".join(nest.lines)
    graph = gt.load(text.encode(), inputs="x", outputs="y", input_shapes={"x": [3, 2]})
    try:
        graph.save(tmp_path / "model.c")
    except gt.GraphError as refusal:
        assert "ConcatV2" in text and "C needs fixed sizes" in str(refusal)
        return
    run = compiled(tmp_path)
    for x in np.random.default_rng(seed).uniform(-2, 2, (4, 3, 2)).astype(np.float32):
        wanted = graph.run({"x": x})["y"]
        np.testing.assert_allclose(run([x], [wanted])[1][0], wanted, atol=1e-4)


def test_what_fails_in_tensorflow_gives_a_code(tmp_path):
    ints = {"T": dtype("int32"), "Index": dtype("int32")}
    nodes = placeholder("x", [4], "int32") + placeholder("start", [1], "int32") + constant("two", np.int32([2]))
    nodes += node("part", "Slice", ["x", "start", "two"], ints) + node("y", "Div", ["two", "part"], {"T": ints["T"]})
    gt.load(nodes, inputs=["x", "start"], outputs="y").save(tmp_path / "model.c")
    codes = {name: int(code) for name, code in re.findall(r"MODEL_(\w+) = (\d)", (tmp_path / "model.h").read_text())}
    run, x, like = compiled(tmp_path), np.int32([0, 1, -1, 2]), [np.int32([0, 0])]
    status, (y,) = run([x, np.int32([2])], like)
    assert (status, y.tolist()) == (codes["OK"], [-2, 1])
    assert run([x, np.int32([0])], like)[0] == codes["DIVISION_BY_ZERO"]
    for start in (-1, 3, 2**31 - 1):
        assert run([x, np.int32([start])], like)[0] == codes["INDEX_OUT_OF_RANGE"]


def test_names_stay_text(tmp_path):
    names = ["int", "INT", "9*/ oops /*??/", "$@é\\"]
    nodes = b"".join(placeholder(name, [2]) for name in names[:2]) + constant(names[2], np.float32([1, 2]))
    nodes += node(names[3], "AddN", names[:3], {"T": dtype("float32"), "N": encoded(3, 3)})
    gt.load(nodes, inputs=names[:2], outputs=names[3:]).save(tmp_path / "model.c")
    x = np.float32([10, 20])
    assert compiled(tmp_path)([x, x], [x])[1][0].tolist() == [21, 42]


def test_a_scalar_goes_by_pointer(chain, tmp_path):
    gt.load(chain("Neg"), input_shapes={"x": []}).save(tmp_path / "model.c")
    assert compiled(tmp_path)([np.float32(2)], [np.float32(0)]) == (0, [-2])


def test_random_numbers_are_uniform(tmp_path):
    draw = node("y", "RandomUniform", ["sizes"], {"T": dtype("int32"), "dtype": dtype("float32")})
    gt.load(constant("sizes", np.int32([2, 1000])) + draw, outputs="y").save(tmp_path / "model.c")
    _, (y,) = compiled(tmp_path)([], [np.zeros((2, 1000), np.float32)])
    assert 0 <= y.min() < 0.01 and 0.99 < y.max() < 1
    assert abs(y.mean() - 0.5) < 0.03 and abs(np.corrcoef(y)[0, 1]) < 0.1


def test_a_chain_needs_no_arena(chain, tmp_path):
    gt.load(chain("Neg", "Softmax", "Exp", "Softmax"), input_shapes={"x": [100, 100]}).save(tmp_path / "model.c")
    assert "unsigned char bytes[64]" in (tmp_path / "model.h").read_text()


def test_large_weights_are_source_only_on_request(tmp_path):
    nodes = placeholder("x", [1, 1500]) + constant("w", np.eye(1500, dtype=np.float32))
    graph = gt.load(nodes + node("y", "MatMul", ["x", "w"], {"T": dtype("float32")}), inputs="x", outputs="y")
    graph.save(tmp_path / "model.c")
    assert not (tmp_path / "model_weights.c").exists()
    graph.save(tmp_path / "model.c", c_weights_source=True)
    with pytest.warns(gt.GraphWarning, match="model_weights.c is not from this export"):
        graph.save(tmp_path / "model.c")


def test_what_is_refused_writes_nothing(chain, tmp_path):
    graph = gt.load(chain("Neg"), input_shapes={"x": [-1, 3]})
    with pytest.raises(gt.GraphError, match=r"node `x` \(Placeholder\).*`input_shapes"):
        graph.save(tmp_path / "model.c")
    with pytest.raises(gt.GraphError, match=r"node `n1` \(Where\).*fixed sizes"):
        gt.load(chain("Neg", "Where"), input_shapes={"x": [2]}).save(tmp_path / "model", format="c")
    with pytest.raises(gt.FileError, match="end it in `.c`"):
        gt.load(chain("Neg"), input_shapes={"x": [2]}).save(tmp_path / "model.h", format="c")
    assert list(tmp_path.iterdir()) == []
