"""Writes `onnx_types.txt`: for each op and opset, the types that both ONNX allows and ONNX Runtime computes on a CPU.

Run with `onnx` and `onnxruntime` installed: `python proto/generate_onnx.py`.
"""

from pathlib import Path
from typing import Any

import onnx
from onnxruntime.capi import _pybind_state as runtime

OPSETS = range(13, 22)
KERNELS = [kernel for kernel in runtime.get_all_opkernel_def() if kernel.provider == "CPUExecutionProvider"]
NAMES = {"float16": "half", **{name: name for name in ("float", "double", "bfloat16", "bool", "string")}}
NAMES |= {f"{sign}int{bits}": f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)}


def types(op: str, opset: int) -> list[str]:
    """Those of the op's first input, or of the values that `Where` chooses from."""
    schema: Any = onnx.defs.get_schema(op, opset)  # The stubs lack some of its attributes.
    data = schema.inputs[op == "Where"]
    kernels = [it for it in KERNELS if it.op_name == op and it.domain == ""]
    kernels = [it for it in kernels if it.version_range[0] <= schema.since_version <= it.version_range[1]]
    computed = {name for kernel in kernels for name in kernel.type_constraints.get(data.type_str, data.types)}
    if not kernels and (schema.has_function or schema.has_context_dependent_function):
        computed = {"tensor(float)"}
    if "tensor(float)" in computed:  # The runtime puts casts around such a kernel by itself.
        computed.add("tensor(float16)")
    return [ours for theirs, ours in NAMES.items() if f"tensor({theirs})" in computed & set(data.types)]


def main() -> None:
    lines = []
    for op in sorted({schema.name for schema in onnx.defs.get_all_schemas() if schema.domain == ""}):
        earlier: list[str] = []
        for opset in OPSETS:
            if onnx.defs.has(op, opset) and onnx.defs.get_schema(op, opset).inputs and types(op, opset) != earlier:
                earlier = types(op, opset)
                lines.append(" ".join([op, str(opset), *earlier]))
    (Path(__file__).parent / "onnx_types.txt").write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
