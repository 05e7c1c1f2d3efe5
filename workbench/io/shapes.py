"""What a model declares of its inputs and outputs: their shapes, and their types."""

from collections.abc import Iterable, Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from numbers import Integral

import onnx

from workbench.errors import WorkbenchError, listed, unknown
from workbench.graph.graph import Graph, Shape
from workbench.io.inference import with_proven_shapes

Shapes = Mapping[str, Sequence[int]]


def is_fixed(shape: Shape | None) -> bool:
    """Tell whether a shape has no free size. Some exporters write a free one as −1."""
    return shape is not None and all(isinstance(size, int) and size >= 0 for size in shape)


def free_inputs(graph: Graph) -> list[str]:
    return [name for name in graph.inputs if not is_fixed(graph.shape(name))]


def in_words(shapes: Shapes) -> str:
    return listed(f"{name!r} fixed to {tuple(shape)}" for name, shape in shapes.items())


def checked_shapes(given: object, graph: Graph) -> dict[str, tuple[int, ...]]:
    """Return a user's shapes, unless the model's inputs cannot have them."""
    if not isinstance(given, Mapping):
        raise WorkbenchError(f"Expected a dict of {{input: shape}} as shapes=, not {given!r}.")
    for name, shape in given.items():
        if name not in graph.inputs:
            raise unknown("input, in shapes=,", name, graph.inputs)
        sizes = isinstance(shape, tuple | list) and all(isinstance(n, Integral) for n in shape)
        if not sizes or min(shape, default=1) < 1:
            raise WorkbenchError(
                f"Expected sizes of 1 or more as the shape of {name!r}, such as (1, 3, 224, 224), "
                f"not {shape!r}."
            )
        if (own := graph.shape(name)) is not None and not _can_be(own, shape):
            sizes_written = ", ".join(str(n) if is_fixed((n,)) else "?" for n in own)
            raise WorkbenchError(
                f"The input {name!r} takes [{sizes_written}], so it cannot have {tuple(shape)}."
            )
    return {name: tuple(map(int, shape)) for name, shape in given.items()}


def _can_be(own: Shape, shape: Sequence[int]) -> bool:
    pairs = zip(own, shape, strict=False)
    return len(own) == len(shape) and all(a == b or not is_fixed((a,)) for a, b in pairs)


def declare(values: Iterable[onnx.ValueInfoProto], shapes: Shapes) -> None:
    """Give these shapes to the inputs or outputs that have their names."""
    for value in (value for value in values if value.name in shapes):
        dtype = value.type.tensor_type.elem_type
        value.type.CopyFrom(onnx.helper.make_tensor_type_proto(dtype, shapes[value.name]))


def with_shapes(graph: Graph, shapes: Shapes) -> Graph:
    """Return a graph with these shapes of inputs, and with the fixed ones that follow."""
    header = deepcopy(graph.header)
    declare(header.graph.input, shapes)
    types = {**graph.types, **{v.name: v.type for v in header.graph.input if v.name in shapes}}
    proven = with_proven_shapes(replace(graph, header=header, types=types))
    fixed = {t: kind for t, kind in proven.types.items() if is_fixed(proven.shape(t))}
    for value in (value for value in header.graph.output if value.name in fixed):
        if value.type.tensor_type.elem_type == fixed[value.name].tensor_type.elem_type:
            value.type.CopyFrom(fixed[value.name])
    return replace(graph, header=header, types=types | fixed)


def with_end_types(graph: Graph, dtypes: Mapping[str, int]) -> Graph:
    """Return a graph that declares other element types for some inputs and outputs."""
    header, types = deepcopy(graph.header), dict(graph.types)
    for value in (v for v in (*header.graph.input, *header.graph.output) if v.name in dtypes):
        value.type.tensor_type.elem_type = dtypes[value.name]
        types[value.name] = value.type
    return replace(graph, header=header, types=types)
