"""Turning Q/DQ nodes into pinned quantizers on the edges of a float graph."""

from dataclasses import replace

import numpy as np

from workbench.formats.grid import Grid
from workbench.graph.graph import Array, Edge, Graph, Node, attributes
from workbench.graph.layer import Layer
from workbench.graph.operators import QDQ, SHAPE_READERS
from workbench.graph.patterns import source
from workbench.graph.weights import weights_of
from workbench.importing.forms import rows_ending_at, tokens_ending_at, unpacking_at
from workbench.importing.pairs import Pair, constant, grid_of, pair_ending_at
from workbench.lowering.gate import GATE, UNIT
from workbench.lowering.per_token import PER_TOKEN
from workbench.lowering.rows import ROWS
from workbench.lowering.unpacked import weights_only
from workbench.plan.quantizer import IMPORTER, Quantizer
from workbench.plan.rewrite import Rewrite


def lift_pairs(plan: Rewrite) -> None:
    """Lift every pair that has constant steps, along with what the forms of `lowering` write."""
    _lift_tokens(plan)
    graph, dequantized = plan.graph, dict[Pair, str]()
    unpacked, weighted = _unpacked_weights(graph), list[str]()

    def values(pair: Pair) -> str:
        if pair.stored and pair not in dequantized:
            dequantized[pair] = _dequantized(plan, pair)
        return dequantized.get(pair, pair.source)

    for node in graph.nodes:
        if (pair := pair_ending_at(graph, node)) and pair.written == pair.read:
            _lift(plan, node, values(pair), pair.read)
        elif pair and pair.read == UNIT and _is_ramp(pair.written):
            _lift_gate(plan, node, pair)
        elif rows := rows_ending_at(graph, node):
            _lift_rows(plan, node, values(rows[0]), rows[0].read, rows[1])
        elif pair := unpacked.get(node):
            _lift(plan, node, values(pair), pair.read)
        elif node.op in SHAPE_READERS:
            maker = graph.producer(node.inputs[0])
            if maker and maker.op == "QuantizeLinear":
                plan.replace([node], [replace(node, inputs=maker.inputs[:1])])
        if pair and (node in unpacked or pair.read.format.block):
            weighted += [reader.name for reader in graph.readers(node.output)]
    plan.commit()
    for node in map(plan.graph.by_name.__getitem__, weighted):
        wide = any(pair.bits > plan.table.activations.bits for pair in plan.input_quantizers(node))
        if weights_of(plan.graph, node) and not (wide and node.op in ("Gemm", "MatMul")):
            plan.forms[node.name] = weights_only(plan, node)


def _lift_tokens(plan: Rewrite) -> None:
    for node in plan.nodes("Mul"):
        if found := tokens_ending_at(plan.graph, node):
            product, inputs = found.product, (found.source, found.product.inputs[1])
            plan.replace([product, node], [replace(product, inputs=inputs, outputs=node.outputs)])
            plan.forms[product.name] = PER_TOKEN
            plan.note(product, "imported", f"{found.source} gets a step for each token")
    plan.commit()


def _unpacked_weights(graph: Graph) -> dict[Node, Pair]:
    """Return the nodes that multiply codes out, for readers that all take them as a weight."""
    found = {node: pair for node in graph.nodes if (pair := unpacking_at(graph, node))}
    shapes = {node.output: _codes(graph, pair).shape for node, pair in found.items()}
    blanks = {name: np.broadcast_to(np.float32(0), shape) for name, shape in shapes.items()}
    folded = replace(graph, constants={**graph.constants, **blanks})
    weights = {w.edge for t in blanks for n in graph.readers(t) for w in weights_of(folded, n)}
    return {node: pair for node, pair in found.items() if weights >= {*graph.edges(node.output)}}


def pin_halves(plan: Rewrite) -> None:
    """Give a layer beside a lone Q or DQ, as at an integer input or output, a pair on that grid.

    It changes no value, and spares the tensor a second rounding on a grid of our own.
    """
    graph = plan.graph
    for half in plan.nodes(*QDQ):
        if (grid := grid_of(graph, half)) is None or grid.axis is not None:
            continue
        if half.op == "DequantizeLinear":
            beside = {e: graph.by_name.get(e.reader) for e in graph.edges(half.output)}
        else:
            beside = {half.edge(0): source(graph, half.inputs[0])}
        for edge, node in beside.items():
            free = edge not in plan.quantizers and edge.tensor in graph.activations
            if free and grid.dtype != np.int32 and Layer.of(graph, node):
                _pin(plan, edge, grid)


def _lift(plan: Rewrite, dequantize: Node, tensor: str, grid: Grid) -> None:
    graph, output = plan.graph, dequantize.output
    identity = Node(dequantize.name, "Identity", (tensor,), (output,), dequantize.scope)
    # A bias's step follows from its layer's other two, and a bound needs none.
    bound = tensor in plan.constants and {r.op for r in graph.readers(output)} & {"Clip", "Pad"}
    if grid.dtype != np.int32 and not (bound and plan.constants[tensor].size == 1):
        _pin(plan, identity.edge(0), grid, _entry(graph, dequantize))
    if graph.is_output(output):
        plan.replace([dequantize], [identity])
    else:
        plan.bypass(identity)
    for reader in graph.readers(output) or [dequantize]:
        if reader.op != "QuantizeLinear":
            plan.note(reader, "imported", f"{tensor} arrives as {_described(grid)}")


def _is_ramp(grid: Grid) -> bool:
    return grid.format == UNIT.format


def _lift_gate(plan: Rewrite, dequantize: Node, pair: Pair) -> None:
    """Codes that are read from 0 to 1, though written on another grid, are a hard-sigmoid."""
    ramp, steps = pair.written, UNIT.format.steps
    slope = attributes(alpha=1 / (steps * float(ramp.step)), beta=int(ramp.zero_point) / steps)
    gate = replace(dequantize, op="HardSigmoid", inputs=(pair.source,), attributes=slope)
    plan.replace([dequantize], [gate])
    plan.forms[gate.name] = GATE
    _pin(plan, gate.edge(0), ramp, _entry(plan.graph, dequantize))
    for edge in plan.graph.edges(gate.output):
        _pin(plan, edge, pair.read)
    plan.note(gate, "imported", f"the codes of {pair.source} are a hard-sigmoid of it")


def _lift_rows(plan: Rewrite, mul: Node, table: str, grid: Grid, indices: str) -> None:
    gather = replace(mul, op="Gather", inputs=(table, indices))
    plan.replace([mul], [gather])
    plan.forms[gather.name] = ROWS
    _pin(plan, gather.edge(0), grid)
    plan.note(gather, "imported", f"{table} arrives as {_described(grid)}")


def _pin(plan: Rewrite, edge: Edge, grid: Grid, behind: Edge | None = None) -> None:
    """Put a quantizer on an edge, after any on `behind`. `Rewrite` settles its kind later."""
    tensor = edge.tensor
    earlier = plan.quantizers.get(behind, ()) if behind else ()
    pair = Quantizer(tensor, "activation", IMPORTER, tensor, grid.format, grid=grid)
    repeated = bool(earlier) and earlier[-1].grid == grid
    plan.quantizers[edge] = earlier if repeated else (*earlier, pair)


def _entry(graph: Graph, dequantize: Node) -> Edge:
    """Return the edge into a pair, which holds the pairs just before it once those are lifted."""
    node = dequantize
    while node.op != "QuantizeLinear" and (producer := graph.producer(node.inputs[0])):
        node = producer
    return node.edge(0)


def _codes(graph: Graph, stored: Pair) -> Array:
    return np.asarray(constant(graph, stored.source))


def _dequantized(plan: Rewrite, pair: Pair) -> str:
    with np.errstate(over="ignore"):
        values = pair.read.dequantize(_codes(plan.graph, pair))
    np.nan_to_num(values, copy=False)  # a mask of the lowest float may be rounded past it
    return plan.constant(pair.source.removesuffix("_quantized").removesuffix("/codes"), values)


def _described(grid: Grid) -> str:
    steps = f"step {float(grid.step):.3g}" if grid.axis is None else f"{grid.step.size} steps"
    return f"{grid.dtype} with {steps}"
