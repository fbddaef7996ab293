"""Cases for gradient ops, and for writing to a strided slice."""

from __future__ import annotations

from functools import partial
from itertools import product

import numpy as np
from oracle import add, floats, ints, tf, write
from tensorflow.compiler.tf2xla.ops import gen_xla_ops

ONE = [1, 1, 1, 1]
ACTIVATIONS = "Relu Relu6 LeakyRelu Elu Selu Softplus Softsign Sigmoid Tanh Sqrt Rsqrt Inv Reciprocal"


def layers() -> None:
    for name in ACTIVATIONS.split():
        add(name + "Grad", floats(7), np.float32([-2.5, -0.5, 0, 0.5, 3, 6, 7]))
        add(name + "Grad", floats(2, 2, dtype=np.float64), floats(2, 2, dtype=np.float64))
        add(name + "Grad", floats(3), floats(2))
    add("LeakyReluGrad", floats(6), floats(6), alpha=1.5)
    for shape, layout in [((3, 2), "NHWC"), ((2, 3, 2, 4), "NHWC"), ((2, 3, 2, 4), "NCHW"), ((3,), "NHWC")]:
        add("BiasAddGrad", floats(*shape), layout)
    for version, layout, training in product(["", "V2", "V3"], ["NHWC", "NCHW"], [False, True]):
        image = floats(2, 3, 3, 3)
        if layout == "NCHW" and not training:  # TensorFlow has no such kernel for a CPU.
            continue
        others = (0, 1, 2) if layout == "NHWC" else (0, 2, 3)
        inputs = [floats(2, 3, 3, 3), image, floats(3), image.mean(others), image.var(others)]
        inputs += [floats(3)] * (version == "V3")
        add("FusedBatchNormGrad" + version, *inputs, 0.01, layout, training, keep=3, tolerance=1e-4)
    for mode, margins in product(["REFLECT", "SYMMETRIC"], [[[1, 2], [0, 1]], [[0, 0], [2, 1]]]):
        add("MirrorPadGrad", floats(6, 5), margins, mode)
    for (corners, centres), size in product([(False, False), (True, False), (False, True)], [[2, 3], [7, 4]]):
        slope = floats(2, 5, 4, 2)
        add("ResizeNearestNeighborGrad", slope, size, corners, centres)
        for op in ["ResizeBilinearGrad", "ResizeBicubicGrad"]:
            add(op, slope, floats(2, *size, 2), corners, centres, tolerance=1e-4)


def pools() -> None:
    for padding in ["SAME", "VALID"]:
        image, window = ints(2, 5, 6, 2, low=0, high=3).astype(np.float32), ([1, 3, 2, 1], [1, 2, 1, 1], padding)
        pooled = tf.nn.max_pool(image, *window)
        for op in ["MaxPoolGrad", "MaxPoolGradV2"]:
            add(op, image, pooled, floats(*pooled.shape), *window)
        add("AvgPoolGrad", image.shape, floats(*pooled.shape), *window)
        volume = ints(1, 3, 4, 5, 2, low=0, high=5).astype(np.float32)
        window = ([1, 2, 3, 2, 1], [1, 1, 2, 2, 1], padding)
        pooled = tf.nn.max_pool(volume, *window)
        add("MaxPool3DGrad", volume, pooled, floats(*pooled.shape), *window)
        add("AvgPool3DGrad", volume.shape, floats(*pooled.shape), *window)
    add("MaxPoolGrad", floats(1, 2, 2, 1), floats(1, 2, 2, 1), floats(1, 1, 2, 1), ONE, ONE, "SAME")


def convolutions() -> None:
    margins = {"explicit_paddings": [0, 0, 1, 0, 0, 2, 0, 0]}
    for padding, strides in product(["SAME", "VALID", "EXPLICIT"], [ONE, [1, 2, 2, 1]]):
        image, kernel, extra = floats(2, 5, 4, 2), floats(3, 2, 2, 3), margins if padding == "EXPLICIT" else {}
        window = {"strides": strides, "padding": padding, **extra}
        slope = floats(*tf.raw_ops.Conv2D(input=image, filter=kernel, **window).shape)
        add("Conv2DBackpropFilter", image, kernel.shape, slope, tolerance=1e-4, **window)
        slope = floats(*slope.shape[:3], 6)
        add("DepthwiseConv2dNativeBackpropInput", image.shape, kernel, slope, tolerance=1e-4, **window)
        add("DepthwiseConv2dNativeBackpropFilter", image, kernel.shape, slope, tolerance=1e-4, **window)
    volume, kernel, slope = floats(1, 3, 4, 3, 2), floats(2, 2, 2, 2, 3), floats(1, 3, 2, 3, 3)
    # Only an old graph may hold this op, so its successor answers.
    answer = tf.nn.conv3d_transpose(slope, kernel, volume.shape, [1, 1, 2, 1, 1], "SAME")
    add("Conv3DBackpropInput", volume, kernel, slope, [1, 1, 2, 1, 1], "SAME", tolerance=1e-4, answer=lambda: answer)
    add("Conv3DBackpropFilterV2", volume, kernel.shape, slope, [1, 1, 2, 1, 1], "SAME", tolerance=1e-4)
    add("Conv2DBackpropFilter", floats(1, 3, 3, 2), [2, 2, 2, 1], floats(1, 3, 3, 1), ONE, "VALID")


def slices() -> None:
    cuts = [
        ([1, 4], [3, 0], [1, -2], (2, 2, 2), {}),
        ([2, 0], [3, 0], [1, 2], (3, 2), {"shrink_axis_mask": 1, "begin_mask": 2, "end_mask": 2}),
        ([0, 0, 1], [0, 0, 2], [1, 1, 1], (1, 4, 5, 1), {"new_axis_mask": 1, "ellipsis_mask": 2}),
        ([2], [2], [1], (0, 5, 2), {}),
        ([0], [2], [1], (3, 5, 2), {}),
    ]
    for begin, end, strides, shape, masks in cuts:
        add("StridedSliceGrad", [4, 5, 2], begin, end, strides, floats(*shape), **masks)
        add("TensorStridedSliceUpdate", floats(4, 5, 2), begin, end, strides, floats(*shape), **masks)
    for shape in [(), (3,), (2, 1), (1, 2, 3)]:
        add("TensorStridedSliceUpdate", ints(4, 3), [0], [4], [2], ints(*shape))


def compiled_slices() -> None:
    """These ops run only in a function that XLA compiles."""
    for starts in [[1, 2], [-1, 9], [3, 0]]:
        whole, box = floats(4, 5), floats(2, 3)
        for op, inputs in [
            ("XlaDynamicSlice", [whole, starts, box.shape]),
            ("XlaDynamicUpdateSlice", [whole, box, starts]),
        ]:
            function = getattr(gen_xla_ops, op).__wrapped__
            add(op, *inputs, answer=tf.function(partial(function, *inputs), jit_compile=True, autograph=False))


def recorded_by_the_forward_op() -> None:
    image, window = floats(2, 5, 4, 3), ([1, 3, 2, 1], [1, 1, 2, 1], "SAME")
    for counts_batch in [False, True]:
        pooled, places = tf.nn.max_pool_with_argmax(image, *window, include_batch_in_index=counts_batch)
        add("MaxPoolGradWithArgmax", image, floats(*pooled.shape), places, *window, counts_batch)
    for settings in [(1, 1.0, 1.0, 0.5), (5, 2.0, 0.3, 0.75)]:
        add("LRNGrad", floats(*image.shape), image, tf.nn.lrn(image, *settings), *settings, tolerance=1e-4)


layers()
pools()
convolutions()
slices()
compiled_slices()
recorded_by_the_forward_op()
write(__file__)
