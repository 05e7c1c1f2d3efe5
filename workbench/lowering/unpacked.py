"""A layer that computes in float, from a weight that is stored as codes: `Cast(codes) × steps`."""

from dataclasses import replace

from onnx import TensorProto

from workbench.graph.graph import Node
from workbench.graph.layer import Layer
from workbench.lowering.emitter import Emitter, Expansion


class Unpacked(Expansion):
    """A runtime folds these nodes when it opens the model, where it would run a DQ every time."""

    def emit(self, emitter: Emitter, node: Node, result: str) -> None:
        inputs, layer = list(emitter.inputs(node)), Layer.of(emitter.graph, node)
        if layer and not emitter.numbers.grid(layer.weight_edge).format.block:
            edge, label = layer.weight_edge, layer.weight_edge.tensor
            codes = emitter.once(
                "Cast", emitter.codes(edge), name=f"{label}/Cast", to=TensorProto.FLOAT
            )
            inputs[edge.index] = emitter.once(
                "Mul", codes, emitter.steps(edge), name=f"{label}/Mul"
            )
        emitter.append(replace(node, inputs=tuple(inputs), outputs=(result,)))


UNPACKED = Unpacked(
    "float, from stored codes", integer=False, why_float="only its weight is quantized"
)
