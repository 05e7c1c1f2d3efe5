from dataclasses import dataclass

import numpy as np
import pytest

import workbench as wb
from tests.models import feeds, model, sqnr, step_of
from workbench.plan.adjustment import PerChannel
from workbench.plan.quantizer import RangeRule

LAYER = model("(float[4,64] x) => (float[4,64] y) { y = Gemm (x, w, b) }", w=(64, 64), b=(64,))


def after(edit, stage_name="scale", recipe=None):
    @dataclass(frozen=True)
    class MyEdit(wb.Pass):
        stage = stage_name

        def apply(self, plan, statistics):
            edit(plan)

    return wb.quantize(LAYER, feeds(LAYER), (recipe or wb.Recipe()).add(MyEdit()))


@pytest.mark.parametrize(
    ("tensor", "fields", "message"),
    [
        ("x", {"bits": 4}, "An activation cannot have 4 bits"),
        ("x", {"bits": 8.5}, "a whole number for bits"),
        ("x", {"axis": 1}, "Only a weight can have a step for each channel"),
        ("x", {"axis": -1}, "Only a weight can have a step for each channel"),
        ("x", {"symmetric": True}, "Symmetric codes must be signed"),
        ("x", {"bit": 16}, "Did you mean 'bits'"),
        ("x", {"kind": "weight"}, "does not belong there"),
        ("x", {"rule": RangeRule("median")}, "a method of activation_ranges"),
        ("x", {"factor": PerChannel(np.zeros(64))}, "must be positive"),
        ("x", {"factor": PerChannel(np.ones(3))}, "3 values, for 64 channels"),
        ("x", {"grid": 0.1}, "Expected a Grid"),
        ("w", {"factor": PerChannel(np.ones(64))}, "from its node"),
        ("x", {"tensor": "y"}, "Its quantizer is for 'y'"),
        ("w", {"bits": 1}, "no codes of 1 bits"),
        ("w", {"bits": 32}, "at most 16 bits"),
        ("w", {"axis": 2}, "no axis 2"),
        ("w", {"axis": 0}, "axis 0 does not hold those"),
        ("w", {"axis": None, "block": 16}, "A block needs an axis"),
        ("w", {"symmetric": False}, "must be symmetric"),
        ("w", {"format": "int4"}, "Expected a Format"),
    ],
)
def test_a_bad_quantizer_names_its_pass_and_its_tensor(tensor, fields, message):
    with pytest.raises(wb.WorkbenchError, match=f"The pass my_edit .* at '{tensor}'.*{message}"):
        after(lambda plan: plan.update(tensor, **fields))


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"shift": np.ones(64)}, "Expected a PerChannel as its shift"),
        ({"shift": PerChannel(np.ones(3))}, "3 values, for 64 channels"),
        ({"shift": PerChannel(np.full(64, np.nan))}, "must be finite"),
        ({"rounding": np.ones((64, 64))}, "Expected a Rounding"),
        ({"input_factors": PerChannel(np.ones(64))}, "pairs of an index"),
        ({"shfit": None}, "Did you mean 'shift'"),
    ],
)
def test_a_bad_adjustment_names_its_pass_and_its_node(fields, message):
    with pytest.raises(wb.WorkbenchError, match=f"The pass my_edit .* at 'y'.*{message}"):
        after(lambda plan: plan.adjust(plan.nodes("Gemm")[0], **fields), "repair")


def test_a_misspelt_tensor_is_not_passed_over_in_silence():
    notes = after(lambda plan: plan.update("W", bits=4)).notes
    assert notes == ["my_edit: the prepared graph has no tensor 'W'."]


def test_a_negative_axis_counts_from_the_end():
    recipe = wb.Recipe().disable("channel_scales")
    assert len(step_of(after(lambda plan: plan.update("w", axis=-1), recipe=recipe), "w")) == 64


@pytest.mark.parametrize("stage", ["place", "scale", "repair"])
@pytest.mark.parametrize("rounding", [wb.Recipe(), wb.Recipe().enable("adaptive_rounding")])
def test_a_weight_takes_fewer_bits_and_blocks(stage, rounding):
    def narrowed(**fields):
        result = after(lambda plan: plan.update("w", bits=4, **fields), stage, rounding)
        return result, sqnr(LAYER, result.model, feeds(LAYER))

    (plain, coarse), (blocked, fine) = narrowed(), narrowed(axis=0, block=16)
    for result in (plain, blocked):
        assert np.abs(result.graph.constants["w/codes"]).max() == 7
    assert len(step_of(blocked, "w")) == 4 * 64
    assert 17 < coarse < fine - 1
