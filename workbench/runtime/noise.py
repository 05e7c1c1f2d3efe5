"""Giving random operators the same noise in every model, runtime and run.

A seed would not do: a kernel's generator goes on from one run to the next, so the noise would
depend on the order of the feeds, and on the lengths of all the earlier ones. Each operator reads a
fixed table instead, from a start of its own.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from onnx import TensorProto

from workbench.graph.builder import Builder, Operand
from workbench.graph.graph import Array, Graph, Node, attributes
from workbench.samples import Feed

#: The nodes that read the table need this opset.
LEAST_OPSET = 11

_ALWAYS = frozenset({
    "Bernoulli", "Multinomial",
    "RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike",
})  # fmt: skip
#: Primes, so that no tensor's rows line up with the table, and no two operators or feeds start
#: together.
_TABLE, _STRIDE, _SHIFT = 262_139, 104_729, 7_919


def is_random(graph: Graph, node: Node) -> bool:
    if node.op == "Dropout" and node.input(2):
        return graph.constants.get(node.inputs[2], np.array(True)).any().item()
    return node.op in _ALWAYS


def has_noise(graph: Graph) -> bool:
    return any(is_random(graph, node) for node in graph.nodes)


def with_fixed_noise(graph: Graph) -> Graph:
    """Return the graph with its random operators replaced, or itself if it has none."""
    return _FixedNoise(graph).whole(np.int64(0)) if has_noise(graph) else graph


def with_noise_by_feed(graph: Graph, feeds: Sequence[Feed]) -> tuple[Graph, Sequence[Feed]]:
    """Return the same, and feeds that each read another part of the table.

    Ranges from one draw would be too narrow, and from real draws they would differ in each run.
    """
    if not has_noise(graph) or graph.opset < LEAST_OPSET:
        return graph, feeds
    build = _FixedNoise(graph)
    shift = build.tensor(TensorProto.INT64, ())
    build.scopes[""] = replace(graph.scopes[""], inputs=(*graph.inputs, shift))
    return build.whole(shift), _Shifted(feeds, shift)


@dataclass(frozen=True)
class _Shifted(Sequence[Feed]):
    feeds: Sequence[Feed]
    name: str

    def __len__(self) -> int:
        return len(self.feeds)

    def __getitem__(self, index: int) -> Feed:  # type: ignore[override]
        return {**self.feeds[index], self.name: np.array(index * _SHIFT, np.int64)}


@cache
def _table(normal: bool) -> Array:
    random = np.random.default_rng(0)
    return (random.standard_normal if normal else random.random)(_TABLE, np.float32)


class _FixedNoise(Builder):
    def __init__(self, graph: Graph) -> None:
        super().__init__(graph, "noise")
        self._tables = {normal: self.constant(_table(normal)) for normal in (False, True)}

    def whole(self, shift: Operand) -> Graph:
        graph = self.graph
        order = sorted(node.output for node in graph.nodes if is_random(graph, node))
        for node in graph.nodes:
            if is_random(graph, node):
                self.scope = node.scope
                self._start = self.add("Add", shift, np.int64(_STRIDE * order.index(node.output)))
                self._stand_in(node)
            else:
                self.append(node)
        return self.finish().pruned()

    def _stand_in(self, node: Node) -> None:
        x, mask = node.input(0), ""
        dtype = node.attribute("dtype", self.graph.dtype(x) or TensorProto.FLOAT)
        match node.op:
            case "Bernoulli":
                result = self.add("Less", self._draw(self.add("Shape", x)), self._float(x))
            case "Multinomial":
                result, dtype = self._categories(node), node.attribute("dtype", TensorProto.INT32)
            case "Dropout":
                ratio = self._float(node.input(1)) if node.input(1) else np.float32(0.5)
                ratio = self.add("Mul", ratio, self._float(node.inputs[2]))
                mask = self.add("Not", self.add("Less", self._draw(self.add("Shape", x)), ratio))
                kept = self.add("Mul", self._float(x), self._float(mask))
                result = self.add("Div", kept, self.add("Sub", np.float32(1), ratio))
            case _:
                result = self._scaled(node)
        self.append(
            Node(node.name, "Cast", (result,), node.outputs[:1], node.scope, attributes(to=dtype))
        )
        for output in filter(None, node.outputs[1:]):
            self.add("Identity", mask, output=output)

    def _scaled(self, node: Node) -> str:
        shape = (
            self.add("Shape", node.inputs[0]) if node.inputs else np.int64(node.attribute("shape"))
        )
        if normal := "Normal" in node.op:
            offset, scale = node.attribute("mean", 0.0), node.attribute("scale", 1.0)
        else:
            offset = node.attribute("low", 0.0)
            scale = node.attribute("high", 1.0) - offset
        drawn = self.add("Mul", self._draw(shape, normal), np.float32(scale))
        return self.add("Add", drawn, np.float32(offset))

    def _categories(self, node: Node) -> str:
        """Take the first class whose cumulative probability is over a uniform value."""
        shares = self.add("Softmax", self._float(node.inputs[0]), axis=1)
        total = self.add("Reshape", self.add("CumSum", shares, np.int64(1)), np.array([0, 1, -1]))
        batch = self.add("Gather", self.add("Shape", total), np.array([0]))
        shape = self.add("Concat", batch, np.array([node.attribute("sample_size", 1), 1]), axis=0)
        over = self._float(self.add("Greater", total, self._draw(shape)))
        return self.add("ArgMax", over, axis=2, keepdims=0)

    def _draw(self, shape: Operand, normal: bool = False) -> str:
        count = self.add("ReduceProd", shape, keepdims=0)
        places = self.add("Range", np.int64(0), count, np.int64(1))
        places = self.add("Mod", self.add("Add", places, self._start), np.int64(_TABLE))
        return self.add("Reshape", self.add("Gather", self._tables[normal], places), shape)

    def _float(self, tensor: str) -> str:
        return self.add("Cast", tensor, to=TensorProto.FLOAT)
