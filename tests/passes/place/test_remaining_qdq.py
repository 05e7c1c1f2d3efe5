import workbench as wb
from tests.models import feeds, kernels, model


def test_it_gives_softmax_its_integer_kernel_on_a_cpu_too():
    proto = model(
        "(float[4, 16] x) => (float[4, 16] y) { a = Gemm(x, w) y = Softmax(a) }", w=(16, 16)
    )
    bench = wb.Workbench(proto, feeds(proto))
    assert kernels(bench.run())["y"] == "Softmax"
    assert kernels(bench.run(wb.Recipe().enable("remaining_qdq")))["y"] == "QLinearSoftmax"
