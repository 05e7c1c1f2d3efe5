import os
from importlib.util import find_spec

import pytest

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")


@pytest.fixture(scope="module")
def openvino_in_float32():
    """For bounds that bfloat16, the default on some CPUs, cannot keep."""
    from workbench.targets.openvino import core

    if find_spec("openvino"):
        core().set_property("CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    yield
    core.cache_clear()
