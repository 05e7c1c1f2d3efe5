"""Writing a graph in the opset of the user's file, raised only as far as its nodes need.

Passes work in one recent opset, but an older runtime refuses that, or misreads it. ONNX's converter
goes down for few operators, so a node is held against its earlier schema: an attribute that came
later must have its default, and an input that came later must be a constant that was an attribute.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache, partial
from typing import Any, NamedTuple, cast

import onnx
from onnx import TensorProto, helper

from workbench.graph.builder import Builder, Edit
from workbench.graph.graph import Graph, Node
from workbench.io.expansions import expansion_of

#: Before this opset, axes cannot be negative, and Resize has another meaning.
OLDEST = 11
#: Before this IR version, every constant has to be an input too.
_OLDEST_IR = 4


def downgrade(graph: Graph, expand: bool = True) -> tuple[Graph, dict[str, Edit]]:
    """Declare the least opset, from the graph's own on, that holds it once it has these edits.

    Unless it may `expand` an operator such as Gelu into older ones, the opset rises for that too.
    """
    if graph.own_versions is None:
        return graph, {}
    own, ir = graph.own_versions
    candidates = range(max(own, OLDEST), graph.opset)
    tried = ((opset, _edits(graph, opset, expand)) for opset in candidates)
    found = ((opset, edits) for opset, edits in tried if edits is not None)
    opset, edits = next(found, (graph.opset, {}))

    header = onnx.ModelProto()
    header.CopyFrom(graph.header)
    standard = next(each for each in header.opset_import if not each.domain)
    standard.version = opset
    packed = any(graph.dtype(name) == TensorProto.INT4 for name in graph.constants)
    needed = helper.find_min_ir_version_for([standard]) if opset != own or packed else _OLDEST_IR
    header.ir_version = max(ir, needed)
    return replace(graph, header=header, own_versions=None), edits


def may_expand(graph: Graph, node: Node) -> bool:
    """Tell whether a node becomes several, unless something else raises the opset."""
    own = graph.own_versions
    return bool(own and expansion_of(node) and _schema(node.op, max(own.opset, OLDEST)) is None)


def _edits(graph: Graph, opset: int, expand: bool) -> dict[str, Edit] | None:
    """Return what puts a graph in an earlier opset, or None if some node needs a later one."""
    edits: dict[str, Edit] = {}
    working = graph.opset
    for node in graph.nodes:
        new = _schema(node.op, working)
        if new is None or new.since <= opset:
            continue
        old = _schema(node.op, opset)
        if old is None and expand and (expansion := expansion_of(node)):
            edits[node.name] = expansion
        elif old is None or (earlier := _respelt(graph, node, new, old)) is None:
            return None
        elif earlier is not node:
            edits[node.name] = partial(_put, earlier)
    return edits


def _put(earlier: Node, build: Builder, _: Node) -> None:
    build.append(earlier)


class _Schema(NamedTuple):
    since: int
    #: The name and the element types of each input, 0 among them for unknown.
    inputs: list[tuple[str, frozenset[int]]]
    least_inputs: int
    most_inputs: int
    #: The type of each attribute, and its default.
    attributes: Mapping[str, tuple[Any, Any]]


@cache
def _schema(op: str, opset: int) -> _Schema | None:
    if not onnx.defs.has(op, opset):
        return None
    schema = onnx.defs.get_schema(op, opset)
    codes = {f"tensor({name.lower()})": code for name, code in TensorProto.DataType.items()}
    inputs = [(i.name, frozenset(codes.get(t, 0) for t in (*i.types, ""))) for i in schema.inputs]
    settings = {
        name: (int(cast(Any, each.type)), helper.get_attribute_value(each.default_value))
        for name, each in schema.attributes.items()
    }
    return _Schema(schema.since_version, inputs, schema.min_input, schema.max_input, settings)


def _respelt(graph: Graph, given: Node, new: _Schema, old: _Schema) -> Node | None:
    """Return a node as an earlier schema has it, or None if that cannot say the same."""
    version, in_old_words = _CHANGED_MEANING.get(given.op, (0, None))
    node = in_old_words(graph, given) if in_old_words and old.since < version else given
    if node is None:
        return None
    later = node.attributes.keys() - old.attributes.keys()
    if any(node.attribute(name) != new.attributes.get(name, (None, None))[1] for name in later):
        return None
    kept, moved = node.inputs[: old.most_inputs], {}
    for tensor, (name, _) in zip(node.inputs[len(kept) :], new.inputs[len(kept) :], strict=False):
        if not tensor:
            continue
        if tensor not in graph.constants or name not in old.attributes:
            return None
        values, kind = graph.constants[tensor].ravel().tolist(), old.attributes[name][0]
        is_list = kind == onnx.AttributeProto.INTS
        moved[name] = helper.make_attribute(name, values if is_list else values[0], attr_type=kind)
    if len(kept) < old.least_inputs or not all(kept[: old.least_inputs]):
        return None
    if any(graph.dtype(t) not in types for t, (_, types) in zip(kept, old.inputs, strict=False)):
        return None
    if not later and kept == node.inputs:
        return node
    settings = {name: value for name, value in node.attributes.items() if name not in later}
    return replace(node, inputs=kept, attributes=settings | moved)


def _one_step(graph: Graph, node: Node) -> Node | None:
    shape = graph.shape(node.inputs[1])
    return node.with_attributes(axis=None) if shape in ((), (1,)) else None


def _over_last_axis(graph: Graph, softmax: Node) -> Node | None:
    """It used to flatten all the axes from `axis` on."""
    axis, last = softmax.attribute("axis", -1), len(graph.shape(softmax.inputs[0]) or ()) - 1
    return softmax.with_attributes(axis=axis) if axis in (-1, last) else None


def _roi_align(graph: Graph, node: Node) -> Node | None:
    unshifted = node.attribute("coordinate_transformation_mode") == b"output_half_pixel"
    return node.with_attributes(coordinate_transformation_mode=None) if unshifted else None


def _grid_sample(graph: Graph, node: Node) -> Node:
    mode = node.attribute("mode", b"linear")
    return node.with_attributes(mode={b"linear": b"bilinear", b"cubic": b"bicubic"}.get(mode, mode))


#: What schemas do not tell: the opset in which a meaning changed, and how to say it before that.
_CHANGED_MEANING: dict[str, tuple[int, Callable[[Graph, Node], Node | None]]] = {
    **dict.fromkeys(("QuantizeLinear", "DequantizeLinear"), (13, _one_step)),
    **dict.fromkeys(("Hardmax", "LogSoftmax", "Softmax"), (13, _over_last_axis)),
    "RoiAlign": (16, _roi_align),
    "Split": (18, lambda graph, split: split.with_attributes(num_outputs=None)),
    "DFT": (20, lambda graph, dft: dft if dft.input(2) else dft.with_attributes(axis=-2)),
    "GridSample": (20, _grid_sample),
}
