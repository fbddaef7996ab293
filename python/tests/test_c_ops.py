"""The compiled C must give TensorFlow's recorded answers, with and without vector types."""

import ctypes
import dataclasses
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
import recorded
from test_onnx_ops import is_left_to_the_runtime

import graph_transforms as gt

STRICT = ["cc", "-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror"]
VARIANTS = {"plain": ["-DMODEL_PLAIN"], "vectors": [], "native": ["-march=native"]}
# So many cases are one model, since a compiler is slow to start.
BATCH = 200
# Unlike an ONNX runtime, C does with a NaN in these what TensorFlow does.
FOLLOW_NAN = {"Max", "Min", "ArgMax", "ArgMin", "MaxPool"}


def compiled(folder, *flags):
    """Builds `model.c`. Gives a function from the inputs, and arrays like the outputs, to the status and outputs."""
    library = folder / f"model{len(list(folder.glob('*.so')))}.so"
    subprocess.run([*STRICT, *flags, "-shared", "-fPIC", "model.c", "-lm", "-o", library], cwd=folder, check=True)
    arena_bytes = int(re.search(r"unsigned char bytes\[(\d+)\]", (folder / "model.h").read_text())[1])
    weights = np.fromfile(folder / "model.weights", np.uint8)

    def run(inputs, like):
        arena, outputs = np.full(arena_bytes + 8, 0xFF, np.uint8), [np.ones_like(it, order="C") for it in like]
        arrays = [weights, arena, *(np.array(it, order="C") for it in inputs), *outputs]
        return ctypes.CDLL(str(library)).model_run(*(ctypes.c_void_p(it.ctypes.data) for it in arrays)), outputs

    return run


@dataclasses.dataclass
class Batch:
    folder: Path
    cases: list
    inputs: list


@pytest.fixture(scope="module")
def batches(tmp_path_factory):
    trial = tmp_path_factory.mktemp("trial") / "model.c"
    cases = [case for case in recorded.cases() if case.op in FOLLOW_NAN or not is_left_to_the_runtime(case)]
    taken = [(case, fed) for case in cases if (fed := case.exported(lambda graph: graph.save(trial))[1])]
    assert len(taken) > 1000
    found = []
    for start in range(0, len(taken), BATCH):
        graph, feeds, outputs = b"", {}, []
        for number, (case, fed) in enumerate(taken[start : start + BATCH]):
            scope = f"case{number}/"
            graph += case.graph(fed, scope=scope)
            feeds |= {scope + name: value for name, value in case.feeds(fed).items()}
            outputs += [scope + name for name in case.output_names]
        folder = tmp_path_factory.mktemp("batch")
        gt.load(graph, inputs=list(feeds), outputs=outputs).save(folder / "model.c")
        found.append(Batch(folder, [case for case, _ in taken[start : start + BATCH]], list(feeds.values())))
    return found


@pytest.mark.parametrize("variant", VARIANTS)
def test_recorded_cases(batches, variant):
    faults = []
    for batch in batches:
        like = [recorded.paired(output) for case in batch.cases for output in case.outputs]
        status, results = compiled(batch.folder, *VARIANTS[variant])(batch.inputs, like)
        assert status == 0, f"{batch.cases[0].name} to {batch.cases[-1].name}"
        for case in batch.cases:
            own, results = results[: len(case.outputs)], results[len(case.outputs) :]
            if fault := case.difference(own):
                faults.append(f"{case.name} on {[(it.dtype.name, it.shape) for it in case.inputs]}: {fault}")
    assert not faults, "\n".join(faults)
