"""Random nests of conds and loops give in ONNX Runtime what the interpreter gives for the graph."""

import random

import numpy as np
import pytest
from test_onnx_ops import session

import graph_transforms as gt


class Nest:
    """Writes a TensorFlow 1 graph. Each value is a float matrix of two columns, and loops add rows to some."""

    def __init__(self, seed):
        self.dice, self.lines = random.Random(seed), ["versions { producer: 1000 }"]
        shape = "shape { dim { size: -1 } dim { size: 2 } }"
        self.x = self.add("Placeholder", name="x", dtype="type: DT_FLOAT", shape=shape)

    def add(self, op, *inputs, name=None, **attrs):
        name = name or f"n{len(self.lines)}"
        words = [f"input: '{it}'" for it in inputs] + [
            f"attr {{ key: '{k}' value {{ {v} }} }}" for k, v in attrs.items()
        ]
        self.lines.append(f"node {{ name: '{name}' op: '{op}' {' '.join(words)} }}")
        return name

    def typed(self, op, *inputs, dtype="DT_FLOAT", **attrs):
        return self.add(op, *inputs, T=f"type: {dtype}", **attrs)

    def constant(self, beside, number, dtype="DT_FLOAT"):
        value = (
            f"tensor {{ dtype: {dtype} tensor_shape {{}} {'float' if dtype == 'DT_FLOAT' else 'int'}_val: {number} }}"
        )
        return self.add("Const", f"^{beside}", dtype=f"type: {dtype}", value=value)

    def total(self, x):
        axis = self.constant(x, 0, "DT_INT32")
        return self.typed("Sum", self.typed("Sum", x, axis), axis)

    def value(self, x, depth):
        if depth == 0:
            return self.typed("Sin", self.typed("AddV2", x, self.constant(x, self.dice.uniform(-2, 2))))
        first, second = self.dice.choices([self.cond, self.loop, self.value], k=2)
        return second(first(x, depth - 1), depth - 1)

    def cond(self, x, depth):
        switch = self.typed("Switch", x, self.typed("Greater", self.total(x), self.constant(x, 0)))
        branches = [self.value(self.typed("Identity", f"{switch}:{side}"), depth) for side in (0, 1)]
        return self.typed("Identity", self.typed("Merge", *branches, N="i: 2"))

    def loop(self, x, depth):
        frame, variables = f"frame{len(self.lines)}", {"DT_INT32": self.constant(x, 0, "DT_INT32"), "DT_FLOAT": x}
        merges = {}
        for dtype, first in variables.items():
            entered = self.typed("Enter", first, dtype=dtype, frame_name=f"s: '{frame}'")
            merges[dtype] = self.typed("Merge", entered, f"{frame}/{dtype}", dtype=dtype, N="i: 2")
        count, state = merges.values()
        goes_on = self.typed("Less", count, self.constant(count, self.dice.randint(0, 3), "DT_INT32"), dtype="DT_INT32")
        if self.dice.random() < 0.4:
            goes_on = self.add("LogicalAnd", goes_on, self.typed("Less", self.total(state), self.constant(count, 1)))
        goes_on = self.add("LoopCond", goes_on)
        switches = {dtype: self.typed("Switch", merge, goes_on, dtype=dtype) for dtype, merge in merges.items()}
        count, state = (self.typed("Identity", f"{switch}:1", dtype=dtype) for dtype, switch in switches.items())
        state = self.value(state, depth)
        if self.dice.random() < 0.3:
            axis = self.constant(count, 0, "DT_INT32")
            state = self.typed("ConcatV2", state, self.typed("Max", state, axis, keep_dims="b: true"), axis, N="i: 2")
        count = self.typed("AddV2", count, self.constant(count, 1, "DT_INT32"), dtype="DT_INT32")
        for dtype, result in zip(variables, (count, state)):
            self.typed("NextIteration", result, dtype=dtype, name=f"{frame}/{dtype}")
        return self.typed("Exit", switches["DT_FLOAT"])


@pytest.mark.parametrize("seed", range(40))
def test_a_random_nest(seed):
    nest = Nest(seed)
    nest.typed("Identity", nest.value(nest.x, 1 + seed % 3), name="y")
    graph = gt.load("\n".join(nest.lines).encode(), inputs="x", outputs="y")
    opened = session((graph.transform() if seed % 2 else graph).to_onnx(verify=True))
    for rows in (1, 3, 4):
        feeds = {"x": np.random.default_rng(rows).uniform(-2, 2, (rows, 2)).astype(np.float32)}
        np.testing.assert_allclose(opened.run(["y"], feeds)[0], graph.run(feeds)["y"], atol=1e-4)
