"""Small graphs for tests."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

import graph_transforms as gt
from graph_transforms import ops

TESTDATA = Path(__file__).resolve().parents[2] / "testdata"
FEEDS = {"x": [[0.5, -1], [2, 0.25], [1, 3]], "n": 3}
FLOAT = "attr { key: 'T' value { type: DT_FLOAT } }"


def placeholder(name: str, *shape: int | None, dtype: str = "float") -> gt.Tensor:
    return ops.Placeholder(dtype=dtype, shape=shape, name=name)


def text_node(name: str, op: str, *inputs: str, attrs: str = FLOAT) -> str:
    return f"node {{ name: '{name}' op: '{op}' input: {list(inputs)} {attrs} }}\n"


def with_branch() -> gt.Graph:
    """`y` is `Erfc(x)` if `flag`, and else `-x`, in TensorFlow 1's way."""
    text = gt.Graph.of(placeholder("x", 2), placeholder("flag", dtype="bool")).to_bytes(as_text=True).decode()
    text += text_node("switch", "Switch", "x", "flag")
    text += text_node("yes", "Erfc", "switch:1") + text_node("no", "Neg", "switch")
    text += text_node("y", "Merge", "no", "yes", attrs=FLOAT + " attr { key: 'N' value { i: 2 } }")
    return gt.load(text.encode(), outputs="y")


def recorded_graph(name: str) -> gt.Graph:
    """One of TensorFlow's own, with branches, loops or calls. It takes `FEEDS`."""
    return gt.load(TESTDATA / f"interpreter/{name}.pb", outputs="out,out_1")


def ops_of(graph: gt.Graph) -> list[str]:
    return [node.op for node in graph if node.op not in ("Const", "Placeholder")]


def result(graph: gt.Graph, **feeds: Any) -> Any:
    """The value of the only output."""
    (value,) = graph.run(feeds).values()
    return value


def assert_close(got: Any, wanted: Any) -> None:
    assert np.shape(got) == np.shape(wanted)
    np.testing.assert_allclose(got, wanted, rtol=1e-5, atol=1e-6)
