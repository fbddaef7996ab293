"""The manual, the docstrings and the stubs tell the truth."""

import doctest
import inspect
import shutil
import subprocess
import sys
from pathlib import Path

import graph_transforms as gt


def test_the_examples_in_the_manual_run(testdata, tmp_path, monkeypatch):
    shutil.copytree(testdata, tmp_path / "testdata")
    monkeypatch.chdir(tmp_path)
    # A fence would count as the last line of an example's output.
    text = (testdata.parent / "docs/python.md").read_text(encoding="utf-8").replace("```", "\n")
    examples = doctest.DocTestParser().get_doctest(text, {}, "python.md", "docs/python.md", 0)
    failed, attempted = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(examples)
    assert attempted and not failed


def test_everything_public_has_a_docstring_and_is_in_the_manual(testdata):
    manual = (testdata.parent / "docs/python.md").read_text(encoding="utf-8")
    methods = {name: member for name, member in inspect.getmembers(gt.Graph) if not name.startswith("_")}
    public = {name: getattr(gt, name) for name in gt.__all__} | methods
    assert [name for name, item in public.items() if not item.__doc__ or f"`{name}" not in manual] == []


def test_the_stubs_match_the_compiled_module(tmp_path):
    assert Path(gt.__file__).with_name("py.typed").exists()
    command = [sys.executable, "-m", "mypy.stubtest", "graph_transforms._native"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
