"""What has been released keeps working. Only add to this file and to `released.txt`."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path

import pytest

import graph_transforms as gt

SIGNATURES = Path(__file__).with_name("released.txt").read_text(encoding="utf-8").splitlines()


@pytest.mark.parametrize("line", SIGNATURES)
def test_a_released_call_still_means_the_same(line: str) -> None:
    name, _, parameters = line.removesuffix(")").partition("(")
    released = inspect.signature(eval(f"lambda {parameters}: None")).parameters
    item = functools.reduce(getattr, name.split("."), gt)
    today = inspect.signature(item).parameters
    for place, old in enumerate(released.values()):
        assert (today[old.name].kind, today[old.name].default) == (old.kind, old.default)
        assert old.kind == old.KEYWORD_ONLY or list(today).index(old.name) == place
    assert [new for new in today.values() if new.name not in released and new.default is new.empty] == []


def test_released_exceptions_keep_their_bases() -> None:
    errors = [gt.UsageError, gt.FileError, gt.GraphError, gt.TransformError, gt.RunError, gt.VerificationError]
    assert all(issubclass(error, gt.Error) for error in errors)
    assert issubclass(gt.UsageError, ValueError) and issubclass(gt.FileError, OSError)
    assert issubclass(gt.GraphWarning, UserWarning)


def test_released_results_keep_their_attributes(chain: Callable[..., bytes]) -> None:
    graph = gt.load(chain("Neg"), outputs="n0")
    options = gt.VerifyOptions(shapes={"x": [2]})
    results = [
        (gt.Graph, graph, "inputs outputs steps verification __len__ __contains__ __iter__"),
        (gt.Comparison, graph.compare(graph), "differences is_equal to_dict __bool__"),
        (gt.Verification, graph.verify(graph, options), "passed inputs outputs to_dict __bool__"),
        (
            gt.Summary,
            graph.summarize(),
            """path node_count function_count inputs outputs variables largest_tensors const_parameters
            variable_parameters control_edges device_counts op_counts flags command flops problems frozen_on_load
            to_dict _repr_html_""",
        ),
    ]
    for kind, result, attributes in results:
        assert isinstance(result, kind)
        assert [name for name in attributes.split() if not hasattr(result, name)] == []
