"""Running a model as an x86 CPU without VNNI would, on any CPU.

Such a CPU sums two neighbouring products of codes in 16 bits. Few pairs of weights can overflow
that, so beside each layer go a few float operators that work out only those pairs, and add to its
output what saturation takes away.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import onnx

from workbench.formats.integer import INT8, UINT8
from workbench.graph.builder import Builder
from workbench.graph.graph import Array, Graph, Node
from workbench.graph.layer import Layer
from workbench.lowering.emitter import emit
from workbench.plan.numbers import Numbers
from workbench.runtime.session import Session
from workbench.targets.x86 import LIMIT, unsigned_zero

#: Of each output channel's pairs, the worst this many are emulated, and this many at a time.
_MOST_PAIRS = 256
_AT_A_TIME = 16

_PROBE = """
<ir_version: 8, opset_import: ["": 17]>
probe (uint8[16, 64] codes, int8[64, 16] weights) => (int32[16, 16] sums) {
    sums = MatMulInteger(codes, weights)
}"""


@cache
def cpu_saturates() -> bool:
    """Tell whether this machine's integer kernels saturate, by giving one the largest codes."""
    codes = np.full((16, 64), UINT8.largest, UINT8.dtype)
    weights = np.full((64, 16), INT8.largest, INT8.dtype)
    session = Session(onnx.parser.parse_model(_PROBE).SerializeToString())
    sums = session({"codes": codes, "weights": weights})["sums"]
    return bool(np.any(sums != codes.astype(int) @ weights))


@dataclass(frozen=True)
class Pairs:
    """A layer's pairs of weights that can overflow, as `[2, output, slot]`. Spare slots hold 0."""

    codes: Array
    #: Which input each weight multiplies: its channel times the kernel's size, plus its tap.
    columns: Array
    count: int
    #: The largest sum that one of them can reach.
    largest: float


def risky_pairs(numbers: Numbers, layer: Layer, largest_inputs: Array) -> Pairs | None:
    """Return the pairs that can overflow under inputs of up to these codes, if there are any."""
    blocks = layer.blocks(numbers.codes(layer.weight_edge))
    groups, _, inputs, taps = blocks.shape
    even = inputs * taps // 2 * 2
    codes = layer.columns(blocks)[..., :even]
    columns = layer.columns(np.arange(groups * inputs * taps).reshape(groups, 1, inputs, taps))
    columns = np.broadcast_to(columns[..., :even], codes.shape)
    products = codes * largest_inputs[columns[:, :1] // taps]
    first, second = products[..., 0::2], products[..., 1::2]
    reach = np.where(first * second > 0, np.abs(first + second), 0).reshape(layer.outputs, -1)
    risky = reach > LIMIT
    if not risky.any():
        return None
    slots = min(int(risky.sum(axis=1).max()), _MOST_PAIRS)
    worst = np.argpartition(-reach, slots - 1, axis=1)[:, :slots]

    def picked(values: Array) -> Array:
        rows = values.reshape(layer.outputs, -1)
        return np.stack([np.take_along_axis(rows, 2 * worst + side, 1) for side in (0, 1)])

    live = np.take_along_axis(risky, worst, 1)
    return Pairs(picked(codes) * live, picked(columns), int(risky.sum()), float(reach.max()))


def saturating(numbers: Numbers, pairs: Mapping[str, Pairs]) -> Graph:
    """Return a plan's graph in which these layers saturate. Run it without optimizations."""
    graph, lowered = numbers.plan.graph, emit(numbers).graph
    build = _Saturating(lowered, "emulated")
    for node in lowered.nodes:
        if node.name in pairs and (layer := Layer.of(graph, graph.by_name[node.name])):
            build.saturate(node, layer, numbers, pairs[node.name])
        else:
            build.append(node)
    return build.finish()


class _Saturating(Builder):
    def saturate(self, node: Node, layer: Layer, numbers: Numbers, pairs: Pairs) -> None:
        self.scope, total = node.scope, self.names.fresh("unsaturated")
        self.append(replace(node, outputs=(total,)))
        grid, axis = numbers.input_grid(layer), layer.feature_axis
        assert grid is not None
        spatial = (1,) * (-1 - axis)
        inputs = self.add("Round", self.add("Div", self._columns(node, layer), grid.step))
        inputs = self.add("Add", inputs, np.float32(unsigned_zero(grid)))
        steps = np.resize(numbers.grid(layer.weight_edge).step, layer.outputs) * grid.step

        for start in range(0, pairs.codes.shape[2], _AT_A_TIME):
            part = np.s_[..., start : start + _AT_A_TIME]
            products = [
                self.add(
                    "Mul",
                    self.add("Gather", inputs, columns, axis=axis),
                    codes.astype(np.float32).reshape(codes.shape + spatial),
                )
                for codes, columns in zip(pairs.codes[part], pairs.columns[part], strict=True)
            ]
            exact = self.add("Add", *products)
            kept = self.add("Clip", exact, np.float32(-LIMIT - 1), np.float32(LIMIT))
            lost = self.add("ReduceSum", self.add("Sub", kept, exact), np.array([axis]), keepdims=0)
            total = self.add("Add", total, self.add("Mul", lost, steps.reshape(-1, *spatial)))
        self.add("Identity", total, output=node.output)

    def _columns(self, node: Node, layer: Layer) -> str:
        """Return what each weight of a row multiplies, by a Conv that only copies its windows."""
        if node.op != "Conv":
            return node.inputs[0]
        kernel = layer.weight.shape[2:]
        copies = np.eye(int(np.prod(kernel)), dtype=np.float32).reshape(-1, 1, *kernel)
        geometry = {name: node.attribute(name) for name in node.attributes if name != "group"}
        weight = np.concatenate([copies] * layer.inputs)
        return self.add("Conv", node.inputs[0], weight, group=layer.inputs, **geometry)
