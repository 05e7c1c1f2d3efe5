"""A plan whose graph is being rewritten by a prepare pass."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce

import numpy as np

from workbench.graph.derivation import Derivation, changed
from workbench.graph.graph import Array, Edge, Graph, Node, attributes
from workbench.graph.operators import QDQ
from workbench.io.inference import with_inferred_types
from workbench.plan.form import INTEGER, Form
from workbench.plan.inputs import Inputs
from workbench.plan.plan import Change, Plan, PlanView
from workbench.plan.quantizer import Quantizer, kind_of

#: The least and greatest value of a graph's tensor, unless calibration never reaches it.
Extremes = Callable[[Graph, str], tuple[float, float] | None]


class Rewrite(PlanView):
    """Collects edits to a graph. `graph` stays as the pass found it until they are all applied.

    Imported quantizers stay with the input of the node that they were on.
    """

    quantizers: dict[Edge, tuple[Quantizer, ...]]
    forms: dict[str, Form]

    def __init__(
        self,
        plan: Plan,
        reference: Graph | None = None,
        extremes: Extremes | None = None,
        inputs: Inputs | None = None,
    ) -> None:
        self.changes: list[Change] = []
        self.warnings: list[str] = []
        self.table, self.adjustments, self.coded = plan.table, plan.adjustments, plan.coded
        #: The float original of a quantized model, if the user gave one.
        self.reference = reference
        #: None if there is no calibration data.
        self.extremes = extremes
        self.inputs = inputs or Inputs()
        self.start_from(plan.graph)
        self.quantizers, self.forms = dict(plan.quantizers), dict(plan.forms)

    def start_from(self, graph: Graph) -> None:
        """Put another graph, with no quantizers, in the place of this one."""
        self.graph, self.names = graph, graph.names()
        self.quantizers, self.forms = {}, {}
        self.constants, self.derivations = dict(graph.constants), dict(graph.derivations)
        self.ties = dict(graph.ties)
        self._replacements: dict[str, Sequence[Node]] = {}
        self._rearranged: dict[object, str] = {}
        self._aliases: dict[str, str] = {}
        self._heirs: dict[str, Node] = {}

    def nodes(self, *ops: str) -> list[Node]:
        """Return the nodes of these types, or all, in every scope."""
        return [node for node in self.graph.nodes if not ops or node.op in ops]

    def is_replaced(self, node: Node) -> bool:
        return node.name in self._replacements

    def is_alias(self, tensor: str) -> bool:
        return tensor in self._aliases

    def note(self, node: Node, action: str, reason: str) -> None:
        self.changes.append(Change(node.name, action, reason))

    def decline(self, node: Node, reason: str) -> None:
        self.note(node, "declined", reason)

    def constant(self, wish: str, values: Array) -> str:
        """Add a constant, and return its name."""
        name = self.names.fresh(wish)
        self.constants[name] = values
        return name

    def rearranged(self, tensor: str, order: Sequence[int], shape: Sequence[int]) -> str:
        """Add a constant of `graph`, transposed and then reshaped, once for all its readers."""
        if (key := (tensor, tuple(order), tuple(shape))) not in self._rearranged:
            values = self.graph.constants[tensor].transpose(order).reshape(shape)
            name = self._rearranged[key] = self.constant(tensor, np.ascontiguousarray(values))
            turned = Derivation("Transpose", attributes(perm=order), (self.graph.origin(tensor),))
            self.derivations[name] = Derivation("Reshape", {}, (turned, np.array(shape)))
        return self._rearranged[key]

    def multiplied(self, tensor: str, factors: Sequence[Array], in_place: bool) -> str:
        """Multiply a constant of `graph`, or a copy of it, and keep track of how it is stored."""
        graph, name = self.graph, tensor if in_place else self.names.fresh(tensor)
        self.constants[name] = reduce(np.multiply, factors, graph.constants[tensor])
        origin = changed(graph.origin(tensor), "Mul", factors)
        traced = tensor in graph.derivations or len(graph.relatives(tensor)) > 1
        if traced and isinstance(origin, Derivation):
            self.derivations[name] = origin
        return name

    def replace(self, old: Sequence[Node], new: Sequence[Node]) -> None:
        """Put new nodes where the last of the old ones was, and remove the others."""
        self._replacements.update(dict.fromkeys((node.name for node in old), ()))
        self._replacements[old[-1].name] = new
        if heir := next((node for node in reversed(new) if node.op not in QDQ), None):
            self._heirs.update(dict.fromkeys((node.name for node in old), heir))

    def alias(self, tensor: str, equal: str) -> None:
        """Have the readers of a tensor take another in its place."""
        self._aliases[tensor] = self._aliases.get(equal, equal)

    def bypass(self, node: Node, index: int = 0) -> None:
        """Remove a node, whose readers take one of its inputs, with the pairs on that, instead."""
        self.alias(node.output, node.inputs[index])
        self.replace([node], [])
        if pairs := self.quantizers.get(node.edge(index)):
            for edge in self.graph.edges(node.output):
                self.quantizers[edge] = pairs + self.quantizers.get(edge, ())

    def commit(self) -> None:
        """Apply the edits so far, so that `graph` shows them."""
        plan = self.freeze()
        self.start_from(plan.graph)
        self.quantizers, self.forms = dict(plan.quantizers), dict(plan.forms)

    def freeze(self) -> Plan:
        constants = self.graph.constants
        edited = self._replacements or any(self.constants[k] is not constants[k] for k in constants)
        tied = self._aliases or self.ties != self.graph.ties
        graph, quantizers = self._rewritten() if edited or tied else self.graph, {}
        for (_, reader, index), pairs in self.quantizers.items():
            if node := graph.by_name.get(reader):
                edge = node.edge(index)
                quantizers[edge] = tuple(self._moved(pair, graph, edge) for pair in pairs)
        forms = {name: form for name, form in self.forms.items() if name in graph.by_name}
        return Plan(graph, self.table, quantizers, self.adjustments, forms)

    def _moved(self, pair: Quantizer, graph: Graph, edge: Edge) -> Quantizer:
        """A free pair of a static node has the target's format for its edge, in its own width."""
        kind, format = kind_of(graph, edge), pair.format
        if edge.tensor in graph.constants and not self.forms.get(edge.reader, INTEGER).static:
            kind = "weight"
        elif not pair.pinned:
            format = replace(self.table.format_for(kind), bits=pair.bits)
        return replace(pair, tensor=edge.tensor, group=edge.tensor, kind=kind, format=format)

    def _rewritten(self) -> Graph:
        nodes = [n for old in self.graph.nodes for n in self._replacements.get(old.name, (old,))]
        aliases = self._aliases
        for place, node in enumerate(nodes):
            if not aliases.keys().isdisjoint(node.inputs):
                nodes[place] = replace(node, inputs=tuple(aliases.get(t, t) for t in node.inputs))
        graph = replace(self.graph, nodes=tuple(nodes), constants=self.constants).pruned()
        derivations = {t: each for t, each in self.derivations.items() if t in graph.constants}
        graph = self._with_heirs(replace(graph, derivations=derivations, ties=self.ties))
        typed = all(graph.dtype(tensor) for tensor in graph.position if graph.edges(tensor))
        return graph if typed else with_inferred_types(graph)

    def _with_heirs(self, graph: Graph) -> Graph:
        """Record what stands for each name that has gone, since users know those of their file."""
        nodes, tensors = {}, {}
        for node in self.graph.nodes:
            heir = self._heirs.get(node.name)
            if node.name not in graph.by_name:
                nodes[node.name] = heir.name if heir else ""
            for tensor in (t for t in node.outputs if t and t not in graph.position):
                tensors[tensor] = self._aliases.get(tensor, heir.output if heir else "")
        return replace(
            graph,
            node_heirs={k: nodes.get(v, v) for k, v in graph.node_heirs.items()} | nodes,
            tensor_heirs={k: tensors.get(v, v) for k, v in graph.tensor_heirs.items()} | tensors,
        )
