"""TensorRT: placed by NVIDIA's documented rules, and simulated in ONNX Runtime."""

from pathlib import Path

from workbench.calibration.statistics import Statistics
from workbench.formats.integer import INT8
from workbench.graph.graph import Graph, Node
from workbench.graph.operators import POOLS, WEIGHTED
from workbench.graph.patterns import skip_operand
from workbench.plan.kernels import Kernel, KernelTable
from workbench.plan.plan import Plan
from workbench.runtime.session import Session
from workbench.targets import calibration_cache, limits
from workbench.targets.base import Feeds, KernelRun, Runner, Target


def _skip(graph: Graph, add: Node) -> list[int]:
    return [int(skip_operand(graph, add) == 1)]


class TensorRt(Target):
    """It takes symmetric int8 on the inputs of a layer, and moves pairs across moves by itself.

    A layer's kernel takes in its float bias, a residual Add, the activation and the next Q, so no
    pair may stand between those. An operator without weights needs pairs on both sides.
    """

    name = "tensorrt"
    table = KernelTable(
        "TensorRT (simulated)",
        {
            **dict.fromkeys(WEIGHTED, Kernel(output_pair=False)),
            **dict.fromkeys(POOLS | {"Add", "Concat", "Mul"}, Kernel()),
            "MatMul": Kernel(output_pair=False, float_result=True),
            "AveragePool": Kernel(limits=(limits.unusual_window,)),
        },
        activations=INT8,
        residual=Kernel(inputs=_skip, output_pair=False),
        formats=("w8a8", "float"),
    )
    disabled = frozenset(
        {
            "affine_conv",
            "elementwise_qdq",
            "embedding_qdq",
            "saturation_guard",
            "subpixel_conv",
            "tie_tables",
        }
    )
    simulated = True

    def open(self, graph: Graph, threads: int = 1) -> Runner:
        """Compute the file as written: ONNX Runtime's own kernels would round and saturate."""
        return Session(graph, threads=threads, optimize=False)

    def kernels(self, graph: Graph, feeds: Feeds, threads: int) -> list[KernelRun]:
        """Return none, since only TensorRT could tell."""
        return []

    def save_calibration_cache(
        self, plan: Plan, statistics: Statistics, cache: Path, model: Path
    ) -> None:
        calibration_cache.save(plan, statistics, cache, model)


TARGET = TensorRt()
