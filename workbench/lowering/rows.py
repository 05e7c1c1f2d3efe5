"""Looking rows up in a quantized table: `Cast(Gather(codes)) × Gather(steps)`."""

from onnx import TensorProto

from workbench.graph.graph import Edge, Node
from workbench.graph.layer import Layer
from workbench.lowering.emitter import Emitter, Expansion


class Rows(Expansion):
    """It gathers codes and their steps, since a DQ before the Gather would convert every row."""

    def emit(self, emitter: Emitter, node: Node, result: str) -> None:
        table, indices = node.edge(0), emitter.deliver(node.edge(1))
        lender = emitter.plan.lender(table)
        grid = emitter.numbers.grid(table)
        stored = _as_rows(emitter, lender, emitter.codes(lender.weight_edge if lender else table))
        if grid.dtype.kind == "V":  # Gather takes no packed codes
            with emitter.inside(""):
                stored = emitter.once("Cast", stored, name=f"{stored}/Cast", to=TensorProto.INT8)
        codes, picked = (
            emitter.once("Gather", tensor, indices, name=f"{node.name}/{part}")
            for part, tensor in (("codes", stored), ("step", _steps(emitter, table, lender)))
        )
        if block := grid.format.block:
            width = emitter.graph.constants[table.tensor].shape[-1]
            picked = emitter.repeated(picked, -1, block, width, node.name)
        rows = emitter.once("Cast", codes, name=f"{node.name}/Cast", to=TensorProto.FLOAT)
        if lender and (factor := emitter.plan.expected_factor(lender.data_edge)):
            rows = emitter.once("Mul", rows, picked, name=f"{node.name}/smoothed")
            picked = emitter.store((table.tensor, factor), "factor", lambda: 1 / factor.values)
        emitter.append(Node(node.name, "Mul", (rows, picked), (result,), node.scope))


def _steps(emitter: Emitter, table: Edge, lender: Layer | None) -> str:
    if not emitter.numbers.grid(table).format.block:
        return emitter.steps(table)
    edge = lender.weight_edge if lender else table
    return _as_rows(emitter, lender, emitter.block_steps(emitter.numbers.grid(edge), edge.tensor))


def _as_rows(emitter: Emitter, lender: Layer | None, stored: str) -> str:
    """A runtime transposes what a layer lends once, when it opens the model."""
    if lender is None or lender.channel_axis == 0:
        return stored
    with emitter.inside(""):
        return emitter.once("Transpose", stored, name=f"{stored}/Transpose", perm=(1, 0))


ROWS = Rows("integer rows", integer=False, why_float="it dequantizes the rows that were gathered")
