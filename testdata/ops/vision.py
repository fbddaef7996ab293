"""Cases for the ops around an image model: colour, resizes, patches, boxes, classes and searches."""

from __future__ import annotations

from functools import partial
from itertools import product

import numpy as np
from oracle import add, floats, ints, tf, write

ONE = [1, 1, 1, 1]


def boxes(*shape: int) -> np.ndarray:
    """Boxes that overlap a lot, and reach out of the image."""
    corner = floats(*shape, 2, low=-0.1, high=0.5)
    return np.concatenate([corner, corner + floats(*shape, 2, low=0.3, high=0.7)], -1)


def colours() -> None:
    # Grey, black, ties between channels, and values out of range.
    special = np.float32([[[0.5, 0.5, 0.5], [0, 0, 0], [1, 1, 0], [0, 1, 1], [1, 0, 1], [200, 30, 90], [-1, -2, -3]]])
    for image in [floats(2, 2, 3, 3, low=0, high=1), special, floats(1, 2, 4)]:
        add("RGBToHSV", image)
        add("HSVToRGB", image)
        for amount in [0.3, -0.8, 2.4]:
            for op in ["AdjustHue", "AdjustSaturation", "AdjustContrastv2"]:
                add(op, image, amount, tolerance=1e-4)
    add("RGBToHSV", floats(3, low=0, dtype=np.float64))
    add("HSVToRGB", floats(2, 3, low=0, high=1, dtype=np.float64))
    for op in ["AdjustHue", "AdjustSaturation", "AdjustContrastv2"]:
        add(op, floats(2, 3), 0.5)
        add(op, floats(1, 2, 3), [0.5])


def resizes() -> None:
    add("ResizeArea", ints(2, 5, 7, 2, low=0, high=255, dtype=np.uint8), [3, 9], tolerance=1e-4)
    add("ResizeArea", floats(1, 2, 2, 1), [0, 2])
    for scale in [[0.5, 2.0], [0.0, 1.0]]:
        add("ScaleAndTranslate", ints(2, 6, 3, 2), [4, 5], scale, [1.0, -0.5], "box", tolerance=1e-4)
    add("ScaleAndTranslate", floats(1, 2, 2, 1), [2, 2], [1.0, 1.0], [0.0, 0.0], "sinc")
    shift, horizon = [[1.0, 0.0, -7.25, 0.0, 1.0, 5.5, 0.0, 0.0]], [[1.0, 0.0, 0.0, 0.0, 1.0, 0.0, -0.5, 0.0]]
    for mode in ["CONSTANT", "NEAREST", "WRAP", "REFLECT"]:
        add("ImageProjectiveTransformV3", floats(2, 1, 3, 2), shift, [2, 4], -1.0, "BILINEAR", mode)
        add(
            "ImageProjectiveTransformV3", ints(1, 3, 3, 1, low=0, dtype=np.uint8), horizon, [3, 4], 7.0, "NEAREST", mode
        )
    add("ImageProjectiveTransformV2", floats(3, 2, 2, 1), shift * 2, [2, 2], "NEAREST")


def windows() -> None:
    for padding in ["SAME", "VALID"]:
        add("ExtractImagePatches", ints(2, 6, 5, 2), ONE, [1, 3, 4, 1], ONE, padding)
        add("ExtractVolumePatches", floats(2, 3, 4, 5, 2), [1, 2, 3, 2, 1], [1, 1, 2, 2, 1], padding)
        add("ExtractVolumePatches", floats(1, 6, 6, 6, 1), [1, 1, 1, 1, 1], [1, 3, 3, 3, 1], padding)
        add("ExtractVolumePatches", floats(1, 8, 5, 4, 1), [1, 1, 2, 1, 1], [1, 4, 5, 2, 1], padding)
        add("Dilation2D", floats(2, 2, 4, 1), floats(2, 2, 1), ONE, [1, 4, 1, 1], padding)
        add("Dilation2D", ints(1, 4, 4, 2), ints(2, 3, 2), [1, 2, 1, 1], ONE, padding)
    add("ExtractImagePatches", floats(1, 3, 3, 2), [1, 2, 2, 2], ONE, ONE, "SAME")
    add("Dilation2D", floats(1, 3, 3, 2), floats(2, 2, 1), ONE, ONE, "SAME")
    add("Conv", floats(2, 2, 4, 4, 2), floats(2, 2, 2, 3), ONE, "VALID", batch_dims=2, tolerance=1e-4)
    grouped = floats(1, 5, 5, 4), floats(2, 2, 2, 4), ONE, "SAME"
    add("Conv", *grouped, groups=2, tolerance=1e-4, answer=lambda: tf.nn.conv2d(*grouped))
    add("Conv", floats(1, 3, 3, 1), floats(2, 2, 1, 1), ONE, "EXPLICIT", [0, 0, 1, 0, 2, 1, 0, 0], tolerance=1e-4)
    # Only an old graph may hold the first version, so its successor answers.
    values, successor = floats(9), tf.raw_ops.QuantizeAndDequantizeV2.__wrapped__
    add("QuantizeAndDequantize", values, num_bits=3, answer=lambda: successor(values, 0.0, 0.0, num_bits=3))
    add(
        "QuantizeAndDequantize",
        values,
        False,
        4,
        True,
        0.0,
        2.0,
        answer=lambda: successor(values, 0.0, 2.0, False, 4, True),
    )
    for mode in ["HALF_UP", "HALF_TO_EVEN"]:
        add("QuantizeAndDequantizeV2", np.arange(-9, 9) / 2, np.float64(-4), np.float64(3), True, 3, True, mode)
    add("QuantizeAndDequantizeV2", floats(3), 2.0, 1.0, range_given=True)


def suppressions() -> None:
    for softness, padded in product([0.0, 0.4], [False, True]):
        scores = floats(14, low=0, high=1)
        add("NonMaxSuppressionV5", boxes(14), scores, 12, 0.4, 0.2, softness, pad_to_max_output_size=padded)
    add("NonMaxSuppressionV5", boxes(3), floats(3), 2, 0.4, 0.2, -1.0)
    for count in [7, 6]:
        add("NonMaxSuppressionWithOverlaps", floats(7, count, low=0, high=1), floats(7), 4, 0.6, -2.0)
    for variants, per_class, clips in product([1, 3], [False, True], [False, True]):
        scores = floats(2, 9, 3, low=0, high=1)
        add("CombinedNonMaxSuppression", boxes(2, 9, variants), scores, 2 + clips, 8, 0.3, 0.4, per_class, clips)
    for variants, per_class, total in [(2, 2, 4), (1, 0, 4), (1, 2, 0)]:
        add("CombinedNonMaxSuppression", boxes(1, 4, variants), floats(1, 4, 3), per_class, total, 0.5, 0.0)


def classes() -> None:
    add("SoftmaxCrossEntropyWithLogits", floats(2, 3, dtype=np.float64) * 300, floats(3, low=0, dtype=np.float64))
    add("SoftmaxCrossEntropyWithLogits", floats(3), floats(3))
    for labels in [np.int64([2, 0]), [3, 0], [1]]:
        add("SparseSoftmaxCrossEntropyWithLogits", floats(2, 3), labels)
    tied = np.float32([[1, 2, 2, 0], [3, 2, 2, 0], [0, 1, 2, 3], [5, 1, 1, 1]])
    for places in [0, 1, 2]:
        add("InTopK", tied, [2, 1, 0, 0], places)
        add("InTopKV2", tied, np.int64([2, 1, 4, -1]), np.int64(places))
    add("InTopKV2", np.float32([[np.inf, 1], [2, np.nan], [2, -np.inf]]), [0, 0, 0], 2)
    for lengths, blank in [([4, 5], -1), ([4, 4], 3), ([4], 0)]:
        add("CTCGreedyDecoder", floats(4, 2, 3), lengths, blank_index=blank)
    for (width, paths), merges in product([(1, 1), (3, 2), (8, 4), (2, 3)], [False, True]):
        add("CTCBeamSearchDecoder", floats(9, 3, 4), [9, 3, 6], width, paths, merges, tolerance=1e-4)
    for paths in [1, 2]:
        add("CTCBeamSearchDecoder", floats(2, 1, 3), [0], 4, paths)


def searches() -> None:
    for count in [0, 2, 6]:
        values = floats(2, 5)
        add("TopK", values, count, answer=partial(tf.raw_ops.TopKV2, input=values, k=count))
    for place, reverse in [(0, False), (1, True), (4, False), (5, False)]:
        add("NthElement", floats(2, 2, 5), place, reverse)
    add("NthElement", ints(7), 3)
    for op in ["UniqueV2", "UniqueWithCountsV2"]:
        for axis in [[0], [-2], [2], [], [3]]:
            add(op, ints(2, 6, 1, low=0, high=1), np.int32(axis))
        add(op, floats(3)[[0, 1, 0, 2]], np.int64([]), out_idx=tf.int64)
    for bounds, bins in [([-2.0, 2.0], 5), ([0.0, 1.0], 1), ([1.0, 1.0], 3), ([0.0, 1.0], 0)]:
        add("HistogramFixedWidth", floats(4, 5), bounds, bins)
    add("HistogramFixedWidth", ints(20), [-4, 6], 5, dtype=tf.int64)
    for indices, sizes in [([0, 7, 23], [2, 3, 4]), (5, [2, 3]), ([6], [2, 3]), ([0], [0, 3])]:
        add("UnravelIndex", indices, sizes)


colours()
resizes()
windows()
suppressions()
classes()
searches()
write(__file__)
