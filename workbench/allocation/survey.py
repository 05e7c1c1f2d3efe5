"""Pricing each node in each format that it could have, from one backward pass for each feed."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass

from workbench.allocation.costs import Times, Traffic, stored_bytes
from workbench.allocation.market import STATIC, WIDE, Formats, Link, Market, Offer
from workbench.formats.names import FormatName
from workbench.graph.graph import Edge, Graph, Node
from workbench.graph.layer import Layer
from workbench.graph.patterns import source as maker_of
from workbench.measure.accuracy import Accuracy
from workbench.measure.budget.pricing import PASSES, price
from workbench.measure.budget.sources import Source, sources_of
from workbench.measure.evaluator import Evaluator
from workbench.memo import cached_property
from workbench.plan.numbers import Numbers
from workbench.plan.plan import Plan
from workbench.runtime.decoder import scopes_for_each_token

#: Adaptive rounding leaves about this share of a weight's noise. Measuring sets the total right.
_ROUNDED = 0.5
#: So does `w8`, whose steps need no guard against saturation, where it is not priced itself.
#: A decoder's has a step for each block besides.
_UNGUARDED, _IN_BLOCKS = 0.6, 0.3
#: The whole size of the float model's weights is worth this share of its time.
_SIZE = 0.5
#: The feeds that are priced hold about this many values.
_VALUES = 2**28
#: A language model is priced on this many sequences, however large it is.
LEAST_OF_TOKENS = 4


@dataclass(frozen=True)
class Survey:
    """What a plan's nodes would add in noise, in their own formats and in others."""

    plan: Plan
    times: Times
    #: For each node and format: the noise of its constants, and of its steps for each token.
    weights: Mapping[str, Mapping[FormatName, float]]
    tokens: Mapping[str, float]
    #: That of each pair on an activation.
    pairs: Mapping[Edge, float]
    #: The part of all those that is clipping, if that was asked for.
    clipping: float

    @cached_property
    def formats(self) -> Formats:
        """Those of the plan."""
        return {name: _format(self.plan, self.plan.graph.by_name[name]) for name in self.weights}

    @cached_property
    def noise(self) -> float:
        """That of the plan."""
        return self.modelled().noise(self.formats)

    @property
    def weights_share(self) -> float:
        held = sum(self.weights[node][name] for node, name in self.formats.items())
        return held / (self.noise or 1)

    @cached_property
    def leaders(self) -> Mapping[str, str]:
        """For a layer that no feed ran, as on a decoder's cache, one with its weight that did."""
        graph, size = self.plan.graph, self.times.size
        layers = filter(None, (Layer.of(graph, graph.by_name[name]) for name in self.weights))
        return {
            layer.node.name: other.node.name
            for layer in layers
            for other in layer.sharers
            if size(other.node.output) and not size(layer.node.output)
            if other.node.name in self.weights
        }

    def changes(self, formats: Formats) -> dict[str, FormatName]:
        chosen = {node: formats[self.leaders.get(node, node)] for node in formats}
        return {node: name for node, name in chosen.items() if name != self.formats[node]}

    def widened(self, formats: Formats) -> float:
        """Return the share of the activations that have a 16-bit pair with these formats."""
        plan, wide = self.plan, {node for node, name in formats.items() if name == WIDE}
        pairs = {edge: plan.quantizers[edge] for edge in self.pairs}
        found = {
            edge.tensor
            for edge, chain in pairs.items()
            if any(pair.format == plan.table.wide for pair in chain)
            or wide & (chain[-1].serves - {edge.reader if _keeps_8_bits(plan, edge) else ""})
        }
        return len(found) / (len({edge.tensor for edge in pairs}) or 1)

    def modelled(self, rounded: Collection[str] = ()) -> Market:
        """Return the market at costs that no clock decides."""
        times, graph = self.times, self.plan.graph
        if self.plan.table.wide:
            traffic = Traffic(self.plan, times.sizes)
            return self.market(traffic.of, traffic.share, rounded)
        whole, size = times.whole, max(graph.nbytes, 1)

        def cost(node: Node, name: FormatName) -> float:
            return times.of(node, name) / whole + _SIZE * stored_bytes(graph, node, name) / size

        return self.market(cost, lambda tensor: times.conversion(tensor) / whole, rounded)

    def market(
        self,
        cost: Callable[[Node, FormatName], float],
        conversion: Callable[[str], float],
        rounded: Collection[str] = (),
    ) -> Market:
        """Return the market at these costs, where some layers are rounded adaptively."""

        def offer(node: str, name: FormatName, noise: float) -> Offer:
            noise *= _ROUNDED if node in rounded else 1
            noise += self.tokens.get(node, 0) if name == "w8a8-token" else 0
            return Offer(cost(self.plan.graph.by_name[node], name), noise)

        exact: dict[FormatName, float] = {} if self.plan.table.wide else {"float": 0}
        offers = {
            node: {name: offer(node, name, noise) for name, noise in {**own, **exact}.items()}
            for node, own in self.weights.items()
        }
        return Market(offers, list(self._links(conversion)))

    def _links(self, conversion: Callable[[str], float]) -> Iterator[Link]:
        plan, graph = self.plan, self.plan.graph
        static = {node for node, own in self.weights.items() if STATIC in own}
        for edge, noise in self.pairs.items():
            serves = static.intersection(plan.quantizers[edge][-1].serves)
            maker = plan.giver(edge.tensor) if plan.table.wide else maker_of(graph, edge.tensor)
            kernel = plan.kernel(maker) if maker and maker.name in static else None
            giver = maker.name if maker and kernel and not kernel.float_result else ""
            ends = giver, edge.reader if edge.reader in static else ""
            share = conversion(edge.tensor) / len(plan.value_edges(edge.tensor))
            if plan.table.wide:
                share *= all(ends)  # a float becomes a code of either width
                noise *= not _keeps_8_bits(plan, edge)
            yield Link(tuple(sorted(serves)), noise, ends, share)


def for_tokens(plan: Plan) -> list[FormatName]:
    """Return `w8a8-token` if some of a plan's layers could have it, or else nothing."""
    products = any(plan.is_static(n) for n in plan.graph.nodes if n.op in ("Gemm", "MatMul"))
    return ["w8a8-token"] if products and "w8a8-token" in plan.table.formats else []


def survey(
    numbers: Numbers,
    others: Collection[Numbers],
    graph: Graph,
    evaluator: Evaluator,
    measured: Accuracy,
    clipping: bool = False,
    passes: int = PASSES,
) -> Survey:
    """Price a plan, and the formats without pairs that its layers have in other plans."""
    plan = numbers.plan
    nodes = [n for n in graph.nodes if plan.is_quantized(n) and not plan.is_absorbed(n)]
    known = {(node.name, _format(plan, node)): numbers for node in nodes}
    for other in others:
        for node in filter(other.plan.is_unpaired, nodes):
            known.setdefault((node.name, _format(other.plan, node)), other)

    pairs, own = dict[Edge, Source](), defaultdict[tuple[str, FormatName], list[Source]](list)
    for each in (numbers, *others):
        for source, edge in ((s, edge) for s in sources_of(each) for edge in s.edges):
            reader = graph.by_name.get(edge.reader)
            if edge.tensor not in graph.constants and edge in each.plan.quantizers:
                if each is numbers:
                    pairs[edge] = source.on(edge)
            elif reader and known.get(key := (reader.name, _format(each.plan, reader))) is each:
                own[key].append(source.on(edge))
    sources = [*pairs.values(), *(source for group in own.values() for source in group)]
    clipped = [each.clipping for each in pairs.values() if each.clipping and clipping]
    least = min(LEAST_OF_TOKENS if measured.divergence is not None else 1, passes)
    prices = price(graph, sources + clipped, evaluator, measured, _VALUES, least, passes)

    weights, tokens = (
        defaultdict[str, dict[FormatName, float]](dict),
        defaultdict[str, float](float),
    )
    for name, format in known:
        mine = own[name, format]
        weights[name][format] = sum(prices[s] for s in mine if s.tensor in graph.constants)
        tokens[name] += sum(prices[s] for s in mine if s.tensor not in graph.constants)
    blocked = scopes_for_each_token(graph)
    for name, found in weights.items():
        if plan.table.wide:
            node = graph.by_name[name]
            kept = plan.format_of(node) or any(
                _keeps_8_bits(plan, e) for s in own[name, STATIC] for e in s.edges
            )
            found[WIDE] = min(found.values()) if kept else 0
        if "w8" in plan.table.formats and "w4" not in found and plan.format_of(graph.by_name[name]):
            share = _IN_BLOCKS if graph.by_name[name].scope in blocked else _UNGUARDED
            found.setdefault("w8", share * min(found.values()))
    noise = {edge: prices[source] for edge, source in pairs.items()}
    return Survey(
        plan,
        Times(graph, prices.sizes),
        dict(weights),
        tokens,
        noise,
        sum(prices[each] for each in clipped),
    )


def _keeps_8_bits(plan: Plan, edge: Edge) -> bool:
    """Tell whether an edge has 8 bits even where its reader has 16."""
    kernel = plan.kernel(node) if (node := plan.graph.by_name.get(edge.reader)) else None
    return kernel is not None and not kernel.is_wide_at(edge.index)


def _format(plan: Plan, node: Node) -> FormatName:
    """Return a node's format. Anything with pairs counts as `w8a8`, whatever their bits."""
    if plan.is_static(node) and (plan.input_quantizers(node) or plan.is_integer(node)):
        return STATIC
    if node.inputs and plan.token_grid(node.edge(0)):
        return "w8a8-token"
    return "w4" if plan.format_of(node) == "w4" else "w8"
