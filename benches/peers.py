"""TensorFlow's ways to do our work: `peers.py TOOL IN OUT` prints the call's seconds and the nodes that it leaves."""

import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.grappler import tf_optimizer
from tensorflow.python.util._pywrap_transform_graph import TransformGraphWithStringInputs

v1 = tf.compat.v1
# All that the original can do: it has no way to pin a flag or to resolve a cond.
CLEAN_UP = (
    b"strip_unused_nodes remove_nodes(op=Identity) fold_constants(ignore_errors=true) "
    b"fold_batch_norms fold_old_batch_norms"
)


def original(data: bytes) -> tuple[float, Any]:
    start = time.perf_counter()
    result = TransformGraphWithStringInputs(data, b"x", b"y", CLEAN_UP)
    return time.perf_counter() - start, v1.GraphDef.FromString(result)


def grappler(data: bytes) -> tuple[float, Any]:
    """With the training flag pinned beforehand, and without the fusions that only TensorFlow can run."""
    meta = v1.MetaGraphDef(graph_def=v1.GraphDef.FromString(data))
    for node in meta.graph_def.node:
        if node.name == "flag":
            node.op = "Const"
            node.attr["value"].tensor.CopyFrom(tf.make_tensor_proto(False))
    meta.collection_def["train_op"].node_list.value.append("y")
    config = v1.ConfigProto()
    config.graph_options.rewrite_options.optimizers.extend(["constfold", "loop", "arithmetic", "dependency", "pruning"])
    start = time.perf_counter()
    result = tf_optimizer.OptimizeGraph(config, meta)
    return time.perf_counter() - start, result


def run(path: str) -> Any:
    with tf.Graph().as_default() as graph, v1.Session() as session:
        tf.import_graph_def(v1.GraphDef.FromString(Path(path).read_bytes()), name="")
        x = graph.get_tensor_by_name("x:0")
        sizes, rng = [2, *(size or 32 for size in x.shape[1:])], np.random.default_rng(0)
        feeds = {x: rng.integers(30522, size=sizes) if x.dtype.is_integer else rng.random(sizes)}
        feeds.update((op.outputs[0], False) for op in graph.get_operations() if op.name == "flag")
        return session.run("y:0", feeds)


if __name__ == "__main__":
    tool, source, target = sys.argv[1:]
    if tool == "verify":
        np.testing.assert_allclose(run(source), run(target), rtol=1e-2, atol=1e-2)
    else:
        seconds, graph_def = {"original": original, "grappler": grappler}[tool](Path(source).read_bytes())
        Path(target).write_bytes(graph_def.SerializeToString())
        print(f"call {seconds * 1e3} ms, leaves {len(graph_def.node)} nodes")
