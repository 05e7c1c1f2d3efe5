"""An encoder and its decoder as one model, so that they are quantized and measured together.

    encoded = If(use_encoder, encoder(…), encoder_hidden_states)        logits = decoder(encoded, …)

The encoder's result is then carried from call to call like any part of the cache, and no pass moves
anything across the If. So the two come apart again, each with the interface that it had.
"""

from collections.abc import Mapping
from dataclasses import replace

import onnx
from onnx import TensorProto, compose, helper

from workbench.errors import WorkbenchError
from workbench.graph.graph import Array, Graph, Scope
from workbench.graph.interface import (
    DECODER,
    ENCODED,
    ENCODER,
    MASK,
    POSITIONS,
    SOURCE,
    TOKENS,
    USE_ENCODER,
)
from workbench.io.upgrade import opset_of

#: A model that takes its weights as inputs, and those.
Skeleton = tuple[onnx.ModelProto, Mapping[str, Array]]

_PREFIX = f"{ENCODER}/"
#: The names that a decoder's own tensors have in the pair.
_RENAMED = {SOURCE: ENCODED} | {name: DECODER + name for name in (TOKENS, MASK, POSITIONS)}


def joined(encoder: Skeleton, decoder: Skeleton) -> Skeleton:
    """Return one model, whose inputs are the encoder's, `use_encoder`, and the decoder's."""
    (first, weights), (model, others) = encoder, decoder
    given = {value.name: value for value in model.graph.input}
    if SOURCE not in given or len(first.graph.output) != 1:
        raise WorkbenchError(f"Expected an encoder with one output, and a decoder with {SOURCE!r}.")
    if opset_of(first) != opset_of(model):
        raise WorkbenchError("The encoder and the decoder differ in opset. Export them together.")
    inputs = [value for value in first.graph.input if value.name not in weights]
    branch = compose.add_prefix_graph(first.graph, _PREFIX, rename_nodes=False)
    _rename(branch, {_PREFIX + value.name: value.name for value in inputs})
    inputs += [helper.make_tensor_value_info(USE_ENCODER, TensorProto.BOOL, [1])]
    stored = [value for value in branch.input if value.name.startswith(_PREFIX)]
    branch.ClearField("input")
    carried = helper.make_value_info(f"{SOURCE}/carried", given[SOURCE].type)
    idle = helper.make_node("Identity", [SOURCE], [carried.name], "carried")
    choice = helper.make_node(
        "If",
        [USE_ENCODER],
        [ENCODED],
        ENCODER,
        then_branch=branch,
        else_branch=helper.make_graph([idle], "carried", [], [carried]),
    )

    pair = onnx.ModelProto()
    pair.CopyFrom(model)
    _rename(pair.graph, _RENAMED)
    next(value for value in pair.graph.input if value.name == ENCODED).name = SOURCE
    pair.graph.node.insert(0, choice)
    for place, value in enumerate(inputs):
        pair.graph.input.insert(place, value)
    pair.graph.input.extend(stored)
    pair.graph.output.add(name=ENCODED, type=first.graph.output[0].type)
    domains = {each.domain for each in pair.opset_import}
    pair.opset_import.extend(each for each in first.opset_import if each.domain not in domains)
    return pair, {**others, **{_PREFIX + name: array for name, array in weights.items()}}


def _rename(graph: onnx.GraphProto, new: Mapping[str, str]) -> None:
    for value in graph.input:
        value.name = new.get(value.name, value.name)
    for node in graph.node:
        node.input[:] = [new.get(tensor, tensor) for tensor in node.input]
        for attribute in node.attribute:
            if attribute.HasField("g"):
                _rename(attribute.g, new)


def parted(pair: Graph, result: str) -> tuple[Graph, Graph]:
    """Return the encoder, with `result` as the name of its output, and the decoder."""
    switch = pair.inputs.index(USE_ENCODER)
    path = next(p for p in pair.subgraphs[ENCODER] if pair.scopes[p].attribute == "then_branch")
    rest = tuple(node for node in pair.nodes if node.name != ENCODER)

    lifted = tuple(replace(node, scope="") if node.scope == path else node for node in rest)
    scopes = {p: replace(s, parent="") if s.parent == path else s for p, s in pair.scopes.items()}
    scopes[""] = Scope(pair.inputs[:switch], scopes[path].outputs)
    encoder = replace(pair, nodes=lifted, scopes=scopes).pruned()

    main = Scope(pair.inputs[switch + 1 :], tuple(t for t in pair.outputs if t != ENCODED))
    decoder = replace(pair, nodes=rest, scopes={**pair.scopes, "": main}).pruned()
    own = {theirs: name for name, theirs in _RENAMED.items()}
    return (
        _declaring(encoder.renamed({encoder.outputs[0]: result}), {ENCODED: result}),
        _declaring(decoder.renamed(own), {k: v for k, v in own.items() if k != ENCODED}),
    )


def _declaring(graph: Graph, new: Mapping[str, str]) -> Graph:
    """Give a renamed input or output the type that was declared for it."""
    header = onnx.ModelProto()
    header.CopyFrom(graph.header)
    for value in (*header.graph.input, *header.graph.output):
        if value.name in new:
            value.name = new[value.name]
        elif value.name in new.values():
            value.name = _PREFIX + value.name
    return replace(graph, header=header)
