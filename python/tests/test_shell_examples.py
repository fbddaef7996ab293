"""Runs the manual's shell examples, each page in order in a folder of its own, as a reader would."""

import os
import re
import shutil
import subprocess
import sysconfig
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
# A comment before a block says why it cannot run here.
BLOCK = re.compile(r"^(<!-- Not run by the tests: .+ -->\n)?```(sh|console)\n((?s:.*?))^```", re.MULTILINE)
# The README runs the program from source, which would take a second build.
PRELUDE = 'set -e -o pipefail\ncargo() { test "$1 $2 $3 $4" = "run -q --release --" && transform_graph "${@:5}"; }\n'


def examples(page):
    return [(kind, text) for reason, kind, text in BLOCK.findall(page.read_text(encoding="utf-8")) if not reason]


def split_console(text):
    command, shown = re.fullmatch(r"\$ ((?:.*\\\n)*.*\n)((?s:.*))", text).groups()
    return command, shown


def without_measures(text):
    """Times and rounding errors differ between machines."""
    return re.sub(r" +[\d.]+ ms|\d(\.\d+)?e-\d+", "#", text).strip()


PAGES = [page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if examples(page)]


@pytest.mark.skipif(os.name == "nt", reason="the examples are for a POSIX shell")
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_shell_examples_run_and_print_what_is_shown(page, tmp_path):
    shutil.copytree(ROOT / "testdata", tmp_path / "testdata")
    environment = os.environ | {"HOME": str(tmp_path)}
    environment["PATH"] = sysconfig.get_path("scripts") + os.pathsep + environment["PATH"]
    for kind, text in examples(page):
        command, shown = split_console(text) if kind == "console" else (text, None)
        done = subprocess.run(
            ["bash", "-c", PRELUDE + command],
            cwd=tmp_path,
            env=environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=300,
            check=False,
        )
        assert done.returncode == 0, command + done.stdout
        if shown is not None:
            assert without_measures(done.stdout) == without_measures(shown)


def test_no_example_hides_under_another_name():
    pages = [ROOT / "README.md", *ROOT.glob("docs/*.md")]
    kinds = {
        kind for page in pages for kind in re.findall(r"^```(\w+)", page.read_text(encoding="utf-8"), re.MULTILINE)
    }
    assert kinds <= {"sh", "console", "text", "python", "pycon", "rust", "c", "toml", "diff"}
