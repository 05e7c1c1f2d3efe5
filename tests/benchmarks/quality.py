"""Judges files as a user would deploy them: opened in the runtime itself, on one thread."""

import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort

from tests.benchmarks.tables import with_interval
from tests.models import ops
from workbench.measure.intervals import decibels, interval, resamples
from workbench.measure.latency import Timings
from workbench.targets.openvino import core


class OnnxRuntime:
    def __init__(self, path, optimized=""):
        options = ort.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 3
        options.optimized_model_filepath = optimized
        self.path, self.run = path, partial(ort.InferenceSession(path, options).run, None)

    def layers(self):
        """Tell, for each kernel that convolves or multiplies matrices, whether it is integer."""
        with tempfile.TemporaryDirectory() as folder:
            OnnxRuntime(self.path, optimized := str(Path(folder, "optimized.onnx")))
            kernels = ops(onnx.load(optimized, load_external_data=False))
        return [
            "Integer" in kernel or kernel.startswith(("Q", "DynamicQuantize"))
            for kernel in kernels
            if any(word in kernel for word in ("Conv", "Gemm", "MatMul"))
        ]


class OpenVino:
    def __init__(self, path):
        settings = {"INFERENCE_NUM_THREADS": 1, "ENABLE_CPU_PINNING": False}
        self.model = core().compile_model(path, "CPU", settings)

    def run(self, feed):
        return self.model(feed).to_tuple()

    def layers(self):
        kinds = ("Convolution", "Deconvolution", "FullyConnected", "MatMul")
        facts = (kernel.get_rt_info() for kernel in self.model.get_runtime_model().get_ops())
        return [
            fact["runtimePrecision"].astype(str) in ("u8", "i8")
            for fact in facts
            if fact["layerType"].astype(str) in kinds
        ]


RUNTIMES = {"onnxruntime": OnnxRuntime, "openvino": OpenVino}


def race(runs, feed, seconds):
    """Return milliseconds as `[round, run]`, from taking turns for about `seconds` each.

    They are CPU time, which on one thread is the latency less the waits for other programs.
    """
    clock = time.perf_counter if sys.platform == "win32" else time.process_time  # too coarse there

    def timed(run):
        run(feed)  # brings its weights into cache
        start = clock()
        run(feed)
        return 1000 * (clock() - start)

    rounds, end = [], clock() + seconds * len(runs)
    while len(rounds) < 7 or clock() < end:
        rounds.append([timed(run) for run in runs])
    return np.array(rounds)


def judge(original, files, feeds, runtime, seconds):
    """Return a row of text for the float model, and for each of `files`, which are by tool."""
    exact = OnnxRuntime(original)  # OpenVINO may run the float model in 16 bits
    expected = [exact.run(feed) for feed in feeds]
    opened, rows = {}, {}
    for tool, path in {"float": original, **files}.items():
        try:
            model = RUNTIMES[runtime](path)
            sqnr = worst_sqnr(expected, map(model.run, feeds))
        except Exception as error:  # a peer's file may not run, which is a result too
            rows[tool] = {"tool": tool, "SQNR, dB": f"does not run ({type(error).__name__})"}
            continue
        opened[tool], rows[tool] = model, {"tool": tool, "SQNR, dB": sqnr}

    times = race([model.run for model in opened.values()], feeds[0], seconds)
    columns = dict(zip(opened, times.T, strict=True))
    for tool, model in opened.items():
        rows[tool]["ms"] = f"{np.median(columns[tool]):.3g}"
        for base in (base for base in ("float", "ours") if base in columns):
            ratio = with_interval(*Timings(times).speedup(*map(list(opened).index, (base, tool))))
            rows[tool][f"speed against {base}"] = "" if tool == base else ratio
        layers = model.layers()
        rows[tool]["integer layers"] = f"{sum(layers)} of {len(layers)}"
        rows[tool]["MB"] = f"{files.get(tool, original).stat().st_size / 1e6:.2f}"
    return list(rows.values())


def worst_sqnr(expected, actual):
    def energies(wanted, got):
        wanted = np.asarray(wanted, np.float64)
        return np.sum(wanted**2), np.sum(
            (got - wanted) ** 2
        ) if got.shape == wanted.shape else np.nan

    def worst(total):
        return decibels(total[..., 0], total[..., 1]).min(axis=-1)

    by_feed = np.array([list(map(energies, *pair)) for pair in zip(expected, actual, strict=True)])
    if not by_feed[..., 1].any():
        return "exact"
    bounds = interval(worst(by_feed[list(resamples(len(by_feed))),].sum(axis=1)))
    return with_interval(worst(by_feed.sum(axis=0)), bounds, ".1f")
