"""Makes a TensorFlow graph fit to deploy, without TensorFlow.

`TransformGraph` stands in for TensorFlow 1's function of that name. For anything more, `load` a `Graph`.
"""

from ._compat import TransformGraph
from ._errors import (
    Error,
    FileError,
    GraphError,
    GraphWarning,
    RunError,
    TransformError,
    UsageError,
    VerificationError,
)
from ._graph import Graph, list_transforms, load, set_threads, summarize
from ._native import VERSION as _VERSION
from ._options import VerifyOptions
from ._results import Comparison, Difference, Flag, Flops, Node, OutputCheck, Step, Summary, TensorInfo, Verification

__version__ = _VERSION

__all__ = [
    "Comparison",
    "Difference",
    "Error",
    "FileError",
    "Flag",
    "Flops",
    "Graph",
    "GraphError",
    "GraphWarning",
    "Node",
    "OutputCheck",
    "RunError",
    "Step",
    "Summary",
    "TensorInfo",
    "TransformError",
    "TransformGraph",
    "UsageError",
    "Verification",
    "VerificationError",
    "VerifyOptions",
    "list_transforms",
    "load",
    "set_threads",
    "summarize",
]
