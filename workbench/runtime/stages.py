"""Running a graph a few nodes at a time, so that its outputs need not all exist at once.

Each stage's outputs can be used and freed while they are still in the CPU's cache, and the next
stage then writes to the same memory. Sessions can share memory only through an allocator for the
whole process, which is the host program's to choose. So the stages are the branches of one session.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from onnx import TensorProto, helper

from workbench.graph.builder import Builder
from workbench.graph.graph import Array, Graph, Node, Scope
from workbench.runtime.session import Provider, Session

#: A stage ends once its outputs add up to this many bytes.
_STAGE_BYTES = 2**23
#: Each call gives an empty tensor for every other output. Stages grow, to keep those to so many.
_MOST_IDLE = 20_000
#: What may be handed from one stage to another. NumPy has no sequences, and not every number type.
_PORTABLE = {TensorProto.FLOAT, TensorProto.INT64, TensorProto.INT32, TensorProto.BOOL}


class Stages:
    """A graph opened as a chain of stages, given about how many bytes its outputs have."""

    def __init__(
        self, graph: Graph, sizes: Mapping[str, int], providers: Sequence[Provider], **settings: Any
    ) -> None:
        self._outputs = set(graph.outputs)
        self._graphs = cut(graph, sizes) if sizes else [graph]
        self._switch = _Switch(graph, self._graphs) if len(self._graphs) > 1 else None
        whole = self._switch.finish().pruned() if self._switch else self._graphs[0]
        self._session = Session(whole, providers=providers, **settings)
        self._last_use = {t: stage for stage in self._graphs for t in stage.inputs}

    def __call__(self, feed: Mapping[str, Array]) -> Iterator[tuple[str, Array]]:
        """Yield the graph's outputs. A stage runs when those of the last have all been taken."""
        carried = dict(feed)
        for number, stage in enumerate(self._graphs):
            values = self._run(number, {t: carried[t] for t in stage.inputs})
            carried = {t: x for t, x in carried.items() if self._last_use.get(t) is not stage}
            carried |= {t: x for t, x in values.items() if t in self._last_use}
            yield from ((t, values.pop(t)) for t in stage.outputs if t in self._outputs)

    def _run(self, number: int, feed: Mapping[str, Array]) -> dict[str, Array]:
        if not self._switch:
            return self._session(feed)
        outer = {tensor: self._switch.outer[tensor] for tensor in self._graphs[number].outputs}
        values = self._session(self._switch.feed(number, feed), list(outer.values()))
        return {tensor: values[name] for tensor, name in outer.items()}


class _Switch(Builder):
    """One graph with an If for each stage, which gives empty tensors unless it is chosen.

    It declares no shapes: the runtime would refuse a value that does not fit a wrong one.
    """

    def __init__(self, whole: Graph, stages: Sequence[Graph]) -> None:
        super().__init__(whole, "stage")
        self._given = {t: self._like(t) for t in sorted({t for s in stages for t in s.inputs})}
        self._flags = [self.tensor(TensorProto.BOOL) for _ in stages]
        self._idle = {flag: np.array(False) for flag in self._flags}
        self._idle |= {name: self._empty(tensor) for tensor, name in self._given.items()}
        #: The output under which each stage's results come.
        self.outer = {t: self._like(t) for stage in stages for t in stage.outputs}
        for stage, flag in zip(stages, self._flags, strict=True):
            self._branch(stage, flag)
        self.scopes[""] = Scope(tuple(self._idle), tuple(self.outer.values()))

    def feed(self, number: int, values: Mapping[str, Array]) -> dict[str, Array]:
        given = {self._given[tensor]: array for tensor, array in values.items()}
        return self._idle | {self._flags[number]: np.array(True)} | given

    def _branch(self, stage: Graph, flag: str) -> None:
        owner, chosen, idle = (self.names.fresh("stage") for _ in range(3))
        # The runtime packs only a subgraph's own weights, and that changes a product's last bits.
        own = {name: self.constant(array, name) for name, array in stage.constants.items()}
        stage = stage.renamed(own | {tensor: self._given[tensor] for tensor in stage.inputs})
        self.nodes += [replace(node, scope=node.scope or chosen) for node in stage.nodes]
        for path, scope in stage.scopes.items():
            self.scopes[path] = replace(scope, parent=scope.parent or chosen)
        blanks = {self._like(tensor): self._empty(tensor) for tensor in stage.outputs}
        self.constants |= blanks
        self.scopes[chosen] = Scope((), stage.outputs, owner, "then_branch")
        self.scopes[idle] = Scope((), tuple(blanks), owner, "else_branch")
        self.nodes.append(Node(owner, "If", (flag,), tuple(self.outer[t] for t in stage.outputs)))

    def _like(self, tensor: str) -> str:
        return self.tensor(self.graph.dtype(tensor))

    def _empty(self, tensor: str) -> Array:
        return np.empty(0, self.graph.numpy_dtype(tensor))


def cut(graph: Graph, sizes: Mapping[str, int]) -> list[Graph]:
    """Return graphs that, run in order, give the outputs of this one."""
    stages: list[Graph] = []
    main = [node for node in graph.nodes if not node.scope]
    needed, end, size = set(graph.outputs), len(main), 0
    enough = max(_STAGE_BYTES, sum(sizes.values()) * len(sizes) / _MOST_IDLE)
    for start in reversed(range(len(main))):
        size += sum(sizes.get(tensor, 0) for tensor in main[start].outputs)
        if size >= enough or not start:
            stage, size = stage_of(graph, main[start:end], needed), 0
            if all(t in graph.inputs or graph.dtype(t) in _PORTABLE for t in stage.inputs):
                stages.append(stage)
                needed.update(stage.inputs)
                end = start
    return stages[::-1]


def resumed(graph: Graph, tensors: Iterable[str]) -> Graph:
    """Return the graph from the first node that these tensors need on, if it can start there."""
    main = [node for node in graph.nodes if not node.scope]
    wanted = set(tensors)
    owners = {graph.scopes[path].owner for t in wanted for path in graph.lineage(graph.scope_of(t))}
    needed = (n.name in owners or not wanted.isdisjoint(n.inputs + n.outputs) for n in main)
    start = next((place for place, is_needed in enumerate(needed) if is_needed), 0)
    rest = stage_of(graph, main[start:], set(graph.outputs))
    given = {t: graph.dtype(t) for t in rest.inputs if t not in graph.inputs}
    known = wanted <= {
        *rest.inputs,
        *rest.position,
        *(t for s in rest.scopes.values() for t in s.inputs),
    }
    if not known or not _PORTABLE.issuperset(given.values()):
        return graph
    shapeless = {t: helper.make_tensor_type_proto(dtype, None) for t, dtype in given.items()}
    return replace(rest, types={**rest.types, **shapeless})


def stage_of(graph: Graph, nodes: Sequence[Node], needed: set[str]) -> Graph:
    """Return the graph of some nodes of the main scope, with their subgraphs."""
    made = [tensor for node in nodes for tensor in node.outputs]
    inner = [node for node in graph.nodes if node.scope]
    stage = replace(graph, nodes=(*inner, *nodes)).with_outputs(t for t in made if t in needed)
    read = [tensor for node in stage.nodes for tensor in node.inputs]
    read += [tensor for scope in stage.scopes.values() for tensor in scope.outputs]
    given = {t for t in read if t and not graph.scope_of(t) and t not in graph.constants}
    inputs = tuple(sorted(given.difference(made)))
    return replace(stage, scopes={**stage.scopes, "": Scope(inputs, stage.outputs)})
