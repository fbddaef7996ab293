"""Makes a TensorFlow graph fit to deploy, without TensorFlow.

`TransformGraph` stands in for TensorFlow 1's function of that name. For anything more, `load` a `Graph`.
"""

from . import ops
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
from ._node import Node
from ._options import VerifyOptions
from ._picture import Picture
from ._results import (
    Comparison,
    Difference,
    Flag,
    Flops,
    Gap,
    OutputCheck,
    Readiness,
    Step,
    Summary,
    TensorInfo,
    Verification,
)
from ._rules import Rule, rule
from ._tensor import Tensor

__version__ = _VERSION

__all__ = [
    "Comparison",
    "Difference",
    "Error",
    "FileError",
    "Flag",
    "Flops",
    "Gap",
    "Graph",
    "GraphError",
    "GraphWarning",
    "Node",
    "OutputCheck",
    "Picture",
    "Readiness",
    "Rule",
    "RunError",
    "Step",
    "Summary",
    "Tensor",
    "TensorInfo",
    "TransformError",
    "TransformGraph",
    "UsageError",
    "Verification",
    "VerificationError",
    "VerifyOptions",
    "list_transforms",
    "load",
    "ops",
    "rule",
    "set_threads",
    "summarize",
]
