"""Cases for the ops that read shapes, or make, move and index tensors."""

import numpy as np
from oracle import add, bfloat16, bools, floats, ints, rng, tf, write

NONE = np.int32([])
WORDS = np.array([["a", "", "bc"], ["d", "e", "f"]], object)
MATRICES = [WORDS, bools(2, 3), floats(2, 3, dtype=bfloat16), floats(2, 3, dtype=np.complex64), ints(2, 3), ints(0, 3)]


def count(*shape: int) -> np.ndarray:
    """Distinct integers, so that a misplaced one shows, and rules can carry them."""
    return np.arange(1, np.prod(shape, dtype=int) + 1, dtype=np.int32).reshape(shape)


def shapes() -> None:
    for values in [floats(), floats(2, 3), floats(2, 0)]:
        add("Shape", values)
        add("Size", values, out_type=tf.int64)
        add("Rank", values)
    add("Shape", floats(0, 2**31))
    add("ShapeN", [floats(2, 3), floats()], out_type=tf.int64)
    for op in ["BroadcastArgs", "BroadcastGradientArgs"]:
        for a, b in [
            ([3, 1], [2, 1, 4]),
            ([1, 2], [1, 2]),
            ([1, 2], [1, 1]),
            (NONE, [0, 1]),
            ([2], [3]),
            ([1], [1, 1]),
        ]:
            add(op, a, b)
    add("ConcatOffset", -1, [[2, 3], [2, 5], [2, 1]])
    add("ConcatOffset", 0, [[2, 3], [2, 5]])
    for target in [[4, -1], [-1], 12, [2, 3, 2], [5, -1], [-1, -1], [-2, 6], [0, -1], [13], [[12]]]:
        add("Reshape", count(3, 4), target)
    for target in [[-1, 2], [0, -1], [0, 7], [0, -1, 3], [5, -1], [3]]:
        add("Reshape", count(0, 4), target)
    add("Reshape", floats(1), np.int64([]))
    for axis in [0, 2, -1, -3, 3, -4, [1], [0, 1]]:
        add("ExpandDims", count(2, 3), axis)
    for axes in [[], [-1], [0, 2], [0, 0], [1], [3]]:
        add("Squeeze", count(1, 3, 1), axis=axes)


def layouts() -> None:
    for values in MATRICES:
        add("Transpose", values, [1, 0])
        add("Tile", values, [2, 2])
        add("ConcatV2", [values, values[:, :1]], -1)
        add("Pack", [values, values], axis=1)
        add("Unpack", values, 3, axis=-1)
        add("ReverseV2", values, [1])
        add("Pad", values, [[1, 0], [0, 2]])
        add("GatherV2", values, [2, 0], 1)
        add("Slice", values, [0, 1], [-1, 2])
    for order in [*(rng.permutation(4) for _ in range(5)), [0, 1, 2, 3], [0, 0, 1, 2], [0, 1, 2], [-1, 0, 1, 2]]:
        add("Transpose", count(2, 3, 1, 4), order)
    add("Transpose", floats(), NONE)
    add("ConjugateTranspose", floats(2, 3, dtype=np.complex64), [1, 0])
    for order in [rng.permutation(5), [0, 0], [1, 2], NONE]:
        add("InvertPermutation", order)
    for times in [[1, 1], [3, 1], [0, 2], [-1, 1], [2]]:
        add("Tile", count(2, 3), times)
    for target in [[2, 3, 4], [3, 1], [3, 0], [3], [2, 4], [-1, 3, 1]]:
        add("BroadcastTo", count(3, 1), target)
    for axes in [[0, -1], NONE, [1, -2], [3]]:
        add("ReverseV2", count(2, 3, 2), axes)
    for flags in [[True, False], [True]]:
        add("Reverse", count(2, 3), flags)
    for lengths, time, batch in [([3, 0], 1, 0), ([2, 1], 1, 2), ([2, 1, 2], 0, 1), ([4, 1], 1, 0), ([1, 1], 0, 0)]:
        add("ReverseSequence", count(2, 3, 2), np.int64(lengths), time, batch_dim=batch)
    for shift, axis in [(1, 0), ([-7, 2, 1], [1, -2, 1]), (1, 2), ([1], [0, 1])]:
        add("Roll", count(3, 4), shift, axis)
    for margins in [
        [[2, 1], [0, 3]],
        [[3, 0], [4, 4]],
        [[0, 0], [0, 0]],
        [[4, 0], [0, 0]],
        [[-1, 0], [0, 0]],
        [[1, 1]],
    ]:
        add("PadV2", count(3, 4), margins, 77)
        for mode in ["REFLECT", "SYMMETRIC"]:
            add("MirrorPad", count(3, 4), margins, mode)


def joins() -> None:
    for axis in [1, -1, 0, 2, [1]]:
        add("ConcatV2", [count(2, 1), count(2, 0), count(2, 3)], axis)
    add("ConcatV2", [count(2), count(1, 2)], 0)
    add("ConcatV2", [1, 2], 0)
    add("Concat", 0, [count(1, 2), count(3, 2)])
    for axis in [0, -1, 2, 3]:
        add("Pack", [count(2, 3), -count(2, 3)], axis=axis)
        add("Unpack", count(2, 3), 2, axis=axis)
        add("Split", axis, count(2, 6), 3)
    add("Pack", [1, 2, 3])
    add("Pack", [count(2), count(3)])
    for sizes in [[1, -1, 2], [6, 0, 0], [1, 2, 2], [-1, -1, 2], [7, -1, 0], [3, 3]]:
        add("SplitV", count(2, 6), sizes, -1, 3)


def slices() -> None:
    for start, size in [([1, 2], [-1, 2]), ([3, 0], [0, -1]), ([0, 0], [3, 4]), ([2, 0], [2, 1]), ([-1, 0], [1, 1])]:
        add("Slice", count(3, 4), start, size)
    for _ in range(160):
        entries = int(rng.integers(1, 5))
        odds = {"begin": 0.3, "end": 0.4, "ellipsis": 0.15, "new_axis": 0.2, "shrink_axis": 0.2}
        masks = {f"{name}_mask": sum(1 << bit for bit in range(entries) if rng.random() < odds[name]) for name in odds}
        steps = rng.choice(np.int32([1, 1, 1, 1, 2, -1, -2]), entries)
        add(
            "StridedSlice", count(2, 3, 3), ints(entries, low=-4, high=2), ints(entries, low=-4, high=4), steps, **masks
        )
    for bounds in [(0, 2**62, 2**62), (2**62, -(2**62), -1), (0, 3, 0)]:
        add("StridedSlice", floats(3, 2), *np.int64(bounds)[:, None])
    add("StridedSlice", floats(0, 2), [0, 1], [0, 2], [-1, 1], begin_mask=1, shrink_axis_mask=2)
    add("StridedSlice", floats(), [0], [0], [1], new_axis_mask=1)


def indexing() -> None:
    for indices in [1, [[0, 2], [2, 2]], NONE, [3], [-1]]:
        add("Gather", count(3, 2), indices)
        add("GatherV2", count(2, 3, 2), indices, -2)
    for axis, batch in [(1, 1), (2, 1), (2, -1), (2, 2), (0, 1), (3, 0), (1, 3)]:
        add("GatherV2", count(2, 3, 2), ints(2, 3, low=0, high=1), axis, batch_dims=batch)
    add("GatherV2", count(2, 3), [[0]] * 3, 1, batch_dims=1)
    for indices in [[1, 2], [[1], [0]], [[[1, 2, 0]]], ints(2, 0), ints(0, 2), [[2, 0]], [[0, 0, 0, 0]]]:
        add("GatherNd", count(2, 3, 2), indices)
    for indices, shape in [([[3], [0], [3]], (3, 2)), ([[[1, 1]], [[0, 1]]], (2, 1)), ([[4]], (1, 2)), ([[1]], (1, 3))]:
        add("ScatterNd", indices, floats(*shape), [4, 2])
        for kind in ["Update", "Add", "Sub", "Max", "Min"]:
            add(f"TensorScatter{kind}", ints(4, 2), indices, ints(*shape))
    add("ScatterNd", ints(0, 1), floats(0, 2), [2, 2])
    add("TensorScatterUpdate", WORDS, [[1, 1]], ["x"])
    for indices, values in [([[0, 1], [1, 2]], [5, 6]), ([[1, 1], [0, 2]], 5), ([[2, 0]], 5), ([[0, 0]], [5, 6])]:
        for validate in [True, False]:
            add("SparseToDense", indices, [2, 3], values, -1, validate_indices=validate)
    add("SparseToDense", [0, 2], [4], 1.0, 0.0)
    add("SparseToDense", 1, [3], "a", "")
    for op in ["DynamicStitch", "ParallelDynamicStitch"]:
        add(op, [[[3], [0]], 1, [2]], [count(2, 1, 2), -count(2), 9 * count(1, 2)])
        add(op, [[0], [-1]], [count(1), count(1)])
        add(op, [[0], [1]], [count(1, 2), count(1, 3)])
    add("DynamicStitch", [[0, 1, 2], [1]], [count(3), [9]])
    for parts in [[2, 0, 2], 1, [0, 3, 0], [0, 1]]:
        add("DynamicPartition", count(3, 2), parts, 3)


def generators() -> None:
    for dims, value in [([2, 3], 1.5), (NONE, "a"), ([0], True), ([3], 7), (2, 7), ([-1], 1), ([2], [1, 2])]:
        add("Fill", dims, value)
    for bounds in [(7, -4, -3), (0, 5, 1), (3, 3, 1), (0, 5, -1), (0, 5, 0), (-(2**31), 2**31 - 1, 2**30)]:
        add("Range", *np.int32(bounds))
    add("Range", *np.int64([2**60, 2**60 + 7, 3]))
    for dtype in [np.float32, np.float64]:
        for bounds in [(0, 1, 0.3), (0, 1, 0.1), (1, 1.3, 0.1), (0.3, 0.9, 0.2), (2, -1, -0.07), (0, np.inf, 1)]:
            add("Range", *np.array(bounds, dtype), tolerance=np.finfo(dtype).eps * 2)
        for points in [1, 2, 7, 0]:
            add("LinSpace", *floats(2, dtype=dtype), points)
    for axis in [-1, 0, 1, 3]:
        add("OneHot", [[0, -1], [2, 5]], 3, 2.0, -1.0, axis=axis)
    add("OneHot", np.uint8(1), 2, "on", "off")
    for depth in [0, -1]:
        add("OneHot", [1], depth, 1, 0)
    for op in ["RandomUniform", "RandomStandardNormal", "TruncatedNormal"]:
        add(op, [2, 0, 3], tf.float32)
    add("RandomGamma", [0], floats(2, low=1))
    add("Multinomial", floats(2, 3), 0)


def blocks() -> None:
    for block, margins in [([2, 2], [[1, 0], [0, 2]]), ([1, 2], [[0, 0], [0, 0]]), ([4], [[0, 1]]), ([3], [[3, 8]])]:
        add("SpaceToBatchND", count(2, 3, 2, 2), block, margins)
        add("BatchToSpaceND", count(4, 2, 2, 2), block, margins)
    add("SpaceToBatchND", count(1, 2), [0], [[0, 0]])
    for size in [2, 3]:
        add("SpaceToBatch", count(1, 3, 2, 2), [[1, 0], [0, 0]], size)
        add("BatchToSpace", count(4, 2, 1, 2), [[1, 0], [0, 0]], size)
    for op, values in [("SpaceToDepth", count(2, 4, 2, 2)), ("DepthToSpace", count(1, 2, 3, 8))]:
        add(op, values, 2)
        add(op, values, 3)
        moved = tf.transpose(getattr(tf.raw_ops, op)(input=values, block_size=2), [0, 3, 1, 2])
        add(op, values.transpose(0, 3, 1, 2), 2, data_format="NCHW", answer=lambda moved=moved: moved)


def diagonals() -> None:
    for shape in [(3,), (2, 2), (2, 1, 2, 1), (2, 3), (0,), ()]:
        for op in ["Diag", "DiagPart", "MatrixDiag", "MatrixDiagPart"]:
            add(op, count(*shape))
    for below, above in [(-1, 0), (1, -1), (0, 0), (1, 2), (4, 0)]:
        add("MatrixBandPart", count(2, 3, 4), below, above)
    for length in [2, 3]:
        add("MatrixSetDiag", count(2, 2, 3), -count(2, length))
    versions = [("V2", {}), ("V3", {}), ("V3", {"align": "LEFT_RIGHT"})]
    for version, attrs in versions:
        for band, packed in [(0, (3,)), ([2], (2,)), ([-1, 2], (4, 3)), ([-2, -1], (2, 2)), (4, (1,)), ([1, 0], (3,))]:
            add(f"MatrixDiagPart{version}", count(2, 3, 4), band, 77, **attrs)
            add(f"MatrixSetDiag{version}", count(2, 3, 4), -count(2, *packed), band, **attrs)
            for rows, columns in [(-1, -1), (3, 4), (-1, 5)]:
                add(f"MatrixDiag{version}", count(*packed), band, rows, columns, 77, **attrs)


for group in [shapes, layouts, joins, slices, indexing, generators, blocks, diagonals]:
    group()
write(__file__)
