import numpy as np
import pytest

import workbench as wb
from tests.models import feeds, model

VECTOR, PICTURE = "float[n,16] x", "float[n,3,16,16] x"
WEIGHTS = {
    "w": (16, 16), "head": (16, 5), "one": (16, 1),
    "k": (8, 3, 1, 1), "to_1": (1, 8, 1, 1), "to_3": (3, 8, 1, 1), "to_5": (5, 8, 1, 1),
    "ones": np.ones(16), "table": (50, 16), "vocabulary": (16, 50), "axes": np.array([1]),
}  # fmt: skip


def kinds(text, data=None, **options):
    proto = model(text, opset=18, **WEIGHTS)
    table = wb.compare(proto, proto, data or feeds(proto, 8), **options).accuracy.outputs
    return list(zip(table.kind, table.metric, strict=True))


@pytest.mark.parametrize(
    ("given", "shape", "nodes", "kind", "metric"),
    [
        (VECTOR, "n,5", "y = MatMul (x, head)", "classes", "agreement"),
        (VECTOR, "n,5", "h = MatMul (x, head)  y = Softmax (h)", "classes", "agreement"),
        (VECTOR, "n,5", "h = MatMul (x, head)  y = LogSoftmax (h)", "classes", "agreement"),
        (VECTOR, "n,1", "h = MatMul (x, one)  y = Sigmoid (h)", "classes", "agreement"),
        (VECTOR, "n,1", "h = MatMul (x, one)  y = Softplus (h)", "values", "sqnr"),
        (VECTOR, "n,1", "y = MatMul (x, one)", "values", "sqnr"),
        (VECTOR, "n,5", "h = MatMul (x, head)  y = Exp (h)", "values", "sqnr"),
        (VECTOR, "n,16", "h = MatMul (x, w)  y = LpNormalization (h)", "embedding", "cosine"),
        (
            VECTOR,
            "n,16",
            "h = MatMul (x, w)  s = ReduceL2 (h, axes)  y = Div (h, s)",
            "embedding",
            "cosine",
        ),
        (
            "float[n,7,16] x",
            "n,7,16",
            "h = MatMul (x, w)  y = LayerNormalization (h, ones)",
            "embedding",
            "cosine",
        ),
        (
            "float[n,7,16] x",
            "7,n,5",
            "h = MatMul (x, head)  t = Transpose <perm=[1,0,2]> (h)  y = Softmax (t)",
            "classes",
            "agreement",
        ),
        (
            PICTURE,
            "n,1,16,16",
            "h = Conv (x, k)  c = Conv (h, to_1)  y = Sigmoid (c)",
            "mask",
            "iou",
        ),
        (PICTURE, "n,5,16,16", "h = Conv (x, k)  y = Conv (h, to_5)", "mask", "iou"),
        (PICTURE, "n,8,16,16", "h = Conv (x, k)  y = Relu (h)", "values", "sqnr"),
        (
            PICTURE,
            "n,3,16,16",
            "h = Conv (x, k)  c = Conv (h, to_3)  y = Tanh (c)",
            "picture",
            "psnr",
        ),
        ("float[n,2048] x", "n,2048", "y = Tanh (x)", "sound", "spectral-distance"),
    ],
)
def test_an_outputs_kind_is_known_unasked(given, shape, nodes, kind, metric):
    assert kinds(f"({given}) => (float[{shape}] y) {{ {nodes} }}") == [(kind, metric)]


def test_scores_for_the_vocabulary_at_each_token_are_a_language_models():
    text = """(int64[n,t] ids) => (float[n,t,50] y) {
        e = Gather (table, ids)  y = MatMul (e, vocabulary) }"""
    assert kinds(text, [np.arange(n, n + 6)[None] for n in range(8)]) == [("tokens", "divergence")]


BOTH = f"""({VECTOR}) => (float[n,16] h, float[n,5] y) {{
    m = MatMul (x, w)  h = Tanh (m)  y = MatMul (h, head) }}"""


def test_features_that_a_head_reads_are_an_embedding():
    assert kinds(BOTH) == [("embedding", "cosine"), ("classes", "agreement")]


def test_the_user_may_say_otherwise():
    assert kinds(BOTH, outputs={"h": "ignore", "y": "values"}) == [("values", "sqnr")]


def test_a_named_metric_takes_an_output_for_its_kind():
    text = f"({VECTOR}) => (float[n,5] y) {{ y = MatMul (x, head) }}"
    assert kinds(text, metric="Cosine") == [("embedding", "cosine")]
