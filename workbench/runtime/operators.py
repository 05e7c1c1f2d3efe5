"""Running one node at a time in ONNX Runtime, on arrays."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper

from workbench.graph.graph import Array, Graph, Node, attributes, element_type
from workbench.runtime.session import Session


class Operators:
    """Nodes that differ only in their operands share a session, so a model needs a few dozen."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._sessions: dict[Hashable, Session] = {}

    def __call__(self, node: Node, operands: Sequence[Any]) -> list[Any]:
        """Return a node's results. An operand that is left out is None."""
        feed = {f"in{n}": _fed(value) for n, value in enumerate(operands) if value is not None}
        settings = (each.SerializeToString() for each in node.attributes.values())
        types = tuple((name, *_type_of(value)) for name, value in feed.items())
        key = node.op, *settings, tuple(map(bool, node.outputs)), types
        if key not in self._sessions:
            self._sessions[key] = self._open(node, len(operands), feed)
        results = self._sessions[key](feed)
        return [results.get(f"out{n}") for n in range(len(node.outputs))]

    def run(self, op: str, *operands: Array | None, **values: Any) -> Array:
        """Return the result of an operator with these attributes."""
        return np.asarray(self(Node("", op, (), ("y",), "", attributes(**values)), operands)[0])

    def _open(self, node: Node, count: int, feed: dict[str, Any]) -> Session:
        domain, _, op = node.op.rpartition("::")
        inputs = [name if (name := f"in{n}") in feed else "" for n in range(count)]
        outputs = [name and f"out{n}" for n, name in enumerate(node.outputs)]
        only = helper.make_node(op, inputs, outputs, node.name, domain=domain)
        only.attribute.extend(node.attributes.values())
        graph = helper.make_graph(
            [only],
            "operator",
            [_declared(name, value) for name, value in feed.items()],
            [onnx.ValueInfoProto(name=name) for name in outputs if name],
        )
        header = self._graph.header
        model = helper.make_model(
            graph, opset_imports=header.opset_import, ir_version=header.ir_version
        )
        return Session(
            model.SerializeToString(),
            optimize=False,
            libraries=self._graph.libraries,
            enable_cpu_mem_arena=False,
        )


def _fed(value: Any) -> Any:
    return value if isinstance(value, list) else np.asarray(value, order="C")


def _type_of(value: Any) -> tuple[int, bool]:
    """Return the type of a value's elements, and whether it is a sequence."""
    if isinstance(value, list):
        return element_type(value[0].dtype) if value else onnx.TensorProto.FLOAT, True
    return element_type(value.dtype), False


def _declared(name: str, value: Any) -> onnx.ValueInfoProto:
    dtype, sequence = _type_of(value)
    declare = helper.make_tensor_sequence_value_info if sequence else helper.make_tensor_value_info
    return declare(name, dtype, None)
