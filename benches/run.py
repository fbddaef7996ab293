"""Builds the programs, generates models, and prints one table of medians from interleaved runs. Needs Linux or macOS.

Run it with a Python that has TensorFlow to include the original tool and Grappler.
"""

from __future__ import annotations

import argparse
import importlib.util
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from models import SHAPES

HERE = Path(__file__).resolve().parent
PROGRAMS = Path(os.environ.get("CARGO_TARGET_DIR", HERE.parent / "target")) / "release"
HAS_TENSORFLOW = importlib.util.find_spec("tensorflow") is not None
FREEZE = "freeze_inputs(name=flag, value=false)"
CLEAN_UP = f"{FREEZE} optimize_for_inference"
# What the transforms that need arguments get in the runs at scale.
ARGUMENTS = {
    "freeze_inputs": "name=flag, value=false",
    "freeze_requantization_ranges": f"min_max_log_file={os.devnull}, ignore_errors=true",
    "remove_attribute": "attribute_name=T",
    "remove_nodes": "op=Identity, op=Switch",
    "rename_attribute": "old_attribute_name=T, new_attribute_name=U",
    "rename_node": "old_node_name=x, new_node_name=input",
    "rename_op": "old_op_name=Tanh, new_op_name=Sin",
    "set_device": "device=/cpu:0",
    "set_input_shape": "name=x, shape=2",
}

Command = Sequence[object]
Row = tuple[str, ...]


class Measured(NamedTuple):
    seconds: float
    peak_bytes: float
    # The time that the program reports for its last step or call, and the nodes left by that.
    inner_seconds: float
    nodes: float


class Bench:
    def __init__(self, folder: Path, rounds: int) -> None:
        self.folder, self.rounds, self.out = folder, rounds, folder / "out.pb"

    def model(self, name: str, size: int) -> Path:
        """Written by another process: a child's peak memory starts at its parent's."""
        path = self.folder / f"{name}_{size}.pb"
        if not path.exists():
            subprocess.run([sys.executable, HERE / "models.py", name, str(size), path], check=True)
        return path

    def ours(self, model: Path, transforms: str, *flags: str) -> Command:
        files = [f"--in_graph={model}", f"--out_graph={self.out}"]
        return [PROGRAMS / "transform_graph", *files, "--inputs=x", "--outputs=y", f"--transforms={transforms}", *flags]

    def once(self, command: Command) -> Measured:
        self.out.unlink(missing_ok=True)
        with tempfile.TemporaryFile("w+") as log:
            start = time.perf_counter()
            child = subprocess.Popen([str(word) for word in command], stdout=log, stderr=log)
            _, status, usage = os.wait4(child.pid, 0)
            seconds = time.perf_counter() - start
            child.returncode = status
            log.seek(0)
            printed = log.read()
        if status:
            sys.exit(f"{command} failed:\n{printed[-2000:]}")
        inner = [float(it) / 1e3 for it in re.findall(r"([\d.]+) ms\b", printed)] or [0]
        nodes = [int(it) for it in re.findall(r"(?:->|leaves) +(\d+) nodes", printed)] or [0]
        return Measured(seconds, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024), inner[-1], nodes[-1])

    def medians(self, *commands: Command, rounds: int | None = None) -> list[Measured]:
        runs = [[self.once(command) for command in commands] for _ in range(rounds or self.rounds)]
        return [Measured(*map(statistics.median, zip(*same))) for same in zip(*runs)]


def row(work: str, tool: str, found: Measured, remark: str = "") -> Row:
    nodes = f"{found.nodes:,.0f}" if found.nodes else ""
    return work, tool, f"{found.seconds * 1e3:,.1f} ms", f"{found.peak_bytes / 1e6:,.0f} MB", nodes, remark


def clean_ups(bench: Bench) -> Iterator[Row]:
    for name, side, transforms in [("facenet", 160, CLEAN_UP), ("resnet50", 224, "optimize_for_inference")]:
        model = bench.model(name, side)
        size = model.stat().st_size
        work = f"{name}, {size / 1e6:.0f} MB"
        commands = ["cp", model, bench.out], bench.ours(model, transforms), bench.ours(model, "remove_device")
        copy, full, untouched = bench.medians(*commands, rounds=3 * bench.rounds)
        yield row(work, "`cp`", copy)
        for tool, found in [("full clean-up", full), ("`remove_device`", untouched)]:
            memory = f"30 MB + {(found.peak_bytes - 30e6) / size:.2f}× the file"
            yield row(work, tool, found, f"{found.seconds / copy.seconds:.2f}× `cp`; {memory}")
        for tool in ["original", "grappler"] * HAS_TENSORFLOW:
            peer = [sys.executable, HERE / "peers.py", tool, model, bench.out]
            we, they = bench.medians(bench.ours(model, transforms), peer, rounds=3)
            ratios = f"{they.seconds / we.seconds:.0f}× ours; its call alone {they.inner_seconds / we.seconds:.0f}×"
            yield row(work, tool, they, ratios)


def verification(bench: Bench) -> Iterator[Row]:
    model = bench.model("facenet", 160)
    bench.once(bench.ours(model, CLEAN_UP))
    cleaned = bench.out.rename(bench.folder / "cleaned.pb")
    peers = [[sys.executable, HERE / "peers.py", "verify", model, cleaned]] * HAS_TENSORFLOW
    we, *others = bench.medians(bench.ours(model, CLEAN_UP, "--verify"), *peers, rounds=3)
    yield row("facenet", "clean-up with `--verify`", we)
    for they in others:
        yield row("facenet", "TensorFlow runs both graphs", they, f"{they.seconds / we.seconds:.1f}× ours")


def threads(bench: Bench) -> Iterator[Row]:
    model = bench.model("resnet50", 224)
    for transform in ("quantize_weights", "round_weights"):
        one, two = bench.medians(*(bench.ours(model, transform, f"--threads={count}") for count in (1, 2)))
        times = f"{one.inner_seconds * 1e3:.0f} ms on 1 thread, {two.inner_seconds * 1e3:.0f} ms on 2"
        yield row("resnet50", f"`{transform}`", two, f"itself {times}: {one.inner_seconds / two.inner_seconds:.2f}×")


def summaries(bench: Bench) -> Iterator[Row]:
    tiny, huge = bench.model("dense", 2), bench.model("dense", 2048)
    commands = [[PROGRAMS / "summarize_graph", f"--in_graph={model}"] for model in (tiny, huge)]
    small, large = bench.medians(*commands, rounds=3 * bench.rounds)
    remark = f"{large.seconds / small.seconds:.2f}× the same graph with tiny weights"
    yield row(f"90 dense layers, {huge.stat().st_size / 1e9:.1f} GB", "`summarize_graph`", large, remark)
    huge.unlink()


def growth(bench: Bench, shape: str, transforms: str, rounds: int) -> tuple[float, Measured]:
    commands = [bench.ours(bench.model(shape, nodes), transforms) for nodes in (100_000, 1_000_000)]
    small, large = bench.medians(*commands, rounds=rounds)
    return large.seconds / small.seconds, large


def growth_row(bench: Bench, shape: str, tool: str, transforms: str) -> Row:
    ratio, large = growth(bench, shape, transforms, 3)
    remark = f"{ratio:.1f}× the time of 100,000; {large.peak_bytes / 1e6:,.0f} bytes a node"
    return row(f"{shape}, 1,000,000 nodes", tool, large, remark)


def scale(bench: Bench) -> Iterator[Row]:
    return (growth_row(bench, shape, "full clean-up", CLEAN_UP) for shape in SHAPES)


def every_transform(bench: Bench) -> Iterator[Row]:
    """One run of each finds the transform that grows most, and that one is then measured anew."""
    listing = subprocess.check_output([PROGRAMS / "transform_graph", "--list_transforms"], text=True)
    steps = {name: f"{name}({ARGUMENTS.get(name, '')})" for name in re.findall(r"^(\w+)$", listing, re.MULTILINE)}
    for shape in SHAPES:
        ratios = {name: growth(bench, shape, step, 1)[0] for name, step in steps.items()}
        worst = max(ratios, key=ratios.__getitem__)
        yield growth_row(bench, shape, f"worst of {len(steps)}: `{worst}`", steps[worst])


PARTS = {part.__name__: part for part in (clean_ups, verification, threads, summaries, scale, every_transform)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS), help="the parts to run")
    parser.add_argument("--rounds", type=int, default=7, help="runs of each quick command")
    args = parser.parse_args()
    subprocess.run(["cargo", "build", "--release", "--quiet", "--bins"], cwd=HERE.parent, check=True)
    print("| Model | Run | Time | Peak memory | Nodes left | Ratio |\n|---|---|--:|--:|--:|---|")
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Path(folder), args.rounds)
        for name in args.only:
            for cells in PARTS[name](bench):
                print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
