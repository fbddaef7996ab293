"""TensorFlow's recorded answers in `testdata/ops`, as graphs of one op that an exporter can be given."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np
from google.protobuf import empty_pb2, unknown_fields
from google.protobuf.internal.encoder import _VarintBytes as varint

import graph_transforms as gt

FOLDER = Path(__file__).resolve().parents[2] / "testdata/ops"
# By TensorFlow's number. Quantized types are the integers that store them.
DTYPES = {1: "f4", 2: "f8", 3: "i4", 4: "u1", 5: "i2", 6: "i1", 7: "O", 8: "c8", 9: "i8", 10: "?", 11: "i1", 12: "u1"}
DTYPES |= {13: "i4", 15: "i2", 16: "u2", 17: "u2", 18: "c16", 19: "f2", 22: "u4", 23: "u8"}
USUAL_ERRORS = {"float16": 1e-2, "float32": 1e-4, "float64": 1e-6, "complex64": 1e-4, "complex128": 1e-6}
Exported = TypeVar("Exported")


def fields(message, number):
    """The payloads of one field of an encoded message."""
    found = unknown_fields.UnknownFieldSet(empty_pb2.Empty.FromString(message))
    return [field.data for field in found if field.field_number == number]


def encoded(number, payload):
    if isinstance(payload, int):
        return varint(number << 3) + varint(payload % 2**64)
    payload = payload.encode() if isinstance(payload, str) else payload
    return varint(number << 3 | 2) + varint(len(payload)) + payload


def node(name, op, inputs, attrs):
    entries = (encoded(5, encoded(1, key) + encoded(2, value)) for key, value in attrs.items())
    return encoded(1, b"".join([encoded(1, name), encoded(2, op), *(encoded(3, it) for it in inputs), *entries]))


def array(proto):
    """None for a type that NumPy lacks."""
    dtype = DTYPES.get(fields(proto, 1)[0])
    shape = [sum(fields(dim, 1)) for shape in fields(proto, 2) for dim in fields(shape, 2)]
    if dtype == "O":
        return np.array([word.decode(errors="replace") for word in fields(proto, 8)], object).reshape(shape)
    return dtype and np.frombuffer(b"".join(fields(proto, 4)), dtype).reshape(shape)


def paired(values):
    """Exporters take and give complex numbers as pairs along one more axis."""
    return np.stack([values.real, values.imag], -1) if values.dtype.kind == "c" else values


@dataclass
class Case:
    name: str
    op: str
    attrs: dict
    protos: list
    inputs: list
    outputs: list
    tolerance: float

    def graph(self, fed, open_sizes=False, scope=""):
        """Input `i` is the node `{scope}in{i}`: a placeholder if `i` is in `fed`, and otherwise a constant."""
        nodes = []
        for index, (proto, value) in enumerate(zip(self.protos, self.inputs)):
            dtype = encoded(6, fields(proto, 1)[0])
            # The length of a list of sizes is the rank of a result.
            is_open = open_sizes and not (index > 0 and value.dtype.kind == "i")
            shape = encoded(7, b"".join(encoded(2, encoded(1, -1 if is_open else size)) for size in value.shape))
            source = ("Placeholder", {"shape": shape}) if index in fed else ("Const", {"value": encoded(8, proto)})
            nodes.append(node(f"{scope}in{index}", source[0], [], {"dtype": dtype, **source[1]}))
        inputs = [f"{scope}in{index}" for index in range(len(self.inputs))]
        nodes.append(node(f"{scope}out", self.op, inputs, self.attrs))
        return b"".join(nodes) + encoded(4, encoded(1, 1000))

    def feeds(self, fed):
        return {f"in{index}": paired(self.inputs[index]) for index in fed}

    @property
    def output_names(self):
        return [f"out:{index}" if index else "out" for index in range(len(self.outputs))]

    def exported(
        self, export: Callable[[gt.Graph], Exported], open_sizes: bool = False
    ) -> tuple[Exported | None, list[int]]:
        """What `export` gives, and the inputs that are fed: as many as it takes. None and none if it refuses the op."""
        fed = list(range(len(self.inputs)))
        while fed:
            try:
                graph = gt.load(self.graph(fed, open_sizes), inputs=list(self.feeds(fed)), outputs=self.output_names)
                return export(graph), fed
            except gt.GraphError as refusal:
                assert re.search(r"node `\w+` \(\w+\)", str(refusal)), self.name
                named = re.search(r"input (\d+) must be a constant", str(refusal))
                fed.remove(int(named[1]) if named and int(named[1]) in fed else fed[-1])
        return None, fed

    def difference(self, results):
        """What is wrong with these results, if anything."""
        for got, wanted in zip(results, self.outputs):
            tolerance, wanted = max(self.tolerance, USUAL_ERRORS.get(wanted.dtype.name, 0)), paired(wanted)
            if (got.dtype, got.shape) != (wanted.dtype, wanted.shape):
                return f"{got.dtype}{got.shape}, not {wanted.dtype}{wanted.shape}"
            wrong = got != wanted
            if wanted.dtype.kind == "f":
                sizes = np.abs(wanted[np.isfinite(wanted) & (wanted != 0)]).astype(float)
                typical = np.median(sizes) if sizes.size else 1
                wrong = ~np.isclose(got.astype(float), wanted.astype(float), tolerance, tolerance * typical, True)
            if wrong.any():
                return f"{got[wrong][:4]}, not {wanted[wrong][:4]}"
        return None


def cases():
    """Those that TensorFlow computes, on inputs and to outputs that NumPy can hold."""
    for path in sorted(FOLDER.glob("*.pb")):
        for number, stored in enumerate(fields(path.read_bytes(), 1)):
            attrs = {fields(entry, 1)[0].decode(): b"".join(fields(entry, 2)) for entry in fields(stored, 5)}
            protos, results = (fields(b"".join(fields(attrs.pop(key, b""), 1)), 8) for key in ("_inputs", "_outputs"))
            tolerance = np.uint32(sum(fields(attrs.pop("_tolerance", b""), 4))).view(np.float32)
            inputs, outputs, op = list(map(array, protos)), list(map(array, results)), fields(stored, 2)[0].decode()
            if inputs and outputs and all(value is not None for value in inputs + outputs):
                yield Case(f"{op} ({path.stem} {number})", op, attrs, protos, inputs, outputs, float(tolerance))
