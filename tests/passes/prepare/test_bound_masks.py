import numpy as np
import pytest

import workbench as wb
from tests.models import declined, model, sqnr

BOUND = wb.Recipe().enable("bound_masks")
LOWEST = float(np.finfo(np.float32).min)
DATA = [
    {"s": np.float32([np.roll([-40, 60, 1, 2], n)]), "hole": np.float32([[0, 0, 0, 1]])}
    for n in range(4)
]


def attention(body, deep=LOWEST, outputs=""):
    text = (
        f"(float[1, 4] s, float[1, 4] hole) => (float[1, 4] y{outputs}) {{ {body} y = Softmax(m) }}"
    )
    return model(text, deep=deep, half=0.5)


@pytest.mark.parametrize("deep", [LOWEST, -1e4])
@pytest.mark.parametrize(
    "body",
    ["bias = Mul(hole, deep) m = Add(s, bias)", "off = Cast<to = 9>(hole) m = Where(off, deep, s)"],
)
def test_a_mask_lies_just_below_the_span_of_the_scores(body, deep):
    proto = attention(body, deep)
    step = wb.quantize(proto, DATA, BOUND).steps["bound_masks"]
    assert step.changes.reason.tolist() == ["its mask now goes down to -116"]
    assert sqnr(proto, step.after, DATA) > 100


@pytest.mark.parametrize(
    ("body", "outputs"),
    [
        ("bias = Mul(hole, deep) m = Add(s, bias)", ", float[1, 4] bias"),
        ("bias = Mul(hole, deep) t = Add(s, bias) m = Mul(t, half)", ""),
    ],
)
def test_one_that_is_read_elsewhere_or_scaled_is_left(body, outputs):
    result = wb.quantize(attention(body, outputs=outputs), DATA, BOUND)
    assert "more than Softmaxes" in declined(result, "bound_masks")["bias"]
