"""The script that imports Paddle: `worker.py (convert | run) PROGRAM FOLDER`.

paddle2onnx cannot read fake-quantize operators. So each one becomes a copy through a tensor with
a new name, its *mark*, and what is left is converted to FOLDER/model.onnx. The steps and weight
codes for the marks go to FOLDER/quantizers.npz, or the reason for giving up to FOLDER/refusal.txt.

Paddle stores thresholds: step = threshold / (2^(bits − 1) − 1).
"""

import sys
from pathlib import Path
from typing import Any

import numpy as np
import paddle
import paddle2onnx
from numpy.typing import NDArray
from paddle.base.proto import framework_pb2

OPSET = 17
Array = NDArray[Any]

OBSERVER = "moving_average_abs_max_scale"
QUANTIZERS = ("quantize_linear", "fake_quantize_", "fake_channel_wise_quantize_")
DEQUANTIZERS = ("dequantize_linear", "fake_dequantize_", "fake_channel_wise_dequantize_")


class RefusalError(Exception):
    """Why this model cannot be converted, in words for the user."""


class Operator:
    """An operator of the program, with its slots and numeric attributes by name."""

    def __init__(self, proto: Any) -> None:
        self.proto = proto
        self.type: str = proto.type
        self.inputs = {slot.parameter: slot.arguments for slot in proto.inputs if slot.arguments}
        self.outputs = {slot.parameter: slot.arguments for slot in proto.outputs if slot.arguments}
        self.attributes = {a.name: a.i or a.f or a.b or a.ints for a in proto.attrs}

    def number(self, name: str, default: int) -> Any:
        return (self.attributes[name] or 0) if name in self.attributes else default

    @property
    def axis(self) -> int | None:
        per_tensor = "channel_wise" not in self.type and not self.type.endswith("_linear")
        axis: int = self.number("quant_axis", 0)
        return None if per_tensor or axis < 0 else axis

    @property
    def threshold(self) -> str | None:
        """The parameter that holds the thresholds which a quantizer is given."""
        stored = self.inputs.get("InScale") or self.inputs.get("Scale")
        return str(stored[0]) if stored else None

    @property
    def symmetric(self) -> bool:
        """Whether the codes stop at −127, and not at −128."""
        return bool(self.number("round_type", default=self.type != "quantize_linear"))

    @property
    def levels(self) -> int:
        """The largest code."""
        bits: int = self.attributes.get("quant_bits", [self.number("bit_length", 8)])[0]
        if not 2 <= bits <= 8:
            raise RefusalError(f"{self.inputs['X'][0]} has {bits} bits; the limit is 8.")
        return (1 << bits - 1) - 1


class Marker:
    """Takes the quantization operators out of a program, and remembers what they did."""

    def __init__(self, parameters: dict[str, Array]) -> None:
        self.parameters = parameters
        self.marks: list[str] = []
        self.arrays: dict[str, Any] = {}

    def strip(self, program: Any) -> None:
        self.variables = {v.name: v for block in program.blocks for v in block.vars}
        for self.block in program.blocks:
            self.kept: list[Any] = []
            self.producers: dict[str, Operator] = {}
            for operator in map(Operator, self.block.ops):
                self.visit(operator)
                for names in operator.outputs.values():
                    self.producers.update(dict.fromkeys(names, operator))
            del self.block.ops[:]
            self.block.ops.extend(self.kept)

    def visit(self, operator: Operator) -> None:
        if not operator.type.startswith((OBSERVER, *QUANTIZERS, *DEQUANTIZERS)):
            self.kept.append(operator.proto)
            return
        source = operator.inputs["X"][0]
        if operator.type == OBSERVER or operator.number("only_observer", False):
            pass
        elif operator.type.startswith(DEQUANTIZERS):
            source = self.dequantizer(operator, source)
        elif source in self.parameters:
            source = self.weight(operator, source)
        else:
            source = self.activation(operator, source)
        for result in operator.outputs.get("Y", operator.outputs.get("Out", [])):
            self.kept.append(copy(source, result))

    def activation(self, operator: Operator, name: str) -> str:
        """Mark an activation, keeping the threshold that training found."""
        stored = operator.threshold
        if not stored or self.parameters[stored].size != 1 or operator.levels != 127:
            raise RefusalError(
                f"{operator.type} does not give the activation {name} 8 bits and one stored "
                "threshold. Quantize activations with moving_average_abs_max, at 8 bits."
            )
        threshold = self.parameters[stored].reshape(())
        step = np.maximum(threshold, 1e-30) / operator.levels
        return self.mark(name, step, symmetric=operator.symmetric)

    def weight(self, operator: Operator, name: str) -> str:
        """Mark a float weight. An operator that is given no thresholds takes its largest values."""
        weight, levels = self.parameters[name], operator.levels
        others = tuple(axis for axis in range(weight.ndim) if axis != operator.axis)
        threshold = np.abs(weight).max(axis=others, keepdims=True)
        if operator.threshold:
            threshold = self.parameters[operator.threshold].reshape(threshold.shape)
        step = threshold / levels
        codes = np.rint(weight / np.where(step > 0, step, np.inf))
        codes = codes.clip(-levels if operator.symmetric else -levels - 1, levels)
        return self.coded(name, codes, step, operator.axis)

    def dequantizer(self, operator: Operator, name: str) -> str:
        """Mark the weight that is stored as codes, if `operator` is what gives it its steps."""
        if name in self.parameters:
            step = self.weight_step(operator)
            return self.coded(name, self.parameters[name], step, operator.axis)
        layer = self.producers[name]
        if not layer.type.startswith(QUANTIZERS):
            # A frozen model multiplies codes by codes, and rescales the layer's output.
            slot = layer.inputs.get("Filter") or layer.inputs["Y"]
            step, position = self.weight_step(operator), len(self.kept)
            slot[0] = self.coded(slot[0], self.parameters[slot[0]], step, operator.axis)
            self.kept.insert(self.kept.index(layer.proto), self.kept.pop(position))
        return name

    def weight_step(self, operator: Operator) -> Array:
        if "max_range" in operator.attributes:  # the two largest codes' product, over the threshold
            return np.array(127 / operator.attributes["max_range"])
        stored = operator.inputs.get("Scales") or operator.inputs["Scale"]
        return self.parameters[stored[0]] / operator.levels

    def coded(self, name: str, codes: Array, step: Array, axis: int | None) -> str:
        step = step.reshape(() if axis is None else -1)
        step = np.where(step > 0, step, step.max() or 1)  # any step serves a channel of zeros
        return self.mark(name, step=step, codes=codes.astype(np.int8), axis=axis or 0)

    def mark(self, name: str, step: Array, **arrays: Any) -> str:
        number = len(self.marks)
        variable = self.block.vars.add()
        variable.CopyFrom(self.variables[name])
        variable.name, variable.persistable = f"{name}.q{number}", False
        variable.type.lod_tensor.tensor.data_type = framework_pb2.VarType.FP32
        self.kept.append(copy(name, variable.name))
        self.marks.append(variable.name)
        arrays["step"] = np.asarray(step, np.float32)
        self.arrays |= {f"{number}.{key}": array for key, array in arrays.items()}
        return self.marks[-1]


def copy(source: str, result: str) -> Any:
    return framework_pb2.OpDesc(
        type="assign",
        inputs=[{"parameter": "X", "arguments": [source]}],
        outputs=[{"parameter": "Out", "arguments": [result]}],
    )


def gather_parameters(path: Path, destination: Path) -> dict[str, Array]:
    """Read the parameters stored beside the program at `path`, and write them as one file."""
    try:
        program = paddle.static.Program.parse_from_string(path.read_bytes())
    except (IndexError, ValueError) as error:
        raise RefusalError("It is not a Paddle program, or is cut short.") from error
    variables = list(filter(paddle.static.io.is_persistable, program.list_vars()))
    if not variables:
        return {}
    present = {file.name for file in path.parent.iterdir()}
    expected = [f"{path.stem}.pdiparams", "__params__", "params"]
    combined = next((name for name in expected if name in present), None)
    files = [combined] if combined else [variable.name for variable in variables]
    if not present.issuperset(files):
        raise RefusalError(f"Its weights are missing: put {expected[0]} beside it.")
    executor = paddle.static.Executor(paddle.CPUPlace())
    try:
        paddle.static.load_vars(executor, str(path.parent), vars=variables, filename=combined)
    except (MemoryError, OSError, RuntimeError, ValueError) as error:
        raise RefusalError("Its weights are damaged, or belong to another model.") from error
    folder = str(destination.parent)
    paddle.static.save_vars(executor, folder, vars=variables, filename=destination.name)
    # Paddle reads past the end of a file without a word.
    if sum(path.with_name(name).stat().st_size for name in files) < destination.stat().st_size:
        raise RefusalError("Its weights are damaged: a file is cut short.")
    return {variable.name: np.array(variable.get_value()) for variable in variables}


def convert(path: Path, folder: Path) -> None:
    stripped, parameters = folder / "float.pdmodel", folder / "float.pdiparams"
    marker = Marker(gather_parameters(path, parameters))
    program = framework_pb2.ProgramDesc.FromString(path.read_bytes())
    marker.strip(program)
    stripped.write_bytes(program.SerializeToString())
    np.savez(folder / "quantizers.npz", marks=np.array(marker.marks, str), **marker.arrays)
    paddle2onnx.export(
        str(stripped),
        str(parameters) if marker.parameters else "",
        str(folder / "model.onnx"),
        opset_version=OPSET,
        verbose=False,
        enable_onnx_checker=False,
        enable_optimize=False,  # it would remove the marks
    )


def run(path: Path, folder: Path) -> None:
    """Run the program as it is, in Paddle, on each FOLDER/feedN.npz."""
    gather_parameters(path, folder / "parameters")
    program = paddle.static.Program.parse_from_string(path.read_bytes())
    fetches = [op for op in program.global_block().ops if op.type == "fetch"]
    outputs = [op.input("X")[0] for op in sorted(fetches, key=lambda op: op.attr("col"))]
    executor = paddle.static.Executor(paddle.CPUPlace())
    for file in list(folder.glob("feed*.npz")):
        with np.load(file) as feed:
            values = executor.run(program, dict(feed), outputs)
        np.savez(file.with_stem(f"{file.stem}.outputs"), *values)


if __name__ == "__main__":
    job, source, folder = sys.argv[1], *map(Path, sys.argv[2:])
    paddle.disable_signal_handler()  # its stack trace would bury the cause of an abort
    paddle.enable_static()
    try:
        {"convert": convert, "run": run}[job](source, folder)
    except RefusalError as refusal:
        (folder / "refusal.txt").write_text(str(refusal), encoding="utf-8")
        sys.exit(1)
