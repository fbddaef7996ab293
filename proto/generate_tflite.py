"""Writes `tflite_ops.txt`: the ops that TFLite's converter turns into built-in operators.

Its guide, "LiteRT and TensorFlow operator compatibility", lists no ops, because many are folded or spelt in others. So
each op that has recorded cases in `testdata/ops` is given to the converter, with its first input of numbers fed.
Run with TensorFlow 2.21 installed: `python proto/generate_tflite.py`.
"""

import multiprocessing
import tempfile
import textwrap
from collections import defaultdict
from pathlib import Path
from typing import Any

import tensorflow as tf

HERE = Path(__file__).parent
MOST_CASES_TRIED = 10
USUAL_TYPES = [tf.float32, tf.int32, tf.bool, tf.int64, tf.complex64, tf.string]
# These make no graph on their own. The guide's pages on control flow, RNNs and tables name them.
STRUCTURE = """Const Placeholder PlaceholderWithDefault NoOp IdentityN Assert PartitionedCall StatefulPartitionedCall
    If StatelessIf While StatelessWhile RandomUniform RandomStandardNormal Multinomial EmptyTensorList
    TensorListReserve TensorListFromTensor TensorListGetItem TensorListSetItem TensorListPushBack
    TensorListStack TensorListLength TensorListResize TensorListConcatV2 HashTableV2 LookupTableFindV2
    LookupTableImportV2 LookupTableSizeV2"""


def fed_input(case: Any) -> int:
    types = [tensor.dtype for tensor in case.attr["_inputs"].list.tensor]
    return types.index(tf.float32) if tf.float32 in types else 0


def converts(case: Any, path: Path) -> bool:
    graph, fed = tf.compat.v1.GraphDef(versions={"producer": 1000}), fed_input(case)
    for index, tensor in enumerate(case.attr["_inputs"].list.tensor):
        source = graph.node.add(name=f"in{index}", op="Placeholder" if index == fed else "Const")
        source.attr["dtype"].type = tensor.dtype
        if index == fed:
            source.attr["shape"].shape.CopyFrom(tensor.tensor_shape)
        else:
            source.attr["value"].tensor.CopyFrom(tensor)
    attrs = {name: value for name, value in case.attr.items() if not name.startswith("_")}
    graph.node.add(name="out", op=case.op, input=[node.name for node in graph.node], attr=attrs)
    path.write_bytes(graph.SerializeToString())
    converter = tf.compat.v1.lite.TFLiteConverter.from_frozen_graph
    # In a process of its own, since some cases crash the converter.
    trial = multiprocessing.get_context("fork").Process(
        target=lambda: converter(str(path), [f"in{fed}"], ["out"]).convert()
    )
    trial.start()
    trial.join()
    return trial.exitcode == 0


def usual_cases() -> dict[str, list[Any]]:
    """Each op's cases that succeed on a tensor that is not empty, those of the most usual types first."""
    ranked = defaultdict(list)
    for path in sorted((HERE.parent / "testdata/ops").glob("*.pb")):
        for case in tf.compat.v1.GraphDef.FromString(path.read_bytes()).node:
            inputs = case.attr["_inputs"].list.tensor
            if "_outputs" in case.attr and inputs and inputs[fed_input(case)].dtype in USUAL_TYPES:
                fed = inputs[fed_input(case)]
                if all(dim.size > 0 for dim in fed.tensor_shape.dim):
                    ranked[case.op].append((USUAL_TYPES.index(fed.dtype), case))
    return {op: [case for _, case in sorted(cases, key=lambda it: it[0])] for op, cases in ranked.items()}


def main() -> None:
    taken = set(STRUCTURE.split())
    with tempfile.TemporaryDirectory() as folder:
        for op, cases in usual_cases().items():
            if any(converts(case, Path(folder, "case.pb")) for case in cases[:MOST_CASES_TRIED]):
                taken.add(op)
    (HERE / "tflite_ops.txt").write_text(textwrap.fill(" ".join(sorted(taken)), 120) + "\n")


if __name__ == "__main__":
    main()
