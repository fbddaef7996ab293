"""Cases for element-wise ops, casts, reductions and searches."""

import numpy as np
from oracle import add, bfloat16, bools, floats, ints, rng, tf, write

FLOATS = [np.float16, bfloat16, np.float32, np.float64]
COMPLEX = [np.complex64, np.complex128]
INTEGERS = [np.int8, np.uint8, np.int16, np.uint16, np.int32, np.uint32, np.int64, np.uint64]
SPECIAL = [0.0, -0.0, np.inf, -np.inf, np.nan]
EDGES = np.array([*SPECIAL, 0.5, 1, -1, 1.5, 2.5, -0.5, -2.5, 1e-12, 7, 30, -30, 200, -200])
PAIRED = np.array([*SPECIAL, 1, -2.5, 2])
WORDS = np.array(["a", "", "b", "a"], object)


def each(names: str) -> list[str]:
    return names.split()


def extremes(dtype: type) -> np.ndarray:
    limits = np.iinfo(dtype)
    return np.array([limits.min, limits.max, limits.max - 1, 0, 1, 7], dtype)


def numbers(*shape: int, dtype: type) -> np.ndarray:
    return (ints if dtype in INTEGERS else floats)(*shape, dtype=dtype)


def unary() -> None:
    for op in each("Abs Neg Sign Floor Ceil Round Rint ZerosLike OnesLike IsNan IsInf IsFinite"):
        for dtype in FLOATS:
            add(op, EDGES.astype(dtype), tolerance=0)
    maths = "Square Sqrt Rsqrt Reciprocal Inv Exp Expm1 Log Log1p Sin Cos Tan Asin Acos Atan Sinh Cosh Tanh Asinh Acosh"
    for op in each(f"{maths} Atanh Erf Erfc Lgamma Sigmoid Softplus Softsign Elu Selu Relu Relu6 LeakyRelu"):
        for dtype in FLOATS:
            # TensorFlow takes the Erf of an infinite double for NaN.
            add(op, (EDGES[np.isfinite(EDGES)] if (op, dtype) == ("Erf", np.float64) else EDGES).astype(dtype))
    for op in each("Abs Neg Sign Square Invert Relu Relu6 ZerosLike OnesLike"):
        for dtype in [np.int8, np.uint16, np.int32, np.int64, np.uint64]:
            add(op, np.append(extremes(dtype), ints(2, dtype=dtype)))
    for dtype, part in zip(COMPLEX, [tf.float32, tf.float64]):
        for op in each("Neg Sign Square Sqrt Rsqrt Reciprocal Exp Log Sin Cos Conj OnesLike"):
            add(op, floats(3, dtype=dtype))
        for op in each("Real Imag Angle ComplexAbs"):
            add(op, floats(3, dtype=dtype), Tout=part)
        add("Complex", *(floats(*shape, dtype=part.as_numpy_dtype) for shape in [(2, 1), (3,)]), Tout=dtype)
    add("LeakyRelu", floats(5), alpha=1.5)
    add("ZerosLike", WORDS)
    add("OnesLike", bools(2))
    add("LogicalNot", bools(4))
    for op in each("CheckNumerics CheckNumericsV2"):
        for value in [1.0, np.nan, -np.inf]:
            add(op, [0.0, value], "checked")
    for condition in [True, False, [True, True]]:
        add("Assert", condition, ["why", 3])


def binary() -> None:
    divisions = each("Div RealDiv FloorDiv TruncateDiv Mod FloorMod TruncateMod")
    comparisons = each("Less LessEqual Greater GreaterEqual Equal NotEqual")
    arithmetic = each("Add AddV2 Sub Mul Maximum Minimum SquaredDifference")
    for op in [*arithmetic, *divisions, *comparisons, *each("Pow Atan2 DivNoNan MulNoNan Xdivy Xlogy Xlog1py")]:
        add(op, PAIRED[:, None].astype(np.float32), PAIRED.astype(np.float32))
        for dtype in FLOATS + ([] if op in ["Pow", "Xlog1py"] else COMPLEX[:1]):
            add(op, floats(2, 1, dtype=dtype), floats(3, dtype=dtype))
    for op in [*arithmetic, *divisions, *comparisons, *each("BitwiseAnd BitwiseOr BitwiseXor LeftShift RightShift")]:
        for dtype in [np.int8, np.uint16, np.int32, np.int64, np.uint64]:
            others = np.array([-1, -7, 3, 100]).astype(dtype)
            add(op, np.append(extremes(dtype)[[0, 1, 3]], others[1])[:, None], others)
    for op in divisions:
        add(op, [4, 5], [1, 0])
    for dtype in INTEGERS:
        add("AddV2", extremes(dtype), ints(6, dtype=dtype))
        add("Pow", ints(4, dtype=dtype), np.array([0, 1, 5, 70], dtype))
    add("Pow", np.int64(3), np.int64(2**40 + 5))
    add("Pow", 2, -1)
    add("FloorDiv", np.float16([2.998, 1.0]), np.float16([0.9995, 0.1]))
    add("FloorDiv", 1.0, 0.1)
    for a, b in [((), ()), ((), (3,)), ((2, 3), ()), ((2, 1, 3, 1), (2, 1, 2)), ((0, 3), (1, 3)), ((2, 3), (2,))]:
        add("Sub", ints(*a), ints(*b))
        add("Sub", floats(*a), floats(*b))
        add("LogicalAnd", bools(*a), bools(*b))
        add("LogicalOr", bools(*a), bools(*b))
    for op in ["Equal", "NotEqual"]:
        add(op, WORDS, "a")
        add(op, bools(4), bools(4))
        add(op, ints(2), ints(3))
        add(op, ints(2), ints(3), incompatible_shape_error=False)
        add(op, ints(2, 1), ints(3), incompatible_shape_error=False)
    add("ApproximateEqual", [1.0, 2.0, 0.0, np.inf], [1.000001, 2.1, 1e-5, np.inf])
    for dtype in [np.float32, np.int32, np.complex64]:
        add("AddN", [numbers(2, 3, dtype=dtype) for _ in range(3)])
    add("AddN", [floats(2), floats(1)])
    terms = [floats(2), floats(2)]
    add("AccumulateNV2", terms, [2], answer=lambda: tf.add_n(terms))
    for low, high in [(-1.0, 1.0), (1.0, -1.0), (floats(8), 1.0), (floats(8), floats(8)), (floats(1), 1.0)]:
        add("ClipByValue", PAIRED.astype(np.float32), low, high)
    add("ClipByValue", ints(5), -2, 3)
    for condition in [(), (2,), (3,), (2, 3), (2, 1), (4, 1, 1)]:
        add("Select", bools(*condition), floats(2, 3), floats(2, 3))
        add("SelectV2", bools(*condition), ints(2, 3), ints())
    add("Select", True, floats(2), floats(1))
    add("Select", bools(4), WORDS, WORDS[::-1])


def subnormals() -> None:
    for dtype in [np.float32, np.float64]:
        tiny = np.full(16, np.finfo(dtype).tiny / 4, dtype)
        for op in each("Greater Equal Mul AddV2 Maximum DivNoNan"):
            add(op, tiny, dtype(1e9 if op == "Mul" else 0), tolerance=0)
        add("DivNoNan", dtype(1), tiny, tolerance=0)
        add("Mul", np.sqrt(tiny), np.sqrt(tiny), tolerance=0)
        for op in each("Sqrt Reciprocal Log Ceil Relu"):
            add(op, tiny, tolerance=0)
        for target in [np.bool_, np.float32, np.float64]:
            add("Cast", tiny, target, tolerance=0)
    add("Cast", np.float64(1e-40), np.float32, tolerance=0)


def casts() -> None:
    dtypes = [*FLOATS, *COMPLEX, *INTEGERS, np.bool_]
    for source in dtypes:
        for target in dtypes:
            values = extremes(source) if source in INTEGERS else np.array([0, 0.7, 1.5, 100.3]).astype(source)
            add("Cast", values, target, tolerance=0)
    for target in [np.bool_, *FLOATS]:
        add("Cast", EDGES, target, tolerance=0)
    add("Cast", [-0.9, -7.9, -128.5], np.int8)
    add("Cast", np.complex64([1j, 2, 0]), np.bool_)
    add("Cast", np.float64(1 + 2**-11 + 2**-30), np.float16, tolerance=0)
    for source in FLOATS[2:]:
        for target in FLOATS[:3]:
            add("Cast", floats(8, dtype=source), target, Truncate=True, tolerance=0)
    for values, target in [(floats(3), tf.uint8), (ints(2, 2), tf.int64), (ints(3), tf.int64), (floats(), tf.int32)]:
        add("Bitcast", values, target)


def reductions() -> None:
    for op in each("Sum Prod Mean Max Min EuclideanNorm"):
        for dtype in [*FLOATS, np.complex64, np.int8, np.uint8, np.int32, np.int64, np.uint64]:
            if op != "EuclideanNorm" or dtype not in INTEGERS:
                add(op, numbers(2, 3, dtype=dtype), -1)
                add(op, numbers(0, 2, dtype=dtype), 0)
        for axes in [[0, -1], [1], [0, 1, 2], [1, 1], [3], [[0], [1]]]:
            add(op, floats(2, 3, 2), axes, keep_dims=len(axes) == 1)
        add(op, floats(2, 19, low=0.5, high=1.5), np.int64(1))
        add(op, floats(3), np.int32([]))
        add(op, floats(1, 3), 0)
        add(op, floats(), np.int32([]))
        add(op, [[1.0, np.nan, 2.0], [np.inf, 0.0, -np.inf], [np.nan, 1.0, 2.0]], 1)
    for dtype in [np.int8, np.uint8, np.int32, np.int64]:
        for op in ["Sum", "Mean"]:
            add(op, np.full(3, np.iinfo(dtype).max - 1, dtype), 0)
    for op in ["All", "Any"]:
        for shape, axes in [((4, 2), 1), ((3, 2), [0, 1]), ((0, 2), 0)]:
            add(op, bools(*shape), axes)
    for dtype in FLOATS:
        add("L2Loss", floats(2, 3, dtype=dtype))
    for op in ["Cumsum", "Cumprod"]:
        for exclusive in [False, True]:
            for reverse in [False, True]:
                add(op, floats(2, 3, 2), -2, exclusive=exclusive, reverse=reverse)
        for dtype in [np.float16, np.int8, np.int64, np.complex64]:
            add(op, numbers(5, dtype=dtype), 0)
        for dtype in FLOATS:
            add(op, floats(24, low=0.5, high=1.5, dtype=dtype), 0, tolerance=0)
        add(op, floats(0, 2), 1)
        add(op, floats(2), 1)
    for kind in each("Sum Prod Max Min Mean"):
        for dtype in [np.float32, np.int32]:
            for ids in [[0, 0, 2, 2], [1, 0, 2, 2], [-1, 0, 0, 0], [0, 0]]:
                add(f"Segment{kind}", numbers(4, 2, dtype=dtype), ids)
            for ids in [[2, 0, -1, 2], [[0, 0]] * 4, [0, 1, 2, 3]] if kind != "Mean" else []:
                add(f"UnsortedSegment{kind}", numbers(4, 2, dtype=dtype), ids, 3)


def searches() -> None:
    for op in ["ArgMax", "ArgMin"]:
        for dtype in [np.float16, np.float32, np.int8, np.uint64]:
            add(op, numbers(3, 4, 2, dtype=dtype), 1)
        add(op, ints(4, 9, low=0, high=2), -1, output_type=tf.int32)
        add(op, bools(3, 4), 0)
        add(op, [[np.nan, 1.0, 2.0], [1.0, np.nan, 0.0], [np.nan] * 3, [np.nan, -np.inf, np.inf], [-0.0, 0.0, -0.0]], 1)
        add(op, [[np.nan, -np.inf, -np.inf], [np.nan, np.inf, np.inf]], 1)
        add(op, floats(0, 2), 0)
        add(op, floats(0, 2), 1)
        add(op, floats(2), 1)
    for k in [0, 1, 4, 8, 9, -1]:
        add("TopKV2", ints(3, 8, low=0, high=3), k)
    add("TopKV2", floats(5), 2, index_type=tf.int64)
    add("TopKV2", floats(2, 3), 3, sorted=False)
    add("TopKV2", floats(), 1)
    for values in [bools(3, 4), bools(0, 2), ints(2, 2, 2, low=0, high=1), PAIRED]:
        add("Where", values)
    for values in [ints(9, low=0, high=3), WORDS, np.tile(PAIRED, 2), ints(0), ints(2, 2)]:
        add("Unique", values)
        add("UniqueWithCounts", values, out_idx=tf.int64)
        add("ListDiff", values, rng.permutation(values)[:2])
    for op in ["LowerBound", "UpperBound"]:
        add(op, [[0, 3, 3, 9], [1, 2, 3, 4]], [[3, 10, -1], [0, 2, 4]])
        add(op, np.sort(floats(1, 5)), floats(1, 3), out_type=tf.int64)
        add(op, floats(2, 1), floats(1, 1))
    for values in [PAIRED, ints(6)]:
        add("Bucketize", values, [-2.5, 0.0, 2.0])
    add("Bucketize", floats(2), [1.0, 0.0])


for group in [unary, binary, subnormals, casts, reductions, searches]:
    group()
write(__file__)
