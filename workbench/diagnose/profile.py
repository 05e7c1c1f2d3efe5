"""Where a result's time goes, from the kernels that the runtime really ran."""

from collections.abc import Collection
from dataclasses import dataclass

import pandas as pd

from workbench.graph.graph import Node
from workbench.graph.layer import Layer
from workbench.graph.operators import MOVES, POOLS, QDQ
from workbench.graph.patterns import skip_operand
from workbench.memo import cached_property
from workbench.quantization import Quantization

#: A runtime may report kernels that are quicker than this as taking no time.
_TICK_MS = 1e-3


@dataclass(frozen=True)
class Profile:
    """Sorts a result's nodes by how they ran."""

    result: Quantization

    @cached_property
    def integer(self) -> frozenset[str]:
        """The nodes whose own work ran in integers."""
        kernels = self.result.kernels
        return frozenset(kernels.node[kernels.integer])

    @cached_property
    def floats(self) -> pd.DataFrame:
        """The float kernels that do a node's own work."""
        kernels = self.result.kernels
        own = kernels.node.isin(self.result.plan.graph.by_name.keys() - self.integer)
        return kernels[own & ~kernels.reason.str.startswith("it dequantizes")]

    @cached_property
    def conversions(self) -> pd.DataFrame:
        """The kernels that turn floats into codes, or codes into floats."""
        kernels = self.result.kernels
        return kernels[kernels.kernel.isin(QDQ)]

    @cached_property
    def fallbacks(self) -> list[str]:
        """The float nodes that were given pairs, or that are the heavy work that pairs are for."""
        plan = self.result.plan
        graph, able = plan.graph, plan.table.kernels.keys() - MOVES
        unwanted = self.floats[~self.floats.reason.str.startswith("protect_outputs")]
        nodes = [graph.by_name[name] for name in unwanted.node.unique()]
        nodes = [node for node in nodes if plan.is_static(node) or not plan.is_quantized(node)]
        return [
            n.name for n in nodes if n.op in able and (plan.is_quantized(n) or self._is_heavy(n))
        ]

    @cached_property
    def islands(self) -> list[str]:
        """The other float nodes whose inputs come from codes, and whose results become codes."""
        plan, graph = self.result.plan, self.result.plan.graph
        others = self.integer.union(self.fallbacks)
        nodes = [node for node in graph.nodes if node.name not in others]
        decoded: set[str] = set()
        for node in nodes:
            if plan.input_quantizers(node) or not decoded.isdisjoint(node.inputs):
                decoded.update(graph.activations.intersection(node.outputs))
        encoded = {edge.tensor for edge in plan.quantizers}
        for node in reversed(nodes):
            if not encoded.isdisjoint(node.outputs):
                encoded.update(graph.activations.intersection(node.inputs))
        working, between = set(self.floats.node), decoded & encoded
        return [n.name for n in nodes if n.name in working and not between.isdisjoint(n.outputs)]

    @cached_property
    def rescaling(self) -> list[str]:
        """The integer Concats whose inputs and output are not all on one scale."""
        plan, numbers, found = self.result.plan, self.result.snapshot.numbers, []
        for node in plan.graph.nodes:
            if node.op == "Concat" and node.name in self.integer:
                edges = [*map(node.edge, range(len(node.inputs))), *plan.value_edges(node.output)]
                if len({numbers.grid(edge) for edge in edges if edge in plan.quantizers}) > 1:
                    found.append(node.name)
        return found

    @property
    def total_ms(self) -> float:
        return max(float(self.result.kernels.ms.sum()), _TICK_MS)

    def ms(self, nodes: Collection[str]) -> float:
        """Return the time that these nodes take, without the conversions around them."""
        kernels = self.result.kernels
        return float(kernels.ms[kernels.serves.isin(nodes) & ~kernels.kernel.isin(QDQ)].sum())

    def converting_ms(self, nodes: Collection[str]) -> float:
        """Return these float nodes' part of the time that all conversions take."""
        causing = len(self.fallbacks) + len(self.islands)
        return float(self.conversions.ms.sum()) * len(nodes) / max(causing, 1)

    def _is_heavy(self, node: Node) -> bool:
        graph = self.result.plan.graph
        residual = skip_operand(graph, node) is not None
        return residual or node.op in POOLS or Layer.of(graph, node) is not None
