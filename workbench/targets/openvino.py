"""OpenVINO's CPU plug-in, which runs on oneDNN."""

import functools
import importlib
import os
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from workbench.errors import WorkbenchError
from workbench.files import temporary_folder
from workbench.formats.integer import UINT8
from workbench.graph.builder import edited
from workbench.graph.graph import Array, Graph
from workbench.graph.operators import CLAMPS, GATED, MOVES, POOLS, WEIGHTED
from workbench.io.write import write
from workbench.lowering.lowered import Lowered
from workbench.lowering.unpacked import UNPACKED
from workbench.plan.kernels import Kernel, KernelTable
from workbench.plan.plan import Plan
from workbench.progress import track
from workbench.targets import limits
from workbench.targets.base import Feeds, KernelRun, Runner, Target
from workbench.targets.numbering import numbered
from workbench.targets.openvino_kernels import kernel_runs, mean_times
from workbench.targets.openvino_quirks import legalized, scalar_conditions
from workbench.targets.x86 import PAIR_SUMS

_OTHER_POST_OPS = {"Gelu", "HardSigmoid", "LeakyRelu", "Mul", "PRelu", "Sigmoid", "Tanh"}
_PROFILED_RUNS = 15
_importing = threading.Lock()


class OpenVino(Target):
    """A layer's kernel goes on in float, through its bias, its activation and a Mul, to the next Q.

    So only inputs get pairs. The kernel takes in a residual Add too, but with static shapes only if
    both operands have one. Activations are uint8, because OpenVINO 2026.5 computes some networks
    wrongly from signed ones.
    """

    name = "openvino"
    table = KernelTable(
        "OpenVINO CPU",
        {
            **dict.fromkeys(WEIGHTED | POOLS, Kernel(output_pair=False)),
            **dict.fromkeys(MOVES | {"Concat"}, Kernel()),
            "MatMul": Kernel(output_pair=False, float_result=True),
            "AveragePool": Kernel(
                output_pair=False, limits=(limits.unusual_window, limits.counts_padding)
            ),
            "MaxPool": Kernel(limits=(limits.gives_indices,)),
            "Resize": Kernel(limits=(limits.interpolates,)),
        },
        activations=UINT8,
        epilogue=CLAMPS | GATED | _OTHER_POST_OPS,
        weights_only=UNPACKED,
        ragged_blocks=False,
        accumulator=PAIR_SUMS,
    )
    disabled = frozenset({"affine_conv", "subpixel_conv"})
    advice = (
        "On a CPU with bfloat16 or float16, OpenVINO computes the float parts in that. Set "
        "INFERENCE_PRECISION_HINT to f32 in deployment or, if a node is at fault, keep it float."
    )

    def legalize(self, lowered: Lowered, plan: Plan) -> Lowered:
        return legalized(lowered, plan)

    def opens(self, original: Graph) -> Graph:
        edits = scalar_conditions(original)
        return edited(original, edits).finish() if edits else original

    def open(self, graph: Graph, threads: int = 1) -> Runner:
        return _Compiled(graph, threads)

    def kernels(self, graph: Graph, feeds: Feeds, threads: int) -> list[KernelRun]:
        if not feeds:
            raise WorkbenchError("OpenVINO chooses its kernels as it runs, so that needs data.")
        run = _Compiled(numbered(graph), threads, profile=True)
        run(feeds[0])
        first = mean_times(run.model.get_runtime_model())
        for turn in track(range(_PROFILED_RUNS), "Profiling"):
            run(feeds[turn % len(feeds)])
        ran = run.model.get_runtime_model()
        times = {  # without the first run, in which kernels are compiled
            name: max(mean + (mean - first[name]) / _PROFILED_RUNS, 0)
            for name, mean in mean_times(ran).items()
        }
        return list(kernel_runs(ran, graph, times))


class _Compiled:
    """A graph compiled for one request at a time, in the precision that users get by default."""

    def __init__(self, graph: Graph, threads: int, profile: bool = False) -> None:
        settings = {
            "INFERENCE_NUM_THREADS": threads,
            "NUM_STREAMS": 1,
            "ENABLE_CPU_PINNING": False,
            "PERF_COUNT": profile,
        }
        runtime = core()
        with temporary_folder() as folder:
            write(graph, path := Path(folder, "model.onnx"), "weights.data")
            try:
                self.model = runtime.compile_model(runtime.read_model(path), "CPU", settings)
            except Exception as error:  # the runtime's errors have no common base
                raise WorkbenchError(f"OpenVINO cannot open the model: {error}") from error
        self._request, self._lock = self.model.create_infer_request(), threading.Lock()
        self._inputs = [n for port in self.model.inputs for n in graph.inputs if n in port.names]
        self._outputs = graph.outputs

    def __call__(self, feed: Mapping[str, Array]) -> dict[str, Array]:
        try:
            with self._lock:
                outputs = self._request.infer([feed[name] for name in self._inputs]).to_tuple()
        except Exception as error:
            shapes = ", ".join(f"{name} {list(array.shape)}" for name, array in feed.items())
            raise WorkbenchError(f"OpenVINO fails on the feed ({shapes}): {error}") from error
        return dict(zip(self._outputs, outputs, strict=True))


@functools.cache
def core() -> Any:
    """Return OpenVINO's `Core`. The import would report itself to Intel, except in a CI job."""
    with _importing:
        before, os.environ["CI"] = os.environ.get("CI"), "true"
        try:
            openvino = importlib.import_module("openvino")
        except ImportError as error:
            raise WorkbenchError(
                f"Measuring on the openvino target needs OpenVINO ({error}). "
                'Install it with: pip install "quant-workbench[openvino]"'
            ) from error
        finally:
            if before is None:
                del os.environ["CI"]
            else:
                os.environ["CI"] = before
    runtime = openvino.Core()
    runtime.set_property({"ENABLE_MMAP": False})  # a model's file is gone once it is compiled
    return runtime


TARGET = OpenVino()
