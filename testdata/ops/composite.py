"""Ops that are made of others: block cells, cuDNN's networks, and the layers that TensorFlow's optimizer fuses.

cuDNN's ops have no kernel on a CPU. Their answers come from Keras' layers, or for a projection from BlockLSTMV2,
with the weights laid out as Keras and `tf.contrib` lay them out for cuDNN.
"""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np
from oracle import _cases, _store, add, floats, tf, write
from tensorflow.python.framework import op_def_library, op_def_registry

GATES = {"lstm": 4, "gru": 3, "rnn_relu": 1, "rnn_tanh": 1}
TIME, BATCH, UNITS = 4, 3, 3


def small(*shape: int) -> np.ndarray:
    return floats(*shape, low=-0.8, high=0.8)


def lstm_inputs(dtype: Any = np.float32) -> list[np.ndarray]:
    shapes = [(2, 3), (2, 3), (5, 12), (3,), (3,), (3,), (12,)]
    return [floats(*shape, low=-1.5, high=1.5, dtype=dtype) for shape in shapes]


def block_cells() -> None:
    for peephole, clip in itertools.product([False, True], [-1.0, 0.4]):
        add("LSTMBlockCell", floats(2, 2), *lstm_inputs(), use_peephole=peephole, cell_clip=clip, forget_bias=0.5)
        for op in ("BlockLSTM", "BlockLSTMV2"):
            add(op, np.int64(3), floats(3, 2, 2), *lstm_inputs(), use_peephole=peephole, cell_clip=clip)
    add("LSTMBlockCell", floats(2, 2, dtype=np.float16), *lstm_inputs(np.float16), tolerance=1e-2)
    add("LSTMBlockCell", floats(2, 4), *lstm_inputs())
    add("LSTMBlockCell", floats(2, 2), floats(1, 3), *lstm_inputs()[1:])
    for count in (0, 2):
        inputs = [np.int64(count), floats(3, 2, 2), *lstm_inputs()]
        add("BlockLSTM", *inputs, answer=lambda inputs=inputs: with_zeros_after_the_last_step(inputs))
    add("GRUBlockCell", floats(2, 2), floats(2, 3), small(5, 6), small(5, 3), small(6), small(3))
    add("GRUBlockCell", floats(2, 2), floats(2, 3), small(5, 6), small(5, 1), small(6), small(1))


def with_zeros_after_the_last_step(inputs: list[Any]) -> list[np.ndarray]:
    """TensorFlow writes those zeros in `cs` and `h`, and leaves the other outputs unset there."""
    outputs = [np.array(output) for output in tf.raw_ops.BlockLSTM.__wrapped__(*inputs)]
    for index in (0, 2, 3, 4, 5):
        outputs[index][inputs[0] :] = 0
    return outputs


class Track:
    """One direction of one layer, with random weights in Keras' layout."""

    def __init__(self, mode: str, features: int, width: int, skips_input: bool) -> None:
        self.mode, self.skips_input, columns = mode, skips_input, GATES[mode] * UNITS
        self.kernel = np.tile(np.eye(UNITS, dtype="f4"), GATES[mode]) if skips_input else small(features, columns)
        self.recurrent, self.biases = small(width, columns), small(2, columns)
        self.projection = small(UNITS, width) if width < UNITS else None

    def gates(self, array: np.ndarray) -> list[np.ndarray]:
        parts = [part.T for part in np.split(array, GATES[self.mode], axis=-1)]
        return [parts[1], parts[0], parts[2]] if self.mode == "gru" else parts

    def canonical_weights(self) -> list[np.ndarray]:
        for_input = [] if self.skips_input else self.gates(self.kernel)
        return for_input + self.gates(self.recurrent) + ([] if self.projection is None else [self.projection.T])

    def canonical_biases(self) -> list[np.ndarray]:
        return self.gates(self.biases[0]) + self.gates(self.biases[1])

    def run(self, steps: np.ndarray, states: list[np.ndarray]) -> list[np.ndarray]:
        """The outputs and the last states, for one sequence of `[time, features]`."""
        if self.projection is not None:
            return self.run_projected(steps, states)
        layers, options = tf.keras.layers, {"return_sequences": True, "return_state": True, "unroll": True}
        if self.mode == "gru":
            layer, bias = layers.GRU(UNITS, reset_after=True, **options), self.biases
        elif self.mode == "lstm":
            layer, bias = layers.LSTM(UNITS, **options), self.biases.sum(0)
        else:
            layer, bias = layers.SimpleRNN(UNITS, self.mode.removeprefix("rnn_"), **options), self.biases.sum(0)
        layer.build((1, *steps.shape))
        layer.set_weights([self.kernel, self.recurrent, bias])
        results = layer(steps[None], initial_state=[tf.constant(state[None]) for state in states])
        return [np.array(result)[0] for result in results]

    def run_projected(self, steps: np.ndarray, states: list[np.ndarray]) -> list[np.ndarray]:
        """The cell takes a state as wide as its units, so the projected one is filled up with zeros."""
        (output, memory), outputs = states, []
        filler = UNITS - len(output)
        weights = np.concatenate([self.kernel, np.pad(self.recurrent, [(0, filler), (0, 0)])])
        for step in steps:
            before = [step[None, None], memory[None], np.pad(output, (0, filler))[None]]
            after = tf.raw_ops.BlockLSTMV2.__wrapped__(1, *before, weights, *[memory] * 3, self.biases.sum(0))
            output, memory = np.array(after.h)[0, 0] @ self.projection, np.array(after.cs)[0, 0]
            outputs.append(output)
        return [np.stack(outputs), output, memory]


def answers(layers: list[list[Track]], x: np.ndarray, first: list[np.ndarray], lengths: list[int]) -> list[np.ndarray]:
    """Runs each sequence alone and only to its own length, so that no mask is needed."""
    outputs, last = [], [np.zeros_like(state) for state in first]
    for item, length in enumerate(lengths):
        steps, index = x[:length, item], 0
        for layer in layers:
            sides = []
            for track, way in zip(layer, (1, -1)):
                side, *states = track.run(steps[::way], [state[index, item] for state in first])
                sides.append(side[::way])
                for all_states, state in zip(last, states):
                    all_states[index, item] = state
                index += 1
            steps = np.concatenate(sides, axis=1)
        outputs.append(np.pad(steps, [(0, TIME - length), (0, 0)]))
    return [np.stack(outputs, axis=1), *last]


def cudnn(op: str, mode: str, depth: int = 1, ways: int = 1, features: int = 2, **attrs: Any) -> None:
    width = attrs.get("num_proj", UNITS)
    skips = attrs.get("input_mode", "linear_input") != "linear_input" and features == UNITS
    sizes = [features] + [ways * width] * (depth - 1)
    layers = [[Track(mode, size, width, skips and at == 0) for _ in range(ways)] for at, size in enumerate(sizes)]
    weights = [matrix for layer in layers for track in layer for matrix in track.canonical_weights()]
    biases = [bias for layer in layers for track in layer for bias in track.canonical_biases()]
    params = np.concatenate([piece.ravel() for piece in weights + biases])
    attrs |= {"rnn_mode": mode, "direction": "bidirectional" if ways == 2 else "unidirectional"}
    if depth == 2 and mode == "lstm" and not skips:
        converter = "CudnnRNNCanonicalToParams" + ("V2" if "num_proj" in attrs else "")
        shared = {name: value for name, value in attrs.items() if name != "time_major"}
        add(converter, depth, UNITS, features, weights, biases, answer=lambda: params, **shared)

    x, first = floats(TIME, BATCH, features), [small(depth * ways, BATCH, width), small(depth * ways, BATCH, UNITS)]
    lengths = [2, TIME, 1] if op == "CudnnRNNV3" else [TIME] * BATCH
    expected = answers(layers, x, first if mode == "lstm" else first[:1], lengths)
    if attrs.get("time_major") is False:
        # TensorFlow hands the states to cuDNN as they are, whatever it calls their axes.
        x, first = x.swapaxes(0, 1), [state.reshape(BATCH, depth * ways, -1) for state in first]
        expected = [expected[0].swapaxes(0, 1), *(state.reshape(BATCH, depth * ways, -1) for state in expected[1:])]
    inputs = [x, first[0], first[1] if mode == "lstm" else np.float32(0), params]
    add(op, *inputs, *([lengths] if op == "CudnnRNNV3" else []), answer=lambda: expected, is_training=False, **attrs)


def cudnn_networks() -> None:
    for mode in GATES:
        cudnn("CudnnRNN", mode)
        cudnn("CudnnRNNV2", mode, depth=2, ways=2)
    cudnn("CudnnRNN", "gru", depth=3, dropout=0.5)
    cudnn("CudnnRNN", "lstm", depth=2, features=UNITS, input_mode="skip_input")
    cudnn("CudnnRNN", "gru", ways=2, features=UNITS, input_mode="auto_select")
    cudnn("CudnnRNN", "rnn_tanh", input_mode="auto_select")
    cudnn("CudnnRNNV3", "lstm", time_major=False)
    cudnn("CudnnRNNV3", "gru", depth=2, ways=2, time_major=False)
    cudnn("CudnnRNNV3", "lstm", depth=2, ways=2, num_proj=2)


def add_node(op: str, inputs: list[np.ndarray], answer: Any = None, **attrs: Any) -> None:
    """Like `add`, for a fused layer, which `tf.raw_ops` lacks."""
    attrs |= {"T": tf.float32, "num_args": len(inputs) - 2}
    if op == "_FusedConv2D":
        attrs |= {"TArgs": [tf.float32] * attrs["num_args"], "num_host_args": 0}
    kinds = {attr.name: attr.type for attr in op_def_registry.get(op).attr}
    encoded = {name: op_def_library.value_to_attr_value(value, kinds[name], name) for name, value in attrs.items()}
    if answer is None:
        with tf.Graph().as_default() as graph, tf.compat.v1.Session() as session:
            answer = session.run(
                graph.create_op(op, list(map(tf.constant, inputs)), name="fused", attrs=encoded).outputs[0]
            )
    node = _cases.node.add(op=op, attr=encoded)
    _store(node, "_inputs", inputs)
    _store(node, "_outputs", [answer])


def fused_layers() -> None:
    window = {"strides": [1, 2, 1, 1], "padding": "SAME"}
    norm = [small(3), small(3), small(3), floats(3, low=0.5)]
    for fused_ops, arguments in [
        (["BiasAdd"], [small(3)]),
        (["BiasAdd", "Relu6"], [small(3)]),
        (["BiasAdd", "LeakyRelu"], [small(3)]),
        (["FusedBatchNorm", "Elu"], norm),
    ]:
        attrs = {"fused_ops": fused_ops, "leakyrelu_alpha": 0.3, "epsilon": 0.1}
        inputs = [floats(1, 4, 3, 2), floats(2, 2, 2, 3), *arguments]
        add_node("_FusedConv2D", inputs, **attrs, **window)
    for activation in ("Relu", "Tanh", "Sigmoid"):
        inputs = [floats(2, 4), small(3, 4), small(3)]
        add_node("_FusedMatMul", inputs, fused_ops=["BiasAdd", activation], transpose_b=True)

    # Only oneDNN has kernels for these, so the answers are those of the ops that they were fused from.
    a, b, bias = floats(2, 4), small(4, 3), small(3)
    for name in ("GeluExact", "GeluApproximate"):
        answer = tf.nn.gelu(a @ b + bias, approximate=name == "GeluApproximate")
        add_node("_FusedMatMul", [a, b, bias], answer, fused_ops=["BiasAdd", name])
    image, kernel, bias = floats(1, 4, 4, 2), floats(2, 2, 2, 2), small(4)
    window = {"strides": [1, 1, 1, 1], "padding": "VALID"}
    answer = tf.nn.relu(tf.nn.depthwise_conv2d(image, kernel, **window) + bias)
    attrs = {"fused_ops": ["BiasAdd", "Relu"]}
    add_node("_FusedDepthwiseConv2dNative", [image, kernel, bias], answer, **attrs, **window)
    volume, kernel, bias, side = floats(1, 2, 3, 3, 2), small(2, 2, 2, 2, 3), small(3), floats(1, 1, 2, 2, 3)
    window = {"strides": [1] * 5, "padding": "VALID"}
    answer = tf.nn.conv3d(volume, kernel, **window) + bias + side
    add_node("_FusedConv3D", [volume, kernel, bias, side], answer, fused_ops=["BiasAdd", "Add"], **window)


block_cells()
cudnn_networks()
fused_layers()
write(__file__)
