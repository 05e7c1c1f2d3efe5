"""From a `Graph` to an ONNX model, in memory or on disk."""

import glob
import hashlib
import mmap
import os
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

from workbench.files import StrPath, inherit_access, replacing, writable
from workbench.graph.graph import SMALL, Array, Graph, Node, element_type, stored_bytes
from workbench.graph.operators import is_standard

#: Constants that add up to more bytes than this go in a file of their own: protobuf stops at 2 GiB.
EXTERNAL_DATA_BYTES = 1_900_000_000

#: The tag of `ir_version`, the first field of every model.
_ONNX_START = b"\x08"

#: Writes a large constant into a graph, given its name and values.
Store = Callable[[onnx.GraphProto, str, Array], None]


def _is_plain(array: Array) -> bool:
    """Tell whether ONNX stores an array as NumPy does, unlike strings or packed 4-bit codes."""
    return issubclass(array.dtype.type, np.number | np.bool_) or array.dtype.name == "bfloat16"


def _embed(graph: onnx.GraphProto, name: str, array: Array) -> None:
    if not _is_plain(array):
        graph.initializer.append(numpy_helper.from_array(array, name))
        return
    tensor = _declare(graph, name, array)  # filled in place, which saves copying the bytes twice
    tensor.raw_data = numpy_helper.tobytes_little_endian(array)


def _declare(graph: onnx.GraphProto, name: str, array: Array) -> onnx.TensorProto:
    return graph.initializer.add(name=name, dims=array.shape, data_type=element_type(array.dtype))


def to_proto(graph: Graph, store: Store = _embed) -> onnx.ModelProto:
    """Return the graph as a model."""
    model = onnx.ModelProto()
    model.CopyFrom(graph.header)
    _Writer(graph, store).scope("", model.graph)
    return model


def write(graph: Graph, path: Path, data_name: str = "") -> None:
    """Write a model, with its weights beside it if there is a `data_name` for them."""
    if not data_name:
        path.write_bytes(to_proto(graph).SerializeToString())
        return
    with path.with_name(data_name).open("wb") as data:

        def spill(proto: onnx.GraphProto, name: str, array: Array) -> None:
            if array.dtype.hasobject:
                return _embed(proto, name, array)
            data.write(bytes(-data.tell() % 4096))  # whole pages, for a runtime to map
            tensor = _declare(proto, name, array)
            tensor.data_location = onnx.TensorProto.EXTERNAL
            place = {"location": data_name, "offset": data.tell(), "length": stored_bytes(array)}
            for key, value in place.items():
                tensor.external_data.add(key=key, value=str(value))
            if _is_plain(array):
                array.astype(array.dtype.newbyteorder("<"), copy=False).tofile(data)
            else:
                data.write(numpy_helper.from_array(array).raw_data)
            return None

        path.write_bytes(to_proto(graph, spill).SerializeToString())


def save(graph: Graph, path: StrPath) -> None:
    """Write a model so that the earlier one at `path`, external data included, survives a failure.

    External data is named after its content, so it never replaces that of the earlier model.
    """
    target = Path(os.path.realpath(writable(path)))
    data = set[Path]()
    if graph.nbytes > EXTERNAL_DATA_BYTES:
        data.add(target.with_name(f"{target.name}.{fingerprint(graph)[:8]}.data"))
    unused = {file for file in data if not file.exists()}
    try:
        with replacing(path) as draft:
            earlier = _data_only_of(target)
            write(graph, draft, *(file.name for file in data))
            for file in data:
                inherit_access(target, draft.with_name(file.name))
                draft.with_name(file.name).replace(file)
        unused = earlier - data
    finally:
        for file in unused:
            with suppress(OSError):
                file.unlink()


def _data_only_of(model: Path) -> set[Path]:
    """Return the external data that an earlier `save` wrote, and that only this model reads.

    A model finds its data by a relative name, so any copy that reads it is in the same folder.
    """
    ours = model.parent.glob(f"{glob.escape(model.name)}.{'[0-9a-f]' * 8}.data")
    return {
        data
        for data in ours
        if [file for file in model.parent.iterdir() if _may_read(file, data)] == [model]
    }


def _may_read(file: Path, data: Path) -> bool:
    if not file.is_file() or file.is_symlink() or file.suffix == ".data":
        return False
    try:
        with file.open("rb") as stream:
            if stream.read(1) != _ONNX_START:
                return False
            with mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as content:
                return content.find(data.name.encode(), 0) >= 0
    except OSError:
        return True


def fingerprint(graph: Graph) -> str:
    """Return a hash of the structure and the weights."""
    digest = hashlib.sha256()

    def absorb(proto: onnx.GraphProto, name: str, array: Array) -> None:
        _declare(proto, name, array)
        strings = array.dtype.hasobject
        digest.update(repr(array.tolist()).encode() if strings else array.ravel().view("B").data)

    digest.update(to_proto(graph, absorb).SerializeToString(deterministic=True))
    return digest.hexdigest()


class _Writer:
    def __init__(self, graph: Graph, store: Store) -> None:
        self.graph, self.store = graph, store
        self.nodes: defaultdict[str, list[Node]] = defaultdict(list)
        self.constants: defaultdict[str, list[str]] = defaultdict(list)
        for node in graph.nodes:
            self.nodes[node.scope].append(node)
        for name in graph.constants:
            self.constants[self._home(name)].append(name)
        self.names = graph.names()

    def _home(self, constant: str) -> str:
        """Return the innermost scope from which all of a constant's readers can see it."""
        graph = self.graph
        if len(graph.scopes) == 1:
            return ""
        readers = {edge.reader for edge in graph.edges(constant)}
        paths = [r if r in graph.scopes else graph.by_name[r].scope for r in readers] or [""]
        levels: Iterable[tuple[str, ...]] = zip(*map(graph.lineage, set(paths)), strict=False)
        return [level[0] for level in levels if len(set(level)) == 1][-1]

    def scope(self, path: str, proto: onnx.GraphProto) -> None:
        for name in self.constants[path]:
            array = self.graph.constants[name]
            (self.store if array.size > SMALL else _embed)(proto, name, array)
        for node in self.nodes[path]:
            self._node(node, proto)

        scope = self.graph.scopes[path]
        declared = {value.name: value.type for value in (*proto.input, *proto.output)}
        defaults = [value.name for value in proto.input if value.name in self.graph.constants]
        inputs = (*scope.inputs, *defaults)
        for values, names in ((proto.input, inputs), (proto.output, scope.outputs)):
            del values[:]
            for name in names:
                values.add(name=name, type=declared.get(name, self.graph.types.get(name)))

    def _node(self, node: Node, graph: onnx.GraphProto) -> None:
        name = node.name.removeprefix(f"{node.scope}/") if node.scope else node.name
        if node.op == "Swish" and node.attribute("alpha", 1.0) == 1.0:  # standard from opset 24
            gate = self.names.fresh(f"{node.name}/gate")
            graph.node.add(name=gate, op_type="Sigmoid", input=node.inputs, output=[gate])
            node = replace(node, op="Mul", inputs=(*node.inputs, gate), attributes={})
        domain, _, op = node.op.rpartition("::")
        proto = graph.node.add(name=name, op_type=op, input=node.inputs, output=node.outputs)
        if domain:
            proto.domain = domain
        if not is_standard(node.op):
            for tensor in node.outputs:  # ONNX cannot infer these
                if tensor in self.graph.types and not self.graph.is_output(tensor):
                    graph.value_info.add(name=tensor, type=self.graph.types[tensor])
        proto.attribute.extend(node.attributes.values())
        for path in self.graph.subgraphs.get(node.name, ()):
            key = self.graph.scopes[path].attribute
            inner = proto.attribute.add(name=key, type=onnx.AttributeProto.GRAPH).g
            inner.name = key
            self.scope(path, inner)
