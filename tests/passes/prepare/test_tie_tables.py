import numpy as np
import pytest

import workbench as wb
from tests.models import kernels, model, run, sqnr

TABLE = np.random.default_rng(0).normal(size=(512, 128))
DATA = [{"ids": ids} for ids in np.random.default_rng(1).integers(0, 512, (8, 16))]
HEADS = {
    "Transpose": ("t = Transpose (table)  y = MatMul (h, t)", {}),
    "transposed copy": ("y = MatMul (h, copy)", {"copy": TABLE.T}),
    "itself": ("y = Gemm <transB = 1> (h, table)", {}),
    "copy": ("y = Gemm <transB = 1> (h, copy)", {"copy": TABLE}),
}


def tied(head, loudest=1):
    body, constants = HEADS[head]
    return model(
        f"""(int64[N] ids) => (float[N,512] y, float[N,128] rows) {{
            rows = Gather (table, ids)  h = LayerNormalization (rows, gain)  {body} }}""",
        table=TABLE,
        gain=np.r_[loudest, np.ones(127)],
        **constants,
    )


@pytest.mark.parametrize("name", ["auto", "w8a8-token", "w8a16", "w8", "w4"])
@pytest.mark.parametrize("head", HEADS)
def test_the_codes_are_stored_once_and_again_after_importing(head, name):
    recipe = wb.Recipe().enable("formats", default=name).enable("adaptive_rounding")
    result = wb.quantize(proto := tied(head), DATA, recipe)
    again = wb.quantize(result.model)
    assert max(result.size, again.size) < 1.2 * TABLE.size
    assert sqnr(proto, result.model, DATA) > 33
    assert sqnr(result.model, again.model, DATA) > 100


@pytest.mark.parametrize("head", HEADS)
def test_the_layer_is_smoothed_and_the_rows_stay_right(head):
    result = wb.quantize(tied(head, loudest=40), DATA)
    assert "smoothed" in set(result.steps["smooth"].changes.action)
    assert kernels(result)["y"] in ("MatMulIntegerToFloat", "QGemm")
    assert result.size < 1.2 * TABLE.size
    rows = run(result.model, DATA[:1])[16 * 512 :]
    assert rows == pytest.approx(TABLE[DATA[0]["ids"]].ravel(), abs=0.2)


@pytest.mark.parametrize("head", HEADS)
def test_a_float_layer_holds_the_only_floats_and_the_lookups_read_those(head):
    result = wb.quantize(tied(head), DATA, wb.Recipe().enable("keep_float", nodes=["y"]))
    assert result.size < 4.05 * TABLE.size
    assert set(result.formats.format) == {"float"}


def test_a_matrix_that_differs_in_one_value_is_not_tied():
    other = TABLE.T.copy()
    other[5, 7] += 1
    body = "rows = Gather (table, ids)  y = MatMul (rows, other)"
    proto = model(f"(int64[N] ids) => (float[N,512] y) {{ {body} }}", table=TABLE, other=other)
    assert wb.quantize(proto, DATA).steps["tie_tables"].changes.empty
