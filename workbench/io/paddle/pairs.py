"""Put Q/DQ nodes into the converted graph, at the tensors that the worker marked."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx_ir as ir
from numpy.typing import NDArray
from onnx_ir.passes import common

from workbench.errors import WorkbenchError, listed
from workbench.formats.integer import INT8, UINT8

# Paddle's signed grid, moved up to where ONNX Runtime's integer kernels want activations.
ACTIVATION_ZERO = np.array(UINT8.levels // 2, UINT8.dtype)

FLOORS = {"Relu": 0.0, "Sigmoid": 0.0, "HardSigmoid": 0.0, "Softmax": 0.0, "HardSwish": -0.375}
KEEPS_FLOOR = {"AveragePool", "Flatten", "GlobalAveragePool", "Identity", "MaxPool", "Reshape"}


def insert_pairs(model: ir.Model, quantizers: Mapping[str, NDArray[Any]]) -> None:
    """Quantize each marked tensor.

    `quantizers` holds `marks`, the tensors' names, and `N.step` for the Nth of them. A weight
    also has `N.codes` and `N.axis`, and an activation `N.symmetric`.
    """
    marks = {str(name): number for number, name in enumerate(quantizers["marks"])}
    for node in list(model.graph.all_nodes()):
        for value in node.outputs:
            if value.name in marks:
                _insert(node, value, marks.pop(value.name), quantizers)
    if marks:
        raise WorkbenchError(f"paddle2onnx dropped the quantized tensors {listed(marks)}.")
    ir.passes.Sequential(
        common.IdentityEliminationPass(),
        common.RemoveUnusedNodesPass(),
        common.LiftConstantsToInitializersPass(size_limit=0),
        common.NameFixPass(),
    )(model)


def _insert(
    producer: ir.Node, mark: ir.Value, number: int, quantizers: Mapping[str, NDArray[Any]]
) -> None:
    readers = list(mark.uses())
    nodes: list[ir.Node] = []

    def add(role: str, op_type: str, *inputs: ir.Value, **attributes: Any) -> ir.Value:
        nodes.append(ir.node(op_type, inputs, attributes, name=f"{mark.name}/{op_type}"))
        nodes[-1].outputs[0].name = f"{mark.name}.{role}"
        return nodes[-1].outputs[0]

    def constant(role: str, array: NDArray[Any]) -> ir.Value:
        return add(role, "Constant", value=ir.tensor(np.asarray(array)))

    step = quantizers[f"{number}.step"]
    if f"{number}.codes" in quantizers:
        grid = constant("step", step), constant("zero_point", np.zeros_like(step, np.int8))
        codes = constant("codes", quantizers[f"{number}.codes"])
        axis = {"axis": int(quantizers[f"{number}.axis"])} if step.ndim else {}
    else:
        grid = constant("step", step), constant("zero_point", ACTIVATION_ZERO)
        source, threshold = mark, INT8.largest * step
        if quantizers[f"{number}.symmetric"] and _floor(mark) < -threshold:
            # QuantizeLinear has one more code below zero, and that is enough to change answers.
            bounds = constant("low", -threshold), constant("high", threshold)
            source = add("clipped", "Clip", mark, *bounds)
        codes, axis = add("codes", "QuantizeLinear", source, *grid), {}
    result = add("dequantized", "DequantizeLinear", codes, *grid, **axis)

    producer.append(nodes)
    for reader, index in readers:
        reader.replace_input_with(index, result)


def _floor(value: ir.Value | None) -> float:
    """Return a number, zero at most, below which `value` never goes."""
    node = value.producer() if value else None
    if node is None:
        return -np.inf
    if node.op_type in KEEPS_FLOOR:
        return _floor(node.inputs[0])
    if node.op_type == "Clip" and len(node.inputs) > 1 and node.inputs[1]:
        low = ir.convenience.get_const_tensor(node.inputs[1])
        return -np.inf if low is None else min(low.numpy().item(), 0.0)
    return FLOORS.get(node.op_type, -np.inf)
