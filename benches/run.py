"""Builds the programs, generates models, and prints tables of medians from interleaved runs.

Needs Linux or macOS. Run it with a Python that has TensorFlow to include the original tool and Grappler.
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
NETS = [("facenet", 160, CLEAN_UP), ("resnet50", 224, "optimize_for_inference")]
GROWTH_COLUMNS = "100,000 nodes", "1,000,000 nodes", "Growth", "Peak memory"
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


def shown(number: float) -> float:
    """To three digits. Ratios are taken of these, so that a reader can check them."""
    return float(f"{number:.3g}")


def time_cell(seconds: float) -> str:
    return f"{shown(seconds):g} s" if shown(seconds) >= 1 else f"{shown(seconds * 1e3):g} ms"


def ratio_cell(seconds: float, against: float) -> str:
    ratio = shown(seconds) / shown(against)
    return f"{ratio:.0f}×" if ratio >= 20 else f"{ratio:.1f}×"


def memory_cell(found: Measured) -> str:
    return f"{found.peak_bytes / 1e6:,.0f} MB"


def clean_ups(bench: Bench) -> Iterator[Row]:
    """How close to a copy is a clean-up?"""
    yield "Model", "Run", "Time", "Against `cp`", "Peak memory"
    for name, side, transforms in NETS:
        model = bench.model(name, side)
        commands = ["cp", model, bench.out], bench.ours(model, "remove_device"), bench.ours(model, transforms)
        measured = bench.medians(*commands, rounds=3 * bench.rounds)
        for run, found in zip(["`cp`", "`remove_device`", "full clean-up"], measured):
            cells = time_cell(found.seconds), ratio_cell(found.seconds, measured[0].seconds), memory_cell(found)
            yield f"{name}, {model.stat().st_size / 1e6:.0f} MB", run, *cells


def peers(bench: Bench) -> Iterator[Row]:
    """How do TensorFlow's tools compare?"""
    yield "Model", "Tool", "Time", "Against ours", "Its call alone", "Peak memory", "Nodes left"
    for name, side, transforms in NETS:
        model, tools = bench.model(name, side), ["original", "grappler"] * HAS_TENSORFLOW
        theirs = [[sys.executable, HERE / "peers.py", tool, model, bench.out] for tool in tools]
        measured = bench.medians(bench.ours(model, transforms), *theirs, rounds=3)
        for tool, found in zip(["ours", *tools], measured):
            times = time_cell(found.seconds), ratio_cell(found.seconds, measured[0].seconds)
            call = "" if tool == "ours" else time_cell(found.inner_seconds)
            yield name, tool, *times, call, memory_cell(found), f"{found.nodes:,.0f}"


def verification(bench: Bench) -> Iterator[Row]:
    """What does `--verify` cost?"""
    yield "Model", "Run", "Time", "Against ours", "Peak memory"
    for name, size, transforms in [NETS[0], ("minilm", 6, "optimize_for_inference")]:
        model = bench.model(name, size)
        bench.once(bench.ours(model, transforms))
        cleaned = bench.out.rename(bench.folder / "cleaned.pb")
        theirs = [[sys.executable, HERE / "peers.py", "verify", model, cleaned]] * HAS_TENSORFLOW
        measured = bench.medians(bench.ours(model, transforms, "--verify"), *theirs, rounds=3)
        for run, found in zip(["clean-up with `--verify`", "TensorFlow runs each graph once"], measured):
            yield (
                name,
                run,
                time_cell(found.seconds),
                ratio_cell(found.seconds, measured[0].seconds),
                memory_cell(found),
            )


def threads(bench: Bench) -> Iterator[Row]:
    """Does a second thread help with ResNet-50's weights?"""
    yield "Transform", "One thread", "Two threads", "Speed-up"
    model = bench.model("resnet50", 224)
    for transform in ("quantize_weights", "round_weights", "compress_weights(type=int8)"):
        commands = (bench.ours(model, transform, f"--threads={count}") for count in (1, 2))
        one, two = (found.inner_seconds for found in bench.medians(*commands))
        yield f"`{transform}`", time_cell(one), time_cell(two), ratio_cell(one, two)


def summaries(bench: Bench) -> Iterator[Row]:
    """How long do a summary and a picture take?"""
    yield "Model", "Run", "Time", "Peak memory"
    tiny, huge, facenet = bench.model("dense", 2), bench.model("dense", 2048), bench.model("facenet", 160)
    runs: list[tuple[str, str, Command]] = [
        ("90 dense layers, tiny weights", "summary", [f"--in_graph={tiny}"]),
        (f"90 dense layers, {huge.stat().st_size / 1e9:.1f} GB", "summary", [f"--in_graph={huge}"]),
        ("facenet", "summary and `--draw`", [f"--in_graph={facenet}", f"--draw={bench.folder / 'graph.svg'}"]),
    ]
    commands = ([PROGRAMS / "summarize_graph", *options] for _, _, options in runs)
    for (model, run, _), found in zip(runs, bench.medians(*commands, rounds=3 * bench.rounds)):
        yield model, run, time_cell(found.seconds), memory_cell(found)
    huge.unlink()


def growth(bench: Bench, shape: str, transforms: str, rounds: int) -> list[Measured]:
    commands = [bench.ours(bench.model(shape, nodes), transforms) for nodes in (100_000, 1_000_000)]
    return bench.medians(*commands, rounds=rounds)


def growth_cells(bench: Bench, shape: str, transforms: str) -> Row:
    small, large = growth(bench, shape, transforms, 3)
    return (
        time_cell(small.seconds),
        time_cell(large.seconds),
        ratio_cell(large.seconds, small.seconds),
        memory_cell(large),
    )


def scale(bench: Bench) -> Iterator[Row]:
    """How does the clean-up grow with the graph?"""
    yield "Graph", *GROWTH_COLUMNS
    yield from ((shape, *growth_cells(bench, shape, CLEAN_UP)) for shape in SHAPES)


def every_transform(bench: Bench) -> Iterator[Row]:
    """Which transform grows most?"""
    yield "Graph", "Transform", *GROWTH_COLUMNS
    listing = subprocess.check_output([PROGRAMS / "transform_graph", "--list_transforms"], text=True)
    steps = {name: f"{name}({ARGUMENTS.get(name, '')})" for name in re.findall(r"^(\w+)$", listing, re.MULTILINE)}
    for shape in SHAPES:
        # One run of each finds it, and it is then measured anew.
        pairs = {name: growth(bench, shape, step, 1) for name, step in steps.items()}
        _, worst = max((large.seconds / small.seconds, name) for name, (small, large) in pairs.items())
        yield shape, f"`{worst}`", *growth_cells(bench, shape, steps[worst])


PARTS = {part.__name__: part for part in (clean_ups, peers, verification, threads, summaries, scale, every_transform)}


def print_table(heading: Row, *rows: Row) -> None:
    rule = tuple("--:" if cell[:1].isdigit() and " " not in cell[:-3] else "---" for cell in rows[-1])
    print("".join(f"| {' | '.join(cells)} |\n" for cells in (heading, rule, *rows)), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS), help="the parts to run")
    parser.add_argument("--rounds", type=int, default=7, help="runs of each quick command")
    args = parser.parse_args()
    subprocess.run(["cargo", "build", "--release", "--quiet", "--bins"], cwd=HERE.parent, check=True)
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Path(folder), args.rounds)
        for name in args.only:
            print(f"## {PARTS[name].__doc__}\n")
            print_table(*PARTS[name](bench))


if __name__ == "__main__":
    main()
