"""Carrying the tensors of subgraphs out to the main graph, where they can be outputs.

Each scope writes its tensors on a *tape*, a flat float vector of records
`[number, rank, *shape, *values]`, and hands that to its parent as one more output. A tape has the
same type whichever branch ran, however many iterations there were, and whatever shapes they had.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from onnx import TensorProto

from workbench.graph.builder import Builder
from workbench.graph.graph import Array, Graph, Node

_BLANK = np.empty(0, np.float32)


def with_tapes(graph: Graph, tensors: Sequence[str]) -> tuple[Graph, list[str]]:
    """Return a graph that records these tensors, and the tapes that reach its main scope."""
    build = _Tapes(graph, tensors)
    for node in graph.nodes:
        build.record(node)
    return build.finish(), build.parts[""]


def records(tape: Array) -> Iterator[tuple[int, Array]]:
    """Yield the number and the values of each tensor on a tape."""
    at = 0
    while at < len(tape):
        number, rank = int(tape[at]), int(tape[at + 1])
        start = at + 2 + rank
        shape = tape[at + 2 : start].astype(np.int64)
        at = start + int(shape.prod())
        yield number, tape[start:at].reshape(shape)


class _Tapes(Builder):
    def __init__(self, graph: Graph, tensors: Sequence[str]) -> None:
        super().__init__(graph, "tape")
        self.wanted: defaultdict[str, list[tuple[int, str]]] = defaultdict(list)
        #: For each scope, the tapes that its subgraphs hand to it.
        self.parts: defaultdict[str, list[str]] = defaultdict(list)
        for number, tensor in enumerate(tensors):
            self.wanted[graph.scope_of(tensor)].append((number, tensor))

    def record(self, node: Node) -> None:
        paths = self.graph.subgraphs.get(node.name, [])
        taped = any(self.wanted[path] or self.parts[path] for path in paths)
        if taped and node.op == "If":
            self._tape_if(node, paths)
        elif taped and node.op == "Loop":
            self._tape_loop(node, paths[0])
        elif taped and node.op == "Scan":
            self._tape_scan(node, paths[0])
        else:
            self.append(node)

    def _tape_if(self, node: Node, branches: list[str]) -> None:
        for path in branches:
            scope = self.scopes[path]
            self.scopes[path] = replace(scope, outputs=(*scope.outputs, self._tape(path)))
        self.append(replace(node, outputs=(*node.outputs, self._new_part(node.scope))))

    def _tape_loop(self, node: Node, path: str) -> None:
        """Carry the tape as the loop's first variable."""
        body, so_far = self.scopes[path], self._vector()
        self.parts[path].insert(0, so_far)
        self.scopes[path] = replace(
            body,
            inputs=(*body.inputs[:2], so_far, *body.inputs[2:]),
            outputs=(body.outputs[0], self._tape(path), *body.outputs[1:]),
        )
        inputs = (node.input(0), node.input(1), self.constant(_BLANK), *node.inputs[2:])
        outputs = (self._new_part(node.scope), *node.outputs)
        self.append(replace(node, inputs=inputs, outputs=outputs))

    def _tape_scan(self, node: Node, path: str) -> None:
        """A Scan cannot carry a tape that grows, so it becomes a Loop that indexes its inputs."""
        body, count = self.scopes[path], node.attribute("num_scan_inputs")
        states = len(node.inputs) - count
        axes = node.attribute("scan_input_axes", [0] * count)
        backwards = node.attribute("scan_input_directions", [0] * count)

        trip = self.tensor(TensorProto.INT64, ())
        going, still_going = (self.tensor(TensorProto.BOOL, ()) for _ in range(2))
        inside = {scope for scope in self.scopes if path in self.graph.lineage(scope)}
        body_nodes = [n for n in self.nodes if n.scope in inside]
        self.nodes = [n for n in self.nodes if n.scope not in inside]
        self.scope = path
        from_end = self.add("Sub", np.int64(-1), trip)
        self.add("Identity", going, output=still_going)
        for source, row, axis, backward in zip(
            node.inputs[states:], body.inputs[states:], axes, backwards, strict=True
        ):
            self.add("Gather", source, from_end if backward else trip, output=row, axis=axis)
        self.nodes += body_nodes

        self.scope = node.scope
        shape = self.add("Shape", node.inputs[states])
        trips = self.add("Gather", shape, np.int64(axes[0]))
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
        self.scope, default = scan.scope, [0] * (index + 1)
        if scan.attribute("scan_output_directions", default)[index]:
            bounds = (np.array([v], np.int64) for v in (-1, -(2**62), 0, -1))
            rows = self.add("Slice", rows, *bounds)
        if axis := scan.attribute("scan_output_axes", default)[index]:
            order = list(range(1, len(self.graph.shape(output) or ())))
            order.insert(axis % (len(order) + 1), 0)
            rows = self.add("Transpose", rows, perm=order)
        self.add("Identity", rows, output=output)

    def _tape(self, path: str) -> str:
        self.scope, parts = path, [self.constant(_BLANK), *self.parts[path]]
        for number, tensor in self.wanted[path]:
            shape = self.add("Shape", tensor)
            layout = self.add("Concat", self.add("Shape", shape), shape, axis=0)
            parts += [
                self.constant(np.array([number], np.float32)),
                self.add("Cast", layout, to=TensorProto.FLOAT),
                self.add("Reshape", tensor, np.array([-1], np.int64)),
            ]
        return self.add("Concat", *parts, output=self._vector(), axis=0)

    def _new_part(self, path: str) -> str:
        self.parts[path].append(self._vector())
        return self.parts[path][-1]

    def _vector(self) -> str:
        return self.tensor(TensorProto.FLOAT, (None,))
