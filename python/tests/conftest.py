import subprocess
import sys
from pathlib import Path

import pytest

import graph_transforms as gt

ROOT = Path(__file__).resolve().parents[2]


@pytest.fixture(scope="session")
def testdata():
    return ROOT / "testdata"


@pytest.fixture(scope="session")
def facenet_path(testdata):
    return testdata / "facenet_small.pb"


@pytest.fixture(scope="session")
def facenet(facenet_path):
    return gt.load(facenet_path, inputs="input", outputs="embeddings")


@pytest.fixture(scope="session")
def clean_up():
    return ["freeze_inputs(name=phase_train, value=false)", "optimize_for_inference"]


@pytest.fixture(scope="session")
def chain():
    """Makes the text of a graph in which `x` passes through some ops. The nodes are `n0`, `n1` and so on."""

    def text(*ops, dtype="DT_FLOAT"):
        nodes = [f"node {{ name: 'x' op: 'Placeholder' attr {{ key: 'dtype' value {{ type: {dtype} }} }} }}"]
        for index, op in enumerate(ops):
            source = f"n{index - 1}" if index else "x"
            attr = f"attr {{ key: 'T' value {{ type: {dtype} }} }}"
            nodes.append(f"node {{ name: 'n{index}' op: '{op}' input: '{source}' {attr} }}")
        return "\n".join(nodes).encode()

    return text


@pytest.fixture
def python(tmp_path):
    """Runs code in a new interpreter, which must succeed and write nothing to stderr. Gives its output."""

    def run(code, *arguments):
        command = [sys.executable, "-c", code, *map(str, arguments)]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300, check=False)
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout

    return run
