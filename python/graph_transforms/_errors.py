"""Exceptions and warnings."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Iterable

from ._wording import with_arguments


class Error(Exception):
    """The base of this package's exceptions."""

    __module__ = "graph_transforms"


class UsageError(Error, ValueError):
    """An argument, transform string or node name is wrong."""

    __module__ = "graph_transforms"


class FileError(Error, OSError):
    """A file cannot be read, understood or written."""

    __module__ = "graph_transforms"


class GraphError(Error):
    """The graph is malformed."""

    __module__ = "graph_transforms"


class TransformError(Error):
    """A transform cannot do what it was asked to."""

    __module__ = "graph_transforms"


class RunError(Error):
    """The interpreter cannot run the graph."""

    __module__ = "graph_transforms"


class VerificationError(Error):
    """A transform changed the graph's results, or they could not be compared."""

    __module__ = "graph_transforms"


class GraphWarning(UserWarning):
    """Something about a graph that the user should act on."""

    __module__ = "graph_transforms"


def warn(messages: Iterable[str]) -> None:
    """Issues each message as a warning about the line that called into this package."""
    level, frame = 1, sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("graph_transforms."):
        level, frame = level + 1, frame.f_back
    for message in messages:
        warnings.warn(with_arguments(message), GraphWarning, stacklevel=level)
