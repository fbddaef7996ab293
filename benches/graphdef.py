"""Writes GraphDefs with nothing but the standard library, so that the benchmark needs no TensorFlow."""

from __future__ import annotations

import array
import math
import random
import struct
from collections.abc import Iterable, Sequence
from typing import BinaryIO

PRODUCER = 1882


def varint(number: int) -> bytes:
    number &= 2**64 - 1
    out = bytearray()
    while number > 127:
        out.append(number & 127 | 128)
        number >>= 7
    return bytes([*out, number])


def integer(field: int, number: int) -> bytes:
    return varint(field << 3) + varint(number)


def message(field: int, payload: bytes) -> bytes:
    return varint(field << 3 | 2) + varint(len(payload)) + payload


def dims(sizes: Iterable[int]) -> bytes:
    return b"".join(message(2, integer(1, size)) for size in sizes)


# Each of these gives an encoded AttrValue.
FLOAT, INT32, BOOL = integer(6, 1), integer(6, 3), integer(6, 10)


def text(value: str) -> bytes:
    return message(2, value.encode())


def count(value: int) -> bytes:
    return integer(3, value)


def real(value: float) -> bytes:
    return b"\x25" + struct.pack("<f", value)


def flag(value: bool) -> bytes:
    return integer(5, value)


def counts(*values: int) -> bytes:
    return message(1, message(3, b"".join(map(varint, values))))


def shape(*sizes: int) -> bytes:
    return message(7, dims(sizes))


class Writer:
    """Appends nodes to a file. Each method returns the new node's name."""

    def __init__(self, file: BinaryIO) -> None:
        self.file = file
        self.nodes = 0
        self.rng = random.Random(0)
        self.pools: dict[tuple[float, float], bytes] = {}
        file.write(message(4, integer(1, PRODUCER)))

    def named(self, name: str, op: str, *inputs: str, **attrs: bytes) -> str:
        fields = [message(1, name.encode()), message(2, op.encode()), *(message(3, it.encode()) for it in inputs)]
        fields += [message(5, message(1, key.encode()) + message(2, value)) for key, value in attrs.items()]
        self.file.write(message(1, b"".join(fields)))
        self.nodes += 1
        return name

    def node(self, op: str, *inputs: str, **attrs: bytes) -> str:
        return self.named(f"net/block_{self.nodes // 100}/{op}_{self.nodes}", op, *inputs, **attrs)

    def op(self, op: str, *inputs: str, **attrs: bytes) -> str:
        return self.node(op, *inputs, T=FLOAT, **attrs)

    def constant(self, dtype: bytes, sizes: Sequence[int], content: bytes, *controls: str) -> str:
        tensor = integer(1, dtype[-1]) + message(2, dims(sizes)) + message(4, content)
        return self.node("Const", *controls, dtype=dtype, value=message(8, tensor))

    def floats(self, sizes: Sequence[int], values: Iterable[float], *controls: str) -> str:
        return self.constant(FLOAT, sizes, array.array("f", values).tobytes(), *controls)

    def ints(self, sizes: Sequence[int], *values: int) -> str:
        return self.constant(INT32, sizes, array.array("i", values).tobytes())

    def weights(self, sizes: Sequence[int], low: float, high: float) -> str:
        """A frozen variable and its read. The values repeat a pool of random ones, from a random start."""
        if (low, high) not in self.pools:
            self.pools[low, high] = array.array("f", (self.rng.uniform(low, high) for _ in range(65521))).tobytes()
        pool, length = self.pools[low, high], 4 * math.prod(sizes)
        start = 4 * self.rng.randrange(len(pool) // 4)
        content = (pool * (length // len(pool) + 2))[start : start + length]
        return self.op("Identity", self.constant(FLOAT, sizes, content))
