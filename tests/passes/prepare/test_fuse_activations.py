import numpy as np
import pytest

from tests.models import model, ops
from tests.passes.prepare.preparing import prepared

CONSTANTS = {
    "zero": 0.0,
    "half": 0.5,
    "one": 1.0,
    "two": 2.0,
    "three": 3.0,
    "five": 5.0,
    "six": 6.0,
    "sixth": 1 / 6,
    "root2": np.sqrt(2),
    "c": np.sqrt(2 / np.pi),
    "k": 0.044715,
    "epsilon": 1e-3,
    "gain": (8,),
    "offset": (8,),
}
GATE = "a = Add (x, three); g = Clip (a, zero, six)"
NORMAL = """m = ReduceMean <axes = [{axis}]> (x); d = Sub (x, m); p = Pow (d, two);
    v = ReduceMean <axes = [{axis}]> (p); e = Add (v, epsilon); s = Sqrt (e); n = Div (d, s);
    t = Mul (n, gain); y = Add (t, offset)"""


def fused(body):
    text = f"(float[8,8] x) => (float[8,8] y) {{ {body.replace(';', chr(10))} }}"
    data = [{"x": np.linspace(-9, 9, 64, dtype=np.float32).reshape(8, 8)}]
    opset = 17 if "ReduceMean" in body else 20  # the first that has the fused operator
    return prepared(model(text, opset, **CONSTANTS), "fuse_activations", data=data)


@pytest.mark.parametrize(
    ("body", "op"),
    [
        (f"{GATE}; m = Mul (x, g); y = Div (m, six)", "HardSwish"),
        (f"{GATE}; m = Mul (g, sixth); y = Mul (m, x)", "HardSwish"),
        ("g = HardSigmoid <alpha = 0.16666667> (x); y = Mul (x, g)", "HardSwish"),
        (f"{GATE}; y = Div (g, six)", "HardSigmoid"),
        (
            "d = Div (x, root2); e = Erf (d); a = Add (e, one); m = Mul (x, a); y = Mul (m, half)",
            "Gelu",
        ),
        (
            "p = Pow (x, three); q = Mul (p, k); s = Add (x, q); u = Mul (s, c); t = Tanh (u);"
            "a = Add (t, one); h = Mul (x, half); y = Mul (h, a)",
            "Gelu",
        ),
        (NORMAL.format(axis=-1), "LayerNormalization"),
    ],
)
def test_an_activation_is_recognized_however_it_is_spelled(body, op):
    assert ops(fused(body).model) == [op]


def test_silu_is_one_node_in_the_plan_and_standard_operators_in_the_file():
    result = fused("g = Sigmoid (x); y = Mul (g, x)")
    assert list(result.steps["fuse_activations"].changes.action) == ["fused"]
    assert ops(result.model) == ["Sigmoid", "Mul"]


@pytest.mark.parametrize(
    "body",
    [
        f"{GATE}; m = Mul (x, g); y = Div (m, five)",
        f"{GATE}; m = Mul (x, g); h = Div (m, six); y = Add (h, g)",
        NORMAL.format(axis=0),
    ],
)
def test_a_near_miss_stays_as_it_is(body):
    assert fused(body).steps["fuse_activations"].changes.empty
