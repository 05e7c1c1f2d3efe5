"""Families of ONNX operators, by what they do to values."""

from functools import cache

import onnx

#: Multiply their input by a weight.
WEIGHTED = frozenset({"Conv", "ConvTranspose", "Gemm", "MatMul"})

#: Average neighbouring values.
POOLS = frozenset({"AveragePool", "GlobalAveragePool"})

#: Give the same values in the same order, in another shape.
RESHAPES = frozenset({"Flatten", "Identity", "Reshape", "Squeeze", "Unsqueeze"})

#: Select or rearrange the values of their first input, so one scale serves both sides.
MOVES = RESHAPES | {"DepthToSpace", "Gather", "MaxPool", "Resize", "Slice", "Split", "Transpose"}

#: Multiply their input by a gate between 0 and 1 that is computed from it.
GATED = frozenset({"HardSwish", "Swish"})

#: Compute each value from the values at the same place in their inputs.
ELEMENTWISE = GATED | {"Add", "Concat", "HardSigmoid", "LeakyRelu", "Mul", "Sigmoid"}

#: Cut values off, which a quantizer's own range can do in their place.
CLAMPS = frozenset({"Clip", "Relu"})

#: Divide values by a spread that they work out as they run.
NORMS = frozenset(f"{name}Normalization" for name in ("Group", "Instance", "Layer", "RMS"))

#: Look at their input's shape and never at its values.
SHAPE_READERS = frozenset({"Shape", "Size"})

#: Choose rows by their values, so that a small error may change their order or their number.
SELECTIONS = frozenset({"Compress", "NonMaxSuppression", "NonZero", "TopK"})

#: Have subgraphs whose tensors calibration can reach.
CONTROL_FLOW = frozenset({"If", "Loop", "Scan"})

#: Hold quantized weights, and choose any scale for their input at run time.
DYNAMICALLY_QUANTIZED = frozenset({
    "ConvInteger",
    "DynamicQuantizeLinear",
    "MatMulInteger",
    "com.microsoft::DynamicQuantizeLSTM",
    "com.microsoft::DynamicQuantizeMatMul",
    "com.microsoft::GatherBlockQuantized",
    "com.microsoft::MatMulBnb4",
    "com.microsoft::MatMulNBits",
    "com.microsoft::MatMulIntegerToFloat",
    "com.microsoft::QAttention",
})  # fmt: skip

QDQ = frozenset({"QuantizeLinear", "DequantizeLinear"})


@cache
def is_standard(op: str) -> bool:
    """Tell whether ONNX defines an operator. Runtimes put some of their own in its domain too."""
    return onnx.defs.has(op)


def is_quantized(op: str) -> bool:
    """Tell whether an operator occurs only in models that are quantized already."""
    name = op.removeprefix("com.microsoft::")
    return name in QDQ or op in DYNAMICALLY_QUANTIZED or name.startswith(("QLinear", "QGemm"))
