"""Looking rows up in a quantized table: `Cast(Gather(codes)) × Gather(steps)`."""

from onnx import TensorProto

from workbench.graph.graph import Node
from workbench.lowering.emitter import Emitter, Expansion


class Rows(Expansion):
    """It gathers codes and their steps, since a DQ before the Gather would convert every row."""

    def emit(self, emitter: Emitter, node: Node, result: str) -> None:
        table, indices = node.edge(0), emitter.deliver(node.edge(1))
        grid, name = emitter.numbers.grid(table), node.name
        codes = emitter.once("Gather", emitter.codes(table), indices, name=f"{name}/codes")
        steps = grid.steps_over(emitter.graph.constants[table.tensor])
        stored = emitter.constant(steps, f"{table.tensor}/step")
        picked = emitter.once("Gather", stored, indices, name=f"{name}/step")
        rows = emitter.once("Cast", codes, name=f"{name}/Cast", to=TensorProto.FLOAT)
        emitter.append(Node(name, "Mul", (rows, picked), (result,), node.scope))


ROWS = Rows("integer rows", integer=False, why_float="it dequantizes the rows that were gathered")
