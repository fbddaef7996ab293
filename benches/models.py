"""The benchmark's graphs, with seeded weights: `models.py NAME SIZE PATH` writes one. Each reads `x` and gives `y`."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Sequence
from typing import NamedTuple

from graphdef import BOOL, FLOAT, INT32, Writer, count, counts, flag, real, shape, text


class Image(NamedTuple):
    name: str
    channels: int


class Layer(NamedTuple):
    width: int
    rows: int = 1
    columns: int = 1
    stride: int = 1
    padding: str = "SAME"


class Net:
    """Layers of a convolutional net. With a training flag, each batch norm is a pair of conds, as in TF-Slim."""

    def __init__(self, out: Writer, training: str | None) -> None:
        self.out, self.training = out, training

    def conv(self, x: Image, layer: Layer, bias: bool) -> Image:
        sizes = [layer.rows, layer.columns, x.channels, layer.width]
        bound = round(math.sqrt(4 / math.prod(sizes[:3])), 2)
        strides = counts(1, layer.stride, layer.stride, 1)
        kernel = self.out.weights(sizes, -bound, bound)
        y = self.out.op("Conv2D", x.name, kernel, strides=strides, padding=text(layer.padding))
        if bias:
            y = self.out.op("BiasAdd", y, self.out.weights([layer.width], -0.1, 0.1))
        return Image(y, layer.width)

    def pivots(self, training: str) -> tuple[str, str]:
        switch = self.out.node("Switch", training, training, T=BOOL)
        return self.out.node("Identity", training, T=BOOL), self.out.node("Identity", f"{switch}:1", T=BOOL)

    def norm(self, x: Image) -> Image:
        out = self.out
        ranges = [(0.7, 1.3), (-0.1, 0.1), (-0.1, 0.1), (0.7, 1.3)]
        inputs = [x.name, *(out.weights([x.channels], *bounds) for bounds in ranges)]

        def fused(sources: Sequence[str], training: bool) -> str:
            return out.op("FusedBatchNormV3", *sources, U=FLOAT, epsilon=real(1e-3), is_training=flag(training))

        if self.training is None:
            return Image(fused(inputs, False), x.channels)
        predicate, pivot = self.pivots(self.training)
        empty = [out.floats([0], [], f"^{pivot}") for _ in range(2)]
        learning = fused([*(out.op("Switch", it, predicate) + ":1" for it in inputs[:3]), *empty], True)
        serving = fused([out.op("Switch", it, predicate) for it in inputs], False)
        y, *moments = (out.op("Merge", f"{serving}:{it}", f"{learning}:{it}", N=count(2)) for it in range(3))
        predicate, pivot = self.pivots(self.training)
        updates = []
        for average, moment in zip(inputs[3:], moments):
            old, new = (out.op("Switch", it, predicate) + ":1" for it in (average, moment))
            step = out.op("Mul", out.op("Sub", old, new), out.floats([], [0.005], f"^{pivot}"))
            updates.append("^" + out.op("Sub", out.op("Switch", average, predicate) + ":1", step))
        learnt = out.op("Identity", out.op("Switch", y, predicate) + ":1", *updates)
        return Image(out.op("Merge", out.op("Switch", y, predicate), learnt, N=count(2)), x.channels)

    def relu(self, x: Image) -> Image:
        return Image(self.out.op("Relu", x.name), x.channels)

    def tower(self, x: Image, layers: Sequence[Layer | None]) -> Image:
        """`None` stands for a max pool."""
        for layer in layers:
            if layer is None:
                window = {"ksize": counts(1, 3, 3, 1), "strides": counts(1, 2, 2, 1), "padding": text("VALID")}
                x = Image(self.out.op("MaxPool", x.name, **window), x.channels)
            else:
                x = self.relu(self.norm(self.conv(x, layer, bias=self.training is None)))
        return x

    def towers(self, x: Image, *towers: Sequence[Layer | None]) -> Image:
        parts = [self.tower(x, layers) for layers in towers]
        joined = self.out.op("ConcatV2", *(it.name for it in parts), self.out.ints([], 3), N=count(len(parts)))
        return Image(joined, sum(it.channels for it in parts))

    def add(self, x: Image, other: str) -> Image:
        return self.relu(Image(self.out.op("AddV2", x.name, other), x.channels))

    def pooled(self, x: Image) -> Image:
        return Image(self.out.op("Mean", x.name, self.out.ints([2], 1, 2), keep_dims=flag(True)), x.channels)


def facenet(out: Writer, side: int) -> str:
    """Inception-ResNet-v1 under `flag`."""
    net = Net(out, out.named("flag", "Placeholder", dtype=BOOL))
    x = Image(out.named("x", "Placeholder", dtype=FLOAT, shape=shape(-1, side, side, 3)), 3)

    def valid(width: int, stride: int) -> Layer:
        return Layer(width, 3, 3, stride, "VALID")

    def residuals(x: Image, times: int, *towers: Sequence[Layer]) -> Image:
        for _ in range(times):
            update = net.conv(net.towers(x, *towers), Layer(x.channels), bias=True)
            x = net.add(x, out.op("Mul", out.floats([], [0.15]), update.name))
        return x

    x = net.tower(x, [valid(32, 2), valid(32, 1), Layer(64, 3, 3), None, Layer(80), valid(192, 1), valid(256, 2)])
    x = residuals(x, 5, *([Layer(32), *[Layer(32, 3, 3)] * depth] for depth in range(3)))
    x = net.towers(x, [valid(384, 2)], [Layer(192), Layer(192, 3, 3), valid(256, 2)], [None])
    x = residuals(x, 10, [Layer(128)], [Layer(128), Layer(128, 1, 7), Layer(128, 7, 1)])
    halving = [[Layer(256), valid(384, 2)], [Layer(256), valid(256, 2)], [Layer(256), Layer(256, 3, 3), valid(256, 2)]]
    x = net.towers(x, *halving, [None])
    x = residuals(x, 6, [Layer(192)], [Layer(192), Layer(192, 1, 3), Layer(192, 3, 1)])
    return net.norm(net.conv(net.pooled(x), Layer(512), bias=False)).name


def resnet50(out: Writer, side: int) -> str:
    net = Net(out, None)
    x = Image(out.named("x", "Placeholder", dtype=FLOAT, shape=shape(-1, side, side, 3)), 3)
    x = net.tower(x, [Layer(64, 7, 7, 2), None])
    for width, blocks in [(64, 3), (128, 4), (256, 6), (512, 3)]:
        for block in range(blocks):
            stride = 2 if block == 0 and width > 64 else 1
            narrow = net.tower(x, [Layer(width, stride=stride), Layer(width, 3, 3)])
            if block == 0:
                x = net.norm(net.conv(x, Layer(4 * width, stride=stride), bias=True))
            x = net.add(x, net.norm(net.conv(narrow, Layer(4 * width), bias=True)).name)
    return net.pooled(x).name


def minilm(out: Writer, layers: int) -> str:
    """BERT at the sizes of MiniLM, which has 6 layers, on token ids of any length."""
    width, heads, hidden, words = 384, 12, 1536, 30522
    ids = out.named("x", "Placeholder", dtype=INT32, shape=shape(-1, -1))

    def reshaped(x: str, *last: int) -> str:
        leading = out.node("Shape", ids, T=INT32)
        sizes = out.node("ConcatV2", leading, out.ints([len(last)], *last), out.ints([], 0), T=INT32, N=count(2))
        return out.op("Reshape", x, sizes)

    def linear(x: str, rows: int, columns: int) -> str:
        product = out.op(
            "MatMul", out.op("Reshape", x, out.ints([2], -1, rows)), out.weights([rows, columns], -0.1, 0.1)
        )
        return out.op("BiasAdd", reshaped(product, columns), out.weights([columns], -0.1, 0.1))

    def norm(x: str) -> str:
        centred = out.op("Sub", x, out.op("Mean", x, out.ints([], 2), keep_dims=flag(True)))
        variance = out.op("Mean", out.op("Square", centred), out.ints([], 2), keep_dims=flag(True))
        standard = out.op("Mul", centred, out.op("Rsqrt", out.op("AddV2", variance, out.floats([], [1e-12]))))
        return out.op("AddV2", out.op("Mul", standard, out.weights([width], 0.7, 1.3)), out.weights([width], -0.1, 0.1))

    def swapped(x: str) -> str:
        return out.op("Transpose", x, out.ints([4], 0, 2, 1, 3))

    def attention(x: str) -> str:
        queries, keys, values = (swapped(reshaped(linear(x, width, width), heads, width // heads)) for _ in range(3))
        scores = out.op("BatchMatMulV2", queries, keys, adj_y=flag(True))
        shares = out.op("Softmax", out.op("Mul", scores, out.floats([], [(width // heads) ** -0.5])))
        return linear(swapped(out.op("BatchMatMulV2", shares, values)), width, width)

    def gelu(x: str) -> str:
        error = out.op("Erf", out.op("Mul", x, out.floats([], [0.5**0.5])))
        return out.op("Mul", out.op("Mul", x, out.floats([], [0.5])), out.op("AddV2", error, out.floats([], [1])))

    table = out.weights([words, width], -1, 1)
    x = norm(out.node("GatherV2", table, ids, out.ints([], 0), Tparams=FLOAT, Tindices=INT32, Taxis=INT32))
    for _ in range(layers):
        x = norm(out.op("AddV2", x, attention(x)))
        x = norm(out.op("AddV2", x, linear(gelu(linear(x, width, hidden)), hidden, width)))
    return x


def dense(out: Writer, width: int) -> str:
    """90 square matrices: 1.5 GB at a width of 2048."""
    x = out.named("x", "Placeholder", dtype=FLOAT, shape=shape(1, width))
    for _ in range(90):
        x = out.op("Relu", out.op("MatMul", x, out.weights([width, width], -0.1, 0.1)))
    return x


def weightless(build: Callable[[Writer, str, int], str]) -> Callable[[Writer, int], str]:
    def with_inputs(out: Writer, nodes: int) -> str:
        out.named("flag", "Placeholder", dtype=BOOL)
        return build(out, out.named("x", "Placeholder", dtype=FLOAT), nodes)

    return with_inputs


def chain(out: Writer, x: str, nodes: int) -> str:
    for _ in range(nodes // 2):
        x = out.op("Tanh", out.op("Identity", x))
    return x


def fan_out(out: Writer, x: str, nodes: int) -> str:
    leaves = [chain(out, x, 2) for _ in range(nodes // 2)]
    return out.op("AddN", *leaves, N=count(len(leaves)))


def many_conds(out: Writer, x: str, nodes: int) -> str:
    for _ in range(nodes // 4):
        switch = out.op("Switch", x, "flag")
        x = out.op("Merge", out.op("Tanh", switch), out.op("Neg", f"{switch}:1"), N=count(2))
    return x


def nested_conds(out: Writer, x: str, nodes: int) -> str:
    switches = []
    for _ in range(nodes // 3):
        switches.append(out.op("Switch", x, "flag"))
        x = out.op("Tanh", switches[-1])
    for switch in reversed(switches):
        x = out.op("Merge", x, f"{switch}:1", N=count(2))
    return x


SHAPES = {build.__name__: weightless(build) for build in (chain, fan_out, many_conds, nested_conds)}
MODELS: dict[str, Callable[[Writer, int], str]] = {
    build.__name__: build for build in (facenet, resnet50, minilm, dense)
} | SHAPES

if __name__ == "__main__":
    name, size, path = sys.argv[1:]
    with open(path, "wb") as file:
        writer = Writer(file)
        writer.named("y", "Identity", MODELS[name](writer, int(size)), T=FLOAT)
