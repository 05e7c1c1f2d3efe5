"""Raising a model's opset with ONNX's converter, and mending what that gets wrong."""

import copy
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import onnx
from onnx import helper

from workbench.errors import WorkbenchError
from workbench.graph.builder import Builder
from workbench.graph.graph import Graph, Node
from workbench.io.inference import with_inferred_types

#: Passes work in opset 21, which has 16-bit Q/DQ, unless an operator cannot be converted that far.
OPSETS = (21, 17, 13)
#: Converting makes at most this many values of one.
_GROWTH = 8


def opset_of(model: onnx.ModelProto) -> int | None:
    return next((int(o.version) for o in model.opset_import if not o.domain), None)


def converted(original: onnx.ModelProto) -> onnx.ModelProto:
    """Return a copy of the model at the latest of `OPSETS` that it can reach."""
    model = copy.deepcopy(original)
    if (current := opset_of(model)) is None:
        model.opset_import.add(domain="", version=OPSETS[0])
        return model
    for node in _all_nodes(model.graph):
        if node.op_type == "GroupNormalization" and not node.domain:
            return model  # opset 21 changes the shape of its gain, and the converter fails at that
        if node.op_type == "Resize" and current < 13:
            _respell_tensorflow_resize(node)
    if current == 8 and (scans := [n for n in _all_nodes(model.graph) if n.op_type == "Scan"]):
        model = _past_batched_scans(model, scans)
    for opset in OPSETS:
        if opset <= current:
            return model
        try:
            return _convert(model, opset)
        except RuntimeError as error:
            failure = error
    raise WorkbenchError(
        f"The model has opset {current}, and cannot be converted to {OPSETS[-1]}, which "
        f"quantization needs. Export it with a later opset. ({failure})"
    )


def _convert(model: onnx.ModelProto, opset: int) -> onnx.ModelProto:
    try:
        result = onnx.version_converter.convert_version(model, opset)
    except onnx.version_converter.ConvertError:
        _keep_numbers_apart((model := copy.deepcopy(model)).graph)
        result = onnx.version_converter.convert_version(model, opset)
    del result.graph.output[:]  # it has inferred their shapes, but they are the user's to declare
    result.graph.output.extend(model.graph.output)
    return result


def _keep_numbers_apart(graph: onnx.GraphProto, first: int = 0) -> None:
    """Give each subgraph more values than the graphs around it can come to have, all unused.

    The converter names what it adds by counting a graph's values, so it may shadow an outer one.
    """
    own = len(graph.input) + len(graph.initializer) + sum(len(n.output) for n in graph.node)
    for inner in (a.g for node in graph.node for a in node.attribute if a.HasField("g")):
        _keep_numbers_apart(inner, first + _GROWTH * own)
    spare = (f"unused/{first}/{number}" for number in range(first))
    graph.initializer.extend(
        helper.make_tensor(name, onnx.TensorProto.FLOAT, [0], []) for name in spare
    )


def _all_nodes(graph: onnx.GraphProto) -> Iterator[onnx.NodeProto]:
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from _all_nodes(attribute.g)


def _past_batched_scans(model: onnx.ModelProto, scans: list[onnx.NodeProto]) -> onnx.ModelProto:
    """Return an opset-8 model in opset 9, whose Scan has no batch axis.

    The converter would drop that axis from the model's own inputs, so the Scans go past it under
    the name of an operator that it leaves alone.
    """
    for scan in scans:
        _scan_over_batch(scan)
    hidden = [node for node in _all_nodes(model.graph) if node.op_type == "Scan"]
    for node in hidden:
        node.op_type = "If"
    model = _convert(model, 9)
    for node in _all_nodes(model.graph):
        if any(attribute.name == "num_scan_inputs" for attribute in node.attribute):
            node.op_type = "Scan"
    return model


def _scan_over_batch(scan: onnx.NodeProto) -> None:
    """Make a Scan go over the batch of all its inputs, with one inside it for each sequence."""
    lengths, *inputs = scan.input
    if lengths:
        raise WorkbenchError(
            f"The Scan of {scan.output[0]!r} has sequence lengths, as only opset 8 can. "
            "Export the model with a later opset."
        )
    rows, results = (
        [f"{scan.output[0]}/{part}{index}" for index in range(len(names))]
        for part, names in (("row", inputs), ("result", scan.output))
    )
    inner = helper.make_node("Scan", rows, results, "sequence")
    inner.attribute.extend(scan.attribute)
    for attribute in inner.attribute:
        attribute.name = attribute.name.replace("directions", "scan_input_directions")
    given, made = (list(map(helper.make_empty_tensor_value_info, each)) for each in (rows, results))
    body = helper.make_graph([inner], "batch", given, made)
    scan.CopyFrom(
        helper.make_node(
            "Scan", inputs, scan.output, scan.name, body=body, num_scan_inputs=len(inputs)
        )
    )


def _respell_tensorflow_resize(resize: onnx.NodeProto) -> None:
    """Opset 13 has no `tf_half_pixel_for_nn`, but `floor(x)` is `x − ½` with halves rounded up."""
    given = {attribute.name: attribute for attribute in resize.attribute}
    mode, rounding = given.get("coordinate_transformation_mode"), given.get("nearest_mode")
    if mode and rounding and (mode.s, rounding.s) == (b"tf_half_pixel_for_nn", b"floor"):
        mode.s, rounding.s = b"half_pixel", b"round_prefer_ceil"


def mended(graph: Graph, original: int | None) -> Graph:
    """Return a graph that was converted from an `original` opset, without the converter's slips."""
    if original is None or original >= 13:
        return graph
    nodes = [_plain_softmax(graph, node) or node for node in graph.nodes]
    graph = replace(graph, nodes=tuple(nodes))
    return (_with_shrinking_resizes(graph) if original == 10 else graph).pruned()


def _plain_softmax(graph: Graph, reshape: Node) -> Node | None:
    """Undo `Reshape(Softmax(Flatten(x)), Shape(x))` where only the last axis is flattened.

    The converter writes that whenever it does not know the rank, and it slows a transformer down.
    """
    softmax, shape = (
        map(graph.producer, reshape.inputs) if reshape.op == "Reshape" else (None, None)
    )
    if not softmax or not shape or not softmax.op.endswith("Softmax") or shape.op != "Shape":
        return None
    flatten = graph.producer(softmax.inputs[0])
    if not flatten or flatten.op != "Flatten" or flatten.inputs != shape.inputs:
        return None
    last = len(graph.shape(flatten.inputs[0]) or ()) - 1
    if flatten.attribute("axis", 1) not in (-1, last) or not graph.sole_reader(softmax.output):
        return None
    return replace(softmax, inputs=flatten.inputs, outputs=reshape.outputs)


def _with_shrinking_resizes(graph: Graph) -> Graph:
    """Opset 10 rounds positions up along an axis that shrinks, and the converter rounds them down.

    Where the scales may do both, one Resize shrinks and a second enlarges.
    """
    build = Builder(graph)
    one = build.constant(np.float32(1), "one")
    for node in graph.nodes:
        nearest = node.op == "Resize" and node.attribute("mode", b"nearest") == b"nearest"
        known, build.scope = graph.constants.get(node.input(2)), node.scope
        if not nearest or (known is not None and known.min() >= 1):
            build.append(node)
            continue
        up = node.with_attributes(nearest_mode="ceil")
        if known is not None and known.max() <= 1:
            build.append(up)
            continue
        x, region, scales = node.inputs[:3]
        less, more = (build.add(op, scales, one, name=f"{node.name}/{op}") for op in ("Min", "Max"))
        shrunk = build.names.fresh(f"{node.name}/less")
        build.append(replace(up, name=shrunk, inputs=(x, region, less), outputs=(shrunk,)))
        build.append(replace(node, inputs=(shrunk, region, more)))
    return with_inferred_types(build.finish())
