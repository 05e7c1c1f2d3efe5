"""From a plan to a graph with Q/DQ nodes, with no regard to any runtime."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from workbench.formats.grid import Grid
from workbench.graph.graph import Array, Edge, Node
from workbench.graph.layer import Layer
from workbench.graph.operators import SHAPE_READERS
from workbench.lowering.builder import QdqBuilder
from workbench.lowering.lowered import Counterpart, Lowered
from workbench.lowering.storage import Version, stored_once
from workbench.plan.adjustment import PerChannel
from workbench.plan.form import INTEGER, Form
from workbench.plan.numbers import Numbers


def emit(numbers: Numbers, instead: Mapping[str, Form] | None = None) -> Lowered:
    """Write out the plan that `numbers` belong to, with other forms for the nodes in `instead`."""
    numbers.round_weights()
    return Emitter(numbers, {**numbers.plan.forms, **(instead or {})}).lowered()


class Expansion(Form, ABC):
    """A form that writes other nodes in a node's place."""

    @abstractmethod
    def emit(self, emitter: "Emitter", node: Node, result: str) -> None:
        """Write nodes that give `result`, where the node gave its output."""


class Emitter(QdqBuilder):
    """Goes through the float graph in order, and gives each edge what the plan has for it."""

    def __init__(self, numbers: Numbers, forms: Mapping[str, Form]) -> None:
        super().__init__(numbers.plan.graph)
        self.numbers, self.plan, self.forms = numbers, numbers.plan, forms
        #: The tensors that a form has made as codes, and which need no Q on that grid.
        self.made_as_codes: dict[tuple[str, Grid], str] = {}
        self.counterparts: dict[str, Counterpart] = {}
        #: The names under which outputs are computed, where a pair or a factor follows.
        self._inner: dict[str, str] = {}
        self._stored: dict[object, str] = {}
        self._versions: dict[str, Version] = {}

    def lowered(self) -> Lowered:
        graph = self.graph
        for tensor in graph.outputs:
            if tensor in graph.position and self._differs_outside(tensor):
                self._inner[tensor] = self.names.fresh(f"{tensor}/inner")
        for node in graph.nodes:
            self.origin = node.name
            for path in graph.subgraphs.get(node.name, ()):
                self._close(path)
            self._emit(node)
        for index, tensor in enumerate(graph.outputs):
            if tensor in self._inner and tensor not in graph.outputs[:index]:
                self._output(Edge(tensor, "", index))
        lowered = Lowered(self.finish().pruned(), self.origins, self.counterparts)
        return stored_once(lowered, graph, self._versions)

    def deliver(self, edge: Edge) -> str:
        """Return the tensor that an edge's reader gets: quantized and rescaled as planned."""
        tensor = edge.tensor
        if tensor in self.graph.constants:
            return self._constant(edge)
        value, factor = self._inner.get(tensor, tensor), self.plan.carried_factor(tensor)
        for place, pair in enumerate(self.plan.quantizers.get(edge, ())):
            grid, factor = self.numbers.grid(edge, pair), pair.factor
            codes = self.quantize(value, grid, tensor) if place else self.codes(edge)
            value = self.dequantize(codes, grid, tensor)
            spread = factor.spread if factor else None
            self.counterparts.setdefault(tensor, Counterpart(value, spread))
        expected = self.plan.expected_factor(edge)
        value = self._rescale(value, tensor, factor, expected)
        watched = (
            tensor in self.graph.activations
            and not self.plan.forms.get(edge.reader, INTEGER).static
        )
        if watched and not self.plan.quantizer(tensor):
            spread = expected.spread if expected else None
            self.counterparts.setdefault(tensor, Counterpart(value, spread))
        return value

    def codes(self, edge: Edge) -> str:
        """Return the codes of a constant, or of an edge's first pair, made where its tensor is."""
        tensor, pair = edge.tensor, self.plan.quantizers[edge][0]
        if tensor in self.graph.constants:
            return self._weight_codes(edge)
        grid = self.numbers.grid(edge, pair)
        if made := self.made_as_codes.get((tensor, grid)):
            return made
        value, factor = self._inner.get(tensor, tensor), self.plan.carried_factor(tensor)
        with self.inside(self.graph.scope_of(tensor)):
            return self.quantize(self._rescale(value, tensor, factor, pair.factor), grid, tensor)

    def steps(self, edge: Edge) -> str:
        """Return a constant's steps, shaped so that they broadcast over its codes."""
        grid, values = self.numbers.grid(edge), self.graph.constants[edge.tensor]
        return self.store((edge.tensor, grid), "step", lambda: grid.steps_over(values))

    def whole(self, value: int) -> str:
        """Return an int64 constant."""
        return self.store(("whole", value), str(value), lambda: np.array(value, np.int64))

    def repeated(self, per_block: str, axis: int, block: int, length: int, label: str) -> str:
        """Repeat a value for each block, for each of `length` places along an axis."""
        if block >= length:
            return per_block
        places = self.once("Range", *map(self.whole, (0, length, 1)), name="blocks/Range")
        indices = self.once("Div", places, self.whole(block), name="blocks/Div")
        return self.once("Gather", per_block, indices, name=f"{label}/Gather", axis=axis)

    def inputs(self, node: Node, given: Mapping[Edge, str] | None = None) -> tuple[str, ...]:
        """Deliver a node's inputs but for those `given`, and any bias that it has gained."""
        if node.op in SHAPE_READERS:
            return (self._for_shape(node.inputs[0]),)
        layer = Layer.of(self.graph, node)
        regular = layer if layer and layer.regular else None
        edges = map(node.edge, range(2 if regular else len(node.inputs)))
        inputs = tuple((given or {}).get(edge) or self.deliver(edge) for edge in edges)
        return (*inputs, *self.bias(regular)) if regular else inputs

    def outputs(self, node: Node) -> tuple[str, ...]:
        return tuple(self._inner.get(tensor, tensor) for tensor in node.outputs)

    def bias(self, layer: Layer) -> tuple[str, ...]:
        """Return a regular layer's bias, if it has one."""
        if (bias := self.numbers.bias(layer)) is None:
            return ()
        if grid := self.numbers.bias_grid(layer):
            return (self.stored(grid.quantize(bias.astype(np.float64)), grid, layer.bias_name),)
        changed = layer.node.name in self.plan.adjustments
        return (self.constant(bias, layer.bias_name) if changed else layer.bias_name,)

    def rewrite(self, node: Node) -> None:
        """Write a node again, here, in place of the one of its name. Nothing may have read that."""
        self.nodes.remove(next(each for each in reversed(self.nodes) if each.name == node.name))
        self.nodes.append(node)

    def _emit(self, node: Node) -> None:
        self.scope, form = node.scope, self.forms.get(node.name)
        outputs = self.outputs(node)
        if isinstance(form, Expansion):
            form.emit(self, node, outputs[0])
            return
        inputs = self.inputs(node)
        same = inputs == node.inputs and outputs == node.outputs
        self.append(node if same else replace(node, inputs=inputs, outputs=outputs))

    def _differs_outside(self, output: str) -> bool:
        edge = Edge(output, "", self.graph.outputs.index(output))
        return edge in self.plan.quantizers or self.plan.carried_factor(output) is not None

    def _output(self, edge: Edge) -> None:
        """Give an output of the model its pair, and its own name after that."""
        tensor = edge.tensor
        self.scope, self.origin = "", self.graph.nodes[self.graph.position[tensor]].name
        self.rename(value := self.deliver(edge), tensor)
        if (twin := self.counterparts.get(tensor)) and twin.tensor == value:
            self.counterparts[tensor] = twin._replace(tensor=tensor)

    def _close(self, path: str) -> None:
        """Give a subgraph's outputs their pairs."""
        self.scope, outputs = path, []
        for index, tensor in enumerate(self.scopes[path].outputs):
            outputs.append(self.deliver(Edge(tensor, path, index)))
            if tensor in self.types:
                self.types[outputs[-1]] = self.types[tensor]
        self.scopes[path] = replace(self.scopes[path], outputs=tuple(outputs))

    def _for_shape(self, tensor: str) -> str:
        """Return a tensor's codes if a kernel could give them, which a float reader would stop."""
        plan, edges = self.plan, self.plan.value_edges(tensor)
        formats = [plan.quantizers[edge][0].format for edge in edges if edge in plan.quantizers]
        only_codes = 0 < len(formats) == len(edges) and not plan.table.refusal_of(formats)
        if only_codes and tensor in self.graph.position:
            return self.codes(edges[0])
        return self._inner.get(tensor, tensor)

    def _constant(self, edge: Edge) -> str:
        if edge in self.plan.quantizers:
            return self.dequantize(self.codes(edge), self.numbers.grid(edge), edge.tensor)
        if (identity := self.numbers.identity(edge)) == edge.tensor:
            return edge.tensor
        name = self.store((edge.tensor, identity), "", lambda: self.numbers.constant(edge))
        self._versions[name] = Version(identity, self.numbers.origin(edge))
        return name

    def _weight_codes(self, edge: Edge) -> str:
        numbers, pairs = self.numbers, self.plan.quantizers[edge]
        identity, chosen = numbers.identity(edge), numbers.chosen_codes(edge)
        grids = tuple(numbers.grid(edge, pair) for pair in pairs)
        key = edge.tensor, identity, grids, id(chosen)
        name = self.store(key, "codes", lambda: numbers.codes(edge))
        if chosen is None and len(grids) == 1:
            self._versions[name] = Version(identity, numbers.origin(edge), grids[0])
        return name

    def store(
        self, key: tuple[str, *tuple[object, ...]], part: str, make: Callable[[], Array]
    ) -> str:
        """Add a constant once for all its readers. It is named after the key's tensor."""
        if (part, key) not in self._stored:
            self._stored[part, key] = self.constant(make(), f"{key[0]}/{part}" if part else key[0])
        return self._stored[part, key]

    def _rescale(
        self, value: str, tensor: str, has: PerChannel | None, wants: PerChannel | None
    ) -> str:
        """Turn a tensor that is divided by one factor into one that is divided by another."""
        if has == wants:
            return value
        ratio = np.divide(has.spread if has else 1, wants.spread if wants else 1)
        factor = self.store((tensor, has, wants), "factor", lambda: ratio)
        return self.once("Mul", value, factor, name=f"{tensor}/Mul")
