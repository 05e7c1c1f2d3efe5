"""A plan being edited by a place, scale or repair pass."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from workbench.errors import WorkbenchError, unknown
from workbench.formats.format import Format
from workbench.graph.graph import Edge, Node
from workbench.graph.layer import Layer
from workbench.graph.operators import MOVES
from workbench.graph.patterns import following_clamp, results, source
from workbench.memo import cached_property
from workbench.plan.adjustment import Adjustment
from workbench.plan.form import BIAS, FOLDED, ROUNDED, Form
from workbench.plan.kernels import Kernel
from workbench.plan.numbers import Numbers, Ranges
from workbench.plan.plan import Change, Plan, PlanView
from workbench.plan.quantizer import IMPORTER, Quantizer, kind_of
from workbench.plan.verify import invalid
from workbench.plan.widths import wide_nodes, with_widths

PINNED = 'its imported quantizers are pinned; import_qdq with keep="placement" frees them'

_NO_KERNEL = Kernel(output_pair=False, form=ROUNDED)


class Draft(PlanView):
    """The tables of a plan, open for one pass to edit. Every edit comes with its reason."""

    quantizers: dict[Edge, tuple[Quantizer, ...]]
    adjustments: dict[str, Adjustment]
    forms: dict[str, Form]

    def __init__(self, plan: Plan, ranges: Ranges, owner: str, examined: bool = False) -> None:
        self.graph, self.table = plan.graph, plan.table
        self.scopes, self.untaken, self.asked = plan.scopes, plan.untaken, plan.asked
        self.coded = plan.coded
        self.quantizers = dict(plan.quantizers)
        self.adjustments = dict(plan.adjustments)
        self.forms = dict(plan.forms)
        self.changes: list[Change] = []
        self.warnings: list[str] = []
        #: The steps, codes and biases of the plan as it was before this pass.
        self.numbers = Numbers(plan, ranges)
        #: Whether the model came quantized and with no data, so that nothing is added unasked.
        self.examined = examined
        self._owner = owner

    def freeze(self) -> Plan:
        if self.table.wide:
            self.set_widths()
        tables = self.quantizers, self.adjustments, self.forms
        marks = self.scopes, self.untaken, self.asked, self.coded
        return Plan(self.graph, self.table, *tables, *marks)

    def nodes(self, *ops: str) -> list[Node]:
        """Return the nodes of these types, or all, in the scopes that may be quantized."""
        nodes = self.graph.nodes
        return [n for n in nodes if n.scope in self.scopes and (not ops or n.op in ops)]

    def layers(self) -> Iterator[Layer]:
        """Yield the layers whose weights are quantized and free to change; decline the pinned."""
        for node in self.graph.nodes:
            layer = Layer.of(self.graph, node)
            if layer and (weight := self.quantizer(layer.weight_edge)):
                if weight.pinned:
                    self.decline(node, PINNED)
                else:
                    yield layer
        self.decline_others()

    def decline_others(self) -> None:
        """Decline the nodes, such as an LSTM, that have quantized weights but are no `Layer`."""
        for name, form in self.forms.items():
            if not form.static and not Layer.of(self.graph, node := self.graph.by_name[name]):
                self.decline(
                    node, f"{node.op} is not one product with a weight, as this pass needs"
                )

    def untaken_readers(self, tensor: str) -> list[Node]:
        """Return the readers of a shared weight that lie in scopes which calibration never took."""
        readers = self.graph.readers(tensor) if self.graph.is_shared(tensor) else []
        return [node for node in readers if node.scope in self.untaken]

    def note(self, node: Node | str, action: str, reason: str, tensor: str = "") -> None:
        """Record a change to a node, or to a tensor, which stands for its nearest node."""
        if isinstance(node, str):
            nearest = source(self.graph, node) or next(iter(self.graph.readers(node)), None)
            name, tensor = nearest.name if nearest else node, node
        else:
            name = node.name
        self.changes.append(Change(name, action, reason, tensor))

    def decline(self, node: Node | str, reason: str, tensor: str = "") -> None:
        """Record that the pass looked at a node, or one of its tensors, and chose to leave it."""
        self.note(node, "declined", reason, tensor)

    def quantize(self, node: Node, reason: str, *, bias: Node | None = None) -> None:
        """Give a node the pairs that its integer kernel needs or, with none, round its inputs.

        `bias` is an Add after it, which that kernel is to take in.
        """
        kernel, last = self.kernel(node), bias or node
        if kernel is None or kernel.refusal(self.graph, node):
            kernel = _NO_KERNEL
        for index in kernel.inputs(self.graph, node):
            self.add_pair(node.edge(index), node)
        if bias:
            self.forms[bias.name] = BIAS
            reason += f"; {bias.name} is its bias"
        if kernel.output_pair:
            for tensor in results(self.graph, last):
                for edge in self.value_edges(tensor):
                    self.add_pair(edge, node)
            if clamp := following_clamp(self.graph, last):
                self.forms[clamp.name] = FOLDED
                reason += f"; the range of its output stands for the {clamp.op}"
        self.forms[node.name] = kernel.form
        if node.op in MOVES or kernel.keeps_scale:
            self.pass_scale_on(node)
        self.note(node, "quantized", reason)

    def store(self, node: Node, edge: Edge, format: Format) -> None:
        """Have a node's weight stored as codes, whatever becomes of its activations."""
        tensor, serves = edge.tensor, frozenset({node.name})
        self.quantizers[edge] = (
            Quantizer(tensor, "weight", self._owner, tensor, format, serves=serves),
        )

    def add_pair(self, edge: Edge, serves: Node | None) -> None:
        """Put a quantizer on an edge, unless one is there: for a node's sake, or the model's."""
        *outer, pair = self.quantizers.get(edge) or (self._new_quantizer(edge),)
        name = serves.name if serves else ""
        self.quantizers[edge] = (*outer, replace(pair, serves=pair.serves | {name}))

    def _new_quantizer(self, edge: Edge) -> Quantizer:
        tensor = edge.tensor
        if tensor in self.graph.constants:
            kind = kind_of(self.graph, edge)
            return Quantizer(tensor, kind, self._owner, tensor, self.table.format_for(kind))
        if tensor not in self.graph.activations:
            raise WorkbenchError(f"{tensor!r} is no float activation, so it cannot be quantized.")
        if sibling := self.quantizer(tensor):
            return replace(sibling, owner=self._owner, serves=frozenset())
        self._groups[tensor].add(tensor)
        return Quantizer(tensor, "activation", self._owner, tensor, self.table.activations)

    def set_widths(self, wide: Iterable[str] = (), narrow: Iterable[str] = ()) -> None:
        """Give nodes 16 bits, or 8, where the table has `wide` kernels. Others keep theirs."""
        chosen = wide_nodes(self).union(wide).difference(narrow)
        self.quantizers.update(list(with_widths(self, chosen)))

    def release(self, node: Node, reason: str) -> None:
        """Keep a node float, taking away the pairs that no other node needs."""
        if self.is_imported(node):
            return self.decline(node, PINNED)
        self.clear(node)
        return self.note(node, "kept float", reason)

    def clear(self, node: Node) -> None:
        """Undo `quantize`."""
        edges, last = [node.edge(index) for index in range(len(node.inputs))], self.last_of(node)
        edges += [edge for t in results(self.graph, last) for edge in self.graph.edges(t)]
        for edge in edges:
            self.remove_pair(edge, node)
        for each in filter(None, (node, last, following_clamp(self.graph, last))):
            self.forms.pop(each.name, None)
        if node.op in MOVES:
            for tensor in results(self.graph, node):
                self._regroup(tensor)

    def remove_pair(self, edge: Edge, serves: Node) -> None:
        """Take an edge's quantizer away, unless it is imported or another node needs it."""
        pair = self.quantizer(edge)
        if pair is None or (pair.pinned and pair.owner == IMPORTER):
            return
        outer = self.quantizers.pop(edge)[:-1]
        if others := pair.serves - {serves.name}:
            self.quantizers[edge] = (*outer, replace(pair, serves=others))
        elif pinned := tuple(each for each in outer if each.pinned):
            self.quantizers[edge] = pinned

    def update(self, where: str | Edge, **fields: Any) -> None:
        """Set fields of the free quantizers on an edge or a tensor, or of their formats."""
        tensor = where.tensor if isinstance(where, Edge) else where
        if not isinstance(tensor, str):
            raise invalid(self._owner, type(where).__name__, "Expected a tensor's name or an edge.")
        if not self.graph.edges(tensor):
            self.warnings.append(f"{self._owner}: the prepared graph has no tensor {tensor!r}.")
        if isinstance(axis := fields.get("axis"), int) and axis < 0:
            fields["axis"] = axis + len(self.graph.shape(tensor) or ())
        for edge in [where] if isinstance(where, Edge) else self.graph.edges(where):
            if pairs := self.quantizers.get(edge):
                try:
                    changed = tuple(q if q.pinned else q.updated(**fields) for q in pairs)
                except WorkbenchError as error:
                    raise invalid(self._owner, tensor, str(error)) from None
                self.quantizers[edge] = changed

    def adjust(self, node: Node, **fields: Any) -> None:
        """Set fields of a node's `Adjustment`."""
        adjustment = self.adjustment(node)
        for name in fields.keys() - vars(adjustment):
            raise invalid(self._owner, node.name, str(unknown("field", name, vars(adjustment))))
        self.adjustments[node.name] = replace(adjustment, **fields)

    def members(self, group: str) -> list[Quantizer]:
        """Return a quantizer for each tensor that shares a group's scale."""
        return [q for tensor in sorted(self._groups[group]) if (q := self.quantizer(tensor))]

    def share_scale(self, quantizer: Quantizer, leader: Quantizer, reason: str = "") -> None:
        """Put a quantizer, and all that share its scale, in the group of another."""
        joining, led = self.quantizer(quantizer.tensor), self.quantizer(leader.tensor)
        if joining and led and joining.group != led.group:
            for tensor in self._groups.pop(joining.group, ()):
                self.update(tensor, group=led.group, grid=led.grid)
                self._groups[led.group].add(tensor)
        if reason:
            self.note(quantizer.tensor, "shared scale", reason)

    def pass_scale_on(self, move: Node) -> None:
        """Give the outputs of a move the scale of its input."""
        given = self.quantizer(move.edge(0))
        for tensor in results(self.graph, move):
            output = self.quantizer(tensor)
            if given and output and not output.pinned and given.axis is None:
                self.share_scale(output, given)

    def _regroup(self, tensor: str) -> None:
        """Take a tensor, and what integer moves make of it, out of its source's group."""
        pair, pending = self.quantizer(tensor), [tensor]
        while pair and pending:
            moved = pending.pop()
            self._groups[pair.group].discard(moved)
            self._groups[tensor].add(moved)
            self.update(moved, group=tensor)
            moves = [n for n in self.graph.readers(moved) if n.op in MOVES and self.is_quantized(n)]
            pending += [result for move in moves for result in results(self.graph, move)]

    @cached_property
    def _groups(self) -> defaultdict[str, set[str]]:
        groups = defaultdict(set)
        for pairs in self.quantizers.values():
            if pairs[0].kind == "activation":
                groups[pairs[0].group].add(pairs[0].tensor)
        return groups
