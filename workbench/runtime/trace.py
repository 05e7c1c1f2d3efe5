"""One run of a graph, recorded call by call, with its branches taken and its loops unrolled."""

from collections import ChainMap, Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import count
from typing import Any

import numpy as np

from workbench.errors import WorkbenchError
from workbench.graph.graph import Array, Edge, Graph, Node, attributes
from workbench.progress import check
from workbench.runtime.operators import Operators
from workbench.runtime.session import Session
from workbench.runtime.stages import stage_of

_MOST_BYTES = 2**32


@dataclass(frozen=True, eq=False)
class Value:
    """What a tensor held, at one trip of any loop that it is in. None if it is left out."""

    array: Any


@dataclass(frozen=True, eq=False)
class Call:
    """One execution of a node."""

    node: Node
    #: For each input, the edge of the graph that it came by.
    edges: Sequence[Edge]
    inputs: Sequence[Value]
    outputs: Sequence[Value]
    #: Gives its results for other operands.
    run: Callable[[Sequence[Any]], list[Any]]

    @property
    def operands(self) -> list[Any]:
        return [each.array for each in self.inputs]


_Names = ChainMap[str, Value]


class Trace:
    """The calls that a feed leads to, in order, and every value that they made."""

    def __init__(self, graph: Graph, operators: Operators, feed: Mapping[str, Array]) -> None:
        self.graph, self.operators = graph, operators
        self.calls: list[Call] = []
        self._bytes = 0
        #: How many values each activation had, over all trips.
        self.sizes = Counter({tensor: np.size(array) for tensor, array in feed.items()})
        self._nodes = {path: [n for n in graph.nodes if n.scope == path] for path in graph.scopes}
        given = {"": None, **graph.constants, **feed}
        self.values = _Names({name: Value(array) for name, array in given.items()})
        self.outputs = dict(zip(graph.outputs, self._scope("", self.values), strict=True))

    def _scope(self, path: str, names: _Names) -> list[Value]:
        for node in self._nodes[path]:
            names.update(zip(node.outputs, self._node(node, names), strict=False))
            names[""] = Value(None)
            for tensor in self.graph.activations.intersection(node.outputs):
                self.sizes[tensor] += np.size(names[tensor].array)
        ends = (Edge(t, path, index) for index, t in enumerate(self.graph.scopes[path].outputs))
        return [self._passed(edge, names[edge.tensor]) for edge in ends]

    def _node(self, node: Node, names: _Names) -> Sequence[Value]:
        edges = [node.edge(index) for index in range(len(node.inputs))]
        inputs = [names[tensor] for tensor in node.inputs]
        if node.name not in self.graph.subgraphs:
            return self._call(node, edges, inputs, partial(self.operators, node))
        unroll = {"If": self._if, "Loop": self._loop, "Scan": self._scan}.get(node.op)
        if unroll is None:
            return self._whole(node, names)
        return unroll(node, list(map(self._passed, edges, inputs)), names)

    def _call(
        self,
        node: Node,
        edges: Sequence[Edge],
        inputs: Sequence[Value],
        run: Callable[[Sequence[Any]], list[Any]],
    ) -> Sequence[Value]:
        check()
        outputs = [Value(array) for array in run([each.array for each in inputs])]
        self._bytes += sum(getattr(each.array, "nbytes", 0) for each in outputs)
        if self._bytes > _MOST_BYTES:
            raise WorkbenchError(
                f"An error budget holds one feed's activations, and these pass {_MOST_BYTES >> 30} "
                "GiB. Give smaller feeds."
            )
        self.calls.append(Call(node, edges, inputs, outputs, run))
        return outputs

    def _passed(self, edge: Edge, value: Value) -> Value:
        """Record an edge into or out of a scope, since it may have a pair."""
        node = Node(edge.reader, "Identity", (edge.tensor,), (edge.tensor,))
        return self._call(node, [edge], [value], list)[0]

    def _add(self, op: str, *operands: Value | Array, **values: Any) -> Value:
        node = Node("", op, (), ("y",), "", attributes(**values))
        inputs = [each if isinstance(each, Value) else Value(each) for each in operands]
        return self._call(node, (), inputs, partial(self.operators, node))[0]

    def _body(self, node: Node, attribute: str, names: _Names, *inputs: Value) -> list[Value]:
        scopes = self.graph.scopes
        path = next(p for p in self.graph.subgraphs[node.name] if scopes[p].attribute == attribute)
        own = dict(zip(scopes[path].inputs, inputs, strict=True))
        return self._scope(path, names.new_child(own))

    def _if(self, node: Node, inputs: list[Value], names: _Names) -> list[Value]:
        return self._body(node, "then_branch" if inputs[0].array else "else_branch", names)

    def _loop(self, node: Node, inputs: list[Value], names: _Names) -> list[Value]:
        most, going, *state = inputs
        going, rows = Value(np.array(True)) if going.array is None else going, []
        for trip in count() if most.array is None else range(most.array.item()):
            if not going.array:
                break
            going, *results = self._body(node, "body", names, Value(np.array(trip)), going, *state)
            state, row = results[: len(state)], results[len(state) :]
            rows.append(row)
        stacked = node.outputs[len(state) :]
        return state + [self._stack(t, [row[n] for row in rows]) for n, t in enumerate(stacked)]

    def _scan(self, node: Node, inputs: list[Value], names: _Names) -> list[Value]:
        def setting(name: str, index: int) -> int:
            return int(node.attribute(f"scan_{name}", [0] * (index + 1))[index])

        carried = len(inputs) - node.attribute("num_scan_inputs")
        state, scanned, rows = inputs[:carried], inputs[carried:], []
        for trip in range(scanned[0].array.shape[setting("input_axes", 0)]):
            places = (~trip if setting("input_directions", n) else trip for n in count())
            slices = (
                self._add("Gather", whole, np.array(place), axis=setting("input_axes", n))
                for n, (whole, place) in enumerate(zip(scanned, places, strict=False))
            )
            results = self._body(node, "body", names, *state, *slices)
            state = results[:carried]
            rows.append(results[carried:])
        for n, tensor in enumerate(node.outputs[carried:]):
            column = [row[n] for row in rows][:: -1 if setting("output_directions", n) else 1]
            state.append(self._stack(tensor, column, setting("output_axes", n)))
        return state

    def _stack(self, tensor: str, rows: list[Value], axis: int = 0) -> Value:
        if not rows:
            shape = [n if isinstance(n, int) else 0 for n in self.graph.shape(tensor) or (0,)]
            return Value(np.empty(shape, self.graph.numpy_dtype(tensor)))
        raised = (self._add("Unsqueeze", row, np.array([axis])) for row in rows)
        return self._add("Concat", *raised, axis=axis)

    def _whole(self, node: Node, names: _Names) -> Sequence[Value]:
        """Run an unknown operator together with its subgraphs."""
        stage = stage_of(self.graph, [node], set(node.outputs))
        session = Session(stage)

        def run(operands: Sequence[Any]) -> list[Any]:
            results = session(dict(zip(stage.inputs, operands, strict=True)))
            return [results.get(tensor) for tensor in node.outputs]

        return self._call(node, (), [names[tensor] for tensor in stage.inputs], run)
