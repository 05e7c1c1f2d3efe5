"""A workbench for quantizing ONNX models."""

import os

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # before anything imports ONNX Runtime

from workbench.bench import Workbench, quantize
from workbench.bundled import example
from workbench.calibration.statistics import Statistics
from workbench.compared import compare
from workbench.errors import WorkbenchError
from workbench.passes.base import Pass
from workbench.passes.options import option
from workbench.plan.draft import Draft
from workbench.recipe import Recipe
from workbench.result import Result
from workbench.samples import images, texts

__all__ = [
    "Draft",
    "Pass",
    "Recipe",
    "Result",
    "Statistics",
    "Workbench",
    "WorkbenchError",
    "compare",
    "example",
    "images",
    "option",
    "quantize",
    "texts",
]
