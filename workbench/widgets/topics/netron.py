"""Netron's own files, and models for it to draw."""

import json
import math
import re
from functools import cache

import onnx

from workbench.errors import WorkbenchError
from workbench.graph.graph import Array, Graph, element_type
from workbench.graph.operators import QDQ
from workbench.io.write import to_proto
from workbench.measure.snapshot import Snapshot
from workbench.targets.numbering import numbered, restore_names, with_origins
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
_CONVERSIONS = QDQ | {"Transpose", "ReorderInput", "ReorderOutput"}
#: A node's name and operator, and the node of the plan that it was made for.
Drawn = tuple[str, str, str]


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
    snapshot = diff.before if side == "before" else diff.after
    outline = snapshot.outline
    if side == "runtime":
        (proto, drawn), caption = _runtime_model(snapshot), "After the runtime's own optimizations"
    else:
        proto, caption = _light(outline.graph), diff.labels[side]
        drawn = [(node.name, node.op, outline.origins[node.name]) for node in outline.graph.nodes]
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
        "names": list(_stand_ins(snapshot.plan.graph, drawn).items()),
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


def _runtime_model(snapshot: Snapshot) -> tuple[onnx.ModelProto, list[Drawn]]:
    lowered, target = snapshot.lowered, snapshot.target
    if (proto := target.runtime_model(numbered(lowered.graph))) is None:
        raise WorkbenchError(f"{target.title} does not give the graph that it runs as ONNX.")
    made = list(with_origins(lowered.graph, proto.graph))
    restore_names(lowered.graph, proto.graph)
    _lighten(proto.graph)
    for node, _ in made:
        node.name = node.name or node.output[0]
    return proto, [(n.name, n.op_type, lowered.origins.get(origin, "")) for n, origin in made]


def _stand_ins(graph: Graph, drawn: list[Drawn]) -> dict[str, str]:
    """Return what is drawn for each of a plan's nodes: its kernel, or what it is fused into."""
    names: dict[str, str] = {}
    for name, op, origin in drawn:
        own = graph.by_name.get(origin)
        if own and (op not in _CONVERSIONS or op == own.op):
            names[origin] = name if op.endswith(own.op) else names.get(origin, name)
    for node in graph.nodes:
        before = (maker.name for tensor in node.inputs if (maker := graph.producer(tensor)))
        names.setdefault(node.name, next((names[each] for each in before if names[each]), ""))
    return names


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
