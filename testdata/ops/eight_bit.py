"""Cases for the eight-bit ops. Their levels must be TensorFlow's exactly."""

from __future__ import annotations

from itertools import product
from typing import Any

import numpy as np
from oracle import add, floats, rng, tf, write

ONE = [1, 1, 1, 1]
# With zero inside, at an end, and outside.
RANGES = [(-1.3, 2.9), (0.0, 6.0), (0.7, 11.1), (-40.0, -3.0)]
FLAT = (1.5, 1.5)


def levels(*shape: int, dtype: Any = tf.quint8, reach: int | None = None) -> Any:
    """Random levels of a quantized type, no further from 0 than `reach`."""
    stored = {tf.quint8: tf.uint8, tf.qint8: tf.int8, tf.qint32: tf.int32}[dtype]
    low, high = (-reach, reach) if reach else (int(stored.min), int(stored.max))
    return tf.bitcast(np.asarray(rng.integers(low, high + 1, shape), stored.as_numpy_dtype), dtype)


def exact(op: str, *args: Any, **attrs: Any) -> None:
    add(op, *args, tolerance=0, **attrs)


def products() -> None:
    for padding, stride, taps in product(["SAME", "VALID"], [1, 2, 4], [1, 3]):
        image, kernel = levels(2, 8, 6, 2), levels(taps, taps, 2, 3)
        exact("QuantizedConv2D", image, kernel, *RANGES[0], -0.4, 0.3, [1, stride, stride, 1], padding)
    for bounds, padding in [(RANGES[1], "SAME"), (RANGES[2], "SAME"), (RANGES[3], "VALID"), (FLAT, "SAME")]:
        exact("QuantizedConv2D", levels(1, 4, 4, 2), levels(3, 2, 2, 2), *bounds, *RANGES[2], ONE, padding)
    exact("QuantizedConv2D", levels(1, 4, 4, 2), levels(1, 1, 2, 2), *RANGES[0], *RANGES[0], [1, 2, 1, 1], "SAME")
    for (left, right), bounds in zip(product([False, True], repeat=2), RANGES):
        exact("QuantizedMatMul", levels(3, 3), levels(3, 3), *bounds, *RANGES[0], transpose_a=left, transpose_b=right)
    exact("QuantizedMatMul", levels(2, 3), levels(3, 4), *FLAT, *RANGES[0])
    exact("QuantizedMatMul", levels(2, 3), levels(4, 2), *RANGES[0], *RANGES[0])


def arithmetic() -> None:
    shapes = [((2, 5), (2, 5)), ((2, 5), ()), ((1,), (7,)), ((2, 3, 4), (4,)), ((1, 4), (3, 4)), ((), ())]
    for op in ["QuantizedAdd", "QuantizedMul"]:
        for index, (left, right) in enumerate(shapes):
            exact(op, levels(*left), levels(*right), *RANGES[index % 4], *RANGES[index // 2])
        exact(op, levels(4), levels(4), *FLAT, *RANGES[0])
        exact(op, levels(2, 1, 3), levels(2, 2, 3), *RANGES[0], *RANGES[1])
        exact(op, levels(2), levels(3), *RANGES[0], *RANGES[1])
    for dtype, bounds in product([tf.quint8, tf.qint8], [*RANGES, FLAT]):
        exact("QuantizedBiasAdd", levels(2, 2, 5, dtype=dtype), levels(5, dtype=dtype), *bounds, -0.2, 0.9, tf.qint32)
    exact("QuantizedBiasAdd", levels(2, 5), levels(4), *RANGES[0], *RANGES[1], tf.qint32)
    for op, bounds in product(["QuantizedRelu", "QuantizedRelu6"], [*RANGES, FLAT]):
        exact(op, levels(12), *bounds)
        exact(op, levels(6, dtype=tf.qint32), *bounds, out_type=tf.qint32)


def moves() -> None:
    for op, padding in product(["QuantizedMaxPool", "QuantizedAvgPool"], ["SAME", "VALID"]):
        exact(op, levels(2, 5, 6, 2), *RANGES[0], [1, 3, 2, 1], [1, 2, 3, 1], padding)
    for shape in [[3, -1], [5]]:
        exact("QuantizedReshape", levels(2, 6), shape, *RANGES[0])
    for corners, centres in [(False, False), (True, False), (False, True)]:
        for size, channels in [([7, 5], 1), ([2, 9], 3)]:
            exact("QuantizedResizeBilinear", levels(1, 3, 4, channels), size, *RANGES[0], corners, centres)
    add("QuantizedResizeBilinear", floats(1, 3, 4, 2), [5, 3], *RANGES[0])
    for dtype, chosen in product([tf.quint8, tf.qint32], [RANGES[:3], [RANGES[1], RANGES[1], FLAT], RANGES[2:3] * 3]):
        parts = [levels(2, size, dtype=dtype) for size in (3, 1, 4)]
        exact("QuantizedConcat", 1, parts, *zip(*chosen))
    exact("QuantizedConcat", -1, [levels(2), levels(2)], *zip(*RANGES[:2]))


def narrowings() -> None:
    for reach, bounds in product([None, 70_000], [(-9e4, 9e4), (-3.0, 50.0), (2.0, 7.0), FLAT]):
        wide = levels(3, 8, dtype=tf.qint32, reach=reach)
        exact("RequantizationRange", wide, *bounds)
        exact("QuantizeDownAndShrinkRange", wide, *bounds, tf.quint8)
    for wanted in [(-2.0, 2.5), (0.0, 1.0), (0.0, 0.0), (1.0, 2.0), (-1.0, -2.0)]:
        exact("Requantize", levels(40, dtype=tf.qint32, reach=70_000), -9e4, 9e4, *wanted, tf.quint8)


products()
arithmetic()
moves()
narrowings()
write(__file__)
