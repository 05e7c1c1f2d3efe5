from dataclasses import dataclass

import numpy as np

from workbench.calibration.statistics import Statistics
from workbench.calibration.summary import holds_mask
from workbench.lowering.rows import ROWS
from workbench.passes.base import Pass
from workbench.passes.options import option
from workbench.plan.draft import Draft

#: A row's float32 step is only worth storing beside at least this many codes.
_NARROWEST = 8


@dataclass(frozen=True)
class EmbeddingQdq(Pass):
    """Store the tables that Gather reads in 8 bits, with a step for each row.

    Only the gathered rows are dequantized: `Cast(Gather(codes)) × Gather(steps)`.
    On an NPU that Mul is an integer one, and a small table gets 16 bits where it would stay float.
    """

    stage = "place"
    needs_data = False

    min_size: int = option(1024, "Leave a table that has fewer values than this.", low=0)

    def apply(self, plan: Draft, statistics: Statistics) -> None:
        scopes, lookup = plan.scopes | plan.untaken, plan.table.lookup
        for gather in (n for n in plan.graph.nodes if n.op == "Gather" and n.scope in scopes):
            edge = gather.edge(0)
            table = plan.graph.constants.get(edge.tensor)
            if table is None or table.dtype != np.float32 or table.ndim < 2 or not table.size:
                continue
            small = table.size < self.min_size or table[0].size < _NARROWEST
            if plan.quantizer(edge):
                plan.decline(gather, "its table is quantized already")
            elif plan.examined:
                plan.decline(gather, "the model came quantized, and with no data it stays as it is")
            elif gather.attribute("axis", 0) % table.ndim:
                plan.decline(gather, "it does not gather rows")
            elif small and not lookup:
                plan.decline(
                    gather, f"its table of shape {list(table.shape)} is too small to matter"
                )
            elif holds_mask(*statistics.constant_extremes(edge.tensor)):
                plan.decline(gather, "its table holds a mask")
            else:
                plan.add_pair(edge, gather)
                plan.update(edge, kind="weight", format=plan.table.weights, axis=0)
                reason = f"its {len(table):,} rows take a quarter of the space"
                if lookup and statistics.get(gather.output):
                    plan.update(edge, bits=16 if small else 8)
                    plan.quantize(gather, "a small table can spare 16 bits" if small else reason)
                else:
                    plan.forms[gather.name] = ROWS
                    plan.note(gather, "quantized", reason)
