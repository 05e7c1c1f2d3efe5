import math
from dataclasses import dataclass

import numpy as np

from workbench.graph.einsum import Equation
from workbench.graph.graph import Node
from workbench.graph.patterns import split_constant
from workbench.passes.base import PreparePass
from workbench.plan.chain import Chain
from workbench.plan.rewrite import Rewrite


@dataclass(frozen=True)
class EinsumMatmul(PreparePass):
    """Write an Einsum with a constant as a MatMul, for which there are integer kernels.

        btd,dhk->bthk   is   Reshape(x @ Reshape(W, [d, h × k]), [b, t, h, k])

    That is how Keras and JAX export their dense layers.
    """

    def apply(self, plan: Rewrite) -> None:
        graph = plan.graph
        for node in plan.nodes("Einsum"):
            operand = split_constant(graph, node)
            if operand is None or operand[1].dtype != np.float32:
                continue
            equation = Equation.of(graph, node)
            if equation is None:
                plan.decline(node, "its ellipsis stands for an unknown number of axes")
            elif any(node.edge(index) in plan.quantizers for index in range(2)):
                plan.decline(node, "it reads an imported quantizer")
            elif not _is_one_product(plan, node, equation, operand[0]):
                plan.decline(node, "it is not one product with a matrix")
            else:
                _rewrite(plan, node, equation, operand[0])
                plan.note(node, "rewritten", f"{node.attribute('equation').decode()} is a MatMul")


def _is_one_product(plan: Rewrite, node: Node, equation: Equation, data: int) -> bool:
    """Each label must be in just two of the operands and the result. Some must be summed."""
    terms = *equation.operands, equation.result
    if any(len(set(term)) < len(term) for term in terms):
        return False
    shapes = (plan.graph.shape(node.inputs[index]) or () for index in (data, 1 - data))
    labels = equation.operands[data], equation.operands[1 - data]
    x, weight = (dict(zip(*each, strict=False)) for each in zip(labels, shapes, strict=True))
    summed = {label: size for label, size in weight.items() if label in labels[0]}
    broadcasts = any(n == 1 or (isinstance(x.get(c), int) and x[c] != n) for c, n in summed.items())
    return (
        bool(summed)
        and not broadcasts
        and all("".join(terms).count(c) == 2 for term in terms for c in term)
    )


def _rewrite(plan: Rewrite, node: Node, equation: Equation, data: int) -> None:
    x, w, tensor = equation.operands[data], equation.operands[1 - data], node.inputs[1 - data]
    kept, made = ([c for c in equation.result if c in term] for term in (x, w))
    summed = [c for c in x if c in w]
    sizes = dict(zip(w, plan.constants[tensor].shape, strict=True))
    inputs, outputs = (math.prod(sizes[c] for c in part) for part in (summed, made))
    matrix = plan.rearranged(tensor, [w.index(c) for c in summed + made], [inputs, outputs])

    chain, same = Chain(plan, node, node.inputs[data]), [0] * len(kept)
    chain.transpose([x.index(c) for c in kept + summed])
    if len(summed) != 1:
        chain.add("Reshape", np.array([*same, inputs]))
    chain.add("MatMul", matrix, name=node.name)
    if len(made) != 1:
        chain.add("Reshape", np.array(same + [sizes[c] for c in made], np.int64))
    chain.transpose([(kept + made).index(c) for c in equation.result])
    chain.replace([node])
