"""What the target takes for granted about ONNX Runtime. After an upgrade, these show what moved."""

import numpy as np
import pytest

import workbench as wb
from tests.models import feeds, kernels, model, ops
from tests.targets.networks import branching, residual
from workbench import targets

LAYERS = ["first", "second", "branch", "y"]


def quantized(proto, recipe=None):
    return wb.quantize(proto, feeds(proto), recipe)


def test_every_kernel_of_a_quantized_model_is_traced_to_its_node():
    result = quantized(residual())
    assert kernels(result) == {
        "first": "QLinearConv",
        "second": "QLinearConv",
        "branch": "QLinearConv",
        "sum": "QLinearAdd",
        "pooled": "QLinearGlobalAveragePool",
        "flat": "Flatten",
        "y": "QGemm",
    }
    table = result.kernels.set_index("kernel")
    assert table.integer[["QLinearConv", "QLinearAdd", "QGemm"]].all()
    assert not table.integer[["QuantizeLinear"]].any()
    assert table.ms.notna().all()
    assert table.ms.sum() > 0


def test_a_fused_float_kernel_is_traced_to_its_layer():
    nothing = wb.Recipe().disable("compute_qdq", "residual_qdq", "pool_qdq")
    table = quantized(residual(), nothing).kernels
    layers = table[table.kernel.str.contains("Conv|Gemm")]
    assert list(layers.node) == LAYERS
    assert set(layers.reason) == {"compute_qdq is off"}
    assert not table.integer.any()


def test_the_unnamed_kernels_that_a_function_expands_to_are_timed():
    text = """(float[1,8,16,16] x) => (float[1,8,16,16] y) {
        a = Conv (x, w) \n h = HardSwish (a) \n b = Conv (h, w) \n y = HardSwish (b) }"""
    table = quantized(model(text, w=(8, 8, 1, 1)), wb.Recipe().disable("elementwise_qdq")).kernels
    assert list(table.node[table.kernel == "HardSigmoid"]) == ["h", "y"]
    assert table.ms.notna().all()


def test_kernels_in_subgraphs_are_named_by_path_and_timed_only_if_they_ran():
    proto = branching()
    positive = {"x": np.ones((1, 8, 8, 8), np.float32)}
    table = wb.quantize(proto, feeds(proto), latency_feed=positive).kernels
    ms = table.query("kernel == 'QLinearConv'").set_index("node").ms
    assert ms.notna().to_dict() == {
        "first": True,
        "y/then_branch/a": True,
        "y/else_branch/b": False,
    }
    assert "If" not in set(table.kernel)


def test_names_that_look_like_numbers_of_nodes_do_not_mislead():
    proto = residual()
    names = {"first": "@7@", "second": "@0@_kernel_time"}
    for node in proto.graph.node:
        node.name = names.get(node.name, node.name)
    assert [kernels(quantized(proto))[name] for name in names.values()] == ["QLinearConv"] * 2


def test_a_pair_on_the_skip_alone_leaves_the_add_and_the_conv_before_it_float():
    proto = residual()
    for_tensorrt = quantized(proto, wb.Recipe("tensorrt"))
    ran = targets.find("onnxruntime").kernels(for_tensorrt.graph, feeds(proto)[:1], 1)
    assert ran
    assert not {"branch", "sum"} & {kernel.node for kernel in ran if kernel.integer}


@pytest.mark.parametrize(
    ("operator", "kernel"), [("MatMul", "MatMulIntegerToFloat"), ("Gemm", "QGemm")]
)
def test_a_matrix_product_needs_no_pair_on_its_output(operator, kernel):
    proto = model(f"(float[2, 8] x) => (float[2, 4] y) {{ y = {operator}(x, w) }}", w=(8, 4))
    result = quantized(proto)
    assert result.model.graph.node[-1].op_type == operator
    assert kernel in ops(result.runtime_model)
