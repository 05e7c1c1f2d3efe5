"""Looking rows up in a quantized table: `Cast(Gather(codes)) × Gather(steps)`."""

from onnx import TensorProto

from workbench.graph.graph import Node
from workbench.lowering.emitter import Emitter, Expansion


class Rows(Expansion):
    """It gathers codes and their steps, since a DQ before the Gather would convert every row."""

    def emit(self, emitter: Emitter, node: Node, result: str) -> None:
        table, indices = node.edge(0), emitter.deliver(node.edge(1))
        codes, picked = (
            emitter.once("Gather", stored, indices, name=f"{node.name}/{part}")
            for part, stored in (("codes", emitter.codes(table)), ("step", emitter.steps(table)))
        )
        rows = emitter.once("Cast", codes, name=f"{node.name}/Cast", to=TensorProto.FLOAT)
        emitter.append(Node(node.name, "Mul", (rows, picked), (result,), node.scope))


ROWS = Rows("integer rows", integer=False, why_float="it dequantizes the rows that were gathered")
