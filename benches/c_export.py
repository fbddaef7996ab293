"""Holds the exported C against ONNX Runtime on one thread, and against the most that the core can multiply.

    python benches/c_export.py [GRAPH.pb INPUT=1,224,224,3 OUTPUT]...

Without arguments it generates FaceNet and ResNet-50. Needs gcc and ONNX Runtime.
"""

from __future__ import annotations

import math
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from onnx_export import chosen_models, runner, seconds_per_run
from run import HERE, PROGRAMS, Bench

COMPILER = ["gcc", "-O3", "-march=native", "-ffp-contract=fast"]
ROUNDS = 7
# Prints the floating-point operations a second of multiply-adds that wait for nothing.
PEAK = """
#include <stdio.h>
#include <time.h>
typedef float vec __attribute__((vector_size(__BIGGEST_ALIGNMENT__)));
int main(void) {
    volatile vec outside = {0};
    vec sums[12], factor = outside;
    for (int at = 0; at < 12; at++) sums[at] = outside;
    clock_t start = clock();
    for (int pass = 0; pass < 20000000; pass++) {
        for (int at = 0; at < 12; at++) sums[at] = sums[at] * factor + factor;
    }
    for (int at = 0; at < 12; at++) outside = sums[at];
    printf("%g", 20e6 * 12 * 2 * (sizeof(vec) / sizeof(float)) * CLOCKS_PER_SEC / (clock() - start));
}
"""
# Prints the seconds of a run on ones.
TIMER = """
#include "model.h"
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
int main(void) {
    model_weights *weights = malloc(sizeof *weights);
    model_arena *arena = malloc(sizeof *arena);
    %(input_type)s *input = malloc(%(input_count)s * sizeof *input);
    void *output = malloc(%(output_count)s * sizeof(double));
    long runs = 0;
    if (fread(weights, sizeof *weights, 1, fopen("model.weights", "rb")) != 1) return 1;
    for (long at = 0; at < %(input_count)s; at++) input[at] = 1;
    if (model_run(weights, arena, input, output)) return 1;
    clock_t start = clock();
    for (; clock() - start < 0.3 * CLOCKS_PER_SEC; runs++) model_run(weights, arena, input, output);
    printf("%%g", (double)(clock() - start) / CLOCKS_PER_SEC / runs);
}
"""


def built(folder: Path, name: str, main: str, *objects: str) -> Path:
    (folder / f"{name}.c").write_text(main)
    subprocess.run([*COMPILER, f"{name}.c", *objects, "-lm", "-o", name], cwd=folder, check=True)
    return folder / name


def printed(program: Path) -> float:
    return float(subprocess.check_output([program], cwd=program.parent))


def operations(source: str) -> int:
    """Two for each multiply-add of the products and convolutions. A layer in a loop counts once."""
    factors = {"GROUPS", "ROWS", "COLUMNS", "TAPS", "DEPTH", "LINES", "LINE_TAPS", "OUTPUT_WIDTH"}
    total = 0
    for name, sizes in re.findall(r"void ((?:product|convolution|depthwise)_\d+)\(.*\n +enum {([^}]*)}", source):
        each = math.prod(int(size) for key, size in re.findall(r"(\w+) = (\d+)", sizes) if key in factors)
        total += 2 * each * source.count(f"    {name}(")
    return total


def measured(bench: Bench, peak: Path, model: Path, shaped_input: str, output: str, transforms: str) -> str:
    folder, (name, _, sizes) = bench.folder, shaped_input.partition("=")
    read = [PROGRAMS / "transform_graph", f"--in_graph={model}", f"--inputs={name}", f"--outputs={output}"]
    for file in ("model.c", "model.onnx"):
        bench.once(
            [*read, f"--input_shape={shaped_input}", f"--transforms={transforms}", f"--out_graph={folder / file}"]
        )
    start = time.perf_counter()
    subprocess.run([*COMPILER, "-c", "model.c"], cwd=folder, check=True)
    compiling = time.perf_counter() - start

    header = (folder / "model.h").read_text()
    input_count, output_count = re.findall(r"_COUNT (\d+)", header)
    (input_type,) = re.findall(r"const (\w+) \*in_", header)
    (arena,) = re.findall(r"char bytes\[(\d+)\]", header)
    blanks = {"input_type": input_type, "input_count": input_count, "output_count": output_count}
    timer = built(folder, "timer", TIMER % blanks, "model.o")
    peer = runner(folder / "model.onnx", [int(size) for size in sizes.split(",")])
    ours, theirs, peaks = zip(*[(printed(timer), seconds_per_run(peer), printed(peak)) for _ in range(ROUNDS)])
    we, they = min(ours), min(theirs)
    rate = operations((folder / "model.c").read_text()) / we
    times = f"{we * 1e3:.3g} ms | {they * 1e3:.3g} ms | {we / they:.2f}"
    share = f"{rate / max(peaks):.0%} of {max(peaks) / 1e9:.0f}"
    return f"| {model.stem} | {times} | {rate / 1e9:.0f} | {share} | {int(arena) / 1e3:,.0f} kB | {compiling:.1f} s |"


def main() -> None:
    subprocess.run(["cargo", "build", "--release", "--quiet", "--bins"], cwd=HERE.parent, check=True)
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Path(folder), 1)
        models = chosen_models(bench, sys.argv[1:])
        peak = built(bench.folder, "peak", PEAK)
        print("| Model | C | ONNX Runtime | Ratio | GFLOPS | Share of the peak | Arena | Compiling |")
        print("|---|--:|--:|--:|--:|--:|--:|--:|")
        for model in models:
            print(measured(bench, peak, *model), flush=True)


if __name__ == "__main__":
    main()
