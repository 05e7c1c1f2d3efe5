from dataclasses import dataclass

import onnx

import workbench as wb
from tests.models import feeds
from tests.targets.networks import residual


def entries(proto):
    return {entry.key: entry.value for entry in proto.metadata_props}


def test_a_file_says_its_target_and_recipe_and_keeps_the_users_entries(tmp_path):
    onnx.helper.set_model_props(proto := residual(), {"classes": "a,b,c,d"})
    recipe = wb.Recipe("tensorrt").enable("keep_float", nodes=["y"]).enable("integer_io")
    result = wb.quantize(proto, feeds(proto), recipe)
    result.save(path := tmp_path / "out.onnx")
    said = entries(onnx.load(path))
    assert said == entries(result.model)
    assert (said["classes"], said["quant_workbench.target"]) == ("a,b,c,d", "tensorrt")
    assert wb.Recipe.load(path) == recipe

    again = wb.quantize(path, feeds(proto), reference=proto)
    assert entries(again.model)["quant_workbench.target"] == "onnxruntime"
    assert "quant_workbench.codes" not in entries(again.model)
    assert any("made for the target tensorrt" in note for note in again.notes)


def test_it_holds_no_path_of_the_users(tmp_path):
    @dataclass(frozen=True)
    class Logged(wb.Pass):
        """Do nothing."""

        log: str = wb.option("", "Where to write.")
        level: int = wb.option(0, "How much.")

        def apply(self, plan, statistics):
            pass

    onnx.save(residual(), path := tmp_path / "model.onnx")
    recipe = wb.Recipe().add(Logged(str(tmp_path / "log"), 2))
    wb.quantize(path, feeds(residual()), recipe, cache=tmp_path).save(out := tmp_path / "out.onnx")
    assert tmp_path.name.encode() not in out.read_bytes()
    assert wb.Recipe.load(out, [Logged])["logged"] == Logged("", 2)
