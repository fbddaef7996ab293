"""The console scripts."""

from __future__ import annotations

import signal
import sys
from collections.abc import Callable

from . import _native


def _run(program: Callable[[list[str]], int]) -> int:
    # Python's handler would only note Ctrl-C until the program returns. Without it, the process ends at once.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    return program(sys.argv)


def transform_graph() -> int:
    return _run(_native.transform_graph)


def summarize_graph() -> int:
    return _run(_native.summarize_graph)


def compare_graphs() -> int:
    return _run(_native.compare_graphs)
