"""Holds the ONNX exporter against tf2onnx: the time to convert, and the time that ONNX Runtime takes for each result.

    python benches/onnx_export.py [GRAPH.pb INPUT=1,224,224,3 OUTPUT]...

Without arguments it generates FaceNet and ResNet-50. Needs TensorFlow, tf2onnx and ONNX Runtime.
"""

from __future__ import annotations

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from run import CLEAN_UP, HERE, PROGRAMS, Bench


def runner(path: Path, sizes: list[int]) -> Callable[[], object]:
    # Imported late: a child's peak memory starts at its parent's.
    import numpy as np
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    (fed,) = session.get_inputs()
    feeds = {fed.name: np.ones(sizes, fed.type.removeprefix("tensor(").removesuffix(")").replace("float", "float32"))}
    return lambda: session.run(None, feeds)


def seconds_per_run(job: Callable[[], object]) -> float:
    start, runs = time.process_time(), 0
    while time.process_time() - start < 0.3:
        job()
        runs += 1
    return (time.process_time() - start) / runs


def counts(path: Path) -> str:
    """The nodes, and the transposes among them."""
    import onnx

    graphs = [onnx.load(path).graph]
    ops: list[str] = []
    for graph in graphs:
        ops += [node.op_type for node in graph.node]
        graphs += [attribute.g for node in graph.node for attribute in node.attribute if attribute.HasField("g")]
    return f"{len(ops)} ({ops.count('Transpose')})"


def converted(bench: Bench, model: Path, shaped_input: str, output: str, transforms: str) -> tuple[str, Path, Path]:
    """The cells on converting, and both results. tf2onnx is given the graph that we have cleaned."""
    name = shaped_input.partition("=")[0]
    ours, theirs, cleaned = (
        bench.folder / f"{model.parent.name}_{model.stem}{end}" for end in (".onnx", "_peer.onnx", "_cleaned.pb")
    )
    read = [PROGRAMS / "transform_graph", f"--in_graph={model}", f"--inputs={name}", f"--outputs={output}"]
    read += [f"--input_shape={shaped_input}", f"--transforms={transforms}"]
    for path in (ours, cleaned):
        bench.once([*read, f"--out_graph={path}"])
    copy, we = bench.medians(["cp", model, bench.out], [*read, f"--out_graph={bench.out}", "--out_format=onnx"])
    names = ["--inputs", f"{name}:0", "--outputs", f"{output}:0"]
    they = bench.once(
        [sys.executable, "-m", "tf2onnx.convert", "--graphdef", cleaned, *names, "--opset", "18", "--output", theirs]
    )
    cells = f"{we.seconds * 1e3:.0f} ms | {we.seconds / copy.seconds:.1f}× | {we.peak_bytes / 1e6:.0f} MB | {they.seconds:.1f} s"
    return cells, ours, theirs


def chosen_models(bench: Bench, words: list[str]) -> list[tuple[Path, str, str, str]]:
    """The file, shaped input, output and transforms of each model that `words` name, or else of our own."""
    models = [(Path(path), fed, output, "optimize_for_inference") for path, fed, output in zip(*[iter(words)] * 3)]
    return models or [
        (bench.model("facenet", 160), "x=1,160,160,3", "y", CLEAN_UP),
        (bench.model("resnet50", 224), "x=1,224,224,3", "y", "optimize_for_inference"),
    ]


def main() -> None:
    subprocess.run(["cargo", "build", "--release", "--quiet", "--bins"], cwd=HERE.parent, check=True)
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Path(folder), 7)
        models = chosen_models(bench, sys.argv[1:])
        results = [converted(bench, *model) for model in models]
        print("| Model | Export | Against `cp` | Peak memory | tf2onnx | Nodes | tf2onnx's | Runs in | tf2onnx's |")
        print("|---|--:|--:|--:|--:|--:|--:|--:|--:|")
        for (model, fed, _, _), (cells, *paths) in zip(models, results):
            jobs = [runner(path, [int(size) for size in fed.partition("=")[2].split(",")]) for path in paths]
            we, they = map(min, zip(*[[seconds_per_run(job) for job in jobs] for _ in range(9)]))
            nodes = " | ".join(map(counts, paths))
            print(f"| {model.stem} | {cells} | {nodes} | {we * 1e3:.2f} ms | {they * 1e3:.2f} ms |", flush=True)


if __name__ == "__main__":
    main()
