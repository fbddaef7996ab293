"""Has TensorFlow run graphs with control flow, and saves each with its inputs and answers as extra constants."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.framework import function
from tensorflow.python.ops import list_ops

v1 = tf.compat.v1
raw = tf.raw_ops
# Whole numbers, so that every answer is exact.
ROWS = np.float32([[1, 2], [3, -4], [0, 5]])


def conds(x: Any, n: Any) -> list[Any]:
    nested = tf.cond(n > 0, lambda: tf.cond(n > 2, lambda: x * 2, lambda: tf.constant(ROWS + 7)), lambda: -x)
    return [nested, tf.switch_case(n - 1, [lambda: x + 1, lambda: x * x])]


def loops(x: Any, n: Any) -> list[Any]:
    def count(limit: Any, step: Callable[[Any, Any], Any], start: Any) -> Any:
        return tf.while_loop(lambda i, _: i < limit, lambda i, value: (i + 1, step(i, value)), (0, start))[1]

    nested = count(n, lambda i, outer: count(i, lambda _, inner: inner + x, outer * 2), x)
    branching = count(n, lambda i, value: tf.cond(i % 2 > 0, lambda: value * 3, lambda: value + x), x)
    return [
        count(2, lambda _, value: value + branching, nested),
        tf.cond(n > 1, lambda: count(n, lambda _, v: v + v, x), lambda: x),
    ]


def arrays(x: Any, n: Any) -> list[Any]:
    def push(i: Any, array: Any) -> tuple[Any, Any]:
        return i + 1, array.write(i, x[i])

    def blank(size: int) -> Any:
        return tf.TensorArray(tf.float32, size, infer_shape=False)

    empty = tf.TensorArray(tf.float32, 0, dynamic_size=True, element_shape=[2])
    grown = tf.while_loop(lambda i, _: i < n, push, (0, empty))[1]
    sparse = tf.TensorArray(tf.float32, 4, element_shape=[2]).write(n, x[0])
    scattered = blank(3).scatter([2, 0, 1], x).gather([0, 2])
    return [
        grown.stack(),
        grown.size(),
        sparse.stack(),
        scattered,
        blank(2).split(x, [1, 2]).concat(),
        tf.scan(tf.add, x),
    ]


def old_arrays(x: Any, n: Any) -> list[Any]:
    # Only a graph of an old version may hold these ops.
    tf.import_graph_def(v1.GraphDef(versions={"producer": 25}))
    handle = raw.TensorArrayV2(size=4, dtype=tf.float32)
    flow = raw.TensorArrayScatterV2(handle=handle, indices=[0, 1, 2], value=x, flow_in=0.0)
    flow = raw.TensorArrayWriteV2(handle=handle, index=3, value=-x[0], flow_in=flow)
    return [raw.TensorArrayReadV2(handle=handle, index=n, flow_in=flow, dtype=tf.float32)]


def lists(x: Any, n: Any) -> list[Any]:
    rows = list_ops.tensor_list_from_tensor(x, [2])
    longer = list_ops.tensor_list_push_back(rows, x[0] * 9)
    shorter, last = list_ops.tensor_list_pop_back(rows, tf.float32)
    pushed = list_ops.tensor_list_push_back(list_ops.empty_tensor_list(None, tf.float32), x)
    scattered = list_ops.tensor_list_scatter(x, [3, 0, 1], [2])
    results = [longer, shorter, pushed, scattered, raw.TensorListResize(input_handle=longer, size=n * 2), rows]
    shapes = [list_ops.tensor_list_element_shape(handle, tf.int32) for handle in (rows, pushed)]
    return [last, *shapes, *(list_ops.tensor_list_stack(handle, tf.float32) for handle in results)]


def calls(x: Any, n: Any) -> list[Any]:
    @tf.function(autograph=False)
    def inner(value: Any) -> tuple[Any, Any]:
        tf.print("a call with an effect")
        return value + 1, value

    @tf.function(autograph=False)
    def outer(value: Any) -> Any:
        return tf.multiply(*inner(value))

    @function.Defun(tf.float32, tf.int32)
    def direct(value: Any, times: Any) -> tuple[Any, Any]:
        return value * tf.cast(times, tf.float32), -value

    return [outer(x), *direct(x, n), v1.Print(x, [n])]


def gradients(x: Any, n: Any) -> list[Any]:
    """Their forward passes keep intermediate values in optionals and lists."""
    branch = tf.cond(n > 1, lambda: x * x * x, lambda: x + x)
    power = tf.while_loop(lambda i, _: i < n, lambda i, value: (i + 1, value * x), (0, x))[1]
    return [*tf.gradients(branch, x, tf.ones([3, 2])), *tf.gradients(power, x, tf.ones([3, 2]))]


def save(build: Callable[[Any, Any], list[Any]], version: int) -> None:
    (v1.enable_control_flow_v2 if version == 2 else v1.disable_control_flow_v2)()
    with tf.Graph().as_default() as graph, v1.Session() as session:
        x, n = v1.placeholder(tf.float32, [3, 2], "x"), v1.placeholder(tf.int32, [], "n")
        outputs = [tf.identity(value, "out") for value in build(x, n)]
        trials = [{x: ROWS, n: np.int32(count)} for count in range(4)]
        for trial, (feeds, answers) in enumerate([(feeds, session.run(outputs, feeds)) for feeds in trials]):
            for kind, values in [("feed", feeds.items()), ("answer", zip(outputs, answers))]:
                for tensor, value in values:
                    tf.constant(value, name=f"{kind}/{trial}/{tensor.op.name}")
    graph_def = graph.as_graph_def()
    graph_def.ClearField("debug_info")
    Path(__file__).with_name(f"{build.__name__}_v{version}.pb").write_bytes(
        graph_def.SerializeToString(deterministic=True)
    )


for family in [conds, loops, arrays]:
    save(family, 1)
    save(family, 2)
save(old_arrays, 1)
for family in [lists, calls, gradients]:
    save(family, 2)
