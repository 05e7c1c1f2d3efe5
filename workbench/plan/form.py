"""How a node is lowered, if not simply in float."""

from dataclasses import dataclass

from workbench.formats.grid import Grid
from workbench.graph.graph import Node


@dataclass(frozen=True)
class Form:
    """With a plain form a node stays as it is, between its pairs.

    One that writes other nodes in its place is an `Expansion`, with a file in `lowering/`.
    """

    #: What the inspector calls it.
    title: str
    #: Whether the node's work is done in integers.
    integer: bool = True
    #: The reason that a pass gives for choosing it.
    reason: str = ""
    #: The reason for any float kernel that comes of it.
    why_float: str = ""
    #: Whether the node has pairs of its own. If not, it takes and gives floats.
    static: bool = True
    #: Whether the kernel before it does its work, so that no pair parts the two.
    absorbed: bool = False

    def refusal(self, node: Node) -> str | None:
        """Return why a node cannot take this form, if it cannot."""
        return None

    def input_grid(self, node: Node) -> Grid | None:
        """Return the grid that the node's input must have, if the form fixes one."""
        return None

    def output_grid(self, node: Node) -> Grid | None:
        return None

    @property
    def token_grid(self) -> Grid | None:
        """The grid of each row of its input over that row's peak, if it rounds them as it runs."""
        return None


INTEGER = Form("integer")
#: Its inputs have pairs, but the target has no integer kernel for it.
ROUNDED = Form("float, on rounded inputs", integer=False)
#: A Relu or Clip that the range of the pair after it replaces.
FOLDED = Form("folded into a range", absorbed=True)
#: The Add of a constant, which the kernel of the MatMul before it takes for its bias.
BIAS = Form("the bias of its layer", absorbed=True)
#: A matrix product behind the DQ of its blocks, for which a runtime has a kernel that reads codes.
BLOCKS = Form("block kernel", integer=False, why_float="only its weight is quantized", static=False)
