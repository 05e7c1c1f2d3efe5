"""An immutable view of a model, with the nodes of all its scopes in one list."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper

from workbench.graph.derivation import Derivation, Origin, weight_of
from workbench.graph.operators import SHAPE_READERS, is_quantized
from workbench.memo import cached_property

Array = NDArray[Any]
Shape = tuple[int | str | None, ...]

#: A constant with more elements than this is a weight: never copied, nor needed to infer shapes.
SMALL = 256

#: The types in which a weight that is multiplied out is stored.
CODE_TYPES = onnx.TensorProto.INT8, onnx.TensorProto.INT4

#: How many values of these types go in a byte.
_PACKED = {"int4": 2, "uint4": 2, "float4_e2m1fn": 2, "int2": 4, "uint2": 4}


@dataclass(frozen=True, eq=False)
class Node:
    """An operator. `op` is written `domain::Op` outside the standard domain."""

    name: str
    op: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    scope: str = ""
    attributes: Mapping[str, onnx.AttributeProto] = field(default_factory=dict, repr=False)

    @property
    def output(self) -> str:
        """The first output."""
        return self.outputs[0]

    def input(self, index: int) -> str:
        """Return an input's name, or "" if it is left out."""
        return self.inputs[index] if index < len(self.inputs) else ""

    def attribute(self, name: str, default: Any = None) -> Any:
        """Return an attribute's value."""
        found = self.attributes.get(name)
        return default if found is None else helper.get_attribute_value(found)

    def with_attributes(self, **values: Any) -> Node:
        """Return a copy with these attributes set, and without those that are given as None."""
        kept = {
            name: old for name, old in self.attributes.items() if values.get(name, old) is not None
        }
        return replace(self, attributes=kept | attributes(**values))

    def edge(self, index: int) -> Edge:
        """Return the edge on which an input arrives."""
        return Edge(self.inputs[index], self.name, index)


def attributes(**values: Any) -> dict[str, onnx.AttributeProto]:
    """Return the attributes for a new node, leaving out those that are None."""
    return {
        name: (_whole_attribute if type(value) is int else helper.make_attribute)(name, value)
        for name, value in values.items()
        if value is not None
    }


@lru_cache(256)
def _whole_attribute(name: str, value: int) -> onnx.AttributeProto:
    """Every pair has an axis, and ONNX is slow to make one."""
    return helper.make_attribute(name, value)


@cache
def element_type(dtype: np.dtype[Any]) -> int:
    return int(helper.np_dtype_to_tensor_dtype(dtype))


def stored_bytes(array: Array) -> int:
    """Return an array's size in a file, which packs codes of less than a byte."""
    return math.ceil(array.nbytes / _PACKED.get(array.dtype.name, 1))


class Edge(NamedTuple):
    """A tensor and one reader: a node's name or, for an output of a scope, that scope's path."""

    tensor: str
    reader: str
    index: int  # type: ignore[assignment]


@dataclass(frozen=True)
class Scope:
    """The main graph, whose path is "", or the subgraph in one attribute of its `owner` node."""

    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    owner: str = ""
    attribute: str = ""
    parent: str = ""


class Versions(NamedTuple):
    opset: int
    ir: int


class Names:
    """Hands out names that are not yet taken."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._uses = dict.fromkeys(taken, 1)

    def fresh(self, wish: str) -> str:
        """Return `wish`, numbered if it is taken."""
        name = wish
        while name in self._uses:
            self._uses[wish] += 1
            name = f"{wish}_{self._uses[wish]}"
        self._uses[name] = 1
        return name


@dataclass(frozen=True, eq=False, repr=False)
class Graph:
    """A model. Names are unique across scopes, and constants are visible from all of them.

    `nodes` is in topological order, with the nodes of a subgraph ahead of their owner.
    `header` is the model without nodes or constants: opsets, metadata, inputs and outputs.
    """

    nodes: tuple[Node, ...]
    scopes: Mapping[str, Scope]
    constants: Mapping[str, Array]
    types: Mapping[str, onnx.TypeProto]
    header: onnx.ModelProto
    #: For each node and tensor that a prepare pass took away, what does its work now, or "".
    node_heirs: Mapping[str, str] = field(default_factory=dict)
    tensor_heirs: Mapping[str, str] = field(default_factory=dict)
    #: Those of the user's file, if loading has raised them.
    own_versions: Versions | None = None
    #: How that file stores the constants that have been folded or widened.
    derivations: Mapping[str, Derivation] = field(default_factory=dict)
    #: For each table that is tied to a layer, that layer's weight: its transpose, or itself.
    ties: Mapping[str, str] = field(default_factory=dict)
    #: The libraries that hold its custom operators.
    libraries: tuple[Path, ...] = ()

    @property
    def inputs(self) -> tuple[str, ...]:
        return self.scopes[""].inputs

    @property
    def outputs(self) -> tuple[str, ...]:
        return self.scopes[""].outputs

    @property
    def opset(self) -> int:
        return next(int(o.version) for o in self.header.opset_import if not o.domain)

    @cached_property
    def nbytes(self) -> int:
        """The size of the constants in a file."""
        return sum(map(stored_bytes, self.constants.values()))

    @cached_property
    def by_name(self) -> Mapping[str, Node]:
        return {node.name: node for node in self.nodes}

    @cached_property
    def position(self) -> Mapping[str, int]:
        """For each computed tensor, its producer's place in `nodes`."""
        return {t: i for i, node in enumerate(self.nodes) for t in node.outputs if t}

    @cached_property
    def layers(self) -> dict[Node, object]:
        """What `Layer.of` has found so far."""
        return {}

    @cached_property
    def _edges(self) -> Mapping[str, list[Edge]]:
        edges = defaultdict(list)
        for node in self.nodes:
            for index, tensor in enumerate(node.inputs):
                edges[tensor].append(Edge(tensor, node.name, index))
        for path, scope in self.scopes.items():
            for index, tensor in enumerate(scope.outputs):
                edges[tensor].append(Edge(tensor, path, index))
        edges.pop("", None)
        return dict(edges)

    @cached_property
    def _homes(self) -> Mapping[str, str]:
        homes = {t: path for path, scope in self.scopes.items() for t in scope.inputs}
        return homes | {t: node.scope for node in self.nodes for t in node.outputs}

    @cached_property
    def subgraphs(self) -> Mapping[str, list[str]]:
        """For each node that has subgraphs, their paths."""
        owned = defaultdict(list)
        for path, scope in self.scopes.items():
            if path:
                owned[scope.owner].append(path)
        return dict(owned)

    @cached_property
    def quantized(self) -> bool:
        """Whether it has operators that only a quantized model has, or multiplies codes out."""
        return any(is_quantized(node.op) or self._scales_codes(node) for node in self.nodes)

    def _scales_codes(self, node: Node) -> bool:
        """Tell whether a node is the Mul of `Cast(codes) × steps`."""
        cast = self.producer(node.inputs[0]) if node.op == "Mul" else None
        if cast is None or cast.op != "Cast" or node.inputs[1] in self.varying:
            return False
        while (before := self.producer(cast.inputs[0])) and before.op in ("Cast", "Transpose"):
            cast = before
        return cast.inputs[0] in self.constants and self.dtype(cast.inputs[0]) in CODE_TYPES

    @cached_property
    def varying(self) -> frozenset[str]:
        """The tensors that depend on the values fed, and not only on their shapes."""
        varying = {t for scope in self.scopes.values() for t in scope.inputs}
        for node in self.nodes:
            reads_values = node.op not in SHAPE_READERS and not varying.isdisjoint(node.inputs)
            if reads_values or node.name in self.subgraphs:
                varying.update(filter(None, node.outputs))
        return frozenset(varying)

    @cached_property
    def activations(self) -> frozenset[str]:
        """Those of them that are float."""
        return frozenset(t for t in self.varying if self.dtype(t) == onnx.TensorProto.FLOAT)

    def producer(self, tensor: str) -> Node | None:
        index = self.position.get(tensor)
        return None if index is None else self.nodes[index]

    def edges(self, tensor: str) -> Sequence[Edge]:
        """Return every use of a tensor."""
        return self._edges.get(tensor, ())

    def readers(self, tensor: str) -> list[Node]:
        """Return the nodes that read a tensor, once for each use."""
        return [self.by_name[e.reader] for e in self.edges(tensor) if e.reader in self.by_name]

    def sole_reader(self, tensor: str) -> Node | None:
        """Return the node that is a tensor's only use, if it is in the same scope."""
        edges = self.edges(tensor)
        reader = self.by_name.get(edges[0].reader) if len(edges) == 1 else None
        return reader if reader and reader.scope == self.scope_of(tensor) else None

    def is_output(self, tensor: str) -> bool:
        """Tell whether a tensor is an output of the model or of a subgraph."""
        return any(edge.reader in self.scopes for edge in self.edges(tensor))

    def scope_of(self, tensor: str) -> str:
        return self._homes.get(tensor, "")

    def lineage(self, path: str) -> list[str]:
        """Return the paths from the main graph down to a scope."""
        return [*self.lineage(self.scopes[path].parent), path] if path else [""]

    def dtype(self, tensor: str) -> int:
        """Return the ONNX element type, which is 0 if unknown."""
        if tensor in self.constants:
            return element_type(self.constants[tensor].dtype)
        return int(self.types[tensor].tensor_type.elem_type) if tensor in self.types else 0

    def numpy_dtype(self, tensor: str) -> np.dtype:
        """Return the type of a tensor's arrays, which must be known."""
        return helper.tensor_dtype_to_np_dtype(self.dtype(tensor))

    def shape(self, tensor: str) -> Shape | None:
        """Return the shape as far as it is known without running the model."""
        if tensor in self.constants:
            return self.constants[tensor].shape
        if tensor not in self.types or not self.types[tensor].tensor_type.HasField("shape"):
            return None
        dims = self.types[tensor].tensor_type.shape.dim
        return tuple(d.dim_value if d.HasField("dim_value") else d.dim_param or None for d in dims)

    def scalar(self, tensor: str) -> float | None:
        """Return the value of a constant that has one element."""
        array = self.constants.get(tensor)
        if array is None or array.size != 1 or not np.issubdtype(array.dtype, np.number):
            return None
        return float(array.item())

    def is_shared(self, tensor: str) -> bool:
        """Tell whether a constant has several readers, and is too large to copy for each."""
        return len(self.edges(tensor)) > 1 and self.constants[tensor].size > SMALL

    def origin(self, constant: str) -> Origin:
        """Return what the user's file holds for a constant."""
        return self.derivations.get(constant, self.constants[constant])

    def relatives(self, constant: str) -> Sequence[str]:
        """Return the constants, such as a table and its transpose, that one array gives."""
        return self._families[id(weight_of(self.origin(constant)))]

    @cached_property
    def _families(self) -> Mapping[int, list[str]]:
        families = defaultdict(list)
        for name in self.constants:
            families[id(weight_of(self.origin(name)))].append(name)
        return dict(families)

    def names(self) -> Names:
        """Return a source of names that clash with no node, tensor or scope."""
        return Names([*self.by_name, *self._homes, *self.constants, *self.scopes])

    def pruned(self) -> Graph:
        """Return the graph without the nodes and constants that no output needs."""
        needed, scopes, nodes = set(self.outputs), {"": self.scopes[""]}, []
        for node in reversed(self.nodes):
            if node.scope in scopes and not needed.isdisjoint(node.outputs):
                nodes.append(node)
                needed.update(filter(None, node.inputs))
                for path in self.subgraphs.get(node.name, ()):
                    scopes[path] = self.scopes[path]
                    needed.update(scopes[path].outputs)
        constants = {name: array for name, array in self.constants.items() if name in needed}
        return replace(self, nodes=tuple(reversed(nodes)), scopes=scopes, constants=constants)

    def with_outputs(self, tensors: Iterable[str]) -> Graph:
        """Return the part of the graph that computes other tensors of the main scope."""
        main = replace(self.scopes[""], outputs=tuple(tensors))
        return replace(self, scopes={**self.scopes, "": main}).pruned()

    def renamed(self, new: Mapping[str, str]) -> Graph:
        """Give other names to some tensors, wherever nodes and scopes use them."""

        def names(tensors: tuple[str, ...]) -> tuple[str, ...]:
            return tuple(new.get(tensor, tensor) for tensor in tensors)

        nodes = (replace(n, inputs=names(n.inputs), outputs=names(n.outputs)) for n in self.nodes)
        scopes = {
            path: replace(scope, inputs=names(scope.inputs), outputs=names(scope.outputs))
            for path, scope in self.scopes.items()
        }
        types = {new.get(tensor, tensor): kind for tensor, kind in self.types.items()}
        return replace(self, nodes=tuple(nodes), scopes=scopes, types=types)
