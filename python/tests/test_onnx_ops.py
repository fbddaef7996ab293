"""ONNX Runtime must give TensorFlow's recorded answers. That checks our reading of ONNX, which `verify` cannot."""

import re
import warnings

import onnx
import onnxruntime
import pytest
import recorded

import graph_transforms as gt

onnxruntime.set_default_logger_severity(4)
# The ops that are refused in some or all of their recorded cases.
REFUSED = set("".split())


def session(model):
    onnx.checker.check_model(model, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def exported(case, open_sizes, opset):
    """The model and the inputs that it is fed: as many as the exporter takes. No model if it refuses the op."""
    fed = list(range(len(case.inputs)))
    while fed:
        try:
            graph = gt.load(case.graph(fed, open_sizes), inputs=list(case.feeds(fed)), outputs=case.output_names)
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", ".*computed in float")
                return graph.to_onnx(onnx_opset=opset), fed
        except gt.GraphError as refusal:
            assert re.search(r"node `\w+` \(\w+\)", str(refusal))
            named = re.search(r"input (\d+) must be a constant", str(refusal))
            fed.remove(int(named[1]) if named and int(named[1]) in fed else fed[-1])
    return None, fed


@pytest.mark.parametrize(("open_sizes", "opset"), [(False, None), (True, None), (False, 13), (False, 21)])
def test_recorded_cases(open_sizes, opset):
    faults, refused, count = [], set(), 0
    for case in recorded.cases():
        try:
            model, fed = exported(case, open_sizes, opset)
            fault = model and case.difference(session(model).run(case.output_names, case.feeds(fed)))
        except Exception as error:  # The runtime has many kinds.
            model, fault = True, str(error)[:300]
        count += bool(model)
        refused |= set() if model else {case.op}
        faults += [f"{case.name} on {[(it.dtype.name, it.shape) for it in case.inputs]}: {fault}"] * bool(fault)
    assert not faults, "\n".join(faults)
    assert count > 1000
    if not open_sizes and opset != 13:
        assert refused <= REFUSED
