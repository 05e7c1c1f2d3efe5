"""Seeing the values of any tensor, in any scope, while a model runs.

A tensor of the main graph simply becomes an output. One inside a subgraph cannot, so each scope
writes its tensors on a *tape*, a flat float vector of records `[number, rank, *shape, *values]`,
and hands that to its parent as one more output. A tape has the same type whichever branch ran,
however many iterations there were, and whatever shapes they had.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from onnx import TensorProto, helper

from workbench.graph.graph import Array, Graph, Node, attributes
from workbench.runtime.session import CPU, Provider
from workbench.runtime.stages import Stages


class Probe:
    """Runs a graph, and gives the values that float tensors took: none, one, or one per trip.

    Told the `sizes` of the values in bytes, it runs in stages, and `stream` holds a few at a time.
    """

    def __init__(
        self,
        graph: Graph,
        tensors: Iterable[str],
        providers: Sequence[Provider] = CPU,
        sizes: Mapping[str, int] | None = None,
        **settings: Any,
    ) -> None:
        tensors = list(dict.fromkeys(tensors))
        self._given = [t for t in tensors if t in graph.inputs]
        self._inner = [t for t in tensors if graph.scope_of(t)]
        outer = [t for t in tensors if not graph.scope_of(t) and t not in graph.inputs]
        self._outer = set(outer)
        graph, self._tapes = _Taper(graph, self._inner).finish()
        exposed = graph.with_outputs([*outer, *self._tapes] or graph.outputs)
        self._stages = Stages(exposed, sizes or {}, providers, **settings)

    def __call__(self, feed: Mapping[str, Array]) -> dict[str, list[Array]]:
        return dict(self.stream(feed))

    def stream(self, feed: Mapping[str, Array]) -> Iterator[tuple[str, list[Array]]]:
        """Yield each tensor with its values, and keep none that has been yielded."""
        for tensor, array in self._stages(feed):
            if tensor in self._outer:
                yield tensor, [array]
            elif tensor in self._tapes:
                trips = defaultdict(list)
                for number, values in _records(array):
                    trips[self._inner[number]].append(values)
                yield from trips.items()
        yield from ((tensor, [feed[tensor]]) for tensor in self._given)


def _records(tape: Array) -> Iterator[tuple[int, Array]]:
    at = 0
    while at < len(tape):
        number, rank = int(tape[at]), int(tape[at + 1])
        start = at + 2 + rank
        shape = tape[at + 2 : start].astype(np.int64)
        at = start + int(shape.prod())
        yield number, tape[start:at].reshape(shape)


class _Taper:
    """Adds the tapes to a graph."""

    def __init__(self, graph: Graph, tensors: Sequence[str]) -> None:
        self.graph, self.names = graph, graph.names()
        self.nodes: list[Node] = []
        self.scopes, self.types = dict(graph.scopes), dict(graph.types)
        self.constants = dict(graph.constants)
        self.wanted: defaultdict[str, list[tuple[int, str]]] = defaultdict(list)
        self.parts: defaultdict[str, list[str]] = defaultdict(list)
        for number, tensor in enumerate(tensors):
            self.wanted[graph.scope_of(tensor)].append((number, tensor))

    def finish(self) -> tuple[Graph, list[str]]:
        """Return the new graph, and the tapes that reach its main scope."""
        for node in self.graph.nodes:
            paths = self.graph.subgraphs.get(node.name, [])
            taped = any(self.wanted[path] or self.parts[path] for path in paths)
            if taped and node.op == "If":
                self._tape_if(node, paths)
            elif taped and node.op == "Loop":
                self._tape_loop(node, paths[0])
            elif taped and node.op == "Scan":
                self._tape_scan(node, paths[0])
            else:
                self.nodes.append(node)
        graph = Graph(tuple(self.nodes), self.scopes, self.constants, self.types, self.graph.header)
        return graph, self.parts[""]

    def _tape_if(self, node: Node, branches: list[str]) -> None:
        for path in branches:
            scope = self.scopes[path]
            self.scopes[path] = replace(scope, outputs=(*scope.outputs, self._tape(path)))
        self.nodes.append(replace(node, outputs=(*node.outputs, self._new_part(node.scope))))

    def _tape_loop(self, node: Node, path: str) -> None:
        """Carry the tape as the loop's first variable."""
        body, so_far = self.scopes[path], self._vector()
        self.parts[path].insert(0, so_far)
        self.scopes[path] = replace(
            body,
            inputs=(*body.inputs[:2], so_far, *body.inputs[2:]),
            outputs=(body.outputs[0], self._tape(path), *body.outputs[1:]),
        )
        inputs = (node.input(0), node.input(1), self._constant([]), *node.inputs[2:])
        outputs = (self._new_part(node.scope), *node.outputs)
        self.nodes.append(replace(node, inputs=inputs, outputs=outputs))

    def _tape_scan(self, node: Node, path: str) -> None:
        """A Scan cannot carry a tape that grows, so it becomes a Loop that indexes its inputs."""
        body, count = self.scopes[path], node.attribute("num_scan_inputs")
        states = len(node.inputs) - count
        axes = node.attribute("scan_input_axes", [0] * count)
        backwards = node.attribute("scan_input_directions", [0] * count)

        trip, going, still_going = (self.names.fresh("loop") for _ in range(3))
        self.types[trip] = helper.make_tensor_type_proto(TensorProto.INT64, [])
        self.types[going] = helper.make_tensor_type_proto(TensorProto.BOOL, [])
        self.types[still_going] = self.types[going]
        inside = {scope for scope in self.scopes if path in self.graph.lineage(scope)}
        body_nodes = [n for n in self.nodes if n.scope in inside]
        self.nodes = [n for n in self.nodes if n.scope not in inside]
        from_end = self._add(path, "Sub", self._constant(-1, np.int64), trip)
        self._add(path, "Identity", going, output=still_going)
        for source, row, axis, backward in zip(
            node.inputs[states:], body.inputs[states:], axes, backwards, strict=True
        ):
            self._add(path, "Gather", source, from_end if backward else trip, output=row, axis=axis)
        self.nodes += body_nodes

        shape = self._add(node.scope, "Shape", node.inputs[states])
        trips = self._add(node.scope, "Gather", shape, self._constant(axes[0], np.int64))
        self.scopes[path] = replace(
            body, inputs=(trip, going, *body.inputs[:states]), outputs=(still_going, *body.outputs)
        )
        stacked = [self.names.fresh("stacked") for _ in node.outputs[states:]]
        inputs, outputs = (trips, "", *node.inputs[:states]), (*node.outputs[:states], *stacked)
        self._tape_loop(Node(node.name, "Loop", inputs, outputs, node.scope), path)
        for index, rows in enumerate(stacked):
            self._arrange(node, index, rows, node.outputs[states + index])

    def _arrange(self, scan: Node, index: int, rows: str, output: str) -> None:
        """Put the rows that a Loop stacked in the order and on the axis that the Scan asked for."""
        default = [0] * (index + 1)
        if scan.attribute("scan_output_directions", default)[index]:
            bounds = (self._constant([v], np.int64) for v in (-1, -(2**62), 0, -1))
            rows = self._add(scan.scope, "Slice", rows, *bounds)
        if axis := scan.attribute("scan_output_axes", default)[index]:
            order = list(range(1, len(self.graph.shape(output) or ())))
            order.insert(axis % (len(order) + 1), 0)
            rows = self._add(scan.scope, "Transpose", rows, perm=order)
        self._add(scan.scope, "Identity", rows, output=output)

    def _tape(self, path: str) -> str:
        parts = [self._constant([]), *self.parts[path]]
        for number, tensor in self.wanted[path]:
            shape = self._add(path, "Shape", tensor)
            layout = self._add(path, "Concat", self._add(path, "Shape", shape), shape, axis=0)
            parts += [
                self._constant([number]),
                self._add(path, "Cast", layout, to=TensorProto.FLOAT),
                self._add(path, "Reshape", tensor, self._constant([-1], np.int64)),
            ]
        return self._add(path, "Concat", *parts, output=self._vector(), axis=0)

    def _new_part(self, path: str) -> str:
        self.parts[path].append(self._vector())
        return self.parts[path][-1]

    def _vector(self) -> str:
        name = self.names.fresh("tape")
        self.types[name] = helper.make_tensor_type_proto(TensorProto.FLOAT, [None])
        return name

    def _constant(self, value: Any, dtype: type = np.float32) -> str:
        name = self.names.fresh("tape")
        self.constants[name] = np.array(value, dtype)
        return name

    def _add(self, path: str, op: str, *inputs: str, output: str = "", **values: Any) -> str:
        name = self.names.fresh("tape")
        self.nodes.append(Node(name, op, inputs, (output or name,), path, attributes(**values)))
        return output or name
