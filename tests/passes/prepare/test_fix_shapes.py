import numpy as np
import onnx
import pytest
from typer.testing import CliRunner

import workbench as wb
from tests.models import model, ops, sqnr
from workbench.cli import app

FREE = model(
    """(float[N, 4, H, W] x) => (float[N, M] y) {
        c = Conv(x, w)
        sizes = Shape(c)
        batch = Slice(sizes, zero, one)
        rest = Concat<axis = 0>(batch, free)
        flat = Reshape(c, rest)
        again = Shape(flat)
        ones = ConstantOfShape<value = float[1] {1}>(again)
        y = Add(flat, ones)
    }""",
    w=(4, 4, 3, 3),
    zero=[0],
    one=[1],
    free=[-1],
)
STACK = np.random.default_rng(0).standard_normal((10, 4, 6, 6), np.float32)


def shapes_of(proto):
    ends = (*proto.graph.input, *proto.graph.output)
    return [[d.dim_value or d.dim_param for d in v.type.tensor_type.shape.dim] for v in ends]


def test_given_shapes_are_in_the_file_and_the_data_is_batched_to_fit():
    before = FREE.SerializeToString()
    result = wb.quantize(FREE, STACK, shapes={"x": (2, 4, 6, 6)})
    assert shapes_of(result.model) == [[2, 4, 6, 6], [2, 64]]
    assert not {"Shape", "Slice", "ConstantOfShape"} & set(ops(result.model))
    assert sqnr(FREE, result.model, [{"x": STACK[:2]}]) > 30
    assert (result.accuracy.samples, result.notes) == (10, [])
    assert FREE.SerializeToString() == before


def test_samples_that_are_repeated_to_fill_a_batch_are_not_scored():
    bench = wb.Workbench(FREE, STACK, shapes={"x": (4, 4, 6, 6)})
    assert (len(bench.calibration), bench.run().accuracy.samples) == (3, 8)


def test_they_need_no_data():
    assert shapes_of(wb.quantize(FREE, shapes={"x": [1, 4, 3, 3]}).model) == [[1, 4, 3, 3], [1, 4]]


def test_only_a_target_that_needs_it_takes_the_shape_of_the_data_and_says_so():
    bench = wb.Workbench(FREE, STACK)
    assert shapes_of(bench.run().model) == [["N", 4, "H", "W"], ["N", "M"]]
    result = bench.run(wb.Recipe("qnn"))
    assert shapes_of(result.model) == [[1, 4, 6, 6], [1, 64]]
    assert "'x' fixed to (1, 4, 6, 6), as the data has it" in result.notes[0]


def test_a_short_last_batch_is_no_other_shape():
    result = wb.quantize(FREE, [{"x": STACK[:8]}, {"x": STACK[8:]}], wb.Recipe("qnn"))
    assert shapes_of(result.model)[0] == [1, 4, 6, 6]
    assert result.accuracy.samples == 10


def test_data_of_several_shapes_is_refused_for_such_a_target():
    with pytest.raises(
        wb.WorkbenchError, match=r"'x' several shapes: \(1, 4, 5, 6\), \(1, 4, 6, 6"
    ):
        wb.quantize(FREE, STACK, wb.Recipe("qnn"), evaluation=STACK[:, :, :5])


@pytest.mark.parametrize(
    ("shapes", "message"),
    [
        ((1, 4, 6, 6), "Expected a dict"),
        ({"X": (1, 4, 6, 6)}, "Unknown input, in shapes="),
        ({"x": (1, 3, 6, 6)}, r"takes \[\?, 4, \?, \?\], so it cannot have \(1, 3, 6, 6\)"),
        ({"x": (4, 6, 6)}, "so it cannot have"),
        ({"x": (-1, 4, 6, 6)}, "Expected sizes of 1 or more"),
        ({"x": "1,4,6,6"}, "Expected sizes of 1 or more"),
        ({"x": (1, 4, 8, 8)}, r"the model takes \[1, 4, 8, 8\]"),
    ],
)
def test_shapes_that_cannot_be_are_refused(shapes, message):
    with pytest.raises(wb.WorkbenchError, match=message):
        wb.quantize(FREE, STACK, shapes=shapes)


def test_the_flag_does_the_same(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(FREE, "model.onnx")
    done = CliRunner().invoke(app, "quantize model.onnx --shape x=1x4x6x6 -o out.onnx")
    assert done.exit_code == 0, done.output
    assert shapes_of(onnx.load("out.onnx")) == [[1, 4, 6, 6], [1, 64]]


def test_such_a_file_is_compared_with_its_free_original():
    file = wb.quantize(FREE, STACK, shapes={"x": (2, 4, 6, 6)}).model
    assert wb.compare(FREE, file, STACK).accuracy.worst_sqnr > 30
