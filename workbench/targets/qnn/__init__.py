from workbench.graph.graph import Graph
from workbench.runtime.session import Session
from workbench.targets.base import Target
from workbench.targets.qnn.quirks import legalized
from workbench.targets.qnn.table import TABLE


class Qnn(Target):
    name = "qnn"
    table = TABLE
    simulated = True
    enabled = frozenset({"bound_masks", "remaining_qdq"})
    disabled = frozenset({"saturation_guard", "smooth", "subpixel_conv", "tie_tables"})

    def legalize(self, lowered, plan):
        return legalized(lowered, plan)

    def open(self, graph, threads=1):
        return Session(graph, threads=threads, optimize=False)

    def kernels(self, *a):
        return []


TARGET = Qnn()
