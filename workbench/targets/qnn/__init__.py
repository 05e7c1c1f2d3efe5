"""Qualcomm's NPU, by ONNX Runtime's QNN provider: simulated, then confirmed in its back end."""

from contextlib import suppress
from importlib.util import find_spec

from workbench.graph.graph import Graph
from workbench.lowering.lowered import Lowered
from workbench.plan.plan import Plan
from workbench.runtime.session import Session
from workbench.targets.base import Feeds, KernelRun, Runner, Target
from workbench.targets.qnn.backend import Backend, CannotRun
from workbench.targets.qnn.kernels import compiled
from workbench.targets.qnn.quirks import legalized
from workbench.targets.qnn.table import TABLE

#: The `soc_model` of the SM7325, whose NPU has no float arithmetic.
_WITHOUT_FLOATS = "35"
_NOT_INSTALLED = (
    "QNN's back end is not installed, so nothing confirms the simulation. "
    'Install it with: pip install "quant-workbench[qnn]"'
)


class Qnn(Target):
    """It takes DQ → operator → Q for one integer kernel, if all sides have one width.

    A node without its pairs runs in float where the NPU has that, and else on the CPU.
    """

    name = "qnn"
    table = TABLE
    enabled = frozenset({"bound_masks", "remaining_qdq"})
    disabled = frozenset({"saturation_guard", "smooth", "subpixel_conv", "tie_tables"})
    simulated = True

    def legalize(self, lowered: Lowered, plan: Plan) -> Lowered:
        return legalized(lowered, plan)

    def open(self, graph: Graph, threads: int = 1) -> Runner:
        return Session(graph, threads=threads, optimize=False)

    @property
    def emulated(self) -> bool:
        return find_spec("onnxruntime_qnn") is not None

    @property
    def lack(self) -> str | None:
        return None if self.emulated else _NOT_INSTALLED

    def backend(self, graph: Graph) -> Runner | None:
        return Backend(graph) if self.emulated else None

    def kernels(self, graph: Graph, feeds: Feeds, threads: int) -> list[KernelRun]:
        return self._compiled(graph)

    def kernels_without_float(self, graph: Graph) -> list[KernelRun]:
        return self._compiled(graph, soc_model=_WITHOUT_FLOATS)

    def _compiled(self, graph: Graph, **options: str) -> list[KernelRun]:
        """A model that it cannot open has no kernels. The confirmation tells why."""
        with suppress(CannotRun):
            return compiled(graph, **options) if self.emulated else []
        return []


TARGET = Qnn()
