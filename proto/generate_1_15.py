"""Writes `ops_1_15.txt`: each op of TensorFlow 1.15, followed by the names of its attributes.

The wheel is read, not installed. Run with TensorFlow 2.21 installed:

    pip download --python-version 3.7 --platform manylinux2010_x86_64 --only-binary :all: --no-deps tensorflow==1.15.5
    python proto/generate_1_15.py tensorflow-1.15.5-*.whl
"""

import ast
import re
import sys
import zipfile
from pathlib import Path

from tensorflow.core.framework import op_def_pb2

# Each generated module ends by registering its ops from an encoded `OpList`.
OP_LIST = re.compile(r'_InitOpDefLibrary\((b".*")\)')


def attributes_by_op(wheel: zipfile.ZipFile) -> dict[str, list[str]]:
    modules = [name for name in wheel.namelist() if re.search(r"/(python|compiler)/.*gen_\w+\.py$", name)]
    found = {}
    for module in modules:
        if "/contrib/" not in module:
            for literal in OP_LIST.findall(wheel.read(module).decode()):
                for op in op_def_pb2.OpList.FromString(ast.literal_eval(literal)).op:
                    found[op.name] = sorted(attribute.name for attribute in op.attr)
    return found


if __name__ == "__main__":
    with zipfile.ZipFile(sys.argv[1]) as opened:
        lines = [" ".join([op, *attributes]) for op, attributes in sorted(attributes_by_op(opened).items())]
    Path(__file__).with_name("ops_1_15.txt").write_text("\n".join(lines) + "\n")
