"""ONNX Runtime must give TensorFlow's recorded answers. That checks our reading of ONNX, which `verify` cannot."""

import itertools
import warnings

import numpy as np
import onnx
import onnxruntime
import pytest
import recorded

import graph_transforms as gt

onnxruntime.set_default_logger_severity(4)
FALSE = recorded.encoded(5, 0)
# The ops that are refused in some or all of their recorded cases.
REFUSED = """ConcatOffset TruncatedNormal RandomGamma Multinomial Bitcast Einsum Cast Equal NotEqual
    MatrixDiagV2 MatrixDiagV3 MatrixDiagPartV2 MatrixDiagPartV3 MatrixSetDiagV2 MatrixSetDiagV3
    Sin Cos SquaredDifference MulNoNan Xdivy Xlogy EuclideanNorm Cumprod
    Pad Sum Prod Max Min ArgMax ArgMin Conv Conv2D MaxPool MaxPoolV2
    QuantizedConv2D QuantizedMatMul QuantizedAdd QuantizedMul QuantizedBiasAdd QuantizedRelu QuantizedRelu6
    QuantizedMaxPool QuantizedAvgPool QuantizedReshape QuantizedResizeBilinear QuantizedConcat
    QuantizeDownAndShrinkRange RequantizationRange Requantize StatelessRandomUniform StatelessRandomNormal
    StatelessTruncatedNormal StatelessRandomUniformFullInt StatelessRandomUniformInt StatelessRandomUniformV2
    StatelessRandomNormalV2 StatelessTruncatedNormalV2 StatelessRandomUniformFullIntV2 StatelessRandomUniformIntV2
    StatelessRandomGetKeyCounter StatelessRandomGetKeyCounterAlg Conv2DBackpropFilter
    DepthwiseConv2dNativeBackpropFilter Conv3DBackpropFilterV2 FusedBatchNormGrad FusedBatchNormGradV2
    FusedBatchNormGradV3 ResizeNearestNeighborGrad ResizeBilinearGrad ResizeBicubicGrad MirrorPadGrad MaxPool3DGrad
    MaxPoolGradWithArgmax LRNGrad MatrixDeterminant LogMatrixDeterminant Cholesky MatrixInverse MatrixSolve
    MatrixTriangularSolve Cross SparseFillEmptyRows SparseReorder SparseSlice SparseConcat SparseSplit SparseAdd
    SparseSoftmax SparseDenseCwiseAdd SparseDenseCwiseMul SparseDenseCwiseDiv SparseReduceSum SparseReduceMax
    SparseBincount SparseCross SparseCrossV2 SparseCrossHashed RaggedBincount RaggedCross RaggedGather
    RaggedTensorToSparse RaggedTensorToTensor RaggedFillEmptyRows StringLower StringUpper StringStrip StringLength
    StringJoin StringNGrams StringSplit StringSplitV2 StringToHashBucket StringToHashBucketFast
    StringToHashBucketStrong StringToNumber Substr ReduceJoin UnsortedSegmentJoin StaticRegexReplace RegexReplace
    StaticRegexFullMatch RegexFullMatch Fingerprint AsString UnicodeDecodeWithOffsets UnicodeTranscode UnicodeEncode
    UnicodeDecode DecodeWav DecodeRaw DecodePaddedRaw DecodeBase64 DecodeCSV EncodeBase64 ParseExampleV2
    ParseExample ParseSingleExample ExtractVolumePatches NonMaxSuppressionWithOverlaps CTCBeamSearchDecoder UniqueV2
    UniqueWithCountsV2 HistogramFixedWidth UnravelIndex"""


def is_left_to_the_runtime(case):
    """The differences that `docs/onnx.md` lists."""
    first, numbers = case.inputs[0], [it for it in map(recorded.paired, case.inputs) if it.dtype.kind == "f"]
    if any(((it != 0) & (abs(it) < np.finfo(it.dtype).tiny)).any() for it in numbers if it.dtype != np.float16):
        return True
    if case.op in ("Max", "Min", "ArgMax", "ArgMin", "MaxPool", "Unique", "UniqueWithCounts"):
        return any(np.isnan(it).any() for it in numbers)
    if case.op in ("Sum", "Mean") and first.dtype.kind == "i":
        return abs(first.astype(float)).sum() >= 2**31
    is_empty_statistic = first.size == 0 and (case.op.startswith("FusedBatchNorm") or first.dtype.kind == "c")
    return is_empty_statistic or (case.op, first.dtype) == ("FloorDiv", np.float16)


def session(model):
    parsed = onnx.load_from_string(model)
    if all(output.type.tensor_type.HasField("shape") for output in parsed.graph.output):  # The checker wants ranks.
        onnx.checker.check_model(parsed, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def to_onnx(graph: gt.Graph, opset: "int | None") -> bytes:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*computed in float")
        return graph.to_onnx(onnx_opset=opset)


@pytest.mark.parametrize(("open_sizes", "opset"), [(False, None), (True, None), (False, 13), (False, 21)])
def test_recorded_cases(open_sizes, opset):
    faults, refused, count = [], set(), 0
    for case in itertools.filterfalse(is_left_to_the_runtime, recorded.cases()):
        # A runtime fails on these, and only fixed sizes show them to the exporter.
        if open_sizes and (case.outputs[0].size == 0 or case.attrs.get("incompatible_shape_error") == FALSE):
            continue
        # So it does on an empty tensor whose new sizes it is fed.
        if case.op == "Reshape" and case.inputs[0].size == 0:
            continue
        # It takes the open sizes of what a loop of no passes collects for 0.
        if open_sizes and case.op == "BlockLSTM" and case.inputs[0] == 0:
            continue
        try:
            model, fed = case.exported(lambda graph: to_onnx(graph, opset), open_sizes)
            fault = model and case.difference(session(model).run(case.output_names, case.feeds(fed)))
        except Exception as error:  # noqa: BLE001 (the runtime has many kinds, and all faults are listed at once)
            model, fault = True, str(error)[:300]
        count += bool(model)
        refused |= set() if model else {case.op}
        faults += [f"{case.name} on {[(it.dtype.name, it.shape) for it in case.inputs]}: {fault}"] * bool(fault)
    assert not faults, "\n".join(faults)
    assert count > 1000
    if not open_sizes and opset != 13:
        assert refused <= set(REFUSED.split())
