"""Cases for the layers of neural networks: products, convolutions, pools, norms, resizing and quantization."""

from __future__ import annotations

from typing import Any

import numpy as np
from oracle import add, bfloat16, floats, ints, tf, write

ONE, TWO = [1, 1, 1, 1], [1, 2, 2, 1]
FLOATS = [np.float16, bfloat16, np.float32, np.float64]


def small(*shape: int, dtype: Any = np.float32) -> np.ndarray:
    """Whole numbers, whose sums are exact in any order and any dtype."""
    return ints(*shape, low=-2, high=2).astype(dtype)


def add_channels_first(op: str, images: list[int], *args: Any, **attrs: Any) -> None:
    """Records a case given in NHWC as one in NCHW. `images` says which arguments are images."""
    rank = args[images[0]].ndim
    order = [0, rank - 1, *range(1, rank - 1)]

    def moved(index: int, value: Any) -> Any:
        if index in images:
            return value.transpose(order)
        return [value[axis] for axis in order] if isinstance(value, list) else value

    def answer() -> list[Any]:
        first, *rest = tf.nest.flatten(getattr(tf.raw_ops, op).__wrapped__(*args, **attrs))
        return [tf.transpose(first, order), *rest[:2]]

    layout = "NCHW" if rank == 4 else "NCDHW"
    moved_attrs = {name: moved(-1, value) for name, value in attrs.items()}
    add(op, *(moved(*pair) for pair in enumerate(args)), answer=answer, data_format=layout, **moved_attrs)


def products() -> None:
    for dtype in [*FLOATS, np.int32, np.int64, np.complex64]:
        add("MatMul", small(2, 3, dtype=dtype), small(3, 2, dtype=dtype))
    add("MatMul", ints(2, 3) << 20, ints(3, 2) << 20)
    add("MatMul", floats(4, 3), floats(5, 4), transpose_a=True, transpose_b=True)
    add("MatMul", floats(3, 2, dtype=np.complex64), floats(3, 2, dtype=np.complex64), transpose_a=True)
    add("MatMul", floats(300, 1), floats(1, 2))
    for left, right in [((2, 0), (0, 3)), ((0, 2), (2, 3)), ((2, 3), (2, 3)), ((2, 1), (2, 3)), ((3,), (3, 1))]:
        add("MatMul", floats(*left), floats(*right))
    for op in ["BatchMatMul", "BatchMatMulV2"]:
        for left, right in [((2,), (2,)), ((2, 1), (3,)), ((), (2,)), ((2,), (3,)), ((1,), (0,)), ((), ())]:
            add(op, floats(*left, 2, 3), floats(*right, 2, 3), adj_y=True)
        add(op, floats(2, 3, 2, dtype=np.complex128), floats(2, 3, 1, dtype=np.complex128), adj_x=True)
    add("BatchMatMulV3", ints(2, 2, 3, dtype=np.int8) * 9, ints(3, 2, dtype=np.int8) * 9, tf.int32)
    for equation, *shapes in [
        ("abc,cde->abde", (2, 3, 2), (2, 2, 3)),
        ("...qd,...kd->...qk", (2, 1, 2, 3), (3, 2, 3)),
        ("a...b,b...->...a", (2, 3, 2), (2, 1)),
        ("ab,bc->ca", (2, 3), (3, 4)),
        ("ab,cd->ad", (2, 3), (3, 2)),
        ("aab,b->aa", (2, 2, 3), (3,)),
        ("a,a->", (3,), (3,)),
        (",a->a", (), (3,)),
        ("a,a->a", (1,), (3,)),
        ("...a,a->", (2, 3), (3,)),
        ("ii->", (3, 3)),
        ("ii->i", (3, 3)),
        ("i->ii", (3,)),
        ("ijk->kj", (2, 3, 2)),
        ("ij->j", (0, 2)),
        ("ii->i", (2, 3)),
        ("ij->j", (2,)),
    ]:
        add("Einsum", [floats(*shape) for shape in shapes], equation)


def convolutions() -> None:
    for padding in ["SAME", "VALID"]:
        add("Conv2D", small(2, 6, 5, 2), small(3, 2, 2, 3), TWO, padding)
        add("Conv2D", small(1, 6, 7, 2), small(2, 3, 2, 1), [1, 1, 2, 1], padding, dilations=[1, 3, 2, 1])
        add("Conv2D", small(2, 3, 3, 4), small(2, 2, 2, 6), ONE, padding)
        add("Conv2D", small(1, 5, 4, 2), small(1, 1, 2, 2), [1, 3, 2, 1], padding)
        add("Conv2D", small(1, 2, 2, 1), small(3, 3, 1, 1), ONE, padding)
        add("Conv2D", small(1, 2, 2, 1), small(5, 5, 1, 1), ONE, padding)
        add("DepthwiseConv2dNative", small(2, 5, 4, 2), small(3, 3, 2, 2), TWO, padding)
        add("DepthwiseConv2dNative", small(1, 4, 4, 3), small(2, 3, 3, 1), ONE, padding)
        add("Conv3D", small(2, 3, 4, 3, 2), small(2, 3, 2, 2, 2), [1, 1, 2, 1, 1], padding)
        size = 3 if padding == "SAME" else 2
        add("Conv2DBackpropInput", [2, 6, 5, 2], small(3, 3, 2, 3), small(2, size, size, 3), TWO, padding)
        add("Conv2DBackpropInput", [6, 5], small(3, 3, 2, 1), small(1, size, size, 1), TWO, padding)
        add("Conv2DBackpropInput", [1, 9, 5, 2], small(3, 3, 2, 1), small(1, size, size, 1), TWO, padding)
        filters, source = small(2, 2, 2, 2, 3), small(1, size, size, size, 3)
        add("Conv3DBackpropInputV2", [1, 3, 5, 3, 2], filters, source, [1, 1, 2, 1, 1], padding)
        for mode in ["REFLECT", "SYMMETRIC"]:
            image, pads, filters = floats(1, 4, 3, 2), [[0, 0], [1, 2], [2, 0], [0, 0]], floats(2, 3, 2, 1)
            add("FusedPadConv2D", image, pads, filters, mode, TWO, padding)
            corners = mode == "REFLECT"
            add("FusedResizeAndPadConv2D", image, [5, 6], pads, filters, mode, TWO, padding, corners)
    for dtype in [*FLOATS, np.int32]:
        add("Conv2D", small(1, 3, 3, 2, dtype=dtype), small(2, 2, 2, 1, dtype=dtype), ONE, "SAME")
    for taps in [1, 2]:
        add("Conv2D", small(2, 12, 12, 1, dtype=np.float16), small(taps, taps, 1, 1, dtype=np.float16), ONE, "SAME")
    explicit = {"padding": "EXPLICIT", "explicit_paddings": [0, 0, 3, 0, 1, 1, 0, 0]}
    add("Conv2D", small(1, 3, 3, 2), small(2, 2, 2, 2), ONE, **explicit)
    add("Conv2D", small(1, 2, 2, 2), small(1, 1, 2, 2), ONE, **explicit)
    add("DepthwiseConv2dNative", small(1, 3, 3, 2), small(2, 2, 2, 1), ONE, **explicit)
    add("Conv2DBackpropInput", [1, 3, 3, 2], small(2, 2, 2, 1), small(1, 5, 4, 1), ONE, **explicit)
    add("Conv2D", small(0, 3, 3, 2), small(2, 2, 2, 2), ONE, "SAME")
    add("Conv2D", small(1, 3, 3, 3), small(2, 2, 2, 2), ONE, "SAME")
    add("Conv2D", small(2, 3, 3, 2), small(2, 2, 2, 2), [2, 1, 1, 1], "SAME")
    add("DepthwiseConv2dNative", small(1, 4, 4, 2), small(2, 2, 2, 1), [1, 1, 2, 1], "SAME")
    add("DepthwiseConv2dNative", small(1, 4, 4, 2), small(2, 2, 1, 1), ONE, "SAME")
    # The CPU kernel ignores these dilations, against the op's own shape function. GPUs and oneDNN apply them.
    image, filters = small(1, 5, 5, 2), small(2, 2, 2, 1)
    dilated = tf.nn.depthwise_conv2d(image, filters, ONE, "VALID", dilations=[2, 2])
    add("DepthwiseConv2dNative", image, filters, ONE, "VALID", dilations=TWO, answer=lambda: dilated)
    add_channels_first("Conv2D", [0], small(2, 4, 5, 2), small(3, 2, 2, 3), [1, 2, 1, 1], "SAME")
    add_channels_first("DepthwiseConv2dNative", [0], small(1, 4, 5, 2), small(3, 2, 2, 2), TWO, "SAME")
    add_channels_first("Conv3D", [0], small(1, 3, 4, 2, 2), small(2, 2, 2, 2, 3), [1, 1, 2, 1, 1], "VALID")
    add_channels_first("Conv2DBackpropInput", [2], [1, 4, 5, 2], small(3, 3, 2, 3), small(1, 2, 3, 3), TWO, "SAME")


def pools() -> None:
    for op in ["MaxPool", "MaxPoolV2", "AvgPool"]:
        for padding in ["SAME", "VALID"]:
            add(op, floats(2, 5, 4, 2), [1, 3, 2, 1], TWO, padding)
            add(op, floats(1, 2, 2, 1), [1, 5, 5, 1], ONE, padding)
        add(op, floats(0, 2, 2, 1), TWO, ONE, "SAME")
        add(op, floats(2, 2, 2, 1), [2, 1, 1, 1], ONE, "SAME")
        add_channels_first(op, [0], floats(1, 4, 3, 2), [1, 3, 2, 1], [1, 2, 1, 1], "SAME")
        for dtype in [*FLOATS, np.int64, np.uint8]:
            add(op, small(1, 3, 3, 1, dtype=dtype), TWO, TWO, "SAME")
    for op in ["MaxPool3D", "AvgPool3D"]:
        for padding in ["SAME", "VALID"]:
            add(op, floats(2, 3, 4, 2, 2), [1, 2, 3, 2, 1], [1, 1, 2, 1, 1], padding)
    add("MaxPool", np.float32([1, np.nan, 2, -np.inf, np.inf]).reshape(1, 1, 5, 1), [1, 1, 2, 1], ONE, "VALID")
    for pad in [1, 2]:
        add("MaxPool", floats(1, 3, 3, 1), TWO, ONE, "EXPLICIT", explicit_paddings=[0, 0, pad, 0, 1, 1, 0, 0])


def norms() -> None:
    for dtype in [*FLOATS, np.int8, np.complex64]:
        add("BiasAdd", floats(2, 3, dtype=dtype), floats(3, dtype=dtype))
    for shape in [(2, 3), (2, 3, 2), (1, 3, 2, 3), (0, 3), (3,)]:
        add("BiasAdd", floats(*shape), floats(3), data_format="NCHW")
        add("BiasAddV1", floats(*shape), floats(3))
    vectors = floats(3), floats(3), floats(3), floats(3, low=0.01)
    for training in [False, True]:
        for op in ["FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3"]:
            add(op, floats(2, 2, 2, 3), *vectors, is_training=training, keep=3)
        for image in [floats(1, 1, 1, 3), floats(2, 1, 2, 1, 3), floats(0, 1, 1, 3), floats(2, 3), floats(1, 1, 1, 2)]:
            add("FusedBatchNormV3", image, *vectors, is_training=training, exponential_avg_factor=0.25, keep=3)
        add("FusedBatchNormV3", floats(2, 2, 1, 3, dtype=np.float16), *vectors, is_training=training, keep=3)
        add("FusedBatchNormV3", floats(2, 3, 2, 2), *vectors, is_training=training, data_format="NCHW", keep=3)
        add("FusedBatchNormV3", floats(2, 2, 1, 3), *vectors[:2], floats(0), floats(0), is_training=training, keep=3)
    image, (offset, scale, mean, variance) = floats(1, 2, 2, 3), vectors
    for scales in [False, True]:
        # TensorFlow runs this op only in graphs older than version 9.
        answer = tf.nn.batch_normalization(image, mean, variance, offset, scale if scales else None, 0.01)
        arguments = image, mean, variance, offset, scale, 0.01, scales
        add("BatchNormWithGlobalNormalization", *arguments, answer=lambda answer=answer: answer)
    add("LRN", floats(1, 1, 2, 7), depth_radius=2, alpha=0.1, beta=0.75)
    add("LRN", floats(1, 1, 2, 3))
    add("LRN", floats(2, 3))
    for op in ["Softmax", "LogSoftmax"]:
        for dtype in FLOATS:
            add(op, floats(2, 1, 3, dtype=dtype))
        for logits in [floats(4, low=990, high=1000), np.float32([[0, -np.inf], [np.inf, 0]]), floats(2, 0), floats()]:
            add(op, logits)


def resizes() -> None:
    for op in ["ResizeBilinear", "ResizeBicubic", "ResizeNearestNeighbor"]:
        for mode in [{}, {"align_corners": True}, {"half_pixel_centers": True}]:
            for size in [[7, 3], [1, 9], [4, 5]]:
                add(op, floats(1, 4, 5, 1), size, **mode)
        add(op, ints(2, 2, 2, 2, low=0, dtype=np.uint8), [3, 3])
        add(op, floats(0, 2, 2, 1), [3, 3])
        add(op, floats(1, 0, 2, 1), [3, 3])
        add(op, floats(1, 2, 2, 1), [0, 3])
        add(op, floats(1, 2, 2, 1), [3, 3], align_corners=True, half_pixel_centers=True)


def detection() -> None:
    boxes, scores = floats(12, 4, low=0, high=1), small(12)
    add("NonMaxSuppression", boxes, scores, 9, iou_threshold=0.1)
    for threshold in [0.0, 0.2, 1.0, 1.5]:
        add("NonMaxSuppressionV2", boxes, scores, 9, threshold)
    add("NonMaxSuppressionV2", floats(0, 4), floats(0), 3, 0.5)
    add("NonMaxSuppressionV2", boxes, scores[1:], 3, 0.5)
    add("NonMaxSuppressionV3", boxes, scores, 9, 0.3, 0.0)
    for padded in [False, True]:
        add("NonMaxSuppressionV4", boxes, scores, 9, 0.1, 0.0, pad_to_max_output_size=padded)
    for method in ["bilinear", "nearest"]:
        for size in [[3, 2], [1, 1]]:
            crops = floats(3, 4, low=-0.2, high=1.2)
            add("CropAndResize", floats(2, 4, 5, 2), crops, [1, 0, 1], size, method=method, extrapolation_value=7)
    add("CropAndResize", floats(1, 2, 2, 1), floats(0, 4), ints(0), [2, 2])
    add("CropAndResize", floats(1, 2, 2, 1), floats(1, 4), [1], [2, 2])


def quantization() -> None:
    ranges = [tuple(map(np.float32, pair)) for pair in [(-1.1, 2.3), (0.5, 2), (-2, -1), (0, 0), (-1, 1), (1, -1)]]
    for low, high in ranges:
        add("FakeQuantWithMinMaxArgs", floats(8), min=low, max=high, num_bits=4)
    for low, high in ranges[:5]:
        add("FakeQuantWithMinMaxVars", floats(8), low, high, narrow_range=True)
    add("FakeQuantWithMinMaxArgs", floats(2), num_bits=17)
    lows, highs = np.float32([-1, 0, -2.5]), np.float32([2, 0, 0.3])
    add("FakeQuantWithMinMaxVarsPerChannel", floats(4, 3), lows, highs)
    add("FakeQuantWithMinMaxVarsPerChannel", floats(3, 2), lows, highs)
    for mode in ["MIN_COMBINED", "MIN_FIRST", "SCALED"]:
        for dtype in [tf.quint8, tf.qint8, tf.quint16, tf.qint16, tf.qint32]:
            stored = np.iinfo(dtype.name[1:])
            levels = tf.bitcast(ints(6, low=stored.min, high=stored.max, dtype=stored.dtype), dtype)
            for low, high in ranges[:4] if dtype.size == 1 else ranges[:1]:
                add("Dequantize", levels, low, high, mode=mode, narrow_range=bool(low > 0))
                add("QuantizeV2", floats(8, low=-1, high=2), low, high, dtype, mode, narrow_range=bool(low > 0))
        add("QuantizeV2", floats(2), *ranges[-1], tf.quint8, mode)
        add("QuantizeV2", np.float32([0.5, 1.5, -2.5]), -128, 127, tf.qint8, mode, "HALF_TO_EVEN")
        add("QuantizeV2", floats(2, 3, 2), lows, highs, tf.qint8, mode, axis=1)
        levels = tf.bitcast(ints(2, 3, 2, dtype=np.int8), tf.qint8)
        add("Dequantize", levels, lows, highs, mode=mode, axis=1)
        add("Dequantize", levels, *ranges[0], mode=mode, dtype=tf.bfloat16)


for family in [products, convolutions, pools, norms, resizes, detection, quantization]:
    family()
write(__file__)
