from dataclasses import dataclass
from typing import Literal, NamedTuple

from workbench.algorithms.naming import matching, named
from workbench.algorithms.neighbours import orphans, releasing_followers
from workbench.algorithms.reformat import edges_to_widen, reformat, refusal, widen
from workbench.calibration.statistics import Statistics
from workbench.errors import WorkbenchError, listed
from workbench.formats.names import STATIC, BlockSize, FormatName
from workbench.graph.graph import Node
from workbench.graph.layer import Layer
from workbench.graph.operators import WEIGHTED
from workbench.graph.weights import weights_of
from workbench.passes.base import Pass
from workbench.passes.options import Table, option
from workbench.plan.draft import PINNED, Draft
from workbench.runtime.decoder import writes_tokens

#: With fewer inputs or outputs, finding each token's step takes the time that integers save.
_NARROWEST = 128
_CAME_QUANTIZED = (
    'formats cannot change a layer that came quantized. Give import_qdq keep="none" to free it.'
)


class _Choice(NamedTuple):
    name: FormatName
    reason: str
    #: Whether the recipe singles the node out.
    own: bool = False


@dataclass(frozen=True)
class Formats(Pass):
    """Choose each layer's format: static pairs, a step for each token, or small weights alone.

    `auto` keeps the pairs of `compute_qdq`, and stores in 8 bits the weights that can have none, as
    an LSTM's. With no data, it gives matrix products `w8a8-token`, and all else `w8`. A layer that
    cannot have the format asked for gets `w8`. [Formats](formats.md) tells what each is for.
    """

    stage = "place"
    needs_data = False

    default: Literal["auto", FormatName] = option("auto", "The format of layers not named below.")
    block: Literal[0, BlockSize] = option(
        0,
        "How many weights share a step. With 0, 32 in w4 and in a decoder's w8, else a channel's.",
    )
    nodes: Table[FormatName] = option((), "A format for each of these nodes.")
    patterns: Table[FormatName] = option(
        (), "A format for each pattern of names, such as */attention/*. The last match counts."
    )

    def apply(self, plan: Draft, statistics: Statistics) -> None:
        self._check(plan, statistics)
        asked, choices = self._asked(plan), dict[Node, _Choice]()
        chosen_by_user = asked if self.default in ("auto", "w4") else plan.graph.nodes
        plan.asked = frozenset(node.name for node in chosen_by_user)
        for node in plan.graph.nodes:
            reachable = node.scope in plan.scopes or node.scope in plan.untaken
            if reachable and weights_of(plan.graph, node):
                if choice := asked.get(node) or self._usual(plan, statistics, node):
                    choices[node] = choice
            elif node in asked and _needs_no_weights(plan, asked[node].name):
                choices[node] = asked[node]
        if choices:
            with releasing_followers(plan):
                given = {n: self._give(plan, statistics, n, each) for n, each in choices.items()}
            self._widen(plan, given)
        layers = [
            node for node in plan.nodes(*WEIGHTED) if node in choices or plan.is_quantized(node)
        ]
        if not all(map(plan.is_static, layers)):
            for node in orphans(plan):
                plan.release(node, "no layer near it has pairs")

    def _check(self, plan: Draft, statistics: Statistics) -> None:
        table, names = plan.table, [name for _, name in (*self.nodes, *self.patterns)]
        for name in names if self.default == "auto" else (self.default, *names):
            if name not in table.formats:
                raise WorkbenchError(
                    f"{table.title} has no format {name}. It has {listed(table.formats)}."
                )
            if name in STATIC and not statistics.available:
                raise WorkbenchError(
                    f"The format {name} needs calibration samples. w8a8-token, w8 and w4 need none."
                )
        if not statistics.available and not plan.examined and "w8" not in table.formats:
            raise WorkbenchError(f"Every format of {table.title} needs calibration samples.")

    def _asked(self, plan: Draft) -> dict[Node, _Choice]:
        graph, asked = plan.graph, dict[Node, _Choice]()
        for pattern, name in self.patterns:
            found = [node for node in matching(graph, pattern) if weights_of(graph, node)]
            asked |= dict.fromkeys(found, _Choice(name, f"it matches {pattern}", own=True))
            if not found:
                plan.warnings.append(f"formats: no node with weights matches {pattern!r}.")
        for label, name in self.nodes:
            if heir := named(plan, label, self.name):
                asked[heir[0]] = _Choice(name, heir[1], own=True)
                if not _needs_no_weights(plan, name) and not weights_of(graph, heir[0]):
                    plan.warnings.append(f"formats: {label!r} has no weights, and so no format.")
        return asked

    def _usual(self, plan: Draft, statistics: Statistics, node: Node) -> _Choice | None:
        """Return the choice for a node that the recipe does not name. Tables have a pass too."""
        layer = Layer.of(plan.graph, node)
        if node.op == "Gather" and self.default != "float":
            narrow = self.default == "w4" and statistics.available and writes_tokens(plan.graph)
            free = plan.is_quantized(node) and node.inputs[0] not in plan.graph.ties
            return _Choice("w4", "that is the default") if narrow and free else None
        if self.default == "w4" and layer and layer.tied:
            return _Choice("w8", "it shares its codes with a table, which needs the nearest ones")
        if self.default != "auto":
            return _Choice(self.default, "that is the default")
        if plan.is_quantized(node) or plan.examined or "w8" not in plan.table.formats:
            return None
        if statistics.available:
            lack = refusal(plan, statistics, node, "w8a8")
            return _Choice("w8", lack) if lack else None
        if not layer or refusal(plan, statistics, node, "w8a8-token"):
            return _Choice("w8", "it needs no data")
        if min(layer.inputs, layer.outputs) < _NARROWEST:
            return _Choice("w8", "it is too narrow for integers to pay for a step for each token")
        return _Choice("w8a8-token", "it needs no data")

    def _give(self, plan: Draft, statistics: Statistics, node: Node, choice: _Choice) -> _Choice:
        """Give a node its choice, or what comes nearest, and return which."""
        (name, reason, own), block = choice, self.block
        if plan.has_pinned_weight(node):
            if name != plan.format_of(node):
                plan.decline(node, PINNED)
                plan.warnings.append(_CAME_QUANTIZED)
            return _Choice("float", PINNED)
        rows = node.op == "Gather" and plan.is_quantized(node) and not plan.is_integer(node)
        if rows and name not in ("w4", "float"):
            return _Choice("w8", reason)
        if lack := refusal(plan, statistics, node, name):
            reason = f"it cannot have {name}, since {lack}"
            name = "w8" if "w8" in plan.table.formats else "float"
        reformat(plan, statistics, node, name, block, reason)
        return _Choice(name, reason, own)

    def _widen(self, plan: Draft, given: dict[Node, _Choice]) -> None:
        """By default, 16 bits go wherever no 8-bit layer needs 8. For one layer, they go anyway."""
        wide = [node for node, each in given.items() if each.name == "w8a16" and each.own]
        narrow = {node.name for node, each in given.items() if each.name == "w8a8"}
        if plan.table.wide:
            chosen = plan.graph.nodes if self.default == "w8a16" else wide
            return plan.set_widths((node.name for node in chosen), narrow)
        edges = [edge for node in wide for edge in edges_to_widen(plan, node)]
        if self.default == "w8a16":
            edges += [
                e for e, (*_, pair) in plan.quantizers.items() if narrow.isdisjoint(pair.serves)
            ]
        return widen(plan, edges, self.name)


def _needs_no_weights(plan: Draft, name: FormatName) -> bool:
    """Tell whether any node can have a format. With `wide` kernels, each has a width of its own."""
    return name == "float" or (name in STATIC and plan.table.wide is not None)
