"""Cases for the ops on sparse and ragged tensors, segments and bins."""

from __future__ import annotations

import numpy as np
from oracle import add, floats, ints, tf, write

long = np.int64
SHAPE = long([4, 3])
SORTED = long([[0, 1], [0, 2], [2, 0], [2, 2]])
SHUFFLED = long([[2, 2], [0, 2], [2, 0], [0, 1]])
NO_POINTS = np.zeros([0, 2], long)
WORDS = ["a", "bc", "", "d"]


def layout() -> None:
    for points in [SORTED, SHUFFLED]:
        add("SparseFillEmptyRows", points, WORDS, SHAPE, "?")
        add("SparseReorder", points, floats(4), SHAPE)
        add("SparseSlice", points, ints(4), SHAPE, [0, 1], [3, 9])
    add("SparseFillEmptyRows", long([[1, 0, 1]]), [2.0], [2, 1, 2], 0.0)
    add("SparseFillEmptyRows", NO_POINTS, ints(0), SHAPE, 7)
    add("SparseFillEmptyRows", NO_POINTS, ints(0), [0, 3], 7)
    add("SparseFillEmptyRows", SORTED, ints(4), [2, 3], 7)
    add("SparseSlice", SORTED, ints(4), SHAPE, [5, 0], [1, 1])
    for shape in [[2, -1], [12], [2, 2, 3], [4, 3], [5, -1], [-1, -1], [3, 3]]:
        add("SparseReshape", SHUFFLED, SHAPE, shape)
    for axis in [0, 1, -1, 2]:
        add("SparseConcat", [SORTED, SORTED[1:3]], [WORDS, ["x", "y"]], [SHAPE, SHAPE], axis)


def maths() -> None:
    for kind in ["Sum", "Mean", "SqrtN"]:
        for segments in [[0, 0, 1, 3, 3], [2, 2, 2, 2, 2], [1, 0, 0, 0, 0]]:
            add(f"SparseSegment{kind}", floats(6, 2), [5, 0, 2, 2, 1], segments)
            add(f"SparseSegment{kind}WithNumSegments", floats(6, 2, 2), long([5, 0, 2, 2, 1]), segments, 5)
        add(f"SparseSegment{kind}", floats(3, dtype=np.float64), [0, 2], long([0, 0]))
        add(f"SparseSegment{kind}", floats(3, 2), [3], [0])
        add(f"SparseSegment{kind}WithNumSegments", floats(3, 2), [0], [2], 2)
    add("SparseSegmentSum", ints(3, 2), [0, 2, 1], [0, 0, 1])
    for flips_a in [False, True]:
        inner = 4 if flips_a else 3
        add("SparseTensorDenseMatMul", SHUFFLED, floats(4), SHAPE, floats(inner, 2), adjoint_a=flips_a)
        add("SparseTensorDenseMatMul", SORTED, floats(4), SHAPE, floats(2, inner), adjoint_a=flips_a, adjoint_b=True)
    add("SparseTensorDenseMatMul", SORTED, floats(4), SHAPE, floats(2, 2))
    for shape in [(4, 3), (3,), (4, 1), (2, 3)]:
        add("SparseTensorDenseAdd", SHUFFLED, floats(4), SHAPE, floats(*shape))
        for kind in ["Add", "Mul", "Div"]:
            add(f"SparseDenseCwise{kind}", SHUFFLED, floats(4), SHAPE, floats(*shape))
    for axes in [0, [-1], [0, 1], [2]]:
        for keeps in [False, True]:
            add("SparseReduceSum", SHUFFLED, floats(4), SHAPE, axes, keep_dims=keeps)


def counts() -> None:
    values, unweighted = np.int32([1, 4, 1, 0]), np.float32([])
    for weights in [unweighted, floats(4), ints(4), floats(3)]:
        add("Bincount", values, 3, weights)
        add("DenseBincount", long(values), long(6), weights)
    add("Bincount", [[1, 2], [2, 2]], 3, ints(0))
    add("Bincount", [-1], 3, unweighted)
    add("DenseBincount", [[1, -1]], 3, unweighted)
    add("DenseBincount", ints(2, 3, low=0, high=4), 4, floats(2, 3))
    for binary in [False, True]:
        add("DenseBincount", ints(3, 6, low=0, high=4), 4, unweighted, binary_output=binary)
        weights = unweighted if binary else floats(4)
        add("SparseBincount", SORTED, [1, 1, 0, 4], SHAPE, 3, weights, binary_output=binary)
        add("SparseBincount", long([[0], [1], [3], [4]]), values, [5], 3, weights, binary_output=binary)
        add("RaggedBincount", [0, 3, 3, 4], values, 3, weights, binary_output=binary)


def crosses() -> None:
    sparse = [SORTED, long([[0, 0], [0, 1], [1, 0], [2, 1]])], [WORDS, long([7, -1, 3, 2**40])], [SHAPE, SHAPE]
    dense = [[["p", "q"]] * 4, long([[1], [2], [2**35], [4]])]
    for internal_type in [tf.int64, tf.string]:
        add("SparseCross", *sparse, dense, False, 0, 0, tf.string, internal_type)
    add("SparseCross", [], [], [], dense[:1] * 2, False, 0, 0, tf.string, tf.string)
    add("SparseCrossV2", *sparse, dense, "&")
    add("SparseCrossV2", *sparse, [[["p"]]], "&")
    ragged = [["r", "s", "t"]], [long([0, 2, 2, 3, 3])]
    add("RaggedCross", *ragged, *sparse, dense, "DSRSD", False, 0, 0, tf.string, tf.int64)
    for buckets in [0, 100]:
        add("SparseCross", *sparse, dense, True, buckets, 956888297470, tf.int64, tf.int64)
        add("RaggedCross", *ragged, *sparse, dense, "RSSDD", True, buckets, 77, tf.int64, tf.int64)
        add("SparseCrossHashed", *sparse, dense, buckets, False, [5, 6])
        # TensorFlow crashes on a strong hash of dense integers.
        add("SparseCrossHashed", *sparse, dense[:1], buckets, True, [5, 6])


def ragged() -> None:
    add("RaggedRange", [0, 3, 2, 9], [2, 3, 7, 0], 2)
    add("RaggedRange", long(5), long([0, 7]), long([-2, -1]), Tsplits=tf.int32)
    add("RaggedRange", [0.0, 1.0], [1.0, 0.0], 0.3)
    add("RaggedRange", 1, 4, 1)
    add("RaggedRange", [0], [4], 0)
    add("RaggedRange", [0, 1], [4, 5, 6], 1)
    outer, inner = long([0, 2, 2, 3]), long([0, 1, 4, 6])
    for values in [floats(6), ints(6, 2), list("abcdef")]:
        add("RaggedGather", [inner], values, [2, 0, 2], 1)
        add("RaggedGather", [outer, inner], values, [[2, 1], [0, 0]], 3)
        add("RaggedTensorToSparse", [inner], values)
        add("RaggedTensorToSparse", [outer, inner], values)
    add("RaggedGather", [inner], floats(6), [3], 1)
    add("RaggedTensorToSparse", [long([0, 7])], floats(6))
    for shape in [-1, [-1, -1], [-1, 2], [5, 4], [2, -1], [3]]:
        add("RaggedTensorToTensor", long(shape), floats(6), 9.0, [inner], ["ROW_SPLITS"])
        by_ids = [long(4), long([0, 0, 0, 2, 2, 3])], ["FIRST_DIM_SIZE", "VALUE_ROWIDS"]
        add("RaggedTensorToTensor", long(shape), ints(6), -1, *by_ids)
    add("RaggedTensorToTensor", long(-1), list("abcdef"), "", [outer, inner], ["ROW_SPLITS"] * 2)
    add("RaggedTensorToTensor", long([2, 1, 2]), floats(6), 0.0, [outer, inner], ["ROW_SPLITS"] * 2)
    for default in [0.0, [1.0, 2.0], [1.0, 2.0, 3.0]]:
        add("RaggedTensorToTensor", long([-1, 2, -1]), floats(6, 2), default, [inner], ["ROW_SPLITS"])


def pairs_and_parts() -> None:
    for axis, count in [(0, 2), (0, 3), (-1, 2), (1, 4), (2, 1)]:
        add("SparseSplit", axis, SHUFFLED, WORDS, SHAPE, count)
    for rows in [[0, 0, 2, 2], [2, 0, 2, 0], [0, 0, 2, 9]]:
        add("RaggedFillEmptyRows", long(rows), floats(4), 4, -1.0)
    for axes, keeps in [(0, False), ([-1], True), ([0, 1], False)]:
        add("SparseReduceMax", SHUFFLED, floats(4), SHAPE, axes, keep_dims=keeps)
    add("SparseReduceMax", SORTED, ints(4, low=-9, high=-1), SHAPE, 1)
    add("SparseSoftmax", SORTED, floats(4), SHAPE)
    add("SparseSoftmax", long([[0], [1]]), floats(2), [3])
    others = long([[0, 0], [0, 2], [2, 2], [3, 1]])
    for threshold in [0.0, 0.6]:
        add("SparseAdd", SORTED, [0.1, 1, 2, 3], SHAPE, others, [0.2, -1, -2.5, 4], SHAPE, threshold)
    add("SparseAdd", NO_POINTS, ints(0), SHAPE, others, ints(4), SHAPE, 0)
    add("SparseAdd", SORTED, ints(4), SHAPE, others, ints(4), [4, 4], 0)


for family in [layout, maths, counts, crosses, ragged, pairs_and_parts]:
    family()
write(__file__)
