import pytest

import workbench as wb
from workbench import targets


def test_each_module_with_a_target_is_found():
    assert list(targets.targets()) == ["onnxruntime", "openvino", "qnn", "tensorrt"]


def test_a_misspelt_target_gets_the_nearest_name():
    with pytest.raises(wb.WorkbenchError, match="Did you mean 'tensorrt'"):
        wb.Recipe("tensort")


@pytest.mark.parametrize("name", targets.targets())
def test_a_target_disables_only_passes_that_exist(name):
    recipe = wb.Recipe(name)
    off = {each.name for each in recipe.passes if each.on_by_default} - {
        each.name for each in recipe.passes if recipe.is_enabled(each.name)
    }
    assert off == targets.find(name).disabled
    assert all(map(recipe.is_enabled, targets.find(name).enabled))
