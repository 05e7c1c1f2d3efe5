"""From a plan to a graph with Q/DQ nodes."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from onnx import TensorProto

from workbench.formats.grid import PerChannel, along
from workbench.graph.graph import Array, Edge, Graph, Node
from workbench.graph.layer import Layer
from workbench.graph.operators import CLAMPS, GATED, MOVES, SHAPE_READERS
from workbench.graph.patterns import operands
from workbench.plan import gates
from workbench.plan.builder import Builder
from workbench.plan.numbers import Numbers
from workbench.plan.plan import IMPORTER, Form


class Counterpart(NamedTuple):
    """The tensor of a lowered graph that, multiplied by `factor`, stands for a float tensor."""

    tensor: str
    factor: Array | None


@dataclass(frozen=True, eq=False)
class Lowered:
    """A runnable graph, and how it relates to the float one."""

    graph: Graph
    #: For each node, the name of the float node that it was made for.
    origins: Mapping[str, str]
    #: For each quantized activation, its dequantized values.
    counterparts: Mapping[str, Counterpart]


def lower(numbers: Numbers) -> Lowered:
    """Write out the plan that `numbers` belong to."""
    return _Lowering(numbers).finish()


class _Lowering:
    def __init__(self, numbers: Numbers) -> None:
        self.numbers, self.plan, self.graph = numbers, numbers.plan, numbers.plan.graph
        self.build = Builder(self.graph)
        self.scopes, self.types = dict(self.graph.scopes), dict(self.graph.types)
        self.counterparts: dict[str, Counterpart] = {}
        #: The names under which outputs are computed, where a pair or a factor follows.
        self.values: dict[str, str] = {}
        #: The results of gates, which exist as codes from the start.
        self.gate_codes: dict[str, str] = {}
        self.factors: dict[object, str] = {}

    def finish(self) -> Lowered:
        graph, build = self.graph, self.build
        for tensor in graph.outputs:
            if tensor in graph.position and self._differs_outside(tensor):
                self.values[tensor] = build.names.fresh(f"{tensor}/inner")
        for node in graph.nodes:
            build.origin = node.name
            for path in graph.subgraphs.get(node.name, ()):
                self._close(path)
            self._lower(node)
        for index, tensor in enumerate(graph.outputs):
            if tensor in self.values and tensor not in graph.outputs[:index]:
                build.origin = graph.nodes[graph.position[tensor]].name
                build.rename(value := self._deliver(Edge(tensor, "", index), ""), tensor)
                if (twin := self.counterparts.get(tensor)) and twin.tensor == value:
                    self.counterparts[tensor] = twin._replace(tensor=tensor)
        lowered = Graph(tuple(build.nodes), self.scopes, build.constants, self.types, graph.header)
        return Lowered(lowered.pruned(), build.origins, self.counterparts)

    def _differs_outside(self, output: str) -> bool:
        edge = Edge(output, "", self.graph.outputs.index(output))
        return edge in self.plan.quantizers or self.plan.carried_factor(output) is not None

    def _close(self, path: str) -> None:
        """Give a subgraph's outputs their pairs."""
        scope, outputs = self.scopes[path], []
        for index, tensor in enumerate(scope.outputs):
            outputs.append(self._deliver(Edge(tensor, path, index), path))
            if tensor in self.types:
                self.types[outputs[-1]] = self.types[tensor]
        self.scopes[path] = replace(scope, outputs=tuple(outputs))

    def _lower(self, node: Node) -> None:
        form, build = self.plan.forms.get(node.name), self.build
        result = self.values.get(node.output, node.output)
        if form is Form.ROWS:
            self._gather_rows(node, result)
        elif form is Form.GATE:
            self._read_as_gate(node, result)
        elif form is Form.GATED:
            (x,) = self._inputs(node)
            build.append(Node(node.name, "Mul", (x, self._gate(node, x)), (result,), node.scope))
        elif form is None and self._would_fuse(node):
            fence = build.names.fresh(f"{node.name}/stays_float")
            build.append(replace(node, inputs=self._inputs(node), outputs=(fence,)))
            build.append(Node(fence, "Sum", (fence,), (result,), node.scope))
        elif node.op == "Add" and self._would_unfuse(node):
            build.append(replace(node, op="Sum", inputs=self._inputs(node), outputs=(result,)))
        elif node.op in CLAMPS and self._would_unfuse(node):
            product, *bounds = self._inputs(node)
            fence = build.add("Sum", product, name=f"{node.name}/apart", scope=node.scope)
            build.append(replace(node, inputs=(fence, *bounds), outputs=(result,)))
        else:
            inputs = self._inputs(node)
            outputs = tuple(self.values.get(tensor, tensor) for tensor in node.outputs)
            same = inputs == node.inputs and outputs == node.outputs
            build.append(node if same else replace(node, inputs=inputs, outputs=outputs))

    def _would_fuse(self, node: Node) -> bool:
        """Tell whether its neighbours' pairs would make a float node integer by accident.

        A runtime fuses whatever stands between a DQ and a Q. A Sum of one operand, which only
        copies, keeps the two apart.
        """
        if node.op not in self.plan.rules.need_output_pair - MOVES - GATED - {"HardSigmoid"}:
            return False
        before = self.plan.pairs_before(node)
        after = self.plan.pairs_after(node) if before else []
        return bool(after) and not all(pair.owner == IMPORTER for pair in before + after)

    def _would_unfuse(self, node: Node) -> bool:
        """Tell whether an Add or a clamp would merge with the product before it, into float.

        A clamp does unless a pair follows at once. The Add of a bias does if shapes are fixed.
        No runtime merges across a Sum.
        """
        plan, graph = self.plan, self.graph
        if not plan.rules.fragile_products or plan.input_quantizers(node):
            return False
        layers = (Layer.of(graph, graph.producer(tensor)) for tensor in node.inputs)
        products = [each for each in layers if each and each.node.op in ("Gemm", "MatMul")]
        weight = plan.quantizer(products[0].weight_edge) if products else None
        if weight is None or weight.pinned:
            return False
        if node.op == "Add":
            shape = graph.shape(node.output) or (None,)
            return products[0].node.op == "MatMul" and all(isinstance(dim, int) for dim in shape)
        after = map(plan.quantizer, plan.value_edges(node.output))
        return not all(pair and pair.factor == plan.carried_factor(node.output) for pair in after)

    def _inputs(self, node: Node) -> tuple[str, ...]:
        if node.op in SHAPE_READERS:
            return (self._for_shape(node.inputs[0]),)
        layer = Layer.of(self.graph, node)
        count = 2 if layer and layer.regular else len(node.inputs)
        inputs = [self._deliver(node.edge(index), node.scope) for index in range(count)]
        if layer and layer.regular and (bias := self.numbers.bias(layer)) is not None:
            label = layer.bias_name
            if grid := self.numbers.bias_grid(layer):
                codes = grid.quantize(bias.astype(np.float64))
                inputs.append(self.build.stored(codes, grid, label, node.scope))
            elif node.name in self.plan.adjustments:
                inputs.append(self.build.constant(label, bias))
            else:
                inputs.append(label)
        return tuple(inputs)

    def _deliver(self, edge: Edge, scope: str) -> str:
        """Return the tensor that an edge's reader gets: quantized and rescaled as planned."""
        tensor, pairs = edge.tensor, self.plan.quantizers.get(edge, ())
        if tensor in self.graph.constants:
            return self._constant(edge, scope)
        value, factor = self.values.get(tensor, tensor), self.plan.carried_factor(tensor)
        for place, pair in enumerate(pairs):
            grid, factor = self.numbers.grid(edge, pair), pair.factor
            if place or not self._is_implied(edge, scope):
                build = self.build
                codes = build.quantize(value, grid, tensor, scope) if place else self._codes(edge)
                value = build.dequantize(codes, grid, tensor, scope)
            spread = self.numbers.spread(factor, tensor) if factor else None
            self.counterparts.setdefault(tensor, Counterpart(value, spread))
        return self._rescale(value, tensor, factor, self.plan.expected_factor(edge), scope)

    def _is_implied(self, edge: Edge, scope: str) -> bool:
        """Tell whether the runtime knows an edge's grid from the inputs of its producer."""
        plan, node = self.plan, self.graph.producer(edge.tensor)
        if node is None or node.op not in plan.rules.hand_scale_on or node.scope != scope:
            return False
        pair, given = plan.quantizers[edge][0], map(node.edge, operands(self.graph, node))
        if pair.pinned or pair.factor != plan.carried_factor(edge.tensor):
            return False
        grid = self.numbers.grid(edge, pair)
        return plan.is_integer(node) and all(
            each in plan.quantizers and self.numbers.grid(each) == grid for each in given
        )

    def _codes(self, edge: Edge) -> str:
        """Return the codes of an edge's first pair, which are made where the tensor is."""
        tensor, pair = edge.tensor, self.plan.quantizers[edge][0]
        grid, scope = self.numbers.grid(edge, pair), self.graph.scope_of(tensor)
        if tensor in self.gate_codes and grid == gates.UNIT:
            return self.gate_codes[tensor]
        value, factor = self.values.get(tensor, tensor), self.plan.carried_factor(tensor)
        value = self._rescale(value, tensor, factor, pair.factor, scope)
        return self.build.quantize(value, grid, tensor, scope)

    def _for_shape(self, tensor: str) -> str:
        """Return a tensor's codes if it has no other float reader, since one would stop fusion."""
        edges = self.plan.value_edges(tensor)
        if (
            tensor in self.graph.position
            and edges
            and all(e in self.plan.quantizers for e in edges)
        ):
            return self._codes(edges[0])
        return self.values.get(tensor, tensor)

    def _constant(self, edge: Edge, scope: str) -> str:
        if edge in self.plan.quantizers:
            codes, grid = self.numbers.codes(edge), self.numbers.grid(edge)
            return self.build.stored(codes, grid, edge.tensor, scope)
        values = self.numbers.constant(edge)
        unchanged = values is self.graph.constants[edge.tensor]
        return edge.tensor if unchanged else self.build.constant(edge.tensor, values)

    def _rescale(
        self, value: str, tensor: str, has: PerChannel | None, wants: PerChannel | None, scope: str
    ) -> str:
        """Turn a tensor that is divided by one factor into one that is divided by another."""
        if has == wants:
            return value
        if (key := (tensor, has, wants)) not in self.factors:
            ratio = PerChannel(np.divide(has.values if has else 1, wants.values if wants else 1))
            spread = self.numbers.spread(ratio, tensor)
            self.factors[key] = self.build.constant(f"{tensor}/factor", spread)
        return self.build.add("Mul", value, self.factors[key], name=f"{tensor}/Mul", scope=scope)

    def _read_as_gate(self, node: Node, result: str) -> None:
        codes = self.gate_codes[node.output] = self._codes(node.edge(0))
        self.build.rename(self.build.dequantize(codes, gates.UNIT, node.name, node.scope), result)

    def _gate(self, node: Node, x: str) -> str:
        factor = self.plan.expected_factor(node.edge(0))
        spread = self.numbers.spread(factor, node.inputs[0]) if factor else None
        return gates.build_gate(self.build, node, x, self.numbers.grid(node.edge(0)).step, spread)

    def _gather_rows(self, node: Node, result: str) -> None:
        """Gather codes and steps, since a DQ before the Gather would convert the whole table."""
        build, scope, table = self.build, node.scope, node.edge(0)
        codes, indices = self.numbers.codes(table), self._deliver(node.edge(1), scope)
        steps = along(self.numbers.grid(table).step, 0, codes.ndim)
        picked = [
            build.add(
                "Gather",
                build.constant(f"{table.tensor}/{part}", values),
                indices,
                name=f"{node.name}/{part}",
                scope=scope,
            )
            for part, values in (("codes", codes), ("step", steps))
        ]
        rows = build.add(
            "Cast", picked[0], name=f"{node.name}/Cast", scope=scope, to=TensorProto.FLOAT
        )
        build.append(Node(node.name, "Mul", (rows, picked[1]), (result,), scope))
