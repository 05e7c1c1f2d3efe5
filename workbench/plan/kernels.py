"""What a plan knows of its target: a table of integer kernels."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

from workbench.formats.format import Format
from workbench.formats.grid import Grid
from workbench.formats.integer import INT8
from workbench.formats.names import FORMATS, FormatName
from workbench.graph.graph import Array, Graph, Node
from workbench.graph.layer import Layer
from workbench.graph.patterns import operands, skip_operand
from workbench.plan.form import INTEGER, ROUNDED, Form
from workbench.plan.quantizer import Kind

#: Returns why a kernel cannot run a node, or None.
Limit = Callable[[Graph, Node], str | None]

#: Given the codes wanted for some columns, their numbers, and all codes so far, returns safe ones.
CodeLimit = Callable[[Array, Array, Array], Array]


@dataclass(frozen=True)
class Kernel:
    """How a target runs an operator in integers."""

    #: Returns which of a node's inputs need a pair.
    inputs: Callable[[Graph, Node], list[int]] = operands
    #: Whether its result needs a pair too.
    output_pair: bool = True
    #: Whether its result is best left in float, so that integers do not reach across it.
    float_result: bool = False
    form: Form = INTEGER
    limits: tuple[Limit, ...] = ()
    #: Whether its result must have the scale of its input, as that of any move has.
    keeps_scale: bool = False
    #: Whether it takes in the Add of a bias that follows it, so that the pair comes after that.
    takes_bias: bool = False
    #: Where the table has `wide` activations: whether it takes those, on which inputs it does not,
    #: and the grid that its result then has, if it fixes one.
    widens: bool = True
    narrow: tuple[int, ...] = ()
    wide_result: Grid | None = None

    def refusal(self, graph: Graph, node: Node) -> str | None:
        """Return why it cannot run this node, if it cannot."""
        reasons = (limit(graph, node) for limit in self.limits)
        return next(filter(None, reasons), None) or self.form.refusal(node)

    def is_wide_at(self, index: int | None) -> bool:
        """Tell whether an input, or with None the result, can have 16 bits."""
        return self.widens and index not in self.narrow


class Accumulator(ABC):
    """The sums inside a layer's kernel, where large weights under large inputs can overflow."""

    @abstractmethod
    def exposes(self, layer: Layer, data: Format, weight: Format) -> bool:
        """Tell whether a layer can overflow in these formats."""

    @abstractmethod
    def largest_inputs(self, layer: Layer, grid: Grid, peaks: Array | None) -> Array:
        """Return the largest operand in each input channel, given its peak if that is known."""

    @abstractmethod
    def least_steps(self, layer: Layer, weight: Array, inputs: Array) -> Array:
        """Return the least step for each output channel that is safe under those operands."""

    @abstractmethod
    def code_limit(self, layer: Layer, inputs: Array) -> CodeLimit:
        """Return what keeps codes safe that are chosen for a few `layer.columns` at a time."""


@dataclass(frozen=True, eq=False)
class KernelTable:
    """Which kernel runs a node, in which formats and with which pairs, or why there is none."""

    #: What the target is called in messages.
    title: str
    kernels: Mapping[str, Kernel]
    activations: Format
    weights: Format = INT8
    #: None where biases stay float.
    biases: Format | None = None
    #: The kernel for an Add that ends a residual block, if it is not that of other Adds.
    residual: Kernel | None = None
    #: The form of a layer that has a quantized weight, but a float input.
    weights_only: Form = ROUNDED
    #: The formats that its layers can have.
    formats: tuple[FormatName, ...] = FORMATS
    #: Whether its kernel for blocks takes a last one that is shorter.
    ragged_blocks: bool = True
    #: Operators that a layer's kernel computes on its own result, at no cost.
    epilogue: frozenset[str] = frozenset()
    #: None if no sum can overflow.
    accumulator: Accumulator | None = None
    #: Whether it takes only tensors of a fixed shape.
    fixed_shapes: bool = False
    #: Whether float work is so dear that every node gets its kernel, whatever its neighbours do.
    all_integer: bool = False
    #: The 16-bit activations that its kernels take too, each on all its sides or on none.
    wide: Format | None = None
    #: By about how many of those codes a layer's result is off, if it has a step for each channel.
    wide_error: float = 0.0
    #: The kernel that gathers from a constant table, if that is done in integers.
    lookup: Kernel | None = None

    def find(self, graph: Graph, node: Node) -> Kernel | None:
        """Return the kernel for a node's operator, which may still refuse this node."""
        if self.residual and skip_operand(graph, node) is not None:
            return self.residual
        if self.lookup and node.op == "Gather" and node.inputs[0] in graph.constants:
            return self.lookup
        return self.kernels.get(node.op)

    def format_for(self, kind: Kind) -> Format:
        return self.weights if kind == "weight" else self.activations

    def refusal_of(self, activations: Iterable[Format]) -> str | None:
        """Return why no kernel takes activations in these formats, if none does."""
        wanted = self.activations
        for given in sorted(set(activations) - {self.wide}, key=lambda each: -each.bits):
            if given.bits != wanted.bits:
                return f"there is no kernel for {given.bits}-bit activations"
            if given.dtype != wanted.dtype:
                return (
                    f"its activations are {given.dtype}, "
                    f"and the integer kernel needs {wanted.dtype}"
                )
        return None
