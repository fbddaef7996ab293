"""Writes `checkpoints/` and `models/`: small SavedModels and checkpoints, with TensorFlow's answers.

Run with TensorFlow 2.21 installed: `python testdata/make_models.py`.
"""

import json
import os
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

v1 = tf.compat.v1
X = np.array([[1, -2], [0.5, 3]], np.float32)
FEATURES = tf.TensorSpec([None, 2], tf.float32, "x")
TRAINING = tf.TensorSpec([], tf.bool, "training")
rng = np.random.default_rng(0)
answers: list[dict[str, Any]] = []


def weights(*shape: int) -> Any:
    return rng.normal(0, 0.5, shape).astype(np.float32)


def note(model: str, x: Any, y: Any, **details: Any) -> None:
    answers.append({"model": model, **details, "x": np.ravel(x).tolist(), "y": np.ravel(y).tolist()})


def partitioned(name: str, values: Any, axis: int) -> Any:
    return v1.get_variable(name, initializer=tf.constant(values), partitioner=v1.fixed_size_partitioner(2, axis))


def checkpoints() -> None:
    """The same tensors in each format, over two shards."""
    with tf.Graph().as_default(), v1.Session(config=v1.ConfigProto(device_count={"CPU": 2})) as session:
        counting = np.arange(400, dtype=np.float32).reshape(200, 2)
        for name, axis in (("rows", 0), ("columns", 1)):
            partitioned(name, counting, axis)
        v1.get_variable("words", initializer=["one", "", "three"])
        with tf.device("/cpu:1"):
            v1.get_variable("step", initializer=np.int64(7))
            v1.get_variable("halves", initializer=np.float16([0.5, -2]))
        session.run(v1.global_variables_initializer())
        for folder, version in (("bundle", v1.train.SaverDef.V2), ("legacy", v1.train.SaverDef.V1)):
            Path("checkpoints", folder).mkdir(parents=True)
            saver = v1.train.Saver(sharded=True, write_version=version, save_relative_paths=True)
            saver.save(session, f"checkpoints/{folder}/model.ckpt", global_step=7, write_meta_graph=False)


def save(name: str, owner: Any, functions: dict[str, Callable[..., Any]], *specs: Any) -> None:
    def signature(function: Callable[..., Any]) -> Any:
        return tf.function(lambda *inputs: {"y": function(*inputs)}, input_signature=specs, autograph=False)

    tf.saved_model.save(owner, f"models/{name}", {key: signature(function) for key, function in functions.items()})


def functions() -> None:
    """Each way for a variable's handle to travel and to be read."""
    module = tf.Module()
    module.kernel, module.bias = kernel, bias = tf.Variable(weights(2, 2)), tf.Variable(weights(2))
    step = tf.function(lambda x: tf.tanh(x @ kernel + bias), autograph=False)

    def sign(x: Any) -> Any:
        return tf.cast(tf.reduce_sum(x) > 0, tf.int32)

    ways = {
        "calls": lambda x: step(step(x)),
        "if": lambda x: tf.cond(sign(x) > 0, lambda: step(x), lambda: x * bias),
        "case": lambda x: tf.switch_case(sign(x), [lambda: x - bias, lambda: step(x), lambda: x]),
        "while": lambda x: tf.while_loop(lambda n, _: n < 3, lambda n, y: (n + 1, step(y)), (0, x))[1],
        "gather": lambda x: kernel.sparse_read([sign(x)]) + kernel.gather_nd([[1, sign(x)]]),
        "batch_gather": lambda x: tf.raw_ops.ResourceGather(
            resource=kernel.handle, indices=[[sign(x)], [0]], dtype=tf.float32, batch_dims=1
        ),
        "shape": lambda x: tf.where(
            tf.raw_ops.VarIsInitializedOp(resource=bias.handle),
            x * tf.cast(tf.raw_ops.VariableShape(input=kernel.handle), tf.float32),
            x,
        ),
    }
    save("functions", module, ways, FEATURES)
    for key, function in ways.items():
        for x in (X, -X):
            note("functions", x, function(tf.constant(x)), signature=key)


def state() -> None:
    """Variables that the outputs' computation writes."""
    module = tf.Module()
    module.mean, module.count = mean, count = tf.Variable(weights(2), name="mean"), tf.Variable(0.0, name="count")

    def update(x: Any) -> Any:
        mean.assign_sub(0.1 * (mean - x[0]))
        return x * 2

    def after(_: Any, result: Callable[[], Any]) -> Any:
        return result()

    def normalize(x: Any, training: Any) -> Any:
        """As Keras 2 does it: the branch only chooses what is written."""

        def fused(is_training: bool) -> Any:
            image, ones = x[None, None], tf.ones(2)
            return v1.nn.fused_batch_norm(image, ones, ones, mean, ones, is_training=is_training)[:2]

        y, new_mean = tf.cond(training, lambda: fused(True), lambda: fused(False))
        mean.assign(new_mean)
        return y

    ways = {
        "batch_norm": normalize,
        "moving_average": lambda x, training: tf.cond(training, lambda: update(x), lambda: x - mean),
        "unread_counter": lambda x, _: after(count.assign_add(1), lambda: x + mean),
        "read_after_update": lambda x, training: after(
            tf.cond(training, lambda: update(x), lambda: x), lambda: x * mean
        ),
        "counter": lambda x, _: x * count.assign_add(1),
        "update_by_data": lambda x, _: tf.cond(x[0, 0] > 0, lambda: update(x), lambda: x - mean),
        "update_either_way": lambda x, training: tf.cond(training, lambda: update(x), lambda: update(-x)) + mean,
    }
    save("state", module, ways, FEATURES, TRAINING)
    for key in ("batch_norm", "moving_average", "unread_counter", "read_after_update"):
        note("state", X, ways[key](tf.constant(X), tf.constant(False)), signature=key, training=False)
    note(
        "state", X, ways["moving_average"](tf.constant(X), tf.constant(True)), signature="moving_average", training=True
    )


def tables() -> None:
    module = tf.Module()
    vocabulary = Path("vocabulary.txt")
    vocabulary.write_text("a\nb\n")
    lines = tf.lookup.TextFileInitializer(str(vocabulary), tf.string, -2, tf.int64, -1)
    module.from_file = tf.lookup.StaticHashTable(lines, -1)
    module.fixed = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(["a", "b"], [1, 2]), -1)
    module.mutable = tf.lookup.experimental.MutableHashTable(tf.string, tf.int32, -1, name="cache")
    module.mutable.insert(["c"], [3])
    module.dense = tf.lookup.experimental.DenseHashTable(tf.string, tf.int64, -1, "", "gone", initial_num_buckets=8)
    module.dense.insert(["d", "e"], tf.constant([4, 5], tf.int64))
    module.dense.remove(tf.constant(["e"]))
    notes = Path("notes.txt")
    notes.write_text("c")
    module.files = [tf.saved_model.Asset(path) for path in (str(vocabulary), str(notes))]

    def learn(x: Any) -> Any:
        module.mutable.insert(x, tf.strings.length(x))
        return module.mutable.lookup(x)

    ways = {key: getattr(module, key).lookup for key in ("fixed", "from_file", "mutable", "dense")}
    ways |= {"learning": learn, "files": lambda _: tf.stack([tf.io.read_file(path) for path in module.files])}
    save("tables", module, ways, tf.TensorSpec([None], tf.string, "x"))
    vocabulary.unlink()
    notes.unlink()


def keras_export() -> None:
    layers = [keras.Input((2,), name="x"), keras.layers.Dense(3), keras.layers.BatchNormalization()]
    model = keras.Sequential([*layers, keras.layers.Dropout(0.5)])
    model.set_weights([np.abs(weights(*weight.shape)) for weight in model.weights])
    model.export("models/keras", verbose=False)
    note("keras", X, model(X))


def object_checkpoint() -> None:
    """A graph without a saver, and a checkpoint whose keys are paths through Python objects."""
    scale = tf.Variable(weights(2), name="scale")
    tf.train.Checkpoint(layer=tf.train.Checkpoint(gain=scale)).write("models/objects/values")
    with tf.Graph().as_default() as graph:
        tf.multiply(v1.placeholder(tf.float32, [None, 2], "x"), tf.Variable([0.0, 0.0], name="scale"), name="y")
    tf.io.write_graph(graph, "models/objects", "graph.pbtxt")
    note("objects/graph.pbtxt", X, X * scale, checkpoint="objects/values")


def averages() -> None:
    """A checkpoint whose prefix is a folder. Of three variables that went from 1 to 3, two have moving averages."""
    with tf.Graph().as_default(), v1.Session() as session:
        variables = [v1.get_variable(name, initializer=1.0) for name in ("plain", "scoped", "bare")]
        tf.stack(variables, name="y")
        v1.get_variable("narrow", initializer=tf.cast([1.0, -2.0], tf.dtypes.experimental.float8_e5m2))
        average = v1.train.ExponentialMovingAverage(0.5)
        updates = [average.apply(variables[:1])]
        with v1.variable_scope("outer"):
            updates.append(average.apply(variables[1:2]))
        session.run(v1.global_variables_initializer())
        session.run([variable.assign(3.0) for variable in variables])
        session.run(updates)
        Path("models/averages").mkdir()
        v1.train.Saver().save(session, "./models/averages/")


def version_1(name: str, resource: bool) -> None:
    """A partitioned variable, a loop and a training branch, as a checkpoint and as a SavedModel."""
    with tf.Graph().as_default(), v1.Session() as session, v1.variable_scope("", use_resource=resource):
        x, training = v1.placeholder(tf.float32, [None, 2], "x"), v1.placeholder_with_default(False, [], "training")
        kernel = partitioned("kernel", weights(2, 2), axis=0)
        mean = v1.get_variable("mean", initializer=weights(2))
        hidden = tf.matmul(x, kernel, name="hidden")
        looped = tf.while_loop(lambda n, _: n < 2, lambda n, y: (n + 1, y * mean), (0, hidden))[1]

        def update() -> Any:
            with tf.control_dependencies([v1.assign_sub(mean, 0.1 * (mean - looped[0]))]):
                return tf.identity(looped)

        y = tf.identity(tf.cond(training, update, lambda: looped - mean), "y")
        with tf.control_dependencies([v1.assign_sub(mean, (mean - hidden[0]) * tf.where(training, 0.1, 0.0))]):
            tf.identity(y, "after_decay")
        with tf.control_dependencies([v1.assign(mean, tf.cond(training, lambda: y[0], lambda: tf.identity(mean)))]):
            tf.identity(y, "after_choice")
        tf.multiply(x, v1.assign_add(mean, [1.0, 1.0]), "counted")
        session.run(v1.global_variables_initializer())
        Path("models", name).mkdir()
        v1.train.Saver(save_relative_paths=True).save(session, f"models/{name}/model.ckpt")
        if not resource:
            # Each key is the name of another node, and the input is not a placeholder.
            builder = v1.saved_model.Builder("models/v1_text")
            signatures = {"predict": v1.saved_model.predict_signature_def({"x": hidden}, {"mean": y})}
            builder.add_meta_graph_and_variables(session, ["serve"], signatures)
            builder.save(as_text=True)
            note("v1_text", X, session.run(y, {hidden: X}))
        for flag in (False, True):
            note(f"{name}/model.ckpt.meta", X, session.run(y, {x: X, training: flag}), checkpoint=name, training=flag)


if __name__ == "__main__":
    os.chdir(Path(__file__).parent)
    for written in ("checkpoints", "models"):
        shutil.rmtree(written, ignore_errors=True)
    for write in (checkpoints, functions, state, tables, keras_export, object_checkpoint, averages):
        write()
    v1.disable_control_flow_v2()
    version_1("v1_ref", resource=False)
    version_1("v1_resource", resource=True)
    for fingerprint in Path("models").glob("*/fingerprint.pb"):
        fingerprint.unlink()
    Path("models/answers.json").write_text("[\n" + ",\n".join(map(json.dumps, answers)) + "\n]\n")
