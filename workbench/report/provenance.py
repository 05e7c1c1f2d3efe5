"""What a report is about, and the conditions of its measurements."""

import datetime
import platform
import re
from collections.abc import Iterator
from functools import cache
from importlib.metadata import distributions

import cpuinfo

from workbench.compared import Compared
from workbench.io.load import ModelFile
from workbench.measure.measurement import Measurement
from workbench.result import Result
from workbench.samples import Samples

_PACKAGES = (
    "quant-workbench",
    "onnx",
    "onnxruntime",
    "onnxruntime-gpu",
    "onnxruntime-qnn",
    "openvino",
    "numpy",
)
_INTEGER_EXTENSION = re.compile("avx2|vnni|amx_int8|asimddp|i8mm")


def subject(result: Result | Compared) -> Iterator[tuple[str, str]]:
    """Yield which models, which data and how much of it, and what was asked of `tune`."""
    if isinstance(result, Compared):
        yield "Original", _model(result.original)
        yield "Other model", _model(result.other)
    else:
        yield "Model", _model(result.project.model)
        if result.project.reference:
            yield "Reference", _model(result.project.reference)
        yield "Calibration data", _data(result.project.calibration)
    same = result.on_calibration_data
    yield "Evaluation data", "the calibration data" if same else _data(result.baseline.evaluation)
    if isinstance(result, Result) and result.search:
        yield "Asked of tune", result.search.request
        yield "Its conclusion", result.search.conclusion


def _model(file: ModelFile) -> str:
    return f"{file.path or 'a ModelProto in memory'}, SHA-256 {file.sha256}"


def _data(samples: Samples | None) -> str:
    if samples is None:
        return "none"
    count = f"{sum(samples.sizes):,} {'un' * (samples.labels is None)}labelled samples"
    return f"{count} in {len(samples):,} feeds, from {samples.provenance.description}"


def conditions(result: Measurement) -> dict[str, str]:
    return {
        "Written": datetime.datetime.now(datetime.UTC).strftime("%Y-%m-%d %H:%M UTC"),
        "CPU": _cpu(),
        "Threads for timing": str(result.baseline.conditions.threads),
        "System": f"{platform.system()} {platform.machine()}, Python {platform.python_version()}",
        **{name: found.version for name in _PACKAGES for found in distributions(name=name)},
    }


@cache
def _cpu() -> str:
    """Return the CPU's name, and the extensions that decide how it multiplies integers."""
    info = cpuinfo.get_cpu_info()
    flags = (flag for flag in info.get("flags", []) if _INTEGER_EXTENSION.search(flag))
    extensions = {flag.replace("_", ""): flag for flag in flags}.values()  # some are spelt twice
    return ", ".join([info.get("brand_raw") or platform.machine(), *extensions])
