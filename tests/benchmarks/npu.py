"""The `qnn` target beside ONNX Runtime's `get_qnn_qdq_config`, in QNN's own back end.

    pip install -e ".[bench,qnn]"
    python -m tests.benchmarks.npu [CASE ...]

Off the device that is an emulator, so nothing is timed. Each file is opened with the CPU fallback
switched off and, only if that fails, with it on.
"""

import argparse
import logging
import tempfile
from contextlib import suppress
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import onnx
import onnxruntime as ort
import onnxruntime_qnn as qnn
from onnxruntime import quantization
from onnxruntime.quantization.execution_providers.qnn import (
    get_qnn_qdq_config,
    qnn_preprocess_model,
)

from tests.benchmarks import cases, tools
from tests.benchmarks.quality import worst_sqnr
from tests.benchmarks.tables import machine, show


def peer(job, bits):
    """As its guide has it: fixed shapes, its own preprocessing, and a step for each channel."""
    model = onnx.load(job.model)
    for value in (value for value in model.graph.input if value.name in job.feeds[0]):
        shape = job.feeds[0][value.name].shape
        for axis, size in zip(value.type.tensor_type.shape.dim, shape, strict=True):
            axis.dim_value = size
    for value in model.graph.output:
        value.type.tensor_type.ClearField("shape")
    del model.graph.value_info[:]
    fixed = job.output.with_suffix(".fixed.onnx")
    onnx.save(onnx.shape_inference.infer_shapes(model), fixed)
    model = tools.prepared(SimpleNamespace(model=fixed, output=job.output))
    del model.metadata_props[:]  # on which its preprocessing fails
    onnx.save(model, fixed)
    qnn_preprocess_model(fixed, fixed)
    config = get_qnn_qdq_config(
        fixed,
        SimpleNamespace(get_next=partial(next, iter(job.feeds), None)),
        activation_type=quantization.QuantType[f"QUInt{bits}"],
        weight_type=quantization.QuantType.QInt8,
        per_channel=True,
    )
    quantization.quantize(fixed, job.output, config)


TOOLS = {
    "ours": tools.ours,
    "ort-qnn-8": partial(peer, bits=8),
    "ort-qnn-16": partial(peer, bits=16),
}


def on_npu(path, fallback):
    options = ort.SessionOptions()
    options.log_severity_level = 4
    options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    options.add_session_config_entry("session.disable_cpu_ep_fallback", str(int(not fallback)))
    devices = [each for each in ort.get_ep_devices() if each.ep_name == qnn.EP_NAME]
    settings = {"backend_path": qnn.get_qnn_htp_path(), "offload_graph_io_quantization": "0"}
    options.add_provider_for_devices(devices, settings)
    return ort.InferenceSession(path, options, enable_fallback=False)


def wide_share(path):
    """Return the share of the QuantizeLinear nodes that give 16 bits."""
    graph = onnx.load(path).graph
    types = {each.name: each.data_type for each in graph.initializer}
    made = [types[node.input[2]] for node in graph.node if node.op_type == "QuantizeLinear"]
    return sum(each in (onnx.TensorProto.UINT16, onnx.TensorProto.INT16) for each in made) / len(
        made
    )


def judged(path, feeds, expected):
    for fallback in (False, True):
        with suppress(Exception):  # the runtime's errors have no common base
            session = on_npu(path, fallback)
            break
    else:
        return {"SQNR, dB": "does not open"}
    parts = session.get_provider_graph_assignment_info()
    return {
        "SQNR, dB": worst_sqnr(expected, (session.run(None, feed) for feed in feeds)),
        "16-bit activations": f"{wide_share(path):.0%}",
        "pieces": str(sum(part.ep_name == qnn.EP_NAME for part in parts)),
        "CPU fallback": "needed" if fallback else "off",
        "MB": f"{path.stat().st_size / 1e6:.2f}",
    }


def main():
    formatter = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=formatter)
    parser.add_argument("cases", nargs="*", default=cases.EXAMPLES, metavar="CASE", help=cases.HELP)
    parser.add_argument("--tools", nargs="+", choices=TOOLS, default=list(TOOLS))
    parser.add_argument("--feeds", type=int, default=8, help="how many evaluation feeds to run")
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    ort.register_execution_provider_library(qnn.EP_NAME, qnn.get_library_path())
    print(machine("onnxruntime", "onnxruntime-qnn"))
    for name in options.cases:
        with tempfile.TemporaryDirectory() as temporary:
            folder, rows = cases.find(name, scratch := Path(temporary)), []
            model, feeds = folder / "model.onnx", cases.feeds(folder, "evaluation", options.feeds)
            expected = list(map(partial(ort.InferenceSession(model).run, None), feeds))
            for tool in options.tools:
                output, given = scratch / f"{tool}.onnx", cases.feeds(folder, "calibration")
                TOOLS[tool](SimpleNamespace(model=model, feeds=given, output=output, target="qnn"))
                rows.append({"tool": tool} | judged(output, feeds, expected))
        show(f"{folder.name} in QNN's back end: {len(feeds)} feeds, 95% intervals", rows)


if __name__ == "__main__":
    main()
