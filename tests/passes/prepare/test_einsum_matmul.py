import pytest

from tests.models import declined, model, ops
from tests.passes.prepare.preparing import prepared


def einsum(equation, x, w, rank, operands="x, w"):
    y = ",".join("?" * rank)
    body = f'y = Einsum <equation = "{equation}"> ({operands})'
    return model(f"(float[{x}] x) => (float[{y}] y) {{ {body} }}", w=w)


@pytest.mark.parametrize(
    ("proto", "expected"),
    [
        (einsum("btd,dk->btk", "N,5,8", (8, 6), 3), "MatMul"),
        (einsum("btd, kd -> btk", "N,5,8", (6, 8), 3), "MatMul"),
        (einsum("...d,dk", "N,5,8", (8, 6), 3), "MatMul"),
        (einsum("btd,dhk->bthk", "N,5,8", (8, 2, 3), 4), "MatMul Reshape"),
        (einsum("bthk,khd->btd", "N,5,2,3", (3, 2, 8), 3), "Reshape MatMul"),
        (einsum("btd,dhk->bhtk", "N,5,8", (8, 2, 3), 4), "MatMul Reshape Transpose"),
        (einsum("oc,bc...->bo...", "N,8,5,4", (6, 8), 4, "w, x"), "Transpose MatMul Transpose"),
        (einsum("bd,d->b", "4,8", (8,), 1), "MatMul Reshape"),
    ],
)
def test_it_becomes_a_product_of_the_same_name(proto, expected):
    result = prepared(proto, "einsum_matmul")
    assert ops(result.model) == expected.split()
    assert list(result.formats.node) == ["y"]


@pytest.mark.parametrize(
    "proto",
    [
        einsum("bhi,hio->bho", "4,2,8", (2, 8, 6), 3),
        einsum("bti,io->bo", "4,2,8", (8, 6), 2),
        einsum("bii,io->bo", "4,8,8", (8, 6), 2),
        einsum("bi,io->bo", "4,8", (1, 6), 2),
        einsum("bi,io->bo", "4,D", (1, 6), 2),
        einsum("bi,j->bij", "4,8", (6,), 3),
        einsum("bi,->bi", "4,8", 2.0, 2),
    ],
    ids=["batched", "summed alone", "diagonal", "broadcast", "may broadcast", "outer", "scalar"],
)
def test_others_stay(proto):
    assert "not one product" in declined(prepared(proto, "einsum_matmul"), "einsum_matmul")["y"]
