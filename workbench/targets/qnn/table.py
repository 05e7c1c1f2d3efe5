"""The operators that QNN's HTP back end computes rightly in integers."""

from workbench.formats.grid import Grid
from workbench.formats.integer import INT32, UINT8, UINT16
from workbench.graph.graph import Graph, Node
from workbench.graph.operators import CLAMPS, ELEMENTWISE, GATED, MOVES, POOLS, WEIGHTED
from workbench.lowering.gate import WIDE_UNIT
from workbench.lowering.gated import GATED_KERNEL
from workbench.lowering.lookup import LOOKUP
from workbench.plan.kernels import Kernel, KernelTable
from workbench.targets import limits

#: Have a gain in 8 bits, and an int32 bias, which the legalizer gives them.
NORMS = frozenset({"InstanceNormalization", "LayerNormalization"})

_OTHERS = frozenset({
    "Abs", "Cos", "Div", "Elu", "Exp", "Gelu", "GlobalMaxPool", "LogSoftmax", "LpNormalization",
    "Max", "Min", "Neg", "Reciprocal", "ReduceMax", "ReduceMean", "ReduceMin", "ReduceSum",
    "Sin", "Softmax", "Softplus", "Sqrt", "Sub", "Where",
})  # fmt: skip
_COPIES = frozenset({"Expand", "GatherElements", "Pad", "SpaceToDepth", "Tile"})
_DECISIONS = frozenset(
    {"ArgMax", "ArgMin", "Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual"}
)
_TANH = Grid.of(UINT16, 2 / UINT16.levels, UINT16.levels // 2)


def _first_two(graph: Graph, node: Node) -> list[int]:
    return [0, 1]


def _computed_parameters(graph: Graph, node: Node) -> str | None:
    floats = all(tensor in graph.constants for tensor in node.inputs[1:] if tensor)
    return (
        None if floats else f"the integer kernel of {node.op} takes only constants beside its input"
    )


TABLE = KernelTable(
    "QNN HTP",
    {
        **dict.fromkeys(POOLS | ELEMENTWISE | MOVES | CLAMPS | _OTHERS, Kernel()),
        **dict.fromkeys(_COPIES, Kernel(keeps_scale=True)),
        **dict.fromkeys(WEIGHTED, Kernel(narrow=(1,))),
        **dict.fromkeys(NORMS, Kernel(_first_two, narrow=(1,), limits=(_computed_parameters,))),
        **dict.fromkeys(GATED, Kernel(form=GATED_KERNEL)),
        **dict.fromkeys(_DECISIONS, Kernel(output_pair=False)),
        **dict.fromkeys(("Log", "PRelu"), Kernel(widens=False)),
        "AveragePool": Kernel(limits=(limits.unusual_window,)),
        "MatMul": Kernel(narrow=(1,), takes_bias=True),
        "MaxPool": Kernel(limits=(limits.gives_indices,)),
        "Pow": Kernel(_first_two, limits=(_computed_parameters,)),
        **dict.fromkeys(("HardSigmoid", "Sigmoid"), Kernel(wide_result=WIDE_UNIT)),
        "Tanh": Kernel(wide_result=_TANH),
    },
    activations=UINT8,
    biases=INT32,
    formats=("w8a8", "w8a16", "float"),
    fixed_shapes=True,
    all_integer=True,
    wide=UINT16,
    wide_error=6.0,  # on HTP v68, which keeps some 11 bits of each channel's offset
    lookup=Kernel(inputs=lambda graph, gather: [], form=LOOKUP),
)
