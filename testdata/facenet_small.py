"""Writes facenet_small.pb, a frozen graph built like FaceNet but tiny, and facenet_small.npz.

The .npz holds one `input` and the `embeddings` that TensorFlow gives for it when `phase_train` is false.
Run with TensorFlow installed: python testdata/facenet_small.py
"""

from pathlib import Path

import numpy as np
import tensorflow.compat.v1 as tf

IMAGE_SHAPE = (24, 24, 3)
EMBEDDING_SIZE = 8
EPSILON = 0.001

random = np.random.default_rng(0)


def variable(name: str, values: np.ndarray) -> tf.Variable:
    return tf.Variable(values.astype(np.float32), name=name, use_resource=False)


def weights(*shape: int) -> tf.Variable:
    return variable("weights", random.normal(0, np.sqrt(2 / np.prod(shape[:-1])), shape))


def batch_norm(x: tf.Tensor, training: tf.Tensor) -> tf.Tensor:
    """As tf.contrib.slim builds it: no learnt scale, and a cond between two fused ops that need four dimensions."""
    channels = x.shape[-1]
    with tf.name_scope("BatchNorm"):
        image = x if x.shape.rank == 4 else tf.reshape(x, [-1, 1, 1, channels])
        gamma = tf.constant(1.0, shape=[channels])
        beta = variable("beta", random.normal(0, 0.2, channels))
        mean = variable("moving_mean", random.normal(0, 0.2, channels))
        variance = variable("moving_variance", random.uniform(0.5, 1.5, channels))
        y, _, _ = tf.cond(
            training,
            lambda: tf.nn.fused_batch_norm(image, gamma, beta, epsilon=EPSILON),
            lambda: tf.nn.fused_batch_norm(image, gamma, beta, mean, variance, EPSILON, is_training=False),
        )
        y = tf.identity(y)
        return y if x.shape.rank == 4 else tf.reshape(y, tf.shape(x))


def conv(x: tf.Tensor, training: tf.Tensor, name: str, channels: int, size: int, stride: int = 1) -> tf.Tensor:
    with tf.name_scope(name):
        y = tf.nn.conv2d(x, weights(size, size, x.shape[-1], channels), stride, "SAME")
        return tf.nn.relu(batch_norm(y, training))


def residual_block(x: tf.Tensor, training: tf.Tensor, name: str) -> tf.Tensor:
    with tf.name_scope(name):
        narrow = conv(x, training, "Branch_0", 4, 1)
        wide = conv(conv(x, training, "Branch_1a", 4, 1), training, "Branch_1b", 4, 3)
        mixed = tf.concat([narrow, wide], 3)
        with tf.name_scope("Up"):
            channels = x.shape[-1]
            up = tf.nn.conv2d(mixed, weights(1, 1, mixed.shape[-1], channels), 1, "SAME")
            up = tf.nn.bias_add(up, variable("biases", random.normal(0, 0.1, channels)))
        return tf.nn.relu(x + 0.17 * up)


def reduction(x: tf.Tensor, training: tf.Tensor) -> tf.Tensor:
    with tf.name_scope("Reduction"):
        return tf.concat([conv(x, training, "Branch_0", 8, 3, stride=2), tf.nn.max_pool2d(x, 3, 2, "SAME")], 3)


def build() -> None:
    batch_size = tf.placeholder(tf.int32, name="batch_size")
    training = tf.placeholder(tf.bool, name="phase_train")
    with tf.name_scope("batch_join") as scope:
        queue = tf.FIFOQueue(100, [tf.float32, tf.int64], shapes=[IMAGE_SHAPE, ()])
        images, labels = queue.dequeue_up_to(batch_size, name=scope)
    tf.identity(labels, "label_batch")
    x = tf.identity(tf.identity(images, "image_batch"), "input")

    x = conv(x, training, "Stem", 8, 3, stride=2)
    x = residual_block(x, training, "Block_1")
    x = residual_block(x, training, "Block_2")
    x = residual_block(reduction(x, training), training, "Block_3")
    with tf.name_scope("Logits"):
        pooled = tf.reshape(tf.nn.avg_pool2d(x, x.shape[1], 1, "VALID"), [-1, x.shape[-1]])
        x = tf.cond(training, lambda: tf.nn.dropout(pooled, rate=0.2), lambda: tf.identity(pooled), name="Dropout")
    with tf.name_scope("Bottleneck"):
        x = batch_norm(tf.matmul(x, weights(x.shape[-1], EMBEDDING_SIZE)), training)
    tf.nn.l2_normalize(x, 1, 1e-10, name="embeddings")


def main() -> None:
    tf.disable_eager_execution()
    tf.disable_control_flow_v2()
    build()
    image = random.normal(0, 1, (2, *IMAGE_SHAPE)).astype(np.float32)
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        embeddings = session.run("embeddings:0", {"input:0": image, "phase_train:0": False})
        frozen = tf.graph_util.convert_variables_to_constants(session, session.graph_def, ["embeddings", "label_batch"])
    Path(__file__).with_suffix(".pb").write_bytes(frozen.SerializeToString(deterministic=True))
    np.savez(Path(__file__).with_suffix(".npz"), input=image, embeddings=embeddings)


if __name__ == "__main__":
    main()
