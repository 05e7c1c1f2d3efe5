"""Opens a model on QNN's HTP back end, and runs it on each feed that its parent names.

It is a script of its own, since QNN's compiler can crash, writes to standard output, and cannot be
stopped. Its folder has `model.onnx` and `job.json`. Each line of its output is a reply in JSON.
"""

import json
import os
import sys
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime as ort


def open_session(job: dict[str, Any]) -> Any:
    qnn = import_module("onnxruntime_qnn")
    ort.disable_telemetry_events()
    ort.register_execution_provider_library(qnn.EP_NAME, qnn.get_library_path())
    options = ort.SessionOptions()
    options.log_severity_level = 4
    options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    for library in job["libraries"]:
        options.register_custom_ops_library(library)
    if not (devices := [each for each in ort.get_ep_devices() if each.ep_name == qnn.EP_NAME]):
        raise RuntimeError("it has no device or emulator on this system")
    settings = {"backend_path": qnn.get_qnn_htp_path(), "offload_graph_io_quantization": "0"}
    options.add_provider_for_devices(devices, settings | job["options"])
    return ort.InferenceSession("model.onnx", options, enable_fallback=False)


def on_cpu(session: Any) -> list[tuple[str, str]]:
    parts = session.get_provider_graph_assignment_info()
    left = (part for part in parts if part.ep_name == "CPUExecutionProvider")
    return [(node.name, node.op_type) for part in left for node in part.get_nodes()]


def run(session: Any, names: list[str], path: str) -> None:
    """Replace a feed's file by one of the outputs. A name may be unfit for a key in it."""
    with np.load(path) as arrays:
        feed = dict(zip(names, arrays.values(), strict=True))
    np.savez(path, *session.run(None, feed), allow_pickle=False)


def main() -> None:
    replies = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    job = json.loads(Path("job.json").read_bytes())
    try:
        session = open_session(job)
        print(json.dumps({"cpu": on_cpu(session)}), file=replies)
        for line in sys.stdin:
            run(session, job["inputs"], line.strip())
            print("{}", file=replies)
    except Exception as error:  # the runtime's errors have no common base
        print(json.dumps({"error": str(error)}), file=replies)


if __name__ == "__main__":
    main()
