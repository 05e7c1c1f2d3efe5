"""Runs one tool on one case, and prints its cost as JSON. `compare` starts a process for each.

The clock runs from the model's file to the quantized file. Imports and reading the data are left
out, for every tool alike.
"""

import hashlib
import importlib
import json
import logging
import re
import sys
import time
from functools import partial
from pathlib import Path
from types import SimpleNamespace

from tests.benchmarks import cases

METHODS = ("minmax", "average", "percentile", "entropy", "mse")
WITHOUT_DATA = {"no-data": "auto", "no-data-w8": "w8", "no-data-float": "float"}


def float_pass(job):
    """Only run the float model over the calibration data, on every core."""
    import onnxruntime as ort

    session = ort.InferenceSession(job.model)
    for feed in job.feeds:
        session.run(None, feed)


def ours(job, **ranges):
    import workbench as wb

    recipe = wb.Recipe(job.target).enable("activation_ranges", **ranges)
    wb.quantize(job.model, job.feeds, recipe).save(job.output)


def without_data(job, default):
    import workbench as wb

    recipe = wb.Recipe(job.target).enable("formats", default=default)
    wb.quantize(job.model, None, recipe).save(job.output)


def flips(job):
    """Switch each default place and scale pass off once, and time those that change the model.

    A change of the middle layer's format counts as the flip of `formats`.
    """
    import workbench as wb

    def content(model):
        return hashlib.sha256(model.SerializeToString(deterministic=True)).digest()

    recipe = wb.Recipe(job.target)
    bench = wb.Workbench(job.model, job.feeds, recipe=recipe)
    first, times = content(bench.run().model), {}
    for each in recipe.passes:
        if each.stage in ("place", "scale") and recipe.is_enabled(each.name):
            flipped = recipe.disable(each.name)
            if each.name == "formats":
                layers = list(bench.run().formats.node)
                flipped = recipe.enable(each.name, nodes={layers[len(layers) // 2]: "w8"})
            start = time.perf_counter()
            model = bench.run(flipped).model
            seconds = time.perf_counter() - start
            if content(model) != first:
                times[each.name] = seconds
    return times


def examined(job):
    import workbench as wb

    evaluation = cases.feeds(job.model.parent, "evaluation")
    return wb.Workbench(job.model, job.feeds, evaluation, recipe=wb.Recipe(job.target))


def diagnose(job):
    (bench := examined(job)).run().save(job.output)
    bench.diagnose()


def tune(job):
    examined(job).tune(min_sqnr=job.min_sqnr).save(job.output)


def prepared(job):
    """Return the model as the peers' guides ask for it: with per-channel Q/DQ, and optimized."""
    import onnx
    from onnxruntime.quantization import quant_pre_process

    model = onnx.load(job.model)
    if any(not entry.domain and entry.version < 13 for entry in model.opset_import):
        model = onnx.version_converter.convert_version(model, 13)
        model.ir_version = max(model.ir_version, 7)
    before, after = (job.output.with_suffix(f".{stage}.onnx") for stage in ("raised", "prepared"))
    onnx.save(model, before)  # given a ModelProto, it can skip its optimizations without an error
    quant_pre_process(before, after, skip_symbolic_shape=True)
    return onnx.load(after)


def ort_static(job, seven_bits=True, method="MinMax", operators=None):
    from onnxruntime import quantization

    options = {}
    if seven_bits:
        unsigned = quantization.QuantType.QUInt8
        options = {"per_channel": True, "reduce_range": True, "activation_type": unsigned}
    quantization.quantize_static(
        prepared(job),
        job.output,
        SimpleNamespace(get_next=partial(next, iter(job.feeds), None)),
        calibrate_method=quantization.CalibrationMethod[method],
        op_types_to_quantize=operators,
        **options,
    )


def ort_dynamic(job):
    from onnxruntime.quantization import quantize_dynamic

    quantize_dynamic(prepared(job), job.output, per_channel=True, reduce_range=True)


def nncf(job, transformer=False):
    import nncf
    import onnx

    options = {"model_type": nncf.ModelType.TRANSFORMER} if transformer else {}
    data = nncf.Dataset(job.feeds)
    onnx.save(nncf.quantize(prepared(job), data, subset_size=len(job.feeds), **options), job.output)


OURS = {"ours": ours, "flips": flips} | {f"ours-{m}": partial(ours, method=m) for m in METHODS}
OURS |= {"diagnose": diagnose, "tune": tune}
OURS |= {tool: partial(without_data, default=name) for tool, name in WITHOUT_DATA.items()}
PEERS = {
    "ort-default": partial(ort_static, seven_bits=False),
    "ort-7bit": ort_static,
    "ort-7bit-conv": partial(ort_static, operators=["Conv"]),
    "ort-7bit-percentile": partial(ort_static, method="Percentile"),
    "ort-dynamic": ort_dynamic,
    "nncf": nncf,
    "nncf-transformer": partial(nncf, transformer=True),
}
TOOLS = {"float": float_pass} | OURS | PEERS
_LIBRARIES = {"float": "onnxruntime", "ort": "onnxruntime.quantization", "nncf": "nncf"}


def peak_bytes():
    """Return the most memory that this process has held."""
    if sys.platform == "linux":  # where getrusage starts from the parent's size
        return 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])
    if sys.platform == "win32":
        return importlib.import_module("psutil").Process().memory_info().peak_wset
    resource = importlib.import_module("resource")
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def main(tool, folder, output, target, min_sqnr):
    importlib.import_module(_LIBRARIES.get(tool.partition("-")[0], "workbench"))
    logging.disable(logging.WARNING)
    feeds = cases.feeds(Path(folder), "calibration")
    job = SimpleNamespace(
        model=Path(folder, "model.onnx"), feeds=feeds, output=Path(output), target=target
    )
    job.min_sqnr = float(min_sqnr)
    start = time.perf_counter()
    details = TOOLS[tool](job)
    cost = {"seconds": time.perf_counter() - start, "peak": peak_bytes(), "details": details}
    print(f"\n{json.dumps(cost)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
