"""ONNX Runtime's CPU provider."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from workbench.files import temporary_folder
from workbench.formats.integer import INT32, UINT8
from workbench.graph.builder import Builder, Edit
from workbench.graph.graph import Graph, Node
from workbench.graph.layer import Layer
from workbench.graph.operators import CLAMPS, ELEMENTWISE, GATED, MOVES, POOLS
from workbench.io.downgrade import may_expand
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
from workbench.targets.base import Feeds, KernelRun, Runner, Target, numbered, numbers_in
from workbench.targets.fences import fence_before, float_fences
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
    title = "ONNX Runtime CPU"
    table = KernelTable(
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
        edits: dict[str, Edit] = {}
        for node in plan.graph.nodes:
            if _would_merge(plan, node):
                edits[node.name] = _as_sum if node.op == "Add" else fence_before
            elif _would_not_fuse_again(plan, node):
                edits[node.name] = fence_before
        return lowered.edited(edits | float_fences(plan))

    def open(self, graph: Graph, threads: int = 1) -> Runner:
        return Session(graph, threads=threads)

    def probe(self, graph: Graph, tensors: Iterable[str]) -> Probe:
        return Probe(graph, tensors)

    def runtime_model(self, graph: Graph) -> onnx.ModelProto:
        with temporary_folder() as folder:
            Session(graph, optimized_model_filepath=(path := str(Path(folder, "optimized.onnx"))))
            return onnx.load(path, load_external_data=False)

    def kernels(self, graph: Graph, feeds: Feeds, threads: int) -> list[KernelRun]:
        runs = list(feeds) * -(-_PROFILED_RUNS // len(feeds))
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

        kernels, codes, makers = [], set[str](), dict[str, str]()
        key = ""
        for node in _all_nodes(optimized.graph):
            key = node.name or f"{key}+"
            numbers = numbers_in(node.name, *node.output)
            inherited = next((makers[tensor] for tensor in node.input if tensor in makers), "")
            origin = graph.nodes[numbers[0]].name if numbers else inherited
            makers.update(dict.fromkeys(node.output, origin))
            moves_codes = node.op_type in _ON_CODES and node.input[0] in codes
            if moves_codes or node.op_type.startswith(("QLinear", "QuantizeLinear")):
                codes.update(node.output)
            integer = moves_codes or bool(_INTEGER.fullmatch(node.op_type))
            levels = [each.i for each in node.attribute if each.name == "accuracy_level"]
            integer |= levels == [_ROUNDS_TO_INT8]
            kernels.append(KernelRun(origin, node.op_type, integer, times.get(key, np.nan)))
        return kernels


def _would_merge(plan: Plan, node: Node) -> bool:
    """Tell whether a node would merge with the product before it, into float. A Sum never does.

    A clamp does unless a pair follows at once. The Add of a bias does if shapes are fixed.
    """
    graph = plan.graph
    if (node.op != "Add" and node.op not in CLAMPS) or plan.input_quantizers(node):
        return False
    layers = (Layer.of(graph, graph.producer(tensor)) for tensor in node.inputs)
    product = next((each for each in layers if each and each.node.op in ("Gemm", "MatMul")), None)
    weight = product and plan.quantizer(product.weight_edge)
    if not product or not weight or weight.pinned:
        return False
    if node.op == "Add":
        shape = graph.shape(node.output) or (None,)
        return product.node.op == "MatMul" and all(isinstance(dim, int) for dim in shape)
    after = map(plan.quantizer, plan.value_edges(node.output))
    return not all(pair and pair.factor == plan.carried_factor(node.output) for pair in after)


def _as_sum(build: Builder, add: Node) -> None:
    build.append(replace(add, op="Sum"))


def _would_not_fuse_again(plan: Plan, node: Node) -> bool:
    """Each reader of a DQ gets a copy of it, which hides a GELU or a norm that is written out."""
    has_kernel = node.op in ("Gelu", "LayerNormalization")
    return has_kernel and node.edge(0) in plan.quantizers and may_expand(plan.graph, node)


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


def _all_nodes(graph: onnx.GraphProto) -> Iterator[onnx.NodeProto]:
    """Yield the nodes of every scope, without the If, Loop and Scan whose time is theirs."""
    for node in graph.node:
        inner = [attribute.g for attribute in node.attribute if attribute.HasField("g")]
        for subgraph in inner:
            yield from _all_nodes(subgraph)
        if not inner:
            yield node


TARGET = OnnxRuntime()
