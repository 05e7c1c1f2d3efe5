"""Netron's own files, and models for it to draw."""

import json
import math
import re
from functools import cache

import onnx

from workbench.errors import WorkbenchError
from workbench.graph.graph import Array, Graph, element_type
from workbench.io.write import to_proto
from workbench.result import Result
from workbench.widgets.history import Subject
from workbench.widgets.scripts import STATIC, netron_file
from workbench.widgets.topics.diff import ALL, diff_of, drawing
from workbench.widgets.topics.excerpt import excerpt
from workbench.widgets.topics.folds import blocks_of
from workbench.widgets.topics.topic import Json, WithBytes, topic
from workbench.widgets.worker import Urgency

#: What Netron imports on its way to drawing an ONNX file.
MODULES = """base browser flatbuffers grapher hdf5 json onnx onnx-proto protobuf python tar text
    view xml zip""".split()  # noqa: SIM905
POLICY = (
    "default-src 'none'; script-src 'unsafe-inline' blob:; style-src 'unsafe-inline'; "
    "img-src data: blob:"
)
#: The view's own background, in place of Netron's greys.
PAPER = """<style>
    .default, .welcome, .target { background-color: light-dark(#ffffff, #16181d); }
</style>"""

#: Constants with more elements are sent without their values. A weight's steps have fewer.
LARGE = 4096


@topic(Urgency.DRAW)
def netron(_: Subject) -> Json:
    return _files()


@topic(Urgency.DRAW)
def model(
    subject: Subject,
    side: str,
    step: str = ALL,
    against: int | None = None,
    part: int | None = None,
    near: str | None = None,
) -> WithBytes:
    """Of a model with blocks, send a `part`: by default that with the node `near`, or the first."""
    diff = diff_of(subject, step, against)
    outline = (diff.before if side == "before" else diff.after).outline
    if side == "runtime":
        proto, caption = _runtime_model(subject.result), "After the runtime's own optimizations"
    else:
        proto, caption = _light(outline.graph), diff.labels[side]
    titles, homes = blocks_of(drawing(diff))
    rest = len(titles)
    if part is None:
        part = homes.get(near, rest) if near else 0
    if titles and part <= rest:
        nodes, origins = outline.graph.nodes, outline.origins
        parts = {t: homes.get(origins[n.name], rest) for n in nodes for t in n.outputs if t}
        proto = excerpt(proto, parts, part)
    data = {
        "caption": f"{caption}. Large weights are left out.",
        "parts": titles and [*titles, "Outside the blocks", "The whole model, which is slow"],
        "part": part,
    }
    return WithBytes(data, proto.SerializeToString())


@cache
def _files() -> Json:
    page = re.sub(r"<(link|script|meta http-equiv)\b.*", "", netron_file("index.html"))
    head = f"""<meta http-equiv="Content-Security-Policy" content="{POLICY}">
        <style>{netron_file("grapher.css")}</style>
        <script>{(STATIC / "netron" / "frame.js").read_text("utf-8")}</script>"""
    operators = json.loads(netron_file("onnx-metadata.json"))
    for operator in operators:
        operator.pop("examples", None)  # most of the file's 6 MB
    return {
        "page": page.replace("<head>", f"<head>{head}").replace("</head>", f"{PAPER}</head>"),
        "modules": {f"{name}.js": netron_file(f"{name}.js") for name in MODULES},
        "metadata": json.dumps(operators),
    }


def _light(graph: Graph) -> onnx.ModelProto:
    def store(proto: onnx.GraphProto, name: str, array: Array) -> None:
        if array.size <= LARGE:
            proto.initializer.append(onnx.numpy_helper.from_array(array, name))
        else:
            proto.initializer.add(name=name, dims=array.shape, data_type=element_type(array.dtype))

    return to_proto(graph, store)


def _runtime_model(result: Result) -> onnx.ModelProto:
    if (proto := result.runtime_model) is None:
        raise WorkbenchError(f"{result.target.title} does not give the graph that it runs as ONNX.")
    _lighten(proto.graph)
    return proto


def _lighten(graph: onnx.GraphProto) -> None:
    for tensor in graph.initializer:
        if math.prod(tensor.dims) > LARGE:
            tensor.CopyFrom(
                onnx.TensorProto(name=tensor.name, dims=tensor.dims, data_type=tensor.data_type)
            )
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                _lighten(attribute.g)
