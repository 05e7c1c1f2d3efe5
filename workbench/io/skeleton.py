"""Parting a model from its weights, so that ONNX's own tools, which copy it whole, stay cheap."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import onnx
import onnx_ir as ir
from onnx_ir.passes import common

from workbench.errors import WorkbenchError
from workbench.graph.graph import SMALL, Array, Names


@dataclass
class _ExternalData:
    folder: Path | None
    files: set[Path] = field(default_factory=set)

    def values(self, tensor: ir.TensorProtocol) -> Array:
        """Return a tensor's values. onnx-ir maps external data, and refuses any from outside."""
        if not isinstance(tensor, ir.ExternalTensor):
            return np.asarray(tensor.numpy())
        if self.folder is None:
            raise WorkbenchError(
                f"The values of {tensor.name!r} are in the file {tensor.location!r}, which a "
                "ModelProto does not locate. Pass the model's path instead."
            )
        tensor.base_dir = self.folder
        self.files.add(self.folder / tensor.location)
        try:
            return np.asarray(tensor.numpy())
        except (OSError, ValueError) as error:
            raise WorkbenchError(
                f"Cannot read the external data {str(tensor.location)!r} of {tensor.name!r}. It "
                f"must be a whole, ordinary file inside the model's folder, {self.folder}. "
                f"({error})"
            ) from error


def split(
    proto: onnx.ModelProto, folder: Path | None
) -> tuple[onnx.ModelProto, dict[str, Array], set[Path]]:
    """Return a small, sorted copy without functions that takes its weights as inputs, and those.

    `folder` holds the external data, whose files are returned too. `proto` is not changed.
    """
    data = _ExternalData(folder)
    model = ir.from_proto(proto)
    if "ai.onnx" in model.opset_imports:
        model.opset_imports[""] = model.opset_imports.pop("ai.onnx")
    model.ir_version = max(model.ir_version, 10)
    common.RemoveInitializersFromInputsPass()(model)
    weights = _take_weights(model, data)  # first, as renaming a value would rename its tensor
    if model.functions:
        common.InlinePass()(model)
        weights |= _take_weights(model, data)
    _read_attributes(model, data)
    model.graph.sort()
    _forget_shapes(model)
    return ir.to_proto(model), weights, data.files


def _forget_shapes(model: ir.Model) -> None:
    """Exporters leave stale shapes behind, and some write -1 for a size that may vary."""
    for node in model.graph.all_nodes():
        for value in node.outputs:
            if not value.is_graph_output():
                value.shape = None
    for graph in model.graphs():
        for value in (*graph.inputs, *graph.outputs):
            if value.shape is not None:
                value.shape = ir.Shape(
                    None if isinstance(size, int) and size < 0 else size for size in value.shape
                )


def _take_weights(model: ir.Model, data: _ExternalData) -> dict[str, Array]:
    """Make each large constant, of any scope, an input. Give each small one its own copy."""
    graphs, weights = list(model.graphs()), {}
    values = [v for graph in graphs for v in (*graph.inputs, *graph.initializers.values())]
    values += [value for node in model.graph.all_nodes() for value in node.outputs]
    uses = Counter(value.name or "" for value in values)
    names = Names(uses)

    for value in values:
        if (tensor := _constant(value)) is None:
            continue
        array, node, name = data.values(tensor), value.producer(), value.name or ""
        if array.size <= SMALL or value.is_graph_output():
            _hold(value, ir.serde.deserialize_tensor(onnx.numpy_helper.from_array(array, name)))
            continue
        assert value.graph is not None
        unique = names.fresh(name) if uses[name] > 1 and value.graph is not model.graph else name
        weight = ir.val(unique, tensor.dtype, array.shape)
        value.replace_all_uses_with(weight)
        if node:
            value.graph.remove(node, safe=True)
        else:
            value.graph.initializers.pop(name)
        model.graph.inputs.append(weight)
        weights[unique] = array
    return weights


def _read_attributes(model: ir.Model, data: _ExternalData) -> None:
    for node in model.graph.all_nodes():
        for name, attribute in list(node.attributes.items()):
            if isinstance(attribute.value, ir.ExternalTensor):
                node.attributes[name] = ir.AttrTensor(name, ir.tensor(data.values(attribute.value)))


def _constant(value: ir.Value) -> ir.TensorProtocol | None:
    """Return the tensor of an initializer, or of a Constant node in any of its spellings."""
    node = value.producer()
    if node and node.op_identifier() == ("", "Constant", "") and "value" in node.attributes:
        return node.attributes["value"].as_tensor()  # which onnx-ir's helper would rename
    return ir.convenience.get_const_tensor(value)


def _hold(value: ir.Value, tensor: ir.TensorProtocol) -> None:
    if node := value.producer():
        node.attributes.clear()
        node.attributes.add(ir.AttrTensor("value", tensor))
    else:
        value.const_value = tensor
