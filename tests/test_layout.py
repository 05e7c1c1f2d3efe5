"""What `lint-imports` cannot see of the rules in docs/architecture.md."""

import ast
import re
from pathlib import Path

import pytest

import workbench as wb
from workbench.passes import BUILT_IN

PACKAGE = Path(wb.__file__).parent
NEUTRAL = ["passes", "algorithms", "lowering", "plan", "formats", "calibration"]


def sources(*folders):
    found = {p: p.read_text("utf-8") for f in folders for p in sorted((PACKAGE / f).rglob("*.py"))}
    assert found
    return found


@pytest.mark.parametrize("folder", NEUTRAL)
def test_it_names_no_runtime_and_imports_no_target(folder):
    runtime = re.compile(
        r"onnx ?runtime|openvino|tensorrt|onednn|workbench\.targets", re.IGNORECASE
    )
    assert [path.name for path, text in sources(folder).items() if runtime.search(text)] == []


def test_only_formats_knows_the_limits_of_codes():
    limits = {127, 255}
    spelt = [
        f"{path.name}:{node.lineno}"
        for path, text in sources(
            *{*NEUTRAL, "targets", "importing", "diagnose"} - {"formats"}
        ).items()
        for node in ast.walk(ast.parse(text))
        if (isinstance(node, ast.Constant) and node.value in limits)
        or (isinstance(node, ast.Attribute) and node.attr == "iinfo")
    ]
    assert spelt == []


def test_each_file_among_the_passes_is_one_pass():
    files = {path.stem for path in PACKAGE.glob("passes/*/[a-z]*.py")}
    assert files == {kind.name for kind in BUILT_IN}
