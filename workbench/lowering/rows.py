"""Looking rows up in a quantized table: `Cast(Gather(codes)) × Gather(steps)`."""

from onnx import TensorProto

from workbench.graph.graph import Node
from workbench.graph.layer import Layer
from workbench.lowering.emitter import Emitter, Expansion


class Rows(Expansion):
    """It gathers codes and their steps, since a DQ before the Gather would convert every row."""

    def emit(self, emitter: Emitter, node: Node, result: str) -> None:
        table, indices = node.edge(0), emitter.deliver(node.edge(1))
        lender = emitter.plan.lender(table)
        stored = _borrowed(emitter, lender) if lender else emitter.codes(table)
        codes, picked = (
            emitter.once("Gather", tensor, indices, name=f"{node.name}/{part}")
            for part, tensor in (("codes", stored), ("step", emitter.steps(table)))
        )
        rows = emitter.once("Cast", codes, name=f"{node.name}/Cast", to=TensorProto.FLOAT)
        if lender and (factor := emitter.plan.expected_factor(lender.data_edge)):
            rows = emitter.once("Mul", rows, picked, name=f"{node.name}/smoothed")
            picked = emitter.store((table.tensor, factor), "factor", lambda: 1 / factor.values)
        emitter.append(Node(node.name, "Mul", (rows, picked), (result,), node.scope))


def _borrowed(emitter: Emitter, layer: Layer) -> str:
    """Return a layer's codes as rows. A runtime transposes them once, when it opens the model."""
    codes = emitter.codes(layer.weight_edge)
    if layer.channel_axis == 0:
        return codes
    with emitter.inside(""):
        return emitter.once("Transpose", codes, name=f"{codes}/Transpose", perm=(1, 0))


ROWS = Rows("integer rows", integer=False, why_float="it dequantizes the rows that were gathered")
