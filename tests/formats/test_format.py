from dataclasses import replace

import numpy as np
import pytest

import workbench as wb
from tests.models import model, run
from workbench.formats.grid import Grid
from workbench.formats.integer import INT8, UINT8, Integer


@pytest.mark.parametrize(
    ("format", "name", "dtype", "limits", "opset"),
    [
        (UINT8, "u8", np.uint8, (0, 255), 10),
        (Integer(axis=0), "i8", np.int8, (-128, 127), 13),
        (Integer(bits=4), "i4", np.int8, (-8, 7), 10),
        (Integer(bits=4, axis=0, block=32), "i4", np.int8, (-8, 7), 21),
        (replace(UINT8, bits=16), "u16", np.uint16, (0, 65535), 21),
        (Integer(bits=32), "i32", np.int32, (-(2**31), 2**31 - 1), 10),
    ],
)
def test_what_a_format_knows(format, name, dtype, limits, opset):
    assert (format.name, format.dtype, format.limits, format.opset) == (name, dtype, limits, opset)


@pytest.mark.parametrize(
    "fields",
    [{"bits": 33}, {"signed": False}, {"block": 32}, {"axis": 0, "block": 1}, {"axis": "0"}],
)
def test_an_impossible_one_is_refused_where_it_is_written(fields):
    with pytest.raises(wb.WorkbenchError):
        replace(INT8, **fields)


@pytest.mark.parametrize("format", [UINT8, INT8, Integer(bits=4), replace(UINT8, bits=16)])
def test_its_noise_is_what_rounding_adds(format):
    grid = Grid.of(format, 3 / format.steps)
    values = np.random.default_rng(0).uniform(grid.low, grid.high, 100_000).astype(np.float32)
    error = grid.dequantize(grid.quantize(values)) - values
    assert np.mean(error**2) == pytest.approx(format.noise(3.0), rel=0.02)


def test_blocks_are_the_runtimes_and_the_last_may_be_short():
    format, values = Integer(axis=0, block=2), np.float32([[1, -8], [-2, 4], [3, 0.5]])
    assert format.peaks(values).tolist() == [[2, 8], [3, 0.5]]
    grid = Grid.of(format, format.peaks(values) / 127)
    assert grid.quantize(values).tolist() == [[64, -127], [-127, 64], [127, 127]]
    text = "() => (float[3,2] y) { y = DequantizeLinear <axis = 0, block_size = 2> (codes, step) }"
    proto = model(text, 21, codes=grid.quantize(values), step=grid.step)
    np.testing.assert_array_equal(run(proto, [{}]), grid.dequantize(grid.quantize(values)).ravel())
