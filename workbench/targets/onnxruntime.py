"""ONNX Runtime's CPU provider."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from workbench.files import temporary_folder
from workbench.formats.integer import INT32, UINT8
from workbench.graph.graph import Graph
from workbench.graph.operators import ELEMENTWISE, GATED, MOVES, POOLS
from workbench.lowering.gate import GATE
from workbench.lowering.gated import GATE_AND_MUL
from workbench.lowering.lowered import Lowered
from workbench.lowering.unpacked import UNPACKED
from workbench.plan.kernels import Kernel, KernelTable
from workbench.plan.plan import Plan
from workbench.progress import track
from workbench.runtime.probe import Probe
from workbench.runtime.session import Session
from workbench.targets import limits
from workbench.targets.base import Feeds, KernelRun, Runner, Target
from workbench.targets.numbering import numbered, with_origins
from workbench.targets.onnxruntime_quirks import legalized
from workbench.targets.x86 import PAIR_SUMS

_INTEGER = re.compile(r"QLinear.*|QGemm|QAttention|.*Integer.*|DynamicQuantize(MatMul|LSTM)")
_ON_CODES = MOVES | {"Concat", "NhwcMaxPool"}
_PROFILED_RUNS = 9
#: The `accuracy_level` at which the kernel for blocks of weights computes in integers.
_ROUNDS_TO_INT8 = 4


class OnnxRuntime(Target):
    """It fuses DQ → operator → Q into an integer kernel, if the activations are uint8.

    Gemm and MatMul have kernels with a float result, and so need no pair on their output.
    """

    name = "onnxruntime"
    table = KernelTable(
        "ONNX Runtime CPU",
        {
            **dict.fromkeys(POOLS | ELEMENTWISE | MOVES | {"Conv", "Softmax", "Where"}, Kernel()),
            **dict.fromkeys(("ConvTranspose", "Gemm"), Kernel(output_pair=False)),
            "MatMul": Kernel(output_pair=False, float_result=True),
            "AveragePool": Kernel(limits=(limits.unusual_window,)),
            "MaxPool": Kernel(limits=(limits.gives_indices,)),
            "Resize": Kernel(limits=(limits.interpolates,)),
            "HardSigmoid": Kernel(form=GATE),
            **dict.fromkeys(GATED, Kernel(form=GATE_AND_MUL, limits=(limits.pooled,))),
        },
        activations=UINT8,
        biases=INT32,
        weights_only=UNPACKED,
        accumulator=PAIR_SUMS,
    )

    def legalize(self, lowered: Lowered, plan: Plan) -> Lowered:
        return legalized(lowered, plan)

    def open(self, graph: Graph, threads: int = 1) -> Runner:
        return Session(graph, threads=threads)

    def simulate(self, graph: Graph) -> Runner:
        return self.open(graph)

    def probe(self, graph: Graph, tensors: Iterable[str]) -> Probe:
        return Probe(graph, tensors)

    def runtime_model(self, graph: Graph) -> onnx.ModelProto:
        with temporary_folder() as folder:
            Session(graph, optimized_model_filepath=(path := str(Path(folder, "optimized.onnx"))))
            return onnx.load(path, load_external_data=False)

    def kernels(self, graph: Graph, feeds: Feeds, threads: int) -> list[KernelRun]:
        runs = list(feeds) * -(-_PROFILED_RUNS // max(len(feeds), 1))
        with temporary_folder() as folder:
            session = Session(
                numbered(graph),
                threads=threads,
                optimized_model_filepath=(path := str(Path(folder, "optimized.onnx"))),
                enable_profiling=True,
                profile_file_prefix=str(Path(folder, "profile")),
            )
            try:
                for feed in track(runs, "Profiling"):
                    session(feed)
            finally:
                profile = Path(session.runtime.end_profiling())
            times = _kernel_times(json.loads(profile.read_bytes()), len(runs))
            optimized = onnx.load(path, load_external_data=False)

        kernels, codes, key = [], set[str](), ""
        for node, origin in with_origins(graph, optimized.graph):
            key = node.name or f"{key}+"
            moves_codes = node.op_type in _ON_CODES and node.input[0] in codes
            if moves_codes or node.op_type.startswith(("QLinear", "QuantizeLinear")):
                codes.update(node.output)
            integer = moves_codes or bool(_INTEGER.fullmatch(node.op_type))
            levels = [each.i for each in node.attribute if each.name == "accuracy_level"]
            rounds, ms = levels == [_ROUNDS_TO_INT8], times.get(key, np.nan)
            reason = "it rounds its input to 8 bits, with a step for each block" * rounds
            kernels.append(KernelRun(origin, node.op_type, integer or rounds, ms, reason))
        return kernels


def _kernel_times(events: list[dict[str, Any]], runs: int) -> dict[str, float]:
    """Return each node's milliseconds in one run: its median call times its number of calls.

    What a function such as HardSwish expands to has no name. It goes by the key of the node
    before it, and a plus sign.
    """
    calls, key = defaultdict(list), ""
    for event in events:
        if event["name"].endswith("_kernel_time"):
            name = event["name"].removesuffix("_kernel_time")
            unnamed = name == "{op_name}_{node_index}".format(**event["args"])
            key = f"{key}+" if unnamed else name
            calls[key].append(float(event["dur"]) / 1000)
    return {name: float(np.median(ms)) * len(ms) / runs for name, ms in calls.items()}


TARGET = OnnxRuntime()
