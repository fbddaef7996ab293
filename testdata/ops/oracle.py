"""Has TensorFlow run single ops and records its answers, which `src/ops/oracle.rs` replays.

A script in this folder calls `add` once a case and ends with `write(__file__)`. The `.pb` beside it is a GraphDef
with one node a case: the op and its attributes, `_inputs`, and `_outputs` unless TensorFlow fails.
"""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

# The answers are those of TensorFlow's own CPU kernels. It reads this on import, so scripts take `tf` from here.
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

import numpy as np
import tensorflow as tf
from tensorflow.compiler.tf2xla.ops import gen_xla_ops
from tensorflow.python.framework import op_def_registry

rng = np.random.default_rng(0)
bfloat16 = tf.bfloat16.as_numpy_dtype
_cases = tf.compat.v1.GraphDef()
_scratch = tf.Graph()
with _scratch.as_default():
    # An old version lets the graph hold ops that have since been retired.
    tf.import_graph_def(tf.compat.v1.GraphDef(versions={"producer": 6}))


def floats(*shape: int, low: float = -3.0, high: float = 3.0, dtype: Any = np.float32) -> np.ndarray:
    """Random real or complex numbers."""
    values = rng.uniform(low, high, shape)
    if np.issubdtype(dtype, np.complexfloating):
        values = values + 1j * rng.uniform(low, high, shape)
    return np.asarray(values).astype(dtype)


def ints(*shape: int, low: int = -9, high: int = 9, dtype: Any = np.int32) -> np.ndarray:
    """Random integers from `low` to `high` inclusive. Negative ones wrap in an unsigned type."""
    return np.asarray(rng.integers(low, high + 1, shape)).astype(dtype)


def bools(*shape: int) -> np.ndarray:
    """Random flags."""
    return np.asarray(rng.random(shape) < 0.5)


def add(
    op: str,
    *args: Any,
    tolerance: float | None = None,
    keep: int | None = None,
    answer: Callable[[], Any] | None = None,
    **attrs: Any,
) -> None:
    """Records one case. `args` are the inputs, then the required attributes, as `tf.raw_ops` orders them.

    `tolerance` replaces the dtype's usual relative error; 0 also compares the signs of zeros. `keep` drops all but the
    first outputs. `answer` computes the outputs another way, for a layout that TensorFlow lacks on a CPU.
    A dtype for which TensorFlow has no kernel is skipped, so a script can sweep them all.
    """
    signature = op_def_registry.get(op).input_arg
    function = getattr(gen_xla_ops if op.startswith("Xla") else tf.raw_ops, op).__wrapped__
    inputs = [_convert(value, argument) for value, argument in zip(args, signature)]
    required = args[len(signature) :]
    with _scratch.as_default():
        # Unknown shapes keep TensorFlow from refusing a failing case before its node exists.
        holders = tf.nest.map_structure(lambda value: tf.compat.v1.placeholder(value.dtype), inputs)
        try:
            built = tf.nest.flatten(function(*holders, *required, **attrs))[0]
        except TypeError as error:
            if "not in list of allowed values" in str(error):
                return
            raise
        except ValueError:
            # A few shape functions cannot do without the rank.
            holders = [tf.compat.v1.placeholder(value.dtype, value.shape) for value in inputs]
            built = tf.nest.flatten(function(*holders, *required, **attrs))[0]
    try:
        outputs = answer() if answer else function(*inputs, *required, **attrs)
    except tf.errors.NotFoundError:
        return
    except tf.errors.OpError:
        outputs = tf.errors.OpError

    node = _cases.node.add(op=op, attr=getattr(built, "op", built).node_def.attr)
    _store(node, "_inputs", inputs)
    if outputs is not tf.errors.OpError:
        _store(node, "_outputs", [value for value in tf.nest.flatten(outputs) if value is not None][:keep])
    if tolerance is not None:
        node.attr["_tolerance"].f = tolerance


def write(script: str) -> None:
    """Saves the cases beside `script`."""
    path = Path(script).with_suffix(".pb")
    path.write_bytes(_cases.SerializeToString(deterministic=True))
    failing = sum("_outputs" not in node.attr for node in _cases.node)
    print(f"{path.name}: {len(_cases.node)} cases, {failing} of them failing, {path.stat().st_size} bytes")


def _convert(value: Any, argument: Any) -> Any:
    if argument.number_attr or argument.type_list_attr:
        return [tf.convert_to_tensor(item) for item in value]
    return tf.convert_to_tensor(value, argument.type or None)


def _store(node: Any, name: str, values: list[Any]) -> None:
    node.attr[name].list.SetInParent()
    for value in map(tf.convert_to_tensor, tf.nest.flatten(values)):
        proto = node.attr[name].list.tensor.add(dtype=value.dtype.as_datatype_enum, tensor_shape=value.shape.as_proto())
        array = np.asarray(value.numpy(), object if value.dtype == tf.string else None)
        if value.dtype == tf.string:
            proto.string_val.extend(array.flat)
        else:
            proto.tensor_content = array.tobytes()
