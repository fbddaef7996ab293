"""Rules that are written in Python."""

from __future__ import annotations

import contextvars
import math
import threading
import traceback
from collections.abc import Callable
from typing import Any

import numpy as np
import pytest
from written import FEEDS, assert_close, ops_of, placeholder, recorded_graph, result, text_node, with_branch

import graph_transforms as gt
from graph_transforms import ops

X = placeholder("x", 2, 2)
ERFC = gt.Graph.of(ops.Erfc(X, name="y"))
EXPAND_ERFC = gt.Rule(lambda x: ops.Erfc(x), lambda x: 1 - ops.Erf(x), name="expand_erfc")


@pytest.mark.parametrize("dtype", ["half", "float", "double"])
def test_a_rule_keeps_names_types_and_results(dtype: str) -> None:
    graph = gt.Graph.of(ops.Erfc(placeholder("x", 3, dtype=dtype), name="y")).transform(EXPAND_ERFC)
    assert (ops_of(graph), graph.outputs, graph["y"].dtype) == (["Erf", "Sub"], ["y"], dtype)
    assert np.allclose(result(graph, x=[0, 1, -1]), list(map(math.erfc, [0, 1, -1])), atol=1e-3)
    assert (graph.steps[0].name, graph.steps[0].notes) == ("expand_erfc", ["rewrote 1 match"])


def test_a_rule_stands_among_named_transforms(facenet: gt.Graph, clean_up: list[str]) -> None:
    @gt.rule(lambda x, w, padding: ops.Conv2D(x, w, strides=[1, 1, 1, 1], padding=padding))
    def conv_to_matmul(x: gt.Tensor, w: gt.Tensor) -> gt.Tensor | None:
        return x @ w[0, 0] if w.shape[:3] == [1, 1, x.shape[3]] else None

    before = facenet.transform(clean_up)
    after = facenet.transform([*clean_up, conv_to_matmul, "fold_constants"], verify=True)
    assert [step.name for step in after.steps][1:] == ["optimize_for_inference", "conv_to_matmul", "fold_constants"]
    pointwise = [node for node in before if node.op == "Conv2D" and before[node.inputs[1]].shape[:2] == [1, 1]]
    assert ops_of(after).count("BatchMatMulV2") == len(pointwise) > 0
    assert "the rule gave None" in after.steps[2].kept[0]


def test_verify_names_the_rule_at_fault() -> None:
    @gt.rule(lambda x: ops.Erf(x))
    def nearly_erf(x: gt.Tensor) -> gt.Tensor:
        return ops.Tanh(x)

    with pytest.raises(gt.VerificationError, match=r"^nearly_erf \(step 3\) changed"):
        ERFC.transform([EXPAND_ERFC, "fold_constants", nearly_erf, "fold_constants"], verify=True)


def test_a_constant_in_a_branch_stays_in_it() -> None:
    graph = with_branch().transform(gt.Rule(lambda x: ops.Erfc(x), lambda: [7, 7]))
    assert [result(graph, x=[1, 2], flag=flag).tolist() for flag in (True, False)] == [[7, 7], [-1, -2]]


@pytest.mark.parametrize("name", ["loops_v1", "loops_v2", "conds_v1", "conds_v2", "calls_v2"])
def test_a_rule_works_in_functions_branches_and_loops(name: str) -> None:
    graph = recorded_graph(name)
    rewritten = graph.transform(
        gt.Rule(lambda a, b: a * b, lambda a, b: ops.Neg(-a * b) + -ops.ZerosLike(a), once=True)
    )
    changed = graph.compare(rewritten).differences
    assert changed and (name.endswith("v1") or any(it.function for it in changed))
    assert graph.verify(gt.load(rewritten.to_bytes()), gt.VerifyOptions(feeds=FEEDS))


def test_control_edges_stay() -> None:
    text = ERFC.to_bytes(as_text=True).decode() + text_node("first", "Vendor") + text_node("z", "Erfc", "x", "^first")
    graph = gt.load((text + text_node("last", "NoOp", "^z", attrs="")).encode(), outputs="last")
    rewritten = graph.transform(EXPAND_ERFC)
    assert (rewritten.node("z").op, rewritten.node("z").controls, rewritten.node("last").controls) == (
        "Sub",
        ["first"],
        ["z"],
    )
    unordered = graph.transform(gt.Rule(lambda x: ops.Erfc(x), lambda x: ops.Neg(ops.Op("Vendor")(x), T="float")))
    assert unordered.node("z").op == "Erfc" and "control edges" in unordered.steps[0].kept[0]


def count_matches(pattern: Callable[..., gt.Tensor], tensor: gt.Tensor) -> int:
    found = []
    gt.Graph.of(tensor).transform(gt.Rule(pattern, lambda **captures: found.append(captures)))
    return len(found)


@pytest.mark.parametrize(
    ("pattern", "fitting", "other"),
    [
        (lambda x: x * 0.1, 0.1 * X, X * 0.11),
        (lambda x: x + 1, ops.Add(1, X), X + [1, 1]),
        (lambda x: x - 1, X - 1, 1 - X),
        (lambda x: x - x, X - X, X - abs(X)),
        (lambda a, b: a @ b, ops.MatMul(X, X), ops.MatMul(X, X, transpose_b=True)),
        (lambda x: ops.LeakyRelu(x, alpha=0.2), ops.LeakyRelu(X), ops.LeakyRelu(X, alpha=0.3)),
        (lambda x: ops.Sum(x, 1), ops.Sum(X, ops.constant(1, "int64")), ops.Sum(X, 1, keep_dims=True)),
        (lambda x: -ops.Unpack(x).output(1), -ops.Unpack(X, num=2).output(1), -ops.Unpack(X, num=2)),
        (
            lambda x, a: ops.LeakyRelu(ops.LeakyRelu(x, alpha=a), alpha=a),
            ops.LeakyRelu(ops.LeakyRelu(X, alpha=0.5), alpha=0.5),
            ops.LeakyRelu(ops.LeakyRelu(X), alpha=0.5),
        ),
    ],
)
def test_what_a_pattern_fits(pattern: Callable[..., gt.Tensor], fitting: gt.Tensor, other: gt.Tensor) -> None:
    assert (count_matches(pattern, fitting), count_matches(pattern, other)) == (1, 0)


def test_a_match_does_not_look_through_an_input() -> None:
    graph = gt.Graph.of(ops.Neg(ops.Neg(X, name="inner"), name="y"))
    rule = gt.Rule(lambda x: ops.Neg(-x), lambda x: x)
    assert ops_of(graph.transform(rule)) == ["Identity"]
    assert not graph.transform(rule, inputs="inner").steps[0].changed


def test_the_replacement_gets_attributes_values_and_named_nodes() -> None:
    @gt.rule(lambda x, c, alpha: ops.LeakyRelu((x * c).named("scaled"), alpha=alpha, name="root"))
    def as_maximum(c: gt.Tensor, alpha: float, scaled: gt.Tensor, root: gt.Tensor) -> gt.Tensor | None:
        assert (alpha, scaled.op, root.name, root.attrs["alpha"]) == (0.3, "Mul", "y", 0.3)
        return None if c.value is None else ops.Maximum(scaled, scaled * alpha)

    graph = gt.Graph.of(ops.LeakyRelu(2 * X, alpha=0.3, name="y"))
    assert graph.transform(as_maximum, verify=True).node("y").op == "Maximum"
    vague = graph.transform(gt.Rule(lambda x: ops.LeakyRelu(x), lambda x: x))
    assert "has alpha=0.3, which the pattern does not mention" in vague.steps[0].kept[0]


def test_each_output_that_is_used_needs_a_value() -> None:
    first, second = ops.Unpack(X, num=2, name="rows").outputs
    graph = gt.Graph.of(first - second, second)
    assert "Unpack" not in ops_of(
        graph.transform(gt.Rule(lambda x: ops.Unpack(x), lambda x: (x[0], x[1])), verify=True)
    )
    for partial in (lambda x: x[0], lambda x: ops.TopKV2(x[0], 2)):
        assert "another of its outputs" in graph.transform(gt.Rule(lambda x: ops.Unpack(x), partial)).steps[0].kept[0]


@pytest.mark.parametrize("replacement", [lambda x: ops.Erfc(x), lambda x: ops.Erfc(x) + ops.Erfc(x), lambda y: y * 2])
def test_a_rule_that_matches_its_own_result_is_stopped_or_applied_once(replacement: Callable[..., Any]) -> None:
    def pattern(x: gt.Tensor) -> gt.Tensor:
        return ops.Erfc(x, name="y")

    with pytest.raises(gt.TransformError, match="rule for Erfc: at `y`, the rule keeps matching its own result"):
        ERFC.transform(gt.Rule(pattern, replacement))
    assert ERFC.transform(gt.Rule(pattern, replacement, once=True)).steps[0].notes == ["rewrote 1 match"]


def test_a_rule_may_lead_to_itself_and_may_read_what_it_replaces() -> None:
    lower = gt.Rule(lambda x, n: x**n, lambda x, n: x if n.value == 1 else x * x ** (n.value - 1))
    assert "Pow" not in ops_of(gt.Graph.of(X**5).transform(lower, verify=True))
    halved = ERFC.transform(gt.Rule(lambda x: ops.Erfc(x, name="y"), lambda y: y / 2, once=True))
    assert_close(result(halved, x=np.zeros((2, 2))), np.full((2, 2), 0.5))


@pytest.mark.parametrize("error", [ZeroDivisionError("mine"), KeyboardInterrupt()])
def test_an_exception_comes_out_as_itself_and_changes_nothing(error: BaseException) -> None:
    graph = gt.Graph.of(ops.Erfc(ops.Erfc(X)))
    before = graph.to_bytes()

    def fails_the_second_time(x: gt.Tensor) -> gt.Tensor:
        if x.name != "x":
            raise error
        return -x

    with pytest.raises(type(error)) as caught:
        graph.transform(gt.Rule(lambda x: ops.Erfc(x), fails_the_second_time))
    assert caught.value is error and traceback.extract_tb(error.__traceback__)[-1].name == "fails_the_second_time"
    assert graph.to_bytes() == before


def test_a_rule_runs_on_the_calling_thread_and_may_use_the_package() -> None:
    setting, seen = contextvars.ContextVar[int]("setting"), []
    setting.set(5)

    def look() -> None:
        seen.append((threading.current_thread(), setting.get(), ops_of(ERFC.transform(EXPAND_ERFC))))

    ERFC.transform(gt.Rule(lambda x: ops.Erfc(x), look))
    assert seen == [(threading.current_thread(), 5, ["Erf", "Sub"])]


@pytest.mark.parametrize(
    ("replacement", "message"),
    [
        (lambda x: x.cast("half"), r"at `y`: the rule gives half\[2,2\] in place of float\[2,2\]"),
        (lambda x: x[0], r"gives float\[2\] in place of"),
        (lambda x: x + ERFC["y"], "reads `y`, which is no part of this match"),
        (lambda x: x + placeholder("other"), "cannot add a placeholder"),
        (lambda x: (x, x), "Erfc has no output 1"),
        (lambda: ops.Erfc, "expected a tensor"),
    ],
)
def test_a_wrong_replacement_is_refused(replacement: Callable[..., Any], message: str) -> None:
    with pytest.raises((gt.Error, TypeError), match=message):
        ERFC.transform(gt.Rule(lambda x: ops.Erfc(x), replacement))


@pytest.mark.parametrize(
    ("pattern", "message"),
    [
        (lambda x: x, "must end in an op"),
        (lambda x: 1, "must give a Tensor"),
        (lambda z: -z, "takes `x`, but the pattern has only: z"),
        (lambda x, z: -z, "takes `x`"),
        (lambda x: ops.Neg(x, name="x"), "`x` stands for two things"),
        (lambda x: x + ERFC["x"], "cannot hold a graph's tensor"),
        (lambda *x: x, "by name"),
    ],
)
def test_a_wrong_pattern_is_refused_at_once(pattern: Callable[..., Any], message: str) -> None:
    with pytest.raises((gt.UsageError, TypeError), match=message):
        gt.Rule(pattern, lambda x: x)
