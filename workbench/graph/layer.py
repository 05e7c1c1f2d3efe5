"""One way to look at every operator that multiplies its input by a weight.

Each such operator describes its weight in a subclass of `Layer`. Passes know only the base class.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import cast

import numpy as np

from workbench.graph.graph import Array, Edge, Graph, Node
from workbench.memo import cached_property


@dataclass(frozen=True, eq=False)
class Layer(ABC):
    """A node whose second operand is a constant weight.

    Whatever the operator, `blocks` shows that weight as `[group, output, input, kernel]`.
    """

    node: Node
    graph: Graph

    @staticmethod
    def of(graph: Graph, node: Node | None) -> Layer | None:
        """Return the node as a layer, if it is one."""
        if node is None or node.op not in _KINDS:
            return None
        if node not in graph.layers:
            layer = _KINDS[node.op](node, graph)
            weight = graph.constants.get(layer.weight_edge.tensor)
            usable = weight is not None and weight.dtype == np.float32 and weight.size > 0
            graph.layers[node] = layer if usable and node.inputs[0] not in graph.constants else None
        return cast("Layer | None", graph.layers[node])

    @property
    @abstractmethod
    def channel_axis(self) -> int | None:
        """The weight's axis of output channels. Vectors and stacks of matrices have none."""

    @property
    def input_axis(self) -> int:
        """The weight's axis of input channels."""
        return max(self.weight.ndim - 2, 0) if self.channel_axis is None else 1 - self.channel_axis

    @property
    @abstractmethod
    def feature_axis(self) -> int:
        """The axis of channels in the input and the output, counted from the end."""

    @abstractmethod
    def blocks(self, weight: Array) -> Array:
        """View an array of the weight's shape as `[group, output, input, kernel]`."""

    @cached_property
    def data_edge(self) -> Edge:
        return self.node.edge(0)

    @cached_property
    def weight_edge(self) -> Edge:
        return self.node.edge(1)

    @cached_property
    def weight(self) -> Array:
        return self.graph.constants[self.weight_edge.tensor]

    @cached_property
    def groups(self) -> int:
        return int(self.node.attribute("group", 1))

    @cached_property
    def layout(self) -> tuple[object, ...]:
        """Equal for layers that read one weight in the same way."""
        return self.node.op, self.channel_axis, self.groups

    @property
    def tied(self) -> bool:
        """Whether its weight is a table too, whose lookups follow any factor for its inputs."""
        return self.weight_edge.tensor in self.graph.ties.values()

    @cached_property
    def sharers(self) -> tuple[Layer, ...]:
        """The layers whose weight is this one's, and must change with it, itself included.

        There are none if something reads it in another way, and could not follow a change.
        """
        graph, tensor = self.graph, self.weight_edge.tensor
        if not graph.is_shared(tensor):
            return (self,)
        sharers = []
        for edge in graph.edges(tensor):
            reader = graph.by_name.get(edge.reader)
            if self.tied and reader and reader.op == "Gather":
                continue
            other = Layer.of(graph, reader)
            if not other or (other.weight_edge, other.layout) != (edge, self.layout):
                return ()
            sharers.append(other)
        return tuple(sharers)

    @cached_property
    def outputs(self) -> int:
        """The number of output channels."""
        groups, outputs, _, _ = self.blocks(self.weight).shape
        return int(groups * outputs)

    @cached_property
    def inputs(self) -> int:
        """The number of input channels."""
        groups, _, inputs, _ = self.blocks(self.weight).shape
        return int(groups * inputs)

    @property
    def depthwise(self) -> bool:
        return False

    @cached_property
    def regular(self) -> bool:
        """Whether it is plainly `weight @ input + bias`, with a constant bias for each channel."""
        if not self.node.input(2):
            return self.channel_axis is not None
        bias = self.graph.constants.get(self.node.inputs[2])
        return bias is not None and bias.size == (bias.shape or (1,))[-1]

    @cached_property
    def bias(self) -> Array | None:
        """The bias of a regular layer, as a vector."""
        if not self.node.input(2):
            return None
        return np.broadcast_to(self.graph.constants[self.node.inputs[2]].ravel(), self.outputs)

    @property
    def bias_name(self) -> str:
        """The name of its bias, or of the one that a correction would give it."""
        return self.node.input(2) or f"{self.node.name}/bias"

    def unblock(self, blocks: Array) -> Array:
        """Undo `blocks`, for a layer that has a channel axis."""
        if self.channel_axis == 1:
            blocks = blocks.swapaxes(1, 2)
        return blocks.reshape(self.weight.shape)

    def per_input(self, vector: Array) -> Array:
        """Shape a value for each input channel so that it broadcasts over blocks."""
        return vector.reshape(self.groups, 1, -1, 1)

    def columns(self, blocks: Array) -> Array:
        """Flatten blocks to `[group, output, kernel × input]`, the order of their sum."""
        return blocks.swapaxes(2, 3).reshape(*blocks.shape[:2], -1)

    def from_columns(self, columns: Array) -> Array:
        """Undo `columns` and `blocks`."""
        groups, outputs, inputs, kernel = self.blocks(self.weight).shape
        return self.unblock(columns.reshape(groups, outputs, kernel, inputs).swapaxes(2, 3))

    def per_column(self, vector: Array) -> Array:
        """Repeat a value for each input channel as `[group, kernel × input]`."""
        return np.tile(vector.reshape(self.groups, -1), self.blocks(self.weight).shape[3])

    def per_output(self, vector: Array) -> Array:
        """Shape a value for each output channel so that it broadcasts over blocks."""
        return vector.reshape(self.groups, -1, 1, 1)

    def factors(self, inputs: Array | None, outputs: Array | None) -> list[Array]:
        """Shape a factor for each input and each output channel to broadcast over the weight."""
        given = (inputs, self.per_input), (outputs, self.per_output)
        return [self._over_weight(shaped(each)) for each, shaped in given if each is not None]

    def _over_weight(self, blocks: Array) -> Array:
        blocks = blocks.swapaxes(1, 2) if self.channel_axis == 1 else blocks
        if self.groups > 1:  # the weight's first axis runs over the groups too
            blocks = np.broadcast_to(
                blocks, (self.groups, len(self.weight) // self.groups, *blocks.shape[2:])
            )
        return blocks.reshape(-1, blocks.shape[2], *[1] * (self.weight.ndim - 2)).astype(np.float32)


class _Conv(Layer):
    """`[output, input / groups, *kernel]`"""

    @property
    def channel_axis(self) -> int:
        return 0

    @property
    def feature_axis(self) -> int:
        return 1 - self.weight.ndim

    def blocks(self, weight: Array) -> Array:
        rows, columns = weight.shape[:2]
        return weight.reshape(self.groups, rows // self.groups, columns, -1)

    @property
    def depthwise(self) -> bool:
        return self.channel_axis == 0 and 1 < self.groups == self.inputs == self.outputs


class _ConvTranspose(_Conv):
    """`[input, output / groups, *kernel]`"""

    @property
    def channel_axis(self) -> int:
        return 1

    def blocks(self, weight: Array) -> Array:
        return super().blocks(weight).swapaxes(1, 2)


class _MatMul(Layer):
    """`[input, output]`, or a vector, or a stack of such matrices."""

    @property
    def channel_axis(self) -> int | None:
        return 1 if self.weight.ndim == 2 else None

    @property
    def feature_axis(self) -> int:
        return -1

    def blocks(self, weight: Array) -> Array:
        matrix = weight if weight.ndim == 1 or self.channel_axis == 0 else weight.swapaxes(-1, -2)
        return matrix.reshape(-1, matrix.shape[-1])[None, :, :, None]


class _Gemm(_MatMul):
    """`[input, output]`, or with `transB` the other way round."""

    @property
    def channel_axis(self) -> int:
        return 0 if self.node.attribute("transB", 0) else 1

    @cached_property
    def regular(self) -> bool:
        scaled = any(self.node.attribute(name, 1.0) != 1 for name in ("alpha", "beta"))
        return not scaled and not self.node.attribute("transA", 0) and super().regular


_KINDS: dict[str, type[Layer]] = {
    "Conv": _Conv,
    "ConvTranspose": _ConvTranspose,
    "Gemm": _Gemm,
    "MatMul": _MatMul,
}
