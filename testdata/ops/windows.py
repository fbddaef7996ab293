"""Cases for ops that the exporters spell in simpler ones: patches, area resizes, warps, rounding and losses."""

from __future__ import annotations

from itertools import product

import numpy as np
from oracle import add, floats, ints, write

ONE = [1, 1, 1, 1]
KERNELS = ["lanczos1", "lanczos3", "lanczos5", "gaussian", "box", "triangle", "keyscubic", "mitchellcubic"]


def windows() -> None:
    for padding, strides in product(["SAME", "VALID"], [ONE, [1, 2, 3, 1]]):
        ties = ints(2, 5, 7, 2, low=0, high=2).astype(np.float32)
        add("MaxPoolWithArgmax", ties, [1, 3, 2, 1], strides, padding, include_batch_in_index=padding == "SAME")
        add("ExtractImagePatches", floats(1, 5, 7, 2), [1, 2, 2, 1], strides, [1, 3, 1, 1], padding)
        add("Dilation2D", floats(1, 5, 7, 2), floats(3, 2, 2), strides, [1, 1, 2, 1], padding)
        add("Conv", floats(1, 5, 7, 2), floats(3, 2, 2, 2), strides, padding, tolerance=1e-4)
    add("Conv", floats(1, 3, 4, 3, 2), floats(2, 2, 2, 2, 1), [1, 1, 2, 1, 1], "SAME", tolerance=1e-4)


def resizes() -> None:
    for size, align_corners in product([[3, 2], [4, 7], [1, 1]], [False, True]):
        add("ResizeArea", floats(1, 6, 4, 2, low=1), size, align_corners=align_corners)
    for kernel, antialias in product(KERNELS, [False, True]):
        placing = [[4, 7], [4 / 9, 1.75], [0.25, -1.0] if antialias else [0.0, 0.0]]
        add("ScaleAndTranslate", floats(1, 9, 4, 1, low=1), *placing, kernel, antialias, tolerance=1e-4)
    transforms = [[0.9, -0.7, -4.3, 0.6, 1.1, -2.2, 0.0, 0.0], [2.3, 0.1, 3.1, -0.4, 3.3, 1.7, 0.03, -0.02]]
    for method, mode in product(["NEAREST", "BILINEAR"], ["CONSTANT", "NEAREST", "WRAP", "REFLECT"]):
        images = floats(2, 3, 4, 1, low=1)
        add("ImageProjectiveTransformV3", images, transforms, [4, 5], 0.5, method, mode, tolerance=1e-4)
    add("ImageProjectiveTransformV2", ints(2, 6, 6, 1, low=0, dtype=np.uint8), transforms[:1], [4, 9], "NEAREST")


def roundings() -> None:
    for signed, given in product([False, True], repeat=2):
        settings = {"signed_input": signed, "range_given": given}
        add("QuantizeAndDequantizeV2", floats(12), -1.0, 2.0, num_bits=4, round_mode="HALF_UP", **settings)
        add("QuantizeAndDequantizeV3", floats(2, 2, 3), [-1.0, -2.0], [1.0, 3.0], 5, axis=1, **settings)
        add("QuantizeAndDequantizeV4", floats(12), -2.0, 1.0, narrow_range=True, **settings)


def scores() -> None:
    for labels in [floats(3, 4, low=0, high=1), floats(1, 4, low=0, high=1)]:
        add("SoftmaxCrossEntropyWithLogits", floats(3, 4), labels)
    add("SparseSoftmaxCrossEntropyWithLogits", floats(3, 4), [0, 3, 1])
    for merges, blank in product([False, True], [-1, 0]):
        add("CTCGreedyDecoder", floats(8, 3, 3), [8, 0, 5], merge_repeated=merges, blank_index=blank)
    add("MatrixDeterminant", floats(2, 3, 3), tolerance=1e-4)


windows()
resizes()
roundings()
scores()
write(__file__)
