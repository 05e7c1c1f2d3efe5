"""What a node costs in each format: a model of a CPU's time, and the bytes of its weights.

The rates are nanoseconds of one x86 core in ONNX Runtime, from profiles of whole models. That for
integers lies between a CPU with VNNI and one without, so that one file suits both.
"""

from collections.abc import Mapping
from dataclasses import dataclass

from workbench.algorithms.reformat import USUAL_BLOCK
from workbench.formats.names import FormatName
from workbench.graph.graph import Graph, Node
from workbench.graph.layer import Layer
from workbench.graph.operators import GATED
from workbench.graph.weights import weights_of
from workbench.measure.latency import ANSWER
from workbench.memo import cached_property
from workbench.plan.plan import Plan
from workbench.runtime.decoder import scopes_for_each_token

#: In float and in integers: for a product of a layer, and for a value that a node gives.
_PRODUCT, _VALUE = (0.022, 0.008), (0.3, 0.3)
_DEPTHWISE_PRODUCT, _DEPTHWISE_VALUE = (0.04, 0.035), (0.25, 0.45)
#: A float layer takes in its activation.
_GATED_VALUE = 0.05, 0.6
#: For a value that becomes a code or a float: alone, and with the change of layout around a Conv.
_CONVERSION, _REORDERING = 0.3, 0.9
#: For each value that goes into or out of a layer which finds a step for each token.
_TOKEN = 0.3
#: On a prompt, the kernel for blocks takes about 1.5 times float's time. It is charged more, so
#: that quick tokens are not bought with slow prompts, which may be longer than the samples.
_BLOCKS = 2.2
#: For one token, a decoder takes the time to call each node, and to read each byte of its weights.
_CALL, _BYTE = 1200, 0.047
#: The calls for an input's step for each token, and for its pair. Each has a Mul that smooths it.
_TOKEN_CALLS, _PAIR_CALLS = 9, 2
_BYTES: dict[FormatName, float] = {"float": 4, "w4": 0.5 + 4 / 32}


@dataclass(frozen=True)
class Times:
    """Times for one feed, given how many values each activation has in it."""

    graph: Graph
    sizes: Mapping[str, float]

    def of(self, node: Node, format: FormatName) -> float:
        time = self._kernel(node, integer=format in ("w8a8", "w8a8-token"))
        if format in ("w8", "w4") and self._writes(node) and Layer.of(self.graph, node):
            time *= _BLOCKS
        if format == "w8a8-token":
            given, made = self.size(node.inputs[0]), self.size(node.output)
            time += _TOKEN * (given + made) + _CONVERSION * given
        return time + (ANSWER * self._for_a_token(node, format) if self._writes(node) else 0)

    def conversion(self, tensor: str) -> float:
        readers = self.graph.readers(tensor)
        spatial = not any(node.op in ("Gemm", "MatMul") for node in readers)
        calls = ANSWER * _PAIR_CALLS * any(map(self._writes, readers))
        return self.size(tensor) * (_REORDERING if spatial else _CONVERSION) + calls * _CALL

    @cached_property
    def whole(self) -> float:
        """That of the float model."""
        return sum(self.of(node, "float") for node in self.graph.nodes) or 1

    def size(self, tensor: str) -> float:
        return self.sizes.get(tensor, 0)

    def _writes(self, node: Node) -> bool:
        """A merged decoder's nodes for a prompt stand for those on its cache, which did not run."""
        return node.scope in self._token_scopes

    @cached_property
    def _token_scopes(self) -> set[str]:
        ran = {node.scope for node in self.graph.nodes if self.size(node.output)}
        return ran & scopes_for_each_token(self.graph)

    def _for_a_token(self, node: Node, format: FormatName) -> float:
        if (layer := Layer.of(self.graph, node)) is None:
            return _CALL
        stored = _BYTES.get(format, 1) + (format == "w8") * 4 / USUAL_BLOCK
        shared = len(self.graph.edges(layer.data_edge.tensor))
        calls = 1 + (format == "w8a8-token") * (1 + (_TOKEN_CALLS - 1) / shared)
        return calls * _CALL + stored * layer.weight.size * _BYTE

    def _kernel(self, node: Node, integer: bool) -> float:
        layer, values = Layer.of(self.graph, node), self.size(node.output)
        if layer is None:
            return values * (_GATED_VALUE if node.op in GATED else _VALUE)[integer]
        transposed = node.op == "ConvTranspose"
        places = self.size(node.inputs[0]) / layer.inputs if transposed else values / layer.outputs
        product, value = (
            (_DEPTHWISE_PRODUCT, _DEPTHWISE_VALUE) if layer.depthwise else (_PRODUCT, _VALUE)
        )
        in_integers = integer and not transposed  # there is no such kernel
        return places * layer.weight.size * product[in_integers] + values * value[integer]


@dataclass(frozen=True)
class Traffic:
    """What 16 bits cost on an NPU, as shares of a model in 8: twice the bytes of each result.

    There is no device to time. So half of the cost goes by the values that a node gives, and half
    is the same for every node, since each has its overhead.
    """

    plan: Plan
    sizes: Mapping[str, float]

    def of(self, node: Node, format: FormatName) -> float:
        return self.share(node.output) * (2 if format == "w8a16" else 1)

    def share(self, tensor: str) -> float:
        """Return what giving a tensor costs in 8 bits, as does converting it."""
        count, values = self._whole
        return (1 / count + self.sizes.get(tensor, 0) / values) / 2

    @cached_property
    def _whole(self) -> tuple[int, float]:
        plan = self.plan
        nodes = [n for n in plan.graph.nodes if plan.is_quantized(n) and not plan.is_absorbed(n)]
        return len(nodes) or 1, sum(self.sizes.get(node.output, 0) for node in nodes) or 1


def stored_bytes(graph: Graph, node: Node, format: FormatName) -> float:
    """Return the size of a node's weights. Readers of one weight share it."""
    tensors = (weight.edge.tensor for weight in weights_of(graph, node))
    return _BYTES.get(format, 1) * sum(
        graph.constants[t].size / len(graph.edges(t)) for t in tensors
    )
