"""Running one node at a time in ONNX Runtime, on arrays."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import onnx
from onnx import helper

from workbench.graph.graph import Array, Graph, Node, Scope, attributes, element_type
from workbench.graph.operators import WEIGHTED
from workbench.runtime.session import Session


class Operators:
    """Nodes that differ only in their operands share a session, so a model needs a few dozen."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        #: How many threads the next calls may use.
        self.threads = 1
        self._sessions: dict[Hashable, Session] = {}

    def __call__(self, node: Node, operands: Sequence[Any]) -> list[Any]:
        """Return a node's results. An operand that is left out is None."""
        feed = {f"in{n}": _fed(value) for n, value in enumerate(operands) if value is not None}
        settings = (each.SerializeToString() for each in node.attributes.values())
        types = tuple((name, *_type_of(value)) for name, value in feed.items())
        threads = self.threads if node.op in WEIGHTED | {"Softmax"} else 1
        key = threads, node.op, *settings, tuple(map(bool, node.outputs)), types
        if key not in self._sessions:
            self._sessions[key] = self._open(node, len(operands), feed, threads)
        results = self._sessions[key](feed)
        return [results.get(f"out{n}") for n in range(len(node.outputs))]

    def run(self, op: str, *operands: Array | None, **values: Any) -> Array:
        """Return the result of an operator with these attributes."""
        return np.asarray(self(Node("", op, (), ("y",), "", attributes(**values)), operands)[0])

    def _open(self, node: Node, count: int, feed: dict[str, Any], threads: int) -> Session:
        inputs = tuple(name if (name := f"in{n}") in feed else "" for n in range(count))
        outputs = tuple(name and f"out{n}" for n, name in enumerate(node.outputs))
        header = self._graph.header
        graph = Graph(
            (replace(node, inputs=inputs, outputs=outputs, scope=""),),
            {"": Scope(tuple(feed), tuple(filter(None, outputs)))},
            {},
            {name: _declared(value) for name, value in feed.items()},
            onnx.ModelProto(ir_version=header.ir_version, opset_import=header.opset_import),
            libraries=self._graph.libraries,
        )
        return Session(graph, threads=threads, optimize=False, enable_cpu_mem_arena=False)


def _fed(value: Any) -> Any:
    return value if isinstance(value, list) else np.asarray(value, order="C")


def _type_of(value: Any) -> tuple[int, bool]:
    """Return the type of a value's elements, and whether it is a sequence."""
    if isinstance(value, list):
        return element_type(value[0].dtype) if value else onnx.TensorProto.FLOAT, True
    return element_type(value.dtype), False


def _declared(value: Any) -> onnx.TypeProto:
    dtype, sequence = _type_of(value)
    tensor = helper.make_tensor_type_proto(dtype, None)
    return helper.make_sequence_type_proto(tensor) if sequence else tensor
