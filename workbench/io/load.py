"""Loading a user's model: as it is, and in the one form that the passes know."""

import hashlib
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import onnx
from google.protobuf.message import DecodeError

from workbench.errors import WorkbenchError
from workbench.files import StrPath, located
from workbench.graph.graph import Array, Graph, Versions
from workbench.graph.interface import PAST
from workbench.io import paddle, upgrade
from workbench.io.export import Pair, Settings, models_in
from workbench.io.float16 import widened
from workbench.io.inference import with_inferred_types, with_runtime_types
from workbench.io.options import session_options
from workbench.io.pair import Skeleton, joined
from workbench.io.read import read
from workbench.io.shapes import Shapes, checked_shapes, declare, with_shapes
from workbench.io.skeleton import split
from workbench.io.write import fingerprint
from workbench.memo import cached_property
from workbench.memory import LARGE_BYTES, release

Model = StrPath | onnx.ModelProto
Libraries = StrPath | Sequence[StrPath] | None

MAX_NODES = 100_000
MAX_DEPTH = 16

#: What ONNX's tools raise for a model that parses, but makes no sense.
_MALFORMED = (
    LookupError,
    RuntimeError,
    TypeError,
    ValueError,
    onnx.checker.ValidationError,
    onnx.shape_inference.InferenceError,
    onnx.version_converter.ConvertError,
)


@dataclass(frozen=True, eq=False)
class ModelFile:
    """A user's model, read once: nothing here changes if the file later does."""

    #: With the file's own opset, operators and types.
    graph: Graph
    #: None for a `ModelProto`.
    path: Path | None
    #: Every file that the model is stored in.
    files: tuple[Path, ...]
    _file_hash: str | None
    _ir_version: int
    _skeleton: onnx.ModelProto = field(repr=False)
    _weights: Mapping[str, Array] = field(repr=False)
    #: For an encoder with its decoder, whose `path` is their folder.
    pair: Pair | None = None
    #: The folder that it was given as, if it is Optimum's.
    folder: Path | None = None
    #: Those that the user has given its inputs.
    shapes: Shapes = field(default_factory=dict)

    @property
    def name(self) -> str:
        if self.folder:
            return self.folder.resolve().name
        return self.path.stem if self.path else self.graph.header.graph.name or "model"

    @property
    def suffix(self) -> str:
        """That of a path to save it to."""
        return "" if self.pair else ".onnx"

    @property
    def settings(self) -> Settings:
        """How a language model writes, by the files beside it."""
        if self.path is None:
            return Settings()
        return Settings.in_folder(self.path if self.pair else self.path.parent)

    @property
    def sha256(self) -> str:
        """The hash of the ONNX file or, where there is none, of the graph and its weights."""
        return self._file_hash or fingerprint(self.graph)

    def with_shapes(self, shapes: Shapes | None) -> "ModelFile":
        """Return the model with the shapes of some inputs fixed."""
        if shapes is None or not (fixed := checked_shapes(shapes, self.graph)):
            return self
        if self.pair or any(PAST.fullmatch(name) for name in self.graph.inputs):
            raise WorkbenchError("A decoder's cache grows as it writes, so shapes= cannot fix it.")
        declare((skeleton := deepcopy(self._skeleton)).graph.input, fixed)
        with _reading(self.path):
            graph = with_shapes(self.graph, fixed)
        return replace(self, graph=graph, _skeleton=skeleton, shapes={**self.shapes, **fixed})

    @cached_property
    def normalized(self) -> Graph:
        """The model in the passes' opset, with its types inferred, computing in float32."""
        with _reading(self.path):
            graph = read(upgrade.converted(self._skeleton), self._weights).pruned()
            graph = replace(graph, libraries=self.graph.libraries)
            _check_inputs(graph)
            typed = with_runtime_types(with_inferred_types(graph))
        for name in self.graph.inputs:
            if len(graph.shape(name) or ()) != len(self.graph.shape(name) or ()):
                raise WorkbenchError(
                    f"Raising the model's opset would change its input {name!r}. "
                    "Export it with a later opset."
                )
        own = upgrade.opset_of(self._skeleton)
        graph = widened(upgrade.mended(typed, own))
        return replace(graph, own_versions=Versions(own or 0, self._ir_version))


def load(model: Model | ModelFile, custom_ops: Libraries = None) -> ModelFile:
    """Read a model. Its functions are inlined, and its Constant nodes become constants."""
    if isinstance(model, ModelFile):
        return model
    path, libraries = _path_of(model), _libraries(custom_ops)
    folder = path if path and path.is_dir() and not paddle.is_paddle(path) else None
    paths = models_in(folder) if folder else []
    path = paths[0] if len(paths) == 1 else path
    first, *others = map(_Part.of, paths) if paths else [_Part.of(model)]
    if sum(array.nbytes for array in first.skeleton[1].values()) > LARGE_BYTES:
        release()  # onnx-ir's graph is a cycle, which holds a second copy of the weights
    (skeleton, weights), files, file_hash, pair = first.skeleton, first.files, first.sha256, None
    with _reading(path):
        for decoder in others:
            pair = Pair(paths, skeleton.graph.output[0].name)
            skeleton, weights = joined(first.skeleton, decoder.skeleton)
            files, file_hash = [*files, *decoder.files], None
        graph = replace(read(skeleton, weights).pruned(), libraries=libraries)
    defaults = (value for part in (first, *others) for value in part.defaults)
    graph.header.graph.input.extend(v for v in defaults if v.name in graph.constants)
    version = max(part.ir_version for part in (first, *others))
    return ModelFile(
        graph, path, (*files, *libraries), file_hash, version, skeleton, weights, pair, folder
    )


class _Part(NamedTuple):
    """What is kept of one ONNX model, once its weights have been taken out of it."""

    skeleton: Skeleton
    files: list[Path]
    sha256: str | None
    ir_version: int
    #: Its inputs. One that is also a constant has a default, which a runtime may not fold.
    defaults: list[onnx.ValueInfoProto]

    @staticmethod
    def of(model: Model) -> "_Part":
        path = _path_of(model)
        proto, files, file_hash = (model, [], None) if path is None else _parse(path)
        assert isinstance(proto, onnx.ModelProto)
        _check_size(proto, str(path or "The model"))
        with _reading(path):
            skeleton, weights, external = split(proto, path and path.parent)
        inputs = list(map(deepcopy, proto.graph.input)) if proto.ir_version >= 4 else []
        return _Part((skeleton, weights), [*files, *external], file_hash, proto.ir_version, inputs)


def _libraries(given: Libraries) -> tuple[Path, ...]:
    """Return the libraries that the user names, each of which the runtime must be able to load."""
    names: Sequence[Any] = (
        given if isinstance(given, list | tuple) else [] if given is None else [given]
    )
    for name in names:
        if not isinstance(name, str | os.PathLike):
            raise WorkbenchError(f"Expected the path of a library as custom_ops=, not {name!r}.")
    paths = tuple(map(located, names))
    session_options(paths)
    return paths


def _path_of(model: object) -> Path | None:
    if isinstance(model, onnx.ModelProto):
        return None
    if isinstance(model, str | os.PathLike):
        return located(model)
    if any(kind.__module__.startswith("torch.nn.") for kind in type(model).__mro__):
        raise WorkbenchError(
            f"{type(model).__name__} is a PyTorch module, and the workbench takes ONNX. Export it "
            'first, with torch.onnx.export(module.eval(), (example,), "model.onnx").'
        )
    raise WorkbenchError(
        f"Expected the model as a path or an onnx.ModelProto, not {type(model).__name__}."
    )


def _parse(path: Path) -> tuple[onnx.ModelProto, list[Path], str | None]:
    """Return the model, the files that it came from, and the hash of an ONNX file."""
    if paddle.is_paddle(path):
        return paddle.convert(path), paddle.files_of(path), None
    try:
        content = path.read_bytes()
        return onnx.load_from_string(content), [path], hashlib.sha256(content).hexdigest()
    except OSError as error:
        raise WorkbenchError(f"Cannot read the model {path}: {error.strerror}.") from error
    except DecodeError as error:
        raise WorkbenchError(
            f"{path} is not an ONNX model, or is cut short or nested too deeply. Expected a .onnx "
            "file, or a Paddle inference folder; export other formats to ONNX first."
        ) from error


@contextmanager
def _reading(path: Path | None) -> Iterator[None]:
    try:
        yield
    except _MALFORMED as error:
        cause = error.__cause__ or error
        detail = f"nothing defines the tensor {cause}" if isinstance(cause, KeyError) else cause
        raise WorkbenchError(
            f"{path or 'The model'} is not a valid ONNX model: {detail}"
        ) from error


def _check_size(model: onnx.ModelProto, label: str) -> None:
    """Refuse a model past the limits, counting each call of a function as its whole body."""
    functions = {(f.domain, f.name, f.overload): f for f in model.functions}

    def walk(body: onnx.GraphProto | onnx.FunctionProto, depth: int) -> Iterator[None]:
        if depth > MAX_DEPTH:
            raise WorkbenchError(f"{label} nests subgraphs past the limit of {MAX_DEPTH} levels.")
        for node in body.node:
            yield None
            if function := functions.get((node.domain, node.op_type, node.overload)):
                yield from walk(function, depth + 1)
            for attribute in node.attribute:
                if attribute.HasField("g"):
                    yield from walk(attribute.g, depth + 1)

    if not model.graph.output:
        raise WorkbenchError(f"{label} is not an ONNX model: it has no graph with outputs.")
    for count, _ in enumerate(walk(model.graph, 0), 1):
        if count > MAX_NODES:
            raise WorkbenchError(f"{label} has more nodes than the limit of {MAX_NODES:,}.")


def _check_inputs(graph: Graph) -> None:
    """Passes rely on a node having the inputs that its operator requires.

    ONNX's checker would see to that, but it also refuses many models that runtimes accept.
    """
    ops = {node.op for node in graph.nodes}
    least = {
        op: onnx.defs.get_schema(op, graph.opset).min_input
        for op in ops
        if onnx.defs.has(op, graph.opset)
    }
    for node in graph.nodes:
        if len(node.inputs) < least.get(node.op, 0) or not node.outputs:
            raise ValueError(f"the {node.op} {node.name!r} lacks an input or an output")
