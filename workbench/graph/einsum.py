"""Reading the equation of an Einsum."""

from typing import NamedTuple

from workbench.graph.graph import Graph, Node

#: Labels for the axes that an ellipsis stands for. An equation's own are letters.
_SPARE = "0123456789"


class Equation(NamedTuple):
    """A label for each axis of each operand, and of the result."""

    operands: list[str]
    result: str

    @staticmethod
    def of(graph: Graph, einsum: Node) -> "Equation | None":
        """Spell an equation out, unless it has an ellipsis for an unknown number of axes."""
        left, arrow, result = einsum.attribute("equation").decode().replace(" ", "").partition("->")
        terms, operands, widest = left.split(","), [], ""
        for term, tensor in zip(terms, einsum.inputs, strict=False):
            if "..." in term:
                if (shape := graph.shape(tensor)) is None:
                    return None
                unnamed = _SPARE[: max(len(shape) - len(term) + 3, 0)][::-1]
                term, widest = term.replace("...", unnamed), max(widest, unnamed, key=len)
            operands.append(term)
        if not arrow:
            result = "..." + "".join(sorted(c for c in left if c.isalpha() and left.count(c) == 1))
        return Equation(operands, result.replace("...", widest))
